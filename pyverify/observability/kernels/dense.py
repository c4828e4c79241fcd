"""Dense columns, most of which are settled without being read.

A dead column is settled by Cauchy–Schwarz: its power is at most ‖w‖(‖light‖ + ‖w‖). A healthy
one is settled by its *head*, the few largest weights. Only a column near the threshold is summed.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pyverify.core.jit import kernel
from pyverify.core.types import Floats, Integers
from pyverify.observability.instrument import Instrument
from pyverify.observability.kernels.terms import aligned_zeros, single
from pyverify.observability.kernels.vectors import GROUP, group_sum
from pyverify.observability.light import Summary
from pyverify.observability.provenance import Types

_SENSORS_A_GROUP = 600
_STRETCH = 1024
_SAFELY_UNDER = 0.99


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
    def build(cls, instrument: Instrument) -> Self:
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

    def revised(self, instrument: Instrument, changed: Integers) -> Self:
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

    def __call__(self, light: Floats, summary: Summary, types: Types, out: Types) -> None:
        """See `Kernel`."""
        heads, places = self.head_weights, self.head_sensors
        _screen(self.weights, heads, places, self.sizes, light, *summary[1:], types, out)


@kernel
def _screen(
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
