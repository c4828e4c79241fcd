"""The instrument's beam, as a transfer function B(k) with B(0) = 1."""

import math
from typing import Literal

import numpy as np
from pydantic import ConfigDict, Field

from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.images import Image
from pyverify.core.radial import Radial
from pyverify.core.record import Parameters
from pyverify.core.types import Complexes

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
