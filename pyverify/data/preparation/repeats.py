"""Maps that are copies of others, or overlap them, would shrink errors and leak between splits."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pyverify.core.types import Booleans, Floats, Integers

_PATCH = 6
_LANDMARKS = 8
_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)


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


_BITS = 24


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
