"""The fast half of typing: whether Σ w (light + w) reaches 1, for each coefficient.

Every term is non-negative, so a kernel stops as soon as a partial sum reaches 1. Kernels work in
single precision. They agree with the exact sum unless a response is within `ROUNDING_BAND` of the
threshold, relatively.

There is a kernel for each structure. *Banded* columns lie in a few runs of neighbouring sensors.
*Sparse* ones need an index for each entry. *Dense* ones are mostly settled without being read.

A dead column is settled by Cauchy–Schwarz: its power is at most ‖w‖(‖light‖ + ‖w‖). A healthy
one is settled by its *head*, the few largest weights. Only a column near the threshold is summed.
"""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from pyverify.core.jit import kernel
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.observability.inputs import Matrix, is_sparse
from pyverify.observability.instrument import InstrumentModel, LightSums, Types
from pyverify.observability.vectors import BLOCK, GROUP, RUN, group_sum, run_sum, screen_block

ROUNDING_BAND = 1e-4
_FAINTEST = 1e-25
_LEAST_ENTRIES_A_RUN = 5
# Entries between two tests of the sum. A test for each would cost more in branches than it saves.
_SPARSE_GROUP = 4
_SENSORS_A_GROUP = 600
_STRETCH = 1024
_SAFELY_UNDER = 0.99


class Kernel(Protocol):
    """The weights of one instrument, laid out for speed."""

    name: str

    def __call__(self, light: Floats, summary: LightSums, types: Types, out: Types) -> None:
        """Copy `types` to `out` where the coefficient responds, and write `no-signal` elsewhere.

        No length is checked.
        """


def build_kernel(
    instrument: InstrumentModel, revision: tuple[Kernel, Integers] | None = None
) -> Kernel:
    """The kernel that suits the operator. A `revision` is the last one, and the changed columns."""
    if not is_sparse(instrument.operator):
        if revision is not None and isinstance(revision[0], DenseKernel):
            return revision[0].revised(instrument, revision[1])
        return DenseKernel.build(instrument)
    ((_, weights),) = instrument.weights()
    columns = weights.tocsc()
    columns.data = single(columns.data)
    columns.eliminate_zeros()
    columns.sort_indices()
    opens = run_starts(columns.indptr, columns.indices, RUN)
    return BandedKernel(columns, opens) if suits_runs(columns, opens) else SparseKernel(columns)


def single(weights: Floats) -> Floats:
    """The weights in single precision. A weight over 1 settles a verdict alone, so 2 is enough."""
    return np.where(weights < _FAINTEST, 0, np.minimum(weights, 2)).astype(np.float32)


@kernel
def term(weight: np.float32, light: np.float32) -> np.float32:
    """w (light + w), or 0 for a lost sensor, whose light is hugely negative."""
    level = light + weight
    return weight * (level if level > 0 else np.float32(0))


def aligned_zeros(rows: int, width: int) -> Floats:
    """A float32 matrix that starts on a cache line, so that no vector load straddles two."""
    buffer = np.zeros(rows * width + 16, dtype=np.float32)
    skip = -buffer.ctypes.data % 64 // 4
    return buffer[skip : skip + rows * width].reshape(rows, width)


@kernel
def run_starts(starts: Integers, sensors: Integers, length: int) -> Booleans:
    """Which entries of a sorted CSC array open a run of `length` sensors."""
    opens = np.zeros(sensors.size, dtype=np.bool_)
    for j in range(starts.size - 1):
        end = -1
        for entry in range(starts[j], starts[j + 1]):
            if sensors[entry] >= end:
                opens[entry] = True
                end = sensors[entry] + length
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

    def __call__(self, light: Floats, summary: LightSums, types: Types, out: Types) -> None:
        """See `Kernel`."""
        unsettled = self._all if summary[0] else self._open
        _screen_banded(self._weights, self._needs, self._links, unsettled, light, types, out)


@kernel
def _screen_banded(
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


class SparseKernel:
    """Each column in falling order of weight, padded with zeros to whole groups."""

    name = "sparse"

    def __init__(self, columns: Matrix) -> None:
        column = columns.tocoo().col
        order = np.lexsort((-columns.data, column))
        groups = -(-np.diff(columns.indptr) // _SPARSE_GROUP)
        self._starts = np.concatenate([[0], np.cumsum(groups)]).astype(np.uint32)
        place = np.arange(columns.nnz) + (_SPARSE_GROUP * self._starts - columns.indptr)[column]
        self._weights = np.zeros((groups.sum(), _SPARSE_GROUP), dtype=np.float32)
        self._sensors = np.zeros(self._weights.shape, dtype=np.uint32)
        self._weights.flat[place] = columns.data[order]
        self._sensors.flat[place] = columns.indices[order]

    def __call__(self, light: Floats, summary: LightSums, types: Types, out: Types) -> None:
        """See `Kernel`."""
        _screen_sparse(self._weights, self._sensors, self._starts, light, types, out)


@kernel
def _screen_sparse(
    weights: Floats, sensors: Integers, starts: Integers, light: Floats, types: Types, out: Types
) -> None:
    for j in range(out.size):
        power = 0.0
        for group in range(starts[j], starts[j + 1]):
            part = np.float32(0)
            for k in range(_SPARSE_GROUP):
                part += term(weights[group, k], light[sensors[group, k]])
            power += float(part)
            if power >= 1:
                break
        out[j] = types[j] * (power >= 1)


@dataclass(eq=False)
class DenseKernel:
    """The weights by column, with their heads.

    Attributes:
        weights: (coefficient, sensor), padded to whole cache lines.
        head_weights: (group, coefficient, member), so that the first groups share the cache.
        head_sensors: The sensor of each of those.
        sizes: For each coefficient ‖w‖, Σ w over its head, and Σ w² over its head.
    """

    weights: Floats
    head_weights: Floats
    head_sensors: Integers
    sizes: Floats
    name: str = "dense"

    @classmethod
    def build(cls, instrument: InstrumentModel) -> Self:
        """Lay out every column."""
        sensors, count = instrument.operator.shape
        weights = aligned_zeros(count, -(-sensors // GROUP) * GROUP)
        for part, slab in instrument.weights():
            weights[:, part] = single(slab).T
        shape = (sensors // _SENSORS_A_GROUP, count, GROUP)
        heads = np.empty(shape, dtype=np.float32)
        places: Integers = np.empty(shape, dtype=np.min_scalar_type(max(sensors, 2**16 - 1)))
        sizes = np.empty((count, 3))
        length = shape[0] * GROUP
        for j, column in enumerate(weights):
            largest = np.argpartition(-column, length)[:length]
            largest = largest[np.argsort(-column[largest])]
            head = column[largest]
            heads[:, j], places[:, j] = head.reshape(-1, GROUP), largest.reshape(-1, GROUP)
            sizes[j] = np.linalg.norm(column.astype(float)), head.sum(), head @ head
        return cls(weights, heads, places, sizes)

    def revised(self, instrument: InstrumentModel, changed: Integers) -> Self:
        """A copy in which only the `changed` columns are laid out anew."""
        operator, step = instrument.operator[:, changed], instrument.step[changed]
        fresh = self.build(replace(instrument, operator=operator, step=step))
        weights = aligned_zeros(*self.weights.shape)
        weights[:] = self.weights
        copy = type(self)(
            weights, self.head_weights.copy(), self.head_sensors.copy(), self.sizes.copy()
        )
        copy.weights[changed], copy.sizes[changed] = fresh.weights, fresh.sizes
        copy.head_weights[:, changed] = fresh.head_weights
        copy.head_sensors[:, changed] = fresh.head_sensors
        return copy

    def __call__(self, light: Floats, summary: LightSums, types: Types, out: Types) -> None:
        """See `Kernel`."""
        heads, places = self.head_weights, self.head_sensors
        _screen_dense(self.weights, heads, places, self.sizes, light, *summary[1:], types, out)


@kernel
def _screen_dense(
    weights: Floats,
    heads: Floats,
    places: Integers,
    sizes: Floats,
    light: Floats,
    mean: float,
    norm: float,
    types: Types,
    out: Types,
) -> None:
    a = b = c = waiting = 0  # The last columns that wait for a full sum, and how many do.
    for j in range(out.size):
        if types[j] == 0 or sizes[j, 0] * (norm + sizes[j, 0]) < _SAFELY_UNDER:
            out[j] = 0
            continue
        out[j], power = types[j], np.float32(0)
        # A head that is not expected to reach 1 would only delay the full sum.
        if sizes[j, 1] * mean + sizes[j, 2] > 0.7:
            for group in range(len(heads)):
                power += group_sum(heads, places, (group * out.size + j) * GROUP, light)
                if power >= 1:
                    break
        if power < 1:
            if waiting == 3:
                _sum_four(weights, (a, b, c, j), light, out)
            a, b, c, waiting = j, a, b, (waiting + 1) % 4
    if waiting:
        _sum_four(weights, (a, a, b if waiting > 1 else a, c if waiting > 2 else a), light, out)


@kernel
def _sum_four(weights: Floats, columns: tuple[int, ...], light: Floats, out: Types) -> None:
    """Write `no-signal` for those columns whose power is under 1.

    Four share each load of the light, and memory serves several streams faster than one.
    Unsigned indices need no test for a negative, so the loop becomes vector code.
    """
    a, b, c, d = columns
    powers = (0.0, 0.0, 0.0, 0.0)
    for start in range(0, light.size, _STRETCH):
        p = q = r = s = np.float32(0)
        for i in range(np.uint64(start), np.uint64(min(start + _STRETCH, light.size))):
            live = np.float32(1) if light[i] >= 0 else np.float32(0)
            level = light[i] if light[i] >= 0 else np.float32(0)
            p += weights[a, i] * (level + live * weights[a, i])
            q += weights[b, i] * (level + live * weights[b, i])
            r += weights[c, i] * (level + live * weights[c, i])
            s += weights[d, i] * (level + live * weights[d, i])
        powers = (
            powers[0] + float(p),
            powers[1] + float(q),
            powers[2] + float(r),
            powers[3] + float(s),
        )
        if min(powers) >= 1:
            return
    for k in range(4):
        out[columns[k]] *= powers[k] >= 1
