"""Training and certifying on a user's own fields, in one band and in several."""

import numpy as np
import pytest

import pyverify
from pyverify import ceiling, certify, load_estimator, simulate, train
from pyverify.api.noise import resolve_noise
from pyverify.core.templates import COMPACT
from pyverify.noise.bench.base import Purpose, Request
from tests.estimators.planted import small

BEAM = {"beam": "5px"}
QUICK = {"effort": "quick"}


def test_ceiling_train_and_certify_report_the_same_findings_and_mask(tmp_path):
    survey = small("red-white", 400).draw(1)[0]
    y, x = np.indices(survey.shape)
    survey += 300 * np.exp(-((y - 300) ** 2 + (x - 90) ** 2) / 9)
    survey[:, :25] = 0
    np.save(path := tmp_path / "survey.npy", survey)
    bound = ceiling(path, "compact", **BEAM, **QUICK)
    estimator = train("matched", path, "compact", cutout=24, **BEAM)
    result = certify(estimator, path, **BEAM)
    noise = resolve_noise(path, **BEAM)
    findings = set(noise.prepared.notes)
    assert len(findings) >= 2
    for notes in (bound.notes, estimator.card.notes, result.notes):
        assert findings <= set(notes)
    assert bound.read == estimator.card.read == result.read is not None

    bench = noise.bench(COMPACT, Request(Purpose.CERTIFYING, shape=(24, 24)))
    shown, usable = np.zeros(survey.shape, bool), noise.prepared.usable(0)
    for _, top, left in bench.origins:
        shown[top : top + 24, left : left + 24] = True
    assert not usable[300, 90]
    assert not (shown & ~usable).any()
    assert shown.sum() > 0.97 * usable.sum()


def test_errors_from_overlapping_cutouts_match_the_scatter_between_fields():
    model = small("white", 144)
    exact = train("matched", model, "compact", cutout=24)
    results = [
        certify(exact, field, count=2000, amplitudes="0:2sigma:4", **BEAM)
        for field in model.draw(12)
    ]
    pulls = [result.curves.bias[0] / result.curves.bias_error[0] for result in results]
    sigmas = [(x.sigma_mf - exact.card.sigma_mf) / x.sigma_mf_error for x in results]
    assert np.sqrt(np.mean(np.square([pulls, sigmas]))) == pytest.approx(1, abs=0.45)
    naive = exact.card.sigma_mf / 2000**0.5
    assert np.mean([result.curves.bias_error[0] for result in results]) > 2.5 * naive
    assert {result.verdict for result in results} <= {"no-advantage", "undecided"}


@pytest.mark.slow
def test_the_score_estimator_is_certified_on_a_few_fields_and_ignores_the_sky(tmp_path):
    fields = small("confusion", 320).draw(3) + np.array([100, -40, 7])[:, None, None]
    train("score", fields, "gaussian:6px", output=tmp_path / "e", **BEAM, **QUICK)
    estimator = load_estimator(tmp_path / "e")
    result = certify(
        estimator,
        fields,
        count=2500,
        ceiling=ceiling(fields, "gaussian:6px", maps_only=True, **BEAM, **QUICK),
        **BEAM,
    )
    assert result.verdict == "beyond-linear"
    assert result.advantage.value > 1.5
    cutouts, (y, x) = fields[:, :48, :48], np.indices((48, 48))
    tolerance = 1e-3 * estimator.card.sigma_mf
    np.testing.assert_allclose(
        estimator(cutouts + 50 + y - 2 * x), estimator(cutouts), atol=tolerance
    )


def test_one_square_degree_of_herschel_certifies_our_estimator(real_data):
    survey, beam = real_data / "NGC5584_SPIRE_250.fits.gz", {"beam": "18arcsec"}
    estimator = train("score", survey, "compact", **beam)
    result = certify(estimator, survey, **beam)
    assert result.verdict == "beyond-linear"
    assert result.band == pytest.approx((0, 6 * result.sigma_mf))
    smaller = train("matched", survey, "compact", cutout=24, **beam).card
    assert 0 < smaller.sigma_mf_error < 0.03 * smaller.sigma_mf
    assert smaller.sigma_mf == pytest.approx(estimator.card.sigma_mf, rel=0.07)


def test_measure_is_certified_on_a_whole_field():
    field, options = small("red-white", 320).draw(1)[0], {"amplitudes": "0:3sigma:4", "count": 1500}
    result = certify("measure", field, **options, **BEAM)
    assert result.verdict in ("no-advantage", "undecided")
    assert result.advantage.value == pytest.approx(1, abs=0.05)
    assert result.curves.slope == pytest.approx([1] * 4, abs=0.02)
    assert np.abs(result.curves.bias).max() < 0.1 * result.sigma_mf
    with pytest.raises(pyverify.InputError, match="needs your own maps"):
        certify("measure", "red-white")


def test_a_leak_on_maps_is_impossible_once_their_noise_is_declared():
    maps = small("white").draw(600)
    matched = train("matched", maps, "extended", region="0:", **BEAM)
    amplitudes = np.tile(np.linspace(0, 3 * matched.card.sigma_mf, 5), 600)
    table = {"map": np.arange(600).repeat(5), "amplitude": amplitudes}
    table["estimate"] = amplitudes + 0.6 * matched(maps).repeat(5)
    result = certify(table, maps, "extended", instrument_noise=0.95 * maps.std(), **BEAM)
    assert result.verdict == "impossible"
    assert result.upper.assumes in result.sentence


@pytest.mark.parametrize("cutout", [None, 24])
def test_the_filter_of_several_bands_is_unbiased_and_ignores_the_null(cutout):
    model = pyverify.model("herschel", shape=(32, 32), null="1,1,1").surrogate()
    matched = train("matched", model, "compact", cutout=cutout)
    result = certify(lambda maps: matched(maps), model, "compact", cutout=cutout)
    assert (result.verdict, result.advantage.value) == ("no-advantage", pytest.approx(1))
    assert result.curves.variance[0] == pytest.approx(matched.card.sigma_mf**2, rel=0.1)
    start = 16 - (cutout or 32) // 2
    nulled = np.fft.fftshift(model.grid.inverse(model.sources(COMPACT, model.grid)[1]), (1, 2))
    assert matched(nulled[None, :, start : 32 - start, start : 32 - start]) == pytest.approx(
        0, abs=1e-5
    )


@pytest.mark.parametrize("kind", ["score", "resnet"])
@pytest.mark.slow
def test_a_nonlinear_estimator_of_several_bands_is_saved_and_works(kind, tmp_path):
    model, more = pyverify.model("herschel", shape=(32, 32)), {"resnet": {"steps": 60, "width": 4}}
    made = train(kind, model, "compact", output=tmp_path / "e", **QUICK, **more.get(kind, {}))
    loaded, maps = load_estimator(tmp_path / "e"), model.draw(400)
    np.testing.assert_array_equal(loaded(maps), made(maps))
    if kind == "score":
        assert loaded(maps).var() < 0.9 * train("matched", model, "compact")(maps).var()
    else:
        assert np.corrcoef(loaded(maps), train("matched", model, "compact")(maps))[0, 1] > 0.7


def test_several_bands_go_through_files(tmp_path):
    model, sed = pyverify.model("herschel", shape=(32, 32)).surrogate(), {"sed": "1,0.8,0.5"}
    simulate(model, 1000, path := tmp_path / "noise.fits")
    exact = train("matched", model, "compact", **sed)
    own = train("matched", path, "compact", region="0:", **sed)
    assert own.card.sigma_mf == pytest.approx(exact.card.sigma_mf, rel=0.06)
    simulate(path, 1000, tmp_path / "x.npy", inject="0:3sigma:4", template="compact", **sed)
    numbers, amplitudes = np.loadtxt(tmp_path / "x.labels.csv", delimiter=",", skiprows=1).T
    table = {
        "map": numbers,
        "amplitude": amplitudes,
        "estimate": exact(np.load(tmp_path / "x.npy")),
    }
    result = certify(table, path, "compact", **sed)
    assert result.verdict in ("no-advantage", "undecided")
    assert result.advantage.value == pytest.approx(1, abs=0.04)
