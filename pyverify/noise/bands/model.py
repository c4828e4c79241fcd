"""A noise model with several bands: a sum of independent parts, each with its own spectrum.

Each mode has a covariance matrix between the bands, stored as (band, band, ky, kx). The maps of
all the bands share one periodic grid.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from pyverify.core.beams import NO_BEAM, Beam
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.multifilter import Matrices, MultiFilter, mix, whitener
from pyverify.core.record import Parameters
from pyverify.core.seeds import stream
from pyverify.core.spectra import Sed, Tuning, check_null, resolve_sed, to_ghz
from pyverify.core.templates import COMPACT, Template
from pyverify.core.threads import thread_map
from pyverify.core.types import Complexes, Floats
from pyverify.noise.bands.parts import (
    Artifacts,
    BandComponent,
    BandCounts,
    BandEvents,
    SedField,
    Sources,
)
from pyverify.noise.laws import LatentLaw
from pyverify.noise.model import MAX_LATENTS, MAX_SOURCES_PER_PIXEL, NoiseModel, Side

MAX_BANDS = 32
MAX_COVARIANCE = 2**26
"""The most pixels times the square of the number of bands."""

_BATCH_PIXELS = 2**17
_BY_BAND = ("beam", "unit", "floor")


class BandModel(Parameters):
    """Stationary noise on periodic maps (band, ny, nx). One beam, unit or floor serves all bands.

    Attributes:
        name: For display only.
        about: One line that says what it stands for.
        bands: Each band's frequency or wavelength, such as `150GHz` or `250um`, or else its name.
        shape: (ny, nx).
        pixel: The pixel's side in arcseconds.
        unit: Of each band's map. Spectra by name need it.
        beam: Of each band.
        floor: The rms of each band's own white noise.
        sed: The spectrum of the source to be measured, as `--sed` takes it.
        null: A spectrum that must not leak into its amplitude, as `--null` takes it.
        spectrum: The Gaussian components, by name.
        events: The artifacts, by name.
        counts: The populations of unresolved sources, by name.
        gaussianised: Replace events and sources by Gaussian noise with their covariance.
    """

    name: str = "custom"
    about: str = ""
    bands: tuple[str, ...] = Field(min_length=1, max_length=MAX_BANDS)
    shape: tuple[Side, Side] = (128, 128)
    pixel: PositiveFloat = 4.0
    unit: tuple[str, ...]
    beam: tuple[Beam, ...]
    floor: tuple[NonNegativeFloat, ...]
    sed: SedField | None = None
    null: SedField | None = None
    spectrum: dict[str, BandComponent] = Field(default_factory=dict)
    events: dict[str, BandEvents] = Field(default_factory=dict)
    counts: dict[str, BandCounts] = Field(default_factory=dict)
    gaussianised: bool = False

    @model_validator(mode="before")
    @classmethod
    def _one_value_serves_all(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or not isinstance(fields.get("bands"), list | tuple):
            return fields
        fields = {key: NoiseModel.model_fields[key].default for key in _BY_BAND} | fields
        shared = [key for key in _BY_BAND if not isinstance(fields[key], list | tuple)]
        return fields | {key: (fields[key],) * len(fields["bands"]) for key in shared}

    @model_validator(mode="after")
    def _is_noise(self) -> Self:
        count = len(self.bands)
        for key in _BY_BAND:
            if (given := len(getattr(self, key))) != count:
                raise ValueError(f"{key} has {given} values, and there are {count} bands")
        if count**2 * self.grid.size > MAX_COVARIANCE:
            raise ValueError(f"pixels times bands squared may be at most {MAX_COVARIANCE:,}")
        if len(self.laws) > MAX_LATENTS:
            raise ValueError(f"at most {MAX_LATENTS} parameters may vary from map to map")
        for name, counts in self.counts.items():
            if counts.part.per_pixel(self.pixel).cumulant(0) > MAX_SOURCES_PER_PIXEL:
                raise ValueError(f"counts.{name} has over {MAX_SOURCES_PER_PIXEL} sources a pixel")
        return self

    def replace(self, **changes: Any) -> Self:
        """A copy with those fields changed."""
        return type(self)(
            **{name: getattr(self, name) for name in type(self).model_fields} | changes
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BandModel) and self.model_dump() == other.model_dump()

    # Geometry and sources

    @cached_property
    def grid(self) -> Grid:
        """The pixels and modes of each band's map."""
        return Grid(self.shape)

    @cached_property
    def tunings(self) -> list[Tuning]:
        """What a named spectrum needs. A band has a frequency if its name starts with a digit."""
        return [
            Tuning(to_ghz(name) if name[:1].isdigit() else None, unit, beam, self.pixel)
            for name, unit, beam in zip(self.bands, self.unit, self.beam, strict=True)
        ]

    @cached_property
    def spectra(self) -> tuple[Sed, Sed | None]:
        """The source's spectrum, and the nulled one."""
        if self.sed is None:
            raise InputError(
                f"{self.name} has {len(self.bands)} bands, so it needs the source's spectrum. "
                "Give --sed, such as 1,0.6,0.3 or dust:35,1.8,2."
            )
        null = None if self.null is None else resolve_sed(self.null, self.tunings, "--null")
        return resolve_sed(self.sed, self.tunings), null

    def sources(self, template: Template, grid: Grid) -> tuple[Complexes, Complexes | None]:
        """The modes of a source of amplitude 1 at pixel (0, 0), and those of the nulled one."""
        sed, null = self.spectra
        source = sed.modes(template, grid, self.beam)
        if null is None:
            return source, None
        nulled = null.modes(template, grid, self.beam)
        check_null(source, nulled)
        return source, nulled

    def matched_filter(self, template: Template) -> MultiFilter:
        """The best linear filter for the ensemble, which ignores the nulled source."""
        source, nulled = self.sources(template, self.grid)
        return MultiFilter(self.grid, source, self.covariance, None, nulled)

    # What it knows about itself

    @property
    def laws(self) -> dict[str, LatentLaw]:
        """The law of each entry of the latent, in order. Empty unless the noise is a mixture."""
        return {
            f"{owner}.{name}": law
            for owner, component in self.spectrum.items()
            for name, law in component.part.laws.items()
        }

    @cached_property
    def components(self) -> dict[str, tuple[NoiseModel, Complexes]]:
        """Each Gaussian component alone, and the response (band, field, ky, kx) to its fields."""
        found = {}
        for name, component in self.spectrum.items():
            part, loadings = component.part, component.loadings(len(self.bands))
            alone = NoiseModel(shape=self.shape, beam=NO_BEAM, spectrum={name: part})
            response = self._transfers if part.through_beam else np.ones_like(self._transfers)
            response = response * self._factors(component.sed, f"spectrum.{name}.sed")
            found[name] = alone, response[:, None] * loadings[:, :, None, None]
        return found

    @cached_property
    def all_events(self) -> list[Artifacts | Sources]:
        """The artifacts and the populations of unresolved sources."""
        found: list[Artifacts | Sources] = []
        for name, events in self.events.items():
            factors = self._factors(events.sed, f"events.{name}.sed")
            found.append(Artifacts(events.part, self.grid, factors * events.part.shape(self.grid)))
        peaks = np.array([COMPACT.on(self.grid, beam).peak for beam in self.beam])
        for name, counts in self.counts.items():
            factors = counts.factors(self.tunings, peaks, f"counts.{name}.sed")[:, None, None]
            tilts = counts.tilts(self.tunings, f"counts.{name}")
            population = counts.part.per_pixel(self.pixel)
            found.append(Sources(population, tilts, self.grid, factors * self._transfers))
        return found

    @property
    def structure(self) -> list[Artifacts | Sources]:
        """The parts that stay non-Gaussian when the latent is known."""
        return [] if self.gaussianised else self.all_events

    @cached_property
    def background(self) -> Matrices:
        """The covariance of the Gaussian noise that is the same in every map."""
        total = np.diag(np.square(self.floor))[:, :, None, None] + np.zeros(self.grid.mode_shape)
        for alone, response in self.components.values():
            if not alone.laws:
                total = total + gram(response) * alone.background
        for events in self.all_events if self.gaussianised else []:
            total = total + events.covariance
        return _real_if_it_is(total)

    @cached_property
    def covariance(self) -> Matrices:
        """The ensemble's, which the matched filter uses."""
        total = self.background + sum(events.covariance for events in self.structure)
        for alone, response in self.components.values():
            if alone.laws:
                total = total + gram(response) * alone.mean_spectrum
        if not invertible(total):
            raise InputError(
                f"some band or combination of the bands of {self.name} has no noise, or too little "
                "to compute with, so its error would be zero. Give each band a white floor."
            )
        return _real_if_it_is(total)

    def surrogate(self) -> Self:
        """The Gaussian surrogate: each map is Gaussian, with its latent's covariance."""
        return self.replace(name=f"{self.name} (Gaussian surrogate)", gaussianised=True)

    # Maps

    def modes(self, indices: Sequence[int], seed: int) -> Complexes:
        """The modes (map, band, ky, kx) of those maps, with the ensemble's mean removed."""
        modes = np.empty((len(indices), len(self.bands), *self.grid.mode_shape), complex)
        for index, out in zip(indices, modes, strict=True):
            rng = stream(seed, "map", index)
            out[:] = self._gaussian(rng, self._background_root, np.ones(self.grid.mode_shape))
            for alone, response in self.components.values():
                if alone.laws:
                    latent = np.array([[law.draw(rng, 1)[0] for law in alone.laws.values()]])
                    spectrum = alone.gaussian_spectra(latent).reshape(self.grid.mode_shape)
                    out += self._gaussian(rng, response, spectrum)
            for events in self.structure:
                out += events.draw(rng)
        return modes

    def batches(self, indices: Sequence[int], *, seed: int = 0) -> Iterator[Floats]:
        """Stream the maps with these indices, a few at a time, drawn on all threads."""
        size = max(1, _BATCH_PIXELS // (len(self.bands) * self.grid.size))
        pieces = (indices[start : start + size] for start in range(0, len(indices), size))
        return thread_map(lambda piece: self.grid.inverse(self.modes(piece, seed)), pieces)

    def draw(self, count: int, *, seed: int = 0, start: int = 0) -> Floats:
        """Maps `start` to `start + count − 1`. A map depends on the seed and its index alone."""
        maps, done = np.empty((count, len(self.bands), *self.shape)), 0
        for batch in self.batches(range(start, start + count), seed=seed):
            maps[done : done + len(batch)] = batch
            done += len(batch)
        return maps

    def _gaussian(self, rng: np.random.Generator, response: Matrices, power: Floats) -> Complexes:
        """What the bands see of independent Gaussian fields that each have that spectrum."""
        from pyverify.noise.kernels import gaussian_modes

        fields = np.empty((response.shape[1], *self.grid.mode_shape), complex)
        for field in fields:
            gaussian_modes(rng, power, self.shape[1], field)
        return mix(response, fields)

    def _factors(self, sed: SedField, where: str) -> Floats:
        return np.array(resolve_sed(sed, self.tunings, where).values)[:, None, None]

    @cached_property
    def _transfers(self) -> Complexes:
        return np.array([beam.transfer(self.grid) for beam in self.beam])

    @cached_property
    def _background_root(self) -> Matrices:
        """R with R Rᴴ = the background, which may be singular. It ignores the bands' units."""
        matrices = np.moveaxis(self.background, (0, 1), (-2, -1))
        rms = np.sqrt(np.diagonal(matrices, axis1=-2, axis2=-1).real)[..., None]
        scales = np.where(rms > 0, rms, 1)
        values, vectors = np.linalg.eigh(matrices / scales / scales.swapaxes(-2, -1))
        root = (vectors * np.sqrt(values.clip(0))[..., None, :]) @ vectors.conj().swapaxes(-2, -1)
        return np.ascontiguousarray(np.moveaxis(rms * root, (-2, -1), (0, 1)))


def gram(response: Complexes) -> Complexes:
    """R Rᴴ at each mode, for a response (band, field, ky, kx)."""
    return np.asarray(np.einsum("bfyx,cfyx->bcyx", response, response.conj()))


def invertible(covariance: Matrices) -> bool:
    """Whether every combination of the bands has noise at every mode, well above rounding error."""
    variances = np.einsum("bbyx->byx", covariance).real
    if not np.all(variances.min(axis=(1, 2)) > 1e-20 * variances.max(axis=(1, 2))):
        return False
    try:
        whitener(covariance)
    except np.linalg.LinAlgError:
        return False
    return True


def _real_if_it_is(matrices: Matrices) -> Matrices:
    return matrices if np.any(matrices.imag) else np.ascontiguousarray(matrices.real)
