"""The ladder finds the gains that are there, with honest errors."""

import numpy as np
import pytest

import pyverify
from benchmarks import honest_errors
from pyverify.core.templates import EXTENDED
from pyverify.data.shapes import resolve_template
from pyverify.score.fields import RUNGS
from tests.fields import red_spectrum, survey_map


@pytest.mark.slow
def test_rungs_rise_on_confusion_and_the_chains_cap_them():
    noise = pyverify.model("confusion", shape=(48, 48))
    for cell in pyverify.ceiling(noise, effort="quick", rungs=RUNGS).cells:
        rungs = {name: rung.value for name, rung in cell.rungs.items()}
        assert rungs["linear"] == 1 < rungs["pointwise"] < rungs["quadratic"] < rungs["cubic"]
        assert rungs["cascade"] > rungs["conv"] > rungs["quadratic"]
        assert cell.upper.method == "posterior chains"
        assert cell.lower.value - 1e-9 < cell.upper.value < 1.25 * cell.lower.value
        assert cell.tiers.covariance.value == 1
        assert cell.verdict == "gain"


def test_the_reweight_rung_moves_first_on_a_mixture():
    noise = pyverify.model("tilt", shape=(64, 64))
    exact = pyverify.ceiling(noise, "compact").lower.value
    ladder = pyverify.ceiling(
        noise, "compact", maps_only=True, effort="quick", rungs=["reweight", "quadratic"]
    )
    assert ladder.first_rung == "reweight"
    assert ladder.upper is None
    assert 1 + 0.8 * (exact - 1) < ladder.lower.value < exact + 3 * ladder.lower.error


def test_a_two_percent_gain_is_detected():
    noise = pyverify.model(
        "white", events={"hot": {"kind": "hot-pixels", "fraction": 0.1, "rms": 1.258}}
    )
    assert pyverify.ceiling(noise, "compact").lower.value == pytest.approx(1.02, abs=0.002)
    for cell in pyverify.ceiling(noise, maps_only=True, effort="quick", rungs=["pointwise"]).cells:
        assert cell.lower.value - 3 * cell.lower.error > 1


def test_cutouts_and_a_survey_map_agree_with_the_exact_value():
    noise = pyverify.model("confusion-beam", shape=(512, 512))
    exact = pyverify.ceiling(noise, "gaussian:3px")
    field = noise.draw(1)[0]
    cutouts = field.reshape(8, 64, 8, 64).swapaxes(1, 2).reshape(-1, 64, 64)
    for maps in (field, cutouts):
        found = pyverify.ceiling(
            maps,
            "gaussian:3px",
            beam="none",
            rungs=["pointwise"],
            keep_sources=True,
            effort="quick",
        )
        assert (
            0.85 * exact.lower.value < found.lower.value < exact.lower.value + 3 * found.lower.error
        )
        assert found.sigma_mf == pytest.approx(exact.sigma_mf, abs=4 * found.sigma_mf_error)


def test_a_gain_at_fine_scales_does_not_leak_to_an_extended_source():
    spikes = np.random.default_rng(1).standard_t(3, (500, 500)) * 0.2
    field = survey_map(500, floor=0.005) + spikes
    wide, narrow = pyverify.ceiling(
        field,
        ["extended", "compact"],
        beam="none",
        rungs=["pointwise"],
        effort="quick",
        keep_sources=True,
    ).cells
    weights = pyverify.model("white", shape=(1000, 1000), beam="none").source(EXTENDED).weights
    red = red_spectrum((1000, 1000), floor=0.005)[:, :501]
    without_spikes = np.sum(weights / red) / np.sum(weights / (red + 3 * 0.2**2))
    assert wide.lower.value < without_spikes < 1.1 < narrow.lower.value


def test_sigma_of_a_survey_map_matches_its_true_spectrum():
    shape = (800, 800)
    for cell in pyverify.ceiling(survey_map(), beam="3px", rungs=[]).cells:
        source = pyverify.model("white", shape=shape, beam="3px").source(
            resolve_template(cell.template, None)
        )
        true = np.sum(source.weights / red_spectrum(shape)[:, :401]) ** -0.5
        assert cell.sigma_mf == pytest.approx(true, abs=4 * cell.sigma_mf_error)


def test_units_and_offsets_change_nothing():
    maps = np.random.default_rng(0).standard_t(4, (32, 32, 32))
    plain, tiny, lifted = (
        pyverify.ceiling(x, "compact", beam="2px", rungs=["pointwise"])
        for x in (maps, 1e-21 * maps, 1e12 + 1e9 * maps)
    )
    assert tiny.lower.value == pytest.approx(plain.lower.value, rel=1e-3)
    assert lifted.lower.value == pytest.approx(plain.lower.value, rel=1e-3)
    assert tiny.sigma_mf == pytest.approx(1e-21 * plain.sigma_mf, rel=1e-3, abs=0)


def test_the_thread_count_changes_no_digit(monkeypatch):
    maps = np.random.default_rng(0).standard_t(4, (24, 24, 24))
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(
            (
                pyverify.ceiling(maps, "compact", beam="2px", effort="quick"),
                pyverify.ceiling("tilt"),
            )
        )
    assert results[0] == results[1]
    assert pyverify.ceiling("tilt", seed=1).cells[0].lower != results[0][1].cells[0].lower


def test_loud_maps_are_discounted():
    def flagged(name):
        maps = pyverify.model(name, shape=(64, 64)).draw(400)
        cell = pyverify.ceiling(
            maps, "extended", beam="5px", periodic=True, rungs=[], effort="quick"
        )
        return cell.heavy_tailed and any("far louder" in note for note in cell.notes)

    assert flagged("pca-leakage")
    assert not flagged("red-white")


@pytest.mark.parametrize("case", honest_errors.CASES)
def test_errors_are_honest(case):
    outcome = honest_errors.run_case(case, seeds=12, rungs=honest_errors.CASES[case].essential)
    assert outcome.overclaims <= 2
    # Discounting loud maps leaves a bound that scatters far below the truth.
    if outcome.truth > 1 and case != "rare loud maps":
        assert 0.5 < outcome.scatter_over_error < 1.7


def test_a_real_herschel_field(real_data, command):
    path = real_data / "NGC5584_SPIRE_250.fits.gz"

    def cell(beam, *more):
        arguments = "--beam", beam, "--template", "compact", "--maps-only", "--json", *more
        return command("ceiling", path, *arguments).json["cells"][0]

    plain = cell("18arcsec")
    lower = plain["lower"]["value"]
    assert lower > 1.65
    assert plain["lower"]["error"] < 0.03 * lower
    assert any("detected sources" in note for note in plain["notes"])
    measured = cell(real_data / "SPIRE_250_Small.fits.gz")
    assert measured["lower"]["value"] == pytest.approx(lower, rel=0.05)
    assert cell("18arcsec", "--mask-above", 5)["lower"]["value"] < lower - 0.15
