"""The verdict: the first of seven that holds at 3 errors, allowing for the number of amplitudes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pyverify.core.estimate import Bound, Estimate
from pyverify.core.types import Booleans, Floats
from pyverify.estimators.certification.measurement import Measured, Measurement
from pyverify.estimators.certification.result import Verdict

_BRIGHT = 3
"""In σ_MF. A rescaling keeps some of its gain on sources fainter than this."""

_RESCALING_SCATTER = 0.25


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the verdict rests on.

    Attributes:
        band: The certified amplitudes.
        upper: A bound on the advantage, or None.
        oracle: For a model with a latent, that filter's output on each map's noise.
        latent_unknown: Whether the noise may be a mixture for all we know.
        is_nonlinear: Asked last, as it runs the estimator again: whether no linear filter that
            the references missed could explain the gain.
    """

    measurement: Measurement
    band: Booleans
    upper: Bound | None
    oracle: Floats | None
    latent_unknown: bool
    is_nonlinear: Callable[[], bool]

    def past(self, level: Estimate | float) -> bool:
        """Whether the advantage is over that level, as a whole or at any one amplitude."""
        curve = self.measurement.advantage()
        return bool(
            self.measurement.headline(self.band).exceeds(level)
            or curve.exceeds(level, len(self.band)).any()
        )


def decide(evidence: Evidence) -> Verdict:
    """The verdict."""
    measurement, band = evidence.measurement, evidence.band
    if evidence.upper is not None and evidence.past(evidence.upper):
        return "impossible"
    if not band.any() and evidence.past(1):
        return "uncertified"
    past_oracle = bool(measurement.headline(band, evidence.oracle).exceeds(1))
    if _reweights(evidence, past_oracle):
        return "reweighting" if band.any() else "uncertified"
    if measurement.headline(band).exceeds(1):
        return (
            "beyond-linear" if past_oracle and evidence.is_nonlinear() else "better-linear-filter"
        )
    saving = Measured(2 - measurement.variance_ratio.resampled)
    if saving.mean(band if band.any() else ~band).exceeds(1):
        return "shrinkage"
    return "no-advantage"


def _reweights(evidence: Evidence, past_oracle: bool) -> bool:
    """Past the oracle on faint sources, and not shown to be on bright ones."""
    measurement = evidence.measurement
    if evidence.oracle is None:
        # With no latent to go by, a rescaling shows as a slope that differs from map to map.
        slopes = (measurement.estimates[:, -1] - measurement.estimates[:, 0]) / np.ptp(
            measurement.amplitudes
        )
        if not (evidence.latent_unknown and slopes.std() > _RESCALING_SCATTER):
            return False
    sizes = np.abs(measurement.amplitudes)
    past = measurement.advantage(evidence.oracle).exceeds(1, tests=2)
    bright = past[sizes.argmax()] and sizes.max() > _BRIGHT * measurement.sigma
    return bool((past[sizes.argmin()] or past_oracle) and not bright)


def sentence(
    verdict: Verdict,
    advantage: Estimate,
    ratio: Estimate,
    band: tuple[float, float] | None,
    upper: Bound | None,
) -> str:
    """The verdict in plain words, without its full stop."""
    where = "" if band is None else f"for amplitudes from {band[0]:.4g} to {band[1]:.4g}"
    unbiased = "has no certified band" if band is None else f"is unbiased {where}"
    limit = "" if upper is None else f" of {upper} ({upper.method})"
    return {
        "impossible": f"The advantage is past the ceiling's upper bound{limit}, so look for "
        "leakage, over-fitting or a hidden bias",
        "uncertified": (
            "The estimator seems to gain, but it has no certified band, so claim nothing"
        ),
        "reweighting": f"The estimator {unbiased}, but it gains by giving noisy maps less weight, "
        "which helps a stack of faint sources and not one bright source",
        "beyond-linear": f"The estimator {unbiased}, and there it beats every linear filter, with "
        f"an advantage of {advantage} over the matched filter",
        "better-linear-filter": f"The estimator {unbiased}, and there it has an advantage of "
        f"{advantage}, which a better linear filter could explain",
        "shrinkage": f"The estimator {unbiased}, and its lower variance comes from shrinking its "
        "answers, so claim no gain over the matched filter",
        "no-advantage": f"The estimator {unbiased}, and it shows no advantage over the matched "
        f"filter: it has {ratio} times the variance",
    }[verdict]
