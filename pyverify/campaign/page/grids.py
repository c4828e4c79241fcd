"""Each view of a ceiling as a grid, with a small panel for each cell."""

from functools import partial

from matplotlib.figure import Figure

from pyverify.campaign.page.charts import colours
from pyverify.campaign.page.section import Cells, Plot
from pyverify.core.plots import Palette, add_legend, new_figure
from pyverify.information.figures import PANELS, Panel
from pyverify.information.result import Ceiling

_MOST_PANELS = 20
_COLUMNS = 5


def plots(cells: Cells[Ceiling]) -> dict[str, Plot]:
    """Each grid that some cell has data for. A long campaign shows evenly spaced cells."""
    grids = {}
    for name, panel in PANELS.items():
        if members := [pair for pair in cells if panel.applies(pair[1])]:
            shown = members[:: -(-len(members) // _MOST_PANELS)]
            share = f" {len(shown)} of {len(members)} cells." * (len(shown) < len(members))
            grids[name] = Plot(panel.caption + share, partial(_grid, shown, panel, colours(cells)))
    return grids


def _grid(cells: Cells[Ceiling], panel: Panel, palette: Palette) -> Figure:
    rows = -(-len(cells) // _COLUMNS)
    columns = -(-len(cells) // rows)
    figure = new_figure(width=max(5, 2 * columns), height=1.9 * rows + 0.7)
    same_rungs = len({tuple(result.cells[0].rungs) for _, result in cells}) == 1
    for number, (entry, result) in enumerate(cells):
        axes = figure.add_subplot(rows, columns, number + 1)
        panel.draw(axes, result, palette)
        axes.set_title(entry.name.replace(",", "\n"), fontsize=9)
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
