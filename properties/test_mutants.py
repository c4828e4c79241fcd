"""The mutants stay in step with the code, and their runner tells a catch from a void run."""

from dataclasses import replace

import pytest

from properties.mutants import __main__ as runner
from properties.mutants.faults import MUTANTS
from properties.mutants.planting import CHECKOUT, MutationError, copy_project, first_failure


@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.name)
def test_every_mutant_still_applies(mutant):
    assert mutant.old != mutant.new
    compile(mutant.source(CHECKOUT), mutant.module, "exec")


def test_a_mutant_whose_text_is_gone_voids_the_run(monkeypatch, capsys):
    monkeypatch.setattr(runner, "MUTANTS", [replace(MUTANTS[0], old="text that is not there")])
    assert runner.main([]) == 2
    assert "no longer applies" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("outcomes", "status"), [([None, "test_law"], 0), ([None, None], 1), (["test_law"], 2)]
)
def test_only_a_clean_copy_and_a_caught_fault_pass(monkeypatch, outcomes, status):
    answers = iter(outcomes)
    monkeypatch.setattr(runner, "first_failure", lambda project, files: next(answers))
    assert runner.main([MUTANTS[0].name]) == status


def test_a_fault_goes_into_the_copy_and_a_crash_is_no_catch(tmp_path):
    mutant = next(mutant for mutant in MUTANTS if mutant.law.startswith("envelope"))
    original = CHECKOUT / "pyverify" / mutant.module
    before = original.read_bytes()
    copy_project(CHECKOUT, tmp_path, replace(mutant, new=".misspelt())"))
    with pytest.raises(MutationError, match=r"(?s)crashed.*misspelt"):
        first_failure(tmp_path, [mutant.test])
    assert original.read_bytes() == before
