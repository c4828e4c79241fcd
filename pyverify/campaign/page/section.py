"""What the cells of one kind add to a campaign's report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from pyverify.campaign.plan import Entry
from pyverify.core.estimate import Estimate
from pyverify.core.summary import Table

type Cells[Result] = Sequence[tuple[Entry, Result]]
Row = dict[str, str | float | Estimate | None]


@dataclass(frozen=True)
class Plot:
    """A figure that is drawn only when the page is written."""

    caption: str
    draw: Callable[[], Figure]


@dataclass(frozen=True)
class Section:
    """Some cells, for a person and for a spreadsheet.

    Attributes:
        parts: Tables and sentences.
        rows: The lines of the CSV file. An estimate fills two columns.
        plots: By file name.
    """

    parts: Sequence[Table | str]
    rows: Sequence[Row]
    plots: Mapping[str, Plot]
    notes: Sequence[str] = ()


def tabulate(rows: Sequence[Row]) -> Table:
    """The rows as text, without the columns that are empty throughout."""
    used = (key for row in rows for key, value in row.items() if value is not None)
    order = list(dict.fromkeys(key for row in rows for key in row))
    columns = sorted(set(used), key=order.index)
    return Table(columns, [[_text(row.get(column)) for column in columns] for row in rows])


def _text(value: str | float | Estimate | None) -> str:
    if isinstance(value, Estimate) and value.value > 1e6:
        return f"{value.value:.1e} ± {value.error:.0e}"
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)
