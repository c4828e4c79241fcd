"""The planes beside a map: its mask, its depth and its instrument noise, and what each holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from typing import Any

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.types import Floats
from pyverify.data.arrays import Role, files_named
from pyverify.data.dataset import Planes
from pyverify.data.maps import POWERS, MapFile, Picks, unit_factor
from pyverify.data.planes import Constant, Joined, Mapped, Stacked, sample
from pyverify.data.sky import Pixels

_HARMLESS_BITS = ("MP_DETECTED", "MP_DETECTED_NEGATIVE", "MP_NOT_DEBLENDED", "MP_INEXACT_PSF")
"""The masks of Rubin and HSC name their bits, and these mark pixels that are sound."""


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
            f"{plane.short} holds weights, whose scale is arbitrary. The instrument noise must be "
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
    return Side(rms, "sample" if drawn else "rms", f"{plane.short}, {what}", origin)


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
        try:
            data = _under_data(values, maps)
            marks = stated or ("bad" if bits else _polarity(plane, role, data, notes))
            sides["mask"] = as_mask(values, plane.short, marks, origin, bits)
        except InputError:
            if options.get("mask") is None:
                raise
            notes.append(f"Passed over {plane.short}, as it is not clear which pixels it rejects.")
    if options.get("depth") is None and (found := planes("ivar", "weight", "variance", "rms")):
        plane, values, _ = found
        try:
            kind = options.get("depth_kind") or plane.role(unit)[0]
            sides["depth"] = as_depth(values, plane.short, kind, origin, maps)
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
            f"{plane.short} is nonzero on {share:.0%} of the data, so it was taken to mark good "
            "pixels. If it marks bad ones, give --mask-marks bad."
        )
        return "good"
    raise InputError(
        f"{plane.short} is nonzero on {share:.0%} of the data, so it is not clear which pixels it "
        "rejects. Give --mask-marks good, --mask-marks bad or --mask none"
    )


def given_side(
    key: str,
    maps: Planes,
    pixels: Pixels | None,
    unit: str,
    options: Mapping[str, Any],
    picks: Callable[[MapFile], Picks | None],
) -> Side | None:
    """What the option of that name gives for the maps: one plane or stack, or one for each file.

    None if it is a mask for all the bands, and lies on another band's grid.
    """
    entries, flag = options[key], f"--{key.replace('_', '-')}"
    if key == "instrument_noise" and (rms := _number(entries)) is not None:
        return Side(Constant(rms, maps.shape), "rms", f"an rms of {rms:g} in each pixel", flag)
    sources = [
        source
        for entry in entries
        for source in (files_named(entry) if isinstance(entry, str | PathLike) else [entry])
    ]

    @lru_cache(8)
    def part(number: int) -> Planes:
        file = MapFile.open(sources[number]) if number else first
        return file.planes(picks(file))

    first = MapFile.open(sources[0])
    planes = part(0)
    if len(sources) > 1:
        planes = Stacked(part, [part(number).shape for number in range(len(sources))])
    fits = planes.shape[2:] == maps.shape[2:] and planes.shape[0] in (1, maps.shape[0])
    if not fits or (maps.shape[0] == 1 and _lies_elsewhere(first, pixels)):
        if key == "mask" and options["shared mask"]:
            return None
        shapes = [
            x.shape[2:] if x.shape[0] == 1 else x.shape[:1] + x.shape[2:] for x in (planes, maps)
        ]
        cause = f"has shape {shapes[0]}, and the maps {shapes[1]}"
        cause = "has other sky coordinates than the map" if fits else cause
        raise InputError(f"{flag} {first.name} {cause}. It must lie on the same pixels")
    if key == "mask":
        return as_mask(planes, first.short, options.get("mask_marks") or "good", flag)
    role, sign = first.role(unit)
    if key == "instrument_noise":
        return as_noise(first, planes, role, unit, flag)
    kind = options.get("depth_kind")
    origin = f"{flag} and --depth-kind" if kind else f"{flag} and {sign}" if role else flag
    return as_depth(planes, first.short, kind or role, origin, maps)


def both_masks(first: Side, second: Side) -> Side:
    """The pixels that both allow."""
    planes = Mapped(
        Joined([first.planes, second.planes]), lambda x: np.nan_to_num(x).all(0, keepdims=True)
    )
    return Side(planes, None, f"{first.text}; {second.text}", f"{first.origin}; {second.origin}")


def _number(entries: Sequence[Any]) -> float | None:
    """The rms, if that is how the instrument noise was given."""
    try:
        rms = float(entries[0]) if np.ndim(entries[0]) == 0 else None
    except ValueError, TypeError:
        return None
    if rms is not None and not (0 < rms < np.inf and len(entries) == 1):
        raise InputError("--instrument-noise must be one positive rms for each band, or a file")
    return rms


def _lies_elsewhere(plane: MapFile, pixels: Pixels | None) -> bool:
    """Whether both are placed on the sky, and their corners are over a pixel apart."""
    try:
        own, theirs = plane.pixels and plane.pixels.wcs, pixels and pixels.wcs
    except InputError:
        return False
    if own is None or theirs is None or own is theirs:
        return False
    from astropy.wcs.utils import pixel_to_pixel

    corners = np.array([[0, 0, 1, 1], [0, 1, 0, 1]]) * np.array(plane.shape)[::-1, None]
    return not np.allclose(pixel_to_pixel(own, theirs, *corners), corners, atol=1)
