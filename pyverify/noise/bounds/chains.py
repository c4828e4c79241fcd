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
from typing import NamedTuple, Self

import numpy as np

from pyverify.core.covariance import MatchedFilter
from pyverify.core.effort import Effort
from pyverify.core.estimate import Estimate
from pyverify.core.grid import Grid, power
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.threads import thread_map
from pyverify.core.types import Complexes, Floats, Integers
from pyverify.noise.counts import Clustering, Population, alias_table
from pyverify.noise.model import NoiseModel

_STEPS_PER_SIGMA = 16
_MAX_LATTICE = 2**18
_COUPLING_TOLERANCE = 4e-4
_REFRESH = 16
_RUN = 8
_NEGLIGIBLE = 1e-16

_DENSITY_LEVELS = 65
_DENSITY_SIGMAS = 5
_DENSITY_REFRESH = 4
_LEAPS = 6


class Sky(NamedTuple):
    """A chain's state: the steps of flux in each pixel, and for clustered sources the field g."""

    flux: Integers
    field: Floats | None = None


class DensitySampler:
    """The field g of clustered sources, given the flux in each pixel.

    Args:
        priors: The law of a pixel's steps of flux at each of the evenly spaced `levels` of g.
            Between two levels its logarithm is interpolated.
    """

    def __init__(self, grid: Grid, spectrum: Floats, levels: Floats, priors: Floats) -> None:
        self.grid, self._levels, self._root = grid, levels, np.sqrt(spectrum)
        weights = np.exp(-0.5 * levels**2 * grid.size / grid.total(spectrum))
        weights /= weights.sum()
        self.mean_prior = weights @ priors
        self.tilts = np.log(np.maximum(priors, _NEGLIGIBLE))
        self.tilts -= np.log(np.maximum(self.mean_prior, _NEGLIGIBLE))
        self._cumulative = np.cumsum(priors, axis=1)
        self._slopes = np.diff(self.tilts, axis=0) / (levels[1] - levels[0])
        information = weights[1:] @ (priors[1:] * self._slopes**2).sum(axis=1)
        self._mass = 1 + information * spectrum

    def places(self, field: Floats) -> Floats:
        """Where each pixel's g lies among the levels, as a fractional row."""
        rows = (field - self._levels[0]) / (self._levels[1] - self._levels[0])
        return np.asarray(np.clip(rows, 0, len(self._levels) - 1.000001))

    def draw(self, rng: np.random.Generator) -> Sky:
        """A field and its fluxes, from the prior."""
        field = self.grid.inverse(self._root * self._white(rng))
        rows = (self.places(field) + rng.random(field.shape)).astype(int)
        flux, chance = np.zeros(field.shape, np.int64), rng.random(field.shape)
        for row in np.unique(rows):
            law = self._cumulative[row]
            flux[rows == row] = np.searchsorted(law, chance[rows == row] * law[-1])
        return Sky(flux, field)

    def move(self, flux: Integers, field: Floats, rng: np.random.Generator) -> Floats:
        """One step of Hamiltonian Monte Carlo, with the posterior's mean curvature as the mass.

        The step leaves the modes that the prior all but forbids where they are.
        """
        grid, free = self.grid, self._root > 1e-6 * self._root.max()
        white = np.where(free, grid.forward(field) / np.where(free, self._root, 1), 0)
        momentum = free * np.sqrt(self._mass) * self._white(rng)

        def kinetic(momentum: Complexes) -> float:
            return float(grid.total(power(momentum) / self._mass)) / 2

        def energy_and_force(change: Complexes) -> tuple[float, Complexes]:
            places = self.places(field + grid.inverse(self._root * change))
            rows = places.astype(int)
            slopes = self._slopes[rows, flux]
            rise = (places - rows) * (self._levels[1] - self._levels[0]) * slopes
            energy = grid.total(power(white + change)) / 2
            force = free * self._root * grid.forward(slopes) - (white + change)
            return float(energy - (self.tilts[rows, flux] + rise).sum()), force

        step, change = rng.uniform(0.3, 1.2) * grid.total(free) ** -0.25, np.zeros_like(white)
        before, force = energy_and_force(change)
        before += kinetic(momentum)
        for _ in range(_LEAPS):
            momentum = momentum + step / 2 * force
            change = change + step * momentum / self._mass
            after, force = energy_and_force(change)
            momentum = momentum + step / 2 * force
        accepted = after + kinetic(momentum) - before < rng.standard_exponential()
        return field + grid.inverse(self._root * change) if accepted else field

    def _white(self, rng: np.random.Generator) -> Complexes:
        return self.grid.forward(rng.standard_normal(self.grid.shape))


class SourceSampler:
    """Chains over a lattice of fluxes.

    Args:
        prior: The probability of 0, 1, 2... steps of flux in a pixel.
        response: Ã, the modes that one step of flux adds.
        precision: 1/S of the background, and 0 at the modes that are not kept.
        density: For clustered sources. `prior` is then its mean over the field.
    """

    def __init__(
        self,
        grid: Grid,
        prior: Floats,
        response: Complexes,
        precision: Floats,
        density: DensitySampler | None = None,
    ) -> None:
        self.grid, self.response, self.precision, self.density = grid, response, precision, density
        self._prior = prior / prior.sum()
        self._log_prior = np.log(np.maximum(self._prior, 1e-300))
        self._aliases = alias_table(np.arange(len(prior), dtype=float), self._prior)
        self._hessian = np.fft.irfft2(power(response) * precision, grid.shape)

    @classmethod
    def for_model(cls, model: NoiseModel) -> Self | None:
        """The sampler, or None unless the model is sources on one Gaussian background."""
        if model.counts is None or len(model.structure) != 1 or model.laws:
            return None
        precision = model.kept / np.where(model.kept, model.background, 1)
        population = model.counts.per_pixel(model.pixel)
        return cls.of(model.grid, population, model.event_shapes[0], precision, model.clustering)

    @classmethod
    def of(
        cls,
        grid: Grid,
        population: Population,
        shape: Complexes,
        precision: Floats,
        clustering: Clustering | None = None,
    ) -> Self | None:
        """For sources whose unit flux adds `shape`. None if they need too long a lattice."""
        # The step is a small part of the flux that the background lets one resolve.
        step = float(grid.total(power(shape) * precision) / grid.size) ** -0.5 / _STEPS_PER_SIGMA
        step = min(step, population.cumulant(2) ** 0.5 / _STEPS_PER_SIGMA)
        levels: Floats = np.zeros(1)
        densities: Floats = np.ones(1)
        if clustering is not None:
            levels = clustering.rms * _DENSITY_SIGMAS * np.linspace(-1, 1, _DENSITY_LEVELS)
            densities = clustering.density(levels)
        reach = Population(population.flux, population.rates * densities[-1]).reach
        size = 2 ** math.ceil(math.log2(reach / step + 2))
        if size > _MAX_LATTICE / len(levels) ** 0.5:
            return None
        exponent = densities[:, None] * population.log_characteristic(step, size)
        priors = np.fft.irfft(np.exp(exponent), size)
        priors[priors <= _NEGLIGIBLE] = 0
        if clustering is None:
            return cls(grid, priors[0], shape * step, precision)
        density = DensitySampler(grid, clustering.spectrum(grid), levels, priors)
        return cls(grid, density.mean_prior, shape * step, precision, density)

    @cached_property
    def couplings(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The Hessian about one pixel, out to where it is negligible, as `sweep` takes it."""
        from pyverify.noise.bounds.sweeps import LANES, ROWS  # numba is slow to import.

        size, nx = np.abs(self._hessian), self.grid.shape[1]
        strong = size > _COUPLING_TOLERANCE * size[0, 0]
        height, width = (
            min(2 * int(np.broadcast_to(np.abs(offset), size.shape)[strong].max()) + 1, side)
            for offset, side in zip(self.grid.offsets, self.grid.shape, strict=True)
        )
        down, weights, across = np.linalg.svd(self._around(height, width), full_matrices=False)
        rank = np.count_nonzero(weights > _COUPLING_TOLERANCE * size[0, 0])
        strip = self._around(2 * ROWS - 1, min(-(-width // _RUN) * _RUN, nx))
        window = np.zeros((ROWS, strip.shape[1], LANES))
        for lane in range(ROWS):
            window[lane, :, :ROWS] = strip[ROWS - 1 - lane :][:ROWS].T
        forms = self._around(ROWS, ROWS), window.reshape(ROWS, -1), (down * weights).T[:rank]
        near, rows, down, across = (
            np.ascontiguousarray(x, np.float32) for x in (*forms, across[:rank])
        )
        return near, rows, down, across

    @property
    def slowness(self) -> float:
        """Roughly how much longer a sweep takes than with a narrow beam on white noise."""
        _, rows, down, across = self.couplings
        work = 0.6 + rows.shape[1] / 700 + (down.size + across.size) / 1600
        return max(1, work) * (1 if self.density is None else 2)

    def draw(self, rng: np.random.Generator) -> Sky:
        """Sources from the prior."""
        if self.density is not None:
            return self.density.draw(rng)
        return Sky(rng.choice(len(self._prior), self.grid.shape, p=self._prior))

    def observe(self, sky: Sky, rng: np.random.Generator) -> Complexes:
        """The modes of a map of those sources, with a fresh background."""
        rms = np.divide(
            1, np.sqrt(self.precision), out=0 * self.precision, where=self.precision > 0
        )
        background = rms * self.grid.forward(rng.standard_normal(self.grid.shape))
        return np.asarray(self._seen(sky.flux) + background)

    def centred(self, modes: Complexes) -> Complexes:
        """The modes without the ensemble's mean."""
        mean = np.sum(self._prior * np.arange(len(self._prior)))
        return modes - self._seen(np.full(self.grid.shape, mean))

    def score(
        self,
        modes: Complexes,
        start: Sky,
        rng: np.random.Generator,
        sweeps: int,
        burn: int = 0,
    ) -> Complexes:
        """N_g⁻¹(n − Aū), where ū averages a chain's states after the first `burn` sweeps."""
        from pyverify.noise.bounds.sweeps import sweep

        flux, field, total = start.flux.astype(np.int64), start.field, np.zeros(self.grid.shape)
        tilts: Floats = np.zeros((0, 0))
        places = tilts
        run = _REFRESH if self.density is None else _DENSITY_REFRESH
        for length in (burn, sweeps):
            total[:] = 0
            for done in range(0, length, run):
                if self.density is not None and field is not None:
                    field = self.density.move(flux, field, rng)
                    tilts, places = self.density.tilts, self.density.places(field)
                # The exact pull, so that the truncated coupling's error cannot build up.
                residual = self.response.conj() * self.precision * (modes - self._seen(flux))
                pull = self.grid.inverse(residual).astype(np.float32)
                prior = self._log_prior, self._aliases, tilts, places
                sweep(rng, flux, pull, self.couplings, prior, total, min(run, length - done))
        return np.asarray(self.precision * (modes - self._seen(total / sweeps)))

    def _seen(self, flux: Floats | Integers) -> Complexes:
        return self.response * self.grid.forward(flux.astype(float))

    def _around(self, height: int, width: int) -> Floats:
        rows, columns = (
            (np.arange(n) - n // 2) % side
            for n, side in zip((height, width), self.grid.shape, strict=True)
        )
        return self._hessian[np.ix_(rows, columns)]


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
    maps, sweeps = chain_work(sampler, *effort.pick((12, 96), (32, 400), (48, 1200)))
    results = _gaps(sampler, filters, controls, maps, sweeps, seed, both_ends=True)
    # The bracket's width cannot be negative, though its estimate can.
    results[..., 0] -= np.maximum((results[..., 0] - results[..., 1]).mean(axis=0), 0)
    return [
        Bracket(*(_plus(control.rung, Estimate.from_samples(gap)) for gap in results[:, index].T))
        for index, control in enumerate(controls)
    ]


def chain_work(sampler: SourceSampler, maps: int, sweeps: int) -> tuple[int, int]:
    """The maps and sweeps that cost this sampler what those would cost on 128² pixels."""
    crowding = 128**2 / sampler.grid.size
    maps = round(maps * np.clip(crowding, 0.5, 16))
    return maps, max(8, round(sweeps / sampler.slowness / max(1, 0.5 / crowding)))


def chain_upper(
    sampler: SourceSampler, filters: Sequence[MatchedFilter], maps: int, sweeps: int, seed: int
) -> list[Estimate]:
    """The upper end alone, which takes half the chains."""
    controls = [MATCHED_FILTER] * len(filters)
    results = _gaps(sampler, filters, controls, maps, sweeps, seed, both_ends=False)
    return [_plus(MATCHED_FILTER.rung, Estimate.from_samples(gap)) for gap in results[..., 1].T]


def _gaps(
    sampler: SourceSampler,
    filters: Sequence[MatchedFilter],
    controls: Sequence[Control],
    maps: int,
    sweeps: int,
    seed: int,
    *,
    both_ends: bool,
) -> Floats:
    """How far the lower and the upper end lie above the control's rung: (map, filter, end)."""
    whitening = np.sqrt(filters[0].precision)
    colouring = filters[0].kept * np.sqrt(filters[0].spectrum)

    def one_map(index: int) -> Floats:
        rng = stream(seed, "chains", index)
        truth = sampler.draw(rng)
        modes = sampler.observe(truth, rng)

        def chain(start: Sky) -> Complexes:
            return colouring * sampler.score(modes, start, rng, sweeps, sweeps // 4)

        a, b = chain(truth), chain(truth)
        c, d = (chain(sampler.draw(rng)), chain(sampler.draw(rng))) if both_ends else (a, a)
        apart = ((a - c) * (b - d).conj() + (a - d) * (b - c).conj()).real / 2
        rows = []
        for matched, control in zip(filters, controls, strict=True):
            f = control.score(whitening * sampler.centred(modes))
            above = np.sum(matched.band * ((a - f) * (b - f).conj()).real)
            width = np.sum(matched.band * apart)
            rows.append((above - width, above))
        return np.array(rows)

    return np.array(list(track(thread_map(one_map, range(maps)), "Running posterior chains", maps)))


def _plus(first: Estimate, second: Estimate) -> Estimate:
    return Estimate(value=first.value + second.value, error=math.hypot(first.error, second.error))
