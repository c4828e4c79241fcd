"""Operators and the arrays that go with them, read from any format, and reconstructors written."""

import math
import zipfile
import zlib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyverify.core.errors import InputError
from pyverify.core.output import check_writable, note_input, replacing
from pyverify.data.arrays import read_array, split_selector
from pyverify.data.tables import TABLE_ENDINGS, read_matrix
from pyverify.observability import inputs
from pyverify.observability.instrument import Provenance
from pyverify.observability.reconstruction import Reconstructor

# The path of a file, or the values themselves.
type PathOrValues = Any

MAX_VALUES = 500_000_000


@dataclass(frozen=True)
class Layout:
    """How an operator was stored.

    Attributes:
        image_shape: The shape of one frame: (y, x) for a cube, else (sensors,).
        transposed: Whether the axis of the coefficients was at the other end than usual.
    """

    image_shape: tuple[int, ...]
    transposed: bool = False

    def of_reconstructor(self, matrix: NDArray[Any]) -> NDArray[Any]:
        """A matrix (coefficient, sensor), as a cube like the operator's or as its inverse."""
        array = matrix.reshape(-1, *self.image_shape)
        return np.moveaxis(array, 0, -1) if self.transposed else array

    def check_image(self, values: Any, name: str) -> None:
        """Refuse an image of the sensors that has the right size but the wrong shape."""
        shape, image = (tuple(n for n in s if n > 1) for s in (np.shape(values), self.image_shape))
        if len(shape) == len(image) == 2 and shape != image and np.size(values) == math.prod(image):
            raise InputError(
                f"{name} has shape {shape}, but the operator's images have shape {image}"
            )


def is_path(given: PathOrValues) -> bool:
    """Whether it names a file."""
    return isinstance(given, str | PathLike)


def name_of(given: PathOrValues, name: str) -> str:
    """What to call it in a message."""
    return str(given) if is_path(given) else name


def open_values(given: PathOrValues, name: str, limit: int = MAX_VALUES) -> Any:
    """The array in a FITS, HDF5, npy, npz or text file, read on demand where the format allows."""
    if not is_path(given):
        return inputs.real_array(given, name)
    path, _ = split_selector(given)
    if path.name.lower().endswith(TABLE_ENDINGS):
        return read_matrix(path)
    return read_array(given, limit).data


def read_values(given: PathOrValues, name: str) -> NDArray[Any]:
    """The whole array."""
    data = open_values(given, name)
    if math.prod(data.shape) > MAX_VALUES:
        raise InputError(
            f"{name_of(given, name)} has shape {data.shape}. The limit is {MAX_VALUES:,} values"
        )
    return np.asarray(data)


def number_or_values(given: PathOrValues, name: str) -> NDArray[Any]:
    """The same, where text may also spell one number."""
    if isinstance(given, str):
        try:
            return np.array(float(given))
        except ValueError:
            if not split_selector(given)[0].exists():
                raise InputError(f"{given!r} is neither a plain number nor a file") from None
    return read_values(given, name)


def read_operators(
    given: PathOrValues, name: str, *, transpose: bool = False
) -> tuple[list[inputs.Matrix], Layout]:
    """A matrix (output, input), a cube (input, y, x), or each cube of a stack, as matrices.

    `transpose` moves the input axis. The size is checked before the data is read.
    """
    data = given if inputs.is_sparse(given) else None
    if is_path(given) and split_selector(given)[1] is None:
        data = _read_sparse(Path(given))
    data = open_values(given, name) if data is None else data
    shape, is_sparse = tuple(data.shape), inputs.is_sparse(data)
    while len(shape) > 2 and shape[0] == 1:
        shape = shape[1:]
    repeats, shape = (shape[0], shape[1:]) if len(shape) == 4 else (1, shape)
    if len(shape) not in (2, 3) or not repeats:
        raise InputError(
            f"{name_of(given, name)} has shape {data.shape}, but must be a matrix (measurement, "
            "coefficient), a cube (coefficient, y, x), or a stack of such cubes"
        )
    inputs_first = (len(shape) == 3) != transpose
    count, image = (shape[0], shape[1:]) if inputs_first else (shape[-1], shape[:-1])
    outputs = math.prod(image)
    inputs.check_size((outputs, count), data.nnz if is_sparse else None)
    flat = (count, outputs) if inputs_first else (outputs, count)
    stack = [data] if is_sparse else read_values(data, name).reshape(repeats, *flat)
    matrices = [inputs.as_matrix(each.T if inputs_first else each, name) for each in stack]
    return matrices, Layout(image, transpose)


def check_export(path: Path | None, prior: PathOrValues = None) -> None:
    """Refuse a destination for a reconstructor before any work is spent on it."""
    if path is None and prior is not None:
        raise InputError("a prior shapes only the reconstructor: give -o FILE.fits too")
    if path is not None:
        if path.suffix.lower() not in (".fits", ".fit"):
            raise InputError(f"a reconstructor's name must end in .fits, and {path} does not", path)
        check_writable(path)


def write_reconstructor(
    path: Path, reconstructor: Reconstructor, layout: Layout, grid: tuple[int, ...] | None
) -> None:
    """Write the reconstructor, its masks, and each coefficient's type and error, as FITS images."""
    from astropy.io import fits

    check_export(path)
    primary = fits.PrimaryHDU(layout.of_reconstructor(reconstructor.matrix))
    axes = ["y", "x"] if len(layout.image_shape) == 2 else ["sensor"]
    axes.insert(len(axes) if layout.transposed else 0, "coefficient")
    primary.header["LAYOUT"] = ", ".join(axes), "axes, slowest first"
    types, shape = reconstructor.types, grid or -1
    planes = {
        "ACTUATOR_MASK": (types != Provenance.NO_SIGNAL).astype(np.uint8).reshape(shape),
        "SENSOR_MASK": reconstructor.sensors.astype(np.uint8).reshape(layout.image_shape),
        "TYPE": types.reshape(shape),
        "ERROR": reconstructor.errors().reshape(shape),
    }
    images = [fits.ImageHDU(plane, name=name) for name, plane in planes.items()]
    with replacing(path) as scratch:
        fits.HDUList([primary, *images]).writeto(scratch)


def _read_sparse(path: Path) -> Any:
    """The matrix in a file from `scipy.sparse.save_npz`, or None for any other file."""
    if path.suffix.lower() != ".npz" or not zipfile.is_zipfile(path):
        return None
    note_input(path)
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
