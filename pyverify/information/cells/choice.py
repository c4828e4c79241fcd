"""Choosing the methods for a noise by what it knows about itself.

The modules that load torch are imported where they are needed, so an exact cell never does.
"""

from collections.abc import Sequence

from pyverify.core.estimate import Estimate
from pyverify.core.templates import Template
from pyverify.core.types import Floats
from pyverify.information.cells import computed
from pyverify.information.cells.draft import Draft, Options
from pyverify.information.cumulants import summarise_events
from pyverify.information.dense import exact_dense
from pyverify.information.latent_table import LatentTable
from pyverify.information.matched_filter import MatchedFilter
from pyverify.information.result import Cell, Tiers
from pyverify.information.verdict import judge
from pyverify.noise.dense import DenseMixture
from pyverify.noise.maps import MapSet
from pyverify.noise.model import NoiseModel

_ONE = Estimate(value=1)


def model_cells(
    model: NoiseModel, templates: Sequence[Template], options: Options, *, maps_only: bool = False
) -> list[Cell]:
    """The tightest bracket that the model allows, or with `maps_only` the ladder alone."""
    drafts = [Draft(MatchedFilter.for_model(model, t), _model_notes(model)) for t in templates]
    if maps_only:
        from pyverify.information.cells.sampled import climb_model

        climb_model(model, templates, drafts, options)
    elif model.structure:
        _non_gaussian(model, templates, drafts, options)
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
    drafts = [Draft(sample.matched_filter(template), list(sample.notes)) for template in templates]

    from pyverify.information.cells.sampled import climb

    climb(sample, templates, drafts, options)
    return [draft.cell() for draft in drafts]


def dense_cell(noise: DenseMixture, template: Floats, name: str, options: Options) -> Cell:
    """The exact ceiling of a mixture of explicit covariances."""
    result = exact_dense(noise, template, effort=options.effort, seed=options.seed)
    eta = result.eta.by("exact mixture")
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


def _gaussian(model: NoiseModel, drafts: list[Draft], options: Options) -> None:
    """Noise that is Gaussian once its latent, if it has one, is known."""
    if model.laws:
        table = LatentTable(model)
        computed.add_bounds(model, table, drafts)
        computed.settle_mixture(table, drafts, options)
    else:
        for draft in drafts:
            draft.settle(_ONE, "exact Gaussian", draft.matched.precision)
    for draft in drafts:
        draft.fields["tiers"] = Tiers(
            covariance=draft.lower.over(_ONE), higher_order=_ONE, higher_order_upper=_ONE
        )


def _non_gaussian(
    model: NoiseModel, templates: Sequence[Template], drafts: list[Draft], options: Options
) -> None:
    """Noise with events or unresolved sources."""
    computed.add_bounds(model, LatentTable(model) if model.laws else None, drafts)
    if not computed.settle_pixels(model, drafts):
        from pyverify.information.cells.sampled import climb_model, run_chains

        run_chains(model, climb_model(model, templates, drafts, options), drafts, options)
    surrogates = model_cells(model.surrogate(), templates, options)
    for draft, surrogate in zip(drafts, surrogates, strict=True):
        draft.fields["events"] = summarise_events(model, draft.matched)
        draft.fields["tiers"] = Tiers(
            covariance=surrogate.lower.over(_ONE),
            higher_order=draft.lower.over(surrogate.lower),
            higher_order_upper=draft.upper and draft.upper.over(surrogate.lower),
        )
        if model.laws:
            draft.notes.append(
                "The noise is a mixture too, so part of η applies only to faint sources in a "
                f"weighted stack. For {surrogate.template}, its Gaussian surrogate has η = "
                f"{surrogate.lower}, and one bright source gains {surrogate.one_source:.3g} there."
            )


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
