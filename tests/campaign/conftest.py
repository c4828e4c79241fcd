"""Small campaigns of exact cells, which take a fraction of a second each."""

import shutil
import sys
from pathlib import Path

import pytest

from pyverify.campaign import audit
from pyverify.campaign.page import report
from pyverify.campaign.run import run_campaign
from pyverify.studies.battery import Battery, Outcome

SMALL = """
effort = "quick"

[defaults]
model.shape = [48, 48]

[[cell]]
noise = "white"

[[cell]]
noise = "tilt-amplitude"

[[cell]]
noise = "tilt-slope"
sweep.model.floor = [0.1, 0.3, 1.0]
"""


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes longer than the cells do, and one test file looks after it."""
    monkeypatch.setattr(report, "_plots", lambda run: {})


@pytest.fixture
def small(tmp_path):
    path = tmp_path / "small.toml"
    path.write_text(SMALL)
    return path


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """The small campaign, run once in one process. Do not write to it."""
    home = tmp_path_factory.mktemp("reference")
    (home / "small.toml").write_text(SMALL)
    run_campaign(home / "small.toml", home / "out", jobs=1).require()
    return home / "out"


@pytest.fixture
def finished(reference, small):
    """A copy of the reference, beside its campaign file."""
    return Path(shutil.copytree(reference, small.parent / "out"))


@pytest.fixture
def contents():
    def read(folder):
        paths = [folder / "campaign.json", folder / "table.csv", *(folder / "cells").iterdir()]
        return {path.name: path.read_bytes() for path in paths}

    return read


@pytest.fixture
def launch():
    """The arguments that run a campaign in a new process."""
    return lambda *arguments: [sys.executable, "-m", "pyverify", "campaign", "run", *arguments]


@pytest.fixture
def battery(monkeypatch, tmp_path):
    """Stands in for the battery, which takes minutes and has tests of its own."""

    class StandIn:
        passes, calls = True, 0

        def __call__(self, *, effort, seed):
            self.calls += 1
            checks = [Outcome(name="N1", passed=self.passes, detail="white noise")]
            return Battery(effort=effort, seed=seed, checks=checks, passed=self.passes)

    monkeypatch.setattr(audit, "run_battery", stand_in := StandIn())
    monkeypatch.setattr(audit, "user_cache_path", lambda name: tmp_path / "cache")
    return stand_in
