"""An observation in words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from pyverify.core.summary import Summary, Table
from pyverify.core.types import Floats
from pyverify.observability.observation import Coefficient, Observation

_MOST_RANGES = 40
_MOST_STEPS = 250
_MOST_COMBINATIONS = 6


def summarise(
    result: Observation, source: str, noise: str, calibration_noise: float | None
) -> Summary:
    """What was understood, what is not measured, and what to do about it."""
    coefficients = result.coefficients
    steps = _span(c.step for c in coefficients if c.cause != "masked")
    frames = f", {_counted(result.frames, 'frame')}" if result.kind == "intensity" else ""
    counts = Counter(c.status for c in coefficients)
    parts: list[Table | str] = [
        f"{result.measurements} measurements ({result.sensors_in_use} in use) × "
        f"{len(coefficients)} coefficients, {result.kind}{frames}. "
        f"Noise {noise}, step {steps}, threshold {result.threshold:g}.",
        ", ".join(f"{count} {name}" for name, count in counts.most_common()) + ".",
    ]
    if counts["measured"] < len(coefficients):
        parts.append(_not_measured(coefficients))
    parts += _smallest_steps(coefficients)
    parts += _ambiguities(result)
    if counts["measured"] + counts["masked"] < len(coefficients):
        parts.append("Do not act on estimates of coefficients that are not measured.")
    elif result.unseen_combinations:
        parts.append("Every coefficient in use is measured. Filter out the unseen combinations.")
    else:
        parts.append("Every coefficient in use is measured.")
    return Summary(f"What {source} measures", parts, _notes(result, calibration_noise))


def _not_measured(coefficients: Sequence[Coefficient]) -> Table:
    groups = defaultdict(list)
    for c in coefficients:
        if c.cause is not None:
            groups[c.type, c.cause].append(c)
    rows = [
        (*key, str(len(group)), _span(c.response for c in group), _ranges(c.index for c in group))
        for key, group in groups.items()
    ]
    return Table(("type", "cause", "count", "response", "coefficients"), rows)


def _smallest_steps(coefficients: Sequence[Coefficient]) -> list[Table | str]:
    """Every step, five to a row, or their range where they would fill pages."""
    steps = [c.smallest_step for c in coefficients]
    finite = [step for step in steps if step is not None]
    if not finite:
        return ["No step of any size can be detected."]
    sentence = f"Smallest detectable step, moving one coefficient alone: {_span(finite)}."
    if len(steps) > _MOST_STEPS:
        return [f"{sentence} --json lists each one."]
    cells = ["none" if step is None else f"{step:.2g}" for step in steps]
    across = min(len(cells), 5)
    cells += [""] * (-len(cells) % across)
    rows = [(str(j), *cells[j : j + across]) for j in range(0, len(cells), across)]
    return [sentence, Table(("index", *(f"+{k}" for k in range(across))), rows)]


def _ambiguities(result: Observation) -> list[str]:
    lines = [f"Unseen combinations: {result.unseen_combinations or 'none'}."]
    for k, vector in enumerate(result.unseen_vectors[:_MOST_COMBINATIONS], 1):
        lines.append(f"  {k}: {_describe(np.array(vector))}")
    if result.unseen_combinations > _MOST_COMBINATIONS:
        lines.append(f"  --json has the vectors of {len(result.unseen_vectors)}.")
    if result.sign_groups:
        groups = _counted(len(result.sign_groups), "linked group")
        lines.append(f"Intensities do not show the overall sign, in {groups} of coefficients.")
    return lines


def _describe(vector: Floats) -> str:
    large = np.flatnonzero(abs(vector) > 0.05 * abs(vector).max())
    if large.size <= 6:
        return " ".join(f"{vector[j]:+.2f} x[{j}]" for j in large)
    if vector[large].min() > 0.9 * vector[large].max():
        return f"piston: the same change in {large.size} coefficients"
    rising = (vector[large] > 0).sum()
    return f"{rising} coefficients up and {large.size - rising} down"


def _notes(result: Observation, calibration_noise: float | None) -> list[str]:
    notes = []
    if calibration_noise is None:
        notes.append(
            "The operator is taken as exact. If it was calibrated, give --calibration-noise: "
            "without it, the noise in a dead column counts as response."
        )
    if result.measurements < len(result.coefficients):
        notes.append("There are fewer measurements than coefficients. Is --transpose needed?")
    if result.frames > 1:
        notes.append("Each coefficient is shown in its worst frame. --json counts its good frames.")
    return notes


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _span(values: Iterable[float]) -> str:
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(f"{value:.3g}" for value in (ordered[0], ordered[-1])))


def _ranges(indices: Iterable[int]) -> str:
    """Rising whole numbers, written as in `0–3, 9, 23, 24`."""
    pieces = []
    for _, group in groupby(enumerate(indices), key=lambda pair: pair[1] - pair[0]):
        run = [str(index) for _, index in group]
        pieces += run if len(run) < 3 else [f"{run[0]}–{run[-1]}"]
    return ", ".join(pieces[:_MOST_RANGES]) + (", … (see --json)" if pieces[_MOST_RANGES:] else "")
