"""Who gets a score's gain: how faint a stack must be, what one source gets, and what habit gets.

η describes a source that is far too faint to see. Here sources of real brightness are put on a
lattice in the evaluation maps, and the score is read at each of them.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from scipy import ndimage

from pyverify.core.estimate import Estimate, jackknife_error
from pyverify.core.grid import Grid, power
from pyverify.core.templates import COMPACT
from pyverify.core.threads import serial_blas
from pyverify.core.types import Booleans, Complexes, Floats, Integers
from pyverify.noise.evidence import Uses
from pyverify.noise.samples import Batch
from pyverify.score.fields import REWEIGHT
from pyverify.score.ladder import Fold
from pyverify.score.moments import MomentMeter, Moments
from pyverify.score.rung import weighted

SHIFTS = (-2.6, -1.3, 0.0, 1.3, 2.6)
"""Where the slope of one source's log likelihood is read, in σ_MF from the filter's value."""

_LINE = np.linspace(-5, 5, 801)
_AMPLITUDES = np.array([-0.05, 0.0, 0.05, 0.2, 0.8, 3.2])
_PROPORTIONAL = 0.05
"""The departure from a proportional response at which a stack's members count as bright."""

_THRESHOLDS = (2.0, 3.0, 5.0)
_STEP = 0.15
_FEWEST = 64


def likelihood_mean(slopes: Floats) -> Floats:
    """Pitman's estimate, in σ_MF from the filter's value, from the slopes (..., 5) at `SHIFTS`.

    The mean of the likelihood is the slope's root where there is one peak, and is steady where
    there are several.
    """
    logs = slopes @ _integrals().T
    likelihood = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.asarray(likelihood @ _LINE / likelihood.sum(axis=-1))


@cache
def _integrals() -> Floats:
    """The matrix from the slopes at `SHIFTS` to their integral along `_LINE`, by a spline."""
    from scipy.interpolate import CubicSpline

    spline = CubicSpline(SHIFTS, np.eye(len(SHIFTS)), bc_type="natural")
    inside = np.clip(_LINE, SHIFTS[0], SHIFTS[-1])
    values = spline(inside) + spline(inside, 1) * (_LINE - inside)[:, None]
    return np.asarray((np.cumsum(values, axis=0) - values / 2) * (_LINE[1] - _LINE[0]))


def find_uses(folds: Sequence[Fold], template: int) -> Uses | None:
    """None where the lattice would mislead: under a null, or if a map's power sets its filter."""
    scores = [fold.score(template) for fold in folds]
    if folds[0].sources.each > 1 or any(REWEIGHT in score.fields.columns for score in scores):
        return None
    injected: list[Floats] = []
    cleaned: list[Moments] = []
    with serial_blas():
        for fold in folds:
            training, trial = fold.training, _Trial(fold, template)
            pixels = training.share * training.effort.pick(2**20, 2**22, 2**24)
            maps = training.first(fold.split.evaluate, pixels)
            groups = np.unique(training.sample.group(maps), return_inverse=True)[1]
            parts = list(training.over(maps, trial))
            sums = np.concatenate([sums for sums, _ in parts])
            injected.append(np.stack([np.bincount(groups, column) for column in sums.T], axis=1))
            cleaned.append(Moments.joined([moments for _, moments in parts]).grouped(groups))
    sums, moments = np.concatenate(injected), Moments.joined(cleaned)
    if sums[:, 0].sum() < _FEWEST:
        return None
    # The best linear filter of each field, ring by ring: the map's, and then each cleaned map's.
    variances = np.diagonal(moments.gram[:, 0], axis1=-2, axis2=-1)
    both = np.stack([moments.response[:, 0], variances], axis=1)
    habits = [_jackknife(both[..., [0, 1 + i]], _habit) for i in range(len(_THRESHOLDS))]
    threshold, habit = max(zip(_THRESHOLDS, habits, strict=True), key=lambda pair: pair[1].value)
    return Uses(
        stack_limit=_jackknife(sums, _stack_limit),
        one_source=_jackknife(sums, _one_source),
        habit=habit,
        habit_threshold=threshold,
    )


class _Trial:
    """One fold's measurements for one template, on a batch of maps."""

    def __init__(self, fold: Fold, template: int) -> None:
        self._training, self._score = fold.training, fold.score(template)
        self._grid = grid = fold.fields.grid
        source, point = fold.sources.modes[template], fold.training.sample.source(COMPACT)
        self._meter = MomentMeter(grid, source[None])
        # Filters that keep white noise at unit variance. A unit pixel through one is a 1σ source.
        self._source, self._point = (
            (x * np.sqrt(grid.size / grid.total(power(x)).sum())).astype(np.complex64)
            for x in (source, point)
        )
        self._gaps = _spacing(grid, self._source)
        self._squares = grid.forward(np.square(grid.inverse(self._source))) / np.sqrt(grid.size)

    def __call__(self, indices: Integers) -> tuple[Floats, Moments]:
        batch = self._training.sample.batch(indices)
        return self._inject(batch, indices), self._clean(batch, indices)

    def _filtered(self, modes: Complexes, shape: Complexes) -> Floats:
        return self._grid.inverse((modes * shape.conj()).sum(axis=-3))

    def _placed(self, amplitudes: Floats, shape: Complexes) -> Complexes:
        return self._grid.forward(amplitudes.astype(np.float32))[..., None, :, :] * shape

    def _inject(self, batch: Batch, indices: Integers) -> Floats:
        """Each map's sums over its lattice: 1, y, δ, y², yδ, δ², and the responses."""
        grid, source = self._grid, self._source
        lattice: Booleans = np.zeros((len(indices), *grid.shape), bool)
        rows, columns = (
            (np.arange(side // gap) * gap + (side % gap + gap) // 2) % side
            for side, gap in zip(grid.shape, self._gaps, strict=True)
        )
        lattice[:, rows[:, None], columns] = True
        lattice &= True if batch.scored is None else batch.scored
        linear = self._filtered(batch.modes, source)
        if batch.weights is not None:
            depth = self._filtered(grid.forward(batch.weights), self._squares)
            linear = self._filtered(weighted(grid, batch.modes, batch.weights), source)
            linear /= np.maximum(depth, 1e-6)

        def read(amplitudes: Floats) -> Floats:
            modes = batch.modes + self._placed(lattice * amplitudes, source)
            return np.asarray(self._filtered(self._score(modes, batch.weights), source)[lattice])

        slopes = np.stack([read(-linear - shift) for shift in SHIFTS], axis=-1)
        y, step = linear[lattice], likelihood_mean(slopes)
        terms = [np.ones(len(y)), y, step, y * y, y * step, step * step, *map(read, _AMPLITUDES)]
        owners = np.nonzero(lattice)[0]
        return np.stack([np.bincount(owners, term, len(indices)) for term in terms], axis=1)

    def _clean(self, batch: Batch, indices: Integers) -> Moments:
        """The moments of the map, and of the map less its point sources over each threshold."""
        modes, probe = jet = self._training.jet(batch.modes, "habit", indices[0])
        # Subtracting a source is a jump, so the step is long.
        points = np.array([modes, modes + _STEP * probe, modes - _STEP * probe])
        fields = [jet]
        for threshold in _THRESHOLDS:
            left = points.copy()
            for _ in range(2):
                found = self._filtered(left, self._point)
                peaks = (found > threshold) & (found == ndimage.maximum_filter(found, (1, 1, 3, 3)))
                left -= self._placed(found * peaks, self._point)
            fields.append(np.array([left[0], (left[1] - left[2]) / (2 * _STEP)]))
        return self._meter(batch, np.stack(fields, axis=2))


def _spacing(grid: Grid, source: Complexes) -> tuple[int, int]:
    """The lattice's steps: twice the distance within which 98% of the source's power lies."""
    image = np.square(grid.inverse(source)).sum(axis=0)
    steps = []
    for axis, side in enumerate(grid.shape):
        distance = np.abs(grid.offsets[axis]).ravel().astype(int)
        within = np.cumsum(np.bincount(distance, image.sum(axis=1 - axis))) / image.sum()
        steps.append(min(side, max(12, 2 * int(np.searchsorted(within, 0.98)) + 4)))
    return steps[0], steps[1]


def _jackknife(groups: Floats, statistic: Callable[[Floats], float]) -> Estimate:
    """A statistic of sums over independent groups, which are first joined into at most 64."""
    blocks = np.array([part.sum(axis=0) for part in np.array_split(groups, min(64, len(groups)))])
    total = blocks.sum(axis=0)
    error = jackknife_error(np.array([statistic(total - block) for block in blocks]))
    return Estimate(value=statistic(total), error=float(error))


def _one_source(sums: Floats) -> float:
    """The filter's variance over what is left of it after the score's correction."""
    y, step, yy, cross, own = sums[1:6] / sums[0]
    yy, cross, own = yy - y * y, cross - y * step, own - step * step
    return float(yy / (yy - min(cross, 0) ** 2 / max(own, 1e-12)))


def _stack_limit(sums: Floats) -> float:
    """The amplitude at which the score's mean response stops being proportional to it."""
    below, blank, *above = sums[6:]
    amplitudes = _AMPLITUDES[2:]
    slope = (above[0] - below) / (2 * amplitudes[0])
    departure = np.maximum.accumulate(np.abs((np.array(above) - blank) / (slope * amplitudes) - 1))
    return float(np.interp(_PROPORTIONAL, np.r_[0, departure], np.r_[0, amplitudes]))


def _habit(sums: Floats) -> float:
    plain, cleaned = (np.square(sums[0]) / np.maximum(sums[1], 1e-30)).sum(axis=0)
    return float(cleaned / plain)
