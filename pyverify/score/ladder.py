"""The ladder: rungs are fitted on some maps, chosen on others, and measured on the rest."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.estimate import Estimate
from pyverify.core.grid import Grid, power
from pyverify.core.seeds import stream
from pyverify.core.templates import COMPACT, Template
from pyverify.core.threads import serial_blas
from pyverify.core.types import Complexes, Floats, Integers
from pyverify.noise.bounds.chains import MATCHED_FILTER, Control
from pyverify.noise.evidence import Details, Evidence
from pyverify.noise.samples import Sample, Split
from pyverify.score import evaluation
from pyverify.score.algebraic import Pointwise
from pyverify.score.cascade import Cascade
from pyverify.score.fields import LINEAR, NETWORKS, REWEIGHT, RUNGS, Fields, Score, make_rung
from pyverify.score.moments import Head, MomentMeter, Moments, fit_head
from pyverify.score.rung import BATCH_PIXELS, Rung, Training

COMBINED = "combined"

_PROBED_PIXELS = 2**21
_NULL_PIXELS = 2**22
"""How much of a model is measured where validation finds nothing."""

_NOTHING = 0.002
_MORE_MAPS = 8
_VARYING = 0.01
_ONE = evaluation.Measured(Estimate(value=1))


@dataclass(frozen=True, eq=False)
class Sources:
    """The whitened sources that the moments are measured for, each with a total power of 1.

    With a null b, the information about a source a is the least that any a + λb has. The moments
    are quadratic in λ, so a template then has three sources: those with λ = 0, 1 and −1.

    Attributes:
        sigmas: Each template's σ_MF, under the null if there is one.
        each: How many sources a template has.
    """

    modes: Complexes
    sigmas: list[float]
    each: int

    @classmethod
    def of(cls, sample: Sample, templates: Sequence[Template]) -> Sources:
        """For those templates."""
        grid, sigmas = sample.grid, []
        modes: list[Complexes] = []
        for template in templates:
            source, nulled = sample.source(template), sample.nulled(template)
            if nulled is not None:
                nulled = nulled / _norm(grid, nulled)
                source = source - grid.total((source * nulled.conj()).real).sum() * nulled
            if not (norm := _norm(grid, source)) > 0:
                raise InputError(f"the template {template.name} has no power in the usable modes")
            sigmas.append(1 / norm)
            unit = source / norm
            modes += [unit] if nulled is None else [unit, unit + nulled, unit - nulled]
        return cls(np.array(modes), sigmas, len(modes) // len(templates))

    def pick(self, moments: Moments, template: int, leak: float = 0.0) -> Moments:
        """One template's moments, with that much of the nulled spectrum added."""
        shares = np.zeros((len(self.sigmas), self.each))
        shares[template] = (1 - leak**2, leak * (leak + 1) / 2, leak * (leak - 1) / 2)[: self.each]
        return moments.mixed(shares.ravel())


@dataclass(frozen=True, eq=False)
class Fold:
    """The rungs of one split. They have seen only its `fit` and `validate` maps.

    Attributes:
        heads: For each template, a head for each rung.
        scale: The linear filter's information in the validation maps, which is the merits' unit.
    """

    training: Training
    sources: Sources
    fields: Fields
    heads: list[dict[str, Head]]
    scale: list[float]

    @property
    def split(self) -> Split:
        """Its maps."""
        return self.training.split

    def measure(self, maps: Integers) -> Moments:
        """The moments of its fields, for each independent group of those maps."""
        return _measure(self.training, self.fields, self.sources, maps, "Measuring the gain")

    def choice(self, template: int) -> str:
        """The rung that validates best."""
        heads = self.heads[template]
        return max(heads, key=lambda name: heads[name].merit)

    def gains(self, template: int) -> dict[str, float]:
        """What each rung adds to η on the validation maps, cautiously."""
        return {name: x.merit / self.scale[template] for name, x in self.heads[template].items()}

    def score(self, template: int) -> Score:
        """That rung as a score."""
        return Score.of(self.fields, self.heads[template][self.choice(template)].coefficients)


@dataclass(frozen=True, eq=False)
class Ladder:
    """For each template: the lower bound on η, and the score behind it."""

    evidence: list[Evidence]
    controls: list[Control]
    folds: list[Fold]


def fit_scores(
    sample: Sample,
    templates: Sequence[Template],
    rungs: Sequence[str] | None = None,
    *,
    effort: Effort = Effort.STANDARD,
    seed: int = 0,
    device: str | None = None,
    splits: Sequence[Split] | None = None,
) -> list[Fold]:
    """Fit the rungs and their heads on each split. No evaluation map is read.

    The default rungs are pointwise and cascade, with reweight where the maps' spectra differ from
    one another. At `thorough` effort they are all the rungs.
    """
    if device not in (None, "auto", "cpu"):
        from pyverify.core.tensors import choose_device

        choose_device(device)
    grid, splits = sample.grid, splits or sample.splits(effort, seed)
    sources = Sources.of(sample, templates)
    shares = power(sources.modes[:: sources.each]).sum(axis=1) * grid.multiplicity
    emphasis = _emphasis(sample, shares)
    trainings = [
        Training(sample, split, emphasis, effort, 1 / len(splits), _seed(seed, number))
        for number, split in enumerate(splits)
    ]
    example = sample.batch(splits[0].fit[:1])
    linear = 1 + (example.weights is not None)
    # As fine as the data can fit. A tile's edges tie each mode to its neighbours.
    finest = 1 if example.scored is None else 0.3
    resolution = float(np.clip((len(splits[0].fit) / 30000) ** 0.4, 0.1, finest))

    def fitted(names: Sequence[str]) -> list[list[Rung]]:
        found = [[make_rung(name, grid, resolution, device) for name in names] for _ in splits]
        with _serial(names):
            for training, own in zip(trainings, found, strict=True):
                for rung in own:
                    rung.fit(training)
        return found

    if rungs is not None or effort is Effort.THOROUGH:
        found = fitted([x for x in dict.fromkeys(RUNGS if rungs is None else rungs) if x != LINEAR])
    else:
        found = fitted([Pointwise.name, Cascade.name])
        gain = np.mean([rung.gain for own in found for rung in own if isinstance(rung, Cascade)])
        if _variation(trainings[0], shares) > max(_VARYING, gain / 10):
            found = [first + own for first, own in zip(fitted([REWEIGHT]), found, strict=True)]

    folds = []
    for training, own in zip(trainings, found, strict=True):
        fields = Fields(grid, own, linear, resolution)
        moments = _measure(training, fields, sources, training.split.validate, None)
        picked = [sources.pick(moments, number) for number in range(len(templates))]
        scale = [float(x.response[..., 0].sum()) for x in picked]
        folds.append(Fold(training, sources, fields, [_heads(x, fields) for x in picked], scale))
    return folds


def climb(
    sample: Sample,
    templates: Sequence[Template],
    rungs: Sequence[str] | None = None,
    effort: Effort = Effort.STANDARD,
    seed: int = 0,
    device: str | None = None,
) -> Ladder:
    """Fit the rungs, and measure them on maps that took no part in any fit or choice."""
    folds = fit_scores(sample, templates, rungs, effort=effort, seed=seed, device=device)
    first, numbers = folds[0], range(len(templates))
    maps = [fold.split.evaluate for fold in folds]
    if sample.exact and all(max(first.gains(number).values()) < _NOTHING for number in numbers):
        maps = [first.training.first(own, _NULL_PIXELS) for own in maps]
    moments = [fold.measure(own) for fold, own in zip(folds, maps, strict=True)]
    anchors = _anchors(first, moments[0]) if sample.exact else [None] * len(templates)
    evidence = [_evidence(folds, moments, number, anchors[number]) for number in numbers]
    controls = [
        _control(first.score(number), found.lower)
        if found.lower and found.lower.value > 1
        else MATCHED_FILTER
        for number, found in enumerate(evidence)
    ]
    return Ladder(evidence, controls, folds)


def _seed(seed: int, split: int) -> int:
    return int(stream(seed, "ladder", split).integers(2**62))


def _norm(grid: Grid, modes: Complexes) -> float:
    return float(np.sqrt(grid.total(power(modes)).sum()))


def _serial(names: Sequence[str]) -> AbstractContextManager[Any]:
    """Keep each sum to one thread, so that no digit depends on how many there are."""
    if not set(names) & set(NETWORKS):
        return serial_blas()
    from pyverify.core.tensors import reproducible

    return reproducible()


def _control(score: Score, value: Estimate) -> Control:
    return Control(lambda modes: score(modes[None, None])[0, 0], value, score.fields.grid)


def _emphasis(sample: Sample, shares: Floats) -> Floats:
    """Half on a point source's modes, and half on the templates' modes, flattened.

    An extended source's own information lies in too few modes to give a steady fit.
    """
    multiplicity = sample.grid.multiplicity
    flattened = np.sqrt(shares * multiplicity)
    flattened /= flattened.sum(axis=(1, 2), keepdims=True)
    point = power(sample.source(COMPACT)).sum(axis=0) * multiplicity
    return np.asarray((point / point.sum() + flattened.mean(axis=0)) / 2)


def _variation(training: Training, shares: Floats) -> float:
    """About what a template would gain from knowing each map's own spectrum, less three errors.

    That is the variance between maps of the log power, in sectors of rings. Two interleaved halves
    of a sector have independent sampling noise, so their covariance holds none.
    """
    grid, kept = training.sample.grid, training.sample.kept.all(axis=0)
    ring = np.log2(np.maximum(grid.k * min(grid.shape) / 3, 1)).astype(int)
    sector = np.where(ring > 0, np.rint(np.arctan2(grid.ky, grid.kx) * 4 / np.pi) % 4, 0)
    # Tiles tie neighbouring modes together, so the halves are blocks of them.
    rows, columns = np.indices(grid.mode_shape)
    half = (np.minimum(rows, grid.shape[0] - rows) // 2 + columns // 2) % 2
    labels = (2 * (4 * ring + sector) + half).astype(int)
    members = (labels.ravel() == np.arange(labels.max() // 2 * 2 + 2)[:, None]) & kept.ravel()
    weights = members.astype(np.float32)

    def measure(indices: Integers) -> Floats:
        modes = training.batch(indices).modes
        return np.asarray(power(modes).sum(axis=1).reshape(len(modes), -1) @ weights.T)

    maps = training.first(np.r_[training.split.fit, training.split.validate], 2**22)
    with serial_blas():
        logs = np.log(np.concatenate(list(training.over(maps, measure))) + 1e-30)
    if (scored := training.sample.batch(maps[:1]).scored) is not None and scored.mean() < 0.5:
        return 0.0
    logs -= logs.mean(axis=0)
    both = members.any(axis=1).reshape(-1, 2).all(axis=1)
    importance = (shares.reshape(len(shares), -1) @ weights.T).reshape(len(shares), -1, 2).sum(2)
    products = (logs[:, ::2] * logs[:, 1::2] * both) @ importance.T
    errors = products.std(axis=0) / np.sqrt(len(products))
    return float(np.expm1(np.max(products.mean(axis=0) - 3 * errors)))


def _measure(
    training: Training, fields: Fields, sources: Sources, maps: Integers, label: str | None
) -> Moments:
    """The moments of each independent group of those maps. Scarce maps get several probes."""
    sample, meter = training.sample, MomentMeter(fields.grid, sources.modes)
    affordable = _PROBED_PIXELS * training.share // (len(maps) * sample.grid.size)
    probes = 1 if sample.exact else int(np.clip(affordable, 1, training.effort.pick(2, 4, 16)))

    def measure(indices: Integers) -> Moments:
        batch = sample.batch(indices)
        jet = training.jet(batch.modes, "measure", indices[0], probes)
        return meter(batch, fields(jet, batch.weights))

    pixels = min((rung.batch_pixels for rung in fields.rungs), default=BATCH_PIXELS)
    with _serial(list(fields.columns)):
        moments = Moments.joined(list(training.over(maps, measure, label, pixels)))
    return moments.grouped(sample.group(maps))


def _heads(moments: Moments, fields: Fields) -> dict[str, Head]:
    """A head for each rung, and one for all the rungs that have something to add."""
    columns = {LINEAR: [], **fields.columns}
    idle = [x.name for x in fields.rungs if isinstance(x, Cascade) and not x.stages]
    heads = {
        name: fit_head(moments, fields.linear, own * (name not in idle), whole=name == Cascade.name)
        for name, own in columns.items()
    }
    if len(fields.rungs) > 1:
        best = max(head.merit for head in heads.values())
        useful = [i for name, own in columns.items() if heads[name].merit > best / 10 for i in own]
        heads[COMBINED] = fit_head(moments, fields.linear, useful)
    return heads


def _anchors(fold: Fold, moments: Moments) -> list[evaluation.Anchor | None]:
    """The reweight rung on many more of a model's maps, where it carries the gain.

    A mixture's information varies widely from map to map, and this rung is cheap to run.
    """
    gains = [fold.gains(number) for number in range(len(fold.heads))]
    if not any(gain.get(REWEIGHT, 0) > max(_VARYING, max(gain.values()) / 2) for gain in gains):
        return [None] * len(gains)
    maps, (fields, columns) = fold.split.evaluate, fold.fields.only([REWEIGHT])
    more = maps[-1] + 1 + np.arange(_MORE_MAPS * len(maps))
    sources = fold.sources
    extra = _measure(fold.training, fields, sources, more, "Measuring more maps")
    anchors: list[evaluation.Anchor | None] = []
    for number, heads in enumerate(fold.heads):
        mix = heads[REWEIGHT].coefficients
        mean = evaluation.against_exact_filter(sources.pick(extra, number), mix[:, columns])
        anchors.append(evaluation.Anchor(sources.pick(moments, number).values(mix), mean.estimate))
    return anchors


def _evidence(
    folds: Sequence[Fold],
    moments: Sequence[Moments],
    template: int,
    anchor: evaluation.Anchor | None,
) -> Evidence:
    """One template's rungs. The bound is that of the rung that was chosen on validation maps."""
    exact, linear = folds[0].training.sample.exact, folds[0].fields.linear
    sources = folds[0].sources
    plain = [sources.pick(own, template) for own in moments]

    def measured(names: Sequence[str], base: int = linear) -> evaluation.Measured:
        mixes = [x.heads[template][n].coefficients for x, n in zip(folds, names, strict=True)]
        if base == linear and not any(mix[:, linear:].any() for mix in mixes):
            return _ONE

        def total(leak: float) -> float:
            pairs = zip(moments, mixes, strict=True)
            parts = (sources.pick(own, template, leak).values(mix) for own, mix in pairs)
            return sum(float(part.sum()) for part in parts)

        leak = 0.0
        if sources.each > 1:
            slope, curvature = (total(1) - total(-1)) / 2, total(1) + total(-1) - 2 * total(0)
            if not curvature > 0:
                return _ONE
            leak = -slope / curvature
        leaked = [sources.pick(own, template, leak) for own in moments]
        if exact:
            return evaluation.against_exact_filter(leaked[0], mixes[0], anchor, 1 + leak**2)
        return evaluation.against_fitted_filter(leaked, mixes, plain, linear, base)

    chosen = [fold.choice(template) for fold in folds]
    best = measured(chosen)
    if best.estimate.value <= 1:
        chosen, best = [LINEAR], _ONE
    names = [name for name in dict.fromkeys(chosen) if name != LINEAR] or [LINEAR]
    rungs = {name: measured([name] * len(folds)).estimate for name in folds[0].heads[template]}
    details = Details(
        rungs=rungs,
        first_rung=next((name for name, rung in rungs.items() if rung.exceeds_one), None),
        heavy_tailed=best.heavy_tailed,
    )
    if not exact:
        level = evaluation.fitted_filter(plain)
        sigma = sources.sigmas[template] / level.estimate.value**0.5
        details = Details(
            **{name: getattr(details, name) for name in ("rungs", "first_rung")},
            heavy_tailed=best.heavy_tailed or level.heavy_tailed,
            sigma_mf=sigma,
            sigma_mf_error=sigma * level.estimate.error / level.estimate.value / 2,
            weight_map=measured([LINEAR] * len(folds), 1).estimate if linear > 1 else None,
        )
    method = f"{' and '.join(names)} rung{'s' * (len(names) > 1)}"
    notes = (evaluation.HEAVY_TAILS[exact],) * details.heavy_tailed
    return Evidence(best.estimate.by(method), None, ("rung_le_information",), details, notes)
