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

    def per_pixel(self, pixel: float) -> "Population":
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

    @cached_property
    def population(self) -> Population:
        """The sources of one pixel."""
        return self.counts.per_pixel(self.pixel)

    def expected(self, grid: Grid) -> float:
        """The mean number of sources in a map."""
        return self.population.cumulant(0) * grid.size

    def paint(self, grid: Grid, rng: np.random.Generator) -> Floats:
        """The total flux in each pixel."""
        from pyverify.noise.kernels import scatter_sources

        count = rng.poisson(self.expected(grid))
        return scatter_sources(rng, count, self.population.aliases, grid.size).reshape(grid.shape)

    def painted_mean(self, grid: Grid) -> float:
        """The mean flux in a pixel."""
        return self.population.cumulant(1)

    def painted_spectrum(self, grid: Grid) -> Floats:
        """Shot noise."""
        return np.full(grid.mode_shape, self.population.cumulant(2))

    def shape(self, grid: Grid) -> Complexes:
        """The beam, scaled to a peak of 1."""
        return self.seen_through.transfer(grid) / COMPACT.on(grid, self.beam).peak

    def pixel_cumulant(self, grid: Grid, order: int) -> float | None:
        """That cumulant of a pixel's flux."""
        return self.population.cumulant(order)

    def reach(self, grid: Grid) -> float:
        """A value that a pixel's flux practically never exceeds."""
        return self.population.reach

    def log_characteristic(self, grid: Grid, step: float, size: int) -> Complexes | None:
        """Of a pixel's flux."""
        return self.population.log_characteristic(step, size)
