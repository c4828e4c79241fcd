"""Grids with a small panel for each noise: its ladder, a map of it, its bands and its channels."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pyverify.information.result import Ceiling, Cell
from pyverify.noise.model import NoiseModel
from pyverify.report.campaign_charts import GAIN, add_legend, colours, plain_log_ticks
from pyverify.report.campaign_section import Cells, Plot
from pyverify.report.page import new_figure

Panel = Callable[[Axes, Ceiling, dict[str, str]], None]

_MOST_PANELS = 20
_COLUMNS = 5
_PATCH = 128
_FREQUENCY = "|k| (cycles per pixel)"


def plots(cells: Cells[Ceiling]) -> dict[str, Plot]:
    """Each grid that some cell has data for. A long campaign shows evenly spaced cells."""

    def grid(
        caption: str, panel: Panel, wanted: Callable[[Ceiling], object], *labels: str, keyed: bool
    ) -> Plot | None:
        members = [pair for pair in cells if wanted(pair[1])]
        shown = members[:: max(1, -(-len(members) // _MOST_PANELS))]
        caption += f" {len(shown)} of {len(members)} cells." * (len(shown) < len(members))
        draw = partial(_grid, shown, panel, colours(cells) if keyed else {}, labels)
        return Plot(caption, draw) if members else None

    def having(field: str) -> Callable[[Ceiling], object]:
        return lambda result: getattr(result.cells[0], field)

    grids = {
        "ladders": grid(
            "Each rung's lower bound, with one error. A dashed line is η, or its upper bound.",
            *(_ladder, having("rungs"), GAIN, ""),
            keyed=True,
        ),
        "gallery": grid("One map of each noise.", _map, _drawable, "", "", keyed=False),
        "fisher-bands": grid(
            "Fisher bands: the frequencies at which the matched filter finds its information.",
            *(_band, having("profile"), _FREQUENCY, "share of the information"),
            keyed=True,
        ),
        "information-spectra": grid(
            "Information spectra: the gain at each frequency, where it is known exactly.",
            *(_spectrum, _gains_somewhere, _FREQUENCY, "J(k)·S(k)"),
            keyed=False,
        ),
        "channels": grid(
            "Channels of the mixtures. A weight map collects the coherent one, and the incoherent "
            "one needs a filter for each map.",
            *(_channels, having("channels"), "", "variance of log power"),
            keyed=True,
        ),
        "envelopes": grid(
            "Envelopes: the most that rescaling the filter map by map gains, by source strength.",
            *(_envelope, having("channels"), "amplitude / σ_MF", "gain in variance"),
            keyed=True,
        ),
    }
    return {name: plot for name, plot in grids.items() if plot}


def _grid(
    cells: Cells[Ceiling], panel: Panel, palette: dict[str, str], labels: tuple[str, ...]
) -> Figure:
    rows = -(-len(cells) // _COLUMNS)
    columns = -(-len(cells) // rows)
    figure = new_figure(width=max(5, 2 * columns), height=1.9 * rows + 0.7)
    for number, (entry, result) in enumerate(cells):
        axes = figure.add_subplot(rows, columns, number + 1)
        panel(axes, result, palette)
        axes.set_title(entry.name.replace(",", "\n"), fontsize=9)
        axes.tick_params(labelsize=8)
        axes.set_xlabel(labels[0] if number == len(cells) - 1 - (columns - 1) // 2 else "", size=9)
        if number % columns == 0:
            axes.set_ylabel(labels[1], size=9)
        elif panel is _ladder and _same_rungs(cells):
            axes.set_yticklabels([])
    if palette:
        add_legend(figure, palette)
    return figure


def _same_rungs(cells: Cells[Ceiling]) -> bool:
    return len({tuple(result.cells[0].rungs) for _, result in cells}) == 1


def _ladder(axes: Axes, result: Ceiling, palette: dict[str, str]) -> None:
    for number, cell in enumerate(result.cells):
        colour, rungs = palette[cell.template], cell.rungs.values()
        heights = np.arange(len(rungs)) + 0.6 * ((number + 0.5) / len(result.cells) - 0.5)
        values, errors = [rung.value for rung in rungs], [rung.error for rung in rungs]
        axes.errorbar(values, heights, xerr=errors, fmt="o", markersize=3, color=colour)
        if cell.upper:
            axes.axvline(cell.upper.value, color=colour, linestyle="--", linewidth=1)
    names = list(result.cells[0].rungs)
    low, high = axes.get_xlim()
    axes.set(xlim=(min(low, 0.98), max(high, 1.02)), ylim=(len(names) - 0.5, -0.5))
    axes.set_yticks(range(len(names)), names)


def _drawable(result: Ceiling) -> bool:
    """A stored model does not hold the image of a measured beam."""
    return result.model is not None and result.model["beam"]["kind"] != "image"


def _map(axes: Axes, result: Ceiling, palette: dict[str, str]) -> None:
    model = NoiseModel.model_validate(result.model)
    patch = model.replace(shape=[min(side, _PATCH) for side in model.shape])
    image = patch.draw(1, seed=result.seed)[0]
    low, high = np.quantile(image, [0.002, 0.998])
    axes.imshow(image, origin="lower", cmap="magma", vmin=low, vmax=high)
    axes.set_axis_off()


def _band(axes: Axes, result: Ceiling, palette: dict[str, str]) -> None:
    for cell in result.cells:
        if cell.profile:
            axes.plot(cell.profile.k, cell.profile.band, color=palette[cell.template])
    axes.set(xlim=(0, 0.5), ylim=(0, None))


def _gain(cell: Cell) -> list[float]:
    return (cell.profile and cell.profile.gain) or []


def _gains_somewhere(result: Ceiling) -> bool:
    return max(_gain(result.cells[0]), default=1) > 1.001


def _spectrum(axes: Axes, result: Ceiling, palette: dict[str, str]) -> None:
    cell = result.cells[0]
    if cell.profile:
        axes.plot(cell.profile.k, _gain(cell), color="0.2")
    axes.axhline(1, color="0.6", linewidth=1)
    axes.set(xlim=(0, 0.5), yscale="log", ylim=(0.9, max(2, 1.3 * max(_gain(cell)))))
    plain_log_ticks(axes.yaxis)


def _channels(axes: Axes, result: Ceiling, palette: dict[str, str]) -> None:
    width = 0.8 / len(result.cells)
    for number, cell in enumerate(result.cells):
        if cell.channels:
            places = np.arange(2) - 0.4 + width * (number + 0.5)
            heights = cell.channels.coherent, cell.channels.incoherent
            axes.bar(places, heights, width, color=palette[cell.template])
    axes.set_xticks(range(2), ["coherent", "incoherent"])


def _envelope(axes: Axes, result: Ceiling, palette: dict[str, str]) -> None:
    for cell in result.cells:
        if cell.channels:
            axes.plot(*zip(*cell.channels.envelope, strict=True), color=palette[cell.template])
    axes.axhline(1, color="0.6", linewidth=1)
    axes.set_ylim(0.99, max(1.05, axes.get_ylim()[1]))
