"""From the files or arrays that a user gives, and the options that go with them, to a dataset."""

from collections.abc import Sequence
from os import PathLike
from typing import TypedDict

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.lengths import to_arcsec
from pyverify.data.dataset import ArrayPlanes, Dataset, Planes
from pyverify.data.map_files import read_map_files
from pyverify.data.maps import MapFile, read_maps
from pyverify.data.shapes import BeamLike, resolve_beam

PlaneLike = str | PathLike[str] | np.ndarray
MapsLike = PlaneLike | Sequence[str | PathLike[str]] | Dataset


class MapOptions(TypedDict, total=False):
    """What every function that takes maps also takes.

    Attributes:
        beam: A FWHM such as `"18arcsec"` or `"5px"`, `"none"`, an image or a profile. It
            replaces the model's or the header's.
        pixel: The pixel's side, as `"6arcsec"` or a number of arcseconds.
        periodic: Whether the maps wrap around at their edges.
        mask: Nonzero where a pixel may be used.
        depth: An rms, a variance or a weight for each pixel.
        unfiltered: Vouch that the beam and the template are the source as the maps show it.
    """

    beam: BeamLike | None
    pixel: str | float | None
    periodic: bool
    mask: PlaneLike | None
    depth: PlaneLike | None
    unfiltered: bool


def given_pixel(options: MapOptions) -> float | None:
    """The pixel's side in arcseconds, if the options give it."""
    pixel = options.get("pixel")
    if isinstance(pixel, str):
        pixel = to_arcsec(pixel)
    if pixel is not None and not 0 < pixel < np.inf:
        raise InputError(f"the pixel size must be positive, not {pixel}", pixel)
    return pixel


def read_dataset(maps: MapsLike, options: MapOptions) -> Dataset:
    """Open the maps. Their values stay in the files until they are used."""
    if isinstance(maps, Dataset):
        return maps
    names = [maps] if isinstance(maps, str | PathLike) else maps
    if isinstance(names, Sequence) and names and all(isinstance(x, str | PathLike) for x in names):
        file = read_map_files(names)
    else:
        file = MapFile("array", _array(maps), {})
    if "INJECTED" in file.header:
        raise InputError(
            f"{file.name} has sources in it, so it is not noise. Give the noise that it was made "
            f"from: {file.header.get('NOISE')}, with --seed {file.header.get('SEED')}."
        )
    beam, pixel = options.get("beam"), given_pixel(options) or file.pixel
    return Dataset.of(
        file.name,
        file.data,
        file.beam(pixel) if beam is None else resolve_beam(beam, pixel),
        file.unit,
        pixel=pixel,
        periodic=options.get("periodic", False) or file.periodic,
        mask=_plane(options.get("mask")),
        depth=_plane(options.get("depth")),
        unfiltered=options.get("unfiltered", False),
    )


def _array(values: object) -> np.ndarray:
    try:
        array = np.asanyarray(values)
    except ValueError as error:
        raise InputError("the maps must all have one shape") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"maps must be real numbers, not {array.dtype}")
    return array if isinstance(array, np.ma.MaskedArray) else np.asarray(array)


def _plane(plane: PlaneLike | None) -> Planes | None:
    if plane is None:
        return None
    return ArrayPlanes(
        read_maps(plane).data if isinstance(plane, str | PathLike) else _array(plane)
    )
