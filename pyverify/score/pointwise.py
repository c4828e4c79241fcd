"""The pointwise rung: one function of each whitened pixel. For independent pixels it is exact."""

import numpy as np
import torch
from scipy import linalg
from torch import Tensor

from pyverify.core.grid import Grid
from pyverify.core.tensors import to_modes
from pyverify.core.types import Floats, Integers
from pyverify.noise.samples import Batch
from pyverify.score.rung import Rung, Training

_KNOTS = 97
_SCALE, _REACH = 0.3, 6.0
_ROUGHNESS_PENALTIES = np.logspace(1, 9, 17)
_CAUTION = 3


class Pointwise(Rung):
    """Piecewise linear in asinh(x), and level far out. The fit is one linear solve."""

    name = "pointwise"
    heights: Tensor

    def __init__(self, grid: Grid) -> None:
        super().__init__(grid)
        self.register_buffer("heights", torch.zeros(_KNOTS))

    def forward(self, modes: Tensor) -> Tensor:
        """The function of each pixel."""
        left, share = _locate(self.to_maps(modes))
        return to_modes(torch.lerp(self.heights[left], self.heights[left + 1], share))[:, None]

    def fit(self, training: Training) -> None:
        """Maximise 2E[g′] − E[g²], as smoothly as Takeuchi's information criterion asks.

        A validation set is no help here: a rough g has so noisy a value that it wins by luck.
        """
        maps = training.first(training.split.fit, training.effort.pick(2**21, 2**23, 2**24))
        gram, slope, slope_variance = self._sums(training, maps)
        third = np.diff(np.eye(_KNOTS), 3, axis=0)

        def fitted(penalty: float) -> tuple[float, Floats]:
            inverse = linalg.inv(gram + penalty * third.T @ third + 0.1 * np.eye(_KNOTS))
            heights = inverse @ slope
            optimism = 2 * np.sum(inverse * slope_variance)
            return float(
                2 * heights @ slope - heights @ gram @ heights - _CAUTION * optimism
            ), heights

        best = max(map(fitted, _ROUGHNESS_PENALTIES), key=lambda fit: fit[0])
        self.heights.copy_(training.tensor(best[1]))

    def _sums(self, training: Training, indices: Integers) -> tuple[Floats, Floats, Floats]:
        """Σψψᵀ, Σψ′ and Σψ′ψ′ᵀ over pixels, for the hat functions ψ."""

        def measure(batch: Batch, _: Integers) -> Floats:
            x = self.to_maps(training.tensor(batch.modes)).cpu()
            x = x.flatten() if batch.scored is None else x[torch.as_tensor(batch.scored)]
            left, share = (part.numpy() for part in _locate(x))
            inside = (share > 0) & (share < 1)
            rate = inside * (_KNOTS - 1) / (2 * _REACH) / np.hypot(x.numpy(), _SCALE)
            terms = ((1 - share) ** 2, share**2, share * (1 - share), rate, rate**2)
            return np.array([np.bincount(left, term, _KNOTS - 1) for term in terms])

        lower, upper, both, rate, squares = np.sum(list(training.over(indices, measure)), axis=0)
        gram = np.diag(np.r_[lower, 0] + np.r_[0, upper]) + np.diag(both, 1) + np.diag(both, -1)
        steps = np.diff(np.eye(_KNOTS), axis=0)
        return gram, steps.T @ rate, (steps.T * squares) @ steps


def _locate(x: Tensor) -> tuple[Tensor, Tensor]:
    """The knot to the left of each value, and how far it lies towards the next."""
    position = ((torch.asinh(x / _SCALE) / _REACH + 1) * ((_KNOTS - 1) / 2)).clamp(0, _KNOTS - 1)
    left = position.floor().clamp(max=_KNOTS - 2)
    return left.long(), position - left
