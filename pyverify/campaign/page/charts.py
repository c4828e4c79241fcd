"""The chart of all ceilings, and the ceiling along a sweep."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pyverify.campaign.page.section import Cells, Plot
from pyverify.core.estimate import Estimate
from pyverify.core.plots import GAIN, Palette, add_legend, new_figure, palette_of, plain_log_ticks
from pyverify.information.result import Ceiling, Cell

if TYPE_CHECKING:
    from pyverify.campaign.plan import Entry

MOST_ROWS = 60
_MOST_SWEEPS = 12
_MARKS: dict[str, dict[str, Any]] = {
    "exact η": {"marker": "o", "linestyle": ""},
    "bracket on η": {"marker": "|", "linewidth": 4, "markersize": 9},
    "ladder": {"marker": "D", "linestyle": "", "markerfacecolor": "white", "markersize": 4},
    "published": {"marker": "x", "linestyle": "", "color": "0.2", "markersize": 5},
}


def whole_ladder(cell: Cell) -> Estimate | None:
    """The rung that validated best, or else the combined one. The highest would be biased."""
    if cell.lower.method.endswith(" rung"):
        return cell.lower
    return list(cell.rungs.values())[-1] if cell.rungs else None


def colours(cells: Cells[Ceiling]) -> Palette:
    """A colour for each template."""
    return palette_of(cell.template for _, result in cells for cell in result.cells)


def chart(regimes: Mapping[str, Cells[Ceiling]]) -> Figure:
    """A panel for each regime, a row for each cell, and a colour for each template."""
    heights = [len(cells) + 0.4 for cells in regimes.values()]
    figure = new_figure(height=0.9 + 0.4 * len(heights) + 0.33 * sum(heights))
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    palette, used = colours([pair for cells in regimes.values() for pair in cells]), set()
    for axes, (heading, cells) in zip(panels, regimes.items(), strict=True):
        for row, (entry, result) in enumerate(cells):
            axes.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, visible=row % 2 == 0)
            for number, cell in enumerate(result.cells):
                height = row + 0.8 * ((number + 0.5) / len(result.cells) - 0.5)
                used |= _mark(axes, entry, cell, height, palette[cell.template])
        axes.axvline(1, color="0.5", linewidth=1)
        axes.set_yticks(range(len(cells)), [entry.name for entry, _ in cells])
        axes.set(xscale="log", ylim=(len(cells) - 0.5, -0.5))
        axes.set_title(heading, loc="left", fontsize=10)
        axes.grid(axis="x", alpha=0.3)
    panels[-1].set(xlabel=GAIN, xlim=(0.85, max(2, panels[-1].get_xlim()[1])))
    plain_log_ticks(panels[-1].xaxis)
    keys = (Line2D([], [], label=name, **_style(name, "0.4")) for name in _MARKS if name in used)
    add_legend(figure, palette, *keys)
    return figure


def _style(mark: str, colour: str) -> dict[str, Any]:
    return {"color": colour, **_MARKS[mark]}


def _mark(axes: Axes, entry: "Entry", cell: Cell, height: float, colour: str) -> set[str]:
    """Draw one template's marks, and say which they were."""
    ends = [cell.lower] if cell.exact or cell.upper is None else [cell.lower, cell.upper]
    marks: dict[str, list[Estimate]] = {"exact η" if cell.exact else "bracket on η": [*ends]}
    if ladder := whole_ladder(cell):
        marks["ladder"] = [ladder]
    if theirs := entry.published.get(cell.template):
        value = theirs.eta or (theirs.rung and theirs.rung[0])
        marks |= {"published": [Estimate(value=value)]} if value else {}
    for name, estimates in marks.items():
        axes.errorbar(
            [estimate.value for estimate in estimates],
            [height] * len(estimates),
            xerr=[estimate.error for estimate in estimates],
            elinewidth=0.8,
            **_style(name, colour),
        )
    return set(marks)


def sweeps(cells: Cells[Ceiling]) -> dict[str, Plot]:
    """A plot for each sweep over one number."""
    families: dict[tuple[str, str], list[tuple[Entry, Ceiling]]] = defaultdict(list)
    for entry, result in cells:
        if len(entry.point) == 1 and str not in map(type, entry.point.values()):
            families[entry.family, next(iter(entry.point))].append((entry, result))
    return {
        f"sweep-{number}": Plot(
            f"The ceiling of {family} against {parameter}. A band is a bracket.",
            partial(_sweep, parameter, members),
        )
        for number, ((family, parameter), members) in enumerate(families.items(), 1)
        if number <= _MOST_SWEEPS
    }


def _sweep(parameter: str, cells: Cells[Ceiling]) -> Figure:
    figure, palette = new_figure(), colours(cells)
    axes = figure.subplots()
    cells = sorted(cells, key=lambda pair: float(pair[0].point[parameter]))
    settings = [float(entry.point[parameter]) for entry, _ in cells]
    for template, colour in palette.items():
        own = [result.cell(template) for _, result in cells]
        ends = [cell.lower for cell in own], [cell.upper or cell.lower for cell in own]
        values = [[bound.value for bound in end] for end in ends]
        for end, line in zip(ends, values, strict=True):
            errors = [bound.error for bound in end]
            axes.errorbar(settings, line, errors, color=colour, marker=".", linewidth=1)
        axes.fill_between(settings, values[0], values[1], color=colour, alpha=0.2, linewidth=0)
    axes.axhline(1, color="0.5", linewidth=1)
    if 0 < 8 * settings[0] < settings[-1]:
        axes.set_xscale("log")
        plain_log_ticks(axes.xaxis)
    axes.set_xlabel(parameter, parse_math=False)
    axes.set_ylabel("ceiling η")
    axes.grid(alpha=0.3)
    add_legend(figure, palette)
    return figure
