"""Bias, variance, slope and advantage against amplitude, with errors from the jackknife over maps.

A *resampled* array has the value on all maps in its first row, and then the value without each
independent group of maps. Any function of such arrays is resampled too.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import interpolate, special

from pyverify.core.estimate import Estimate, jackknife_error
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.estimators.certification.result import BandRule, Curves

_SIGNIFICANCE = 3
_ROUNDING = 1e-3
"""A relative difference that single precision or a printed table could make."""


@dataclass(frozen=True, eq=False)
class Measured:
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

    def mean(self, chosen: Booleans) -> "Measured":
        """Over the chosen amplitudes."""
        systematic = np.broadcast_to(self.systematic, chosen.shape)[chosen].mean()
        return Measured(self.resampled[:, chosen].mean(axis=1), systematic)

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
class Measurement:
    """An estimator's answers.

    Attributes:
        estimates: (maps, amplitudes).
        filtered: The best linear filter's output on each map's noise.
        groups: Maps with different labels are independent.
        sigma: σ_MF.
    """

    amplitudes: Floats
    estimates: Floats
    filtered: Floats
    groups: Integers
    sigma: float

    def means(self, values: Floats) -> Floats:
        """The resampled mean over maps of values (maps, columns)."""
        _, labels, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        sums = np.zeros((len(sizes) + 1, values.shape[1]))
        np.add.at(sums, labels + 1, values)
        return np.asarray((values.sum(axis=0) - sums) / (len(values) - np.r_[0, sizes])[:, None])

    def variances(self, values: Floats) -> Floats:
        """The resampled variance, kept above rounding error so that it can divide."""
        centred = values - values.mean(axis=0)
        spread = self.means(centred**2) - self.means(centred) ** 2
        return np.maximum(spread * len(values) / (len(values) - 1), (1e-6 * self.sigma) ** 2)

    @cached_property
    def bias(self) -> Measured:
        """g(A)."""
        return Measured(self.means(self.estimates - self.amplitudes))

    @cached_property
    def variance(self) -> Measured:
        """V(A)."""
        return Measured(self.variances(self.estimates))

    @cached_property
    def slope(self) -> Measured:
        """1 + g′(A) by second-order differences. Its gap from a spline's counts as error."""
        slope = 1 + np.gradient(self.bias.resampled, self.amplitudes, axis=1, edge_order=2)
        spline = 1 + interpolate.CubicSpline(self.amplitudes, self.bias.value)(self.amplitudes, 1)
        return Measured(slope, np.abs(spline - slope[0]))

    def advantage(self, reference: Floats | None = None) -> Measured:
        """(1 + g′)²·V_ref/V at each amplitude. The reference's outputs default to the filter's."""
        return self._advantage(self._reference(reference) / self.variance.resampled)

    def headline(self, band: Booleans, reference: Floats | None = None) -> Measured:
        """The advantage averaged over the band.

        With no band, amplitudes count by their variance, so that one at which the estimator is
        stuck at a constant cannot swamp the rest.
        """
        if band.any():
            return self.advantage(reference).mean(band)
        pooled = self._reference(reference) / self.variance.resampled.mean(axis=1, keepdims=True)
        return self._advantage(pooled).mean(~band)

    @cached_property
    def variance_ratio(self) -> Measured:
        """V/V_MF."""
        return Measured(self.variance.resampled / self._reference(None))

    def band(self, rule: BandRule) -> Booleans:
        """The longest run of two or more amplitudes that pass the rule."""
        passing = np.abs(self.bias.value) + rule.errors * self.bias.error < rule.bias * self.sigma
        passing &= np.abs(self.slope.value - 1) + rule.errors * self.slope.error < rule.slope
        runs = np.flatnonzero(np.diff(np.r_[False, passing, False])).reshape(-1, 2).tolist()
        start, stop = max(runs, key=lambda run: run[1] - run[0], default=(0, 0))
        places = np.arange(len(passing))
        return np.asarray((start <= places) & (places < stop) & (stop - start > 1))

    def curves(self) -> Curves:
        """Each quantity and its error, as lists."""
        parts = {
            "bias": self.bias,
            "variance": self.variance,
            "slope": self.slope,
            "advantage": self.advantage(),
        }
        values = {name: part.value.tolist() for name, part in parts.items()}
        errors = {f"{name}_error": part.error.tolist() for name, part in parts.items()}
        return Curves(amplitude=self.amplitudes.tolist(), **values, **errors)

    def _reference(self, outputs: Floats | None) -> Floats:
        return self.variances((self.filtered if outputs is None else outputs)[:, None])

    def _advantage(self, ratio: Floats) -> Measured:
        slope = self.slope
        return Measured(
            slope.resampled**2 * ratio, 2 * np.abs(slope.value) * slope.systematic * ratio[0]
        )
