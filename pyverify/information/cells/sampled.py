"""Filling cells by the methods that work on maps. Importing this loads torch."""

from collections.abc import Sequence
from functools import partial

from pyverify.core.templates import Template
from pyverify.core.tensors import reproducible
from pyverify.information.cells.draft import Draft, Options
from pyverify.information.chains.bracket import MATCHED_FILTER, Control, chain_bracket
from pyverify.information.chains.sampler import SourceSampler
from pyverify.information.ladder.ascent import measure_ladder
from pyverify.information.ladder.climb import Fitted, fit_ladder
from pyverify.information.ladder.fields import RUNGS
from pyverify.information.samples import ModelSample, Sample
from pyverify.information.verdict import first_rung
from pyverify.noise.maps import MapSet
from pyverify.noise.model import NoiseModel

_MAX_WHOLE_PIXELS = 256**2
_HEAVY_TAILS = (
    "Heavy tails: a few maps or blocks hold most of the variance, so the error is too small, "
    "and the value describes this sample only."
)


def climb(
    sample: Sample, templates: Sequence[Template], drafts: list[Draft], options: Options
) -> list[Fitted]:
    """Run the ladder, and return its fitted rungs."""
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


def climb_model(
    model: NoiseModel, templates: Sequence[Template], drafts: list[Draft], options: Options
) -> Fitted | None:
    """Run the ladder on the model's maps. Returns its rungs, unless the maps had to be cut up."""
    if model.grid.size <= _MAX_WHOLE_PIXELS:
        return climb(ModelSample.of(model, options.seed), templates, drafts, options)[0]
    from pyverify.information.preparation.prepare import prepare

    pixels = options.effort.pick(2**22, 2**24, 2**26)
    count = max(1, pixels // model.grid.size)
    maps = MapSet(model.name, model.draw(count, seed=options.seed), model.visible_beam)
    sample = prepare(maps, templates, effort=options.effort, seed=options.seed, keep_sources=True)
    climb(sample, templates, drafts, options)
    for draft in drafts:
        del draft.fields["sigma_mf"], draft.fields["sigma_mf_error"]
        draft.notes.append(f"The maps are large, so the ladder ran on tiles of {count} of them.")
    return None


def run_chains(
    model: NoiseModel, fitted: Fitted | None, drafts: list[Draft], options: Options
) -> None:
    """Tighten both ends by posterior chains, where the model has a sampler."""
    if (sampler := SourceSampler.for_model(model)) is None:
        return
    controls = [
        Control(partial(fitted.score, index), draft.lower)
        if fitted and draft.lower.value > 1
        else MATCHED_FILTER
        for index, draft in enumerate(drafts)
    ]
    filters = [draft.matched for draft in drafts]
    with reproducible():
        brackets = chain_bracket(
            sampler, filters, controls, effort=options.effort, seed=options.seed
        )
    for draft, bracket in zip(drafts, brackets, strict=True):
        draft.fields["chains"] = {"lower": bracket.lower, "upper": bracket.upper}
        draft.cap(bracket.upper.by("posterior chains"))
        # The ladder's value stands unless the chains' beats it by more than chance.
        chance = max(bracket.lower.error**2 - draft.lower.error**2, 0) ** 0.5
        if bracket.lower.value - 2 * chance > draft.lower.value:
            draft.lower = bracket.lower.by("posterior chains")
