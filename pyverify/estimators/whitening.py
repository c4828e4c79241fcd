"""The fixed linear step in front of our networks, and running a network on whitened maps."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy import signal

from pyverify.core.grid import Grid, power
from pyverify.core.seeds import stream
from pyverify.core.tensors import reproducible
from pyverify.core.threads import serial_blas, thread_map
from pyverify.core.types import Complexes, Floats
from pyverify.data.preparation.prewhitening import fit_taps
from pyverify.data.preparation.spectrum import smooth_spectrum
from pyverify.estimators.base import Arrays
from pyverify.noise.bench.base import Bench

_FIT_PIXELS = 2**23


@dataclass(frozen=True, eq=False)
class Whitener:
    """Subtract a level, apply a filter of finite reach, and divide each mode by its rms.

    Attributes:
        level: The noise's mean.
        taps: They take out the red part, which would ring from a cutout's edges. The pixels
            within their reach of an edge are dropped. For periodic maps they are just [[1]].
        gains: 1/√S of what is left, and 0 at the modes that are not kept.
        source: The source of unit amplitude before all this.
    """

    level: Floats
    taps: Floats
    gains: Floats
    source: Floats

    @classmethod
    def of(cls, bench: Bench, *, centred: bool) -> Self:
        """For the bench's noise, whose mean is known to be 0 if it is `centred`."""
        count = 1 if centred and bench.periodic else max(16, _FIT_PIXELS // bench.grid.size)
        maps = bench.read(np.arange(len(bench))[:count])
        level = np.array(0.0 if centred else maps.mean())
        if bench.periodic:
            gains = bench.kept / np.sqrt(np.where(bench.kept, bench.spectrum, 1))
            return cls(level, np.ones((1, 1)), gains, bench.source)
        maps -= level
        with serial_blas():
            radius = min(6, min(bench.grid.shape) // 12)
            taps = (
                fit_taps(maps[:, None] / maps.std(), radius, stream(0, "taps"))[0, 0] / maps.std()
            )
        raw = cls(np.array(0.0), taps, np.array(1.0), bench.source)
        halves = np.array([power(raw(maps[first::2])).mean(axis=0) for first in (0, 1)])
        spectrum = smooth_spectrum(halves, len(maps), raw.grid, np.ones(raw.grid.mode_shape, bool))
        return cls(level, taps, spectrum**-0.5, bench.source)

    @cached_property
    def grid(self) -> Grid:
        """Of the whitened maps."""
        ny, nx = (side - len(self.taps) + 1 for side in self.source.shape)
        return Grid((ny, nx))

    def __call__(self, maps: Floats) -> Complexes:
        """The whitened modes of maps (n, ny, nx)."""
        return self._linear(maps - self.level if self.level else maps)

    @cached_property
    def template(self) -> Complexes:
        """The whitened modes of the source, where it is injected."""
        return np.asarray(self._linear(self.source[None])[0])

    @cached_property
    def information(self) -> float:
        """The template's squared norm."""
        return float(self.grid.total(power(self.template)))

    def state(self) -> Arrays:
        """The constructor's arguments."""
        return {"level": self.level, "taps": self.taps, "gains": self.gains, "source": self.source}

    def _linear(self, maps: Floats) -> Complexes:
        if self.taps.size > 1:
            maps = signal.fftconvolve(maps, self.taps[None], "valid", axes=(1, 2))
        return self.grid.forward(maps) * self.gains


def in_pieces(work: Callable[[Floats], Floats], maps: Floats, pixels: int) -> Floats:
    """`work` on a few maps at a time, on all threads and without gradients."""
    size = max(1, pixels // maps[0].size)

    def run(start: int) -> Floats:
        with torch.no_grad():
            return work(maps[start : start + size])

    with reproducible():
        return np.concatenate(list(thread_map(run, range(0, len(maps), size))))


def module_arrays(module: torch.nn.Module) -> Arrays:
    """A network's state."""
    return {name: values.cpu().numpy() for name, values in module.state_dict().items()}


def load_module(module: torch.nn.Module, arrays: Arrays) -> None:
    """Give a network that state."""
    module.load_state_dict({name: torch.tensor(values) for name, values in arrays.items()})
