"""torch with this project's conventions. Importing this loads it, which takes a second."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.threads import serial_blas


def as_tensor(values: Any, device: torch.device | None = None) -> Tensor:
    """An array in single precision."""
    dtype = np.complex64 if np.iscomplexobj(values) else np.float32
    return torch.as_tensor(np.require(values, dtype, "W"), device=device)


def to_modes(maps: Tensor) -> Tensor:
    """`Grid.forward` for tensors."""
    modes: Tensor = torch.fft.rfft2(maps, norm="ortho")
    return modes


def to_maps(modes: Tensor, grid: Grid) -> Tensor:
    """`Grid.inverse` for tensors."""
    maps: Tensor = torch.fft.irfft2(modes, s=grid.shape, norm="ortho")
    return maps


def choose_device(name: str | None) -> torch.device:
    """The named device, or CUDA where there is one."""
    if name is None or name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"the device {name!r} is not available: try cpu", name) from error


@contextmanager
def reproducible() -> Iterator[None]:
    """Make each torch operation serial. Threads then share out whole batches, in a fixed way."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with serial_blas(), torch.backends.cudnn.flags(True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_num_threads(threads)
