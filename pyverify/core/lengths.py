"""Lengths on the sky as users type them: `5px`, `18arcsec`, `1.5 arcmin`."""

import math
import re

from pyverify.core.errors import InputError

_LENGTH = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-z\"'″′]*)\s*", re.I)
_PIXELS = ("px", "pix", "pixel", "pixels")
_MARKS = {'"': "arcsec", "″": "arcsec", "'": "arcmin", "′": "arcmin"}


def is_length(text: str) -> bool:
    """Whether the text is a number, with or without a unit."""
    return _LENGTH.fullmatch(text) is not None


def to_pixels(text: str, pixel: float | None) -> float:
    """The length in pixels, where one pixel spans `pixel` arcseconds."""
    number, unit = _parts(text)
    if unit in _PIXELS:
        return number
    angle = to_arcsec(text)
    if pixel is None:
        raise InputError(
            f"{text!r} is an angle, but the pixel size is unknown. "
            "Give the length in px, or give --pixel.",
            text,
        )
    return angle / pixel


def to_arcsec(text: str) -> float:
    """The angle in arcseconds."""
    from astropy import units

    number, unit = _parts(text)
    try:
        return float(units.Quantity(number, _MARKS.get(unit, unit)).to_value("arcsec"))
    except (ValueError, TypeError) as error:
        raise InputError(f"{text!r} is not an angle such as 18arcsec", text) from error


def _parts(text: str) -> tuple[float, str]:
    match = _LENGTH.fullmatch(text)
    if not match or not match[2] or not 0 <= float(match[1]) < math.inf:
        raise InputError(f"{text!r} is not a length with a unit, such as 5px or 18arcsec", text)
    return float(match[1]), match[2].lower()
