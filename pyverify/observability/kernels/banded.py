"""Columns whose entries lie in a few runs of neighbouring sensors, which need no index each."""

import numpy as np

from pyverify.core.jit import kernel
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.observability.inputs import Matrix
from pyverify.observability.kernels.terms import aligned_zeros
from pyverify.observability.kernels.vectors import BLOCK, RUN, run_sum, screen_block
from pyverify.observability.light import Summary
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
        self._links = np.zeros((2, count + further.sum()), dtype=np.uint32)
        first = np.minimum(columns.indices[opens], sensors - RUN)
        self._links[0, slot] = first
        self._links[1, slot[:-1][further[1:]]] = slot[further]
        run = np.cumsum(opens) - 1
        self._weights = aligned_zeros(self._links.shape[1], RUN)
        self._weights[slot[run], columns.indices - first[run]] = columns.data
        self._needs = 1 - np.square(self._weights[:count]).sum(axis=1)
        self._all = np.arange(count, dtype=np.uint32)
        self._open = self._all[(self._links[1, :count] > 0) | (self._all >= count - count % BLOCK)]

    def __call__(self, light: Floats, summary: Summary, types: Types, out: Types) -> None:
        """See `Kernel`."""
        unsettled = self._all if summary[0] else self._open
        _screen(self._weights, self._needs, self._links, unsettled, light, types, out)


@kernel
def _screen(
    weights: Floats,
    needs: Floats,
    links: Integers,
    unsettled: Integers,
    light: Floats,
    types: Types,
    out: Types,
) -> None:
    """Σ w·light + Σ w² over a first run is never over the power, so it settles most columns.

    It is the whole power, unless there are further runs or lost sensors.
    """
    blocked = out.size - out.size % BLOCK
    for first in range(0, blocked, BLOCK):
        screen_block(weights, needs, links, light, types, out, first)
    for j in range(blocked, out.size):
        out[j] = 0
    for j in unsettled:
        if out[j] == 0:
            power = run_sum(weights, j * RUN, light, links[0, j])
            run = links[1, j]
            while run != 0 and power < 1:
                power += run_sum(weights, run * RUN, light, links[0, run])
                run = links[1, run]
            out[j] = types[j] * (power >= 1)
