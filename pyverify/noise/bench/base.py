"""What training and certification both need: noise maps, a source, and the best linear filter.

An estimator is shown `noise + A·source`. Both have lost the modes that processing empties, so the
source cannot be read from a place that the noise has left.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from pyverify.core.grid import Grid
from pyverify.core.seeds import stream
from pyverify.core.templates import Template
from pyverify.core.threads import thread_map
from pyverify.core.types import Booleans, Floats, Integers

DEFAULT_COUNT = 4000
MAX_MAPS = 10**6
MAX_SIDE = 1024
_BLOCK_PIXELS = 2**20
_MIXED_MAPS = 32


@dataclass(frozen=True, eq=False)
class Bench(ABC):
    """A fixed sequence of noise maps.

    Attributes:
        source: The source of unit amplitude, at (ny//2, nx//2).
        weights: Of the best linear filter on these pixels, with Σ weights·source = 1.
        sigma: That filter's standard deviation, σ_MF.
        spectrum: S(k) on the maps' own grid.
        kept: The modes that the maps have.
        groups: A label for each map. Maps with different labels are independent.
        notes: What was done to the maps.
    """

    name: str
    template: Template
    source: Floats
    weights: Floats
    sigma: float
    spectrum: Floats
    kept: Booleans
    periodic: bool
    groups: Integers
    notes: list[str]

    def __len__(self) -> int:
        return len(self.groups)

    @cached_property
    def grid(self) -> Grid:
        """The maps' pixels and modes."""
        return Grid((self.source.shape[0], self.source.shape[1]))

    @abstractmethod
    def read(self, indices: Integers) -> Floats:
        """Those noise maps, as a new array."""

    def blocks(self, count: int | None = None) -> list[Integers]:
        """The indices of the first `count` maps, in pieces of a convenient size."""
        indices = np.arange(len(self))[:count]
        size = int(np.clip(_BLOCK_PIXELS // self.grid.size, 8, 256))
        return np.array_split(indices, -(-len(indices) // size))

    def stream(self, count: int | None = None) -> Iterator[tuple[Integers, Floats]]:
        """Each block's indices and maps, read ahead on all threads."""
        return thread_map(lambda block: (block, self.read(block)), self.blocks(count))

    def filtered(self, maps: Floats) -> Floats:
        """The best linear filter's output."""
        return np.asarray(np.einsum("nyx,yx->n", maps, self.weights))

    def filter_mean(self) -> float:
        """The mean of that output on noise."""
        return float(np.concatenate([self.filtered(maps) for _, maps in self.stream()]).mean())

    def surrogate(self) -> "Bench":
        """Gaussian noise of the same covariance."""
        return self.mixed()

    def mixed(self) -> "MixedBench":
        """Orthogonal mixtures of these maps."""
        return MixedBench(**{f.name: getattr(self, f.name) for f in fields(Bench)}, plain=self)


@dataclass(frozen=True, eq=False)
class MixedBench(Bench):
    """Each run of 32 maps, turned by a random rotation that keeps their mean.

    A linear filter has exactly the same sample variance here as on the plain maps, and Gaussian
    noise keeps its law, stationary or not. Any other noise becomes nearly Gaussian.
    """

    plain: Bench

    def read(self, indices: Integers) -> Floats:
        """Those mixtures."""
        maps = np.empty((len(indices), *self.grid.shape))
        for run in np.unique(indices // _MIXED_MAPS):
            members = np.arange(run * _MIXED_MAPS, min((run + 1) * _MIXED_MAPS, len(self)))
            wanted = indices // _MIXED_MAPS == run
            rows = _rotation(len(members), run)[indices[wanted] % _MIXED_MAPS]
            maps[wanted] = np.tensordot(rows, self.plain.read(members), 1)
        return maps


def keep_modes(maps: Floats, kept: Booleans) -> Floats:
    """The maps (..., ny, nx) without their other modes."""
    grid = Grid((maps.shape[-2], maps.shape[-1]))
    return maps if kept.all() else grid.inverse(grid.forward(maps) * kept)


def _rotation(size: int, index: int) -> Floats:
    from scipy import linalg, stats  # Slow to import, and seldom needed.

    if size < 3:
        return np.eye(size)
    contrasts = linalg.helmert(size)
    turn = stats.ortho_group.rvs(size - 1, random_state=stream(0, "rotation", index))
    return np.asarray(1 / size + contrasts.T @ turn @ contrasts)
