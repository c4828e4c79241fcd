"""Which of a user's pixels get read. The effort fixes how many, whatever the size of the file."""

import itertools
from dataclasses import dataclass

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.threads import array_map
from pyverify.core.types import Floats, Integers
from pyverify.data.dataset import Dataset
from pyverify.data.preparation.independence import near_copies
from pyverify.data.preparation.padding import blank_padding
from pyverify.data.preparation.repeats import Likeness, Seen

Origin = tuple[int, int, int]

_PANEL = 2048


@dataclass(frozen=True, eq=False)
class Selection:
    """Maps, or panels of maps that are too large to hold.

    Attributes:
        fields: (n, ny, nx), with NaN where there are no data. Later steps edit it in place.
        origins: The (map, row, column) at which each field starts.
        notes: What the user should know. Later steps add to it.
    """

    fields: Floats
    origins: Integers
    notes: list[str]


def select(maps: Dataset, pixels: int, seed: int) -> Selection:
    """Up to about `pixels` pixels, in a random order, without blank or repeated maps."""
    whole = maps.shape[0] * maps.shape[1] <= min(pixels, 4 * _PANEL**2)
    shape = maps.shape if whole else tuple(n // -(-n // _PANEL) for n in maps.shape)
    starts = [range(0, n - size + 1, size) for n, size in zip(maps.shape, shape, strict=True)]
    places = list(itertools.product(*starts))
    order = stream(seed, "selection").permutation(len(maps) * len(places))
    copies = near_copies(maps)
    order = order[~copies[order // len(places)]]
    room = min(len(order), max(1, pixels // (shape[0] * shape[1])))

    order[:room].sort()  # A file is read fastest from its start to its end.

    def read(choice: int) -> tuple[Origin, Floats]:
        index, (y, x) = choice // len(places), places[choice % len(places)]
        return (index, y, x), maps.read(index, slice(y, y + shape[0]), slice(x, x + shape[1]))[0]

    def screen(piece: tuple[Origin, Floats]) -> tuple[Origin, Floats, Likeness | None]:
        origin, field = piece
        blank_padding(field)
        return origin, field, Likeness.of(field) if len(maps) > 1 else None

    origins: list[Origin] = []
    fields, seen, repeats = np.empty((room, *shape)), Seen(), int(copies.sum())
    screened = array_map(screen, map(read, map(int, order)), shape[0] * shape[1])
    for origin, field, likeness in track(screened, "Reading maps", room):
        if np.isnan(field).all():
            continue
        if likeness and not seen.admit(likeness):
            repeats += 1
        else:
            fields[len(origins)] = field
            origins.append(origin)
        if len(origins) == room:
            break
    if not origins:
        raise InputError(f"{maps.name} has no valid area: every pixel is masked, NaN or constant")

    notes = []
    if repeats:
        notes.append(f"Left out {repeats} repeated or overlapping maps.")
    if len(origins) == room < len(order):
        share = len(origins) / len(order)
        notes.append(f"Used a random {share:.0%} of the data; a higher effort uses more.")
    chosen = Selection(fields[: len(origins)], np.array(origins), notes)
    for rows in (chosen.fields, chosen.origins):
        stream(seed, "order").shuffle(rows)
    return chosen
