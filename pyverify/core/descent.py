"""Gradient descent whose result does not depend on the number of threads."""

import copy
import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.threads import thread_map

SHARDS = 2
_CHECKPOINTS = 10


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
    optimiser = torch.optim.Adam(parameters, rate, betas=(0.9, 0.98), fused=True)
    best_loss, best = math.inf, copy.deepcopy(module.state_dict())
    for step in track(range(steps), label, steps):
        batches = range(SHARDS * step, SHARDS * (step + 1))
        shards = thread_map(partial(_clipped_gradient, loss, parameters), batches)
        for weights, parts in zip(parameters, zip(*shards, strict=True), strict=True):
            # Fused Adam reads raw memory, so the gradient must have the weights' layout.
            weights.grad = torch.empty_like(weights).copy_(sum(parts[1:], parts[0]))
        done = step / steps
        optimiser.param_groups[0]["lr"] = rate * min(20 * done + 0.02, 1) * (1 - done)
        optimiser.step()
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
