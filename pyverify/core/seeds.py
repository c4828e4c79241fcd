"""Random streams that depend on a seed and a label, and never on the order of the work."""

import zlib

import numpy as np

from pyverify.core.errors import InputError


def stream(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """The generator for item `index` of `purpose`. Different arguments are independent."""
    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}", seed)
    key = (zlib.crc32(purpose.encode()), int(index))
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))
