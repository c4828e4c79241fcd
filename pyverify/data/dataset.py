"""A user's maps with all that is known about them. Readers make one, and nothing later sees a file."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

import numpy as np

from pyverify.core.beams import NO_BEAM, Beam
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.record import Value
from pyverify.core.templates import Template
from pyverify.core.types import Complexes, Floats

MIN_SIDE = 16
MAX_MAP_PIXELS = 2**31
WHOLE = slice(None)

DepthKind = Literal["rms", "variance", "weight"]


class Planes(Protocol):
    """Values that are read a part at a time, as they may be too many to hold."""

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """(map, band, y, x)."""

    def read(self, index: int, rows: slice, columns: slice) -> Floats:
        """A new float64 array (band, y, x) of one map, with NaN where it has no value."""


@dataclass(frozen=True, eq=False)
class ArrayPlanes:
    """One band, from anything that slices like an array (y, x) or (map, y, x).

    Axes of length 1 are ignored. A single map answers for every index, so that a stack can share it.
    """

    data: Any

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """(map, 1, y, x)."""
        *count, ny, nx = (n for n in self.data.shape if n != 1)
        return count[0] if count else 1, 1, ny, nx

    def read(self, index: int, rows: slice, columns: slice) -> Floats:
        """Part of one map."""
        stored = squeezed_part(self.data, index, rows, columns)
        values: Floats = np.array(np.ma.filled(stored.astype(float), np.nan))
        values[np.isinf(values)] = np.nan
        return values[None]


@dataclass(frozen=True, eq=False)
class Band:
    """One wavelength.

    Attributes:
        beam: None where it is unknown.
        unit: Of the values.
        source: The factor on the template in this band, for an amplitude of 1.
        null: The same for a spectrum that must not leak into the amplitude, if there is one.
    """

    beam: Beam | None = None
    unit: str = ""
    source: float = 1.0
    null: float | None = None


class Reading(Value):
    """What was understood from the files and the options, and where each fact came from."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Maps of independent fields, each in one band or several.

    Attributes:
        name: For display only.
        values: The maps. A field that is smaller than the others is padded with NaN.
        pixel: The pixel's side in arcseconds, or None.
        periodic: Whether each map wraps around at its edges.
        mask: Nonzero where a pixel may be used.
        depth: How noisy each pixel is. `depth_kind` says how to read it, and is None if unknown.
        unfiltered: The user vouches that the beam and the template are the source as the maps
            show it, so that no filter is to be inferred from the noise.
    """

    name: str
    values: Planes
    bands: tuple[Band, ...] = (Band(),)
    pixel: float | None = None
    periodic: bool = False
    mask: Planes | None = None
    depth: Planes | None = None
    depth_kind: DepthKind | None = None
    unfiltered: bool = False
    reading: Reading | None = None

    @classmethod
    def of(
        cls, name: str, maps: Any, beam: Beam | None = None, unit: str = "", **facts: Any
    ) -> Self:
        """One band, from an array (y, x) or (map, y, x)."""
        if sum(n != 1 for n in maps.shape) not in (2, 3) or not all(maps.shape):
            raise InputError(f"{name} has shape {maps.shape}; maps are (ny, nx) or (n, ny, nx)")
        return cls(name, ArrayPlanes(maps), (Band(beam, unit),), **facts)

    def __post_init__(self) -> None:
        if min(self.shape) < MIN_SIDE:
            raise InputError(
                f"too little data: the maps in {self.name} are {self.shape[0]} × {self.shape[1]} "
                f"px, and each side needs at least {MIN_SIDE}"
            )
        if self.shape[0] * self.shape[1] > MAX_MAP_PIXELS:
            raise InputError(f"{self.name} is past the limit of {MAX_MAP_PIXELS:,} pixels a map")
        for role, planes in (("mask", self.mask), ("depth map", self.depth)):
            if planes is not None and planes.shape[2:] != self.shape:
                raise InputError(
                    f"the {role} has shape {planes.shape[2:]}, and the maps {self.shape}"
                )

    @property
    def shape(self) -> tuple[int, int]:
        """(ny, nx)."""
        return self.values.shape[2:]

    def __len__(self) -> int:
        return self.values.shape[0]

    def read(self, index: int, rows: slice = WHOLE, columns: slice = WHOLE) -> Floats:
        """Part of one map as (band, y, x), with NaN wherever it is masked or has no depth."""
        values = self.values.read(index, rows, columns)
        if self.mask is not None:
            np.copyto(
                values, np.nan, where=np.nan_to_num(self.mask.read(index, rows, columns)) == 0
            )
        if self.depth is not None:
            np.copyto(values, np.nan, where=~(self.depth.read(index, rows, columns) > 0))
        return values

    def source(self, template: Template, grid: Grid) -> Complexes:
        """The modes (band, ...) of a source of amplitude 1 at pixel (0, 0), as the maps show it."""
        return np.array([b.source * template.on(grid, b.beam or NO_BEAM).modes for b in self.bands])

    def nulled(self, template: Template, grid: Grid) -> Complexes | None:
        """The same for the spectrum that must not leak in, or None."""
        if self.bands[0].null is None:
            return None
        return np.array([b.null * template.on(grid, b.beam or NO_BEAM).modes for b in self.bands])


def squeezed_part(data: Any, index: int, rows: slice, columns: slice) -> Any:
    """`data.squeeze()[index, rows, columns]`, for an array that is still in its file."""
    picks = [index, rows, columns]
    return data[tuple([picks.pop() if n > 1 else 0 for n in data.shape[::-1]][::-1])]
