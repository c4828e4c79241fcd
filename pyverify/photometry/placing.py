"""Finding each row of a catalogue on a user's maps."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.data.catalogues import Catalogue
from pyverify.data.dataset import Dataset, Field


@dataclass(frozen=True, eq=False)
class Placed:
    """Where the rows fall.

    Attributes:
        origin: The columns that were read, and how, in words.
        stated: The rows that give a position.
        inside: Those that lie on a map. The other fields have an entry for each of these.
        index: The map.
        x, y: In its pixels, from 0.
    """

    origin: str
    stated: Booleans
    inside: Booleans
    index: Integers
    x: Floats
    y: Floats


def place(catalogue: Catalogue, maps: Dataset) -> Placed:
    """A row that several maps cover goes to the one in which it lies farthest from the edge."""
    fields = [maps.field(number) for number in range(len(maps))]
    positions = catalogue.positions(sky=all(field.wcs is not None for field in fields))
    count = len(catalogue)
    index, pixels, best = np.zeros(count, int), np.zeros((2, count)), np.full(count, -1.0)
    if positions.pixels is None:
        directions = positions.sky.icrs.represent_as("unitspherical").to_cartesian().xyz.value
        stated = np.isfinite(directions).all(axis=0)
    else:
        stated, owners = np.isfinite(positions.pixels).all(axis=0), _owners(catalogue, maps)
    for number, field in enumerate(fields):
        if positions.pixels is None:
            rows = np.flatnonzero(stated & _near(field, directions))
            with warnings.catch_warnings(action="ignore"):
                own = np.array(field.wcs.world_to_pixel(positions.sky[rows])).reshape(2, -1)  # type: ignore[union-attr]
        else:
            rows = np.flatnonzero(stated & (owners == number))
            own = np.array(positions.pixels)[:, rows]
        inset = np.minimum(own + 0.5, np.array(field.shape)[::-1, None] - 0.5 - own).min(axis=0)
        rows, own, inset = rows[inset > 0], own[:, inset > 0], inset[inset > 0]
        if len(rows) and len(fields) > 1:
            held = np.isfinite(maps.read(number)[:, *np.rint(own[::-1]).astype(int)]).all(axis=0)
            inset += held * max(maps.shape)
        better = inset > best[rows]
        rows = rows[better]
        index[rows], pixels[:, rows], best[rows] = number, own[:, better], inset[better]
    if not stated.any():
        raise InputError(f"no row of {catalogue.name} has a position in {positions.origin}")
    if not (inside := best > 0).any():
        raise InputError(
            f"the catalogue misses the map: none of the {count:,} rows of {catalogue.name} lies on "
            f"{maps.name}. {_whereabouts(positions, stated, fields[0])}"
        )
    return Placed(positions.origin, stated, inside, index[inside], *pixels[:, inside])


def _owners(catalogue: Catalogue, maps: Dataset) -> Integers:
    """The map that each row's pixels belong to."""
    if len(maps) == 1:
        return np.zeros(len(catalogue), int)
    table = catalogue.table
    if "map" not in table.colnames or table["map"].dtype.kind not in "iu":
        raise InputError(
            f"there are {len(maps)} maps, and x and y do not say which one a row is in. Add a "
            "column `map` that counts them from 0, or give sky coordinates. If they are bands of "
            "one sky, give --sed."
        )
    return np.asarray(np.ma.filled(table["map"], -1))


def _near(field: Field, directions: Floats) -> Booleans:
    """The rows inside a circle around a field. A projection need not hold far outside it."""
    assert field.wcs is not None
    y, x = np.meshgrid(*(np.linspace(-0.5, n - 0.5, 9) for n in field.shape))
    own = field.wcs.pixel_to_world(x.ravel(), y.ravel()).icrs.cartesian.xyz.value
    middle = own[:, own.shape[1] // 2]
    radius = np.linalg.norm(own - middle[:, None], axis=0).max()
    return np.asarray(~(np.linalg.norm(directions - middle[:, None], axis=0) > 1.2 * radius))


def _whereabouts(positions: Any, stated: Booleans, field: Field) -> str:
    (ny, nx), row = field.shape, np.flatnonzero(stated)[0]
    if positions.pixels is not None:
        x, y = (own[row] for own in positions.pixels)
        return (
            f"From {positions.origin}, row {row + 1} is at x = {x:g}, y = {y:g}, and the map has "
            f"{nx} columns (x) and {ny} rows (y)."
        )
    assert field.wcs is not None
    first, centre = positions.sky[row].icrs, field.wcs.pixel_to_world(nx / 2, ny / 2).icrs
    return (
        f"From {positions.origin}, row {row + 1} is at RA {first.ra.deg:.4f}°, Dec "
        f"{first.dec.deg:.4f}°, and the map's centre at RA {centre.ra.deg:.4f}°, Dec "
        f"{centre.dec.deg:.4f}°. Decimals are read as degrees, unless the column says otherwise."
    )
