"""Artifacts: sparse events that are painted onto a map after the beam."""

import math
from abc import abstractmethod
from functools import cache
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from pyverify.core.grid import Grid, power
from pyverify.core.record import Parameters
from pyverify.core.seeds import stream
from pyverify.core.types import Complexes, Floats
from pyverify.noise.laws import Amplitude

_PROFILE_SAMPLES = 2**15


class Events(Parameters):
    """A stationary field of independent events. Subclass it for an artifact of your own.

    The field is `paint(...)` convolved with `shape(...)`.
    """

    @abstractmethod
    def expected(self, grid: Grid) -> float:
        """The mean number of events in a map."""

    @abstractmethod
    def paint(self, grid: Grid, rng: np.random.Generator) -> Floats:
        """One map of the events, before the convolution."""

    @abstractmethod
    def painted_mean(self, grid: Grid) -> float:
        """The mean of a painted pixel."""

    @abstractmethod
    def painted_spectrum(self, grid: Grid) -> Floats:
        """S(k) of the painted maps, about their ensemble mean."""

    def shape(self, grid: Grid) -> Complexes:
        """The transfer function of the convolution."""
        return np.ones(grid.mode_shape, complex)

    def pixel_cumulant(self, grid: Grid, order: int) -> float | None:
        """That cumulant of a painted pixel, where the painted pixels are independent."""
        return None

    def reach(self, grid: Grid) -> float:
        """A value that a painted pixel practically never exceeds."""
        return math.inf

    def log_characteristic(self, grid: Grid, step: float, size: int) -> Complexes | None:
        """log E[exp(−2πi f x)] of an independent painted pixel, at f = rfftfreq(size, step)."""
        return None


class Stamps(Events):
    """Copies of one unit-peak stamp at uniform pixels.

    Attributes:
        count: Stamps in a map: the mean if `poisson`, else the exact number.
        amplitude: The law of their peaks.
        width: The σ of the stamp's Gaussian, in pixels.
        decay: The length of a causal exponential tail along x, in pixels. 0 is none.
    """

    kind: Literal["stamps"] = "stamps"
    count: NonNegativeFloat = Field(le=1e7)
    poisson: bool = True
    amplitude: Amplitude
    width: PositiveFloat = 2.0
    decay: NonNegativeFloat = 0.0

    def expected(self, grid: Grid) -> float:
        """The mean number of stamps in a map."""
        return self.count if self.poisson else round(self.count)

    def paint(self, grid: Grid, rng: np.random.Generator) -> Floats:
        """One spike a stamp."""
        count = rng.poisson(self.count) if self.poisson else round(self.count)
        pixels = rng.integers(grid.size, size=count)
        spikes = np.bincount(pixels, self.amplitude.draw(rng, count), grid.size)
        return spikes.astype(float, copy=False).reshape(grid.shape)

    def painted_mean(self, grid: Grid) -> float:
        """The mean of a painted pixel."""
        return self.expected(grid) / grid.size * self.amplitude.moment(1)

    def painted_spectrum(self, grid: Grid) -> Floats:
        """Shot noise. With an exact count, the DC mode varies only through the amplitudes."""
        squares = np.full(grid.mode_shape, self.amplitude.moment(2))
        if not self.poisson:
            squares[0, 0] -= self.amplitude.moment(1) ** 2
        return np.asarray(squares * self.expected(grid) / grid.size)

    def shape(self, grid: Grid) -> Complexes:
        """The stamp's transform."""
        modes = np.fft.rfft2(np.exp(-0.5 * (np.hypot(*grid.offsets) / self.width) ** 2))
        if self.decay:
            modes *= np.fft.rfft(np.exp(-np.arange(grid.shape[1]) / self.decay))
        return np.asarray(modes / np.fft.irfft2(modes, grid.shape).max())

    def pixel_cumulant(self, grid: Grid, order: int) -> float | None:
        """Campbell's theorem: the rate times the amplitudes' moment."""
        return self.count / grid.size * self.amplitude.moment(order) if self.poisson else None


class Crossings(Events):
    """Poisson lines along x, on uniform rows.

    Attributes:
        count: The mean number in a map.
        amplitude: The law of the factor on each line's profile.
        width: The σ of the unit-sum Gaussian that spreads a line over rows, in pixels.
        smoothing: A profile is white noise filtered by exp(−½(smoothing·k_x)²).
        positive: Scale each profile to run from 0 to 1, and not to a standard deviation of 1.
    """

    kind: Literal["crossings"] = "crossings"
    count: NonNegativeFloat = Field(le=1e4)
    amplitude: Amplitude
    width: PositiveFloat = 2.0
    smoothing: NonNegativeFloat = 30.0
    positive: bool = False

    def expected(self, grid: Grid) -> float:
        """The mean number of lines in a map."""
        return self.count

    def paint(self, grid: Grid, rng: np.random.Generator) -> Floats:
        """Each line on its one row."""
        count = rng.poisson(self.count)
        lines = _profiles(rng, count, grid.shape[1], self.smoothing, self.positive)
        lines *= self.amplitude.draw(rng, count)[:, None]
        painted = np.zeros(grid.shape)
        for row, line in zip(rng.integers(grid.shape[0], size=count), lines, strict=True):
            painted[row] += line
        return painted

    def painted_mean(self, grid: Grid) -> float:
        """Profiles are symmetric about 0, or about ½ if positive."""
        return self.count / grid.shape[0] * self.amplitude.moment(1) * self.positive / 2

    def painted_spectrum(self, grid: Grid) -> Floats:
        """Shot noise along y, and the mean profile's spectrum along x."""
        along_x = _profile_spectrum(grid.shape[1], self.smoothing, self.positive)
        rate = self.count / grid.shape[0] * self.amplitude.moment(2)
        return np.broadcast_to(rate * along_x, grid.mode_shape)

    def shape(self, grid: Grid) -> Complexes:
        """The spread over rows."""
        spread = np.exp(-0.5 * (grid.offsets[0] / self.width) ** 2)
        return np.broadcast_to(np.fft.fft(spread / spread.sum(), axis=0), grid.mode_shape)


class HotPixels(Events):
    """Each pixel, with chance `fraction`, gets extra Gaussian noise of that `rms`."""

    kind: Literal["hot-pixels"] = "hot-pixels"
    fraction: float = Field(gt=0, le=1)
    rms: PositiveFloat

    def expected(self, grid: Grid) -> float:
        """The mean number of hot pixels in a map."""
        return self.fraction * grid.size

    def paint(self, grid: Grid, rng: np.random.Generator) -> Floats:
        """The extra noise."""
        hot = rng.random(grid.shape) < self.fraction
        painted = np.zeros(grid.shape)
        painted[hot] = rng.normal(0, self.rms, int(hot.sum()))
        return painted

    def painted_mean(self, grid: Grid) -> float:
        """Zero."""
        return 0.0

    def painted_spectrum(self, grid: Grid) -> Floats:
        """White."""
        return np.full(grid.mode_shape, self.fraction * self.rms**2)

    def pixel_cumulant(self, grid: Grid, order: int) -> float | None:
        """The second to fourth cumulants."""
        excess = 3 * self.fraction * (1 - self.fraction)
        return {2: self.fraction, 3: 0.0, 4: excess}[order] * self.rms**order

    def reach(self, grid: Grid) -> float:
        """Eight times the rms."""
        return 8 * self.rms

    def log_characteristic(self, grid: Grid, step: float, size: int) -> Complexes | None:
        """Of a mixture of zero and a Gaussian."""
        exponent = -2 * (math.pi * self.rms * np.fft.rfftfreq(size, step)) ** 2
        cold = math.log1p(-self.fraction) if self.fraction < 1 else -math.inf
        return np.asarray(np.logaddexp(cold, math.log(self.fraction) + exponent), complex)


def _profiles(
    rng: np.random.Generator, count: int, length: int, smoothing: float, positive: bool
) -> Floats:
    window = np.exp(-0.5 * (smoothing * np.fft.rfftfreq(length)) ** 2)
    lines = np.fft.irfft(np.fft.rfft(rng.standard_normal((count, length))) * window, length)
    if positive:
        lines -= lines.min(axis=1, keepdims=True)
        return np.asarray(lines / lines.max(axis=1, keepdims=True))
    return np.asarray(lines / lines.std(axis=1, keepdims=True))


@cache
def _profile_spectrum(length: int, smoothing: float, positive: bool) -> Floats:
    """The mean periodogram of a fixed sample of profiles: their scaling has no closed form."""
    rng, batch = stream(0, "line profiles"), 512
    batches = (
        np.fft.rfft(_profiles(rng, batch, length, smoothing, positive), norm="ortho")
        for _ in range(_PROFILE_SAMPLES // batch)
    )
    return np.asarray(np.mean([power(modes).mean(axis=0) for modes in batches], axis=0))
