"""What a certificate is about: an instrument as it was given, and its text in exact integers.

Every float is m·2^e with whole m and e, so nothing is rounded. A matrix is one power of two times
integers, and each of those is written as a mantissa and a shift. No mask, product or rule is
applied to what is written: Lean's specification applies them.
"""

from collections.abc import Iterable, Iterator
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pyverify.core.errors import InputError, unknown_name
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.observability.calibration import noise_limits
from pyverify.observability.inputs import Matrix, in_use, is_sparse
from pyverify.observability.instrument import best_storage, dark_limit

KINDS = ("linear", "intensity")
MOST_ENTRIES = 10_000_000
MOST_PRODUCTS = 2_000_000_000
"""The most multiplications that the exact product of an operator and its modes may take."""


class Instrument:
    """An instrument whose every number is taken at its exact binary value.

    Args:
        operator: (sensor, actuator), dense or scipy.sparse. It may hold NaN under a mask.
        noise: One standard deviation, or one for each sensor, in the data's units.
        step: The change that should be seen, or one for each coefficient.
        kind: `linear` for y = Ax, or `intensity` for y = (Ax)².
        threshold: The least response that counts, in units of the noise.
        frame: One reading for each sensor, or a stack of frames along the first axis. Intensities
            need it. A reading that is masked or not finite marks a lost sensor.
        mask: 1 for each actuator in use.
        sensor_mask: 1 for each sensor in use.
        modes: A basis (actuator, mode). Its modes are then the coefficients.
        calibration_noise: The standard deviation of an entry of the operator, or one for each
            sensor. Without it, the operator is exact.
        calibration_factor: What multiplies that noise for each actuator.

    Attributes:
        masked: The operator with zeros under both masks.
        typed: That times the modes, in floating point. It guides the search for witnesses.
        dark: A frame is dark if Σ max(y/σ − 3, 0) is under this.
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
        mask: ArrayLike | None = None,
        sensor_mask: ArrayLike | None = None,
        modes: Any = None,
        calibration_noise: ArrayLike | None = None,
        calibration_factor: ArrayLike = 1.0,
    ) -> None:
        if kind not in KINDS:
            raise unknown_name("kind", kind, KINDS)
        if kind == "intensity" and frame is None:
            raise InputError("the responses of an intensity instrument need a frame")
        self.kind = kind
        given = _columns("operator", operator)
        sensors, actuators = given.shape
        self.mask = in_use(mask, actuators, "coefficient")
        self.sensor_mask = in_use(sensor_mask, sensors, "sensor")
        self.masked = self.typed = _within("operator", given, self.sensor_mask, self.mask)
        self.operator = _finite(given)
        self.modes = None
        if modes is not None:
            self.modes, self.typed = _with_modes(self.masked, _columns("modal basis", modes))
        self.noise = _positive("noise", noise, self.sensor_mask)
        used = self.mask if modes is None else np.ones(self.typed.shape[1], dtype=bool)
        self.step = _positive("step", step, used)
        self.threshold = float(_positive("threshold", threshold, np.ones(1, dtype=bool))[0])
        self.frames = np.zeros((1, sensors)) if frame is None else _frames(frame, self.typed)
        self.dark = dark_limit(np.unique(self.typed.indices).size)
        self.calibration = None
        if calibration_noise is not None:
            self.calibration = (
                _positive("calibration noise", calibration_noise, self.sensor_mask),
                _positive("calibration factor", calibration_factor, self.mask),
            )

    @property
    def frame(self) -> Floats:
        """The first frame."""
        return np.asarray(self.frames[0])

    def stricter(self, factor: float) -> Self:
        """A copy whose threshold, dark limit and calibration noise are larger by this factor."""
        other = copy(self)
        other.threshold, other.dark = self.threshold * factor, self.dark * factor
        if self.calibration is not None:
            other.calibration = self.calibration[0] * factor, self.calibration[1]
        return other

    def write(self, path: Path) -> None:
        """Write the text that the Lean checker reads."""
        with path.open("w", encoding="ascii", newline="\n") as file:
            file.writelines(self._lines())

    def _lines(self) -> Iterator[str]:
        yield line(self.kind)
        yield line("threshold", pairs(self.threshold))
        readings = map(_readings, self.frames)
        for noise, (reports, *reading) in zip(
            np.column_stack(dyadic(self.noise)).tolist(), next(readings).tolist(), strict=True
        ):
            yield line("sensor", noise + reading) if reports else line("lost", noise)
        yield from (line("frame", later.ravel().tolist()) for later in readings)
        if self.kind == "intensity":
            yield line("dark", pairs(self.dark))
        for word, mask in ("mask", self.mask), ("sensor-mask", self.sensor_mask):
            if not mask.all():
                yield line(word, mask.astype(int).tolist())
        if self.calibration is not None:
            yield line("sensor-calibration", pairs(self.calibration[0]))
            yield line("column-calibration", pairs(self.calibration[1]))
            limits = np.column_stack(noise_limits(np.arange(self.noise.size + 1.0)))
            yield from (line("limit", pairs(row)) for row in limits)
        if self.modes is None:
            yield from _matrix_lines("scale", "column", self.operator, self.step)
        else:
            yield from _matrix_lines("scale", "column", self.operator, np.ones(self.mask.size))
            yield from _matrix_lines("mode-scale", "mode", self.modes, self.step)


def most_frames(operator: Matrix) -> int:
    """How many frames a certificate can hold for the operator that is typed."""
    return int(max(1, MOST_ENTRIES // max(_entries(operator), operator.shape[0])))


def dyadic(values: ArrayLike) -> tuple[Integers, Integers]:
    """The mantissas m and exponents e with values = m·2^e. A mantissa is odd, or zero."""
    fraction, exponent = np.frexp(np.asarray(values, dtype=np.float64))
    mantissa = np.ldexp(fraction, 53).astype(np.int64)
    trailing_zeros = np.bitwise_count((mantissa & -mantissa) - 1).astype(np.int64)
    return mantissa >> trailing_zeros, np.where(mantissa == 0, 0, exponent - 53 + trailing_zeros)


def pairs(values: ArrayLike) -> list[int]:
    """The mantissa and the exponent of each value in turn."""
    return list(np.column_stack(dyadic(np.ravel(values))).ravel().tolist())


def triples(indices: Integers, values: Floats) -> tuple[int, Integers]:
    """An exponent e, and a row (index, m, s) for each value m·2^s·2^e."""
    mantissas, exponents = dyadic(values)
    scale = int(exponents.min()) if values.size else 0
    return scale, np.column_stack([indices, mantissas, exponents - scale])


def line(word: str, numbers: Iterable[int] = ()) -> str:
    """A word and its integers."""
    return " ".join([word, *map(str, numbers)]) + "\n"


def _matrix_lines(scale_word: str, word: str, matrix: Matrix, steps: Floats) -> Iterator[str]:
    scale, entries = triples(matrix.indices, matrix.data)
    yield line(scale_word, [1, scale])
    columns = np.split(entries, matrix.indptr[1:-1])
    for step, column in zip(np.column_stack(dyadic(steps)).tolist(), columns, strict=True):
        yield line(word, step + column.ravel().tolist())


def _readings(frame: Floats) -> Integers:
    present = np.isfinite(frame)
    return np.column_stack([present, *dyadic(np.where(present, frame, 0))])


def _exact(name: str, values: ArrayLike) -> Floats:
    given = np.asarray(values)
    if given.dtype.kind not in "biuf":
        raise InputError(f"the {name} must hold real numbers, not {given.dtype}")
    with np.errstate(all="ignore"):
        floats = given.astype(np.float64)
        if not np.array_equal(floats.astype(given.dtype), given, equal_nan=True):
            raise InputError(f"the {name} holds a number that float64 cannot hold exactly")
    return np.where(np.ma.getmask(values), np.nan, floats)


def _positive(name: str, values: ArrayLike, used: Booleans) -> Floats:
    """One value for each item. An item that is not used, and has no valid value, gets 1."""
    floats = _exact(name, values).ravel()
    if floats.size not in (1, used.size):
        raise InputError(f"the {name} has {floats.size} values; expected 1 or {used.size}")
    valid = np.broadcast_to(np.isfinite(floats) & (floats > 0), used.size)
    if not valid[used].all():
        raise InputError(f"the {name} must be positive and finite")
    return np.where(valid, floats, 1.0)


def _frames(frame: ArrayLike, typed: Matrix) -> Floats:
    values, sensors = _exact("frame", frame), typed.shape[0]
    if values.size != sensors and not (
        values.ndim > 1 and 0 < values.size == len(values) * sensors
    ):
        raise InputError(f"the frame has {values.size} readings, for {sensors} sensors")
    if values.size > most_frames(typed) * sensors:
        raise InputError(
            f"a certificate for this operator holds at most {most_frames(typed):,} frames, "
            f"and this stack has {len(values):,}"
        )
    return values.reshape(-1, sensors)


def _columns(name: str, matrix: Any) -> Matrix:
    """The matrix by columns, with each column's rows in order and no stored zero."""
    if not is_sparse(matrix):
        matrix = np.asarray(matrix)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(f"the {name} must be a matrix, not of shape {matrix.shape}")
    if (entries := _entries(matrix)) > MOST_ENTRIES:
        raise InputError(
            f"a certificate holds at most {MOST_ENTRIES:,} non-zero entries, "
            f"and this {name} has {entries:,}"
        )
    if is_sparse(matrix):
        listed = matrix.tocoo()
        values, places = listed.data, listed.coords
    else:
        places = np.nonzero(matrix)
        values = matrix[places]
    columns = sparse.csc_array((_exact(name, values), places), shape=matrix.shape)
    columns.sum_duplicates()
    columns.eliminate_zeros()
    return columns


def _entries(matrix: Matrix) -> int:
    return int(matrix.nnz if is_sparse(matrix) else np.count_nonzero(matrix))


def _keeping(matrix: Matrix, kept: Booleans) -> Matrix:
    result = matrix.copy()
    result.data[~kept] = 0
    result.eliminate_zeros()
    return result


def _finite(matrix: Matrix) -> Matrix:
    return _keeping(matrix, np.isfinite(matrix.data))


def _within(name: str, matrix: Matrix, rows: Booleans, columns: Booleans) -> Matrix:
    """The matrix on these rows and columns, where it must be finite."""
    result = _keeping(matrix, rows[matrix.indices] & np.repeat(columns, np.diff(matrix.indptr)))
    if not np.all(np.isfinite(result.data)):
        raise InputError(f"the {name} holds a NaN or an infinity")
    return result


def _with_modes(masked: Matrix, modes: Matrix) -> tuple[Matrix, Matrix]:
    """The finite entries of the modes, and their rounded product with the operator."""
    if modes.shape[0] != masked.shape[1]:
        raise InputError(f"each mode has {modes.shape[0]} values, for {masked.shape[1]} actuators")
    reach = np.diff(masked.indptr).astype(np.int64)
    acting = _within("modal basis", modes, reach > 0, np.ones(modes.shape[1], dtype=bool))
    if (products := int(reach[acting.indices].sum())) > MOST_PRODUCTS:
        raise InputError(
            f"the exact product of the operator and these modes takes {products:,} "
            f"multiplications, and a certificate at most {MOST_PRODUCTS:,}. Give fewer modes"
        )
    typed = _columns("operator on these modes", best_storage(masked) @ best_storage(acting))
    if not np.all(np.isfinite(typed.data)):
        raise InputError("the product of the operator and the modes is too large for float64")
    return _finite(modes), typed
