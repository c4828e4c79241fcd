"""From the files or arrays that a user gives, and the options that go with them, to a dataset."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, TypedDict

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.lengths import to_arcsec
from pyverify.core.spectra import SedLike
from pyverify.data.dataset import ArrayPlanes, Dataset, Planes
from pyverify.data.map_files import read_map_files
from pyverify.data.maps import MapFile, read_maps
from pyverify.data.shapes import BeamLike, resolve_beam

PlaneLike = str | PathLike[str] | np.ndarray
MapsLike = PlaneLike | Sequence[str | PathLike[str]] | Dataset


class MapOptions(TypedDict, total=False):
    """What every function that takes maps also takes.

    `beam` and `frequency` are a list with an entry a band. `unit`, `mask`, `depth` and
    `instrument_noise` are one entry for all, or a list with one for each band or each file.

    Attributes:
        beam: A FWHM such as `"18arcsec"` or `"5px"`, `"none"`, an image or a profile. It
            replaces the model's or the header's.
        pixel: The pixel's side, as `"6arcsec"` or a number of arcseconds.
        unit: Of the maps, in place of the header's.
        plane: Of a cube: a Stokes letter, or a number from 0.
        periodic: Whether the maps wrap around at their edges.
        mask: Which pixels to use. `"none"` passes over the file's own.
        mask_marks: Whether the mask is nonzero on `"good"` or on `"bad"` pixels.
        depth: An rms, a variance or a weight for each pixel. `"none"` passes over the file's own.
        depth_kind: Which of those it is.
        instrument_noise: The part of the noise that is Gaussian and independent of the rest: its
            rms in a pixel, an error map, a half-difference map, or `"none"`.
        sed: Makes the files or the planes bands of one sky. It is the source's peak in each band,
            in that band's unit, or `"sz"`, `"cmb"` or `"dust:TEMPERATURE,BETA,REDSHIFT"`.
        null: A spectrum, given in the same way, that must not leak into the amplitude.
        frequency: Of each band, such as `"150GHz"` or `"250um"`, or a number of GHz.
        unfiltered: Vouch that the beam and the template are the source as the maps show it.
        transfer: The filter that the maps went through.
    """

    beam: BeamLike | Sequence[BeamLike] | None
    pixel: str | float | None
    unit: str | Sequence[str] | None
    plane: str | int | Sequence[str | int] | None
    periodic: bool
    mask: PlaneLike | Sequence[PlaneLike] | None
    mask_marks: str | None
    depth: PlaneLike | Sequence[PlaneLike] | None
    depth_kind: str | None
    instrument_noise: float | PlaneLike | Sequence[float | PlaneLike] | None
    sed: SedLike | None
    null: SedLike | None
    frequency: str | float | Sequence[str | float] | None
    unfiltered: bool
    transfer: PlaneLike | None


def listed(option: Any) -> list[Any]:
    """The entries of an option that may be given once or several times."""
    if isinstance(option, Sequence) and not isinstance(option, str):
        return list(option)
    return [] if option is None else [option]


def _one(option: Any) -> Any:
    return next(iter(listed(option)), None)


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
    beam, pixel = _one(options.get("beam")), given_pixel(options) or file.pixel
    return Dataset.of(
        file.name,
        file.data,
        file.beam(pixel) if beam is None else resolve_beam(beam, pixel),
        file.unit,
        pixel=pixel,
        periodic=options.get("periodic", False) or file.periodic,
        mask=_plane(_one(options.get("mask"))),
        depth=_plane(_one(options.get("depth"))),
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
