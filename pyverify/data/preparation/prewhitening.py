"""A whitening filter of finite reach, for maps that are not periodic.

A Fourier filter rings from every edge and hole across the whole map. A network then learns to
avoid the rings, and claims an advantage on Gaussian noise. A filter of radius r leaves every pixel
that is more than r from a gap exactly stationary. It is fitted by Whittle's (1954) likelihood.
"""

from collections.abc import Callable

import numpy as np
from scipy import fft, linalg, ndimage

from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.threads import thread_map
from pyverify.core.types import Booleans, Floats

_PATCHES = 2**16
_FIT_GRID = Grid((64, 64))


def fit_taps(
    fields: Floats,
    radius: int,
    rng: np.random.Generator,
    wanted: Callable[[Grid], Booleans] | None = None,
) -> Floats:
    """The symmetric taps h that minimise ½ E[(h ⋆ d)²] − ⟨log h̃⟩_k, a convex problem.

    Where only some modes are `wanted`, no other is raised more than they are. It would leak into
    them from every edge.
    """
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    half = (np.hypot(y, x) <= radius + 0.5) & ((y > 0) | ((y == 0) & (x >= 0)))
    dy, dx = y[half], x[half]

    some = fields[: max(1, 2**23 // fields[0].size)]
    centres = np.flatnonzero([_clear(field, radius) for field in some])
    if len(centres) < 10 * len(dy):
        raise InputError(
            f"too little data: only {len(centres)} pixels lie more than {radius} px from every "
            "edge and hole"
        )
    centres = rng.choice(centres, min(len(centres), _PATCHES), replace=False)[:, None]
    flat, steps = some.reshape(-1), dy * fields.shape[2] + dx
    pairs = flat[centres + steps] + flat[centres - steps]
    phase = np.outer(_FIT_GRID.ky, dy) + np.outer(_FIT_GRID.kx, dx)
    weights = _FIT_GRID.multiplicity.ravel() / _FIT_GRID.size
    gram, basis = pairs.T @ pairs / len(pairs), 2 * np.cos(2 * np.pi * phase)
    solution = _minimise(gram, basis, weights)
    if wanted is not None:
        floor = (basis @ solution)[wanted(_FIT_GRID).ravel()].max() ** -2
        solution = _minimise(gram + floor * (basis.T * weights) @ basis, basis, weights)

    taps = np.zeros(y.shape)
    taps[half] = solution
    return np.asarray(taps + taps[::-1, ::-1])


def apply_taps(fields: Floats, taps: Floats) -> None:
    """Filter the fields in place, with NaN wherever the taps reach a gap or an edge."""
    # What wraps around the transform lands on pixels that are dropped anyway.
    _, ny, nx = fields.shape
    grid = Grid((_fast(ny), _fast(nx)))
    transfer = taps_transfer(taps, grid)

    def filtered(field: Floats) -> Floats:
        modes = fft.rfft2(np.where(np.isnan(field), 0, field), grid.shape) * transfer
        values = fft.irfft2(modes, grid.shape)[:ny, :nx]
        return np.where(_clear(field, len(taps) // 2), values, np.nan)

    for field, values in zip(fields, thread_map(filtered, fields), strict=True):
        field[:] = values


def taps_transfer(taps: Floats, grid: Grid) -> Floats:
    """h̃ at the grid's modes. It is real, as the taps are symmetric."""
    offsets = np.arange(len(taps)) - len(taps) // 2
    y, x = (
        2 * np.pi * np.outer(k(n), offsets)
        for k, n in zip((fft.fftfreq, fft.rfftfreq), grid.shape, strict=True)
    )
    return np.asarray(np.cos(y) @ taps @ np.cos(x).T - np.sin(y) @ taps @ np.sin(x).T)


def _fast(side: int) -> int:
    return fft.next_fast_len(side, real=True)


def _clear(field: Floats, radius: int) -> Booleans:
    known = np.isfinite(field)
    return np.asarray(ndimage.minimum_filter(known, 2 * radius + 1, mode="constant"), bool)


def _minimise(gram: Floats, basis: Floats, weights: Floats) -> Floats:
    """Newton's method, with steps short enough to keep h̃ = basis·h positive."""

    def loss(h: Floats) -> float:
        transfer = basis @ h
        return (
            float(h @ gram @ h / 2 - weights @ np.log(transfer)) if transfer.min() > 0 else np.inf
        )

    h = np.eye(1, len(gram))[0] / np.sqrt(gram[0, 0])
    for _ in range(200):
        scaled = basis / (basis @ h)[:, None]
        gradient = gram @ h - weights @ scaled
        step = linalg.lstsq(
            gram + (scaled.T * weights) @ scaled, gradient, cond=1e-15, lapack_driver="gelsy"
        )[0]
        if gradient @ step < 1e-7:
            break
        length, before = 1.0, loss(h)
        while length > 1e-9 and loss(h - length * step) > before - length * (gradient @ step) / 4:
            length /= 2
        h = h - length * step
    return np.asarray(h)
