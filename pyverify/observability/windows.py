"""The rows of a matrix, grouped so that its information matrix is block tridiagonal.

The columns are put in an order in which each row is short, and cut into blocks no narrower than
any row. A row then lies within one *window* of two neighbouring blocks. A dense matrix is the
case of a single block.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from pyverify.core.errors import InputError
from pyverify.core.types import Integers
from pyverify.observability.inputs import Matrix

MAX_COUPLED = 16_384
MAX_BAND_ENTRIES = 60_000_000
_NARROWEST_BLOCK = 32
_WIDEST_DENSE_WINDOW = 1024
_ROWS_AT_ONCE = 8192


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
