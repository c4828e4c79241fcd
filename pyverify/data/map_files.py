"""A stack of maps that is spread over many files, each with one map or several."""

import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from glob import glob
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from pyverify.core.errors import InputError
from pyverify.data.arrays import array_format, released, split_selector
from pyverify.data.dataset import ArrayPlanes
from pyverify.data.maps import MapFile, read_maps

Name = str | PathLike[str]

MAX_FILES = 10**6
_KEPT_OPEN = 4
_TURNED = 0.03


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
        return [fspath(source)]
    if not names:
        raise InputError(f"{path} names no FITS, HDF5, npy or npz file", path)
    names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    return [f"{name}[{selector}]" if selector else name for name in names]


def read_map_files(sources: Sequence[Name]) -> MapFile:
    """The maps in these files, folders or patterns, under the header of the first file."""
    names = [name for source in sources for name in files_named(source)]
    if len(names) > MAX_FILES:
        raise InputError(f"{len(names):,} files are past the limit of {MAX_FILES:,}")
    first = read_maps(names[0])
    if len(names) == 1:
        return replace(first, data=released(first.data))
    title = fspath(sources[0]) if len(sources) == 1 else f"{names[0]} and {len(names) - 1} more"
    return MapFile(title, FileStack(names, first), first.header)


class FileStack:
    """Slices like an array (n, ny, nx), one map at a time.

    Files of single maps are opened only when they are used, and must then agree with the first.
    """

    dtype = np.dtype(float)

    def __init__(self, names: Sequence[str], first: MapFile) -> None:
        self._names, self._first = names, first
        self._open, self._opening = lru_cache(_KEPT_OPEN)(self._checked), threading.Lock()
        if len(_lengths(first)) not in (2, 3):
            raise InputError(f"{first.name} has shape {first.data.shape}, so it holds no maps")
        self._single = len(_lengths(first)) == 2
        counts = [1 if self._single else _count(self._open(name)) for name in names]
        self._starts = np.r_[0, np.cumsum(counts)]
        self.shape = (int(self._starts[-1]), *_lengths(first)[-2:])

    def __getitem__(self, key: tuple[int, slice, slice]) -> Any:
        index, rows, columns = key
        number = int(np.searchsorted(self._starts, index, side="right")) - 1
        with self._opening:
            data = self._open(self._names[number]).data
        return ArrayPlanes(data).read(index - int(self._starts[number]), rows, columns)[0]

    def _checked(self, name: str) -> MapFile:
        file, first = read_maps(name), self._first
        lengths = _lengths(file)
        if lengths[-2:] != _lengths(first)[-2:] or len(lengths) > 3 - self._single:
            raise InputError(
                f"{name} has shape {file.data.shape}, but {first.name} has {first.data.shape}"
            )
        for key in ("BUNIT", "PERIODIC", "BMAJ", "BMIN"):
            if not _agree(own := file.header.get(key), theirs := first.header.get(key)):
                raise InputError(f"{name} has {key} = {own}, but {first.name} has {theirs}")
        if not _agree(file.pixel, first.pixel):
            raise InputError(f"{name} and {first.name} have pixels of different sizes")
        if abs(_elongation(file) - _elongation(first)) > _TURNED:
            raise InputError(f"{name} and {first.name} have beams at different angles (BPA)")
        return file


def _lengths(file: MapFile) -> list[int]:
    return [length for length in file.data.shape if length != 1]


def _count(file: MapFile) -> int:
    return _lengths(file)[0] if len(_lengths(file)) == 3 else 1


def _elongation(file: MapFile) -> complex:
    """The beam's ellipticity and direction, so that the angle of a round beam is of no account."""
    beam = file.beam(file.pixel)
    if beam is None or not beam.fwhm or beam.minor is None:
        return 0
    return complex((1 - beam.minor / beam.fwhm) * np.exp(2j * np.radians(beam.angle)))


def _agree(first: object, second: object) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return bool(np.isclose(first, second, rtol=0.01, atol=0))
    return first == second
