"""Maps that share much of their noise: one field reduced twice, or running averages of frames.

They are compared by the signs of ∂²/∂x∂y in a central window, once the pattern that all of them
share is taken out. The answer depends on the file alone, so training and testing agree on it.
"""

from collections import deque
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft

from pyverify.core.errors import InputError
from pyverify.core.grid import power
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.threads import chunks
from pyverify.core.types import Booleans, Floats
from pyverify.data.dataset import Dataset
from pyverify.data.preparation.cleaning import robust_sigma
from pyverify.data.preparation.padding import blank_padding

_WINDOW = 48
_FEWEST = 8
_SCREENED = 1024
_SCREENED_PIXELS = 2**24
_RUN = 16
_REMEMBERED = 4096
_ALIKE = 0.2
_SIGMAS = 7


def near_copies(maps: Dataset) -> Booleans:
    """Whether each map is too like an earlier one. All are read only if a sample holds such."""
    count = len(maps)
    copies = np.zeros(count, bool)
    if count < _FEWEST:
        return copies
    size = int(np.clip(_SCREENED_PIXELS // (maps.shape[0] * maps.shape[1]), _RUN, _SCREENED))
    drawn = _RUN + stream(0, "near copies").permutation(max(count - _RUN, 0))[: size - _RUN]
    windows = _windows(maps, [*range(min(count, _RUN)), *sorted(drawn.tolist())])
    _check_axes(windows[:_RUN], maps)

    twists = _twists(windows)
    shared = np.nanmedian(np.where(np.isnan(twists).all(axis=0), 0, twists), axis=0)
    signs = _Signs.of(twists, shared)
    # Fixed patterns of varying strength make most pairs alike, but not neighbours above all.
    pairs = signs.correlations(signs)
    spread = robust_sigma(pairs[np.triu_indices(len(pairs), 1)])
    serial = np.quantile(pairs.diagonal(1)[: _RUN - 1], 0.1) > _ALIKE
    limit = _ALIKE if serial else max(_ALIKE, _SIGMAS * spread)
    if not np.triu(signs.alike(signs, limit), 1).any():
        return copies

    earlier: deque[_Signs] = deque(maxlen=_REMEMBERED // _SCREENED)
    for rows in track(pieces := chunks(range(count), _SCREENED), "Comparing maps", len(pieces)):
        signs = _Signs.of(_twists(_windows(maps, list(rows))), shared)
        found = copies[rows.start : rows.stop]
        for others in earlier:
            found |= signs.alike(others, limit).any(axis=1)
        for row, alike in enumerate(signs.alike(signs, limit)):
            if not found[row]:
                found[row + 1 :] |= alike[row + 1 :]
        earlier.append(_Signs(signs.values[~found], signs.chance[~found]))
    return copies


@dataclass(frozen=True, eq=False)
class _Signs:
    """A row of ±1 a map, with 0 at gaps, and how much two such maps correlate by `chance`."""

    values: Floats
    chance: Floats

    @classmethod
    def of(cls, twists: Floats, shared: Floats) -> Self:
        # The quietest maps would be made alike by the error of a pattern that they do not hold.
        holds = np.nansum(np.abs(twists - shared) - np.abs(twists), axis=(1, 2), keepdims=True) < 0
        twists = twists - holds * shared
        signs = np.subtract(twists > 0, twists < 0, dtype=np.float32)
        powers = power(fft.fft2(signs)).reshape(len(signs), -1)
        # The variance is Σp² for a normalised spectrum p, and a periodogram doubles that sum.
        chance = np.linalg.norm(powers, axis=1) / np.sqrt(2) / np.maximum(powers.sum(axis=1), 1)
        filled = np.maximum(np.mean(signs != 0, axis=(1, 2)), 1e-9)
        return cls(signs.reshape(len(signs), -1), chance / np.sqrt(filled))

    def correlations(self, other: Self) -> Floats:
        """The sums are whole numbers, so the order in which threads add cannot matter."""
        sizes = (np.maximum(np.count_nonzero(x.values, axis=1), 1) for x in (self, other))
        return np.asarray(self.values @ other.values.T / np.sqrt(np.outer(*sizes)))

    def alike(self, other: Self, limit: float) -> Booleans:
        chance = np.sqrt(np.outer(self.chance, other.chance))
        return np.asarray(self.correlations(other) > np.maximum(limit, _SIGMAS * chance))


def _windows(maps: Dataset, indices: list[int]) -> Floats:
    rows, columns = (slice(max(n - _WINDOW, 0) // 2, (n + _WINDOW) // 2) for n in maps.shape)
    windows = np.array([maps.read(index, rows, columns)[0] for index in indices])
    for window in windows:
        blank_padding(window)
    return windows


def _twists(windows: Floats) -> Floats:
    return np.diff(np.diff(windows, axis=1), axis=2)


def _check_axes(run: Floats, maps: Dataset) -> None:
    """Refuse a cube whose neighbours are alike along the first two axes, and not along the last."""

    def roughness(axis: int) -> float:
        lines = np.moveaxis(run, axis, 0)
        near, far = (np.abs(lines[lag:] - lines[:-lag]) for lag in (1, len(lines) // 2))
        near, far = near[near > 0], far[far > 0]
        return float(np.median(near) / np.median(far)) if near.size and far.size else np.nan

    if roughness(0) < 0.7 and roughness(1) < 0.7 and roughness(2) > 0.9:
        raise InputError(
            f"{maps.name} has shape {(len(maps), *maps.shape)}, and its maps seem to run along the last "
            "axis. Save it as (n, ny, nx), as np.moveaxis(cube, -1, 0) gives."
        )
