"""Every headline theorem has a mutant, which a property that mirrors the theorem must catch."""

from dataclasses import replace

from properties.mutants.faults import MUTANTS
from properties.theorems import mirrored
from pyverify.proofs.theorems import theorems


def gaps(properties, mutants):
    proved = {theorem.name: theorem for theorem in theorems()}
    named = {name for names in properties.values() for name in names}
    broken = {mutant.theorem for mutant in mutants}
    return [
        *(f"Lean has no theorem {name}" for name in sorted(named - proved.keys())),
        *(f"{n} has no mutant" for n in sorted(proved.keys() - broken) if proved[n].headline),
        *(f"there is no property {m.law}" for m in mutants if m.law not in properties),
        *(
            f"{m.law} does not mirror {m.theorem}"
            for m in mutants
            if m.theorem and m.theorem not in properties.get(m.law, [m.theorem])
        ),
    ]


def test_theorems_properties_and_mutants_cover_each_other():
    assert gaps(mirrored(), MUTANTS) == []


def test_each_kind_of_gap_is_reported():
    mutants = [mutant for mutant in MUTANTS if mutant.theorem != "cramer_rao"]
    mutants += [replace(MUTANTS[0], law=law, theorem="stein") for law in ("absent", "unrelated")]
    assert gaps(mirrored() | {"unrelated": ("fermat",)}, mutants) == [
        "Lean has no theorem fermat",
        "cramer_rao has no mutant",
        "there is no property absent",
        "unrelated does not mirror stein",
    ]
