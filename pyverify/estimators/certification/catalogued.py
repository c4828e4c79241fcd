"""A trial for a method that measures a whole catalogue on a whole field, as `measure` does.

Sources are injected at the centres of the bench's cutouts, so the method is compared with the best
linear filter at the same places. Each call gets sources that lie well apart, at mixed amplitudes.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.types import Floats, Integers
from pyverify.data.dataset import Dataset, Planes
from pyverify.estimators.certification.measurement import Performance
from pyverify.noise.bench.base import Bench

Photometry = Callable[[Dataset, Integers, Floats, Floats], tuple[Floats, Floats]]
"""From maps and each source's map, x and y: its amplitudes, and those of its own linear filter."""

_APART = 4
"""Sources that are measured together lie this many of their widths apart."""

_MOST_ROUNDS = 6
_MOST_PIXELS = 2**27


def run_on_fields(
    method: Photometry, bench: Bench, amplitudes: Floats, jitter: float
) -> tuple[Bench, Performance, Floats]:
    """The cutouts that it measured, its answers, and its linear filter's output on their noise."""
    maps, centres = bench.places()
    if len(bench) * bench.source.size > _MOST_PIXELS:
        most = _MOST_PIXELS // bench.source.size
        raise InputError(f"{len(bench):,} positions are past the limit of {most:,} for this source")
    peaks = np.abs(bench.source).max(axis=(1, 2), keepdims=True)
    width = 2 * np.sqrt((np.abs(bench.source) > peaks / 2).sum(axis=(1, 2)).max() / np.pi)
    rounds = _rounds(centres, int(_APART * width))
    offsets = stream(bench.seed, "jitter").normal(0, jitter, (len(bench), 2))
    steps = np.tile(np.arange(len(amplitudes)), (len(bench), 1))
    order = stream(bench.seed, "amplitude order").permuted(steps, axis=1)
    estimates, linear = np.full((2, *order.shape), np.nan)
    responses = np.ones(len(bench))
    for rows in track(rounds, "Injecting sources", len(rounds)):
        index, y, x = centres[rows].T
        sources = np.broadcast_to(bench.source, (len(rows), *bench.source.shape))
        if jitter:
            parts = np.array_split(offsets[rows], 1 + len(rows) // 64)
            sources = np.concatenate([bench.displaced(part) for part in parts])
        responses[rows] = bench.filtered(sources)
        for columns in order[rows].T:
            stamps = amplitudes[columns, None, None, None] * sources
            injected = replace(maps, values=_WithSources(maps.values, centres[rows], stamps))
            estimates[rows, columns], linear[rows, columns] = method(
                injected, index, 1.0 * x, 1.0 * y
            )
    measured = np.flatnonzero(np.isfinite(estimates).all(axis=1))
    if not len(measured):
        raise InputError(f"no position in {bench.name} could be measured")
    bench, faintest = bench.only(measured), np.abs(amplitudes).argmin()
    filtered = np.concatenate([bench.filtered(noise) for _, noise in bench.stream()])
    misplaced = responses[measured] if jitter else None
    measurement = Performance(
        amplitudes, estimates[measured], filtered, bench.groups, bench.sigma, misplaced
    )
    return bench, measurement, linear[measured, faintest]


def _rounds(centres: Integers, spacing: int) -> list[Integers]:
    """A few sets of the rows (map, y, x), within each of which no two are closer than `spacing`."""
    squares: dict[tuple[int, int, int], list[tuple[int, int, int]]] = defaultdict(list)
    members: list[list[int]] = [[] for _ in range(_MOST_ROUNDS)]
    for row, (index, y, x) in enumerate(centres.tolist()):
        taken = {
            number
            for down, across in itertools.product((-1, 0, 1), repeat=2)
            for v, u, number in squares[index, y // spacing + down, x // spacing + across]
            if (v - y) ** 2 + (u - x) ** 2 < spacing**2
        }
        if free := set(range(_MOST_ROUNDS)) - taken:
            members[min(free)].append(row)
            squares[index, y // spacing, x // spacing].append((y, x, min(free)))
    return [np.array(rows) for rows in members if rows]


@dataclass(frozen=True, eq=False)
class _WithSources:
    """Maps with a stamp (band, y, x) added around each of the centres (map, y, x)."""

    plain: Planes
    centres: Integers
    stamps: Floats

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.plain.shape

    def read(self, index: int, rows: slice, columns: slice) -> Floats:
        values, (ny, nx) = self.plain.read(index, rows, columns), self.stamps.shape[2:]
        own = self.centres[:, 0] == index
        corners = self.centres[own, 1:] - [
            ny // 2 + (rows.start or 0),
            nx // 2 + (columns.start or 0),
        ]
        for (top, left), stamp in zip(corners.tolist(), self.stamps[own], strict=True):
            part = values[:, max(top, 0) : max(top + ny, 0), max(left, 0) : max(left + nx, 0)]
            y, x = max(-top, 0), max(-left, 0)
            part += stamp[:, y : y + part.shape[1], x : x + part.shape[2]]
        return values
