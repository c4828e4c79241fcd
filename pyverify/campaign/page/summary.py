"""A campaign's results in words and tables, and as CSV."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from pyverify.campaign.page import ceilings, essay, gains
from pyverify.campaign.page.section import Cells, Row, Section
from pyverify.core.estimate import Estimate
from pyverify.core.summary import Summary, Table

if TYPE_CHECKING:
    from pyverify.campaign.plan import Entry, Plan
    from pyverify.campaign.results import Stored
    from pyverify.campaign.run import CampaignRun

_SECTIONS: dict[str, Callable[[Cells[Any]], Section]] = {
    "ceiling": ceilings.section,
    "false-advantage": gains.false_advantages,
    "network": gains.networks,
    "channel": essay.channel,
    "drift": essay.drift,
    "codec": essay.codec,
}


def sections(plan: "Plan", results: Mapping[str, "Stored"]) -> list[Section]:
    """One for each kind of cell that has a result."""
    by_kind: dict[str, list[tuple[Entry, Any]]] = defaultdict(list)
    for entry in plan.cells:
        if entry.name in results:
            by_kind[entry.task.kind].append((entry, results[entry.name].result))
    return [_SECTIONS[kind](cells) for kind, cells in by_kind.items()]


def summarise(run: "CampaignRun") -> Summary:
    """The cells that failed, and then each section's tables."""
    plan, found = run.plan, sections(run.plan, run.results)
    parts: list[Table | str] = [plan.about] if plan.about else []
    if run.failed:
        parts.append(Table(("cell with no result", "why"), list(run.failed.items())))
    parts += [part for section in found for part in section.parts]
    efforts = " and ".join(dict.fromkeys(entry.task.effort for entry in plan.cells))
    seeds = {entry.task.seed for entry in plan.cells}
    seed = f"seed {min(seeds)}" if len(seeds) == 1 else f"{len(seeds)} seeds"
    notes = [note for section in found for note in section.notes]
    return Summary(f"{plan.title} ({efforts} effort, {seed})", parts, notes)


def table_csv(plan: "Plan", results: Mapping[str, "Stored"]) -> bytes:
    """Every section's rows at full precision, in UTF-8."""
    rows = [_flat(row) for section in sections(plan, results) for row in section.rows]
    text = io.StringIO()
    columns = list(dict.fromkeys(["cell", *(key for row in rows for key in row)]))
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def _flat(row: Row) -> dict[str, str | float | None]:
    flat: dict[str, str | float | None] = {}
    for label, value in row.items():
        key = label.replace(" ", "_")
        if isinstance(value, Estimate):
            flat |= {key: value.value, f"{key}_error": value.error}
        elif isinstance(value, str) and value.startswith(("=", "+", "-", "@")):
            flat[key] = f"'{value}"  # A spreadsheet would run it as a formula.
        else:
            flat[key] = value
    return flat
