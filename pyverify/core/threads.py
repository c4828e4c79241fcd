"""Ordered work on threads, for functions that release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """The cores that this process may use, or `OMP_NUM_THREADS` where that is set."""
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if requested.isdigit() and int(requested) > 0:
        return int(requested)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, on all threads. Only a few results wait at a time, so a stream stays small."""
    workers = thread_count()
    if workers == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def serial_blas() -> AbstractContextManager[Any]:
    """Keep BLAS to one thread in this block, so that its sums have one order on any machine."""
    return cast(AbstractContextManager[Any], threadpool_limits(1, user_api="blas"))


def chunks(indices: range, size: int) -> list[range]:
    """Consecutive pieces of at most `size` indices."""
    return [indices[start : start + size] for start in range(0, len(indices), size)]
