"""The slow half of typing, done outside the loop: what responds, but is mimicked by the rest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from pyverify.core.errors import InputError
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.observability.calibration import significance, surplus_per_leverage
from pyverify.observability.information import Information
from pyverify.observability.inputs import Matrix, is_sparse
from pyverify.observability.instrument import Instrument
from pyverify.observability.losses import Margins
from pyverify.observability.patches import cut_patches
from pyverify.observability.provenance import Provenance
from pyverify.observability.ridges import NEGLIGIBLE_POWER, Ridges, calibration_floor
from pyverify.observability.unseen import Unseen, find_unseen, sign_groups
from pyverify.observability.windows import MAX_COUPLED, TooCoupledError, Windows, sparse_windows

MAX_RESPONSE = 1e13
# Past this ratio of F to the ridge, a Cholesky factor keeps too few digits of the ridge.
_PRECISE_ABOVE = 1e10
# A loss that can take more than this of the information on some combination is never waved through.
_MOST_LEVERAGE = 0.75
_CANCELLED = 1e-6


@dataclass(frozen=True, eq=False)
class Analysis:
    """An instrument, analysed at one frame's light and on that frame's sensors.

    Attributes:
        instrument: What was analysed.
        light: The reference light, negative for the sensors that were left out.
        sensitivity: The weight of each sensor in F.
        real: The columns that are more than calibration noise.
        responds: The columns that respond at the reference.
        floor: The power under which calibration noise hides a combination.
        ridges: The diagonal of F, and the tests that were applied.
        information: F, kept for a dense instrument so that a few columns can be revised.
        banded: Whether F split into blocks.
        margins: The verdicts.
    """

    instrument: Instrument
    light: Floats
    sensitivity: Floats
    real: Booleans
    responds: Booleans
    floor: Floats
    ridges: Ridges
    information: Information | None
    banded: bool
    margins: Margins

    def revisable_at(self, sensitivity: Floats) -> bool:
        """Whether F was kept, and for sensitivities within a tenth of these, which is as good."""
        kept = self.information is not None and not self.information.precise
        return kept and np.allclose(sensitivity, self.sensitivity, rtol=0.1, atol=0)

    def unseen(self, *, brighter: bool) -> Unseen:
        """The combinations of responding coefficients that stay under the threshold.

        If frames may be `brighter` than the reference, fainter coefficients will respond too, so
        the combinations of those that cancel almost exactly are included.
        """
        gram: Matrix
        if self.information is not None and not self.information.precise:
            gram = self.information.summaries[0]
        else:
            slabs = self.instrument.information_rows(self.sensitivity, self.real)
            gram = sum(slab.T @ slab for _, slab in slabs)
        limit = np.maximum(self.floor, np.where(self.responds, 1, _CANCELLED * self.ridges.power))
        kept = self.ridges.power > NEGLIGIBLE_POWER if brighter else self.responds
        return find_unseen(gram, kept, limit, self.instrument.step, banded=self.banded)

    @cached_property
    def sign_groups(self) -> list[Integers]:
        """The sets of coefficients whose common sign no frame shows."""
        if not self.instrument.intensity:
            return []
        return sign_groups(self.instrument.operator, self.light >= 0, self.real)


def analyse(
    instrument: Instrument, light: Floats, revision: tuple[Analysis, Integers] | None = None
) -> Analysis:
    """Analyse the instrument. A `revision` is its earlier analysis, and the columns now changed."""
    live = light >= 0
    standing = significance(instrument, live)
    with np.errstate(over="ignore", invalid="ignore"):
        power = np.where(standing.real, np.add(*instrument.powers(light)), 0)
        sensitivity = instrument.sensitivity(light)
        if revision is not None and revision[0].revisable_at(sensitivity):
            sensitivity = revision[0].sensitivity
        else:
            revision = None
        diagonal = np.zeros(power.size)
        for _, slab in instrument.information_rows(sensitivity, standing.real):
            diagonal += (slab * slab).sum(axis=0)
        ridges = Ridges.choose(instrument, diagonal, standing.noise_share)
        stiffness = (diagonal / ridges.smallest).max()
    if not stiffness <= MAX_RESPONSE**2:
        raise InputError(
            f"coefficient {np.argmax(power)} responds at over {MAX_RESPONSE:g} times the noise, "
            "which is finer than the operator's rounding. Check the units of the noise and the step"
        )
    precise = bool(stiffness > _PRECISE_ABOVE)
    windows, rows = _windows(instrument, sensitivity, standing.real)
    information, tolerance, leverage = _judge(windows, ridges, precise, revision)

    types = np.where(tolerance < 0, Provenance.CONFOUNDED, Provenance.MEASURED).astype(np.uint8)
    types[power == 0 if instrument.intensity else power < 1] = Provenance.NO_SIGNAL
    with np.errstate(over="ignore"):
        bearable = standing.surplus / surplus_per_leverage(instrument, live, leverage)
    bearable = np.minimum(bearable, _MOST_LEVERAGE)
    home, home_tolerance, members = _judge_patches(rows, light.size, ridges, precise)
    margins = Margins(
        types=types,
        absent=np.flatnonzero(~live),
        leverage=leverage,
        tolerance=np.minimum(tolerance, bearable),
        home=home,
        home_tolerance=np.minimum(home_tolerance, bearable),
        starts=members.indptr.astype(np.int64),
        patch=members.indices.astype(np.int64),
        patch_leverage=members.data,
    )
    return Analysis(
        instrument=instrument,
        light=light,
        sensitivity=sensitivity,
        real=standing.real,
        responds=power >= 1,
        floor=calibration_floor(diagonal, standing.noise_share),
        ridges=ridges,
        information=information if rows is None else None,
        banded=len(windows) > 1,
        margins=margins,
    )


def _windows(instrument: Instrument, sensitivity: Floats, real: Booleans) -> tuple[Windows, Matrix]:
    """The rows of J by window, and J itself if it is sparse."""
    if is_sparse(instrument.operator):
        ((_, rows),) = instrument.information_rows(sensitivity, real)
        rows.eliminate_zeros()
        return sparse_windows(rows), rows
    sensors, count = instrument.operator.shape
    if count > MAX_COUPLED:
        raise TooCoupledError(count, count)
    return Windows(
        np.arange(count), count, sensors, lambda _: instrument.information_rows(sensitivity, real)
    ), None


def _judge(
    windows: Windows, ridges: Ridges, precise: bool, revision: tuple[Analysis, Integers] | None
) -> tuple[Information, Floats, Floats]:
    """F, the tolerance of each coefficient, and the leverage of each row."""
    if revision is None or precise:
        information = Information.gather(windows, precise=precise)
        leverage = np.zeros(windows.height)
        return information, ridges.tolerance(information, leverage), leverage
    earlier, changed = revision
    assert earlier.information is not None
    information = earlier.information.revised(windows, changed)
    before = earlier.information.leverage_of(changed, earlier.ridges.smallest)
    after = information.leverage_of(changed, ridges.smallest)
    others = np.maximum(earlier.margins.leverage - before, 0)
    return information, ridges.tolerance(information, None), others + after


def _judge_patches(
    rows: Matrix, sensors: int, ridges: Ridges, precise: bool
) -> tuple[Integers, Floats, Matrix]:
    """Each coefficient's patch and tolerance there, and the leverages as (patch, sensor) CSC."""
    patches = None if rows is None else cut_patches(rows)
    if patches is None:
        count = ridges.power.size
        return np.zeros(count, dtype=int), np.full(count, -1.0), sparse.csc_array((1, sensors))
    _, tolerance, leverage = _judge(patches.windows, ridges.select(patches.source), precise, None)
    members = patches.members
    leverages = sparse.csr_array((leverage, members.indices, members.indptr), members.shape)
    return patches.home, tolerance[patches.place], leverages.tocsc()
