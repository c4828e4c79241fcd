"""All that a frame is typed from, as one value that is replaced whole and never changed.

A frame therefore sees the instrument as it was before a recalibration or as it is after it, and
never new columns with an old analysis.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from pyverify.core.types import Floats, Integers
from pyverify.observability.analysis import Analysis, analyse
from pyverify.observability.inputs import Matrix
from pyverify.observability.instrument import Instrument, densified
from pyverify.observability.kernels import Kernel, build_kernel
from pyverify.observability.light import LOST


@dataclass(frozen=True, eq=False)
class State:
    """An instrument with its kernel and its analyses.

    Attributes:
        instrument: The operator and its noise.
        kernel: Its weights, laid out for speed.
        complete: The analysis with every sensor, for frames in which lost sensors have returned.
        latest: The analysis without the sensors that were lost at the last refresh.
    """

    instrument: Instrument
    kernel: Kernel
    complete: Analysis
    latest: Analysis

    @classmethod
    def build(cls, instrument: Instrument, reference: Floats | None) -> Self:
        """Analyse an instrument at a reference frame, or else at its typical frame."""
        if reference is None:
            with np.errstate(over="ignore"):
                reference = np.nan_to_num(instrument.typical_frame())
        complete = analyse(instrument, instrument.light(reference))
        return cls(instrument, build_kernel(instrument), complete, complete)

    def at(self, reference: Floats) -> Self:
        """The same instrument, with every sensor, analysed at another reference frame."""
        complete = analyse(self.instrument, self.instrument.light(reference))
        return replace(self, complete=complete, latest=complete)

    def without(self, lost: Integers) -> Self:
        """The same instrument, analysed without these sensors as well."""
        if np.array_equal(lost, self.latest.margins.absent):
            return self
        if lost.size == 0:
            return replace(self, latest=self.complete)
        light = self.complete.light.copy()
        light[lost] = LOST
        return replace(self, latest=analyse(self.instrument, light))

    def with_columns(self, changed: Integers, columns: Matrix) -> Self:
        """The instrument with new columns, at the same reference and on the same sensors."""
        operator = _with_columns(self.instrument.operator, changed, columns)
        instrument = replace(self.instrument, operator=operator)
        complete = latest = analyse(instrument, self.complete.light, (self.complete, changed))
        if self.latest is not self.complete:
            latest = analyse(instrument, self.latest.light, (self.latest, changed))
        return type(self)(
            instrument, build_kernel(instrument, (self.kernel, changed)), complete, latest
        )


def _with_columns(operator: Matrix, changed: Integers, columns: Matrix) -> Matrix:
    if sparse.issparse(operator):
        source = np.arange(operator.shape[1])
        source[changed] = source.size + np.arange(changed.size)
        return sparse.hstack([operator, sparse.csr_array(columns)], format="csr")[:, source]
    copy = operator.astype(np.result_type(operator.dtype, columns.dtype))
    copy[:, changed] = densified(columns)
    return copy
