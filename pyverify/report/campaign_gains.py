"""Gains that are claimed, against what the noise allows: false advantages and networks."""

from functools import partial
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from pyverify.report.campaign_charts import GAIN, add_legend
from pyverify.report.campaign_essay_figures import dots
from pyverify.report.campaign_section import Cells, Plot, Row, Section, tabulate
from pyverify.report.page import new_figure

if TYPE_CHECKING:
    from pyverify.experiments.false_advantages import FalseAdvantage

_AXIS_END = 100


def false_advantages(cells: Cells["FalseAdvantage"]) -> Section:
    """The careless value beside the right one."""
    rows: list[Row] = [
        {
            "cell": entry.name,
            "template": result.right.cells[0].template,
            "careless gain": result.careless,
            "default handling": result.right.cells[0].lower,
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
