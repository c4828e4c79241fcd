"""The figures of a ceiling. Its own page draws each large, and a campaign's draws many small."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pyverify.core.plots import (
    GAIN,
    Palette,
    add_legend,
    dots,
    new_figure,
    palette_of,
    plain_log_ticks,
)
from pyverify.data.preparation.findings import Picture
from pyverify.information.result import Ceiling
from pyverify.noise.model import NoiseModel

_PATCH = 128
_FREQUENCY = "spatial frequency (cycles per pixel)"


@dataclass(frozen=True)
class Panel:
    """One view.

    Attributes:
        applies: Whether a result has the data for it.
        keyed: Whether it has a colour for each template, and so needs a legend.
    """

    caption: str
    draw: Callable[[Axes, Ceiling, Palette], None]
    applies: Callable[[Ceiling], object]
    xlabel: str = ""
    ylabel: str = ""
    keyed: bool = True


def _ladder(axes: Axes, result: Ceiling, palette: Palette) -> None:
    cells = result.cells
    dots(axes, [cell.rungs for cell in cells], [palette[cell.template] for cell in cells])
    for cell in cells:
        if cell.upper:
            axes.axvline(cell.upper.value, color=palette[cell.template], ls="--", linewidth=1)
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, 0.98), max(high, 1.02))


def _drawable(result: Ceiling) -> bool:
    """A stored model holds neither a measured beam nor the code of a user's own parts."""
    try:
        NoiseModel.model_validate(result.model)
    except ValueError:
        return False
    return True


def _map(axes: Axes, result: Ceiling, palette: Palette) -> None:
    model = NoiseModel.model_validate(result.model)
    patch = model.replace(shape=[min(side, _PATCH) for side in model.shape])
    image = patch.draw(1, seed=result.seed)[0]
    low, high = np.quantile(image, [0.002, 0.998])
    axes.imshow(image, origin="lower", cmap="magma", vmin=low, vmax=high)
    axes.set_axis_off()


def _band(axes: Axes, result: Ceiling, palette: Palette) -> None:
    for cell in result.cells:
        if cell.profile:
            axes.plot(cell.profile.k, cell.profile.band, color=palette[cell.template])
    axes.set(xlim=(0, 0.5), ylim=(0, None))


def _gain(result: Ceiling) -> list[float]:
    profile = result.cells[0].profile
    return (profile and profile.gain) or [1.0]


def _spectrum(axes: Axes, result: Ceiling, palette: Palette) -> None:
    if profile := result.cells[0].profile:
        axes.plot(profile.k, _gain(result), color="0.2")
    axes.axhline(1, color="0.6", linewidth=1)
    axes.set(xlim=(0, 0.5), yscale="log", ylim=(0.9, max(2, 1.3 * max(_gain(result)))))
    plain_log_ticks(axes.yaxis)


def _channels(axes: Axes, result: Ceiling, palette: Palette) -> None:
    width = 0.8 / len(result.cells)
    for number, cell in enumerate(result.cells):
        if cell.channels:
            places = np.arange(2) - 0.4 + width * (number + 0.5)
            heights = cell.channels.coherent, cell.channels.incoherent
            axes.bar(places, heights, width, color=palette[cell.template])
    axes.set_xticks(range(2), ["coherent", "incoherent"])


def _envelope(axes: Axes, result: Ceiling, palette: Palette) -> None:
    for cell in result.cells:
        if cell.channels:
            axes.plot(*zip(*cell.channels.envelope, strict=True), color=palette[cell.template])
    axes.axhline(1, color="0.6", linewidth=1)
    axes.set_ylim(0.99, max(1.05, axes.get_ylim()[1]))


def _pictured(result: Ceiling) -> list[tuple[str, Picture]]:
    return [(cell.template, cell.picture) for cell in result.cells if cell.picture]


def _field(axes: Axes, result: Ceiling, palette: Palette) -> None:
    picture = _pictured(result)[0][1]
    values, masked = picture.thumbnail()
    extent = (0, picture.block * picture.shape[1], 0, picture.block * picture.shape[0])
    axes.imshow(values, origin="lower", cmap="gray", extent=extent)
    axes.imshow(np.where(masked, 1, np.nan), origin="lower", cmap="autumn", extent=extent)


def _powers(axes: Axes, result: Ceiling, palette: Palette) -> None:
    first = _pictured(result)[0][1]
    axes.loglog(first.k, first.noise, color="0.2")
    for name, picture in _pictured(result):
        axes.loglog(picture.k, np.multiply(picture.source, max(first.noise)), color=palette[name])
    lowest = min((value for value in first.noise if value > 0), default=1)
    axes.set_ylim(lowest / 30, 3 * max(lowest, *first.noise))
    plain_log_ticks(axes.xaxis)


def _histogram(axes: Axes, result: Ceiling, palette: Palette) -> None:
    for name, picture in _pictured(result):
        density = np.divide(picture.counts, sum(picture.counts) * np.diff(picture.edges))
        axes.stairs(density, picture.edges, color=palette[name])
    line = np.linspace(-8, 8, 200)
    axes.plot(line, np.exp(-(line**2) / 2) / np.sqrt(2 * np.pi), color="0.2", ls="--", linewidth=1)
    axes.set(yscale="log", ylim=(1e-6, 3))


PANELS = {
    "maps": Panel(
        "The map, in its first band. What was masked is red.",
        _field,
        _pictured,
        "x (pixels)",
        "y (pixels)",
        keyed=False,
    ),
    "spectra": Panel(
        "The noise's power spectrum (black), and each source's, scaled to the same height.",
        _powers,
        _pictured,
        _FREQUENCY,
        "variance per mode",
    ),
    "histograms": Panel(
        "The matched filter's map against a Gaussian (dashed). A gain needs a difference.",
        _histogram,
        _pictured,
        "value, in standard deviations",
        "share of the pixels, per unit",
    ),
    "ladders": Panel(
        "What each class of estimator gains, with one error. Dashed is η, or its upper bound.",
        _ladder,
        lambda result: result.cells[0].rungs,
        GAIN,
    ),
    "gallery": Panel("One map of the noise.", _map, _drawable, keyed=False),
    "fisher-bands": Panel(
        "The spatial frequencies at which the matched filter finds its information.",
        _band,
        lambda result: result.cells[0].profile,
        _FREQUENCY,
        "share of the information",
    ),
    "information-spectra": Panel(
        "The information spectrum: the gain at each frequency, where it is known exactly.",
        _spectrum,
        lambda result: max(_gain(result)) > 1.001,
        _FREQUENCY,
        "J(k)·S(k)",
        keyed=False,
    ),
    "channels": Panel(
        "The channels of a mixture. A weight map collects the coherent one, and the incoherent "
        "one needs a filter for each map.",
        _channels,
        lambda result: result.cells[0].channels,
        "",
        "variance of log power",
    ),
    "envelopes": Panel(
        "Envelopes: the most that rescaling the filter map by map gains, by source strength.",
        _envelope,
        lambda result: result.cells[0].channels,
        "amplitude / σ_MF",
        "gain in variance",
    ),
}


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
