"""The exact ceiling of independent, identically distributed pixels: η = Var·∫p′²/p.

It is the same for every template. The density p comes from its characteristic function.
"""

import math
from dataclasses import dataclass

import numpy as np

from pyverify.core.types import Floats
from pyverify.noise.model import NoiseModel

_STEPS_PER_SIGMA = 256
_MAX_SIZE = 2**23


@dataclass(frozen=True, eq=False)
class PixelLaw:
    """The density of one pixel, sampled evenly wherever it is not negligible.

    Attributes:
        values: About the mean.
        probabilities: They sum to 1.
        score: −p′/p.
    """

    values: Floats
    probabilities: Floats
    score: Floats

    @property
    def eta(self) -> float:
        """The variance times the Fisher information."""
        return float(
            np.sum(self.probabilities * self.values**2) * np.sum(self.probabilities * self.score**2)
        )


def pixel_law(model: NoiseModel) -> PixelLaw | None:
    """The law of the model's pixels, or None unless they are independent and it knows it."""
    grid, shapes = model.grid, model.event_shapes
    if model.laws or not model.structure or not model.kept.all():
        return None
    if not all(np.allclose(x, x[0, 0], rtol=1e-9, atol=0) for x in (model.background, *shapes)):
        return None
    sigma = math.sqrt(model.background[0, 0])
    gains = [shape[0, 0].real for shape in shapes]
    reach = 12 * math.sqrt(model.mean_spectrum[0, 0])
    reach += sum(gain * part.reach(grid) for gain, part in zip(gains, model.structure, strict=True))
    if not reach < _MAX_SIZE * sigma / 16:
        return None
    size = min(_MAX_SIZE, 2 ** math.ceil(math.log2(2 * reach / sigma * _STEPS_PER_SIGMA)))
    step = 2 * reach / size

    angular = 2 * np.pi * np.fft.rfftfreq(size, step)
    exponent = -0.5 * (sigma * angular) ** 2 + 0j
    for gain, part in zip(gains, model.structure, strict=True):
        term = part.log_characteristic(grid, step / gain, size)
        if term is None:
            return None
        exponent += term + 1j * angular * gain * part.painted_mean(grid)
    density = np.fft.irfft(np.exp(exponent), size)
    slope = np.fft.irfft(1j * angular * np.exp(exponent), size)
    # Far out, the transform's rounding error is all that is left.
    inside = density > 1e-13 * density.max()
    values = np.fft.fftfreq(size, 1 / size)[inside] * step
    return PixelLaw(values, density[inside], -slope[inside] / density[inside])
