"""The channel and drift experiments, with networks that are really trained."""

import numpy as np
import pytest

from pyverify.campaign.run import run_campaign
from pyverify.core.estimate import Estimate
from pyverify.studies import instruments
from pyverify.studies.channel import judge
from pyverify.studies.drift import Trials, area_under_curve


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    home = tmp_path_factory.mktemp("essay")
    (home / "c.toml").write_text('[[cell]]\nkind = "channel"\n[[cell]]\nkind = "drift"')
    run = run_campaign(home / "c.toml", home / "out", effort="quick", seed=5, jobs=1)
    run.require()
    assert {path.stem for path in (home / "out" / "figures").glob("*.pdf")} == {"channel", "drift"}
    return {name: stored.result for name, stored in run.results.items()}


def test_blind_modes_get_the_mean_of_the_training_prior(results):
    channel = results["channel"]
    mean = instruments.AMPLITUDE_SCALE * np.sqrt(2 / np.pi)
    blind = [row.emitted.value for row in channel.conditions if not row.visible]
    assert blind == pytest.approx([mean, 0.75 * mean], abs=0.02)
    assert channel.error_seen.value < channel.error_blind.value / 4
    assert [row.typed_measured for row in channel.conditions] == [0, 0, 1, 1]


def test_each_claim_can_come_out_either_way(results):
    channel = results["channel"]

    def seen(**changes):
        return [effect.seen for effect in judge(channel.model_copy(update=changes))]

    assert seen(disagreement_blind=Estimate(value=0)) == [True] * 4
    silent = [row.model_copy(update={"emitted": Estimate(value=0)}) for row in channel.conditions]
    honest = {"disagreement_blind": Estimate(value=1), "most_blind_response": 1e3}
    assert seen(conditions=silent, **honest) == [False] * 4


def test_our_detector_beats_the_column_norm_on_the_same_trials(results):
    drift = results["drift"]
    theirs = drift.auc["column norm"]
    assert theirs.value == pytest.approx(0.92, abs=4 * theirs.error)
    assert drift.auc["matched gain"].value >= 0.98
    assert drift.error_drifted.value > 1.5 * drift.error_healthy.value
    correlations = [point.correlation for point in drift.against_correlation]
    assert correlations == sorted(correlations)


def test_the_auc_counts_pairs_and_halves_ties():
    scores, positive = np.array([3.0, 1, 1, 2, 0]), np.array([True, True, False, False, False])
    assert area_under_curve(scores, positive) == (3 + 1.5) / 6


def test_no_detector_finds_modes_that_kept_their_gain():
    rng = np.random.default_rng(0)
    trials = Trials.draw(rng, instruments.draw_operator(rng, banded=True), 400, gain=1)
    for scores in (trials.matched_gain(0.1), trials.column_norm(0.1), trials.plain_norm(0.1)):
        auc = trials.auc(scores)
        assert 0.003 < auc.error < 0.02
        assert auc.value == pytest.approx(0.5, abs=4 * auc.error)


def test_the_column_norm_is_that_of_the_jacobian():
    rng = np.random.default_rng(1)
    trials = Trials.draw(rng, instruments.draw_operator(rng), 1, gain=0.5)
    live, state = trials.live(0)[0], trials.states[0]
    steps = 1e-6 * np.eye(instruments.MODES)
    jacobian = (((state + steps) @ live.T) ** 2 - (live @ state) ** 2) / 1e-6
    assert -trials.column_norm(0)[0] == pytest.approx(np.linalg.norm(jacobian, axis=1), rel=0.03)
