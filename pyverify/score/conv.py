"""The conv rung: a small convolutional network, trained on the bound itself."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pyverify.core.grid import Grid
from pyverify.core.seeds import stream
from pyverify.core.tensors import SHARDS, descend, initialise, to_modes
from pyverify.core.types import Integers
from pyverify.noise.samples import Batch
from pyverify.score.rung import Rung, Training, differentiate, smoothings

_SCALES = (0.0, 0.7, 1.4, 2.8)
_CHANNELS = 16
_DILATIONS = (2, 1, 3)
_REACH = 1 + sum(_DILATIONS)
_SHARD_PIXELS = 2**14


class Conv(Rung):
    """x plus a network that reads and writes the map on four scales.

    The activation is not odd, or skewness would be invisible.
    """

    name = "conv"
    filters: Tensor

    def __init__(self, grid: Grid) -> None:
        super().__init__(grid)
        self.register_buffer("filters", smoothings(grid, _SCALES), persistent=False)
        self.read = nn.Conv2d(len(_SCALES), _CHANNELS, 3, padding=1)
        self.layers = nn.ModuleList(
            nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=d, dilation=d) for d in _DILATIONS
        )
        self.layers.append(nn.Conv2d(_CHANNELS, _CHANNELS, 1))
        self.write = nn.Conv2d(_CHANNELS, len(_SCALES), 1)

    def forward(self, modes: Tensor) -> Tensor:
        """The network's field."""
        scales = functional.pad(
            self.to_maps(modes[:, None] * self.filters), [_REACH] * 4, "circular"
        )
        hidden = functional.silu(self.read(scales.contiguous(memory_format=torch.channels_last)))
        for layer in self.layers:
            hidden = hidden + functional.silu(layer(hidden))
        written = self.write(hidden)[..., _REACH:-_REACH, _REACH:-_REACH].contiguous()
        return modes[:, None] + (to_modes(written) * self.filters).sum(dim=1, keepdim=True)

    def fit(self, training: Training) -> None:
        """Descend on E[f²] − 2E[t̂·∇f]. The ratio of the two would leave the scale loose."""
        initialise(self, training.seed)
        self.write.weight.data *= 0.1
        maps, emphasis = training.split.fit, training.tensor(training.emphasis)
        size = int(np.clip(_SHARD_PIXELS // self.grid.size, 1, max(1, len(maps) // 4)))

        def loss(batch: Batch, probes: Tensor) -> Tensor:
            value, tangent = differentiate(self, training.tensor(batch.modes), probes, 0.02)
            if batch.scored is not None:
                # Only the fitted blocks count, so that their neighbours stay unseen.
                window = training.tensor(batch.scored)[:, None]
                value, tangent = (to_modes(self.to_maps(x) * window) for x in (value, tangent))
                probes = to_modes(self.to_maps(probes) * window[:, 0])
            terms = (value * value.conj() - 2 * tangent * probes[:, None].conj()).real
            return (terms * emphasis).sum()

        def fit_loss(number: int) -> Tensor:
            chosen = stream(training.seed, "conv batches", number).choice(maps, size)
            return loss(training.sample.batch(chosen), training.probes("conv", number, size)) / size

        def held_out(batch: Batch, indices: Integers) -> float:
            return float(loss(batch, training.probes("conv check", indices[0], len(indices))))

        held = training.first(training.split.validate, training.effort.pick(2**19, 2**21, 2**22))
        work = training.share * training.effort.pick(250, 2000, 8000) * _SHARD_PIXELS
        steps = min(
            work / (size * self.grid.size),
            training.effort.pick(10, 50, 100) * len(maps) / (SHARDS * size),
        )
        descend(
            self,
            fit_loss,
            lambda: sum(training.over(held, held_out)),
            steps=int(np.ceil(steps)),
            rate=0.01,
            label="Training the conv rung",
        )
