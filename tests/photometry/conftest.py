"""Small fields with known sources."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

import pyverify
from benchmarks.sky import confusion


@pytest.fixture(scope="session")
def confused():
    return confusion(320)


@pytest.fixture(scope="session")
def saved(confused, tmp_path_factory):
    """The matched filter's error on that field, and a score that was fitted on it."""
    path = tmp_path_factory.mktemp("score") / "score.safetensors"
    return pyverify.filter(confused, beam="3px", save_score=path).sigma_mf, path


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def write_map(tmp_path, monkeypatch):
    """Save a map in mJy/beam with 6″ pixels and an 18″ beam, and return its coordinates."""
    monkeypatch.chdir(tmp_path)

    def write(image, name="map.fits", centre=(150.0, -0.05)):
        wcs = WCS(naxis=2)
        wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], centre
        wcs.wcs.cdelt, wcs.wcs.crpix = [-1 / 600, 1 / 600], [len(image) / 2] * 2
        header = wcs.to_header()
        header.update(BUNIT="mJy/beam", BMAJ=0.005, BMIN=0.005)
        fits.writeto(name, image, header, overwrite=True)
        return wcs

    return write
