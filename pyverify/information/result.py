"""What `pyverify.ceiling` returns."""

from typing import Any, Literal

from pydantic import Field

from pyverify.core.errors import InputError
from pyverify.core.estimate import Bound, Estimate
from pyverify.core.record import Record, Value
from pyverify.noise.evidence import Details
from pyverify.noise.interface import Description

Outlook = Literal["no gain", "little to gain", "gain", "nothing found"]


class Tiers(Value):
    """η as the product of two factors.

    Attributes:
        covariance: η_T1, the part that comes from a covariance that changes from map to map.
        higher_order: η_T2, the rest, from the lower end of the bracket.
        higher_order_upper: The same from its upper end.
    """

    covariance: Estimate
    higher_order: Estimate
    higher_order_upper: Estimate | None


class Cell(Details):
    """The ceiling η for one noise and one template.

    Attributes:
        lower, upper: The bracket on η. They are equal for an exact result, and `upper` is None
            where none is known.
        advice: What to do next.
        theorems: The names of the Lean theorems that the bounds rest on.
    """

    template: str
    lower: Bound
    upper: Bound | None
    tiers: Tiers | None = None
    verdict: Outlook
    advice: str
    notes: list[str] = Field(default_factory=list)
    theorems: list[str] = Field(default_factory=list)

    @property
    def exact(self) -> bool:
        """Whether the bracket is one value."""
        return self.lower == self.upper


class Ceiling(Description, Record):
    """One cell a template. With a single template, its cell's fields can be read from here too."""

    kind: Literal["ceiling"] = "ceiling"
    effort: str
    seed: int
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
