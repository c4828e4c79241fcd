"""An observation, and the health of a loop, in pictures."""

import math
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from pyverify.core.plots import new_figure
from pyverify.core.types import Floats
from pyverify.observability.loop.health import LoopHealth
from pyverify.observability.observation import Observation
from pyverify.observability.observer import Observer

_STYLES = {
    "measured": ("#2a7ab0", "o"),
    "confounded": ("#e69f00", "s"),
    "unverified": ("#8e6bb8", "D"),
    "no-signal": ("#c8372d", "x"),
    "masked": ("#b9bfc7", "x"),
}
_MOST_COMBINATIONS = 6
_MOST_LINES = 9
_MOST_SINGULAR_VALUES = 6000


def draw_observation(
    result: Observation, observer: Observer, grid: tuple[int, ...] | None, image: tuple[int, ...]
) -> dict[str, Figure]:
    """The figures by caption, for coefficients on a `grid` and frames of shape `image`."""
    grid, layout = _grid_for(len(result.coefficients), grid)
    figures = {
        "The smallest step that each coefficient can show, moving alone. A coefficient above the "
        "dashed line is no-signal. No step shows for those marked along the top.": _steps(result)
    }
    if grid is not None:
        figures[f"The type of each coefficient, {layout}."] = _types(result, grid)
    maps = {"response / noise": [c.response for c in result.coefficients]}
    if any(c.error for c in result.coefficients):
        maps["error in one frame"] = [c.error or np.nan for c in result.coefficients]
    figures[f"The {' and the '.join(maps)} of each coefficient."] = _maps(maps, grid)
    caption = "How far a step on every coefficient moves each sensor. Unused sensors are blank."
    figures[caption] = _sensors(observer, image)
    if np.count_nonzero(observer.types) > 0 and observer.shape[1] <= _MOST_SINGULAR_VALUES:
        caption = "The singular values: the response of each principal combination of unit length."
        figures[caption] = _singular_values(observer)
    if result.unseen_vectors:
        shown = min(len(result.unseen_vectors), _MOST_COMBINATIONS)
        caption = f"{shown} of {result.unseen_combinations} unseen combinations, as unit vectors."
        figures[caption] = _combinations(result.unseen_vectors[:shown], grid)
    return figures


def draw_health(
    result: LoopHealth,
    timeline: dict[int, Floats],
    noise: Floats,
    grid: tuple[int, ...] | None,
    image: tuple[int, ...],
) -> dict[str, Figure]:
    """The figures by caption. `timeline` has the recent gains at some frames."""
    gains = {
        "gain": [
            c.gain.value if c.state != "unknown" and c.gain else np.nan for c in result.coefficients
        ],
        "its error": [c.gain.error if c.gain else np.nan for c in result.coefficients],
    }
    noise = np.where(noise > 0, noise, np.nan)
    noise[[sensor.index for sensor in result.sensors]] = np.nan
    return {
        "Above, the gain of each actuator over the few hundred frames before each moment. Below, "
        "the number of sensors out of use.": _timeline(result, timeline),
        "Each actuator's gain since its last change.": _maps(
            gains, _grid_for(len(gains["gain"]), grid)[0]
        ),
        "The noise of each sensor. Those out of use are blank.": _maps(
            {"noise": noise}, image, "sensor"
        ),
    }


def _timeline(result: LoopHealth, timeline: dict[int, Floats]) -> Figure:
    figure = new_figure(height=4.6)
    above, below = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    frames, gains = list(timeline), np.array(list(timeline.values()))
    named = {j for alarm in result.alarms if alarm.part == "actuator" for j in alarm.indices}
    others = np.ma.masked_invalid(np.delete(gains, list(named), axis=1))
    if others.count():
        edges = (edge.filled(np.nan) for edge in (others.min(axis=1), others.max(axis=1)))
        above.fill_between(frames, *edges, color="#dfe3e8", label="range of the others")
    for j in sorted(named)[:_MOST_LINES]:
        (line,) = above.plot(frames, gains[:, j], lw=1.2, label=f"actuator {j}")
        if (since := result.coefficients[j].since) is not None:
            above.axvline(since, color=line.get_color(), ls=":", lw=1)
    if named or others.count():
        figure.legend(loc="outside upper center", ncols=5, frameon=False, fontsize="small")
    above.set(ylabel="gain", ylim=(-0.4, 1.6), xlim=(0, result.frames))
    out: set[int] = set()
    counts = {0: 0}
    for alarm in result.alarms:
        if alarm.part == "sensor":
            out = out - set(alarm.indices) if alarm.state == "healthy" else out | set(alarm.indices)
            counts[alarm.frame] = len(out)
    counts[result.frames] = len(result.sensors)
    below.step(list(counts), list(counts.values()), where="post", color=_STYLES["no-signal"][0])
    below.set(xlabel="frame", ylabel="sensors", ylim=(-0.5, 1.2 * max(counts.values()) + 1))
    below.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    return figure


def _grid_for(count: int, grid: tuple[int, ...] | None) -> tuple[tuple[int, ...] | None, str]:
    """With no grid, a square number of coefficients is drawn square. The words say which it is."""
    side = math.isqrt(count)
    if grid is None and side > 3 and side**2 == count:
        return (side, side), "row by row on a square that their number suggests"
    return grid, "row by row"


def _maps(
    quantities: dict[str, Any], shape: tuple[int, ...] | None, item: str = "coefficient"
) -> Figure:
    """Each quantity as an image of that shape or, without one, against the index."""
    figure = new_figure()
    for k, (name, values) in enumerate(quantities.items(), 1):
        axes = figure.add_subplot(1, len(quantities), k)
        if shape is None or len(shape) != 2:
            axes.plot(values, ".", color=_STYLES["measured"][0], markersize=3)
            axes.set(xlabel=item, ylabel=name)
        else:
            low, high = (0, 1.5) if name == "gain" else (None, None)
            image = axes.imshow(np.reshape(values, shape), vmin=low, vmax=high)
            axes.set(xlabel="column", ylabel="row")
            figure.colorbar(image, label=name, shrink=0.8)
    return figure


def _sensors(observer: Observer, image: tuple[int, ...]) -> Figure:
    instrument = observer.instrument
    typical = instrument.typical_frame()
    signal = (typical if instrument.intensity else np.sqrt(typical)) / instrument.noise
    shown = np.where(observer.sensors_in_use, signal, np.nan)
    return _maps({"response / noise": shown}, image, "sensor")


def _singular_values(observer: Observer) -> Figure:
    figure = new_figure()
    axes = figure.subplots()
    values, threshold = observer.singular_values(), observer.instrument.threshold
    shown = np.maximum(values, 1e-7 * values[0])
    axes.plot(np.arange(1, values.size + 1), shown, ".", color=_STYLES["measured"][0])
    axes.axhline(threshold, color="#4a5566", ls="--", lw=1, label="threshold")
    axes.set(yscale="log", xlabel="combination", ylabel="response / noise")
    axes.legend(frameon=False)
    return figure


def _steps(result: Observation) -> Figure:
    figure = new_figure()
    axes = figure.subplots()
    status = np.array([c.status for c in result.coefficients])
    smallest = np.array([c.smallest_step for c in result.coefficients], dtype=float)
    assumed = np.where(status == "masked", np.nan, [c.step for c in result.coefficients])
    size = 4 if status.size < 1000 else 1.5
    for name, (colour, marker) in _STYLES.items():
        these = np.flatnonzero(status == name)
        if these.size == 0:
            continue
        style: dict[str, Any] = {"color": colour, "markersize": size}
        axes.plot(these, smallest[these], marker, label=f"{name} ({these.size})", **style)
        blind = these[np.isnan(smallest[these])]
        top = np.full(blind.size, 0.96)
        axes.plot(blind, top, marker, transform=axes.get_xaxis_transform(), **style)
    axes.plot(assumed, "--", color="#4a5566", drawstyle="steps-mid", lw=1, label="assumed step")
    axes.set(yscale="log", xlabel="coefficient", ylabel="smallest detectable step", ymargin=0.15)
    axes.set_xlim(-0.5 - 0.02 * status.size, 1.02 * status.size - 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if np.isnan(smallest).any():
        axes.fill_between([0, 1], 0.92, 1, color="#eef0f3", transform=axes.transAxes, zorder=0)
        axes.text(1.01, 0.96, "none", transform=axes.transAxes, va="center", fontsize="small")
    figure.legend(loc="outside upper center", ncols=6, frameon=False, fontsize="small")
    return figure


def _types(result: Observation, grid: tuple[int, ...]) -> Figure:
    figure = new_figure(5.2, 3.6)
    axes = figure.subplots()
    names = list(_STYLES)
    codes = np.reshape([names.index(c.status) for c in result.coefficients], grid)
    colours = [colour for colour, _ in _STYLES.values()]
    axes.imshow(
        codes, ListedColormap(colours), vmin=-0.5, vmax=len(names) - 0.5, interpolation="nearest"
    )
    axes.set(xlabel="column", ylabel="row")
    handles = [Patch(color=colours[code], label=names[code]) for code in np.unique(codes)]
    figure.legend(handles=handles, loc="outside right upper", frameon=False)
    return figure


def _combinations(vectors: tuple[tuple[float, ...], ...], grid: tuple[int, ...] | None) -> Figure:
    across = min(len(vectors), 3)
    down = math.ceil(len(vectors) / across)
    figure = new_figure(7.5, 2.6 * down)
    for k, vector in enumerate(vectors, 1):
        axes = figure.add_subplot(down, across, k, title=f"combination {k}")
        if grid is None:
            axes.vlines(range(len(vector)), 0, vector, color=_STYLES["measured"][0])
            axes.axhline(0, color="#4a5566", lw=0.6)
            axes.set_xlabel("coefficient")
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        else:
            limit = np.abs(vector).max()
            image = axes.imshow(np.reshape(vector, grid), "RdBu_r", vmin=-limit, vmax=limit)
            figure.colorbar(image, shrink=0.8)
    return figure
