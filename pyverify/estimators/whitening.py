"""The fixed linear step in front of our nonlinear estimators, which makes a bench's noise white."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from pyverify.core.grid import Grid, power
from pyverify.core.multifilter import Matrices, mix, whitener, without
from pyverify.core.threads import serial_blas, thread_map
from pyverify.core.types import Booleans, Complexes, Floats, Integers
from pyverify.estimators.base import Arrays
from pyverify.noise.bench.base import Bench
from pyverify.noise.bench.linear import Window, sky_planes

_LEVEL_PIXELS = 2**23
_MAX_RADIUS = 6


@dataclass(frozen=True, eq=False)
class Whitener:
    """Take off the sky, apply a filter of finite reach, and whiten each mode of what is left.

    Attributes:
        level: The noise's mean in each band. None where each map's own best plane is taken off.
        kept: The modes that are let in, or None for all.
        taps: (band, side, side). They take out the red part of the noise, which would ring from a
            cutout's edges. The pixels within their reach of an edge are dropped.
        gains: For each mode, the matrix (band, band) that gives it unit variance.
        source: The source of unit amplitude (band, y, x) before all this.
        nulled: The same for a spectrum that must not leak into the amplitude.
    """

    taps: Floats
    gains: Matrices
    source: Floats
    level: Floats | None = None
    kept: Booleans | None = None
    nulled: Floats | None = None

    @classmethod
    def of(cls, bench: Bench) -> Self:
        """From the bench's covariance."""
        window, bands = bench.window, len(bench.source)
        level: Floats | None = None if bench.level_free else np.zeros((bands, 1, 1))
        if level is not None and not bench.drawn:
            maps = bench.read(np.arange(len(bench))[: max(16, _LEVEL_PIXELS // bench.source.size)])
            level[:, 0, 0] = maps.mean(axis=(0, 2, 3))
        nulled = None if bench.nulled_modes is None else window.show(bench.nulled_modes)
        kept = None if window.kept is None or window.kept.all() else window.kept
        with serial_blas():
            if window.periodic:
                gains = whitener(window.covariance, window.kept)
                return cls(np.ones((bands, 1, 1)), gains, bench.source, level, None, nulled)
            taps = _flattening_taps(window, min(_MAX_RADIUS, min(window.shape) // 12))
            gains = whitener(_periodogram(window, taps))
        return cls(taps, gains, bench.source, level, kept, nulled)

    @cached_property
    def grid(self) -> Grid:
        """Of the whitened maps."""
        ny, nx = (side - self.taps.shape[1] + 1 for side in self.source.shape[1:])
        return Grid((ny, nx))

    def __call__(self, maps: Floats) -> Complexes:
        """The whitened modes of maps (n, band, ny, nx)."""
        return self._linear(
            maps if self.level is None or not self.level.any() else maps - self.level
        )

    def reader(self, bench: Bench) -> Callable[[Integers], Complexes]:
        """The bench's whitened modes by index: drawn afresh, or else held in memory."""
        if bench.drawn and bench.window.periodic:
            return lambda indices: mix(self.gains, bench.modes(indices)).astype(np.complex64)
        if bench.drawn:
            return lambda indices: self(bench.read(indices)).astype(np.complex64)
        parts = thread_map(lambda x: self(bench.read(x)).astype(np.complex64), bench.blocks())
        return np.concatenate(list(parts)).__getitem__

    @cached_property
    def template(self) -> Complexes:
        """The whitened modes of the source, where it is injected."""
        return np.asarray(self._linear(self.source[None])[0])

    @cached_property
    def nulled_template(self) -> Complexes | None:
        """The same for the spectrum that must not leak in."""
        return None if self.nulled is None else self._linear(self.nulled[None])[0]

    @cached_property
    def centred_template(self) -> Complexes:
        """The whitened source, less what the nulled one could imitate, moved to pixel (0, 0)."""
        nulled = None if self.nulled is None else self.centred(self.nulled)
        return without(self.grid, self.centred(self.source), nulled)

    def centred(self, source: Floats) -> Complexes:
        """The whitened modes of a source at the maps' centre, once it is moved to pixel (0, 0)."""
        image = self.grid.inverse(self._linear(source[None])[0])
        return self.grid.forward(np.fft.ifftshift(image, axes=(1, 2)))

    @cached_property
    def information(self) -> float:
        """The squared norm of that."""
        return float(self.grid.total(power(self.centred_template)).sum())

    def state(self) -> Arrays:
        """The arrays that `restore` needs. A file holds real numbers only."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        if np.iscomplexobj(self.gains):
            arrays |= {"gains": self.gains.real, "imaginary": self.gains.imag}
        return {name: values for name, values in arrays.items() if values is not None}

    @classmethod
    def restore(cls, arrays: Arrays) -> Self:
        """Rebuild it from what `state` saved. Version 0.1 saved one band, without that axis."""
        found = cls(**{name: values for name, values in arrays.items() if name != "imaginary"})
        if found.source.ndim == 2:
            taps, gains, source = found.taps[None], found.gains[None, None], found.source[None]
            return replace(found, taps=taps, gains=gains, source=source)
        return (
            replace(found, gains=found.gains + 1j * arrays["imaginary"])
            if "imaginary" in arrays
            else found
        )

    def _linear(self, maps: Floats) -> Complexes:
        whole = Grid((maps.shape[2], maps.shape[3]))
        if self.level is None:
            planes = sky_planes((1, *whole.shape))[:, 0]
            maps = maps - np.einsum(
                "nbp,pyx->nbyx", np.einsum("nbyx,pyx->nbp", maps, planes), planes
            )
        if reach := self.taps.shape[1] - 1:
            modes = whole.forward(maps) * _transfer(self.taps, whole)
            maps = whole.inverse(modes if self.kept is None else modes * self.kept)
            maps = maps[..., reach:, reach:]
        return mix(self.gains, self.grid.forward(maps))


def in_pieces(work: Callable[[Floats], Floats], maps: Floats, pixels: int) -> Floats:
    """`work` on a few maps at a time, on all threads."""
    size = max(1, pixels // maps[0].size)
    with serial_blas():
        pieces = (maps[start : start + size] for start in range(0, len(maps), size))
        return np.concatenate(list(thread_map(work, pieces)))


def _transfer(taps: Floats, grid: Grid) -> Complexes:
    """The factor on each mode of a convolution with taps whose corner is at pixel (0, 0)."""
    padded = np.zeros((len(taps), *grid.shape))
    padded[:, : taps.shape[1], : taps.shape[2]] = taps
    return np.asarray(grid.forward(padded) * grid.size**0.5)


def _flattening_taps(window: Window, radius: int) -> Floats:
    """For each band, the even filter T of that radius with the least Σ (T√S − 1)²."""
    torus, side = window.torus, 2 * radius + 1
    some = (
        slice(None, None, max(1, torus.shape[0] // 96)),
        slice(None, None, max(1, torus.shape[1] // 96)),
    )
    y, x = np.indices((side, side)).reshape(2, -1)[:, : side**2 // 2 + 1] - radius
    waves = np.cos(
        2 * np.pi * (torus.ky[some].reshape(-1, 1) * y + torus.kx[some].reshape(-1, 1) * x)
    )
    taps = np.zeros((len(window.spectra), side**2))
    for own, spectrum in zip(taps, window.spectra, strict=True):
        rms = np.sqrt(spectrum[some].reshape(-1, 1))
        own[: len(y)] = np.linalg.lstsq(waves * rms, np.ones(len(rms)))[0]
    return np.asarray((taps + taps[:, ::-1]).reshape(-1, side, side) / 2)


def _periodogram(window: Window, taps: Floats) -> Matrices:
    """The covariance at each mode of the cutout after the taps, with the leakage from its edges.

    It is the transform of the covariance at each lag, times the share of pixel pairs with that lag.
    """
    torus, factor = window.torus, _transfer(taps, window.torus)
    lags = torus.inverse(window.covariance * factor[:, None] * factor.conj()) / torus.size**0.5
    shape = np.subtract(window.shape, taps.shape[1] - 1)
    for axis, side in zip((-2, -1), shape, strict=True):
        lags, steps = np.moveaxis(lags, axis, -1), np.arange(side)
        folded = lags[..., steps] * (1 - steps / side) + lags[..., steps - side] * steps / side
        lags = np.moveaxis(folded, -1, axis)
    grid = Grid((int(shape[0]), int(shape[1])))
    matrices = grid.forward(lags) * grid.size**0.5
    return np.asarray(matrices.real if len(taps) == 1 else matrices)
