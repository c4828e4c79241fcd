"""Running a campaign: compute the cells that the folder lacks, then write its report."""

from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import chdir, closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Literal

from pyverify.campaign.folder import Folder
from pyverify.campaign.plan import Entry, Plan, load_plan
from pyverify.campaign.results import Stored, attempt, check_device, code_digest
from pyverify.campaign.workers import on_executor, on_processes
from pyverify.core.effort import Effort
from pyverify.core.errors import CheckFailedError
from pyverify.core.record import Record


class CampaignRun(Record):
    """The state of a campaign's folder.

    Attributes:
        results: Each finished cell, by name, in the plan's order.
        computed: The cells that this call computed. The other results were there already.
        failed: Why each other cell has no result.
    """

    kind: Literal["campaign-run"] = "campaign-run"
    plan: Plan
    results: dict[str, Stored]
    computed: list[str]
    failed: dict[str, str]

    def require(self) -> None:
        """Raise `CheckFailedError` unless every cell has a result."""
        if self.failed:
            count = f"{len(self.failed)} of {len(self.plan.cells)}"
            raise CheckFailedError(f"{count} cells have no result: {', '.join(self.failed)}")


def run_campaign(
    campaign: str | PathLike[str],
    out: str | PathLike[str],
    *,
    effort: Effort | str | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    device: str | None = None,
    log: Callable[[str], None] = lambda line: None,
) -> CampaignRun:
    """Bring the folder `out` up to date with a campaign. A failed cell does not stop the rest.

    A cell is skipped if its result is there, unedited, for the same specification, inputs and
    code. Workers are spawned, so a script must call this under `if __name__ == "__main__":`.

    Args:
        campaign: A built-in campaign's name, or a TOML file.
        out: A folder that is new, empty, or this campaign's.
        effort, seed: Replace the file's own.
        jobs: The number of local processes. The default is one a core.
        executor: Processes of your own to compute the cells, in place of the local ones.
        device: Where torch runs. The default is CUDA if there is one.
        log: Called with a line of text as each cell ends.

    Raises:
        InputError: Before anything is written, for a faulty campaign or a folder that is taken.
    """
    plan, folder = load_plan(campaign, effort=effort, seed=seed), Folder(Path(out).absolute())
    check_device(device)
    with folder.claimed(plan.name):
        folder.save_plan(plan)
        pending = _pending(folder, plan, log)
        work = partial(attempt, home=plan.working_folder, device=device)
        attempts = (
            on_executor(work, pending, executor) if executor else on_processes(work, pending, jobs)
        )
        computed, failed = [], {}
        with closing(attempts):
            for count, ended in enumerate(attempts, 1):
                if ended.text is None:
                    failed[ended.name] = str(ended.failure)
                else:
                    folder.save_result(ended.name, ended.text)
                    computed.append(ended.name)
                status = f"failed: {ended.failure}" if ended.failure else f"{ended.seconds:.1f} s"
                log(f"[{count}/{len(pending)}] {ended.name}: {status}")
        return _report(folder, plan, computed, failed)


def report_campaign(out: str | PathLike[str]) -> CampaignRun:
    """Bring the report up to date with the results in a folder, and compute nothing."""
    folder = Folder(Path(out))
    with folder.claimed(folder.plan().name):
        return _report(folder, folder.plan(), [], {})


def _pending(folder: Folder, plan: Plan, log: Callable[[str], None]) -> list[Entry]:
    """The cells to compute, the longest first."""
    found = folder.results(plan)[0]
    outdated = {name for name, stored in found.items() if stored.code != code_digest()}
    done = {name for name, stored in found.items() if stored.measured} - outdated
    pending = [entry for entry in plan.cells if entry.name not in done]
    redone = f", {len(outdated)} of them because the code has changed" if outdated else ""
    log(f"{len(done)} done already, {len(pending)} to compute{redone}")
    with chdir(plan.working_folder):
        return sorted(pending, key=lambda entry: -entry.task.cost())


def _report(folder: Folder, plan: Plan, computed: list[str], failed: dict[str, str]) -> CampaignRun:
    results, faults = folder.results(plan)
    run = CampaignRun(
        plan=plan.model_copy(update={"home": None}),
        results={name: stored for name, stored in results.items() if name not in failed},
        computed=sorted(computed),
        failed=faults | failed,
    )
    content = run.model_dump(mode="json", exclude={"computed"}) | {"code": code_digest(without=())}
    with folder.reporting(content) as current:
        if not current:
            from pyverify.campaign.page.files import write_report

            write_report(run, page=folder.page, table=folder.table, figures=folder.figures)
    return run
