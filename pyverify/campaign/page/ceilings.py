"""Many ceilings in one table, with the noise that has no floor kept apart."""

from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING

from pyverify.campaign.page import charts, grids
from pyverify.campaign.page.section import Cells, Plot, Row, Section, tabulate
from pyverify.core.estimate import Estimate
from pyverify.core.summary import Table
from pyverify.information.result import Ceiling, Cell

if TYPE_CHECKING:
    from pyverify.campaign.plan import Entry, Published

_HEADINGS = {
    "maps": "Noise from files of maps",
    "floored": "Noise with a white floor",
    "floorless": "Noise without a floor: a theoretical limit",
}
_NAMED_IN_A_NOTE = 8


def section(cells: Cells[Ceiling]) -> Section:
    """A table for each regime, the chart, and the grids."""
    regimes = {
        heading: members
        for regime, heading in _HEADINGS.items()
        if (members := [pair for pair in cells if _regime(pair[1]) == regime])
    }
    parts: list[Table | str] = []
    for heading, members in regimes.items():
        shown = [_shown(entry, cell) for entry, result in members for cell in result.cells]
        parts += [f"{heading}.", tabulate(shown)]
    parts.append(
        "η is the most that an unbiased estimator can gain in variance. A range is a bracket, and "
        "the ladder is a lower bound from the maps alone. Where one bright source is listed, η "
        "applies only to faint sources in a weighted stack."
    )
    rows = [_row(entry, result, cell) for entry, result in cells for cell in result.cells]
    chart = Plot("The ceilings. Thin bars are one error.", partial(charts.chart, regimes))
    plots = {"ceilings": chart} if len(cells) <= charts.MOST_ROWS else {}
    plots |= charts.sweeps(cells) | grids.plots(cells)
    return Section(parts, rows, plots, _notes(cells))


def _regime(result: Ceiling) -> str:
    return "maps" if result.model is None else "floored" if result.model["floor"] else "floorless"


def _shown(entry: "Entry", cell: Cell) -> Row:
    if cell.exact:
        eta = f"= {cell.lower}"
    else:
        eta = f"{cell.lower} to {cell.upper}" if cell.upper else f"≥ {cell.lower}"
    ladder = charts.whole_ladder(cell)
    return {
        "cell": entry.name,
        "template": cell.template,
        "σ_MF": Estimate(value=cell.sigma_mf, error=cell.sigma_mf_error),
        "ceiling η": eta,
        "ladder": ladder,
        "one bright source": cell.one_source and f"{cell.one_source:.3f}",
        "published": _published(entry.published.get(cell.template)),
    }


def _published(theirs: "Published | None") -> str | None:
    if theirs is None:
        return None
    rung = theirs.rung and f"{theirs.rung[0]:g} ± {theirs.rung[1]:g}"
    values = {"η": theirs.eta, "rung": rung, "bound": theirs.complete_data}
    return ", ".join(f"{label} {value}" for label, value in values.items() if value)


def _row(entry: "Entry", result: Ceiling, cell: Cell) -> Row:
    row: Row = {"cell": entry.name, **entry.point, "regime": _regime(result)}
    row |= {
        "template": cell.template,
        "sigma_mf": Estimate(value=cell.sigma_mf, error=cell.sigma_mf_error),
        "sigma_peak": cell.sigma_peak,
        "lower": cell.lower,
        "lower_method": cell.lower.method,
    }
    if cell.upper:
        row |= {"upper": cell.upper, "upper_method": cell.upper.method}
    for field in ("well_inferable", "complete_data", "one_source", "heavy_tailed", "verdict"):
        row[field] = getattr(cell, field)
    return row | {f"{name}_rung": rung for name, rung in cell.rungs.items()}


def _notes(cells: Cells[Ceiling]) -> list[str]:
    owners = defaultdict(list)
    for entry, result in cells:
        for note in dict.fromkeys(note for cell in result.cells for note in cell.notes):
            owners[note].append(entry.name)
    return [
        f"{', '.join(names) if len(names) <= _NAMED_IN_A_NOTE else f'{len(names)} cells'}: {note}"
        for note, names in owners.items()
    ]
