"""What every rung is, and what it is fitted from.

A rung works on *jets*: arrays (1 + probes, map, band, ky, kx) that hold the whitened modes and then
the directions along which a derivative is wanted. It returns its fields' values and derivatives.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from pyverify.core.effort import Effort
from pyverify.core.grid import Grid
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.threads import thread_map
from pyverify.core.types import Booleans, Complexes, Floats, Integers
from pyverify.noise.samples import Batch, Sample, Split

Arrays = dict[str, Any]

BATCH_PIXELS = 2**15


@dataclass(frozen=True, eq=False)
class Training:
    """All that a rung may learn from.

    Attributes:
        split: Rungs use its `fit` and `validate` maps, and never `evaluate`.
        emphasis: A weight for each stored mode, with a sum of 1: where the sources' information is.
        share: The part of the effort's work that this split gets.
    """

    sample: Sample
    split: Split
    emphasis: Floats
    effort: Effort
    share: float
    seed: int

    def first(self, indices: Integers, pixels: float) -> Integers:
        """As many of the maps as make up about that many pixels."""
        return indices[: max(1, round(pixels / self.sample.grid.size))]

    def batch(self, indices: Integers) -> Batch:
        """Those maps as a rung reads them: each pixel in units of its own noise."""
        batch = self.sample.batch(indices)
        if batch.weights is None:
            return batch
        levelled = weighted(self.sample.grid, batch.modes, np.sqrt(batch.weights))
        return replace(batch, modes=levelled)

    def pieces(self, indices: Integers, pixels: int = BATCH_PIXELS) -> list[Integers]:
        """The maps in batches, which do not depend on the number of threads."""
        size = max(1, pixels // self.sample.grid.size)
        return np.split(indices, range(size, len(indices), size))

    def over[Result](
        self,
        indices: Integers,
        work: Callable[[Integers], Result],
        label: str | None = None,
        pixels: int = BATCH_PIXELS,
    ) -> Iterator[Result]:
        """`work` for each batch of the maps, on all threads."""
        pieces = self.pieces(indices, pixels)
        results = thread_map(work, pieces)
        return iter(track(results, label, len(pieces))) if label else results

    def jet(self, modes: Complexes, purpose: str, index: int, probes: int = 1) -> Complexes:
        """The modes, then white probes ε. Each |ε̃| is 1, so a linear filter has no probe noise."""
        grid, rng = self.sample.grid, stream(self.seed, f"probe {purpose}", index)
        shape = (probes, len(modes), len(self.sample.kept), *grid.shape)
        white = grid.forward(rng.random(shape, np.float32) - np.float32(0.5))
        white *= self.sample.kept / np.maximum(np.abs(white), np.float32(1e-30))
        return np.concatenate([modes[None], white])


class Rung(ABC):
    """A class of estimator: a translation-equivariant map from whitened maps to `width` fields."""

    name: ClassVar[str]
    width: ClassVar[int] = 1
    batch_pixels: ClassVar[int] = BATCH_PIXELS

    def __init__(self, grid: Grid) -> None:
        self.grid = grid

    @abstractmethod
    def fit(self, training: Training) -> None:
        """Learn the score."""

    @abstractmethod
    def __call__(self, jet: Complexes) -> Complexes:
        """The fields' jet, (1 + probes, map, width, band, ky, kx)."""

    @abstractmethod
    def state(self) -> Arrays:
        """The real arrays that were learnt."""

    @abstractmethod
    def load(self, arrays: Mapping[str, Any]) -> None:
        """Take up the arrays that `state` returned."""


def weighted(grid: Grid, modes: Complexes, factors: Floats | Booleans) -> Complexes:
    """The modes of the maps after each pixel is multiplied by its factor."""
    return grid.forward(grid.inverse(modes) * factors.astype(np.float32, copy=False))


def apart(batch: Batch) -> Batch:
    """Each band as a map of its own, for the rungs that treat all bands alike."""
    bands = batch.modes.shape[1]
    fade = None if batch.fade is None else batch.fade.repeat(bands, axis=0)
    scored = None if batch.scored is None else batch.scored.repeat(bands, axis=0)
    return Batch(batch.modes.reshape(-1, 1, *batch.modes.shape[2:]), fade, scored)


def smoothings(grid: Grid, widths: tuple[float, ...]) -> Floats:
    """Gaussian filters with those σ in pixels, each keeping white noise at unit variance."""
    filters = np.exp(-2 * (np.pi * np.array(widths)[:, None, None] * grid.k) ** 2)
    filters /= np.sqrt(grid.total(filters**2) / grid.size)[:, None, None]
    return np.asarray(filters, np.float32)


def differentiate(
    field: Callable[[Complexes], Complexes], jet: Complexes, step: float
) -> Complexes:
    """The jet of a field, by central differences.

    `field` takes one band's modes (n, ky, kx) to (n, width, ky, kx), and is applied to each band.
    """
    points = jet if len(jet) == 1 else jet[0] + step * np.concatenate([jet[1:], -jet[1:]])
    values = field(points.reshape(-1, *jet.shape[3:]))
    values = values.reshape(*points.shape[:3], *values.shape[1:]).swapaxes(2, 3)
    if len(jet) == 1:
        return values
    above, below = np.split(values, 2)
    return np.concatenate([(above[:1] + below[:1]) / 2, (above - below) / (2 * step)])
