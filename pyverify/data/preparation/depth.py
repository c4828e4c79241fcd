"""The weight map of unevenly deep data: a gain that needs no nonlinear estimator."""

from functools import lru_cache

import numpy as np
from scipy import ndimage

from pyverify.core.types import Floats, Integers
from pyverify.data.preparation.tiles import MIN_GROUPS

_SMOOTHING = 12
_UNEVEN = 0.01
_CHANCE = 6


def local_variance(values: Floats, known: Floats, places: Integers, share: float) -> Floats:
    """The variance around each pixel of whitened tiles, insensitive to single bright pixels.

    Tiles with one value of `places` cover the same pixels of different maps. Where there are
    enough of them they share one depth, and a level that changes by map counts as a mixture.
    The smaller the `share` of modes that are kept, the more pixels it takes to measure a variance.
    """
    reach = _SMOOTHING / np.sqrt(share)
    variance = np.empty(values.shape, np.float32)
    for place in np.unique(places):
        members = np.flatnonzero(places == place)
        shared = len(members) >= MIN_GROUPS
        width = max(reach / _SMOOTHING, reach / np.sqrt(len(members))) if shared else reach
        down, across = (_smoothing(side, width) for side in values.shape[1:])
        for group in [members] if shared else members[:, None]:
            size = sum(np.abs(values[i]) * known[i] for i in group)
            cover = sum(known[i] for i in group)
            top, bottom = (down @ x @ across for x in (size, cover))
            variance[group] = np.square((top + 1e-9) / (bottom + 1e-9))
    return variance


@lru_cache
def _smoothing(side: int, width: float) -> Floats:
    """A Gaussian filter as a matrix, which is far faster on a tile where the filter is wide."""
    return ndimage.gaussian_filter1d(np.eye(side, dtype=np.float32), width, mode="constant")


def weight_maps(
    variance: Floats, known: Floats, depth: Floats | None, share: float
) -> Floats | None:
    """Inverse variances with a median of 1, or None if the depth is even.

    A user's `depth` replaces the measured variance. Whether it holds an rms or an inverse
    variance shows in the sign of its correlation with that variance.
    """
    stride = max(1, variance.size // 2**20) | 1
    used = known.reshape(-1)[::stride] == 1

    def logarithms(values: Floats) -> Floats:
        return np.asarray(np.log(values.reshape(-1)[::stride][used]), float)

    if depth is not None:
        depth = np.where(known > 0, depth, np.nanmedian(depth.reshape(-1)[::stride]))
        rises = np.cov(logarithms(depth), logarithms(variance))[0, 1] > 0
        depth = depth / np.exp(np.median(logarithms(depth)))
        variance = depth**2 if rises else 1 / depth
    # A tile with few modes shows some scatter in level by chance alone.
    chance = (
        0 if depth is not None else _CHANCE / (share * (known[:64] > 0).sum(axis=(1, 2)).mean())
    )
    if logarithms(variance).var() < max(_UNEVEN, chance):
        return None
    typical = np.exp(np.median(logarithms(variance)))
    return np.asarray(np.clip(typical / variance, 1e-4, 1e4), np.float32)
