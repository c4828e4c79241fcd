"""The instrument's beam, as a transfer function B(k) with B(0) = 1, and sampled images."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import ConfigDict, Field
from scipy import ndimage

from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.radial import Radial
from pyverify.core.record import Parameters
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


FWHM_PER_SIGMA = 2.355
BAND_EDGE = 1e-8
"""Noise without a floor keeps the modes whose B² is over this."""


class GaussianBeam(Parameters):
    """B = exp(−2π²σ²k²). A width of 0 is no beam.

    Attributes:
        fwhm: The full width at half maximum along the major axis, in pixels.
        minor: The same along the minor axis, for an elliptical beam.
        angle: Of the major axis, in degrees from +y towards −x.
    """

    kind: Literal["gaussian"] = "gaussian"
    fwhm: float = Field(ge=0)
    minor: float | None = Field(None, ge=0)
    angle: float = 0.0

    def transfer(self, grid: Grid) -> Complexes:
        """B at each mode."""
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        along = self.fwhm * (grid.ky * cos - grid.kx * sin)
        across = (self.fwhm if self.minor is None else self.minor) * (grid.ky * sin + grid.kx * cos)
        return grid.hermitian(np.exp(-2 * np.pi**2 * (along**2 + across**2) / FWHM_PER_SIGMA**2))


class ImageBeam(Parameters):
    """A measured beam: an image, or a round profile. Records hold its name, and not its samples."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    kind: Literal["image"] = "image"
    name: str
    image: Image | Radial = Field(exclude=True)

    @property
    def fwhm(self) -> float:
        """The full width at half maximum, in the map's pixels."""
        return self.image.fwhm

    def transfer(self, grid: Grid) -> Complexes:
        """B at each mode."""
        modes = self.image.transform(grid)
        if modes[0, 0].real <= 0:
            raise InputError(f"the beam {self.name} does not have a positive sum", self.name)
        return np.asarray(modes / modes[0, 0])


Beam = GaussianBeam | ImageBeam
NO_BEAM = GaussianBeam(fwhm=0)
