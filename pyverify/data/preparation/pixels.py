"""What a map's pixels show at a glance: padding, clipping, rounding, counts and bright objects."""

import math

import numpy as np
from scipy import ndimage

from pyverify.core.beams import FWHM_PER_SIGMA
from pyverify.core.errors import InputError
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.data.preparation.tiles import extract

DETECTION_SIGMAS = 12.0
"""Objects past this many robust standard deviations are not noise."""

SAMPLE = 2**18
"""How many pixels a robust statistic is taken from."""

_SIGMA_PER_MAD = 1.4826
_FLAT = 3
_FEW = 6
_ENDS = 128
_COMMON = 10
_FINELY_SPREAD = 100
_MOST_PHOTONS = 100
_CLEAR_SIGMAS = 7
_FEWEST_PEAKS = 5
_MOST_PEAKS = 100
_CROP = 1024
_AROUND = np.ones((3, 3), bool)
_SHAPES_PER_PIXEL = 7
"""Each further pixel multiplies the shapes that a cluster can have by less than this."""


def sample_values(fields: Floats) -> Floats:
    """A fixed sample of the valid pixels."""
    flat = fields.reshape(-1)
    values = flat[:: max(1, flat.size // SAMPLE) | 1]
    values = values[np.isfinite(values)]
    return values if values.size else flat[np.isfinite(flat)]


def robust_sigma(values: Floats) -> float:
    """The standard deviation of a Gaussian with the same median absolute deviation."""
    return float(_SIGMA_PER_MAD * np.median(np.abs(values - np.median(values))))


def quantum(fields: Floats) -> float:
    """The step to which the values were rounded: a lattice's, or the floating-point format's."""
    values = sample_values(fields)
    levels = np.unique(values)
    on_a_lattice = 1 < levels.size < 0.7 * values.size
    step = float(np.quantile(np.diff(levels), 0.25)) if on_a_lattice else 0.0
    # Tile compression rounds each row to a step of its own.
    rows = fields[0, :: 1 + fields.shape[1] // 16]
    gaps = [np.diff(np.sort(row[np.isfinite(row)])) for row in rows if np.isfinite(row).sum() >= 64]
    steps = [_row_step(own) for own in gaps if own.any()]
    step = max(step, float(np.median(steps)) if steps else 0.0)
    largest = max(abs(np.nanmax(fields)), abs(np.nanmin(fields)))
    single = largest < 1e38 and np.array_equal(values, values.astype(np.float32))
    return max(step, float(np.spacing(np.float32(largest))) if single else 1e-14 * largest)


def _row_step(gaps: Floats) -> float:
    """The least gap between a row's sorted values if all gaps are multiples of it, and else 0."""
    gaps = gaps[gaps > 0]
    multiples = gaps[gaps < 20 * gaps.min()] / gaps.min()
    whole = len(multiples) >= 8 and np.abs(multiples - np.rint(multiples)).max() < 0.05
    return float(gaps.min()) if whole else 0.0


def photon(fields: Floats) -> float:
    """The value of one photon if the fields count photons, and else 0.

    Counts are steps up from 0 with Poisson's variance. That is taken from the differences of
    neighbours, in which a smooth sky cancels.
    """
    levels = np.unique(sample_values(fields))
    if len(levels) < 2 or levels[0] < 0 or levels[-1] > 1e6 * (step := np.diff(levels).min()):
        return 0.0
    if np.abs(levels / step - np.rint(levels / step)).max() > 0.01:
        return 0.0
    left, right = fields[..., :-1] / step, fields[..., 1:] / step
    lit = left + right > 0.5
    totals, squares = (left + right)[lit], np.square(left - right)[lit]
    if not totals.size or np.median(totals) > 2 * _MOST_PHOTONS:
        return 0.0
    # Given their sum n, two counts of one mean differ with a variance of n, whatever that mean.
    return float(step) if 0.8 < np.minimum(squares / totals, 16).mean() < 1.25 else 0.0


def check_repeats_are_even(field: Floats) -> None:
    """Refuse a map whose columns are each copied once or twice, say. No set of modes is safe."""
    steps = np.abs(np.diff(field))
    moves = np.flatnonzero(np.fmax.reduce(steps) > 0)
    runs = np.diff(moves)[np.isfinite(steps[:, moves[:-1] + 1]).any(axis=0)]
    if len(runs) >= 8 and np.mean(runs != np.median(runs)) > 0.04:
        raise InputError(
            "the map was enlarged by repeating its pixels unevenly, which would pass for structure "
            "in the noise. Give it on its original grid"
        )


def blank_padding(field: Floats, photon: float = 0.0) -> Integers:
    """Set to NaN the pixels that only stand in for data, such as zeros around a footprint, or −999.

    In counts that step by `photon`, a patch of zeros is padding only if chance would light it.

    Returns:
        1 where a value was clipped from above, −1 where from below, and 0 elsewhere. Those pixels
        keep their values.
    """
    clipped = np.zeros(field.shape, np.int8)
    if photon:
        _blank_dark(field, photon)
        return clipped
    ordered, infinity = np.sort(field, axis=None), field.dtype.type(np.inf)
    ordered = ordered[ordered.searchsorted(-infinity, "right") : ordered.searchsorted(infinity)]
    if len(ordered) > 4 * _ENDS and not (ordered[_COMMON:] == ordered[:-_COMMON]).any():
        # With no common value, only the extremes can be suspect.
        middle = ordered[_ENDS : -_ENDS : len(ordered) // _ENDS]
        ordered = np.concatenate([ordered[:_ENDS], middle, ordered[-_ENDS:]])
    values, repeats = np.unique(ordered, return_counts=True)
    for side in (-1, 1):
        if _piles_up(values[::-side], repeats[::-side]):
            clipped[field == values[::-side][0]] = side
    _blank_outsiders(field, values, repeats)
    if not clipped.any():
        _blank_commonest(field, values, repeats)
    elif len(values) > 2:
        _blank_commonest(field, values[1:-1], repeats[1:-1])
    _blank_patches(field, clipped != 0)
    return np.where(np.isnan(field), np.int8(0), clipped)


def _piles_up(values: Floats, repeats: Integers) -> bool:
    """Whether the first value is far commoner than the next ones, which come right up to it."""
    if len(values) < _FEW or repeats[0] < max(4, 1.2 * repeats[1] + 4 * math.sqrt(repeats[1]) - 2):
        return False
    return bool(abs(values[0] - values[1]) < 0.3 * abs(values[1] - values[-1]))


def _blank_dark(field: Floats, photon: float) -> None:
    field[field < 0] = np.nan
    if (field > 0).any():
        rate = np.mean(field > 0, where=np.isfinite(field)) * max(
            1.0, float(np.nanmedian(field)) / photon
        )
        side = 2 * int(np.sqrt(30 / rate) / 2) + 3
        dark = ndimage.maximum_filter(np.nan_to_num(field), side) == 0
        field[ndimage.maximum_filter(dark, side)] = np.nan


def _blank_outsiders(field: Floats, values: Floats, counts: Integers) -> None:
    """An extreme far from all else marks missing data, if it repeats or alone is round."""
    if len(values) < _FEW:
        return
    for order in (slice(None), slice(None, None, -1)):
        end, rest = values[order][0], values[order][1:]
        if abs(end - rest[0]) > abs(rest[0] - rest[-1]) and (
            counts[order][0] > 1 or (end % 1 == 0 and np.mean(rest % 1 == 0) < 0.01)
        ):
            field[field == end] = np.nan


def _blank_commonest(field: Floats, values: Floats, counts: Integers) -> None:
    """Among finely spread values, one that is far commoner than any other marks missing data."""
    if len(values) < _FINELY_SPREAD:
        return
    first = counts.argmax()
    low, high = values[len(values) // 100], values[-1 - len(values) // 100]
    innocent, expected = 0, 0.0
    if low < values[first] < high:
        # Subtracting medians leaves a true zero in each row or column. Tile compression rounds
        # each row to its own step, and all those lattices share the value 0.
        spacing = np.diff(values[first - 1 : first + 2]).max()
        near = np.abs(values - values[first]) < 4 * spacing
        innocent = sum(field.shape) + counts[near].sum() - counts[first]
        expected = (counts[first - 1] + counts[first + 1]) / 2 - 1
        if (beside := counts[near].sum() - counts[first]) > 50:
            expected = max(expected, beside / 6)
    if counts[first] > max(innocent, _COMMON * np.delete(counts, first).max()):
        field[_beyond_chance(field == values[first], expected)] = np.nan


def _beyond_chance(marked: Booleans, expected: float) -> Booleans:
    """Rounded data take the marker's value too, in about `expected` scattered pixels."""
    if expected == 0:
        return marked
    rate = expected / (marked.size - marked.sum())
    largest = math.log(0.01 / marked.size) / math.log(min(_SHAPES_PER_PIXEL * rate, 0.5))
    labels = ndimage.label(marked, _AROUND)[0]
    clustered: Booleans = marked & (np.bincount(labels.ravel()) > largest)[labels]
    scattered = marked.sum() - clustered.sum()
    return clustered if scattered < expected + 6 * math.sqrt(expected) + 2 else marked


def _blank_patches(field: Floats, clipped: Booleans) -> None:
    """A level patch is padding. Clipping leaves small ones too, so those must be larger."""
    level = field[:, 1:] == field[:, :-1]
    if not (level[1:] & level[:-1]).any():
        return
    # In coarsely quantised data, small patches are level by chance.
    by_chance = np.mean(level[:, 1:] != level[:, :-1]) > 0.05
    side = 2 * _FLAT + 1 if by_chance else _FLAT
    known = np.nan_to_num(field, nan=np.inf)
    flat = ndimage.maximum_filter(known, side) == ndimage.minimum_filter(known, side)
    if (flat & clipped).any():
        flat &= ~clipped | ndimage.minimum_filter(clipped, 2 * _FLAT + 1)
    levels, areas = np.unique(field[flat & np.isfinite(field)], return_counts=True)
    if len(levels) > 4:
        # A smooth map that was coarsely rounded is level in patches, at each of its usual values.
        flat &= np.isin(field, levels[areas > 5 * np.sort(areas)[-3]])
    if flat.any():
        # Grow over the same value, to take in the ragged rim too.
        padding = np.isin(field, np.unique(field[flat]))
        field[
            ndimage.binary_dilation(flat, _AROUND, 2 * side, mask=padding & (flat | ~clipped))
        ] = np.nan


def significance(field: Floats, fwhm: float, photon: float = 0.0) -> Floats:
    """The beam-smoothed map in robust standard deviations from its median, and 0 in its gaps.

    Sparse counts of photons that are each worth `photon` have no such scatter, so it is at least
    what one photon in a beam gives.
    """
    known = np.isfinite(field)
    if not known.any():
        return np.zeros(field.shape, np.float32)
    centred = np.where(known, field - np.median(sample_values(field)), 0)
    largest = max(-centred.min(), centred.max()) or 1.0
    smooth = ndimage.gaussian_filter((centred / largest).astype(np.float32), fwhm / FWHM_PER_SIGMA)
    values = sample_values(np.where(known, smooth, np.nan))
    sigma = max(robust_sigma(values), photon / largest / max(1, 1.13 * fwhm**2))
    return np.asarray(known * (smooth - np.median(values)) / np.float32(sigma or values.std() or 1))


def bright_objects(sigmas: Floats, fwhm: float, threshold: float) -> tuple[Booleans, int]:
    """A mask of the objects past the threshold, with two beams to spare, and their number."""
    bright = np.abs(sigmas) > threshold
    if not bright.any():
        return bright, 0
    mask = ndimage.binary_dilation(bright, iterations=max(2, round(2 * fwhm)))
    return mask, int(ndimage.label(bright, _AROUND)[1])


def widths_over_beam(field: Floats, sigmas: Floats, beam: Floats, fwhm: float) -> Floats:
    """The width of each clear peak near the field's centre, over that of the `beam`'s image."""
    crop = tuple(slice(max(n - _CROP, 0) // 2, (n + _CROP) // 2) for n in field.shape)
    field, sigmas, radius = field[crop], sigmas[crop], stamp_radius(fwhm)
    if sigmas.max() < _CLEAR_SIGMAS:
        return np.empty(0)
    peaks = (sigmas > _CLEAR_SIGMAS) & (sigmas == ndimage.maximum_filter(sigmas, 2 * radius + 1))
    corners = np.argwhere(peaks)[np.argsort(-sigmas[peaks])][: 2 * _MOST_PEAKS] - radius
    stamps = [extract(field, corner, (2 * radius + 1,) * 2) for corner in corners]
    stamps = [stamp for stamp in stamps if np.isfinite(stamp).all()][:_MOST_PEAKS]
    centre = [side // 2 - radius for side in beam.shape]
    own = extract(beam, centre, (2 * radius + 1,) * 2, 0)
    widths = _gaussian_widths(np.array([own, *stamps]), fwhm)
    return np.asarray(widths[1:] / widths[0])


def stamp_radius(fwhm: float) -> int:
    """How far around a peak its width is measured."""
    return int(np.clip(2 * fwhm, 5, 40))


def other_beam(ratios: Floats) -> float | None:
    """The compact sources' width over the beam's, if enough of them agree that it is not 1.

    Galaxies and blends are wider than the beam, so the narrowest quarter speaks for the rest.
    """
    if len(ratios) < _FEWEST_PEAKS:
        return None
    narrow, middle = np.quantile(ratios, [0.25, 0.5])
    return float(narrow) if narrow > 1.25 else float(middle) if middle < 0.8 else None


def _gaussian_widths(stamps: Floats, fwhm: float) -> Floats:
    """The FWHM of the Gaussian on a flat background that best fits each stamp."""
    axis, widths = (
        np.arange(stamps.shape[1]) - stamps.shape[1] // 2,
        fwhm * np.geomspace(0.3, 4, 66),
    )
    offsets = axis - np.linspace(-0.5, 0.5, 5)[:, None] * max(1, fwhm / 4)
    shapes = np.exp(-0.5 * (offsets * FWHM_PER_SIGMA / widths[:, None, None]) ** 2)
    stamps = stamps - stamps.mean(axis=(1, 2), keepdims=True)
    products = shapes @ stamps[:, None] @ shapes.swapaxes(1, 2)
    squares, sums = (
        x[:, :, None] * x[:, None] for x in (np.square(shapes).sum(axis=2), shapes.sum(axis=2))
    )
    fits = products / np.sqrt(np.maximum(squares - sums**2 / axis.size**2, 1e-12))
    return np.asarray(widths[fits.max(axis=(2, 3)).argmax(axis=1)])
