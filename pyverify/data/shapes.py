"""Beams and templates, from the text or the arrays that users give."""

from collections.abc import Sequence
from os import PathLike, fspath

import numpy as np

from pyverify.core.beams import NO_BEAM, Beam, GaussianBeam, Image, ImageBeam
from pyverify.core.errors import InputError, unknown_name
from pyverify.core.lengths import is_length, to_pixels
from pyverify.core.radial import Profile, Radial
from pyverify.core.templates import (
    COMPACT,
    EXTENDED,
    BetaTemplate,
    GaussianTemplate,
    ImageTemplate,
    Template,
)
from pyverify.data.arrays import array_format, split_selector
from pyverify.data.maps import read_maps
from pyverify.data.profiles import names_a_profile, read_profile
from pyverify.data.sky import Pixels

BeamLike = str | PathLike[str] | np.ndarray | Profile | Beam
TemplateLike = str | PathLike[str] | np.ndarray | Profile | Template

MAX_IMAGE_PIXELS = 8192**2
MAX_TEMPLATES = 64
_NAMED = {template.name: template for template in (COMPACT, EXTENDED)}


def resolve_beam(beam: BeamLike, pixel: float | None) -> Beam:
    """A FWHM with its unit, `none`, an image or a profile. `pixel` is in arcseconds."""
    if isinstance(beam, GaussianBeam | ImageBeam):
        return beam
    if isinstance(beam, Profile):
        return ImageBeam(name=beam.name, image=beam.on_pixels(pixel))
    if isinstance(beam, np.ndarray):
        return ImageBeam(name="array", image=Image(np.asarray(beam, float)))
    text = fspath(beam) if isinstance(beam, PathLike) else str(beam)
    if text.lower() == "none":
        return NO_BEAM
    if is_length(text) or not _names_a_file(text):
        return GaussianBeam(fwhm=to_pixels(text, pixel))
    return ImageBeam(name=text, image=_read_image(text, pixel))


def resolve_template(template: TemplateLike, pixel: float | None) -> Template:
    """`compact`, `extended`, `beta:CORE`, `gaussian:FWHM`, an image or a profile."""
    if isinstance(template, Template):
        return template
    if isinstance(template, Profile):
        return ImageTemplate(template.name, template.on_pixels(pixel))
    if not isinstance(template, str | PathLike):
        return ImageTemplate("array", Image(np.asarray(template, float)))
    text = fspath(template)
    kind, _, size = text.partition(":")
    if text in _NAMED:
        return _NAMED[text]
    if kind in ("beta", "gaussian"):
        length = to_pixels(size, pixel)
        if length == 0:
            raise InputError(f"the template {text} has no width; `compact` is a point source", text)
        if kind == "beta":
            return BetaTemplate(text, length * BetaTemplate.FWHM_PER_CORE)
        return GaussianTemplate(text, length)
    if _names_a_file(text):
        return ImageTemplate(text, _read_image(text, pixel))
    raise unknown_name("template", text, [*_NAMED, "beta:7px", "gaussian:30arcsec", "FILE.fits"])


def resolve_templates(
    templates: TemplateLike | Sequence[TemplateLike] | None, pixel: Pixels | float | None
) -> list[Template]:
    """One template or several. The default is `compact` and `extended`."""
    pixel = pixel.side if isinstance(pixel, Pixels) else pixel
    if templates is None:
        return list(_NAMED.values())
    several = (
        [templates]
        if isinstance(templates, str) or not isinstance(templates, Sequence)
        else templates
    )
    if not 0 < len(several) <= MAX_TEMPLATES:
        raise InputError(f"give from 1 to {MAX_TEMPLATES} templates, not {len(several)}")
    return [resolve_template(template, pixel) for template in several]


def _names_a_file(text: str) -> bool:
    path = split_selector(text)[0]
    return array_format(path) is not None or names_a_profile(text) or path.is_file()


def _read_image(source: str, pixel: float | None) -> Image | Radial:
    """An image without a pixel size of its own has the map's."""
    if names_a_profile(source):
        return read_profile(source).on_pixels(pixel)
    file = read_maps(source)
    if np.prod(file.data.shape) > MAX_IMAGE_PIXELS:
        raise InputError(f"{source} is past the limit of {MAX_IMAGE_PIXELS:,} pixels for an image")
    own = file.pixel
    if own is not None and pixel is None:
        raise InputError(f"{source} has {own:.4g}″ pixels, but the map's are unknown: give --pixel")
    values = np.squeeze(np.asarray(file.data, float))
    if values.ndim == 1 or (values.ndim == 2 and min(values.shape) == 2 < max(values.shape) / 4):
        raise InputError(
            f"{source} looks like a table, and not an image. Say what its axis is: "
            f"'{source}[ell]' for b_ℓ, or '{source}[arcsec]' or '{source}[px]' for a profile"
        )
    step = 1.0 if own is None or pixel is None or np.isclose(own, pixel) else own / pixel
    return Image(np.where(np.isnan(values), 0, values), (step, step))
