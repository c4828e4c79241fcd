"""A user's torch module as a function of NumPy maps."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import nn

from pyverify.core.tensors import choose_device
from pyverify.core.types import Floats


@contextmanager
def evaluating(module: nn.Module, device: str | None) -> Iterator[Callable[[Floats], Any]]:
    """Run it in eval mode, without gradients, in its own precision, and on its own device.

    It gets (n, ny, nx), or (n, 1, ny, nx) if it cannot take that. A named device gets a copy.
    """
    if device is not None:
        module = copy.deepcopy(module).to(choose_device(device))
    tensors = (x for x in chain(module.parameters(), module.buffers()) if x.is_floating_point())
    like = next(tensors, torch.zeros((), dtype=torch.float64))
    modes = [(part, part.training) for part in module.modules()]
    needs_channel = False

    def function(maps: Floats) -> Any:
        nonlocal needs_channel
        with torch.no_grad():
            batch = torch.as_tensor(maps).to(like)
            if needs_channel:
                return module(batch[:, None])
            try:
                return module(batch)
            except (RuntimeError, ValueError, IndexError) as error:
                try:
                    answer = module(batch[:, None])
                except (RuntimeError, ValueError, IndexError) as second:
                    raise RuntimeError(f"{error}; and with a channel axis: {second}") from second
                needs_channel = True
                return answer

    module.eval()
    try:
        yield function
    finally:
        for part, training in modes:
            part.training = training
