"""How far a Monte Carlo number may stray, from its own error and one false-alarm rate."""

import math
from dataclasses import dataclass

from scipy import special, stats

FALSE_ALARM = 1e-9
"""The chance that one comparison fails on correct code. It is exact for the χ² and binomial
tests, and nominal where it takes a mean of samples to be normal."""


def allowance(estimate, samples=math.inf):
    """Student's quantile times the error, which is 6.1 errors for many samples."""
    return -special.stdtrit(samples - 1, FALSE_ALARM / 2) * estimate.error


def assert_chi_square(total, freedom):
    tail = min(special.chdtr(freedom, total), special.chdtrc(freedom, total))
    assert tail >= FALSE_ALARM / 2, f"χ² = {total:.1f} on {freedom} degrees of freedom"


def assert_binomial(count, trials, chance):
    tail = min(stats.binom.cdf(count, trials, chance), stats.binom.sf(count - 1, trials, chance))
    assert tail >= FALSE_ALARM / 2, f"{count} of {trials}, where the chance is {chance:.4f}"


@dataclass(frozen=True)
class SmallEffort:
    """An effort level under `quick`. It widens a method's error, and leaves its code as it is."""

    choice: object

    def pick(self, quick, standard, thorough):
        return self.choice
