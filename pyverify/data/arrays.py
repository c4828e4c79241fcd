"""One array and its header from a FITS, HDF5, npy or npz file.

`FILE[NAME]` picks an HDU (by name or number), a dataset or an npz member.
"""

import bz2
import gzip
import math
import mmap
import re
import shutil
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BufferedIOBase
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pyverify.core.errors import InputError, unknown_name

MOST_IN_MEMORY = 2**25
_SLAB = 2**22
_LISTED = 8
_SCIENCE_PLANE = re.compile(r"primary|sci|science|image|signal|maps?|data|flux", re.IGNORECASE)
_AUXILIARY_PLANE = re.compile(
    r"err|cov|w(eig)?ht|wgt|var|rms|mask|flag|hits|exp|uncert|stdev|dq|amplitude|index|label|seed",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Stored:
    """An array as it lies in a file.

    Attributes:
        data: Has `shape`, `dtype` and slicing. It is read on demand where the format allows.
        header: FITS keywords or HDF5 attributes, with upper-case keys.
    """

    data: Any
    header: Mapping[str, Any] = field(default_factory=dict)


def split_selector(source: str | PathLike[str]) -> tuple[Path, str | None]:
    """The path and the name in `FILE[NAME]`."""
    text = fspath(source)
    match = re.fullmatch(r"(.+)\[([^\[\]]+)\]", text)
    if match and not Path(text).exists():
        return Path(match[1]), match[2]
    return Path(text), None


def array_format(path: Path) -> str | None:
    """`fits`, `hdf5`, `npy` or `npz` by the file's name, or None."""
    name = path.name.lower()
    return next((kind for kind, endings in _ENDINGS.items() if name.endswith(endings)), None)


def read_array(source: str | PathLike[str], limit: int = 2**31) -> Stored:
    """Open the one numeric array that `source` names, or say why there is none.

    A compressed or scaled array is refused, unread, if it has over `limit` values. A large one is
    unpacked into a temporary file.
    """
    path, wanted = split_selector(source)
    if not path.is_file():
        raise InputError(f"no such file: {path}", path)
    kind = array_format(path)
    if kind is None:
        raise InputError(f"{path} is not a FITS, HDF5, npy or npz file, going by its name", path)
    try:
        stored = _READERS[kind](path, wanted, limit)
    except InputError:
        raise
    except (
        OSError,
        KeyError,
        ValueError,
        TypeError,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(f"cannot read {path} as {kind}: {error}", path) from error
    if stored.data.dtype.kind not in "biuf":
        raise InputError(f"{path} holds {stored.data.dtype} values, not real numbers", path)
    return stored


def _choose(path: Path, names: Sequence[str], wanted: str | None) -> int:
    """The position of the wanted array, or of the one that is plainly the data."""
    if not names:
        raise InputError(f"{path} holds no image or array. A table of b_ℓ is '{path}[ell]'", path)
    if wanted is not None:
        folded = [name.casefold() for name in names]
        if wanted.casefold() not in folded:
            raise unknown_name(f"array in {path},", wanted, names)
        return folded.index(wanted.casefold())
    science = [i for i, name in enumerate(names) if _SCIENCE_PLANE.fullmatch(name)]
    others = [i for i, name in enumerate(names) if not _AUXILIARY_PLANE.search(name)]
    for candidates in (range(len(names)), science, others):
        if len(candidates) == 1:
            return candidates[0]
    listed = ", ".join(names[:_LISTED]) + ", ..." * (len(names) > _LISTED)
    raise InputError(f"{path} holds several arrays ({listed}). Name one: '{path}[{names[0]}]'")


def _read_fits(path: Path, wanted: str | None, limit: int) -> Stored:
    from astropy.io import fits
    from astropy.utils.exceptions import AstropyWarning

    # astropy passes over BLANK in an image that it reads as unsigned integers.
    with (
        warnings.catch_warnings(action="ignore", category=AstropyWarning),
        fits.open(path, uint=False) as hdus,
    ):
        images = [(str(i), hdu) for i, hdu in enumerate(hdus) if hdu.is_image and hdu.shape]
        by_number = wanted is not None and wanted.isdigit()
        names = [number if by_number else hdu.name or number for number, hdu in images]
        number, hdu = images[_choose(path, names, wanted)]
        header, unzip = dict(hdus[0].header) | dict(hdu.header), _UNZIP.get(path.suffix.lower())
        scaled = (header.get("BSCALE", 1), header.get("BZERO", 0)) != (1, 0) or "BLANK" in header
        packed = unzip or scaled or isinstance(hdu, fits.CompImageHDU)
        if not (packed and _is_large(path, hdu.shape, limit)):
            return Stored(hdu.data, header)
        with _scratch() as scratch:
            if unzip is None:
                return Stored(_unpack(hdu.section, scratch), header)
            with unzip(path) as source, scratch.open("wb") as plain:
                shutil.copyfileobj(source, plain)
            return _read_fits(scratch, number, limit)


def _unpack(section: Any, scratch: Path) -> np.ndarray:
    """A FITS image, decoded into a file one slab at a time."""
    axis = next(axis for axis, length in enumerate(section.shape) if length > 1)
    rows = max(1, _SLAB // math.prod(section.shape[axis + 1 :]))
    with scratch.open("wb") as file:
        for start in range(0, section.shape[axis], rows):
            slab = section[(*[0] * axis, slice(start, start + rows))]
            slab.tofile(file)
    return np.memmap(scratch, slab.dtype, "r", shape=section.shape)


def _read_hdf5(path: Path, wanted: str | None, limit: int) -> Stored:
    import h5py

    # One chunk can span hundreds of maps, and without the cache each map would unpack it again.
    # The file stays open for as long as the dataset is referred to.
    file = h5py.File(path, rdcc_nbytes=2**29, rdcc_nslots=100_003)
    members: list[str] = []
    file.visit(members.append)
    names = [name for name in members if isinstance(file[name], h5py.Dataset) and file[name].shape]
    if wanted is None:  # Columns of labels often lie beside the maps.
        names = [name for name in names if file[name].ndim > 1] or names
    dataset = file[names[_choose(path, names, wanted and wanted.lstrip("/"))]]
    attributes = {**file.attrs, **dataset.attrs}
    return Stored(dataset, {key.upper(): value for key, value in attributes.items()})


def _read_npy(path: Path, wanted: str | None, limit: int) -> Stored:
    return Stored(np.lib.format.open_memmap(path, mode="r"))


def _read_npz(path: Path, wanted: str | None, limit: int) -> Stored:
    with zipfile.ZipFile(path) as archive:
        members = archive.namelist()
        member = members[_choose(path, [name.removesuffix(".npy") for name in members], wanted)]
        with archive.open(member) as file:
            npy = np.lib.format
            first = npy.read_magic(file) == (1, 0)
            shape = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)[0]
            file.seek(0)
            if not _is_large(path, shape, limit):
                return Stored(npy.read_array(file))
            with _scratch() as scratch:
                with scratch.open("wb") as plain:
                    shutil.copyfileobj(file, plain)
                return _read_npy(scratch, None, limit)


@contextmanager
def _scratch() -> Iterator[Path]:
    """A path for an unpacked array. Its memory map outlives the name."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder, "unpacked")


def _is_large(path: Path, shape: Sequence[int], limit: int) -> bool:
    """Whether a packed array is to be unpacked to disk. One past the limit is refused."""
    if math.prod(shape) > limit:
        raise InputError(
            f"{path} unpacks to shape {tuple(shape)}, past the limit of {limit:,} values"
        )
    return math.prod(shape) > MOST_IN_MEMORY


_UNZIP: dict[str, Callable[[Path], BufferedIOBase]] = {".gz": gzip.GzipFile, ".bz2": bz2.BZ2File}
_ENDINGS = {
    "fits": tuple(a + b for a in (".fits", ".fit", ".fts") for b in ("", ".gz", ".fz", ".bz2")),
    "hdf5": (".h5", ".hdf5", ".hdf"),
    "npy": (".npy",),
    "npz": (".npz",),
}
_READERS: dict[str, Callable[[Path, str | None, int], Stored]] = {
    "fits": _read_fits,
    "hdf5": _read_hdf5,
    "npy": _read_npy,
    "npz": _read_npz,
}


_LARGE = 2**28


class Released:
    """Slices like the array. Each slice is a copy, and the pages that it touched are let go."""

    def __init__(self, array: np.ndarray, pages: mmap.mmap) -> None:
        self._array, self._pages = array, pages
        self.shape, self.dtype = array.shape, array.dtype

    def __getitem__(self, key: Any) -> np.ndarray:
        values = np.array(self._array[key])
        self._pages.madvise(mmap.MADV_DONTNEED)
        return values


def released(data: Any) -> Any:
    """A large array that we mapped from a file as `Released`, and anything else as it is."""
    pages = data
    while isinstance(pages, np.ndarray):
        pages = pages.base
    mapped = isinstance(pages, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED")
    return Released(data, pages) if mapped and data.nbytes >= _LARGE else data
