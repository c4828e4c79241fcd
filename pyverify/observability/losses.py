"""Which verdicts of an analysis still hold after sensors are lost, decided within the frame.

A few lost sensors L are taken out exactly. With G = JC and H = J_L C J_Lᵀ, the covariance becomes
C + G_Lᵀ(1 − H)⁻¹G_L. For more, two bounds remain. Sensors of total leverage h = tr H raise no
variance by more than 1/(1 − h), and the same holds within the patch around each coefficient.

A patch is a small piece of a sparse instrument. Leaving out sensors only loses information, so a
coefficient that its patch measures stays measured whatever happens to the other sensors.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pyverify.core.jit import kernel
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.observability.analysis import NEGLIGIBLE_POWER, Analysis
from pyverify.observability.calibration import witnesses
from pyverify.observability.information import Information, TooCoupledError, Windows, sparse_windows
from pyverify.observability.inputs import Matrix, is_sparse
from pyverify.observability.instrument import Provenance, Types, densified

MOST_EXACT = 64
_MEASURED = np.uint8(Provenance.MEASURED)
_UNVERIFIED = np.uint8(Provenance.UNVERIFIED)
# A loss that can take more than this of the information on some combination is never waved through.
_MOST_LEVERAGE = 0.75
# A coefficient that loses more than this of its own power relied on the lost sensors. Its error bar
# is then out of date, so it stays in doubt even if it would pass.
_MOST_OWN_POWER = 0.4
# No loss that is waved through makes a coefficient faint if it has more power than this.
_NEARLY_FAINT = 7
# The exact update of k sensors takes k² products for each coefficient. This many fit a frame.
_PRODUCTS_A_FRAME = 1_000_000
_LARGEST_TABLE = 2**27
_LARGEST_DOUBLE_TABLE = 2**22
_LARGEST_SPARSE_TABLE = 2**20
_SINGLE_SLACK = 0.01
_LARGEST_CORE = 32
# An operator whose patches overlap more than this is not local, and gains nothing from them.
_MOST_OVERLAP = 12
_ALWAYS_AFFORDABLE = 300_000

_Tables = tuple[Floats, Floats, Floats, Floats, Floats, Floats, Floats, float]


class _Margins(NamedTuple):
    """What the bounds need.

    Attributes:
        types: The type of each coefficient, provided that it responds in the frame.
        leverage: Each sensor's leverage in the whole instrument.
        tolerance: The total leverage that each coefficient can lose.
        home: The patch of each coefficient.
        home_tolerance: The leverage within that patch that it can lose.
        starts: Where each sensor's entries begin in `patch` and `patch_leverage`.
        patch: The patches that a sensor belongs to.
        patch_leverage: Its leverage in each of them.
    """

    types: Types
    leverage: Floats
    tolerance: Floats
    home: Integers
    home_tolerance: Floats
    starts: Integers
    patch: Integers
    patch_leverage: Floats


class Doubts:
    """One thread's working space. It keeps the last verdicts, as a loss tends to persist."""

    def __init__(self, sensors: int, coefficients: int) -> None:
        self.lost = np.zeros(sensors + 1, dtype=np.int64)
        self.types = np.zeros(coefficients, dtype=np.uint8)
        self.load = np.zeros(coefficients)
        self.solved = np.zeros((_most_exact(coefficients) + 1, coefficients))
        self.triangle = np.zeros((MOST_EXACT, MOST_EXACT))
        self.source: tuple[Losses | None, float] = (None, 1.0)


class Losses:
    """The tables that let an analysis answer for frames that lack some of its sensors."""

    def __init__(self, analysis: Analysis) -> None:
        instrument, live = analysis.instrument, analysis.light >= 0
        self._absent = np.flatnonzero(~live)
        self._update, leverage = _exact_tables(analysis)
        home, home_tolerance, members = _judge_patches(analysis)
        power = analysis.ridges.power
        if instrument.intensity and ((power > NEGLIGIBLE_POWER) & (power < _NEARLY_FAINT)).any():
            # A faint coefficient's ridge D is in proportion to its power, so a loss of leverage h
            # takes up to 2h of D as well. Only F′ + D′ ⪰ (1 − 3h)(F + D) then holds.
            self._update, leverage, members = None, 3 * leverage, 3 * members
        self._margins = _Margins(
            types=analysis.types,
            leverage=leverage,
            tolerance=analysis.ridges.tolerance(analysis.variances),
            home=home,
            home_tolerance=home_tolerance,
            starts=members.indptr.astype(np.int64),
            patch=members.indices.astype(np.int64),
            patch_leverage=members.data,
        )
        self._counted = instrument.lit & live
        standing = analysis.standing
        self._witnesses = None
        if instrument.calibration is not None:
            self._witnesses = standing.spare, standing.limit, *witnesses(instrument, live, standing)

    def vouch(self, light: Floats, doubts: Doubts, dimming: float = 1.0) -> bool:
        """Fill `doubts.types`, with `unverified` where a verdict may not survive the frame's loss.

        The other sensors keep at least `dimming` of their information. Returns false, and fills
        nothing, if a sensor that the analysis did without is back: what it sees was never analysed.
        """
        known, lost, types = doubts.source == (self, dimming), doubts.lost, doubts.types
        change = _find_lost(light, self._absent, self._counted, lost)
        if change < 0:
            return False
        if change or not known:
            doubts.source = (self, dimming)
            doubted = _bound(self._margins, lost, dimming, doubts.load, types)
            if doubted and self._update is not None and lost[0] < len(doubts.solved):
                _update(*self._update, lost, dimming, doubts.solved, doubts.triangle, types)
            if self._witnesses is not None:
                _doubt_faint(*self._witnesses, light, lost[0], types)
        return True

    def compile(self, light: Floats, doubts: Doubts) -> None:
        """Run every kernel once, on a frame that lacks what the analysis does."""
        self.vouch(light, doubts)
        if self._update is not None:
            nothing, types = np.zeros_like(doubts.lost), doubts.types.copy()
            _update(*self._update, nothing, 1.0, doubts.solved, doubts.triangle, types)


def _most_exact(coefficients: int) -> int:
    return min(MOST_EXACT, math.isqrt(_PRODUCTS_A_FRAME // coefficients))


def _exact_tables(
    analysis: Analysis,
) -> tuple[_Tables | None, Floats]:
    """The arguments of `_update`, or None if they are too large or too rough; and the leverages."""
    instrument, factors, variances = analysis.instrument, analysis.factors, analysis.variances
    shape = (len(factors), *instrument.operator.shape)
    largest = _LARGEST_SPARSE_TABLE if is_sparse(instrument.operator) else _LARGEST_TABLE
    if analysis.information.precise or math.prod(shape) > largest:
        return None, factors[0].leverages()
    # Rounding moves H by about ε times this bound on the condition of F + D, or its root if only
    # the products with the factor are rounded.
    condition = max(analysis.ridges.power.max() * variances[0].sum(), 1)
    single = math.prod(shape) > _LARGEST_DOUBLE_TABLE and condition < 1e8
    gains: Floats = np.zeros(shape, dtype=np.float32 if single else np.float64)
    leverages = [factor.gains(gain) for factor, gain in zip(factors, gains, strict=True)]
    slack = _SINGLE_SLACK if single else 1e-12 + 1e-15 * condition
    scales = instrument.row_weights(analysis.sensitivity), instrument.step * analysis.real
    operator = np.ascontiguousarray(densified(instrument.operator))
    per_spare = 1 / np.maximum(_MOST_OWN_POWER * analysis.ridges.power, NEGLIGIBLE_POWER)
    tables = (gains, operator, *scales, per_spare, variances, analysis.ridges.allowed(), slack)
    return tables, leverages[0] * (1 + slack * single)


def _judge_patches(analysis: Analysis) -> tuple[Integers, Floats, Matrix]:
    """Each coefficient's patch and tolerance there, and the leverages as (patch, sensor) CSC."""
    sensors, count = analysis.instrument.operator.shape
    patches = None
    if is_sparse(analysis.instrument.operator):
        ((_, rows),) = analysis.instrument.information_rows(analysis.sensitivity, analysis.real)
        patches = _cut_patches(rows)
    if patches is None:
        return np.zeros(count, dtype=int), np.full(count, -1.0), sparse.csc_array((1, sensors))
    ridges, members = analysis.ridges.select(patches.source), patches.members
    information = Information.gather(patches.windows, precise=analysis.information.precise)
    factors = [information.factor(ridge) for ridge, _ in ridges.tests]
    tolerance = ridges.tolerance(np.array([factor.variances() for factor in factors]))
    leverage = (factors[0].leverages(), members.indices, members.indptr)
    return patches.home, tolerance[patches.place], sparse.csr_array(leverage, members.shape).tocsc()


@kernel
def _find_lost(light: Floats, absent: Integers, counted: Booleans, lost: Integers) -> int:
    """List the `counted` sensors that are lost, after their number.

    Returns 1 if that changed the list and 0 if not, or −1 if an `absent` sensor is back.
    """
    for i in absent:
        if light[i] >= 0:
            return -1
    count = changed = 0
    for i in range(light.size):
        if light[i] < 0 and counted[i]:
            count += 1
            changed |= lost[count] != i
            lost[count] = i
    changed |= lost[0] != count
    lost[0] = count
    return int(changed)


@kernel
def _bound(margins: _Margins, lost: Integers, dimming: float, load: Floats, types: Types) -> bool:
    """Fill `types` from the bounds, and say whether they left any in doubt."""
    total = 0.0
    load[:] = 0
    for i in lost[1 : lost[0] + 1]:
        total += margins.leverage[i]
        for entry in range(margins.starts[i], margins.starts[i + 1]):
            load[margins.patch[entry]] += margins.patch_leverage[entry]
    total = 1 - (1 - total) * dimming if total <= _MOST_LEVERAGE else np.inf
    analysed, tolerance = margins.types, margins.tolerance
    home, home_tolerance = margins.home, margins.home_tolerance
    doubted = False
    for j in range(types.size):
        near = load[home[j]]
        holds = total <= tolerance[j] or analysed[j] != _MEASURED
        if not holds and near <= _MOST_LEVERAGE:
            holds = 1 - (1 - near) * dimming <= home_tolerance[j]
        types[j] = analysed[j] if holds else _UNVERIFIED
        doubted |= not holds
    return doubted


@kernel
def _update(
    gains: Floats,
    operator: Floats,
    row_scale: Floats,
    column_scale: Floats,
    per_spare: Floats,
    variances: Floats,
    allowed: Floats,
    slack: float,
    lost: Integers,
    dimming: float,
    solved: Floats,
    triangle: Floats,
    types: Types,
) -> None:
    """Lift the doubt from each coefficient that passes every test without the lost sensors.

    A Cholesky factor T of 1 − H grows a row at a time, and with it T⁻¹G_L in `solved`. Taking
    `slack` off the diagonal covers rounding: it can only raise a variance.
    """
    count, worst = lost[0], solved[-1]
    for j in range(types.size):
        worst[j] = 0
    for test in range(len(gains)):
        for a in range(count):
            sensor, row = lost[a + 1], solved[a]
            for j in range(row.size):
                row[j] = operator[sensor, j] * column_scale[j] * row_scale[sensor]
                worst[j] += (test == 0) * row[j] ** 2 * per_spare[j]
            for b in range(a + 1):
                entry, gain = (1 - slack) * (a == b), gains[test, lost[b + 1]]
                for j in range(row.size):
                    entry -= row[j] * gain[j]
                for c in range(b):
                    entry -= triangle[a, c] * triangle[b, c]
                if a == b and not entry > 0:
                    return
                triangle[a, b] = np.sqrt(entry) if a == b else entry / triangle[b, b]
            gain, scale = gains[test, sensor], 1 / triangle[a, a]
            for j in range(row.size):
                row[j] = gain[j] * scale
            for b in range(a):
                earlier, share = solved[b], triangle[a, b] * scale
                for j in range(row.size):
                    row[j] -= share * earlier[j]
        for j in range(types.size):
            variance = variances[test, j]
            for a in range(count):
                variance += solved[a, j] ** 2
            worst[j] = max(worst[j], variance / allowed[test, j])
    for j in range(types.size):
        if types[j] == _UNVERIFIED and worst[j] <= dimming:
            types[j] = _MEASURED


@kernel
def _doubt_faint(
    spare: Floats,
    limit: Floats,
    sensors: Integers,
    excess: Floats,
    light: Floats,
    count: int,
    types: Types,
) -> None:
    """Doubt each column that the remaining sensors may not tell from calibration noise."""
    for j in range(types.size):
        if types[j] == _MEASURED and count >= spare[j]:
            left = 0.0
            for k in range(sensors.shape[1]):
                left += excess[j, k] * (light[sensors[j, k]] >= 0)
            if left <= limit[j]:
                types[j] = _UNVERIFIED


@dataclass(frozen=True)
class _Patches:
    """All patches side by side, as one block-diagonal instrument.

    Attributes:
        home: The patch that vouches for each coefficient.
        members: A (patch, sensor) CSR array. `windows` has a row for each of its entries.
        source: The coefficient behind each column of `windows`.
        place: The column of `windows` that stands for each coefficient in its home.
        windows: The rows of all patches.
    """

    home: Integers
    members: Matrix
    source: Integers
    place: Integers
    windows: Windows


def _cut_patches(rows: Matrix) -> _Patches | None:
    """Cut up J, a CSR array with a row for each sensor. None if it is not local.

    A patch has a core of neighbouring coefficients, the sensors that see the core and, unless
    patches would then overlap too much, the sensors that see any coefficient which those see.
    """
    count = rows.shape[1]
    sees = rows != 0
    budget = max(_MOST_OVERLAP * sees.nnz, _ALWAYS_AFFORDABLE)
    reach = np.diff(sees.indptr).astype(np.int64)
    if reach @ reach > _LARGEST_CORE * budget:
        return None
    neighbours = (sees.T @ sees).tocsr()
    home = _cores(neighbours, min(math.isqrt(count) // 2 + 1, _LARGEST_CORE))
    cores = sparse.csr_array((np.ones(count, dtype=bool), (home, np.arange(count))))
    for watched in (cores @ neighbours, cores):
        if (watched @ sees.sum(axis=0)).sum() <= budget:
            members = (watched @ sees.T).tocsr()
            if reach[members.indices].sum() <= budget:
                break
    else:
        return None

    copies = rows[members.indices]
    patch = members.tocoo().row.astype(np.int64)
    keys = np.repeat(patch, np.diff(copies.indptr)) * count + copies.indices
    own_keys = home * count + np.arange(count)
    distinct, column = np.unique(np.concatenate([own_keys, keys]), return_inverse=True)
    shape = (members.nnz, distinct.size)
    side_by_side = sparse.csr_array((copies.data, column[count:], copies.indptr), shape)
    try:
        windows = sparse_windows(side_by_side)
    except TooCoupledError:
        return None
    return _Patches(home, members, distinct % count, column[:count], windows)


def _cores(neighbours: Matrix, size: int) -> Integers:
    """Label the coefficients in connected groups of up to `size`, grown breadth first."""
    home = np.full(neighbours.shape[0], -1)
    label = 0
    for seed in range(home.size):
        if home[seed] >= 0:
            continue
        home[seed] = label
        core = [seed]
        for member in core:
            near = neighbours.indices[neighbours.indptr[member] : neighbours.indptr[member + 1]]
            free = near[home[near] < 0][: size - len(core)]
            home[free] = label
            core.extend(free)
            if len(core) == size:
                break
        label += 1
    return home
