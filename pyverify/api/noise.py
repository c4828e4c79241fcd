"""NOISE as users give it: a model's name, a TOML file, files of maps, or an array."""

from collections.abc import Sequence
from os import PathLike, fspath
from typing import TypedDict, Unpack

import numpy as np

from pyverify.api.models import model
from pyverify.api.optics import BeamLike, resolve_beam
from pyverify.core.beams import NO_BEAM, Beam
from pyverify.core.errors import InputError
from pyverify.core.lengths import to_arcsec
from pyverify.core.templates import ImageTemplate, Template
from pyverify.core.types import Floats
from pyverify.data.arrays import split_selector
from pyverify.data.map_files import read_map_files
from pyverify.data.maps import MapFile, read_maps
from pyverify.noise.catalogue import catalogue
from pyverify.noise.maps import MapSet
from pyverify.noise.model import NoiseModel

PlaneLike = str | PathLike[str] | np.ndarray
NoiseLike = PlaneLike | Sequence[str | PathLike[str]] | NoiseModel | MapSet


class NoiseOptions(TypedDict, total=False):
    """What every function that takes a noise also takes.

    Attributes:
        beam: A FWHM such as `"18arcsec"` or `"5px"`, `"none"`, an image or a profile. It
            replaces the model's or the header's.
        pixel: The pixel's side, as `"6arcsec"` or a number of arcseconds.
        periodic: Whether the maps wrap around at their edges.
        mask: Nonzero where a pixel may be used.
        depth: An rms or an inverse-variance map.
    """

    beam: BeamLike | None
    pixel: str | float | None
    periodic: bool
    mask: PlaneLike | None
    depth: PlaneLike | None


def resolve_noise(noise: NoiseLike, **options: Unpack[NoiseOptions]) -> NoiseModel | MapSet:
    """The model, or the maps, with those options applied."""
    if unknown := options.keys() - NoiseOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    if isinstance(noise, MapSet):
        return noise
    beam, pixel = options.get("beam"), options.get("pixel")
    if isinstance(pixel, str):
        pixel = to_arcsec(pixel)
    if pixel is not None and not 0 < pixel < np.inf:
        raise InputError(f"the pixel size must be positive, not {pixel}", pixel)

    if isinstance(noise, NoiseModel) or (
        isinstance(noise, str | PathLike) and _names_a_model(noise)
    ):
        if options.get("mask") is not None or options.get("depth") is not None:
            raise InputError("a mask or a depth map goes with maps from a file, not with a model")
        changes = {"beam": beam, "pixel": pixel}
        return model(noise, **{key: value for key, value in changes.items() if value is not None})

    names = [noise] if isinstance(noise, str | PathLike) else noise
    if isinstance(names, Sequence) and names and all(isinstance(x, str | PathLike) for x in names):
        file = read_map_files(names)
    else:
        file = MapFile("array", _array(noise), {})
    if "INJECTED" in file.header:
        raise InputError(
            f"{file.name} has sources in it, so it is not noise. Give the noise that it was made "
            f"from: {file.header.get('NOISE')}, with --seed {file.header.get('SEED')}."
        )
    pixel = pixel or file.pixel
    mask, depth = _plane(options.get("mask")), _plane(options.get("depth"))
    return MapSet(
        name=file.name,
        data=file.data,
        beam=file.beam(pixel) if beam is None else resolve_beam(beam, pixel),
        pixel=pixel,
        periodic=options.get("periodic", False) or file.periodic,
        unit=file.unit,
        mask=None if mask is None else np.nan_to_num(mask) != 0,
        depth=depth,
    )


def beam_for(noise: NoiseModel | MapSet, templates: list[Template]) -> Beam:
    """The beam that the maps show, once it is clear that they can hold the templates."""
    beam = noise.visible_beam if isinstance(noise, NoiseModel) else noise.beam
    for template in templates:
        template.check_fits(noise.shape, beam or NO_BEAM)
        if beam is None and not isinstance(template, ImageTemplate):
            raise InputError(
                f"the beam of {noise.name} is unknown, and the template {template.name} depends on "
                "it. Give --beam, such as 18arcsec, 5px or none."
            )
    return beam or NO_BEAM


def _names_a_model(noise: str | PathLike[str]) -> bool:
    """A TOML file, or a bare word that is no folder or pattern. A built-in name comes first."""
    path, text = split_selector(noise)[0], fspath(noise)
    word = not path.suffix and path.name == text and not path.is_dir() and "*" not in text
    return word or text in catalogue() or path.suffix.lower() == ".toml"


def _array(values: object) -> np.ndarray:
    try:
        array = np.asanyarray(values)
    except ValueError as error:
        raise InputError("the maps must all have one shape") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"maps must be real numbers, not {array.dtype}")
    return array if isinstance(array, np.ma.MaskedArray) else np.asarray(array)


def _plane(plane: PlaneLike | None) -> Floats | None:
    if plane is None:
        return None
    values = read_maps(plane).data if isinstance(plane, str | PathLike) else _array(plane)
    return np.squeeze(np.ma.filled(values, 0) if np.ma.is_masked(values) else np.asarray(values))
