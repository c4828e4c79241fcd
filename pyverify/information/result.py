"""What `pyverify.ceiling` returns."""

from typing import Any, Literal

from pydantic import Field

from pyverify.core.errors import InputError
from pyverify.core.estimate import Bound, Estimate
from pyverify.core.record import Record, Value
from pyverify.information.channels import Channels
from pyverify.information.cumulants import EventSummary

Verdict = Literal["no gain", "little to gain", "gain", "nothing found"]


class LatentInference(Value):
    """How well one map shows its latent.

    Attributes:
        errors: The median posterior standard deviation of each entry.
        nodes: The size, along each entry, of the grid on which the posterior converged.
        lost_share: The part of η_wi − 1 that not knowing the latent costs.
    """

    errors: dict[str, float]
    nodes: dict[str, int]
    lost_share: float


class Tiers(Value):
    """η = η_T1·η_T2.

    Attributes:
        covariance: η_T1, the ceiling of the Gaussian surrogate.
        higher_order: η_T2, from the lower end of the bracket.
        higher_order_upper: The same from its upper end.
    """

    covariance: Estimate
    higher_order: Estimate
    higher_order_upper: Estimate | None


class Profile(Value):
    """Rings of |k|, in cycles per pixel, for plots.

    Attributes:
        band: Each ring's share of the matched filter's information.
        gain: The information spectrum over the Gaussian one, J(k)·S(k), where it is known exactly.
    """

    k: list[float]
    band: list[float]
    gain: list[float] | None = None


class Cell(Value):
    """The ceiling η for one noise and one template.

    Attributes:
        sigma_mf: The matched filter's standard deviation, in the template's amplitude.
        sigma_mf_error: Its standard error; 0 for a model.
        sigma_peak: σ_MF for that shape scaled to a peak of 1, in the map's units.
        lower, upper: The bracket on η. They are equal for an exact result, and `upper` is None
            where none is known.
        rungs: The lower bound from each rung that was run.
        first_rung: The simplest rung that is 3 errors over 1.
        well_inferable, complete_data: The closed-form upper bounds that the model has.
        chains: The posterior chains' `lower` and `upper` bounds.
        one_source: What one bright source gains, where that is known to differ from η.
        weight_map: What a weight map gains in unevenly deep maps. η is then counted on top of it.
        heavy_tailed: A few maps hold most of the variance, so the error is too small.
        advice: One sentence that says what to do.
    """

    template: str
    sigma_mf: float
    sigma_mf_error: float = 0.0
    sigma_peak: float | None = None
    lower: Bound
    upper: Bound | None
    rungs: dict[str, Estimate] = Field(default_factory=dict)
    first_rung: str | None = None
    well_inferable: float | None = None
    complete_data: float | None = None
    chains: dict[str, Estimate] | None = None
    one_source: float | None = None
    weight_map: Estimate | None = None
    heavy_tailed: bool = False
    channels: Channels | None = None
    latent: LatentInference | None = None
    events: EventSummary | None = None
    tiers: Tiers | None = None
    profile: Profile | None = None
    verdict: Verdict
    advice: str
    notes: list[str] = Field(default_factory=list)

    @property
    def exact(self) -> bool:
        """Whether the bracket is one value."""
        return self.lower == self.upper


class Ceiling(Record):
    """One cell a template. With a single template, its cell's fields can be read from here too.

    Attributes:
        noise: The model's or the file's name.
        model: The model in full, where there is one.
        integrates_down: Whether η is a factor in observing time. None where that is not known.
    """

    kind: Literal["ceiling"] = "ceiling"
    noise: str
    model: dict[str, Any] | None = None
    unit: str = ""
    effort: str
    seed: int
    integrates_down: bool | None = None
    cells: list[Cell]

    def cell(self, template: str) -> Cell:
        """The cell of the template with that name."""
        for cell in self.cells:
            if cell.template == template:
                return cell
        raise InputError(f"this result has no template {template!r}", template)

    def __getattr__(self, name: str) -> Any:
        if name not in (*Cell.model_fields, "exact"):
            raise AttributeError(f"a ceiling has no {name!r}")
        if len(self.cells) != 1:
            raise AttributeError(f"there are {len(self.cells)} templates: use .cell(NAME).{name}")
        return getattr(self.cells[0], name)
