"""Ways to make `Planes` from other planes. None reads a value before it is asked for one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyverify.core.types import Floats
from pyverify.data.dataset import Planes, as_values

_SAMPLED_SIDE = 512


@dataclass(frozen=True, eq=False)
class Mapped:
    """Planes with a function applied to their values."""

    planes: Planes
    function: Callable[[Floats], Any]

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """(map, band, y, x)."""
        return self.planes.shape

    def read(self, index: int, rows: slice, columns: slice) -> Floats:
        """Part of one map."""
        with np.errstate(all="ignore"):
            return as_values(self.function(self.planes.read(index, rows, columns)))


class Stacked:
    """Planes from many parts, each with one map or several. Smaller maps are padded with NaN."""

    def __init__(self, part: Callable[[int], Planes], shapes: Sequence[tuple[int, ...]]) -> None:
        sizes = np.array(shapes)
        self._part, self._starts = part, np.r_[0, np.cumsum(sizes[:, 0])]
        self.shape = (int(self._starts[-1]), 1, int(sizes[:, 2].max()), int(sizes[:, 3].max()))

    def place(self, index: int) -> tuple[int, int]:
        """The part that holds a map, and the map's index there."""
        number = int(np.searchsorted(self._starts, index, side="right")) - 1
        return number, index - int(self._starts[number])

    def read(self, index: int, rows: slice, columns: slice) -> Floats:
        """Part of one map."""
        number, inner = self.place(index)
        part = self._part(number)
        if part.shape[2:] == self.shape[2:]:
            return part.read(inner, rows, columns)
        down, across = range(self.shape[2])[rows], range(self.shape[3])[columns]
        values = np.full((1, len(down), len(across)), np.nan)
        known = part.read(inner, *(slice(r.start, r.stop, r.step) for r in (down, across)))
        values[:, : known.shape[1], : known.shape[2]] = known
        return values


@dataclass(frozen=True)
class Constant:
    """Planes that hold one value."""

    value: float
    shape: tuple[int, int, int, int]

    def read(self, index: int, rows: slice, columns: slice) -> Floats:
        """Part of one map."""
        lengths = len(range(self.shape[2])[rows]), len(range(self.shape[3])[columns])
        return np.full((self.shape[1], *lengths), self.value)


@dataclass(frozen=True, eq=False)
class Joined:
    """Planes of one band each, as the bands of one sky."""

    bands: Sequence[Planes]

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """(map, band, y, x)."""
        return max(x.shape[0] for x in self.bands), len(self.bands), *self.bands[0].shape[2:]

    def read(self, index: int, rows: slice, columns: slice) -> Floats:
        """Part of one map."""
        return np.concatenate([band.read(index, rows, columns) for band in self.bands])


def sample(planes: Planes) -> Floats:
    """Pixels (band, y, x) from all over the first map, or from the middle of a very large one."""
    starts = [max(0, n - 8 * _SAMPLED_SIDE) // 2 for n in planes.shape[2:]]
    rows, columns = (
        slice(start, n - start, -(-(n - 2 * start) // _SAMPLED_SIDE))
        for start, n in zip(starts, planes.shape[2:], strict=True)
    )
    return planes.read(0, rows, columns)
