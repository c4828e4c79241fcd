"""The health of a loop, as a record and in words."""

from collections import Counter, defaultdict
from typing import Literal

from pyverify.core.estimate import Estimate
from pyverify.core.record import Record, Value
from pyverify.core.summary import Summary, Table
from pyverify.observability.observation import counted, ranges

_MOST_ROWS = 40


class ActuatorHealth(Value):
    """One actuator.

    Attributes:
        index: Its column in the operator, from 0.
        state: `dead` under a quarter of its gain, and `weak` under three quarters. It is `healthy`
            if it has no known fault and clearly has over half its gain, and otherwise `unknown`.
        gain: Its response since its last change, over that of the healthy actuators, or None.
        since: The frame at which its fault began, or None if it has none.
    """

    index: int
    state: Literal["healthy", "weak", "dead", "unknown"]
    gain: Estimate | None
    since: int | None


class SensorFault(Value):
    """A sensor that is out of use.

    Attributes:
        index: Its row in the operator, from 0.
        state: `frozen` if it repeats one value, and otherwise `lost`.
        cause: `no value`, `dark`, `noisy` or `frozen`.
        since: The frame at which that began.
    """

    index: int
    state: Literal["lost", "frozen"]
    cause: str
    since: int


class Alarm(Value):
    """A change, as it was named at the time.

    Attributes:
        frame: The frame in which it was named.
        part: `actuator` or `sensor`.
        state: The new state, which is `healthy` for a recovery.
        indices: The actuators or sensors.
    """

    frame: int
    part: Literal["actuator", "sensor"]
    state: str
    indices: tuple[int, ...]


class LoopHealth(Record):
    """What the telemetry of a loop shows.

    Attributes:
        frames: How many frames have passed, the dropped ones included.
        dropped_frames: Those that were missing, blank, or a repeat of the frame before.
        problem: Why the actuators cannot be judged in the latest frames, or None if they can.
        delay: The frames from a command to the slopes that show it, or None if it was not found.
        sign: −1 if the operator times the commands is subtracted from the slopes, and +1 if added.
        dithered: Whether the gains come from a dither.
        optical_gain: The response of the healthy actuators over the operator's. It needs a dither.
        coefficients: Each actuator.
        sensors: The sensors that are out of use.
        alarms: The last 1000 changes, oldest first.
    """

    frames: int
    dropped_frames: int
    problem: str | None
    delay: int | float | None
    sign: int | None
    dithered: bool
    optical_gain: Estimate | None
    coefficients: tuple[ActuatorHealth, ...]
    sensors: tuple[SensorFault, ...]
    alarms: tuple[Alarm, ...]


def summarise_health(result: LoopHealth, source: str) -> Summary:
    """The faults first, then what was found about the loop."""
    counts = Counter(c.state for c in result.coefficients)
    states = ", ".join(
        f"{counts[state]} {state}"
        for state in ("dead", "weak", "healthy", "unknown")
        if counts[state]
    )
    sensors = counted(len(result.sensors), "sensor") if result.sensors else "no sensor"
    parts: list[Table | str] = [
        f"Of {counted(len(result.coefficients), 'actuator')}: {states}. Out of use: {sensors}."
    ]
    if result.problem is not None:
        when = "The" if result.delay is None else "In the last frames the"
        when += " other actuators" if counts["dead"] + counts["weak"] else " actuators"
        parts.append(f"{when} could not be judged: {result.problem}.")
    faults = [c for c in result.coefficients if c.since is not None]
    if faults:
        rows = [(str(c.index), c.state, str(c.gain), str(c.since)) for c in faults[:_MOST_ROWS]]
        parts.append(Table(("actuator", "state", "gain", "since frame"), rows))
    groups = defaultdict(list)
    for sensor in result.sensors:
        groups[sensor.since, sensor.cause].append(sensor.index)
    if groups:
        lines = [
            (ranges(group), cause, str(since)) for (since, cause), group in sorted(groups.items())
        ]
        parts.append(Table(("sensors", "cause", "since frame"), lines[:_MOST_ROWS]))
    if max(len(faults), len(groups)) > _MOST_ROWS:
        parts.append("--json lists the rest.")
    if 0 < counts["unknown"] < len(result.coefficients):
        unknown = ranges(c.index for c in result.coefficients if c.state == "unknown")
        parts.append(f"Too little seen or moved to be judged: {unknown}.")
    if result.alarms and not faults and not groups:
        parts.append(f"{counted(len(result.alarms), 'change')} came and went. --json lists them.")
    parts.append(_found(result))
    return Summary(f"The loop in {source}", parts, _notes(result))


def _found(result: LoopHealth) -> str:
    text = f"{counted(result.frames, 'frame')}, of which {result.dropped_frames} dropped."
    if result.delay is not None:
        effect = "subtracted from" if result.sign == -1 else "added to"
        text += f" The mirror's response is {effect} the slopes, with a delay of {result.delay:g}."
    if result.optical_gain is not None:
        text += f" A healthy actuator gives {result.optical_gain} times the operator's response."
    return text


def _notes(result: LoopHealth) -> list[str]:
    notes = []
    if result.delay is not None and not result.dithered:
        notes.append(
            "There is no dither, so the gains assume that all actuators see alike weather. A weak "
            "actuator may be missed, and the delay may be off by half a frame."
        )
    if result.optical_gain is not None and not 0.5 < result.optical_gain.value < 2:
        notes.append(
            "The response is far from the operator's. Check the units of the commands, and the "
            "optical gain. The gains of the actuators are relative to each other, and still hold."
        )
    return notes
