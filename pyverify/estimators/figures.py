"""The figures on a certification's page."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pyverify.core.plots import new_figure
from pyverify.estimators.certification.result import Certification
from pyverify.estimators.summary import REFERENCES

_STYLES = ("-", (0, (1, 2)), (0, (5, 3)), (0, (6, 2, 1, 2)), (0, (2, 1)))


def figures(result: Certification) -> dict[str, Figure]:
    """Each figure, by caption."""
    gate = "Bias and slope ± 2 errors. The dotted lines are the rule, and green is certified."
    spread = "Variance ± 2 errors, and what to compare it with."
    gain = "The advantage over the matched filter ± 2 errors. Shrinking does not change it."
    return {gate: bias_and_slope(result), spread: variance(result), gain: advantage(result)}


def bias_and_slope(result: Certification) -> Figure:
    """The two quantities that decide the certified range."""
    figure, curves, rule = new_figure(), result.curves, result.rule
    bias, slope = figure.subplots(1, 2)
    _draw(bias, result, curves.bias, curves.bias_error, result.sigma_mf, "bias / σ_MF")
    _draw(slope, result, curves.slope, curves.slope_error, 1, "slope")
    for axes, centre, reach in ((bias, 0, rule.bias), (slope, 1, rule.slope)):
        for level in (centre - reach, centre + reach):
            axes.axhline(level, color="0.3", linestyle=":")
    return figure


def variance(result: Certification) -> Figure:
    """V(A) among the references."""
    figure, curves, unit = new_figure(height=4), result.curves, result.sigma_mf**2
    axes = figure.subplots()
    _draw(axes, result, curves.variance, curves.variance_error, unit, "variance / σ²_MF")
    for number, (name, label) in enumerate(REFERENCES.items()):
        if (level := getattr(result.references, name)) is not None:
            axes.axhline(
                level / unit, color=f"C{number + 1}", linestyle=_STYLES[number], label=label
            )
    if result.references.envelope:
        amplitudes, levels = np.transpose(result.references.envelope)
        axes.plot(
            amplitudes / result.sigma_mf,
            levels / unit,
            color="k",
            linewidth=1,
            label="best rescaling of each map",
        )
    low, high = axes.get_ylim()
    if high > 4:
        axes.set_yscale("log")
    else:
        axes.set_ylim(max(low, 0), high)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def advantage(result: Certification) -> Figure:
    """The advantage, under its upper bound where that is near enough to show."""
    figure, curves = new_figure(), result.curves
    axes = figure.subplots()
    _draw(axes, result, curves.advantage, curves.advantage_error, 1, "advantage")
    axes.axhline(1, color="C1", label=REFERENCES["ensemble"])
    if result.upper is not None and result.upper.value < 10 * max(*curves.advantage, 1):
        axes.axhline(result.upper.value, color="C4", linestyle="--", label="upper bound")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _draw(
    axes: Axes,
    result: Certification,
    values: list[float],
    errors: list[float],
    unit: float,
    label: str,
) -> None:
    x, y = np.array(result.curves.amplitude) / result.sigma_mf, np.array(values) / unit
    reach = 2 * np.array(errors) / unit
    axes.plot(x, y, color="C0", label="estimator")
    axes.fill_between(x, y - reach, y + reach, color="C0", alpha=0.25, linewidth=0)
    if result.band is not None:
        low, high = np.array(result.band) / result.sigma_mf
        axes.axvspan(low, high, color="C2", alpha=0.1, linewidth=0)
    axes.set(xlabel="amplitude / σ_MF", ylabel=label, xlim=(x[0], x[-1]))
    axes.grid(alpha=0.3)
