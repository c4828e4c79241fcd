"""Progress of long work. Numerical code reports it here, and only the command draws it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Tracker = Callable[[Iterable[Any], str, int], Iterable[Any]]

_tracker: ContextVar[Tracker | None] = ContextVar("tracker", default=None)


def track[Item](items: Iterable[Item], label: str, total: int) -> Iterable[Item]:
    """The same `total` items, shown to whoever is watching."""
    tracker = _tracker.get()
    return items if tracker is None else tracker(items, label, total)


@contextmanager
def watching(tracker: Tracker) -> Iterator[None]:
    """Pass every `track` call in this block through `tracker(items, label, total)`."""
    token = _tracker.set(tracker)
    try:
        yield
    finally:
        _tracker.reset(token)
