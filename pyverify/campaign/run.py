"""Running a campaign: local processes or MPI ranks compute the cells that its folder lacks."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    as_completed,
    wait,
)
from contextlib import chdir, closing, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import cast

from threadpoolctl import threadpool_limits

from pyverify.campaign.folder import Folder
from pyverify.campaign.plan import Entry, Plan, load_plan
from pyverify.campaign.results import Attempt, CampaignRun, attempt, check_device, code_digest
from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.threads import thread_count

Work = Callable[[Entry], Attempt]

_DIED = "its process died, perhaps for want of memory. Fewer --jobs need less."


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
        # The audit reads the stored plan, in which a default such as 100 has become 100.0.
        return _report(folder, folder.plan(), computed, failed)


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
            from pyverify.campaign.page.report import write_report

            write_report(run, page=folder.page, table=folder.table, figures=folder.figures)
    return run


def on_executor(work: Work, entries: Sequence[Entry], executor: Executor) -> Generator[Attempt]:
    """The attempts, as they finish."""
    futures = [executor.submit(work, entry) for entry in entries]
    try:
        yield from (future.result() for future in as_completed(futures))
    finally:
        for future in futures:
            future.cancel()


def on_processes(work: Work, entries: Sequence[Entry], jobs: int | None) -> Generator[Attempt]:
    """The attempts, as they finish. A single job runs in this process.

    Each process is a pool of its own, since a death in a shared pool fails every waiting cell.
    """
    jobs = min(jobs or thread_count(), len(entries))
    if jobs <= 1:
        yield from map(work, entries)
        return
    # A fork after numba or torch has started its threads can hang.
    context = multiprocessing.get_context("spawn")
    threads = max(1, thread_count() // jobs)
    stopped, keep_going = context.Pipe(duplex=False)
    waiting, idle = list(reversed(entries)), list[Executor]()
    running: dict[Future[Attempt], tuple[Entry, Executor]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                if not idle:
                    idle.append(ProcessPoolExecutor(1, context, _start, (threads, stopped.poll)))
                entry, pool = waiting.pop(), idle.pop()
                running[pool.submit(work, entry)] = entry, pool
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                entry, pool = running.pop(future)
                if isinstance(future.exception(), BrokenExecutor):
                    pool.shutdown()
                    yield Attempt(entry.name, 0, failure=_DIED)
                else:
                    idle.append(pool)
                    yield future.result()
    finally:
        keep_going.close()
        for pool in [*idle, *(pool for _, pool in running.values())]:
            pool.shutdown()


@contextmanager
def mpi_ranks() -> Iterator[Executor | None]:
    """On rank 0, an executor over the other ranks. They serve it until it closes, then get None."""
    try:
        from mpi4py import MPI
        from mpi4py.futures import MPICommExecutor
    except (ImportError, RuntimeError) as error:
        raise InputError(
            "--mpi needs mpi4py and an MPI library: install the extra `mpi`, and load your "
            "cluster's MPI or `pip install mpich`"
        ) from error
    world = MPI.COMM_WORLD
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(thread_count())
    computes = world.rank > 0 or world.size == 1
    neighbours = world.Split_type(MPI.COMM_TYPE_SHARED).allgather(set(cores) if computes else set())
    _limit_threads(min(thread_count(), core_share(set(cores), neighbours)))
    with MPICommExecutor(world, root=0) as executor:
        yield cast(Executor | None, executor)


def core_share(mine: set[int], workers: Sequence[set[int]]) -> int:
    """The threads for a rank that may run on the cores `mine`, among the `workers` of its node."""
    rivals = sum(bool(mine & theirs) for theirs in workers)
    return max(1, len(mine) // max(1, rivals))


def _limit_threads(threads: int) -> None:
    """For the libraries that are loaded, and for those that will be."""
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = str(threads)
    threadpool_limits(threads)


def _start(threads: int, wait_for_stop: Callable[[None], object]) -> None:
    """A worker ends when its pipe closes, so that not even a killed run leaves one computing."""

    def watch() -> None:
        try:
            wait_for_stop(None)
        finally:
            os._exit(0)

    _limit_threads(threads)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
