"""Unresolved sources: their number counts dN/dS, and the confusion noise that they make."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, SerializeAsAny, model_validator

from pyverify.core.beams import Beam
from pyverify.core.grid import Grid
from pyverify.core.record import Parameters
from pyverify.core.templates import COMPACT
from pyverify.core.types import Complexes, Floats
from pyverify.noise.events import Events
from pyverify.noise.spectra import check_table, log_interpolate

_FLUX_CELLS = 4096


class Counts(Parameters):
    """Sources per square degree and per unit flux. Subclass it for counts of your own."""

    @property
    @abstractmethod
    def flux_range(self) -> tuple[float, float]:
        """The faintest and the brightest flux."""

    @abstractmethod
    def density(self, flux: Floats) -> Floats:
        """dN/dS."""

    def per_pixel(self, pixel: float) -> Population:
        """The sources in a pixel of that many arcseconds."""
        edges = np.geomspace(*self.flux_range, _FLUX_CELLS + 1)
        flux = np.sqrt(edges[1:] * edges[:-1])
        return Population(flux, self.density(flux) * np.diff(edges) * (pixel / 3600) ** 2)


class Schechter(Counts):
    """dN/dS = (phi/S*)(S/S*)^alpha exp(−S/S*) from `faintest` to `brightest`; S* is `knee`."""

    kind: Literal["schechter"] = "schechter"
    alpha: float
    phi: PositiveFloat
    knee: PositiveFloat
    faintest: PositiveFloat
    brightest: PositiveFloat

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.faintest >= self.brightest:
            raise ValueError("faintest must be less than brightest")
        return self

    @property
    def flux_range(self) -> tuple[float, float]:
        """The faintest and the brightest flux."""
        return self.faintest, self.brightest

    def density(self, flux: Floats) -> Floats:
        """dN/dS."""
        ratio = flux / self.knee
        return np.asarray(self.phi / self.knee * ratio**self.alpha * np.exp(-ratio))


class TabulatedCounts(Counts):
    """dN/dS at rising fluxes, interpolated in log–log, and zero outside the table."""

    kind: Literal["table"] = "table"
    flux: tuple[PositiveFloat, ...] = Field(min_length=2)
    dn_ds: tuple[PositiveFloat, ...]

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        check_table(flux=self.flux, dn_ds=self.dn_ds)
        return self

    @property
    def flux_range(self) -> tuple[float, float]:
        """The table's ends."""
        return self.flux[0], self.flux[-1]

    def density(self, flux: Floats) -> Floats:
        """dN/dS."""
        return log_interpolate(flux, self.flux, self.dn_ds)


class Clustering(Parameters):
    """Sources that gather: their density is the mean one times exp(g − rms²/2).

    g is a Gaussian field with a spectrum ∝ (k² + outer⁻²)^(−slope/2)·exp(−4π²·inner²·k²). Given g
    the sources are independent, which makes them a log-Gaussian Cox process.

    Attributes:
        rms: Of g. For a small value it is the relative scatter of the density.
        slope: 1.2 is that of galaxies whose correlation function falls as θ^−0.8.
        inner: The σ of the Gaussian that smooths g, in pixels.
        outer: The wavelength past which the spectrum levels off, in pixels.
    """

    rms: float = Field(gt=0, le=1)
    slope: float = Field(1.2, ge=0, le=6)
    inner: float = Field(2.0, ge=0)
    outer: PositiveFloat = 128.0

    def spectrum(self, grid: Grid) -> Floats:
        """S(k) of g."""
        shape = (1 + (grid.k * self.outer) ** 2) ** (-self.slope / 2)
        shape *= np.exp(-((2 * np.pi * self.inner * grid.k) ** 2))
        return np.asarray(self.rms**2 * shape * grid.size / grid.total(shape))

    def contrast_spectrum(self, grid: Grid) -> Floats:
        """S(k) of the density over its mean, whose correlation is exp(that of g) − 1."""
        correlation = np.fft.irfft2(self.spectrum(grid), grid.shape)
        return np.asarray(np.maximum(np.fft.rfft2(np.expm1(correlation)).real, 0))

    def draw(self, grid: Grid, rng: np.random.Generator) -> Floats:
        """One map of g."""
        white = grid.forward(rng.standard_normal(grid.shape))
        return grid.inverse(white * np.sqrt(self.spectrum(grid)))

    def density(self, field: Floats) -> Floats:
        """The density over its mean, where g has those values."""
        return np.asarray(np.exp(field - self.rms**2 / 2))


@dataclass(frozen=True, eq=False)
class Population:
    """A pixel's sources: a Poisson number with mean `rates[i]` at each `flux[i]`."""

    flux: Floats
    rates: Floats

    def cumulant(self, order: int) -> float:
        """Campbell's theorem for the pixel's total flux. Order 0 is the mean number of sources."""
        return float(self.rates @ self.flux**order)

    @property
    def reach(self) -> float:
        """A total flux that a pixel practically never exceeds."""
        return float(self.cumulant(1) + 12 * self.cumulant(2) ** 0.5 + 3 * self.flux[-1])

    def log_characteristic(self, step: float, size: int) -> Complexes:
        """log E[exp(−2πi f x)] of the total flux x, at f = rfftfreq(size, step).

        Each flux is shared between its two neighbours on a lattice of that step, keeping its mean.
        """
        left, share = np.divmod(self.flux / step, 1)
        index = left.astype(int)
        lattice = np.bincount(index, self.rates * (1 - share), size)
        lattice += np.bincount(index + 1, self.rates * share, size)
        return np.asarray(np.fft.rfft(lattice) - lattice.sum())

    @cached_property
    def aliases(self) -> Floats:
        """The table for drawing one source's flux."""
        return alias_table(self.flux, self.rates)


def alias_table(values: Floats, weights: Floats) -> Floats:
    """Walker's table for drawing from `values`: rows of (threshold, value below, value above)."""
    table = np.column_stack([weights / weights.mean(), values, values])
    short, tall = (np.flatnonzero(side).tolist() for side in (table[:, 0] < 1, table[:, 0] >= 1))
    while short and tall:
        taker, giver = short.pop(), tall[-1]
        table[taker, 2] = values[giver]
        table[giver, 0] -= 1 - table[taker, 0]
        if table[giver, 0] < 1:
            short.append(tall.pop())
    return table


class Confusion(Events):
    """The events that a model builds from its counts, its pixel and its beam.

    Attributes:
        beam: Sets the flux of a source that peaks at 1.
        seen_through: The beam that the maps show.
    """

    counts: SerializeAsAny[Counts]
    pixel: float
    beam: Beam
    seen_through: Beam
    clustering: Clustering | None = None

    @cached_property
    def population(self) -> Population:
        """The sources of one pixel."""
        return self.counts.per_pixel(self.pixel)

    def expected(self, grid: Grid) -> float:
        """The mean number of sources in a map."""
        return self.population.cumulant(0) * grid.size

    def paint(self, grid: Grid, rng: np.random.Generator) -> Floats:
        """The total flux in each pixel."""
        from pyverify.noise.kernels import fill_sources, scatter_sources

        if self.clustering is not None:
            density = self.clustering.density(self.clustering.draw(grid, rng))
            numbers = rng.poisson(self.population.cumulant(0) * density).ravel()
            return fill_sources(rng, numbers, self.population.aliases).reshape(grid.shape)
        count = rng.poisson(self.expected(grid))
        return scatter_sources(rng, count, self.population.aliases, grid.size).reshape(grid.shape)

    def painted_mean(self, grid: Grid) -> float:
        """The mean flux in a pixel."""
        return self.population.cumulant(1)

    def painted_spectrum(self, grid: Grid) -> Floats:
        """Shot noise, and the power of the clustering."""
        shot = np.full(grid.mode_shape, self.population.cumulant(2))
        if self.clustering is None:
            return shot
        contrast = self.clustering.contrast_spectrum(grid)
        return np.asarray(shot + self.population.cumulant(1) ** 2 * contrast)

    def shape(self, grid: Grid) -> Complexes:
        """The beam, scaled to a peak of 1."""
        return self.seen_through.transfer(grid) / COMPACT.on(grid, self.beam).peak

    def pixel_cumulant(self, grid: Grid, order: int) -> float | None:
        """That cumulant of a pixel's flux, where the pixels are independent."""
        return None if self.clustering else self.population.cumulant(order)

    def reach(self, grid: Grid) -> float:
        """A value that a pixel's flux practically never exceeds."""
        return self.population.reach

    def log_characteristic(self, grid: Grid, step: float, size: int) -> Complexes | None:
        """Of a pixel's flux, where the pixels are independent."""
        return None if self.clustering else self.population.log_characteristic(step, size)
