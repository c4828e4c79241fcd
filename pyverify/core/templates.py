"""Source shapes. A `Template` is a shape, and a `Source` is that shape as one map sees it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pyverify.core.beams import FWHM_PER_SIGMA, Beam, Image
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid, power
from pyverify.core.lengths import UNCHANGED, Stretch
from pyverify.core.radial import Radial
from pyverify.core.types import Complexes, Floats


@dataclass(frozen=True, eq=False)
class Source:
    """A source of unit amplitude, centred on pixel (0, 0) of a grid."""

    name: str
    grid: Grid
    modes: Complexes

    @cached_property
    def image(self) -> Floats:
        """The source at the pixel where it is injected, (ny//2, nx//2)."""
        return np.roll(self.grid.inverse(self.modes), self.grid.centre, axis=(0, 1))

    @property
    def peak(self) -> float:
        """Its largest absolute value, in the map's units."""
        return float(np.abs(self.image).max())

    @cached_property
    def weights(self) -> Floats:
        """|τ̃|² with each mode's multiplicity, so that I = Σ weights·J over the stored modes."""
        return power(self.modes) * self.grid.multiplicity


@dataclass(frozen=True)
class Template(ABC):
    """The shape of a source, in pixels."""

    name: str

    @abstractmethod
    def transform(self, grid: Grid, beam: Beam) -> Complexes:
        """Σ τ(r) exp(−2πi k·r) of the source as the map shows it."""

    @abstractmethod
    def width(self, beam: Beam) -> float:
        """Roughly its full width at half maximum in the map, in pixels."""

    def extent(self, beam: Beam) -> tuple[float, float]:
        """The height and width that a map needs to hold it."""
        return self.width(beam), self.width(beam)

    def through(self, stretch: Stretch) -> Self:
        """The same shape on other pixels. A point is a point on any."""
        return self

    def check_fits(self, shape: tuple[int, int], beam: Beam) -> None:
        """Refuse a map that is too small for this source."""
        height, width = self.extent(beam)
        if height > shape[0] or width > shape[1]:
            raise InputError(
                f"the template {self.name} spans {height:.0f} × {width:.0f} px, "
                f"which is larger than the map ({shape[0]} × {shape[1]} px)",
                self.name,
            )

    def on(self, grid: Grid, beam: Beam) -> Source:
        """The source on this grid."""
        return Source(self.name, grid, self.transform(grid, beam) / math.sqrt(grid.size))


@dataclass(frozen=True)
class PointTemplate(Template):
    """A unit delta through the beam."""

    def transform(self, grid: Grid, beam: Beam) -> Complexes:
        """The beam itself."""
        return beam.transfer(grid)

    def width(self, beam: Beam) -> float:
        """The beam's."""
        return beam.fwhm


@dataclass(frozen=True)
class RadialTemplate(Template):
    """A round profile with a peak of 1, through the beam.

    Attributes:
        fwhm: In square pixels.
        stretch: From those to the map's pixels.
    """

    fwhm: float
    stretch: Stretch = UNCHANGED

    def through(self, stretch: Stretch) -> Self:
        """The same profile on other pixels."""
        return replace(self, stretch=self.stretch.then(stretch))

    @abstractmethod
    def profile(self, radius: Floats) -> Floats:
        """The value at `radius` half-widths."""

    def transform(self, grid: Grid, beam: Beam) -> Complexes:
        """The sampled profile's transform, times B."""
        image = self.profile(self.stretch.radius(*grid.offsets) / (self.fwhm / 2))
        return np.asarray(np.fft.rfft2(image) * beam.transfer(grid))

    def width(self, beam: Beam) -> float:
        """The profile's and the beam's, in quadrature."""
        return math.hypot(self.fwhm * self.stretch.scale, beam.fwhm)


class BetaTemplate(RadialTemplate):
    """(1 + r²/core²)^−1.5, the β model of a cluster."""

    FWHM_PER_CORE = 2 * math.sqrt(2 ** (2 / 3) - 1)

    def profile(self, radius: Floats) -> Floats:
        """The value at `radius` half-widths."""
        return np.asarray((1 + (radius * self.FWHM_PER_CORE / 2) ** 2) ** -1.5)


class GaussianTemplate(RadialTemplate):
    """A Gaussian."""

    def profile(self, radius: Floats) -> Floats:
        """The value at `radius` half-widths."""
        return np.asarray(np.exp(-0.5 * (radius * FWHM_PER_SIGMA / 2) ** 2))


@dataclass(frozen=True)
class ImageTemplate(Template):
    """A picture or a profile of the source as the map shows it. The beam is not applied again."""

    image: Image | Radial

    def through(self, stretch: Stretch) -> Self:
        """The same picture on other pixels."""
        return replace(self, image=self.image.through(stretch))

    def transform(self, grid: Grid, beam: Beam) -> Complexes:
        """The picture's transform."""
        return self.image.transform(grid)

    def width(self, beam: Beam) -> float:
        """The picture's own."""
        return self.image.fwhm

    def extent(self, beam: Beam) -> tuple[float, float]:
        """The whole picture."""
        return self.image.extent


COMPACT = PointTemplate("compact")
EXTENDED = BetaTemplate("extended", 7 * BetaTemplate.FWHM_PER_CORE)
