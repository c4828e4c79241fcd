"""The planes beside a map: its mask, its depth and its instrument noise, and what each holds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.types import Floats
from pyverify.data.arrays import Role
from pyverify.data.dataset import Planes, as_values
from pyverify.data.maps import POWERS, MapFile, Picks, unit_factor

_SAMPLED_SIDE = 512
_HARMLESS_BITS = ("MP_DETECTED", "MP_DETECTED_NEGATIVE", "MP_NOT_DEBLENDED", "MP_INEXACT_PSF")
"""The masks of Rubin and HSC name their bits, and these mark pixels that are sound."""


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


def sample(planes: Planes) -> Floats:
    """Pixels (band, y, x) from all over the first map, or from the middle of a very large one."""
    starts = [max(0, n - 8 * _SAMPLED_SIDE) // 2 for n in planes.shape[2:]]
    rows, columns = (
        slice(start, n - start, -(-(n - 2 * start) // _SAMPLED_SIDE))
        for start, n in zip(starts, planes.shape[2:], strict=True)
    )
    return planes.read(0, rows, columns)


@dataclass(frozen=True, eq=False)
class Side:
    """A mask, a depth or an instrument noise, as `Dataset` takes it.

    Attributes:
        kind: A `DepthKind` or `InstrumentNoise.kind`, where there is one.
        text, origin: For the user.
    """

    planes: Planes
    kind: str | None
    text: str
    origin: str


def as_mask(planes: Planes, name: str, marks: str, origin: str, harmless: int = 0) -> Side:
    """From a plane that is nonzero on `good` or on `bad` pixels, but for some harmless bits."""
    if harmless:
        planes = Mapped(planes, lambda x: np.nan_to_num(x, nan=-1).astype(np.int64) & ~harmless)
    usable = planes if marks == "good" else Mapped(planes, lambda x: x == 0)
    return Side(usable, None, f"{name}, nonzero on {marks} pixels", origin)


def as_depth(planes: Planes, name: str, role: Role | None, origin: str, maps: Planes) -> Side:
    """From a plane with that role, once it is clear that it can be a depth."""
    values = _under_data(planes, maps)
    # One negative value that repeats, such as −1, marks the pixels without data.
    if (values < 0).mean() > 0.001 and len(np.unique(values[values < 0])) > 1:
        raise InputError(
            f"{name} cannot be a depth map: {(values < 0).mean():.0%} of its values are negative, "
            "and an rms, a variance or a weight never is"
        )
    if not (values > 0).any() and len(values) > 1:
        raise InputError(f"{name} cannot be a depth map: it is zero or negative on all the data")
    kind = {"ivar": "weight", "weight": "weight", "variance": "variance", "rms": "rms"}.get(
        role or ""
    )
    return Side(planes, kind, f"{name}, {_DEPTHS[kind]}", origin)


_DEPTHS = {
    "rms": "an rms",
    "variance": "a variance",
    "weight": "a weight",
    None: "whose kind is found from the maps",
}


def as_noise(plane: MapFile, planes: Planes, role: Role | None, unit: str, origin: str) -> Side:
    """From an rms, a variance or an inverse variance, or from a map of nothing but that noise."""
    values = sample(planes)
    drawn = (values < 0).sum() > 0.2 * (values > 0).sum() and len(np.unique(values[values < 0])) > 1
    if role == "weight" and not drawn:
        raise InputError(
            f"{plane.title} holds weights, whose scale is arbitrary. The instrument noise must be "
            "an rms, a variance, an inverse variance named `ivar`, or a half-difference map"
        )
    power = 1 if drawn or role is None else POWERS.get(role, 1)
    factor = unit_factor(plane.header.unit()[0], unit, power) or 1.0
    rms = Mapped(
        planes,
        lambda x: (x * factor if drawn else np.where(x > 0, x * factor, np.nan)) ** (1 / power),
    )
    what = {1: "an rms", 2: "a variance", -2: "an inverse variance"}[power]
    what = "a map of that noise alone" if drawn else what
    return Side(rms, "sample" if drawn else "rms", f"{plane.title}, {what}", origin)


def _under_data(planes: Planes, maps: Planes) -> Floats:
    """A sample of the plane's values, where the maps have data."""
    values, data = sample(planes), sample(maps)
    return np.nan_to_num(values[np.isfinite(data) & (data != 0)] if data.any() else values[:0])


def own_sides(
    file: MapFile, picks: Picks, unit: str, options: Mapping[str, Any], notes: list[str]
) -> dict[str, Side]:
    """The `mask`, `depth` and `instrument_noise` that the file itself holds for those maps."""
    if not file.stored.beside:
        return {}
    maps, sides, origin = file.planes(picks), dict[str, Side](), "the file's own plane"

    def planes(*roles: Role) -> tuple[MapFile, Planes, Role] | None:
        role = next((role for role in roles if role in file.stored.beside), None)
        if role is None or (plane := file.beside(role)) is None:
            return None
        return plane, plane.planes(picks if plane.further else ()), role

    if options.get("own mask", True) and (found := planes("flags", "mask", "valid")):
        plane, values, role = found
        stated = None if options.get("mask") is not None else options.get("mask_marks")
        bits = sum(
            1 << int(plane.header.number(k)) for k in _HARMLESS_BITS if k in plane.header.cards
        )
        marks = stated or (
            "bad" if bits else _polarity(plane, role, _under_data(values, maps), notes)
        )
        sides["mask"] = as_mask(values, plane.title, marks, origin, bits)
    if options.get("depth") is None and (found := planes("ivar", "weight", "variance", "rms")):
        plane, values, _ = found
        try:
            role = options.get("depth_kind") or plane.role(unit)[0]
            sides["depth"] = as_depth(values, plane.title, role, origin, maps)
        except InputError as error:
            notes.append(f"{error}. It was passed over.")
    if options.get("instrument_noise") is None and (found := planes("rms", "variance", "ivar")):
        plane, values, _ = found
        if (side := as_noise(plane, values, plane.role(unit)[0], unit, origin)).kind == "rms":
            sides["instrument_noise"] = side
    return sides


def _polarity(plane: MapFile, role: Role, values: Floats, notes: list[str]) -> str:
    """Flags mark bad pixels. So does a MASK in astropy, but some pipelines mark good ones."""
    share = float(np.mean(values != 0)) if values.size else 0.0
    if role == "valid" or share <= 0.5:
        return "good" if role == "valid" else "bad"
    if role == "mask" and share >= 0.8:
        notes.append(
            f"{plane.title} is nonzero on {share:.0%} of the data, so it was taken to mark good "
            "pixels. If it marks bad ones, give --mask-marks bad."
        )
        return "good"
    raise InputError(
        f"{plane.title} is nonzero on {share:.0%} of the data, so it is not clear which pixels it "
        "rejects. Give --mask-marks good, --mask-marks bad or --mask none"
    )
