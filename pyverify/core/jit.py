"""numba's compiler with this project's options, and with the function's type kept for mypy."""

from collections.abc import Callable
from typing import Any, cast

import numba

# Every fast-math liberty except `nnan` and `ninf`, which would delete tests for NaN.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a serial function that runs without the GIL, and cache the machine code.

    Threads come from `pyverify.core.threads` and not from numba's own pool, which resets
    torch's thread count and fails under two callers. The cache goes to the user's cache
    folder when the package is read-only. With no folder to write to, each run compiles anew.
    """
    options = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**options)(function))
