"""Unresolved sources as events: Poisson on pixel centres, each peaking at its flux."""

from functools import cached_property

import numpy as np
from pydantic import SerializeAsAny

from pyverify.core.beams import Beam
from pyverify.core.grid import Grid
from pyverify.core.templates import COMPACT
from pyverify.core.types import Complexes, Floats
from pyverify.noise.counts import Counts, Population
from pyverify.noise.events import Events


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
