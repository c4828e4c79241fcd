"""What a file declares reaches the answer: Gaussian noise gains nothing, and σ_MF is known."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData

from tests.data.skies import extensions, gaussian, save

WHITE = np.random.default_rng(0).normal(size=(3, 200, 200))
HITS = np.exp(WHITE[2])
SIGMA = 2 * np.sqrt(np.pi) * 4 / 2.355
"""Of a unit delta, through a beam of 4 px, in white noise of rms 1."""


def plate_carree():
    cards = {"CTYPE1": "RA---CAR", "CTYPE2": "DEC--CAR", "CDELT1": -1 / 120, "CDELT2": 1 / 120}
    name = save(WHITE[0], CRVAL2=0.0, CRPIX2=6700.0, **cards)
    return [name, "--beam", "2arcmin"], SIGMA / np.cos(np.radians(55)) ** 0.5


def oversampled_psf():
    psf = gaussian(*np.indices((101, 101)) - 50, 16)
    fits.writeto("psf.fits", psf, fits.Header({"PIXELSCL": 0.25}))
    return [save(WHITE[0]), "--beam", "psf.fits"], SIGMA


def weights_in_the_file():
    return [extensions(("SCI", WHITE[0] / HITS**0.5), ("WHT", HITS))], None


def mask_in_the_file():
    bad = np.indices(HITS.shape)[1] % 100 == 60
    CCDData(np.where(bad, 8, 1) * WHITE[0], unit="adu", mask=bad).write("ccd.fits")
    return ["ccd.fits", "--beam", "4px"], SIGMA


def stokes_planes():
    return [save(WHITE[:2] * [[[1]], [[0.3]]], CTYPE3="STOKES"), "--plane", "Q"], 0.3 * SIGMA


def fields_of_two_shapes():
    return [save(WHITE[0], "a.fits"), save(WHITE[1, :120, :150], "b.fits")], SIGMA


@pytest.mark.parametrize(
    "case",
    [
        plate_carree,
        oversampled_psf,
        weights_in_the_file,
        mask_in_the_file,
        stokes_planes,
        fields_of_two_shapes,
    ],
)
def test_the_command_gives_the_known_answer(case, command):
    line, sigma = case()
    quick = ("--template", "compact", "--effort", "quick", "--rung", "pointwise", "--maps-only")
    record = command("ceiling", *line, *quick, "--json").json
    (cell,) = record["cells"]
    assert cell["lower"]["value"] - 3 * cell["lower"]["error"] <= 1.01
    assert sigma is None or cell["sigma_mf"] == pytest.approx(sigma, rel=0.05)
    assert {"array", "shape", "unit", "pixel", "beam", "mask", "depth"} <= record["read"].keys()
    assert record["read"]["beam"]["origin"] == ("--beam" if "--beam" in line else "BMAJ")
