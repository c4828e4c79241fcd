"""A radial profile or b_ℓ from a file. Its header, or `FILE[AXIS]`, says which it is."""

import re
from pathlib import Path

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.output import note_input
from pyverify.core.radial import AXES, Profile
from pyverify.core.types import Floats
from pyverify.data.arrays import array_format, read_array, split_selector
from pyverify.data.tables import TABLE_ENDINGS, read_curve

_MAX_ROWS = 10**6
_WORDS = {
    "ell": r"ells?|l|ℓ|multipoles?",
    "px": r"px|pix|pixels?",
    "arcsec": r"arcsec(ond)?s?",
    "arcmin": r"arcmin(ute)?s?",
    "deg": r"deg(ree)?s?",
    "rad": r"radians?",
}
_REMARK = re.compile(r"=|(?<![\w^*])\d")
_SQUARED = re.compile(r"window|squared?|²|(\^|\*\*|l_?)2\b|\bw_?(ell|l|ℓ)\b", re.IGNORECASE)
_ERRORS = re.compile(r"err|sigma|std|uncert", re.IGNORECASE)


def names_a_profile(source: str) -> bool:
    """Whether it is a text table, or a file with an axis in brackets."""
    path, selector = split_selector(source)
    return selector in AXES or path.name.lower().endswith(TABLE_ENDINGS)


def read_profile(source: str) -> Profile:
    """Two columns, or a single one of values at 0, 1, 2, … An error column is passed over."""
    return Profile(*read_radial(source), source)


def read_radial(source: str) -> tuple[Floats, Floats, str]:
    """The places, the values there, and which of `AXES` the places are on."""
    path, axis = split_selector(source)
    note_input(path)
    heads, table = _read_table(path)
    heads, table = [cell for cell in heads if cell], table[:, ~np.isnan(table).all(axis=0)]
    head = " ".join(heads)
    if _REMARK.search(head):  # Such as "FWHM = 1.4 arcmin", which says nothing of the columns.
        head = ""
    named = _axes_in(head)
    if named and table.shape[1] == 2 and _is_axis(heads[-1]) and not any(map(_is_axis, heads[:-1])):
        table = table[:, ::-1]
    if axis is None and len(named) != 1:
        raise InputError(
            f"{path} does not say what its first column is. Head it 'ell' or 'radius (arcsec)', "
            f"or give '{path}[ell]' or '{path}[arcsec]'. The axes are: {', '.join(AXES)}"
        )
    axis = axis or named[0]
    if axis == "ell" and _SQUARED.search(head):
        raise InputError(f"{path} is headed {head!r}, which may be b_ℓ². Give b_ℓ, headed 'b_ell'")
    if table.shape[1] > 2 + len(_ERRORS.findall(head)):
        raise InputError(f"{path} has {table.shape[1]} columns of numbers. Keep the axis and one")
    if table.shape[1] == 1 and heads and _is_axis(heads[0]):
        raise InputError(f"{path} has the column {heads[0]!r}, and no values beside it")
    x, values = (
        table.T[:2] if table.shape[1] > 1 else (np.arange(len(table), dtype=float), table[:, 0])
    )
    return x, values, axis


def _axes_in(text: str) -> list[str]:
    return [
        name
        for name, word in _WORDS.items()
        if re.search(rf"(?<![^\W_])({word})(?![^\W_])", text, re.IGNORECASE)
    ]


def _is_axis(head: str) -> bool:
    """Whether it heads an axis, and not values such as `b_ell` or `B(l)`."""
    return bool(_axes_in(head)) and not re.match(r"b(eam)?[\W_]", head, re.IGNORECASE)


def _read_table(path: Path) -> tuple[list[str], Floats]:
    """The heads, and the numbers as (rows, columns)."""
    if array_format(path) is None:
        return read_curve(path)
    if array_format(path) == "fits" and (columns := _fits_columns(path)) is not None:
        return columns
    data = read_array(path, _MAX_ROWS).data
    if data.size > _MAX_ROWS or np.squeeze(data).ndim not in (1, 2):
        raise InputError(f"{path} has shape {data.shape}, so it is not a table of a profile")
    table = np.atleast_2d(np.squeeze(np.asarray(data, float)))
    return [], table.T if len(table) < table.shape[1] else table


def _fits_columns(path: Path) -> tuple[list[str], Floats] | None:
    """A binary table, as healpy writes them. None for a file that has none."""
    from astropy.table import Table

    try:
        table = Table.read(path, format="fits")
        columns = [np.asarray(column, float).ravel() for column in table.itercols()]
    except OSError, ValueError:
        return None
    if table.colnames[0].upper() in ("T", "TT", "TEMPERATURE"):
        return [], columns[0][:, None]
    return table.colnames, np.column_stack(columns)
