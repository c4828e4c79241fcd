"""Which side of the threshold each response is on, exactly.

Floating point settles a column that is clear of the threshold. The others are summed again in
rational numbers, so that no claim rests on a rounding.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from pyverify.core.types import Booleans
from pyverify.proofs.instrument import Instrument

# A sum of 10⁷ non-negative terms, each good to a few units in the last place, is good to 10⁻⁹.
_CLEAR = 1e-8
# Numbers of this size, or its inverse, neither overflow nor underflow in a term of the sum.
_ORDINARY = 1e20

_rational = np.frompyfunc(Fraction, 1, 1)


def responding(instrument: Instrument) -> Booleans:
    """For each coefficient, whether r² ≥ threshold² in exact arithmetic."""
    present = np.isfinite(instrument.frame)
    verdicts = np.empty(len(instrument.step), dtype=bool)
    for index, step in enumerate(instrument.step):
        sensors, entries = instrument.column(index)
        kept = present[sensors]
        sensors = sensors[kept]
        numbers = (
            entries[kept],
            instrument.noise[sensors],
            instrument.frame[sensors],
            np.array([step, instrument.threshold]),
        )
        ratio = _settled_in_floats(instrument.kind, numbers)
        if ratio is None:
            ratio = _ratio(instrument.kind, *map(_rational, numbers))
        verdicts[index] = ratio >= 1
    return verdicts


def _ratio(kind: str, entries: Any, noise: Any, frame: Any, scalars: Any) -> Any:
    """r²/threshold², in whatever kind of number the arrays hold."""
    step, threshold = scalars
    terms = (step * entries) ** 2
    if kind == "intensity":
        # In this order the subtraction is exact where y is near 3σ, and so loses no digits.
        light = np.maximum(frame - 2 * noise - noise, 0)
        terms = terms * (4 * light + terms)
    return np.sum(terms / noise**2) / threshold**2


def _settled_in_floats(kind: str, numbers: tuple[Any, ...]) -> float | None:
    entries, noise, frame, scalars = numbers
    # A tiny entry or reading may underflow: its term is then far below the margin.
    largest = np.concatenate([np.abs(entries), np.abs(frame), noise, scalars]).max()
    if largest > _ORDINARY or np.concatenate([noise, scalars]).min() < 1 / _ORDINARY:
        return None
    with np.errstate(under="ignore"):
        ratio = float(_ratio(kind, *numbers))
    return ratio if abs(ratio - 1) > _CLEAR else None
