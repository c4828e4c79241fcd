"""Several bands against answers that are known: small versions of benchmarks/bands.py."""

import numpy as np
import pytest
from astropy.io import fits

import pyverify
from benchmarks import bands
from properties.tolerances import SmallEffort
from pyverify.core.effort import Effort
from pyverify.core.templates import COMPACT
from pyverify.noise.bands.noise import chain_bounds


@pytest.mark.parametrize("count", [2, 3, 9])
def test_the_filter_is_the_closed_form_and_pixells(count):
    model = bands.gaussian_bands(count, side=48)
    matched, (maps,) = model.matched_filter(COMPACT), model.draw(1)
    assert matched.sigma == pytest.approx(bands.closed_form(model))
    pytest.importorskip("pixell")
    assert (matched(maps), matched.sigma) == pytest.approx(bands.pixell_filter(model, maps), 1e-5)


@pytest.mark.parametrize("null", [None, [1.0, 1.0, 1.0]])
def test_the_ladder_finds_the_heavy_tails_in_mixed_bands(null):
    model, truth = bands.mixed_bands(side=64, null=null)
    result = pyverify.ceiling(model, "compact", effort="quick", rungs=["pointwise"])
    assert 1 + 0.95 * (truth - 1) < result.lower.value < truth + 3 * result.lower.error
    assert result.upper.value > truth


@pytest.mark.parametrize("null", [None, [1.0, -0.5]])
def test_the_chains_close_on_sources_of_one_spectrum(null):
    """Along the sources' spectrum the pixels are independent, so η is known."""
    counts = {"kind": "table", "flux": [2, 8], "dn_ds": [0.1, 0.01]}
    shared = {"shape": (32, 32), "pixel": 3600, "beam": "none", "floor": 1}
    alone = pyverify.ceiling(pyverify.model(**shared, counts=counts), "compact")
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
    model = pyverify.model(
        **shared, bands=["a", "b"], sed=[1, 1], null=null, counts={"one": counts | {"sed": turn[0]}}
    )
    spectra = turn @ np.array([model.sed] + ([null] if null else [])).T
    linear, best = (
        np.linalg.inv(spectra.T * [eta / alone.sigma_mf**2, 1] @ spectra)[0, 0]
        for eta in (1, alone.lower.value)
    )
    (upper,) = chain_bounds(model, [model.matched_filter(COMPACT)], SmallEffort((4, 24)), seed=0)
    assert linear / best > 1.2
    assert upper.value == pytest.approx(linear / best, abs=4 * upper.error + 0.01)
    scattered = pyverify.model("herschel", shape=(32, 32))
    assert chain_bounds(scattered, [scattered.matched_filter(COMPACT)], Effort.QUICK, 0) is None


def test_a_coarse_band_on_a_finer_grid_keeps_its_information_and_gains_none(tmp_path):
    """One white sky on 2″ cells, which two bands sample on pixels of 6″ and 14″."""
    side, rng, names = 1260, np.random.default_rng(0), []
    frequencies = np.fft.fftfreq(side)
    k, square = np.hypot(frequencies[:, None], frequencies), np.abs(frequencies)
    sky, beams = np.fft.fft2(rng.normal(0, 0.1, k.shape)), []
    for step, fwhm in ((3, 9), (7, 18)):
        beam = np.exp(-2 * (np.pi * fwhm / 2.355 * k) ** 2)
        beams.append(beam / beam.mean() * (np.maximum(square[:, None], square) < 0.5 / step))
        values = np.fft.ifft2(sky * beams[-1]).real[::step, ::step]
        cards = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRPIX1": 1, "CRPIX2": 1}
        cards |= {"CDELT1": -step / 1800, "CDELT2": step / 1800}
        names.append(tmp_path / f"{step}.fits")
        fits.writeto(names[-1], values + rng.normal(0, 0.2, values.shape), fits.Header(cards))
    beams = np.array(beams)[:, beams[0] > 0]
    covariance = np.einsum("ak,bk->kab", beams, beams) * 0.01 + np.diag([0.36, 1.96])
    source = beams * [[1], [2]]
    joined = np.einsum("ak,kab,bk->", source, np.linalg.inv(covariance), source) ** -0.5 * side
    alone = (source**2 / np.einsum("kbb->bk", covariance)).sum(axis=1) ** -0.5 * side

    beam = ["18arcsec", "36arcsec"]
    result = pyverify.ceiling(
        names, "compact", sed="1,2", beam=beam, effort="quick", maps_only=True
    )
    assert result.read.pixel.value == pytest.approx(6)
    assert result.sigma_mf == pytest.approx(joined, rel=0.02)
    assert result.bands.sigma_single == pytest.approx(alone, rel=0.03)
    assert result.lower.value < 1.01


def test_maps_of_gaussian_bands_show_no_gain():
    model = bands.gaussian_bands(3, side=64)
    maps, options = model.draw(64, seed=1), bands.map_options(model)
    result = pyverify.ceiling(maps, "compact", effort="quick", maps_only=True, **options)
    assert result.sigma_mf == pytest.approx(bands.closed_form(model), rel=0.02)
    assert bands.worst_rung(result) < 0.01


def test_a_nulled_contaminant_stays_out_of_a_stack():
    model = bands.gaussian_bands(2, side=256).replace(null=(1, 1))
    clean, dirty = bands.contaminated_stacks(model, linear=True)
    assert abs(clean.peak.value - model.matched_filter(COMPACT).sigma) < 3 * clean.peak.error
    assert abs(dirty.peak.value - clean.peak.value) < 0.1 * clean.peak.error


def test_sources_in_the_real_pair_come_back(real_data, tmp_path):
    files, widths, sed, spacing = bands.REAL["NGC0628"]
    paths, peak = [real_data / name for name in files], 0.003
    names, sky = bands.injected(paths, widths, peak * np.array(sed), spacing, tmp_path)
    result = pyverify.stack(names, sky, sed=sed, beam=[f"{x}arcsec" for x in widths], linear=True)
    assert abs(result.peak.value - peak) < 3 * result.peak.error < 0.15 * peak
