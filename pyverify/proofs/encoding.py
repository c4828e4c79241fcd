"""An instrument as exact integers, in the text that the Lean checker reads.

Every float is m·2^e with whole m and e, so nothing is rounded. The operator is one power of two
times a matrix of integers, and each of those is written as a mantissa and a shift.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pyverify.core.types import Integers
from pyverify.proofs.instrument import Instrument


def dyadic(values: ArrayLike) -> tuple[Integers, Integers]:
    """The mantissas m and exponents e with values = m·2^e. A mantissa is odd, or zero."""
    fraction, exponent = np.frexp(np.asarray(values, dtype=np.float64))
    mantissa = np.ldexp(fraction, 53).astype(np.int64)
    trailing_zeros = np.bitwise_count((mantissa & -mantissa) - 1).astype(np.int64)
    return mantissa >> trailing_zeros, np.where(mantissa == 0, 0, exponent - 53 + trailing_zeros)


def line(word: str, numbers: Iterable[int] = ()) -> str:
    """A word and its integers."""
    return " ".join([word, *map(str, numbers)]) + "\n"


def write_instrument(path: Path, instrument: Instrument) -> None:
    """Write the kind, the threshold and the scale, then a line a sensor and a line a column."""
    operator = instrument.operator
    mantissas, exponents = dyadic(operator.data)
    scale = int(exponents.min()) if operator.nnz else 0
    present = np.isfinite(instrument.frame)
    readings = np.where(present, instrument.frame, 0)
    sensors = np.column_stack([*dyadic(instrument.noise), *dyadic(readings)]).tolist()
    steps = np.column_stack(dyadic(instrument.step)).tolist()
    entries = np.column_stack([operator.indices, mantissas, exponents - scale])
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.write(line(instrument.kind))
        file.write(line("threshold", map(int, dyadic(instrument.threshold))))
        file.write(line("scale", [1, scale]))
        for numbers, reports in zip(sensors, present, strict=True):
            file.write(line("sensor", numbers) if reports else line("lost", numbers[:2]))
        for step, column in zip(steps, np.split(entries, operator.indptr[1:-1]), strict=True):
            file.write(line("column", step + column.ravel().tolist()))
