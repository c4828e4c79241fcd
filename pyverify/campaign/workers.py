"""Who computes the cells: local processes or MPI ranks, each with its share of the cores."""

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
from contextlib import contextmanager
from typing import cast

from threadpoolctl import threadpool_limits

from pyverify.campaign.plan import Entry
from pyverify.campaign.results import Attempt
from pyverify.core.errors import InputError
from pyverify.core.threads import thread_count

Work = Callable[[Entry], Attempt]

_DIED = "its process died, perhaps for want of memory. Fewer --jobs need less."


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
