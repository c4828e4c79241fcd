"""Filters that a map went through, as its spectrum shows them. They acted on the source too.

The matched filter's weights τ̃/S explode wherever the noise was suppressed and the template was
not. Raw noise is a sum of white noise, power laws and Gaussian beams. So its spectrum never rises
with k, and its logarithm is convex in k². Whatever breaks either rule is taken for a filter.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from pyverify.core.beams import BAND_EDGE
from pyverify.core.grid import Grid
from pyverify.core.types import Booleans, Floats

_DEAD = 0.03
"""A mode is empty if a filter left less than this share of its power."""

_BURIAL = 0.01
_SECTORS = 8
_RING_SAMPLES = 12
_SYSTEMATIC = 0.03


@dataclass(frozen=True, eq=False)
class Filter:
    """One band's filter. The arrays are (ky, kx), and are factors on power.

    Attributes:
        low_pass: What the filter did to fine scales.
        high_pass: What it did to large scales. The map cannot tell, so this lies between the most
            that can be left, `hopeful`, and nothing.
        dead: The modes that it emptied.
        burial: The variance of white noise that hides what leaks from edges into those modes.
    """

    low_pass: Floats
    high_pass: Floats
    hopeful: Floats
    dead: Booleans
    burial: float


@dataclass(frozen=True, eq=False)
class Profile:
    """The logarithm of a spectrum's median in rings, with one standard error."""

    k: Floats
    level: Floats
    error: Floats

    @classmethod
    def of(cls, spectrum: Floats, grid: Grid, modes: Booleans, samples: float) -> Self:
        """From those modes, each of which is worth that many independent samples."""
        modes = modes & (grid.k > 0)
        order = np.argsort(grid.k[modes], kind="stable")
        k, values = grid.k[modes][order], np.log(np.maximum(spectrum[modes][order], 1e-300))
        ends = [0]
        for end in np.flatnonzero(np.diff(np.rint(k * min(grid.shape)))) + 1:
            if min(end - ends[-1], len(k) - end) * samples >= _RING_SAMPLES:
                ends.append(end)
        sizes = np.diff([*ends, len(k)])
        centres, levels = (
            np.array([np.median(part) for part in np.split(x, ends[1:])]) for x in (k, values)
        )
        return cls(centres, levels, np.hypot(1.25 / np.sqrt(sizes * samples), _SYSTEMATIC))

    def on(self, grid: Grid, values: Floats) -> Floats:
        """Values by ring, at each mode."""
        return np.asarray(np.interp(grid.k, self.k, values))

    def raw(self, first: int, caution: float) -> Floats:
        """A lower bound on the level that each ring had before any low-pass filter.

        A convex function lies above each of its secants' continuations. The secants are fitted
        over an octave or more, from ring `first` on, with slopes lowered by `caution` errors.
        """
        u, best = self.k**2, np.full(len(self.k), -np.inf)
        for end in range(first + 3, len(u)):
            for ratio in (2, 4):
                start = max(first, int(np.searchsorted(self.k, self.k[end - 1] / ratio)) - 1)
                weights = self.error[start:end] ** -2
                centre = weights @ u[start:end] / weights.sum()
                offsets, levels = u[start:end] - centre, self.level[start:end]
                if end - start < 3:
                    continue
                spread = weights @ offsets**2
                slope = min(weights @ (offsets * levels) / spread, 0) - caution / np.sqrt(spread)
                line = weights @ levels / weights.sum() + slope * (u[end:] - centre)
                best[end:] = np.maximum(best[end:], line)
        return best

    def drop(self, first: int) -> float:
        """By how much, at the least, the logarithm somewhere falls short of the raw one."""
        return float(np.max(self.raw(first, 2) - self.level - 3 * self.error))


def infer_filter(
    spectrum: Floats,
    grid: Grid,
    alive: Booleans,
    samples: float,
    beam: Floats,
    blur: int,
    *,
    stated: bool,
) -> Filter:
    """The filter behind a measured spectrum (ky, kx), beyond what the stated beam's power holds.

    The window that measured it smears each mode over `blur` neighbours. Where the user has `stated`
    the source as the maps show it, only the modes that are plainly empty are reported.
    """
    profile = Profile.of(spectrum, grid, alive, samples)
    peak = _end_of_dip(profile)
    low_pass, dead, burial = _low_pass(spectrum, grid, alive, samples, profile, peak)
    if (low_pass < 1).any():
        own = Profile.of(np.maximum(beam, BAND_EDGE), grid, alive, samples)
        held = np.exp(np.minimum(own.level - own.raw(0, 1), 0))
        low_pass = np.minimum(low_pass / np.maximum(own.on(grid, held), 1e-6), 1)
    if not dead.any():
        density = alive * beam / profile.on(grid, np.exp(profile.level))
        if grid.total(density * low_pass) > 0.95 * grid.total(density):
            low_pass = np.ones(grid.mode_shape)
    emptied = _emptied(spectrum, grid, alive, dead)
    high_pass, hopeful = _high_pass(grid, profile, peak)
    if blur and dead.any():
        dead = ndimage.maximum_filter(dead, footprint=_disc(blur), mode="nearest")
    if stated:
        cliff = dead.any() and np.median(spectrum[dead]) < 1e-3 * np.quantile(spectrum[~dead], 0.1)
        lost = dead & (cliff | (beam < 0.01))
        burial *= lost.sum() > 0.9 * dead.sum()
        ones = np.ones(grid.mode_shape)
        return Filter(ones, ones, ones, lost | (emptied < np.where(beam < 0.01, 0.1, 1e-4)), burial)
    dead = dead | (emptied < 0.1) | (hopeful < _DEAD / 10)
    flank = np.where(emptied < 0.3, emptied, 1)
    return Filter(low_pass, np.minimum(high_pass, flank), hopeful, dead, burial)


def _disc(radius: int) -> Booleans:
    return np.asarray(np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1]) <= radius)


def _end_of_dip(profile: Profile) -> int:
    """The ring at which a rise from large scales has ended, or 0 if there is no clear rise."""
    sure = profile.level - 2 * profile.error
    top = int(np.argmax(np.where(profile.k < 0.5, sure, -np.inf)))
    if not top or np.min((profile.level + 2 * profile.error)[:top]) > sure[top] - np.log(1.6):
        return 0
    low = int(np.argmin((profile.level + 2 * profile.error)[:top]))
    return low + int(np.argmax(profile.level[low:] >= sure[top] + np.log(0.95)))


def _high_pass(grid: Grid, profile: Profile, peak: int) -> tuple[Floats, Floats]:
    """The likely factor, and the hopeful one.

    At best the raw spectrum rose below the peak no faster than it does above it. The likely factor
    keeps about half of that information.
    """
    if not peak:
        return np.ones(grid.mode_shape), np.ones(grid.mode_shape)
    edge = profile.k[peak]
    near, far = np.interp([1.3 * edge, 2 * edge], profile.k, profile.level)
    slope = np.clip((near - far) / np.log(2 / 1.3), 0, 3)
    scale = np.clip(grid.k / edge, 0.1 / (edge * max(grid.shape)), 1)
    left = np.exp(np.minimum(profile.on(grid, profile.level) - profile.level[peak], 0))
    hopeful = np.where(grid.k < edge, left * scale**slope, 1)
    return hopeful * scale**2, hopeful


def _low_pass(
    spectrum: Floats, grid: Grid, alive: Booleans, samples: float, profile: Profile, peak: int
) -> tuple[Floats, Booleans, float]:
    """The factor, the dead modes and the burial. Rings show a gentle filter, sectors a cliff."""
    factor, raw = np.ones(grid.mode_shape), np.zeros(grid.mode_shape)
    level = np.exp(profile.on(grid, profile.level))
    if profile.drop(peak) > np.log(2):
        raw = np.exp(profile.on(grid, np.maximum(profile.raw(peak, 1), profile.level)))
        factor = level / raw

    # A cliff need not be round: the baselines of an array fill an ellipse, and a scan has one axis.
    sectors = np.rint(np.arctan2(grid.ky, grid.kx) * _SECTORS / np.pi) % _SECTORS
    local = ndimage.median_filter(spectrum, 3, mode="nearest")
    ragged, tops = np.ones(grid.mode_shape), np.zeros(grid.mode_shape)
    for sector in range(_SECTORS):
        own = Profile.of(spectrum, grid, alive & (sectors == sector), samples)
        first = int(np.searchsorted(own.k, profile.k[peak])) if peak else 0
        if own.drop(first) > np.log(10):
            top = np.exp(own.on(grid, np.maximum(own.raw(first, 1), own.level)))
            ragged = np.where(sectors == sector, np.minimum(3 * local / top, 1), ragged)
            tops = np.where(sectors == sector, top, tops)
    # Where the ring as a whole falls, but some of its directions do not, the ring says nothing.
    if (
        np.mean((ragged < _DEAD) & (factor > 0.3)) + np.mean((local > 10 * level) & (factor < 0.3))
        > 0.01
    ):
        factor, raw, level = ragged, tops, local

    if not (factor < _DEAD).any():
        if factor.min() > 0.2:
            return factor, factor < 0, 0.0
        # Rounding or later noise leaves a floor past the cliff, in which there is no source.
        if np.ptp(profile.level[profile.k > 0.7 * profile.k[-1]]) > 0.5:
            return factor, factor < 0, 0.0
    floor = np.quantile(level[factor < 0.2], 0.25)
    factor = factor * np.where(factor < 0.5, np.maximum(1 - 1.5 * floor / level, 0), 1)
    dead = factor < _DEAD
    rim = ndimage.binary_dilation(dead) & ~dead
    edge = np.median(np.maximum(raw, level)[rim]) if rim.any() else 0.0
    return factor, dead, float(max(_BURIAL * edge - floor, 0))


def _emptied(spectrum: Floats, grid: Grid, alive: Booleans, dead: Booleans) -> Floats:
    """Each mode's power over what nearly all modes have at some finer scale, in any direction."""
    rings = np.rint(grid.k * min(grid.shape)).astype(int)
    low = np.zeros(rings.max() + 1)
    # The corners' rings hold too few modes to say anything.
    for ring in range(1, min(grid.shape) // 2 + 1):
        if (own := spectrum[(rings == ring) & alive & ~dead]).size >= 8:
            low[ring] = np.quantile(own, 0.1)
    envelope = np.maximum.accumulate(low[::-1])[::-1][rings]
    return np.asarray(spectrum / np.maximum(envelope, 1e-300))


@dataclass(frozen=True)
class FineScales:
    """How a point source's information per mode behaves towards the finest usable scales.

    Attributes:
        floorless: It has not died away where the modes end, so that end sets σ_MF.
        smoothed: It does not even fall, and the noise is no plain power law through the beam.
    """

    floorless: bool
    smoothed: bool

    @classmethod
    def of(
        cls, spectrum: Floats, grid: Grid, usable: Booleans, source: Floats, dither: float
    ) -> Self:
        """For a source's power (ky, kx), and a spectrum that holds that dither's rms."""
        usable = usable & (source > BAND_EDGE * source.max())
        if not usable.any() or source[usable].min() > 0.02 * source.max():
            return cls(False, False)
        # Rounding adds a sixth of the dither's variance.
        bare = np.maximum(spectrum - 1.17 * dither**2, 0.2 * spectrum)
        profile = Profile.of(source / bare, grid, usable, np.inf)
        outermost = usable & (source < 10 * source[usable].min())
        last = np.log(np.median((source / bare)[outermost])) - profile.level.max()
        fine = profile.k > profile.k[-1] / 4
        if fine.sum() < 3:
            return cls(bool(last > np.log(0.01)), False)
        line = np.polynomial.Polynomial.fit(np.log(profile.k[fine]), profile.level[fine], 1)
        scatter = np.median(np.abs(profile.level[fine] - line(np.log(profile.k[fine]))))
        power_law = 0.8 < line.convert().coef[-1] < 5.5 and scatter < 0.1
        return cls(bool(last > np.log(0.01)), bool(last > np.log(0.4) and not power_law))
