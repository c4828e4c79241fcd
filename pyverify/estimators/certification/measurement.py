"""Bias, variance, slope and advantage against amplitude, with errors from the jackknife over maps.

A *resampled* array has the value on all maps in its first row, and then the value without each
independent group of maps. Any function of such arrays is resampled too.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from pyverify.core.estimate import Estimate, jackknife_error
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.estimators.certification.result import (
    AmplitudeCurves,
    RangeRule,
    Status,
    Unbiasedness,
)

MIN_STEPS, MAX_STEPS = 4, 1001
_QUARTERS = 4
_MIN_MAPS = 16
_SIGNIFICANCE = 3
_ROUNDING = 1e-3
"""A relative difference that single precision or a printed table could make."""


@dataclass(frozen=True, eq=False)
class Resampled:
    """A resampled array, and an error from other causes."""

    resampled: Floats
    systematic: Floats | float = 0.0

    @property
    def value(self) -> Floats:
        """On all the maps."""
        return np.asarray(self.resampled[0])

    @cached_property
    def error(self) -> Floats:
        """One standard error."""
        return np.asarray(np.hypot(jackknife_error(self.resampled[1:]), self.systematic))

    @property
    def estimate(self) -> Estimate:
        """Of a single number."""
        return Estimate(value=float(self.value), error=float(self.error))

    def mean(self, chosen: Booleans) -> Resampled:
        """Over the chosen amplitudes."""
        systematic = np.broadcast_to(self.systematic, chosen.shape)[chosen].mean()
        return Resampled(self.resampled[:, chosen].mean(axis=1), systematic)

    def margin(self, tests: int = 1) -> float:
        """How many errors are as rare in any of `tests` tests as 3 are in one."""
        return float(
            -special.stdtrit(len(self.resampled) - 2, special.ndtr(-_SIGNIFICANCE) / tests)
        )

    def exceeds(self, level: Estimate | float, tests: int = 1) -> Booleans:
        """Where it is significantly over the level."""
        bar = level if isinstance(level, Estimate) else Estimate(value=level)
        allowance = self.margin(tests) * np.hypot(self.error, bar.error)
        return np.asarray(self.value - allowance > bar.value * (1 + _ROUNDING))


@dataclass(frozen=True, eq=False)
class Performance:
    """An estimator's answers.

    Attributes:
        estimates: (maps, amplitudes).
        filtered: The best linear filter's output on each map's noise.
        groups: Maps with different labels are independent.
        sigma: σ_MF.
        responses: Where the sources were misplaced, the filter's answer to each of amplitude 1.
    """

    amplitudes: Floats
    estimates: Floats
    filtered: Floats
    groups: Integers
    sigma: float
    responses: Floats | None = None

    def means(self, values: Floats) -> Floats:
        """The resampled mean over maps of values (maps, columns)."""
        _, labels, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        sums = np.transpose([np.bincount(labels + 1, column) for column in values.T])
        return np.asarray((values.sum(axis=0) - sums) / (len(values) - np.r_[0, sizes])[:, None])

    def variances(self, values: Floats) -> Floats:
        """The resampled variance, kept above rounding error so that it can divide."""
        centred = values - values.mean(axis=0)
        spread = self.means(centred**2) - self.means(centred) ** 2
        return np.maximum(spread * len(values) / (len(values) - 1), (1e-6 * self.sigma) ** 2)

    @cached_property
    def bias(self) -> Resampled:
        """g(A)."""
        return Resampled(self.means(self.estimates - self.amplitudes))

    @cached_property
    def variance(self) -> Resampled:
        """V(A)."""
        return Resampled(self.variances(self.estimates))

    @cached_property
    def slope(self) -> Resampled:
        """1 + g′(A) by second-order differences. Its gap from a spline's counts as error."""
        from scipy import interpolate

        slope = 1 + np.gradient(self.bias.resampled, self.amplitudes, axis=1, edge_order=2)
        spline = 1 + interpolate.CubicSpline(self.amplitudes, self.bias.value)(self.amplitudes, 1)
        return Resampled(slope, np.abs(spline - slope[0]))

    def advantage(self, reference: Floats | None = None) -> Resampled:
        """(1 + g′)²·V_ref/V at each amplitude. The reference's outputs default to the filter's."""
        return self._advantage(self._reference(reference) / self.variance.resampled)

    def headline(self, certified: Booleans, reference: Floats | None = None) -> Resampled:
        """The advantage averaged over the certified range.

        With no range, amplitudes count by their variance, so that one at which the estimator is
        stuck at a constant cannot swamp the rest.
        """
        if certified.any():
            return self.advantage(reference).mean(certified)
        pooled = self._reference(reference) / self.variance.resampled.mean(axis=1, keepdims=True)
        return self._advantage(pooled).mean(~certified)

    @cached_property
    def variance_ratio(self) -> Resampled:
        """V/V_MF."""
        return Resampled(self.variance.resampled / self._reference(None))

    def certified(self, rule: RangeRule, *, hopeful: bool = False) -> Booleans:
        """The longest run of two or more amplitudes that pass the rule, or might with more maps."""
        errors = -_SIGNIFICANCE if hopeful else rule.errors
        passing = np.abs(self.bias.value) + errors * self.bias.error < rule.bias * self.sigma
        passing &= np.abs(self.slope.value - 1) + errors * self.slope.error < rule.slope
        runs = np.flatnonzero(np.diff(np.r_[False, passing, False])).reshape(-1, 2).tolist()
        start, stop = max(runs, key=lambda run: run[1] - run[0], default=(0, 0))
        places = np.arange(len(passing))
        return np.asarray((start <= places) & (places < stop) & (stop - start > 1))

    def curves(self) -> AmplitudeCurves:
        """Each quantity and its error, as lists."""
        parts = {
            "bias": self.bias,
            "variance": self.variance,
            "slope": self.slope,
            "advantage": self.advantage(),
        }
        values = {name: part.value.tolist() for name, part in parts.items()}
        errors = {f"{name}_error": part.error.tolist() for name, part in parts.items()}
        return AmplitudeCurves(amplitude=self.amplitudes.tolist(), **values, **errors)

    def _reference(self, outputs: Floats | None) -> Floats:
        if outputs is None and self.responses is not None:
            misplaced = self.filtered[:, None] + np.outer(self.responses, self.amplitudes)
            return self.variances(misplaced / self.responses.mean())
        return self.variances((self.filtered if outputs is None else outputs)[:, None])

    def _advantage(self, ratio: Floats) -> Resampled:
        slope = self.slope
        return Resampled(
            slope.resampled**2 * ratio, 2 * np.abs(slope.value) * slope.systematic * ratio[0]
        )


def unbiasedness(
    measurement: Performance, rule: RangeRule, oracle: tuple[Floats, Floats] | None
) -> Unbiasedness:
    """Whether each kind holds. `oracle` is each map's latent, and that filter's output on it."""
    everywhere = np.ones(len(measurement.amplitudes), bool)

    def status(*biases: Resampled) -> Status:
        tolerance, tests = rule.bias * measurement.sigma, sum(x.value.size for x in biases)
        if any((np.abs(x.value) - x.margin(tests) * x.error > tolerance).any() for x in biases):
            return "fails"
        holds = all((np.abs(x.value) + rule.errors * x.error < tolerance).all() for x in biases)
        return "holds" if holds and biases else "undecided"

    return Unbiasedness(
        on_average=status(measurement.bias.mean(everywhere)),
        at_every_amplitude=status(measurement.bias),
        given_latent=None if oracle is None else status(*_by_latent(measurement, *oracle)),
    )


def _by_latent(measurement: Performance, latents: Floats, oracle: Floats) -> list[Resampled]:
    """The bias in each quarter of each entry. The oracle has none, so its scatter is taken out."""
    differences = measurement.estimates - measurement.amplitudes - oracle[:, None]
    biases = []
    for entry in latents.T:
        quarter = np.searchsorted(np.quantile(entry, np.arange(1, _QUARTERS) / _QUARTERS), entry)
        for label in np.unique(quarter):
            if (inside := (quarter == label)[:, None]).sum() < _MIN_MAPS:
                return []
            biases.append(
                Resampled(measurement.means(differences * inside) / measurement.means(1.0 * inside))
            )
    return biases
