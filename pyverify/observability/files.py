"""Operators, and the arrays that go with them, from any format that holds numbers."""

import math
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyverify.core.errors import InputError
from pyverify.data.arrays import read_array, split_selector
from pyverify.data.tables import TABLE_ENDINGS, read_matrix

Source = str | PathLike[str]
SizeCheck = Callable[[tuple[int, ...], int | None], None]

MAX_VALUES = 500_000_000


@dataclass(frozen=True)
class StoredOperator:
    """A linear map from a file.

    Attributes:
        matrix: Dense or sparse, as (output, input).
        image_shape: The shape of one output: (y, x) for a cube, else (outputs,).
    """

    matrix: Any
    image_shape: tuple[int, ...]


def read_values(source: Source) -> NDArray[Any]:
    """The array in a FITS, HDF5, npy, npz or text file."""
    data = _open(source)
    if math.prod(data.shape) > MAX_VALUES:
        raise InputError(
            f"{source} has shape {data.shape}: over the limit of {MAX_VALUES:,} values"
        )
    return np.asarray(data)


def read_operator(source: Source, check_size: SizeCheck, *, transpose: bool) -> StoredOperator:
    """A matrix (output, input), or a cube (input, y, x). `transpose` moves the input axis.

    `check_size` is given the matrix's shape, and its entries if sparse, before the data is read.
    """
    path, member = split_selector(source)
    compressed = _read_sparse(path) if member is None else None
    data = _open(source) if compressed is None else compressed
    shape = tuple(data.shape)
    while len(shape) > 2 and shape[0] == 1:
        shape = shape[1:]
    if len(shape) not in (2, 3):
        hint = " It looks like a stack of cubes: average them first." if len(shape) == 4 else ""
        raise InputError(
            f"{source} has shape {data.shape}, but must be a matrix (measurement, coefficient) "
            f"or a cube (coefficient, y, x).{hint}"
        )
    inputs_first = (len(shape) == 3) != transpose
    count, image = (shape[0], shape[1:]) if inputs_first else (shape[-1], shape[:-1])
    outputs = math.prod(image)
    check_size((outputs, count), None if compressed is None else compressed.nnz)
    values = np.asarray(data) if compressed is None else compressed
    matrix = values.reshape(count, outputs).T if inputs_first else values.reshape(outputs, count)
    return StoredOperator(matrix, image)


def _open(source: Source) -> Any:
    path, _ = split_selector(source)
    return (
        read_matrix(path)
        if path.name.lower().endswith(TABLE_ENDINGS)
        else read_array(source, MAX_VALUES).data
    )


def _read_sparse(path: Path) -> Any:
    """The matrix in a file from `scipy.sparse.save_npz`, or None for any other file."""
    if path.suffix.lower() != ".npz" or not zipfile.is_zipfile(path):
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            if not {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist()):
                return None
            if sum(member.file_size for member in archive.infolist()) > 4 * MAX_VALUES:
                raise ValueError("it unpacks to over the limit of 2 GB")
        matrix = sparse.load_npz(path)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return sparse.coo_array(matrix)
    except (OSError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {path} as a sparse matrix: {error}", path) from error
