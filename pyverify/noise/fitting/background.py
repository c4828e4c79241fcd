"""What the spectrum and the finest scales say: the white noise, its depth, and the sources' power.

The spectrum is split as S(k) = white + shot·B²(k) + a remainder that is nowhere negative.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pyverify.core.grid import Grid, power
from pyverify.core.types import Complexes, Floats
from pyverify.noise.fitting.patches import Patches, Spectrum, group_means

_CHANCE = 3
"""How many errors a cell of the spectrum may lie under the white noise and the sources."""

_LEEWAY = 1.1
"""One direction may be this much quieter than the rest: σ_MF is that of a round filter too."""

_BEAM_FAULT = 1.03
"""Where the sources fade into the noise, a slight error in the beam must not set either level."""

_BEAM_SCALE = 0.25
"""The sources' power is read where B² is under this, as clustering adds least there."""

_DEPTH_SIDE = 24
_DEPTH_LEVELS = 8


@dataclass(frozen=True, eq=False)
class Background:
    """The spectrum of some patches, in parts.

    Attributes:
        white: The mean variance of the noise that is independent from pixel to pixel.
        shot: The power at k = 0 of all that has the beam's spectrum.
        shot_error: Its error, for these very maps.
    """

    patches: Patches
    white: float
    shot: float
    shot_error: float

    @classmethod
    def of(cls, patches: Patches) -> Self:
        """The two levels that fit the fine scales, lowered until no cell lies under their sum."""
        rings, cells = patches.rings, patches.cells
        beams = np.r_[rings.beam, cells.beam]
        limits = np.concatenate(
            [x.power * (more + _CHANCE * x.error) for x, more in ((rings, 1), (cells, _LEEWAY))]
        )
        weights = (rings.beam < _BEAM_SCALE) / (rings.power * rings.error) ** 2
        white = float(rings.power.min())
        if not weights.any():
            return cls(patches, white, 0, math.inf)
        curvature = float(weights @ rings.beam**2)
        for _ in range(8):
            # Each level is limited by the cells that it rules, or one would push the other down.
            shot = float(weights @ (rings.beam * (rings.power - white))) / curvature
            strong = shot * beams > white / 2
            shot = max(lowest((limits[strong] - white) / beams[strong], shot), 0)
            quiet = beams <= max(0.03 * white / max(shot, 1e-300), 3 * rings.beam.min())
            levels, own = rings.power - shot * rings.beam, quiet[: len(weights)]
            level = float(np.average(levels[own], weights=rings.error[own] ** -2))
            white = max(lowest((limits - shot * beams)[quiet], level), 1e-3 * white)
        white = lowest((limits * _BEAM_FAULT - shot * beams)[~strong], white)
        return cls(patches, white, shot, curvature**-0.5)

    @property
    def noise_share(self) -> float:
        """The white noise's share of the power where that is greatest."""
        return self.white / float(self.patches.cells.power.min())

    def explained(self, beam: Floats) -> Floats:
        """The power of the white noise and the sources, where B² has those values."""
        return self.white + self.shot * beam

    def spectrum(self, grid: Grid) -> Floats:
        """The whole measured S(k), smooth, with no bias in its inverse."""
        rings = self.patches.rings
        excess = np.log(_unbiased(rings) / self.explained(rings.beam))
        level = np.interp(np.log(np.maximum(grid.k, rings.k[0])), np.log(rings.k), excess)
        return np.asarray(self.explained(power(self.patches.beam.transfer(grid))) * np.exp(level))

    def information(self, grid: Grid, source: Complexes) -> tuple[float, float]:
        """σ_MF⁻² for the source with those modes, and its relative error."""
        rings, terms = self.patches.rings, power(source) * grid.multiplicity / self.spectrum(grid)
        nearest = np.digitize(grid.k, np.sqrt(rings.k[1:] * rings.k[:-1]))
        shares = np.bincount(nearest.ravel(), terms.ravel(), len(rings.k)) / terms.sum()
        return float(terms.sum()), float(np.linalg.norm(shares * rings.error))

    @cached_property
    def noise_filter(self) -> Floats:
        """Passes the modes that hold little but white noise."""
        return np.asarray(
            (self.white / self.explained(power(self.patches.transfer))) ** 3
            * (1 - power(self.patches.transfer)) ** 4
        )

    @cached_property
    def noise(self) -> Floats:
        """The maps through that filter, with a variance of 1."""
        values = self.patches.filtered(self.noise_filter)
        return np.asarray(values / values[self.patches.inside].std())

    @cached_property
    def depth(self) -> Floats:
        """The white noise's variance at each pixel over its mean. Chance scatter is shrunk away."""
        inside, blocks = self.patches.inside, self.patches.blocks(_DEPTH_SIDE)
        size, grid = int(blocks.max()) + 1, self.patches.grid
        pixels = np.bincount(blocks[inside], minlength=size)
        levels = np.bincount(blocks[inside], self.noise[inside] ** 2, size) / np.maximum(pixels, 1)
        passed = self.noise_filter**2
        chance = 2 * grid.size * grid.total(passed**2) / grid.total(passed) ** 2
        chance /= np.maximum(pixels, 1)
        real = max(np.average((levels - 1) ** 2 - chance * levels**2, weights=pixels), 0)
        shrunk = np.maximum(levels, 1e-3) ** (np.sqrt(real / (real + chance)) * (pixels > 30))
        return np.asarray((shrunk / np.average(shrunk, weights=pixels))[blocks])

    @cached_property
    def depth_levels(self) -> Floats:
        """Equally likely values of `depth`."""
        parts = np.array_split(np.sort(self.depth[self.patches.inside][::7]), _DEPTH_LEVELS)
        return np.array([part.mean() for part in parts])

    def pixel_cumulant(self, order: int) -> tuple[float, float]:
        """The skewness (3) or the excess kurtosis (4) of a pixel's noise at one depth, ± error."""
        patches = self.patches
        values = (self.noise / np.sqrt(self.depth))[patches.inside]
        values = values / values.std()
        hermite = values * (values * values - 3) if order == 3 else (values * values - 3) ** 2 - 6
        taps = np.fft.irfft2(self.noise_filter, patches.grid.shape)
        response = float(np.sum(taps**order) / np.sum(taps**2) ** (order / 2))
        mean, error = group_means(hermite, patches.groups)
        return mean / response, error / response


def lowest(limits: Floats, value: float) -> float:
    """The value, or the least of any limits that lie under it."""
    return min([value, *limits.tolist()])


def _unbiased(rings: Spectrum) -> Floats:
    """The mean of 1/χ² is over 1/its mean by this much."""
    return np.asarray(rings.power / np.maximum(1 - rings.error**2, 0.5))
