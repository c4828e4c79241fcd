"""Pieces of a user's maps, and what the fit measures in them: the spectrum and filtered values."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import fft, ndimage

from pyverify.core.beams import Beam
from pyverify.core.grid import Grid, power
from pyverify.core.types import Booleans, Complexes, Floats, Integers

_SMOOTH_BEAMS = 3
"""The σ, in beams, of the smooth part that is kept apart so that it cannot leak from the edges."""

_MARGIN_BEAMS = 2
_BLOCKS = 200
_BLOCK_BEAMS = 12
_SECTORS = 4
_MODES_IN_A_CELL = 1000


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The mean periodogram in groups of modes.

    Attributes:
        k: Each group's mean |k|, in cycles per pixel.
        power: Its mean S(k).
        beam: Its mean B².
        error: The relative error of `power`.
    """

    k: Floats
    power: Floats
    beam: Floats
    error: Floats


@dataclass(frozen=True, eq=False)
class Patches:
    """Maps of one shape, (patch, y, x), with a mean of 0 and NaN wherever they may not be used."""

    values: Floats
    beam: Beam

    @classmethod
    def of(cls, pieces: list[Floats], beam: Beam) -> Self:
        """From pieces of any shapes, which are padded to one that transforms fast."""
        ny, nx = (fft.next_fast_len(max(x.shape[axis] for x in pieces), True) for axis in (0, 1))
        values = np.full((len(pieces), ny, nx), np.nan)
        for place, piece in zip(values, pieces, strict=True):
            place[: len(piece), : piece.shape[1]] = piece
        return cls(values - np.nanmean(values), beam)

    def with_values(self, values: Floats) -> Self:
        """Other maps behind the same gaps."""
        gaps = np.resize(np.isnan(self.values), values.shape)
        return replace(self, values=np.where(gaps, np.nan, values - values.mean()))

    @cached_property
    def grid(self) -> Grid:
        """The pixels and modes of one patch."""
        return Grid((self.values.shape[1], self.values.shape[2]))

    @cached_property
    def fwhm(self) -> float:
        """The beam's, in pixels."""
        return self.beam.fwhm

    @cached_property
    def transfer(self) -> Complexes:
        """B at each mode."""
        return self.beam.transfer(self.grid)

    @cached_property
    def clearance(self) -> Integers:
        """Each pixel's distance from the nearest gap or edge."""
        known = np.pad(np.isfinite(self.values), ((0, 0), (1, 1), (1, 1)))
        return np.array([ndimage.distance_transform_cdt(x)[1:-1, 1:-1] for x in known])

    @cached_property
    def inside(self) -> Booleans:
        """The pixels at which a filter as wide as the beam sees no gap."""
        return np.asarray(self.clearance > _MARGIN_BEAMS * self.fwhm)

    def blocks(self, side: float) -> Integers:
        """For every pixel, the number of its square of about that side."""
        count, ny, nx = self.values.shape
        down, across = (np.arange(n) * max(1, round(n / side)) // n for n in (ny, nx))
        own = down[:, None] * (across[-1] + 1) + across
        return np.asarray(own + (own[-1, -1] + 1) * np.arange(count)[:, None, None])

    @cached_property
    def groups(self) -> Integers:
        """For each pixel that is `inside`, which of many nearly independent parts it lies in."""
        side = max(_BLOCK_BEAMS * self.fwhm, (self.inside.sum() / _BLOCKS) ** 0.5)
        numbers = self.blocks(side)[self.inside]
        return np.asarray((np.cumsum(np.bincount(numbers) > 0) - 1)[numbers] % (2 * _BLOCKS))

    def high_pass(self, grid: Grid) -> Floats:
        """The share of each mode that is left once the smooth part is taken away."""
        return np.asarray(-np.expm1(-2 * (np.pi * _SMOOTH_BEAMS * self.fwhm * grid.k) ** 2))

    @cached_property
    def _fine(self) -> Floats:
        """The maps less their local mean over the known pixels, and 0 in the gaps."""
        grid, known = self.grid, np.isfinite(self.values)
        # Without more room, the mean would reach round to the far edge.
        wide = round(3 * _SMOOTH_BEAMS * self.fwhm)
        room = Grid(
            (fft.next_fast_len(grid.shape[0] + wide), fft.next_fast_len(grid.shape[1] + wide, True))
        )
        low_pass, fine = 1 - self.high_pass(room), np.where(known, self.values, 0)
        for values, seen in zip(fine, known, strict=True):
            both = fft.rfft2(np.array([values, seen]), room.shape) * low_pass
            total, cover = fft.irfft2(both, room.shape)[:, : grid.shape[0], : grid.shape[1]]
            values[seen] -= total[seen] / cover[seen]
        return fine

    @cached_property
    def _fine_modes(self) -> Complexes:
        return self.grid.forward(self._fine).astype(np.complex64)

    def filtered(self, transfer: Complexes | Floats) -> Floats:
        """The maps through that filter and `high_pass`."""
        return self.grid.inverse(self._fine_modes * transfer.astype(np.complex64))

    @cached_property
    def _periodogram(self) -> tuple[Floats, float]:
        """The mean over the patches, and how many independent maps it is worth."""
        grid = self.grid
        taper = np.sin(np.pi / 2 * np.minimum(self.clearance / (3 * self.fwhm), 1)) ** 2
        whole, fine = (
            power(grid.forward(x * taper)).sum(axis=0) * grid.size / np.square(taper).sum()
            for x in (np.nan_to_num(self.values), self._fine)
        )
        passed = self.high_pass(grid)
        spectrum = np.where(passed > 0.8, fine / np.maximum(passed, 0.8) ** 2, whole)
        return spectrum, float(np.square(taper).sum() ** 2 / (taper**4).sum() / grid.size)

    def _grouped(self, labels: Integers) -> Spectrum:
        (periodogram, maps), weights = self._periodogram, self.grid.multiplicity.ravel()
        modes = np.bincount(labels.ravel(), weights)
        k, level, beam = (
            np.bincount(labels.ravel(), weights * x.ravel())[modes > 0] / modes[modes > 0]
            for x in (self.grid.k, periodogram, power(self.transfer))
        )
        return Spectrum(k, level, beam, np.sqrt(2 / (maps * modes[modes > 0])))

    @cached_property
    def _ring(self) -> Integers:
        edges, widest = [2.5 / min(self.grid.shape)], 0.09 / self.fwhm
        while edges[-1] < 0.55:
            step = max(1.5 / min(self.grid.shape), min(0.3 * edges[-1], widest))
            edges.append(edges[-1] + (step if edges[-1] * self.fwhm < 1.2 else 0.15 * edges[-1]))
        return np.digitize(self.grid.k, edges)

    @cached_property
    def rings(self) -> Spectrum:
        """In rings of |k|."""
        return self._grouped(self._ring)

    @cached_property
    def cells(self) -> Spectrum:
        """In sectors of those rings that have the modes to spare, which shows any stripes."""
        grid, ring = self.grid, self._ring
        sector = np.rint(np.arctan2(grid.ky, grid.kx) * _SECTORS / np.pi).astype(int) % _SECTORS
        plenty = 2 * np.bincount(ring.ravel()) * self._periodogram[1] > _SECTORS * _MODES_IN_A_CELL
        return self._grouped(ring * _SECTORS + sector * plenty[ring])


def group_means(values: Floats, groups: Integers) -> tuple[float, float]:
    """The mean of the values, and its error from the scatter between independent groups."""
    mean = float(values.mean())
    return mean, float(np.sqrt(np.square(np.bincount(groups, values - mean)).sum()) / len(values))


def clipped_skewness(values: Floats, groups: Integers) -> tuple[float, float]:
    """With its error. The values are clipped at 4σ, so that no few bright sources decide it."""
    low, middle, high = np.quantile(values[::3], [0.1587, 0.5, 0.8413])
    values = np.clip(values, middle - 2 * (high - low), middle + 2 * (high - low))
    values = (values - values.mean()) / values.std()
    return group_means(values * (values * values - 3), groups)
