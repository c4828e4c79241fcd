"""Maps and images from files, with what their headers say about pixels, beam and units."""

import math
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from os import PathLike
from typing import Any

import numpy as np

from pyverify.core.beams import GaussianBeam
from pyverify.core.errors import InputError
from pyverify.core.types import Floats
from pyverify.data.arrays import read_array

_ARCSEC_PER_DEGREE = 3600
_SQUARE = 0.01
_LINEAR_PART = re.compile(r"CDELT[12]|CROTA2|(CD|PC)([12]_[12]|00[12]00[12])")


@dataclass(frozen=True, eq=False)
class MapFile:
    """An array of maps, and its header."""

    name: str
    data: Any
    header: Mapping[str, Any]

    @property
    def unit(self) -> str:
        """BUNIT."""
        return str(self.header.get("BUNIT", "")).strip()

    @property
    def periodic(self) -> bool:
        """PERIODIC, which `pyverify simulate` writes."""
        return str(self.header.get("PERIODIC")).lower() in ("true", "t", "1")

    @property
    def pixel(self) -> float | None:
        """The pixel's side in arcseconds, from CDELT, PC or CD keywords that give an angle."""
        axes = self._axes
        if axes is None:
            return None
        along_x, along_y = (math.hypot(*axis) for axis in axes)
        if abs(along_x - along_y) > _SQUARE * along_y:
            raise InputError(
                f"the pixels of {self.name} are {along_x:.4g}″ by {along_y:.4g}″. Resample it to "
                "square pixels, or give --pixel and --beam to treat them as square."
            )
        return math.sqrt(along_x * along_y)

    def beam(self, pixel: float | None) -> GaussianBeam | None:
        """The beam in BMAJ, BMIN and BPA (all in degrees), for pixels of that many arcseconds."""
        if "BMAJ" not in self.header or pixel is None:
            return None
        major = self._number("BMAJ", 0)
        minor = self._number("BMIN", major) or major
        if not 0 <= minor <= major * (1 + 1e-6):
            raise InputError(f"{self.name} has BMAJ = {major} and BMIN = {minor}: give --beam")
        if major == 0 and not self.periodic:
            return None
        # BPA runs from north through east. Find that direction in the pixel frame.
        (east_x, north_x), (east_y, north_y) = (
            np.diag([-1, 1]) if self._axes is None else self._axes
        )
        angle = math.radians(self._number("BPA", 0))
        x = east_x * math.sin(angle) + north_x * math.cos(angle)
        y = east_y * math.sin(angle) + north_y * math.cos(angle)
        scale = _ARCSEC_PER_DEGREE / pixel
        return GaussianBeam(
            fwhm=major * scale, minor=minor * scale, angle=math.degrees(math.atan2(-x, y))
        )

    @cached_property
    def _axes(self) -> Floats | None:
        """The (east, north) step in arcseconds of one pixel along x, and of one along y."""
        keys = sorted(key for key in self.header if _LINEAR_PART.fullmatch(key))
        if not any(key.startswith("CD") for key in keys):
            return None
        unit = str(self.header.get("CUNIT2", "")).strip().lower().removesuffix("s")
        return _steps(tuple((key, self._number(key, 0)) for key in keys), unit)

    def _number(self, key: str, default: float) -> float:
        try:
            return float(self.header.get(key, default))
        except (TypeError, ValueError) as error:
            raise InputError(f"{key} in {self.name} is not a number", key) from error


@lru_cache
def _steps(cards: tuple[tuple[str, float], ...], unit: str) -> Floats | None:
    """Only the linear part of the WCS is read, so that a fault in the rest does no harm."""
    from astropy import units, wcs

    scale = units.Unit(unit or "deg", parse_strict="silent")
    if not scale.is_equivalent("deg"):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            system = wcs.WCS({"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", **dict(cards)}, fix=False)
            matrix: Floats = system.pixel_scale_matrix
    except wcs.WcsError:
        return None
    # A step of exactly 1 with no unit is what writers leave when there is no sky.
    unset = not unit and (abs(matrix.diagonal()) == 1).all()
    return None if unset or not matrix.any(axis=0).all() else matrix.T * scale.to("arcsec")


def read_maps(source: str | PathLike[str]) -> MapFile:
    """Open a FITS, HDF5, npy or npz file."""
    stored = read_array(source)
    return MapFile(str(source), stored.data, stored.header)
