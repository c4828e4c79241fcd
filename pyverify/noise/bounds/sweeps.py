"""Metropolis sweeps over the flux in each pixel.

The state is a whole number of flux steps in each pixel. The *pull* is the gradient of the
log-likelihood, and the *coupling* is minus its Hessian about one pixel. The moves on one row read
the pull only within `PAIR_REACH` rows of it, so only that *window* is kept up to date, and the pull
of each row is computed afresh as it enters. The window is stored column by column, with a margin
at both ends, so an update is one contiguous run that never wraps: a read adds the margins back.
"""

import math

import numpy as np

from pyverify.core.jit import kernel
from pyverify.core.types import Floats, Integers
from pyverify.noise.kernels import pick

PAIR_REACH = 2
"""Flux moves between pixels up to this far apart."""

ROWS = 2 * PAIR_REACH + 1
"""How many rows the window has."""

LANES = 8
"""The room that one column of the window takes, which is a whole vector register."""


@kernel
def _pull_at(window: Floats, lane: int, x: int, nx: int, left: int) -> float:
    value = window[(x + left) * LANES + lane]
    if (x + left + nx) * LANES < len(window):
        value += window[(x + left + nx) * LANES + lane]
    if x + left >= nx:
        value += window[(x + left - nx) * LANES + lane]
    return float(value)


@kernel
def _add_flux(window: Floats, coupling: Floats, lane: int, x: int, change: int) -> None:
    # Unsigned indices spare numba its test for negative ones, so the loop vectorises.
    factor, start, row = np.float32(change), np.uint64(x * LANES), np.uint64(lane)
    for b in range(np.uint64(coupling.shape[1])):
        window[start + np.uint64(b)] -= factor * coupling[row, np.uint64(b)]


@kernel
def _advance(
    window: Floats, pull: Floats, moved: Floats, down: Floats, across: Floats, y: int
) -> None:
    """Drop the window's first row and add row y, whose pull was `pull` before `moved` was added."""
    (ny, nx), height, width = pull.shape, down.shape[1], across.shape[1]
    left, fresh, line = width // 2, pull[y].copy(), np.empty(nx + width, np.float32)
    for rank in range(len(down)):
        line[:] = 0
        inner = line[left : left + nx]
        for a in range(height):
            row, factor = moved[(y + height // 2 - a) % ny], down[rank, a]
            for x in range(nx):
                inner[x] += factor * row[x]
        for x in range(left):
            line[x] = line[x + nx]
        for x in range(left + nx, nx + width):
            line[x] = line[x - nx]
        for b in range(width):
            shifted, factor = line[2 * left - b :], across[rank, b]
            for x in range(nx):
                fresh[x] -= factor * shifted[x]
    for place in range(len(window) - 1):
        window[place] = window[place + 1]
    window[ROWS - 1 :: LANES] = 0
    margin = (len(window) // LANES - nx + 1) // 2
    for x in range(nx):
        window[(x + margin) * LANES + ROWS - 1] = fresh[x]


@kernel
def _tilt(tilts: Floats, place: float, new: int, old: int) -> float:
    """What the local density of sources adds to the log prior of `new` over `old`."""
    row = int(place)
    below, above = tilts[row, new] - tilts[row, old], tilts[row + 1, new] - tilts[row + 1, old]
    return float(below + (place - row) * (above - below))


@kernel
def _accepts(rng: np.random.Generator, log_ratio: float) -> bool:
    return log_ratio >= -rng.standard_exponential()


@kernel
def sweep(
    rng: np.random.Generator,
    flux: Integers,
    pull: Floats,
    couplings: tuple[Floats, Floats, Floats, Floats],
    prior: tuple[Floats, Floats, Floats, Floats],
    total: Floats,
    sweeps: int,
) -> None:
    """Run that many sweeps, and add the state after each to `total`.

    Each pixel gets a fresh draw from the prior or a small step, and then, if there is flux to speak
    of, shares it anew with two neighbours.

    Args:
        pull: At the first state.
        couplings: The coupling within `PAIR_REACH` pixels; that from each row of the window to all
            of it; and the factors along y and along x whose outer products add up to the whole.
        prior: Its logarithm; its alias table; and for clustered sources, a table of what each
            density adds to that logarithm, and each pixel's place among the table's rows.
    """
    (near, coupling, down, across), (log_prior, aliases, tilts, places) = couplings, prior
    (ny, nx), width, clustered = flux.shape, coupling.shape[1] // LANES, len(tilts) > 0
    own, top, left = near[PAIR_REACH, PAIR_REACH], len(log_prior), width // 2
    spread = 1 / math.sqrt(own)
    window, moved = np.zeros((nx + width - 1) * LANES, np.float32), np.zeros((ny, nx), np.float32)
    for y in range(-PAIR_REACH, PAIR_REACH):
        _advance(window, pull, moved, down, across, y % ny)
    for _ in range(sweeps):
        for y in range(ny):
            _advance(window, pull, moved, down, across, (y + PAIR_REACH) % ny)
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
                    slope = _pull_at(window, PAIR_REACH, x, nx, left)
                    log_ratio += change * (slope - own * change / 2)
                    if clustered:
                        log_ratio += _tilt(tilts, places[y, x], new, old)
                    if change != 0 and _accepts(rng, log_ratio):
                        _add_flux(window, coupling, PAIR_REACH, x, change)
                        moved[y, x] += change
                        flux[y, x] = old = new

                for reach in range(1, PAIR_REACH + 1):
                    # The digits that one choice leaves of a uniform number are uniform too.
                    kind = rng.random() * (2 * reach + 1)
                    dy, kind = int(kind) - reach, (kind - int(kind)) * (2 * reach + 1)
                    dx, kind = int(kind) - reach, kind - int(kind)
                    y2, x2 = y + dy, x + dx
                    if not (0 <= y2 < ny and 0 <= x2 < nx):
                        y2, x2 = y2 % ny, x2 % nx
                    old, other = flux[y, x], flux[y2, x2]
                    both = old + other
                    if both < spread or both >= top or (y2 == y and x2 == x):
                        continue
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
                    change, lane = new - old, PAIR_REACH + dy
                    slope = _pull_at(window, PAIR_REACH, x, nx, left)
                    slope -= _pull_at(window, lane, x2, nx, left)
                    curvature = own - near[lane, PAIR_REACH + dx]
                    log_ratio += change * (slope - curvature * change)
                    if clustered:
                        log_ratio += _tilt(tilts, places[y, x], new, old)
                        log_ratio += _tilt(tilts, places[y2, x2], both - new, other)
                    if change != 0 and _accepts(rng, log_ratio):
                        _add_flux(window, coupling, PAIR_REACH, x, change)
                        _add_flux(window, coupling, lane, x2, -change)
                        moved[y, x] += change
                        moved[y2, x2] -= change
                        flux[y, x], flux[y2, x2] = new, both - new
        total += flux
