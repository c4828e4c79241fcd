"""Metropolis sweeps over the flux in each pixel.

The state is a whole number of flux steps in each pixel. `pull` is the gradient of the
log-likelihood, and `coupling` is minus its Hessian about one pixel. `pull` has a margin on both
sides of each row, so that an update never wraps along x: a read adds the margins back.
"""

import math

import numpy as np

from pyverify.core.jit import kernel
from pyverify.core.types import Floats, Integers
from pyverify.noise.kernels import pick

PAIR_REACH = 2
"""Flux moves between pixels up to this far apart."""


@kernel
def _pull_at(pull: Floats, y: int, x: int, nx: int, left: int) -> float:
    value = pull[y, x + left]
    if x + left + nx < pull.shape[1]:
        value += pull[y, x + left + nx]
    if x + left >= nx:
        value += pull[y, x + left - nx]
    return float(value)


@kernel
def _add_flux(pull: Floats, coupling: Floats, y: int, x: int, change: int) -> None:
    height, width = coupling.shape
    factor, row = np.float32(change), y - height // 2
    if row < 0:
        row += len(pull)
    # Unsigned indices spare numba its test for negative ones, so the inner loop vectorises.
    start = np.uint64(x)
    for a in range(height):
        for b in range(np.uint64(width)):
            pull[np.uint64(row), start + np.uint64(b)] -= (
                factor * coupling[np.uint64(a), np.uint64(b)]
            )
        row = row + 1 if row + 1 < len(pull) else 0


@kernel
def _accepts(rng: np.random.Generator, log_ratio: float) -> bool:
    return log_ratio >= 0 or (log_ratio > -30 and rng.random() < math.exp(log_ratio))


@kernel
def sweep(
    rng: np.random.Generator,
    flux: Integers,
    pull: Floats,
    coupling: Floats,
    near: Floats,
    log_prior: Floats,
    aliases: Floats,
    total: Floats,
    sweeps: int,
) -> None:
    """Run that many sweeps, and add the state after each to `total`.

    `near` is the coupling within `PAIR_REACH` pixels. Each pixel gets a fresh draw from the prior
    or a small step, and then, if there is flux to speak of, shares it anew with two neighbours.
    """
    (ny, nx), left = flux.shape, coupling.shape[1] // 2
    own, top = near[PAIR_REACH, PAIR_REACH], len(log_prior)
    spread = 1 / math.sqrt(own)
    for _ in range(sweeps):
        for y in range(ny):
            for x in range(nx):
                old = flux[y, x]
                for move in range(2):
                    if move == 0:
                        new, log_ratio = int(pick(aliases, rng.random())), 0.0
                    else:
                        # Only bright pixels step, and only to bright values, which is symmetric.
                        if old < 3 * spread:
                            break
                        new = old + round(4 * spread * (rng.random() - 0.5))
                        if new < 3 * spread or new >= top:
                            break
                        log_ratio = log_prior[new] - log_prior[old]
                    change = new - old
                    log_ratio += change * (_pull_at(pull, y, x, nx, left) - own * change / 2)
                    if change != 0 and _accepts(rng, log_ratio):
                        _add_flux(pull, coupling, y, x, change)
                        flux[y, x] = old = new

                for reach in range(1, PAIR_REACH + 1):
                    dy, dx = divmod(int(rng.random() * (2 * reach + 1) ** 2), 2 * reach + 1)
                    dy, dx = dy - reach, dx - reach
                    y2, x2 = (y + dy) % ny, (x + dx) % nx
                    old, other = flux[y, x], flux[y2, x2]
                    both = old + other
                    if both < spread or both >= top or (y2 == y and x2 == x):
                        continue
                    kind = rng.random()
                    if kind < 0.4:
                        new, log_ratio = other, 0.0
                    elif kind < 0.7:
                        new = int(rng.random() * (both + 1))
                        log_ratio = log_prior[new] - log_prior[old]
                        log_ratio += log_prior[both - new] - log_prior[other]
                    else:
                        new = int(pick(aliases, rng.random()))
                        if new > both:
                            continue
                        log_ratio = log_prior[both - new] - log_prior[other]
                    change = new - old
                    slope = _pull_at(pull, y, x, nx, left) - _pull_at(pull, y2, x2, nx, left)
                    curvature = own - near[PAIR_REACH + dy, PAIR_REACH + dx]
                    log_ratio += change * (slope - curvature * change)
                    if change != 0 and _accepts(rng, log_ratio):
                        _add_flux(pull, coupling, y, x, change)
                        _add_flux(pull, coupling, y2, x2, -change)
                        flux[y, x], flux[y2, x2] = new, both - new
        total += flux
