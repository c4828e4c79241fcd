"""Every headline theorem has a property, and every property names a theorem that Lean has."""

import inspect
from importlib import import_module
from pathlib import Path

from properties.theorems import mirrors
from pyverify.proofs.theorems import theorems

_NOT_PROPERTIES = {"test_mirrors", "test_mutants"}


def mirrored():
    """The theorems that each property names."""
    found = {}
    for stem in {path.stem for path in Path(__file__).parent.glob("test_*.py")} - _NOT_PROPERTIES:
        module = import_module(f"properties.{stem}")
        for owner in (module, *(c for name, c in vars(module).items() if name.startswith("Test"))):
            for name, test in inspect.getmembers(owner, inspect.isfunction):
                if name.startswith("test"):
                    found[f"{stem}::{name}"] = getattr(test, "theorems", ())
    return found


def gaps(properties):
    proved = {theorem.name: theorem for theorem in theorems()}
    named = {name for names in properties.values() for name in names}
    return [
        *(f"{test} names no theorem" for test, names in properties.items() if not names),
        *(f"Lean has no theorem {name}" for name in sorted(named - proved.keys())),
        *(f"{n} has no property" for n in sorted(proved.keys() - named) if proved[n].headline),
    ]


def test_theorems_and_properties_cover_each_other():
    assert gaps(mirrored()) == []


def test_each_kind_of_gap_is_reported():
    names = [theorem.name for theorem in theorems() if theorem.name != "cramer_rao"]
    properties = {"wide": mirrors(*names, "fermat")(lambda: None).theorems, "bare": ()}
    assert gaps(properties) == [
        "bare names no theorem",
        "Lean has no theorem fermat",
        "cramer_rao has no property",
    ]
