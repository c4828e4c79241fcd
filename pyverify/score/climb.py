"""Fitting the ladder: the rungs on one part of the maps, and every choice on another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from pyverify.core.effort import Effort
from pyverify.core.seeds import stream
from pyverify.core.templates import COMPACT, Template
from pyverify.core.tensors import choose_device, reproducible
from pyverify.core.types import Complexes, Floats
from pyverify.noise.samples import Sample, Split
from pyverify.score.fields import RUNGS, Fields
from pyverify.score.head import Head, fit_head
from pyverify.score.moments import MomentMeter, Moments
from pyverify.score.reweight import resolution_for
from pyverify.score.rung import Training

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
        return max(heads, key=lambda name: heads[name].merit)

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
            heads = [_heads(moments.source(i), linear, fields) for i in range(len(templates))]
            fitted.append(Fitted(fields, heads, linear, training, meter))
    return fitted


def _heads(moments: Moments, linear: int, fields: Fields) -> dict[str, Head]:
    """A head for each rung, and one for all the rungs that have something to add."""
    columns = {LINEAR: [], **fields.columns(linear)}
    heads = {name: fit_head(moments, linear, own) for name, own in columns.items()}
    if len(fields.rungs) > 1:
        best = max(head.merit for head in heads.values())
        useful = [i for name, own in columns.items() if heads[name].merit > best / 10 for i in own]
        heads[COMBINED] = fit_head(moments, linear, useful)
    return heads


def _emphasis(sample: Sample, bands: Floats) -> Floats:
    """Half on a point source's band, and half on the templates' bands, flattened.

    An extended source's own band holds too few modes to give a steady gradient.
    """
    flattened = np.sqrt(bands * sample.grid.multiplicity)
    flattened /= flattened.sum(axis=(1, 2), keepdims=True)
    return np.asarray((sample.matched_filter(COMPACT).band + flattened.mean(axis=0)) / 2)
