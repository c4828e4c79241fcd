"""Noise that is known only through a user's maps."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyverify.core.beams import Beam
from pyverify.core.errors import InputError
from pyverify.core.slicing import squeezed_part
from pyverify.core.types import Booleans, Floats

MIN_SIDE = 16
MAX_MAP_PIXELS = 2**31


@dataclass(frozen=True, eq=False)
class MapSet:
    """One survey map, or a stack of independent maps. Only the parts that are used get read.

    Attributes:
        name: For display only.
        data: An array, or anything with `shape` and `dtype` that slices like one. Axes of
            length 1 are ignored, and what remains is (ny, nx) or (n, ny, nx).
        beam: None where it is unknown.
        pixel: The pixel's side in arcseconds, or None.
        periodic: Whether each map wraps around at its edges.
        unit: The maps' unit, for display only.
        mask: True where a pixel may be used, (ny, nx).
        depth: An rms or inverse-variance map, (ny, nx).
        distinct: Whether repeats and near copies have been taken out already.
    """

    name: str
    data: Any
    beam: Beam | None = None
    pixel: float | None = None
    periodic: bool = False
    unit: str = ""
    mask: Booleans | None = None
    depth: Floats | None = None
    distinct: bool = False

    def __post_init__(self) -> None:
        if len(self._axes) not in (2, 3) or not all(self.data.shape):
            raise InputError(
                f"{self.name} has shape {self.data.shape}; maps are (ny, nx) or (n, ny, nx)"
            )
        if min(self.shape) < MIN_SIDE:
            raise InputError(
                f"too little data: the maps in {self.name} are {self.shape[0]} × {self.shape[1]} "
                f"px, and each side needs at least {MIN_SIDE}"
            )
        if self.shape[0] * self.shape[1] > MAX_MAP_PIXELS:
            raise InputError(f"{self.name} is past the limit of {MAX_MAP_PIXELS:,} pixels a map")
        for role, plane in (("mask", self.mask), ("depth map", self.depth)):
            if plane is not None and plane.shape != self.shape:
                raise InputError(f"the {role} has shape {plane.shape}, and the maps {self.shape}")

    @property
    def _axes(self) -> list[int]:
        return [axis for axis, length in enumerate(self.data.shape) if length != 1]

    @property
    def shape(self) -> tuple[int, int]:
        """(ny, nx)."""
        return self.data.shape[self._axes[-2]], self.data.shape[self._axes[-1]]

    def __len__(self) -> int:
        return int(self.data.shape[self._axes[0]]) if len(self._axes) == 3 else 1

    def read(self, index: int, rows: slice = slice(None), columns: slice = slice(None)) -> Floats:
        """Part of one map in float64, with NaN wherever it is masked or has no depth."""
        stored = squeezed_part(self.data, index, rows, columns)
        values: Floats = np.array(np.ma.filled(stored.astype(float), np.nan))
        values[np.isinf(values)] = np.nan
        if self.mask is not None:
            values[~self.mask[rows, columns]] = np.nan
        if self.depth is not None:
            depth = self.depth[rows, columns]
            values[~(np.isfinite(depth) & (depth > 0))] = np.nan
        return values
