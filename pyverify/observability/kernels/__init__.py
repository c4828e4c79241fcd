"""The fast half of typing: whether Σ w (light + w) reaches 1, for each coefficient.

Every term is non-negative, so a kernel stops as soon as a partial sum reaches 1. Kernels work in
single precision. They agree with the exact sum unless a response is within `ROUNDING_BAND` of the
threshold, relatively.
"""

from typing import Protocol

from pyverify.core.types import Floats, Integers
from pyverify.observability.inputs import is_sparse
from pyverify.observability.instrument import Instrument
from pyverify.observability.kernels.banded import BandedKernel, run_starts, suits_runs
from pyverify.observability.kernels.dense import DenseKernel
from pyverify.observability.kernels.scattered import SparseKernel
from pyverify.observability.kernels.terms import single
from pyverify.observability.light import Summary
from pyverify.observability.provenance import Types

ROUNDING_BAND = 1e-4


class Kernel(Protocol):
    """The weights of one instrument, laid out for speed."""

    name: str

    def __call__(self, light: Floats, summary: Summary, types: Types, out: Types) -> None:
        """Copy `types` to `out` where the coefficient responds, and write `no-signal` elsewhere.

        No length is checked.
        """


def build_kernel(instrument: Instrument, revision: tuple[Kernel, Integers] | None = None) -> Kernel:
    """The kernel that suits the operator. A `revision` is the last one, and the changed columns."""
    if not is_sparse(instrument.operator):
        if revision is not None and isinstance(revision[0], DenseKernel):
            return revision[0].revised(instrument, revision[1])
        return DenseKernel.build(instrument)
    ((_, weights),) = instrument.weights()
    columns = weights.tocsc()
    columns.data = single(columns.data)
    columns.eliminate_zeros()
    columns.sort_indices()
    opens = run_starts(columns.indptr, columns.indices)
    return BandedKernel(columns, opens) if suits_runs(columns, opens) else SparseKernel(columns)
