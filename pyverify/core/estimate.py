"""Numbers that carry their own error."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from pyverify.core.record import Value
from pyverify.core.types import Floats


class Estimate(Value):
    """A value with one standard error, which is 0 for a closed form."""

    value: float
    error: float = 0.0

    @classmethod
    def from_samples(cls, samples: ArrayLike) -> Self:
        """The mean of independent samples."""
        values = np.asarray(samples, dtype=float)
        return cls(value=values.mean(), error=values.std(ddof=1) / math.sqrt(values.size))

    def over(self, other: Estimate) -> Estimate:
        """The ratio to an independent estimate."""
        ratio = self.value / other.value
        return Estimate(
            value=ratio, error=math.hypot(self.error, ratio * other.error) / abs(other.value)
        )

    @property
    def exceeds_one(self) -> bool:
        """Whether a gain is over 1 by more than 3 errors, and by more than rounding."""
        return self.value - 3 * self.error > 1.001

    def by(self, method: str) -> Bound:
        """This estimate as one end of a bracket."""
        return Bound(value=self.value, error=self.error, method=method)

    def __str__(self) -> str:
        if self.error <= 1e-6 * abs(self.value):
            return f"{self.value:.5g}"
        decimals = max(0, 1 - math.floor(math.log10(self.error)))
        if decimals > 7:
            return f"{self.value:.4g} ± {self.error:.2g}"
        return f"{self.value:.{decimals}f} ± {self.error:.{decimals}f}"


class Bound(Estimate):
    """One end of a bracket, and the method that gave it.

    Attributes:
        assumes: One sentence, where the bound rests on a fitted model or on a declared noise.
    """

    method: str
    assumes: str | None = Field(default=None, exclude_if=lambda sentence: sentence is None)


def jackknife_error(leave_one_out: Floats) -> Floats:
    """One standard error, from a statistic without each independent group in turn (axis 0)."""
    return np.asarray(np.sqrt((len(leave_one_out) - 1) * leave_one_out.var(axis=0)))
