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

    def roots(self, ridge: Floats) -> Iterator[tuple[int, Floats]]:
        """Each window's number and its W, from the last to the first."""
        root: Floats = np.empty((0, 0))
        for k, top in reversed(list(enumerate(self._factor(ridge)))):
            size = len(top)
            inverse = _invert_triangle(top[:, :size])
            if root.size:
                across = -inverse @ (top[:, size:] @ root)
                inverse = np.block([[inverse, across], [np.zeros_like(across.T), root]])
            yield k, inverse
            if k:
                root = _triangle(inverse[:size][::-1].T).T[::-1, ::-1]

    def invert(self, ridge: Floats, leverage: Floats | None = None) -> Floats:
        """The diagonal of C. Each row b of J adds bᵀCb to its place in `leverage`."""
        variance = np.empty(ridge.size)
        for k, root in self.roots(ridge):
            variance[self.windows.columns(k)] = _square_norms(root)
            if leverage is None:
                continue
            for numbers, slab in self.windows.rows(k):
                for start in range(0, len(root), _PANEL):
                    stop = start + _PANEL
                    panel = slab[:, :stop] @ root[:stop, start:stop]
                    leverage[numbers] += _square_norms(panel)
        return variance

    def leverage_of(self, columns: Integers, ridge: Floats) -> Floats:
        """What these columns of a single window add to each row's leverage, given the rest."""
        ((_, root),) = self.roots(ridge)
        directions = root @ np.linalg.qr(root[columns].T).Q
        leverage = np.zeros(self.windows.height)
        for numbers, slab in self.windows.rows(0):
            leverage[numbers] = _square_norms(slab @ directions)
        return leverage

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
