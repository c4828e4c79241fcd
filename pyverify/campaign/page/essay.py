"""The essay's three experiments in tables."""

from functools import partial
from typing import TYPE_CHECKING

from pyverify.campaign.page import essay_figures as figures
from pyverify.campaign.page.section import Cells, Plot, Row, Section, tabulate
from pyverify.core.summary import Table

if TYPE_CHECKING:
    from pyverify.studies.channel import Channel
    from pyverify.studies.codec import CodecTrial
    from pyverify.studies.drift import DriftDetection


def channel(cells: Cells["Channel"]) -> Section:
    """The four conditions, and whether each claim was seen."""
    conditions: list[Row] = [
        {
            "cell": entry.name,
            "zero modes": "seen" if row.visible else "blind",
            "trained on absence": "yes" if row.trained_on_absence else "no",
            "emitted": row.emitted,
            "typed measured": row.typed_measured,
        }
        for entry, result in cells
        for row in result.conditions
    ]
    claims = [
        (effect.claim, entry.name, "seen" if effect.seen else "NOT seen", effect.evidence)
        for entry, result in cells
        for effect in result.effects
    ]
    order = [claim for claim, *_ in claims]
    claims.sort(key=lambda row: order.index(row[0]))
    shared = {
        entry.name: result.model_dump(include={"least_seen_response", "most_blind_response"})
        | {key: value for key, value in result if key.startswith(("real", "error", "disagree"))}
        for entry, result in cells
    }
    caption = "What is emitted into zero modes, and how error and disagreement compare."
    return Section(
        [tabulate(conditions), Table(("claim", "cell", "", "evidence"), claims)],
        [row | shared[str(row["cell"])] for row in conditions],
        {"channel": Plot(caption, partial(figures.channel, cells))},
        ["The errors are over test states. The cells show how instruments and trainings differ."],
    )


def drift(cells: Cells["DriftDetection"]) -> Section:
    """Each detector's AUC, and the damage that drift does."""
    scores: list[Row] = [{"cell": entry.name, **result.auc} for entry, result in cells]
    facts: list[Row] = [
        {
            "cell": entry.name,
            "calibration noise": result.calibration_noise,
            "column correlation": result.correlation,
            "drifted modes": result.error_drifted,
            "healthy modes": result.error_healthy,
            "ratio": result.error_drifted.over(result.error_healthy),
        }
        for entry, result in cells
    ]
    parts: list[Table | str] = [
        "The AUC of each detector on the same trials, where 0.5 is chance and 1 means that no "
        "pair of modes was misranked. The matched gain is ours, and the column norm is the "
        "essay's. The plain norm is a control: the norm of the operator's column, without the "
        "essay's weighting by the frame.",
        tabulate(scores),
        "The estimator's mean absolute error on drifted and on healthy modes.",
        tabulate(facts),
    ]
    caption = "Each detector's AUC, and the AUC against the correlation of adjacent columns."
    rows = [score | fact for score, fact in zip(scores, facts, strict=True)]
    return Section(parts, rows, {"drift": Plot(caption, partial(figures.drift, cells))})


def codec(cells: Cells["CodecTrial"]) -> Section:
    """A row for each codec, whether it was measured or not."""
    rows: list[Row] = []
    for entry, trial in cells:
        row: Row = {"cell": entry.name, "floor dBFS": getattr(entry.task, "floor_db", None)}
        if found := trial.measured:
            row |= {"bits a second": round(found.bitrate), "empty-band lift dB": found.lift}
            row |= {"visible error dB": found.error, "lift over error": found.ratio}
        rows.append(row | {"status": "measured" if found else "not measured"})
    measured = [(entry, trial.measured) for entry, trial in cells if trial.measured]
    caption = "The source's spectrum and each codec's output. The empty bands are shaded."
    return Section(
        [
            tabulate(rows),
            *(f"{e.name} was not measured: {t.not_measured}." for e, t in cells if not t.measured),
        ],
        rows,
        {"codec": Plot(caption, partial(figures.codec, measured))} if measured else {},
    )
