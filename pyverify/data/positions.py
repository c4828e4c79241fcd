"""The columns of a catalogue that hold positions, under their usual names, frames and units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.types import Floats
from pyverify.data.rows import MISSING

_UNIT = r"(?:[_ ]?(?:deg|degrees?|d|rad|radians?|hms|dms|hours?|hr?|str|sex))?"
_RA, _DEC = r"(?:ra|alpha|right[_ ]?ascension)", r"(?:dec?l?|delta|declination)"
_EPOCH = r"(?:win)?[_ ]?(?:j?2000|icrs|fk5|sky|world)?"
_OLD = r"(?:win)?[_ ]?(?:b?1950|fk4)"
_PIXEL = r"_?(?:pix(?:el)?|px|pos|c|cen|centroid|peak|fit|0)?"
_SEXAGESIMAL = re.compile(
    r"([-+−–]?)\s*(\d+)\s*([:hd° ])\s*(\d+(?:\.\d*)?)(?:\s*[:m'′ ]\s*(\d+(?:\.\d*)?))?\s*[ms'′\"″]*"
)
_UCDS = {"pos.eq.ra": "ra", "pos.eq.dec": "dec", "pos.galactic.lon": "l", "pos.galactic.lat": "b"}


@dataclass(frozen=True)
class _Spelling:
    """Patterns for the names of two columns. A group in them must be the same in both.

    Attributes:
        frame: astropy's name of the frame, or None for pixels.
        origin: The number of the first pixel.
    """

    first: str
    second: str
    frame: str | None
    origin: int = 0


_SPELLINGS = (
    _Spelling(_RA + _EPOCH + _UNIT, _DEC + _EPOCH + _UNIT, "icrs"),
    _Spelling(r"x(?:win)?_world", r"y(?:win)?_world", "icrs"),
    _Spelling(_RA + _OLD + _UNIT, _DEC + _OLD + _UNIT, "fk4"),
    _Spelling(
        r"(?:l|lii|g(?:al_?)?lon|gal_?l)" + _UNIT,
        r"(?:b|bii|g(?:al_?)?lat|gal_?b)" + _UNIT,
        "galactic",
    ),
    _Spelling(r"e(?:cl_?)?lon" + _UNIT, r"e(?:cl_?)?lat" + _UNIT, "barycentricmeanecliptic"),
    _Spelling(r"(.+[_.])ra(?:j2000)?" + _UNIT, r"(.+[_.])dec?(?:j2000)?" + _UNIT, "icrs"),
    _Spelling(r"ra([_.].+|\d+|mean|stack)", r"dec?([_.].+|\d+|mean|stack)", "icrs"),
    _Spelling("x" + _PIXEL, "y" + _PIXEL, None),
    _Spelling(r"x(?:win|peak)?_image", r"y(?:win|peak)?_image", None, origin=1),
)
_NO_POSITION = re.compile(r"(^|[_.])(e|err|error|sig|sigma|unc|pm|off|offset|d|ivar)($|[_.])")


@dataclass(frozen=True, eq=False)
class Positions:
    """Where the rows lie, with NaN for a row that does not say.

    Attributes:
        origin: The columns that were read, and how, in words.
        sky: An astropy `SkyCoord`, or None.
        pixels: Otherwise, (x, y) from 0.
    """

    origin: str
    sky: Any = None
    pixels: tuple[Floats, Floats] | None = None


def is_position_header(heads: Sequence[str]) -> bool:
    """Whether some two of these heads name a position."""
    return any(_pairs(spelling, {x: _plain(x) for x in heads}) for spelling in _SPELLINGS)


def find_positions(table: Any, name: str, *, sky: bool) -> Positions:
    """The positions in an astropy table. `sky` says whether the map has sky coordinates."""
    from astropy.coordinates import SkyCoord

    for head, column in table.columns.items():
        if sky and isinstance(column, SkyCoord):
            return Positions(f"{head} ({column.frame.name})", column)
    names = {head: _plain(head) for head in table.colnames}
    on_the_sky = any(isinstance(column, SkyCoord) for column in table.columns.values())
    for candidates in (names, _declared(table)):
        for spelling in _SPELLINGS:
            pairs = _pairs(spelling, candidates)
            on_the_sky |= bool(pairs and spelling.frame)
            if not pairs or (spelling.frame and not sky):
                continue
            if len(pairs) > 1 and re.compile(spelling.first).groups:
                pairs = _pairs(_SPELLINGS[0], _declared(table)) or pairs
                if len(pairs) > 1:
                    raise InputError(
                        f"{name} has several positions ({'; '.join(map(', '.join, pairs))}). "
                        "Head the ones to use ra and dec."
                    )
            return _read(table, name, pairs[0], spelling)
    if on_the_sky:
        raise InputError(
            f"{name} gives sky coordinates, but the map has none. Use a FITS map whose header "
            "has them, or give the catalogue columns x and y, in pixels from 0."
        )
    raise InputError(
        f"{name} has no columns of positions: head two of them ra and dec, or x and y. "
        f"Its columns are: {', '.join(table.colnames[:20]) or 'none'}"
    )


def _plain(head: str) -> str:
    """A head without its case, a unit in brackets, or the dots of `R.A.`."""
    bare = re.sub(r"\s*[(\[].*[)\]]$", "", head).strip("_. \u00a0").casefold()
    return bare.replace("r.a", "ra") + "1950" * ("1950" in head and "1950" not in bare)


def _declared(table: Any) -> dict[str, str]:
    """The usual names of the columns whose UCD says that they are the main position."""
    found = {}
    for head, column in table.columns.items():
        words = str((getattr(column.info, "meta", None) or {}).get("ucd", "")).lower().split(";")
        if words[0] in _UCDS and words[1:] in ([], ["meta.main"]):
            found[head] = _UCDS[words[0]]
    return found


def _pairs(spelling: _Spelling, names: dict[str, str]) -> list[tuple[str, str]]:
    """The heads that fit, with the shortest first."""
    heads = sorted(
        (x for x in names if not _NO_POSITION.search(names[x].removesuffix("_d"))), key=len
    )
    first, second = (
        [(head, match.groups()) for head in heads if (match := re.fullmatch(pattern, names[head]))]
        for pattern in (spelling.first, spelling.second)
    )
    return [(a, b) for a, tag in first for b, other in second if tag == other]


def _read(table: Any, name: str, heads: tuple[str, str], spelling: _Spelling) -> Positions:
    from astropy.coordinates import SkyCoord

    for head in heads:
        if np.ndim(table[head]) != 1:
            raise InputError(f"{name}: the column {head!r} must hold one number a row")
    if spelling.frame is None:
        x, y = (_numbers(table[head], head, name, None)[0] - spelling.origin for head in heads)
        return Positions(f"{', '.join(heads)} (pixels from {spelling.origin})", pixels=(x, y))
    equatorial = spelling.frame in ("icrs", "fk4")
    longitude = _degrees(table[heads[0]], heads[0], name, 15 if equatorial else 1)
    latitude = _degrees(table[heads[1]], heads[1], name, 1)
    for row in np.flatnonzero(np.abs(latitude) > 90)[:1]:
        raise InputError(
            f"{name}, row {row + 1}: {heads[1]} is {latitude[row]:g}°, which is past a pole. "
            "Are the two columns swapped?"
        )
    frame, equinox = spelling.frame, None
    if frame == "icrs" and not re.search("2000|icrs", heads[0].lower()):
        frame, equinox = _stated_frame(table.meta)
    sky = SkyCoord(longitude, latitude, unit="deg", frame=frame, equinox=equinox)
    return Positions(f"{', '.join(heads)} ({' '.join(filter(None, (frame, equinox)))})", sky)


def _stated_frame(meta: Any) -> tuple[str, str | None]:
    """The equatorial frame that a table's keywords give, by the rules of the FITS standard."""
    keywords = {k: v["value"] for k, v in meta.get("keywords", {}).items() if "value" in v}
    keys = {str(key).upper(): value for key, value in (keywords | dict(meta)).items()}
    system = str(keys.get("RADESYS", keys.get("RADECSYS", ""))).strip().lower()
    year = re.search(r"\d{4}(\.\d+)?", str(keys.get("EQUINOX", "")))
    if system not in ("icrs", "fk4", "fk5"):
        system = "icrs" if year is None else "fk4" if float(year[0]) < 1984 else "fk5"
    if system == "icrs" or year is None:
        return system, None
    return system, ("B" if system == "fk4" else "J") + year[0]


def _degrees(column: Any, head: str, name: str, sexagesimal: float) -> Floats:
    """Decimals are degrees, unless the column's unit or its head says hours or radians."""
    from astropy import units

    values, converted = _numbers(column, head, name, sexagesimal)
    unit, words = getattr(column, "unit", None), re.findall("[a-z]+", head.lower())[1:]
    if unit is not None and unit.is_equivalent(units.deg):
        factor = float(unit.to(units.deg))
    elif unit == units.hour or {"h", "hr", "hrs", "hour", "hours"} & set(words):
        factor = 15.0
    else:
        radians = {"rad", "radian", "radians"} & {*words, str(unit).lower()}
        factor = 180 / np.pi if radians or head.lower().endswith("rad") else 1.0
    return np.where(converted, values, values * factor)


def _numbers(column: Any, head: str, name: str, sexagesimal: float | None) -> tuple[Floats, Any]:
    """The numbers, and which of them were sexagesimal and are now degrees."""
    blank, plain = np.ma.getmaskarray(column), np.asarray(column)
    converted = np.zeros(len(plain), bool)
    if plain.dtype.kind in "iuf":
        return np.where(blank | ~np.isfinite(plain), np.nan, plain.astype(float)), converted
    values = np.full(len(plain), np.nan)
    for row, cell in enumerate(map(str.strip, plain.astype(str).tolist())):
        if blank[row] or cell.lower() in MISSING or not cell.strip("-"):
            continue
        match = _SEXAGESIMAL.fullmatch(cell) if sexagesimal else None
        try:
            values[row] = (
                _angle(match, sexagesimal or 1) if match else float(cell.replace("−", "-"))
            )
        except ValueError:
            raise InputError(
                f"{name}, row {row + 1}: {head} is {cell[:40]!r}, which is not a position", cell
            ) from None
        converted[row] = bool(match)
    return np.where(np.isfinite(values), values, np.nan), converted


def _angle(match: re.Match[str], degrees: float) -> float:
    """In degrees. The first number counts `degrees` each, unless a `d` or an `h` follows it."""
    sign, whole, mark, minutes, seconds = match.groups("0")
    factor = {"h": 15, "d": 1, "°": 1}.get(mark, degrees)
    if float(minutes) >= 60 or float(seconds) > 60 or int(whole) * factor > 360:
        raise ValueError
    size = factor * (int(whole) + float(minutes) / 60 + float(seconds) / 3600)
    return size if sign in ("", "+") else -size
