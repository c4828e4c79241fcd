"""Catalogues of positions: read from a file or a table, and written back with more columns."""

import csv
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pyverify.core.errors import InputError, unknown_name
from pyverify.core.output import check_writable, note_input, replacing
from pyverify.core.types import Integers
from pyverify.data.arrays import split_selector
from pyverify.data.positions import Positions, find_positions, is_position_header
from pyverify.data.rows import MAX_ROWS, MISSING, NUMBER, Row, read_rows, to_numbers

CatalogueLike = Any
"""A file, an astropy `Table` or `SkyCoord`, a data frame, a dict of columns, or (x, y) rows."""

_FORMATS = {
    **dict.fromkeys((".fits", ".fit", ".fits.gz", ".fit.gz"), "fits"),
    **dict.fromkeys((".vot", ".votable", ".xml"), "votable"),
    **dict.fromkeys((".tbl", ".ipac"), "ascii.ipac"),
    ".ecsv": "ascii.ecsv",
}
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t", ".dat": "\t"}
_SIGNED_NUMBER = re.compile(r"[-+][\d\s.,:dhmse°′″'\"+-]*|[-+](inf|nan)", re.IGNORECASE)
_IDENTIFIER = re.compile(r"0\d|\d{19}")
_PLAIN = re.compile(r"[-+.eE0-9]*")


@dataclass(frozen=True, eq=False)
class Catalogue:
    """A user's rows.

    Attributes:
        table: An astropy `Table` with every column.
        text: The cells as they were typed, where the catalogue is delimited text.
    """

    name: str
    table: Any
    text: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.table)

    def positions(self, *, sky: bool) -> Positions:
        """Where the rows lie. Sky coordinates come first, if the map has them too."""
        return find_positions(self.table, self.name, sky=sky)

    def groups(self, column: str | None) -> tuple[list[str], Integers]:
        """The values that a column takes, in order, and the one that each row has."""
        if column is None:
            return ["all"], np.zeros(len(self), int)
        alike = [name for name in self.table.colnames if name.casefold() == column.casefold()]
        if column not in alike and len(alike) != 1:
            raise unknown_name("column", column, self.table.colnames)
        values = self.table[column if column in alike else alike[0]]
        if np.ndim(values) != 1 or not hasattr(values, "dtype"):
            raise InputError(f"the column {column!r} must hold one name or number a row", column)
        plain, blank = np.asarray(values), np.ma.getmaskarray(values)
        plain = plain.astype(str) if plain.dtype.kind in "SO" else plain
        blank = blank | (plain == "" if plain.dtype.kind == "U" else plain != plain)
        found, inverse = np.unique(plain[~blank], return_inverse=True)
        labels = np.full(len(self), len(found))
        labels[~blank] = inverse
        return [str(value) for value in found] + ["(blank)"] * bool(blank.any()), labels

    def extended(self, columns: Mapping[str, Any]) -> tuple[Catalogue, dict[str, str]]:
        """With more columns, and the new name of any that one of the user's own already had."""
        table, renamed = self.table.copy(copy_data=False), {}
        for name, values in columns.items():
            free = name
            while free.casefold() in (taken.casefold() for taken in table.colnames):
                renamed[name] = free = f"{free}_measured"
            table[free] = values
        return Catalogue(self.name, table, self.text), renamed


def read_catalogue(given: CatalogueLike) -> Catalogue:
    """Open a file, or take a table as it is."""
    if isinstance(given, Catalogue):
        return given
    catalogue = _read_file(given) if isinstance(given, str | PathLike) else _from_memory(given)
    if not len(catalogue):
        raise InputError(f"the catalogue {catalogue.name} is empty: it has no rows")
    if len(catalogue) > MAX_ROWS:
        raise InputError(
            f"the catalogue {catalogue.name} has {len(catalogue):,} rows, "
            f"and the limit is {MAX_ROWS:,}"
        )
    return catalogue


def check_table_destination(path: Path) -> None:
    """Refuse a name that says no format, or that cannot be written."""
    if _format(path) is None and path.suffix.lower() not in _DELIMITERS:
        raise InputError(
            f"cannot tell a table's format from {path}: "
            "end the name in .csv, .tsv, .ecsv, .fits, .vot or .tbl",
            path,
        )
    check_writable(path)


def write_catalogue(path: Path, catalogue: Catalogue) -> None:
    """Write the rows in the format that the name ends in."""
    check_table_destination(path)
    with replacing(path) as scratch, warnings.catch_warnings(action="ignore"):
        if (kind := _format(path)) is None:
            _write_delimited(scratch, catalogue, _DELIMITERS[path.suffix.lower()])
            return
        try:
            catalogue.table.write(scratch, format=kind)
        except OSError:
            raise
        except Exception as error:
            raise InputError(
                f"{path} cannot hold this table ({error}). An .ecsv file holds any table.", path
            ) from error


def inert(cell: str) -> str:
    """Text that a spreadsheet would run as a formula, marked as text. Any other is unchanged."""
    runs = cell.startswith(("=", "+", "-", "@", "\t", "\r")) and not _SIGNED_NUMBER.fullmatch(cell)
    return f"'{cell}" if runs else cell


def _format(path: Path) -> str | None:
    return next((kind for end, kind in _FORMATS.items() if path.name.lower().endswith(end)), None)


def _read_file(given: str | PathLike[str]) -> Catalogue:
    from astropy.table import Table

    path, selector = split_selector(given)
    if not path.is_file():
        raise InputError(f"no such catalogue: {path}", path)
    note_input(path)
    if (kind := _format(path)) is None:
        return _read_delimited(path)
    options: dict[str, Any] = {}
    if kind == "fits":
        options = {"character_as_bytes": False, "unit_parse_strict": "silent"}
        if selector:
            options["hdu"] = int(selector) if selector.isdigit() else selector
    elif kind == "votable":
        options = {"use_names_over_ids": True}
    try:
        with warnings.catch_warnings(action="ignore"):
            return Catalogue(str(given), Table.read(path, format=kind, **options))
    except Exception as error:  # Each of astropy's readers has errors of its own.
        raise InputError(f"cannot read {given} as a table: {error}", path) from error


def _from_memory(given: Any) -> Catalogue:
    from astropy.coordinates import SkyCoord
    from astropy.table import Table

    try:
        if isinstance(given, SkyCoord):
            table = Table({"position": given.reshape(-1)})
        elif hasattr(given, "to_records"):
            table = Table.from_pandas(given)
        elif isinstance(given, Table | Mapping) or getattr(given, "dtype", np.dtype(float)).names:
            table = Table(given)
        else:
            x, y = np.array(given, float, ndmin=2).T
            table = Table({"x": x, "y": y})
    except (TypeError, ValueError) as error:
        raise InputError(
            f"a catalogue is a file, a table, a dict of columns or rows of (x, y): {error}"
        ) from error
    return Catalogue("table", table)


def _read_delimited(path: Path) -> Catalogue:
    """The header is the last line that names positions before the first row of data."""
    from astropy.table import Table

    rows, delimiter = read_rows(path)
    heads = [_heads(row, delimiter) for row in rows[:1000]]
    found = [i for i, cells in enumerate(heads) if is_position_header(cells)]
    if not found:
        first = next((row for row in rows if not row.is_comment), rows[0])
        raise InputError(
            f"{path} has no columns of positions: head two of them ra and dec, or x and y. "
            f"Line {first.line} has: {', '.join(first.cells[:12])}"
        )
    start = next((i for i in found if not rows[i].is_comment), found[-1])
    header, body = heads[start], []
    typed, width = rows[start].cells, len(header)
    for row in rows[start + 1 :]:
        cells = row.cells
        if cells == typed or (cells[0][:1] == "#" and row.is_comment and row.filled < width):
            continue
        if len(cells) != width:
            if any(cells[width:]) or (len(cells) < width and delimiter == " "):
                raise InputError(f"{path}, line {row.line}: {len(cells)} cells under {width} heads")
            cells += [""] * (width - len(cells))
        body.append(row)
    units = _units(body, header)
    table, text = Table(), {}
    for place, head in enumerate(header):
        cells = [row.cells[place] for row in body]
        if not head and not any(cells):
            continue
        name = head or f"column {place + 1}"
        if name in text:
            raise InputError(f"{path}, line {rows[start].line}: two columns are headed {name!r}")
        table[name], text[name] = _typed(path, body, cells, delimiter), cells
        if units and units[place]:
            table[name].unit = units[place]
    return Catalogue(str(path), table, text)


def _heads(row: Row, delimiter: str) -> list[str]:
    """The cells of a header, which may be written as a comment."""
    if row.cells[0] == "#":
        return row.cells[1:] if delimiter == " " else row.cells
    return [row.cells[0].removeprefix("#").strip(), *row.cells[1:]]


def _units(body: list[Row], header: list[str]) -> list[Any]:
    """Take off the rows of units and of dashes that may lie under the header."""
    from astropy import units

    found: list[Any] = []
    while body and not any(re.match(r"[-+−]?[.,]?\d", cell) for cell in body[0].cells):
        cells = [cell.strip('[]()"') for cell in body[0].cells] + [""] * len(header)
        if re.search(r"\b(deg(rees?)?|rad|pix(els?)?|px|h:m:s)\b", " ".join(cells)):
            found = [units.Unit(x, parse_strict="silent") if x else None for x in cells]
        elif "".join(cells).strip("-="):
            break
        del body[0]
    return found


def _typed(path: Path, body: list[Row], cells: list[str], delimiter: str) -> Any:
    """Whole numbers, numbers or text. Digits that a number would not keep, as in 007, are text."""
    from astropy.table import MaskedColumn

    if "." in (joined := "".join(cells)) and _PLAIN.fullmatch(joined):
        with suppress(ValueError):
            return np.array(cells, float)
    blank = np.array([cell.lower() in MISSING for cell in cells], bool)
    filled = list(compress(cells, (~blank).tolist()))
    if not filled or not all(map(NUMBER.fullmatch, filled)):
        return np.array(cells, str)
    if all(cell.lstrip("+-").isdigit() for cell in filled):
        if any(map(_IDENTIFIER.match, filled)):
            return np.array(cells, str)
        whole = np.zeros(len(cells), np.int64)
        whole[~blank] = list(map(int, filled))
        return MaskedColumn(whole, mask=blank) if blank.any() else whole
    try:
        lines = [Row(row.line, [cell]) for row, cell in zip(body, cells, strict=True)]
        return to_numbers(path, lines, delimiter)[:, 0]
    except InputError:
        return np.array(cells, str)


def _write_delimited(path: Path, catalogue: Catalogue, delimiter: str) -> None:
    from astropy.coordinates import SkyCoord

    columns: dict[str, Sequence[Any]] = {}
    for name, column in catalogue.table.columns.items():
        if name in catalogue.text:
            columns[name] = [inert(cell) for cell in catalogue.text[name]]
        elif isinstance(column, SkyCoord):
            columns |= {f"{name}.{x}": getattr(column.icrs, x).deg.tolist() for x in ("ra", "dec")}
        else:
            values = np.asarray(getattr(column, "value", column))
            cells = values.astype(str) if values.ndim == 1 else [str(x.tolist()) for x in values]
            blank = np.ravel(np.ma.getmaskarray(column).reshape(len(values), -1).all(axis=1))
            columns[name] = ["" if no else inert(x) for x, no in zip(cells, blank, strict=True)]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        writer.writerow(map(inert, columns))
        writer.writerows(zip(*columns.values(), strict=True))
