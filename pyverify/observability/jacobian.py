"""A differentiable torch model as a linear instrument: its Jacobian at one state."""

from collections.abc import Callable
from typing import Any

import torch

from pyverify.core.errors import InputError
from pyverify.core.seeds import stream
from pyverify.core.types import Floats
from pyverify.observability.inputs import check_size


def jacobian(forward: Callable[[Any], Any], state: Any) -> Floats:
    """∂forward/∂state as (measurement, coefficient), with both flattened row by row."""
    with torch.enable_grad():
        point = _as_input(forward, state).detach().clone().requires_grad_()
        output = forward(point)
        if not isinstance(output, torch.Tensor) or not output.is_floating_point():
            raise InputError("the model must return one tensor of real measurements")
        if not output.requires_grad:
            raise InputError("the model's output has no gradient: it is not differentiable")
        check_size((output.numel(), point.numel()))
        matrix = _by_columns(output, point)
        if matrix is None:
            matrix = _by_rows(output, point)
    return matrix.cpu().double().numpy()


def _as_input(forward: Callable[[Any], Any], state: Any) -> torch.Tensor:
    point = torch.as_tensor(state)
    parameter = next(forward.parameters(), None) if isinstance(forward, torch.nn.Module) else None
    if parameter is not None and not isinstance(state, torch.Tensor):
        return point.to(parameter.real)
    return point if point.is_floating_point() else point.to(torch.get_default_dtype())


def _by_rows(output: torch.Tensor, point: torch.Tensor) -> torch.Tensor:
    """A backward pass for each output."""
    rows = (
        torch.autograd.grad(entry, point, retain_graph=True, materialize_grads=True)[0]
        for entry in output.ravel()
    )
    return torch.stack([row.detach().ravel() for row in rows])


def _by_columns(output: torch.Tensor, point: torch.Tensor) -> torch.Tensor | None:
    """A pass for each coefficient, as Jᵀ is the Jacobian of p ↦ Jᵀp. Sensors are far more.

    None where the backward pass is not itself differentiable. That can go unannounced, so the
    result is checked on a random p.
    """
    draws = stream(0, "jacobian").standard_normal(tuple(output.shape))
    probe = torch.as_tensor(draws).to(output).requires_grad_()
    try:
        (pulled,) = torch.autograd.grad(output, point, probe, create_graph=True)
        matrix = _by_rows(pulled, probe).T
    except RuntimeError:
        return None
    mismatch = (probe.detach().ravel() @ matrix - pulled.detach().ravel()).abs()
    allowed = 1000 * torch.finfo(matrix.dtype).eps * matrix.abs().amax(dim=0)
    return matrix if (mismatch <= allowed).all() else None
