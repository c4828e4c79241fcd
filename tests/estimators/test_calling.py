"""How an estimator is called, and what is said when it fails."""

import numpy as np
import pytest
import torch

from pyverify import InputError, certify, train
from tests.estimators.planted import small

MODEL = small("white", floor=0.001)
FEW = {"count": 64, "amplitudes": "0:8:5"}


@pytest.fixture(scope="module")
def matched():
    return train("matched", MODEL, "extended")


def test_batches_mix_amplitudes_and_never_repeat_a_map(matched):
    batches = []

    def spy(maps):
        batches.append((matched(maps).round(), maps[:, 0, 0] - maps[:, 0, -1]))
        return matched(maps)

    certify(spy, MODEL, "extended", **FEW)
    assert len(batches) == 3 + 5
    for amplitudes, corners in batches[3:]:
        assert set(amplitudes) == {0, 2, 4, 6, 8}
        assert len(set(corners)) == 64


@pytest.mark.parametrize("bends", [False, True])
def test_a_filter_is_asked_less_unless_one_map_leaves_its_line(matched, bends):
    sizes = []

    def estimator(maps):
        sizes.append(len(maps))
        estimates = matched(maps)
        late = bends and sum(sizes) > 4000
        return estimates + 0.01 * estimates**2 * late

    result = certify(estimator, MODEL, "extended", count=1024, amplitudes="0:8:9")
    assert sum(sizes) > 9 * 1024 if bends else sum(sizes) == 12 * 256 + 3 * 768
    assert result.curves.slope[-1] == pytest.approx(1 + bends * 0.16 * 0.75, abs=1e-4)


def test_an_estimator_may_spoil_its_input(matched):
    def vandal(maps):
        answer = matched(maps)
        maps[:] = np.nan
        return answer

    spoilt, plain = (certify(x, MODEL, "extended", **FEW).curves for x in (vandal, matched))
    assert spoilt.variance == pytest.approx(plain.variance)


@pytest.mark.parametrize("scatter", [0, 1])
@pytest.mark.parametrize(
    "leak",
    [lambda y: y - y.mean() + 4, lambda y: y * 8**0.5 / y.std(), lambda y: y - 0.3 * np.median(y)],
)
def test_an_estimator_that_reads_its_batch_is_refused(matched, leak, scatter):
    rng = np.random.default_rng(0)

    def noisy(maps):
        return matched(maps) + scatter * rng.normal(0, matched.card.sigma_mf, len(maps))

    assert certify(noisy, MODEL, "extended", **FEW).unbiased.on_average != "fails"
    with pytest.raises(InputError, match="other maps in its batch"):
        certify(lambda maps: leak(noisy(maps)), MODEL, "extended", **FEW)


def test_test_maps_are_not_those_that_a_user_draws():
    drawn, seen = set(MODEL.draw(64)[:, 0, 0].round(12)), set()

    def spy(maps):
        seen.update(maps[:, 0, 0].round(12))
        return maps[:, 16, 16]

    certify(spy, MODEL, "extended", **FEW)
    assert len(seen) == 320
    assert not seen & drawn


@pytest.mark.parametrize("channel", [False, True])
def test_a_torch_module_runs_in_eval_mode_and_is_left_as_it_was(matched, channel):
    layer = torch.nn.Conv2d(1, 1, 32, bias=False) if channel else torch.nn.Linear(1024, 1, False)
    layer.weight.data = torch.tensor(matched.weights).float().reshape(layer.weight.shape)
    steps = [layer] if channel else [torch.nn.Flatten(), layer]
    module = torch.nn.Sequential(torch.nn.Dropout(0.5), *steps)
    result = certify(module, MODEL, "extended", **FEW)
    np.testing.assert_allclose(result.curves.slope, 1, rtol=1e-5)
    assert result.advantage.value == pytest.approx(1, abs=0.02)
    assert module[0].training


def raises_when_bright(estimates):
    if estimates.max() > 5:
        raise ZeroDivisionError("too bright")
    return estimates


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (raises_when_bright, "ZeroDivisionError at amplitude 6.*too bright"),
        (lambda y: np.where(y > 3, np.nan, y), "NaN at amplitude 4"),
        (lambda y: np.ma.masked_greater(y, 7), "NaN at amplitude 8"),
        (lambda y: np.where(y > 1, np.inf, y), "inf at amplitude 2"),
        (lambda y: y[1:], r"shape \(63,\).*amplitudes 0 to 8"),
        (lambda y: np.c_[y, y], r"shape \(64, 2\)"),
        (lambda y: y.mean(), r"shape \(\)"),
        (lambda y: None, "NoneType.*not real numbers"),
        (lambda y: y + 0j, "complex"),
    ],
)
def test_a_failure_names_the_amplitude_and_the_cause(matched, spoil, message):
    with pytest.raises(InputError, match=message):
        certify(lambda maps: spoil(matched(maps)), MODEL, "extended", **FEW)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 5}, "too little data"),
        ({"count": 10**7}, "from 1 to"),
        ({"count": 10**6}, "past the limit"),
        ({"amplitudes": "6:0:9"}, "rising"),
        ({"amplitudes": "0:6:2"}, "a slope needs"),
        ({"amplitudes": "six"}, "LOW:HIGH:STEPS"),
        ({"region": "0:10"}, "goes with maps from a file"),
        ({"cutout": 64}, "takes maps of 32 × 32"),
    ],
)
def test_bad_options_are_refused(matched, options, message):
    with pytest.raises(InputError, match=message):
        certify(matched, MODEL, **options)
