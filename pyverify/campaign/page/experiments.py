"""The tables and figures of false advantages, networks and the essay's three experiments."""

from collections import defaultdict
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from pyverify.campaign.page.section import Cells, Plot, Row, Section, tabulate
from pyverify.core.plots import GAIN, add_legend, dots, new_figure, palette_of
from pyverify.core.summary import Table
from pyverify.estimators.certification.result import Certification
from pyverify.studies.channel import ChannelTrial
from pyverify.studies.codec import CodecTrial, Invention
from pyverify.studies.drift import DriftDetection
from pyverify.studies.false_advantages import FalseAdvantage

_AXIS_END = 100
_MOST_NOISES = 6
_MOST_CODECS = 8


def false_advantages(cells: Cells[FalseAdvantage]) -> Section:
    """The careless value beside the right one."""
    rows: list[Row] = [
        {
            "cell": entry.name,
            "template": result.right.cells[0].template,
            "careless gain": result.careless,
            "default handling": result.right.cells[0].lower,
            "its combined rung": result.right.cells[0].rungs.get("combined"),
            "mistake": result.mistake,
        }
        for entry, result in cells
    ]
    notes = [f"{e.name}: {note}" for e, result in cells for note in result.right.cells[0].notes]
    plot = Plot("The gain that each analysis finds. The truth is 1.", partial(_contrast, cells))
    remark = "A gain of many powers of ten is unbounded: only rounding error keeps it finite."
    return Section([tabulate(rows), remark], rows, {"false-advantages": plot}, notes)


def _contrast(cells: Cells[FalseAdvantage]) -> Figure:
    figure = new_figure(height=1.3 + 0.4 * len(cells))
    axes, palette = figure.subplots(), {"careless": "C3", "default handling": "C0"}
    careless = {entry.name: result.careless for entry, result in cells}
    right = {entry.name: result.right.cells[0].lower for entry, result in cells}
    dots(axes, [careless, right], list(palette.values()))
    end = 1.3 * max([1.5, *(gain.value for gain in careless.values() if gain.value < _AXIS_END)])
    for row, gain in enumerate(careless.values()):
        if gain.value > end:
            axes.text(end, row - 0.15, f"{gain.value:.0e} → ", ha="right", va="center", color="C3")
    axes.axvline(1, color="0.5", linewidth=1)
    axes.set(xlabel=GAIN, xlim=(0.9, end))
    add_legend(figure, palette)
    return figure


def networks(cells: Cells[Certification]) -> Section:
    """The verdict on each estimator."""
    rows: list[Row] = [
        {
            "cell": entry.name,
            "template": result.template,
            "verdict": result.verdict,
            "advantage": result.advantage,
            "raw variance ratio": result.variance_ratio,
            "upper bound": result.upper,
            "certified from": result.band and result.band[0],
            "certified to": result.band and result.band[1],
        }
        for entry, result in cells
    ]
    remark = (
        "The advantage allows for the estimator's slope, and the raw ratio V/V_MF does not. "
        "Without a certified range of amplitudes, the advantage supports no claim."
    )
    caption = "Each estimator's bias and advantage against the amplitude. Shading is one error."
    notes = [f"{entry.name}: {note}" for entry, result in cells for note in result.notes]
    plots = {"networks": Plot(caption, partial(_curves, cells))}
    return Section([tabulate(rows), remark], rows, plots, notes)


def _curves(cells: Cells[Certification]) -> Figure:
    """A column for each noise and template, and a colour for each family of cells."""
    columns = defaultdict(list)
    for entry, result in cells:
        columns[f"{result.noise}, {result.template}"].append((entry.family, result))
    shown = list(columns.items())[:_MOST_NOISES]
    palette = palette_of(entry.family for entry, _ in cells)
    figure = new_figure(width=max(5, 3 * len(shown)), height=5)
    panels = figure.subplots(2, len(shown), sharex="col", squeeze=False)
    for (bias, gain), (title, members) in zip(panels.T, shown, strict=True):
        for family, result in members:
            curves, sigma = result.curves, result.sigma_mf
            amplitude = np.divide(curves.amplitude, sigma)
            for axes, (value, error) in (
                (bias, np.divide([curves.bias, curves.bias_error], sigma)),
                (gain, np.array([curves.advantage, curves.advantage_error])),
            ):
                style = {"color": palette[family], "alpha": 0.2, "linewidth": 0}
                axes.fill_between(amplitude, value - error, value + error, **style)
                axes.plot(amplitude, value, color=palette[family])
        bias.axhline(0, color="0.5", linewidth=1)
        gain.axhline(1, color="0.5", linewidth=1)
        bias.set_title(title, fontsize=10, parse_math=False)
        gain.set_xlabel("amplitude / σ_MF")
    panels[0, 0].set_ylabel("bias / σ_MF")
    panels[1, 0].set_ylabel("advantage")
    add_legend(figure, palette)
    return figure


def channel(cells: Cells[ChannelTrial]) -> Section:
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
        {"channel": Plot(caption, partial(_channel_figure, cells))},
        ["The errors are over test states. The cells show how instruments and trainings differ."],
    )


def drift(cells: Cells[DriftDetection]) -> Section:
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
    return Section(parts, rows, {"drift": Plot(caption, partial(_drift_figure, cells))})


def codec(cells: Cells[CodecTrial]) -> Section:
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
        {"codec": Plot(caption, partial(_codec_figure, measured))} if measured else {},
    )


def _channel_figure(cells: Cells[ChannelTrial]) -> Figure:
    """A dot for each cell."""
    figure = new_figure(width=9, height=3)
    left, right = figure.subplots(1, 2)
    emitted = [
        {"a real mode": result.real_amplitude}
        | {
            ("seen" if row.visible else "blind")
            + ", trained on absence" * row.trained_on_absence: (row.emitted)
            for row in result.conditions
        }
        for _, result in cells
    ]
    doubts = [
        {
            "error, blind": result.error_blind,
            "error, seen": result.error_seen,
            "disagreement, blind": result.disagreement_blind,
            "disagreement, seen": result.disagreement_seen,
        }
        for _, result in cells
    ]
    dots(left, emitted, ["C0"] * len(cells))
    dots(right, doubts, ["C0"] * len(cells))
    left.set(xlabel="amplitude emitted where the truth is 0", xlim=(0, None))
    right.set(xlabel="amplitude", xscale="log")
    return figure


def _drift_figure(cells: Cells[DriftDetection]) -> Figure:
    """A colour for each family of operators."""
    figure = new_figure(width=9)
    left, right = figure.subplots(1, 2)
    families = [str(getattr(entry.task, "operator", "")) for entry, _ in cells]
    colours = [f"C{sorted(set(families)).index(family)}" for family in families]
    dots(left, [result.auc for _, result in cells], colours)
    left.axvline(0.5, color="0.5", linewidth=1)
    left.set_xlabel("AUC")
    keys = {}
    for (_, result), family, colour in zip(cells, families, colours, strict=True):
        points = result.against_correlation
        for name, style in zip(points[0].auc, ("-", "--"), strict=True):
            keys[f"{name}, {family}"] = right.errorbar(
                [point.correlation for point in points],
                [point.auc[name].value for point in points],
                [point.auc[name].error for point in points],
                color=colour,
                linestyle=style,
                linewidth=1,
            )[0]
    right.set(xlabel="mean |cosine| of adjacent columns", ylabel="AUC")
    right.grid(alpha=0.3)
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=4, frameon=False)
    return figure


def _codec_figure(cells: Cells[Invention]) -> Figure:
    """A panel for each codec."""
    cells = cells[:_MOST_CODECS]
    figure = new_figure(height=0.7 + 1.8 * len(cells))
    panels = figure.subplots(len(cells), sharex=True, sharey=True, squeeze=False)[:, 0]
    for axes, (entry, found) in zip(panels, cells, strict=True):
        kilohertz = np.array(found.frequencies) / 1000
        for low, high in found.empty_bands:
            axes.axvspan(low / 1000, high / 1000, color="0.92")
        axes.plot(kilohertz, found.source_db, color="0.3", linewidth=1, label="source")
        axes.plot(kilohertz, found.decoded_db, color="C3", linewidth=1, label="decoded")
        axes.set_title(entry.name, loc="left", fontsize=10)
        axes.set(ylabel="dBFS/Hz", xlim=(0, kilohertz[-1]))
    panels[0].legend(loc="lower right", ncols=2, frameon=False)
    panels[-1].set_xlabel("frequency (kHz)")
    return figure
