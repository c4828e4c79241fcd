"""Maps and images from files, with what their headers say about pixels, beam and units."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

from pyverify.core.beams import GaussianBeam
from pyverify.core.errors import InputError
from pyverify.io.arrays import read_array

_ARCSEC_PER_DEGREE = 3600
_SQUARE = 0.01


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
        (east_x, north_x), (east_y, north_y) = self._axes or ((-1, 0), (0, 1))
        angle = math.radians(self._number("BPA", 0))
        x = east_x * math.sin(angle) + north_x * math.cos(angle)
        y = east_y * math.sin(angle) + north_y * math.cos(angle)
        scale = _ARCSEC_PER_DEGREE / pixel
        return GaussianBeam(
            fwhm=major * scale, minor=minor * scale, angle=math.degrees(math.atan2(-x, y))
        )

    @property
    def _axes(self) -> tuple[tuple[float, float], ...] | None:
        """The (east, north) step in arcseconds of one pixel along x, and of one along y."""
        from astropy import units

        unit = str(self.header.get("CUNIT2", "")).strip().lower().removesuffix("s") or "deg"
        scale = units.Unit(unit, parse_strict="silent")
        if not any(
            key in self.header for key in ("CD1_1", "CD1_2", "CDELT1")
        ) or not scale.is_equivalent("deg"):
            return None

        def element(i: int, j: int) -> float:
            if "CD1_1" in self.header or "CD1_2" in self.header:
                return self._number(f"CD{i}_{j}", 0)
            turn = math.radians(self._number("CROTA2", 0))
            if turn and "PC1_1" not in self.header:
                entry = math.cos(turn) if i == j else (i - j) * math.sin(turn)
                return self._number(f"CDELT{j}", 1) * entry
            return self._number(f"CDELT{i}", 1) * self._number(f"PC{i}_{j}", i == j)

        factor = float(scale.to("arcsec"))
        axes = tuple((element(1, j) * factor, element(2, j) * factor) for j in (1, 2))
        # A step of exactly 1 with no unit is what writers leave when there is no sky.
        unset = "CUNIT2" not in self.header and abs(element(1, 1)) == abs(element(2, 2)) == 1
        return None if unset or not all(any(axis) for axis in axes) else axes

    def _number(self, key: str, default: float) -> float:
        try:
            return float(self.header.get(key, default))
        except (TypeError, ValueError) as error:
            raise InputError(f"{key} in {self.name} is not a number", key) from error


def read_maps(source: str | PathLike[str]) -> MapFile:
    """Open a FITS, HDF5, npy or npz file."""
    stored = read_array(source)
    return MapFile(str(source), stored.data, stored.header)
