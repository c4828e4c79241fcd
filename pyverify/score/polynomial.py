"""The quadratic and cubic rungs, which use the bispectrum and then the trispectrum.

Their features are products of the map smoothed on three scales. The head is linear in them, so
the fit is one ridge solve for each band.
"""

from itertools import combinations_with_replacement
from typing import ClassVar

import torch
from torch import Tensor

from pyverify.core.grid import Grid
from pyverify.core.tensors import to_modes
from pyverify.core.types import Integers
from pyverify.noise.samples import Batch
from pyverify.score.moments import BANDS, MomentMeter, Moments, band_index, solve
from pyverify.score.rung import Rung, Training, differentiate, smoothings

_SCALES = (0.0, 1.0, 2.5)
_SATURATION = 10.0
"""Factors saturate smoothly at this many sigma, so that heavy tails leave the rung a variance."""


class Polynomial(Rung):
    """A Volterra filter up to `degree`."""

    degree: ClassVar[int]
    filters: Tensor
    bands: Tensor
    coefficients: Tensor

    def __init__(self, grid: Grid) -> None:
        super().__init__(grid)
        self._terms = [
            term
            for order in range(2, self.degree + 1)
            for term in combinations_with_replacement(range(len(_SCALES)), order)
        ]
        self.register_buffer("filters", smoothings(grid, _SCALES), persistent=False)
        self.register_buffer("bands", torch.as_tensor(band_index(grid)), persistent=False)
        self.register_buffer("coefficients", torch.zeros(BANDS, 2 + len(self._terms)))

    def forward(self, modes: Tensor) -> Tensor:
        """The features, combined band by band."""
        weights = self.coefficients.T[:, self.bands, None]
        combined = (torch.view_as_real(self._features(modes)) * weights).sum(dim=1, keepdim=True)
        return torch.view_as_complex(combined)

    def fit(self, training: Training) -> None:
        """Solve for each band's coefficients."""
        meter = MomentMeter(self.grid, training.emphasis[None], training.device)

        def measure(batch: Batch, indices: Integers) -> Moments:
            probes = training.probes(self.name, indices[0], len(indices))
            fields = differentiate(self._features, training.tensor(batch.modes), probes, 0.01)
            return meter(batch, *fields, probes)

        maps = training.first(training.split.fit, training.effort.pick(2**21, 2**24, 2**25))
        moments = Moments.joined(
            list(training.over(maps, measure, f"Fitting the {self.name} rung"))
        )
        best = solve(moments.gram.sum(axis=0)[0], moments.response.sum(axis=0)[0], ridge=1e-4)
        self.coefficients.copy_(training.tensor(best))

    def _features(self, modes: Tensor) -> Tensor:
        """The map, a constant that takes out the products' mean, and the products."""
        smooth = self.to_maps(modes[:, None] * self.filters)
        factors = (_SATURATION * torch.tanh(smooth / _SATURATION)).unbind(1)
        products: dict[tuple[int, ...], Tensor] = {(i,): x for i, x in enumerate(factors)}
        for term in self._terms:
            products[term] = products[term[:-1]] * factors[term[-1]]
        fields = [torch.ones_like(factors[0]), *(products[term] for term in self._terms)]
        return torch.cat([modes[:, None], to_modes(torch.stack(fields, 1))], dim=1)


class Quadratic(Polynomial):
    """Products of two factors."""

    name = "quadratic"
    degree = 2


class Cubic(Polynomial):
    """Products of two and of three factors."""

    name = "cubic"
    degree = 3
