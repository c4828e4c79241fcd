"""Checks on what a user hands to an observer. Each error names the cause."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from pyverify.core.errors import InputError
from pyverify.core.types import Booleans, Floats, Integers

# A numpy array or a scipy.sparse array, used through the operators that the two share.
type Matrix = Any

MAX_SIDE = 2_000_000
MAX_ENTRIES = 500_000_000
MAX_SPARSE_ENTRIES = 50_000_000


def is_sparse(matrix: Matrix) -> bool:
    """Whether the matrix is one of scipy.sparse's."""
    return sparse.issparse(matrix)


def check_size(shape: tuple[int, ...], sparse_entries: int | None = None) -> None:
    """Refuse an operator of this shape before anything is allocated for it."""
    if len(shape) != 2 or 0 in shape:
        raise InputError(
            f"the operator must be a (measurement, coefficient) matrix, but its shape is {shape}"
        )
    entries, limit = math.prod(shape), MAX_ENTRIES
    if sparse_entries is not None:
        entries, limit = sparse_entries, MAX_SPARSE_ENTRIES
    if max(shape) > MAX_SIDE or entries > limit:
        raise InputError(
            f"the operator is {shape[0]} × {shape[1]} with {entries:,} entries. The limit is "
            f"{MAX_SIDE:,} a side, and {MAX_ENTRIES:,} entries, or {MAX_SPARSE_ENTRIES:,} if sparse"
        )


def real_array(values: Any, name: str) -> NDArray[Any]:
    """The values as an array of real numbers, with NaN where a masked array hides them."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    if getattr(values, "unit", None) is not None:
        raise InputError(f"{name} carries a unit. Give plain numbers, in units that agree")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    return np.where(values.mask, np.nan, array) if np.ma.is_masked(values) else array


def as_matrix(operator: Any, name: str = "the operator") -> Matrix:
    """A dense or CSR array of the right rank and size, which may share the caller's memory."""
    if is_sparse(operator):
        check_size(operator.shape, operator.nnz)
        matrix = sparse.csr_array(operator)
        real_array(matrix.data, name)
        return matrix
    array = real_array(operator, name)
    check_size(array.shape)
    return array


def finite_copy(matrix: Matrix, sensors: Booleans, coefficients: Booleans, name: str) -> Matrix:
    """A floating-point copy that is zero outside the given rows and columns, and finite inside."""
    rows: Integers
    columns: Integers
    if is_sparse(matrix):
        copy = sparse.coo_array(matrix, dtype=float, copy=True)
        copy.data[~(sensors[copy.row] & coefficients[copy.col])] = 0
        bad = ~np.isfinite(copy.data)
        rows, columns = copy.row[bad], copy.col[bad]
        result: Matrix = copy.tocsr()
        result.eliminate_zeros()
    else:
        precision = np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64
        result = np.array(matrix, dtype=precision, order="C")
        result[~sensors] = 0
        result[:, ~coefficients] = 0
        rows = np.flatnonzero(~np.isfinite(result).all(axis=1))[:1]
        columns = np.flatnonzero(~np.isfinite(result[rows]))
    if rows.size:
        raise InputError(
            f"{name} holds NaN or infinity, first at measurement {rows[0]}, coefficient "
            f"{columns[0]}. Calibrate it again, or mask that sensor or coefficient"
        )
    return result


def one_each(values: ArrayLike, count: int, name: str, item: str) -> NDArray[Any]:
    """One value for each of `count` items. An image is read row by row."""
    array = real_array(values, name)
    if array.size == count:
        return array.ravel()
    message = (
        f"{name} has {array.size} values in shape {array.shape}, but there are {count} {item}s"
    )
    if array.ndim > 1 and math.prod(array.shape[1:]) == count:
        message += f". It looks like a stack of {len(array)}, where one is expected"
    raise InputError(message)


def positive_each(values: ArrayLike, used: Booleans, name: str, item: str) -> Floats:
    """A positive value for each item, from one for all or one each. Unused items get 1."""
    array = real_array(values, name)
    if array.size == 1:
        return np.full(used.size, positive(array.item(), name))
    each = np.where(used, one_each(array, used.size, name, item), 1).astype(float)
    bad = np.flatnonzero(~((each > 0) & np.isfinite(each)))
    if bad.size:
        raise InputError(
            f"{name} must be positive and finite, but is {each[bad[0]]:g} for {item} {bad[0]} "
            f"({bad.size} in all). Mask the {item}s that are not in use"
        )
    return each


def positive(value: float, name: str) -> float:
    """The value, if it is positive and finite."""
    if not 0 < value < math.inf:
        raise InputError(f"{name} must be positive and finite, not {value:g}", value)
    return float(value)


def in_use(mask: ArrayLike | None, count: int, item: str) -> Booleans:
    """Which items a mask keeps: those where it is 1 or true. Zero and NaN leave an item out."""
    if mask is None:
        return np.ones(count, dtype=bool)
    values = np.nan_to_num(one_each(mask, count, f"the {item} mask", item))
    if not np.isin(values, (0, 1)).all():
        raise InputError(f"the {item} mask must hold only 1 (in use) and 0 (left out)")
    if not values.any():
        raise InputError(f"the {item} mask leaves out every {item}. 1 means in use")
    return np.asarray(values, dtype=bool)


def flux_each(flux: ArrayLike, sensors: int) -> NDArray[Any]:
    """The flux behind each sensor, from one value for all, one each, or one a subaperture.

    The x and then the y slopes of the subapertures lie side by side along the flux's last axis.
    """
    array = real_array(flux, "the flux")
    if array.size == 1:
        return np.broadcast_to(array.ravel(), sensors)
    if 2 * array.size == sensors:
        return np.concatenate([array, array], axis=-1).ravel()
    if array.size != sensors:
        raise InputError(
            f"the flux has {array.size} values a frame, but there are {sensors} sensors. Give one "
            "value, one for each sensor, or one for each subaperture of two slopes"
        )
    return array.ravel()


def check_intensities(frames: NDArray[Any], noise: Floats) -> None:
    """Refuse frames that are clearly signed, which no square can be."""
    values = np.nan_to_num(frames / noise, posinf=0, neginf=0)
    below, above = -values[values < -4].sum(), values[values > 4].sum()
    if np.mean(values < -4) > 0.02 and below > above / 10:
        raise InputError(
            f"{np.mean(values < -4):.0%} of the intensities are negative by more than 4 times the "
            "noise. Signed values such as slopes come from a linear instrument, which needs no "
            "frames. If these are intensities, check their bias and the noise"
        )


def column_numbers(columns: ArrayLike, count: int) -> Integers:
    """Distinct numbers of columns, out of `count`."""
    numbers = np.ravel(columns)
    if numbers.dtype.kind not in "iu" or not ((numbers >= 0) & (numbers < count)).all():
        raise InputError(f"the columns must be whole numbers from 0 to {count - 1}, not {numbers}")
    if np.unique(numbers).size < numbers.size:
        raise InputError(f"the columns must be distinct, not {numbers}")
    return numbers
