"""Measuring the fitted ladder on maps that took no part in any fit or choice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyverify.core.estimate import Bound, Estimate
from pyverify.core.templates import Template
from pyverify.core.tensors import reproducible
from pyverify.noise.samples import ModelSample
from pyverify.score import scoring
from pyverify.score.climb import LINEAR, Fitted
from pyverify.score.moments import Moments
from pyverify.score.reweight import Reweight

_ONE = scoring.Score(Estimate(value=1))
_MORE_MAPS = 8


@dataclass(frozen=True)
class Ascent:
    """The ladder's result for one template. Every value is a lower bound on η.

    Attributes:
        best: The rung that was chosen on the validation maps.
        sigma_mf: Exact for a model, and else measured.
        weight_map: What a weight map alone gains, where the depth is uneven. The rungs are over it.
        heavy_tailed: Whether a few maps hold most of the variance behind `best`.
    """

    rungs: dict[str, Estimate]
    best: Bound
    sigma_mf: Estimate
    weight_map: Estimate | None
    heavy_tailed: bool


def measure_ladder(fitted: Sequence[Fitted], templates: Sequence[Template]) -> list[Ascent]:
    """Each template's rungs, on the evaluation maps."""
    with reproducible():
        moments = [
            fold.fields.measure(
                fold.training, fold.meter, fold.training.split.evaluate, "Measuring"
            )
            for fold in fitted
        ]
        anchors = _anchors(fitted[0], moments[0])
        return [
            _ascent(fitted, [x.source(index) for x in moments], index, template, anchor)
            for index, (template, anchor) in enumerate(zip(templates, anchors, strict=True))
        ]


def _anchors(fold: Fitted, moments: Moments) -> Sequence[scoring.Anchor | None]:
    """The reweight rung on many more of a model's maps, where it carries the gain.

    A mixture's information varies widely from map to map, and this rung is cheap to run.
    """
    training, name = fold.training, Reweight.name
    nothing = [None] * len(fold.heads)
    if not isinstance(training.sample, ModelSample) or name not in fold.fields.names:
        return nothing
    gains = [{rung: head.merit for rung, head in heads.items()} for heads in fold.heads]
    worthwhile = 0.02 * len(training.split.validate)
    if not any(gain[name] > max(worthwhile, max(gain.values()) / 2) for gain in gains):
        return nothing
    maps = training.split.evaluate
    more = maps[-1] + 1 + np.arange(_MORE_MAPS * len(maps))
    extra = fold.fields.only(name).measure(training, fold.meter, more, "Measuring more maps")
    columns = [0, *fold.fields.columns(1)[name]]
    anchors = []
    for index, heads in enumerate(fold.heads):
        coefficients = heads[name].coefficients
        mean = scoring.against_exact_filter(extra.source(index), coefficients[:, columns]).estimate
        anchors.append(scoring.Anchor(moments.source(index).values(coefficients), mean))
    return anchors


def _ascent(
    fitted: Sequence[Fitted],
    moments: list[Moments],
    index: int,
    template: Template,
    anchor: scoring.Anchor | None,
) -> Ascent:
    sample, linear = fitted[0].training.sample, fitted[0].linear
    exact = isinstance(sample, ModelSample)

    def score(names: Sequence[str], base: int = linear) -> scoring.Score:
        if base == linear and set(names) == {LINEAR}:
            return _ONE
        heads = [
            fold.heads[index][name].coefficients for fold, name in zip(fitted, names, strict=True)
        ]
        if exact:
            return scoring.against_exact_filter(moments[0], heads[0], anchor)
        return scoring.against_fitted_filter(list(zip(moments, heads, strict=True)), linear, base)

    chosen = [fold.choice(index) for fold in fitted]
    best = score(chosen)
    if best.estimate.value < 1:
        chosen, best = [LINEAR], _ONE
    names = [name for name in dict.fromkeys(chosen) if name != LINEAR] or [LINEAR]

    level = _ONE if exact else scoring.fitted_filter(moments)
    sigma = sample.matched_filter(template).sigma / level.estimate.value**0.5
    return Ascent(
        rungs={name: score([name] * len(fitted)).estimate for name in fitted[0].heads[index]},
        best=best.estimate.by(f"{' and '.join(names)} rung{'s' * (len(names) > 1)}"),
        sigma_mf=Estimate(
            value=sigma, error=sigma * level.estimate.error / level.estimate.value / 2
        ),
        weight_map=score([LINEAR] * len(fitted), base=1).estimate if linear > 1 else None,
        heavy_tailed=best.heavy_tailed or level.heavy_tailed,
    )
