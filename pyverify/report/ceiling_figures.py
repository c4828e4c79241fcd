"""The figures on a ceiling's page."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pyverify.information.result import Ceiling, Cell
from pyverify.report.page import new_figure


def figures(result: Ceiling) -> dict[str, Figure]:
    """Each figure that the result has data for, by caption."""
    cells = result.cells
    drawn = {"The bracket on η, and each rung's lower bound. Bars are one error.": ladder(cells)}
    if any(cell.profile for cell in cells):
        caption = "Where the matched filter's information lies, and the gain at each frequency."
        drawn[caption] = fisher_bands(cells)
    if any(cell.channels for cell in cells):
        caption = "The most that rescaling the filter map by map can gain, against source strength."
        drawn[caption] = envelopes(cells)
    return drawn


def ladder(cells: list[Cell]) -> Figure:
    """A row for each rung and bound, with a colour a template."""
    rows = [
        cell.rungs
        | ({"exact η": cell.lower} if cell.exact else {"lower bound": cell.lower})
        | ({"upper bound": cell.upper} if cell.upper and not cell.exact else {})
        for cell in cells
    ]
    labels = list(dict.fromkeys(label for row in rows for label in row))
    figure = new_figure(height=1.3 + 0.3 * len(labels))
    axes = figure.subplots()
    for number, (cell, row) in enumerate(zip(cells, rows, strict=True)):
        shift = 0.5 * ((number + 0.5) / len(cells) - 0.5)
        axes.errorbar(
            [estimate.value for estimate in row.values()],
            [labels.index(label) + shift for label in row],
            xerr=[estimate.error for estimate in row.values()],
            fmt="o",
            label=cell.template,
        )
    axes.axvline(1, color="0.5", linewidth=1)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="gain in variance over the matched filter", ylim=(len(labels) - 0.5, -0.5))
    _finish(axes)
    return figure


def fisher_bands(cells: list[Cell]) -> Figure:
    """Each template's Fisher band, beside the information spectrum where it is known."""
    profiles = [(cell.template, cell.profile) for cell in cells if cell.profile]
    first = profiles[0][1]
    figure = new_figure()
    bands, *rest = figure.subplots(1, 1 + bool(first.gain), squeeze=False, sharex=True)[0]
    for name, profile in profiles:
        bands.plot(profile.k, profile.band, label=name)
    bands.set(xlabel="|k| (cycles per pixel)", ylabel="share of the information", xlim=(0, 0.5))
    _finish(bands)
    for axes in rest:
        axes.plot(first.k, first.gain, color="0.2")
        axes.set(xlabel="|k| (cycles per pixel)", ylabel="J(k)·S(k)", yscale="log")
        axes.grid(alpha=0.3)
    return figure


def envelopes(cells: list[Cell]) -> Figure:
    """The attainability envelope of each template."""
    figure = new_figure()
    axes = figure.subplots()
    for cell in cells:
        if cell.channels:
            axes.plot(*zip(*cell.channels.envelope, strict=True), label=cell.template)
    axes.set(xlabel="amplitude / σ_MF", ylabel="gain in variance")
    _finish(axes)
    return figure


def _finish(axes: Axes) -> None:
    """A grid, and a legend that shows users' names as they are."""
    axes.grid(alpha=0.3)
    artists: list[Any] = [*(axes.containers or axes.lines)]
    handles = axes.legend(artists, [" "] * len(artists), frameon=False)
    for text, artist in zip(handles.get_texts(), artists, strict=True):
        text.set(text=artist.get_label(), parse_math=False)
