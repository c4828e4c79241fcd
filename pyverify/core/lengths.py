"""Lengths on the sky as users type them (`5px`, `18arcsec`), and changes from grid to grid."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.types import Floats

_LENGTH = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-z\"'″′]*)\s*", re.I)
_PIXELS = ("px", "pix", "pixel", "pixels")
_MARKS = {'"': "arcsec", "″": "arcsec", "'": "arcmin", "′": "arcmin"}


@dataclass(frozen=True)
class Stretch:
    """A change of pixels: the offset (x, y) on one grid is (xx·x + xy·y, yx·x + yy·y) on another.

    Beams and templates have a method `through(stretch)`, which gives the same shape on the sky in
    the other grid's pixels. That serves oblong pixels, turned PSFs and resampled bands alike.
    """

    xx: float = 1.0
    xy: float = 0.0
    yx: float = 0.0
    yy: float = 1.0

    @classmethod
    def of(cls, matrix: Floats) -> Self:
        """From a 2 × 2 matrix. Rounding errors are dropped, so that no change is exactly none."""
        return cls(*(round(float(entry), 9) + 0.0 for entry in np.ravel(matrix)))

    @property
    def matrix(self) -> Floats:
        """The 2 × 2 matrix that acts on the column (x, y)."""
        return np.array([[self.xx, self.xy], [self.yx, self.yy]])

    @property
    def scale(self) -> float:
        """The factor on a typical length, which is the root of the factor on an area."""
        return math.sqrt(abs(self.xx * self.yy - self.xy * self.yx))

    @property
    def inverse(self) -> Stretch:
        """The way back."""
        return Stretch.of(np.linalg.inv(self.matrix))

    def then(self, second: Stretch) -> Stretch:
        """This change, followed by a second."""
        return Stretch.of(second.matrix @ self.matrix)

    def radius(self, y: Floats, x: Floats) -> Floats:
        """The length on the first grid of these offsets on the second."""
        back = self.inverse
        return np.asarray(np.hypot(back.yx * x + back.yy * y, back.xx * x + back.xy * y))

    def frequency(self, ky: Floats, kx: Floats) -> Floats:
        """The |k| on the first grid of these frequencies on the second."""
        return np.asarray(np.hypot(self.xy * kx + self.yy * ky, self.xx * kx + self.yx * ky))


UNCHANGED = Stretch()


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
