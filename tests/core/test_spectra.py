"""Spectra by name, against astropy's own conversions and the usual tabulated values."""

import numpy as np
import pytest
from astropy import units
from astropy.modeling.physical_models import BlackBody

from pyverify.core.beams import GaussianBeam
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.spectra import Tuning, check_null, resolve_sed, to_ghz
from pyverify.core.templates import COMPACT, EXTENDED

GRID = Grid((96, 96))
BEAMS = [GaussianBeam(fwhm=x) for x in (3, 4.2, 6)]


def tuned(frequencies, unit_names, pixel=6.0):
    return [Tuning(*x, pixel) for x in zip(frequencies, unit_names, BEAMS, strict=False)]


def peaks(given, bands, template=COMPACT):
    return GRID.inverse(resolve_sed(given, bands).modes(template, GRID, BEAMS))[:, 0, 0]


@pytest.mark.parametrize("template", [COMPACT, EXTENDED])
def test_numbers_are_the_peak_in_each_band(template):
    assert peaks("2, -0.6,0", [Tuning()] * 3, template) == pytest.approx([2, -0.6, 0])


def test_a_dusty_point_source_peaks_at_its_flux_in_jansky_a_beam():
    frequency = np.array([to_ghz(x) for x in ("250um", "350 µm", "0.5mm")])
    flux = frequency**1.8 * BlackBody(35 * units.K)(3 * frequency * units.GHz).value
    found = peaks("dust:35,1.8,2", tuned(frequency, ["Jy/beam", "mJy/beam", "JY/BEAM"]))
    assert found == pytest.approx(flux / flux[0] * [1, 1000, 1], rel=1e-3)


def test_surface_brightness_and_flux_a_beam_describe_one_source():
    area = 2 * np.pi * (BEAMS[1].fwhm * 6 / 2.355 * units.arcsec) ** 2
    mixed = peaks("dust:20,2,0", tuned([900, 600, 300], ["MJy/sr", "Jy/beam", "Jy/pixel"]))
    plain = peaks("dust:20,2,0", tuned([900, 600, 300], ["MJy/sr"] * 3))
    solid = np.array([1e-6, area.to_value("sr"), (36 * units.arcsec**2).to_value("sr")])
    assert mixed == pytest.approx(plain * solid * 1e6)


def test_the_cmb_agrees_with_astropy_in_every_unit():
    frequency = 150 * units.GHz
    slope = (1 * units.K).to("MJy/sr", units.thermodynamic_temperature(frequency, 2.7255 * units.K))
    antenna = slope.to_value("mK", units.brightness_temperature(frequency))
    found = resolve_sed("cmb", tuned([150] * 3, ["K_CMB", "MJy/sr", "mK_RJ"])).values
    assert found == pytest.approx([1, slope.value, antenna], rel=1e-6)


def test_the_sz_effect_changes_sign_near_217_ghz():
    found = resolve_sed("SZ", tuned([1, 217.5, 353], ["uK_CMB", "µK_cmb", "uKcmb"])).values
    assert -2 * np.array(found) == pytest.approx([-2, 0, 2.24], abs=5e-3)


@pytest.mark.parametrize(
    ("given", "bands", "cause"),
    [
        ("1,2", [Tuning()] * 3, "2 values, and there are 3 bands"),
        ("0,0", [Tuning()] * 2, "zero in every band"),
        ("1,,2", [Tuning()] * 3, "must be numbers"),
        ([1, np.inf], [Tuning()] * 2, "must be numbers"),
        ("dusty", [Tuning()], "must be numbers"),
        ("dust:35,2", [Tuning(100, "K_RJ")], "positive temperature"),
        ("sz", [Tuning(90, "K_CMB"), Tuning(None, "K_CMB")], "that of band 2 is unknown"),
        ("sz", [Tuning(90, "K")], "that of band 1 is 'K'"),
        ("sz", [Tuning(90, "Jy/beam")], "needs the beam"),
        ("sz", tuned([90, 150], ["Jy/beam", "K_CMB"], None), "pixel size"),
        ("cmb", tuned([2e5, 100], ["MJy/sr"] * 2), "no signal in the first band"),
    ],
)
def test_a_spectrum_that_cannot_be_used_says_why(given, bands, cause):
    with pytest.raises(InputError, match=cause):
        resolve_sed(given, bands)


def test_only_a_parallel_null_is_refused_whatever_the_units():
    def modes(values):
        return resolve_sed(values, [Tuning()] * 3).modes(COMPACT, GRID, BEAMS)

    check_null(modes([1e9, 1, 2]), modes([1e9, 2, 1]))
    with pytest.raises(InputError, match="parallel"):
        check_null(modes([1e9, 1, 2]), modes([-2e9, -2, -4]))
