"""`pyverify prove` passes on the real sources, and each of its steps catches a planted fault."""

import json
import shutil

import pytest

from pyverify.proofs import verification
from pyverify.proofs.theorems import theorems
from pyverify.proofs.toolchain import find_toolchain, lean_folder, workspace
from pyverify.proofs.verification import ProofCheck, check_project, proof_summary


@pytest.fixture(scope="module")
def toolchain():
    return find_toolchain()


@pytest.fixture
def project(toolchain, tmp_path):
    """A private copy of the built project."""
    with workspace(toolchain) as folder:
        assert (
            toolchain.lake(folder, "build", "PyVerify", "checker", "Audit.Broken").returncode == 0
        )
        return shutil.copytree(folder, tmp_path / "lean")


def plant(project, source, imports="PyVerify.Basic.Order"):
    (project / "PyVerify" / "Planted.lean").write_text(
        f"import {imports}\n{source}\n", encoding="utf-8"
    )
    edit(
        project / "PyVerify.lean",
        "import PyVerify.Ref",
        "import PyVerify.Planted\nimport PyVerify.Ref",
    )


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


@pytest.mark.slow
def test_everything_is_proved(command):
    check = ProofCheck.model_validate(command("prove", "--json").json)
    assert check.passed
    assert check.theorems == theorems()
    broken = {copy.name for copy in check.broken_copies}
    assert broken == {path.stem for path in (lean_folder() / "Broken").glob("*.lean")}
    assert broken > {"ProvenanceWithoutInvariance", "StamReversed", "RungWithoutFactorOfTwo"}
    assert len(broken) >= 6
    shown = str(proof_summary(check))
    assert all(theorem.name in shown for theorem in check.theorems)
    assert "The ceiling is at least one" in shown


def test_lean_itself_rejects_a_broken_copy(toolchain, project):
    """The audit runs them all inside Lean. These two also go through the program."""
    for path in (project / "Broken" / name for name in ("FalseScore.lean", "StamReversed.lean")):
        expected = path.read_text(encoding="utf-8").partition("Rejected with: ")[2].splitlines()[0]
        answer = toolchain.lake(project, "env", "lean", str(path))
        assert answer.returncode == 1
        assert expected in answer.stdout


def test_an_unfinished_proof_fails_the_command(command, monkeypatch, toolchain, project):
    plant(project, "/-- Unfinished. -/\ntheorem unfinished : 1 = 2 := sorry")
    monkeypatch.setattr(verification, "prove", lambda: check_project(toolchain, project))
    outcome = command("prove", "--json")
    assert outcome.status == 1
    assert "sorry" in outcome.err
    result = json.loads(outcome.out)
    assert (result["passed"], result["failure"]["step"], result["theorems"]) == (False, "build", [])


def test_the_audit_names_each_fault_in_the_library(toolchain, project):
    plant(
        project,
        "axiom wish : 1 = 2\n"
        "/-- From an axiom. -/\ntheorem granted : 2 = 1 := wish.symm\n"
        "/-- From compiled code. -/\ntheorem compiled : 2 + 2 = 4 := by native_decide\n"
        "def other (n : Nat) := n + 1\n"
        "@[implemented_by other] def swapped (n : Nat) := n\n"
        '@[extern "foreign"] def foreign (n : Nat) := n\n'
        "theorem unexplained : True := trivial",
    )
    (project / "PyVerify" / "Orphan.lean").write_text("theorem orphan : False := sorry\n")
    failure = check_project(toolchain, project).failure
    assert failure.step == "audit"
    for complaint in (
        "granted rests on the axiom wish",
        "compiled rests on the axiom",
        "swapped has `implemented_by`",
        "foreign has `extern`",
        "unexplained has no docstring",
        "nothing imports PyVerify.Orphan",
    ):
        assert complaint in failure.output


def test_a_bare_lake_build_names_each_fault_in_the_broken_copies(toolchain, project):
    assert toolchain.lake(project, "build").returncode == 0
    broken = project / "Broken"
    edit(broken / "StamReversed.lean", "N.ceiling filter ≤ 1", "1 ≤ N.ceiling filter")
    edit(broken / "RungWithoutFactorOfTwo.lean", "stein N", "stien N")
    edit(broken / "ChainsAsLowerBound.lean", "S.product ≤", "0 ≤")
    edit(broken / "LinearHidesSign.lean", "linear_shows_sign", "no_such_theorem")
    answer = toolchain.lake(project, "build")
    assert answer.returncode == 1
    for complaint in (
        "StamReversed.lean: Lean accepts it",
        "RungWithoutFactorOfTwo.lean: it should fail once",
        "chains_give_no_lower_bound does not refute its statement",
        "no_such_theorem is not a theorem",
    ):
        assert complaint in answer.stdout


@pytest.mark.slow
def test_leanchecker_catches_a_proof_that_the_kernel_never_saw(toolchain, project):
    plant(
        project,
        "open Lean Elab Tactic in\n"
        'elab "unchecked" : tactic => do (← getMainGoal).assign (mkConst ``True.intro)\n'
        "set_option debug.skipKernelTC true in\n"
        "/-- False. -/\ntheorem unsound : False := by unchecked",
        imports="Lean",
    )
    failure = check_project(toolchain, project).failure
    assert failure.step == "leanchecker"
    assert "unsound" in failure.output


def test_a_theorem_in_a_comment_is_not_listed_as_proved(toolchain, project):
    plant(project, "/-\n/-- False. -/\ntheorem ghost : False := sorry\n-/")
    failure = check_project(toolchain, project).failure
    assert failure.step == "listing"
    assert "ghost" in failure.output
