"""Writing a campaign's page, its table, and each of its figures as PNG and PDF."""

from pathlib import Path
from typing import TYPE_CHECKING

from pyverify.io.output import replacing
from pyverify.report.campaign import sections, summarise, table_csv
from pyverify.report.page import write_page

if TYPE_CHECKING:
    from pyverify.campaign.run import CampaignRun


def write_report(run: "CampaignRun", *, page: Path, table: Path, figures: Path) -> None:
    """Replace each file whole. The page holds its own copy of every figure."""
    with replacing(table) as scratch:
        scratch.write_bytes(table_csv(run.plan, run.results))
    figures.mkdir(exist_ok=True)
    images = {}
    for section in sections(run.plan, run.results):
        for name, plot in section.plots.items():
            figure = plot.draw()
            with replacing(figures / f"{name}.png") as scratch:
                figure.savefig(scratch)
                images[plot.caption] = scratch.read_bytes()
            figure.set_layout_engine("none")  # Laying it out again would take as long as drawing.
            with replacing(figures / f"{name}.pdf") as scratch:
                figure.savefig(scratch, metadata={"CreationDate": None})
    write_page(page, summarise(run), images, run.model_copy(update={"computed": []}))
