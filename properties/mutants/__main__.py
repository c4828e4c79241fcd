"""`python -m properties.mutants [WORD...]` plants every fault, or those whose name has a WORD.

The exit status is 0 if the properties catch them all, 1 if one survives, and 2 if the run is void.
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from properties.mutants.faults import MUTANTS
from properties.mutants.planting import CHECKOUT, MutationError, copy_project, first_failure
from pyverify.core.threads import thread_map


def catcher(clean, mutant):
    with TemporaryDirectory() as scratch:
        copy_project(clean, Path(scratch), mutant)
        return first_failure(Path(scratch), [mutant.test])


def survivors(mutants):
    for mutant in mutants:
        mutant.source(CHECKOUT)
    with TemporaryDirectory() as scratch:
        clean = Path(scratch)
        copy_project(CHECKOUT, clean)
        if failure := first_failure(clean, sorted({mutant.test for mutant in mutants})):
            raise MutationError(f"{failure} fails with no fault planted")
        print("The copy passes with no fault planted.", flush=True)
        alive = []
        for mutant, law in zip(mutants, thread_map(partial(catcher, clean), mutants), strict=True):
            print(
                f"{'caught' if law else 'SURVIVED':9}{mutant.name:48}{mutant.theorem or ''}",
                flush=True,
            )
            if law is None:
                alive.append(mutant)
        return alive


def main(words):
    mutants = [m for m in MUTANTS if not words or any(word in m.name for word in words)]
    try:
        if not mutants:
            raise MutationError(f"no mutant's name has any of {words}")
        alive = survivors(mutants)
    except MutationError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"The properties caught {len(mutants) - len(alive)} of {len(mutants)} faults.")
    return 1 if alive else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
