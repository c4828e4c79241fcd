"""The inner loops of map generation."""

import math

import numpy as np

from pyverify.core.jit import kernel
from pyverify.core.types import Complexes, Floats, Integers


@kernel
def gaussian_modes(rng: np.random.Generator, spectrum: Floats, nx: int, out: Complexes) -> None:
    """Fill `out` with the modes of a real Gaussian map, which saves a forward FFT."""
    ny, columns = out.shape
    for y in range(ny):
        for x in range(columns):
            rms = math.sqrt(0.5 * spectrum[y, x])
            out[y, x] = complex(rms * rng.standard_normal(), rms * rng.standard_normal())
    # The first column, and the last of an even grid, hold both k and −k.
    for x in range(columns):
        if 2 * x % nx == 0:
            for y in range(ny // 2 + 1):
                if 2 * y % ny == 0:
                    out[y, x] = math.sqrt(2.0) * out[y, x].real
                else:
                    out[ny - y, x] = out[y, x].conjugate()


@kernel
def pick(aliases: Floats, uniform: float) -> float:
    """The value in an `alias_table` that a uniform random number selects."""
    place = uniform * len(aliases)
    row = int(place)
    return float(aliases[row, 1 + (place - row >= aliases[row, 0])])


@kernel
def scatter_sources(rng: np.random.Generator, count: int, aliases: Floats, pixels: int) -> Floats:
    """The flux in each pixel from `count` sources."""
    flux = np.zeros(pixels)
    for _ in range(count):
        flux[int(rng.random() * pixels)] += pick(aliases, rng.random())
    return flux


@kernel
def fill_sources(rng: np.random.Generator, numbers: Integers, aliases: Floats) -> Floats:
    """The flux in each pixel, which holds that number of sources."""
    flux = np.zeros(len(numbers))
    for pixel, number in enumerate(numbers):
        for _ in range(number):
            flux[pixel] += pick(aliases, rng.random())
    return flux


@kernel
def scatter_coloured_sources(
    rng: np.random.Generator, count: int, aliases: Floats, tilts: Floats, pixels: int
) -> Floats:
    """The same in each band, (band, pixel). A source's flux is times exp(tilt·u), u ~ N(0, 1)."""
    flux = np.zeros((len(tilts), pixels))
    for _ in range(count):
        pixel, size = int(rng.random() * pixels), pick(aliases, rng.random())
        colour = rng.standard_normal()
        for band in range(len(tilts)):
            flux[band, pixel] += size * math.exp(tilts[band] * colour)
    return flux
