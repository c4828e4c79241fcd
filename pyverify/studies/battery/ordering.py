"""N6: in stored results, no lower bound exceeds an upper bound. Rungs need not be ordered."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from scipy import special

from pyverify.core.estimate import Estimate
from pyverify.information.result import Ceiling, Cell
from pyverify.studies.battery.check import Check

FALSE_ALARM = 1e-3
"""The chance that sound results fail, however many comparisons they hold."""


def audit_ordering(results: Sequence[Ceiling]) -> Check:
    """Compare each lower bound with each upper bound of the same model and template, and with 1.

    Single rungs may fall under 1: a test function can be worse than the matched filter.
    """
    comparisons = list(_comparisons(results))
    limit = -special.ndtri(FALSE_ALARM / max(1, len(comparisons)))
    faults = [
        f"{where} ({low} against {high})"
        for where, low, high in comparisons
        if not low.value - high.value <= limit * math.hypot(low.error, high.error) + 1e-9
    ]
    summary = f"Ordering: {len(comparisons)} comparisons at {limit:.1f} errors"
    detail = f"{summary}; {'; '.join(faults[:5])}" if faults else f"{summary}, all in order"
    return Check(name="N6", passed=not faults, detail=detail)


def _comparisons(results: Sequence[Ceiling]) -> Iterator[tuple[str, Estimate, Estimate]]:
    """(what would be wrong, the value that must be lower, the value that must be higher)."""
    groups: dict[tuple[object, object], list[tuple[str, Cell]]] = defaultdict(list)
    for number, result in enumerate(results):
        model = json.dumps(result.model, sort_keys=True)
        for position, cell in enumerate(result.cells):
            # Only a model and a name together say what a cell is. Arrays all have one name.
            known = result.model is not None and cell.template != "array" and "image" not in model
            key = (model, cell.template) if known else (number, position)
            groups[key].append((f"{result.noise}, {cell.template}", cell))
    for members in groups.values():
        uppers = [upper for _, cell in members for upper in _uppers(cell)]
        for name, cell in members:
            yield f"{name}: the lower bound is under 1", Estimate(value=1), cell.lower
            lowers = {"the lower bound": cell.lower} | {
                f"the {k} rung": v for k, v in cell.rungs.items()
            }
            for label, lower in lowers.items():
                for upper in uppers:
                    yield f"{name}: {label} is over an upper bound", lower, upper


def _uppers(cell: Cell) -> list[Estimate]:
    closed = [Estimate(value=x) for x in (cell.well_inferable, cell.complete_data) if x is not None]
    return closed + ([cell.upper] if cell.upper else [])
