"""The theorems in plain English, read from the Lean docstrings without a toolchain.

A headline theorem is one whose docstring opens with a title in bold. `pyverify prove` fails unless
Lean confirms every name that is found here.
"""

import re
from pathlib import Path

from pyverify.core.package import carried_folder
from pyverify.core.record import Value

_THEOREM = re.compile(
    r"^/--\s+(?:\*\*(?P<title>[^*]+?)\.\*\*)?(?P<statement>(?:(?!-/).)*)-/\s+"
    r"theorem (?P<name>\S+)",
    re.MULTILINE | re.DOTALL,
)


class Theorem(Value):
    """One proved statement.

    Attributes:
        name: Its name in Lean, as its file writes it.
        title: A few words for a headline theorem, and None for the others.
        statement: What it says, in plain English.
        headline: Whether it is a main result, rather than a step, a model or a refutation.
        module: The Lean module that holds it, such as `PyVerify.Information.Ceiling`.
    """

    name: str
    title: str | None
    statement: str
    headline: bool
    module: str


def theorems(project: Path | None = None) -> tuple[Theorem, ...]:
    """Every documented theorem of the modules that `PyVerify.lean` imports, in its order."""
    project = project or carried_folder("lean")
    root = (project / "PyVerify.lean").read_text(encoding="utf-8")
    return tuple(
        Theorem(
            name=found["name"],
            title=found["title"] and " ".join(found["title"].split()),
            statement=" ".join(found["statement"].split()),
            headline=found["title"] is not None,
            module=module,
        )
        for module in re.findall(r"^import (PyVerify\.\S+)", root, re.MULTILINE)
        for found in _THEOREM.finditer(
            project.joinpath(*module.split(".")).with_suffix(".lean").read_text(encoding="utf-8")
        )
    )
