"""Positions between pixels: putting sources there, reading a map there, and their neighbours.

Both go through quintic splines. They are exact at the pixels' centres, and good to a part in a
thousand between them for a source whose FWHM is 3 pixels.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft, sparse
from scipy.spatial import KDTree

from pyverify.core.jit import kernel
from pyverify.core.threads import chunks, thread_count, thread_map
from pyverify.core.types import Booleans, Complexes, Floats, Integers

RIDGE = 1e-4
"""Rows at one position share their flux. This is a prior that is 100 times as wide as the noise."""

_NEIGHBOURS = 32
_CHUNK = 2**15


def forward(values: Floats) -> Complexes:
    """The plain sums Σ f(r) exp(−2πi k·r), for which a convolution is a product."""
    return fft.rfft2(values, workers=thread_count())


def inverse(modes: Complexes, shape: tuple[int, ...]) -> Floats:
    """The map with those modes, which are overwritten."""
    return fft.irfft2(modes, shape, overwrite_x=True, workers=thread_count())


def coefficients(modes: Complexes, shape: tuple[int, ...]) -> Floats:
    """The spline through the map with those modes, for `Points.read`."""
    return inverse(_sharpened(modes.copy(), shape), shape)


@dataclass(frozen=True, eq=False)
class Points:
    """Positions on a map that wraps around, in pixels from 0."""

    y: Floats
    x: Floats

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, which: Booleans | Integers | slice) -> Self:
        return type(self)(self.y[which], self.x[which])

    def shifted(self, dy: float, dx: float) -> Self:
        """All moved by that much."""
        return type(self)(self.y + dy, self.x + dx)

    def joined(self, other: Self) -> Self:
        """These, and then the others."""
        return type(self)(np.r_[self.y, other.y], np.r_[self.x, other.x])

    def pixels(self, shape: tuple[int, ...]) -> tuple[Integers, Integers]:
        """The row and the column that each lies in."""
        return np.rint(self.y).astype(int) % shape[0], np.rint(self.x).astype(int) % shape[1]

    def nearest(self, plane: np.ndarray) -> np.ndarray:
        """The value of the pixel that each lies in."""
        return np.asarray(plane[self.pixels(plane.shape)])

    def read(self, spline: Floats) -> Floats:
        """The value at each, from the `coefficients` of a map."""
        return _read(spline, self.y, self.x)

    def comb(self, amplitudes: Floats | float, shape: tuple[int, ...]) -> Complexes:
        """The modes Σ a·exp(−2πi k·p) of a spike at each."""
        plane = np.zeros(shape, np.float32)
        _paint(plane, self.y, self.x, np.full(len(self), amplitudes, float))
        return _sharpened(forward(plane), shape)

    def tree(self) -> KDTree:
        """For finding neighbours."""
        return KDTree(np.column_stack([self.y, self.x]), balanced_tree=False)


def lattice(allowed: Booleans, gap: float, rng: np.random.Generator) -> Points:
    """Random positions on allowed pixels, none closer to another than `gap` less a pixel."""
    y, x = np.meshgrid(*(np.arange(rng.uniform(0, gap), n - 1, gap) for n in allowed.shape))
    points = Points(*(np.ravel(at + rng.uniform(-0.5, 0.5, at.shape)) for at in (y, x)))
    return points[points.nearest(allowed)]


def unblending(
    points: Points, correlation: Floats, reach: float
) -> tuple[sparse.csr_array, Floats, Floats]:
    """Each row of G⁻¹, for the overlaps G of a source with its nearest neighbours within `reach`.

    Args:
        correlation: The spline of the overlap of two sources against their separation.

    Returns:
        Those rows; their diagonal, which is the factor by which blending raises the variance;
        and the distance to the nearest neighbour, which is infinite past `reach`.
    """
    tree, count = points.tree(), len(points)

    def solve(rows: range) -> tuple[Floats, Integers, Integers, Floats, Floats]:
        places = tree.data[rows.start : rows.stop]
        answer = tree.query(places, _NEIGHBOURS, distance_upper_bound=reach)
        distances, near = np.asarray(answer[0], float), np.asarray(answer[1], np.intp)
        # Among rows at one position, the tree need not list a row's own first.
        own = np.array(rows)[:, None]
        near = np.where(near == own, near[:, :1], near)
        near[:, :1] = own
        found = near < count
        sizes = found.sum(axis=1)
        weights = _first_rows(correlation, points.y, points.x, near, sizes)
        return weights[found], near[found], sizes, weights[:, 0].copy(), distances[:, 1].copy()

    parts = zip(*thread_map(solve, chunks(range(count), _CHUNK)), strict=True)
    weights, columns, sizes, inflation, nearest = map(np.concatenate, parts)
    rows = sparse.csr_array((weights, columns, np.r_[0, np.cumsum(sizes)]), shape=(count, count))
    return rows, inflation, nearest


def _sharpened(modes: Complexes, shape: tuple[int, ...]) -> Complexes:
    """Undo, in place, the smoothing that the spline's own shape brings."""
    along_y, along_x = (
        (60 / (33 + 26 * np.cos(phase) + np.cos(2 * phase))).astype(np.float32)
        for phase in (2 * np.pi * fft.fftfreq(shape[0]), 2 * np.pi * fft.rfftfreq(shape[1]))
    )
    modes *= along_y[:, None]
    modes *= along_x
    return modes


@kernel
def _taps(position: float) -> tuple[int, tuple[float, float, float, float, float, float]]:
    """The first of six pixels, and the quintic B-spline's value at each."""
    whole = np.floor(position)
    f = position - whole
    g = 1 - f
    return int(whole) - 2, (
        g**5 / 120,
        ((1 + g) ** 5 - 6 * g**5) / 120,
        ((2 + g) ** 5 - 6 * (1 + g) ** 5 + 15 * g**5) / 120,
        ((2 + f) ** 5 - 6 * (1 + f) ** 5 + 15 * f**5) / 120,
        ((1 + f) ** 5 - 6 * f**5) / 120,
        f**5 / 120,
    )


@kernel
def _value(spline: Floats, y: float, x: float) -> float:
    ny, nx = spline.shape
    (top, down), (left, across) = _taps(y), _taps(x)
    top, left, total = top % ny, left % nx, 0.0
    for i in range(6):
        row = top + i - ny * (top + i >= ny)
        for j in range(6):
            total += down[i] * across[j] * spline[row, left + j - nx * (left + j >= nx)]
    return total


@kernel
def _read(spline: Floats, y: Floats, x: Floats) -> Floats:
    values = np.empty(len(y))
    for n in range(len(y)):
        values[n] = _value(spline, y[n], x[n])
    return values


@kernel
def _paint(plane: Floats, y: Floats, x: Floats, amplitudes: Floats) -> None:
    ny, nx = plane.shape
    for n in range(len(y)):
        (top, down), (left, across) = _taps(y[n]), _taps(x[n])
        top, left = top % ny, left % nx
        for i in range(6):
            row = top + i - ny * (top + i >= ny)
            for j in range(6):
                plane[row, left + j - nx * (left + j >= nx)] += amplitudes[n] * down[i] * across[j]


@kernel
def _first_rows(spline: Floats, y: Floats, x: Floats, near: Integers, sizes: Integers) -> Floats:
    """Solve G w = (1, 0, …) for each list of neighbours, by Cholesky's factor L."""
    weights, factor = np.zeros(near.shape), np.empty((near.shape[1], near.shape[1]))
    for n in range(len(near)):
        rows, size, w = near[n], sizes[n], weights[n]
        for i in range(size):
            for j in range(i + 1):
                rest = 1 + RIDGE
                if j < i:
                    rest = _value(spline, y[rows[i]] - y[rows[j]], x[rows[i]] - x[rows[j]])
                for k in range(j):
                    rest -= factor[i, k] * factor[j, k]
                factor[i, j] = rest / factor[j, j] if j < i else np.sqrt(max(rest, RIDGE))
            rest = 1.0 if i == 0 else 0.0
            for k in range(i):
                rest -= factor[i, k] * w[k]
            w[i] = rest / factor[i, i]
        for i in range(size - 1, -1, -1):
            for k in range(i + 1, size):
                w[i] -= factor[k, i] * w[k]
            w[i] /= factor[i, i]
    return weights
