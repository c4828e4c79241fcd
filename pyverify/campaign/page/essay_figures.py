"""The figures of the essay's experiments."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from pyverify.campaign.page.section import Cells
from pyverify.core.plots import dots, new_figure

if TYPE_CHECKING:
    from pyverify.studies.channel import Channel
    from pyverify.studies.codec import Invention
    from pyverify.studies.drift import DriftDetection

_MOST_CODECS = 8


def channel(cells: Cells["Channel"]) -> Figure:
    """A dot for each cell."""
    figure = new_figure(width=9, height=3)
    left, right = figure.subplots(1, 2)
    emitted = [
        {"a real mode": result.real_amplitude}
        | {
            ("seen" if row.visible else "blind")
            + ", trained on absence" * row.trained_on_absence: (row.emitted)
            for row in result.conditions
        }
        for _, result in cells
    ]
    doubts = [
        {
            "error, blind": result.error_blind,
            "error, seen": result.error_seen,
            "disagreement, blind": result.disagreement_blind,
            "disagreement, seen": result.disagreement_seen,
        }
        for _, result in cells
    ]
    dots(left, emitted, ["C0"] * len(cells))
    dots(right, doubts, ["C0"] * len(cells))
    left.set(xlabel="amplitude emitted where the truth is 0", xlim=(0, None))
    right.set(xlabel="amplitude", xscale="log")
    return figure


def drift(cells: Cells["DriftDetection"]) -> Figure:
    """A colour for each family of operators."""
    figure = new_figure(width=9)
    left, right = figure.subplots(1, 2)
    families = [str(getattr(entry.task, "operator", "")) for entry, _ in cells]
    colours = [f"C{sorted(set(families)).index(family)}" for family in families]
    dots(left, [result.auc for _, result in cells], colours)
    left.axvline(0.5, color="0.5", linewidth=1)
    left.set_xlabel("AUC")
    keys = {}
    for (_, result), family, colour in zip(cells, families, colours, strict=True):
        points = result.against_correlation
        for name, style in zip(points[0].auc, ("-", "--"), strict=True):
            keys[f"{name}, {family}"] = right.errorbar(
                [point.correlation for point in points],
                [point.auc[name].value for point in points],
                [point.auc[name].error for point in points],
                color=colour,
                linestyle=style,
                linewidth=1,
            )[0]
    right.set(xlabel="mean |cosine| of adjacent columns", ylabel="AUC")
    right.grid(alpha=0.3)
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=4, frameon=False)
    return figure


def codec(cells: Cells["Invention"]) -> Figure:
    """A panel for each codec."""
    cells = cells[:_MOST_CODECS]
    figure = new_figure(height=0.7 + 1.8 * len(cells))
    panels = figure.subplots(len(cells), sharex=True, sharey=True, squeeze=False)[:, 0]
    for axes, (entry, found) in zip(panels, cells, strict=True):
        kilohertz = np.array(found.frequencies) / 1000
        for low, high in found.empty_bands:
            axes.axvspan(low / 1000, high / 1000, color="0.92")
        axes.plot(kilohertz, found.source_db, color="0.3", linewidth=1, label="source")
        axes.plot(kilohertz, found.decoded_db, color="C3", linewidth=1, label="decoded")
        axes.set_title(entry.name, loc="left", fontsize=10)
        axes.set(ylabel="dBFS/Hz", xlim=(0, kilohertz[-1]))
    panels[0].legend(loc="lower right", ncols=2, frameon=False)
    panels[-1].set_xlabel("frequency (kHz)")
    return figure
