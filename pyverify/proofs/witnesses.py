"""Exact integer null vectors, recovered from numerical ones.

A numerical null space comes in an arbitrary rotation, whose entries are irrational. Its reduced
row echelon form does not depend on that rotation, and for a null space that geometry causes it
holds small fractions. Those are guessed, and a guess is kept only if A v = 0 holds exactly.
"""

from collections import Counter
from fractions import Fraction
from math import gcd, lcm

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from pyverify.core.errors import InputError
from pyverify.core.types import Floats
from pyverify.observability.inputs import Matrix
from pyverify.proofs.instrument import Instrument, dyadic

Weights = dict[int, int]
"""The weights of a combination, by coefficient, in rising order and without zeros."""

# Rough hints need small denominators to be rounded right, and accurate ones allow large.
_LARGEST_DENOMINATORS = (16, 1024, 65536)
_SUBSPACES_TRIED = 4


def exact_witnesses(instrument: Instrument, hints: ArrayLike) -> tuple[list[Weights], int]:
    """Independent exact null vectors near the span of the hints, which are (count, coefficient).

    Blind and masked coefficients are left out, since each has a claim of its own.

    Returns:
        The witnesses, and how many further directions of the hints have none.
    """
    basis = _basis(instrument, hints)
    if not len(basis):
        return [], 0
    # Weak directions would spoil the echelon form of exact ones, so part them at the widest gaps.
    images = instrument.typed @ basis.T / np.abs(instrument.typed.data).max()
    _, strengths, rotation = linalg.svd(images, full_matrices=len(images) < len(basis))
    strengths = np.pad(strengths, (0, len(basis) - len(strengths)))
    gaps = -np.diff(np.log(strengths + np.finfo(float).eps))
    best: list[Weights] = []
    for dropped in [0, *(np.argsort(-gaps)[: _SUBSPACES_TRIED - 1] + 1)]:
        if len(basis) - dropped > len(best):
            rows = _echelon(rotation[dropped:] @ basis)
            found = [witness for row in rows if (witness := _recover(instrument, row))]
            best = max(best, found, key=len)
    return sorted(best, key=list), len(basis) - len(best)


def _basis(instrument: Instrument, hints: ArrayLike) -> Floats:
    """Orthonormal rows that span the hints, once the blind coefficients are set to zero."""
    vectors = np.atleast_2d(np.asarray(hints, dtype=np.float64))
    if vectors.size == 0:
        return np.empty((0, len(instrument.step)))
    if vectors.shape[1:] != instrument.step.shape or not np.all(np.isfinite(vectors)):
        raise InputError(f"each null hint must hold {len(instrument.step)} finite numbers")
    peaks = np.abs(vectors).max(axis=1, keepdims=True)
    seen = np.diff(instrument.typed.indptr) > 0
    _, sizes, directions = linalg.svd(
        vectors / np.where(peaks > 0, peaks, 1) * seen, full_matrices=False
    )
    return np.asarray(directions[sizes > 1e-6])


def _echelon(basis: Floats) -> Floats:
    """The same span, with a 1 in each row where all other rows hold 0."""
    _, pivots = linalg.qr(basis, mode="r", pivoting=True)
    return np.asarray(linalg.solve(basis[:, pivots[: len(basis)]], basis))


def _recover(instrument: Instrument, row: Floats) -> Weights | None:
    for largest in _LARGEST_DENOMINATORS:
        witness = _round(row, largest)
        if witness and _is_null(instrument, witness):
            return witness
    return None


def _round(row: Floats, largest: int) -> Weights | None:
    """The nearest fractions, cleared of their denominator, if they share a modest one."""
    fractions = {}
    common = 1
    for index in np.flatnonzero(np.abs(row) > 0.5 / largest).tolist():
        fractions[index] = Fraction(row[index]).limit_denominator(largest)
        common = lcm(common, fractions[index].denominator)
        if common > largest**2:
            return None
    weights = {index: int(value * common) for index, value in fractions.items() if value}
    divisor = gcd(*weights.values()) * (1 if next(iter(weights.values())) > 0 else -1)
    return {index: weight // divisor for index, weight in weights.items()}


def _is_null(instrument: Instrument, witness: Weights) -> bool:
    if instrument.modes is not None:
        witness = _exact_product(instrument.modes, witness)
    return not _exact_product(instrument.masked, witness)


def _exact_product(matrix: Matrix, witness: Weights) -> Weights:
    """The entries that are not zero of the matrix times these weights, up to a power of two."""
    columns = matrix[:, list(witness)]
    mantissas, exponents = dyadic(columns.data)
    shifts = (exponents - exponents.min(initial=0)).astype(object)
    weights = np.repeat(np.array(list(witness.values()), dtype=object), np.diff(columns.indptr))
    terms = weights * (mantissas.astype(object) << shifts)
    product: Counter[int] = Counter()
    for row, term in zip(columns.indices.tolist(), terms, strict=True):
        product[row] += term
    return {row: value for row, value in product.items() if value}
