"""Variances and leverages under the information matrix F = JᵀJ, without its full inverse.

For a diagonal ridge D, a sweep forwards factors F + D = RᵀR window by window. A sweep backwards
gives, for each window, a triangle W such that WWᵀ is that window of C = (F + D)⁻¹. The cost is
linear in the number of windows. Only numpy's linear algebra is used, because scipy's holds the
GIL and would stall a control loop on another thread.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pyverify.core.types import Floats, Integers
from pyverify.observability.inputs import Matrix
from pyverify.observability.instrument import densified
from pyverify.observability.windows import Windows

_PANEL = 512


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

    def factor(self, ridge: Floats) -> "Factor":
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
