"""Source counts from the histogram of a filtered map, which astronomers call P(D).

A source of flux S adds S·r(x) to the filtered map. For Poisson sources with λ(S) in each pixel on
Gaussian noise of variance v, the characteristic function of a pixel is

    log φ(t) = Σ_S λ(S) Σ_x [exp(−itS·r(x)) − 1 + itS·r(x)] − v t²/2.

Neighbouring pixels are not independent, so the errors come from the scatter between blocks.
"""

import copy
import itertools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyverify.core.grid import Grid, power
from pyverify.core.types import Complexes, Floats
from pyverify.noise.counts import Clustering, Population
from pyverify.noise.fitting.background import Background
from pyverify.noise.fitting.patches import Patches

FAINTEST = 0.2
"""Fainter sources than this, in units of the filter's error, are counted as Gaussian noise."""

BRIGHTEST = 400
"""The histogram has room for a source of this many errors."""

_BINS_PER_SIGMA = 10
_FLUXES_PER_NODE = 8
_RESPONSES = 48
_LAST_T = 8
_RARE = 0.01
"""The pixels that any bin may hold by some other cause."""

_BEND = 0.8
"""How much log dN/dS is expected to bend from one node to the next, which are an octave apart."""

_FAINT_SLOPE, _FAINT_SLOPE_SPREAD = -2.0, 1.0


@dataclass(frozen=True, eq=False)
class View:
    """The patches through the matched filter for a point source.

    Attributes:
        gain: The filter, which gives values in units of `sigma`.
        inside: Those values at the pixels that no gap affects.
        sigma: The width of their histogram's core, as the peak of a source.
        response: To a source that peaks at 1, on a grid of its own, at some places within a pixel.
        noise, beam: The variance in them from white noise, and from shot noise, of unit power.
    """

    background: Background
    gain: Complexes
    inside: Floats
    sigma: float
    response: Floats
    noise: float
    beam: float

    @classmethod
    def of(cls, background: Background) -> Self:
        """For the measured spectrum."""
        patches = background.patches
        grid = Grid((2 * min(round(12 * patches.fwhm), min(patches.grid.shape) // 2),) * 2)
        beam = patches.beam.transfer(grid)
        gain = beam.conj() / background.spectrum(grid) * patches.high_pass(grid)
        source = gain * beam / np.fft.irfft2(beam, grid.shape).max()
        scale = float(np.fft.irfft2(source, grid.shape).max())
        whole = patches.transfer.conj() / background.spectrum(patches.grid) / scale
        values = patches.filtered(whole)[patches.inside]
        sigma = core_width(values)
        shifts = itertools.product((-1 / 3, 0, 1 / 3), repeat=2)
        phases = np.array([np.exp(2j * np.pi * (grid.ky * y + grid.kx * x)) for y, x in shifts])
        response = np.fft.irfft2(source * phases, grid.shape) / scale
        variances = power(gain) / (scale * sigma) ** 2 / grid.size
        noise, shot = (float(grid.total(variances * x)) for x in (1, power(beam)))
        inside = (values - values.mean()) / sigma
        return cls(
            background, np.asarray(whole / sigma, complex), inside, sigma, response, noise, shot
        )

    def apply(self, patches: Patches) -> Floats:
        """Any patches of that shape, through the same filter."""
        values = patches.filtered(self.gain)
        return np.asarray(values - values[patches.inside].mean())


def core_width(values: Floats) -> float:
    """The σ of a Gaussian with the same lower half, which sources hardly touch."""
    low, middle = np.quantile(values[::3], [0.1587, 0.5])
    return float(middle - low)


class Histogram:
    """The view's histogram, and the one that counts predict.

    The parameters are the logarithm of the sources in a pixel per unit of log flux at each of
    `nodes`, between which the counts are power laws; then log v; and then the zero level.
    """

    def __init__(self, view: View) -> None:
        self.view, values = view, view.inside
        top = max(1.1 * float(values.max()), 8)
        self.nodes = np.geomspace(FAINTEST, top, 1 + round(math.log2(top / FAINTEST)))
        edges = np.linspace(0, len(self.nodes) - 1, _FLUXES_PER_NODE * (len(self.nodes) - 1) + 1)
        middles = (edges[1:] + edges[:-1]) / 2
        self._basis = np.maximum(1 - np.abs(middles[:, None] - np.arange(len(self.nodes))), 0)
        self._flux = np.exp(self._basis @ np.log(self.nodes))
        self._width = math.log(self._flux[1] / self._flux[0])

        size = 2 ** math.ceil(math.log2((2.2 * top + np.abs(values.min())) * _BINS_PER_SIGMA))
        lowest = round(0.3 * size)
        self.bins = (np.arange(size) - lowest) / _BINS_PER_SIGMA
        places = np.clip(np.rint(values * _BINS_PER_SIGMA).astype(int) + lowest, 0, size - 1)
        groups = view.background.patches.groups
        counts = np.bincount(groups * size + places, minlength=(groups.max() + 1) * size)
        self._by_group = counts.reshape(-1, size)
        self.observed = self._by_group.sum(axis=0)

        self._t = 2 * np.pi * np.fft.rfftfreq(size, 1 / _BINS_PER_SIGMA)
        self._exponent, self._area = self._one_source()
        self._window = np.sinc(np.fft.rfftfreq(size)) * np.exp(1j * self._t * self.bins[0])
        self._pairs = np.zeros(len(self._t), complex)
        self._total = float(np.mean(values**2, dtype=float))

    def population(self, parameters: Floats) -> Population:
        """The sources of one pixel, by their peaks in the map's unit."""
        return Population(self._flux * self.view.sigma, self._rates(parameters))

    def unresolved(self, parameters: Floats) -> float:
        """The part of the shot power that is Gaussian to the histogram. It may be negative."""
        counted = self._total - math.exp(parameters[-2])
        return self.view.background.shot - counted / self.view.beam

    def expected(self, parameters: Floats) -> Floats:
        """The pixels in each bin."""
        return np.asarray(self._law(parameters)[0] * self.observed.sum() - _RARE)

    def clustered(self, parameters: Floats, clustering: Clustering) -> Self:
        """The same histogram, if sources with about those counts cluster so.

        To first order in their correlation ξ, log φ gains ½ Σ_xy F(x) ξ(x − y) F(y), with
        F = Σ_S λ(S) [exp(−itS·r) − 1]. Its Gaussian part is left to v.
        """
        whole, rates = self.view.response[len(self.view.response) // 2], self._rates(parameters)
        # The response's core, on a grid of its own, holds all that is not Gaussian.
        near = np.r_[: len(whole) // 4, -(len(whole) // 4) : 0]
        response, t = whole[np.ix_(near, near)], self._t[self._t < _LAST_T, None, None]
        grid, table = Grid(response.shape), np.linspace(-1.1, 1.1, 4097) ** 3 * _LAST_T
        field = np.interp(t * response, table, np.expm1(-1j * np.outer(table, self._flux)) @ rates)
        real, imaginary, line = map(grid.forward, (field.real, field.imag, response))
        pairs = power(real) - power(imaginary) + 2j * (real * imaginary.conj()).real
        pairs += (rates @ self._flux * t) ** 2 * power(line)
        wide = Grid((8 * len(near),) * 2)
        correlation = np.fft.irfft2(clustering.contrast_spectrum(wide))[np.ix_(near, near)]
        term = grid.total(pairs * np.fft.rfft2(correlation).real) / 2
        other = copy.copy(self)
        other._pairs = np.pad(term, (0, len(self._t) - len(term)), "edge")
        return other

    def fit(self) -> tuple[Floats, Floats]:
        """The most probable parameters, and their covariance."""
        octaves = np.log2(self.nodes)
        start = -1.5 * octaves - 0.12 * np.maximum(octaves, 0) ** 2
        excess = max(self._total - 0.8, 0.1) / (self._rates(np.r_[start, 0, 0]) @ self._flux**2)
        parameters = np.r_[start + math.log(excess / self._area), math.log(0.8), 0]
        cost, damping = self._cost(parameters), 1.0
        for _ in range(200):
            gradient, data, prior = self._slopes(parameters)
            step = np.linalg.solve(data + prior + damping * np.eye(len(data)), gradient)
            trial = parameters + step / max(1, np.abs(step).max())
            if (new := self._cost(trial)) < cost:
                parameters, cost, gain, damping = trial, new, cost - new, damping / 4
                if gain < 1e-4 and damping < 0.1:
                    break
            elif (damping := damping * 8) > 1e10:
                break
        _, data, prior = self._slopes(parameters)
        law, slopes = self._law(parameters)
        scores = self._by_group @ (slopes / law).T / self._area
        scores -= np.outer(self._by_group.sum(axis=1), scores.sum(axis=0) / self.observed.sum())
        inverse = np.linalg.inv(data + prior + 1e-6 * np.eye(len(data)))
        return parameters, inverse @ (scores.T @ scores + prior) @ inverse

    def _rates(self, parameters: Floats) -> Floats:
        return np.asarray(np.exp(self._basis @ parameters[:-2]) * self._width)

    def _one_source(self) -> tuple[Complexes, float]:
        """The sum over x for each flux and t, and Σ r², about the pixels that a source fills."""
        response, places = self.view.response.ravel(), len(self.view.response)
        labels = np.rint((np.sign(response) * np.abs(response) ** 0.6 + 1) * _RESPONSES).astype(int)
        squares, cubes = (np.bincount(labels.clip(0), response**n) / places for n in (2, 3))
        # One value and one weight for each group, which keep its second and third moments.
        used = np.abs(cubes) > 1e-30
        levels, weights = cubes[used] / squares[used], squares[used] ** 3 / cubes[used] ** 2
        product = np.outer(self._flux, self._t)
        table = np.linspace(0, math.sqrt(product.max()), 8192) ** 2
        z = table[:, None] * levels
        sums = (-2 * np.sin(z / 2) ** 2) @ weights + 1j * ((z - np.sin(z)) @ weights)
        return np.asarray(np.interp(product, table, sums)), float(squares.sum())

    def _law(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The probability of each bin, and its derivative along each parameter."""
        background, t = self.view.background, self._t
        terms = self._rates(parameters)[:, None] * self._exponent
        noise = min(background.white * self.view.noise, 1) * (background.depth_levels - 1)
        variances = np.maximum(math.exp(parameters[-2]) + noise, 0.02)
        gaussian = np.exp(-np.outer(variances, t**2) / 2).mean(axis=0)
        phi = (
            np.exp(terms.sum(axis=0) + self._pairs - 1j * t * parameters[-1])
            * gaussian
            * self._window
        )
        slopes = [*(self._basis.T @ terms), -math.exp(parameters[-2]) * t**2 / 2, -1j * t]
        law = np.maximum(np.fft.irfft(phi), 0) + _RARE / self.observed.sum()
        return law, np.fft.irfft(phi * np.array(slopes))

    def _penalties(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The prior's residuals and their Jacobian: smooth counts, within the spectrum's power."""
        background, rows = self.view.background, np.eye(len(self.nodes), len(parameters))
        step = math.log(self.nodes[1] / self.nodes[0])
        # The counts may end at any bright flux, at a mask or by themselves.
        spread = _BEND * np.maximum(1, self.nodes[1:-1] / 4)[:, None] ** 0.7
        slope = (rows[1] - rows[0]) / step / _FAINT_SLOPE_SPREAD
        jacobian = np.vstack([np.diff(rows, 2, axis=0) / spread, slope, 0 * slope])
        residuals = jacobian @ parameters
        residuals[-2] -= (_FAINT_SLOPE + 1) / _FAINT_SLOPE_SPREAD
        if (unresolved := self.unresolved(parameters)) < 0:
            error = math.hypot(background.shot_error, 0.02 * background.shot)
            residuals[-1] = unresolved / error
            jacobian[-1, -2] = math.exp(parameters[-2]) / self.view.beam / error
        return residuals, jacobian

    def _cost(self, parameters: Floats) -> float:
        data = -self.observed @ np.log(self._law(parameters)[0]) / self._area
        return float(data + np.square(self._penalties(parameters)[0]).sum() / 2)

    def _slopes(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """Minus the cost's gradient, and the curvatures of its two terms."""
        (law, slopes), (residuals, jacobian) = self._law(parameters), self._penalties(parameters)
        gradient = slopes @ (self.observed / law) / self._area - residuals @ jacobian
        data = (slopes / law) @ slopes.T * self.observed.sum() / self._area
        return gradient, data, jacobian.T @ jacobian
