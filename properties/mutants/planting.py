"""Planting one fault in a copy of the project, and asking the properties about that copy."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

CHECKOUT = Path(__file__).parents[2]
_FOLDERS = ("pyverify", "properties", "benchmarks", "lean")


class MutationError(Exception):
    """The run says nothing about whether the properties catch a fault."""


@dataclass(frozen=True)
class Mutant:
    """One fault.

    Attributes:
        name: What went wrong, in a few words.
        module: The file that holds it, under `pyverify/`.
        old, new: The text that it replaces, which must occur once, and the replacement.
        law: The property that must catch it, as `subject::law` for `test_subject.py::test_law`.
        theorem: The theorem that it makes false of the code, which that property mirrors.
    """

    name: str
    module: str
    old: str
    new: str
    law: str
    theorem: str | None = None

    @property
    def test(self):
        """The property as pytest names it."""
        return "properties/test_{}.py::test_{}".format(*self.law.split("::"))

    def source(self, project):
        """The module's text with the fault in it."""
        path = project / "pyverify" / self.module
        text = path.read_text(encoding="utf-8") if path.is_file() else ""
        if (count := text.count(self.old)) != 1:
            raise MutationError(
                f"the mutant `{self.name}` no longer applies: pyverify/{self.module} holds "
                f"`{self.old}` {count} times. Update properties/mutants/faults.py."
            )
        return text.replace(self.old, self.new)


def copy_project(source, target, mutant=None):
    """Copy what the properties need. File times are kept, so compiled kernels stay valid."""
    for folder in _FOLDERS:
        shutil.copytree(source / folder, target / folder, ignore=shutil.ignore_patterns(".lake"))
    shutil.copy2(source / "pyproject.toml", target)
    if mutant is not None:
        (target / "pyverify" / mutant.module).write_text(mutant.source(source), encoding="utf-8")


def first_failure(project, tests):
    """The name of the first of those properties that fails in that copy, or None."""
    report = project / "report.xml"
    options = ["--exitfirst", "--quiet", "--hypothesis-profile=mutants", f"--junitxml={report}"]
    # `python -m` puts the copy ahead of the installed package.
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *tests],
        cwd=project,
        capture_output=True,
        text=True,
    )
    if run.returncode == 0:
        return None
    failed = ElementTree.parse(report).find(".//testcase[failure]") if report.exists() else None
    if failed is None:
        raise MutationError(f"the properties did not run:\n{run.stdout}{run.stderr}")
    message = failed.find("failure").get("message")
    if not message.startswith(("assert", "AssertionError")):
        raise MutationError(f"{failed.get('name')} crashed, and so judged no number:\n{message}")
    return failed.get("name")
