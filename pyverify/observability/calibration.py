"""The noise of a calibration: how large it is, and whether a column stands clear of it.

The noise of entry A_ij is c_ij = a_i b_j, with a factor for each sensor and one for each
coefficient. A dead actuator's column is that noise alone, so z_ij = A_ij/c_ij is standard normal.
A column is real when Σ z² is too large for that, or when its *excess* Σ max(z² − 9, 0) is. The
excess finds a faint poke on a few sensors, which the noise of all the others hides in Σ z².

A later calibration shows drift: the gain of mode j is ⟨live_j, healthy_j⟩ / ⟨healthy_j, healthy_j⟩.
Noise in the live estimate does not bias that, as it would the norm of the column.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import chdtri, ndtri

from pyverify.core.types import Booleans, Floats, Integers
from pyverify.observability import inputs
from pyverify.observability.inputs import Matrix
from pyverify.observability.instrument import FALSE_ALARM, InstrumentModel, densified, scaled

Origin = Literal["stated", "repeats", "estimated", "exact", "unknown"]

# With thousands of sensors χ² is so narrow that a noise quoted 2% low would pass dead columns.
_QUOTED_LOW_BY = 1.05
_EXCESS_OVER = 9
# The excess of n Gaussian entries passes 25 + n/40 in under one column of a million.
_EXCESS_LIMIT, _EXCESS_AN_ENTRY = 25, 1 / 40
WEAK = 0.6

_MEDIAN_OF_NOISE = float(ndtri(0.75))
_MEDIAN_ERROR = 1.17  # Over √count, the relative error of a noise that is taken from a median.
# No measurement has a background this far under its pokes.
_ROUNDING = 1e-7
_FEWEST = 24
_SAMPLE = 256
_NOISIEST_COLUMN = 2.0
_CLEAR_POKE = 7
_LEAST_POKED = 0.25
_MOST_SHARED = 0.6
_WITNESSES = 8
_AMPLY_SPARE = 64
_NEIGHBOURS = 8
_MOST_OVERLAP = 4000


@dataclass(frozen=True)
class Calibration:
    """What is known of the noise in an operator's entries.

    Attributes:
        origin: `stated` by the user, from `repeats`, `estimated` from the operator's background,
            `exact` if there is none, or `unknown` if it could not be told.
        factors: a for each sensor and b for each coefficient. None if exact or unknown.
    """

    origin: Origin
    factors: tuple[Floats, Floats] | None = None


def calibration_of(
    given: ArrayLike | Calibration | None, operator: Matrix, sensors: Booleans, used: Booleans
) -> Calibration:
    """The noise that was `given`, or else what the masked operator itself shows."""
    if isinstance(given, Calibration):
        return given
    if given is None:
        return _from_background(operator)
    name = "the calibration noise"
    values = inputs.real_array(given, name)
    if not values.any():
        return Calibration("exact")
    by_sensor: Floats = np.ones(sensors.size)
    by_coefficient: Floats = np.ones(used.size)
    if values.shape == (1, used.size):
        by_coefficient = inputs.positive_each(values, used, name, "coefficient")
    else:
        lit = sensors & ((operator != 0).sum(axis=1) > 0)
        by_sensor = inputs.positive_each(values, lit, name, "sensor")
    return Calibration("stated", (by_sensor, by_coefficient))


def from_repeats(repeats: list[Floats]) -> Calibration:
    """The noise of the mean of independent calibrations, from their scatter."""
    variance = np.var(repeats, axis=0, ddof=1, dtype=float) / len(repeats)
    varies = variance > 0
    if not varies.any():
        return Calibration("unknown")
    by_sensor = variance.sum(axis=1) / np.maximum(varies.sum(axis=1), 1)
    by_sensor[by_sensor == 0] = by_sensor[by_sensor > 0].min()
    entries = np.maximum(varies.sum(axis=0), 1)
    by_coefficient = (variance / by_sensor[:, None]).sum(axis=0) / entries
    by_coefficient[by_coefficient == 0] = 1
    allowance = 1 + 2 / np.sqrt(2 * entries * (len(repeats) - 1))
    return Calibration("repeats", (np.sqrt(by_sensor), np.sqrt(by_coefficient) * allowance))


def in_modes(calibration: Calibration, basis: Matrix) -> Calibration:
    """The noise of the operator's product with a basis (coefficient, mode)."""
    if calibration.factors is None:
        return calibration
    by_sensor, by_coefficient = calibration.factors
    by_mode = np.sqrt(by_coefficient**2 @ (basis * basis))
    return Calibration(calibration.origin, (by_sensor, np.where(by_mode > 0, by_mode, 1)))


def _from_background(operator: Matrix) -> Calibration:
    """Where each actuator moves only a few sensors, the rest of the operator is its noise.

    That needs pokes that stand above the background, and a background that differs from column to
    column. The smooth wings of a model are shared by neighbours, and noise is not.
    """
    filled = operator != 0
    lit, acting = filled.sum(axis=1) > 0, filled.sum(axis=0) > 0
    if 2 * filled.sum() <= lit.sum() * acting.sum():
        return Calibration("exact")
    rows, columns = np.flatnonzero(lit), np.flatnonzero(acting)
    if min(rows.size, columns.size) < _FEWEST:
        return Calibration("unknown")
    sample = densified(operator[:, columns[:: -(-columns.size // _SAMPLE)]])[rows]
    background = _level(sample, axis=1)
    if np.median(background) < _ROUNDING * abs(sample).max():
        return Calibration("exact")
    sample = scaled(sample, 1 / background)
    if np.mean(abs(sample).max(axis=0) > _CLEAR_POKE * _level(sample, axis=0)) < _LEAST_POKED:
        return Calibration("unknown")

    entries = densified(operator[np.ix_(rows, columns)])
    by_sensor, by_coefficient = np.ones(lit.size), np.ones(acting.size)
    by_sensor[rows] = _level(entries, axis=1)
    signs = np.sign(entries, dtype=np.float32)
    shared = abs(signs[:, :: -(-columns.size // _FEWEST)].T @ signs) / rows.size
    if np.median(np.sort(shared, axis=1)[:, -2]) > _MOST_SHARED:
        return Calibration("unknown")
    own = _level(entries / by_sensor[rows, None].astype(entries.dtype), axis=0)
    # A column that is large everywhere, such as a tip-tilt mirror's, is not its own noise.
    allowance = 1 + 2 * _MEDIAN_ERROR / np.sqrt(rows.size)
    by_coefficient[columns] = np.minimum(own * allowance, _NOISIEST_COLUMN)
    return Calibration("estimated", (by_sensor, by_coefficient))


def _level(entries: Floats, axis: int) -> Floats:
    """The Gaussian noise with the same median size. A line of mostly zeros gets the least."""
    level = np.median(abs(entries), axis=axis, overwrite_input=True) / _MEDIAN_OF_NOISE
    return np.where(level > 0, level, level[level > 0].min(initial=level.max() or 1)).astype(float)


@dataclass(frozen=True)
class Significance:
    """How each column stands against its calibration noise.

    Attributes:
        real: The columns that are more than noise.
        noise_share: The part of the column's power that the noise is expected to supply.
        spare: A column stays real if fewer sensors than this are lost, whichever they are.
        limit: The excess that makes a column real.
    """

    real: Booleans
    noise_share: Floats
    spare: Floats
    limit: Floats


def noise_limits(entries: Floats) -> tuple[Floats, Floats]:
    """What Σ z² and the excess stay under, for a column with so many entries of pure noise."""
    reach = chdtri(np.maximum(entries, 1), FALSE_ALARM) * _QUOTED_LOW_BY**2
    return reach, _EXCESS_LIMIT + _EXCESS_AN_ENTRY * entries


def significance(instrument: InstrumentModel, live: Booleans) -> Significance:
    """Test each column on the `live` sensors."""
    total, excess, freedom, peak = np.zeros((4, instrument.step.size))
    if instrument.calibration is None:
        return Significance(total == 0, total, total + np.inf, total)
    for _, terms in _squares(instrument, live):
        total += terms.sum(axis=0)
        freedom += (terms != 0).sum(axis=0)
        peak = np.maximum(peak, densified(terms.max(axis=0)))
        large = terms > _EXCESS_OVER
        excess += (terms * large).sum(axis=0) - _EXCESS_OVER * large.sum(axis=0)
    reach, limit = noise_limits(freedom)
    surplus = np.maximum(total - reach, excess - limit)
    share = freedom / np.maximum(total, reach)
    return Significance(surplus > 0, share, surplus / np.maximum(peak, 1), limit)


def witnesses(
    instrument: InstrumentModel, live: Booleans, standing: Significance
) -> tuple[Integers, Floats]:
    """The sensors that hold most of each column's excess, and what each holds.

    Both are (coefficient, 8). A column with sensors to spare needs none, and gets zeros.
    """
    sensors = np.zeros((instrument.step.size, _WITNESSES), dtype=np.int64)
    excess = np.zeros(sensors.shape)
    needy = standing.real & (standing.spare < _AMPLY_SPARE)
    if needy.any():
        slabs = _squares(instrument, live, needy)
        large = sparse.vstack([sparse.coo_array(z2 * (z2 > _EXCESS_OVER)) for _, z2 in slabs])
        entries = sparse.coo_array(large)
        place, entry = _largest(entries.col, entries.data, _WITNESSES)
        sensors[place] = entries.row[entry]
        excess[place] = np.maximum(entries.data[entry] - _EXCESS_OVER, 0)
    return sensors, excess


def _squares(
    instrument: InstrumentModel, live: Booleans, columns: Booleans | bool = True
) -> Iterator[tuple[slice, Matrix]]:
    """Slabs of z²."""
    assert instrument.calibration is not None
    by_sensor, by_coefficient = instrument.calibration
    for part, slab in instrument.slabs(live / by_sensor, columns / by_coefficient):
        yield part, slab * slab


def _largest(
    groups: Integers, values: Floats, count: int
) -> tuple[tuple[Integers, Integers], Integers]:
    """The group and the rank of the `count` largest values of each group, and their positions."""
    order = np.lexsort((-values, groups))
    ordered = groups[order]
    rank = np.arange(order.size) - np.searchsorted(ordered, ordered)
    return (ordered[rank < count], rank[rank < count]), order[rank < count]


def against_neighbours(instrument: InstrumentModel, real: Booleans) -> Floats:
    """Each poke's size over the median of its neighbours', or NaN where columns are not local.

    A poke is the entries of at least a quarter of the column's largest that also stand clear of
    the calibration noise. Its neighbours are the eight pokes that share most sensors with it.
    """
    sensors, count = instrument.operator.shape
    ratio, largest = np.full(count, np.nan), np.zeros(count)
    for _, slab in instrument.slabs(np.ones(sensors), real * 1.0):
        largest = np.maximum(largest, densified(abs(slab).max(axis=0)))
    pieces, budget = [], min(0.15 * instrument.lit.sum(), 400) * real.sum()
    scale = real / np.where(largest > 0, largest, 1)
    for part, slab in instrument.slabs(np.ones(sensors), scale):
        large = abs(slab) >= 0.25
        if instrument.calibration is not None:
            by_sensor, by_coefficient = instrument.calibration
            z = scaled(instrument.operator[part], 1 / by_sensor[part], 1 / by_coefficient)
            large = large * (z * z > _EXCESS_OVER)
        budget -= large.sum()
        if budget < 0:
            return ratio
        pieces.append(sparse.csr_array(abs(slab) * large))
    pokes = sparse.vstack(pieces, format="csr")
    reach = np.diff(pokes.indptr).astype(np.int64)
    if reach @ reach > _MOST_OVERLAP * count:
        return ratio
    size = np.sqrt((pokes * pokes).sum(axis=0)) * largest
    overlap = sparse.coo_array(pokes.T @ pokes)
    apart = overlap.row != overlap.col
    place, entry = _largest(overlap.row[apart], overlap.data[apart], _NEIGHBOURS)
    sizes = np.full((count, _NEIGHBOURS), np.nan)
    sizes[place] = size[overlap.col[apart][entry]]
    judged = np.isfinite(sizes[:, 1])
    ratio[judged] = size[judged] / np.nanmedian(sizes[judged], axis=1)
    return ratio


@dataclass(frozen=True)
class Drift:
    """One value a mode. A mode with no healthy response has nothing to drift from, and is NaN.

    Attributes:
        score: |1 − gain|: 0 for a healthy mode and 1 for a dead one.
        gain: The live response along the healthy one, as a fraction of it.
        error: One standard error of both, from the scatter of the live column about the fit.
    """

    score: Floats
    gain: Floats
    error: Floats


def measure_drift(instrument: InstrumentModel, live: Matrix) -> Drift:
    """Fit each live column, weighting sensors by the calibration noise or else by the noise."""
    noise = instrument.noise if instrument.calibration is None else instrument.calibration[0]
    weight = noise.min() / noise
    healthy_power, live_power, overlap, entries = np.zeros((4, instrument.step.size))
    for part, healthy in instrument.slabs(weight, instrument.step):
        estimate = scaled(live[part], weight[part], instrument.step)
        healthy_power += (healthy * healthy).sum(axis=0)
        live_power += (estimate * estimate).sum(axis=0)
        overlap += (healthy * estimate).sum(axis=0)
        entries += (estimate != 0).sum(axis=0)
    healthy_power[healthy_power == 0] = np.nan
    gain = overlap / healthy_power
    scatter = np.maximum(live_power - gain * overlap, 0) / np.where(entries == 1, np.nan, 1)
    error = np.sqrt(scatter / np.maximum(entries - 1, 1) / healthy_power)
    return Drift(score=abs(1 - gain), gain=gain, error=error)
