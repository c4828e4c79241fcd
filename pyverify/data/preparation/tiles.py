"""Cutting maps into tiles. Each scores one block, which no other scores, and sees around it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pyverify.core.types import Booleans, Floats, Integers

MAX_WHOLE_PIXELS = 192**2
"""Maps up to this size can be used whole."""

MIN_GROUPS = 16
"""The fewest independent maps or blocks that give an error."""


@dataclass(frozen=True, eq=False)
class Tiles:
    """Pieces of one shape.

    Attributes:
        values: (n, ny, nx), and 0 where there are no data.
        fade: Rises smoothly from 0 at a gap or the tile's edge to 1 a margin away.
        block: The pixels of a tile that it may score, where `fade` is 1.
        origins: The (field, row, column) at which each tile starts. It may lie outside the field.
    """

    values: Floats
    fade: Floats
    block: Booleans
    origins: Integers


def cut(fields: Floats, width: float, margin: int, pixels: int, rng: np.random.Generator) -> Tiles:
    """Tiles with at most `pixels` pixels in all, for sources up to `width` pixels across."""
    count, ny, nx = fields.shape
    if count >= MIN_GROUPS and ny * nx <= MAX_WHOLE_PIXELS:
        context, side = 0, (ny, nx)
    else:
        context = 4 * max(4, round(width / 3))
        area = sum(int(np.isfinite(field).sum()) for field in fields)
        length = 16 * int(np.clip(np.sqrt(area / 100) // 16, 2, 6))
        side = (max(length, 2 * context),) * 2
    block = np.pad(np.ones(side, bool), context)

    origins = np.array(
        [
            (index, y - context, x - context)
            for index, field in enumerate(fields)
            for y in _starts(np.isfinite(field).any(axis=1), side[0], context)
            for x in _starts(np.isfinite(field).any(axis=0), side[1], context)
        ]
    ).reshape(-1, 3)
    room = min(len(origins), max(4 * MIN_GROUPS, pixels // block.size))
    values, fade = np.empty((2, room, *block.shape), np.float32)
    kept: list[Integers] = []
    pattern = np.ones(block.shape, bool)
    whole = soft = fade_in(pattern, margin)
    for origin in rng.permutation(origins):
        tile = extract(fields[origin[0]], origin[1:], block.shape)
        if not np.array_equal(known := np.isfinite(tile), pattern):
            pattern, soft = known, whole if known.all() else fade_in(known, margin)
        if (soft[block] == 1).sum() >= max(16, 0.1 * (whole[block] == 1).sum()):
            values[len(kept)], fade[len(kept)] = np.where(known, tile, 0), soft
            kept.append(origin)
        if len(kept) == room:
            break
    return Tiles(values[: len(kept)], fade[: len(kept)], block, np.array(kept).reshape(-1, 3))


def extract(field: Floats, corner: Integers, shape: tuple[int, ...]) -> Floats:
    """The piece of that shape that starts at `corner`, with NaN outside the field."""
    (y, x), tile = corner, np.full(shape, np.nan)
    inside = field[max(y, 0) : y + shape[0], max(x, 0) : x + shape[1]]
    tile[max(-y, 0) :, max(-x, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    return tile


def _starts(covered: Booleans, side: int, context: int) -> range:
    if not context:
        return range(1)
    where = np.flatnonzero(covered)
    if not where.size:
        return range(0)
    overhang = -(where[-1] + 1 - where[0]) % side
    return range(where[0] - overhang // 2, where[-1] + 1, side)


def fade_in(known: Booleans, margin: int) -> Floats:
    """0 in gaps, rising smoothly to 1 a margin away from them and from the edges."""
    inset = ndimage.distance_transform_edt(np.pad(known, 1))[1:-1, 1:-1]
    return np.where(inset >= margin, 1, np.sin(np.pi / 2 * inset / margin) ** 2)
