"""Which sensors of a running loop are lost or frozen, decided within a few frames.

Each sensor gathers evidence for four faults. It is out of use from the frame in which any of them
reaches 1, until all are back at 0. The flux and the noise are judged against the sensor's own past
and against the other sensors in the same frame, so that a cloud or worse seeing is no fault.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyverify.core.jit import kernel
from pyverify.core.types import Booleans, Floats

CAUSES = (None, "no value", "dark", "frozen", "noisy")
_NO_VALUE, _DARK, _FROZEN, _NOISY = range(4)
# A larger number is a code for a missing value, and would overflow single precision.
LARGEST = 1e30
_WARM_UP, _MEMORY = 32, 256
_SAMPLE = 64
# Evidence of 1 stands for odds of e²⁸, or about 10¹², against chance.
_LOG_ODDS = 28.0
_DARK_UNDER, _LIT_OVER, _LEAST_EXPECTED = 0.5, 0.6, 0.2
_NOISY_OVER, _GLITCH_OVER = 25.0, 100.0
_UPPER_QUARTILE_OF_CHI2 = 1.32


class _History(NamedTuple):
    """What is remembered of each sensor.

    Attributes:
        last: Its last finite value.
        step: The change that led to it.
        jitter: Its mean squared change between frames, up to a factor that all share.
        repeats: How often it has repeated a value exactly while in use, before and in this run.
        flux: Its flux in the first frames, up to a factor that all share.
        flux_variance: The variance of its flux over the expected one.
        evidence: For each fault, as (sensor, fault).
        onset: The frame in which the evidence began, or −1 if there is none.
        fault: The index of its fault in `CAUSES`.
    """

    last: Floats
    step: Floats
    jitter: Floats
    repeats: Floats
    flux: Floats
    flux_variance: Floats
    evidence: Floats
    onset: Floats
    fault: NDArray[np.uint8]


class SensorHealth:
    """The state of each sensor that is `used`."""

    def __init__(self, used: Booleans) -> None:
        size = used.size
        self._used = np.flatnonzero(used).astype(np.uint32)
        self._sample = self._used[np.linspace(0, self._used.size - 1, _SAMPLE).astype(int)]
        self._history = _History(
            last=np.full(size, np.nan),
            step=np.zeros(size),
            jitter=np.zeros(size),
            repeats=np.zeros((size, 2)),
            flux=np.zeros(size),
            flux_variance=np.zeros(size),
            evidence=np.zeros((size, 4)),
            onset=np.full(size, -1.0),
            fault=np.zeros(size, dtype=np.uint8),
        )
        self.faults, self.onsets, self.last = (
            self._history.fault,
            self._history.onset,
            self._history.last,
        )
        self._counts = np.zeros(2, dtype=np.int64)
        self._dimness, self._work = np.zeros(size), np.zeros(_SAMPLE)

    def check(self, slopes: Floats, flux: Floats, frame: int) -> int:
        """Write NaN over the slopes that cannot be used. `flux` is empty if there is none.

        Returns how many sensors changed their state, or −1 for a frame that holds nothing new.
        """
        scratch = self._dimness, self._work
        return _check(
            self._history, self._used, self._sample, self._counts, slopes, flux, frame, *scratch
        )

    def weights(self) -> Floats:
        """Each sensor's weight in a fit: about 1 for a typical one, and 0 for one out of use."""
        jitter, weights = self._history.jitter, np.zeros(self.faults.size)
        typical = np.median(jitter[self._sample])
        weights[self._used] = 1
        if typical > 0 and self._counts[0] >= _WARM_UP:
            weights *= typical / np.maximum(jitter, typical / 2)
        return np.asarray(weights * (self.faults == 0))


@kernel
def _quantile(values: Floats, share: float) -> float:
    """Reorders the values."""
    values.sort()
    return float(values[int(share * values.size)])


@kernel
def _weigh_flux(
    history: _History, used: Any, sample: Any, seen: int, flux: Floats, out: Floats, work: Floats
) -> bool:
    """Fill `out` with this frame's evidence that each sensor is dark. False if all of them are."""
    usual, variance = history.flux, history.flux_variance
    for k in range(work.size):
        work[k] = flux[sample[k]] if flux[sample[k]] > 0 else 0.0
    bright = _quantile(work, 0.9)
    if not 0 < bright < LARGEST:
        return False
    if seen == 1:
        usual[:] = bright
    for k in range(work.size):
        work[k] = usual[sample[k]]
    least = _LEAST_EXPECTED * _quantile(work, 0.75)
    found = expected = 0.0
    for i in sample:
        if usual[i] > 0 and 0.1 * bright < flux[i] < LARGEST and history.fault[i] == 0:
            found, expected = found + flux[i], expected + usual[i]
    common = found / expected if found > 0 else bright * _LEAST_EXPECTED / least
    per_common = 1 / common
    dimmed = max(per_common, 1.0)
    for i in used:
        value = flux[i] * per_common if abs(flux[i]) < LARGEST else 0.0
        scale = max(usual[i], least)
        if seen > _MEMORY and value > _LIT_OVER * scale:
            out[i] = -0.1
            continue
        if seen > _WARM_UP and value < _DARK_UNDER * scale:
            surprise = (1 - value / scale) ** 2 / (2 * variance[i] * dimmed + 1e-9)
            out[i] = min(surprise - 2, 10.0) / _LOG_ODDS
        else:
            out[i] = -0.1 if value > _LIT_OVER * scale else 0.0
        if seen <= _MEMORY and history.evidence[i, _DARK] == 0 and out[i] <= 0:
            change = min(value, 5 * max(scale, bright / common)) - usual[i]
            usual[i] += change / seen
            spread = (change / max(usual[i], least)) ** 2 if seen > 1 else 0.0
            variance[i] += (spread - variance[i]) / seen
    return True


@kernel
def _check(
    history: _History,
    used: Any,
    sample: Any,
    counts: Any,
    slopes: Floats,
    flux: Floats,
    frame: int,
    dimness: Floats,
    work: Floats,
) -> int:
    last, jitter, evidence = history.last, history.jitter, history.evidence
    onset, fault, steps = history.onset, history.fault, history.step
    for i in used:
        if abs(slopes[i]) < LARGEST and slopes[i] != last[i]:
            break
    else:
        slopes[:] = np.nan
        return -1
    if flux.size:
        if not _weigh_flux(history, used, sample, counts[1] + 1, flux, dimness, work):
            slopes[:] = np.nan
            return -1
        counts[1] += 1
    counts[0] += 1
    seen, rate = counts[0], 1 / min(counts[0], _MEMORY)
    for k in range(work.size):
        change = (slopes[sample[k]] - last[sample[k]]) ** 2
        work[k] = change if change < LARGEST**2 else 0.0
    least, common, largest = 0.0, 1.0, _GLITCH_OVER * _quantile(work, 0.9) or np.inf
    if seen > _WARM_UP:
        for k in range(work.size):
            work[k] = jitter[sample[k]]
        least = _quantile(work, 0.5) / 4
        if seen % _MEMORY == 0 and least > 0:
            # The shared factor is free, and would drift out of range in a million frames.
            jitter /= 4 * least
            least = 0.25
        for k in range(work.size):
            ratio = (slopes[sample[k]] - last[sample[k]]) ** 2 / max(jitter[sample[k]], least)
            work[k] = ratio if ratio < LARGEST else 1.0
        common = _quantile(work, 0.75) / _UPPER_QUARTILE_OF_CHI2
    usual_repeats = 0.0
    for i in sample:
        usual_repeats += history.repeats[i, 0] / sample.size
    tested = least > 0 and common > 0
    changes, has_flux, per_common = 0, flux.size > 0, 1 / common if common > 0 else 1.0
    for i in used:
        value = slopes[i]
        step = value - last[i]
        change, reverses, steps[i] = step * step * per_common, step * steps[i] < 0, step
        limit = _NOISY_OVER * max(jitter[i], least) if tested else largest
        dim = dimness[i] if has_flux else 0.0
        if onset[i] < 0 and 0 < change < limit and dim <= 0 and abs(value) < LARGEST:
            jitter[i] += (change - jitter[i]) * rate
            last[i] = value
            continue
        finite, own, repeats = abs(value) < LARGEST, evidence[i], history.repeats[i]
        own[_NO_VALUE] += -0.25 if finite else 0.25
        own[_DARK] += dim
        if finite and value == last[i]:
            # Rounded slopes repeat by chance, and in runs, which the root allows for.
            chance = (repeats[0] + usual_repeats + 0.01) / seen if seen > _WARM_UP else 1.0
            chance = np.sqrt(chance) if usual_repeats > 1 else chance
            own[_FROZEN] -= np.log(min(chance, 0.9)) / _LOG_ODDS
            repeats[1] += 1
        elif finite:
            repeats[0] += repeats[1] * (fault[i] == 0)
            own[_FROZEN] = repeats[1] = 0
            # Noise jumps to and fro. Turbulence can be as fast, but keeps its direction.
            own[_NOISY] += 0.201 * reverses if change >= limit else -0.05
        if finite:
            if fault[i] == 0 and change < np.inf:
                jitter[i] += (min(change, limit) - jitter[i]) * rate
            last[i] = value
        was, strongest = fault[i], 0.0
        for kind in range(4):
            own[kind] = min(max(own[kind], 0.0), 1.0)
            strongest = max(strongest, own[kind])
            if own[kind] == 1 and fault[i] == 0:
                fault[i] = kind + 1
        if strongest == 0:
            fault[i], onset[i] = 0, -1
        elif onset[i] < 0:
            onset[i] = frame
        changes += fault[i] != was
        if fault[i] or not finite:
            slopes[i] = np.nan
    return changes
