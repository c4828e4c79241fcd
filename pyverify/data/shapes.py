"""Beams, templates and filters, from the text or the arrays that users give."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike, fspath

import numpy as np

from pyverify.core.beams import NO_BEAM, Beam, GaussianBeam, Image, ImageBeam
from pyverify.core.errors import InputError, unknown_name
from pyverify.core.grid import Grid
from pyverify.core.lengths import UNCHANGED, Stretch, is_length, to_pixels
from pyverify.core.radial import Profile, Radial
from pyverify.core.templates import (
    COMPACT,
    EXTENDED,
    BetaTemplate,
    GaussianTemplate,
    ImageTemplate,
    Template,
)
from pyverify.core.types import Complexes
from pyverify.data.arrays import array_format, read_array, split_selector
from pyverify.data.profiles import names_a_profile, read_profile, read_radial
from pyverify.data.sky import Header, Pixels

BeamLike = str | PathLike[str] | np.ndarray | Profile | Beam
TemplateLike = str | PathLike[str] | np.ndarray | Profile | Template
PixelsLike = Pixels | float | None
"""A map's pixels, or the side in arcseconds of square ones with north up."""

MAX_IMAGE_PIXELS = 8192**2
MAX_TEMPLATES = 64
_NAMED = {template.name: template for template in (COMPACT, EXTENDED)}


def resolve_beam(beam: BeamLike, pixel: PixelsLike) -> Beam:
    """A FWHM with its unit, `none`, an image or a profile, on those pixels."""
    if isinstance(beam, GaussianBeam | ImageBeam):
        return beam
    side, stretch = _side(pixel), _from_square(pixel)
    if isinstance(beam, Profile):
        return ImageBeam(name=beam.name, image=beam.on_pixels(side).through(stretch))
    if isinstance(beam, np.ndarray) and beam.ndim:
        return ImageBeam(name="array", image=Image(np.array(beam, float)), unscaled=True)
    text = fspath(beam) if isinstance(beam, PathLike) else str(beam)
    if text.lower() == "none":
        return NO_BEAM
    if is_length(text) or not _names_a_file(text):
        return GaussianBeam(fwhm=to_pixels(text, side)).through(stretch)
    image, scaled = _read_image(text, pixel)
    return ImageBeam(name=text, image=image, unscaled=not scaled)


def resolve_template(template: TemplateLike, pixel: PixelsLike) -> Template:
    """`compact`, `extended`, `beta:CORE`, `gaussian:FWHM`, an image or a profile."""
    if isinstance(template, Template):
        return template
    side, stretch = _side(pixel), _from_square(pixel)
    if isinstance(template, Profile):
        return ImageTemplate(template.name, template.on_pixels(side).through(stretch))
    if not isinstance(template, str | PathLike):
        return ImageTemplate("array", Image(np.asarray(template, float)))
    text = fspath(template)
    kind, _, size = text.partition(":")
    if text in _NAMED:
        return _NAMED[text].through(stretch)
    if kind in ("beta", "gaussian"):
        length = to_pixels(size, side)
        if length == 0:
            raise InputError(f"the template {text} has no width; `compact` is a point source", text)
        if kind == "beta":
            return BetaTemplate(text, length * BetaTemplate.FWHM_PER_CORE, stretch)
        return GaussianTemplate(text, length, stretch)
    if _names_a_file(text):
        return ImageTemplate(text, _read_image(text, pixel)[0])
    raise unknown_name("template", text, [*_NAMED, "beta:7px", "gaussian:30arcsec", "FILE.fits"])


def resolve_templates(
    templates: TemplateLike | Sequence[TemplateLike] | None, pixel: PixelsLike
) -> list[Template]:
    """One template or several. The default is `compact` and `extended`."""
    if templates is None:
        templates = list(_NAMED)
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


def _side(pixel: PixelsLike) -> float | None:
    return pixel.side if isinstance(pixel, Pixels) else pixel


def _from_square(pixel: PixelsLike) -> Stretch:
    return pixel.from_square if isinstance(pixel, Pixels) else UNCHANGED


def _read_image(source: str, pixel: PixelsLike) -> tuple[Image | Radial, bool]:
    """The image or profile on the map's pixels, and whether it had a scale of its own.

    `FILE[0.25arcsec]` and `FILE[0.5px]` state the side of an image's pixels.
    """
    if names_a_profile(source):
        return read_profile(source).on_pixels(_side(pixel)).through(_from_square(pixel)), True
    path, selector = split_selector(source)
    stated = selector if selector and is_length(selector) and not selector.isdigit() else None
    stored = read_array(path if stated else source, MAX_IMAGE_PIXELS)
    if np.prod(stored.data.shape) > MAX_IMAGE_PIXELS:
        raise InputError(f"{source} is past the limit of {MAX_IMAGE_PIXELS:,} pixels for an image")
    values = np.squeeze(np.asarray(stored.data, float))
    if values.ndim == 1 or (values.ndim == 2 and min(values.shape) == 2 < max(values.shape) / 4):
        raise InputError(
            f"{source} looks like a table, and not an image. Say what its axis is: "
            f"'{source}[ell]' for b_ℓ, or '{source}[arcsec]' or '{source}[px]' for a profile"
        )
    image, header = Image(np.where(np.isnan(values), 0, values)), Header(source, stored.header)
    own = None if stated else header.pixels((1, 2), values.shape)
    if own is not None and pixel is not None:
        ours = pixel if isinstance(pixel, Pixels) else replace(Pixels.square(pixel), oriented=True)
        return image.through(own.onto(ours)), True
    step = to_pixels(stated, _side(pixel)) if stated else header.sampling()
    if step is None and own is not None:
        raise InputError(
            f"{source} has {own.side:.4g}″ pixels, but the map's are unknown: give --pixel"
        )
    if step == 0:
        raise InputError(f"the pixels of {source} must have a positive size")
    stretch = Stretch(step or 1, 0, 0, step or 1)
    if stated and not stated.strip().lower().lstrip("0123456789. ").startswith("p"):
        stretch = stretch.then(_from_square(pixel))
    return image.through(stretch), step is not None


def resolve_transfer(
    given: str | PathLike[str] | np.ndarray, pixel: PixelsLike
) -> Callable[[Grid], Complexes]:
    """A filter's factor on each mode of a grid.

    It is given as a table of that factor against ℓ, as an image of what the filter makes of one
    pixel of value 1, or as the background that was subtracted: `mean:WIDTH` or `median:WIDTH` of a
    square box, or `gaussian:FWHM`. A faint source moves a median, on average, as it moves a mean.
    """
    if not isinstance(given, str | PathLike):
        return Image(np.array(given, float)).transform
    text, side, stretch = fspath(given), _side(pixel), _from_square(pixel)
    kind, _, size = text.partition(":")
    if kind in ("gaussian", "mean", "median"):
        if (width := to_pixels(size, side)) <= 1:
            raise InputError(f"the background in --transfer {text} must be wider than a pixel")
        if kind == "gaussian":
            return lambda grid: 1 - GaussianBeam(fwhm=width).through(stretch).transfer(grid)
        return lambda grid: grid.hermitian(
            1 - np.prod([np.sinc(k * width) / np.sinc(k) for k in (grid.ky, grid.kx)], axis=0)
        )
    if not _names_a_file(text):
        raise unknown_name("filter", text, ["median:15px", "mean:15px", "gaussian:1arcmin", "FILE"])
    if not names_a_profile(text):
        return _read_image(text, pixel)[0].transform
    ell, factors, axis = read_radial(text)
    if axis != "ell" or not np.isfinite([ell, factors]).all() or not factors.max() > 0:
        raise InputError(f"{text} must hold the filter's amplitude, in finite numbers, against ell")
    k, factors = np.sort(ell) / to_pixels("360deg", side), factors[np.argsort(ell)]
    return lambda grid: grid.hermitian(np.interp(stretch.frequency(grid.ky, grid.kx), k, factors))
