"""What a certificate is about: an operator with its noise, steps and threshold, as plain arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pyverify.core.errors import InputError, unknown_name
from pyverify.core.types import Floats

KINDS = ("linear", "intensity")
MOST_ENTRIES = 10_000_000


class Instrument:
    """An instrument whose every number is taken at its exact binary value.

    Args:
        operator: (sensor, coefficient), dense or scipy.sparse.
        noise: One standard deviation, or one for each sensor, in the data's units.
        step: The change that should be seen, or one for each coefficient.
        kind: `linear` for y = Ax, or `intensity` for y = (Ax)².
        threshold: The least response that counts, in units of the noise.
        frame: One reading for each sensor. Intensities need it. A reading that is masked or not
            finite marks a lost sensor, which adds nothing to any response.
    """

    def __init__(
        self,
        operator: Any,
        *,
        noise: ArrayLike,
        step: ArrayLike = 1.0,
        kind: str = "linear",
        threshold: float = 1.0,
        frame: ArrayLike | None = None,
    ) -> None:
        if kind not in KINDS:
            raise unknown_name("kind", kind, KINDS)
        if kind == "intensity" and frame is None:
            raise InputError("the responses of an intensity instrument need a frame")
        self.kind = kind
        self.operator = _columns(operator)
        sensors, coefficients = self.operator.shape
        self.noise = _positive("noise", noise, sensors)
        self.step = _positive("step", step, coefficients)
        self.threshold = float(_positive("threshold", threshold, 1)[0])
        self.frame = np.zeros(sensors) if frame is None else _exact("frame", frame).ravel()
        if self.frame.size != sensors:
            raise InputError(f"the frame has {self.frame.size} readings, for {sensors} sensors")

    def column(self, index: int) -> tuple[Any, Floats]:
        """The sensors that a coefficient reaches, in order, and the operator's entries there."""
        span = slice(*self.operator.indptr[index : index + 2])
        return self.operator.indices[span], self.operator.data[span]


def _exact(name: str, values: ArrayLike) -> Floats:
    given = np.asarray(values)
    if given.dtype.kind not in "biuf":
        raise InputError(f"the {name} must hold real numbers, not {given.dtype}")
    with np.errstate(all="ignore"):
        floats = given.astype(np.float64)
        if not np.array_equal(floats.astype(given.dtype), given, equal_nan=True):
            raise InputError(f"the {name} holds a number that float64 cannot hold exactly")
    return np.where(np.ma.getmask(values), np.nan, floats)


def _positive(name: str, values: ArrayLike, size: int) -> Floats:
    floats = _exact(name, values).ravel()
    if floats.size not in (1, size):
        raise InputError(f"the {name} has {floats.size} values; expected 1 or {size}")
    if not np.all(np.isfinite(floats) & (floats > 0)):
        raise InputError(f"the {name} must be positive and finite")
    return np.broadcast_to(floats, size)


def _columns(operator: Any) -> Any:
    """The operator by columns, with each column's sensors in order and no stored zero."""
    is_sparse: bool = sparse.issparse(operator)
    if not is_sparse:
        operator = np.asarray(operator)
    if operator.ndim != 2 or 0 in operator.shape:
        raise InputError(f"the operator must be a matrix, not of shape {operator.shape}")
    entries = operator.nnz if is_sparse else np.count_nonzero(operator)
    if entries > MOST_ENTRIES:
        raise InputError(
            f"a certificate holds at most {MOST_ENTRIES:,} non-zero entries, "
            f"and this operator has {entries:,}"
        )
    if is_sparse:
        listed = operator.tocoo()
        values, places = listed.data, listed.coords
    else:
        places = np.nonzero(operator)
        values = operator[places]
    columns = sparse.csc_array((_exact("operator", values), places), shape=operator.shape)
    columns.sum_duplicates()
    columns.eliminate_zeros()
    if not np.all(np.isfinite(columns.data)):
        raise InputError("the operator holds a NaN or an infinity")
    return columns
