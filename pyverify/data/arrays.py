"""One array, with its header and the names of the planes beside it, from FITS, HDF5, npy or npz.

`FILE[NAME]` picks an HDU (as `[SCI]`, `[SCI,2]` or `[3]`), a dataset or an npz member.
"""

import bz2
import gzip
import math
import os
import re
import shutil
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from glob import glob
from io import BufferedIOBase
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Literal

import numpy as np

from pyverify.core.errors import InputError, unknown_name
from pyverify.core.output import note_input

Name = str | PathLike[str]
Role = Literal["flags", "valid", "mask", "ivar", "weight", "variance", "rms", "other"]

MOST_IN_MEMORY = 2**25
MAX_FILES = 10**6
_SLAB = 2**22
_LISTED = 8
_SCIENCE_PLANE = re.compile(r"primary|sci|science|image|signal|maps?|data|flux", re.IGNORECASE)
_ROLES: dict[Role, str] = {
    "flags": r"dq|flags?|bpm|bad ?pix(els?)?|quality",
    "valid": r"valid|footprint",
    "mask": r"(bit|pix)?mask",
    "ivar": r"ivar|inv(erse)? ?var(iance)?",
    "weight": r"(wht|wgt|weights?|cov(erage)?|n?hits?|exp(osure|time)?)(map)?",
    "variance": r"var(iance)?(map)?|stat",
    "rms": r"(err(ors?)?|rms|sigma|std?d?ev|std|unc(ert\w*)?)(map)?",
    "other": r"amplitudes?|index|indices|labels?|seeds?|psf|beam|con|ctx|context|area",
}
_NOT_INHERITED = re.compile(r"NAXIS\d*|BITPIX|BSCALE|BZERO|BLANK|HISTORY|EXTNAME|EXTVER")
_STEPS = re.compile(r"CDELT\d|CROTA\d|(CD|PC)(\d_\d|00\d00\d)")


@dataclass(frozen=True)
class Stored:
    """An array as it lies in a file.

    Attributes:
        data: Has `shape`, `dtype` and slicing. It is read on demand where the format allows.
        header: FITS keywords or HDF5 attributes, with upper-case keys. `HISTORY` is a list.
        member: Its name in the file, where the file holds several arrays.
        beside: The names of the file's planes of the same shape that describe it, by role.
        beams: CASA's table with a beam for each plane, as a FITS extension.
    """

    data: Any
    header: Mapping[str, Any] = field(default_factory=dict)
    member: str = ""
    beside: Mapping[Role, str] = field(default_factory=dict)
    beams: Any = None


def split_selector(source: Name) -> tuple[Path, str | None]:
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


def role_of(name: str) -> Role | None:
    """What a plane or a file with this name holds, going by whole words. None for a map."""
    words = " ".join(re.findall(r"[a-z]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()))
    return next((role for role, word in _ROLES.items() if re.search(rf"\b({word})\b", words)), None)


def files_named(source: Name) -> list[str]:
    """The file itself, or those of a folder or a pattern, in the order of their numbers."""
    path, selector = split_selector(source)
    if path.is_dir():
        names = [str(file) for file in path.iterdir() if array_format(file) and file.name[0] != "."]
        kinds = {re.sub(r"\d+", "*", Path(name).name) for name in names}
        if len(kinds) > 1:
            raise InputError(
                f"{path} holds files of several kinds ({', '.join(sorted(kinds)[:5])}), and some "
                f"may not be maps. Give a pattern in quotes, such as '{path / min(kinds)}'"
            )
    elif not path.exists() and re.search(r"[*?\[]", str(path)):
        names = glob(str(path))  # noqa: PTH207 - `Path.glob` takes no absolute pattern.
    else:
        note_input(path)
        return [fspath(source)]
    if not names:
        raise InputError(f"{path} names no FITS, HDF5, npy or npz file", path)
    if len(names) > MAX_FILES:
        raise InputError(f"{len(names):,} files are past the limit of {MAX_FILES:,}")
    names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    for name in names:
        note_input(name)
    return [f"{name}[{selector}]" if selector else name for name in names]


def read_array(source: Name, limit: int = 2**31) -> Stored:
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
    note_input(path)
    try:
        stored = _READERS[kind](path, wanted, limit)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"cannot read {path} as {kind}: {error}", path) from error
    if stored.data.dtype.kind not in "biuf":
        raise InputError(f"{path} holds {stored.data.dtype} values, not real numbers", path)
    return stored


def _choose(path: Path, names: Sequence[str], wanted: str | None) -> int:
    """The position of the wanted array, or of the one that is plainly the data."""
    if not names:
        raise InputError(f"{path} holds no image or array. A table of b_ℓ is '{path}[ell]'", path)
    if wanted is not None:
        folded, plain = [name.casefold() for name in names], re.sub(r"\s*,\s*", ",", wanted)
        for spelling in (plain, f"{plain},1", plain.removesuffix(",1")):
            if spelling.casefold() in folded:
                return folded.index(spelling.casefold())
        raise unknown_name(f"array in {path},", wanted, names)
    science = [i for i, name in enumerate(names) if _SCIENCE_PLANE.fullmatch(_stem(name))]
    others = [i for i, name in enumerate(names) if role_of(_stem(name)) is None]
    for candidates in (range(len(names)), science, others):
        if len(candidates) == 1:
            return candidates[0]
    listed = "; ".join(names[:_LISTED]) + "; ..." * (len(names) > _LISTED)
    example = names[(science or others or [0])[0]]
    raise InputError(f"{path} holds several arrays ({listed}). Name one: '{path}[{example}]'")


def _stem(name: str) -> str:
    """A member's name without its HDF5 group or its FITS version."""
    return name.rpartition("/")[2].partition(",")[0]


def _beside(names: Sequence[str], shapes: Sequence[Any], chosen: int) -> dict[Role, str]:
    """The planes that belong to the chosen one, and to no other map in the file."""

    def family(index: int) -> tuple[str, str]:
        return names[index].rpartition("/")[0], names[index].partition(",")[2]

    def words(index: int) -> set[str]:
        return set(re.findall(r"[a-z]+|\d+", _stem(names[index]).lower()))

    alike = [i for i, shape in enumerate(shapes) if shape in (shapes[chosen], shapes[chosen][-2:])]
    roles = {i: role_of(_stem(names[i])) for i in alike if family(i) == family(chosen)}
    science = _SCIENCE_PLANE.fullmatch(_stem(names[chosen]))
    alone = science or list(roles.values()).count(None) == 1
    found: dict[Role, str] = {}
    # Of VAR and VAR_POISSON, or of ERR and ERR_FLAT, the shorter name is the whole.
    for index in sorted(roles, key=lambda index: len(names[index])):
        role = roles[index]
        if role and roles[chosen] is None and (alone or words(chosen) <= words(index)):
            found.setdefault(role, names[index])
    return found


def _read_fits(path: Path, wanted: str | None, limit: int, unzipped: Any = None) -> Stored:
    from astropy.io import fits
    from astropy.utils.exceptions import AstropyWarning

    # astropy passes over BLANK in an image that it reads as unsigned integers.
    with (
        warnings.catch_warnings(action="ignore", category=AstropyWarning),
        fits.open(unzipped or path, uint=False) as hdus,
    ):
        numbers = [i for i, hdu in enumerate(hdus) if hdu.is_image and hdu.shape]
        if not numbers and any(_cards(hdu).get("PIXTYPE") == "HEALPIX" for hdu in hdus):
            raise InputError(
                f"{path} is a HEALPix table, and not a flat map. Project the patch that you want "
                "onto a flat grid first, as reproject.reproject_from_healpix does"
            )
        names = _hdu_names(hdus, numbers)
        by_number = wanted is not None and wanted.isdigit()
        chosen = _choose(path, list(map(str, numbers)) if by_number else names, wanted)
        hdu = hdus[numbers[chosen]]
        stored = Stored(
            None,
            _with_inherited(_cards(hdu), hdus[0]),
            names[chosen] if len(names) > 1 else "",
            _beside(names, [hdus[number].shape for number in numbers], chosen),
            next((x.copy() for x in hdus if x.name == "BEAMS" and not x.is_image), None),
        )
        header, unzip = stored.header, None if unzipped else _UNZIP.get(path.suffix.lower())
        scaled = (header.get("BSCALE", 1), header.get("BZERO", 0)) != (1, 0) or "BLANK" in header
        packed = unzip or scaled or isinstance(hdu, fits.CompImageHDU)
        if not (packed and _is_large(path, hdu.shape, limit)):
            return replace(stored, data=hdu.data)
        if unzip is None:
            return replace(stored, data=_unpack(hdu.section))
        with unzip(path) as source, _copied(source) as plain:
            return _read_fits(path, wanted, limit, plain)


def _hdu_names(hdus: Any, numbers: Sequence[int]) -> list[str]:
    """`NAME`, or `NAME,VERSION` where names repeat, or the number where that is not unique."""
    names = [hdus[number].name or str(number) for number in numbers]
    if len(set(names)) < len(names):
        names = [f"{name},{hdus[n].ver}" for name, n in zip(names, numbers, strict=True)]
    first = dict(zip(names[::-1], numbers[::-1], strict=True))
    twins = len(first) < len(names)
    return [
        f"{name} (HDU {number})" if twins and first[name] != number else name
        for name, number in zip(names, numbers, strict=True)
    ]


def _cards(hdu: Any) -> dict[str, Any]:
    """A malformed card becomes text, so that it is an error only to whoever needs its number."""
    from astropy.io import fits

    header: dict[str, Any] = {}
    for card in hdu.header.cards:
        try:
            value = card.value
        except fits.VerifyError:
            value = "(malformed)"
        if card.keyword == "HISTORY":
            header.setdefault("HISTORY", []).append(value)
        elif not isinstance(value, fits.card.Undefined):
            header.setdefault(card.keyword.upper(), value)
    return header


def _with_inherited(header: dict[str, Any], primary: Any) -> dict[str, Any]:
    """An extension takes the primary header's keywords only if it says INHERIT = T."""
    if header.get("INHERIT") is not True:
        return header
    own_steps = any(map(_STEPS.fullmatch, header))
    return {
        key: value
        for key, value in _cards(primary).items()
        if not (_NOT_INHERITED.fullmatch(key) or (own_steps and _STEPS.fullmatch(key)))
    } | header


def _unpack(section: Any) -> np.ndarray:
    """A FITS image, decoded into a nameless file one slab at a time."""
    axis = next(axis for axis, length in enumerate(section.shape) if length > 1)
    rows = max(1, _SLAB // math.prod(section.shape[axis + 1 :]))
    with TemporaryFile() as file:
        for start in range(0, section.shape[axis], rows):
            slab = section[(*[0] * axis, slice(start, start + rows))]
            file.write(slab.tobytes())
        file.flush()
        return np.memmap(file, slab.dtype, "r", shape=section.shape)


@contextmanager
def _copied(source: IO[bytes] | BufferedIOBase) -> Iterator[IO[bytes]]:
    """A nameless copy. The system deletes it when its last memory map goes, on Windows too."""
    with TemporaryFile() as file:
        shutil.copyfileobj(source, file)
        file.seek(0)
        with os.fdopen(os.dup(file.fileno()), "rb") as copy:
            yield copy


class _Decoded:
    """Slices like an HDF5 dataset, with its scale and its fill value applied."""

    def __init__(self, path: Path, dataset: Any, attributes: Mapping[str, Any]) -> None:
        self._path, self._dataset = path, dataset
        self._scale = float(attributes.get("SCALE_FACTOR", attributes.get("BSCALE", 1)))
        self._offset = float(attributes.get("ADD_OFFSET", attributes.get("BZERO", 0)))
        fills = ("_FILLVALUE", "FILL_VALUE", "MISSING_VALUE", "BLANK")
        self._fills = [x for key in fills for x in np.ravel(attributes.get(key, [])).tolist()]
        self._plain = (self._scale, self._offset, self._fills) == (1, 0, [])
        self.shape, self.dtype = dataset.shape, dataset.dtype if self._plain else np.dtype(float)

    def __getitem__(self, key: Any) -> Any:
        try:
            stored = self._dataset[key]
        except OSError as error:
            raise InputError(
                f"cannot read {self._path}: {error}. Either it is damaged, or it was compressed "
                "with an HDF5 filter that is not installed: `h5repack -f GZIP=4` rewrites it"
            ) from error
        if self._plain:
            return stored
        gaps = np.logical_or.reduce([stored == fill for fill in self._fills])
        return np.where(gaps, np.nan, stored.astype(float) * self._scale + self._offset)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[...], dtype)


def _read_hdf5(path: Path, wanted: str | None, limit: int) -> Stored:
    import h5py

    def attributes(node: Any) -> dict[str, Any]:
        found = {}
        for key in node.attrs:
            value = node.attrs[key]
            value = np.asarray(value).item() if np.size(value) == 1 else value
            found[key.upper()] = value.decode(errors="replace") if type(value) is bytes else value
        return found

    # One chunk can span hundreds of maps, and without the cache each map would unpack it again.
    # The file stays open for as long as the dataset is referred to.
    file = h5py.File(path, rdcc_nbytes=2**29, rdcc_nslots=100_003)
    members: list[str] = []
    file.visit(members.append)
    names = [name for name in members if isinstance(file[name], h5py.Dataset) and file[name].shape]
    if wanted is None:  # Columns of labels often lie beside the maps.
        names = [name for name in names if file[name].ndim > 1] or names
    chosen = _choose(path, names, wanted and wanted.lstrip("/"))
    dataset = file[names[chosen]]
    own = attributes(dataset)
    return Stored(
        _Decoded(path, dataset, own),
        attributes(file) | attributes(dataset.parent) | own,
        names[chosen],
        _beside(names, [file[name].shape for name in names], chosen),
    )


def _read_npy(path: Path, wanted: str | None, limit: int) -> Stored:
    return Stored(np.lib.format.open_memmap(path, mode="r"))


def _read_npz(path: Path, wanted: str | None, limit: int) -> Stored:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        names, shapes = [member.removesuffix(".npy") for member in members], []
        for member in members:
            with archive.open(member) as file:
                shapes.append(_npy_layout(file)[0])
        chosen = _choose(path, names, wanted)
        with archive.open(members[chosen]) as file:
            if not _is_large(path, shapes[chosen], limit):
                data = np.lib.format.read_array(file)
            else:
                shape, fortran, dtype = _npy_layout(file)
                if dtype.hasobject:
                    raise ValueError("it holds Python objects")
                with _copied(file) as plain:
                    data = np.memmap(plain, dtype, "r", 0, shape, "F" if fortran else "C")
    return Stored(data, {}, names[chosen], _beside(names, shapes, chosen))


def _npy_layout(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy = np.lib.format
    first = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)


def _is_large(path: Path, shape: Sequence[int], limit: int) -> bool:
    """Whether a packed array is to be unpacked to disk. One past the limit is refused."""
    if math.prod(shape) > limit:
        raise InputError(
            f"{path} unpacks to shape {tuple(shape)}, past the limit of {limit:,} values"
        )
    return math.prod(shape) > MOST_IN_MEMORY


_DAMAGE = (OSError, KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)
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
