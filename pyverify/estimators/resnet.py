"""A small ResNet that regresses the amplitude, and its training on injected sources.

It reads a central window of the whitened bands, and of their correlation with the whitened source.
All these planes are linear in the map, so a source is injected by adding its own planes. The plain
loss is the mean squared error, whose optimum is the posterior mean. The corrected loss adds λ = 15
times the mean squared bias over 8 bins of amplitude.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.seeds import stream
from pyverify.core.tensors import (
    as_tensor,
    choose_device,
    descend,
    initialise,
    reproducible,
    to_maps,
)
from pyverify.core.types import Complexes, Floats, Integers
from pyverify.estimators.base import Arrays, Card, Estimator, Recipe, prefixed, under
from pyverify.estimators.whitening import Whitener, in_pieces
from pyverify.noise.bench.base import Bench

MAX_WIDTH = 256
BIAS_WEIGHT, BINS = 15.0, 8
_WINDOW = 64
_WINDOWS_PER_MAP = 4
_VALIDATION_BATCHES = 24
_PIECE_PIXELS = 2**19


class _Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, hidden: Tensor) -> Tensor:
        change: Tensor = self.second(functional.silu(self.first(hidden)))
        return hidden + change


class ResNet(nn.Module):
    """Three stages, each at half the resolution of the last, then a residual dense head."""

    def __init__(self, window: int, width: int, bands: int) -> None:
        super().__init__()
        self.window, self.width = window, width
        channels = (bands + 1, width, 2 * width, 2 * width)
        self.stages = nn.Sequential()
        for before, after in pairwise(channels):
            self.stages.extend([nn.Conv2d(before, after, 3, stride=2, padding=1), _Block(after)])
        side = window // 8
        # Pooling alone would lose the source's position, so the head also reads the centre.
        self.read = nn.Linear(2 * channels[-1], 4 * width)
        self.centre = side // 2
        self.hidden = nn.Linear(4 * width, 4 * width)
        self.write = nn.Linear(4 * width, 1)

    def forward(self, planes: Tensor) -> Tensor:
        """One number for each of (n, band + 1, window, window)."""
        maps = self.stages(planes.contiguous(memory_format=torch.channels_last))
        features = self.read(
            torch.cat([maps[..., self.centre, self.centre], maps.mean(dim=(2, 3))], dim=1)
        )
        output: Tensor = self.write(features + functional.silu(self.hidden(features)))
        return output[:, 0]


@dataclass(eq=False, repr=False)
class ResNetEstimator(Estimator):
    """Â = middle + σ_MF·network(d − middle·τ), where `middle` is the prior's mean."""

    whitener: Whitener
    network: ResNet
    middle: float
    device: torch.device

    @classmethod
    def fit(cls, card: Card, bench: Bench, recipe: Recipe) -> Self:
        """Train on amplitudes from the recipe's prior. A GPU gets a job four times as large."""
        effort, where = Effort(card.effort), choose_device(recipe.device)
        scale, whitener = 1 if where.type == "cpu" else 4, Whitener.of(bench)
        # Where maps are not periodic, the window needs room to move about.
        room = min(whitener.grid.shape) * (1 if bench.window.periodic else 0.8)
        if not (window := min(_WINDOW, int(room) // 16 * 16)):
            raise InputError(
                "the maps are too small for the ResNet: give a cutout of 24 px or more"
            )
        network = _new_network(window, recipe.width or scale * effort.pick(8, 12, 16), card.bands)
        initialise(network, card.seed)
        estimator = cls(card, whitener, network.to(where), float(recipe.prior.mean()), where)
        steps = recipe.steps or scale * effort.pick(400, 1600, 6000)
        _train(estimator, bench, recipe.prior, steps, 4 * BINS * scale)
        return estimator

    def estimate(self, maps: Floats) -> Floats:
        """The amplitudes."""

        def work(piece: Floats) -> Floats:
            planes = (
                self.cropped(self.planes(self.whitener(piece))) - self.middle * self.source_planes
            )
            with torch.no_grad():
                return np.asarray(self.network(planes).cpu().numpy(), float)

        with reproducible():
            return self.middle + self.card.sigma_mf * in_pieces(work, maps, _PIECE_PIXELS)

    def planes(self, modes: Complexes) -> Tensor:
        """The planes of whole maps, (n, band + 1, ny, nx), each with unit variance on noise."""
        white = as_tensor(modes, self.device)
        matched = (white * self._matched).sum(dim=1, keepdim=True)
        return to_maps(torch.cat([white, matched], dim=1), self.whitener.grid)

    def cropped(self, planes: Tensor) -> Tensor:
        """The network's window."""
        side = self.network.window
        top, left = (centre - side // 2 for centre in self.whitener.grid.centre)
        return planes[..., top : top + side, left : left + side]

    @cached_property
    def source_planes(self) -> Tensor:
        """The window's planes for a source of unit amplitude."""
        return self.cropped(self.planes(self.whitener.template[None]))

    @cached_property
    def _matched(self) -> Tensor:
        unit = self.whitener.centred_template.conj() / self.whitener.information**0.5
        return as_tensor(unit * self.whitener.grid.size**0.5, self.device)

    def state(self) -> tuple[dict[str, Any], Arrays]:
        """The whitener and the network."""
        settings = {
            "window": self.network.window,
            "width": self.network.width,
            "middle": self.middle,
        }
        weights = {name: x.cpu().numpy() for name, x in self.network.state_dict().items()}
        return settings, prefixed("whitener", self.whitener.state()) | prefixed("network", weights)

    @classmethod
    def restore(cls, card: Card, arrays: Arrays, device: str | None) -> Self:
        """Rebuild the estimator from the settings and the arrays that `state` saved."""
        settings, where = card.settings, choose_device(device)
        network = _new_network(settings["window"], min(settings["width"], MAX_WIDTH), card.bands)
        network.load_state_dict({k: torch.tensor(x) for k, x in under("network", arrays).items()})
        return cls(
            card,
            Whitener.restore(under("whitener", arrays)),
            network.to(where),
            float(settings["middle"]),
            where,
        )


def _new_network(window: int, width: int, bands: int) -> ResNet:
    """A network, made without touching torch's global generator."""
    with torch.random.fork_rng(devices=[]):
        return ResNet(window, width, bands).float()


def _train(estimator: ResNetEstimator, bench: Bench, prior: Floats, steps: int, size: int) -> None:
    """Descend on batches of that `size`. The `prior` is sorted, equally likely amplitudes."""
    card, network, where = estimator.card, estimator.network, estimator.device
    read, window = estimator.whitener.reader(bench), network.window
    fit, validate = bench.split(0.8)
    validate = validate[:1024]

    def loss(maps: Integers, rng: np.random.Generator) -> Tensor:
        chosen = maps[rng.integers(len(maps), size=size // _WINDOWS_PER_MAP)]
        noise = _windows(
            estimator, estimator.planes(read(chosen)), rng, periodic=bench.window.periodic
        )
        # Sample i falls in bin i mod 8, so that the windows of one map are in different bins.
        quantiles = (np.arange(size) % BINS + rng.random(size)) / BINS
        amplitudes = as_tensor(
            prior[(quantiles * len(prior)).astype(int)] - estimator.middle, where
        )
        errors = (
            network(noise + amplitudes[:, None, None, None] * estimator.source_planes)
            - amplitudes / bench.sigma
        )
        total: Tensor = errors.square().mean()
        if card.loss == "corrected":
            # The filter's output on the noise has a mean of 0, and takes most of the scatter out.
            total = total + BIAS_WEIGHT * squared_bias(
                errors - noise[:, -1, window // 2, window // 2]
            )
        return total

    def validation_loss() -> float:
        generators = (stream(card.seed, "resnet check", n) for n in range(_VALIDATION_BATCHES))
        return sum(float(loss(validate, rng)) for rng in generators)

    with reproducible():
        descend(
            network,
            lambda number: loss(fit, stream(card.seed, "resnet batches", number)),
            validation_loss,
            steps=steps,
            rate=0.003,
            label="Training the ResNet",
        )


def squared_bias(errors: Tensor) -> Tensor:
    """The mean over bins of the squared bias, from products of different samples: so unbiased."""
    binned = errors.view(-1, BINS)
    pairs = binned.sum(dim=0).square() - binned.square().sum(dim=0)
    return pairs.mean() / (len(binned) * (len(binned) - 1))


def _windows(
    estimator: ResNetEstimator, planes: Tensor, rng: np.random.Generator, *, periodic: bool
) -> Tensor:
    """Windows at random places in each map, since the noise is stationary."""
    shape = np.array(planes.shape[2:])
    reach = shape if periodic else (shape - estimator.network.window - 1) // 2
    shifts = rng.integers(-reach, reach + 1, (len(planes), _WINDOWS_PER_MAP, 2)).tolist()
    return torch.stack(
        [
            estimator.cropped(one.roll(shift, (1, 2)))
            for one, own in zip(planes, shifts, strict=True)
            for shift in own
        ]
    )
