"""Many ceilings in tables and charts, with the noise that has no floor kept apart."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pyverify.campaign.page.section import Cells, Plot, Row, Section, tabulate
from pyverify.campaign.plan import Entry, Published
from pyverify.core.estimate import Estimate
from pyverify.core.plots import GAIN, Palette, add_legend, new_figure, palette_of, plain_log_ticks
from pyverify.core.summary import Table
from pyverify.information.figures import PANELS, Panel
from pyverify.information.result import Ceiling, Cell

_HEADINGS = {
    "maps": "Noise from files of maps",
    "floored": "Noise with a white floor",
    "floorless": "Noise without a floor: a theoretical limit",
}
_NAMED_IN_A_NOTE = 8
_DETECTION = 5
_MOST_PANELS = 20
_COLUMNS = 5
_MOST_ROWS = 60
_MOST_SWEEPS = 12
_MARKS: dict[str, dict[str, Any]] = {
    "exact η": {"marker": "o", "linestyle": ""},
    "bracket on η": {"marker": "|", "linewidth": 4, "markersize": 9},
    "ladder": {"marker": "D", "linestyle": "", "markerfacecolor": "white", "markersize": 4},
    "published": {"marker": "x", "linestyle": "", "color": "0.2", "markersize": 5},
}


def section(cells: Cells[Ceiling]) -> Section:
    """A table for each regime, the chart, and the grids."""
    regimes = {
        heading: members
        for regime, heading in _HEADINGS.items()
        if (members := [pair for pair in cells if _regime(pair[1]) == regime])
    }
    parts: list[Table | str] = []
    for heading, members in regimes.items():
        shown = [_shown(entry, cell) for entry, result in members for cell in result.cells]
        parts += [f"{heading}.", tabulate(shown)]
    parts.append(
        "η is the most that an unbiased estimator can gain in variance. A range is a bracket, and "
        "the ladder is a lower bound from the maps alone. Where one bright source is listed, η "
        "applies only to faint sources in a weighted stack."
    )
    rows = [_row(entry, result, cell) for entry, result in cells for cell in result.cells]
    chart = Plot("The ceilings. Thin bars are one error.", partial(_chart, regimes))
    plots = {"ceilings": chart} if len(cells) <= _MOST_ROWS else {}
    plots |= _sweeps(cells) | _grids(cells)
    return Section(parts, rows, plots, _notes(cells))


def _regime(result: Ceiling) -> str:
    return (
        "maps"
        if result.model is None
        else "floored"
        if result.model.get("floor", 1)
        else "floorless"
    )


def _shown(entry: Entry, cell: Cell) -> Row:
    if cell.exact:
        eta = f"= {cell.lower}"
    else:
        eta = f"{cell.lower} to {cell.upper}" if cell.upper else f"≥ {cell.lower}"
    ladder = _whole_ladder(cell)
    return {
        "cell": entry.name,
        "template": cell.template,
        "σ_MF": Estimate(value=cell.sigma_mf, error=cell.sigma_mf_error),
        "ceiling η": eta,
        "ladder": ladder,
        "one bright source": cell.one_source and f"{cell.one_source:.3f}",
        "published": _published(entry.published.get(cell.template)),
    }


def _published(theirs: Published | None) -> str | None:
    if theirs is None:
        return None
    rung = theirs.rung and f"{theirs.rung[0]:g} ± {theirs.rung[1]:g}"
    values = {"η": theirs.eta, "rung": rung, "bound": theirs.complete_data}
    return ", ".join(f"{label} {value}" for label, value in values.items() if value)


def _row(entry: Entry, result: Ceiling, cell: Cell) -> Row:
    row: Row = {"cell": entry.name, **entry.point, "regime": _regime(result)}
    row |= {
        "template": cell.template,
        "sigma_mf": Estimate(value=cell.sigma_mf, error=cell.sigma_mf_error),
        "sigma_peak": cell.sigma_peak,
        "lower": cell.lower,
        "lower_method": cell.lower.method,
    }
    if cell.upper:
        row |= {"upper": cell.upper, "upper_method": cell.upper.method}
    for field in ("well_inferable", "complete_data", "one_source", "heavy_tailed", "verdict"):
        row[field] = getattr(cell, field)
    return row | {f"{name}_rung": rung for name, rung in cell.rungs.items()}


def _notes(cells: Cells[Ceiling]) -> list[str]:
    owners = defaultdict(list)
    for entry, result in cells:
        for note in dict.fromkeys(note for cell in result.cells for note in cell.notes):
            owners[note].append(entry.name)
    return [
        f"{', '.join(names) if len(names) <= _NAMED_IN_A_NOTE else f'{len(names)} cells'}: {note}"
        for note, names in owners.items()
    ]


def _whole_ladder(cell: Cell) -> Estimate | None:
    """The rung that validated best, or else the combined one. The highest would be biased."""
    if cell.lower.method.endswith(" rung"):
        return cell.lower
    return list(cell.rungs.values())[-1] if cell.rungs else None


def _colours(cells: Cells[Ceiling]) -> Palette:
    """A colour for each template."""
    return palette_of(cell.template for _, result in cells for cell in result.cells)


def _chart(regimes: Mapping[str, Cells[Ceiling]]) -> Figure:
    """A panel for each regime, a row for each cell, and a colour for each template."""
    heights = [len(cells) + 0.4 for cells in regimes.values()]
    figure = new_figure(height=0.9 + 0.4 * len(heights) + 0.33 * sum(heights))
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    palette, used = _colours([pair for cells in regimes.values() for pair in cells]), set()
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


def _mark(axes: Axes, entry: Entry, cell: Cell, height: float, colour: str) -> set[str]:
    """Draw one template's marks, and say which they were."""
    ends = [cell.lower] if cell.exact or cell.upper is None else [cell.lower, cell.upper]
    marks: dict[str, list[Estimate]] = {"exact η" if cell.exact else "bracket on η": [*ends]}
    if ladder := _whole_ladder(cell):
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


def _sweeps(cells: Cells[Ceiling]) -> dict[str, Plot]:
    """A plot for each sweep over one number."""
    families: dict[tuple[str, str], list[tuple[Entry, Ceiling]]] = defaultdict(list)
    for entry, result in cells:
        if len(entry.point) == 1 and str not in map(type, entry.point.values()):
            families[entry.family, next(iter(entry.point))].append((entry, result))
    return {
        f"sweep-{number}": Plot(
            f"The ceiling of {family} against {parameter}. Shading spans a bracket. "
            f"The flux limit is the peak that is {_DETECTION} times its error: solid for the "
            "matched filter, and dashed for the least error that the ceiling allows.",
            partial(_sweep, parameter, members),
        )
        for number, ((family, parameter), members) in enumerate(families.items(), 1)
        if number <= _MOST_SWEEPS
    }


def _sweep(parameter: str, cells: Cells[Ceiling]) -> Figure:
    figure, palette = new_figure(), _colours(cells)
    gain, limit = figure.subplots(1, 2)
    cells = sorted(cells, key=lambda pair: float(pair[0].point[parameter]))
    settings = [float(entry.point[parameter]) for entry, _ in cells]
    for template, colour in palette.items():
        own = [result.cell(template) for _, result in cells]
        ends = [cell.lower for cell in own], [cell.upper or cell.lower for cell in own]
        values = np.array([[bound.value for bound in end] for end in ends])
        for end, line in zip(ends, values, strict=True):
            errors = [bound.error for bound in end]
            gain.errorbar(settings, line, errors, color=colour, marker=".", linewidth=1)
        matched = _DETECTION * np.array([cell.sigma_peak for cell in own], float)
        best = matched / np.sqrt(values)
        limit.plot(settings, matched, color=colour, marker=".", linewidth=1)
        limit.plot(settings, best.T, color=colour, linestyle="--", linewidth=1)
        for axes, (low, high) in ((gain, values), (limit, best)):
            axes.fill_between(settings, low, high, color=colour, alpha=0.2, linewidth=0)
    gain.axhline(1, color="0.5", linewidth=1)
    gain.set_ylabel("ceiling η")
    unit = cells[0][1].unit or "map's unit"
    limit.set_ylabel(f"{_DETECTION}σ limit on the peak ({unit})", parse_math=False)
    limit.set_yscale("log")
    plain_log_ticks(limit.yaxis)
    for axes in (gain, limit):
        if 0 < 8 * settings[0] < settings[-1]:
            axes.set_xscale("log")
            plain_log_ticks(axes.xaxis)
        axes.set_xlabel(parameter, parse_math=False)
        axes.grid(alpha=0.3)
    add_legend(figure, palette)
    return figure


def _grids(cells: Cells[Ceiling]) -> dict[str, Plot]:
    """Each grid that some cell has data for. A long campaign shows one row of cells."""
    grids = {}
    for name, panel in PANELS.items():
        if members := [pair for pair in cells if panel.applies(pair[1])]:
            step = 1 if len(members) <= _MOST_PANELS else -(-len(members) // _COLUMNS)
            shown = members[::step]
            share = f" {len(shown)} of {len(members)} cells." * (len(shown) < len(members))
            grids[name] = Plot(panel.caption + share, partial(_grid, shown, panel, _colours(cells)))
    return grids


def _grid(cells: Cells[Ceiling], panel: Panel, palette: Palette) -> Figure:
    rows = -(-len(cells) // _COLUMNS)
    columns = -(-len(cells) // rows)
    width, height = max(5, 2 * columns + 0.8), 2.0 * rows + 0.8
    figure = new_figure(width, height)
    # Margins in inches take the place of a layout engine, which would double the drawing time.
    figure.set_layout_engine(None)
    margins = {"left": 0.9 / width, "right": 1 - 0.2 / width, "bottom": 0.85 / height}
    figure.subplots_adjust(**margins, top=1 - 0.45 / height, wspace=0.35, hspace=0.55)
    same_rungs = len({tuple(result.cells[0].rungs) for _, result in cells}) == 1
    for number, (entry, result) in enumerate(cells):
        axes = figure.add_subplot(rows, columns, number + 1)
        panel.draw(axes, result, palette)
        axes.set_title(entry.name.replace(",", "\n"), fontsize=9, y=1)
        axes.tick_params(labelsize=8)
        if number == len(cells) - 1 - (columns - 1) // 2:
            axes.set_xlabel(panel.xlabel, size=9)
        if number % columns == 0:
            axes.set_ylabel(panel.ylabel, size=9)
        elif panel is PANELS["ladders"] and same_rungs:
            axes.set_yticklabels([])
    if panel.keyed:
        add_legend(figure, palette)
    return figure
