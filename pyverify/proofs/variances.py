"""Witnesses that bound a variance from both sides, found in floating point.

With J the operator in units of the noise and the steps, a ridge D and C = (JᵀJ + D)⁻¹, any v and u
give

    v_j² / (|Jv|² + vᵀDv)  ≤  C_jj  ≤  |Ju|² + rᵀD⁻¹r,    where r = e_j − JᵀJu.

Both ends meet at the column j of C. Lean evaluates them exactly. Here they are evaluated with an
allowance for rounding, so that only what Lean will accept is claimed.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from pyverify.core.types import Booleans, Floats
from pyverify.observability.instrument import best_storage, densified, scaled
from pyverify.proofs.instrument import Instrument, triples

# Squares and products of numbers up to this size, or down to its inverse, stay inside float64.
ORDINARY = 1e60
_SPARE_BITS = 24
_SAFETY = 1e-12
_TIGHT = 1e-6
# A direction with less power than this, against the ridge, is left out of the second upper witness.
_UNSEEN = 1e-9


@dataclass(frozen=True)
class Bracket:
    """Bounds on each variance C_jj, in steps squared, and the states that show them.

    Attributes:
        below, above: The witnesses of `lower` and `upper`, as columns in the coefficients' units.
    """

    lower: Floats
    upper: Floats
    below: Floats
    above: Floats


class Whitened:
    """The matrix J, on sensors with these weights and over the columns that are `kept`."""

    def __init__(self, instrument: Instrument, weights: Floats, kept: Booleans) -> None:
        self._step = instrument.step
        factors = np.sqrt(weights), self._step * kept
        self._matrix = scaled(best_storage(instrument.typed), *factors)
        # Where modes cancel, the rounding of the product follows the terms and not their sum.
        sizes = best_storage(abs(instrument.masked))
        if instrument.modes is not None:
            sizes = best_storage(sizes @ best_storage(abs(instrument.modes)))
        self._rounding = 4 * np.finfo(float).eps * np.sqrt(sum(instrument.masked.shape))
        self._sizes = scaled(sizes, *factors)
        self._triangle = np.asarray(np.linalg.qr(densified(self._matrix), mode="r"))

    def bracket(self, ridge: Floats) -> Bracket:
        """The bounds under this ridge."""
        root = np.linalg.qr(np.vstack([self._triangle, np.diag(np.sqrt(ridge))]), mode="r")
        inverse = linalg.solve_triangular(root, np.eye(len(root)))
        below, columns = self._shortened(inverse @ inverse.T, ridge)
        cost = self.response(columns) + ridge @ columns**2
        lower = np.diag(columns) ** 2 / cost * (1 - _SAFETY)
        above, upper = below, self._error(columns, ridge)
        if (upper > lower * (1 + _TIGHT)).any():
            # A column of C is large along what is unseen. Its rounding there, times a very large
            # JᵀJ, spoils the upper bound, which does not need those directions.
            _, strengths, directions = np.linalg.svd(self._triangle / np.sqrt(ridge), False)
            seen = directions[strengths**2 > _UNSEEN] / np.sqrt(ridge)
            gains = 1 / (1 + strengths[: len(seen)] ** 2)
            other, columns = self._shortened(seen.T * gains @ seen, ridge)
            error = self._error(columns, ridge)
            above, upper = np.where(error < upper, other, above), np.minimum(error, upper)
        return Bracket(lower, upper, below, above)

    def response(self, columns: Floats) -> Floats:
        """At least |Jv|², for each column v in steps."""
        doubt = self._rounding * (self._sizes @ abs(columns))
        return np.asarray(((abs(self._matrix @ columns) + doubt) ** 2).sum(axis=0) * (1 + _SAFETY))

    def _error(self, columns: Floats, ridge: Floats) -> Floats:
        missed = np.eye(len(ridge)) - self._matrix.T @ (self._matrix @ columns)
        doubt = 2 * self._rounding * (self._sizes.T @ (self._sizes @ abs(columns)))
        rest = (1 / ridge) @ (abs(missed) + doubt + self._rounding * np.eye(len(ridge))) ** 2
        return np.asarray(self.response(columns) + rest * (1 + _SAFETY))

    def _shortened(self, columns: Floats, ridge: Floats) -> tuple[Floats, Floats]:
        """The columns with only the digits they need, in the coefficients' units and in steps."""
        diagonal = (self._triangle**2).sum(axis=0) + ridge
        bits = min(60, _SPARE_BITS + int(np.log2((diagonal / ridge).max())))
        scales, units = np.sqrt(diagonal)[:, None], np.outer(self._step, self._step)
        largest = (abs(columns) * scales).max(axis=0)
        places = np.frexp(largest / scales * units)[1] - bits
        states = np.ldexp(np.rint(np.ldexp(columns * units, -places)), places)
        return states, states / units


def witness(state: Floats) -> list[int]:
    """A state as a claim holds it: a count, an exponent, and a triple for each entry but zeros."""
    (indices,) = np.nonzero(state)
    scale, entries = triples(indices, state[indices])
    return [indices.size, scale, *entries.ravel().tolist()]
