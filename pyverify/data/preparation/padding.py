"""Pixels that only stand in for data, such as zeros around a footprint, or −999."""

import math

import numpy as np
from scipy import ndimage

from pyverify.core.types import Booleans, Floats, Integers

_FLAT = 3
_FEW = 6
_FINELY_SPREAD = 100
_AROUND = np.ones((3, 3), bool)
_SHAPES_PER_PIXEL = 7
"""Each further pixel multiplies the shapes that a cluster can have by less than this."""


def blank_padding(field: Floats) -> None:
    """Set those pixels to NaN."""
    values, counts = np.unique(field[np.isfinite(field)], return_counts=True)
    _blank_outsiders(field, values, counts)
    _blank_commonest(field, values, counts)
    _blank_patches(field)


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
    if counts[first] > max(innocent, 10 * np.delete(counts, first).max()):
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


def _blank_patches(field: Floats) -> None:
    level = field[:, 1:] == field[:, :-1]
    if not level.any():
        return
    # In coarsely quantised data, small patches are level by chance.
    by_chance = np.mean(level[:, 1:] != level[:, :-1]) > 0.05
    side = 2 * _FLAT + 1 if by_chance else _FLAT
    known = np.nan_to_num(field, nan=np.inf)
    flat = ndimage.maximum_filter(known, side) == ndimage.minimum_filter(known, side)
    if flat.any():
        # Grow over the same value, to take in the ragged rim too.
        padding = np.isin(field, np.unique(field[flat]))
        field[ndimage.binary_dilation(flat, _AROUND, 2 * side, mask=padding)] = np.nan
