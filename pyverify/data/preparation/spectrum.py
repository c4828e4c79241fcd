"""The spectrum of a user's maps: smooth where the data allow no more, and sharp where they insist.

A periodogram here is a matrix between bands for each mode, (band, band, ky, kx).
"""

import itertools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft, ndimage, sparse, special

from pyverify.core.grid import Grid, power
from pyverify.core.multifilter import Matrices, whitener
from pyverify.core.threads import chunks, thread_map
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.data.preparation.pixels import robust_sigma
from pyverify.data.preparation.prewhitening import slanted_lines
from pyverify.data.preparation.tiles import MARGIN, best_covered, extract, fades, starts

_CHUNK = 32
_RING_SAMPLES = 300
_WIDTHS = (0, 1, 2, 4, 8, 32)
_OUTLIER = 1e-5
_COMB = 4
_SEGMENT_PIXELS = 2**22


@dataclass(frozen=True, eq=False)
class Periodogram:
    """The mean periodograms (half, band, band, ky, kx) of two halves of some pieces of the maps.

    Attributes:
        count: How many independent, complete pieces they are worth.
    """

    grid: Grid
    halves: Matrices
    count: float

    @property
    def mean(self) -> Matrices:
        """Of all the pieces."""
        return self.halves.mean(axis=0)

    @classmethod
    def of(cls, pieces: Floats, tapers: Floats | None = None) -> Self:
        """From two or more pieces (n, band, y, x), each times its taper (n, y, x)."""
        grid = Grid(pieces.shape[2:])
        weights = np.ones(len(pieces)) if tapers is None else np.square(tapers).mean(axis=(1, 2))

        def summed(rows: range) -> Matrices:
            modes = grid.forward(pieces[rows] * (1 if tapers is None else tapers[rows][:, None]))
            if modes.shape[1] == 1:
                return np.asarray(power(modes).sum(axis=0, dtype=float)[None])
            columns = modes.astype(complex).transpose(2, 3, 1, 0)
            return np.asarray((columns @ columns.conj().swapaxes(2, 3)).transpose(2, 3, 0, 1))

        halves = [
            sum(thread_map(summed, chunks(range(first, len(pieces), 2), _CHUNK)))
            / weights[first::2].sum()
            for first in (0, 1)
        ]
        return cls(grid, np.array(halves), float(weights.sum() ** 2 / np.square(weights).sum()))

    @classmethod
    def welch(cls, fields: Floats, known: Booleans, shape: tuple[int, int], *, hann: bool) -> Self:
        """From segments of fields with gaps.

        Overlapping `hann` windows leak little between modes. Else the segments are disjoint and
        are barely tapered, which keeps their modes nearly independent.
        """
        corners = [
            (index, y, x)
            for index, own in enumerate(known[: 1 + 4 * _SEGMENT_PIXELS // known[0].size])
            for y in _segment_starts(own.any(axis=1), shape[0], overlap=hann)
            for x in _segment_starts(own.any(axis=0), shape[1], overlap=hann)
        ]
        covers = np.array([extract(known[i], x, shape, False).mean() for i, *x in corners])
        enough = min(0.25, np.sort(covers)[-2:][0])
        corners = [x for x, cover in zip(corners, covers, strict=True) if cover >= enough]
        room = _SEGMENT_PIXELS * (1 if hann else 2) // (shape[0] * shape[1])
        corners = corners[:: -(-len(corners) // room)] * (2 if len(corners) == 1 else 1)
        pieces = np.array([extract(fields[i], x, shape, 0) for i, *x in corners])
        tapers = fades(np.array([extract(known[i], x, shape, False) for i, *x in corners]), MARGIN)
        bells = (np.sin(np.pi * (np.arange(n) + 0.5) / n) ** (2 if hann else 0.5) for n in shape)
        return cls.of(pieces, tapers * np.outer(*bells).astype(np.float32))


def _segment_starts(covered: Booleans, side: int, *, overlap: bool) -> list[int]:
    if not overlap or not covered.any():
        return list(starts(covered, side))
    first, last = np.flatnonzero(covered)[[0, -1]]
    spare = last + 1 - first - side
    if spare < side / 4:
        return [first + spare // 2]
    return list(np.linspace(first, first + spare, 1 + max(1, round(2 * spare / side)), dtype=int))


def fit_whitener(periodogram: Periodogram, alive: Booleans) -> Matrices:
    """W (band, band, ky, kx), smooth in k, with W C Wᴴ = 1 at the modes that are `alive`.

    Bands are first separated ring by ring. Each then gets a smooth spectrum of its own, and last
    comes whatever correlation depends on direction.

    Raises:
        numpy.linalg.LinAlgError: If some combination of the bands has no noise.
    """
    grid, halves, bands = periodogram.grid, periodogram.halves, periodogram.halves.shape[1]
    count = max(2, round(periodogram.count))
    result: Matrices = np.eye(bands)[..., None, None] * np.ones(grid.mode_shape)

    def divide(factor: Matrices) -> None:
        nonlocal result, halves
        result = np.einsum("abyx,bcyx->acyx", factor, result)
        halves = np.einsum("abyx,hbcyx->hacyx", factor, halves)
        halves = np.einsum("hacyx,dcyx->hadyx", halves, factor.conj())

    def diagonal(spectra: list[Floats]) -> Matrices:
        return np.asarray(np.eye(bands)[..., None, None] * np.array(spectra) ** -0.5)

    for _ in range(3 * (bands > 1)):
        means = halves.mean(axis=0).real
        divide(diagonal([_radial(means[b, b], count, grid, alive) for b in range(bands)]))
        divide(_ring_whitener(halves.mean(axis=0).real, count, grid, alive))
    own = [smooth_spectrum(halves[:, b, b].real, count, grid, alive) for b in range(bands)]
    divide(diagonal(own))
    if bands > 1:
        divide(whitener(_correlations(halves, count, alive)))
    return result


def _ring_whitener(periodogram: Floats, count: int, grid: Grid, alive: Booleans) -> Floats:
    bands, weights = len(periodogram), grid.multiplicity[alive]
    log_k = np.log(np.maximum(grid.k, 0.5 / max(grid.shape)))
    rings = _rings(grid, 3 * count / bands, alive)
    totals = np.bincount(rings, weights)
    means = [[np.bincount(rings, weights * x[alive]) / totals for x in row] for row in periodogram]
    roots = whitener(np.array(means)[..., None])[..., 0]
    centres = np.bincount(rings, weights * log_k[alive]) / totals
    return np.array([[np.interp(log_k, centres, x) for x in row] for row in roots])


def _correlations(halves: Matrices, count: int, alive: Booleans) -> Matrices:
    """The correlation between bands, smoothed so that each half best predicts the other."""
    bands = halves.shape[1]
    eye = np.eye(bands)[..., None, None] * np.ones(alive.shape)

    def smoothed(values: Matrices, width: int) -> Matrices:
        top = ndimage.gaussian_filter(
            np.where(alive, values, eye), width, mode=("wrap", "mirror"), axes=(2, 3)
        )
        top[..., 0] = (top[..., 0] + np.roll(top[..., ::-1, 0], 1, axis=-1).conj()) / 2
        scales = np.einsum("bbyx->byx", top).real ** -0.5
        return np.asarray(top * scales * scales[:, None])

    def loss(width: int | None) -> float:
        model = eye if width is None else smoothed(halves[0], width)
        model, data = (np.moveaxis(x[:, :, alive], -1, 0)[::3] for x in (model, halves[1]))
        fits = np.trace(np.linalg.solve(model, data), axis1=1, axis2=2).real
        return float(np.sum(fits + np.linalg.slogdet(model)[1]))

    widths = [w for w in _WIDTHS[:-1] if count * max(1, 4 * math.pi * w**2) >= 20 * bands]
    best = min([None, *widths], key=loss)
    return eye if best is None else smoothed(halves.mean(axis=0), best)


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


def _rings(grid: Grid, count: float, alive: Booleans) -> Integers:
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


def interpolated(table: Matrices, of: Grid, grid: Grid) -> Matrices:
    """A table (ky, kx) on the modes of one grid, at the modes of another."""
    if of == grid:
        return table
    y, x = fft.fftfreq(grid.shape[0]) * of.shape[0], fft.rfftfreq(grid.shape[1]) * of.shape[1]
    row, column = np.floor(y).astype(int), np.minimum(x.astype(int), table.shape[1] - 2)
    up, right = (y - row).astype(np.float32)[:, None], np.minimum(x - column, 1).astype(np.float32)
    wide = table[:, column] * (1 - right) + table[:, column + 1] * right
    return np.asarray(wide[row] * (1 - up) + wide[(row + 1) % len(table)] * up)


def nearest(table: Booleans, of: Grid, grid: Grid) -> Booleans:
    """The same for tables (..., ky, kx) that cannot be interpolated."""
    rows = np.rint(fft.fftfreq(grid.shape[0]) * of.shape[0]).astype(int)
    columns = np.rint(fft.rfftfreq(grid.shape[1]) * of.shape[1]).astype(int)
    return np.asarray(table[..., rows, :][..., np.minimum(columns, table.shape[-1] - 1)])


def striped(fields: Floats) -> bool:
    """Whether the quarters of each row of fields (n, y, x) share most of their offset."""
    _, ny, nx = fields.shape
    if min(ny, nx) < 96:
        return False
    top = max(ny - 512, 0) // 2
    bends = np.diff(fields[:, top : top + 512, : nx // 4 * 4], 2, axis=1).reshape(-1, 4, nx // 4)
    known = np.isfinite(bends)
    good = (known.sum(axis=2) >= nx // 16)[:, 1:3].all(axis=1)
    if good.sum() < 64:
        return False
    left, right = (
        bends[good, half].mean(axis=(1, 2), where=known[good, half]) for half in np.s_[:2, 2:]
    )
    shared, own = robust_sigma(left + right), robust_sigma(left - right)
    return bool(shared**2 > (2 + 20 / np.sqrt(good.sum())) * own**2)


def slanted_stripes(field: Floats) -> list[float]:
    """The angles of up to two sets of straight stripes, other than rows and columns.

    Stripes put their power on one ray of the spectrum. The ray gives the angle roughly, and the
    strips of the whole field whose means differ most give it exactly.
    """
    crop = field[best_covered(np.isfinite(field)[None], 384)[1:]]
    if (side := min(crop.shape)) < 96:
        return []
    bends = np.nan_to_num(ndimage.laplace(crop))
    bell = np.outer(*(np.hanning(n) for n in crop.shape))
    powers = fft.fftshift(power(fft.fft2(bends * bell, (2 * side, 2 * side))))
    radii = np.arange(12, side // 2, 2)[:, None]
    angles = np.linspace(0, np.pi, 2 * side, endpoint=False)
    rays = ndimage.map_coordinates(
        powers, [side + radii * np.cos(angles), side - radii * np.sin(angles)], order=1
    )
    rays = np.log(np.maximum(rays, 1e-12 * rays.max()) + 1e-300).mean(axis=0)
    excess = rays - ndimage.median_filter(rays, side // 6, mode="wrap")
    peaks = (excess > 1) & (excess == ndimage.maximum_filter(excess, side // 6, mode="wrap"))
    peaks &= np.abs(np.sin(2 * angles)) > 12 / side
    if not peaks.any():
        return []
    smooth = ndimage.gaussian_filter(field, 1) - ndimage.gaussian_filter(field, 2)
    y, x = (own[:: 1 + field.size // 2**18] for own in np.nonzero(np.isfinite(smooth)))
    values = smooth[y, x]
    if not values.size:
        return []

    def contrast(angle: float) -> float:
        lines = slanted_lines(y, x, angle)
        return float(np.sum(np.bincount(lines, values) ** 2 / np.maximum(np.bincount(lines), 1)))

    found = []
    for angle in angles[peaks][np.argsort(-excess[peaks])][:2]:
        for step in (1 / side, 0.25 / side, 0.06 / side, 0.06 / max(field.shape)):
            angle = max(angle + step * np.arange(-4, 5), key=contrast)
        found.append(float(angle))
    return found


def fringes(field: Floats) -> list[tuple[float, float]]:
    """The frequencies (k_y, k_x) of up to three strong plane waves, such as pickup makes.

    More lines than that are a pattern, such as a grid of sources, which is not noise.
    """
    crop = field[best_covered(np.isfinite(field)[None], 384)[1:]]
    if min(crop.shape) < 96:
        return []
    grid = Grid(crop.shape)
    powers = power(grid.forward(np.nan_to_num(crop) * np.outer(*map(np.hanning, crop.shape))))
    peaks = powers == ndimage.maximum_filter(powers, 7, mode=("wrap", "mirror"))
    peaks &= (grid.k * min(crop.shape) > 5) & ((grid.kx > 0) | (grid.ky > 0))
    ring = np.abs(np.hypot(*np.mgrid[-6:7, -6:7]) - 5) < 1
    places = np.argwhere(peaks)[np.argsort(-powers[peaks])[:200]]
    around = np.pad(np.pad(powers, ((6, 6), (0, 0)), "wrap"), ((0, 0), (6, 6)), "reflect")
    contrasts = np.array(
        [
            powers[y, x] / (np.mean(around[y : y + 13, x : x + 13][ring]) or np.inf)
            for y, x in places
        ]
    )
    if np.count_nonzero(contrasts > 20) > 3:
        return []
    found, values = [], np.nan_to_num(field)
    for y, x in places[contrasts > 100]:
        ky, kx = grid.ky[y, x], grid.kx[y, x]
        for step in (
            0.25 / min(crop.shape),
            0.06 / min(crop.shape),
            *(10.0**-n / max(field.shape) for n in (1, 2)),
        ):
            down, across = (k + step * np.arange(-6, 7) for k in (ky, kx))
            left, right = (
                np.exp(2j * np.pi * np.outer(k, np.arange(n)))
                for k, n in zip((down, across), field.shape, strict=True)
            )
            sums = np.abs((left.real @ values + 1j * (left.imag @ values)) @ right.T)
            row, column = np.unravel_index(sums.argmax(), sums.shape)
            ky, kx = down[row], across[column]
        found.append((float(ky), float(kx)))
    return found


def line_factors(ratio: Floats, samples: float, cover: float) -> Floats:
    """The amplitude factors that bring the modes with plainly too much power down to the rest.

    `ratio` (ky, kx) is a whole field's periodogram over the smooth spectrum, and a mean of that
    many `samples`. Where the field `cover`s less of the grid, neighbouring modes are alike.
    """
    factors = np.ones(ratio.shape, np.float32)
    loud = ratio > max(2, special.gammainccinv(samples, _OUTLIER / 100) / samples)
    labels, count = ndimage.label(loud, np.ones((3, 3)))
    if count >= _COMB and _is_comb(ratio, labels, count):
        return factors
    for side in (1, 3, 7):
        local = ratio * factors**2
        if side > 1:
            local = ndimage.uniform_filter(local, side, mode=("wrap", "mirror"))
        shape = samples * max(1, side**2 * cover / 2)
        loud = local > max(2, special.gammainccinv(shape, _OUTLIER / 10) / shape)
        factors[loud] /= np.sqrt(local[loud])
    factors[:, 0] = np.minimum(factors[:, 0], np.roll(factors[::-1, 0], 1))
    return factors


def _is_comb(ratio: Floats, labels: Integers, count: int) -> bool:
    """Whether several lines stand alone, as those of sources on a grid do. They are not noise."""
    places = np.array(ndimage.maximum_position(ratio, labels, range(1, count + 1)))
    heights = ratio[*places.T]
    around = ndimage.median_filter(ratio[::2, ::2], 5, mode="nearest")[*(places // 2).T]
    tops = ndimage.maximum_filter(ratio, 9, mode="nearest")[*places.T]
    return bool(np.count_nonzero((heights == tops) & (heights > 12 * around)) >= _COMB)


def cell_means(places: Integers, values: Floats, of: Grid, grid: Grid) -> Floats:
    """The mean over each mode's cell of `grid`, of values at a few modes (row, column) `of` one."""

    def shares(
        frequencies: Floats, side: int, given: Floats, given_side: int, least: float
    ) -> sparse.csr_array:
        low, high = (np.maximum(frequencies + x / side, least)[:, None] for x in (-0.5, 0.5))
        inside = np.minimum(high, given + 0.5 / given_side) - np.maximum(
            low, given - 0.5 / given_side
        )
        return sparse.csr_array(np.where(inside > 1e-12, inside, 0) / (high - low))

    (rows, y), (columns, x) = (np.unique(x, return_inverse=True) for x in places.T)
    (ny, nx), (my, mx) = grid.shape, of.shape
    down = shares(fft.fftfreq(ny), ny, fft.fftfreq(my)[rows], my, -1)
    across = shares(fft.rfftfreq(nx), nx, fft.rfftfreq(mx)[columns], mx, 0)
    table = sparse.csr_array((values, (y, x)), shape=(len(rows), len(columns)))
    return np.asarray((down @ table @ across.T).astype(np.float32).toarray())
