"""Running the ladder: fit the rungs, choose on the validation maps, measure on the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from pyverify.core.effort import Effort
from pyverify.core.estimate import Bound, Estimate
from pyverify.core.seeds import stream
from pyverify.core.templates import COMPACT, Template
from pyverify.core.types import Complexes, Floats
from pyverify.information.ladder import scoring
from pyverify.information.ladder.fields import RUNGS, Fields
from pyverify.information.ladder.head import Head, fit_head
from pyverify.information.ladder.moments import MomentMeter, Moments
from pyverify.information.ladder.reweight import resolution_for
from pyverify.information.ladder.rung import Training, choose_device, reproducible
from pyverify.information.samples import ModelSample, Sample, Split

LINEAR, COMBINED = "linear", "combined"


@dataclass(frozen=True, eq=False)
class Fitted:
    """The rungs of one split.

    Attributes:
        heads: For each template, a head for each rung.
        linear: How many linear fields come first: the map, and the weighted map if there is one.
    """

    fields: Fields
    heads: list[dict[str, Head]]
    linear: int
    training: Training
    meter: MomentMeter

    def choice(self, template: int) -> str:
        """The rung that validates best."""
        heads = self.heads[template]
        return max(heads, key=lambda name: heads[name].validated)

    def coefficients(self, template: int) -> Floats:
        """Of the rung that validates best."""
        return self.heads[template][self.choice(template)].coefficients

    def score(self, template: int, modes: Complexes) -> Complexes:
        """That rung's field for the whitened modes of one map."""
        with torch.no_grad():
            field = self.fields.score(
                self.training.tensor(modes[None]), self.coefficients(template)
            )
        return field[0].cpu().numpy()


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


def fit_ladder(
    sample: Sample,
    templates: Sequence[Template],
    *,
    rungs: Sequence[str] = RUNGS,
    effort: Effort = Effort.STANDARD,
    seed: int = 0,
    device: str | None = None,
    splits: Sequence[Split] | None = None,
) -> list[Fitted]:
    """Fit the rungs and their heads on each split. No evaluation map is read."""
    splits = splits or sample.splits(effort, seed)
    bands = np.array([sample.matched_filter(template).band for template in templates])
    where, emphasis = choose_device(device), _emphasis(sample, bands)
    meter = MomentMeter(sample.grid, bands, where)
    fitted = []
    with reproducible():
        for number, split in enumerate(splits):
            own_seed = int(stream(seed, "ladder", number).integers(2**62))
            training = Training(sample, split, emphasis, effort, 1 / len(splits), own_seed, where)
            example = sample.batch(split.fit[:1])
            resolution = resolution_for(len(split.fit), tiled=example.scored is not None)
            fields = Fields(sample.grid, rungs, resolution).to(where)
            for rung in fields.rungs:
                rung.fit(training)
            moments = fields.measure(training, meter, split.validate, "Validating")
            linear = 1 + (example.weights is not None)
            columns = {LINEAR: []} | fields.columns(linear)
            if len(rungs) > 1:
                columns[COMBINED] = list(range(linear, moments.response.shape[-1]))
            heads = [
                {name: fit_head(moments.source(i), linear, own) for name, own in columns.items()}
                for i in range(len(templates))
            ]
            fitted.append(Fitted(fields, heads, linear, training, meter))
    return fitted


def measure_ladder(fitted: Sequence[Fitted], templates: Sequence[Template]) -> list[Ascent]:
    """Each template's rungs, on the evaluation maps."""
    with reproducible():
        moments = [
            fold.fields.measure(
                fold.training, fold.meter, fold.training.split.evaluate, "Measuring"
            )
            for fold in fitted
        ]
        return [
            _ascent(fitted, [x.source(index) for x in moments], index, template)
            for index, template in enumerate(templates)
        ]


def _ascent(
    fitted: Sequence[Fitted], moments: list[Moments], index: int, template: Template
) -> Ascent:
    sample, linear = fitted[0].training.sample, fitted[0].linear
    exact = isinstance(sample, ModelSample)

    def score(names: Sequence[str], base: int = linear) -> scoring.Score:
        if base == linear and set(names) == {LINEAR}:
            return scoring.Score(Estimate(value=1))
        heads = [
            fold.heads[index][name].coefficients for fold, name in zip(fitted, names, strict=True)
        ]
        if exact:
            return scoring.against_exact_filter(moments[0], heads[0])
        return scoring.against_fitted_filter(list(zip(moments, heads, strict=True)), linear, base)

    chosen = [fold.choice(index) for fold in fitted]
    best = score(chosen)
    if best.estimate.value < 1:
        chosen, best = [LINEAR], scoring.Score(Estimate(value=1))
    method = " and ".join(name for name in dict.fromkeys(chosen) if name != LINEAR) or LINEAR

    level = scoring.Score(Estimate(value=1)) if exact else scoring.fitted_filter(moments)
    sigma = sample.matched_filter(template).sigma / level.estimate.value**0.5
    return Ascent(
        rungs={name: score([name] * len(fitted)).estimate for name in fitted[0].heads[index]},
        best=Bound(**dict(best.estimate), method=f"{method} rung"),
        sigma_mf=Estimate(
            value=sigma, error=sigma * level.estimate.error / level.estimate.value / 2
        ),
        weight_map=score([LINEAR] * len(fitted), base=1).estimate if linear > 1 else None,
        heavy_tailed=best.heavy_tailed or level.heavy_tailed,
    )


def _emphasis(sample: Sample, bands: Floats) -> Floats:
    """Half on a point source's band, and half on the templates' bands, flattened.

    An extended source's own band holds too few modes to give a steady gradient.
    """
    flattened = np.sqrt(bands * sample.grid.multiplicity)
    flattened /= flattened.sum(axis=(1, 2), keepdims=True)
    return np.asarray(sample.matched_filter(COMPACT).band + flattened.mean(axis=0)) / 2
