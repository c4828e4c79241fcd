"""Delimited text as rows of cells, and those cells as numbers."""

import csv
import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.output import note_input
from pyverify.core.types import Floats

MAX_BYTES = 256 * 2**20
MAX_ROWS = 10**7

MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
_SPELLINGS = str.maketrans({"−": "-", "–": "-", "D": "e", "d": "e"})
NUMBER = re.compile(r"[-+−–]?([.,]?\d[\d.,]*([ed][-+−]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")


@dataclass(slots=True)
class Row:
    """The cells of one line, and its number in the file."""

    line: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        """Whether it starts with `#`."""
        return self.cells[0].startswith("#") and not SPREADSHEET_ERROR.fullmatch(self.cells[0])

    @property
    def filled(self) -> int:
        """How many cells hold anything."""
        return len(self.cells) - self.cells.count("")


def read_rows(path: Path) -> tuple[list[Row], str]:
    """The rows that hold anything, and the delimiter."""
    note_input(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for text", path)
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if "\0" in text:
            raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'", path)
        if (count := text.count("\n")) > MAX_ROWS + 1:
            raise InputError(f"{path} has {count:,} lines, and the limit is {MAX_ROWS:,} rows")
        lines = text.split("\n")
        del text
        delimiter = _delimiter(lines)
        if delimiter == " ":
            lines = [" ".join(line.split()) for line in lines]
        reader = csv.reader(
            (f"{x}\n" for x in lines), delimiter=delimiter, skipinitialspace=True, strict=False
        )
        stripped = ([cell.strip() for cell in cells] for cells in reader)
        with _without_collections():
            rows = [Row(reader.line_num, cells) for cells in stripped if any(cells)]
    except (OSError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {error}", path) from error
    if not rows:
        raise InputError(f"{path} is empty", path)
    return rows, delimiter


@contextmanager
def _without_collections() -> Iterator[None]:
    """The collector would scan a million new rows over and over, and find nothing to free."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _delimiter(lines: list[str]) -> str:
    """The first mark that parts most of the last lines of numbers. A comma may be a decimal."""
    sample = [line.strip(" ") for line in lines[-200:] if re.match(r"(?!\s*#).*?\d", line)][-20:]
    sample = sample or lines[:1]
    for mark, pattern in (";", ";"), ("|", r"\|"), ("\t", r"[^,\s]\t+\S|^\t"), (",", ","):
        if 2 * sum(bool(re.search(pattern, line)) for line in sample) > len(sample):
            return mark
    return " "


def to_numbers(path: Path, rows: list[Row], delimiter: str) -> Floats:
    """The cells, with NaN for a missing one. A decimal comma is read where it is plain."""
    try:
        return np.array([row.cells for row in rows], dtype=float)
    except ValueError:
        _check_commas(path, rows, delimiter)
        return np.array([[_number(path, row.line, cell) for cell in row.cells] for row in rows])


def _check_commas(path: Path, rows: list[Row], delimiter: str) -> None:
    """Refuse commas inside numbers unless they are plainly decimal commas."""
    commas = [(row.line, cell) for row in rows for cell in row.cells if "," in cell]
    if not commas:
        return
    points = any("." in cell for row in rows for cell in row.cells)
    if points or (delimiter != ";" and all(_THOUSANDS.fullmatch(cell) for _, cell in commas)):
        line, cell = commas[0]
        raise InputError(
            f"{path}, line {line}: the comma in {cell!r} may mark decimals or thousands. "
            "Use one decimal mark throughout, and no thousands separator"
        )


def _number(path: Path, line: int, cell: str) -> float:
    if cell.lower() in MISSING:
        return np.nan
    try:
        return float(cell.translate(_SPELLINGS).replace(",", "."))
    except ValueError:
        raise InputError(f"{path}, line {line}: {cell[:40]!r} is not a number", cell) from None
