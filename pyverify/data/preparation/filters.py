"""The filters and the interpolation that a map went through. They acted on the source too.

The matched filter's weights τ̃/S explode wherever the noise was suppressed and the template was
not. Raw noise is a sum of white noise, power laws and Gaussian beams. So its spectrum never rises
with k, and its logarithm is convex in k². Whatever breaks either rule is taken for a filter.
"""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft, ndimage

from pyverify.core.beams import BAND_EDGE
from pyverify.core.grid import Grid, power
from pyverify.core.seeds import stream
from pyverify.core.types import Booleans, Floats
from pyverify.data.preparation import flanks
from pyverify.data.preparation.tiles import fade_in

_DEAD = 0.03
"""A mode is empty if a filter left less than this share of its power."""

LIKELY_SLOPE, WORST_SLOPE = 1.5, 4
"""How much faster than hoped, in powers of k, the raw spectrum may have risen into a dip."""

_BURIAL = 0.01
_SECTORS = 8
_RING_SAMPLES = 12
_CLEAR = np.log(1.3)
_CROSS = ndimage.generate_binary_structure(2, 1)
_TOLERANCE = 2.5
"""A single mode may lie this factor below its sector by chance."""

_SIDE = 192
_PIXELS = 2**17
_PADDING = 4
_CANDIDATES = 16
_LINE = 20
_CROP_BURIAL = 0.02
_COPIED = 0.35
_FEWEST_MODES = 20, 400
"""In one crop and in all of them, to tell copies from chance."""


@dataclass(frozen=True, eq=False)
class Filter:
    """One band's filter. The arrays are (ky, kx), and are factors on power.

    Attributes:
        low_pass: What the filter did to fine scales.
        high_pass: What it did to large scales. The map cannot tell, so this lies between the most
            that can be left, `hopeful`, and the least.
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
        for end in (np.flatnonzero(np.diff(np.rint(k * min(grid.shape)))) + 1).tolist():
            if min(end - ends[-1], len(k) - end) * samples >= _RING_SAMPLES:
                ends.append(end)
        sizes = np.diff([*ends, len(k)])
        values = values[np.lexsort((values, np.repeat(np.arange(len(ends)), sizes)))]
        centres, levels = (
            (x[ends + (sizes - 1) // 2] + x[ends + sizes // 2]) / 2 for x in (k, values)
        )
        # Where the power depends strongly on direction, a ring's few modes fix its median poorly.
        spread = (values[ends + 3 * sizes // 4] - values[ends + sizes // 4]) / 1.35
        errors = np.maximum(1.25 / np.sqrt(samples), spread) / np.sqrt(sizes)
        return cls(centres, levels, np.hypot(errors, flanks.SYSTEMATIC))

    def on(self, grid: Grid, values: Floats) -> Floats:
        """Values by ring, at each mode."""
        return np.asarray(np.interp(grid.k, self.k, values))

    def shortfall(self, first: int) -> tuple[float, Floats]:
        """By how much the level surely falls short of a raw one, and what the raw levels were."""
        drop, knee, level = self.bend(self.k**2, first, 0)
        if drop < _CLEAR:
            return drop, self.level
        return drop, self.held(np.sqrt(knee), level)

    def held(self, knee: float, level: float | None = None) -> Floats:
        """The levels if the noise was white past the knee, which errs towards a large σ_MF."""
        top = np.interp(knee, self.k, self.level) if level is None else level
        return np.where(self.k > knee, np.maximum(top, self.level), self.level)

    def bend(self, u: Floats, first: int, steepest_rise: float) -> tuple[float, float, float]:
        """How far the level surely falls below any convex function of u, and from which point on.

        A convex function lies above each of its secants' continuations. The secants are fitted
        over an octave or two, from ring `first` on. The point (u, level) is the middle of the one
        that shows the fall first.
        """
        lines, middles = [], []
        for end, ratio in itertools.product(range(first + 3, len(u)), (2, 4)):
            start = max(first, int(np.searchsorted(self.k, self.k[end - 1] / ratio)) - 1)
            if end - start >= 3:
                weights, levels = self.error[start:end] ** -2, self.level[start:end]
                centre, level = (float(weights @ x / weights.sum()) for x in (u[start:end], levels))
                offsets = u[start:end] - centre
                spread, rise = float(weights @ offsets**2), float(weights @ (offsets * levels))
                slope = min(rise / spread, steepest_rise) - 2 / spread**0.5
                lines.append(np.where(u >= u[end], level + slope * (u - centre), -np.inf))
                middles.append((centre, level))
        if not lines:
            return 0.0, 0.0, 0.0
        drops = np.max(lines, axis=0) - self.level - 3 * self.error
        return drops.max(), *middles[np.array(lines)[:, np.argmax(drops >= _CLEAR)].argmax()]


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
    fields: Floats | None = None,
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
        fields: The maps (n, y, x) with NaN in their gaps, if they are larger than the grid.
    """
    profile = Profile.of(spectrum, grid, alive, samples)
    peak, ones = _end_of_dip(profile, float(grid.k[beam > 0.01].max())), np.ones(grid.mode_shape)
    own = Profile.of(np.maximum(beam, BAND_EDGE), grid, alive, samples)
    fitted = _fitted_low_pass(profile, own, grid, peak, dither)
    low_pass, dead, burial = _low_pass(
        spectrum, grid, alive, samples, profile, peak, dither, fitted
    )
    if (low_pass < 1).any():
        held = np.exp(own.on(grid, own.level - own.shortfall(0)[1]))
        low_pass = np.minimum(low_pass / np.maximum(held, 1e-6), 1)
    emptied = _emptied(spectrum, grid, alive & ~dead)
    if blurred:
        dead = ndimage.maximum_filter(dead, footprint=_CROSS, mode="nearest")
    usable = alive & ~dead & (spectrum > 1.5 * dither**2) & (beam > BAND_EDGE)
    idle, depth = _idle(spectrum, grid, usable, beam * (1 if stated else low_pass))
    if stated:
        cliff = dead.any() and np.median(spectrum[dead]) < 1e-3 * np.quantile(spectrum[~dead], 0.1)
        lost = dead & (cliff | (beam < 0.01))
        burial *= lost.sum() > 0.9 * dead.sum()
        lost |= idle | (emptied < np.where(beam < 0.01, 0.1, 1e-4))
        return Filter(ones, ones, ones, lost, max(burial, depth))
    high_pass, hopeful = _high_pass(grid, profile, peak)
    if fields is not None and not peak:
        left = Profile.of(np.maximum(low_pass * ~dead, BAND_EDGE), grid, alive, samples)
        seen = np.exp(own.level) * (left.level > np.log(0.9))
        rings = flanks.Rings.of_map(fields, own.k, seen)
        if rings and (gentle := flanks.high_pass(rings, grid.k)) is not None:
            gentle = np.where(gentle > 0.99, 1, np.maximum(gentle, 1e-3))
            high_pass = np.minimum(high_pass, gentle)
            hopeful = np.minimum(hopeful, gentle**0.25)
    hollow = ndimage.maximum_filter(hopeful < _DEAD / 10, 1 + 2 * blurred, mode=("wrap", "mirror"))
    dead = dead | idle | hollow | (emptied < 0.1)
    # A mode that is weak on its own is so by chance, and the source is still in it.
    weak = emptied < 0.3
    flank = np.where(weak & ndimage.binary_propagation(dead, mask=weak), emptied, 1)
    return Filter(low_pass, np.minimum(high_pass, flank), hopeful, dead, max(burial, depth))


def _end_of_dip(profile: Profile, finest: float) -> int:
    """The ring at which a rise from large scales has ended, or 0 if there is no clear rise.

    Each octave is compared with each coarser one, as single rings are too noisy to show a rise.
    """
    count = max(1, int(np.searchsorted(profile.k, min(finest, 0.5))))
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
    return max(1, int(np.argmax(rising >= min(means[top] + np.log(0.8), rising[-1]))))


def _rising(profile: Profile, end: int) -> Floats:
    """The levels that never fall and best fit the rings before `end`."""
    from scipy.optimize import isotonic_regression

    levels, errors = profile.level[:end].copy(), profile.error[:end]
    # Red noise that a filter let through at the very largest scales does not undo the dip.
    bottom = np.argmin(levels + 2 * errors)
    levels[:bottom] = np.minimum(levels[:bottom], levels[bottom])
    return np.asarray(isotonic_regression(levels, weights=errors**-2).x)


def _high_pass(grid: Grid, profile: Profile, peak: int) -> tuple[Floats, Floats]:
    """The likely factor, and the hopeful one.

    At best the raw spectrum rose below the peak no faster than it does above it. The likely factor
    keeps the geometric mean of that information and the worst case's.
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
    return hopeful * scale**LIKELY_SLOPE, hopeful


def _low_pass(
    spectrum: Floats,
    grid: Grid,
    alive: Booleans,
    samples: float,
    profile: Profile,
    peak: int,
    dither: float,
    fitted: Floats | None,
) -> tuple[Floats, Booleans, float]:
    """The factor, the dead modes and the burial. Rings show a gentle filter, sectors a cliff."""
    levels = profile.shortfall(peak)[1]
    level, raw = (np.exp(profile.on(grid, x)) for x in (profile.level, levels))
    raw = np.where(raw > level, raw, 0)

    # A cliff need not be round: the baselines of an array fill an ellipse, and a scan has one axis.
    sectors = np.rint(np.arctan2(grid.ky, grid.kx) * _SECTORS / np.pi) % _SECTORS
    cut = np.zeros(grid.mode_shape)
    ends: dict[bool, list[float]] = {True: [], False: []}
    for sector in range(_SECTORS):
        own = Profile.of(spectrum, grid, alive & (sectors == sector), samples)
        drop, levels = own.shortfall(int(np.searchsorted(own.k, profile.k[peak])) if peak else 0)
        ends[bool(drop > np.log(10))].append(float(np.interp(0.45, own.k, own.level)))
        if drop > np.log(10):
            inside = (sectors == sector) & (own.on(grid, levels - own.level) > 0)
            cut = np.where(inside, np.exp(own.on(grid, levels)) / _TOLERANCE, cut)
    # A few sectors that fall to the same floor as all the others have only a steep foreground.
    few = len(ends[False]) > _SECTORS // 4 and ends[True]
    if raw.any() or not few or max(ends[False]) > min(ends[True]) + np.log(3):
        raw = np.maximum(raw, cut)
    if not raw.any() and fitted is None:
        return np.ones(grid.mode_shape), raw > 0, 0.0
    local = ndimage.median_filter(spectrum, 3, mode="nearest")
    typical = np.abs(np.log(local / level)) < np.log(_TOLERANCE)
    if fitted is not None:
        round_ = typical[alive & (fitted > _DEAD / 10)].mean() > 0.9
        raw = np.maximum(level / np.maximum(fitted, 1e-12), 0 if round_ else raw)
    level = np.where(typical, level, local)
    raw = np.maximum(raw, level)
    factor = level / raw

    if factor.min() > 0.2:
        return factor, factor < 0, 0.0
    floor = np.quantile(level[factor < 0.2], 0.25)
    if fitted is None and floor > 4 * dither**2 and _ends_in_later_noise(profile, peak):
        return np.ones(grid.mode_shape), factor < 0, 0.0
    # Rounding leaves a floor past the cliff, in which there is no source.
    factor = factor * np.where(factor < 0.5, np.maximum(1 - 1.5 * floor / level, 0), 1)
    dead = factor < _DEAD
    rim = ndimage.binary_dilation(dead) & ~dead
    edge = np.median(raw[rim]) if rim.any() else 0.0
    return factor, dead, float(max(_BURIAL * edge - floor, 0))


def _fitted_low_pass(
    profile: Profile, beam: Profile, grid: Grid, peak: int, dither: float
) -> Floats | None:
    """The factor of a round filter that a model fits, in a map with no white floor.

    Such a map has surely been processed. In any other, a bend may be the sky's own.
    """
    through = np.interp(profile.k, beam.k, beam.level)
    used = (profile.k <= 0.5) & (through > np.log(10 * BAND_EDGE)) & (through < np.log(0.9))
    used &= profile.level > np.log(4 * dither**2 + 1e-300)
    used[: max(1, 2 * peak)] = False
    if used.sum() < 10:
        return None
    k, left = profile.k[used], np.exp(profile.level[used]) - dither**2
    if np.interp(k[-1] / 2**0.5, k, np.log(left / left[-1])) < 4.5 * np.log(2**0.5):
        return None
    rings = flanks.Rings(k, left / left[0], profile.error[used], np.exp(through[used]))
    return flanks.low_pass(rings, grid.k)


def _ends_in_later_noise(profile: Profile, peak: int) -> bool:
    """Whether the spectrum slopes gently to a white floor, as sky does through a real beam."""
    loss = profile.shortfall(peak)[1] - profile.level
    outer = profile.level[(profile.k > 0.38) & (profile.k < 0.55)]
    half, most = (profile.k[np.argmax(loss >= x)] for x in (np.log(2), 0.85 * loss.max()))
    white = len(outer) > 1 and np.ptp(outer) < 0.5
    return bool(white and 1 < loss.max() < np.log(1000) and most > 1.3 * half)


def _idle(spectrum: Floats, grid: Grid, usable: Booleans, source: Floats) -> tuple[Booleans, float]:
    """The fine modes far quieter than any that tell of the source, and the noise that buries them.

    In a smoothed map they hold what was done after the smoothing, which is seldom Gaussian.
    """
    local = ndimage.median_filter(spectrum, 3, mode="nearest")
    if not usable.any():
        return usable, 0.0
    shares = (source * grid.multiplicity / local)[usable]
    quiet, middle = (
        np.quantile(x[usable], q, weights=shares, method="inverted_cdf")
        for x, q in ((local, 0.01), (grid.k, 0.5))
    )
    idle = (local < 0.1 * quiet) & (grid.k > middle)
    return (idle, 0.1 * float(quiet)) if (idle & usable).mean() > 0.01 else (idle & False, 0.0)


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
        cls,
        spectrum: Floats,
        grid: Grid,
        usable: Booleans,
        source: Floats,
        transfer: Floats,
        dither: float,
    ) -> Self:
        """For a source's power (ky, kx) before the inferred `transfer`, and the dither's rms."""
        usable = usable & (source > BAND_EDGE * source.max())
        if not usable.any() or source[usable].min() > 0.02 * source.max():
            return cls(False, False)
        # Rounding adds a sixth of the dither's variance.
        bare = np.maximum(spectrum - 1.17 * dither**2, 0.2 * spectrum) / np.maximum(
            transfer**2, 1e-6
        )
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


def first_lattice(fields: Floats) -> Floats:
    """The frequencies (k_y, k_x) by which modes are copied, in rows. Most maps have none.

    In a map that was interpolated onto a finer grid, each mode past the first grid's Nyquist
    frequency is a faint copy of one inside it. A network would cancel the noise with those copies,
    though a real source has copies too.

    The roughness of an interpolated map beats at the frequencies of its first grid. So does that
    of a periodic depth, which copies no modes.
    """
    crops, windows = _rough_crops(fields)
    padded = Grid((_PADDING * crops.shape[1], _PADDING * crops.shape[2]))
    sizes = np.abs(crops) - np.abs(crops).mean(axis=(1, 2), keepdims=True)
    beats = power(fft.rfft2((sizes * windows).astype(np.float32), padded.shape)).sum(axis=0)
    around = np.exp(
        ndimage.uniform_filter(np.log(beats + 1e-20), 12 * _PADDING, mode=("wrap", "mirror"))
    )
    lines = (beats > _LINE * around) & (padded.k > 8 / _SIDE)
    if lines.any():
        lines &= beats == ndimage.maximum_filter(beats, 2 * _PADDING + 1)
    strongest = np.argsort(-beats[lines])[:_CANDIDATES]
    aliases = np.c_[padded.ky[lines], padded.kx[lines]][strongest]
    return np.reshape([x for beat in aliases for x in _copied_by(crops * windows, beat)], (-1, 2))


def original_modes(lattices: Floats, band: int, grid: Grid) -> Booleans:
    """The modes that are clearly nearer to 0 than their copies, from rows of (band, k_y, k_x)."""
    inside = np.ones(grid.mode_shape, bool)
    for ky, kx in lattices[lattices[:, 0] == band, 1:]:
        inside &= np.abs(grid.ky * ky + grid.kx * kx) < 0.45 * (ky**2 + kx**2)
    return inside


def _rough_crops(fields: Floats) -> tuple[Floats, Floats]:
    """The Laplacian of the most complete crops, and windows that fade out at their gaps."""
    ny, nx = (min(_SIDE, side) for side in fields.shape[1:])
    wanted = max(1, _PIXELS // (ny * nx))
    corners = itertools.product(
        range(min(len(fields), max(16, wanted))),
        *(
            np.linspace(0, side - crop, min(4, -(-side // crop)), dtype=int)
            for side, crop in zip(fields.shape[1:], (ny, nx), strict=True)
        ),
    )
    crops = [fields[index, y : y + ny, x : x + nx] for index, y, x in corners]
    crops.sort(key=lambda crop: np.isnan(crop).sum())
    rough = np.array([ndimage.laplace(crop) for crop in crops[:wanted]])
    windows = np.array([fade_in(np.isfinite(crop), min(ny, nx) // 4) for crop in rough])
    rough = np.nan_to_num(rough)
    rough /= rough.std() or 1
    # What a window leaks into empty modes keeps one phase too, unless it is buried.
    return rough + stream(0, "resampling").normal(0, _CROP_BURIAL, rough.shape), windows


def _copied_by(crops: Floats, beat: Floats) -> list[Floats]:
    """The frequencies with that alias which copy modes.

    At half such a frequency a mode and its copy are equally strong, and so keep one phase.
    """
    _, ny, nx = crops.shape
    y, x = np.mgrid[:ny, :nx]
    wave = np.exp(2j * np.pi * (beat[0] * y + beat[1] * x))
    pairs = np.exp(2j * np.angle(fft.fft2(crops) * fft.fft2(crops * wave).conj()))
    found = []
    for fy, fx in beat - np.copysign([(0, 0), (0, 1), (1, 0), (1, 1)], beat):
        dy, dx = (y / ny - fy / 2 + 0.5) % 1 - 0.5, (x / nx - fx / 2 + 0.5) % 1 - 0.5
        square = fy**2 + fx**2
        near = (abs(dy * fy + dx * fx) < 0.15 * square) & (abs(dy * fx - dx * fy) < 0.4 * square)
        enough = square < 1 and near.sum() >= max(_FEWEST_MODES[0], _FEWEST_MODES[1] / len(crops))
        if enough and abs(pairs[:, near].mean(axis=1)).mean() > _COPIED + 1.5 / near.sum() ** 0.5:
            found.append(np.array([fy, fx]))
    return found
