"""A model as a noise. It chooses its methods by what it knows about itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyverify.core.beams import Beam, GaussianBeam, ImageBeam
from pyverify.core.covariance import MatchedFilter
from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.estimate import Bound, Estimate
from pyverify.core.multifilter import MultiFilter
from pyverify.core.record import checksum
from pyverify.core.templates import COMPACT, Template
from pyverify.core.types import Floats
from pyverify.data.account import unscaled_note
from pyverify.data.dataset import Dataset
from pyverify.data.shapes import resolve_templates
from pyverify.noise.bench.base import Bench, DrawnBench, Mixture, Request
from pyverify.noise.bounds.chains import MATCHED_FILTER, Control, SourceSampler, chain_bracket
from pyverify.noise.bounds.channels import channels
from pyverify.noise.bounds.cumulants import summarise_events
from pyverify.noise.bounds.latents import LatentTable
from pyverify.noise.bounds.mixture import exact_mixture
from pyverify.noise.bounds.pixels import pixel_law
from pyverify.noise.evidence import (
    BASICS,
    Details,
    Evidence,
    LatentInference,
    Rings,
    tightest_lower,
)
from pyverify.noise.interface import Description, Noise
from pyverify.noise.model import NoiseModel, draw_modes
from pyverify.noise.observed import MapNoise
from pyverify.noise.samples import ModelSample, Sample

MAX_WHOLE_PIXELS = 256**2


@dataclass(frozen=True, eq=False)
class ModelNoise(Noise):
    """Maps without end, whose spectrum is known exactly."""

    model: NoiseModel

    @property
    def description(self) -> Description:
        """The model in full. Confusion does not fall with observing time."""
        model = self.model
        return Description(
            noise=model.name,
            model=model.model_dump(mode="json"),
            unit=model.unit,
            integrates_down=model.counts is None,
        )

    def templates(self, given: Any) -> list[Template]:
        """The source shapes, in the model's pixels."""
        templates = resolve_templates(given, self.model.pixel)
        for template in templates:
            template.check_fits(self.model.shape, self.model.visible_beam)
        return templates

    def reference(self, template: Template, effort: Effort, seed: int) -> Evidence:
        """The exact matched filter."""
        model, matched = self.model, self.model.matched_filter(template)
        notes = {
            "The model has no white noise, so the filter's error depends on the finest scale that "
            f"is kept. Kept the modes with B² > {model.band_edge:g}.": model.band_limited,
            "The source passes through the row median too, so the k_x = 0 modes are lost.": (
                model.row_median
            ),
            "The maps and the template are given before the beam.": model.deconvolved,
        }
        if isinstance(model.beam, ImageBeam):
            notes[unscaled_note(model.beam)] = model.beam.unscaled
        details = Details(
            sigma_mf=matched.sigma,
            sigma_mf_error=0.0,
            sigma_peak=matched.sigma * matched.source.peak,
            profile=Rings.of(matched),
        )
        return Evidence(
            theorems=BASICS, details=details, notes=tuple(text for text in notes if notes[text])
        )

    def known(
        self, templates: Sequence[Template], effort: Effort, seed: int
    ) -> list[list[Evidence]]:
        """Exact for Gaussian noise, its mixtures and independent pixels, and else closed forms."""
        model = self.model
        filters = [model.matched_filter(template) for template in templates]
        if not (model.laws or model.structure):
            one = Estimate(value=1)
            return [[_exact(one, "exact Gaussian", x, x.precision, surrogate=one)] for x in filters]
        table = LatentTable(model) if model.laws else None
        if table is not None and not model.structure:
            found = [[evidence] for evidence in _mixture(table, filters, effort, seed)]
        else:
            surrogates = ModelNoise(model.surrogate()).known(templates, effort, seed)
            found = [self._events(x, twin) for x, twin in zip(filters, surrogates, strict=True)]
        for evidence, matched in zip(found, filters, strict=True):
            evidence.append(complete_data_bound(model, matched))
            evidence += [] if table is None else [well_inferable_bound(table, matched)]
        return found

    def sample(self, templates: Sequence[Template], effort: Effort, seed: int) -> Sample:
        """Fresh maps for each purpose. Large ones are cut up, as a user's would be."""
        model = self.model
        if model.grid.size <= MAX_WHOLE_PIXELS:
            return ModelSample.of(model, seed)
        count = max(1, effort.pick(2**22, 2**24, 2**26) // model.grid.size)
        maps = Dataset.of(
            model.name, model.draw(count, seed=seed), model.visible_beam, unfiltered=True
        )
        return MapNoise(maps, keep_sources=True).sample(templates, effort, seed)

    def refined(
        self, templates: Sequence[Template], controls: Sequence[Control], effort: Effort, seed: int
    ) -> list[list[Evidence]]:
        """Both ends of the bracket from posterior chains, for sources on a Gaussian background."""
        if (sampler := SourceSampler.for_model(self.model)) is None:
            return super().refined(templates, controls, effort, seed)
        filters = [self.model.matched_filter(template) for template in templates]
        controls = [x if x.grid == self.model.grid else MATCHED_FILTER for x in controls]
        return [
            [
                Evidence(
                    bracket.lower.by("posterior chains"),
                    bracket.upper.by("posterior chains"),
                    ("two_chain_bound",),
                    Details(chains={"lower": bracket.lower, "upper": bracket.upper}),
                )
            ]
            for bracket in chain_bracket(sampler, filters, controls, effort=effort, seed=seed)
        ]

    def bench(self, template: Template, request: Request) -> Bench:
        """New maps, whole or cut out, with their exact filter."""
        model, shape = self.model, request.shape_in(self.model.shape)
        template.check_fits(shape, model.visible_beam)
        if shape != model.shape and model.band_limited:
            raise InputError(
                f"{model.name} has no white floor, so rounding error would set the best filter on "
                "a cutout. Give the model a floor, or leave out --cutout."
            )
        matched, gaussian = model.matched_filter(template), model.surrogate()
        source, spectrum = matched.source.modes[None], model.mean_spectrum[None, None]
        return DrawnBench.of(
            model.name,
            template,
            request,
            MultiFilter(model.grid, source, spectrum, model.kept[None]),
            point=model.source(COMPACT).modes[None],
            draw=lambda numbers, seed: draw_modes(model, numbers, seed)[:, None],
            gaussian=lambda numbers, seed: draw_modes(gaussian, numbers, seed)[:, None],
            pixel=model.pixel,
            mixture=Mixture(gaussian, matched) if model.laws else None,
        )

    @property
    def digests(self) -> tuple[str, ...]:
        """Of the fields that are not at their defaults. Version 0.1 left out a beam's values."""
        fields = self.model.model_dump(
            mode="json", exclude={"name", "about"}, exclude_defaults=True
        )
        beam = {key: value for key, value in fields.get("beam", {}).items() if key != "sha256"}
        return checksum(fields), checksum(fields | ({"beam": beam} if beam else {}))

    def source(self, template: Template) -> Floats:
        """The source through the model's beam."""
        return self.model.source(template).image

    def drawn(self, indices: Sequence[int], seed: int) -> Iterator[Floats]:
        """Those maps, after the model's map processing."""
        return map(self.model.process, self.model.batches(indices, seed=seed))

    def header(self, seed: int, start: int) -> dict[str, Any]:
        """The model's name, pixel, beam and unit."""
        model = self.model
        band = band_keywords(model.visible_beam, model.unit, model.pixel)
        return drawn_keywords(model.name, model.pixel, seed, start) | band

    def _events(self, matched: MatchedFilter, twin: list[Evidence]) -> list[Evidence]:
        """What is known of noise with events or sources, given that of its Gaussian surrogate."""
        gaussian, notes = tightest_lower(twin), []
        if self.model.laws:
            notes.append(
                "The noise also changes from map to map, so part of η applies only to faint "
                f"sources in a weighted stack. For {matched.source.name}, that alone gives η = "
                f"{gaussian}, of which one bright source gets {twin[0].details.one_source:.3g}."
            )
        details = Details(events=summarise_events(self.model, matched))
        found = [Evidence(details=details, notes=tuple(notes), surrogate=gaussian)]
        if (law := pixel_law(self.model)) is not None:
            eta, information = Estimate(value=law.eta), law.eta * matched.precision
            found.append(_exact(eta, "exact i.i.d. pixels", matched, information))
        return found


def drawn_keywords(name: str, pixel: float, seed: int, start: int) -> dict[str, Any]:
    """What the header of any model's maps says. The pixel's side is in arcseconds."""
    header = {"MODEL": name, "SEED": seed, "FIRSTMAP": start, "PERIODIC": True}
    return header | {
        "CDELT1": -pixel / 3600,
        "CDELT2": pixel / 3600,
        "CUNIT1": "deg",
        "CUNIT2": "deg",
    }


def band_keywords(beam: Beam, unit: str, pixel: float) -> dict[str, Any]:
    """The keywords of one band's beam and unit, where FITS has them."""
    header: dict[str, Any] = {"BUNIT": unit} if unit else {}
    if isinstance(beam, GaussianBeam):
        degrees, minor = pixel / 3600, beam.fwhm if beam.minor is None else beam.minor
        header |= {"BMAJ": beam.fwhm * degrees, "BMIN": minor * degrees, "BPA": beam.angle}
    return header


def complete_data_bound(model: NoiseModel, matched: MatchedFilter) -> Evidence:
    """σ²_MF Σ |τ̃|²/S_background: the ceiling if all but the fixed background could be removed.

    It has no bound where a kept mode has no background.
    """
    if not model.background[model.kept].all():
        return Evidence()
    value = matched.gain(1 / np.where(model.kept, model.background, 1))
    upper = Bound(value=value, method="complete-data bound")
    return Evidence(None, upper, ("complete_data_bound",), Details(complete_data=value))


def well_inferable_bound(table: LatentTable, matched: MatchedFilter) -> Evidence:
    """σ²_MF E_z[Σ |τ̃|²/S_z]: the ceiling if each map's latent, and its events, were known."""
    value = matched.gain(table.mean_precision)
    upper = Bound(value=value, method="well-inferable bound")
    return Evidence(None, upper, ("well_inferable_bound",), Details(well_inferable=value))


def _exact(
    eta: Estimate,
    method: str,
    matched: MatchedFilter,
    information: Floats,
    surrogate: Estimate | None = None,
) -> Evidence:
    details = Details(profile=Rings.of(matched, information))
    return Evidence(eta.by(method), eta.by(method), details=details, surrogate=surrogate)


def _mixture(
    table: LatentTable, filters: list[MatchedFilter], effort: Effort, seed: int
) -> list[Evidence]:
    """The exact ceiling of a Gaussian mixture, and where its gain comes from."""
    result, found = exact_mixture(table, filters, effort=effort, seed=seed), []
    for matched, eta, parts in zip(filters, result.eta, channels(table, filters), strict=True):
        theorems = ("envelope_le_variance",)
        if not result.converged:
            details = Details(channels=parts, one_source=parts.oracle)
            note = "The latent grid reached its size limit before it converged."
            lower = eta.by("mixture on a coarse latent grid")
            found.append(Evidence(lower, None, theorems, details, (note,), eta))
            continue
        known = matched.gain(table.mean_precision)
        details = Details(
            channels=parts,
            one_source=parts.oracle,
            profile=Rings.of(matched, result.information_spectrum),
            latent=LatentInference(
                errors=result.latent_errors,
                nodes=result.nodes,
                lost_share=(known - eta.value) / max(known - 1, 1e-12),
            ),
        )
        exact = eta.by("exact mixture")
        found.append(Evidence(exact, exact, theorems, details, surrogate=eta))
    return found
