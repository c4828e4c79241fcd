"""A sampled image of a beam or a source, carried onto a map's modes without interpolation."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.types import Complexes, Floats


@dataclass(frozen=True, eq=False)
class Image:
    """Samples of a peaked function.

    Attributes:
        values: The samples, (ny, nx).
        step: Their spacing, in the map's pixels.
    """

    values: Floats
    step: float = 1.0

    def __post_init__(self) -> None:
        if self.values.ndim != 2:
            raise InputError(f"an image needs two axes, and this has shape {self.values.shape}")
        if not np.isfinite(self.values).all() or not self.values.any():
            raise InputError("the image must be finite, and not all zero")

    @property
    def extent(self) -> tuple[float, float]:
        """Its height and width in the map's pixels."""
        return self.values.shape[0] * self.step, self.values.shape[1] * self.step

    @property
    def fwhm(self) -> float:
        """The diameter of a disc with the area that lies above half the peak, in map pixels."""
        size = np.abs(self.values)
        return float(2 * self.step * np.sqrt((size >= size.max() / 2).sum() / np.pi))

    def transform(self, grid: Grid) -> Complexes:
        """∫ f(r) exp(−2πi k·r) d²r at the grid's frequencies, with r = 0 at the image's centre."""
        y, x = (
            (np.arange(n) - centre) * self.step
            for n, centre in zip(self.values.shape, self._centre(grid), strict=True)
        )
        along_y = np.exp(-2j * np.pi * np.outer(grid.ky[:, 0], y))
        along_x = np.exp(-2j * np.pi * np.outer(x, grid.kx[0]))
        sampled = np.maximum(np.abs(grid.ky), grid.kx) * self.step <= 0.5 + 1e-9
        return grid.hermitian(np.asarray(along_y @ self.values @ along_x * sampled * self.step**2))

    def _centre(self, grid: Grid) -> tuple[float, float]:
        """The peak's centroid, which is right for odd and even sizes. A whole map stays put."""
        if self.step == 1 and self.values.shape == grid.shape:
            return grid.centre
        size = np.abs(self.values)
        y, x = np.array(ndimage.center_of_mass(np.maximum(size - size.max() / 2, 0)))
        return y, x
