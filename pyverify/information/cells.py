"""Choosing the methods for a noise by what it knows about itself, and filling in its cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyverify.core.effort import Effort
from pyverify.core.estimate import Bound, Estimate
from pyverify.core.templates import Template
from pyverify.core.types import Floats
from pyverify.information.bounds import complete_data_bound, well_inferable_bound
from pyverify.information.channels import channels
from pyverify.information.cumulants import summarise_events
from pyverify.information.dense import exact_dense
from pyverify.information.latent_table import LatentTable
from pyverify.information.matched_filter import MatchedFilter
from pyverify.information.mixture import exact_mixture
from pyverify.information.pixels import pixel_law
from pyverify.information.result import Cell, LatentInference, Profile, Tiers
from pyverify.information.samples import ModelSample, Sample
from pyverify.information.verdict import first_rung, judge
from pyverify.noise.dense import DenseMixture
from pyverify.noise.maps import MapSet
from pyverify.noise.model import NoiseModel

if TYPE_CHECKING:
    from pyverify.information.ladder.climb import Fitted

_STAM = Bound(value=1, method="Stam's inequality")
_MAX_LADDER_PIXELS = 256**2
_HEAVY_TAILS = (
    "Heavy tails: a few maps or blocks hold most of the variance, so the error is too small, "
    "and the value describes this sample only."
)


@dataclass(frozen=True)
class Options:
    """How hard to work, and on what. `rungs` is None for all of them."""

    effort: Effort = Effort.STANDARD
    seed: int = 0
    device: str | None = None
    rungs: Sequence[str] | None = None


@dataclass
class _Draft:
    """A cell while the methods add to it."""

    matched: MatchedFilter
    notes: list[str]
    lower: Bound = _STAM
    upper: Bound | None = None
    spectrum: Floats | None = None
    fields: dict[str, Any] = field(default_factory=dict)

    def cap(self, bound: Estimate, method: str) -> None:
        if self.upper is None or bound.value < self.upper.value:
            self.upper = _bound(bound, method)

    def settle(self, eta: Estimate, method: str) -> None:
        self.lower = self.upper = _bound(eta, method)

    def cell(self) -> Cell:
        fields = {"sigma_mf": self.matched.sigma, "rungs": {}} | self.fields
        verdict, advice = judge(
            self.lower, self.upper, self.fields.get("rungs", {}), self.fields.get("one_source")
        )
        return Cell.model_validate(
            fields
            | {
                "template": self.matched.source.name,
                "sigma_peak": self.fields.get("sigma_mf", self.matched.sigma)
                * self.matched.source.peak,
                "lower": self.lower,
                "upper": self.upper,
                "profile": _profile(self.matched, self.spectrum),
                "verdict": verdict,
                "advice": advice,
                "notes": self.notes,
            }
        )


def model_cells(
    model: NoiseModel, templates: Sequence[Template], options: Options, *, maps_only: bool = False
) -> list[Cell]:
    """The tightest bracket that the model allows, or with `maps_only` the ladder alone."""
    drafts = [_Draft(MatchedFilter.for_model(model, t), _model_notes(model)) for t in templates]
    if maps_only:
        _climb_model(model, templates, drafts, options)
    elif model.structure:
        _bracket(model, templates, drafts, options)
    else:
        _gaussian(model, drafts, options)
    return [draft.cell() for draft in drafts]


def map_cells(
    maps: MapSet, templates: Sequence[Template], options: Options, *, keep_sources: bool = False
) -> list[Cell]:
    """The ladder's lower bounds for a user's maps."""
    from pyverify.information.preparation.prepare import prepare

    sample = prepare(
        maps, templates, effort=options.effort, seed=options.seed, keep_sources=keep_sources
    )
    drafts = [_Draft(sample.matched_filter(template), list(sample.notes)) for template in templates]
    _climb(sample, templates, drafts, options)
    return [draft.cell() for draft in drafts]


def dense_cell(noise: DenseMixture, template: Floats, name: str, options: Options) -> Cell:
    """The exact ceiling of a mixture of explicit covariances."""
    result = exact_dense(noise, template, effort=options.effort, seed=options.seed)
    eta = _bound(result.eta, "exact mixture")
    verdict, advice = judge(eta, eta, {}, result.oracle)
    return Cell(
        template=name,
        sigma_mf=result.sigma_mf,
        lower=eta,
        upper=eta,
        well_inferable=result.well_inferable,
        one_source=result.oracle,
        verdict=verdict,
        advice=advice,
    )


def _gaussian(model: NoiseModel, drafts: list[_Draft], options: Options) -> None:
    """Noise that is Gaussian once its latent, if it has one, is known."""
    if not model.laws:
        for draft in drafts:
            draft.settle(Estimate(value=1), "exact Gaussian")
            draft.spectrum = draft.matched.precision
        return
    table, filters = LatentTable(model), [draft.matched for draft in drafts]
    _closed_form_bounds(model, table, drafts)
    result = exact_mixture(table, filters, effort=options.effort, seed=options.seed)
    for draft, eta, parts in zip(drafts, result.eta, channels(table, filters), strict=True):
        draft.fields |= {"channels": parts, "one_source": parts.oracle}
        if not result.converged:
            draft.lower = _bound(eta, "mixture on a coarse latent grid")
            draft.notes.append("The latent grid reached its limit before it converged.")
            continue
        draft.settle(eta, "exact mixture")
        draft.spectrum = result.information_spectrum
        known = draft.fields["well_inferable"]
        lost = (known - eta.value) / max(known - 1, 1e-12)
        draft.fields["latent"] = LatentInference(
            errors=result.latent_errors, nodes=result.nodes, lost_share=lost
        )
        draft.fields["tiers"] = _tiers(eta, None, None)


def _bracket(
    model: NoiseModel, templates: Sequence[Template], drafts: list[_Draft], options: Options
) -> None:
    """Noise with events or unresolved sources."""
    _closed_form_bounds(model, LatentTable(model) if model.laws else None, drafts)
    if (law := pixel_law(model)) is not None:
        for draft in drafts:
            draft.settle(Estimate(value=law.eta), "exact i.i.d. pixels")
            draft.spectrum = law.eta * draft.matched.precision
    else:
        fitted = _climb_model(model, templates, drafts, options)
        if model.counts is not None:
            _chains(model, fitted, drafts, options)
    surrogates = model_cells(model.surrogate(), templates, options)
    for draft, surrogate in zip(drafts, surrogates, strict=True):
        draft.fields["events"] = summarise_events(model, draft.matched)
        draft.fields["tiers"] = _tiers(surrogate.lower, draft.lower, draft.upper)
        if model.laws:
            draft.notes.append(
                "The noise is a mixture too, so part of η applies only to faint sources in a "
                f"weighted stack. Its Gaussian surrogate has η = {surrogate.lower}, of which one "
                f"bright source gains {surrogate.one_source:.3g}."
            )


def _closed_form_bounds(model: NoiseModel, table: LatentTable | None, drafts: list[_Draft]) -> None:
    for draft in drafts:
        complete = draft.fields["complete_data"] = complete_data_bound(model, draft.matched)
        if complete is not None:
            draft.cap(Estimate(value=complete), "complete-data bound")
        if table is not None:
            known = draft.fields["well_inferable"] = well_inferable_bound(table, draft.matched)
            draft.cap(Estimate(value=known), "well-inferable bound")


def _climb_model(
    model: NoiseModel, templates: Sequence[Template], drafts: list[_Draft], options: Options
) -> "Fitted | None":
    """The ladder on the model's maps. Returns its rungs, unless the maps had to be cut up."""
    if model.grid.size <= _MAX_LADDER_PIXELS:
        return _climb(ModelSample.of(model, options.seed), templates, drafts, options)[0]
    from pyverify.information.preparation.prepare import prepare

    count = max(1, options.effort.pick(2**22, 2**24, 2**26) // model.grid.size)
    maps = MapSet(model.name, model.draw(count, seed=options.seed), model.visible_beam)
    sample = prepare(maps, templates, effort=options.effort, seed=options.seed, keep_sources=True)
    _climb(sample, templates, drafts, options)
    for draft in drafts:
        del draft.fields["sigma_mf"], draft.fields["sigma_mf_error"]
        draft.notes.append(f"The maps are large, so the ladder ran on tiles of {count} of them.")
    return None


def _climb(
    sample: Sample, templates: Sequence[Template], drafts: list[_Draft], options: Options
) -> "list[Fitted]":
    from pyverify.information.ladder.climb import fit_ladder, measure_ladder
    from pyverify.information.ladder.fields import RUNGS

    rungs = RUNGS if options.rungs is None else options.rungs
    fitted = fit_ladder(
        sample,
        templates,
        rungs=rungs,
        effort=options.effort,
        seed=options.seed,
        device=options.device,
    )
    for draft, ascent in zip(drafts, measure_ladder(fitted, templates), strict=True):
        draft.lower = ascent.best
        draft.fields |= {
            "sigma_mf": ascent.sigma_mf.value,
            "sigma_mf_error": ascent.sigma_mf.error,
            "rungs": ascent.rungs,
            "first_rung": first_rung(ascent.rungs),
            "weight_map": ascent.weight_map,
            "heavy_tailed": ascent.heavy_tailed,
        }
        if ascent.heavy_tailed:
            draft.notes.append(_HEAVY_TAILS)
    return fitted


def _chains(
    model: NoiseModel, fitted: "Fitted | None", drafts: list[_Draft], options: Options
) -> None:
    from pyverify.information.chains.bracket import MATCHED_FILTER, Control, chain_bracket
    from pyverify.information.chains.sampler import SourceSampler
    from pyverify.information.ladder.rung import reproducible

    if (sampler := SourceSampler.for_model(model)) is None:
        return
    controls = [
        MATCHED_FILTER
        if fitted is None or draft.lower.value == 1
        else Control(partial(fitted.score, index), draft.lower)
        for index, draft in enumerate(drafts)
    ]
    filters = [draft.matched for draft in drafts]
    with reproducible():
        brackets = chain_bracket(
            sampler, filters, controls, effort=options.effort, seed=options.seed
        )
    for draft, bracket in zip(drafts, brackets, strict=True):
        draft.fields["chains"] = {"lower": bracket.lower, "upper": bracket.upper}
        draft.cap(bracket.upper, "posterior chains")
        # The ladder's value stands unless the chains' is over it by more than they differ by chance.
        chance = max(bracket.lower.error**2 - draft.lower.error**2, 0) ** 0.5
        if bracket.lower.value - 2 * chance > draft.lower.value:
            draft.lower = _bound(bracket.lower, "posterior chains")


def _model_notes(model: NoiseModel) -> list[str]:
    notes = []
    if model.band_limited:
        notes.append(
            "The model has no floor, so σ_MF depends on where the band is cut. "
            f"Kept the modes with B² > {model.band_edge:g}."
        )
    if model.row_median:
        notes.append("The source passes through the row median too, so the k_x = 0 modes are lost.")
    if model.deconvolved:
        notes.append("The maps and the template are given before the beam.")
    return notes


def _tiers(covariance: Estimate, lower: Estimate | None, upper: Estimate | None) -> Tiers:
    """Without a bracket, the noise is its own surrogate."""
    covariance = Estimate(value=covariance.value, error=covariance.error)
    if lower is None:
        return Tiers(
            covariance=covariance,
            higher_order=Estimate(value=1),
            higher_order_upper=Estimate(value=1),
        )
    return Tiers(
        covariance=covariance,
        higher_order=lower.over(covariance),
        higher_order_upper=upper and upper.over(covariance),
    )


def _profile(matched: MatchedFilter, information_spectrum: Floats | None) -> Profile:
    grid, kept = matched.source.grid, matched.kept
    resolution = min(128, *grid.shape)
    rings, inverse = np.unique(np.rint(grid.k[kept] * resolution), return_inverse=True)
    gain = None
    if information_spectrum is not None:
        ratio = (information_spectrum * matched.spectrum)[kept]
        gain = (np.bincount(inverse, ratio) / np.bincount(inverse)).round(4).tolist()
    band = np.bincount(inverse, matched.band[kept]).round(6)
    return Profile(k=(rings / resolution).round(5).tolist(), band=band.tolist(), gain=gain)


def _bound(estimate: Estimate, method: str) -> Bound:
    return Bound(value=estimate.value, error=estimate.error, method=method)
