"""Bounds on η from posterior chains, for sources u in a map n = A u + Gaussian background.

Two chains start from the true sources, with averaged scores a and b. E[ab] ≥ I by Jensen, however
badly they mix. Two more start from the prior, with scores c and d, and are a test function. With a
control f of known rung R, and since each chain from the truth has the true score as its mean:

    upper = R + E[(a − f)(b − f)]        lower = upper − E[(a − c)(b − d)]
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyverify.core.covariance import MatchedFilter
from pyverify.core.effort import Effort
from pyverify.core.estimate import Estimate
from pyverify.core.grid import Grid, power
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.threads import thread_map
from pyverify.core.types import Complexes, Floats, Integers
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
        from pyverify.noise.bounds.sweeps import PAIR_REACH, sweep  # numba is slow to import.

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


_TYPICAL_COUPLING = 1000


@dataclass(frozen=True)
class Control:
    """A test function of one band's whitened modes, and its rung as measured on other maps.

    Attributes:
        grid: The grid that the function is for, or None if any will do.
    """

    score: Callable[[Complexes], Complexes]
    rung: Estimate
    grid: Grid | None = None


MATCHED_FILTER = Control(lambda modes: modes, Estimate(value=1))


@dataclass(frozen=True)
class Bracket:
    """Bounds on η for one source."""

    lower: Estimate
    upper: Estimate


def chain_bracket(
    sampler: SourceSampler,
    filters: Sequence[MatchedFilter],
    controls: Sequence[Control],
    *,
    effort: Effort = Effort.STANDARD,
    seed: int = 0,
) -> list[Bracket]:
    """The bracket for each filter's source. A better control gives smaller errors."""
    maps, sweeps = effort.pick((12, 96), (32, 400), (48, 1200))
    crowding = 128**2 / sampler.grid.size
    maps = round(maps * np.clip(crowding, 0.5, 16))
    slowness = max(1, sampler.coupling.size / _TYPICAL_COUPLING) * max(1, 0.5 / crowding)
    sweeps = max(8, round(sweeps / slowness))
    whitening = np.sqrt(filters[0].precision)
    colouring = filters[0].kept * np.sqrt(filters[0].spectrum)

    def gaps(index: int) -> Floats:
        rng = stream(seed, "chains", index)
        truth = sampler.draw(rng)
        modes = sampler.observe(truth, rng)
        a, b = (colouring * sampler.score(modes, truth, rng, sweeps, sweeps // 4) for _ in range(2))
        c, d = (
            colouring * sampler.score(modes, sampler.draw(rng), rng, sweeps, sweeps // 4)
            for _ in range(2)
        )
        rows = []
        for matched, control in zip(filters, controls, strict=True):
            f = control.score(whitening * sampler.centred(modes))
            above = np.sum(matched.band * ((a - f) * (b - f).conj()).real)
            width = (
                np.sum(matched.band * ((a - c) * (b - d).conj() + (a - d) * (b - c).conj()).real)
                / 2
            )
            rows.append((above - width, above))
        return np.array(rows)

    results = np.array(list(track(thread_map(gaps, range(maps)), "Running posterior chains", maps)))
    # The bracket's width cannot be negative, though its estimate can.
    results[..., 0] -= np.maximum((results[..., 0] - results[..., 1]).mean(axis=0), 0)
    return [
        Bracket(*(_plus(control.rung, Estimate.from_samples(gap)) for gap in results[:, index].T))
        for index, control in enumerate(controls)
    ]


def _plus(first: Estimate, second: Estimate) -> Estimate:
    return Estimate(value=first.value + second.value, error=math.hypot(first.error, second.error))
