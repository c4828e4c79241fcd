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
from pyverify.observability.instrument import LOST, InstrumentModel, densified
from pyverify.observability.kernels import Kernel, build_kernel
from pyverify.observability.losses import Losses
from pyverify.observability.unseen import Unseen


@dataclass(frozen=True, eq=False)
class State:
    """An instrument with its analyses. What only a loop needs is made on first use.

    Attributes:
        instrument: The operator and its noise.
        reference: The frame at which intensities are analysed, or None for the typical frame.
        complete: The analysis with every sensor, for frames in which lost sensors have returned.
        latest: The analysis without the sensors that were lost at the last refresh.
    """

    instrument: InstrumentModel
    reference: Floats | None
    complete: Analysis
    latest: Analysis

    @classmethod
    def build(cls, instrument: InstrumentModel, reference: Floats | None) -> Self:
        """Analyse an instrument with all its sensors."""
        complete = analyse(instrument, _light(instrument, reference))
        return cls(instrument, reference, complete, complete)

    @property
    def absent(self) -> Integers:
        """The sensors that the latest analysis does without."""
        return np.flatnonzero(self.latest.light < 0)

    @cached_property
    def kernel(self) -> Kernel:
        """The weights, laid out for speed."""
        return build_kernel(self.instrument)

    @cached_property
    def complete_losses(self) -> Losses:
        """What the complete analysis can lose."""
        return Losses(self.complete)

    @cached_property
    def latest_losses(self) -> Losses:
        """What the latest analysis can lose."""
        return self.complete_losses if self.latest is self.complete else Losses(self.latest)

    @cached_property
    def unseen(self) -> Unseen:
        """The unseen combinations of the latest analysis."""
        return self.latest.unseen(brighter=self.instrument.intensity and self.reference is None)

    def at(self, reference: Floats) -> Self:
        """The same instrument, with every sensor, analysed at another reference frame."""
        return self.build(self.instrument, reference)._sharing(self, "kernel")

    def without(self, lost: Integers) -> Self:
        """The same instrument, analysed without these sensors as well."""
        if np.array_equal(lost, self.absent):
            return self
        latest = _without(self.complete, lost)
        return replace(self, latest=latest)._sharing(self, "kernel", "complete_losses")

    def with_columns(self, changed: Integers, columns: Matrix) -> Self:
        """The instrument with new columns, on the same sensors."""
        operator = _with_columns(self.instrument.operator, changed, columns)
        instrument = replace(self.instrument, operator=operator)
        light = _light(instrument, self.reference)
        complete = analyse(instrument, light, (self.complete, changed))
        latest = _without(complete, self.absent, (self.latest, changed))
        state = type(self)(instrument, self.reference, complete, latest)
        if "kernel" in vars(self):
            vars(state)["kernel"] = build_kernel(instrument, (self.kernel, changed))
        return state

    def _sharing(self, other: State, *names: str) -> Self:
        """Take over those of these parts that `other` has already made."""
        vars(self).update({name: vars(other)[name] for name in names if name in vars(other)})
        return self


def _light(instrument: InstrumentModel, reference: Floats | None) -> Floats:
    if not instrument.intensity:
        return np.zeros(instrument.noise.size)
    if reference is None:
        with np.errstate(over="ignore"):
            reference = np.nan_to_num(instrument.typical_frame())
    return instrument.light(reference)


def _without(
    complete: Analysis, lost: Integers, revision: tuple[Analysis, Integers] | None = None
) -> Analysis:
    if lost.size == 0:
        return complete
    light = complete.light.copy()
    light[lost] = LOST
    return analyse(complete.instrument, light, revision, complete.floor)


def _with_columns(operator: Matrix, changed: Integers, columns: Matrix) -> Matrix:
    if is_sparse(operator):
        source = np.arange(operator.shape[1])
        source[changed] = source.size + np.arange(changed.size)
        return sparse.hstack([operator, sparse.csr_array(columns)], format="csr")[:, source]
    copy = operator.astype(np.result_type(operator.dtype, columns.dtype))
    copy[:, changed] = densified(columns)
    return copy
