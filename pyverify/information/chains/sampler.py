"""The posterior of the sources u behind a map n = A u + Gaussian background."""

import math
from functools import cached_property

import numpy as np

from pyverify.core.grid import Grid, power
from pyverify.core.types import Complexes, Floats, Integers
from pyverify.information.chains.sweeps import PAIR_REACH, sweep
from pyverify.noise.counts import alias_table
from pyverify.noise.model import NoiseModel

_STEPS_PER_SIGMA = 16
_MAX_LATTICE = 2**18
_COUPLING_TOLERANCE = 4e-4
_REFRESH = 16
_VECTOR = 32


class SourceSampler:
    """Chains over a lattice of fluxes.

    Args:
        prior: The probability of 0, 1, 2... steps of flux in a pixel.
        response: Ã, the modes that one step of flux adds.
        precision: 1/S of the background, and 0 at the modes that are not kept.
    """

    def __init__(self, grid: Grid, prior: Floats, response: Complexes, precision: Floats) -> None:
        self.grid, self.response, self.precision = grid, response, precision
        self._prior = prior / prior.sum()
        self._log_prior = np.log(np.maximum(self._prior, 1e-300))
        self._aliases = alias_table(np.arange(len(prior), dtype=float), self._prior)
        self._hessian = np.fft.irfft2(power(response) * precision, grid.shape)

    @classmethod
    def for_model(cls, model: NoiseModel) -> "SourceSampler | None":
        """The sampler, or None unless the model is sources on one Gaussian background."""
        if model.counts is None or len(model.structure) != 1 or model.laws:
            return None
        grid, population = model.grid, model.counts.per_pixel(model.pixel)
        precision = model.kept / np.where(model.kept, model.background, 1)
        (shape,) = model.event_shapes
        # The step is a small part of the flux that the background lets one resolve.
        step = (grid.total(power(shape) * precision) / grid.size) ** -0.5 / _STEPS_PER_SIGMA
        step = min(step, population.cumulant(2) ** 0.5 / _STEPS_PER_SIGMA)
        size = 2 ** math.ceil(math.log2(population.reach / step + 2))
        if size > _MAX_LATTICE:
            return None
        prior = np.fft.irfft(np.exp(population.log_characteristic(float(step), size)), size)
        return cls(grid, np.where(prior > 1e-16, prior, 0), shape * step, precision)

    @cached_property
    def coupling(self) -> Floats:
        """The Hessian about one pixel, out to where it is negligible."""
        size = np.abs(self._hessian)
        strong = size > _COUPLING_TOLERANCE * size[0, 0]
        height, width = (
            2 * int(np.broadcast_to(np.abs(offset), size.shape)[strong].max()) + 1
            for offset in self.grid.offsets
        )
        if width > 1:
            width = -(-width // _VECTOR) * _VECTOR
        return self._around(min(height, self.grid.shape[0]), min(width, self.grid.shape[1]))

    def draw(self, rng: np.random.Generator) -> Integers:
        """Fluxes from the prior."""
        return rng.choice(len(self._prior), self.grid.shape, p=self._prior)

    def observe(self, flux: Integers, rng: np.random.Generator) -> Complexes:
        """The modes of a map of those sources, with a fresh background."""
        rms = np.divide(
            1, np.sqrt(self.precision), out=0 * self.precision, where=self.precision > 0
        )
        background = rms * self.grid.forward(rng.standard_normal(self.grid.shape))
        return np.asarray(self._sky(flux) + background)

    def centred(self, modes: Complexes) -> Complexes:
        """The modes without the ensemble's mean."""
        mean = np.sum(self._prior * np.arange(len(self._prior)))
        return modes - self._sky(np.full(self.grid.shape, mean))

    def score(
        self,
        modes: Complexes,
        start: Integers,
        rng: np.random.Generator,
        sweeps: int,
        burn: int = 0,
    ) -> Complexes:
        """N_g⁻¹(n − Aū), where ū averages a chain's states after the first `burn` sweeps."""
        flux, coupling, nx = start.astype(np.int64), self.coupling, self.grid.shape[1]
        near = self._around(2 * PAIR_REACH + 1, 2 * PAIR_REACH + 1)
        left, total = coupling.shape[1] // 2, np.zeros(self.grid.shape)
        for length in (burn, sweeps):
            total[:] = 0
            for done in range(0, length, _REFRESH):
                # The exact pull, so that the truncated coupling's error cannot build up.
                pull = np.zeros((len(flux), nx + coupling.shape[1] - 1), np.float32)
                residual = self.response.conj() * self.precision * (modes - self._sky(flux))
                pull[:, left : left + nx] = self.grid.inverse(residual)
                steps = min(_REFRESH, length - done)
                sweep(rng, flux, pull, coupling, near, self._log_prior, self._aliases, total, steps)
        return np.asarray(self.precision * (modes - self._sky(total / sweeps)))

    def _sky(self, flux: Floats | Integers) -> Complexes:
        return self.response * self.grid.forward(flux.astype(float))

    def _around(self, height: int, width: int) -> Floats:
        rows, columns = (
            (np.arange(n) - n // 2) % side
            for n, side in zip((height, width), self.grid.shape, strict=True)
        )
        return self._hessian[np.ix_(rows, columns)].astype(np.float32)
