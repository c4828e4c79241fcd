"""From a bracket to a verdict, and one sentence of advice."""

from collections.abc import Mapping

from pyverify.core.estimate import Estimate
from pyverify.information.result import Verdict

SIGNIFICANCE = 3
WORTHWHILE = 1.1
"""The ceiling under which a new estimator hardly repays its cost."""

_NEGLIGIBLE = 1e-3
_ESTIMATORS = {
    "reweight": "a linear filter fitted to each map's own spectrum",
    "pointwise": "a function of each whitened pixel ahead of the filter",
    "quadratic": "a quadratic estimator",
    "cubic": "a cubic estimator",
    "conv": "a convolutional network",
}


def moves(rung: Estimate) -> bool:
    """Whether a lower bound is over 1 by more than chance, and by more than rounding."""
    return rung.value - SIGNIFICANCE * rung.error > 1 + _NEGLIGIBLE


def first_rung(rungs: Mapping[str, Estimate]) -> str | None:
    """The simplest rung that moves."""
    return next((name for name, rung in rungs.items() if moves(rung)), None)


def judge(
    lower: Estimate,
    upper: Estimate | None,
    rungs: Mapping[str, Estimate],
    one_source: float | None = None,
) -> tuple[Verdict, str]:
    """The verdict and its advice."""
    if upper is not None and upper.value <= 1 + 1e-9:
        return "no gain", "Use the matched filter: no unbiased estimator can beat it in this noise."
    if upper is not None and upper.value < WORTHWHILE:
        return "little to gain", (
            "Use the matched filter: no estimator can gain more than "
            f"{upper.value - 1:.1%} in variance."
        )
    if not moves(lower):
        return "nothing found", (
            "Nothing found, which is no proof that nothing is there: keep the matched filter, "
            "or look again with more data or more effort."
        )
    if one_source is not None:
        if one_source < WORTHWHILE:
            return "gain", (
                "Weight each map by its own noise when you stack faint sources; "
                "for one bright source, keep the matched filter."
            )
        return "gain", "Fit the filter to each map's own spectrum, and weight the maps in a stack."
    # The simplest class of estimator that collects most of what was found.
    enough = 1 + 0.9 * (lower.value - 1)
    names = [name for name in _ESTIMATORS if name in rungs and rungs[name].value >= enough]
    estimator = _ESTIMATORS[names[0]] if names else "a nonlinear estimator"
    if lower.value < WORTHWHILE:
        return (
            "gain",
            f"The gain found is small: build {estimator} only if {lower.value - 1:.1%} matters.",
        )
    return "gain", f"Build {estimator}, and certify it to see how much of that one source gets."
