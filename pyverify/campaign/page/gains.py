"""Gains that are claimed, against what the noise allows: false advantages and networks."""

from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from pyverify.campaign.page.section import Cells, Plot, Row, Section, tabulate
from pyverify.core.plots import GAIN, add_legend, dots, new_figure, palette_of

if TYPE_CHECKING:
    from pyverify.estimators.certification.result import Certification
    from pyverify.studies.false_advantages import FalseAdvantage

_AXIS_END = 100
_MOST_NOISES = 6


def false_advantages(cells: Cells["FalseAdvantage"]) -> Section:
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


def _contrast(cells: Cells["FalseAdvantage"]) -> Figure:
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


def networks(cells: Cells["Certification"]) -> Section:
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
        "Without a certified band of amplitudes, the advantage supports no claim."
    )
    caption = "Each estimator's bias and advantage against the amplitude. Bands are one error."
    notes = [f"{entry.name}: {note}" for entry, result in cells for note in result.notes]
    plots = {"networks": Plot(caption, partial(_curves, cells))}
    return Section([tabulate(rows), remark], rows, plots, notes)


def _curves(cells: Cells["Certification"]) -> Figure:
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
