"""What every rung is, and what it is fitted from."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from pyverify.core.effort import Effort
from pyverify.core.grid import Grid
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.tensors import as_tensor, to_maps, to_modes
from pyverify.core.threads import thread_map
from pyverify.core.types import Floats, Integers
from pyverify.noise.samples import Batch, Sample, Split

Result = TypeVar("Result")

_BATCH_PIXELS = 2**15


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
    device: torch.device

    def tensor(self, values: Any) -> Tensor:
        """The array on the device."""
        return as_tensor(values, self.device)

    def first(self, indices: Integers, pixels: float) -> Integers:
        """As many of the maps as make up about that many pixels."""
        return indices[: max(1, round(pixels / self.sample.grid.size))]

    def over(
        self,
        indices: Integers,
        work: Callable[[Batch, Integers], Result],
        label: str | None = None,
        pixels: int = _BATCH_PIXELS,
    ) -> Iterator[Result]:
        """`work(batch, its indices)` for the maps, in fixed batches, on all threads."""
        size = max(1, pixels // self.sample.grid.size)
        pieces = np.split(indices, range(size, len(indices), size))

        def run(piece: Integers) -> Result:
            with torch.no_grad():
                return work(self.sample.batch(piece), piece)

        results = thread_map(run, pieces)
        return iter(track(results, label, len(pieces))) if label else results

    def probes(self, purpose: str, index: int, count: int) -> Tensor:
        """White fields ε on the kept modes. Each |ε̃| is 1, so a filter has no probe noise."""
        grid, rng = self.sample.grid, stream(self.seed, f"probe {purpose}", index)
        white = to_modes(self.tensor(rng.standard_normal((count, *grid.shape), np.float32)))
        scale = self.tensor(self.sample.kept) / torch.hypot(white.real, white.imag).clamp(min=1e-30)
        return torch.complex(white.real * scale, white.imag * scale)


class Rung(nn.Module):
    """Maps whitened modes (n, ny, nx//2 + 1) to the modes of `width` fields, (n, width, ...)."""

    name: ClassVar[str]
    width: ClassVar[int] = 1
    batch_pixels: ClassVar[int] = _BATCH_PIXELS

    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self.grid = grid

    @abstractmethod
    def fit(self, training: Training) -> None:
        """Learn the score."""

    @abstractmethod
    def forward(self, modes: Tensor) -> Tensor:
        """The fields."""

    def to_maps(self, modes: Tensor) -> Tensor:
        """The maps with these modes."""
        return to_maps(modes, self.grid)


def smoothings(grid: Grid, widths: tuple[float, ...]) -> Tensor:
    """Gaussian filters with those σ in pixels, each keeping white noise at unit variance."""
    filters = np.exp(-2 * (np.pi * np.array(widths)[:, None, None] * grid.k) ** 2)
    return as_tensor(filters / np.sqrt(grid.total(filters**2) / grid.size)[:, None, None])


def differentiate(
    field: Callable[[Tensor], Tensor], modes: Tensor, probes: Tensor, step: float
) -> tuple[Tensor, Tensor]:
    """A field's value, and its derivative along the probes, by a central difference."""
    above, below = field(torch.cat([modes + step * probes, modes - step * probes])).chunk(2)
    return (above + below) / 2, (above - below) / (2 * step)
