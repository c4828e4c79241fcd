"""A model with bands as a noise: its filter, the bounds that it knows, and its whitened maps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyverify.core.covariance import MatchedFilter
from pyverify.core.effort import Effort
from pyverify.core.estimate import Bound, Estimate
from pyverify.core.grid import power
from pyverify.core.multifilter import BandGain, Matrices, MultiFilter, mix, whitener
from pyverify.core.record import checksum
from pyverify.core.templates import COMPACT, Source, Template
from pyverify.core.types import Complexes, Floats, Integers
from pyverify.data.dataset import ArrayPlanes, Band, Dataset
from pyverify.data.shapes import resolve_templates
from pyverify.noise.bands.mixture import StackedMixture
from pyverify.noise.bands.model import BandModel, invertible
from pyverify.noise.bands.parts import Sources
from pyverify.noise.bench.base import Bench, DrawnBench, Request
from pyverify.noise.bounds.chains import Control, SourceSampler, chain_upper, chain_work
from pyverify.noise.evidence import BASICS, Details, Evidence, Rings, tightest_lower
from pyverify.noise.interface import Description, Noise
from pyverify.noise.modelled import MAX_WHOLE_PIXELS, band_keywords, drawn_keywords
from pyverify.noise.observed import MapNoise
from pyverify.noise.samples import LADDER_START, Batch, DrawnSample, Sample

_ONE = Estimate(value=1)
_NULL_STEPS = 41


@dataclass(frozen=True, eq=False)
class BandNoise(Noise):
    """Maps (band, y, x) without end, whose covariance is known exactly."""

    model: BandModel

    @property
    def description(self) -> Description:
        """The model in full. Peaks are quoted in the first band's unit."""
        model = self.model
        return Description(
            noise=model.name,
            model=model.model_dump(mode="json"),
            unit=model.unit[0],
            integrates_down=not (model.counts or _has_a_sky(model)),
        )

    def templates(self, given: Any) -> list[Template]:
        """The source shapes, in the model's pixels."""
        templates = resolve_templates(given, self.model.pixel)
        for template in templates:
            for beam in self.model.beam:
                template.check_fits(self.model.shape, beam)
        return templates

    def reference(self, template: Template, effort: Effort, seed: int) -> Evidence:
        """The exact multi-frequency matched filter, and what it gains over the best band."""
        grid, matched = self.model.grid, self.model.matched_filter(template)
        # One band of white noise that has the same information at each mode.
        alike = Source(template.name, grid, np.sqrt(power(matched.whitened).sum(axis=0)) + 0j)
        everywhere = np.ones(grid.mode_shape, bool)
        details = Details(
            sigma_mf=matched.sigma,
            sigma_peak=matched.sigma * np.abs(grid.inverse(matched.source[0])).max() or None,
            profile=Rings.of(MatchedFilter(alike, everywhere.astype(float), everywhere)),
            bands=BandGain.of(matched),
        )
        return Evidence(theorems=BASICS, details=details)

    def known(
        self, templates: Sequence[Template], effort: Effort, seed: int
    ) -> list[list[Evidence]]:
        """Exact for Gaussian noise and its mixtures, and else the closed-form upper bounds."""
        model = self.model
        if not (model.laws or model.structure):
            exact = _ONE.by("exact Gaussian")
            return [[Evidence(exact, exact, surrogate=_ONE)] for _ in templates]
        filters = [model.matched_filter(template) for template in templates]
        found = [[complete_data_bound(model, matched)] for matched in filters]
        if (mixture := StackedMixture.of(model)) is not None:
            for evidence, matched in zip(found, filters, strict=True):
                evidence.append(mixture.well_inferable(matched))
                evidence += [] if model.structure else [mixture.exact(matched, effort, seed)]
        if model.structure:
            twins = BandNoise(model.surrogate()).known(templates, effort, seed)
            for evidence, twin in zip(found, twins, strict=True):
                if any(piece.exact for piece in twin):
                    evidence.append(Evidence(surrogate=tightest_lower(twin)))
        return found

    def bench(self, template: Template, request: Request) -> Bench:
        """New maps, whole or cut out, with their exact filter."""
        model = self.model
        for beam in model.beam:
            template.check_fits(request.shape_in(model.shape), beam)
        return DrawnBench.of(
            model.name,
            template,
            request,
            model.matched_filter(template),
            point=model.sources(COMPACT, model.grid)[0],
            draw=model.modes,
            gaussian=model.surrogate().modes,
            pixel=model.pixel,
        )

    @property
    def digests(self) -> tuple[str, ...]:
        """Of the fields that are not at their defaults."""
        fields = self.model.model_dump(
            mode="json", exclude={"name", "about"}, exclude_defaults=True
        )
        return (checksum(fields),)

    def source(self, template: Template) -> Floats:
        """The source in each band."""
        return self.model.grid.inverse(self.model.sources(template, self.model.grid)[0])

    def drawn(self, indices: Sequence[int], seed: int) -> Iterator[Floats]:
        """Those maps, as (map, band, y, x)."""
        return self.model.batches(indices, seed=seed)

    def header(self, seed: int, start: int) -> dict[str, Any]:
        """Each band's name, beam and unit are under a keyword that ends in its number."""
        model = self.model
        header = drawn_keywords(model.name, model.pixel, seed, start)
        for number, (name, beam, unit) in enumerate(
            zip(model.bands, model.beam, model.unit, strict=True), 1
        ):
            own = {"BAND": name} | band_keywords(beam, unit, model.pixel)
            header |= {f"{key}{number}": value for key, value in own.items()}
        return header

    def sample(self, templates: Sequence[Template], effort: Effort, seed: int) -> Sample:
        """Fresh maps for each purpose. Large ones are cut up, as a user's would be."""
        model = self.model
        if model.grid.size <= MAX_WHOLE_PIXELS:
            kept = np.ones((len(model.bands), *model.grid.mode_shape), bool)
            return BandSample(model.grid, kept, model, seed, whitener(model.covariance))
        count = max(1, effort.pick(2**22, 2**24, 2**26) // (len(model.bands) * model.grid.size))
        sed, null = model.spectra
        maps = Dataset(
            model.name,
            ArrayPlanes(model.draw(count, seed=seed), banded=True),
            tuple(Band(beam) for beam in model.beam),
            unfiltered=True,
            sed=sed,
            null=null,
        )
        return MapNoise(maps, keep_sources=True).sample(templates, effort, seed)

    def refined(
        self, templates: Sequence[Template], controls: Sequence[Control], effort: Effort, seed: int
    ) -> list[list[Evidence]]:
        """The upper bound from posterior chains, where all the sources have one spectrum."""
        filters = [self.model.matched_filter(template) for template in templates]
        if (bounds := chain_bounds(self.model, filters, effort, seed)) is None:
            return super().refined(templates, controls, effort, seed)
        return [[Evidence(None, x.by("posterior chains"), ("two_chain_bound",))] for x in bounds]


@dataclass(frozen=True, eq=False)
class BandSample(DrawnSample):
    """The maps of a model with bands, times its `whitening` matrix at each mode."""

    model: BandModel
    seed: int
    whitening: Matrices

    def source(self, template: Template) -> Complexes:
        """The source with its spectrum, through each band's beam."""
        return mix(self.whitening, self.model.sources(template, self.grid)[0])

    def nulled(self, template: Template) -> Complexes | None:
        """The same with the nulled spectrum."""
        nulled = self.model.sources(template, self.grid)[1]
        return None if nulled is None else mix(self.whitening, nulled)

    def batch(self, indices: Integers) -> Batch:
        """Those maps."""
        modes = self.model.modes((LADDER_START + indices).tolist(), self.seed)
        return Batch(mix(self.whitening, modes).astype(np.complex64))


def complete_data_bound(model: BandModel, matched: MultiFilter) -> Evidence:
    """The ceiling if all but the fixed Gaussian background could be removed.

    There is no bound where some combination of the bands has no background.
    """
    if not invertible(model.background):
        return Evidence()
    bare = MultiFilter(model.grid, matched.source, model.background, None, matched.nulled)
    value = bare.information / matched.information
    upper = Bound(value=value, method="complete-data bound")
    return Evidence(None, upper, ("complete_data_bound",), Details(complete_data=value))


def chain_bounds(
    model: BandModel, filters: Sequence[MultiFilter], effort: Effort, seed: int
) -> list[Estimate] | None:
    """Upper bounds on η for one population of one spectrum on a Gaussian background, else None.

    Once the background is white, the sources lie along one direction across the bands at each
    mode. That direction is a single band of sources on white noise, for which the chains run. The
    other directions are Gaussian. Under a null, any a − βb has at least the information that is
    left about a, so the least of several is taken.
    """
    if model.laws or len(model.structure) != 1 or not invertible(model.background):
        return None
    grid, (sources,), white = model.grid, model.structure, whitener(model.background)
    if not isinstance(sources, Sources) or sources.tilts.any():
        return None
    response = mix(white, sources.response)
    length = np.sqrt(power(response).sum(axis=0))
    ones = np.ones(grid.mode_shape)
    if (sampler := SourceSampler.of(grid, sources.population, length + 0j, ones)) is None:
        return None
    direction = response / np.where(length > 0, length, 1)
    spectrum = 1 + length**2 * sources.population.cumulant(2)
    along, across, owners = [], [], []
    for owner, matched in enumerate(filters):
        for source in _candidates(matched):
            whitened = mix(white, source) * matched.sigma
            # A filter needs some power, which a source in other bands than the sources' lacks.
            seen = np.maximum(np.abs((direction.conj() * whitened).sum(axis=0)), 1e-100)
            along.append(MatchedFilter(Source("source", grid, seen + 0j), spectrum, ones > 0))
            across.append(grid.total(power(whitened)).sum() - grid.total(seen**2))
            owners.append(owner)
    maps, sweeps = chain_work(sampler, *effort.pick((16, 96), (48, 256), (96, 1000)))
    bounds: list[list[Estimate]] = [[] for _ in filters]
    for index, eta in enumerate(chain_upper(sampler, along, maps, sweeps, seed)):
        share = along[index].information
        bound = Estimate(value=across[index] + share * eta.value, error=share * eta.error)
        bounds[owners[index]].append(bound)
    return [min(own, key=lambda bound: bound.value) for own in bounds]


def _candidates(matched: MultiFilter) -> list[Complexes]:
    """The source a, or under a null a − βb for values of β about the constrained filter's."""
    if matched.nulled is None:
        return [matched.source]
    grid, (a, b) = matched.grid, mix(matched.whitener, np.array([matched.source, matched.nulled]))
    own = grid.total(power(b)).sum()
    linear = grid.total((a * b.conj()).real).sum() / own
    steps = np.linspace(-1, 1, _NULL_STEPS) * np.sqrt(matched.information / own)
    return [matched.source - (linear + step) * matched.nulled for step in steps]


def _has_a_sky(model: BandModel) -> bool:
    """Whether a component has a spectrum by name, which only the sky has."""
    return any(isinstance(part.sed, str) for part in model.spectrum.values())
