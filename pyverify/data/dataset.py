"""A user's maps with all that is known about them. Readers make one; nothing later sees a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

import numpy as np
from pydantic import JsonValue

from pyverify.core.beams import NO_BEAM, Beam, GaussianBeam
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.lengths import Stretch
from pyverify.core.record import Value
from pyverify.core.spectra import Sed, check_null
from pyverify.core.summary import Table
from pyverify.core.templates import COMPACT, ImageTemplate, Template
from pyverify.core.types import Complexes, Floats
from pyverify.data.shapes import resolve_templates
from pyverify.data.sky import Pixels

if TYPE_CHECKING:
    from astropy.wcs import WCS

MIN_SIDE = 16
MAX_MAP_PIXELS = 2**31
MAX_BANDS = 32
WHOLE = slice(None)

DepthKind = Literal["rms", "variance", "weight"]
Transfer = Callable[[Grid], Complexes]
"""A filter's factor on the amplitude of each mode of a grid."""


class Planes(Protocol):
    """Values that are read a part at a time, as they may be too many to hold."""

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """(map, band, y, x)."""

    def read(self, index: int, rows: slice, columns: slice) -> Floats:
        """A new float64 array (band, y, x) of one map, with NaN where it has no value."""


@dataclass(frozen=True, eq=False)
class ArrayPlanes:
    """From anything that slices like an array (y, x) or (map, y, x), in one band.

    Axes of length 1 are ignored. A single map answers for every index, so a stack can share it.
    With `banded`, the array is (map, band, y, x).
    """

    data: Any
    banded: bool = False

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """(map, band, y, x)."""
        if self.banded:
            maps, bands, ny, nx = self.data.shape
            return maps, bands, ny, nx
        *count, ny, nx = (n for n in self.data.shape if n != 1)
        return count[0] if count else 1, 1, ny, nx

    def read(self, index: int, rows: slice, columns: slice) -> Floats:
        """Part of one map."""
        if self.banded:
            return as_values(self.data[index if self.shape[0] > 1 else 0, :, rows, columns])
        picks = [index, rows, columns]
        key = [picks.pop() if n > 1 else 0 for n in self.data.shape[::-1]]
        return as_values(self.data[tuple(key[::-1])])[None]


def as_values(stored: Any) -> Floats:
    """A new float64 array, with NaN for what is masked or infinite."""
    values: Floats = np.asarray(np.ma.filled(stored.astype(float), np.nan))
    values[np.isinf(values)] = np.nan
    return values


@dataclass(frozen=True)
class Resampling:
    """How a band was brought to the dataset's grid.

    Attributes:
        stretch: From the band's own pixels to the dataset's.
        beam: The band's beam before that, in its own pixels.
        kernel: The smoothing that went with it, in the dataset's pixels. Its sum is 1.
    """

    stretch: Stretch
    beam: Beam
    kernel: GaussianBeam

    @property
    def lattice(self) -> Floats:
        """The frequencies (k_y, k_x), in rows, by which smaller pixels copied the band's modes."""
        rows = self.stretch.inverse.matrix[:, ::-1]
        return np.asarray(rows[np.hypot(*rows.T) < 0.99])


@dataclass(frozen=True, eq=False)
class Band:
    """One wavelength.

    Attributes:
        beam: In the dataset's pixels, with any resampling in it. None where it is unknown.
        unit: Of the values.
        frequency: In GHz, where it is known.
        pixel_flux: The Jy in one of the dataset's pixels whose value is 1, where the unit tells.
    """

    beam: Beam | None = None
    unit: str = ""
    name: str = ""
    frequency: float | None = None
    pixel_flux: float | None = None
    resampling: Resampling | None = None

    def modes(self, template: Template, grid: Grid) -> Complexes:
        """The template through this band's beam, before any factor."""
        modes = template.on(grid, self.beam or NO_BEAM).modes
        if self.resampling and isinstance(template, ImageTemplate):
            return modes * self.resampling.kernel.transfer(grid)
        return modes

    def area(self, template: Template) -> float:
        """The source's sum over its peak, in the dataset's pixels, before any resampling."""
        beam, scale = self.beam or NO_BEAM, 1.0
        if self.resampling:
            beam, scale = self.resampling.beam, self.resampling.stretch.scale
            template = template.through(self.resampling.stretch.inverse)
        source = template.on(_room_for(template, beam), beam)
        return float(source.image.sum()) / source.peak * scale**2

    def peak(self, template: Template, grid: Grid) -> float:
        """The peak of `modes` as the band's own file would show it, before any resampling."""
        if self.resampling is None:
            return template.on(grid, self.beam or NO_BEAM).peak
        room = _room_for(template, self.beam or NO_BEAM)
        return float(room.inverse(self.modes(template, room)).sum()) / self.area(template)


def _room_for(template: Template, beam: Beam) -> Grid:
    """A grid that holds the source with its wings."""
    side = max(32 * template.width(beam), *template.extent(beam), 64)
    return Grid((2 * int(min(side, 2048) // 2),) * 2)


@dataclass(frozen=True, eq=False)
class InstrumentNoise:
    """A part of the noise that is declared to be Gaussian, and independent of the rest.

    Attributes:
        planes: (map, band, y, x), in the maps' units.
        kind: With `rms`, the planes give the scatter of noise that is independent from pixel to
            pixel. In a band that was resampled, that noise then went through the resampling's
            kernel. With `sample`, they are one draw of the noise, such as a half-difference map.
        origin: Where it came from, in words that fit into a sentence.
    """

    planes: Planes
    kind: Literal["rms", "sample"]
    origin: str


class Fact(Value):
    """One thing that was understood.

    Attributes:
        value: For programs: a list with an entry a band where there are several, and None where
            it is unknown or absent. Angles are in arcseconds.
        text: The same for a person.
        origin: The option, the keyword or the plane that it came from.
    """

    value: JsonValue = None
    text: str = "none"
    origin: str = ""


class Reading(Value):
    """What was understood from the files and the options, and where each fact came from.

    Attributes:
        notes: What had to be assumed. Commands send them to standard error.
    """

    array: Fact
    shape: Fact
    unit: Fact
    pixel: Fact
    beam: Fact
    mask: Fact
    depth: Fact
    instrument_noise: Fact | None = None
    sed: Fact | None = None
    null: Fact | None = None
    transfer: Fact | None = None
    notes: tuple[str, ...] = ()

    def table(self) -> Table:
        """A row a fact, for the terminal and the page."""
        rows = [
            (name.replace("_", " "), fact.text, fact.origin)
            for name, fact in self
            if isinstance(fact, Fact)
        ]
        return Table(("what was read", "", "from"), rows)


@dataclass(frozen=True, eq=False)
class Field:
    """One map's place on the sky.

    Attributes:
        shape: Its own (ny, nx). It starts at pixel (0, 0) of the dataset's values.
        wcs: From pixels (x, y), counted from 0, to the sky. It has those two axes only.
    """

    name: str
    shape: tuple[int, int]
    wcs: WCS | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    """Maps of independent fields, each in one band or several.

    Attributes:
        name: For display only.
        values: The maps. A field that is smaller than the others is padded with NaN.
        pixel: The side in arcseconds of a square with the pixel's area, or None.
        pixels: The pixels' shape and direction on the sky, where a header gives them.
        periodic: Whether each map wraps around at its edges.
        mask: Nonzero where a pixel may be used. Like `depth`, it has a plane for each band or one
            for all.
        depth: How noisy each pixel is. `depth_kind` says how to read it, and is None if unknown.
        unfiltered: The user vouches that `source` is the source as the maps show it, so that no
            filter is to be inferred from the noise. A stated `transfer` implies it.
        transfer: The filter that the maps went through, if the user stated one.
        sed: The source's spectrum. Without one, the template is taken as it is.
        null: A spectrum that must not leak into the amplitude.
        locate: Gives `field`, and opens a header only when it is asked.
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
    pixels: Pixels | None = None
    transfer: Transfer | None = None
    instrument_noise: InstrumentNoise | None = None
    sed: Sed | None = None
    null: Sed | None = None
    locate: Callable[[int], Field] | None = None

    @classmethod
    def of(
        cls, name: str, maps: Any, beam: Beam | None = None, unit: str = "", **facts: Any
    ) -> Self:
        """One band, from an array (y, x) or (map, y, x)."""
        if sum(n != 1 for n in maps.shape) not in (2, 3) or not all(maps.shape):
            raise InputError(f"{name} has shape {maps.shape}; maps are (ny, nx) or (n, ny, nx)")
        return cls(name, ArrayPlanes(maps), (Band(beam, unit),), **facts)

    def __post_init__(self) -> None:
        check_shape(self.name, self.shape)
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

    def field(self, index: int) -> Field:
        """The name, the shape and the sky coordinates of one map."""
        return self.locate(index) if self.locate else Field(self.name, self.shape)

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

    def templates(self, given: Any) -> list[Template]:
        """The source shapes that a user named, on these pixels, once it is clear that they fit."""
        templates = resolve_templates(given, self.pixels or self.pixel)
        for template in templates:
            for band in self.bands:
                template.check_fits(self.shape, band.beam or NO_BEAM)
                if band.beam is None and not isinstance(template, ImageTemplate):
                    raise InputError(
                        f"the beam of {band.name or self.name} is unknown, and the template "
                        f"{template.name} depends on it. Give --beam, such as 18arcsec, 5px or none"
                        + (", once for each band." if len(self.bands) > 1 else ".")
                    )
        return templates

    def source(self, template: Template, grid: Grid) -> Complexes:
        """The modes (band, ...) of a source of amplitude 1 at pixel (0, 0), as the maps show it."""
        return self._seen(template, grid, self.sed)

    def nulled(self, template: Template, grid: Grid) -> Complexes | None:
        """The same for the spectrum that must not leak in, or None."""
        return None if self.null is None else self._seen(template, grid, self.null)

    def check_null(self) -> None:
        """Refuse a nulled spectrum that is parallel to the source's."""
        grid = Grid((64, 64))
        if (nulled := self.nulled(COMPACT, grid)) is not None:
            check_null(self.source(COMPACT, grid), nulled)

    def peak(self, template: Template = COMPACT) -> Floats:
        """The peak in each band of a source of amplitude 1, before any filter or resampling."""
        peaks = np.array(
            [b.peak(template, _room_for(template, b.beam or NO_BEAM)) for b in self.bands]
        )
        return peaks if self.sed is None else peaks * self.sed.factors(peaks)

    def jansky(self, template: Template = COMPACT) -> Sequence[float | None]:
        """For each band, the flux in Jy of a source whose `peak` is 1. None if it is unknown."""
        return [band.pixel_flux and band.pixel_flux * band.area(template) for band in self.bands]

    def _seen(self, template: Template, grid: Grid, sed: Sed | None) -> Complexes:
        modes = np.array([band.modes(template, grid) for band in self.bands])
        if sed is not None:
            peaks = np.array([band.peak(template, grid) for band in self.bands])
            modes *= sed.factors(peaks)[:, None, None]
        return modes if self.transfer is None else modes * self.transfer(grid)


def check_shape(name: str, shape: tuple[int, int]) -> None:
    """Refuse a map that is too small to use, or past the limit."""
    if min(shape) < MIN_SIDE:
        raise InputError(
            f"too little data: the maps in {name} are {shape[0]} × {shape[1]} px, and each side "
            f"needs at least {MIN_SIDE}"
        )
    if shape[0] * shape[1] > MAX_MAP_PIXELS:
        raise InputError(f"{name} is past the limit of {MAX_MAP_PIXELS:,} pixels a map")
