"""Recognising the pixels that an estimator was trained on, in whatever file they turn up.

A key is a hash of the signs of ∂²/∂x∂y over a 13 × 13 patch. It survives renaming, reordering,
cropping, a change of units or zero level, and single precision.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pyverify.core.types import Booleans, Floats, Integers
from pyverify.data.preparation.repeats import Sieve

_SIGNS = 12
_STRIDE = 16
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """The keys of cutouts of that `shape` on a lattice of patches, (cutouts, rows, columns)."""

    shape: tuple[int, int]
    keys: Integers

    @classmethod
    def of(cls, cutouts: Floats) -> Self:
        """For cutouts (n, ny, nx)."""
        shape = cutouts.shape[1], cutouts.shape[2]
        keys = np.empty((len(cutouts), *(len(_lattice(side)) for side in shape)), np.uint64)
        for (i, y), (j, x) in itertools.product(*(enumerate(_lattice(side)) for side in shape)):
            keys[:, i, j] = _keys(cutouts[:, y : y + _SIGNS + 1, x : x + _SIGNS + 1])[:, 0, 0]
        return cls(shape, keys)

    def covered(self, field: Floats) -> Booleans:
        """The pixels of a map that lie in any of the cutouts."""
        covered, keys = np.zeros(field.shape, bool), _keys(field)
        known, order, sieve = self._index
        y, x = np.nonzero(sieve.passes(keys))
        places = np.minimum(np.searchsorted(known, keys[y, x]), len(known) - 1)
        found = known[places] == keys[y, x]
        _, row, column = np.unravel_index(order[places[found]], self.keys.shape)
        tops, lefts = (
            y[found] - _lattice(self.shape[0])[row],
            x[found] - _lattice(self.shape[1])[column],
        )
        for top, left in set(zip(tops.tolist(), lefts.tolist(), strict=True)):
            covered[max(top, 0) : top + self.shape[0], max(left, 0) : left + self.shape[1]] = True
        return covered

    @cached_property
    def _index(self) -> tuple[Integers, Integers, Sieve]:
        """The sorted keys, where each came from, and a table that rules most others out."""
        known, order = np.unique(self.keys, return_index=True)
        sieve = Sieve()
        sieve.add(known)
        return known, order, sieve


def _lattice(side: int) -> Integers:
    last = side - _SIGNS - 1
    return np.unique(np.r_[0:last:_STRIDE, last])


def _keys(maps: Floats) -> Integers:
    """The key of the patch that starts at each pixel of maps (..., y, x)."""
    signs = np.diff(np.diff(maps, axis=-2), axis=-1) > 0
    ny, nx = (n - _SIGNS + 1 for n in signs.shape[-2:])
    rows = np.zeros((*signs.shape[:-1], nx), np.uint16)
    for shift in range(_SIGNS):
        rows = 2 * rows + signs[..., shift : shift + nx]
    keys = np.zeros((*signs.shape[:-2], ny, nx), np.uint64)
    for shift in range(_SIGNS):
        keys += rows[..., shift : shift + ny, :]
        keys *= _MULTIPLIER
    return keys
