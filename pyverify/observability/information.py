"""Variances and leverages under the information matrix F = JᵀJ, without its full inverse.

The columns are put in an order in which each row is short, and cut into blocks no narrower than
any row. A row then lies within one *window* of two neighbouring blocks. A dense matrix is the
case of a single block.

For a diagonal ridge D, a sweep forwards factors F + D = RᵀR window by window. A sweep backwards
gives, for each window, a triangle W such that WWᵀ is that window of C = (F + D)⁻¹. The cost is
linear in the number of windows. Only numpy's linear algebra is used, because scipy's holds the
GIL and would stall a control loop on another thread.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from pyverify.core.errors import InputError
from pyverify.core.types import Floats, Integers
from pyverify.observability.inputs import Matrix
from pyverify.observability.instrument import densified

MAX_COUPLED = 16_384
MAX_BAND_ENTRIES = 60_000_000
_NARROWEST_BLOCK = 32
_WIDEST_DENSE_WINDOW = 1024
_ROWS_AT_ONCE = 8192
_PANEL = 512


class TooCoupledError(InputError):
    """The coefficients are too many, and too widely coupled, to be analysed together."""

    def __init__(self, coefficients: int, band: int) -> None:
        super().__init__(
            f"the operator couples each of {coefficients} coefficients to a band of {band}. The "
            f"limit is {MAX_COUPLED:,} coefficients, or {MAX_BAND_ENTRIES:,} for their number "
            "times the band. Mask sensors that see nearly everything, or zero the noise far from "
            "each actuator"
        )


@dataclass(frozen=True)
class Windows:
    """Rows by window.

    Attributes:
        order: The columns, in the order of the blocks.
        block: The width of a block. The last may be narrower.
        height: The number of rows.
        rows: For window k, slabs of its rows over blocks k and k + 1, each with the rows' numbers.
    """

    order: Integers
    block: int
    height: int
    rows: Callable[[int], Iterable[tuple[Integers | slice, Matrix]]]

    def __len__(self) -> int:
        return -(-self.order.size // self.block)

    def columns(self, window: int) -> Integers:
        """The columns that a window spans."""
        return self.order[window * self.block : (window + 2) * self.block]


def sparse_windows(matrix: Matrix) -> Windows:
    """Group the rows of a CSR array."""
    height, count = matrix.shape
    numbers = np.flatnonzero(np.diff(matrix.indptr))
    matrix = matrix[numbers]
    walk = reverse_cuthill_mckee(bipartite(matrix), symmetric_mode=True)
    order = min(np.arange(count), walk[walk < count], key=lambda order: _band(matrix, order))
    band = _band(matrix, order)
    block = max(band, _NARROWEST_BLOCK)
    if 3 * block > count or count * block > MAX_BAND_ENTRIES:
        if count > MAX_COUPLED and count * band > MAX_BAND_ENTRIES:
            raise TooCoupledError(count, band)
        block = count if count <= MAX_COUPLED else band

    matrix = matrix[:, order]
    window = np.minimum.reduceat(matrix.indices, matrix.indptr[:-1]) // block
    by_window = np.argsort(window, kind="stable")
    matrix, numbers = matrix[by_window], numbers[by_window]
    edges = np.searchsorted(window[by_window], np.arange(count // block + 2))

    def rows(k: int) -> Iterator[tuple[Integers, Matrix]]:
        for start in range(edges[k], edges[k + 1], _ROWS_AT_ONCE):
            part = slice(start, min(start + _ROWS_AT_ONCE, edges[k + 1]))
            slab = matrix[part, k * block : (k + 2) * block]
            yield numbers[part], slab.toarray() if slab.shape[1] <= _WIDEST_DENSE_WINDOW else slab

    return Windows(order, block, height, rows)


def bipartite(matrix: Matrix) -> Matrix:
    """The graph that joins each column to its rows. The columns are numbered first."""
    return sparse.block_array([[None, matrix.T], [matrix, None]], format="csr")


def _band(matrix: Matrix, order: Integers) -> int:
    """The longest span of a row when the columns stand in this order."""
    place, starts = np.argsort(order)[matrix.indices], matrix.indptr[:-1]
    spans = np.maximum.reduceat(place, starts) - np.minimum.reduceat(place, starts)
    return int(spans.max(initial=0)) + 1


@dataclass(frozen=True)
class Information:
    """F, as one summary of the rows of each window.

    Attributes:
        windows: The rows of J.
        summaries: JᵀJ over each window's rows or, if `precise`, a square root of it.
        precise: Whether F is so large that the ridge would be lost in its rounding.
    """

    windows: Windows
    summaries: list[Floats]
    precise: bool

    @classmethod
    def gather(cls, windows: Windows, *, precise: bool) -> Self:
        """Summarise the rows."""
        summarise = _square_root if precise else _gram
        summaries = [
            summarise((slab for _, slab in windows.rows(k)), windows.columns(k).size)
            for k in range(len(windows))
        ]
        return cls(windows, summaries, precise)

    def revised(self, windows: Windows, changed: Integers) -> Self:
        """The same single window, not `precise`, after only the `changed` columns were replaced."""
        cross = sum(slab[:, changed].T @ slab for _, slab in windows.rows(0))
        gram = self.summaries[0].copy()
        gram[changed] = cross
        gram[:, changed] = gram[changed].T
        return replace(self, windows=windows, summaries=[gram])

    def factor(self, ridge: Floats) -> Factor:
        """F + D = RᵀR, for the diagonal ridge D."""
        tops = self._factor(ridge)
        blocks = [(_invert_triangle(top[:, : len(top)]), top[:, len(top) :].copy()) for top in tops]
        return Factor(self.windows, blocks)

    def _factor(self, ridge: Floats) -> Iterator[Floats]:
        """The block rows of R. What a window says about its second block passes to the next."""
        block = self.windows.block
        carry: Floats = np.empty((0, 0))
        for k, summary in enumerate(self.summaries):
            known = len(carry)
            fresh = ridge[self.windows.columns(k)]
            fresh[:known] = 0
            if self.precise:
                prior = np.diag(np.sqrt(fresh))
                prior[:known, :known] = carry
                triangle = _triangle(np.vstack([summary, prior]))
            else:
                gram = summary.copy()
                gram[np.diag_indices_from(gram)] += fresh
                gram[:known, :known] += carry.T @ carry
                triangle = np.linalg.cholesky(gram).T
            carry = triangle[block:, block:]
            yield triangle[:block].copy() if carry.size else triangle


@dataclass(frozen=True)
class Factor:
    """The covariance C = (F + D)⁻¹, held as the block rows of R.

    Attributes:
        windows: The rows of J.
        blocks: For each block, the inverse of its triangle of R, and its coupling to the next.
    """

    windows: Windows
    blocks: list[tuple[Floats, Floats]]

    def roots(self) -> Iterator[tuple[int, Floats]]:
        """Each window's number and its W, from the last to the first."""
        root: Floats = np.empty((0, 0))
        for k, (inverse, coupling) in reversed(list(enumerate(self.blocks))):
            size = len(inverse)
            if root.size:
                across = -inverse @ (coupling @ root)
                inverse = np.block([[inverse, across], [np.zeros_like(across.T), root]])
            yield k, inverse
            if k:
                root = _triangle(inverse[:size][::-1].T).T[::-1, ::-1]

    def variances(self) -> Floats:
        """The diagonal of C."""
        variance = np.empty(self.windows.order.size)
        for k, root in self.roots():
            variance[self.windows.columns(k)] = _square_norms(root)
        return variance

    def leverages(self) -> Floats:
        """bᵀCb for each row b of J."""
        leverage = np.zeros(self.windows.height)
        for k, root in self.roots():
            for numbers, slab in self.windows.rows(k):
                leverage[numbers] = _square_norms(_times_triangle(slab, root))
        return leverage

    def gains(self, out: Floats) -> Floats:
        """Fill `out` with JC, in its own precision, and return the leverages."""
        leverage = np.zeros(self.windows.height)
        (upper, _), *others = self.blocks
        upper = upper.astype(out.dtype, copy=False)
        lower = np.ascontiguousarray(upper.T[::-1, ::-1])
        back = np.argsort(self.windows.order)
        for k in range(len(self.windows)):
            for numbers, slab in self.windows.rows(k):
                if others:
                    rows = np.zeros((slab.shape[0], back.size))
                    rows[:, self.windows.columns(k)] = densified(slab)
                    out[numbers] = gain = self.solve(rows.T).T
                    leverage[numbers] = np.einsum("ij,ij->i", rows, gain)
                else:
                    half = _times_triangle(slab.astype(out.dtype, copy=False), upper)
                    leverage[numbers] = _square_norms(half)
                    reverse = _times_triangle(np.ascontiguousarray(half[:, ::-1]), lower)
                    out[numbers] = reverse.take(back.size - 1 - back, axis=1)
        return leverage

    def solve(self, columns: Floats) -> Floats:
        """C times these columns."""
        order, width = self.windows.order, self.windows.block
        work = np.asarray(columns[order], dtype=float)
        parts = [work[start : start + width] for start in range(0, order.size, width)]
        steps = list(zip(self.blocks, parts, [*parts[1:], work[:0]], strict=True))
        for (inverse, coupling), part, following in steps:
            part[:] = inverse.T @ part
            following -= coupling.T @ part
        for (inverse, coupling), part, following in reversed(steps):
            part[:] = inverse @ (part - coupling @ following)
        return work[np.argsort(order)]


def _times_triangle(rows: Matrix, upper: Floats) -> Floats:
    """In panels, which skips the zeros under the diagonal."""
    product = np.empty(rows.shape, dtype=upper.dtype)
    for start in range(0, len(upper), _PANEL):
        stop = start + _PANEL
        product[:, start:stop] = rows[:, :stop] @ upper[:stop, start:stop]
    return product


def _gram(slabs: Iterable[Matrix], width: int) -> Floats:
    gram = np.zeros((width, width))
    for slab in slabs:
        gram += densified(slab.T @ slab)
    return gram


def _square_root(slabs: Iterable[Matrix], width: int) -> Floats:
    """Rows wait until they are many, because each reduction also pays for the triangle so far."""
    waiting: list[Floats] = [np.zeros((0, width))]
    for slab in slabs:
        if sum(map(len, waiting)) > 3 * width:
            waiting = [_triangle(np.vstack(waiting))]
        waiting.append(densified(slab))
    return _triangle(np.vstack(waiting))


def _triangle(rows: Floats) -> Floats:
    """The upper triangle R with RᵀR = rowsᵀ rows."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _square_norms(rows: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _invert_triangle(upper: Floats) -> Floats:
    """By halves, at a quarter of the cost of a general inverse."""
    half = len(upper) // 2
    if half < 32:
        return np.linalg.inv(upper)
    inverse = np.zeros(upper.shape)
    inverse[:half, :half] = first = _invert_triangle(upper[:half, :half])
    inverse[half:, half:] = second = _invert_triangle(upper[half:, half:])
    inverse[:half, half:] = -first @ upper[:half, half:] @ second
    return inverse
