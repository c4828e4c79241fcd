"""Results to standard output; progress and notes to standard error."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from rich import box, progress, table
from rich.console import Console

from pyverify.core.progress import watching
from pyverify.core.record import Record
from pyverify.core.summary import Summary, printable


def _console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def show(summary: Summary, record: Record | None = None, *, as_json: bool = False) -> None:
    """Print the summary, or the record as JSON."""
    if as_json and record is not None:
        print(printable(record.model_dump_json(indent=2)))
    else:
        _print_summary(summary)
    for text in summary.notes:
        note(text)


def note(text: str) -> None:
    """Tell the user something that is not part of the result."""
    _console(stderr=True).print(printable(f"note: {text}"), soft_wrap=True)


def progress_bars() -> AbstractContextManager[None]:
    """Show the progress of the work in this block: bars on a terminal, else a line a stage."""
    return watching(_bar)


def _bar(items: Iterable[Any], label: str, total: int) -> Iterator[Any]:
    console, label = _console(stderr=True), printable(label)
    if console.is_terminal:
        yield from progress.track(items, label, total=total, console=console, transient=True)
    else:
        console.print(f"{label} ...")
        yield from items


def _print_summary(summary: Summary) -> None:
    console = _console()
    console.print(printable(summary.title), style="bold", soft_wrap=True)
    for part in summary.parts:
        if isinstance(part, str):
            console.print(printable(part), soft_wrap=True)
            continue
        columns = (table.Column(printable(head), overflow="fold") for head in part.columns)
        grid = table.Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
        for row in part.rows:
            grid.add_row(*map(printable, row))
        console.print(grid)
