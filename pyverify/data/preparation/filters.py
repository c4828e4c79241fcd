"""Filters that a map went through, as its spectrum shows them. They acted on the source too.

The matched filter's weights τ̃/S explode wherever the noise was suppressed and the template was
not. Raw noise is a sum of white noise, power laws and Gaussian beams. So its spectrum never rises
with k, and its logarithm is convex in k². Whatever breaks either rule is taken for a filter.
"""

import itertools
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
_CLEAR = np.log(2)
_CROSS = ndimage.generate_binary_structure(2, 1)
_TOLERANCE = 2
"""A single mode may lie this factor below its sector by chance."""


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

    def shortfall(self, first: int) -> tuple[float, Floats]:
        """By how much the level surely falls short of a raw one, and what the raw levels were.

        A convex function lies above each of its secants' continuations. The secants are fitted
        over an octave or two, from ring `first` on. Past the one that shows the fall best, the raw
        spectrum is taken to be white, which errs towards a larger σ_MF.
        """
        u, lines, anchors = self.k**2, [], []
        for end, ratio in itertools.product(range(first + 3, len(u)), (2, 4)):
            start = max(first, int(np.searchsorted(self.k, self.k[end - 1] / ratio)) - 1)
            if end - start >= 3:
                weights, levels = self.error[start:end] ** -2, self.level[start:end]
                centre, level = (weights @ x / weights.sum() for x in (u[start:end], levels))
                offsets = u[start:end] - centre
                spread = weights @ offsets**2
                slope = min(weights @ (offsets * levels) / spread, 0) - 2 / np.sqrt(spread)
                lines.append(np.where(u >= u[end], level + slope * (u - centre), -np.inf))
                anchors.append((centre, level))
        if not lines:
            return 0.0, self.level
        drops = np.max(lines, axis=0) - self.level - 3 * self.error
        if drops.max() < _CLEAR:
            return float(drops.max()), self.level
        centre, level = anchors[np.array(lines)[:, np.argmax(drops >= _CLEAR)].argmax()]
        return float(drops.max()), np.where(u > centre, np.maximum(level, self.level), self.level)


def infer_filter(
    spectrum: Floats,
    grid: Grid,
    alive: Booleans,
    samples: float,
    beam: Floats,
    *,
    dither: float,
    blurred: bool,
    stated: bool,
) -> Filter:
    """The filter behind a measured spectrum (ky, kx), beyond what the stated beam's power holds.

    Args:
        spectrum: In the map's units, with white noise of rms `dither` in it.
        grid: Its modes.
        alive: Those that no offset has emptied.
        samples: How many independent samples each mode is worth.
        beam: The power of a point source, with a maximum of 1.
        dither: See `spectrum`.
        blurred: Whether a window smeared each mode over its neighbours.
        stated: Whether the user has stated the source as the maps show it. Only the modes that
            are plainly empty are then reported.
    """
    profile = Profile.of(spectrum, grid, alive, samples)
    peak, ones = _end_of_dip(profile), np.ones(grid.mode_shape)
    low_pass, dead, burial = _low_pass(spectrum, grid, alive, samples, profile, peak, dither)
    if (low_pass < 1).any():
        own = Profile.of(np.maximum(beam, BAND_EDGE), grid, alive, samples)
        held = np.exp(own.on(grid, own.level - own.shortfall(0)[1]))
        low_pass = np.minimum(low_pass / np.maximum(held, 1e-6), 1)
    emptied = _emptied(spectrum, grid, alive & ~dead)
    if blurred:
        dead = ndimage.maximum_filter(dead, footprint=_CROSS, mode="nearest")
    if stated:
        cliff = dead.any() and np.median(spectrum[dead]) < 1e-3 * np.quantile(spectrum[~dead], 0.1)
        lost = dead & (cliff | (beam < 0.01))
        burial *= lost.sum() > 0.9 * dead.sum()
        return Filter(ones, ones, ones, lost | (emptied < np.where(beam < 0.01, 0.1, 1e-4)), burial)
    high_pass, hopeful = _high_pass(grid, profile, peak)
    dead = dead | (emptied < 0.1) | (hopeful < _DEAD / 10)
    flank = np.where(emptied < 0.3, emptied, 1)
    return Filter(low_pass, np.minimum(high_pass, flank), hopeful, dead, burial)


def _end_of_dip(profile: Profile) -> int:
    """The ring at which a rise from large scales has ended, or 0 if there is no clear rise.

    Each octave is compared with each coarser one, as single rings are too noisy to show a rise.
    """
    count = int(np.searchsorted(profile.k, 0.5))
    ends = np.minimum(np.searchsorted(profile.k, 2 * profile.k[:count]), count)
    starts = np.arange(count)
    starts, ends = np.r_[starts, starts, 0 * starts], np.r_[ends, starts + 1, starts + 1]
    weights, levels = (np.r_[0, np.cumsum(x / profile.error**2)] for x in (1.0, profile.level))
    variances = 1 / (weights[ends] - weights[starts])
    means = (levels[ends] - levels[starts]) * variances
    rises = means - means[:, None] - 3.5 * np.sqrt(variances + variances[:, None])
    clear = (rises > np.log(1.15)) & (starts >= ends[:, None])
    if not clear.any():
        return 0
    top = np.argmax(np.where(clear.any(axis=0), means - 2 * np.sqrt(variances), -np.inf))
    rising = _rising(profile, ends[top])
    return max(1, int(np.argmax(rising >= min(means[top] + np.log(0.9), rising[-1]))))


def _rising(profile: Profile, end: int) -> Floats:
    """The levels that never fall and best fit the rings before `end`."""
    from scipy.optimize import isotonic_regression

    return np.asarray(isotonic_regression(profile.level[:end], weights=profile.error[:end] ** -2).x)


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
    rising = _rising(profile, peak + 1)
    left = np.exp(np.interp(grid.k, profile.k[: peak + 1], rising) - rising[-1])
    hopeful = np.where(grid.k < edge, left * scale**slope, 1)
    return hopeful * scale**2, hopeful


def _low_pass(
    spectrum: Floats,
    grid: Grid,
    alive: Booleans,
    samples: float,
    profile: Profile,
    peak: int,
    dither: float,
) -> tuple[Floats, Booleans, float]:
    """The factor, the dead modes and the burial. Rings show a gentle filter, sectors a cliff."""
    level, raw = (np.exp(profile.on(grid, x)) for x in (profile.level, profile.shortfall(peak)[1]))
    factor = level / raw

    # A cliff need not be round: the baselines of an array fill an ellipse, and a scan has one axis.
    sectors = np.rint(np.arctan2(grid.ky, grid.kx) * _SECTORS / np.pi) % _SECTORS
    local = ndimage.median_filter(spectrum, 3, mode="nearest")
    tops = local.copy()
    for sector in range(_SECTORS):
        own = Profile.of(spectrum, grid, alive & (sectors == sector), samples)
        drop, levels = own.shortfall(int(np.searchsorted(own.k, profile.k[peak])) if peak else 0)
        if drop > np.log(10):
            tops = np.where(sectors == sector, np.exp(own.on(grid, levels)), tops)
    ragged = np.minimum(_TOLERANCE * local / tops, 1)
    unlike = (ragged < _DEAD) & (factor > 0.3) | (local > 10 * level) & (factor < 0.3)
    if unlike.sum() > 0.02 * np.count_nonzero(np.maximum(factor, ragged)[grid.k < 0.5] > 0.3):
        factor, raw, level = ragged, tops, local

    if factor.min() > 0.2:
        return factor, factor < 0, 0.0
    floor = np.quantile(level[factor < 0.2], 0.25)
    if floor > 4 * dither**2 and _ends_in_later_noise(profile, peak):
        return np.ones(grid.mode_shape), factor < 0, 0.0
    # Rounding leaves a floor past the cliff, in which there is no source.
    factor = factor * np.where(factor < 0.5, np.maximum(1 - 1.5 * floor / level, 0), 1)
    dead = factor < _DEAD
    rim = ndimage.binary_dilation(dead) & ~dead
    edge = np.median(raw[rim]) if rim.any() else 0.0
    return factor, dead, float(max(_BURIAL * edge - floor, 0))


def _ends_in_later_noise(profile: Profile, peak: int) -> bool:
    """Whether the spectrum slopes gently to a white floor, as sky does through a real beam."""
    loss = profile.shortfall(peak)[1] - profile.level
    outer = profile.level[(profile.k > 0.38) & (profile.k < 0.55)]
    half, most = (profile.k[np.argmax(loss >= x)] for x in (np.log(2), 0.85 * loss.max()))
    white = len(outer) > 1 and np.ptp(outer) < 0.5
    return bool(white and 1 < loss.max() < np.log(1000) and most > 1.3 * half)


def _emptied(spectrum: Floats, grid: Grid, alive: Booleans) -> Floats:
    """Each mode's power over what nearly all modes have at some finer scale, in any direction."""
    rings = np.rint(grid.k * min(grid.shape)).astype(int)
    low = np.zeros(rings.max() + 1)
    # The corners' rings hold too few modes to say anything.
    for ring in range(1, min(grid.shape) // 2 + 1):
        if (own := spectrum[(rings == ring) & alive]).size >= 8:
            low[ring] = np.quantile(own, 0.1)
    envelope = np.maximum.accumulate(low[::-1])[::-1][rings]
    return np.asarray(spectrum / np.maximum(envelope, 1e-9 * spectrum + 1e-300))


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
        # A power law rises alike in two octaves. The ratio of two Gaussians is flat, or steepens.
        marks = np.interp(
            np.log(profile.k[-1] * np.array([0.2, 0.4, 0.8])), np.log(profile.k), profile.level
        )
        coarse, fine = np.diff(marks) / np.log(2)
        power_law = 1 < fine < 5 and abs(fine - coarse) < 0.6 * fine
        return cls(bool(last > np.log(0.01)), bool(last > np.log(0.4) and not power_law))
