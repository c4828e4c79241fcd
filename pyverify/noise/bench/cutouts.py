"""Finding complete cutouts in a user's maps. They never overlap, and their order is fixed."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.threads import array_map
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.data.dataset import Dataset
from pyverify.data.preparation import pixels
from pyverify.data.preparation.cleaning import Origin
from pyverify.data.preparation.pixels import blank_padding
from pyverify.data.preparation.repeats import Likeness, Seen, near_copies
from pyverify.noise.bench.fingerprints import Fingerprints

_PANEL = 2048
_SLICE = re.compile(r"\s*(\d*)\s*:\s*(\d*)\s*")


@dataclass(frozen=True, eq=False)
class Cutouts:
    """Where the cutouts are.

    Attributes:
        origins: The (map, row, column) at which each starts.
        notes: What was left out.
    """

    maps: Dataset
    shape: tuple[int, int]
    origins: Integers
    notes: list[str]

    def read(self, indices: Integers) -> Floats:
        """Those cutouts, as the file has them."""
        ny, nx = self.shape
        places = self.origins[indices].tolist()
        return np.array(
            [self.maps.read(i, slice(y, y + ny), slice(x, x + nx))[0] for i, y, x in places]
        )


def parse_region(region: str | None, maps: Dataset) -> tuple[range, range, range]:
    """The maps, rows and columns in `MAPS`, `ROWS,COLUMNS` or `MAPS,ROWS,COLUMNS`, each `A:B`."""
    parts = [":"] * 3 if region is None else region.strip("[] ").split(",")
    parts = {1: [*parts, ":", ":"], 2: [":", *parts]}.get(len(parts), parts)
    matches = [match for part in parts if (match := _SLICE.fullmatch(part))]
    if not len(parts) == len(matches) == 3:
        raise InputError(
            f"cannot read the region {region!r}. Give maps as 500:1000, rows and columns as "
            "0:300,0:600, or all three.",
            region,
        )
    ranges = []
    for match, size, what in zip(
        matches, (len(maps), *maps.shape), ("maps", "rows", "columns"), strict=True
    ):
        start, stop = int(match[1] or 0), int(match[2] or size)
        if not start < stop <= size:
            raise InputError(
                f"the region asks for {what} {start}:{stop}, and {maps.name} has 0:{size}"
            )
        ranges.append(range(start, stop))
    return ranges[0], ranges[1], ranges[2]


def find_cutouts(
    maps: Dataset,
    shape: tuple[int, int],
    region: str | None,
    count: int,
    trained: Fingerprints | None,
) -> Cutouts:
    """The first `count` cutouts in the region with no gap, no repeat and no `trained` pixel."""
    indices, rows, columns = parse_region(region, maps)
    copies = near_copies(maps)
    distinct = [index for index in indices if not copies[index]]
    panels = itertools.product(distinct, _pieces(rows, shape[0]), _pieces(columns, shape[1]))
    tally = Counter(repeats=len(indices) - len(distinct))

    def search(
        panel: tuple[int, range, range],
    ) -> tuple[list[tuple[Origin, Likeness]], Counter[str]]:
        index, ys, xs = panel
        field, left_out = _usable_panel(maps, index, ys, xs, trained)
        return [
            (
                (index, ys.start + y, xs.start + x),
                Likeness.of(field[y : y + shape[0], x : x + shape[1]]),
            )
            for y, x in _pack(np.isfinite(field), shape)
        ], left_out

    def origins() -> Iterator[Origin]:
        seen = Seen()
        for candidates, left_out in array_map(search, panels, len(rows) * len(columns)):
            tally.update(left_out)
            for origin, likeness in candidates:
                if seen.admit(likeness):
                    yield origin
                else:
                    tally["repeats"] += 1

    found = np.array(list(itertools.islice(origins(), count)), int).reshape(-1, 3)
    texts = {
        "trained": "Left out {:,} pixels that the estimator was trained on.",
        "sources": (
            f"Left out {{}} detected objects above {pixels.DETECTION_SIGMAS:g} robust sigma."
        ),
        "repeats": "Left out {} repeated or overlapping maps.",
    }
    return Cutouts(
        maps, shape, found, [text.format(tally[key]) for key, text in texts.items() if tally[key]]
    )


def _pieces(span: range, side: int) -> list[range]:
    size = side * max(1, _PANEL // side)
    return [span[start : start + size] for start in range(0, len(span), size)]


def _usable_panel(
    maps: Dataset,
    index: int,
    ys: range,
    xs: range,
    trained: Fingerprints | None,
) -> tuple[Floats, Counter[str]]:
    """Part of a map, with NaN at the pixels to leave out. A margin shows what reaches into it."""
    margin = 0 if trained is None else max(trained.shape)
    top, left = max(ys.start - margin, 0), max(xs.start - margin, 0)
    wide = maps.read(index, slice(top, ys.stop + margin), slice(left, xs.stop + margin))[0]
    inner = slice(ys.start - top, ys.stop - top), slice(xs.start - left, xs.stop - left)
    used = np.zeros(wide.shape, bool) if trained is None else trained.covered(wide)
    field, tally = wide[inner], Counter[str]()
    blank_padding(field)
    if len(maps) == 1 and np.isfinite(field).any():
        fwhm = maps.bands[0].beam.fwhm if maps.bands[0].beam else 0
        sigmas = pixels.significance(field, fwhm)
        mask, tally["sources"] = pixels.bright_objects(sigmas, fwhm, pixels.DETECTION_SIGMAS)
        field[mask] = np.nan
    tally["trained"] += int(used[inner].sum())
    field[used[inner]] = np.nan
    return field, tally


def _pack(free: Booleans, shape: tuple[int, int]) -> Iterator[tuple[int, int]]:
    """Corners of windows that cover only free pixels, each as high and far left as it can go."""
    ny, nx = shape
    if free.all():
        yield from itertools.product(
            *(range(0, n - side + 1, side) for n, side in zip(free.shape, shape, strict=True))
        )
        return
    height = np.zeros(free.shape[1], int)  # Of the free run that ends at this row, in each column.
    for y, row in enumerate(free):
        height = (height + 1) * row
        tall = np.r_[0, np.cumsum(height >= ny)]
        end = 0
        for x in np.flatnonzero(tall[nx:] - tall[:-nx] == nx).tolist():
            if x >= end:
                end = x + nx
                height[x:end] = 0
                yield y - ny + 1, x
