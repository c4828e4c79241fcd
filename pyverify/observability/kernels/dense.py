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
from pyverify.observability.kernels.terms import aligned_zeros, single, term
from pyverify.observability.light import Summary
from pyverify.observability.provenance import Types

_GROUP = 16
_SENSORS_A_GROUP = 600
_STREAMS = 4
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
        weights = aligned_zeros(count, -(-sensors // _GROUP) * _GROUP)
        for part, slab in instrument.weights():
            weights[:, part] = single(slab).T
        shape = (sensors // _SENSORS_A_GROUP, count, _GROUP)
        heads = np.empty(shape, dtype=np.float32)
        places: Integers = np.empty(shape, dtype=np.min_scalar_type(max(sensors, 2**16 - 1)))
        sizes = np.empty((count, 3))
        length = shape[0] * _GROUP
        for j, column in enumerate(weights):
            largest = np.argpartition(-column, length)[:length]
            largest = largest[np.argsort(-column[largest])]
            head = column[largest]
            heads[:, j], places[:, j] = head.reshape(-1, _GROUP), largest.reshape(-1, _GROUP)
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
    for j in range(out.size):
        if types[j] == 0 or sizes[j, 0] * (norm + sizes[j, 0]) < _SAFELY_UNDER:
            out[j] = 0
            continue
        power = 0.0
        # A head that is not expected to reach 1 would only delay the full sum.
        if sizes[j, 1] * mean + sizes[j, 2] > 0.7:
            for group in range(len(heads)):
                part = np.float32(0)
                for k in range(_GROUP):
                    part += term(heads[group, j, k], light[places[group, j, k]])
                power += float(part)
                if power >= 1:
                    break
        if power < 1:
            power = _full_power(weights, j, light)
        out[j] = types[j] * (power >= 1)


@kernel
def _full_power(weights: Floats, j: int, light: Floats) -> float:
    """The power, or a partial sum that has reached 1.

    A long column is read in several streams, which memory serves faster than one. Unsigned
    indices need no test for a negative, so the loops become vector code.
    """
    power, share = 0.0, light.size // (_STREAMS * _STRETCH) * _STRETCH
    for start in range(0, share, _STRETCH):
        part = np.float32(0)
        for i in range(np.uint64(start), np.uint64(start + _STRETCH)):
            for stream in range(_STREAMS):
                at = i + np.uint64(stream * share)
                part += term(weights[j, at], light[at])
        power += float(part)
        if power >= 1:
            return power
    for start in range(_STREAMS * share, light.size, _STRETCH):
        part = np.float32(0)
        for i in range(np.uint64(start), np.uint64(min(start + _STRETCH, light.size))):
            part += term(weights[j, i], light[i])
        power += float(part)
        if power >= 1:
            break
    return power
