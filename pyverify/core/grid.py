"""The Fourier modes of a real map.

Transforms are orthonormal and cover the half plane k_x ≥ 0, in cycles per pixel. A *spectrum*
is then the variance of a mode, S(k) = E|fft2(n)|²/M for M pixels: white noise of rms σ has S = σ².
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from pyverify.core.types import Booleans, Complexes, Floats, Integers


@dataclass(frozen=True)
class Grid:
    """The pixels and modes of maps of shape (ny, nx)."""

    shape: tuple[int, int]

    @property
    def size(self) -> int:
        """The number of pixels, M."""
        return self.shape[0] * self.shape[1]

    @property
    def mode_shape(self) -> tuple[int, int]:
        """The shape of a transformed map."""
        return self.shape[0], self.shape[1] // 2 + 1

    @property
    def centre(self) -> tuple[int, int]:
        """The pixel at which sources are injected."""
        return self.shape[0] // 2, self.shape[1] // 2

    @cached_property
    def ky(self) -> Floats:
        """Each mode's frequency along y."""
        return np.broadcast_to(np.fft.fftfreq(self.shape[0])[:, None], self.mode_shape).copy()

    @cached_property
    def kx(self) -> Floats:
        """Each mode's frequency along x. Nyquist's is exactly 0.5, which `rfftfreq` can miss."""
        frequencies = np.arange(self.mode_shape[1]) / self.shape[1]
        return np.broadcast_to(frequencies, self.mode_shape).copy()

    @cached_property
    def k(self) -> Floats:
        """Each mode's |k|."""
        return np.asarray(np.hypot(self.ky, self.kx))

    @cached_property
    def distinct_k(self) -> tuple[Floats, Integers]:
        """The values that |k| takes, and which of them each flattened mode has."""
        return np.unique(self.k.ravel(), return_inverse=True)

    @cached_property
    def multiplicity(self) -> Floats:
        """How many modes of the full plane each stored one stands for: 1 or 2."""
        return np.where((self.kx == 0) | (self.kx == 0.5), 1.0, 2.0)

    @cached_property
    def offsets(self) -> tuple[Floats, Floats]:
        """Each pixel's signed (y, x) distance from pixel (0, 0), on the torus."""
        y, x = (np.rint(np.fft.fftfreq(n, 1 / n)) for n in self.shape)
        return y[:, None], x[None, :]

    def forward(self, maps: Floats) -> Complexes:
        """The modes of maps (..., ny, nx)."""
        return fft.rfft2(maps, norm="ortho")

    def inverse(self, modes: Complexes | Floats) -> Floats:
        """The maps with these modes."""
        return fft.irfft2(modes, s=self.shape, norm="ortho")

    def hermitian(self, modes: Complexes | Floats) -> Complexes:
        """The nearest modes that a real map has: columns that hold both k and −k must agree."""
        both, nearest = self.multiplicity[0] == 1, modes.astype(complex)
        nearest[:, both] = (modes[:, both] + np.roll(modes[::-1, both], 1, axis=0).conj()) / 2
        return nearest

    def total(self, values: Floats | Booleans) -> Floats:
        """The sum over the full plane of a quantity that is even in k."""
        return np.asarray((values * self.multiplicity).sum(axis=(-2, -1)))


def power(modes: Complexes) -> Floats:
    """|modes|²."""
    return modes.real**2 + modes.imag**2
