"""What no single column shows: combinations that go unseen, and signs that intensities hide."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import SuperLU, splu

from pyverify.core.seeds import stream
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.observability.inputs import Matrix
from pyverify.observability.instrument import densified, scaled
from pyverify.observability.windows import bipartite

MOST_LISTED = 64
_LARGEST_DENSE = 1500
# The eigenvalues of F are known only to this part of its diagonal. Smaller ones count as unseen.
_ROUNDING = 1e-11
# A response exactly at the threshold is seen.
_EDGE = 1 - 1e-9
_ITERATIONS = 40


@dataclass(frozen=True)
class Unseen:
    """The combinations of responding coefficients that move the data less than the threshold.

    Attributes:
        count: How many independent ones there are.
        vectors: Orthonormal rows, (combination, coefficient), in the coefficients' units. Piston
            comes first where it is unseen. A large sparse operator lists 64 of the faintest.
    """

    count: int
    vectors: Floats


def find_unseen(
    information: Matrix, among: Booleans, limit: Floats, step: Floats, *, banded: bool
) -> Unseen:
    """The directions v, `among` these coefficients, with vᵀFv under Σ limit_j v_j².

    `banded` says that F is sparse and stays so when it is factored.
    """
    kept = np.flatnonzero(among)
    if kept.size == 0:
        return Unseen(0, np.zeros((0, step.size)))
    scale = np.maximum(limit, _ROUNDING * information.diagonal())[kept] ** -0.5
    if banded and kept.size > _LARGEST_DENSE:
        count, basis = _sparse_faintest(scaled(information.tocsr()[kept][:, kept], scale, scale))
    else:
        basis = _dense_faintest(scaled(densified(information[kept][:, kept]), scale, scale))
        count = basis.shape[1]
    vectors = np.zeros((basis.shape[1], step.size))
    if count:
        vectors[:, kept] = _readable(basis * (scale * step[kept])[:, None]).T
    return Unseen(count, vectors)


def _dense_faintest(matrix: Floats) -> Floats:
    """The eigenvectors under 1. A Cholesky factor, far cheaper, shows when there are none."""
    matrix[np.diag_indices_from(matrix)] -= _EDGE
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return np.asarray(linalg.eigh(matrix, subset_by_value=(-np.inf, 0), overwrite_a=True)[1])
    return np.zeros((len(matrix), 0))


def _sparse_faintest(matrix: Matrix) -> tuple[int, Floats]:
    """The count by Sylvester's law of inertia, and the vectors by inverse iteration on a block.

    Lanczos would miss copies of a repeated eigenvalue, and zero is usually repeated.
    """
    count = int((_symmetric_factor(matrix, -_EDGE).U.diagonal() < 0).sum())
    listed = min(count, MOST_LISTED)
    if count == 0:
        return 0, np.zeros((matrix.shape[0], 0))
    inverse = _symmetric_factor(matrix, 0.01)
    block: Floats = stream(0, "unseen").standard_normal((matrix.shape[0], listed + 16))
    previous = np.inf
    for _ in range(_ITERATIONS):
        block = np.linalg.qr(inverse.solve(block)).Q
        values, rotation = np.linalg.eigh(block.T @ (matrix @ block))
        largest = values[listed - 1]
        if largest < 1 and previous - largest < 1e-6 + 0.005 * largest:
            break
        previous = largest
    return count, block @ rotation[:, :listed]


def _symmetric_factor(matrix: Matrix, shift: float) -> SuperLU:
    shifted = (matrix + shift * sparse.eye_array(matrix.shape[0])).tocsc()
    return splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


def _readable(basis: Floats) -> Floats:
    """The same span, with piston first if it lies there, and the rest each on few coefficients."""
    basis = np.linalg.qr(basis).Q
    piston = basis.sum(axis=0) / np.sqrt(len(basis))
    leading = int(piston @ piston > 0.99)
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
