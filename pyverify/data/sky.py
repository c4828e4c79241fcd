"""What a header says: which axis is which, where the pixels lie, the beam, the unit and the band.

Each fact is read from its own keywords alone, so that a fault elsewhere in the header does no harm.
"""

import math
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pyverify.core.beams import GaussianBeam
from pyverify.core.errors import InputError
from pyverify.core.lengths import UNCHANGED, Stretch
from pyverify.core.spectra import spelled, to_ghz
from pyverify.core.types import Floats

if TYPE_CHECKING:
    from astropy.wcs import WCS

Cards = tuple[tuple[str, Any], ...]
AxisKind = Literal["sky", "Stokes", "spectral", ""]

_ARCSEC_PER_DEGREE = 3600
_SAME = 2e-3
"""Steps that differ by less than this share are taken as the same."""

_KINDS: dict[AxisKind, str] = {
    "sky": r"RA\b|DEC\b|.L(ON|AT)\b|..L[NT]\b",
    "Stokes": r"STOKES",
    "spectral": r"FREQ|ENER|WAV|AWAV|LAMBDA|VRAD|VOPT|ZOPT|VELO|FELO|BETA|BAND|FILTER|CHAN",
}
_STOKES = {"I": 1, "Q": 2, "U": 3, "V": 4} | {
    name: -code for code, name in enumerate(("RR", "LL", "RL", "LR", "XX", "YY", "XY", "YX"), 1)
}
_OF_AN_AXIS = re.compile(r"(CTYPE|CUNIT|CRVAL|CRPIX|CDELT|CROTA|PV)(\d)(_\d+)?")
_OF_TWO_AXES = re.compile(r"(CD|PC)0?0?(\d)(?:_|00)(\d)")
_OF_THE_SKY = re.compile(r"LONPOLE|LATPOLE|RADE(C?)SYS|EQUINOX|EPOCH|[AB]P?_(ORDER|\d+_\d+)")
_LINEAR = re.compile(r"CD|PC|CROTA|CUNIT")
_ZENITHAL = re.compile(r"-(TAN|SIN|ARC|STG|ZEA|ZPN|NCP|TNX|ZPX|TPV)")
_PLAIN = re.compile(r"-(TAN|SIN|ARC|STG|ZEA)$")
_SCALES = ("PIXELSCL", "PIXSCALE", "PIXSCAL1", "PIXSCALX", "PIXSCL", "SECPIX", "SECPIX1")
_UNITS = ("BUNIT", "SIGUNIT", "ZUNIT", "UNITS", "UNIT")
_FREQUENCIES = (
    "BAND",
    "FREQ",
    "FREQUENCY",
    "WAVELENGTH",
    "WAVELNTH",
    "WVLNGTH",
    "RESTFRQ",
    "RESTFREQ",
)


@dataclass(frozen=True, eq=False)
class Pixels:
    """A pixel's size, shape and direction, at the middle of its map.

    Attributes:
        steps: Its columns are the (west, north) arcseconds of one step along x and one along y.
        origin: The keywords or the option that gave it.
        oriented: Whether the directions are declared. If not, only the lengths are known.
        placed: The keywords and the (ny, nx) of `wcs`, where the header places the map on the sky.
        middle: The pixel (x, y) at which the steps were measured.
        spread: The largest share by which the steps differ elsewhere in the map.
    """

    steps: Floats
    origin: str = ""
    oriented: bool = False
    placed: tuple[Cards, tuple[int, int]] | None = None
    middle: tuple[float, float] = (0.0, 0.0)
    spread: float = 0.0

    @classmethod
    def square(cls, side: float, origin: str = "") -> Pixels:
        """Square pixels of that many arcseconds."""
        return cls(np.eye(2) * side, origin)

    @property
    def wcs(self) -> WCS | None:
        """The map's two sky axes. Building them takes longer than reading a small map."""
        with suppress(ValueError):
            return _wcs(*self.placed) if self.placed else None
        return None

    @property
    def side(self) -> float:
        """The side in arcseconds of a square with the same area."""
        (a, b), (c, d) = self.steps.tolist()
        return math.sqrt(abs(a * d - b * c))

    @property
    def from_north(self) -> Stretch:
        """From square pixels of that side, with north up and east to the left, to these."""
        return Stretch.of(np.linalg.inv(self.steps) * self.side)

    @property
    def from_square(self) -> Stretch:
        """The same from the square pixels that lie most nearly along these."""
        _, lengths, axes = np.linalg.svd(self.steps)
        if lengths[0] - lengths[1] < _SAME * lengths[0]:
            return UNCHANGED
        return Stretch.of(axes.T * (self.side / lengths) @ axes)

    def resized(self, side: float, origin: str) -> Pixels:
        """Square pixels of that side, which point the same way."""
        left, _, right = np.linalg.svd(self.steps)
        return replace(self, steps=left @ right * side, origin=origin, spread=0.0)

    def onto(self, other: Pixels) -> Stretch:
        """From these pixels to the other's. They are turned only if both have a direction."""
        if not (self.oriented and other.oriented):
            square = self.from_square.inverse.matrix * self.side / other.side
            return Stretch.of(other.from_square.matrix @ square)
        steps = other.steps
        if self.wcs and other.wcs and self.wcs.wcs.lngtyp != other.wcs.wcs.lngtyp:
            from astropy.wcs.utils import wcs_to_celestial_frame

            steps = _steps_at(other.wcs, *other.middle, wcs_to_celestial_frame(self.wcs))
        return Stretch.of(np.linalg.solve(steps, self.steps))


@dataclass(frozen=True)
class Header:
    """The keywords of one array. Axes are numbered as FITS does, from 1 for the last in NumPy."""

    name: str
    cards: Mapping[str, Any]

    def number(self, key: str, default: float = 0.0) -> float:
        """The value of a keyword that must be a finite number."""
        with suppress(TypeError, ValueError):
            if math.isfinite(value := float(self.cards.get(key, default))):
                return value
        raise InputError(f"{key} in {self.name} is not a number", key)

    def text(self, key: str) -> str:
        """The value as text, without a comment that was saved inside the quotes."""
        return re.sub(r"\s\s/ .*", "", str(self.cards.get(key, ""))).strip()

    def kind(self, axis: int) -> AxisKind:
        """What CTYPE says that an axis is."""
        name = self.text(f"CTYPE{axis}").upper()
        return next((kind for kind, start in _KINDS.items() if re.match(start, name)), "")

    def unit(self) -> tuple[str, str]:
        """The unit of the values, and its keyword. Both are empty if there is none."""
        return next(((spelled(self.text(key)), key) for key in _UNITS if self.text(key)), ("", ""))

    def stokes(self, axis: int, length: int) -> list[str]:
        """The names of the planes along a Stokes axis."""
        names = {code: name for name, code in _STOKES.items()}
        return [names.get(round(self._along(axis, index)), "?") for index in range(length)]

    def frequency(self, axis: int | None, index: int) -> float | None:
        """In GHz, of a plane along the spectral axis, or else of the whole file."""
        given = [self.text(key) for key in _FREQUENCIES if key in self.cards]
        # A bare number counts only if it can be nothing but hertz.
        given = [f"{x}Hz" if re.fullmatch(r"\d{7,}\.?\d*|[\d.]+e\+\d+", x) else x for x in given]
        if axis and f"CRVAL{axis}" in self.cards:
            name = self.text(f"CTYPE{axis}").upper()
            usual = {"FREQ": "Hz", "WAVE": "m", "AWAV": "m"}.get(name[:4])
            unit = self.text(f"CUNIT{axis}").replace("HZ", "Hz") or usual
            if usual and not re.search("-(LOG|TAB|.2.)", name):
                given.insert(0, f"{self._along(axis, index)!r} {unit}")
        for text in given:
            with suppress(InputError):
                return to_ghz(text)
        return None

    def _along(self, axis: int, index: int) -> float:
        step = self.number(f"CDELT{axis}", 1) * self.number(f"PC{axis}_{axis}", 1)
        offset = index + 1 - self.number(f"CRPIX{axis}")
        return self.number(f"CRVAL{axis}") + offset * self.number(f"CD{axis}_{axis}", step)

    def pixels(self, axes: tuple[int, int], shape: tuple[int, int]) -> Pixels | None:
        """For a map of that (ny, nx), whose x and y are those axes. None if they have no angle."""
        try:
            found = _pixels(self._sky_cards(axes), shape)
        except ValueError as error:
            if not any(key.startswith("CTYPE") for key in self.cards):
                return None
            # Near the middle of a zenithal projection, the steps alone give the pixels' shape.
            if not _ZENITHAL.search(self.text(f"CTYPE{axes[0]}")):
                cause = str(error).strip().splitlines()[-1]
                raise InputError(
                    f"the sky coordinates of {self.name} cannot be used ({cause}). Give --pixel"
                ) from error
            linear = {key: x for key, x in self.cards.items() if _LINEAR.match(key)}
            return Header(self.name, linear).pixels(axes, shape)
        if found is not None:
            return found
        if self.text("PIXUNIT").lower().startswith("met"):
            return None
        key = next((key for key in _SCALES if key in self.cards and self.number(key) > 0), None)
        return Pixels.square(self.number(key), key) if key else None

    def sampling(self) -> float | None:
        """The side of a PSF's pixels over that of the detector's, where the header gives it."""
        if self.number("PSF_SAMP") > 0:
            return self.number("PSF_SAMP")
        factors = (self.number(key) for key in ("DET_SAMP", "OVERSAMP", "OVERSAMPLING"))
        return next((1 / factor for factor in factors if factor > 0), None)

    def _sky_cards(self, axes: tuple[int, int]) -> Cards:
        """The keywords of those two axes, numbered 1 and 2."""
        new, cards = {str(axis): place for place, axis in enumerate(axes, 1)}, dict[str, Any]()
        for key, value in self.cards.items():
            if (one := _OF_AN_AXIS.fullmatch(key)) and one[2] in new:
                words = one[1] in ("CTYPE", "CUNIT")
                cards[f"{one[1]}{new[one[2]]}{one[3] or ''}"] = (
                    self.text(key) if words else self.number(key)
                )
            elif (two := _OF_TWO_AXES.fullmatch(key)) and {two[2], two[3]} <= new.keys():
                cards[f"{two[1]}{new[two[2]]}_{new[two[3]]}"] = self.number(key)
            elif _OF_THE_SKY.fullmatch(key) and isinstance(value, str | int | float):
                cards[key] = value
        if self.kind(axes[0]) != "sky" or self.kind(axes[1]) != "sky":
            return tuple((key, x) for key, x in cards.items() if _LINEAR.match(key))
        return tuple(cards.items())

    def beam(self, table: Any = None) -> tuple[GaussianBeam, str] | None:
        """The beam in arcseconds with north up, and where it stands. `table` is CASA's, in part."""
        history = self.cards.get("HISTORY")
        if table is None and "BMAJ" in self.cards:
            major = self.number("BMAJ")
            degrees = major, self.number("BMIN", major) or major, self.number("BPA")
            origin = ", ".join(key for key in ("BMAJ", "BMIN", "BPA") if key in self.cards)
        elif table is not None:
            degrees, origin = self._tabled(table), "the BEAMS table"
        elif isinstance(history, list) and (logged := _logged(history)):
            degrees, origin = logged, "HISTORY"
        else:
            return None
        major, minor, angle = degrees
        if not 0 <= minor <= major * (1 + 1e-6):
            raise InputError(f"{self.name} has BMAJ = {major} and BMIN = {minor}: give --beam")
        scale = _ARCSEC_PER_DEGREE
        return GaussianBeam(fwhm=major * scale, minor=minor * scale, angle=angle), origin

    def _tabled(self, table: Any) -> tuple[float, float, float]:
        from radio_beam import Beams

        try:
            beams = [_degrees(beam) for beam in Beams.from_fits_bintable(table)]
            agree = np.allclose(np.array(beams)[:, :2], beams[0][:2], rtol=0.01, atol=0)
        except (KeyError, IndexError, ValueError, TypeError) as error:
            raise InputError(f"cannot read the BEAMS table of {self.name}: give --beam") from error
        if not agree:
            raise InputError(f"the planes of {self.name} differ in beam. Give --plane, or --beam")
        return beams[0]


def _logged(history: list[str]) -> tuple[float, float, float] | None:
    """The last beam that AIPS or CASA wrote into the history."""
    for line in reversed(history):
        if "BMAJ" in line or "restoration" in line:
            from radio_beam import Beam

            with suppress(ValueError, IndexError):
                if (beam := Beam.from_fits_history({"HISTORY": [line]})) is not None:
                    return _degrees(beam)
    return None


def _degrees(beam: Any) -> tuple[float, float, float]:
    major, minor, angle = (float(x.to_value("deg")) for x in (beam.major, beam.minor, beam.pa))
    return major, minor, angle


@lru_cache
def _wcs(items: Cards, shape: tuple[int, int]) -> WCS:
    from astropy.wcs import WCS

    with warnings.catch_warnings(action="ignore"):
        return WCS(dict(items) | {"NAXIS": 2, "NAXIS1": shape[1], "NAXIS2": shape[0]})


@lru_cache
def _linear(items: Cards, *, swapped: bool) -> tuple[Floats, Cards] | None:
    """`Pixels.steps` by the header's matrix alone, and its units as the standard spells them."""
    cards = dict(items)
    if not any(key.startswith("CD") for key in cards):
        return None
    from astropy import units

    texts = [str(cards.pop(f"CUNIT{axis}", "")).lower().removesuffix("s") for axis in (1, 2)]
    angles = [units.Unit(text or max(texts) or "deg", parse_strict="silent") for text in texts]
    if not all(angle.is_equivalent("deg") for angle in angles):
        return None
    named = tuple((f"CUNIT{axis}", angle.to_string()) for axis, angle in enumerate(angles, 1))
    cards |= {f"CTYPE{1 + swapped}": "RA---TAN", f"CTYPE{2 - swapped}": "DEC--TAN"}
    with warnings.catch_warnings(action="ignore"):
        matrix = _wcs((*cards.items(), *named), (1, 1)).pixel_scale_matrix[:: -1 if swapped else 1]
    # A step of exactly 1 with no unit is what writers leave when there is no sky.
    if not np.linalg.det(matrix) or (not any(texts) and (abs(matrix.diagonal()) == 1).all()):
        return None
    return matrix * [[-_ARCSEC_PER_DEGREE], [_ARCSEC_PER_DEGREE]], named


def _is_flat(
    cards: Mapping[str, Any], steps: Floats, shape: tuple[int, int], latitude: float
) -> bool:
    """Whether the map is so near its projection's centre that the header's matrix says it all."""
    turned = cards.get("LONPOLE", 180) != 180 or any(x for k, x in cards.items() if k[:2] == "PV")
    if turned or not _PLAIN.search(cards["CTYPE1"]):
        return False
    offset = [(n + 1) / 2 - cards.get(f"CRPIX{axis}", 0) for axis, n in enumerate(shape[::-1], 1)]
    apart, size = (
        math.radians(math.hypot(*steps @ x) / _ARCSEC_PER_DEGREE) for x in (offset, shape[::-1])
    )
    return size < 0.1 and 2 * apart < _SAME * math.cos(latitude)


@lru_cache
def _pixels(items: Cards, shape: tuple[int, int]) -> Pixels | None:
    cards = dict(items)
    swapped = bool(re.match("DEC|.LAT|..LT", cards.get("CTYPE1", "")))
    found = _linear(tuple(item for item in items if _LINEAR.match(item[0])), swapped=swapped)
    if found is None:
        return None
    steps, origin = found[0], "CD" if "CD1_1" in cards or "CD1_2" in cards else "CDELT"
    if not all(len(cards.get(f"CTYPE{axis}", "")) >= 8 for axis in (1, 2)):
        return Pixels(steps, origin, oriented=bool(steps[0, 0] > 0 or steps[0, 1]))
    cards |= dict(found[1])
    placed, (y, x) = (tuple(cards.items()), shape), ((length - 1) / 2 for length in shape)
    latitude = math.radians(cards.get(f"CRVAL{2 - swapped}", 0))
    if cards[f"CUNIT{2 - swapped}"] == "deg" and _is_flat(cards, steps, shape, latitude):
        return Pixels(steps, origin, True, placed, (x, y))
    across, down = np.meshgrid([1, 0.2, 1.8], [1, 0.2, 1.8])
    around = _steps_at(_wcs(*placed), x * across.ravel(), y * down.ravel())
    local = around[0]
    if not (np.isfinite(local).all() and np.linalg.det(local)):
        raise ValueError("the middle of the map is not on the sky")
    if np.abs(local - steps).max() > _SAME * np.abs(steps).max():
        steps, origin = local, f"{origin} and the {cards['CTYPE1'][5:8]} projection"
    change = np.linalg.svd(around[np.isfinite(around).all(axis=(1, 2))] @ np.linalg.inv(local))[1]
    return Pixels(steps, origin, True, placed, (x, y), float(np.abs(change - 1).max()))


def _steps_at(wcs: WCS, x: Any, y: Any, frame: Any = None) -> Floats:
    """`Pixels.steps` at each pixel, by central differences. North is the map's, or that frame's."""
    places = np.add.outer(x, [0, 0.5, -0.5, 0, 0]), np.add.outer(y, [0, 0, 0, 0.5, -0.5])
    if frame is None:
        lon, lat = np.radians(wcs.all_pix2world(*places, 0))[[wcs.wcs.lng, wcs.wcs.lat]]
    else:
        seen = wcs.pixel_to_world(*places).transform_to(frame).spherical
        lon, lat = seen.lon.rad, seen.lat.rad
    apart, middle = lon - lon[..., :1], lat[..., :1]
    west = -np.cos(lat) * np.sin(apart)
    north = np.sin(lat) * np.cos(middle) - np.cos(lat) * np.sin(middle) * np.cos(apart)
    offsets = np.degrees(np.stack([west, north], axis=-2)) * _ARCSEC_PER_DEGREE
    return np.asarray(offsets[..., 1::2] - offsets[..., 2::2])
