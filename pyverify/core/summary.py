"""What a result says, apart from where it is shown: the terminal and the page share it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text with what a terminal would obey spelled out, in a form that JSON accepts too."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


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
