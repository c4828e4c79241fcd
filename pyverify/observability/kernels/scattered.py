"""Sparse columns with no runs to exploit: an index for each entry, and the largest terms first."""

import numpy as np

from pyverify.core.jit import kernel
from pyverify.core.types import Floats, Integers
from pyverify.observability.inputs import Matrix
from pyverify.observability.kernels.terms import term
from pyverify.observability.light import Summary
from pyverify.observability.provenance import Types

# Entries between two tests of the sum. A test for each would cost more in branches than it saves.
_GROUP = 4


class SparseKernel:
    """Each column in falling order of weight, padded with zeros to whole groups."""

    name = "sparse"

    def __init__(self, columns: Matrix) -> None:
        column = columns.tocoo().col
        order = np.lexsort((-columns.data, column))
        groups = -(-np.diff(columns.indptr) // _GROUP)
        self._starts = np.concatenate([[0], np.cumsum(groups)]).astype(np.uint32)
        place = np.arange(columns.nnz) + (_GROUP * self._starts - columns.indptr)[column]
        self._weights = np.zeros((groups.sum(), _GROUP), dtype=np.float32)
        self._sensors = np.zeros(self._weights.shape, dtype=np.uint32)
        self._weights.flat[place] = columns.data[order]
        self._sensors.flat[place] = columns.indices[order]

    def __call__(self, light: Floats, summary: Summary, types: Types, out: Types) -> None:
        """See `Kernel`."""
        _screen(self._weights, self._sensors, self._starts, light, types, out)


@kernel
def _screen(
    weights: Floats, sensors: Integers, starts: Integers, light: Floats, types: Types, out: Types
) -> None:
    for j in range(out.size):
        power = 0.0
        for group in range(starts[j], starts[j + 1]):
            part = np.float32(0)
            for k in range(_GROUP):
                part += term(weights[group, k], light[sensors[group, k]])
            power += float(part)
            if power >= 1:
                break
        out[j] = types[j] * (power >= 1)
