"""The audit passes a sound folder, and fails each kind of fault for its own reason."""

import json
from types import SimpleNamespace

import pytest

from pyverify.campaign import audit
from pyverify.campaign.audit import audit_campaign
from pyverify.campaign.run import report_campaign, run_campaign
from pyverify.core.record import checksum
from pyverify.proofs.theorems import theorems

pytestmark = pytest.mark.usefixtures("battery", "no_figures")


def first_failure(folder):
    checks = audit_campaign(folder, recompute=5).checks
    return next((check.name for check in checks if not check.passed), None)


def forge(folder, change):
    """Edit a result as a careful person would: with a new checksum, and a table to match."""
    path = folder / "cells" / "tilt-amplitude.json"
    content = json.loads(path.read_text())
    del content["checksum"]
    change(content, content["result"]["cells"][0])
    path.write_text(json.dumps(content | {"checksum": checksum(content)}))
    report_campaign(folder)


def shift(cell, by):
    cell["lower"]["value"] = cell["upper"]["value"] = cell["lower"]["value"] + by


def test_a_sound_folder_is_certified_and_its_theorems_are_named(command, finished, battery):
    certificate = command("campaign", "audit", finished, "--json").json
    assert certificate == json.loads((finished / "certificate.json").read_text())
    assert (certificate["passed"], len(certificate["cells"])) == (True, 5)
    names = {theorem["name"] for theorem in certificate["theorems"]}
    assert "well_inferable_bound" in names
    assert "two_chain_bound" not in names
    assert "Certified" in command("campaign", "audit", finished).out
    assert battery.calls == 1


def test_a_default_that_is_a_whole_number_does_not_spoil_the_table(tmp_path):
    path = tmp_path / "c.toml"
    path.write_text('[[cell]]\nkind = "codec"\ncodec = "opus"\nbitrate = 6000\nseconds = 2')
    run_campaign(path, tmp_path / "out", jobs=1)
    assert {x.name: x.passed for x in audit_campaign(tmp_path / "out").checks}["table"]


def test_every_theorem_that_a_certificate_can_name_exists():
    names = set().union(*audit._THEOREMS.values())
    assert names <= {theorem.name for theorem in theorems()}


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("cells/white.json", None, "white.json is missing"),
        ("cells/white.json", lambda text: text.replace("1.0", "1.1", 1), "was edited"),
        ("cells/white.json", lambda text: text[:200], "cannot be read"),
        ("campaign.json", lambda text: text.replace("white", "red"), "was edited"),
        ("table.csv", lambda text: text.replace("1.0", "2.0", 1), "does not match"),
    ],
)
def test_an_edited_or_missing_file_fails(command, finished, name, damage, cause):
    path = finished / name
    path.write_text(damage(path.read_text())) if damage else path.unlink()
    outcome = command("campaign", "audit", finished)
    assert (outcome.status, cause in outcome.err) == (1, True), outcome.err


def test_one_cells_result_cannot_stand_for_anothers(finished):
    cells = finished / "cells"
    (cells / "white.json").write_bytes((cells / "tilt-amplitude.json").read_bytes())
    assert first_failure(finished) == "cells"


@pytest.mark.parametrize(
    ("change", "failure"),
    [
        (lambda stored, cell: None, None),
        (lambda stored, cell: shift(cell, -1e-4), "recomputation"),
        (lambda stored, cell: cell.update(one_source=1.1), "recomputation"),
        (lambda stored, cell: shift(cell, -0.5), "N6"),
        (lambda stored, cell: cell.update(rungs={"conv": {"value": 2, "error": 0.1}}), "N6"),
        (lambda stored, cell: stored.update(code="older"), "code"),
    ],
)
def test_a_new_checksum_does_not_hide_an_edit(finished, change, failure):
    forge(finished, change)
    assert first_failure(finished) == failure


@pytest.mark.parametrize(("errors", "failure"), [(1, None), (30, "recomputation")])
def test_another_machine_must_agree_within_the_errors(finished, errors, failure):
    def change(stored, cell):
        stored["processor"] = "another"
        shift(cell, -errors * cell["lower"]["error"])

    forge(finished, change)
    assert first_failure(finished) == failure


def test_the_battery_must_pass_with_this_code(finished, battery, monkeypatch):
    battery.passes = False
    assert first_failure(finished) == "battery"
    battery.passes = True
    assert audit_campaign(finished).passed
    battery.passes, real = False, audit.code_digest
    monkeypatch.setattr(audit, "code_digest", lambda **k: "new battery" if k else real())
    assert first_failure(finished) == "battery"


def test_a_certificate_does_not_outlive_a_change(small, finished):
    audit_campaign(finished)
    run_campaign(small, finished)
    assert (finished / "certificate.json").exists()
    run_campaign(small, finished, seed=1, jobs=1)
    assert not (finished / "certificate.json").exists()


def test_a_folder_that_is_no_campaigns_is_bad_input(command, tmp_path):
    assert command("campaign", "audit", tmp_path).status == 2
    assert not list(tmp_path.iterdir())


def test_an_impossible_verdict_fails():
    def stored(verdict):
        return SimpleNamespace(result=SimpleNamespace(kind="certification", verdict=verdict))

    assert audit._verdicts({"a": stored("beyond-linear")})[0].passed
    assert not audit._verdicts({"a": stored("shrinkage"), "b": stored("impossible")})[0].passed
