"""A smooth spectrum from the periodograms of a user's maps."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from scipy import ndimage, special

from pyverify.core.grid import Grid, power
from pyverify.core.threads import chunks, thread_map
from pyverify.core.types import Booleans, Floats, Integers

CHUNK = 32
"""How many maps are transformed at once."""

_RING_SAMPLES = 300
_WIDTHS = (0, 1, 2, 4, 8, 32)
_OUTLIER = 1e-5


def half_periodograms(
    grid: Grid, count: int, read: Callable[[range], tuple[Floats, float]]
) -> Floats:
    """The mean periodogram of the even maps and of the odd ones. `read` gives maps and a weight."""

    def summed(rows: range) -> tuple[Floats, float]:
        values, weight = read(rows)
        return power(grid.forward(values)).sum(axis=0), weight

    halves = []
    for first in (0, 1):
        sums, weights = zip(*thread_map(summed, chunks(range(first, count, 2), CHUNK)), strict=True)
        halves.append(np.sum(sums, axis=0) / sum(weights))
    return np.array(halves)


def smooth_spectrum(halves: Floats, count: int, grid: Grid, alive: Booleans) -> Floats:
    """S(k) from the mean periodograms of two halves of `count` maps.

    It is a radial profile times a smoothed ratio. The smoothing along each axis is the one under
    which each half best predicts the other, so stripes stay sharp and noise does not. A mode that
    plainly disagrees, such as a spectral line, keeps its own power: otherwise a network would
    collect the difference.
    """
    mean = halves.mean(axis=0)
    ratios = [half / _radial(half, count // 2, grid, alive) for half in halves]

    def loss(widths: tuple[int, ...]) -> float:
        first, second = (_smooth(ratio, widths, alive)[alive] for ratio in ratios)
        fits = ratios[1][alive] / first + ratios[0][alive] / second + np.log(first * second)
        return float(np.sum(fits * grid.multiplicity[alive]))

    widths = min(itertools.product(_WIDTHS, repeat=2), key=loss)
    profile = _radial(mean, count, grid, alive)
    samples = count * math.prod(max(1, 2 * math.sqrt(math.pi) * width) for width in widths)
    # The last factor makes 1/S unbiased.
    smooth = np.multiply(profile, _smooth(mean / profile, widths, alive)) * samples / (samples - 1)
    shape = count * grid.multiplicity / 2
    below = special.gammainc(shape, shape * mean / smooth)
    return np.where(alive & (np.minimum(below, 1 - below) < _OUTLIER), mean, smooth)


def _radial(periodogram: Floats, count: int, grid: Grid, alive: Booleans) -> Floats:
    """A power law between rings, each just wide enough to be well measured."""
    log_k = np.log(np.maximum(grid.k, 0.5 / max(grid.shape)))
    rings = _rings(grid, count, alive)
    weights = grid.multiplicity[alive]
    totals = np.bincount(rings, weights)
    centres = np.bincount(rings, weights * log_k[alive]) / totals
    profile = np.ones(grid.mode_shape)
    for _ in range(3):
        excess = np.bincount(rings, weights * (periodogram / profile)[alive]) / totals
        profile *= np.exp(np.interp(log_k, centres, np.log(excess)))
    return profile


def _rings(grid: Grid, count: int, alive: Booleans) -> Integers:
    fine = np.unique(np.rint(2 * grid.k[alive] * min(grid.shape)), return_inverse=True)[1]
    samples = np.bincount(fine, grid.multiplicity[alive]) * count / 2
    labels, ring, held = np.empty(len(samples), int), 0, 0.0
    for index, size in enumerate(samples):
        labels[index], held = ring, held + size
        if held >= _RING_SAMPLES:
            ring, held = ring + 1, 0.0
    return np.asarray(np.minimum(labels, max(ring - 1, 0))[fine])


def _smooth(ratio: Floats, widths: tuple[int, ...], alive: Booleans) -> Floats:
    top, bottom = (
        ndimage.gaussian_filter(values, widths, mode=("wrap", "mirror"))
        for values in (np.where(alive, ratio, 0), alive.astype(float))
    )
    return np.where(alive, top / np.maximum(bottom, 1e-300), 1)
