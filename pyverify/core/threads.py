"""Ordered work on threads, for functions that release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, cast

from threadpoolctl import threadpool_limits

_PREFIX = "pyverify"
_WORTH_THREADS = 2**16
_REUSED_BYTES = 31 * 2**20


def thread_count() -> int:
    """The cores that this process may use, or `OMP_NUM_THREADS` where that is set."""
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if requested.isdigit() and int(requested) > 0:
        return int(requested)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map`, on all threads. Only a few results wait at a time, so a stream stays small."""
    workers = thread_count()
    if workers == 1 or threading.current_thread().name.startswith(_PREFIX):
        yield from map(function, items)
        return
    pool = _pool(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])


def array_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], size: int
) -> Iterator[Result]:
    """For many short NumPy steps on arrays of that size. Small ones only pass the GIL around."""
    return thread_map(function, items) if size >= _WORTH_THREADS else map(function, items)


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    """One pool for the process: a new thread must first warm its allocator and torch's caches."""
    # Once it has freed a block this large, glibc keeps smaller ones for reuse. Until then it gives
    # each batch's arrays back to the system, and faulting them in again takes a tenth of the time.
    bytes(_REUSED_BYTES)
    return ThreadPoolExecutor(workers, thread_name_prefix=_PREFIX)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def serial_blas() -> AbstractContextManager[Any]:
    """Keep BLAS to one thread in this block, so that its sums have one order on any machine."""
    return cast(AbstractContextManager[Any], threadpool_limits(1, user_api="blas"))


def chunks(indices: range, size: int) -> list[range]:
    """Consecutive pieces of at most `size` indices."""
    return [indices[start : start + size] for start in range(0, len(indices), size)]
