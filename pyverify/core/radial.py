"""A round beam or source from a table: its profile against radius, or its b_ℓ."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from pyverify.core.errors import InputError, unknown_name
from pyverify.core.grid import Grid
from pyverify.core.lengths import UNCHANGED, Stretch, to_pixels
from pyverify.core.types import Complexes, Floats

AXES = ("ell", "px", "arcsec", "arcmin", "deg", "rad")
MAX_RADIUS = 8192
_FADED = 0.05
_FREQUENCIES = math.sqrt(0.5) * np.linspace(0, 1, 1025) ** 2
"""Out to the corner of any grid, and close together where wide wings have their structure."""

_FWHM_AT_HALF_POWER = 2 * math.log(2) / math.pi
"""A Gaussian's FWHM, times the frequency at which its transform has halved."""


@dataclass(frozen=True, eq=False)
class Radial:
    """A round function on a map's pixels.

    Attributes:
        values: Its transform ∫ f(r) J₀(2πkr) 2πr dr at `_FREQUENCIES`, on square pixels.
        fwhm: In the map's pixels.
        stretch: From those square pixels to the map's.
    """

    values: Floats
    fwhm: float
    stretch: Stretch = UNCHANGED

    @property
    def extent(self) -> tuple[float, float]:
        """The height and width that a map needs to hold it."""
        return self.fwhm, self.fwhm

    def transform(self, grid: Grid) -> Complexes:
        """At the grid's frequencies."""
        k = self.stretch.frequency(grid.ky, grid.kx)
        faded = np.interp(k, _FREQUENCIES * (1 + 1e-12), self.values, right=0)
        return grid.hermitian(faded * self.stretch.scale**2)

    def through(self, stretch: Stretch) -> Radial:
        """The same function on other pixels."""
        return replace(self, fwhm=self.fwhm * stretch.scale, stretch=self.stretch.then(stretch))


class Profile:
    """A round beam or source as a table, for `beam=` or as a template.

    Args:
        x: Multipoles or radii, in any order.
        values: b_ℓ, which is an amplitude and not its square, or the profile.
        axis: What `x` holds: `ell`, or a radius in `px`, `arcsec`, `arcmin`, `deg` or `rad`.
        name: For display only.
    """

    def __init__(self, x: ArrayLike, values: ArrayLike, axis: str, name: str = "array") -> None:
        if axis not in AXES:
            raise unknown_name("axis", axis, AXES)
        x, values = np.asarray(x, float), np.asarray(values, float)
        if not (x.ndim == 1 and x.shape == values.shape and len(x) >= 4):
            raise InputError(f"{name} needs two equally long columns of at least 4 numbers")
        order = np.argsort(x)
        self.x, self.values, self.axis, self.name = x[order], values[order], axis, name
        if not np.isfinite([x, values]).all():
            raise InputError(f"{name} has a cell that is empty or not finite")
        if self.x[0] < 0 or not np.diff(self.x).all():
            raise InputError(f"the first column of {name} must be 0 or more, with no value twice")
        if not np.trim_zeros(self.values, "f")[:1].sum() > 0:
            raise InputError(f"{name} must start at a positive value, and not be in decibels")

    def on_pixels(self, pixel: float | None) -> Radial:
        """For a map whose pixels span that many arcseconds."""
        if self.axis != "px" and pixel is None:
            raise InputError(
                f"{self.name} is in angles, but the pixel size is unknown: give --pixel"
            )
        if self.axis == "ell":
            return self._from_multipoles(self.x / to_pixels("360deg", pixel))
        return self._from_radii(self.x * to_pixels(f"1{self.axis}", pixel))

    def _from_multipoles(self, k: Floats) -> Radial:
        """On a flat sky. Leading zeros, as at ℓ < 2 in many files, are passed over."""
        values = np.trim_zeros(self.values, "f")
        if k[-1] < 0.5:
            self._check_faded(f"ℓ = {self.x[-1]:g}, short of the map's finest scale,")
        transform = np.interp(_FREQUENCIES, k[-len(values) :], values, right=0)
        halved = _FREQUENCIES[np.flatnonzero(transform >= transform.max() / 2)[-1]]
        return Radial(transform, _FWHM_AT_HALF_POWER / max(halved, _FREQUENCIES[1]))

    def _from_radii(self, radii: Floats) -> Radial:
        from scipy import integrate, interpolate, special

        self._check_faded(f"{self.x[-1]:g} {self.axis},")
        if radii[-1] > MAX_RADIUS:
            raise InputError(
                f"{self.name} reaches {radii[-1]:.3g} px, past the limit of {MAX_RADIUS}. "
                f"Is its first column in {self.axis}?"
            )
        both, first = np.unique(np.r_[-radii, radii], return_index=True)
        r = np.linspace(0, radii[-1], max(2049, round(8 * radii[-1])))
        profile = interpolate.CubicSpline(both, np.tile(self.values, 2)[first])(r)
        rings = 2 * np.pi * r * profile
        transform = [
            integrate.simpson(rings * special.j0(2 * np.pi * k * r), dx=r[1]) for k in _FREQUENCIES
        ]
        return Radial(np.array(transform), 2 * float(r[profile >= profile.max() / 2][-1]))

    def _check_faded(self, end: str) -> None:
        if (share := abs(self.values[-1]) / self.values.max()) > _FADED:
            raise InputError(
                f"{self.name} ends at {end} where it is still {share:.0%} of its peak. "
                "Give a longer table, with the multipole or radius as its first column"
            )
