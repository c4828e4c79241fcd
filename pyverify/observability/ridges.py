"""The test for a confounded coefficient, and how much lost leverage its verdict survives.

With C = (F + D)⁻¹ for a diagonal ridge D, the resolution is R_jj = 1 − D_j C_jj. Alone, the
coefficient would reach r_j²/(D_j + r_j²). It is confounded under three quarters of that. Losing
sensors of total leverage h leaves F′ + D ⪰ (1 − h)(F + D), so C_jj grows by 1/(1 − h) at most.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pyverify.core.types import Booleans, Floats, Integers
from pyverify.observability.instrument import Instrument

_LEAST_SHARE = 0.75
_BRIGHT_POWER = 1e6
NEGLIGIBLE_POWER = 1e-200


def calibration_floor(power: Floats, noise_share: Floats) -> Floats:
    """The power that a combination needs to stand clear of calibration noise: 4 times the noise's.

    It stays well under the column's own power, since that column was shown to be real.
    """
    return power * np.minimum(4 * noise_share, 0.25)


@dataclass(frozen=True)
class Ridges:
    """The ridges under which coefficients are tested, in the units of F/τ².

    Attributes:
        power: The diagonal of F/τ².
        tests: Each ridge, with the coefficients that must pass under it. The smallest is first.
    """

    power: Floats
    tests: list[tuple[Floats, Booleans]]

    @classmethod
    def choose(cls, instrument: Instrument, power: Floats, floor: Floats) -> Self:
        """The ridge of one step, and those that close its gaps.

        Under a threshold below 1 the ridge shrinks with it, or faint twins would pass.
        """
        plain = np.full(power.size, min(1.0, instrument.threshold**-2))
        faint = (power < 1) & (power > NEGLIGIBLE_POWER) & instrument.intensity
        tests = [(plain, ~faint)]
        if faint.any():
            # A brighter frame can make these respond, so judge them as if they just did.
            tests.insert(0, (np.where(faint, plain * power, plain), faint))
        bright_ridge = power.max() / _BRIGHT_POWER
        if instrument.intensity and NEGLIGIBLE_POWER < bright_ridge < plain[0]:
            # The more light, the stricter the test is on columns that depend on each other.
            tests.insert(0, (np.minimum(tests[0][0], bright_ridge), np.ones_like(faint)))
        if (floor > tests[0][0]).any():
            # Calibration noise makes equal columns differ. That difference is no information.
            tests.append((np.maximum(tests[0][0], floor), np.ones_like(faint)))
        return cls(power, tests)

    @property
    def smallest(self) -> Floats:
        """The ridge that gives the largest leverages, which therefore hold for every test."""
        return self.tests[0][0]

    def select(self, columns: Integers) -> Self:
        """The same tests for copies of these coefficients."""
        tests = [(ridge[columns], tested[columns]) for ridge, tested in self.tests]
        return type(self)(self.power[columns], tests)

    def allowed(self) -> Floats:
        """The largest C_jj that passes, as (test, coefficient). It is infinite if untested."""
        ridge, tested = map(np.array, zip(*self.tests, strict=True))
        unresolved = 1 - _LEAST_SHARE * self.power / (ridge + self.power)
        return np.where(tested, unresolved / ridge, np.inf)

    def tolerance(self, variances: Floats) -> Floats:
        """The leverage that each coefficient can lose, given C_jj under each ridge.

        It is negative for one that is confounded already.
        """
        return np.asarray((1 - variances / self.allowed()).min(axis=0))
