"""Numbers from delimited text, as programs, people and spreadsheets save it.

Cells are parted by commas, semicolons, tabs, bars or spaces. Titles above the table, `#` comments,
empty rows and empty margins are passed over. What could be read in two ways is refused.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.types import Floats
from pyverify.data.rows import MISSING, NUMBER, SPREADSHEET_ERROR, Row, read_rows, to_numbers

TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".dat")
_LABEL_HEAD = re.compile(
    r"|unnamed: 0|#|no\.?|id|name|label|index|row|sensor|measurement|frame|actuator|mode",
    re.IGNORECASE,
)
_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|mean|average):?", re.IGNORECASE)
_UNIT = re.compile(
    r"[(\[]?(|[-–—1]|n/?a|none|\w*less|a\.?u\.?|arb\S*( units?)?|norm\w*|rel\w*|units?|px"
    r"|pix(els?)?|arc(sec|min)\w*|deg(rees?)?|rad(ians?)?|m?Jy\S*|m?K|V|ADU|counts|%)[)\]]?",
    re.IGNORECASE,
)


def read_matrix(path: Path) -> Floats:
    """The file's numbers, without header, row labels or notes. An empty cell is NaN."""
    return _read_matrix(path, counting=False)[1]


def read_curve(path: Path) -> tuple[list[str], Floats]:
    """The cells above a table whose first column may well count 0, 1, 2, …, and its numbers."""
    return _read_matrix(path, counting=True)


def _read_matrix(path: Path, *, counting: bool) -> tuple[list[str], Floats]:
    lines, delimiter = read_rows(path)
    lines = _with_units_in_heads(lines) if counting else lines
    rows = [row for row in lines if not row.is_comment]
    widest = max((row.filled for row in rows[-20:]), default=0)
    start = next((i for i, row in enumerate(rows) if _is_data(row, widest)), None)
    if start is None:
        raise InputError(f"{path} holds no rows of numbers", path)
    if not counting and _numbers_the_columns(path, rows[start:]):
        start += 1
    body = rows[start:]
    width = len(body[0].cells)
    for row in body:
        if any(row.cells[width:]) or len(row.cells) < width:
            raise InputError(
                f"{path}, line {row.line}: {len(row.cells)} cells, but line {body[0].line} has "
                f"{width}. Every row of a matrix must be as long"
            )
    head = rows[start - 1].cells if start else []
    head = [""] * (width - len(head)) + head if len(head) >= max(width - 1, 1) else []
    named = [k for k in range(width) if head[k : k + 1] not in ([], [""])]
    used = [k for k in range(width) if k in named[:1] + named[-1:] or any(r.cells[k] for r in body)]
    first, last = used[0], used[-1]
    if first < last and _is_text([row.cells[last] for row in body]):
        last -= 1
    labels = None
    if first < last and _labels_the_rows(body, first, head[first] if head else None):
        labels, first = [row.cells[first] for row in body], first + 1
    elif first < last and not counting:
        _refuse_row_numbers(path, body, first)
    above = lines[: lines.index(body[0])]
    numbers = [Row(row.line, row.cells[first : last + 1]) for row in body]
    values = to_numbers(path, numbers, delimiter)
    if labels:
        values = _without_totals(path, values, labels)
    if head:
        values = _without_totals(path, values.T, head[first : last + 1]).T
    return above[-1].cells if above else [], values


def _with_units_in_heads(lines: list[Row]) -> list[Row]:
    """The lines, in which a row of units under the heads has become part of them."""
    for at, (heads, units) in enumerate(pairwise(lines[:100])):
        cells, under = heads.cells[heads.cells[0] == "#" :], units.cells[units.cells[0] == "#" :]
        words = [cell * ("1" not in cell) for cell in under]
        if (
            len(under) == len(cells) > 1
            and all(map(_UNIT.fullmatch, under))
            and any(words)
            and heads.filled > 1
            and _is_text(cells)
        ):
            joined = [f"{head} {word}".strip() for head, word in zip(cells, words, strict=True)]
            return [*lines[:at], Row(heads.line, joined), *lines[at + 2 :]]
    return lines


def _without_totals(path: Path, values: Floats, labels: Sequence[str]) -> Floats:
    """The rows, less any that a spreadsheet added to sum the others or to average them."""
    named = np.array([bool(_SUMMARY.fullmatch(label)) for label in labels])
    if not named.any() or named.all():
        return values
    total, size = (np.nansum(x[~named], axis=0) for x in (values, np.abs(values)))
    for at in np.flatnonzero(named).tolist():
        sums = (np.nan_to_num(values[at]) * n - total for n in (1, (~named).sum()))
        if any((np.abs(difference) <= 0.01 * size).all() for difference in sums):
            continue
        if "total" in labels[at].lower():
            raise InputError(
                f"{path} has a row or column {labels[at]!r} that is not the sum of the others. "
                "Delete it, or rename it if it is data"
            )
        named[at] = False
    return np.asarray(values[~named])


def read_columns(path: Path, names: Sequence[str]) -> dict[str, Floats]:
    """The finite numbers under each of these heads, whatever their order, case or unit.

    Other columns may hold anything.
    """
    rows, delimiter = read_rows(path)
    wanted = [_plain_name(name) for name in names]
    headers = [[_plain_name(cell) for cell in row.cells] for row in rows[:100]]
    start = max(range(len(headers)), key=lambda i: len(set(wanted) & set(headers[i])))
    header = headers[start]
    if delimiter == " " and rows[start].cells[0] == "#":
        header = header[1:]
    for name in wanted:
        if header.count(name) != 1:
            raise InputError(
                f"{path} needs one column headed {name!r}, but line {rows[start].line} has: "
                f"{', '.join(rows[start].cells[:12])}"
            )
    places = [header.index(name) for name in wanted]
    body = []
    for row in rows[start + 1 :]:
        if row.is_comment or row.cells == rows[start].cells:
            continue
        if len(row.cells) <= max(places) or any(row.cells[len(header) :]):
            raise InputError(
                f"{path}, line {row.line}: {len(row.cells)} cells under {len(header)} heads"
            )
        body.append(Row(row.line, [row.cells[place] for place in places]))
    if body and _is_text(body[0].cells):
        del body[0]  # A row of units.
    if not body:
        raise InputError(f"{path} has no rows under its header", path)
    values = to_numbers(path, body, delimiter)
    for i, k in np.argwhere(~np.isfinite(values))[:1]:
        raise InputError(f"{path}, line {body[i].line}: {names[k]!r} is empty or not finite")
    return dict(zip(names, values.T, strict=True))


def _plain_name(head: str) -> str:
    return re.sub(r"[(\[].*[)\]]$", "", head).strip("# \u00a0").casefold()


def _is_data(row: Row, widest: int) -> bool:
    """Whether a row is numbers, perhaps with a slip that must be reported, and not a title."""
    cells = [cell for cell in row.cells if cell]
    numbers = sum(bool(NUMBER.fullmatch(cell)) or cell.lower() in MISSING for cell in cells)
    if len(cells) >= widest:
        return numbers > 0 or all(re.match(r"[-+−]?\.?\d", cell) for cell in cells)
    return numbers == len(cells) or 2 * numbers >= widest


def _is_text(cells: Sequence[str]) -> bool:
    """Whether these cells are names, notes or units, with no number among them."""
    numeric = (
        re.match(r"[-+−(#]?[.,]?\d", c) or NUMBER.fullmatch(c) or SPREADSHEET_ERROR.fullmatch(c)
        for c in cells
    )
    return not any(numeric) and not all(cell.lower() in MISSING for cell in cells)


def _counts_up(cells: Sequence[str]) -> bool:
    """Whether the cells read 0, 1, 2, … or 1, 2, 3, …"""
    return any(all(cell == str(i) for i, cell in enumerate(cells, first)) for first in (0, 1))


def _has_fraction(cells: Sequence[str]) -> bool:
    return any("." in cell or "," in cell for cell in cells)


def _numbers_the_columns(path: Path, rows: list[Row]) -> bool:
    """Whether the first row is a header of column numbers, as pandas writes."""
    cells = rows[0].cells
    if len(rows) < 2 or len(cells) < 2:
        return False
    labelled = _LABEL_HEAD.fullmatch(cells[0]) and all(row.cells[0] for row in rows[1:])
    if labelled and _counts_up(cells[1:]):
        return True
    if not (_counts_up(cells) and all(_has_fraction(row.cells) for row in rows[1:])):
        return False
    if len(cells) > 3:
        return True
    raise InputError(
        f"{path}, line {rows[0].line}: {', '.join(cells)} may be a header or data. "
        f"Delete the line if it is a header, or write {cells[0]}.0 if it is data"
    )


def _labels_the_rows(body: list[Row], column: int, head: str | None) -> bool:
    """Whether this column names the rows."""
    cells = [row.cells[column] for row in body]
    headed = head is not None and _LABEL_HEAD.fullmatch(head) is not None
    return _is_text(cells) or (headed and all(map(str.isdigit, cells)))


def _refuse_row_numbers(path: Path, body: list[Row], column: int) -> None:
    cells = [row.cells[column] for row in body]
    fractions = all(_has_fraction(row.cells) for row in body)
    if len(cells) > 3 and _counts_up(cells) and fractions:
        raise InputError(
            f"{path}: the first column, {', '.join(cells[:3])}, …, may number the rows or be data. "
            f"Head it 'index' if it numbers them, or write {cells[0]}.0 if it is data"
        )
