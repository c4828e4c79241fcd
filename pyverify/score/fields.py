"""All the rungs side by side: fitted on one split, and measured in one pass."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from pyverify.core.errors import unknown_name
from pyverify.core.grid import Grid
from pyverify.core.tensors import as_tensor, to_maps, to_modes
from pyverify.core.types import Floats, Integers
from pyverify.noise.samples import Batch
from pyverify.score.conv import Conv
from pyverify.score.moments import MomentMeter, Moments, band_index
from pyverify.score.pointwise import Pointwise
from pyverify.score.polynomial import Cubic, Quadratic
from pyverify.score.reweight import Reweight
from pyverify.score.rung import Rung, Training, differentiate

_KINDS: dict[str, type[Rung]] = {
    kind.name: kind for kind in (Reweight, Pointwise, Quadratic, Cubic, Conv)
}
RUNGS = tuple(_KINDS)
"""The nonlinear rungs, from the simplest class of estimator to the richest."""

_STEP = 3e-3
_PROBED_PIXELS = 2**22


class Fields(nn.Module):
    """The whitened map, then the fields of each named rung.

    The constructor's arguments and `state_dict()` are all that is needed to rebuild it.
    """

    def __init__(self, grid: Grid, names: Sequence[str], resolution: float) -> None:
        super().__init__()
        self.grid, self.names, self.resolution = grid, tuple(names), resolution
        self.rungs: list[Rung] = []
        for name in names:
            if name not in _KINDS:
                raise unknown_name("rung", name, RUNGS)
            with torch.random.fork_rng(devices=[]):
                rung = Reweight(grid, resolution) if name == Reweight.name else _KINDS[name](grid)
            self.rungs.append(rung)
            self.add_module(name, rung)

    def only(self, name: str) -> "Fields":
        """Just that rung, sharing its fitted state."""
        fields = Fields(self.grid, (), self.resolution)
        fields.names, fields.rungs = (name,), [self.rungs[self.names.index(name)]]
        return fields

    def columns(self, first: int) -> dict[str, list[int]]:
        """The positions of each rung's fields, after `first` linear ones."""
        ends = first + np.cumsum([rung.width for rung in self.rungs])
        return {
            r.name: list(range(end - r.width, end)) for r, end in zip(self.rungs, ends, strict=True)
        }

    def forward(self, modes: Tensor) -> Tensor:
        """(n, fields, ny, nx//2 + 1)."""
        return torch.cat([modes[:, None], *(rung(modes) for rung in self.rungs)], dim=1)

    def score(self, modes: Tensor, coefficients: Floats) -> Tensor:
        """The whitened score ŝ(x), from a head's coefficients. Rungs that it omits are not run."""
        weights = as_tensor(coefficients.T[:, band_index(self.grid)], modes.device)
        total = weights[0] * modes
        for rung, columns in zip(self.rungs, self.columns(1).values(), strict=True):
            if coefficients[:, columns].any():
                total = total + (weights[columns] * rung(modes)).sum(dim=1)
        return total

    def measure(
        self, training: Training, meter: MomentMeter, maps: Integers, label: str
    ) -> Moments:
        """The moments of each independent group of those maps. A weight map comes first."""
        repeats = int(
            np.clip(
                _PROBED_PIXELS // (len(maps) * self.grid.size), 1, training.effort.pick(2, 8, 16)
            )
        )
        tiled = training.sample.batch(maps[:1]).scored is not None

        def one_probe(batch: Batch, indices: Integers, repeat: int) -> Moments:
            modes = training.tensor(batch.modes)
            probes = training.probes(f"measure {repeat}", indices[0], len(indices))
            values, tangents = differentiate(self, modes, probes, _STEP)
            if batch.weights is not None:
                weights = training.tensor(batch.weights)
                values, tangents = (
                    torch.cat(
                        [x[:, :1], to_modes(to_maps(y, self.grid) * weights)[:, None], x[:, 1:]], 1
                    )
                    for x, y in ((values, modes), (tangents, probes))
                )
            return meter(batch, values, tangents, probes)

        def measure(batch: Batch, indices: Integers) -> Moments:
            parts = [one_probe(batch, indices, repeat) for repeat in range(repeats if tiled else 1)]
            return Moments.joined(parts).grouped(np.tile(np.arange(len(indices)), len(parts)))

        pixels = min((rung.batch_pixels for rung in self.rungs), default=Rung.batch_pixels)
        moments = Moments.joined(list(training.over(maps, measure, label, pixels)))
        return moments.grouped(training.sample.group(maps))
