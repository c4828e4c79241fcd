"""A noise model: a frozen value that states what it knows about itself.

The order is: correlated noise, beam, white floor, artifacts, map processing. Methods ask for an
ability (a latent, a background, independent pixels) and never for a model's name.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from pyverify.core.beams import BAND_EDGE, NO_BEAM, Beam, GaussianBeam
from pyverify.core.covariance import MatchedFilter
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid, power
from pyverify.core.record import Parameters
from pyverify.core.seeds import stream
from pyverify.core.templates import COMPACT, Source, Template
from pyverify.core.threads import thread_map
from pyverify.core.types import Booleans, Complexes, Floats
from pyverify.noise.counts import Clustering, Confusion
from pyverify.noise.events import Events
from pyverify.noise.floor import floor_rule
from pyverify.noise.laws import LatentLaw
from pyverify.noise.parts import AnyComponent, AnyCounts, AnyEvents
from pyverify.noise.spectra import Component, Modes

MAX_SIDE = 8192
MAX_LATENTS = 3
MAX_SOURCES_PER_PIXEL = 1000
_ALL = slice(None)

Side = Annotated[int, Field(ge=2, le=MAX_SIDE)]


class NoiseModel(Parameters):
    """Stationary noise on periodic maps.

    Attributes:
        name: For display only.
        about: One line that says what it stands for.
        shape: (ny, nx).
        pixel: The pixel's side in arcseconds.
        unit: The maps' unit, for display only.
        beam: Smooths the spectrum's components, the unresolved sources and the template.
        spectrum: The Gaussian components, by name.
        floor: The rms of the white floor, or `"rule"` for `floor_rule`.
        events: The artifacts, by name.
        counts: The number counts of unresolved sources.
        clustering: How those sources gather. Without it they lie at random.
        row_median: Subtract each row's median from the map, source included.
        deconvolved: Give the maps and the template before the beam. Without a floor this loses
            nothing, and keeps modes that float64 could not hold after it.
        gaussianised: Replace events and sources by Gaussian noise with their spectrum.
        band_edge: Without a floor, keep the modes whose B² is over this.
    """

    name: str = "custom"
    about: str = ""
    shape: tuple[Side, Side] = (128, 128)
    pixel: PositiveFloat = 4.0
    unit: str = ""
    beam: Beam = GaussianBeam(fwhm=5)
    spectrum: dict[str, AnyComponent] = Field(default_factory=dict)
    floor: NonNegativeFloat | Literal["rule"] = 0.0
    events: dict[str, AnyEvents] = Field(default_factory=dict)
    counts: AnyCounts | None = None
    clustering: Clustering | None = Field(None, exclude_if=lambda value: value is None)
    row_median: bool = False
    deconvolved: bool = False
    gaussianised: bool = False
    band_edge: float = Field(BAND_EDGE, gt=0, lt=1)

    @model_validator(mode="after")
    def _is_noise(self) -> Self:
        if not (self.spectrum or self.floor):
            raise ValueError("a model needs Gaussian noise (a spectrum or a floor) for a finite η")
        if len(self.laws) > MAX_LATENTS:
            raise ValueError(f"at most {MAX_LATENTS} parameters may vary from map to map")
        if self.deconvolved and (self.floor or self.events):
            raise ValueError("a deconvolved model cannot have a floor or events")
        if self.clustering and not self.counts:
            raise ValueError("clustering needs counts of the sources that cluster")
        if self.counts and self.counts.per_pixel(self.pixel).cumulant(0) > MAX_SOURCES_PER_PIXEL:
            raise ValueError(f"the counts give over {MAX_SOURCES_PER_PIXEL} sources a pixel")
        return self

    def replace(self, **changes: Any) -> Self:
        """A copy with those fields changed."""
        return type(self)(
            **{name: getattr(self, name) for name in type(self).model_fields} | changes
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NoiseModel) and self.model_dump() == other.model_dump()

    # Geometry

    @cached_property
    def grid(self) -> Grid:
        """The maps' pixels and modes."""
        return Grid(self.shape)

    @property
    def visible_beam(self) -> Beam:
        """The beam that the maps show."""
        return NO_BEAM if self.deconvolved else self.beam

    def source(self, template: Template) -> Source:
        """The template as these maps show it."""
        return template.on(self.grid, self.visible_beam)

    def matched_filter(self, template: Template) -> MatchedFilter:
        """The best linear filter for the ensemble."""
        return MatchedFilter(self.source(template), self.mean_spectrum, self.kept)

    @cached_property
    def beam_power(self) -> Floats:
        """B² at each mode."""
        return power(self.visible_beam.transfer(self.grid))

    @property
    def band_limited(self) -> bool:
        """Whether modes are dropped for want of a floor."""
        unsmoothed = any(not part.through_beam for part in self.spectrum.values())
        outside = self.beam_power <= self.band_edge
        if self.floor or not outside.any():
            return False
        gaussian = self._mean_components
        return not unsmoothed or bool(gaussian[outside].min() < self.band_edge * gaussian.max())

    @cached_property
    def kept(self) -> Booleans:
        """The modes that an estimator sees."""
        kept = self.beam_power > (self.band_edge if self.band_limited else -1)
        return kept & (self.grid.kx > 0) if self.row_median else kept

    # What it knows about itself

    @property
    def laws(self) -> dict[str, LatentLaw]:
        """The law of each entry of the latent, in order. Empty unless the noise is a mixture."""
        return {
            f"{owner}.{name}": law
            for owner, part in self.spectrum.items()
            for name, law in part.laws.items()
        }

    @cached_property
    def all_events(self) -> list[Events]:
        """The artifacts and the unresolved sources."""
        events: list[Events] = list(self.events.values())
        if self.counts is not None:
            sky = {"counts": self.counts, "clustering": self.clustering, "pixel": self.pixel}
            events.append(Confusion(**sky, beam=self.beam, seen_through=self.visible_beam))
        return events

    @property
    def structure(self) -> list[Events]:
        """The parts that stay non-Gaussian when the latent is known."""
        return [] if self.gaussianised else self.all_events

    @cached_property
    def event_shapes(self) -> list[Complexes]:
        """The transfer function of each of `all_events`."""
        return [part.shape(self.grid) for part in self.all_events]

    @cached_property
    def event_spectrum(self) -> Floats:
        """S(k) of the events and sources."""
        total = np.zeros(self.grid.mode_shape)
        for part, shape in zip(self.all_events, self.event_shapes, strict=True):
            total += part.painted_spectrum(self.grid) * power(shape)
        return total

    @cached_property
    def white_floor(self) -> float:
        """The floor's rms."""
        if self.floor != "rule":
            return self.floor
        gaussian = self._mean_components
        return floor_rule(self.grid, self.beam, gaussian, gaussian + self.event_spectrum)

    @cached_property
    def background(self) -> Floats:
        """S(k) of the Gaussian noise that is the same in every map, the floor included."""
        fixed = [part for part in self.spectrum.values() if not part.laws]
        total = sum((self._density(part, _ALL, {}) for part in fixed), np.zeros(self.grid.k.size))
        level = total.reshape(self.grid.mode_shape) + self.white_floor**2
        return level + self.event_spectrum if self.gaussianised else level

    @cached_property
    def mean_spectrum(self) -> Floats:
        """The ensemble's S(k), which the matched filter uses."""
        with np.errstate(all="ignore"):
            spectrum = self._mean_components + self.white_floor**2 + self.event_spectrum
        if not np.all((spectrum[self.kept] > 0) & (spectrum[self.kept] < 1e300)):
            raise InputError(
                f"the spectrum of {self.name} must be positive and finite at every mode"
            )
        return spectrum

    def gaussian_spectra(self, latents: Floats, modes: Modes = _ALL) -> Floats:
        """S of all the Gaussian noise at flattened `modes`, with a row for each row of latents."""
        total = self.background.ravel()[modes][None]
        columns = iter(latents.T[:, :, None])
        for part in self.spectrum.values():
            if part.laws:
                total = total + self._density(part, modes, {n: next(columns) for n in part.laws})
        return np.broadcast_to(total, (len(latents), total.shape[1]))

    def surrogate(self) -> Self:
        """The Gaussian surrogate: each map is Gaussian, with its latent's covariance."""
        return self.replace(name=f"{self.name} (Gaussian surrogate)", gaussianised=True)

    # Maps

    def batches(self, indices: Sequence[int], *, seed: int = 0) -> Iterator[Floats]:
        """Stream the maps with these indices, before map processing, drawn on all threads."""
        return draw_batches(self, indices, seed)

    def process(self, maps: Floats) -> Floats:
        """The map processing, which acts on noise and source together."""
        return maps - np.median(maps, axis=-1, keepdims=True) if self.row_median else maps

    def draw(self, count: int, *, seed: int = 0, start: int = 0) -> Floats:
        """Maps `start` to `start + count − 1`. A map depends on the seed and its index alone."""
        maps, done = np.empty((count, *self.shape)), 0
        for batch in self.batches(range(start, start + count), seed=seed):
            maps[done : done + len(batch)] = self.process(batch)
            done += len(batch)
        return maps

    def _density(self, part: Component, modes: Modes, latent: dict[str, Floats]) -> Floats:
        density = part.density(self.grid, modes, dict(part) | latent)
        if part.per_beam:
            density = density / COMPACT.on(self.grid, self.beam).peak ** 2
        return density * self.beam_power.ravel()[modes] if part.through_beam else density

    @cached_property
    def _mean_components(self) -> Floats:
        total = np.zeros(self.grid.k.size)
        for part in self.spectrum.values():
            nodes, weights = latent_quadrature(list(part.laws.values()))
            rows = max(1, 2**20 // total.size)
            for start in range(0, len(nodes), rows):
                latent = dict(
                    zip(part.laws, nodes[start : start + rows].T[:, :, None], strict=True)
                )
                density = np.atleast_2d(self._density(part, _ALL, latent))
                total += np.einsum("z,zk->k", weights[start : start + rows], density)
        return total.reshape(self.grid.mode_shape)


def latent_quadrature(
    laws: Sequence[LatentLaw], sizes: Sequence[int] | None = None
) -> tuple[Floats, Floats]:
    """The product rule: latents (nodes, len(laws)), and their probabilities."""
    sizes = sizes or [law.nodes for law in laws]
    rules = [law.quadrature(size) for law, size in zip(laws, sizes, strict=True)]
    nodes = np.array(list(itertools.product(*(values for values, _ in rules))))
    weights = np.ones(1)
    for _, axis in rules:
        weights = np.outer(weights, axis).ravel()
    return nodes, weights


_BATCH_PIXELS = 2**17


def draw_latents(model: NoiseModel, indices: Sequence[int], seed: int) -> Floats:
    """The latent of each of those maps, (maps, entries)."""
    return _latents(model, [stream(seed, "map", index) for index in indices])


def draw_modes(model: NoiseModel, indices: Sequence[int], seed: int) -> Complexes:
    """The modes of those maps before map processing, with the ensemble's mean removed."""
    from pyverify.noise.kernels import gaussian_modes

    grid = model.grid
    generators = [stream(seed, "map", index) for index in indices]
    spectra = model.gaussian_spectra(_latents(model, generators))
    modes = np.empty((len(indices), *grid.mode_shape), complex)
    for rng, spectrum, out in zip(generators, spectra, modes, strict=True):
        gaussian_modes(rng, spectrum.reshape(out.shape), grid.shape[1], out)
    for part, shape in zip(model.structure, model.event_shapes, strict=False):
        painted = grid.forward(np.array([part.paint(grid, rng) for rng in generators]))
        painted[:, 0, 0] -= part.painted_mean(grid) * np.sqrt(grid.size)
        painted *= shape
        modes += painted
    return modes


def batch_size(model: NoiseModel) -> int:
    """How many maps `draw_batches` gives at a time."""
    return max(1, _BATCH_PIXELS // model.grid.size)


def draw_batches(model: NoiseModel, indices: Sequence[int], seed: int) -> Iterator[Floats]:
    """Those maps in order, a few at a time."""
    size = batch_size(model)
    pieces = (indices[start : start + size] for start in range(0, len(indices), size))
    return thread_map(partial(_draw_maps, model, seed), pieces)


def _draw_maps(model: NoiseModel, seed: int, indices: Sequence[int]) -> Floats:
    return model.grid.inverse(draw_modes(model, indices, seed))


def _latents(model: NoiseModel, generators: list[np.random.Generator]) -> Floats:
    laws = model.laws.values()
    values = [[law.draw(rng, 1)[0] for law in laws] for rng in generators]
    return np.array(values).reshape(len(generators), len(laws))
