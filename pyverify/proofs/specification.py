"""Asking Lean's executable specification about an instrument.

It says what has a signal and which tests the types depend on, so the rules are not written a third
time here. The real-time kernels are tested against it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pyverify.core.errors import CheckFailedError
from pyverify.core.types import Booleans, Floats
from pyverify.proofs.instrument import Instrument
from pyverify.proofs.toolchain import checker_program, run


@dataclass(frozen=True)
class Tests:
    """What the types depend on, beyond a signal. Powers, ridges and variances are in steps.

    A *view* is a set of sensors: first those that some frame has, and then those of each frame
    that lacks some of them.

    Attributes:
        kept: The columns that are neither zero nor calibration noise.
        floor: The power under which calibration noise hides each coefficient in a combination.
        weights: Each sensor's weight in the information matrix, as (view, sensor).
        clear: Whether a column is more than calibration noise in all the later views.
        ridges: (test, coefficient).
        allowed: The largest variance that passes, in the same shape. It is infinite if untested.
    """

    kept: Booleans
    floor: Floats
    weights: Floats
    clear: Booleans
    ridges: Floats
    allowed: Floats


@dataclass(frozen=True)
class Specified:
    """What the specification says of each coefficient.

    Attributes:
        masked: A mask leaves it out.
        blind: It is in use, and its column is zero.
        silent: It is in use, and under the threshold in some frame.
        signal: It is in use, responds in every frame, and is more than calibration noise.
        tests: None unless they were asked for.
    """

    masked: Booleans
    blind: Booleans
    silent: Booleans
    signal: Booleans
    tests: Tests | None


@dataclass(frozen=True)
class SpecifiedResponses:
    """What the specification says of one instrument's first frame, for each coefficient.

    Attributes:
        responds: The early exit's verdict: whether the response reaches the threshold.
        squared: The exact full sum r².
    """

    responds: Booleans
    squared: tuple[Fraction, ...]


def specified(instrument: Instrument, *, tests: bool) -> Specified:
    """Run the specification on one instrument."""
    rows: defaultdict[str, list[Floats]] = defaultdict(list)
    for word, *numbers in _ask("tests" if tests else "signals", [instrument]):
        mantissas, exponents = np.array(numbers, dtype=np.int64).reshape(-1, 2).T
        with np.errstate(over="ignore", under="ignore"):
            rows[word].append(np.ldexp(mantissas.astype(float), exponents))
    masked, blind, silent, signal = (
        rows[w][0] > 0 for w in ("masked", "blind", "silent", "signal")
    )
    if not tests:
        return Specified(masked, blind, silent, signal, None)
    allowed = np.array(rows["allowed"])
    found = Tests(
        kept=rows["kept"][0] > 0,
        floor=rows["floor"][0],
        weights=np.array(rows["weight"]),
        clear=np.all([np.ones(masked.size), *rows["clear"]], axis=0),
        ridges=np.array(rows["ridge"]),
        allowed=np.where(allowed < 0, np.inf, allowed),
    )
    return Specified(masked, blind, silent, signal, found)


def specified_responses(instruments: Sequence[Instrument]) -> list[SpecifiedResponses]:
    """Run the early exit on a batch, in one process. It is meant for small instruments."""
    rows = iter(_ask("responses", instruments))
    return [_collect(list(islice(rows, len(instrument.step)))) for instrument in instruments]


def _ask(question: str, instruments: Sequence[Instrument]) -> list[list[str]]:
    names = [str(number) for number in range(len(instruments))]
    with TemporaryDirectory() as scratch:
        for name, instrument in zip(names, instruments, strict=True):
            instrument.write(Path(scratch, name))
        answer = run([checker_program(), question, *names], folder=Path(scratch))
    if answer.returncode:
        raise CheckFailedError(f"the specification did not run: {answer.stderr.strip()}")
    return [row.split() for row in answer.stdout.splitlines()]


def _collect(rows: list[list[str]]) -> SpecifiedResponses:
    return SpecifiedResponses(
        responds=np.array([verdict == "true" for verdict, _, _ in rows]),
        squared=tuple(Fraction(int(top, 16), int(bottom, 16)) for _, top, bottom in rows),
    )
