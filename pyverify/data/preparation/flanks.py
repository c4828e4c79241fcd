"""Gentle filters, which leave no knee and no dip that would show without a model.

Raw noise is a sum of power laws, some seen through the beam and some only through its smoothing.
That sum is fitted to the spectrum's rings with and without a filter, and the better fit is taken
if it is clearly better.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft

from pyverify.core.types import Floats
from pyverify.data.preparation.tiles import best_covered

SYSTEMATIC = 0.03
"""No ring's power is taken to be known better than this share."""

_SLOPES = np.arange(5)[:, None]
_OWN_SLOPES = 3
"""Noise that missed the telescope's beam is taken to be no steeper than k⁻²."""

_CLEAR_FLANK, _CLEAR = 7.0, 12.0
"""The gains in χ² that show a low-pass and a high-pass. Unfiltered noise seldom reaches them."""

_SIDE = 512


@dataclass(frozen=True, eq=False)
class Rings:
    """A spectrum in rings of frequency k, with its relative error and the beam's power there."""

    k: Floats
    power: Floats
    error: Floats
    beam: Floats

    @classmethod
    def of_map(cls, fields: Floats, beam_k: Floats, beam: Floats) -> Self | None:
        """The coarse scales of one of the fields (n, y, x), or None if it has too many gaps.

        Windowed segments blur the few coarsest modes, which are the ones that show a high-pass.
        A cosine transform of the whole keeps them. Its first row and column hold the offsets.
        """
        crop = fields[best_covered(np.isfinite(fields), _SIDE)][0].astype(float)
        if np.isfinite(crop).mean() < 0.8:
            return None
        powers = fft.dctn(np.nan_to_num(crop - np.nanmean(crop)))[1:, 1:] ** 2
        k = np.hypot(*np.ix_(*(np.arange(1, side) / (2 * side) for side in crop.shape)))
        coarse = (k < 0.25) & (np.interp(k, beam_k, beam) > 0.1)
        if coarse.sum() < 200:
            return None
        order = np.argsort(k[coarse], kind="stable")
        ends = np.geomspace(4, len(order), int(np.log(len(order) / 4) / np.log(1.6)) + 1)
        rings = np.split(order, np.rint(ends[:-1]).astype(int))
        centres = np.array([k[coarse][ring].mean() for ring in rings])
        means = np.array([_mean_without_lines(powers[coarse][ring]) for ring in rings])
        errors = np.hypot(np.sqrt([2 / len(ring) for ring in rings]), SYSTEMATIC)
        return cls(centres, means / means.max(), errors, np.interp(centres, beam_k, beam))

    def raw(self, *shares: float) -> Floats:
        """Power laws (n, ring), through each of those shares of the beam's variance."""
        return np.vstack([self.beam**share * self.k**-_SLOPES for share in shares])

    def residuals(self, terms: Floats, rounds: int = 1) -> Floats:
        """Those of the best positive sum of terms (n, ring). Rings of few modes need 3 rounds."""
        from scipy.optimize import nnls

        model = self.power
        for _ in range(rounds):
            weights = 1 / (model * self.error)
            scaled = terms / (np.linalg.norm(terms * weights, axis=1, keepdims=True) + 1e-300)
            amounts = nnls((scaled * weights).T, self.power * weights, maxiter=1000)[0]
            model = np.maximum(amounts @ scaled, 1e-6 * self.power)
        ratios = self.power / model
        deviances = np.maximum(2 * (ratios - 1 - np.log(ratios)), 0)
        return np.asarray(np.sign(ratios - 1) * np.sqrt(deviances) / self.error)


def _mean_without_lines(powers: Floats) -> float:
    """A cosine mode of Gaussian noise passes 8 times its ring's upper quartile once in 900."""
    return float(powers[powers <= 8 * np.quantile(powers, 0.75)].mean())


def low_pass(rings: Rings, k: Floats) -> Floats | None:
    """The factor on power, at frequencies k, of a Butterworth filter that the rings clearly show.

    It is steeper than any red noise, and its tail is no Gaussian's. Of the filters that fit about
    as well as any, this is the one that cuts earliest.
    """
    from scipy.optimize import least_squares

    def flank(k: Floats, edge: float, order: float) -> Floats:
        return np.asarray(1 / (1 + (k / edge) ** order))

    def fit(edge: float, starts: Iterable[Sequence[float]]) -> tuple[float, float, float]:
        """The least χ² for that edge, with its share of the beam and its order."""

        def residuals(x: Sequence[float] | Floats) -> Floats:
            terms = np.vstack([rings.raw(x[0])[:_OWN_SLOPES], rings.raw(1)])
            return rings.residuals(terms * flank(rings.k, edge, x[1]))

        start = min(starts, key=lambda x: np.sum(residuals(x) ** 2))
        found = least_squares(
            residuals, start, bounds=([0, 4.5], [1, 40]), x_scale=[0.1, 2], ftol=1e-3, max_nfev=20
        )
        return 2 * found.cost, found.x[0], found.x[1]

    shares = np.linspace(0.03, 0.99, 10) ** 2
    if (plain := fit(np.inf, itertools.product(shares, [6]))[0]) < _CLEAR_FLANK:
        return None
    starts = list(itertools.product(shares, (6, 10, 15)))
    fits = {edge: fit(edge, starts) for edge in np.geomspace(rings.k[2], rings.k[-1], 10)}
    for spread in (1.12, 1.06, 1.03):
        centre = min(fits, key=lambda edge: fits[edge])
        near = [fits[centre][1:], *starts[:3]]
        fits |= {edge: fit(edge, near) for edge in (centre / spread, centre * spread)}
    least = min(fits.values())[0]
    if plain - least < _CLEAR_FLANK or least > 2 * len(rings.k):
        return None
    edge = min(edge for edge in fits if fits[edge][0] < least + 0.5)
    return flank(k, edge, fits[edge][2])


def high_pass(rings: Rings, k: Floats) -> Floats | None:
    """The same for a subtracted smooth background: the strongest that fits about as well as any.

    On red noise it leaves only a hump. Sky can level off too, so the hump must also turn down.
    """

    def flank(k: Floats, edge: float) -> Floats:
        return np.asarray(np.expm1(-((k / edge) ** 2)) ** 2)

    def misfit(terms: Floats) -> float:
        return float(np.sum(rings.residuals(terms, 3) ** 2))

    raw = rings.raw(0, 0.5, 1)
    if (plain := misfit(raw)) < _CLEAR:
        return None
    levelling = misfit(np.vstack([raw, np.exp(-((rings.k / rings.k[:, None]) ** 2))]))
    edges = np.geomspace(rings.k[0], rings.k[-1] / 2, 24)
    misfits = np.array([misfit(raw * flank(rings.k, edge)) for edge in edges])
    # Sources and uneven depth make the rings scatter more than Gaussian noise would.
    least, scatter = misfits.min(), max(1, misfits.min() / len(rings.k))
    if plain - least < _CLEAR * scatter or levelling - least < _CLEAR / 4 * scatter:
        return None
    # Flat noise dips a little by chance in one map of 150, and a real dip there is plain.
    flat = misfit(raw[:: len(_SLOPES)]) - plain < _CLEAR / 2
    if flat and plain - least < 2 * _CLEAR * scatter:
        return None
    return flank(k, edges[misfits < least + scatter][-1])
