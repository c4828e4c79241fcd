"""Lean's executable specification of a verdict, for the real-time kernels to be tested against."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pyverify.core.errors import CheckFailedError
from pyverify.core.types import Booleans
from pyverify.proofs.encoding import write_instrument
from pyverify.proofs.instrument import Instrument
from pyverify.proofs.toolchain import run
from pyverify.proofs.workspace import checker_program


@dataclass(frozen=True)
class SpecifiedResponses:
    """What the specification says of one instrument, for each coefficient.

    Attributes:
        responds: The early exit's verdict: whether the response reaches the threshold.
        squared: The exact full sum r².
    """

    responds: Booleans
    squared: tuple[Fraction, ...]


def specified_responses(instruments: Sequence[Instrument]) -> list[SpecifiedResponses]:
    """Run the specification on a batch, in one process. It is meant for small instruments."""
    names = [str(number) for number in range(len(instruments))]
    with TemporaryDirectory() as scratch:
        for name, instrument in zip(names, instruments, strict=True):
            write_instrument(Path(scratch, name), instrument)
        answer = run([checker_program(), "responses", *names], folder=Path(scratch))
    if answer.returncode:
        raise CheckFailedError(f"the specification did not run: {answer.stderr.strip()}")
    rows = map(str.split, answer.stdout.splitlines())
    return [_collect(list(islice(rows, len(instrument.step)))) for instrument in instruments]


def _collect(rows: list[list[str]]) -> SpecifiedResponses:
    return SpecifiedResponses(
        responds=np.array([verdict == "true" for verdict, _, _ in rows]),
        squared=tuple(Fraction(int(top, 16), int(bottom, 16)) for _, top, bottom in rows),
    )
