"""The built-in models with bands. docs/bands.md says where each parameter comes from."""

import math
from functools import cache

import numpy as np

from pyverify.core.beams import GaussianBeam
from pyverify.noise.bands.model import BandModel
from pyverify.noise.bands.parts import BandComponent, BandCounts
from pyverify.noise.counts import Schechter
from pyverify.noise.spectra import REFERENCE_PIXELS, PowerLaw, TabulatedSpectrum

_DUSTY = "dust:35,1.8,2"

# ℓ and D_ℓ in µK² of the lensed temperature, from CAMB 2.1 with H₀ = 67.36, Ω_b h² = 0.02237,
# Ω_c h² = 0.12, τ = 0.0544, A_s = 2.1e-9, n_s = 0.9649 and Σm_ν = 0.06 eV.
_CMB = {
    **{100: 2700, 220: 5730, 410: 1720, 540: 2590, 680: 1810, 820: 2540, 1000: 1060},
    **{1130: 1240, 1300: 725, 1420: 817, 1600: 423, 1750: 393, 2000: 231, 2500: 78.6},
    **{3000: 28.1, 3500: 9.59, 4000: 3.79, 5000: 0.923, 7000: 0.269, 10000: 0.0754},
    # The last slope, carried past the corner of the grid.
    40000: 0.000538,
}


@cache
def band_catalogue() -> dict[str, BandModel]:
    """Every built-in model with bands, by name."""
    return {model.name: model for model in (_herschel(), _ground())}


def _herschel() -> BandModel:
    pixel = 6.0
    counts = Schechter(alpha=-1.89, phi=4200, knee=19.0, faintest=0.1, brightest=100)
    return BandModel(
        name="herschel",
        about="Three SPIRE bands with confusion by dusty galaxies",
        bands=("250um", "350um", "500um"),
        pixel=pixel,
        unit=("mJy/beam",) * 3,
        beam=tuple(GaussianBeam(fwhm=fwhm / pixel) for fwhm in (18.1, 25.2, 36.6)),
        floor=(3.0, 5.0, 7.0),
        sed=_DUSTY,
        counts={"galaxies": BandCounts(part=counts, sed=_DUSTY, at="350um", scatter=1.0)},
    )


def _ground() -> BandModel:
    arcmin = 0.5
    radians = math.radians(arcmin / 60)
    ell, power = np.array(list(_CMB.items())).T
    cmb = TabulatedSpectrum(
        k=tuple(ell * radians / (2 * math.pi)),
        power=tuple(2 * math.pi * power / (ell * (ell + 1)) / radians**2),
    )
    # The atmosphere's power goes as ℓ⁻⁴, and meets each band's white noise at its knee.
    floor = np.array([3.0, 2.2, 8.8]) / arcmin
    levels = floor * (np.array([1200, 2200, 2300]) * radians / (2 * math.pi)) ** 2
    atmosphere = PowerLaw(
        slope=4, amplitude=levels[0] * math.sqrt(REFERENCE_PIXELS), through_beam=False
    )
    counts = Schechter(alpha=-1.89, phi=1500, knee=1.5, faintest=0.05, brightest=15)
    return BandModel(
        name="ground",
        about="A survey at 90, 150 and 220 GHz with the CMB, the atmosphere and dusty galaxies",
        bands=("90GHz", "150GHz", "220GHz"),
        pixel=60 * arcmin,
        unit=("uK_CMB",) * 3,
        beam=tuple(GaussianBeam(fwhm=fwhm / arcmin) for fwhm in (1.7, 1.2, 1.0)),
        floor=tuple(floor),
        sed="sz",
        spectrum={
            "cmb": BandComponent(part=cmb, sed="cmb"),
            "atmosphere": BandComponent(
                part=atmosphere, sed=tuple(levels / levels[0]), correlation=0.9
            ),
        },
        counts={"galaxies": BandCounts(part=counts, sed=_DUSTY, at="220GHz", scatter=0.3)},
    )
