"""The parts of a model with bands: each is a part of a single-band model, with a spectrum.

In TOML the part's own keys and those that are added here share one table.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field, model_serializer, model_validator

from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.record import Parameters
from pyverify.core.spectra import Tuning, resolve_sed, to_ghz
from pyverify.core.types import Complexes, Floats
from pyverify.noise.counts import Population
from pyverify.noise.events import Events
from pyverify.noise.parts import AnyComponent, AnyCounts, AnyEvents

SedField = str | tuple[float, ...]


class Coloured(Parameters):
    """A `part` and its spectrum.

    Attributes:
        sed: The factor on the part in each band, or the name of a spectrum. With a name, the
            part's own parameters are in the first band's unit.
    """

    sed: SedField

    @model_validator(mode="before")
    @classmethod
    def _from_one_table(cls, table: Any) -> Any:
        if not isinstance(table, dict) or "part" in table:
            return table
        own = {key: value for key, value in table.items() if key in cls.model_fields}
        return own | {"part": {key: value for key, value in table.items() if key not in own}}

    def changed(self, table: dict[str, Any], merge: Callable[[Any, Any], Any]) -> dict[str, Any]:
        """Its fields with those of one table in their place. `merge` does the same for the part."""
        fields = dict(self)
        rest = {key: value for key, value in table.items() if key not in fields}
        own = {key: value for key, value in table.items() if key in fields}
        return fields | {"part": merge(fields["part"], rest) if rest else fields["part"]} | own

    @model_serializer(mode="wrap")
    def _as_one_table(self, dump: Any) -> Any:
        table = dump(self)
        return table.pop("part") | table


class BandComponent(Coloured):
    """A Gaussian component.

    Attributes:
        correlation: Between any two bands. 1 is one field that all of them see, such as the CMB,
            and 0 is noise of each band's own.
    """

    part: AnyComponent
    correlation: float = Field(1.0, ge=0, le=1)

    def loadings(self, bands: int) -> Floats:
        """L (band, field), which turns independent fields into ones with that correlation."""
        if self.correlation == 1:
            return np.ones((bands, 1))
        return np.linalg.cholesky(self.correlation + (1 - self.correlation) * np.eye(bands))


class BandEvents(Coloured):
    """An artifact that strikes all the bands at once, after their beams."""

    part: AnyEvents


class BandCounts(Coloured):
    """A population of unresolved sources. A source's peak in a band is its flux times `sed`.

    Attributes:
        at: A frequency or a wavelength. The counts are then of flux densities in mJy there,
            whatever the maps' units, and `sed` must be a name.
        scatter: The standard deviation of δ, where each source's spectrum is `sed` times
            (ν/ν₀)^δ. ν₀ is `at`, or else the first band's frequency.
    """

    part: AnyCounts
    at: str | None = None
    scatter: float = Field(0.0, ge=0, le=3)

    @model_validator(mode="after")
    def _has_a_spectrum_to_scale(self) -> Self:
        if self.at is not None and not (isinstance(self.sed, str) and self.sed[:1].isalpha()):
            raise ValueError("`at` needs a spectrum by name, such as dust:35,1.8,2")
        return self

    def factors(self, bands: Sequence[Tuning], peaks: Floats, where: str) -> Floats:
        """The factor on each unit-sum beam, whose `peaks` are given, for a flux of 1."""
        if self.at is None:
            return resolve_sed(self.sed, bands, where).factors(peaks)
        quoted = Tuning(to_ghz(self.at), "mJy/pixel", None, bands[0].pixel)
        return np.array(resolve_sed(self.sed, [quoted, *bands], where).values[1:])

    def tilts(self, bands: Sequence[Tuning], where: str) -> Floats:
        """The standard deviation of the log of a source's flux in each band, with its sign."""
        if not self.scatter:
            return np.zeros(len(bands))
        if any(band.frequency is None for band in bands):
            raise InputError(f"{where} has a scatter, which needs each band's frequency")
        frequencies = np.array([band.frequency for band in bands], dtype=float)
        pivot = frequencies[0] if self.at is None else to_ghz(self.at)
        return np.asarray(self.scatter * np.log(frequencies / pivot))


def outer(response: Complexes) -> Complexes:
    """r rᴴ at each mode, (band, band, ky, kx)."""
    return np.asarray(response[:, None] * response.conj())


@dataclass(frozen=True, eq=False)
class Artifacts:
    """One painted field, which each band sees through its `response` (band, ky, kx)."""

    events: Events
    grid: Grid
    response: Complexes

    @cached_property
    def covariance(self) -> Complexes:
        """Between the bands, at each mode."""
        return np.asarray(outer(self.response) * self.events.painted_spectrum(self.grid))

    def draw(self, rng: np.random.Generator) -> Complexes:
        """The modes of one map, less the ensemble's mean."""
        painted = self.events.paint(self.grid, rng) - self.events.painted_mean(self.grid)
        return np.asarray(self.grid.forward(painted) * self.response)


@dataclass(frozen=True, eq=False)
class Sources:
    """Poisson sources, whose flux in band b is S·exp(tilt_b·u) with u ~ N(0, 1) for each source."""

    population: Population
    tilts: Floats
    grid: Grid
    response: Complexes

    @cached_property
    def covariance(self) -> Complexes:
        """Campbell's theorem, with E exp((t_b + t_c)u) = exp((t_b + t_c)²/2)."""
        colours = np.exp((self.tilts[:, None] + self.tilts) ** 2 / 2)[:, :, None, None]
        return np.asarray(outer(self.response) * colours * self.population.cumulant(2))

    def draw(self, rng: np.random.Generator) -> Complexes:
        """The modes of one map, less the ensemble's mean."""
        from pyverify.noise.kernels import scatter_coloured_sources

        grid, population = self.grid, self.population
        count = rng.poisson(population.cumulant(0) * grid.size)
        flux = scatter_coloured_sources(rng, count, population.aliases, self.tilts, grid.size)
        flux -= population.cumulant(1) * np.exp(self.tilts**2 / 2)[:, None]
        return np.asarray(grid.forward(flux.reshape(-1, *grid.shape)) * self.response)
