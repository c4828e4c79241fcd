"""The paper's rungs that are trained by descent: reweight and conv. Importing this loads torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pyverify.core.grid import Grid
from pyverify.core.seeds import stream
from pyverify.core.tensors import (
    SHARDS,
    as_tensor,
    choose_device,
    descend,
    initialise,
    to_maps,
    to_modes,
)
from pyverify.core.types import Complexes, Integers
from pyverify.score.rung import Arrays, Rung, Training, apart, differentiate, smoothings

_GROUPS = 8
_HIDDEN = 64
_SHARD_MAPS = 96
_MAX_EPOCHS = 30
_MIN_STEPS = 30
_FIRST_RING = 64
_HOLD = 0.02
_TINY = 1e-12

_SCALES = (0.0, 0.7, 1.4, 2.8)
_CHANNELS = 16
_DILATIONS = (2, 1, 3)
_REACH = 1 + sum(_DILATIONS)
_SHARD_PIXELS = 2**14
_STEP = 0.02


class Network(nn.Module, Rung):
    """A rung with weights. `forward` takes one band's modes (n, ky, kx) to (n, width, ky, kx)."""

    def __init__(self, grid: Grid) -> None:
        nn.Module.__init__(self)
        Rung.__init__(self, grid)

    def __call__(self, jet: Complexes) -> Complexes:
        """The fields, with derivatives by central differences."""

        def field(modes: Complexes) -> Complexes:
            with torch.no_grad():
                return np.asarray(self.forward(self.tensor(modes)).cpu())

        return differentiate(field, jet, 3e-3)

    def tensor(self, values: Any) -> Tensor:
        """The array, on the device that holds the weights."""
        return as_tensor(values, next(self.parameters()).device)

    def place(self, device: str | None) -> None:
        """Move to that device, in single precision whatever torch's default is."""
        self.to(choose_device(device), torch.float32)

    def state(self) -> Arrays:
        """The weights."""
        return {name: value.cpu().numpy() for name, value in self.state_dict().items()}

    def load(self, arrays: Mapping[str, Any]) -> None:
        """Take up the weights."""
        self.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})


class Reweight(Network):
    """A linear filter that each map chooses from its own power spectrum.

    It has two fields. One divides each ring by its measured power, and needs no training. In the
    other a network predicts the inverse power of each small patch of modes from the power in the
    others. Patches are single modes at low |k| and grow with it. `resolution` under 1 widens them.
    """

    name = "reweight"
    width = 2
    batch_pixels = 2**17
    patches: Tensor
    rings: Tensor
    multiplicity: Tensor
    centre: Tensor

    def __init__(self, grid: Grid, resolution: float) -> None:
        super().__init__(grid)
        patches = _patches(grid, resolution)
        self._per_group = -(-(int(patches.max()) + 1) // _GROUPS)
        # Neighbouring patches fall in different groups.
        places = stream(0, "cell groups").permutation(_GROUPS * self._per_group)
        constants = {
            "patches": places[patches],
            "rings": _rings(grid),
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
        power = self._mean_power(modes, self.rings, int(self.rings.max()) + 1)
        # 1/power has no variance in a ring that few modes are left in, unless it is held back.
        by_ring = 1 / (power + _HOLD * power.mean(dim=1, keepdim=True))
        by_patch = self._log_gains(self._patch_power(modes)).exp()
        gains = torch.stack([by_ring[:, self.rings], by_patch[:, self.patches]], dim=1)
        return modes[:, None] * gains.view(len(modes), self.width, *self.grid.mode_shape)

    def fit(self, training: Training) -> None:
        """Maximise Whittle's likelihood. No gain sees its own patch, so the bound peaks there."""

        def powers(maps: Integers, label: str | None = None) -> Tensor:
            def measure(indices: Integers) -> Tensor:
                return self._patch_power(self.tensor(training.batch(indices).modes).flatten(0, 1))

            rows = len(maps) * len(training.sample.kept)
            table, done = self.centre.new_empty(rows, len(self.centre)), 0
            for part in training.over(maps, measure, label, 2 * self.batch_pixels):
                table[done : done + len(part)] = part
                done += len(part)
            return table

        fit, held = (
            powers(training.split.fit, "Measuring powers"),
            powers(training.split.validate),
        )
        weights = self.tensor(
            np.bincount(self.patches.cpu(), training.emphasis.ravel(), len(self.centre))
        )
        rng = stream(training.seed, "reweight weights")
        initialise(self, training.seed)
        self.centre.copy_(_compress(fit[:4096]).mean(dim=0))
        self.read.data.copy_(self.tensor(rng.normal(0, 0.1, self.read.shape)))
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
        """Each group of patches is predicted from the other groups."""
        inputs = (_compress(power) - self.centre).unflatten(1, (_GROUPS, -1)).transpose(0, 1)
        parts = inputs @ self.read / len(self.centre) ** 0.5
        hidden = parts.sum(dim=0) - parts
        for layer in self.layers:
            hidden = hidden + functional.silu(layer(hidden))
        outputs = (hidden @ self.write).transpose(0, 1).flatten(1) / _HIDDEN**0.5
        return torch.clamp(outputs + self.offset, -30, 30)

    def _patch_power(self, modes: Tensor) -> Tensor:
        return self._mean_power(modes, self.patches, len(self.centre))

    def _mean_power(self, modes: Tensor, labels: Tensor, count: int) -> Tensor:
        """The mean |x̃|² of the modes with each label, or 1 where all of them were dropped."""
        power = (modes.real.square() + modes.imag.square()).flatten(1) * self.multiplicity
        # On a GPU, `index_add_` would add in an order that changes from run to run.
        rows = torch.cat([power, self.multiplicity[None]]).cpu()
        sums = rows.new_zeros(len(rows), count).index_add_(1, labels.cpu(), rows).to(power.device)
        totals, sizes = sums[:-1], sums[-1]
        return torch.where(totals > 0, totals / sizes.clamp(min=1) + _TINY, 1)


def _compress(power: Tensor) -> Tensor:
    """Nearly a logarithm, but without the long tail that a single mode's power has towards 0."""
    return 4 * power.sqrt().sqrt()


def _rings(grid: Grid) -> Integers:
    """Rings that hold 64, 256, 1024... modes in all. The last takes in any small remainder."""
    rank = np.searchsorted(
        np.sort(np.repeat(grid.k.ravel(), grid.multiplicity.ravel().astype(int))), grid.k
    )
    edges = _FIRST_RING * 4 ** np.arange(12)
    return np.searchsorted(edges[2 * edges <= grid.size], rank, side="right")


def _patches(grid: Grid, resolution: float) -> Integers:
    unit = min(128, max(grid.shape))
    radius = np.maximum(grid.k * unit, 1e-9)
    shrink = resolution * unit * 16 * np.arcsinh(radius / 16) / radius
    ky = np.where(grid.multiplicity == 1, np.abs(grid.ky), grid.ky)
    keys = np.rint(np.stack([ky * shrink, grid.kx * shrink])).astype(int).reshape(2, -1)
    return np.unique(keys, axis=1, return_inverse=True)[1].reshape(grid.mode_shape)


class Conv(Network):
    """x plus a network that reads and writes the map on four scales.

    The activation is not odd, or skewness would be invisible.
    """

    name = "conv"
    filters: Tensor

    def __init__(self, grid: Grid) -> None:
        super().__init__(grid)
        self.register_buffer("filters", as_tensor(smoothings(grid, _SCALES)), persistent=False)
        self.read = nn.Conv2d(len(_SCALES), _CHANNELS, 3, padding=1)
        self.layers = nn.ModuleList(
            nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=d, dilation=d) for d in _DILATIONS
        )
        self.layers.append(nn.Conv2d(_CHANNELS, _CHANNELS, 1))
        self.write = nn.Conv2d(_CHANNELS, len(_SCALES), 1)

    def forward(self, modes: Tensor) -> Tensor:
        """The network's field."""
        scales = functional.pad(
            to_maps(modes[:, None] * self.filters, self.grid), [_REACH] * 4, "circular"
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
        maps, emphasis = training.split.fit, self.tensor(training.emphasis)
        size = int(np.clip(_SHARD_PIXELS // self.grid.size, 1, max(1, len(maps) // 4)))

        def loss(indices: Integers, purpose: str, number: int) -> Tensor:
            batch = training.batch(indices)
            modes, probes = self.tensor(training.jet(batch.modes, purpose, number)).flatten(1, 2)
            shifted = torch.cat([modes + _STEP * probes, modes - _STEP * probes])
            above, below = self.forward(shifted)[:, 0].chunk(2)
            jet = torch.stack([(above + below) / 2, (above - below) / (2 * _STEP), probes])
            if batch.scored is not None:
                # Only the fitted blocks count, so that their neighbours stay unseen.
                jet = to_modes(to_maps(jet, self.grid) * self.tensor(apart(batch).scored))
            terms = (jet[0] * jet[0].conj() - 2 * jet[1] * jet[2].conj()).real
            return (terms * emphasis).sum()

        def fit_loss(number: int) -> Tensor:
            chosen = stream(training.seed, "conv batches", number).choice(maps, size)
            return loss(chosen, "conv", number) / size

        def held_out(indices: Integers) -> float:
            with torch.no_grad():
                return float(loss(indices, "conv check", indices[0]))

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
