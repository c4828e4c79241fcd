"""Maps that share their noise would shrink the errors, and leak from training into testing.

Exact copies and overlaps are found by hashes, near copies by correlation, and shifted frames of one
sky by cross-correlation. The answers depend on the file alone, so all commands agree on them.
"""

import itertools
from collections import deque
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft, ndimage

from pyverify.core.errors import InputError
from pyverify.core.grid import power
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.threads import chunks
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.data.dataset import Dataset
from pyverify.data.preparation.pixels import blank_padding, robust_sigma

_PATCH = 6
_LANDMARKS = 8
_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
_BITS = 24
_WINDOW = 48
_FEWEST = 8
_SCREENED = 1024
_SCREENED_PIXELS = 2**24
_RUN = 16
_REMEMBERED = 4096
_ALIKE = 0.2
_SIGMAS = 7
_FRAMES = 8
_FRAME_SIDE = 256


@dataclass(frozen=True, eq=False)
class Likeness:
    """What a map is recognised by.

    Attributes:
        digest: Its flipped, turned, wrapped and negated copies share this.
        patches: A hash of the values in the small patch at each pixel, or 0 at a gap.
    """

    digest: int
    patches: Integers

    @classmethod
    def of(cls, field: Floats) -> Self:
        """For a map with NaN in its gaps."""
        steps = np.abs([field - np.roll(field, 1, axis) for axis in (0, 1)]).ravel()
        steps = np.fmax(steps / (np.fmax.reduce(steps) or 1), 0).astype(np.float32)
        mixed = steps.view(np.uint32) * _MULTIPLIERS[0]
        digest = int((mixed ^ mixed >> np.uint64(32)).sum())  # A sum ignores the order.

        # The exponent and leading digits go to the low bits, from where they reach all others.
        patches, gaps = np.ascontiguousarray(field).view(np.uint64).byteswap(), np.isnan(field)
        for multiplier in _MULTIPLIERS:
            rows = len(patches) - _PATCH + 1
            total, broken = np.zeros_like(patches[:rows]), np.zeros_like(gaps[:rows])
            for shift in range(_PATCH):
                total += patches[shift : shift + rows]
                total *= multiplier
                broken |= gaps[shift : shift + rows]
            patches, gaps = total.T, broken.T
        return cls(digest, patches * ~gaps)


class Seen:
    """The maps so far. Each leaves a few of its patches as landmarks."""

    def __init__(self) -> None:
        self._digests: set[int] = set()
        self._landmarks: set[int] = set()
        self._sieve = Sieve()

    def admit(self, likeness: Likeness) -> bool:
        """Add the map, unless it repeats or overlaps one that was added before."""
        patches = likeness.patches
        suspects = patches[self._sieve.passes(patches)]
        if likeness.digest in self._digests or not self._landmarks.isdisjoint(suspects.tolist()):
            return False
        rows, columns = (np.arange(_LANDMARKS) * (n - 1) // (_LANDMARKS - 1) for n in patches.shape)
        lattice = patches[rows[:, None], columns]
        landmarks = lattice[lattice != 0]
        self._digests.add(likeness.digest)
        self._landmarks.update(landmarks.tolist())
        self._sieve.add(landmarks)
        return True


class Sieve:
    """One bit for each value of a hash's leading digits. Packed, the table stays in the cache."""

    def __init__(self) -> None:
        self._table = np.zeros(2**_BITS // 8, np.uint8)

    def add(self, hashes: Integers) -> None:
        """Let these 64-bit hashes pass."""
        np.bitwise_or.at(self._table, *_places(hashes))

    def passes(self, hashes: Integers) -> Booleans:
        """True for all that were added, and for a few others."""
        places, bits = _places(hashes)
        return np.asarray(self._table.take(places) & bits != 0)


def _places(hashes: Integers) -> tuple[Integers, Integers]:
    leading = (hashes >> np.uint64(64 - _BITS)).view(np.int64)
    return leading >> 3, np.uint8(1) << (leading.astype(np.uint8) & np.uint8(7))


def near_copies(maps: Dataset) -> Booleans:
    """Whether each map is too like an earlier one: a field reduced twice, or a running average.

    Maps are compared by the signs of ∂²/∂x∂y in a central window, once the pattern that all of them
    share is taken out. All are read only if a sample holds such maps.
    """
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
            f"{maps.name} has shape {(len(maps), *maps.shape)}, and its maps seem to run along "
            "the last axis. Save it as (n, ny, nx), as np.moveaxis(cube, -1, 0) gives."
        )


def check_different_skies(whitened: Floats, *, aligned: bool) -> None:
    """Refuse whitened maps (n, y, x) that are shifted frames of one sky.

    Their signs are cross-correlated, as they are and after smoothing, as a sky may show only at
    large scales. Frames with no shift count only if `aligned`: else their mean was subtracted.
    """
    rows, columns = (
        slice(max(n - _FRAME_SIDE, 0) // 2, (n + _FRAME_SIDE) // 2) for n in whitened.shape[1:]
    )
    frames = whitened[:_FRAMES, rows, columns]
    pairs = list(itertools.combinations(range(len(frames)), 2))
    for width in (0, 2) if pairs else ():
        signs = np.sign(ndimage.gaussian_filter(frames, (0, width, width))) * (frames != 0)
        modes, sizes, shifted = fft.rfft2(signs), np.count_nonzero(signs, axis=(1, 2)), 0
        for first, second in pairs:
            match = fft.irfft2(modes[first] * modes[second].conj(), frames.shape[1:])
            least = max(_SIGMAS * match.std(), _ALIKE * np.sqrt(sizes[first] * sizes[second]))
            shifted += match.max() > least and (aligned or match.max() > 1.2 * match[0, 0])
        if shifted > len(pairs) / 4:
            raise InputError(
                "the maps are frames of the same sky, so they are not independent samples of the "
                "noise. Align and add them, and give that one map"
            )
