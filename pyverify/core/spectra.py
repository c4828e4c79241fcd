"""How a source's brightness changes from band to band: what `--sed` and `--null` mean.

Numbers are the source's peak in each band, in that band's unit, for an amplitude of 1. A name is
a spectrum of the sky, which each band sees through its own beam and in its own unit. The amplitude
is then the source's peak in the first band. Each band counts as one frequency, with no passband.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyverify.core.beams import FWHM_PER_SIGMA, Beam, GaussianBeam
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid, power
from pyverify.core.templates import COMPACT, Template
from pyverify.core.types import Complexes, Floats

CMB_TEMPERATURE = 2.7255
"""In kelvin."""

_KELVIN_PER_GHZ = 0.04799243073
"""Planck's constant over Boltzmann's."""

_JY_PER_SR_KELVIN_GHZ2 = 30723.58374
"""2k/c², which turns a Rayleigh–Jeans temperature into an intensity."""

_STERADIAN_PER_ARCSEC2 = (math.pi / 648000) ** 2
_PARALLEL = 1e-6
_FORMS = "numbers such as 1,0.6,0.3, or sz, cmb or dust:TEMPERATURE,BETA,REDSHIFT"
_UNITS = "K_CMB, K_RJ, Jy/beam, Jy/pixel or MJy/sr, with any prefix"

SedLike = str | Sequence[float] | Floats


@dataclass(frozen=True)
class Tuning:
    """What a named spectrum needs to know about one band. Each is None or empty if unknown.

    Attributes:
        frequency: In GHz.
        unit: Of the map's values.
        beam: In the map's pixels. It is needed for Jy/beam.
        pixel: The side in arcseconds of those pixels, which are also the ones of Jy/pixel.
    """

    frequency: float | None = None
    unit: str = ""
    beam: Beam | None = None
    pixel: float | None = None


@dataclass(frozen=True)
class Sed:
    """A spectrum across the bands.

    Attributes:
        values: One for each band, in that band's unit.
        on_sky: Whether they are brightnesses before the beam, of which only the ratios matter.
            Otherwise they are the source's peaks in the maps.
    """

    values: tuple[float, ...]
    on_sky: bool = False

    def factors(self, peaks: Floats) -> Floats:
        """The factor on a template in each band, given its peak there through a unit-sum beam."""
        values = np.array(self.values)
        return np.asarray(values / (values[0] * peaks[0] if self.on_sky else peaks))

    def modes(self, template: Template, grid: Grid, beams: Sequence[Beam]) -> Complexes:
        """The modes (band, ky, kx) of a source of amplitude 1 at pixel (0, 0)."""
        sources = [template.on(grid, beam) for beam in beams]
        factors = self.factors(np.array([source.peak for source in sources]))
        return np.asarray(factors[:, None, None] * np.array([x.modes for x in sources]))


def resolve_sed(given: SedLike, bands: Sequence[Tuning], option: str = "--sed") -> Sed:
    """The spectrum that a user gave for these bands. `option` is how messages name it."""
    if isinstance(given, str) and given.strip()[:1].isalpha():
        return Sed(tuple(_named(given.strip(), bands, option).tolist()), on_sky=True)
    values = _numbers(given, option)
    if len(values) != len(bands):
        raise InputError(
            f"{option} has {len(values)} values, and there are {len(bands)} bands. "
            "Give one value for each band, in the order of the files or planes."
        )
    if not any(values):
        raise InputError(f"{option} is zero in every band")
    return Sed(values)


def check_null(source: Complexes, nulled: Complexes) -> None:
    """Refuse a nulled spectrum that leaves nothing of the source. Both are (band, ky, kx)."""
    sizes = np.sqrt((power(source) + power(nulled)).sum(axis=(1, 2), keepdims=True))
    # Each band is scaled to one size, so that the bands' units cannot decide the answer.
    first, second = ((x / np.where(sizes > 0, sizes, 1)).ravel() for x in (source, nulled))
    cosine = abs(np.vdot(first, second)) / (np.linalg.norm(first) * np.linalg.norm(second))
    if 1 - cosine**2 < _PARALLEL:
        raise InputError(
            "--null is parallel to --sed: the two spectra differ only by a factor, so whatever "
            "removes one removes the source too. Give another --null, or add a band."
        )


def to_ghz(text: str) -> float:
    """The frequency of a band that is given as `150GHz` or as a wavelength, such as `250um`."""
    from astropy import units

    try:
        quantity = units.Quantity(text.replace("µ", "u").replace("μ", "u"))
        with np.errstate(divide="ignore"):
            frequency = float(quantity.to_value("GHz", units.spectral()))
    except ValueError, TypeError:
        frequency = math.nan
    if not 0 < frequency < math.inf:
        raise InputError(f"{text!r} is not a frequency or a wavelength, such as 150GHz or 250um")
    return frequency


def spelled(unit: str) -> str:
    """A header's unit as astropy spells it: `JY/BEAM` is `Jy/beam`."""
    text = unit.strip().replace("µ", "u").replace("μ", "u")
    for usual in ("Jy", "beam", "pixel", "pix", "sr"):
        text = text.replace(usual.upper(), usual).replace(usual.title(), usual)
    return text


def pixel_flux(band: Tuning) -> float | None:
    """The Jy in a pixel whose value is 1, or None where the band's facts do not give it."""
    if not band.unit:
        return None
    try:
        value, per_pixel = _unit_intensity(
            replace(band, frequency=band.frequency or math.nan), 0, ""
        )
    except InputError:
        return None
    value *= 1 if per_pixel else (band.pixel or math.nan) ** 2 * _STERADIAN_PER_ARCSEC2
    return value if math.isfinite(value) else None


def _numbers(given: SedLike, option: str) -> tuple[float, ...]:
    try:
        values = tuple(map(float, given.split(",") if isinstance(given, str) else given))
    except ValueError, TypeError:
        values = (math.nan,)
    if not all(map(math.isfinite, values)):
        raise InputError(f"{option} must be {_FORMS}, not {given!r}", given)
    return values


def _named(text: str, bands: Sequence[Tuning], option: str) -> Floats:
    """The sky's brightness in each band's unit, relative to the first band."""
    name, _, arguments = text.lower().partition(":")
    if name not in ("sz", "cmb", "dust") or (name == "dust") != bool(arguments):
        raise InputError(f"{option} must be {_FORMS}, not {text!r}", text)
    for index, band in enumerate(bands, 1):
        if band.frequency is None:
            raise InputError(
                f"{option} {text} needs each band's frequency, and that of band {index} is "
                f"unknown. State it, or give {option} as the source's peak in each band."
            )
    frequency = np.array([band.frequency for band in bands], dtype=float)
    with np.errstate(all="ignore"):
        if name == "dust":
            intensity = _grey_body(frequency, arguments, option)
        else:
            x = frequency * _KELVIN_PER_GHZ / CMB_TEMPERATURE
            intensity = _cmb_slope(frequency) * (x / np.tanh(x / 2) - 4 if name == "sz" else 1)
        values = intensity / _unit_intensities(bands, f"{option} {text}")
        values = values / values[0]
    if not (np.isfinite(values).all() and np.abs(values).max() < 1e12):
        raise InputError(
            f"{option} {text} has practically no signal in the first band, at "
            f"{frequency[0]:.4g} GHz, whose peak is the amplitude. Check the frequencies."
        )
    return np.asarray(values)


def _grey_body(frequency: Floats, arguments: str, option: str) -> Floats:
    """ν^β B_ν(T) of optically thin dust, emitted at (1 + z)ν."""
    values = _numbers(arguments, option)
    if len(values) != 3 or values[0] <= 0 or values[2] < 0:
        raise InputError(
            f"{option} dust needs a positive temperature in kelvin, an emissivity index and a "
            f"redshift of 0 or more, as in dust:35,1.8,2, not {arguments!r}"
        )
    temperature, beta, redshift = values
    x = frequency * (1 + redshift) * _KELVIN_PER_GHZ / temperature
    return np.asarray(frequency ** (3 + beta) / np.expm1(x))


def _cmb_slope(frequency: Floats) -> Floats:
    """dB_ν/dT at the temperature of the CMB, in Jy/sr per kelvin."""
    x = frequency * _KELVIN_PER_GHZ / CMB_TEMPERATURE
    return np.asarray(_JY_PER_SR_KELVIN_GHZ2 * (frequency * x / (2 * np.sinh(x / 2))) ** 2)


def _unit_intensities(bands: Sequence[Tuning], what: str) -> Floats:
    """The intensity in Jy/sr of a sky that reads 1 in each band, up to a common factor."""
    parsed = [_unit_intensity(band, index, what) for index, band in enumerate(bands, 1)]
    intensities, per_pixel = (np.array(column) for column in zip(*parsed, strict=True))
    pixels = [band.pixel for band in bands]
    if per_pixel.all() and len(set(pixels)) == 1:
        return intensities
    for index in np.flatnonzero(per_pixel):
        if (pixel := pixels[index]) is None:
            raise InputError(f"{what} needs the pixel size to compare these units. Give --pixel.")
        intensities[index] /= pixel**2 * _STERADIAN_PER_ARCSEC2
    return intensities


def _unit_intensity(band: Tuning, index: int, what: str) -> tuple[float, bool]:
    """One unit of the map in Jy/sr, or in Jy a pixel where the second value is true."""
    from astropy import units

    def factor(text: str, target: str) -> float | None:
        unit = units.Unit(text, parse_strict="silent")
        return float(unit.to(target)) if unit.is_equivalent(target) else None

    frequency = np.array(band.frequency)
    text = spelled(band.unit)
    for suffix, slope in (
        ("cmb", _cmb_slope(frequency)),
        ("rj", _JY_PER_SR_KELVIN_GHZ2 * frequency**2),
    ):
        stem = text[: -len(suffix)].rstrip("_ ")
        if text.lower().endswith(suffix) and (kelvin := factor(stem, "K")):
            return kelvin * float(slope), False
    if intensity := factor(text, "Jy/sr"):
        return intensity, False
    if flux := factor(text, "Jy/pixel"):
        return flux, True
    if flux := factor(text, "Jy/beam"):
        if band.beam is None:
            raise InputError(f"{what} needs the beam of band {index}. Give --beam for each band.")
        return flux / _beam_area(band.beam), True
    found = f"is {band.unit!r}" if band.unit else "is unknown"
    raise InputError(
        f"{what} needs each band's unit to be {_UNITS}, and that of band {index} {found}. "
        "Give the spectrum as the source's peak in each band."
    )


def _beam_area(beam: Beam) -> float:
    """The beam's solid angle, in pixels."""
    if isinstance(beam, GaussianBeam):
        minor = beam.fwhm if beam.minor is None else beam.minor
        return 2 * math.pi * beam.fwhm * minor / FWHM_PER_SIGMA**2 or 1.0
    side = max(64, 16 * math.ceil(beam.fwhm))
    return 1 / COMPACT.on(Grid((side, side)), beam).peak
