"""The work of each frame: how much of each actuator's command comes back in the slopes.

Between two frames the commands change by c, once delayed, and the slopes by A g c plus turbulence.
Take away the change that the known gains predict, and project what is left on each column of A.
Adding the actuator's own predicted change back gives its *echo*, q = g c + turbulence.

One filter, fitted to all actuators, then whitens the turbulence in time. For any signal z that the
whitened turbulence does not enter, g = Σ q z / Σ c z. That is the dither if there is one. Otherwise
it is c itself, which the controller made from earlier frames.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from pyverify.core.jit import kernel
from pyverify.core.types import Booleans, Floats
from pyverify.observability.inputs import Matrix, is_sparse
from pyverify.observability.instrument import densified, scaled
from pyverify.observability.kernels import aligned_zeros, run_starts
from pyverify.observability.loop.mirror import MirrorResponse
from pyverify.observability.loop.sensors import LARGEST
from pyverify.observability.vectors import BLOCK, runs_dot

SUMS = 5
_TAPS = 9
_FITTED_ON = 128
_FORGETTING = 0.9
# A value over 6 times its usual size is a glitch. It is left out, and moves the usual size little.
_OUTLIER = 36.0
_NOISE_MEMORY = 31 / 32
_CALIBRATION_KNOWN_TO = 0.3
# An actuator is not judged on less than this share of its column.
_LEAST_SHARE = 0.25
_UNTOUCHED = 0.95


class _Sizes:
    """The mean square of each of some values in the last block of frames, safe from glitches.

    Attributes:
        tally: For each value, the square over which it is a glitch, and its sum and count so far.
        mean: The mean squares, or 0 where they are not yet known.
    """

    def __init__(self, count: int) -> None:
        self.tally, self.mean = np.zeros((3, count)), np.zeros(count)
        self.tally[0] = np.inf

    def roll(self) -> None:
        """End a block. The first may hold a glitch, so a mean is known only from the second."""
        _roll(self.tally, self.mean)


class Echoes:
    """Sums over a block of frames, for each actuator that is `usable`.

    Attributes:
        sums: Σ qz, Σ cz, Σ (qz)², Σ (qz)(cz) and Σ (cz)², as (z, sum, actuator). The first z is
            the dither if there is one, and the second is always c.
        gains: The gains with which the slopes are predicted.
        visible: The actuators of which the sensors now in use see enough.
        doubt: The error that calibration noise gives each gain.
    """

    def __init__(
        self, operator: Matrix, usable: Booleans, calibration: tuple[Floats, Floats] | None
    ) -> None:
        sensors, count = operator.shape
        self._usable = usable
        self._forward, self._backward = _multiplier(operator), _multiplier(operator.T)
        # Calibration noise adds to a column's square, but nothing of it comes back in the slopes.
        squares = (operator * operator).astype(float)
        self._whole = squares.sum(axis=0)
        self._unit, self.doubt = self._whole.max(), np.zeros(count)
        self._squares = self._real_squares = _multiplier(squares.T / self._unit)
        if calibration is not None:
            noise = scaled((operator != 0) * 1.0, calibration[0] ** 2, calibration[1] ** 2)
            variance = (noise * (squares + noise)).sum(axis=0)
            variance += (_CALIBRATION_KNOWN_TO * noise.sum(axis=0)) ** 2
            squares = squares - noise
            self.doubt[usable] = np.sqrt(variance[usable]) / abs(squares.sum(axis=0)[usable])
            self._real_squares = _multiplier(squares.T / self._unit)
        self.sums, self.gains = np.zeros((2, SUMS, count)), np.ones(count)
        self._sent = np.full((2, count), np.nan)
        self._history = np.zeros((_TAPS, 3, count), dtype=np.float32)
        self._white = np.zeros((3, count), dtype=np.float32)
        self._moved, self._heard = np.zeros((2, count), dtype=np.float32)
        self._predicted, self._left = np.zeros((2, sensors), dtype=np.float32)
        self._sensors, self._noise = np.full((2, sensors), np.nan), np.zeros((2, sensors))
        self._turbulence, self._motion = _Sizes(count), _Sizes(count)
        self._roughness = _Sizes(sensors)
        self._filter, self._lagged = np.eye(_TAPS)[0], np.zeros((_TAPS, _TAPS))
        self._frames, self._live = 0, np.zeros(count, dtype=np.float32)
        self.weigh(np.ones(sensors))

    def weigh(self, weights: Floats) -> None:
        """Give the sensors new weights. Lost ones have 0."""
        self._weights = weights.astype(np.float32)
        live, real, power = np.zeros((3, self._usable.size), dtype=np.float32)
        self._real_squares((weights > 0).astype(np.float32), live)
        self._real_squares(self._weights, real)
        self._squares(self._weights, power)
        # The frames in which a sensor was failing, but not yet named, would blame its actuators.
        self.sums[..., live < _UNTOUCHED * self._live] = 0
        self._live = live
        self.visible = self._usable & (live * self._unit > _LEAST_SHARE * self._whole) & (real > 0)
        inverse = self.visible / np.where(self.visible, real.astype(float), 1)
        self._per_power, self._own_share = inverse / self._unit, power * inverse

    def add(self, slopes: Floats, sent: Floats, newest: int, response: MirrorResponse) -> bool:
        """Take one frame. `sent` is a ring (frame, commands or dither, actuator).

        Returns false, and takes nothing, if the commands that the frame shows are not known.
        """
        slot = self._frames % _TAPS
        row = self._history[slot]
        timing = newest, response.delay, response.gain, response.dithered
        if not _move(sent, *timing, self._usable, self.gains, self._sent, row, self._moved):
            return False
        self._frames += 1
        self._forward(self._moved, self._predicted)
        _subtract(
            slopes, self._predicted, self._weights, self._sensors, self._roughness.tally, self._left
        )
        self._backward(self._left, self._heard)
        _store(self._heard, self._per_power, self._moved, self._own_share, row[0])
        _whiten(self._history, slot, self._filter, self._white)
        sizes = self._turbulence.tally, self._turbulence.mean, self._motion.tally, self._motion.mean
        _accumulate(self._white, self.gains, self._per_power, *sizes, self.sums)
        _correlate(self._history, slot, self.gains, self._turbulence.mean, self._lagged)
        return True

    def start_block(self) -> None:
        """Clear the sums, and fit the whitening filter to the last few hundred frames."""
        self.sums[:] = 0
        self._turbulence.roll()
        self._motion.roll()
        lagged = self._lagged
        if lagged[0, 0] > 0:
            ridged = lagged[1:, 1:] + 1e-7 * lagged[0, 0] * np.eye(_TAPS - 1)
            self._filter[1:] = -np.linalg.solve(ridged, lagged[1:, 0])
        lagged *= _FORGETTING

    def precision(self) -> Floats:
        """One over the variance of each actuator's whitened turbulence, or 0 if it is not seen."""
        mean = self._turbulence.mean
        return np.asarray(np.divide(self.visible, mean, out=np.zeros(mean.size), where=mean > 0))

    def tally_noise(self) -> None:
        """Add the frames since the last call to the record of the noise."""
        self._roughness.roll()
        self._noise *= _NOISE_MEMORY
        self._noise[0] += self._roughness.mean
        self._noise[1] += self._roughness.mean > 0

    def noise(self) -> Floats:
        """Each sensor's white noise, from second differences of the open loop's slopes, or 0."""
        total, count = self._noise
        return np.asarray(np.sqrt(total / np.where(count > 0, 6 * count, 1)))


def _multiplier(matrix: Matrix) -> Callable[[Floats, Floats], Any]:
    """A function that writes the matrix times a vector into `out`, in single precision."""
    if not is_sparse(matrix) or matrix.shape[1] < BLOCK:
        return partial(np.dot, densified(matrix).astype(np.float32, copy=False))
    # Neighbouring entries of a row are stored in runs, which need no index each.
    rows = sparse.csr_array(matrix).sorted_indices()
    opens = run_starts(rows.indptr, rows.indices, BLOCK)
    opened = np.concatenate([[0], np.cumsum(opens)])
    firsts, run = np.minimum(rows.indices[opens], matrix.shape[1] - BLOCK), opened[1:] - 1
    values = aligned_zeros(firsts.size, BLOCK)
    values[run, rows.indices - firsts[run]] = rows.data
    return partial(
        _product, values, firsts.astype(np.uint32), opened[rows.indptr].astype(np.uint32)
    )


@kernel
def _product(values: Floats, firsts: Any, starts: Any, vector: Floats, out: Floats) -> None:
    for row in range(out.size):
        out[row] = runs_dot(values, firsts, starts[row], starts[row + 1], vector)


@kernel
def _roll(tally: Floats, mean: Floats) -> None:
    limit, total, count = tally[0], tally[1], tally[2]
    for j in range(mean.size):
        known = (total[j] > 0) & (total[j] < np.inf)
        size = total[j] / max(count[j], 1.0)
        mean[j] = size if known & (limit[j] < np.inf) else 0.0
        limit[j] = _OUTLIER * size if known else np.inf
        total[j] = count[j] = 0


@kernel
def _move(
    sent: Floats,
    newest: int,
    delay: float,
    gain: float,
    dithered: bool,
    usable: Booleans,
    gains: Floats,
    last: Floats,
    row: Floats,
    moved: Floats,
) -> bool:
    """Write the change in the delayed commands and in z to `row`, and its effect to `moved`."""
    whole = int(delay)
    late, early = gain * (1 - delay + whole), gain * (delay - whole)
    later = sent[(newest - whole) % len(sent)]
    earlier = sent[(newest - whole - (early != 0)) % len(sent)]
    unknown = 0
    for j in range(usable.size):
        size = abs(later[0, j]) + abs(earlier[0, j]) + abs(later[1, j]) + abs(earlier[1, j])
        unknown += usable[j] & (not size < LARGEST)
    if unknown:
        return False
    for k in range(2):
        source = k if dithered else 0
        new, old, before, out = later[source], earlier[source], last[k], row[k + 1]
        for j in range(usable.size):
            now = late * new[j] + early * old[j]
            out[j] = now - before[j] if usable[j] & (abs(before[j]) < np.inf) else 0.0
            before[j] = now
    for j in range(usable.size):
        moved[j] = row[1, j] * gains[j]
    return True


@kernel
def _subtract(
    slopes: Floats, predicted: Floats, weights: Floats, sensors: Floats, tally: Floats, left: Floats
) -> None:
    """Write the weighted change in each slope that the commands do not explain.

    A sensor without a value carries its expectation forward, so a gap costs only its own frames.
    """
    expected, previous, limit, total, count = sensors[0], sensors[1], tally[0], tally[1], tally[2]
    for i in range(slopes.size):
        expectation = expected[i] + predicted[i]
        change = slopes[i] - expectation
        known = abs(change) < LARGEST
        left[i] = weights[i] * change if known else 0.0
        expected[i] = slopes[i] if abs(slopes[i]) < LARGEST else expectation
        square = (change - previous[i]) ** 2
        total[i] += min(square, limit[i]) if square < np.inf else 0.0
        count[i] += square < np.inf
        previous[i] = change


@kernel
def _store(heard: Floats, per_power: Floats, moved: Floats, own: Floats, echo: Floats) -> None:
    for j in range(echo.size):
        echo[j] = heard[j] * per_power[j] + moved[j] * own[j]


@kernel
def _whiten(history: Floats, slot: int, taps: Floats, white: Floats) -> None:
    """Filter the echo, the commands and z alike."""
    out = white.reshape(-1)
    out[:] = 0
    for lag in range(_TAPS):
        past, tap = history[(slot - lag) % _TAPS].reshape(-1), np.float32(taps[lag])
        for j in range(out.size):
            out[j] += tap * past[j]


@kernel
def _accumulate(
    white: Floats,
    gains: Floats,
    per_power: Floats,
    turbulence: Floats,
    usual_turbulence: Floats,
    motion: Floats,
    usual_motion: Floats,
    sums: Floats,
) -> None:
    """Add this frame to the sums, but for the actuators in which it is a glitch."""
    echo, push = white[0], white[1]
    for j in range(gains.size):
        q, c = np.float64(echo[j]), np.float64(push[j])
        left, seen = (q - gains[j] * c) ** 2, per_power[j] > 0
        kept = (left <= turbulence[0, j]) & (c * c <= motion[0, j])
        kept &= seen & (usual_turbulence[j] > 0) & (usual_motion[j] > 0)
        turbulence[1, j] += min(left, turbulence[0, j]) if seen else 0.0
        motion[1, j] += min(c * c, motion[0, j])
        turbulence[2, j] += 1
        motion[2, j] += 1
        echo[j], push[j] = (echo[j], push[j]) if kept else (np.float32(0), np.float32(0))
    for k in range(2):
        z, own = white[2 - k], sums[k]
        first, second, third, fourth, fifth = own[0], own[1], own[2], own[3], own[4]
        for j in range(gains.size):
            signal = np.float64(z[j]) if push[j] != 0 else 0.0
            qz, cz = echo[j] * signal, push[j] * signal
            first[j] += qz
            second[j] += cz
            third[j] += qz * qz
            fourth[j] += qz * cz
            fifth[j] += cz * cz


@kernel
def _correlate(history: Floats, slot: int, gains: Floats, sizes: Floats, lagged: Floats) -> None:
    """Add the products of the turbulence at each pair of lags, for some of the actuators."""
    stride = -(-gains.size // _FITTED_ON)
    count = -(-gains.size // stride)
    turbulence = np.zeros((_TAPS, count))
    for k in range(count):
        j, size = k * stride, 0.0
        if sizes[j] > 0:
            for lag in range(_TAPS):
                row = (slot - lag) % _TAPS
                turbulence[lag, k] = history[row, 0, j] - gains[j] * history[row, 1, j]
                size += turbulence[lag, k] ** 2
            # The weight of a glitch falls as it grows.
            scale = 1 / np.sqrt(sizes[j] + size / (_TAPS * _OUTLIER))
            for lag in range(_TAPS):
                turbulence[lag, k] = turbulence[lag, k] * scale if size < np.inf else 0.0
    for a in range(_TAPS):
        for b in range(a + 1):
            total = 0.0
            for k in range(count):
                total += turbulence[a, k] * turbulence[b, k]
            lagged[a, b] += total
            lagged[b, a] = lagged[a, b]
