"""A whitening filter of finite reach for maps that are not periodic, and the filling of holes.

A Fourier filter rings from every edge and hole across the whole map. A network then learns to
avoid the rings, and claims an advantage on Gaussian noise. A filter of radius r leaves every pixel
that is more than r from a gap exactly stationary. It is fitted by Whittle's (1954) likelihood.

Fields are (n, band, y, x). Taps are (band, band, 2r + 1, 2r + 1) and lower triangular: each band
is whitened once the earlier bands have predicted what they can of it.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, linalg, ndimage, sparse, special

from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.types import Booleans, Complexes, Floats, Integers

FIT_GRID = Grid((64, 64))

_PATCHES = 2**16
_MOST_CROSS_TAPS = 600
_HOLE = 5
"""A gap is a small hole where no square of this side fits into it."""

_WORTH_FILLING = 0.05
_SOLVER_STEPS = 80
_SWEEPS = 2


@dataclass(frozen=True)
class Processing:
    """What each map lacks, and so any source in it.

    Attributes:
        means, rows, columns: Whether those offsets were subtracted, by the user or here.
        scales: Whether it was divided by its own scatter or range.
        slants: The angles, in radians from +x towards +y, of other lines that lose their offsets.
    """

    means: bool = False
    rows: bool = False
    columns: bool = False
    scales: bool = False
    slants: tuple[float, ...] = ()


UNPROCESSED = Processing()


def slanted_lines(y: Integers, x: Integers, angle: float) -> Integers:
    """The number, from 0, of the strip at that angle in which each pixel lies. It is ½ px wide."""
    lines = np.rint(2 * (y * np.cos(angle) - x * np.sin(angle))).astype(np.int64)
    return np.asarray(lines - lines.min())


def remove_offsets(values: Floats, known: Booleans, processing: Processing) -> None:
    """Subtract the means that `processing` names, of the known pixels of fields (n, band, y, x)."""
    flags = processing.means, processing.rows, processing.columns
    axes = list(itertools.compress([(2, 3), (3,), (2,)], flags))
    for axis in axes * (3 if len(axes) > 1 else 1):
        total = values.sum(axis, where=known[:, None], keepdims=True)
        values -= total / np.maximum(known[:, None].sum(axis, keepdims=True), 1)
    for angle in processing.slants * (3 if len(processing.slants) > 1 else 1):
        y, x = np.ogrid[: known.shape[1], : known.shape[2]]
        lines = slanted_lines(y, x, angle)
        for index, band in np.ndindex(values.shape[:2]):
            own, size = lines[known[index]], lines.max() + 1
            total = np.bincount(own, values[index, band][known[index]], size)
            values[index, band] -= (total / np.maximum(np.bincount(own, minlength=size), 1))[lines]


def fit_taps(
    fields: Floats,
    radius: int,
    rng: np.random.Generator,
    wanted: Sequence[Booleans] | None = None,
    processing: Processing = UNPROCESSED,
) -> Floats:
    """The symmetric taps H that minimise ½ E|H ⋆ d|² − ⟨log det H̃⟩_k, a convex problem.

    Where only some modes of `FIT_GRID` are `wanted` in a band, no other is raised more than they
    are. It would leak into them from every edge. The offsets that `processing` names do not count.
    """
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    half = (np.hypot(y, x) <= radius + 0.5) & ((y > 0) | ((y == 0) & (x >= 0)))
    dy, dx, bands = y[half], x[half], fields.shape[1]
    centres = np.flatnonzero(clear(np.asarray(np.isfinite(fields).all(axis=1)), radius))
    if len(centres) < 10 * len(dy):
        raise InputError(
            f"too little data: only {len(centres)} pixels lie more than {radius} px from every "
            "edge and hole"
        )
    # The taps between bands are the nearest ones, and as many as the data can fit.
    room = min(_MOST_CROSS_TAPS, len(centres) // 50) // max(bands - 1, 1)
    distances = np.hypot(dy, dx)
    near = np.flatnonzero(distances < np.append(np.sort(distances), np.inf)[min(room, len(dy))])
    centres = np.sort(rng.choice(centres, min(len(centres), _PATCHES), replace=False))[:, None]
    steps = dy * fields.shape[3] + dx
    basis = 2 * np.cos(2 * np.pi * (np.outer(FIT_GRID.ky, dy) + np.outer(FIT_GRID.kx, dx)))
    weights = FIT_GRID.multiplicity.ravel() / FIT_GRID.size

    index, row, column = np.unravel_index(centres[:, 0], fields[:, 0].shape)
    lines: list[Integers] = []
    lines += [row] * processing.rows + [column] * processing.columns
    lines += [slanted_lines(row, column, angle) for angle in processing.slants]
    lines = [index * (own.max() + 1) + own for own in lines]

    taps, earlier = np.zeros((bands, bands, *y.shape)), np.empty((len(centres), 0))
    known = np.empty((0, 0))
    for band in range(bands):
        flat = fields[:, band].reshape(-1)
        pairs = flat[centres + steps] + flat[centres - steps]
        for labels in lines * (3 if len(lines) > 1 else 1):
            pairs -= _group_means(pairs, labels)
        predicted = np.zeros((0, len(dy)))
        if earlier.size:
            predicted = linalg.lstsq(known, earlier.T @ pairs, cond=1e-14, lapack_driver="gelsy")[0]
        rest = pairs - earlier @ predicted if earlier.size else pairs
        gram = rest.T @ rest / len(rest)
        solution = _minimise(gram, basis, weights)
        if wanted is not None and not wanted[band].all():
            floor = (basis @ solution)[wanted[band].ravel()].max() ** -2
            solution = _minimise(gram + floor * (basis.T * weights) @ basis, basis, weights)
        taps[band, band][half] = solution
        if earlier.size:
            cross = -(predicted @ solution).reshape(band, -1)
            taps[band, :band, radius + dy[near], radius + dx[near]] = cross.T
        if band + 1 < bands:
            new = pairs[:, near]
            across = earlier.T @ new
            known = np.block([[known, across], [across.T, new.T @ new]])
            earlier = np.hstack([earlier, new])
    return np.asarray(taps + taps[..., ::-1, ::-1])


def _group_means(values: Floats, labels: Integers) -> Floats:
    members = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    return np.asarray((members @ values)[labels] / np.bincount(labels)[labels, None])


def apply_taps(fields: Floats, taps: Floats) -> tuple[Floats, Booleans]:
    """The filtered fields, and where the taps reach no gap or edge. Elsewhere the result is 0."""
    present = np.asarray(np.isfinite(fields).all(axis=1))
    known, values = clear(present, taps.shape[-1] // 2), np.where(present[:, None], fields, 0)
    if taps.shape[-1] == 1:
        return np.einsum("ab,nbyx->nayx", taps[..., 0, 0], values), known
    return _Convolution(taps, fields.shape[2:])(values) * known[:, None], known


def through_taps(modes: Complexes, taps: Floats, grid: Grid) -> Complexes:
    """H̃ times the modes (..., band, ky, kx). Only one transfer function is held at a time."""
    result = np.zeros(modes.shape, np.result_type(modes, np.complex64))
    for row, column in zip(*np.nonzero(taps.any(axis=(2, 3))), strict=True):
        result[..., row, :, :] += taps_transfer(taps[row, column], grid) * modes[..., column, :, :]
    return result


def taps_transfer(taps: Floats, grid: Grid) -> Floats:
    """H̃ (..., ky, kx) at the grid's modes. It is real, as the taps are symmetric."""
    offsets = np.arange(taps.shape[-1]) - taps.shape[-1] // 2
    y, x = (
        2 * np.pi * np.outer(k(n), offsets)
        for k, n in zip((fft.fftfreq, fft.rfftfreq), grid.shape, strict=True)
    )
    return np.asarray(np.cos(y) @ taps @ np.cos(x).T - np.sin(y) @ taps @ np.sin(x).T)


def fast_grid(shape: Sequence[int]) -> Grid:
    """The smallest grid that holds that shape and is quick to transform."""
    ny, nx = (fft.next_fast_len(side, real=True) for side in shape)
    return Grid((ny, nx))


def clear(present: Booleans, radius: int) -> Booleans:
    """The pixels of fields (n, y, x) that are more than `radius` from every gap and edge."""
    if present.all():
        inside = np.zeros_like(present)
        inside[:, radius : present.shape[1] - radius, radius : present.shape[2] - radius] = True
        return inside
    return np.asarray(ndimage.minimum_filter(present, 2 * radius + 1, mode="constant", axes=(1, 2)))


def small_holes(present: Booleans, reach: int, *, every: bool = False) -> Booleans:
    """The narrow gaps in fields (n, y, x), unless leaving out all within `reach` costs little.

    A measurement needs `every` one, as a source may lie beside any of them.
    """
    gaps = ~present
    if not gaps.any():
        return gaps
    wide = ndimage.minimum_filter(gaps, _HOLE, mode="constant", cval=True, axes=(1, 2))
    holes: Booleans = gaps & ~ndimage.maximum_filter(wide, _HOLE, axes=(1, 2))
    if every:
        return holes
    if holes.sum() * (2 * reach + 1) ** 2 < _WORTH_FILLING * present.sum():
        return holes & False
    left, possible = (clear(x, reach).sum() for x in (present, present | holes))
    return holes & bool(left < (1 - _WORTH_FILLING) * possible)


def interpolate_holes(fields: Floats, holes: Booleans) -> None:
    """Give each hole the weighted mean of its neighbours, as a first guess."""
    missing = np.isnan(fields)
    total, cover = (
        ndimage.gaussian_filter(x, 0.8, truncate=6, axes=(2, 3))
        for x in (np.where(missing, 0, fields), 1.0 - missing)
    )
    np.copyto(fields, total / np.maximum(cover, 1e-30), where=holes[:, None])


def fill_holes(
    fields: Floats,
    holes: Booleans,
    taps: Floats,
    rng: np.random.Generator,
    clipped: Integers,
    limits: Floats,
    processing: Processing,
) -> None:
    """Replace the guesses in the holes by a Gaussian draw that is conditioned on all other pixels.

    The draw minimises |H ⋆ d − z|² over the holes for white noise z, by conjugate gradients. Where
    a value was `clipped` from above (1) or below (−1), the draw then has to lie past its limit.
    `limits` lists those limits in the order of the pixels.
    """
    convolve = _Convolution(taps, fields.shape[2:])
    start, known = apply_taps(fields, taps)
    free = np.broadcast_to(holes[:, None], fields.shape)

    def counted(outputs: Floats) -> Floats:
        remove_offsets(outputs, known, processing)
        return outputs * known[:, None]

    start = counted(start)
    # The outputs' noise is measured, so that a hole is as rough as its own map's surroundings.
    level = _local_rms(start, known & ~holes)
    gradient = convolve(counted(level * rng.standard_normal(fields.shape)) - start, back=True)[free]
    direction, change, trial = gradient, np.zeros(len(gradient)), np.zeros(fields.shape)
    # Beside an edge few outputs see a hole, so it is tied loosely to its guess.
    spreads = np.nanvar(fields[:, :, ::3, ::3], axis=(0, 2, 3), keepdims=True)
    ties = (~known[:, None] * (0.1 / spreads))[free]
    for _ in range(_SOLVER_STEPS):
        if not (size := gradient @ gradient):
            break
        trial[free] = direction
        product = convolve(counted(convolve(trial)), back=True)[free] + ties * direction
        length = size / (direction @ product)
        change += length * direction
        gradient = gradient - length * product
        direction = gradient + (gradient @ gradient) / size * direction
        if length * size < 3e-4 * len(change):
            break
    fields[free] += change
    if (clipped * free).any():
        bounds = np.zeros(fields.shape)
        bounds[clipped != 0] = limits
        _respect_limits(fields, taps, clipped * free, bounds, level, rng, counted)


def _local_rms(whitened: Floats, measured: Booleans) -> Floats:
    """The rms in a wide box around each pixel, where that clearly differs from 1."""
    total, cover = (
        ndimage.uniform_filter(x.astype(np.float32), 25, axes=(2, 3))
        for x in (np.abs(whitened) * measured[:, None], measured[:, None])
    )
    rms = (np.maximum(total, 0) + 0.02) / (np.maximum(cover, 0) + 0.02)
    typical = np.median(rms[:, :, ::4, ::4], axis=(0, 2, 3), keepdims=True)
    return np.where(np.abs(np.log(rms / typical)) > 0.2, rms / typical, 1)


def _respect_limits(
    fields: Floats,
    taps: Floats,
    sides: Integers,
    bounds: Floats,
    level: Floats,
    rng: np.random.Generator,
    counted: Callable[[Floats], Floats],
) -> None:
    """Gibbs sweeps of truncated Gaussians. Pixels three apart are drawn together."""
    convolve = _Convolution(taps, fields.shape[2:])
    precisions = np.square(taps).sum(axis=(0, 2, 3))
    turns = itertools.product(range(_SWEEPS), range(len(taps)), range(3), range(3))
    for _, band, y, x in turns:
        turn = np.s_[:, band, y::3, x::3]
        if not (chosen := sides[turn] != 0).any():
            continue
        pull = convolve(counted(convolve(np.nan_to_num(fields))), back=True)[turn][chosen]
        mean = fields[turn][chosen] - pull / precisions[band]
        spread = sides[turn][chosen] * level[turn][chosen] / np.sqrt(precisions[band])
        beyond = special.log_ndtr((mean - bounds[turn][chosen]) / spread)
        draws = -special.ndtri_exp(beyond - rng.standard_exponential(len(mean)))
        # A limit that is many errors away would be met by a spike, which smooth noise never has.
        fields[turn][chosen] = np.where(beyond > -8, mean + spread * draws, fields[turn][chosen])


class _Convolution:
    """H ⋆ d, or its adjoint. What wraps around the transform lands on pixels that are dropped."""

    def __init__(self, taps: Floats, shape: Sequence[int]) -> None:
        self._taps, self._shape, self._grid = taps, shape, fast_grid(shape)
        self._single = taps_transfer(taps[0], self._grid) if len(taps) == 1 else None

    def __call__(self, values: Floats, *, back: bool = False) -> Floats:
        modes: Complexes = fft.rfft2(values, self._grid.shape)
        if self._single is not None:
            modes *= self._single
        else:
            modes = through_taps(
                modes, self._taps.swapaxes(0, 1) if back else self._taps, self._grid
            )
        result = fft.irfft2(modes, self._grid.shape, overwrite_x=True)
        return result[..., : self._shape[0], : self._shape[1]]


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
