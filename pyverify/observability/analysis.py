"""The slow half of typing, done outside the loop: what responds, but is mimicked by the rest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.observability.calibration import Significance, significance
from pyverify.observability.information import Factor, Information
from pyverify.observability.inputs import Matrix, is_sparse
from pyverify.observability.instrument import Instrument
from pyverify.observability.provenance import Provenance, Types
from pyverify.observability.ridges import NEGLIGIBLE_POWER, Ridges, calibration_floor
from pyverify.observability.unseen import Unseen, find_unseen, sign_groups
from pyverify.observability.windows import MAX_COUPLED, TooCoupledError, Windows, sparse_windows

MAX_RESPONSE = 1e13
# Past this ratio of F to the ridge, a Cholesky factor keeps too few digits of the ridge.
_PRECISE_ABOVE = 1e10
_CANCELLED = 1e-6


@dataclass(frozen=True, eq=False)
class Analysis:
    """An instrument, analysed at one frame's light and on that frame's sensors.

    Attributes:
        instrument: What was analysed.
        light: The reference light, negative for the sensors that were left out.
        sensitivity: The weight of each sensor in F.
        standing: How each column stands against its calibration noise.
        power: The squared response at the reference, over τ². It is 0 unless a column is real.
        floor: The power under which calibration noise hides a combination.
        ridges: The diagonal of F, and the tests that were applied.
        information: F.
        factors: The covariance under each ridge.
        variances: Their diagonals, as (test, coefficient).
        types: The type of each coefficient, provided that it responds in the frame.
    """

    instrument: Instrument
    light: Floats
    sensitivity: Floats
    standing: Significance
    power: Floats
    floor: Floats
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
        floor = np.maximum(self.floor, ~self.responds * _CANCELLED * self.ridges.power)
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
    instrument: Instrument,
    light: Floats,
    revision: tuple[Analysis, Integers] | None = None,
    floor: Floats | None = None,
) -> Analysis:
    """Analyse the instrument. A `revision` is its earlier analysis, and the columns now changed.

    An analysis without some sensors takes the `floor` of the one with all of them, so that a loss
    changes the information and never the test.
    """
    standing = significance(instrument, light >= 0)
    with np.errstate(over="ignore", invalid="ignore"):
        power = diagonal = np.where(standing.real, np.add(*instrument.powers(light)), 0)
        sensitivity = instrument.sensitivity(light)
        if revision is not None and revision[0].revisable_at(sensitivity):
            sensitivity = revision[0].sensitivity
        else:
            revision = None
        if instrument.intensity:
            slabs = instrument.information_rows(sensitivity, standing.real)
            diagonal = np.sum([(slab * slab).sum(axis=0) for _, slab in slabs], axis=0)
        if floor is None:
            floor = calibration_floor(diagonal, standing.noise_share)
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
        power=power,
        floor=floor,
        ridges=ridges,
        information=information,
        factors=factors,
        variances=variances,
        types=types,
    )


def _windows(instrument: Instrument, sensitivity: Floats, real: Booleans) -> Windows:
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
