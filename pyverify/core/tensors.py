"""torch with this project's conventions, and a descent that ignores the number of threads.

Importing this loads torch, which takes a second.
"""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.threads import serial_blas, thread_map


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
def full_precision() -> Iterator[None]:
    """Keep every bit of single precision, whatever the user has set.

    TF32 and bfloat16 round too coarsely for the differences that measure a slope.
    """
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    settings = (backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn)
    before = [setting.fp32_precision for setting in settings]
    for setting in settings:
        setting.fp32_precision = "ieee"
    try:
        yield
    finally:
        for setting, precision in zip(settings, before, strict=True):
            setting.fp32_precision = precision


@contextmanager
def reproducible() -> Iterator[None]:
    """Make each torch operation serial. Threads then share out whole batches, in a fixed way."""
    cudnn = torch.backends.cudnn
    threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
    choices = cudnn.deterministic, cudnn.benchmark
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float32)
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        with serial_blas(), full_precision():
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(dtype)
        cudnn.deterministic, cudnn.benchmark = choices


SHARDS = 2
_CHECKPOINTS = 10
_adam = partial(
    adam, fused=True, amsgrad=False, beta1=0.9, beta2=0.98, weight_decay=0, eps=1e-8, maximize=False
)


def initialise(module: nn.Module, seed: int) -> None:
    """Give every layer its usual random weights, without touching torch's global generator."""
    rng = stream(seed, "weights")
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            bound = layer.weight[0].numel() ** -0.5
            for weights in layer.parameters():
                weights.data.copy_(torch.as_tensor(rng.uniform(-bound, bound, weights.shape)))


def descend(
    module: nn.Module,
    loss: Callable[[int], Tensor],
    validation_loss: Callable[[], float],
    *,
    steps: int,
    rate: float,
    label: str,
) -> None:
    """Minimise `loss(batch number)` by Adam, and keep the checkpoint that validates best.

    Each step sums the gradients of `SHARDS` batches, in order, from whichever threads there are.
    """
    parameters = list(module.parameters())
    # The state of Adam is kept here, as torch's optimiser classes take a second to import.
    means, squares = ([torch.zeros_like(x) for x in parameters] for _ in range(2))
    counts = [x.new_zeros(()) for x in parameters]
    best_loss, best = math.inf, copy.deepcopy(module.state_dict())
    for step in track(range(steps), label, steps):
        batches = range(SHARDS * step, SHARDS * (step + 1))
        shards = thread_map(partial(_clipped_gradient, loss, parameters), batches)
        # Fused Adam reads raw memory, so the gradient must have the weights' layout.
        gradients = [
            torch.empty_like(weights).copy_(sum(parts[1:], parts[0]))
            for weights, parts in zip(parameters, zip(*shards, strict=True), strict=True)
        ]
        done = step / steps
        with torch.no_grad():
            _adam(
                [*parameters],
                gradients,
                means,
                squares,
                [],
                counts,
                lr=rate * min(20 * done + 0.02, 1) * (1 - done),
            )
        if (steps - 1 - step) % max(10, steps // _CHECKPOINTS) == 0:
            with torch.no_grad():
                held_out = validation_loss()
            if held_out < best_loss:
                best_loss, best = held_out, copy.deepcopy(module.state_dict())
    module.load_state_dict(best)


def _clipped_gradient(
    loss: Callable[[int], Tensor], parameters: list[nn.Parameter], batch: int
) -> list[Tensor]:
    with torch.enable_grad():
        gradient = torch.autograd.grad(loss(batch), parameters)
    norm = float(nn.utils.get_total_norm(gradient))
    if not math.isfinite(norm):
        return [torch.zeros_like(part) for part in gradient]
    return [part / norm for part in gradient] if norm > 1 else list(gradient)
