"""Our own estimators: what they gain, and that they come back whole from a file."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from pyverify import InputError, ceiling, certify, load_estimator, train
from pyverify.data.weights import read_weights
from pyverify.estimators.resnet import squared_bias
from pyverify.noise.model import draw_latents
from tests.estimators.planted import AMPLITUDES, small

TILT = small("tilt")
TINY = {"resnet": {"steps": 3, "attribute": True}}


@pytest.mark.parametrize(
    "kind", ["matched", "tweedie", "weighted", "oracle", "mixture", "mixture-weighted", "resnet"]
)
def test_a_saved_estimator_gives_the_same_numbers(kind, tmp_path):
    made = train(kind, TILT, "extended", output=tmp_path / "e.safetensors", **TINY.get(kind, {}))
    loaded, maps = load_estimator(tmp_path / "e.safetensors"), TILT.draw(5)
    told = {"latents": draw_latents(TILT, range(5), 0)} if kind == "oracle" else {}
    np.testing.assert_array_equal(loaded(maps, **told), made(maps, **told))
    if made.twin:
        np.testing.assert_array_equal(loaded.twin(maps), made.twin(maps))
    with pytest.raises(InputError, match=r"\(n, 32, 32\)"):
        loaded(maps[0])


def test_loading_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "pickled.pt").write_bytes(pickle.dumps(Payload()))
    torch.save(Payload(), tmp_path / "zipped.pt")
    save_file({"x": np.ones(1)}, tmp_path / "foreign.pt")
    for name in ("pickled.pt", "zipped.pt", "foreign.pt"):
        with pytest.raises(InputError, match="not an estimator saved by pyverify"):
            load_estimator(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new"),
    [('"format_version":1', '"format_version":2'), ('"matched"', '"os.system"'), ("offset", "x")],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, old, new):
    train("matched", TILT, "extended", output=tmp_path / "e")
    header, arrays = read_weights(tmp_path / "e")
    save_file(arrays, tmp_path / "e", {"pyverify": header.replace(old, new)})
    with pytest.raises(InputError, match="damaged"):
        load_estimator(tmp_path / "e")


def test_the_mixture_filter_nears_the_oracle_and_in_a_stack_the_ceiling():
    maps, latents = TILT.draw(4000), draw_latents(TILT, range(4000), 0)
    mixture, weighted, oracle = (
        train(k, TILT, "extended") for k in ("mixture", "mixture-weighted", "oracle")
    )
    assert mixture(maps).var() == pytest.approx(oracle(maps, latents).var(), rel=0.05)
    gain = mixture.card.sigma_mf**2 / weighted(maps).var()
    assert gain == pytest.approx(ceiling(TILT, "extended", effort="quick").lower.value, rel=0.15)
    stack = np.average(mixture(maps), weights=mixture.information(maps))
    assert stack == pytest.approx(weighted(maps).mean(), rel=0.2)


def test_the_shortcut_for_our_estimators_equals_the_full_trial():
    estimator, options = train("mixture", TILT, "extended"), {"count": 64, "amplitudes": AMPLITUDES}
    short = certify(estimator, TILT, **options).curves
    full = certify(lambda maps: estimator(maps), TILT, "extended", **options).curves
    np.testing.assert_allclose(short.variance, full.variance, rtol=1e-3)
    with pytest.raises(InputError, match="made for the template extended"):
        certify(estimator, TILT, "compact", **options)


def test_the_score_estimator_is_beyond_linear_and_its_twin_is_not(tmp_path):
    model = small("confusion-beam", 24)
    made = train("score", model, "extended", effort="quick", attribute=True, output=tmp_path / "e")
    maps = model.draw(4)
    np.testing.assert_array_equal(load_estimator(tmp_path / "e")(maps), made(maps))
    result = certify(tmp_path / "e", model, count=1000)
    assert result.verdict == "beyond-linear"
    assert result.band == pytest.approx((0, 6 * result.sigma_mf))
    assert result.advantage.value == pytest.approx(3.5688, abs=3 * result.advantage.error)
    assert result.attribution.surrogate.value == pytest.approx(1, abs=0.02)


def test_the_plain_resnet_shrinks_and_the_corrected_one_has_a_band():
    model, options = small("red-white", 16), {"count": 2000, "amplitudes": AMPLITUDES}
    plain, corrected = (
        certify(train("resnet", model, "compact", loss=loss, steps=200, width=4), model, **options)
        for loss in ("plain", "corrected")
    )
    assert plain.verdict == "shrinkage"
    assert plain.design_ratio == pytest.approx(12**0.5 / 6, rel=1e-3)
    assert corrected.band is not None
    assert corrected.advantage.value < 1.01
    assert np.abs(corrected.curves.bias).max() < np.abs(plain.curves.bias).max() / 2


def test_the_bias_penalty_does_not_count_scatter():
    errors = torch.as_tensor(np.random.default_rng(0).normal(0.5, 1, (2000, 32)))
    assert np.mean([squared_bias(row) for row in errors]) == pytest.approx(0.25, abs=0.03)


def test_training_does_not_depend_on_the_threads(monkeypatch):
    answers = []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        answers.append(train("resnet", TILT, "extended", steps=4)(TILT.draw(3)))
    np.testing.assert_array_equal(*answers)


def test_torchs_global_settings_change_nothing_and_are_left_as_they_were():
    def answers():
        resnet = train("resnet", TILT, "extended", steps=2, width=2)
        bound = ceiling(small("white", 16), maps_only=True, rungs=["reweight"], effort="quick")
        return [*resnet(TILT.draw(3)), bound.cells[0].rungs["reweight"].value]

    plain = answers()
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    torch.backends.mkldnn.matmul.fp32_precision = "bf16"
    torch.set_default_dtype(torch.float64)
    try:
        assert answers() == plain
        assert torch.get_default_dtype() == torch.float64
        assert torch.backends.mkldnn.matmul.fp32_precision == "bf16"
    finally:
        torch.set_default_dtype(torch.float32)
        torch.backends.cudnn.conv.fp32_precision = "tf32"
        torch.backends.mkldnn.matmul.fp32_precision = "none"


def test_the_score_estimator_needs_no_torch():
    program = (
        "import sys, pyverify; model = pyverify.model('confusion', shape=(128, 32));"
        "pyverify.train('score', model, 'compact', effort='quick')(model.draw(2));"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_attribution_leaves_no_gain_to_a_filter_that_the_surrogate_has_too():
    model = small("orientation", events={"hot": {"kind": "hot-pixels", "fraction": 0.01, "rms": 1}})
    mixture = train("mixture", model, "extended")
    result = certify(mixture, model, twin=mixture, count=2000)
    assert result.attribution.surrogate.value > 1.03
    assert abs(result.attribution.difference.value) < 3 * result.attribution.difference.error


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("resnot", {}, "Did you mean 'resnet'"),
        ("score", {"loss": "plain"}, "--loss goes with resnet"),
        ("mixture", {}, "varies from map to map"),
        ("tweedie", {"prior": [1, 1]}, "not all equal"),
        ("matched", {"cutout": 8}, "16 px or more"),
    ],
)
def test_bad_options_are_refused(kind, options, message):
    with pytest.raises(InputError, match=message):
        train(kind, small("white"), "extended", **options)
