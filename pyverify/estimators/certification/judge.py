"""The steps of a certification, for a function or for a table of predictions, and its verdict.

The verdict is the first of eight that holds at 3 errors, allowing for the number of amplitudes.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.estimate import Bound, Estimate
from pyverify.core.threads import thread_map
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.data.preparation.tiles import MIN_GROUPS
from pyverify.estimators.certification.catalogued import Photometry, run_on_fields
from pyverify.estimators.certification.measurement import Performance, Resampled, unbiasedness
from pyverify.estimators.certification.result import (
    Attribution,
    Certification,
    RangeRule,
    References,
    Verdict,
)
from pyverify.estimators.certification.table import Predictions, examine
from pyverify.estimators.certification.trial import Function, run_trial
from pyverify.estimators.filters import OracleFilter, oracle_estimates
from pyverify.information.bracket import Options, find_cells
from pyverify.information.result import Cell
from pyverify.noise.bench.base import Bench
from pyverify.noise.bounds.channels import channels
from pyverify.noise.bounds.latents import LatentTable
from pyverify.noise.evidence import Evidence, tightest_upper
from pyverify.noise.interface import Noise
from pyverify.noise.model import draw_latents

MAX_ESTIMATES = 2**24
WORTH_CLAIMING = 1.1
"""A table must gain this much to be past every filter, and `no-advantage` must rule it out."""

_COARSE_STEP = 1.5
_BRIGHT = 3
"""In σ_MF. A rescaling keeps some of its gain on sources fainter than this."""

_RESCALING_SCATTER = 0.25
_MIXED_MAPS = 1024
_HEAVY_KURTOSIS = 20


@dataclass(frozen=True, eq=False)
class Terms:
    """What is fixed before the estimator is run.

    Attributes:
        upper: A bound on the ceiling of whole maps, in place of the noise's own.
        settled: Whether a ceiling was given, so that no slow method need look for a better bound.
        assumption: What the verdict must take on trust, or None.
        jitter: The rms error of each source's position along each axis, in pixels.
    """

    name: str
    noise: Noise
    rule: RangeRule
    upper: Bound | None
    settled: bool
    assumption: str | None
    jitter: float = 0.0


def judge_function(
    function: Function, bench: Bench, amplitudes: Floats, terms: Terms, twin: Function | None
) -> Certification:
    """Inject the amplitudes, and judge the answers. `twin` is tried on the Gaussian surrogate."""
    _check_size(bench, amplitudes)
    measurement = run_trial(function, bench, amplitudes, terms.jitter)
    result = _Case(measurement, bench, terms, function).result()
    if twin is None:
        return result
    surrogate = run_trial(twin, bench.surrogate(), amplitudes, terms.jitter)
    ours, other = result.advantage, surrogate.headline(measurement.certified(terms.rule)).estimate
    gap = Estimate(value=ours.value - other.value, error=math.hypot(ours.error, other.error))
    return result.model_copy(update={"attribution": Attribution(surrogate=other, difference=gap)})


def judge_table(table: Predictions, bench: Bench, terms: Terms) -> Certification:
    """Judge predictions on the bench's maps."""
    if table.maps[-1] >= len(bench):
        raise InputError(
            f"{terms.name} has map {table.maps[-1]}, but {bench.name} gives only maps 0 to "
            f"{len(bench) - 1}. Give the --cutout, --region and --mask that `simulate` had."
        )
    bench = bench.only(table.maps)
    _check_size(bench, table.amplitudes)
    measurement, doubt = examine(table, bench)
    return _Case(measurement, bench, terms, None, [doubt] if doubt else []).result()


def judge_photometry(
    method: Photometry, bench: Bench, amplitudes: Floats, terms: Terms
) -> Certification:
    """Inject the amplitudes into the whole fields, and judge what the method measures there."""
    _check_size(bench, amplitudes)
    bench, measurement, linear = run_on_fields(method, bench, amplitudes, terms.jitter)
    _check_size(bench, amplitudes)
    return _Case(measurement, bench, terms, None, own_filter=linear).result()


def _check_size(bench: Bench, amplitudes: Floats) -> None:
    if (count := len(np.unique(bench.groups))) < MIN_GROUPS:
        raise InputError(
            f"too little data: an error needs {MIN_GROUPS} independent maps, and there are {count}"
        )
    if len(bench) * len(amplitudes) > MAX_ESTIMATES:
        raise InputError(
            f"{len(bench):,} maps at {len(amplitudes)} amplitudes are past the limit of "
            f"{MAX_ESTIMATES:,} estimates"
        )


@dataclass(eq=False)
class _Case:
    """All that the verdict on one estimator rests on. The slow parts are found only if needed.

    Attributes:
        function: The estimator, or None if it cannot be run on other cutouts.
        own_filter: On each map's noise, the output of a linear filter that sees all that it sees.
        doubts: Reasons why a gain cannot be certified, whatever the numbers say.
    """

    measurement: Performance
    bench: Bench
    terms: Terms
    function: Function | None
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    own_filter: Floats | None = None

    def result(self) -> Certification:
        """The verdict, with the numbers behind it."""
        measurement, bench, terms = self.measurement, self.bench, self.terms
        faithful, certified = not self.doubts, measurement.certified(terms.rule)
        if (
            self._past(1, certified)
            and np.diff(measurement.amplitudes).max() > _COARSE_STEP * bench.sigma
        ):
            self.doubts.append(
                f"The amplitudes are over {_COARSE_STEP} σ_MF apart, so a bias could hide between."
            )
        if not bench.additive:
            self.doubts.append(
                "A source was added to photon counts with no noise of its own, so no gain is real."
            )
        if self.doubts and self._past(1, certified):
            certified[:] = False
        upper = self._upper(slow=False)
        verdict = self._verdict(certified, upper)
        if verdict in ("beyond-linear", "uncertified"):
            upper = self._upper(slow=True)
            if upper is not None and self._past(upper, certified):
                verdict = "impossible"
            elif verdict == "beyond-linear" and self._outruns_the_ladder(certified):
                verdict, certified[:] = "uncertified", False
        inside = measurement.amplitudes[certified]
        factor = self._shortage(certified)
        description = terms.noise.description
        result = Certification(
            verdict=verdict,
            sentence="",
            band=(inside[0], inside[-1]) if len(inside) else None,
            advantage=measurement.headline(certified).estimate,
            variance_ratio=measurement.variance_ratio.mean(_or_all(certified)).estimate,
            upper=upper,
            maps_needed=math.ceil(len(bench) * factor / 100) * 100 if factor > 1 else None,
            estimator=terms.name,
            noise=bench.name,
            read=description.read,
            template=bench.template.name,
            shape=bench.grid.shape,
            count=len(bench),
            seed=bench.seed,
            sigma_mf=bench.sigma,
            sigma_mf_error=bench.sigma_error,
            peak=bench.peak,
            unit=description.unit,
            jitter=terms.jitter,
            rule=terms.rule,
            references=self._references(upper),
            unbiased=unbiasedness(measurement, terms.rule, self._oracle if faithful else None),
            notes=[*bench.notes, *self.doubts, *self.notes, *self._caveats()],
            curves=measurement.curves(),
        )
        return result.model_copy(update={"sentence": result.in_words(terms.assumption)})

    def _verdict(self, certified: Booleans, upper: Bound | None) -> Verdict:
        measurement = self.measurement
        if upper is not None and self._past(upper, certified):
            return "impossible"
        if not certified.any() and self._past(1, certified):
            return "uncertified"
        oracle = None if self._oracle is None else self._oracle[1]
        past_oracle = bool(measurement.headline(certified, oracle).exceeds(1))
        if self._reweights(oracle, past_oracle):
            return "reweighting" if certified.any() else "uncertified"
        if measurement.headline(certified).exceeds(1):
            nonlinear = past_oracle and self._is_nonlinear(certified)
            return "beyond-linear" if nonlinear else "better-linear-filter"
        lowered = (measurement.variance_ratio.resampled, measurement.slope.resampled)
        if all(Resampled(2 - x).mean(_or_all(certified)).exceeds(1) for x in lowered):
            return "shrinkage"
        return "undecided" if self._shortage(certified) > 1 else "no-advantage"

    def _past(self, level: Estimate | float, certified: Booleans) -> bool:
        """Whether the advantage is over that level, as a whole or at any one amplitude."""
        # A ceiling refers to the filter on sources that are where they are said to be.
        reference = self.measurement.filtered if isinstance(level, Bound) else None
        return bool(
            self.measurement.headline(certified, reference).exceeds(level)
            or self.measurement.advantage(reference).exceeds(level, len(certified)).any()
        )

    def _reweights(self, oracle: Floats | None, past_oracle: bool) -> bool:
        """Past the oracle on faint sources, and not shown to be on bright ones."""
        measurement = self.measurement
        if oracle is None:
            # With no latent to go by, a rescaling shows as a slope that differs from map to map.
            rises = measurement.estimates[:, -1] - measurement.estimates[:, 0]
            varies = rises.std() > _RESCALING_SCATTER * np.ptp(measurement.amplitudes)
            if (
                not varies
                or self.terms.jitter
                or (self.bench.drawn and not self._detail("well_inferable"))
            ):
                return False
        sizes = np.abs(measurement.amplitudes)
        past = measurement.advantage(oracle).exceeds(1, tests=2)
        bright = past[sizes.argmax()] and sizes.max() > _BRIGHT * measurement.sigma
        return bool((past[sizes.argmin()] or past_oracle) and not bright)

    def _is_nonlinear(self, certified: Booleans) -> bool:
        """Whether the gain goes when the maps are mixed, which no linear filter's does."""
        gain, bench = self.measurement.headline(certified), self.bench
        if self.own_filter is not None:
            return bool(self.measurement.headline(certified, self.own_filter).exceeds(1))
        if self.function is None:
            if not bench.uneven and gain.exceeds(WORTH_CLAIMING):
                return True
            small = f"the advantage is not clearly over {WORTH_CLAIMING}"
            cause = "the depth is uneven" if bench.uneven else small
            self.notes.append(
                f"A linear filter is not ruled out, as {cause}. Certify the callable to settle it."
            )
            return False
        inside = self.measurement.amplitudes[certified]
        mixed = bench.mixed().only(np.arange(len(bench))[:_MIXED_MAPS])
        again = run_trial(
            self.function, mixed, np.linspace(inside[0], inside[-1], 5), self.terms.jitter
        )
        remaining = again.headline(np.zeros(5, bool)).estimate
        if gain.exceeds(remaining):
            return True
        self.notes.append(
            f"On Gaussian mixtures of the same maps the advantage is still {remaining}, so it does "
            "not come from the noise's shape."
        )
        return False

    def _outruns_the_ladder(self, certified: Booleans) -> bool:
        """A table cannot be run again, so its gain needs the support of one that we can find."""
        if self.function is not None or self.own_filter is not None or self._ceiling is None:
            return False
        found = self._on_these_pixels(self._ceiling.lower)
        twice = Estimate(value=2 * found.value - 1, error=2 * found.error)
        if outruns := bool(self.measurement.headline(certified).exceeds(twice)):
            self.doubts.append(
                f"The table gains over twice as much as our own best estimator, {found}. Check "
                "that it was made with this --template and --beam, or certify the callable itself."
            )
        return outruns

    def _shortage(self, certified: Booleans) -> float:
        """How many times as much data would settle the question. It is 1 if that is settled."""
        measurement, rule = self.measurement, self.terms.rule
        gain, factor = measurement.headline(certified), 1.0
        if gain.value + 3 * gain.error < 1 / WORTH_CLAIMING:
            return factor
        if not certified.any() and measurement.certified(rule, hopeful=True).any():
            # With these errors, a range is found even if chance moves the bias by three of them.
            enough = rule.bias * measurement.sigma / (rule.errors + 3)
            factor = float(measurement.bias.error.min() / enough) ** 2
        if not gain.exceeds(1) and gain.value + 2 * gain.error > WORTH_CLAIMING:
            factor = max(factor, 1.5, float(4 * gain.error / (WORTH_CLAIMING - 1)) ** 2)
        return max(1.0, float(factor))

    @cached_property
    def _evidence(self) -> list[Evidence]:
        """What the noise knows within seconds."""
        return self.terms.noise.known([self.bench.template], Effort.QUICK, self.bench.seed)[0]

    def _detail(self, name: str) -> float | None:
        return next(filter(None, (getattr(found.details, name) for found in self._evidence)), None)

    @cached_property
    def _ceiling(self) -> Cell | None:
        """What `ceiling` says at quick effort. A user's maps may be too few for it."""
        with suppress(InputError):
            options = Options(Effort.QUICK, self.bench.seed)
            return find_cells(self.terms.noise, [self.bench.template], options)[0]
        return None

    def _upper(self, *, slow: bool) -> Bound | None:
        """The bound on any estimator's advantage. A claim of a gain calls for the slow one."""
        if isinstance(self.function, OracleFilter) and (known := self._detail("well_inferable")):
            upper: Bound | None = Bound(value=known, method="well-inferable bound")
        elif slow and not self.terms.settled and self._ceiling is not None:
            upper = self._ceiling.upper
        else:
            upper = self.terms.upper or tightest_upper(self._evidence)
        return upper and self._on_these_pixels(upper)

    def _on_these_pixels(self, bound: Bound) -> Bound:
        """A cutout has no more information than its whole map, but its best filter is worse."""
        bench = self.bench
        if bench.drawn and (bench.window.periodic or bound.value == 1):
            return bound
        loss = max(1, (bench.sigma / bench.whole_sigma) ** 2)
        error = math.hypot(bound.error, 2 * bound.value * bench.sigma_error / bench.sigma)
        method = bound.method + ", of whole maps" * (not bench.window.periodic)
        return bound.model_copy(
            update={"value": bound.value * loss, "error": error * loss, "method": method}
        )

    @cached_property
    def _oracle(self) -> tuple[Floats, Floats] | None:
        """Each map's latent, and the output on its whole noise of the filter that knows it."""
        if (mixture := (bench := self.bench).mixture) is None:
            return None
        model, source = mixture.model, mixture.matched.source
        latents = draw_latents(model, bench.numbers.tolist(), bench.seed)

        def outputs(block: Integers) -> Floats:
            return oracle_estimates(model, source, bench.modes(block), latents[block])

        size = max(1, 2**19 // model.grid.size)
        blocks = np.split(np.arange(len(bench)), range(size, len(bench), size))
        return latents, np.concatenate(list(thread_map(outputs, blocks)))

    def _references(self, upper: Bound | None) -> References:
        """All but the first are those of whole maps, where the bench has cutouts of a mixture."""
        bench, complete = self.bench, self._detail("complete_data")
        ensemble, whole = bench.sigma**2, bench.whole_sigma**2
        if bench.drawn and upper is not None and upper.value == 1:
            complete = 1.0
        fixed = ensemble if bench.drawn and not self._detail("well_inferable") else None
        known = References(
            ensemble=ensemble,
            weight_map=fixed,
            oracle=fixed,
            cramer_rao=upper and ensemble / upper.value,
            complete_data=complete and whole / complete,
        )
        if bench.mixture is None:
            return known
        (gains,) = channels(LatentTable(bench.mixture.model), [bench.mixture.matched])
        return known.model_copy(
            update={
                "weight_map": whole / gains.weight_map,
                "oracle": whole / gains.oracle,
                "envelope": [(a * bench.whole_sigma, whole / gain) for a, gain in gains.envelope],
            }
        )

    def _caveats(self) -> list[str]:
        measurement, notes = self.measurement, []
        if _has_heavy_tails(measurement.estimates):
            notes.append(
                "A few maps hold much of the estimator's variance. Failures that are rarer than "
                f"one map in {len(self.bench):,} are not in the advantage, so try a larger --count."
            )
        elif _has_heavy_tails(measurement.filtered):
            notes.append(
                "A few maps hold much of the filter's variance. Still louder ones would raise the "
                "advantage, so it is a lower bound."
            )
        if measurement.responses is not None:
            notes.append(
                f"Each source was misplaced by {self.terms.jitter:.3g} px rms along each axis. The "
                f"matched filter then reads {measurement.responses.mean():.1%} of its amplitude."
            )
        if not self.bench.drawn:
            notes.append(
                "The estimator is compared with the best linear filter that is the same for all "
                "these maps, so a filter that adapts to each map counts as nonlinear."
            )
        return notes


def _has_heavy_tails(outputs: Floats) -> bool:
    squares = (outputs - outputs.mean(axis=0)) ** 2
    return bool(np.mean(squares**2) > (3 + _HEAVY_KURTOSIS) * squares.mean() ** 2)


def _or_all(certified: Booleans) -> Booleans:
    return certified if certified.any() else ~certified
