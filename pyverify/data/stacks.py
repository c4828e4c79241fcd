"""Writing a stack of maps as it is drawn, so that it never has to fit in memory."""

import csv
import math
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.output import check_writable, replacing
from pyverify.core.types import Floats
from pyverify.data.arrays import array_format

Columns = Mapping[str, np.ndarray]
Writer = Callable[[Path, tuple[int, ...], Iterable[Floats], Mapping[str, Any], Columns], None]


def stack_bytes(shape: tuple[int, ...]) -> int:
    """The size of a stack of that shape. It is float64, which noise without a floor needs."""
    return 8 * math.prod(shape)


def check_destination(path: Path, shape: tuple[int, ...]) -> None:
    """Refuse a name that gives no format, or a disk without room."""
    if array_format(path) not in _WRITERS or path.suffix.lower() in (".gz", ".fz", ".bz2"):
        raise InputError(f"cannot write {path}: the name must end in .fits, .h5 or .npy", path)
    check_writable(path)
    free = shutil.disk_usage(path.parent).free
    if stack_bytes(shape) > free:
        raise InputError(
            f"{path} would take {stack_bytes(shape) / 1e9:,.1f} GB, "
            f"and only {free / 1e9:,.1f} GB are free"
        )


def write_stack(
    path: Path,
    shape: tuple[int, ...],
    batches: Iterable[Floats],
    header: Mapping[str, Any],
    columns: Columns | None = None,
) -> None:
    """Write maps (n, ny, nx). FITS and HDF5 also keep the header, and columns with a row a map."""
    check_destination(path, shape)
    with replacing(path) as scratch:
        _WRITERS[str(array_format(path))](scratch, shape, batches, header, columns or {})


def _write_fits(
    path: Path,
    shape: tuple[int, ...],
    batches: Iterable[Floats],
    header: Mapping[str, Any],
    columns: Columns,
) -> None:
    from astropy.io import fits
    from astropy.table import Table

    cards = fits.PrimaryHDU(np.zeros([1] * len(shape))).header
    cards.update({f"NAXIS{axis}": length for axis, length in enumerate(reversed(shape), 1)})
    for key, value in header.items():
        cards[key] = value.encode("unicode_escape").decode() if isinstance(value, str) else value
    with fits.StreamingHDU(str(path), cards) as file:
        for batch in batches:
            file.write(batch)
    if columns:
        table = fits.table_to_hdu(Table(dict(columns), meta={"EXTNAME": "INJECTED"}))
        fits.append(path, table.data, table.header, verify=False)


def _write_hdf5(
    path: Path,
    shape: tuple[int, ...],
    batches: Iterable[Floats],
    header: Mapping[str, Any],
    columns: Columns,
) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        maps, done = file.create_dataset("maps", shape, float), 0
        maps.attrs.update(header)
        for batch in batches:
            maps[done : done + len(batch)] = batch
            done += len(batch)
        file.update(columns)


def _write_npy(
    path: Path,
    shape: tuple[int, ...],
    batches: Iterable[Floats],
    header: Mapping[str, Any],
    columns: Columns,
) -> None:
    with path.open("wb") as file:
        layout = {"descr": np.dtype(float).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, layout)
        for batch in batches:
            batch.tofile(file)


_WRITERS: dict[str, Writer] = {"fits": _write_fits, "hdf5": _write_hdf5, "npy": _write_npy}


def labels_path(stack: Path) -> Path | None:
    """`NAME.labels.csv` for `NAME.npy`, and None for a format that holds its own columns."""
    return stack.with_suffix(".labels.csv") if array_format(stack) == "npy" else None


def check_labels(path: Path) -> None:
    """Refuse to replace a file to which the user has added, say, a column of estimates."""
    check_writable(path)
    if path.exists():
        with path.open("rb") as file:
            if file.readline(100).strip() != b"map,amplitude":
                raise InputError(f"{path} holds more than labels: move it, or choose another name")


def write_labels(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    """A row a plane, with every digit of each number."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*(values.tolist() for values in columns.values()), strict=True))
