"""One array and its header from a FITS, HDF5, npy or npz file.

`FILE[NAME]` picks an HDU (by name or number), a dataset or an npz member.
"""

import math
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from pyverify.core.errors import InputError, unknown_name

_SCIENCE_PLANE = re.compile(r"primary|sci|science|image|signal|maps?|data|flux", re.IGNORECASE)
_AUXILIARY_PLANE = re.compile(
    r"err|cov|w(eig)?ht|wgt|var|rms|mask|flag|hits|exp|uncert|stdev|dq|amplitude|noise_index",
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

    An array that has to be unpacked whole is refused, unread, if it has over `limit` values.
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
        raise InputError(f"{path} holds no image or array", path)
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
    listed = ", ".join(names)
    raise InputError(f"{path} holds several arrays ({listed}). Name one: '{path}[{names[0]}]'")


def _read_fits(path: Path, wanted: str | None, limit: int) -> Stored:
    from astropy.io import fits
    from astropy.utils.exceptions import AstropyWarning

    with warnings.catch_warnings(action="ignore", category=AstropyWarning), fits.open(path) as hdus:
        images = [(str(i), hdu) for i, hdu in enumerate(hdus) if hdu.is_image and hdu.shape]
        by_number = wanted is not None and wanted.isdigit()
        names = [number if by_number else hdu.name or number for number, hdu in images]
        hdu = images[_choose(path, names, wanted)][1]
        packed = isinstance(hdu, fits.CompImageHDU) or path.suffix.lower() in (".gz", ".bz2")
        if packed or (hdu.header.get("BSCALE", 1), hdu.header.get("BZERO", 0)) != (1, 0):
            _check_size(path, hdu.shape, limit)
        return Stored(hdu.data, dict(hdus[0].header) | dict(hdu.header))


def _read_hdf5(path: Path, wanted: str | None, limit: int) -> Stored:
    import h5py

    file = h5py.File(path)  # Stays open for as long as the dataset is referred to.
    members: list[str] = []
    file.visit(members.append)
    names = [name for name in members if isinstance(file[name], h5py.Dataset) and file[name].shape]
    dataset = file[names[_choose(path, names, wanted and wanted.lstrip("/"))]]
    attributes = {**file.attrs, **dataset.attrs}
    return Stored(dataset, {key.upper(): value for key, value in attributes.items()})


def _read_npy(path: Path, wanted: str | None, limit: int) -> Stored:
    return Stored(np.lib.format.open_memmap(path, mode="r"))


def _read_npz(path: Path, wanted: str | None, limit: int) -> Stored:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        name = archive.files[_choose(path, archive.files, wanted)]
        with zipfile.ZipFile(path) as members, members.open(f"{name}.npy") as member:
            first = np.lib.format.read_magic(member) == (1, 0)
            read = (
                np.lib.format.read_array_header_1_0
                if first
                else np.lib.format.read_array_header_2_0
            )
            _check_size(path, read(member)[0], limit)
        return Stored(archive[name])


def _check_size(path: Path, shape: Sequence[int], limit: int) -> None:
    if math.prod(shape) > limit:
        raise InputError(
            f"{path} unpacks to shape {tuple(shape)}, past the limit of {limit:,} values"
        )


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
