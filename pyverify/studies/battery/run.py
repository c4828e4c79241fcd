"""Running the battery."""

from collections.abc import Callable, Sequence
from typing import Literal

from pyverify.core.effort import Effort
from pyverify.core.errors import unknown_name
from pyverify.core.record import Record
from pyverify.information.result import Ceiling
from pyverify.studies.battery import gaussian, non_gaussian
from pyverify.studies.battery.check import Check, Runner
from pyverify.studies.battery.ordering import audit_ordering

CHECKS: dict[str, Callable[[Runner], Check]] = {
    "N1": gaussian.white_noise,
    "N2": gaussian.red_noise,
    "N3": non_gaussian.independent_pixels,
    "N4": non_gaussian.any_template,
    "N4b": non_gaussian.smooth_spikes,
    "N5": gaussian.amplitude_mixture,
    "N7": non_gaussian.solvable_confusion,
    "N8": gaussian.band_edge,
    # Last, so that it sees the results of the others.
    "N6": lambda runner: audit_ordering(runner.results),
}


class Battery(Record):
    """The outcome of each check that was run."""

    kind: Literal["battery"] = "battery"
    effort: str
    seed: int
    checks: list[Check]
    passed: bool


def run_battery(
    *,
    only: Sequence[str] | None = None,
    stored: Sequence[Ceiling] = (),
    effort: Effort | str = Effort.STANDARD,
    seed: int = 0,
    device: str | None = None,
) -> Battery:
    """Run every check, or `only` those named. N6 also audits the `stored` results."""
    for name in only or ():
        if name not in CHECKS:
            raise unknown_name("check", name, sorted(CHECKS))
    runner = Runner(Effort(effort), seed, device, results=list(stored))
    checks = [check(runner) for name, check in CHECKS.items() if not only or name in only]
    return Battery(
        effort=runner.effort.value,
        seed=seed,
        checks=sorted(checks, key=lambda check: check.name),
        passed=all(check.passed for check in checks),
    )
