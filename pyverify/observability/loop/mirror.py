"""How the commands reach the slopes: the delay, the sign and the gain that all actuators share.

For a few dozen *probe* actuators, x is the slopes seen through the actuator's column of A, and y is
A times the commands, seen the same way. All that follows uses their covariances at each lag.

With a dither d, the turbulence drops out of ⟨x d⟩ and ⟨y d⟩, and the first is the second delayed.

Without one, the controller gives the sign, since it must oppose the slopes. The delay is the one at
which x less the delayed y has the spectrum of an open loop: white noise plus falling power laws.
Any other delay leaves ripples in it. Too short a delay leaves few, so a tie goes to the longer.
"""

from collections import deque
from dataclasses import dataclass, replace
from statistics import median_high

import numpy as np
from scipy import sparse

from pyverify.core.types import Booleans, Floats
from pyverify.observability.inputs import Matrix, is_sparse
from pyverify.observability.instrument import densified

MAX_DELAY = 10
LEARNING_FRAMES = 256
FEWEST_PEERS = 8
_PROBES = 64
_NEIGHBOURS = 9
_LAGS = np.arange(-64, 65)
_MOST_ROUNDS = 32
_CLEAR = 8
_FREQUENCIES = np.arange(1, 33) * np.pi / 32
_POWERS = np.array([0, 1, 4 / 3, 2, 3, 4])
_LEAST_COHERENCE = 0.6
_WORST_MISFIT, _TIE = 0.3, 1.2
_DELAYS_KEPT = 15

_NO_FRAMES = "most frames are missing, repeat the frame before, or have commands that are NaN"
_STILL = "the commands do not change, so the loop is open"
_NOT_ADDED = "the commands do not contain the dither. They must include it, in the same frame"
_NOT_WHITE = (
    "the dither is correlated from frame to frame. Draw it anew in each frame, or leave it out of "
    "the input to have the loop judged without it"
)
_NO_ECHO = (
    f"the dither does not show in the slopes within {MAX_DELAY} frames. The loop is open, the "
    "operator is not this instrument's, the streams are out of step, or the dither is too small"
)
_WRONG_PATTERN = (
    "the slopes do not answer the dither as the operator says. It is the wrong operator or is "
    "misregistered, or the dither is not independent between actuators"
)
_NOT_FOLLOWING = (
    "the commands do not follow the slopes through this operator. It is the wrong operator, the "
    "loop is open, or the streams are out of step"
)
UNCERTAIN = (
    "without a dither, these frames do not show the delay, nor whether the loop is open or closed. "
    "Add a dither, or state the delay if the loop is closed"
)
_NO_PEERS = f"without a dither, at least {FEWEST_PEERS} actuators are needed to compare"


@dataclass(frozen=True)
class MirrorResponse:
    """Slopes gain `gain` × A × the commands of `delay` frames before.

    Attributes:
        delay: In frames. A fraction shares the command between two frames.
        gain: Negative if the mirror's response is subtracted. Without a dither it is ±1.
        dithered: Whether it was found from a dither, which then gives each actuator's gain too.
        certain: False if the delay is only a guess, and the loop may even be open. An actuator
            that stands out from the others is then still at fault.
    """

    delay: float
    gain: float
    dithered: bool
    certain: bool = True


class MirrorFinder:
    """Collects frames, and looks for the response after every `LEARNING_FRAMES` of them."""

    def __init__(self, operator: Matrix, usable: Booleans, delay: float | None) -> None:
        able = np.flatnonzero(usable)
        self._delay, self._has_peers = delay, able.size >= FEWEST_PEERS
        probes = able[np.linspace(0, able.size - 1, min(able.size, _PROBES)).astype(int)]
        columns = densified(operator[:, probes]).astype(float)
        sizes = np.linalg.norm(columns, axis=0)
        views = (columns / sizes).T
        overlaps = np.asarray(views @ operator)
        strength = abs(overlaps)
        strength[np.arange(probes.size), probes] = np.inf
        self._near = np.argsort(-strength, axis=1)[:, :_NEIGHBOURS]
        self._pattern = np.take_along_axis(overlaps, self._near, axis=1)
        store = sparse.csr_array if is_sparse(operator) else np.asarray
        self._views, self._overlaps = store(views), store(overlaps)
        self._series = np.zeros((2, LEARNING_FRAMES, probes.size))
        self._dither = np.zeros((LEARNING_FRAMES, *self._near.shape))
        self.problem = f"fewer than {LEARNING_FRAMES} frames have been seen"
        self._delays: deque[float] = deque(maxlen=_DELAYS_KEPT)
        self.restart()

    @property
    def between_rounds(self) -> bool:
        """Whether the last frame ended a round of `LEARNING_FRAMES`."""
        return self._filled == 0

    def restart(self) -> None:
        """Forget every frame."""
        self._filled = self._rounds = 0
        self._sums = np.zeros((2, 6, _LAGS.size))
        self._echoes = np.zeros((MAX_DELAY + 2, *self._near.shape))

    def add(self, slopes: Floats | None, commands: Floats, dither: Floats) -> MirrorResponse | None:
        """Take one frame, whose `slopes` are None if it was dropped. Returns what is found."""
        row = self._filled
        self._series[0, row] = np.nan if slopes is None else self._views @ slopes
        self._series[1, row] = self._overlaps @ commands
        self._dither[row] = dither[self._near]
        self._filled = (row + 1) % LEARNING_FRAMES
        if self._filled:
            return None
        with np.errstate(all="ignore"):
            found = self._find()
        if isinstance(found, str):
            self.problem = found
        if found != _NO_ECHO or self._rounds == _MOST_ROUNDS:
            self.restart()
        if isinstance(found, str):
            return None
        if found.certain and not found.dithered:
            self._delays.append(found.delay)
            return replace(found, delay=median_high(self._delays))
        return found

    def _find(self) -> MirrorResponse | str:
        x, y = np.diff(self._series, axis=1)
        dither = self._dither[1:]
        own = dither[:, :, 0] * self._pattern[:, 0]
        dithered = bool(np.nan_to_num(own).any())
        self._sums += _lagged_sums(x, y, own, tapered=not dithered)
        self._rounds += 1
        products, pairs = self._sums
        if pairs[:, _LAGS == 0].min() < 0.05 * LEARNING_FRAMES * x.shape[1]:
            return _NO_FRAMES
        xx, yy, xy, xd, yd, dd = products / np.maximum(pairs, 1)
        if not yy.any():
            return _STILL
        if not dithered:
            return _without_dither(xx, yy, xy, self._delay) if self._has_peers else _NO_PEERS
        x, dither = np.nan_to_num(x), np.nan_to_num(dither)
        for lag, echo in enumerate(self._echoes):
            echo += np.einsum("tj,tjk->jk", x[lag:], dither[: len(x) - lag])
        zero = _LAGS.size // 2
        if abs(dd[zero + 1]) > 0.3 * dd[zero]:
            return _NOT_WHITE
        if yd[zero] < 0.5 * dd[zero]:
            return _NOT_ADDED
        noise = np.sqrt(xx[zero] * dd[zero] / pairs[3, zero])
        found = _with_dither(xd, yd, noise, self._delay)
        if found is None:
            return _NO_ECHO
        power = (dither**2).sum(axis=0) * self._rounds
        expected, variance = self._pattern * power, (x**2).mean(axis=0)[:, None] * power
        echo = self._echoes[int(found.delay + 0.5)]
        return found if _matches(echo, expected, variance) else _WRONG_PATTERN


def _lagged_sums(x: Floats, y: Floats, d: Floats, *, tapered: bool) -> Floats:
    """Σ a_t b_(t−lag) over probes for xx, yy, xy, xd, yd and dd, and the weight behind each sum.

    A frame with NaN, or with a glitch of over 30 times the usual size, gets no weight.
    """
    series = np.array([x, y, d])
    size = np.sqrt((series**2).sum(axis=2))
    usual = np.sort(np.nan_to_num(size, posinf=0), axis=1)[:, 9 * len(x) // 10, None]
    valid = size <= 30 * usual
    weight = valid * (np.hanning(len(x) + 2)[1:-1] ** 0.5 if tapered else 1.0)
    weighted = np.where(valid[..., None], series, 0) * weight[..., None]
    first, second, length = [0, 1, 0, 0, 1, 2], [0, 1, 1, 2, 2, 2], LEARNING_FRAMES + _LAGS[-1]
    sums = []
    for values, copies in (weighted, 1), (weight[..., None], x.shape[1]):
        modes = np.fft.rfft(values, length, axis=1)
        cross = np.einsum("ptj,ptj->pt", modes[first], modes[second].conj())
        sums.append(copies * np.fft.irfft(cross, length)[:, _LAGS])
    return np.array(sums)


def _with_dither(
    xd: Floats, yd: Floats, noise: float, delay: float | None
) -> MirrorResponse | None:
    """Fit ⟨x d⟩ with ⟨y d⟩ at one delay, which is whole unless a fraction fits clearly better."""
    lags = _LAGS.size // 2 + np.arange(-1, MAX_DELAY + 3)
    delays = np.arange(10 * MAX_DELAY + 1) / 10 if delay is None else np.array([delay])
    models = np.interp(lags - delays[:, None], np.arange(yd.size), yd)
    sizes = np.linalg.norm(models, axis=1)
    signals = models @ xd[lags] / sizes
    fit = (signals / noise) ** 2
    best = np.argmax(fit + (delays % 1 == 0) * (9 + 0.01 * fit))
    if not fit[best] > _CLEAR**2:
        return None
    return MirrorResponse(float(delays[best]), float(signals[best] / sizes[best]), dithered=True)


def _matches(echo: Floats, expected: Floats, variance: Floats) -> bool:
    """Whether each probe hears its neighbours' dither as the operator says, within the noise."""
    heard = variance > 0
    echo, expected = (values[heard] / np.sqrt(variance[heard]) for values in (echo, expected))
    explained = (echo @ expected) ** 2 / (expected @ expected)
    excess = echo @ echo - explained - echo.size
    return not excess > max(explained / 2, 5 * np.sqrt(2 * echo.size))


def _without_dither(
    xx: Floats, yy: Floats, xy: Floats, delay: float | None
) -> MirrorResponse | str:
    place = abs(_LAGS) / _LAGS[-1]
    parzen = np.where(place < 0.5, 1 - 6 * place**2 * (1 - place), 2 * (1 - place) ** 3)
    transform = np.exp(-1j * np.outer(_FREQUENCIES, _LAGS)) * parzen
    slopes, commands, cross = (transform @ xx).real, (transform @ yy).real, transform @ xy
    if not np.mean((abs(cross) ** 2 / (slopes * commands))[:5]) > _LEAST_COHERENCE:
        return _NOT_FOLLOWING
    # The steps of an integrator's commands are in phase with the slopes at low frequencies.
    sign = -float(np.sign((cross / (1 - np.exp(-1j * _FREQUENCIES)))[:2].real.sum()))
    if delay is not None:
        return MirrorResponse(delay, sign, dithered=False)
    delays = np.arange(4 * MAX_DELAY + 1) / 4
    whole, part = np.divmod(delays[:, None], 1)
    lag = np.exp(-1j * _FREQUENCIES)
    mirror = sign * lag**whole * (1 - part + part * lag)
    spectra = slopes + abs(mirror) ** 2 * commands - 2 * (cross * mirror.conj()).real
    misfits, if_open = np.array([_misfit(spectrum) for spectrum in spectra]), _misfit(slopes)
    tied = delays[misfits <= _TIE * misfits.min()]
    whole_ties = tied[tied % 1 == 0]
    found = float(whole_ties[-1] if whole_ties.size else delays[misfits.argmin()])
    # An open loop looks like a closed one with a short delay, but never like one with a long delay.
    closed = if_open > misfits.min() * (1.5 if found < 2 else 1 / _TIE)
    telling = misfits.min() < min(_WORST_MISFIT, misfits.max() / 2) and found < MAX_DELAY
    return MirrorResponse(found, sign, dithered=False, certain=bool(closed and telling))


def _misfit(spectrum: Floats) -> float:
    """How far, relatively, the spectrum of a difference is from any open loop's."""
    from scipy.optimize import nnls

    spectrum, square = spectrum[4:], (2 * np.sin(_FREQUENCIES[4:] / 2)) ** 2
    if not (spectrum > 0).all():
        return 1.0
    basis = square[:, None] ** (1 - _POWERS) / spectrum[:, None]
    distance = nnls(basis / np.linalg.norm(basis, axis=0), np.ones(spectrum.size))[1]
    return float(distance / np.sqrt(spectrum.size))
