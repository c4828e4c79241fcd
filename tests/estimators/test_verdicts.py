"""Planted estimators get their verdicts, and nothing linear is called beyond-linear."""

from functools import cache

import numpy as np
import pytest

from pyverify import InputError, ceiling, certify, simulate, train
from pyverify.core.templates import EXTENDED
from tests.estimators.planted import AMPLITUDES, cases, predictions, small

FEW = {"amplitudes": "0:4sigma:5"}
planted = cache(lambda: cases(32, 4000))


@pytest.mark.parametrize(
    "name",
    [
        "matched filter",
        "0.7 times it",
        "Tweedie's mean",
        "oracle on orientation",
        "rescaling on tilt",
        "a tenth of the truth leaked",
    ],
)
def test_a_planted_estimator_gets_its_verdict(name):
    verdict, run = planted()[name]
    assert run(1).verdict == verdict


def test_the_curves_of_a_shrunk_filter_are_the_known_ones():
    result = planted()["0.7 times it"][1](2)
    curves, sigma = result.curves, result.sigma_mf
    np.testing.assert_allclose(curves.slope, 0.7)
    np.testing.assert_allclose(curves.bias_error, 0.7 * sigma / 4000**0.5, rtol=0.05)
    np.testing.assert_allclose(curves.bias, -0.3 * np.array(curves.amplitude), atol=0.04 * sigma)
    np.testing.assert_allclose(curves.variance, 0.49 * sigma**2, rtol=0.08)
    assert result.advantage.value == pytest.approx(1)
    assert result.band is None
    assert "no certified range" in result.sentence


def test_a_rescaling_is_biased_given_the_latent_and_meets_its_reference():
    result = planted()["rescaling on tilt"][1](2)
    references = result.references
    assert result.unbiased.given_latent == "fails"
    assert result.curves.variance[0] == pytest.approx(references.weight_map, rel=0.2)
    assert references.complete_data < references.cramer_rao < references.weight_map
    assert references.weight_map < references.oracle < references.ensemble
    assert set(dict(planted()["oracle on orientation"][1](2).unbiased).values()) == {"holds"}


def test_the_oracle_is_held_to_the_bound_that_allows_for_its_latent():
    assert planted()["oracle on orientation"][1](2).upper.method == "well-inferable bound"


def test_a_gain_with_a_bias_is_uncertified():
    model = small("orientation")
    mixture = train("mixture", model, "extended")
    offset = 0.5 * mixture.card.sigma_mf
    result = certify(lambda maps: mixture(maps) + offset, model, "extended", count=1500, **FEW)
    assert (result.verdict, result.band) == ("uncertified", None)
    assert "claim nothing" in result.sentence


def test_few_maps_leave_it_undecided_and_say_how_many_would_decide():
    model = small("white")
    matched = train("matched", model, "compact")
    result = certify(matched, model, count=100)
    assert (result.verdict, result.band) == ("undecided", None)
    assert f"About {result.maps_needed:,} maps" in result.sentence
    enough = certify(matched, model, count=result.maps_needed)
    assert (enough.verdict, enough.maps_needed) == ("no-advantage", None)
    assert enough.band is not None
    poor = certify(lambda maps: maps[:, 16, 16] / matched.card.peak, model, "compact", count=100)
    assert poor.verdict == "no-advantage"


@pytest.mark.parametrize(
    ("name", "made"), [("red-white", "gaussian:7px"), ("confusion", "extended")]
)
def test_a_table_of_another_template_claims_no_gain(name, made, tmp_path):
    maps, options = small(name, 32).draw(600)[:, 4:28, 4:28], {"beam": "5px"}
    simulate(maps, 600, tmp_path / "x.npy", inject="0:2sigma:5", template=made, **options)
    numbers, amplitudes = np.loadtxt(tmp_path / "x.labels.csv", delimiter=",", skiprows=1).T
    linear = train("matched", maps, made, region="0:", **options)
    table = {
        "map": numbers,
        "amplitude": amplitudes,
        "estimate": linear(np.load(tmp_path / "x.npy")),
    }
    assert certify(table, maps, made, **options).verdict in ("no-advantage", "undecided")
    result = certify(table, maps, "gaussian:5px", **options)
    assert result.advantage.value > 1.3
    assert result.verdict in ("uncertified", "impossible")
    assert any("another --template" in note for note in result.notes)


def test_a_true_gain_is_undecided_on_few_maps_and_beyond_linear_in_a_table():
    model = small("confusion-beam", 24)
    score = train("score", model, "extended", effort="quick")
    verdicts = {certify(score, model, count=30, seed=seed).verdict for seed in range(8)}
    assert "undecided" in verdicts <= {"undecided", "uncertified"}
    table = predictions(lambda maps, _: score(maps), model, "extended", 1000, steps=6)
    assert certify(table, model, "extended").verdict == "beyond-linear"


def test_jitter_costs_the_filter_what_its_autocorrelation_says():
    model = small("white")
    result = certify(train("matched", model, "compact"), model, jitter="4arcsec", count=2000)
    variance = 2 * (5 / 2.3548) ** 2  # Of the beam's autocorrelation. A pixel is 4 arcsec.
    assert result.curves.slope == pytest.approx([variance / (variance + 1)] * 13, abs=0.007)
    assert result.advantage.value == pytest.approx(1)
    assert result.verdict != "impossible"


@pytest.mark.parametrize("shape", ["constant", "threshold", "clipped", "rounded"])
def test_a_stuck_estimator_is_not_credited(shape):
    model = small("red-white")
    matched = train("matched", model, "extended")
    sigma = matched.card.sigma_mf
    bend = {
        "constant": lambda y: 0 * y,
        "threshold": lambda y: y * (y > 4 * sigma),
        "clipped": lambda y: np.clip(y, 0, 2 * sigma),
        "rounded": lambda y: sigma * np.round(y / sigma),
    }[shape]
    result = certify(lambda maps: bend(matched(maps)), model, "extended", count=1000)
    assert result.verdict in ("no-advantage", "undecided", "shrinkage")


def test_the_row_medians_hold_no_source():
    model = small("row-median")
    matched = train("matched", model, "extended")
    seen = []

    def reader(maps):
        seen.append(np.abs(maps.mean(axis=2)).max())
        return matched(maps) + np.median(maps, axis=2)[:, 14:19].mean(axis=1)

    result = certify(reader, model, "extended", count=1000, **FEW)
    assert result.advantage.value < 1
    assert max(seen) < 1e-9


def test_the_row_medians_of_a_users_maps_hold_no_source():
    model = small("row-median")
    source = model.source(EXTENDED).image
    height = np.median(source[16])

    def reader(maps):
        return np.median(maps[:, 16], axis=1) / height

    for periodic in (False, True):
        result = certify(reader, model.draw(600), "extended", beam="5px", periodic=periodic, **FEW)
        assert result.advantage.value < 1


def test_the_remainders_of_rounded_maps_hold_no_source():
    model = small("white", floor=5)
    peak = model.source(EXTENDED).peak

    def reader(maps):
        return (maps[:, 16, 16] + 0.01) % 1 / peak

    options = {"beam": "5px", "amplitudes": "0:0.9:5"}
    assert certify(reader, model.draw(600).round(), "extended", **options).advantage.value < 1


@pytest.mark.parametrize("name", ["red-white", "glitches"])
def test_the_best_filter_on_gaussian_cutouts_has_no_advantage(name):
    model = small(name, 64).surrogate()
    best = train("matched", model, "extended", cutout=24)
    fourier = train("matched", small(name, 24), "extended")
    assert certify(fourier, model, cutout=24, count=2000, **FEW).advantage.value < 0.97
    own = certify(best, model.draw(2000)[:, 20:44, 20:44], beam="5px", **FEW)
    assert own.verdict == "no-advantage"
    assert own.advantage.value == pytest.approx(1, abs=0.04)


def test_the_cutout_filter_equals_the_dense_solution():
    model = small("red-white", 48)
    lags = np.fft.irfft2(model.mean_spectrum, model.shape)
    y, x = np.indices((16, 16)).reshape(2, -1)
    source = model.source(EXTENDED).image[16:32, 16:32].ravel()
    solution = np.linalg.solve(lags[y[:, None] - y, x[:, None] - x], source)
    best = train("matched", model, "extended", cutout=16)
    assert best.card.sigma_mf == pytest.approx((source @ solution) ** -0.5, rel=1e-6)


def test_a_linear_filter_that_the_reference_misses_is_still_linear():
    """Each map has a fixed pattern at a random level, which no stationary filter removes."""
    model, rng = small("white"), np.random.default_rng(0)
    source = model.source(EXTENDED).image
    pattern = source * (1 + 3 * rng.normal(size=source.shape) * (rng.random(source.shape) < 0.05))
    maps = model.draw(2000) + 0.3 * rng.normal(size=(2000, 1, 1)) * pattern
    weights = source - pattern * np.sum(pattern * source) / (1 / 0.09 + np.sum(pattern**2))
    weights /= np.sum(weights * source)
    result = certify(lambda d: np.tensordot(d, weights, 2), maps, "extended", beam="5px", **FEW)
    assert result.advantage.value > 1.05
    assert result.verdict == "better-linear-filter"


def test_a_leak_is_never_impossible_without_an_upper_bound():
    maps = small("white").draw(500)
    table = {"map": np.arange(500).repeat(5), "amplitude": np.tile(np.arange(5) / 10, 500)}
    result = certify(table | {"estimate": table["amplitude"]}, maps, "extended", beam="5px")
    assert (result.verdict, result.band, result.upper) == ("uncertified", None, None)


@pytest.mark.slow
def test_a_leak_on_confusion_is_past_the_chains_bound():
    model = small("confusion")
    matched = train("matched", model, "extended")
    table = predictions(lambda d, a: 0.25 * matched(d) + 0.75 * a, model, "extended", 600)
    result = certify(table, model, "extended")
    assert result.references.complete_data < result.curves.variance[0]
    assert (result.verdict, result.upper.method) == ("impossible", "posterior chains")


def test_amplitudes_far_apart_cannot_certify_a_gain():
    model = small("glitches")
    matched = train("matched", model, "extended")
    step = 5 * matched.card.sigma_mf

    def snapping(maps):
        return 0.8 * matched(maps) + 0.2 * step * np.round(matched(maps) / step)

    bound = ceiling(model, "extended", rungs=["linear"], effort="quick")
    result = certify(
        snapping, model, "extended", count=1000, amplitudes="0:20sigma:5", ceiling=bound
    )
    assert result.verdict in ("uncertified", "impossible")
    assert result.band is None


def test_a_ceiling_of_other_noise_is_refused():
    other = ceiling(small("white"), "extended")
    with pytest.raises(InputError, match="not of this noise"):
        certify(np.sum, small("red-white"), "extended", ceiling=other, amplitudes=AMPLITUDES)


def test_an_estimator_that_fails_now_and_then_is_told_so():
    model = small("white")
    matched = train("matched", model, "extended")

    def brittle(maps):
        return matched(maps) + 30 * matched.card.sigma_mf * (maps[:, 0, 0] > 3 * spread)

    spread = model.draw(50).std()
    for estimator, told in ((brittle, True), (matched, False)):
        notes = certify(estimator, model, "extended", **FEW).notes
        assert any("estimator's variance" in note for note in notes) == told
