"""Writing a campaign's page, its table, and each of its figures as PNG and PDF."""

from pathlib import Path
from typing import TYPE_CHECKING

from pyverify.campaign.page.summary import sections, summarise, table_csv
from pyverify.core.output import replacing
from pyverify.core.page import write_page

if TYPE_CHECKING:
    from pyverify.campaign.run import CampaignRun


def write_report(run: "CampaignRun", *, page: Path, table: Path, figures: Path) -> None:
    """Replace each file whole. The page holds its own copy of every figure."""
    with replacing(table) as scratch:
        scratch.write_bytes(table_csv(run.plan, run.results))
    figures.mkdir(exist_ok=True)
    images, found = {}, sections(run.plan, run.results)
    for section in found:
        for name, plot in section.plots.items():
            figure = plot.draw()
            with replacing(figures / f"{name}.png") as scratch:
                figure.savefig(scratch)
                images[plot.caption] = scratch.read_bytes()
            figure.set_layout_engine("none")  # Laying it out again would take as long as drawing.
            with replacing(figures / f"{name}.pdf") as scratch:
                figure.savefig(scratch, metadata={"CreationDate": None})
    _drop_stale(figures, {name for section in found for name in section.plots})
    write_page(page, summarise(run), images, run.model_copy(update={"computed": []}))


def _drop_stale(figures: Path, names: set[str]) -> None:
    """Remove the figures that the last report drew and this one did not. Other files stay."""
    index = figures / ".drawn"
    stale = set(index.read_text(encoding="utf-8").split()) - names if index.is_file() else set()
    for path in [*figures.glob("*.png"), *figures.glob("*.pdf")]:
        if path.stem in stale:
            path.unlink()
    index.write_text("\n".join(sorted(names)), encoding="utf-8")
