"""The best linear filter on a cutout, w ∝ C⁻¹τ.

A Fourier filter treats the cutout as periodic and loses up to a quarter of the information. Any
network could win that back, and would be credited with a nonlinear gain.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.multifilter import Matrices, mix, whitener
from pyverify.core.threads import thread_map
from pyverify.core.types import Booleans, Complexes, Floats

_EXACT = (1e-6, 3000)
_ESTIMATED = (1e-4, 150)
_ROUGH = (1e-2, 25)
"""The relative residual at which conjugate gradients stop, and their most iterations."""


@dataclass(frozen=True, eq=False)
class Window:
    """Stationary noise on a torus, of which the central pixels of that `shape` are shown.

    Attributes:
        covariance: Between the bands at each mode of the torus, (band, band, ky, kx).
        kept: The modes (band, ky, kx) of the window itself that are shown, or None for all.
    """

    torus: Grid
    covariance: Matrices
    shape: tuple[int, int]
    kept: Booleans | None = None

    @cached_property
    def grid(self) -> Grid:
        """The window's own pixels and modes."""
        return Grid(self.shape)

    @property
    def periodic(self) -> bool:
        """Whether the window is the whole torus, so that it has no edges."""
        return self.shape == self.torus.shape

    @cached_property
    def spectra(self) -> Floats:
        """Each band's own spectrum on the torus."""
        return np.asarray(np.einsum("bbyx->byx", self.covariance).real)

    @cached_property
    def present(self) -> Booleans:
        """The modes of the torus at which each band has noise."""
        return self.spectra > 0

    def cut(self, maps: Floats) -> Floats:
        """The window's part of maps on the torus."""
        top, left = np.subtract(self.torus.centre, self.grid.centre)
        return maps[..., top : top + self.shape[0], left : left + self.shape[1]]

    def keep(self, maps: Floats) -> Floats:
        """Maps (..., band, y, x) of the window without the modes that are not shown."""
        if self.kept is None or self.kept.all():
            return maps
        return self.grid.inverse(self.grid.forward(maps) * self.kept)

    def show(self, modes: Complexes) -> Floats:
        """A source at pixel (0, 0) of the torus, as it is shown at the window's centre."""
        centred = np.roll(self.torus.inverse(modes), self.torus.centre, axis=(-2, -1))
        return self.keep(self.cut(centred))

    def convolve(self, image: Floats, matrices: Matrices) -> Floats:
        """The window's part of an operator that has a matrix for each mode of the torus."""
        padded = np.zeros((len(image), *self.torus.shape))
        self.cut(padded)[:] = image
        return self.keep(self.cut(self.torus.inverse(mix(matrices, self.torus.forward(padded)))))

    def solve(self, image: Floats, accuracy: tuple[float, int]) -> tuple[Floats, bool]:
        """C⁻¹·image by conjugate gradients, and whether they converged."""
        from scipy.sparse.linalg import LinearOperator, cg

        if self.periodic:
            return self.convolve(image, self._precision), True
        # Each band is measured in its own rms, so that the residual ignores their units.
        rms = np.sqrt(self.spectra.mean(axis=(1, 2), keepdims=True))

        def operator(matrices: Matrices, scale: Floats) -> LinearOperator:
            def apply(x: Floats) -> Floats:
                return (self.convolve(x.reshape(image.shape) * scale, matrices) * scale).ravel()

            return LinearOperator((image.size, image.size), matvec=apply, dtype=float)

        solution, failed = cg(
            operator(self.covariance, 1 / rms),
            (image / rms).ravel(),
            rtol=accuracy[0],
            maxiter=accuracy[1],
            M=operator(self._precision, rms),
        )
        return solution.reshape(image.shape) / rms, not failed

    @cached_property
    def _precision(self) -> Matrices:
        """C⁻¹ on the torus. A mode without noise gets a typical value, to keep it positive."""
        root = whitener(self.covariance, self.present)
        precision: Matrices = np.einsum("cayx,cbyx->abyx", root.conj(), root)
        for band, (spectrum, present) in enumerate(zip(self.spectra, self.present, strict=True)):
            precision[band, band, ~present] = 1 / np.median(spectrum[present])
        return precision


def sky_planes(shape: tuple[int, ...]) -> Floats:
    """Orthonormal images (3 × band, band, y, x): a level and two gradients in each band."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape[1:]), indexing="ij")
    planes = [plane / np.linalg.norm(plane) for plane in (np.ones(shape[1:]), y, x)]
    return np.array([band[:, None, None] * plane for band in np.eye(shape[0]) for plane in planes])


def exact_filter(window: Window, images: Floats, name: str) -> tuple[Floats, float]:
    """The filter that answers 1 to the first image and 0 to the others, and its σ."""
    solved = [window.solve(image, _EXACT) for image in images]
    if not all(converged for _, converged in solved):
        raise InputError(
            f"the best linear filter on cutouts of {name} did not converge. Give the model a "
            "higher white floor, or leave out --cutout."
        )
    duals, variance = _duals(images, np.array([solution for solution, _ in solved]))
    return duals[0], variance**0.5


def cost_of_ignoring(window: Window, images: Floats, more: Floats) -> float:
    """The factor by which the filter's variance rises if it must also answer 0 to `more`."""
    both = np.concatenate([images, _shown(window, more)])
    solved = np.array([window.solve(image, _ROUGH)[0] for image in both])
    return _duals(both, solved)[1] / _duals(images, solved[: len(images)])[1]


def candidate_filters(window: Window, images: Floats, depth: Floats, count: int) -> Floats:
    """The filter of an estimated covariance, then up to `count` corrections to it.

    The filter answers 1 to the first of the `images` and 0 to the others, and the corrections
    answer 0 to all. Each is C⁻¹·δC·w, the change that one kind of error δC in the estimate would
    call for. `depth` is each pixel's relative variance.
    """
    images = _shown(window, images)
    solved = thread_map(lambda image: window.solve(image, _ESTIMATED)[0], images)
    duals = _duals(images, np.array(list(solved)))[0]
    first, torus, side = duals[0], window.torus, min(window.shape)
    edges = [0, *np.geomspace(0.7 / side, 0.25, 8), 1]
    rings = [(low <= torus.k) & (torus.k < high) for low, high in itertools.pairwise(edges)]
    stripes = [torus.kx < 1 / side, np.abs(torus.ky) < 1 / side]
    sectors = [torus.kx > np.abs(torus.ky), torus.ky > 0]
    variances = window.spectra.mean(axis=(1, 2), keepdims=True)
    errors = [window.convolve(first, window.covariance * x) for x in rings + stripes + sectors]
    level, y, x = sky_planes((1, *window.shape)) * np.sqrt(variances)
    spread = window.convolve(first, window.covariance)
    errors[2:2] = [level, depth * spread, depth * first * variances]
    errors += [x**2 / level, y**2 / level]
    if len(first) > 1:
        errors[2:2] = [band[:, None, None] * first * variances for band in np.eye(len(first))]

    def correction(error: Floats) -> Floats:
        seen = _shown(window, error[None])
        if not len(seen):
            return np.zeros(first.shape)
        change = window.solve(seen[0] / np.abs(seen).max(), _ROUGH)[0]
        blind = change - np.tensordot(np.tensordot(images, change, 3), duals, 1)
        size, whole = (np.sqrt(np.sum(part**2 * variances)) for part in (blind, change))
        return np.asarray(blind / size if size > 1e-6 * whole else 0 * blind)

    return np.array([first, *thread_map(correction, errors[:count])])


def best_combination(outputs: Floats) -> tuple[Floats, int]:
    """The sum of candidates with the least variance on these maps, (maps, candidates).

    Returns its coefficients, of which the first is 1, and the degrees of freedom that it used.
    """
    centred = outputs - outputs.mean(axis=0)
    fit, _, rank, _ = np.linalg.lstsq(centred[:, 1:], -centred[:, 0], rcond=1e-8)
    return np.r_[1, fit], int(rank)


def _shown(window: Window, images: Floats) -> Floats:
    """The images without the modes that are not shown, less those of which nothing is left."""
    seen = window.keep(images)
    left = np.abs(seen).max(axis=(1, 2, 3)) > 1e-9 * np.abs(images).max(axis=(1, 2, 3))
    return np.asarray(seen[left])


def _duals(images: Floats, solved: Floats) -> tuple[Floats, float]:
    """From C⁻¹·images: each image's filter that ignores the others, and the first's variance."""
    gram = np.tensordot(solved, images, ((1, 2, 3), (1, 2, 3)))
    scales = np.outer(*[np.abs(np.diag(gram)) ** -0.5] * 2)
    inverse = np.linalg.pinv(gram * scales, 1e-10) * scales
    return np.tensordot(inverse, solved, 1), float(inverse[0, 0])
