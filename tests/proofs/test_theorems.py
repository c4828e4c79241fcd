"""The list of theorems, which needs no toolchain."""

import re
from pathlib import Path

from pyverify.proofs.theorems import theorems


def test_reads_titles_and_statements_from_docstrings(tmp_path):
    (tmp_path / "PyVerify").mkdir()
    (tmp_path / "PyVerify.lean").write_text("import PyVerify.Small\n")
    (tmp_path / "PyVerify" / "Small.lean").write_text(
        "/-- A definition. -/\ndef one := 1\n\n"
        "/-- **Main\nresult.** One is\none. -/\ntheorem main : one = 1 := rfl\n\n"
        "/-- A step with a * b. -/\ntheorem Small.step (n : Nat) : n = n := rfl\n"
    )
    found = [(item.name, item.title, item.statement, item.headline) for item in theorems(tmp_path)]
    assert found == [
        ("main", "Main result", "One is one.", True),
        ("Small.step", None, "A step with a * b.", False),
    ]


def test_names_are_unique():
    names = [theorem.name for theorem in theorems()]
    assert len(set(names)) == len(names) > 0


def test_the_manual_names_every_headline_theorem_and_no_other_name():
    page = (Path(__file__).parents[2] / "docs" / "proofs.md").read_text(encoding="utf-8")
    proved = page.partition("## What is proved")[2].partition("## What is assumed")[0]
    named = set(re.findall(r"`([a-z]+(?:_[a-z]+)+|stein)`", proved))
    assert {theorem.name for theorem in theorems() if theorem.headline} <= named
    assert named <= {theorem.name for theorem in theorems()}
