"""The pieces that figures of every kind are made of."""

from collections.abc import Iterable, Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from pyverify.core.estimate import Estimate

Palette = Mapping[str, str]

GAIN = "gain in variance over the matched filter"


def new_figure(width: float = 7.5, height: float = 3.4) -> Figure:
    """An empty figure of that size in inches, free of pyplot's global state."""
    return Figure(figsize=(width, height), dpi=130, layout="constrained")


def palette_of(names: Iterable[str]) -> Palette:
    """A colour for each different name."""
    return {name: f"C{number}" for number, name in enumerate(dict.fromkeys(names))}


def add_legend(figure: Figure, palette: Palette, *more: Line2D) -> None:
    """Under the figure. Users' names show as they are."""
    lines = [Line2D([], [], color=colour, label=name) for name, colour in palette.items()]
    lines += more
    legend = figure.legend(
        lines, [" "] * len(lines), loc="outside lower center", ncols=6, frameon=False, fontsize=9
    )
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), parse_math=False)


def plain_log_ticks(axis: Axis) -> None:
    """1, 2, 5, 10 rather than powers of ten."""
    low, high = axis.get_view_interval()
    steps = (1,) if high > 300 * low else (1, 2, 5) if high > 20 * low else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def dots(axes: Axes, cells: Sequence[Mapping[str, Estimate]], colours: Sequence[str]) -> None:
    """A row for each label, with a dot and one error for each cell."""
    labels = list(dict.fromkeys(label for cell in cells for label in cell))
    for number, (cell, colour) in enumerate(zip(cells, colours, strict=True)):
        shift = 0.6 * ((number + 0.5) / len(cells) - 0.5)
        axes.errorbar(
            [estimate.value for estimate in cell.values()],
            [labels.index(label) + shift for label in cell],
            xerr=[estimate.error for estimate in cell.values()],
            fmt="o",
            markersize=4,
            color=colour,
        )
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(axis="x", alpha=0.3)
