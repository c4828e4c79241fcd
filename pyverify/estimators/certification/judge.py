"""The steps of a certification, in order, for a function or for a table of predictions."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.estimate import Bound, Estimate
from pyverify.core.types import Booleans, Floats
from pyverify.data.preparation.tiles import MIN_GROUPS
from pyverify.estimators.certification import references
from pyverify.estimators.certification.measurement import Measurement
from pyverify.estimators.certification.result import Attribution, BandRule, Certification
from pyverify.estimators.certification.table import Predictions
from pyverify.estimators.certification.trial import Function, run_trial
from pyverify.estimators.certification.unbiasedness import unbiasedness
from pyverify.estimators.certification.verdict import Evidence, decide, sentence
from pyverify.estimators.filters import OracleFilter
from pyverify.noise.bench.base import Bench
from pyverify.noise.bench.observed import MapBench
from pyverify.noise.bench.simulated import ModelBench

MAX_ESTIMATES = 2**24
TABLE_MARGIN = 1.1
"""A table cannot be run again, so it must gain this much before no missed filter can explain it."""

_COARSE_STEP = 1.5
_MIXED_MAPS = 1024
_HEAVY_KURTOSIS = 20


@dataclass(frozen=True, eq=False)
class Terms:
    """What is fixed before the estimator is run.

    Attributes:
        upper: A bound on the ceiling of whole maps, in place of the quick one.
        assumption: What the verdict must take on trust, or None.
    """

    name: str
    rule: BandRule
    seed: int
    upper: Bound | None
    assumption: str | None


def judge_function(
    function: Function, bench: Bench, amplitudes: Floats, terms: Terms, twin: Function | None
) -> Certification:
    """Inject the amplitudes, and judge the answers. `twin` is tried on the Gaussian surrogate."""
    _check_size(len(bench), len(amplitudes))
    measurement = _measure(function, bench, amplitudes, terms.seed)
    result = _judge(measurement, bench, terms, function)
    if twin is None:
        return result
    band = measurement.band(terms.rule)
    other = _measure(twin, bench.surrogate(), amplitudes, terms.seed).headline(band).estimate
    attribution = Attribution(surrogate=other, difference=_minus(result.advantage, other))
    return result.model_copy(update={"attribution": attribution})


def judge_table(table: Predictions, bench: Bench, terms: Terms) -> Certification:
    """Judge predictions on the bench's maps. A model's bench holds just the table's."""
    _check_size(len(table.maps), len(table.amplitudes))
    rows = np.arange(len(bench)) if isinstance(bench, ModelBench) else table.maps
    if rows[-1] >= len(bench):
        raise InputError(
            f"{terms.name} has map {rows[-1]}, but {bench.name} gives only maps 0 to "
            f"{len(bench) - 1}. "
            "Give the --cutout, --region and --mask that `simulate --inject` had."
        )
    filtered = np.concatenate([bench.filtered(maps) for _, maps in bench.stream()])
    return _judge(
        Measurement(
            table.amplitudes, table.estimates, filtered[rows], bench.groups[rows], bench.sigma
        ),
        bench,
        terms,
        None,
    )


def _check_size(maps: int, amplitudes: int) -> None:
    if maps < MIN_GROUPS:
        raise InputError(f"too little data: an error needs {MIN_GROUPS} maps, and there are {maps}")
    if maps * amplitudes > MAX_ESTIMATES:
        raise InputError(
            f"{maps:,} maps at {amplitudes} amplitudes are past the limit of "
            f"{MAX_ESTIMATES:,} estimates"
        )


def _measure(
    function: Function, bench: Bench, amplitudes: Floats, seed: int, count: int | None = None
) -> Measurement:
    return Measurement(
        amplitudes,
        *run_trial(function, bench, amplitudes, seed, count),
        bench.groups[:count],
        bench.sigma,
    )


def _judge(
    measurement: Measurement, bench: Bench, terms: Terms, function: Function | None
) -> Certification:
    if len(np.unique(measurement.groups)) < MIN_GROUPS:
        raise InputError(f"too little data: an error needs cutouts of {MIN_GROUPS} different maps")
    notes, band = list(bench.notes), measurement.band(terms.rule)
    upper, latents, oracle = terms.upper, None, None
    if isinstance(bench, ModelBench):
        upper = upper or references.quick_upper_bound(bench, terms.seed)
        if bench.model.laws:
            latents, oracle = references.oracle_outputs(bench)
            if isinstance(function, OracleFilter):  # It is told more than a map holds.
                upper = references.known_latent_bound(bench)
    paired = function is not None or _follows_the_noise(measurement)
    is_nonlinear = partial(_is_nonlinear, measurement, band, bench, function, terms.seed, notes)
    upper = references.on_these_pixels(upper, bench)
    evidence = Evidence(measurement, band, upper, oracle, isinstance(bench, MapBench), is_nonlinear)
    if not paired:
        notes.append(
            "The estimates do not follow the noise of these maps. Either the table was made with "
            "another --seed, --cutout or --region, or the truth leaked into it."
        )
    coarse = np.diff(measurement.amplitudes).max() > _COARSE_STEP * bench.sigma
    if (coarse or not paired) and evidence.past(1):
        evidence = replace(evidence, band=band & False)
        if coarse:
            notes.append(
                f"The amplitudes are over {_COARSE_STEP} σ_MF apart, so a bias could "
                "hide between them."
            )
    verdict = decide(evidence)
    if (
        verdict in ("beyond-linear", "uncertified")
        and isinstance(bench, ModelBench)
        and terms.upper is None
    ):
        chains = references.on_these_pixels(references.chain_upper_bound(bench, terms.seed), bench)
        if chains is not None and (upper is None or chains.value < upper.value):
            upper, verdict = chains, "impossible" if evidence.past(chains) else verdict

    band = evidence.band
    inside = measurement.amplitudes[band]
    ends = (float(inside[0]), float(inside[-1])) if band.any() else None
    advantage = measurement.headline(band).estimate
    ratio = measurement.variance_ratio.mean(band if band.any() else ~band).estimate
    words = sentence(verdict, advantage, ratio, ends, upper)
    return Certification(
        verdict=verdict,
        sentence=f"{words}, assuming that {terms.assumption}." if terms.assumption else f"{words}.",
        band=ends,
        advantage=advantage,
        variance_ratio=ratio,
        upper=upper,
        estimator=terms.name,
        noise=bench.name,
        template=bench.template.name,
        shape=bench.grid.shape,
        count=len(measurement.estimates),
        seed=terms.seed,
        sigma_mf=bench.sigma,
        rule=terms.rule,
        references=references.reference_variances(bench, upper),
        unbiased=unbiasedness(measurement, terms.rule, latents if paired else None, oracle),
        notes=notes + _caveats(measurement, bench, terms.rule, certified=ends is not None),
        curves=measurement.curves(),
    )


def _follows_the_noise(measurement: Measurement) -> bool:
    """Any fair estimator is correlated with the filter on the same maps: the best by 1/√η."""
    from scipy import stats  # Slow to import, and needed only for tables.

    faintest = measurement.estimates[:, np.abs(measurement.amplitudes).argmin()]
    needed = min(0.3, 3.5 / np.sqrt(len(faintest)))
    return bool(
        np.ptp(faintest) > 0 and stats.spearmanr(faintest, measurement.filtered).statistic > needed
    )


def _is_nonlinear(
    measurement: Measurement,
    band: Booleans,
    bench: Bench,
    function: Function | None,
    seed: int,
    notes: list[str],
) -> bool:
    """Whether the gain goes when the maps are mixed, which no linear filter's does."""
    if function is None:
        uneven = isinstance(bench, MapBench) and bench.uneven
        if not uneven and measurement.headline(band).exceeds(TABLE_MARGIN):
            return True
        cause = (
            "the depth is uneven" if uneven else f"the advantage is not clearly over {TABLE_MARGIN}"
        )
        notes.append(
            f"A linear filter is not ruled out, as {cause}. Certify the callable "
            "itself to settle it."
        )
        return False
    inside = measurement.amplitudes[band]
    mixed = _measure(
        function, bench.mixed(), np.linspace(inside[0], inside[-1], 5), seed, _MIXED_MAPS
    )
    remaining = mixed.headline(np.zeros(5, bool)).estimate
    if measurement.headline(band).exceeds(remaining):
        return True
    notes.append(
        f"On Gaussian mixtures of the same maps the advantage is still {remaining}, so it does not "
        "come from the noise's shape."
    )
    return False


def _caveats(
    measurement: Measurement, bench: Bench, rule: BandRule, *, certified: bool
) -> list[str]:
    notes = []
    reach = rule.errors * measurement.bias.error.min() / (rule.bias * bench.sigma)
    if not certified and reach > 0.5:
        needed = int(np.ceil(len(measurement.estimates) * (2 * reach) ** 2 / 100)) * 100
        notes.append(
            f"With {len(measurement.estimates):,} maps the errors are too large to be sure of "
            f"finding a band: that takes about {needed:,}."
        )
    squares = (measurement.filtered - measurement.filtered.mean()) ** 2
    if np.mean(squares**2) > (3 + _HEAVY_KURTOSIS) * squares.mean() ** 2:
        notes.append(
            "Heavy tails: a few maps hold much of the filter's variance, so the errors "
            "may be too small."
        )
    if isinstance(bench, MapBench):
        notes.append(
            "The reference is the best linear filter fitted on these maps. Their "
            "latent is unknown, "
            "so a filter that adapts to each map's spectrum counts as nonlinear."
        )
    return notes


def _minus(first: Estimate, second: Estimate) -> Estimate:
    return Estimate(
        value=first.value - second.value, error=float(np.hypot(first.error, second.error))
    )
