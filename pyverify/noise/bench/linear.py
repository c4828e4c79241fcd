"""The best linear filter on a cutout, w ∝ C⁻¹τ.

A Fourier filter treats the cutout as periodic and loses up to a quarter of the information. Any
network could win that back, and would be credited with a nonlinear gain.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage
from scipy.sparse.linalg import LinearOperator, cg

from pyverify.core.grid import Grid
from pyverify.core.threads import thread_map
from pyverify.core.types import Booleans, Floats
from pyverify.noise.bench.base import keep_modes

_ITERATIONS = 150


@dataclass(frozen=True, eq=False)
class Covariance:
    """Stationary noise on a torus, seen through a window of that `shape`.

    Attributes:
        kept: The modes of the window that remain, or None for all.
    """

    torus: Grid
    spectrum: Floats
    shape: tuple[int, ...]
    kept: Booleans | None = None

    def convolve(self, image: Floats, transfer: Floats) -> Floats:
        """The window's part of an operator that is diagonal on the torus."""
        modes = fft.rfft2(image, self.torus.shape) * transfer
        result = fft.irfft2(modes, self.torus.shape)[: self.shape[0], : self.shape[1]]
        return result if self.kept is None else keep_modes(result, self.kept)

    def solve(self, image: Floats, iterations: int = _ITERATIONS) -> tuple[Floats, bool]:
        """C⁻¹·image by conjugate gradients, and whether they converged."""
        positive = self.spectrum > 0
        inverse = 1 / np.where(positive, self.spectrum, np.median(self.spectrum[positive]))

        def operator(transfer: Floats) -> LinearOperator:
            return LinearOperator(
                (image.size, image.size),
                matvec=lambda x: self.convolve(x.reshape(image.shape), transfer).ravel(),
                dtype=float,
            )

        solution, failed = cg(
            operator(self.spectrum),
            image.ravel(),
            rtol=1e-6,
            maxiter=iterations,
            M=operator(inverse),
        )
        return solution.reshape(image.shape), not failed


def resampled(values: Floats, shape: tuple[int, int], new_shape: tuple[int, int]) -> Floats:
    """A positive function of the modes of one grid, at those of another."""
    new = Grid(new_shape)
    places = [new.ky * shape[0], np.minimum(new.kx * shape[1], values.shape[1] - 1)]
    logarithms = np.log(np.maximum(values, 1e-300))
    return np.asarray(
        np.exp(ndimage.map_coordinates(logarithms, places, order=1, mode="grid-wrap"))
    )


def candidate_filters(covariance: Covariance, source: Floats, depth: Floats, count: int) -> Floats:
    """The filter of an estimated covariance, then up to `count` corrections that ignore the source.

    Each correction is C⁻¹·δC·w, the change that one kind of error δC in the estimate would call
    for. `depth` is each pixel's relative variance.
    """
    first = covariance.solve(source)[0]
    first /= np.sum(first * source)
    torus, side = covariance.torus, min(source.shape)
    edges = [0, *np.geomspace(0.7 / side, 0.25, 8), 1]
    rings = [(low <= torus.k) & (torus.k < high) for low, high in itertools.pairwise(edges)]
    stripes = [torus.kx < 1 / side, np.abs(torus.ky) < 1 / side]
    sectors = [torus.kx > np.abs(torus.ky), torus.ky > 0]
    errors = [
        covariance.convolve(first, covariance.spectrum * part) for part in rings + stripes + sectors
    ]
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in source.shape), indexing="ij")
    errors[2:2] = [
        np.ones(source.shape),
        depth * covariance.convolve(first, covariance.spectrum),
        depth * first,
    ]
    errors += [x**2, y**2]

    def correction(error: Floats) -> Floats:
        seen = error if covariance.kept is None else keep_modes(error, covariance.kept)
        if np.abs(seen).max() <= 1e-9 * np.abs(error).max():
            return np.zeros(source.shape)
        change = covariance.solve(seen / np.abs(seen).max())[0]
        blind = change - np.sum(change * source) * first
        size = np.linalg.norm(blind)
        return np.asarray(blind / size if size > 1e-6 * np.linalg.norm(change) else 0 * blind)

    return np.array([first, *thread_map(correction, errors[:count])])


def best_combination(outputs: Floats) -> tuple[Floats, float]:
    """The sum of candidates with the least variance on these maps, (maps, candidates).

    Returns its coefficients, of which the first is 1, and its standard deviation, allowing for
    the degrees of freedom that the fit used.
    """
    centred = outputs - outputs.mean(axis=0)
    fit, _, rank, _ = np.linalg.lstsq(centred[:, 1:], -centred[:, 0], rcond=1e-8)
    coefficients = np.r_[1, fit]
    return coefficients, float(
        np.sqrt(np.sum((centred @ coefficients) ** 2) / (len(outputs) - 1 - rank))
    )
