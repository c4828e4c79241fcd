"""The link from a property to the Lean theorems that it mirrors."""

import inspect
from functools import cache
from importlib import import_module
from pathlib import Path

_NOT_PROPERTIES = {"test_mirrors", "test_mutants"}


def mirrors(*names):
    """Record on a test, as `theorems`, the Lean theorems that it states about the code."""

    def record(test):
        test.theorems = (*getattr(test, "theorems", ()), *names)
        return test

    return record


@cache
def mirrored():
    """The theorems that each property names, by `subject::law` for `test_subject.py::test_law`."""
    found = {}
    for stem in {path.stem for path in Path(__file__).parent.glob("test_*.py")} - _NOT_PROPERTIES:
        for name, test in inspect.getmembers(
            import_module(f"properties.{stem}"), inspect.isfunction
        ):
            if name.startswith("test_"):
                found[f"{stem[5:]}::{name[5:]}"] = getattr(test, "theorems", ())
    return found
