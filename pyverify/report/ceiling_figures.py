"""The figures on a ceiling's page."""

from matplotlib.figure import Figure

from pyverify.core.plots import GAIN, Palette, add_legend, dots, new_figure, palette_of
from pyverify.information.result import Ceiling
from pyverify.report.ceiling_panels import PANELS, Panel


def figures(result: Ceiling) -> dict[str, Figure]:
    """Each figure that the result has data for, by caption."""
    palette = palette_of(cell.template for cell in result.cells)
    return {"The bracket on η. Bars are one error.": _bracket(result, palette)} | {
        panel.caption: _alone(panel, result, palette)
        for panel in PANELS.values()
        if panel.applies(result)
    }


def _bracket(result: Ceiling, palette: Palette) -> Figure:
    ends = [
        {"exact η" if cell.exact else "lower bound": cell.lower}
        | ({"upper bound": cell.upper} if cell.upper and not cell.exact else {})
        for cell in result.cells
    ]
    figure = new_figure(height=1.8)
    axes = figure.add_subplot(xlabel=GAIN)
    dots(axes, ends, [palette[cell.template] for cell in result.cells])
    axes.axvline(1, color="0.5", linewidth=1)
    add_legend(figure, palette)
    return figure


def _alone(panel: Panel, result: Ceiling, palette: Palette) -> Figure:
    figure = new_figure()
    panel.draw(figure.add_subplot(xlabel=panel.xlabel, ylabel=panel.ylabel), result, palette)
    if panel.keyed:
        add_legend(figure, palette)
    return figure
