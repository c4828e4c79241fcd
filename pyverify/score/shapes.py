"""The shapes of the events that make a noise non-Gaussian, as the whitened maps show them.

A stack of the maps on the peaks of a filtered map, less what Gaussian noise would give, is a better
filter for those peaks. Repeating that is Hyvärinen's fixed-point iteration for independent
components, here over filters. It finds glitches, stripes, and a foreground's colours.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from pyverify.core.grid import Grid, power
from pyverify.core.templates import COMPACT
from pyverify.core.types import Booleans, Complexes, Floats
from pyverify.noise.samples import Sample

Maps = Sequence[tuple[Complexes, Floats | None]]
"""Batches of whitened modes (n, band, ky, kx), each with the window of its usable pixels."""

_ROUNDS = 5
_ALIKE = 0.9
"""The overlap past which a shape is one that the cascade already has."""

_SIGNIFICANT = 4.0
_CORE = 2.5
"""How many robust sigma from the median a peak begins."""


def event_shapes(sample: Sample, maps: Maps) -> Complexes:
    """A point source, and then any other shape that the peaks show: (shape, band, ky, kx).

    Each keeps white noise at unit variance, and is signed so that its events are positive.
    """
    grid = sample.grid
    modes = np.concatenate([own for own, _ in maps])
    windows = [np.ones((len(x), *grid.shape), np.float32) if w is None else w for x, w in maps]
    used = np.concatenate(windows) > 0
    shapes = [_unit(grid, sample.source(COMPACT))]
    found = shapes[0]
    for _ in range(_ROUNDS):
        stacked = _stack(grid, modes, used, found)
        if stacked is None:
            break
        last, found = found, _unit(grid, stacked * sample.kept)
        if _overlap(grid, last, found) > 0.99:
            break
    if _overlap(grid, shapes[0], found) < _ALIKE:
        shapes.append(found)
    for shape in shapes:
        values = _filtered(grid, modes, shape)[used]
        low, middle, high = np.quantile(values[::3], [0.01, 0.5, 0.99])
        shape *= 1 if high - middle >= middle - low else -1
    return np.array(shapes)


def _stack(grid: Grid, modes: Complexes, used: Booleans, shape: Complexes) -> Complexes | None:
    """The part of the stack on peaks that stands out from its noise, or None if none does."""
    filtered = _filtered(grid, modes, shape)
    values = filtered[used]
    low, middle, high = np.quantile(values[::3], [0.16, 0.5, 0.84])
    centred = (values - middle) / max(_CORE * (high - low) / 2, 1e-9)
    peaks = np.tanh(centred - np.clip(centred, -1, 1))
    slope = np.mean((np.abs(centred) > 1) * (1 - peaks**2)) / max(_CORE * (high - low) / 2, 1e-9)
    filtered[:], filtered[used] = 0, peaks - peaks.mean()
    # By Stein's identity, Gaussian noise would stack to the mean slope times the filter.
    gaussian = np.float32(slope * used.mean()) * shape
    products = modes * grid.forward(filtered).conj()[:, None] - gaussian
    signs = (-1) ** np.arange(len(products)) * (np.arange(len(products)) < len(products) // 2 * 2)
    kernel, noise = grid.inverse(np.tensordot([np.abs(signs), signs], products, 1))
    energy, floor = (
        ndimage.gaussian_filter(np.square(x).sum(axis=0), width, mode="wrap")
        for x, width in ((kernel, 1.5), (noise, 4))
    )
    floor = np.maximum(floor, np.square(noise).sum(axis=0).mean())
    keep = np.clip(1 - _SIGNIFICANT * floor / np.maximum(energy, 1e-30), 0, 1)
    return grid.forward(kernel * keep) if keep.max() > 0.5 else None


def _filtered(grid: Grid, modes: Complexes, shape: Complexes) -> Floats:
    return grid.inverse((modes * shape.conj()).sum(axis=1))


def _unit(grid: Grid, shape: Complexes) -> Complexes:
    norm = np.sqrt(grid.total(power(shape)).sum() / grid.size)
    return np.asarray(shape / max(norm, 1e-300), np.complex64)


def _overlap(grid: Grid, first: Complexes, second: Complexes) -> float:
    """The largest correlation of two unit shapes, over all offsets."""
    return float(np.abs(_filtered(grid, first[None], second)).max() / np.sqrt(grid.size))
