"""A campaign's results in words and as CSV, and its page with each figure as PNG and PDF."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from matplotlib.backends.backend_agg import FigureCanvasAgg

from pyverify.campaign.page import ceilings, experiments
from pyverify.campaign.page.section import Cells, Plot, Row, Section
from pyverify.campaign.plan import Entry, Plan
from pyverify.campaign.results import CampaignRun, CellRecord
from pyverify.core.estimate import Estimate
from pyverify.core.output import replacing
from pyverify.core.page import write_page
from pyverify.core.summary import Summary, Table
from pyverify.data.catalogues import inert

_SECTIONS: dict[str, Callable[[Cells[Any]], Section]] = {
    "ceiling": ceilings.section,
    "false-advantage": experiments.false_advantages,
    "network": experiments.networks,
    "channel": experiments.channel,
    "drift": experiments.drift,
    "codec": experiments.codec,
}


def sections(plan: Plan, results: Mapping[str, CellRecord]) -> list[Section]:
    """One for each kind of cell that has a result."""
    by_kind: dict[str, list[tuple[Entry, Any]]] = defaultdict(list)
    for entry in plan.cells:
        if entry.name in results:
            by_kind[entry.task.kind].append((entry, results[entry.name].result))
    return [_SECTIONS[kind](cells) for kind, cells in by_kind.items()]


def summarise(run: CampaignRun) -> Summary:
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


def table_csv(plan: Plan, results: Mapping[str, CellRecord]) -> bytes:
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
        else:
            flat[key] = inert(value) if isinstance(value, str) else value
    return flat


def write_report(run: CampaignRun, *, page: Path, table: Path, figures: Path) -> None:
    """Replace each file whole. The page holds its own copy of every figure."""
    with replacing(table) as scratch:
        scratch.write_bytes(table_csv(run.plan, run.results))
    figures.mkdir(exist_ok=True)
    plots = _plots(run)
    images = {plot.caption: _save(plot, figures, name) for name, plot in plots.items()}
    _drop_stale(figures, set(plots))
    write_page(page, summarise(run), images, run.model_copy(update={"computed": []}))


def _plots(run: CampaignRun) -> dict[str, Plot]:
    found = sections(run.plan, run.results)
    return {name: plot for section in found for name, plot in section.plots.items()}


def _save(plot: Plot, folder: Path, name: str) -> bytes:
    """Write the figure in both formats, and return the PNG.

    `savefig` would draw a figure with a layout engine twice for each format, so it is laid out
    once and the engine is taken off.
    """
    figure = plot.draw()
    FigureCanvasAgg(figure)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    with replacing(folder / f"{name}.pdf") as scratch:
        figure.savefig(scratch, metadata={"CreationDate": None})
    with replacing(folder / f"{name}.png") as scratch:
        figure.savefig(scratch)
        return scratch.read_bytes()


def _drop_stale(figures: Path, names: set[str]) -> None:
    """Remove the figures that the last report drew and this one did not. Other files stay."""
    index = figures / ".drawn"
    stale = set(index.read_text(encoding="utf-8").split()) - names if index.is_file() else set()
    for path in [*figures.glob("*.png"), *figures.glob("*.pdf")]:
        if path.stem in stale:
            path.unlink()
    index.write_text("\n".join(sorted(names)), encoding="utf-8")
