"""What `pyverify.certify` returns."""

from typing import Literal

from pydantic import Field

from pyverify.core.estimate import Bound, Estimate
from pyverify.core.record import Parameters, Record, Value

Verdict = Literal[
    "impossible",
    "uncertified",
    "reweighting",
    "beyond-linear",
    "better-linear-filter",
    "shrinkage",
    "no-advantage",
]
Finding = Literal["holds", "fails", "undecided"]


class BandRule(Parameters):
    """An amplitude passes if |g| + errors·SE < bias·σ_MF and |g′| + errors·SE < slope."""

    bias: float = 0.1
    slope: float = 0.1
    errors: float = 2.0


class Curves(Value):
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
    """Three kinds, each stricter than the last, to within the band rule's bias.

    Attributes:
        on_average: Over the amplitudes that were injected.
        given_latent: In each quarter of each entry of the latent. None without a latent.
    """

    on_average: Finding
    at_every_amplitude: Finding
    given_latent: Finding | None = None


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
        band: The lowest and highest amplitude of the certified band, or None.
        advantage: Its average over the band. With no band it is pooled over all the amplitudes,
            and supports no claim.
        variance_ratio: V/V_MF over the same amplitudes, with no allowance for the slope.
        upper: An upper bound on any estimator's advantage, where one is known.
        count: The number of noise maps.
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
    estimator: str
    noise: str
    template: str
    shape: tuple[int, int]
    count: int
    seed: int
    sigma_mf: float
    rule: BandRule
    references: References
    unbiased: Unbiasedness
    attribution: Attribution | None = None
    design_ratio: float | None = None
    registration: str | None = None
    notes: list[str] = Field(default_factory=list)
    curves: Curves
