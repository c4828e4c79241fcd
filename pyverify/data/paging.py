"""Reading slices of a large mapped file without its pages piling up in this process's memory."""

import mmap
from typing import Any

import numpy as np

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
