"""The figures of the pages for `stack`, `measure` and `filter`, by caption."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pyverify.core.plots import add_legend, new_figure
from pyverify.photometry.result import FilteredMaps, Measurement, Photometry, Stack

_ROWS = 40
_DOTS = 20000


def figures(result: Stack | Measurement | FilteredMaps) -> dict[str, Figure]:
    """Those of any of the three results."""
    if isinstance(result, Measurement):
        return {"Each row's error against its peak.": _errors(result)}
    if isinstance(result, FilteredMaps):
        return {"The matched filter's signal to noise, and the significance.": _maps(result)}
    return {
        "The matched-filtered map, averaged around each group's members (up to 5000 of them), and "
        "below that around shifted positions. Each image is six source widths across, and each "
        "pair has one colour scale.": _images(result),
        "Each group's mean peak, with one standard error. The small dots are the same stack at "
        "shifted positions: they should scatter about 0, by as much as the map's noise makes "
        "them.": _means(result),
    }


def _images(result: Stack) -> Figure:
    count = len(result.images)
    across = min(count, 6)
    down = 2 * math.ceil(count / across)
    figure = new_figure(max(1.6 * across, 3), 1.7 * down)
    panels = figure.subplots(down, across, squeeze=False)
    for axes in panels.ravel():
        axes.set_axis_off()
    for number, (name, pair) in enumerate(result.images.items()):
        row, column = divmod(number, across)
        limit = np.abs(pair).max()
        for axes, image, title in zip(
            panels[2 * row :, column], pair, (name, "null"), strict=False
        ):
            axes.imshow(image, origin="lower", cmap="RdBu_r", vmin=-limit, vmax=limit)
            axes.set_title(title[:24], fontsize=9, parse_math=False)
    return figure


def _means(result: Stack) -> Figure:
    groups = [group for group in result.groups if group.peak is not None][:_ROWS]
    figure = new_figure(height=1.5 + 0.45 * len(groups))
    axes = figure.subplots()
    for row, group in enumerate(groups):
        for step, mean, colour in (-0.2, group.peak, "C0"), (0, group.matched_peak, "C1"):
            assert mean is not None
            axes.errorbar(mean.value, row + step, xerr=mean.error, fmt="o", ms=4, color=colour)
        axes.plot(group.null_peaks, [row + 0.2] * len(group.null_peaks), ".", ms=3, color="C7")
    axes.axvline(0, color="black", lw=0.6)
    axes.set_yticks(range(len(groups)), [group.name[:30] for group in groups], parse_math=False)
    axes.set_ylim(len(groups) - 0.5, -0.5)
    _label(axes, "mean peak", result)
    add_legend(figure, {"pyverify": "C0", "matched filter": "C1", "shifted positions": "C7"})
    return figure


def _errors(result: Measurement) -> Figure:
    """The new columns are the table's last seven."""
    peak, error, _, matched, _, _, flag = (
        np.asarray(result.table[name])[:: 1 + result.rows // _DOTS]
        for name in result.table.colnames[-7:]
    )
    figure = new_figure()
    axes = figure.subplots()
    axes.plot(peak, matched, ".", ms=2, color="C1")
    axes.plot(peak[flag == 0], error[flag == 0], ".", ms=3, color="C0")
    axes.plot(peak[flag != 0], error[flag != 0], "x", ms=3, color="C3")
    axes.set_xscale("asinh", linear_width=3 * result.sigma_mf)
    axes.set(yscale="log", ylabel="error")
    _label(axes, "peak", result)
    add_legend(figure, {"pyverify": "C0", "matched filter": "C1", "flagged": "C3"})
    return figure


def _maps(result: FilteredMaps) -> Figure:
    figure = new_figure(9, 4.4)
    some = (slice(None, None, 1 + max(result.amplitude.shape) // 1200),) * 2
    planes = {
        "matched filter": result.amplitude[some] / result.error[some],
        "significance": result.significance[some],
    }
    panels = figure.subplots(1, 2)
    for axes, (title, plane) in zip(panels, planes.items(), strict=True):
        image = axes.imshow(plane, origin="lower", cmap="RdBu_r", vmin=-6, vmax=6)
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=panels, label="σ")
    return figure


def _label(axes: Axes, name: str, result: Photometry) -> None:
    axes.set_xlabel(f"{name} [{result.unit}]" if result.unit else name, parse_math=False)
