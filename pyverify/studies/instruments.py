"""The essay's instrument: 16 modes, seen through 48 noisy intensities y = (Ax)².

The essay gives no prior for the modes. Intensities hide the overall sign, so a symmetric prior
would make every estimate 0; the amplitudes here are half-normal.
"""

import math

import numpy as np

from pyverify.core.types import Floats

MODES = 16
SENSORS = 48
NOISE = 0.01
AMPLITUDE_SCALE = 0.5
_BAND_HALF_WIDTH = 2


def draw_operator(
    rng: np.random.Generator, *, banded: bool = False, correlation: float = 0.0
) -> Floats:
    """A, with Gaussian entries of variance 1/MODES, and that `correlation` along each row.

    In a banded one, a sensor sees only its own mode and two on either side.
    """
    own, shared = rng.standard_normal((SENSORS, MODES)), rng.standard_normal((SENSORS, 1))
    mixed = math.sqrt(1 - correlation) * own + math.sqrt(correlation) * shared
    operator: Floats = mixed / MODES**0.5
    distance = np.arange(SENSORS)[:, None] * MODES // SENSORS - np.arange(MODES)
    return operator * (np.abs(distance) <= _BAND_HALF_WIDTH) if banded else operator


def neighbour_correlation(operator: Floats) -> float:
    """The mean |cosine| between adjacent columns."""
    unit = operator / np.linalg.norm(operator, axis=0)
    return float(np.abs((unit[:, 1:] * unit[:, :-1]).sum(axis=0)).mean())


def draw_states(rng: np.random.Generator, count: int, *, absence: float = 0.0) -> Floats:
    """(count, MODES) amplitudes, each of which is exactly zero with probability `absence`."""
    amplitudes = AMPLITUDE_SCALE * np.abs(rng.standard_normal((count, MODES)))
    return amplitudes * (rng.random((count, MODES)) >= absence)


def measure(rng: np.random.Generator, operator: Floats, states: Floats) -> Floats:
    """The frames (count, SENSORS) of those states."""
    fields = np.einsum("ij,nj->ni", operator, states)
    return np.asarray(fields**2 + rng.normal(0, NOISE, fields.shape))
