"""Columns whose entries lie in a few runs of neighbouring sensors, which need no index each."""

import numpy as np

from pyverify.core.jit import kernel
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.observability.inputs import Matrix
from pyverify.observability.kernels.terms import RUN, aligned_zeros, run_sum
from pyverify.observability.provenance import Types

_LEAST_ENTRIES_A_RUN = 5


@kernel
def run_starts(starts: Integers, sensors: Integers) -> Booleans:
    """Which entries of a sorted CSC array open a run of `RUN` sensors."""
    opens = np.zeros(sensors.size, dtype=np.bool_)
    for j in range(starts.size - 1):
        end = -1
        for entry in range(starts[j], starts[j + 1]):
            if sensors[entry] >= end:
                opens[entry] = True
                end = sensors[entry] + RUN
    return opens


def suits_runs(columns: Matrix, opens: Booleans) -> bool:
    """Whether the runs are full enough to beat an index for each entry."""
    return bool(columns.shape[0] >= RUN and columns.nnz >= _LEAST_ENTRIES_A_RUN * opens.sum())


class BandedKernel:
    """Run j is the first of column j. Further runs follow all of those, in a chain a column."""

    name = "banded"

    def __init__(self, columns: Matrix, opens: Booleans) -> None:
        sensors, count = columns.shape
        column = columns.tocoo().col[opens]
        further = np.diff(column, prepend=-1) == 0
        slot = np.where(further, count + np.cumsum(further) - 1, column)
        # For each run: its first sensor, and the next run of its column, or 0.
        self._links = np.zeros((count + further.sum(), 2), dtype=np.uint32)
        first = np.minimum(columns.indices[opens], sensors - RUN)
        self._links[slot, 0] = first
        self._links[slot[:-1][further[1:]], 1] = slot[further]
        run = np.cumsum(opens) - 1
        self._weights = aligned_zeros(len(self._links), RUN)
        self._weights[slot[run], columns.indices - first[run]] = columns.data

    def __call__(self, light: Floats, mean: float, norm: float, types: Types, out: Types) -> None:
        """See `Kernel`."""
        _screen(self._weights, self._links, light, types, out)


@kernel
def _screen(weights: Floats, links: Integers, light: Floats, types: Types, out: Types) -> None:
    for j in range(out.size):
        power = run_sum(weights, j * RUN, light, links[j, 0])
        run = links[j, 1]
        while run != 0 and power < 1:
            power += run_sum(weights, run * RUN, light, links[run, 0])
            run = links[run, 1]
        out[j] = types[j] * (power >= 1)
