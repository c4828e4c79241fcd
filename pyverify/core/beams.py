"""The instrument's beam, as a transfer function B(k) with B(0) = 1, and sampled images."""

import hashlib
import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict, Field, model_validator
from scipy import ndimage

from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.lengths import UNCHANGED, Stretch
from pyverify.core.radial import Radial
from pyverify.core.record import Parameters
from pyverify.core.types import Complexes, Floats

_ALIGNED = 2e-3
"""An image that is turned by less than this many radians is taken as it is."""


@dataclass(frozen=True, eq=False)
class Image:
    """Samples of a peaked function.

    Attributes:
        values: The samples, (ny, nx).
        steps: Their spacing along y and along x, in the map's pixels.
    """

    values: Floats
    steps: tuple[float, float] = (1.0, 1.0)

    def __post_init__(self) -> None:
        if self.values.ndim != 2:
            raise InputError(f"an image needs two axes, and this has shape {self.values.shape}")
        if not np.isfinite(self.values).all() or not self.values.any():
            raise InputError("the image must be finite, and not all zero")

    @property
    def extent(self) -> tuple[float, float]:
        """Its height and width in the map's pixels."""
        return self.values.shape[0] * self.steps[0], self.values.shape[1] * self.steps[1]

    @property
    def fwhm(self) -> float:
        """The diameter of a disc with the area that lies above half the peak, in map pixels."""
        size = np.abs(self.values)
        return float(2 * np.sqrt((size >= size.max() / 2).sum() * math.prod(self.steps) / np.pi))

    def transform(self, grid: Grid) -> Complexes:
        """∫ f(r) exp(−2πi k·r) d²r at the grid's frequencies, with r = 0 at the image's centre."""
        y, x = (
            (np.arange(n) - centre) * step
            for n, centre, step in zip(
                self.values.shape, self._centre(grid), self.steps, strict=True
            )
        )
        along_y = np.exp(-2j * np.pi * np.outer(grid.ky[:, 0], y))
        along_x = np.exp(-2j * np.pi * np.outer(x, grid.kx[0]))
        sampled = np.maximum(np.abs(grid.ky) * self.steps[0], grid.kx * self.steps[1]) <= 0.5 + 1e-9
        area = math.prod(self.steps)
        return grid.hermitian(np.asarray(along_y @ self.values @ along_x * sampled * area))

    def through(self, stretch: Stretch) -> Image:
        """The same function on other pixels. It is interpolated only if it must be turned."""
        matrix, values = stretch.matrix[::-1, ::-1] * self.steps, self.values  # Acts on (y, x).
        negligible = np.abs(matrix) < _ALIGNED * np.abs(matrix).max()
        if negligible.diagonal().all():
            matrix, values, negligible = matrix[:, ::-1], values.T, negligible[:, ::-1]
        if negligible[0, 1] and negligible[1, 0]:
            down, across = matrix.diagonal().tolist()
            flipped = values[:: 1 if down > 0 else -1, :: 1 if across > 0 else -1]
            return Image(flipped, (abs(down), abs(across)))
        step = float(np.linalg.norm(matrix, -2)) / (2 if max(values.shape) <= 256 else 1)
        shape = np.ceil(np.abs(matrix) @ values.shape / step).astype(int)
        back = np.linalg.inv(matrix) * step
        offset = (np.array(values.shape) - 1) / 2 - back @ (shape - 1) / 2
        turned = ndimage.affine_transform(
            values, back, offset, tuple(shape), order=5, mode="grid-constant"
        )
        return Image(turned, (step, step))

    def _centre(self, grid: Grid) -> tuple[float, float]:
        """The peak's centroid, which is right for odd and even sizes. A whole map stays put."""
        if np.allclose(self.steps, 1) and self.values.shape == grid.shape:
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

    @property
    def form(self) -> Floats:
        """The matrix on (x, y) whose eigenvalues are the squares of the two widths."""
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        across = self.fwhm if self.minor is None else self.minor
        axes = np.array([[-sin * self.fwhm, cos * across], [cos * self.fwhm, sin * across]])
        return np.asarray(axes @ axes.T)

    @classmethod
    def of_form(cls, form: Floats) -> GaussianBeam:
        """The beam with that `form`."""
        squares, axes = np.linalg.eigh(form)
        minor, major = np.sqrt(np.maximum(squares, 0)).tolist()
        if major - minor <= 1e-6 * major:
            return cls(fwhm=major)
        angle = math.degrees(math.atan2(-axes[0, 1], axes[1, 1]))
        return cls(fwhm=major, minor=minor, angle=(angle + 90) % 180 - 90)

    def through(self, stretch: Stretch) -> GaussianBeam:
        """The same beam on other pixels."""
        if stretch == UNCHANGED:
            return self
        return self.of_form(stretch.matrix @ self.form @ stretch.matrix.T)

    def smoothed(self, kernel: GaussianBeam) -> GaussianBeam:
        """This beam, convolved with a kernel."""
        return self.of_form(self.form + kernel.form)


class ImageBeam(Parameters):
    """A measured beam: an image, or a round profile.

    Attributes:
        sha256: A digest of the samples. Records hold it and the name, and not the samples.
        kernel: A Gaussian with which the image is convolved.
        unscaled: Whether the image came with no pixel size, so that it was given the map's.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    kind: Literal["image"] = "image"
    name: str
    image: Image | Radial = Field(exclude=True)
    kernel: GaussianBeam | None = Field(None, exclude=True)
    unscaled: bool = Field(False, exclude=True)
    sha256: str = ""

    @model_validator(mode="before")
    @classmethod
    def _sign(cls, fields: Any) -> Any:
        image = fields.get("image") if isinstance(fields, dict) else None
        if not isinstance(image, Image | Radial):
            return fields
        layout = repr((image.values.shape, image.extent, fields.get("kernel"))).encode()
        return fields | {"sha256": hashlib.sha256(layout + image.values.tobytes()).hexdigest()}

    @property
    def fwhm(self) -> float:
        """The full width at half maximum, in the map's pixels."""
        return math.hypot(self.image.fwhm, self.kernel.fwhm if self.kernel else 0)

    def transfer(self, grid: Grid) -> Complexes:
        """B at each mode."""
        modes = self.image.transform(grid)
        if modes[0, 0].real <= 0:
            raise InputError(f"the beam {self.name} does not have a positive sum", self.name)
        return np.asarray(modes / modes[0, 0] * (self.kernel.transfer(grid) if self.kernel else 1))

    def through(self, stretch: Stretch) -> ImageBeam:
        """The same beam on other pixels."""
        kernel = self.kernel and self.kernel.through(stretch)
        return ImageBeam(name=self.name, image=self.image.through(stretch), kernel=kernel)

    def smoothed(self, kernel: GaussianBeam) -> ImageBeam:
        """This beam, convolved with a kernel."""
        total = self.kernel.smoothed(kernel) if self.kernel else kernel
        return ImageBeam(name=self.name, image=self.image, kernel=total)


Beam = GaussianBeam | ImageBeam
NO_BEAM = GaussianBeam(fwhm=0)
