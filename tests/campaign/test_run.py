"""Running, resuming, and keeping the folder safe."""

import json
import shutil

import numpy as np
import pytest

import pyverify
from pyverify.campaign import run
from pyverify.campaign.folder import Folder
from pyverify.campaign.run import run_campaign
from pyverify.noise.samples import ModelSample, Split
from pyverify.studies.tasks import CeilingTask

pytestmark = pytest.mark.usefixtures("no_figures")


def test_a_result_holds_its_specification_and_equals_a_direct_call(reference):
    stored = json.loads((reference / "cells" / "tilt-slope,floor=0.3.json").read_text())
    assert (stored["format_version"], stored["seed"]) == (1, 0)
    assert stored["specification"]["model"] == {"shape": [48, 48], "floor": 0.3}
    assert stored["versions"]["numpy"] == np.__version__
    model = pyverify.model("tilt-slope", shape=(48, 48), floor=0.3)
    assert stored["result"] == pyverify.ceiling(model, effort="quick").model_dump(mode="json")


def test_a_rerun_computes_only_what_changed(small, finished):
    assert run_campaign(small, finished).computed == []
    small.write_text(small.read_text().replace('"white"', '"white"\nmodel.floor = 2'))
    (finished / "cells" / "tilt-amplitude.json").write_text('{"kind": "ce')
    again = run_campaign(small, finished, jobs=1)
    assert again.computed == ["tilt-amplitude", "white"]
    assert again.results["white"].result.model["floor"] == 2
    (kept,) = finished.glob("superseded/white.*.json")
    assert json.loads(kept.read_text())["result"]["model"]["floor"] == 1


def test_results_of_other_code_are_redone(small, finished, monkeypatch):
    monkeypatch.setattr(run, "code_digest", lambda **_: "newer")
    assert len(run_campaign(small, finished, jobs=1).computed) == 5


def test_a_changed_input_file_is_noticed_and_a_move_is_not(tmp_path):
    home = tmp_path / "first"
    home.mkdir()
    (home / "c.toml").write_text('[[cell]]\nnoise = "mine.toml"\ntemplates = ["dot.npy"]')
    (home / "mine.toml").write_text("floor = 1")
    np.save(home / "dot.npy", np.outer([1, 2, 1], [1, 2, 1]))

    def sigma():
        result = run_campaign(home / "c.toml", home / "out")
        return result.computed, result.results["mine"].result.sigma_mf

    assert sigma() == (["mine"], pytest.approx(1 / 6))
    home = home.rename(tmp_path / "second")
    assert sigma() == ([], pytest.approx(1 / 6))
    (home / "mine.toml").write_text("floor = 3")
    assert sigma() == (["mine"], pytest.approx(3 / 6))
    np.save(home / "dot.npy", np.outer([2, 4, 2], [1, 2, 1]))
    assert sigma() == (["mine"], pytest.approx(3 / 12))
    assert str(tmp_path) not in (home / "out" / "campaign.json").read_text()


def test_a_failed_cell_does_not_stop_the_rest(command, small, tmp_path, monkeypatch):
    real = CeilingTask.run
    arguments = "campaign", "run", small, "--out", tmp_path / "out", "--jobs", 1
    with monkeypatch.context() as patch:
        patch.setattr(CeilingTask, "run", lambda t, d: 1 / 0 if t.noise == "white" else real(t, d))
        outcome = command(*arguments)
    assert (outcome.status, "ZeroDivisionError" in outcome.out) == (1, True)
    assert len(list((tmp_path / "out" / "cells").iterdir())) == 4
    assert command(*arguments, "--json").json["computed"] == ["white"]


@pytest.mark.parametrize("name", ["thesis.tex", "report.html", "campaign.json", ".7.notes.json"])
def test_a_folder_with_other_files_is_left_as_it_is(command, small, tmp_path, name):
    (out := tmp_path / "out").mkdir()
    (out / name).write_text("[1]")
    outcome = command("campaign", "run", small, "--out", out)
    assert (outcome.status, "holds other files" in outcome.err) == (2, True)
    assert {path.name: path.read_text() for path in out.iterdir()} == {name: "[1]"}


def test_a_file_or_another_campaigns_folder_is_refused(command, small, finished, contents):
    before, other = contents(finished), shutil.copy(small, small.with_name("other.toml"))
    assert "the campaign 'small'" in command("campaign", "run", other, "--out", finished).err
    assert command("campaign", "run", small, "--out", other).status == 2
    assert contents(finished) == before


def test_a_second_run_is_refused_while_the_first_holds_the_folder(command, small, finished):
    with Folder(finished).claimed("small"):
        outcome = command("campaign", "run", small, "--out", finished)
    assert (outcome.status, "another run" in outcome.err) == (2, True)


def test_a_rerun_clears_half_written_files_and_stale_figures_but_keeps_the_users(small, finished):
    (finished / "cells" / ".4242.white.json").write_text("{")
    (finished / "notes.txt").write_text("mine")
    (finished / "figures" / "mine.png").write_text("mine")
    run_campaign(small, finished)
    assert [path.name for path in finished.glob("figures/*.p*")] == ["mine.png"]
    assert not (finished / "cells" / ".4242.white.json").exists()
    assert (finished / "notes.txt").read_text() == "mine"


def test_the_ladder_is_put_beside_an_exact_value(monkeypatch):
    few = [Split(*np.split(np.arange(1536), [768, 1024]))]
    monkeypatch.setattr(ModelSample, "splits", lambda *arguments: few)
    fields = {"noise": "tilt", "model": {"shape": [32, 32]}, "templates": ["extended"]}
    task = CeilingTask(**fields, ladder=True, rungs=["reweight"], effort="quick")
    cell = task.run().cells[0]
    rung = cell.rungs["reweight"]
    assert cell.exact
    assert 1 + 2 * rung.error < rung.value < cell.upper.value + 4 * rung.error
