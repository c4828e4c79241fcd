"""One check's outcome, and the settings that the checks share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pyverify.api.ceiling import ceiling
from pyverify.core.effort import Effort
from pyverify.core.estimate import Estimate
from pyverify.core.record import Value
from pyverify.information.result import Ceiling

ERRORS = 4
"""A comparison fails this many errors out. The battery then fails by chance once in 200 runs."""


class Check(Value):
    """Whether a check passed, and the numbers behind that."""

    name: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Runner:
    """Runs ceilings for the checks, and keeps every result for N6."""

    effort: Effort = Effort.STANDARD
    seed: int = 0
    device: str | None = None
    rungs: Sequence[str] | None = None
    results: list[Ceiling] = field(default_factory=list)

    @property
    def small_effort(self) -> Effort:
        """For the small cases, which are precise with less."""
        return self.effort.pick(Effort.QUICK, Effort.QUICK, Effort.STANDARD)

    def ceiling(self, noise: Any, template: Any = None, **options: Any) -> Ceiling:
        """`pyverify.ceiling` with these settings."""
        settings: dict[str, Any] = {
            "effort": self.small_effort,
            "seed": self.seed,
            "device": self.device,
            "rungs": self.rungs,
        }
        self.results.append(ceiling(noise, template, **settings | options))
        return self.results[-1]


def exceeds(estimate: Estimate, value: float) -> bool:
    """Whether the estimate is over the value by more than chance."""
    return estimate.value - ERRORS * estimate.error > value + 1e-9


def agrees(estimate: Estimate, value: float, slack: float = 0) -> bool:
    """Whether the estimate is within chance, and `slack`, of the value."""
    return abs(estimate.value - value) <= ERRORS * estimate.error + slack + 1e-9
