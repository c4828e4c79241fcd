"""What was trained on is left out, wherever it turns up."""

from dataclasses import replace

import numpy as np
import pytest

from pyverify import InputError, certify, load_estimator, train
from pyverify.api.noise import resolve_noise
from pyverify.core.templates import EXTENDED
from pyverify.noise.bench.base import Purpose, Request
from tests.estimators.planted import small

OPTIONS = {"beam": "5px"}
STACK = small("red-white").draw(200)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "e.safetensors"
    train("matched", STACK, "extended", output=path, **OPTIONS)
    return load_estimator(path)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda maps: maps,
        lambda maps: maps[::-1].astype(np.float32),
        lambda maps: 1000 * maps + 7,
        lambda maps: np.concatenate([maps, maps]),
    ],
)
def test_training_keeps_half_back_and_certification_uses_only_that(trained, disguise):
    result = certify(trained, disguise(STACK), amplitudes="0:4sigma:5", **OPTIONS)
    assert trained.card.cutouts_used == result.count == 100
    assert any("was trained on" in note for note in result.notes)
    assert "assuming" not in result.sentence


def test_other_maps_are_all_used(trained):
    other = small("red-white").draw(200, seed=1)
    assert certify(trained, other, amplitudes="0:4sigma:5", **OPTIONS).count == 200


def test_nothing_left_is_said_plainly(trained):
    with pytest.raises(InputError, match=r"0 are free.*was trained on"):
        certify(trained, STACK, region="0:100", **OPTIONS)


def test_cutouts_of_a_survey_avoid_gaps_and_the_training_region():
    survey = small("red-white", 384).draw(1)[0]
    survey[200:230, 100:140], survey[:, :13] = np.nan, 0
    estimator = train("matched", survey, "extended", cutout=32, region="5:165,20:340", **OPTIONS)
    cropped = resolve_noise(survey[50:, 3:], **OPTIONS)
    request = Request(Purpose.CERTIFYING, 1000, shape=(32, 32), trained=estimator.trained_on)
    bench, counts = cropped.bench(EXTENDED, request), np.zeros((334, 381), int)
    for number, (_, y, x) in enumerate(bench.origins):
        if number == bench.separate:
            assert (counts.max(), number > 50) == (1, True)
        counts[y : y + 32, x : x + 32] += 1
    assert len(np.unique(bench.origins, axis=0)) == 1000 > bench.separate
    assert not counts[:115, 17:337].any()
    assert not counts[150:180, 97:137].any()
    assert not counts[:, :10].any()
    shorter = cropped.bench(EXTENDED, replace(request, count=700))
    np.testing.assert_array_equal(shorter.origins, bench.origins[:700])


def test_the_verdict_on_another_estimator_states_the_assumption():
    result = certify(lambda d: d[:, 16, 16], STACK, "extended", region="100:", **OPTIONS)
    assert result.count == 100
    assert "assuming that the region 100: of array played no part in training" in result.sentence


@pytest.mark.parametrize("region", ["5", "0:300", "a:b", "1:2,3:4,5:6,7:8", "9:3"])
def test_a_bad_region_is_refused(trained, region):
    with pytest.raises(InputError, match="region"):
        certify(trained, STACK, region=region, **OPTIONS)


def test_a_strong_shared_pattern_is_named_as_the_cause():
    rng = np.random.default_rng(0)
    maps = rng.normal(size=(100, 32, 32)) + 1000 * rng.normal(size=(32, 32))
    estimator = train("matched", maps, "compact", beam="3px")
    with pytest.raises(InputError, match=r"share a pattern.*subtract their mean map"):
        certify(estimator, maps, beam="3px")
