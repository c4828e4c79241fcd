"""Training the ResNet on injected sources.

The plain loss is the mean squared error, whose optimum is the posterior mean. The corrected loss
adds λ = 15 times the mean squared bias over 8 bins of amplitude.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.seeds import stream
from pyverify.core.tensors import as_tensor, choose_device, descend, initialise, reproducible
from pyverify.core.types import Complexes, Floats, Integers
from pyverify.estimators.base import Card
from pyverify.estimators.resnet import ResNetEstimator, new_network
from pyverify.estimators.whitening import Whitener
from pyverify.noise.bench.base import Bench
from pyverify.noise.bench.simulated import ModelBench

BIAS_WEIGHT, BINS = 15.0, 8
_WINDOW = 64
_WINDOWS_PER_MAP = 4
_VALIDATION_BATCHES = 24


def fit_resnet(
    card: Card,
    bench: Bench,
    prior: Floats,
    *,
    steps: int | None,
    width: int | None,
    device: str | None,
) -> ResNetEstimator:
    """Train on amplitudes from `prior`, sorted and equally likely. A GPU gets a larger job."""
    effort, where = Effort(card.effort), choose_device(device)
    scale = 1 if where.type == "cpu" else 4
    whitener = Whitener.of(bench, centred=isinstance(bench, ModelBench))
    # Where maps are not periodic, the window needs room to move about.
    window = min(_WINDOW, int(min(whitener.grid.shape) * (1 if bench.periodic else 0.8)) // 16 * 16)
    if not window:
        raise InputError("the maps are too small for the ResNet: give a cutout of 24 px or more")
    network = new_network(window, width or scale * effort.pick(8, 12, 16))
    initialise(network, card.seed)
    estimator = ResNetEstimator(card, whitener, network.to(where), float(prior.mean()), where)
    read, size = _reader(bench, whitener), 4 * BINS * scale
    fit, validate = np.split(np.arange(len(bench)), [len(bench) - min(len(bench) // 5, 1024)])

    def loss(maps: Integers, rng: np.random.Generator) -> Tensor:
        chosen = maps[rng.integers(len(maps), size=size // _WINDOWS_PER_MAP)]
        noise = _windows(estimator, estimator.planes(read(chosen)), rng, periodic=bench.periodic)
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
                errors - noise[:, 1, window // 2, window // 2]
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
            steps=steps or scale * effort.pick(400, 1600, 6000),
            rate=0.003,
            label="Training the ResNet",
        )
    return estimator


def squared_bias(errors: Tensor) -> Tensor:
    """The mean over bins of the squared bias, from products of different samples: so unbiased."""
    binned = errors.view(-1, BINS)
    pairs = binned.sum(dim=0).square() - binned.square().sum(dim=0)
    return pairs.mean() / (len(binned) * (len(binned) - 1))


def _reader(bench: Bench, whitener: Whitener) -> Callable[[Integers], Complexes]:
    """Whitened modes by index: drawn afresh from a model, and else held in memory."""
    if isinstance(bench, ModelBench):
        if bench.periodic:
            return lambda indices: bench.modes(indices) * whitener.gains
        return lambda indices: whitener(bench.read(indices))
    modes = np.concatenate([whitener(maps).astype(np.complex64) for _, maps in bench.stream()])
    return lambda indices: modes[indices]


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
