"""Proposing the claims of a certificate. Nothing here is trusted: Lean checks each of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from pyverify.core.errors import InputError, unknown_name
from pyverify.core.types import Floats
from pyverify.observability.kernels import ROUNDING_BAND
from pyverify.proofs.instrument import Instrument, line, pairs
from pyverify.proofs.specification import specified
from pyverify.proofs.variances import ORDINARY, Bracket, Whitened, witness
from pyverify.proofs.witnesses import exact_witnesses

TYPES = ("no-signal", "confounded", "unverified", "measured")
MOST_TYPED = 1024
"""With n coefficients, each set of sensors needs n² numbers. They may add up to this squared."""
_MOST_PRODUCTS = 1_000_000_000
_MOST_DENSE = 10_000_000
_ERROR_DIGITS = 30


@dataclass
class Claims:
    """The lines of `claims.txt`, and what they leave out.

    Attributes:
        unproved_combinations: How many of the hinted combinations have no claim.
        omissions: A sentence for each other thing that has none.
    """

    lines: list[str] = field(default_factory=list)
    unproved_combinations: int = 0
    omissions: list[str] = field(default_factory=list)


def propose(instrument: Instrument, hints: ArrayLike, types: Sequence[str] | None) -> Claims:
    """The claims about each coefficient, and about the hinted combinations.

    `types` are claimed as they are, even if Lean will reject them, unless rounding could decide.
    Without them, each coefficient gets the type that the specification gives it.
    """
    _check_types(types, instrument.step.size)
    exact, unproved = exact_witnesses(instrument, hints)
    grounds, claims, close = _Grounds(instrument), Claims(), []
    found = grounds.specified
    for j in range(instrument.step.size):
        provable = grounds.provable(j)
        claimed = next(reversed(provable), None) if types is None else types[j]
        if claimed not in provable and (grounds.analysed or "no-signal" in (claimed, *provable)):
            if claimed is None or grounds.within_rounding(j, claimed):
                close.append(j)
                if types is not None:
                    continue
            else:
                provable[claimed] = []
        facts = ("masked", found.masked), ("blind", found.blind), ("silent", found.silent)
        claims.lines += [
            line(w, [j]) for w, holds in (*facts, ("responds", found.signal)) if holds[j]
        ]
        if claimed is not None and claimed in provable:
            claims.lines.append(line(claimed, chain([j], *map(witness, provable[claimed]))))
    claims.lines += grounds.error_bars()
    claims.lines += [line("unseen", chain.from_iterable(weights.items())) for weights in exact]
    if unproved:
        vectors = np.atleast_2d(np.asarray(hints, dtype=float))
        faint = [line("faint", witness(vector)) for vector in grounds.faint(vectors)]
        claims.lines += faint
        claims.unproved_combinations = min(unproved, len(vectors) - len(faint))
    if close:
        claims.omissions.append(
            f"The certificate gives no type to {len(close)} coefficient{'s' * (len(close) != 1)} "
            f"that rounding could decide either way: {listed(close)}."
        )
    if not grounds.analysed and found.signal.any():
        claims.omissions.append(
            "The certificate says which coefficients have a signal, but not which of those are "
            f"measured or confounded, and has no error bars: {grounds.obstacle}."
        )
    return claims


def listed(indices: Sequence[int], most: int = 20) -> str:
    """The first few of these numbers."""
    shown = ", ".join(map(str, indices[:most]))
    return f"{shown}, ..." if len(indices) > most else shown


def _check_types(types: Sequence[str] | None, count: int) -> None:
    if types is not None and len(types) != count:
        raise InputError(f"there are {len(types)} types, for {count} coefficients")
    for name in set(() if types is None else types) - set(TYPES):
        raise unknown_name("type", name, TYPES)


class _Grounds:
    """What the specification says of an instrument, and the witnesses for its tests.

    Attributes:
        obstacle: Why no witness is sought, or None.
    """

    def __init__(self, instrument: Instrument) -> None:
        self._instrument = instrument
        self.obstacle = _obstacle(instrument)
        self.specified = specified(instrument, tests=self.obstacle is None)
        self._brackets: list[list[Bracket]] = []
        if (tests := self.specified.tests) is None:
            return
        powers = tests.weights @ instrument.typed.power(2) * instrument.step**2
        if not (powers.max() < ORDINARY**2 and tests.ridges.min() > ORDINARY**-2):
            self.obstacle = "its responses span more than floating point can search"
            return
        for weights in tests.weights[::-1]:
            self._reference = Whitened(instrument, weights, tests.kept)
            self._brackets.insert(0, [self._reference.bracket(ridge) for ridge in tests.ridges])

    @property
    def analysed(self) -> bool:
        """Whether there are witnesses."""
        return self.obstacle is None

    def provable(self, j: int, band: float = 0.0) -> dict[str, list[Floats]]:
        """The types that Lean will accept, with their witnesses. The strongest is last.

        With a `band`, they are the types that a variance within that band of its bounds would give.
        """
        tests = self.specified.tests
        if not self.specified.signal[j]:
            return {"no-signal": []}
        if tests is None or not self.analysed:
            return {}
        lower = np.array([[test.lower[j] for test in view] for view in self._brackets])
        upper = np.array([[test.upper[j] for test in view] for view in self._brackets])
        if band:
            lower, upper = upper * (1 + band), lower * (1 - band)
        fails = lower[0] > tests.allowed[:, j]
        passes = np.asarray((upper < tests.allowed[:, j]).all(axis=1))
        above = [test.above[:, j] for view in self._brackets for test in view]
        found = {}
        if fails.any():
            found["confounded"] = [self._brackets[0][fails.argmax()].below[:, j]]
        if passes[0] and len(passes) > 1:
            found["unverified"] = above[: len(fails)]
        if passes.all() and tests.clear[j]:
            found["measured"] = above
        return found

    def within_rounding(self, j: int, claimed: str) -> bool:
        """Whether a change within the rounding band would give the coefficient this type."""

        def allows(grounds: _Grounds) -> bool:
            if grounds.analysed:
                return claimed in grounds.provable(j, ROUNDING_BAND)
            return bool(grounds.specified.signal[j]) != (claimed == "no-signal")

        return allows(self) or any(map(allows, self._neighbours))

    @cached_property
    def _neighbours(self) -> list[_Grounds]:
        return [_Grounds(self._instrument.stricter(1 + s * ROUNDING_BAND)) for s in (-1, 1)]

    def error_bars(self) -> Iterator[str]:
        """Bounds on the total error δ√C_jj of each coefficient of a linear instrument's signal."""
        instrument, tests = self._instrument, self.specified.tests
        if tests is None or not self.analysed or instrument.kind != "linear":
            return
        plain = self._brackets[0][0]
        if instrument.threshold < 1:
            plain = self._reference.bracket(np.ones(instrument.step.size))
        fractions, exponents = np.frexp(np.sqrt([plain.lower, plain.upper]) * instrument.step)
        outwards = np.rint(np.ldexp(fractions, _ERROR_DIGITS)) + np.array([[-1], [1]])
        ends = np.ldexp(outwards, exponents - _ERROR_DIGITS)
        for j in np.flatnonzero(self.specified.signal & (ends[0] > 0)).tolist():
            states = [plain.below[:, j], plain.above[:, j]]
            states = states[: 2 - np.array_equal(states[0], states[1])]
            yield line("error", chain([j], pairs(ends[:, j]), *map(witness, states)))

    def faint(self, vectors: Floats) -> list[Floats]:
        """Those of these combinations that stay under the threshold, or the calibration floor."""
        tests, instrument = self.specified.tests, self._instrument
        if tests is None or not self.analysed:
            return []
        peaks = abs(vectors).max(axis=1, keepdims=True)
        vectors = vectors / np.where(peaks > 0, peaks, 1) * tests.kept
        steps = (vectors / instrument.step).T
        needed = np.maximum(
            instrument.threshold**2 * (steps**2).max(axis=0), tests.floor @ steps**2
        )
        return list(vectors[self._reference.response(steps) < needed * (1 - 1e-9)])


def _obstacle(instrument: Instrument) -> str | None:
    typed = instrument.typed
    (sensors, count), reported = typed.shape, np.isfinite(instrument.frames)
    views = len(np.unique([reported.any(axis=0), *reported], axis=0))
    if count > MOST_TYPED:
        return f"that takes at most {MOST_TYPED} coefficients, and there are {count}"
    if count * typed.nnz > _MOST_PRODUCTS or count * sensors > _MOST_DENSE:
        return "the operator is too large"
    if views * count**2 > MOST_TYPED**2 or views * count * typed.nnz > _MOST_PRODUCTS:
        return f"its frames lack too many different sets of sensors ({views - 1})"
    sizes = np.concatenate([instrument.noise, instrument.step, [instrument.threshold]])
    largest = max(abs(x).max(initial=0) for x in (typed.data, instrument.masked.data, sizes))
    if largest > ORDINARY**0.5 or sizes.min() < ORDINARY**-0.5:
        return "its numbers span more than floating point can search"
    return None
