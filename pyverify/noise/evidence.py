"""What one method learns about the ceiling η of one source. A result is the best of them."""

from dataclasses import dataclass, field

import numpy as np
from pydantic import Field

from pyverify.core.covariance import MatchedFilter
from pyverify.core.estimate import Bound, Estimate
from pyverify.core.multifilter import BandGain
from pyverify.core.record import Value
from pyverify.core.types import Floats
from pyverify.data.preparation.findings import Picture
from pyverify.noise.bounds.channels import Channels
from pyverify.noise.bounds.cumulants import EventSummary


class LatentInference(Value):
    """How well one map shows its latent, the parameters that vary from map to map.

    Attributes:
        errors: The median posterior standard deviation of each parameter.
        nodes: The size, along each parameter, of the grid on which the posterior converged.
        lost_share: The part of η_wi − 1 that not knowing the latent costs.
    """

    errors: dict[str, float]
    nodes: dict[str, int]
    lost_share: float


class Rings(Value):
    """Values by spatial frequency |k|, in cycles per pixel, for plots.

    Attributes:
        band: Each ring's share of the matched filter's information.
        gain: The information spectrum over the Gaussian one, J(k)·S(k), where it is known exactly.
    """

    k: list[float]
    band: list[float]
    gain: list[float] | None = None

    @classmethod
    def of(cls, matched: MatchedFilter, information: Floats | None = None) -> Rings:
        """For a filter, and the information spectrum J(k) if that is known."""
        grid, kept = matched.source.grid, matched.kept
        resolution = min(128, *grid.shape)
        rings, ring = np.unique(np.rint(grid.k[kept] * resolution), return_inverse=True)
        gain = None
        if information is not None:
            ratio = (information * matched.spectrum)[kept]
            gain = (np.bincount(ring, ratio) / np.bincount(ring)).round(4).tolist()
        band = np.bincount(ring, matched.band[kept]).round(6)
        return cls(k=(rings / resolution).round(5).tolist(), band=band.tolist(), gain=gain)


class Uses(Value):
    """Who gets the gain of the best rung, from sources put into maps that it had not seen.

    Attributes:
        stack_limit: The amplitude, in σ_MF, up to which the score's response is proportional to
            within 5%. A stack of fainter sources gets all of the rung's gain.
        one_source: The gain in variance for one source, at any brightness.
        habit: What a faint stack gains if point sources are subtracted before the matched filter.
        habit_threshold: The significance over which that subtraction does best, of 2, 3 and 5σ.
    """

    stack_limit: Estimate
    one_source: Estimate
    habit: Estimate
    habit_threshold: float


class Details(Value):
    """What the methods find besides their bounds. Each sets only the fields that it knows.

    Attributes:
        sigma_mf: The matched filter's standard deviation, in the template's amplitude.
        sigma_mf_error: Its standard error, which is 0 for a model.
        sigma_peak: The filter's error on the source's peak, in the map's unit.
        jansky: The flux in Jy of a source whose peak is 1, where the map's unit tells that.
        bands: What the linear filter gains by joining the bands, where there are several.
        rungs: The lower bound from each class of estimator that was fitted.
        first_rung: The simplest of them that helps by more than 3 errors.
        well_inferable, complete_data: The closed-form upper bounds that a model has.
        chains: The posterior chains' `lower` and `upper` bounds.
        one_source: What one bright source gains, where that is known to differ from η.
        weight_map: What a weight map gains in unevenly deep maps. η is then counted on top of it.
        withheld: Why maps have no upper bound, in a sentence or two.
        heavy_tailed: Whether a few maps are so loud that the lower bound had to discount them.
        picture: What the page draws of a user's maps.
    """

    sigma_mf: float = 0.0
    sigma_mf_error: float = 0.0
    sigma_peak: float | None = None
    jansky: float | None = None
    bands: BandGain | None = Field(default=None, exclude_if=lambda gain: gain is None)
    rungs: dict[str, Estimate] = Field(default_factory=dict)
    first_rung: str | None = None
    well_inferable: float | None = None
    complete_data: float | None = None
    chains: dict[str, Estimate] | None = None
    one_source: float | None = None
    weight_map: Estimate | None = None
    uses: Uses | None = None
    withheld: str | None = None
    heavy_tailed: bool = False
    channels: Channels | None = None
    latent: LatentInference | None = None
    events: EventSummary | None = None
    profile: Rings | None = None
    picture: Picture | None = Field(default=None, exclude_if=lambda picture: picture is None)


@dataclass(frozen=True, eq=False)
class Evidence:
    """One method's answer. It is exact where both bounds are the same.

    Attributes:
        lower, upper: Each names its method, and what it assumes.
        theorems: The names of the Lean theorems that it rests on.
        surrogate: The ceiling once each map is replaced by Gaussian noise of its own covariance.
    """

    lower: Bound | None = None
    upper: Bound | None = None
    theorems: tuple[str, ...] = ()
    details: Details = field(default_factory=Details)
    notes: tuple[str, ...] = ()
    surrogate: Estimate | None = None

    @property
    def exact(self) -> bool:
        """Whether it settles η."""
        return self.lower is not None and self.lower == self.upper


STAM = Bound(value=1, method="Stam's inequality")
BASICS = ("cramer_rao", "one_le_ceiling", "ceiling_eq_one_iff", "information_ordering")
"""The theorems behind every ceiling."""


def tightest_upper(evidence: list[Evidence]) -> Bound | None:
    """The exact value if there is one, and else the lowest upper bound."""
    exact = [found for found in evidence if found.exact]
    bounds = [found.upper for found in exact or evidence if found.upper is not None]
    return min(bounds, key=lambda bound: bound.value, default=None)


def tightest_lower(evidence: list[Evidence]) -> Bound:
    """The exact value, if any. Else a bound stands until one beats it by more than chance."""
    best = STAM
    for found in evidence:
        if found.lower is None:
            continue
        if found.exact:
            return found.lower
        chance = max(found.lower.error**2 - best.error**2, 0) ** 0.5
        if best is STAM or found.lower.value - 2 * chance > best.value:
            best = found.lower
    return best
