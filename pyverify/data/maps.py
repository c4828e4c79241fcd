"""One file or array as maps: its axes, and the planes that are picked from it."""

import mmap
import re
from dataclasses import dataclass
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.types import Floats
from pyverify.data.arrays import Role, Stored, read_array, role_of, split_selector
from pyverify.data.dataset import Planes, as_values
from pyverify.data.sky import AxisKind, Header, Pixels

Picks = tuple[int | None, ...]
"""An index along each of a file's further axes. None marks the one that counts the maps."""

_RELEASED_OVER = 2**28
_OF_ONE_BAND = ("BAND", "BUNIT", "BMAJ", "BMIN", "BPA")
_UNCERTAINTIES: dict[str, Role] = {
    "StdDevUncertainty": "rms",
    "VarianceUncertainty": "variance",
    "InverseVariance": "ivar",
}
POWERS: dict[Role, int] = {"rms": 1, "variance": 2, "ivar": -2}
_BEAM_COLUMNS: dict[str, AxisKind] = {"CHAN": "spectral", "POL": "Stokes"}


class Axis(NamedTuple):
    """An axis of a file beyond the two of its maps. `number` counts as FITS does."""

    number: int
    length: int
    kind: AxisKind


@dataclass(frozen=True, eq=False)
class MapFile:
    """An array of maps, and its header."""

    name: str
    stored: Stored

    @classmethod
    def open(cls, source: Any) -> MapFile:
        """From a file's name, or from an array, which may carry a `unit` and a `wcs`."""
        if isinstance(source, str | PathLike):
            return cls(fspath(source), read_array(source))
        array = np.asanyarray(source)
        if array.dtype.kind not in "biuf":
            raise InputError(f"maps must be real numbers, not {array.dtype}")
        wcs, unit = getattr(source, "wcs", None), getattr(source, "unit", None)
        cards = dict(wcs.to_header()) if wcs is not None and hasattr(wcs, "to_header") else {}
        cards |= {} if unit is None else {"BUNIT": str(unit)}
        return cls("array", Stored(array if np.ma.isMA(array) else np.asarray(array), cards))

    @property
    def title(self) -> str:
        """The file's name with that of the array in it."""
        member = self.stored.member
        return f"{split_selector(self.name)[0]}[{member}]" if member else self.name

    @property
    def short(self) -> str:
        """The same without the folder."""
        return Path(split_selector(self.name)[0]).name + f"[{self.stored.member}]" * bool(
            self.stored.member
        )

    @cached_property
    def header(self) -> Header:
        """Its keywords."""
        return Header(self.name, self.stored.header)

    @cached_property
    def _axes(self) -> list[Axis]:
        """Those longer than 1, in NumPy's order, except that y and x come last."""
        shape = tuple(self.stored.data.shape)
        numbers = range(len(shape), 0, -1)
        every = [Axis(n, size, self.header.kind(n)) for n, size in zip(numbers, shape, strict=True)]
        axes = [axis for axis in every if axis.length > 1]
        if sum(axis.kind == "sky" for axis in axes) == 2:
            axes.sort(key=lambda axis: axis.kind == "sky")
        kinds = [axis.kind for axis in axes]
        if "spectral" in kinds[-2:] or (kinds.count("sky") == 1 and "Stokes" in kinds[-2:]):
            names = " against ".join(self.header.text(f"CTYPE{a.number}") or "?" for a in axes[-2:])
            raise InputError(
                f"{self.name} is a position-velocity slice or a spectrum ({names}), and not a map: "
                "a map needs two axes on the sky"
            )
        if len(axes) < 2 or not all(shape):
            raise InputError(f"{self.name} has shape {shape}; maps are (ny, nx) or (n, ny, nx)")
        if len(axes) > 2 and any(f"{key}1" in self.header.cards for key in _OF_ONE_BAND):
            axes[-3] = axes[-3]._replace(kind="spectral")
        return axes

    @property
    def further(self) -> list[Axis]:
        """The axes that count maps, bands or Stokes planes."""
        return self._axes[:-2]

    @property
    def shape(self) -> tuple[int, int]:
        """(ny, nx)."""
        return self._axes[-2].length, self._axes[-1].length

    @cached_property
    def pixels(self) -> Pixels | None:
        """Their size and place on the sky, if the header gives them."""
        return self.header.pixels((self._axes[-1].number, self._axes[-2].number), self.shape)

    def planes(self, picks: Picks | None = None) -> Planes:
        """Those maps. By default the file holds one map, or a stack."""
        picks = (None,) * len(self.further) if picks is None else picks
        if picks.count(None) > 1:
            raise InputError(
                f"{self.name} has shape {self.stored.data.shape}; maps are (ny, nx) or "
                "(n, ny, nx). If it is (map, band, y, x), give --sed"
            )
        key: list[int | str] = [0] * len(self.stored.data.shape)
        key[-self._axes[-2].number], key[-self._axes[-1].number], count = "y", "x", 1
        for axis, pick in zip(self.further, picks, strict=True):
            key[-axis.number] = "map" if pick is None else pick
            count = axis.length if pick is None else count
        return _View(self.stored.data, tuple(key), (count, 1, *self.shape), self.name != "array")

    def _picked(self, picks: Picks, kind: AxisKind) -> int | None:
        pairs = zip(self.further, picks, strict=True)
        return next((pick for axis, pick in pairs if axis.kind == kind), 0)

    def header_of(self, picks: Picks) -> Header:
        """The header, in which BUNIT2 and the like stand for BUNIT in the second band."""
        cards, band = self.header.cards, (self._picked(picks, "spectral") or 0) + 1
        own = {key: cards[f"{key}{band}"] for key in _OF_ONE_BAND if f"{key}{band}" in cards}
        return Header(self.name, {**cards, **own}) if self.further else self.header

    def frequency(self, picks: Picks) -> float | None:
        """Of the picked plane, in GHz."""
        numbers = range(1, 10)  # A header may describe more axes than its array has.
        axis = next((n for n in numbers if self.header.kind(n) == "spectral"), None)
        return self.header_of(picks).frequency(axis, self._picked(picks, "spectral") or 0)

    def beam_table(self, picks: Picks) -> Any:
        """The rows of CASA's table that belong to the picked planes, or None."""
        if (table := self.stored.beams) is None:
            return None
        rows = table.data
        for column, kind in _BEAM_COLUMNS.items():
            index = self._picked(picks, kind)
            if index is not None and column in rows.names:
                rows = rows[rows[column] == rows[column].min() + index]
        return type(table)(rows, table.header)

    def beside(self, role: Role) -> MapFile | None:
        """The file's own plane with that role."""
        member = self.stored.beside.get(role)
        if member is None:
            return None
        plane = MapFile.open(f"{split_selector(self.name)[0]}[{member}]")
        axes = {key: x for key, x in self.header.cards.items() if key.startswith("CTYPE")}
        return MapFile(plane.name, Stored(plane.stored.data, axes | {**plane.header.cards}, member))

    def role(self, unit: str) -> tuple[Role | None, str]:
        """What this plane holds beside maps in that unit, and what shows it."""
        if declared := _UNCERTAINTIES.get(self.header.text("UTYPE")):
            return declared, "UTYPE"
        stem = Path(split_selector(self.name)[0]).name.partition(".fit")[0]
        names = (self.stored.member.rpartition("/")[2], self.header.text("EXTNAME"), stem)
        named = next((role for name in names if (role := role_of(name))), None)
        # Pipelines often copy the map's unit to its other planes, so that unit proves nothing.
        for role, power in POWERS.items():
            if power != 1 and unit_factor(self.header.unit()[0], unit, power):
                return role, "its unit"
        return named, "its name"


def unit_factor(own: str, unit: str, power: int = 1) -> float | None:
    """The factor from the unit `own` to that power of `unit`. None if they are not of one kind."""
    if not (own and unit):
        return None
    if own == unit:
        return 1.0 if power == 1 else None
    from astropy import units

    try:
        first, second = (units.Unit(re.sub(r"_?(CMB|RJ)", "", x)) for x in (own, unit))
        return float(first.to(second**power)) if second.bases else None
    except ValueError, TypeError:
        return None


@dataclass(frozen=True, eq=False)
class _View:
    """One band of an array that may still be in its file. `key` names what varies on each axis."""

    data: Any
    key: tuple[int | str, ...]
    shape: tuple[int, int, int, int]
    ours: bool

    def read(self, index: int, rows: slice, columns: slice) -> Floats:
        parts: dict[int | str, int | slice] = {"map": index, "y": rows, "x": columns}
        values = as_values(self.data[tuple(parts.get(entry, entry) for entry in self.key)])
        if self.ours:
            _release(self.data)
        return values[None]


def _release(data: Any) -> None:
    """Let go of the pages of a large file that we mapped, or they would count as our memory."""
    pages = data
    while isinstance(pages, np.ndarray):
        pages = pages.base
    mapped = isinstance(pages, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED")
    if mapped and data.nbytes >= _RELEASED_OVER:
        pages.madvise(mmap.MADV_DONTNEED)
