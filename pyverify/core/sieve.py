"""A quick test that rules out most hashes which are not in a set."""

import numpy as np

from pyverify.core.types import Booleans, Integers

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
