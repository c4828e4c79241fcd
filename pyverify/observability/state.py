"""All that a frame is typed from, as one value that is replaced whole and never changed.

A frame therefore sees the instrument as it was before a recalibration or as it is after it, and
never new columns with an old analysis.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from pyverify.core.types import Floats, Integers
from pyverify.observability.analysis import Analysis, analyse
from pyverify.observability.inputs import Matrix, is_sparse
from pyverify.observability.instrument import Instrument, densified
from pyverify.observability.kernels import Kernel, build_kernel
from pyverify.observability.light import LOST
from pyverify.observability.unseen import Unseen


@dataclass(frozen=True, eq=False)
class State:
    """An instrument with its kernel and its analyses.

    Attributes:
        instrument: The operator and its noise.
        reference: The frame at which intensities are analysed, or None for the typical frame.
        kernel: Its weights, laid out for speed.
        complete: The analysis with every sensor, for frames in which lost sensors have returned.
        latest: The analysis without the sensors that were lost at the last refresh.
    """

    instrument: Instrument
    reference: Floats | None
    kernel: Kernel
    complete: Analysis
    latest: Analysis

    @classmethod
    def build(cls, instrument: Instrument, reference: Floats | None) -> Self:
        """Analyse an instrument with all its sensors."""
        complete = analyse(instrument, _light(instrument, reference))
        return cls(instrument, reference, build_kernel(instrument), complete, complete)

    @cached_property
    def unseen(self) -> Unseen:
        """The unseen combinations of the latest analysis."""
        return self.latest.unseen(brighter=self.instrument.intensity and self.reference is None)

    def at(self, reference: Floats) -> Self:
        """The same instrument, with every sensor, analysed at another reference frame."""
        complete = analyse(self.instrument, _light(self.instrument, reference))
        return replace(self, reference=reference, complete=complete, latest=complete)

    def without(self, lost: Integers) -> Self:
        """The same instrument, analysed without these sensors as well."""
        if np.array_equal(lost, self.latest.margins.absent):
            return self
        if lost.size == 0:
            return replace(self, latest=self.complete)
        return replace(self, latest=analyse(self.instrument, _losing(self.complete.light, lost)))

    def with_columns(self, changed: Integers, columns: Matrix) -> Self:
        """The instrument with new columns, on the same sensors."""
        operator = _with_columns(self.instrument.operator, changed, columns)
        instrument = replace(self.instrument, operator=operator)
        light = _light(instrument, self.reference)
        complete = latest = analyse(instrument, light, (self.complete, changed))
        if self.latest is not self.complete:
            light = _losing(light, self.latest.margins.absent)
            latest = analyse(instrument, light, (self.latest, changed))
        kernel = build_kernel(instrument, (self.kernel, changed))
        return type(self)(instrument, self.reference, kernel, complete, latest)


def _light(instrument: Instrument, reference: Floats | None) -> Floats:
    if reference is None:
        with np.errstate(over="ignore"):
            reference = np.nan_to_num(instrument.typical_frame())
    return instrument.light(reference)


def _losing(light: Floats, lost: Integers) -> Floats:
    remaining = light.copy()
    remaining[lost] = LOST
    return remaining


def _with_columns(operator: Matrix, changed: Integers, columns: Matrix) -> Matrix:
    if is_sparse(operator):
        source = np.arange(operator.shape[1])
        source[changed] = source.size + np.arange(changed.size)
        return sparse.hstack([operator, sparse.csr_array(columns)], format="csr")[:, source]
    copy = operator.astype(np.result_type(operator.dtype, columns.dtype))
    copy[:, changed] = densified(columns)
    return copy
