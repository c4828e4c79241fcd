"""False advantages beside the right values, and a network from training to its verdict."""

import pytest

import pyverify
from pyverify.campaign.run import run_campaign
from pyverify.core.effort import Effort
from pyverify.core.templates import COMPACT
from pyverify.studies.false_advantages import FalseAdvantageTask, climb_raw_maps

CAMPAIGN = """
effort = "quick"

[[cell]]
kind = "false-advantage"
side = 48
rungs = ["reweight"]
sweep.case = ["zeroed-mode", "no-floor", "escaped-processing"]

[[cell]]
kind = "false-advantage"
side = 64
rungs = ["pointwise"]
sweep.case = ["rounding", "edges"]

[[cell]]
kind = "network"
noise = "red-white"
model.shape = [32, 32]
estimator = "resnet"
steps = 30
count = 300
amplitudes = "0:6sigma:7"
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("gains")


@pytest.fixture(scope="module")
def results(folder):
    (folder / "c.toml").write_text(CAMPAIGN)
    run = run_campaign(folder / "c.toml", folder / "out", jobs=1)
    assert not run.failed
    return {name.rpartition("=")[2]: stored.result for name, stored in run.results.items()}


def test_carelessness_finds_a_gain_and_the_default_does_not(results):
    least = {"zeroed-mode": 1e6, "no-floor": 2, "escaped-processing": 1e6, "rounding": 1}
    for case, gain in least.items():
        assert results[case].careless.value - results[case].careless.error > gain, case
    for case in [*least, "edges"]:
        right = results[case].right.lower
        assert right.value - 3 * right.error <= 1, case


def test_a_network_finds_a_gain_in_edges_that_are_taken_as_periodic():
    noise = pyverify.model("red-white", shape=(48, 48))
    maps = FalseAdvantageTask(case="edges", side=48, effort="quick").maps(noise)
    options = {"rungs": ["conv"], "effort": Effort.QUICK, "seed": 0, "device": "cpu"}
    gain = climb_raw_maps(noise, maps, COMPACT, **options)
    assert gain.value - 4 * gain.error > 1


def test_a_network_gains_nothing_in_gaussian_noise(results, folder):
    network = results["red-white"]
    assert network.verdict in ("no-advantage", "shrinkage")
    assert network.advantage.value < 1 + 3 * network.advantage.error
    assert network.verdict in (folder / "out" / "table.csv").read_text()
    figures = {path.stem for path in (folder / "out" / "figures").glob("*.pdf")}
    assert figures == {"false-advantages", "networks"}
