"""`pyverify campaign`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pyverify.cli import options
from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.summary import printable

if TYPE_CHECKING:
    from pyverify.campaign.results import CampaignRun

campaign = typer.Typer(
    name="campaign",
    help="Run many cells into a folder, resumably, and audit it.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a campaign.")]


@campaign.command()
def run(
    name: Annotated[
        str, typer.Argument(metavar="NAME|FILE.toml", help="`campaign list` gives the names.")
    ],
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="DIR", help="New, empty, or this campaign's.")
    ],
    effort: Annotated[Effort | None, typer.Option(help="Replaces the file's effort.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Replaces the file's seed.")] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Local processes. [default: one a core]")
    ] = None,
    mpi: Annotated[bool, typer.Option("--mpi", help="Use the ranks of mpiexec or srun.")] = False,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Compute the cells that DIR lacks, and write its report."""
    from pyverify.campaign.run import mpi_ranks, run_campaign

    if mpi and jobs is not None:
        raise InputError("with --mpi the ranks do the work: leave out --jobs")
    with mpi_ranks() if mpi else nullcontext() as ranks:
        if mpi and ranks is None:
            return
        result = run_campaign(
            name,
            out,
            effort=effort,
            seed=seed,
            jobs=jobs,
            executor=ranks,
            device=device,
            log=lambda line: print(printable(line), file=sys.stderr, flush=True),
        )
    _show(result, out, as_json=as_json)


@campaign.command()
def audit(
    folder: Folder,
    recompute: Annotated[
        int, typer.Option(min=1, metavar="COUNT", help="How many cells to compute again.")
    ] = 1,
    seed: Annotated[
        int | None, typer.Option(min=0, help="Picks those cells. [default: unpredictable]")
    ] = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Certify that DIR is complete, unedited, consistent and reproducible."""
    from pyverify.campaign.audit import audit_campaign, summarise
    from pyverify.cli.terminal import progress_bars, show

    with progress_bars():
        certificate = audit_campaign(folder, recompute=recompute, seed=seed, device=device)
    show(summarise(certificate), certificate, as_json=as_json)
    certificate.require()


@campaign.command()
def report(folder: Folder, as_json: options.Json = False) -> None:
    """Bring DIR's report up to date, and compute nothing."""
    from pyverify.campaign.run import report_campaign

    _show(report_campaign(folder), folder, as_json=as_json)


@campaign.command("list")
def names() -> None:
    """The built-in campaigns."""
    from pyverify.campaign.plan import built_in
    from pyverify.cli.terminal import show
    from pyverify.core.summary import Summary, Table
    from pyverify.data.documents import read_toml

    rows = [(name, read_toml(path)["title"]) for name, path in built_in().items()]
    show(Summary("Built-in campaigns", [Table(("name", "what it computes"), rows)]))


def _show(result: CampaignRun, folder: Path, *, as_json: bool) -> None:
    from pyverify.campaign.page.report import summarise
    from pyverify.cli.terminal import note, show

    show(summarise(result), result, as_json=as_json)
    note(f"The report is {folder / 'report.html'}")
    result.require()
