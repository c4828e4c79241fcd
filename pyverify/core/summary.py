"""What a result says, apart from where it is shown: the terminal and the page share it."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    """Rows of plain text under column heads."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Summary:
    """A result for a person. Every string is plain text, and is never read as markup.

    Attributes:
        title: What was asked.
        parts: Tables and sentences, in reading order.
        notes: Assumptions and caveats. The command sends them to standard error.
    """

    title: str
    parts: Sequence[Table | str]
    notes: Sequence[str] = ()
