"""The essay's learned estimator: five perceptrons that read the modes from a frame."""

import itertools

import numpy as np
import torch
from torch import Tensor, nn

from pyverify.core.effort import Effort
from pyverify.core.seeds import stream
from pyverify.core.tensors import as_tensor, descend, reproducible
from pyverify.core.types import Floats
from pyverify.studies.instruments import MODES, SENSORS, draw_states, measure

MEMBERS = 5
_WIDTHS = (SENSORS, 96, 96, MODES)
_BATCH = 64
_VALIDATION = 1024


class Ensemble(nn.Module):
    """The members share no weights, starting point or data. They are stacked only for speed."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__()
        layers = list(itertools.pairwise(_WIDTHS))
        self.weights = nn.ParameterList(
            as_tensor(rng.uniform(-1, 1, (MEMBERS, n, m)) / n**0.5) for n, m in layers
        )
        self.biases = nn.ParameterList(torch.zeros(MEMBERS, 1, m) for _, m in layers)

    def forward(self, frames: Tensor) -> Tensor:
        """States (member, n, mode) from frames (member, n, sensor). It reads their square roots."""
        values = 2 * frames.clamp(min=0).sqrt()
        for depth, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = torch.baddbmm(biases, nn.functional.silu(values) if depth else values, weights)
        return values

    def estimate(self, frames: Floats) -> Floats:
        """Each member's states (member, n, mode) for the same frames (n, sensor)."""
        with reproducible(), torch.no_grad():
            return np.asarray(self(as_tensor(frames).expand(MEMBERS, -1, -1)).numpy(), float)


def train_ensemble(operator: Floats, *, absence: float, effort: Effort, seed: int) -> Ensemble:
    """Least squares on fresh frames, in whose states a share `absence` of the modes is zero."""
    ensemble = Ensemble(stream(seed, "ensemble")).float()

    def loss(rng: np.random.Generator, count: int) -> Tensor:
        states = draw_states(rng, MEMBERS * count, absence=absence)
        frames = as_tensor(measure(rng, operator, states)).view(MEMBERS, count, SENSORS)
        return torch.square(ensemble(frames) - as_tensor(states).view(MEMBERS, count, MODES)).mean()

    with reproducible():
        descend(
            ensemble,
            lambda batch: loss(stream(seed, "ensemble batch", batch), _BATCH),
            lambda: float(loss(stream(seed, "ensemble validation"), _VALIDATION)),
            steps=effort.pick(600, 2500, 12000),
            rate=1e-2,
            label="Training the ensemble",
        )
    return ensemble
