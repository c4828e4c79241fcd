"""The verdicts on one instrument, as a record and in words."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Literal

import numpy as np

from pyverify.core.record import Record, Value
from pyverify.core.summary import Summary, Table
from pyverify.core.types import Booleans, Floats
from pyverify.observability.calibration import WEAK, Origin
from pyverify.observability.instrument import Provenance
from pyverify.observability.observer import Observer
from pyverify.observability.unseen import MOST_LISTED

_WORST_FIRST = [
    Provenance.NO_SIGNAL,
    Provenance.CONFOUNDED,
    Provenance.UNVERIFIED,
    Provenance.MEASURED,
]
_VALUES_AT_ONCE = 8_000_000
_MOST_RANGES = 40
_CALIBRATION = {
    "stated": "The calibration noise was given: {:.2g} for a typical entry of the operator.",
    "repeats": "The calibration noise, from the scatter of the repeats, is {:.2g} for a typical "
    "entry of their mean.",
    "estimated": "The calibration noise, estimated for each sensor from the operator's background, "
    "is {:.2g} for a typical entry.",
    "exact": "The operator is taken as exact, with no calibration noise.",
    "unknown": "The calibration noise cannot be told from this operator, so it is taken as exact. "
    "If it was measured, a dead coefficient may pass as measured: give two or more calibrations, "
    "or --calibration-noise.",
}
_MOST_COMBINATIONS = 6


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
        error: The scatter that noise gives it in one frame of the reconstructor. It is None unless
            the coefficient is measured and the instrument is linear.
        total_error: What one frame leaves unknown of it if every coefficient varies by one step.
            This includes what is unseen. It is None for intensities.
        strength: The size of its poke over that of its neighbours', or None if it has none.
    """

    index: int
    type: str
    cause: str | None
    response: float
    step: float
    smallest_step: float | None
    frames_measured: int
    error: float | None = None
    total_error: float | None = None
    strength: float | None = None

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
        calibration: Where the calibration noise came from: `stated`, `repeats`, `estimated`, or
            `exact` if there is none. It is `unknown` if the operator does not show it.
        calibration_noise: The median noise of an entry of the operator, if that is known.
        weak: The coefficients that respond, but with under 60% of their neighbours' strength.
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
    calibration: Origin = "unknown"
    calibration_noise: float | None = None
    weak: tuple[int, ...] = ()


def record_observation(observer: Observer, frames: Floats, used: Booleans) -> Observation:
    """Type a stack (frame, sensor). `used` marks the coefficients that no mask left out.

    The observer is first refreshed without the sensors that no frame has.
    """
    instrument = observer.instrument
    sensors, count = observer.shape
    observer.refresh(np.where(np.isfinite(frames).any(axis=0), 0, np.nan))
    tally = np.zeros((len(Provenance), count), dtype=int)
    if instrument.intensity:
        for frame in frames:
            tally[observer.classify(frame), np.arange(count)] += 1
        response, smallest = _worst_responses(observer, frames)
        errors = total_errors = np.full(count, np.nan)
    else:
        tally[observer.types, np.arange(count)] = 1
        response, smallest = observer.responses(), observer.smallest_steps()
        errors, total_errors = observer.errors(), observer.total_errors()
    worst = (tally[_WORST_FIRST] > 0).argmax(axis=0)
    strengths, factors = observer.strengths(), observer.calibration.factors
    coefficients = (
        Coefficient(
            index=j,
            type=_WORST_FIRST[worst[j]].label,
            cause=_cause(_WORST_FIRST[worst[j]], response[j], smallest[j]) if used[j] else "masked",
            response=response[j],
            step=instrument.step[j],
            smallest_step=finite(smallest[j]),
            error=finite(errors[j]),
            total_error=finite(total_errors[j]),
            strength=finite(strengths[j]),
            frames_measured=tally[Provenance.MEASURED, j],
        )
        for j in range(count)
    )
    return Observation(
        kind="intensity" if instrument.intensity else "linear",
        measurements=sensors,
        sensors_in_use=observer.sensors_in_use.sum(),
        frames=len(frames),
        threshold=instrument.threshold,
        coefficients=tuple(coefficients),
        unseen_combinations=observer.unseen.count,
        unseen_vectors=observer.unseen.vectors[:MOST_LISTED].tolist(),
        sign_groups=tuple(tuple(group.tolist()) for group in observer.sign_groups),
        calibration=observer.calibration.origin,
        calibration_noise=None
        if factors is None or not instrument.lit.any()
        else np.median(factors[0][instrument.lit]) * np.median(factors[1][used]),
        weak=np.flatnonzero((strengths < WEAK) & (worst > 0)).tolist(),
    )


def finite(value: float) -> float | None:
    """The value, or None where JSON has no number for it."""
    return float(value) if math.isfinite(value) else None


def _worst_responses(observer: Observer, frames: Floats) -> tuple[Floats, Floats]:
    """Each coefficient's least response over the frames, and the largest step that it needs."""
    count = observer.shape[1]
    response, smallest = np.full(count, np.inf), np.zeros(count)
    batch = max(_VALUES_AT_ONCE // max(observer.shape), 1)
    for start in range(0, len(frames), batch):
        stack = frames[start : start + batch]
        response = np.minimum(response, observer.responses(stack).min(axis=0))
        smallest = np.maximum(smallest, observer.smallest_steps(stack).max(axis=0))
    return response, smallest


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


def summarise(result: Observation, source: str, noise: str) -> Summary:
    """The answer, then what is not measured and why, then what was assumed."""
    coefficients = result.coefficients
    counts = Counter(c.status for c in coefficients)
    in_use = len(coefficients) - counts["masked"]
    answer = f"{counts['measured']} of the {counted(in_use, 'coefficient')} in use are measured."
    if counts["measured"] < in_use:
        answer += " Do not act on estimates of the others."
    parts: list[Table | str] = [answer]
    if counts["measured"] < len(coefficients):
        parts.append(_not_measured(coefficients))
    if counts["confounded"] > counts["measured"]:
        seen = counts["confounded"] + counts["measured"] - result.unseen_combinations
        parts.append(
            f"Single coefficients are not told apart, but up to {counted(seen, 'combination')} of "
            "them can be seen. Use --modes to type a smoother basis, or -o for a reconstructor."
        )
    parts.append(_CALIBRATION[result.calibration].format(result.calibration_noise or 0))
    if result.weak:
        parts.append(
            f"Weak, with under {WEAK:.0%} of the response of their neighbours: "
            f"{ranges(result.weak)}. They are failing, or lie at the edge of the light."
        )
    parts += _precision(coefficients) + _ambiguities(result)
    steps = _span(c.step for c in coefficients if c.cause != "masked")
    frames = f", {counted(result.frames, 'frame')}" if result.kind == "intensity" else ""
    parts.append(
        f"Read as {result.measurements} measurements ({result.sensors_in_use} in use) × "
        f"{len(coefficients)} coefficients, {result.kind}{frames}. "
        f"Noise {noise}, step {steps}, threshold {result.threshold:g}."
    )
    return Summary(f"What {source} measures", parts, _notes(result))


def _not_measured(coefficients: Sequence[Coefficient]) -> Table:
    groups = defaultdict(list)
    for c in coefficients:
        if c.cause is not None:
            groups[c.type, c.cause].append(c)
    rows = [
        (*key, str(len(group)), _span(c.response for c in group), ranges(c.index for c in group))
        for key, group in groups.items()
    ]
    return Table(("type", "cause", "count", "response / noise", "coefficients"), rows)


def _precision(coefficients: Sequence[Coefficient]) -> list[str]:
    steps = [c.smallest_step for c in coefficients if c.smallest_step is not None]
    if not steps:
        return ["No step of any size can be detected."]
    lines = [f"The smallest step that shows, moving one coefficient alone, is {_span(steps)}."]
    if errors := [c.error for c in coefficients if c.error is not None]:
        lines.append(
            f"With all fitted together, noise gives a measured coefficient an error of "
            f"{_span(errors)} in one frame. --json lists each one."
        )
    return lines


def _ambiguities(result: Observation) -> list[str]:
    lines = ["Every combination of the coefficients that respond is seen."]
    if result.unseen_combinations:
        lines = [
            f"Unseen: {counted(result.unseen_combinations, 'combination')} of coefficients that "
            "each respond, but cancel together."
        ]
    for k, vector in enumerate(result.unseen_vectors[:_MOST_COMBINATIONS], 1):
        lines.append(f"  {k}: {_describe(np.array(vector))}")
    if result.unseen_combinations > _MOST_COMBINATIONS:
        lines.append(f"  --json has the vectors of {len(result.unseen_vectors)}.")
    if result.sign_groups:
        groups = counted(len(result.sign_groups), "linked group")
        lines.append(f"Intensities do not show the overall sign, in {groups} of coefficients.")
    return lines


def _describe(vector: Floats) -> str:
    large = np.flatnonzero(abs(vector) > 0.05 * abs(vector).max())
    if large.size <= 6:
        return " ".join(f"{vector[j]:+.2f} x[{j}]" for j in large)
    if vector[large].min() > 0.9 * vector[large].max():
        return f"piston: the same change in {large.size} coefficients"
    if vector.sum() ** 2 > 0.9 * np.count_nonzero(vector):
        return f"nearly piston: about the same change in {large.size} coefficients"
    if abs(vector).max() > 0.8:
        return f"mostly x[{abs(vector).argmax()}]"
    rising = (vector[large] > 0).sum()
    return f"{rising} coefficients up and {large.size - rising} down"


def _notes(result: Observation) -> list[str]:
    notes = []
    if result.measurements < len(result.coefficients):
        notes.append("There are fewer measurements than coefficients. Is --transpose needed?")
    if result.frames > 1:
        notes.append("Each coefficient is shown in its worst frame. --json counts its good frames.")
    return notes


def counted(count: int, noun: str) -> str:
    """The number with its noun, which is plural unless the number is 1."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _span(values: Iterable[float]) -> str:
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(f"{value:.3g}" for value in (ordered[0], ordered[-1])))


def ranges(indices: Iterable[int]) -> str:
    """Rising whole numbers, written as in `0–3, 9, 23, 24`."""
    pieces = []
    for _, group in groupby(enumerate(indices), key=lambda pair: pair[1] - pair[0]):
        run = [str(index) for _, index in group]
        pieces += run if len(run) < 3 else [f"{run[0]}–{run[-1]}"]
    return ", ".join(pieces[:_MOST_RANGES]) + (", … (see --json)" if pieces[_MOST_RANGES:] else "")
