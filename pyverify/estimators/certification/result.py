"""What `pyverify.certify` returns."""

from typing import Literal

from pydantic import Field

from pyverify.core.estimate import Bound, Estimate
from pyverify.core.record import Parameters, Record, Value
from pyverify.data.dataset import Reading

Verdict = Literal[
    "impossible",
    "uncertified",
    "reweighting",
    "beyond-linear",
    "better-linear-filter",
    "shrinkage",
    "undecided",
    "no-advantage",
]
Status = Literal["holds", "fails", "undecided"]


class RangeRule(Parameters):
    """An amplitude passes if |g| + errors·SE < bias·σ_MF and |g′| + errors·SE < slope."""

    bias: float = 0.1
    slope: float = 0.1
    errors: float = 2.0


class AmplitudeCurves(Value):
    """One value for each amplitude, in the template's units. Errors are one standard error.

    Attributes:
        bias: g(A) = E[Â | A] − A.
        variance: V(A).
        slope: 1 + g′(A). Its error includes that of the finite difference.
        advantage: (1 + g′)²·V_MF/V, where V_MF is measured on the same maps.
    """

    amplitude: list[float]
    bias: list[float]
    bias_error: list[float]
    variance: list[float]
    variance_error: list[float]
    slope: list[float]
    slope_error: list[float]
    advantage: list[float]
    advantage_error: list[float]


class References(Value):
    """Variances to compare with. One that is not known is None.

    Attributes:
        ensemble: Of the best linear filter for the whole ensemble, σ²_MF.
        weight_map: Of that filter rescaled map by map, at A = 0.
        oracle: Of the filter that knows each map's covariance, E_z[1/I_z].
        cramer_rao: No unbiased estimator is below this. It is σ²_MF over the ceiling's upper bound.
        complete_data: What would be left if all but the Gaussian background could be removed.
        envelope: Pairs of an amplitude and the least variance of any rescaling there.
    """

    ensemble: float
    weight_map: float | None = None
    oracle: float | None = None
    cramer_rao: float | None = None
    complete_data: float | None = None
    envelope: list[tuple[float, float]] = Field(default_factory=list)


class Unbiasedness(Value):
    """Three kinds, each stricter than the last, to within the rule's bias.

    Attributes:
        on_average: Over the amplitudes that were injected.
        given_latent: In each quarter of each entry of the latent. None without a latent.
    """

    on_average: Status
    at_every_amplitude: Status
    given_latent: Status | None = None


class Attribution(Value):
    """How much of the advantage needs noise that is not Gaussian.

    Attributes:
        surrogate: The advantage, on the Gaussian surrogate, of a twin that was trained there.
        difference: The estimator's advantage less that, over the same amplitudes.
    """

    surrogate: Estimate
    difference: Estimate


class Certification(Record):
    """The verdict on one estimator, for one noise and one template.

    Attributes:
        sentence: The verdict in plain words, with what it assumes.
        band: The lowest and highest amplitude of the certified range, or None.
        advantage: Its average over that range. With no range it is pooled over all the amplitudes,
            and supports no claim.
        variance_ratio: V/V_MF over the same amplitudes, with no allowance for the slope.
        upper: An upper bound on any estimator's advantage, where one is known.
        maps_needed: About how many maps would settle the verdict or certify a range, where the
            errors are too large for that now.
        read: What was understood from a user's files.
        count: The number of noise maps.
        peak: The source's peak in `unit` for an amplitude of 1. None for several bands.
        jitter: The rms error of each source's position along each axis, in pixels.
        design_ratio: σ_MF/std(A) under the training prior, for an estimator of ours that has one.
        registration: The digest of the registration that was followed.
    """

    kind: Literal["certification"] = "certification"
    verdict: Verdict
    sentence: str
    band: tuple[float, float] | None
    advantage: Estimate
    variance_ratio: Estimate
    upper: Bound | None
    maps_needed: int | None = None
    estimator: str
    noise: str
    read: Reading | None = None
    template: str
    shape: tuple[int, int]
    count: int
    seed: int
    sigma_mf: float
    sigma_mf_error: float = 0.0
    peak: float | None = None
    unit: str = ""
    jitter: float = 0.0
    rule: RangeRule
    references: References
    unbiased: Unbiasedness
    attribution: Attribution | None = None
    design_ratio: float | None = None
    registration: str | None = None
    notes: list[str] = Field(default_factory=list)
    curves: AmplitudeCurves

    def in_words(self, assumption: str | None) -> str:
        """The verdict as a sentence or two, with what it takes on trust."""
        unbiased = "has no certified range"
        if self.band is not None:
            low, high = (end * (self.peak or 1) for end in self.band)
            what, unit = ("peaks", self.unit) if self.peak else ("amplitudes", "")
            unbiased = f"is unbiased for {what} from {low:.3g} to {high:.3g} {unit}".strip()
        gain = (
            f"{1 - max(self.advantage.value, 1) ** -0.5:.0%} smaller errors than the matched "
            f"filter (an advantage of {self.advantage} in variance)"
        )
        limit = self.upper and f"{self.upper} ({self.upper.method})"
        words = {
            "impossible": f"The estimator gains more than any can in this noise, {limit}, so look "
            "for leakage, over-fitting, a hidden bias or a wrong template",
            "uncertified": "The estimator seems to gain, but it has no certified range of "
            "amplitudes, so claim nothing",
            "reweighting": f"The estimator {unbiased}, but it gains by giving noisy maps less "
            "weight, which helps a stack of faint sources and not one bright source",
            "beyond-linear": f"The estimator {unbiased}, and there it beats every linear filter, "
            f"with {gain}",
            "better-linear-filter": f"The estimator {unbiased}, and there it has {gain}, which a "
            "better linear filter could explain",
            "shrinkage": f"The estimator {unbiased}, and its lower variance comes from shrinking "
            "its answers, so claim no gain over the matched filter",
            "undecided": f"These {self.count:,} maps are too few to tell whether the estimator is "
            "unbiased and beats the matched filter",
            "no-advantage": f"The estimator {unbiased}, and it shows no advantage over the matched "
            f"filter: it has {self.variance_ratio} times the variance",
        }[self.verdict]
        words += f", assuming that {assumption}." if assumption else "."
        if self.verdict == "impossible" and self.upper and self.upper.assumes:
            words += f" {self.upper.assumes}"
        if self.maps_needed and self.verdict in ("undecided", "uncertified"):
            words += (
                f" About {self.maps_needed:,} maps, or {self.maps_needed / self.count:,.1f} times "
                "as much data, would decide."
            )
        return words
