"""Prepared fields, and the tiles that are cut from them.

Each tile scores one block, which no other tile scores, and sees some way around it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pyverify.core.grid import Grid
from pyverify.core.types import Booleans, Floats, Integers

MAX_WHOLE_PIXELS = 192**2
"""Maps up to this size can be used whole."""

MIN_GROUPS = 16
"""The fewest independent maps or blocks that give an error."""

MARGIN = 6
"""A tile fades out over this many pixels towards a gap."""


@dataclass(frozen=True, eq=False)
class Field:
    """One prepared map, or one panel of a map that is too large to hold.

    Attributes:
        origin: The (map, row, column) of the dataset at which it starts.
        core: The rows and columns that are its own. The rest is a halo that it shares.
        cleaned: (band, y, x) in the map's units, without the sky's level, with the dither and with
            small holes filled. It is NaN in the gaps.
        usable: The pixels that hold data, less the bright sources unless those were kept.
        sources: The mask of the bright sources.
        filled: The pixels that were drawn into holes.
        whitened: (band, y, x) with unit variance in each kept mode. It is 0 where not `known`.
        known: The pixels that are far enough from every gap to be whitened.
        weights: The inverse variance (band, y, x) of `whitened`, or None if the depth is even.
    """

    origin: tuple[int, int, int]
    core: tuple[slice, slice]
    cleaned: Floats
    usable: Booleans
    sources: Booleans
    filled: Booleans
    whitened: Floats
    known: Booleans
    weights: Floats | None


@dataclass(frozen=True, eq=False)
class Tiles:
    """Pieces of one shape. `fade` and `block` are None for maps that wrap around.

    Attributes:
        values: (n, band, y, x), whitened, and 0 where there are no data.
        origins: The (map, row, column) of the dataset at which each starts. It may lie outside.
        fade: Rises smoothly from 0 at a gap or at the tile's edge to 1 a margin away.
        block: The pixels of a tile that it may score, where `fade` is 1.
        weights, filled: As in a `Field`, or None where there are none.
    """

    values: Floats
    origins: Integers
    fade: Floats | None = None
    block: Booleans | None = None
    weights: Floats | None = None
    filled: Booleans | None = None

    @property
    def grid(self) -> Grid:
        """Of one tile."""
        return Grid(self.values.shape[2:])

    @property
    def groups(self) -> Integers:
        """A label for independent parts: the map where there are many maps, and else the tile."""
        owners = self.origins[:, 0]
        return owners if len(np.unique(owners)) >= MIN_GROUPS else np.arange(len(owners))

    def __len__(self) -> int:
        return len(self.values)

    def only(self, chosen: Integers | Booleans) -> Self:
        """Those tiles."""
        present = {name: x for name in _EACH if (x := getattr(self, name)) is not None}
        return replace(self, **{name: x[chosen] for name, x in present.items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """All the parts' tiles."""
        if len(parts) == 1:
            return parts[0]
        if any(part.filled is not None for part in parts):
            parts = [
                replace(x, filled=np.zeros((len(x), *x.grid.shape), bool))
                if x.filled is None
                else x
                for x in parts
            ]
        names = [name for name in _EACH if getattr(parts[0], name) is not None]
        arrays: dict[str, Any] = {n: np.concatenate([getattr(x, n) for x in parts]) for n in names}
        return replace(parts[0], **arrays)


_EACH = ("values", "origins", "fade", "weights", "filled")


def layout(width: float, area: int) -> tuple[int, int]:
    """The side of a block and the context around it, for sources that wide in that many pixels."""
    context = 4 * max(4, round(width / 3))
    return max(16 * int(np.clip(np.sqrt(area / 100) // 16, 2, 6)), 2 * context), context


def cut(field: Field, width: float, margin: int = MARGIN, area: int | None = None) -> Tiles:
    """Tiles whose blocks cover each known pixel of the field's core once.

    They suit sources up to `width` pixels across. Fields that give the same `area`, the number of
    pixels in all of them, get tiles of one shape.
    """
    side, context = layout(width, int(field.known.sum()) if area is None else area)
    own = np.zeros_like(field.known)
    own[field.core] = field.known[field.core]
    rows, columns = (np.asarray(own.any(axis=axis)) for axis in (1, 0))
    alone = own[field.core].shape == own.shape
    corners = [
        (y - context, x - context)
        for y in starts(rows, side, centred=alone)
        for x in starts(columns, side, centred=alone)
        if extract(own, (y, x), (side, side), False).any()
    ]
    block = np.pad(np.ones((side, side), bool), context)

    def pieces(values: NDArray[Any], outside: float) -> NDArray[Any]:
        found = [extract(values, corner, block.shape, outside) for corner in corners]
        return np.array(found, values.dtype).reshape(-1, *values.shape[:-2], *block.shape)

    return Tiles(
        values=pieces(field.whitened, 0),
        origins=np.array([(0, *x) for x in corners], int).reshape(-1, 3) + field.origin,
        fade=fades(pieces(field.known, False), margin),
        block=block,
        weights=None if field.weights is None else pieces(field.weights, 1),
        filled=pieces(field.filled, False) if field.filled.any() else None,
    )


def extract(
    values: NDArray[Any], corner: Sequence[int], shape: Sequence[int], outside: float = np.nan
) -> NDArray[Any]:
    """The piece (..., ny, nx) that starts at `corner`. It may reach past the edges."""
    (y, x), piece = corner, np.full((*values.shape[:-2], *shape), outside, values.dtype)
    inside = values[..., max(y, 0) : max(y + shape[0], 0), max(x, 0) : max(x + shape[1], 0)]
    piece[..., max(-y, 0) :, max(-x, 0) :][..., : inside.shape[-2], : inside.shape[-1]] = inside
    return piece


def starts(covered: Booleans, side: int, *, centred: bool = True) -> range:
    """Where pieces of that side start, so that together they span what is covered."""
    where = np.flatnonzero(covered)
    if not where.size:
        return range(0)
    overhang = -(where[-1] + 1 - where[0]) % side
    return range(where[0] - centred * (overhang // 2), where[-1] + 1, side)


def fade_in(known: Booleans, margin: int) -> Floats:
    """0 in gaps, rising smoothly to 1 a margin away from them and from the edges."""
    inset = ndimage.distance_transform_edt(np.pad(known, 1))[1:-1, 1:-1]
    return np.where(inset >= margin, 1, np.sin(np.pi / 2 * inset / margin) ** 2)


def fades(known: Booleans, margin: int) -> Floats:
    """`fade_in` for each of a stack. Most tiles share a few patterns of gaps."""
    result = np.empty(known.shape, np.float32)
    first: dict[bytes, int] = {}
    for index, pattern in enumerate(known):
        earlier = first.setdefault(np.packbits(pattern).tobytes(), index)
        result[index] = fade_in(pattern, margin) if earlier == index else result[earlier]
    return result


def best_covered(present: Booleans, side: int) -> tuple[slice, slice, slice]:
    """About `side`² pixels of fields (n, y, x): the first few, or the fullest square of one."""
    _, ny, nx = present.shape
    if ny * nx <= side**2:
        return slice(side**2 // (ny * nx)), slice(None), slice(None)
    parts = [
        (slice(index, index + 1), slice(y, y + side), slice(x, x + side))
        for index in range(len(present))
        for y in range(0, max(ny - side // 2, 1), side // 2)
        for x in range(0, max(nx - side // 2, 1), side // 2)
    ]
    return max(parts, key=lambda part: np.count_nonzero(present[part]))
