"""The slow half of typing, done outside the loop: what responds, but is mimicked by the rest.

With C = (F + D)⁻¹ for a diagonal ridge D, the resolution is R_jj = 1 − D_j C_jj. Alone, the
coefficient would reach r_j²/(D_j + r_j²). It is confounded under three quarters of that. Losing
sensors of total leverage h leaves F′ + D ⪰ (1 − h)(F + D), so C_jj grows by 1/(1 − h) at most.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.observability.calibration import Significance, significance
from pyverify.observability.information import (
    MAX_COUPLED,
    Factor,
    Information,
    TooCoupledError,
    Windows,
    sparse_windows,
)
from pyverify.observability.inputs import Matrix, is_sparse
from pyverify.observability.instrument import InstrumentModel, Provenance, Types
from pyverify.observability.unseen import Unseen, find_unseen, sign_groups

_LEAST_SHARE = 0.75
_BRIGHT_POWER = 1e6
NEGLIGIBLE_POWER = 1e-200
MAX_RESPONSE = 1e13
# Past this ratio of F to the ridge, a Cholesky factor keeps too few digits of the ridge.
_PRECISE_ABOVE = 1e10
_CANCELLED = 1e-6


@dataclass(frozen=True)
class NoiseFloor:
    """What calibration noise does to each column, in the units of F/τ².

    Attributes:
        distinct: The power that a column needs apart from the others. Two equal columns differ by
            their noise, so it is somewhat more than what a column keeps beside its twin.
        ridge: The ridge under which columns are told apart: 4 times the noise's power. It stays
            under a quarter of the column's own power, as that column was shown to be real.
        hidden: The power that noise alone can give a combination. A higher floor would throw away
            smooth combinations such as tip, which are faint but real.
    """

    distinct: Floats
    ridge: Floats
    hidden: Floats

    @classmethod
    def of(cls, power: Floats, noise_share: Floats) -> Self:
        """For columns of this power, of which the noise supplies this share."""
        ridge = np.minimum(4 * noise_share, 0.25)
        mimicked = (1 - noise_share) ** 2 / (1 + ridge)
        hidden = np.minimum(1.25 * noise_share, 0.9)
        return cls(power * (1 - mimicked / np.sqrt(1 + ridge)), power * ridge, power * hidden)


@dataclass(frozen=True)
class Ridges:
    """The ridges under which coefficients are tested, in the units of F/τ².

    Attributes:
        power: The diagonal of F/τ².
        tests: Each ridge, with the coefficients that must pass under it. The smallest is first.
        distinct: The power that each column must have apart from all the others, in the last test.
    """

    power: Floats
    tests: list[tuple[Floats, Booleans]]
    distinct: Floats

    @classmethod
    def choose(cls, instrument: InstrumentModel, power: Floats, floor: NoiseFloor) -> Self:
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
        if not (floor.ridge > tests[0][0]).any():
            return cls(power, tests, np.zeros(power.size))
        # Calibration noise makes equal columns differ. That difference is no information.
        tests.append((np.maximum(tests[0][0], floor.ridge), np.ones_like(faint)))
        return cls(power, tests, floor.distinct)

    @property
    def smallest(self) -> Floats:
        """The ridge that gives the largest leverages, which therefore hold for every test."""
        return self.tests[0][0]

    def select(self, columns: Integers) -> Self:
        """The same tests for copies of these coefficients."""
        tests = [(ridge[columns], tested[columns]) for ridge, tested in self.tests]
        return type(self)(self.power[columns], tests, self.distinct[columns])

    def allowed(self) -> Floats:
        """The largest C_jj that passes, as (test, coefficient). It is infinite if untested."""
        ridge, tested = map(np.array, zip(*self.tests, strict=True))
        unresolved = 1 - _LEAST_SHARE * self.power / (ridge + self.power)
        allowed = np.where(tested, unresolved / ridge, np.inf)
        # 1/C_jj − D_j is the power that the other columns cannot supply.
        apart = np.where(self.distinct > 0, 1 / (ridge[-1] + self.distinct), np.inf)
        allowed[-1] = np.minimum(allowed[-1], apart)
        return allowed

    def tolerance(self, variances: Floats) -> Floats:
        """The leverage that each coefficient can lose, given C_jj under each ridge.

        It is negative for one that is confounded already.
        """
        return np.asarray((1 - variances / self.allowed()).min(axis=0))


@dataclass(frozen=True, eq=False)
class Analysis:
    """An instrument, analysed at one frame's light and on that frame's sensors.

    Attributes:
        instrument: What was analysed.
        light: The reference light, negative for the sensors that were left out.
        sensitivity: The weight of each sensor in F.
        standing: How each column stands against its calibration noise.
        powers: The two parts of each power, from the light and from the step alone.
        power: The squared response at the reference, over τ². It is 0 unless a column is real.
        floor: What calibration noise hides.
        ridges: The diagonal of F, and the tests that were applied.
        information: F.
        factors: The covariance under each ridge.
        variances: Their diagonals, as (test, coefficient).
        types: The type of each coefficient, provided that it responds in the frame.
    """

    instrument: InstrumentModel
    light: Floats
    sensitivity: Floats
    standing: Significance
    powers: tuple[Floats, Floats]
    power: Floats
    floor: NoiseFloor
    ridges: Ridges
    information: Information
    factors: list[Factor]
    variances: Floats
    types: Types

    @property
    def real(self) -> Booleans:
        """The columns that are more than calibration noise."""
        return self.standing.real

    @property
    def responds(self) -> Booleans:
        """The columns that respond at the reference."""
        return self.power >= 1

    @property
    def _gram_is_kept(self) -> bool:
        return not (is_sparse(self.instrument.operator) or self.information.precise)

    def revisable_at(self, sensitivity: Floats) -> bool:
        """Whether F is at hand, and for sensitivities within a tenth of these, which is as good."""
        return self._gram_is_kept and np.allclose(sensitivity, self.sensitivity, rtol=0.1, atol=0)

    def gram(self) -> Matrix:
        """F/τ², sparse if the operator is. Do not write to it."""
        if self._gram_is_kept:
            return self.information.summaries[0]
        slabs = self.instrument.information_rows(self.sensitivity, self.real)
        return sum(slab.T @ slab for _, slab in slabs)

    def unseen(self, *, brighter: bool) -> Unseen:
        """The combinations of responding coefficients that stay under the threshold.

        If frames may be `brighter` than the reference, fainter coefficients will respond too, so
        the combinations of those that cancel almost exactly are included.
        """
        floor = np.maximum(self.floor.hidden, ~self.responds * _CANCELLED * self.ridges.power)
        kept = self.ridges.power > NEGLIGIBLE_POWER if brighter else self.responds
        step, banded = self.instrument.step, len(self.information.windows) > 1
        return find_unseen(self.gram(), kept, self.responds, floor, step, banded=banded)

    @cached_property
    def sign_groups(self) -> list[Integers]:
        """The sets of coefficients whose common sign no frame shows."""
        if not self.instrument.intensity:
            return []
        return sign_groups(self.instrument.operator, self.light >= 0, self.real)


def analyse(
    instrument: InstrumentModel,
    light: Floats,
    revision: tuple[Analysis, Integers] | None = None,
    floor: NoiseFloor | None = None,
) -> Analysis:
    """Analyse the instrument. A `revision` is its earlier analysis, and the columns now changed.

    An analysis without some sensors takes the `floor` of the one with all of them, so that a loss
    changes the information and never the test.
    """
    standing = significance(instrument, light >= 0)
    with np.errstate(over="ignore", invalid="ignore"):
        powers = instrument.powers(light)
        power = diagonal = np.where(standing.real, np.add(*powers), 0)
        sensitivity = instrument.sensitivity(light)
        if revision is not None and revision[0].revisable_at(sensitivity):
            sensitivity = revision[0].sensitivity
        else:
            revision = None
        if instrument.intensity:
            slabs = instrument.information_rows(sensitivity, standing.real)
            diagonal = np.sum([(slab * slab).sum(axis=0) for _, slab in slabs], axis=0)
        if floor is None:
            floor = NoiseFloor.of(diagonal, standing.noise_share)
        ridges = Ridges.choose(instrument, diagonal, floor)
        stiffness = (diagonal / ridges.smallest).max()
    if not stiffness <= MAX_RESPONSE**2:
        raise InputError(
            f"coefficient {np.argmax(power)} responds at over {MAX_RESPONSE:g} times the noise, "
            "which is finer than the operator's rounding. Check the units of the noise and the step"
        )
    precise = bool(stiffness > _PRECISE_ABOVE)
    windows = _windows(instrument, sensitivity, standing.real)
    if revision is None or precise:
        information = Information.gather(windows, precise=precise)
    else:
        information = revision[0].information.revised(windows, revision[1])
    factors = [information.factor(ridge) for ridge, _ in ridges.tests]
    variances = np.array([factor.variances() for factor in factors])
    mimicked = ridges.tolerance(variances) < 0
    types = np.where(mimicked, Provenance.CONFOUNDED, Provenance.MEASURED).astype(np.uint8)
    types[power == 0 if instrument.intensity else power < 1] = Provenance.NO_SIGNAL
    return Analysis(
        instrument=instrument,
        light=light,
        sensitivity=sensitivity,
        standing=standing,
        powers=powers,
        power=power,
        floor=floor,
        ridges=ridges,
        information=information,
        factors=factors,
        variances=variances,
        types=types,
    )


def _windows(instrument: InstrumentModel, sensitivity: Floats, real: Booleans) -> Windows:
    """The rows of J by window."""
    if is_sparse(instrument.operator):
        ((_, rows),) = instrument.information_rows(sensitivity, real)
        return sparse_windows(rows)
    sensors, count = instrument.operator.shape
    if count > MAX_COUPLED:
        raise TooCoupledError(count, count)
    return Windows(
        np.arange(count), count, sensors, lambda _: instrument.information_rows(sensitivity, real)
    )
