"""What no single column shows: combinations that go unseen, and signs that intensities hide."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import SuperLU, splu

from pyverify.core.seeds import stream
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.observability.information import bipartite
from pyverify.observability.inputs import Matrix
from pyverify.observability.instrument import densified, scaled

MOST_LISTED = 64
_LARGEST_DENSE = 1500
# The eigenvalues of F are known only to this part of its diagonal. Smaller ones count as unseen.
_ROUNDING = 1e-11
# A response exactly at the threshold is seen.
_EDGE = 1 - 1e-9
_ITERATIONS = 40
# Eigenvectors whose eigenvalues are this near mix freely, so they are judged together.
_DEGENERATE = 1.1


@dataclass(frozen=True)
class Unseen:
    """The combinations of responding coefficients that move the data less than the threshold.

    Each is judged at the size at which its largest entry is one step.

    Attributes:
        count: How many independent ones there are.
        vectors: Orthonormal rows, (combination, coefficient), in the coefficients' units. Piston
            comes first where it is unseen. A large sparse operator lists 64 of the faintest.
    """

    count: int
    vectors: Floats


def find_unseen(
    information: Matrix,
    among: Booleans,
    stepped: Booleans,
    floor: Floats,
    step: Floats,
    *,
    banded: bool,
) -> Unseen:
    """The eigenvectors v, `among` these coefficients, with vᵀFv under max v_j² or Σ floor_j v_j².

    The maximum is over the `stepped` coefficients. `banded` says that F is sparse and stays so
    when it is factored.
    """
    kept = np.flatnonzero(among)
    if kept.size == 0:
        return Unseen(0, np.zeros((0, step.size)))
    floor = np.maximum(floor, _ROUNDING * information.diagonal())[kept]
    scale = np.maximum(floor, stepped[kept]) ** -0.5
    partial = banded and kept.size > _LARGEST_DENSE
    if partial:
        matrix = scaled(information.tocsr()[kept][:, kept], scale, scale)
        values, basis = _sparse_faintest(matrix)
    else:
        matrix = scaled(densified(information[np.ix_(kept, kept)]), scale, scale)
        values, basis = _dense_faintest(matrix)
    basis *= scale[:, None]
    needed = _EDGE * np.maximum(floor @ basis**2, _peaks(values, basis[stepped[kept]]))
    unseen = values < needed
    count = int(unseen.sum())
    if partial and count == MOST_LISTED:
        count = max(count, _count_under(matrix, needed.min()))
    vectors = np.zeros((unseen.sum(), step.size))
    if count:
        vectors[:, kept] = _readable(basis[:, unseen] * step[kept, None]).T
    return Unseen(count, vectors)


def _peaks(values: Floats, basis: Floats) -> Floats:
    """For each eigenvector, the largest v_j² of any unit mixture with its near equals."""
    sums = np.zeros((values.size + 1, len(basis)))
    np.cumsum(basis.T**2, axis=0, out=sums[1:])
    values = np.maximum(values, 0)
    firsts = np.searchsorted(values, values / _DEGENERATE)
    ends = np.searchsorted(values, values * _DEGENERATE, side="right")
    return np.array([(sums[b] - sums[a]).max(initial=0) for a, b in zip(firsts, ends, strict=True)])


def _dense_faintest(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenpairs under 1. A Cholesky factor, far cheaper, shows when there are none."""
    matrix[np.diag_indices_from(matrix)] -= _EDGE
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        values, vectors = linalg.eigh(matrix, subset_by_value=(-np.inf, 0), overwrite_a=True)
        return values + _EDGE, vectors
    return np.zeros(0), np.zeros((len(matrix), 0))


def _sparse_faintest(matrix: Matrix) -> tuple[Floats, Floats]:
    """The faintest eigenpairs under 1, by inverse iteration on a block.

    Lanczos would miss copies of a repeated eigenvalue, and zero is usually repeated.
    """
    listed = min(_count_under(matrix, _EDGE), MOST_LISTED)
    if listed == 0:
        return np.zeros(0), np.zeros((matrix.shape[0], 0))
    inverse = _symmetric_factor(matrix, 0.1 / matrix.shape[0])
    block: Floats = stream(0, "unseen").standard_normal((matrix.shape[0], listed + 16))
    previous = np.inf
    for _ in range(_ITERATIONS):
        block = np.linalg.qr(inverse.solve(block)).Q
        values, rotation = np.linalg.eigh(block.T @ (matrix @ block))
        largest = values[listed - 1]
        if largest < 1 and previous - largest < 1e-6 + 0.005 * largest:
            break
        previous = largest
    return values[:listed], block @ rotation[:, :listed]


def _count_under(matrix: Matrix, level: float) -> int:
    """The number of eigenvalues under `level`, by Sylvester's law of inertia."""
    return int((_symmetric_factor(matrix, -level).U.diagonal() < 0).sum())


def _symmetric_factor(matrix: Matrix, shift: float) -> SuperLU:
    shifted = (matrix + shift * sparse.eye_array(matrix.shape[0])).tocsc()
    return splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


def _readable(basis: Floats) -> Floats:
    """The same span, with piston first if it lies there, and the rest each on few coefficients."""
    basis = np.linalg.qr(basis).Q
    piston = basis.sum(axis=0) / np.sqrt(len(basis))
    leading = int(piston @ piston > 0.95)
    if leading:
        basis = basis @ np.linalg.qr(piston[:, None], mode="complete").Q
    rest = basis[:, leading:]
    if rest.size:
        anchors = np.sort(linalg.qr(rest.T, mode="r", pivoting=True)[1][: rest.shape[1]])
        basis[:, leading:] = np.linalg.qr(np.linalg.solve(rest[anchors].T, rest.T).T).Q
    first_large = (abs(basis) > 0.5 * abs(basis).max(axis=0)).argmax(axis=0)
    return np.asarray(basis * np.sign(basis[first_large, np.arange(basis.shape[1])]))


def sign_groups(operator: Matrix, live: Booleans, real: Booleans) -> list[Integers]:
    """The sets of real coefficients that shared sensors link. Each can flip its sign unseen."""
    sees = (operator != 0)[live][:, real]
    seen = sees.sum(axis=0) > 0
    coefficients = np.flatnonzero(real)[seen]
    if coefficients.size == 0:
        return []
    if sees.sum(axis=1).max() == coefficients.size:
        return [coefficients]
    links = sparse.csr_array(sees[:, seen])
    labels = connected_components(bipartite(links), directed=False)[1][: coefficients.size]
    order = np.argsort(labels, kind="stable")
    return list(np.split(coefficients[order], np.flatnonzero(np.diff(labels[order])) + 1))
