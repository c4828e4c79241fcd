"""The local sky level: a surface that is bilinear between the nodes of a coarse mesh.

A filter whose weights do not sum to zero follows the sky level, by as much as a stacked signal.
The surface is fitted by least squares, so it takes out a level or a gradient exactly, also at edges
and holes, and leaves a map whose weighted mean is zero around every node.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pyverify.core.types import Floats

_STIFFNESS = 0.02
"""Ties neighbouring nodes, so that the surface runs smoothly across a hole. It weighs as much as
that part of one pixel."""


class Level:
    """The fit for one map of weights (y, x), with nodes about `spacing` pixels apart."""

    def __init__(self, weights: Floats, spacing: float) -> None:
        self._hats = [_hats(side, spacing) for side in weights.shape]
        (ay, by, down), (ax, bx, across) = (_overlaps(hats) for hats in self._hats)
        my, mx = self._nodes = tuple(hats.shape[0] for hats in self._hats)
        entries = (across @ (down @ weights).T).T.astype(float)
        places = ((ay[:, None] * mx + ax).ravel(), (by[:, None] * mx + bx).ravel())
        normal = sparse.coo_array((entries.ravel(), places), shape=(my * mx,) * 2)
        ties = sparse.kronsum(_ties(mx), _ties(my)) + 1e-6 * sparse.eye_array(my * mx)
        self._solver = splu(sparse.csc_array(normal + _STIFFNESS * ties))

    def __call__(self, weighted: Floats) -> Floats:
        """The surface, from the map times the weights."""
        down, across = self._hats
        sums = (across @ (down @ weighted).T).T
        nodes = self._solver.solve(sums.ravel().astype(float)).reshape(self._nodes)
        return np.asarray(down.T.tocsr() @ (across.T @ nodes.T.astype(np.float32)).T)


def _hats(side: int, spacing: float) -> sparse.csr_array:
    """Each node's share (node, pixel) of each pixel along one axis."""
    cells = max(1, round(side / spacing))
    cell, share = np.divmod((np.arange(side) + 0.5) * cells / side, 1)
    places = (np.r_[cell, cell + 1].astype(int), np.tile(np.arange(side), 2))
    return sparse.csr_array((np.r_[1 - share, share].astype(np.float32), places), (cells + 1, side))


def _overlaps(hats: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    """The pairs of nodes that share pixels, and the products of their shares."""
    nodes = np.arange(hats.shape[0])
    first, second = np.r_[nodes, nodes[:-1], nodes[1:]], np.r_[nodes, nodes[1:], nodes[:-1]]
    return first, second, sparse.csr_array(hats[first].multiply(hats[second]))


def _ties(count: int) -> sparse.csr_array:
    steps = sparse.eye_array(count - 1, count, k=1) - sparse.eye_array(count - 1, count)
    return sparse.csr_array(steps.T @ steps)
