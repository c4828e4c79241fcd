"""The exact methods against reference values, brute force and another library."""

import numpy as np
import pytest
from pixell import analysis, enmap, utils
from scipy import special, stats

import pyverify
from pyverify.core.templates import COMPACT, EXTENDED
from pyverify.noise.bounds import mixture
from pyverify.noise.bounds.cumulants import summarise_events
from pyverify.noise.events import HotPixels
from pyverify.noise.model import draw_latents
from pyverify.noise.modelled import complete_data_bound
from tests.reference import REFERENCE

TEMPLATES = {"compact": COMPACT, "extended": EXTENDED}


@pytest.mark.parametrize(("name", "template", "sigma", "eta", "known", "complete"), REFERENCE)
def test_reference_values(name, template, sigma, eta, known, complete):
    noise = pyverify.model(name)
    matched = noise.matched_filter(TEMPLATES[template])
    assert matched.sigma == pytest.approx(sigma, rel=0.005)
    if complete:
        assert complete_data_bound(noise, matched).details.complete_data == pytest.approx(
            complete, rel=0.005
        )
    if eta:
        cell = pyverify.ceiling(name, template)
        assert cell.exact
        assert cell.lower.value == pytest.approx(eta, rel=0.005)
        assert cell.lower.error <= 0.001 * eta
        assert cell.well_inferable == (known and pytest.approx(known, rel=0.005))


def test_missing_information_matches_brute_force_on_small_maps():
    """Real maps, a dense posterior on a fine grid, and one template position."""
    slope = {"kind": "normal", "mean": 3, "sd": 0.5}
    noise = pyverify.model(
        "tilt-slope", shape=(8, 8), beam="2px", spectrum={"atmosphere": {"slope": slope}}
    )
    cell = pyverify.ceiling(noise, "compact")

    slopes = np.linspace(0.5, 5.5, 201)
    k = np.maximum(np.hypot(*np.meshgrid(*[np.fft.fftfreq(8)] * 2)), 1 / 128).ravel()
    beam = np.exp(-2 * (np.pi * 2 / 2.355 * np.where(k > 1 / 128, k, 0)) ** 2)
    spectra = 64 * (25 / 128**2 / k ** slopes[:, None] * beam**2 + 0.27**2)
    prior = stats.norm.pdf(slopes, 3, 0.5) / stats.norm.pdf(slopes, 3, 0.5).sum()
    modes = np.fft.fft2(noise.draw(100_000)).reshape(-1, 64)
    log_weights = (
        np.log(prior) - (np.abs(modes) ** 2 @ (1 / spectra).T + np.log(spectra).sum(1)) / 2
    )
    weights = special.softmax(log_weights, axis=1)
    scores = (modes.real * beam) @ (1 / spectra).T
    variance = (weights * scores**2).sum(1) - (weights * scores).sum(1) ** 2
    missing = variance.mean() / np.sum(beam**2 / (prior @ spectra))
    assert cell.well_inferable - cell.lower.value == pytest.approx(missing, rel=0.05)


def test_a_grid_that_cannot_converge_gives_a_bracket(monkeypatch):
    exact = pyverify.ceiling("tilt-slope", "extended").lower.value
    monkeypatch.setattr(mixture, "_MAX_GRID_ENTRIES", 30_000)
    coarse = pyverify.ceiling("tilt-slope", "extended", effort="quick")
    assert not coarse.exact
    assert coarse.lower.value < exact < coarse.upper.value


def test_the_matched_filter_agrees_with_pixell():
    noise = pyverify.model("red-white")
    matched = noise.matched_filter(COMPACT)
    data = noise.draw(1)[0] + 50 * matched.source.image
    shape, wcs = enmap.geometry([0, 0], res=4 * utils.arcsec, shape=noise.shape, proj="car")
    k = np.hypot(*np.meshgrid(*[np.fft.fftfreq(128)] * 2))
    beam = np.exp(-2 * (np.pi * 5 / 2.355 * k) ** 2)
    spectrum = 25 / 128**2 / np.maximum(k, 1 / 128) ** 3 * beam**2 + 1
    area = enmap.pixsize(shape, wcs)
    rho, kappa = analysis.matched_filter_constcov(
        enmap.enmap(data, wcs), enmap.enmap(beam, wcs), enmap.enmap(1 / (spectrum * area), wcs)
    )
    assert matched(data) == pytest.approx(rho[64, 64] / kappa / area, rel=1e-5)
    assert matched.sigma == pytest.approx(kappa**-0.5 / area, rel=1e-5)


def test_dense_and_stationary_mixtures_agree():
    levels = {"kind": "discrete", "values": [2, 3.5], "weights": [1, 2]}
    noise = pyverify.model(
        "tilt-slope",
        shape=(5, 6),
        beam="2px",
        floor=0.05,
        spectrum={"atmosphere": {"slope": levels}},
    )
    basis = noise.grid.forward(np.eye(30).reshape(30, 5, 6))
    spectra = noise.gaussian_spectra(np.array([[2], [3.5]])).reshape(2, 1, 5, 4)
    dense = pyverify.DenseMixture(noise.grid.inverse(basis * spectra).reshape(2, 30, 30), [1, 2])
    first, second = (
        pyverify.ceiling(noise, "compact"),
        pyverify.ceiling(dense, noise.source(COMPACT).image),
    )
    assert second.sigma_mf == pytest.approx(first.sigma_mf)
    assert second.one_source == pytest.approx(first.one_source)
    assert second.lower.value == pytest.approx(first.lower.value, rel=0.003)
    assert first.well_inferable - first.lower.value > 5 * second.lower.error


@pytest.mark.parametrize(
    ("covariances", "cause"),
    [
        ([[1, 2], [2, 1]], "positive definite"),
        ([[1, 0.5], [0, 1]], "symmetric"),
        ([1, 2], "must be"),
    ],
)
def test_bad_covariances(covariances, cause):
    with pytest.raises(pyverify.InputError, match=cause):
        pyverify.DenseMixture(covariances)


def test_channels_match_maps():
    noise = pyverify.model("tilt-slope", shape=(32, 32))
    cell, matched = pyverify.ceiling(noise, "compact"), noise.matched_filter(COMPACT)
    spectra = noise.gaussian_spectra(draw_latents(noise, range(20000), 0))
    levels = spectra * matched.precision.ravel() @ matched.band.ravel()
    outputs = matched(noise.draw(20000)) / matched.sigma
    assert np.mean(outputs**2 / levels) == pytest.approx(1, abs=0.04)
    assert cell.channels.weight_map == pytest.approx(np.mean(1 / levels), rel=0.02)
    assert cell.channels.envelope[0][1] > cell.channels.envelope[-1][1] >= 1


def test_an_amplitude_mixture_is_all_coherent_and_an_orientation_is_not():
    level, angle = (
        pyverify.ceiling(name, "extended") for name in ("tilt-amplitude", "orientation")
    )
    assert level.channels.incoherent == pytest.approx(0, abs=1e-9)
    assert level.one_source == pytest.approx(1)
    assert angle.channels.coherent < 1e-3 < angle.channels.incoherent


def test_the_weak_expansion_answers_only_where_it_is_right():
    weak = pyverify.ceiling(
        pyverify.model("white", events={"hot": HotPixels(fraction=0.3, rms=0.3)}), "compact"
    )
    assert weak.events.weak_excess == pytest.approx(weak.lower.value - 1, rel=0.15)
    for name in ("confusion", "glitches", "crossings"):
        noise = pyverify.model(name)
        summary = summarise_events(noise, noise.matched_filter(COMPACT))
        assert summary.weak_excess is None
        assert summary.weak_declined


def test_events_on_a_mixture_factorise_through_the_surrogate():
    noise = pyverify.model(
        "tilt-slope", shape=(32, 32), events={"hot": HotPixels(fraction=0.02, rms=2)}
    )
    cell = pyverify.ceiling(noise, "compact", effort="quick", rungs=["pointwise"])
    assert (
        cell.tiers.covariance.value
        == pyverify.ceiling(noise.surrogate(), "compact", effort="quick").lower.value
        > 1.1
    )
    assert cell.upper.method == "well-inferable bound"
