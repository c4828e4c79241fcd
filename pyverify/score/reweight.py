"""The reweight rung: a linear filter that each map chooses from its own power spectrum.

It has two fields. One divides each band by its measured power, and needs no training. In the other
a network predicts the inverse power of each small cell of modes from the power in the others.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pyverify.core.grid import Grid
from pyverify.core.seeds import stream
from pyverify.core.tensors import SHARDS, descend, initialise
from pyverify.core.types import Integers
from pyverify.noise.samples import Batch
from pyverify.score.rung import Rung, Training

_GROUPS = 8
_HIDDEN = 64
_SHARD_MAPS = 96
_MAX_EPOCHS = 30
_MIN_STEPS = 30
_FIRST_BAND = 64
_HOLD = 0.02
_TINY = 1e-12


class Reweight(Rung):
    """Cells are single modes at low |k| and grow with it. `resolution` under 1 widens them all."""

    name = "reweight"
    width = 2
    batch_pixels = 2**17
    cells: Tensor
    bands: Tensor
    multiplicity: Tensor
    centre: Tensor

    def __init__(self, grid: Grid, resolution: float) -> None:
        super().__init__(grid)
        cells = _cells(grid, resolution)
        self._per_group = -(-(int(cells.max()) + 1) // _GROUPS)
        # Neighbouring cells fall in different groups.
        places = stream(0, "cell groups").permutation(_GROUPS * self._per_group)
        constants = {
            "cells": places[cells],
            "bands": _bands(grid),
            "multiplicity": grid.multiplicity.astype(np.float32),
        }
        for name, values in constants.items():
            self.register_buffer(name, torch.as_tensor(values.ravel()), persistent=False)
        self.register_buffer("centre", torch.zeros(_GROUPS * self._per_group))
        self.read = nn.Parameter(torch.zeros(_GROUPS, self._per_group, _HIDDEN))
        self.layers = nn.ModuleList(nn.Linear(_HIDDEN, _HIDDEN) for _ in range(2))
        self.write = nn.Parameter(torch.zeros(_GROUPS, _HIDDEN, self._per_group))
        self.offset = nn.Parameter(torch.zeros(_GROUPS * self._per_group))

    def forward(self, modes: Tensor) -> Tensor:
        """The modes under each of the two filters."""
        power = self._mean_power(modes, self.bands, int(self.bands.max()) + 1)
        # 1/power has no variance in a band that few modes are left in, unless it is held back.
        by_band = 1 / (power + _HOLD * power.mean(dim=1, keepdim=True))
        by_cell = self._log_gains(self._cell_power(modes)).exp()
        gains = torch.stack([by_band[:, self.bands], by_cell[:, self.cells]], dim=1)
        return modes[:, None] * gains.view(len(modes), self.width, *self.grid.mode_shape)

    def fit(self, training: Training) -> None:
        """Maximise Whittle's likelihood. No gain sees its own cell, so the bound peaks there."""

        def powers(maps: Integers, label: str | None = None) -> Tensor:
            def measure(batch: Batch, _: Integers) -> Tensor:
                return self._cell_power(training.tensor(batch.modes))

            table, done = self.centre.new_empty(len(maps), len(self.centre)), 0
            for part in training.over(maps, measure, label, 2 * self.batch_pixels):
                table[done : done + len(part)] = part
                done += len(part)
            return table

        fit, held = (
            powers(training.split.fit, "Measuring band powers"),
            powers(training.split.validate),
        )
        weights = training.tensor(
            np.bincount(self.cells.cpu(), training.emphasis.ravel(), len(self.centre))
        )
        rng = stream(training.seed, "reweight weights")
        initialise(self, training.seed)
        self.centre.copy_(_compress(fit[:4096]).mean(dim=0))
        self.read.data.copy_(training.tensor(rng.normal(0, 0.1, self.read.shape)))
        self.offset.data.copy_(-fit.mean(dim=0).log())

        def loss(power: Tensor) -> Tensor:
            log_gains = self._log_gains(power)
            return ((power * log_gains.exp() - log_gains) * weights).sum(dim=1).mean()

        def fit_loss(number: int) -> Tensor:
            rows = stream(training.seed, "reweight batches", number).integers(
                len(fit), size=_SHARD_MAPS
            )
            return loss(fit[rows])

        work = training.share * training.effort.pick(500, 3000, 10000)
        steps = min(work, max(_MIN_STEPS, _MAX_EPOCHS * len(fit) / (SHARDS * _SHARD_MAPS)))
        label = "Training the reweight rung"
        descend(self, fit_loss, lambda: float(loss(held)), steps=int(steps), rate=0.01, label=label)

    def _log_gains(self, power: Tensor) -> Tensor:
        """Each group of cells is predicted from the other groups."""
        inputs = (_compress(power) - self.centre).unflatten(1, (_GROUPS, -1)).transpose(0, 1)
        parts = inputs @ self.read / len(self.centre) ** 0.5
        hidden = parts.sum(dim=0) - parts
        for layer in self.layers:
            hidden = hidden + functional.silu(layer(hidden))
        outputs = (hidden @ self.write).transpose(0, 1).flatten(1) / _HIDDEN**0.5
        return torch.clamp(outputs + self.offset, -30, 30)

    def _cell_power(self, modes: Tensor) -> Tensor:
        return self._mean_power(modes, self.cells, len(self.centre))

    def _mean_power(self, modes: Tensor, labels: Tensor, count: int) -> Tensor:
        """The mean |x̃|² of the modes with each label, or 1 where all of them were dropped."""
        power = (modes.real.square() + modes.imag.square()).flatten(1) * self.multiplicity
        totals = power.new_zeros(len(power), count).index_add_(1, labels, power)
        sizes = power.new_zeros(count).index_add_(0, labels, self.multiplicity)
        return torch.where(totals > 0, totals / sizes.clamp(min=1) + _TINY, 1)


def _compress(power: Tensor) -> Tensor:
    """Nearly a logarithm, but without the long tail that a single mode's power has towards 0."""
    return 4 * power.sqrt().sqrt()


def resolution_for(maps: int, *, tiled: bool) -> float:
    """As fine as the data can fit. A tile's edges tie each mode to its neighbours."""
    return float(np.clip((maps / 30000) ** 0.4, 0.1, 0.3 if tiled else 1))


def _bands(grid: Grid) -> Integers:
    """Rings that hold 64, 256, 1024... modes in all. The last takes in any small remainder."""
    rank = np.searchsorted(
        np.sort(np.repeat(grid.k.ravel(), grid.multiplicity.ravel().astype(int))), grid.k
    )
    edges = _FIRST_BAND * 4 ** np.arange(12)
    return np.searchsorted(edges[2 * edges <= grid.size], rank, side="right")


def _cells(grid: Grid, resolution: float) -> Integers:
    unit = min(128, max(grid.shape))
    radius = np.maximum(grid.k * unit, 1e-9)
    shrink = resolution * unit * 16 * np.arcsinh(radius / 16) / radius
    ky = np.where(grid.multiplicity == 1, np.abs(grid.ky), grid.ky)
    keys = np.rint(np.stack([ky * shrink, grid.kx * shrink])).astype(int).reshape(2, -1)
    return np.unique(keys, axis=1, return_inverse=True)[1].reshape(grid.mode_shape)
