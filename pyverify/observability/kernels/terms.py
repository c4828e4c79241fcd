"""One term of the power, and the storage of its weights."""

import numpy as np

from pyverify.core.jit import kernel
from pyverify.core.types import Floats

_FAINTEST = 1e-25


def single(weights: Floats) -> Floats:
    """The weights in single precision. A weight over 1 settles a verdict alone, so 2 is enough."""
    return np.where(weights < _FAINTEST, 0, np.minimum(weights, 2)).astype(np.float32)


@kernel
def term(weight: np.float32, light: np.float32) -> np.float32:
    """w (light + w), or 0 for a lost sensor, whose light is hugely negative."""
    level = light + weight
    return weight * (level if level > 0 else np.float32(0))


def aligned_zeros(rows: int, width: int) -> Floats:
    """A float32 matrix that starts on a cache line, so that no vector load straddles two."""
    buffer = np.zeros(rows * width + 16, dtype=np.float32)
    skip = -buffer.ctypes.data % 64 // 4
    return buffer[skip : skip + rows * width].reshape(rows, width)
