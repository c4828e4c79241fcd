"""The verdicts on one instrument as a record, over however many frames were given."""

from typing import Literal

import numpy as np

from pyverify.core.record import Record, Value
from pyverify.core.types import Booleans, Floats
from pyverify.observability.observer import Observer
from pyverify.observability.provenance import Provenance
from pyverify.observability.unseen import MOST_LISTED

_WORST_FIRST = [
    Provenance.NO_SIGNAL,
    Provenance.CONFOUNDED,
    Provenance.UNVERIFIED,
    Provenance.MEASURED,
]
_VALUES_AT_ONCE = 8_000_000


class Coefficient(Value):
    """One coefficient, in its worst frame.

    Attributes:
        index: Its column in the operator, from 0.
        type: `measured`, `no-signal`, `confounded` or `unverified`.
        cause: Why it is not measured, or None if it is.
        response: How far its step moves the data, in units of the noise.
        step: The step that was assumed, in the coefficient's units.
        smallest_step: The step that would just reach the threshold, or None if none would.
        frames_measured: In how many frames it is `measured`.
    """

    index: int
    type: str
    cause: str | None
    response: float
    step: float
    smallest_step: float | None
    frames_measured: int

    @property
    def status(self) -> str:
        """The type, or `masked` for a coefficient that is not in use."""
        return "masked" if self.cause == "masked" else self.type


class Observation(Record):
    """What an instrument measures.

    Attributes:
        kind: Whether a frame is Ax or (Ax)².
        measurements: The rows of the operator.
        sensors_in_use: Those that are not masked or blank, and reported in some frame.
        frames: How many frames were typed. A linear instrument needs none, and counts as 1.
        threshold: The least response that counts.
        coefficients: The verdict on each.
        unseen_combinations: How many there are, among the coefficients that respond.
        unseen_vectors: Unit vectors that span them, in the coefficients' units: 64 at most.
        sign_groups: The sets of coefficients whose common sign intensities do not show.
    """

    kind: Literal["linear", "intensity"]
    measurements: int
    sensors_in_use: int
    frames: int
    threshold: float
    coefficients: tuple[Coefficient, ...]
    unseen_combinations: int
    unseen_vectors: tuple[tuple[float, ...], ...]
    sign_groups: tuple[tuple[int, ...], ...]


def record_observation(observer: Observer, frames: Floats, used: Booleans) -> Observation:
    """Type a stack (frame, sensor). `used` marks the coefficients that no mask left out.

    The observer is first refreshed without the sensors that no frame has.
    """
    instrument = observer.instrument
    sensors, count = observer.shape
    reported = np.isfinite(frames).any(axis=0)
    observer.refresh(np.where(reported, 0, np.nan))
    tally = np.zeros((len(Provenance), count), dtype=int)
    for frame in frames:
        tally[observer.classify(frame), np.arange(count)] += 1
    worst = (tally[_WORST_FIRST] > 0).argmax(axis=0)
    response, smallest = np.full(count, np.inf), np.zeros(count)
    batch = max(_VALUES_AT_ONCE // max(sensors, count), 1)
    for start in range(0, len(frames), batch):
        stack = frames[start : start + batch]
        response = np.minimum(response, observer.responses(stack).min(axis=0))
        smallest = np.maximum(smallest, observer.smallest_steps(stack).max(axis=0))
    coefficients = (
        Coefficient(
            index=j,
            type=_WORST_FIRST[worst[j]].label,
            cause=_cause(_WORST_FIRST[worst[j]], response[j], smallest[j]) if used[j] else "masked",
            response=response[j],
            step=instrument.step[j],
            smallest_step=smallest[j] if np.isfinite(smallest[j]) else None,
            frames_measured=tally[Provenance.MEASURED, j],
        )
        for j in range(count)
    )
    return Observation(
        kind="intensity" if instrument.intensity else "linear",
        measurements=sensors,
        sensors_in_use=(reported & instrument.lit).sum(),
        frames=len(frames),
        threshold=instrument.threshold,
        coefficients=tuple(coefficients),
        unseen_combinations=observer.unseen.count,
        unseen_vectors=observer.unseen.vectors[:MOST_LISTED].tolist(),
        sign_groups=tuple(tuple(group.tolist()) for group in observer.sign_groups),
    )


def _cause(provenance: Provenance, response: float, smallest_step: float) -> str | None:
    if provenance is Provenance.NO_SIGNAL:
        if response == 0:
            return "no response"
        return "within calibration noise" if np.isinf(smallest_step) else "under the threshold"
    causes = {
        Provenance.CONFOUNDED: "mimicked by other coefficients",
        Provenance.UNVERIFIED: "relies on sensors that some frames lack",
    }
    return causes.get(provenance)
