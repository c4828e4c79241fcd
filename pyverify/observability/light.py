"""A frame, reduced to what bears on the responses: how much light each sensor surely holds.

The light of sensor i is 4·max(y_i/σ_i − 3, 0)/τ for threshold τ. It is 0 for a linear instrument,
and `LOST` where the sensor gave no finite value. Among thousands of dark sensors a few pass 3σ by
chance, so a frame whose total light could be noise counts as wholly dark.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from pyverify.core.jit import kernel
from pyverify.core.types import Floats

Summary = tuple[int, float, float]
"""The number of lost sensors, and the mean and the norm of the light of the others."""

LOST = -1e30
NOISE_FLOOR = 3.0
FALSE_ALARM = 1e-9
# Keeps the sum of squares inside float32. Clipping can only lower a response.
_BRIGHTEST = 1e15


def dark_limit(sensors: int) -> float:
    """What Σ max(y/σ − 3, 0) stays under on Gaussian noise, but for one frame in 10⁹.

    This is Chernoff's bound, at the best of a grid of exponents.
    """
    exponent = np.geomspace(0.01, 10, 60)
    above = exponent**2 / 2 - NOISE_FLOOR * exponent + log_ndtr(exponent - NOISE_FLOOR)
    log_moment = np.logaddexp(log_ndtr(NOISE_FLOOR), above)
    return float(np.min((sensors * log_moment - np.log(FALSE_ALARM)) / exponent))


@kernel
def read_light(
    frame: NDArray[Any], gain: Floats, scale: float, dark: float, light: Floats
) -> Summary:
    """Fill `light`, given `gain` = 1/σ, `scale` = 4/τ and the `dark_limit`."""
    # Only the subtraction needs double precision. Apart from it, the rest has twice the lanes.
    for i in range(light.size):
        light[i] = (frame[i] * gain[i] - NOISE_FLOOR) * scale
    real = light.dtype.type
    lost = np.int32(0)
    total = squares = np.float32(0)
    for i in range(light.size):
        reported = abs(frame[i]) < np.float32(np.inf)
        excess = light[i] if reported & (light[i] > 0) else real(0)
        excess = excess if excess < real(_BRIGHTEST) else real(_BRIGHTEST)
        light[i] = excess if reported else real(LOST)
        lost = np.int32(lost + (not reported))
        rounded = np.float32(excess)
        total += rounded
        squares += rounded * rounded
    if 0 < total <= dark * scale:
        for i in range(light.size):
            light[i] = min(light[i], 0)
        return int(lost), 0.0, 0.0
    return int(lost), float(total) / light.size, float(np.sqrt(squares))


@dataclass(frozen=True)
class FluxLaw:
    """How the noise of a slope follows the flux f behind it: σ² is proportional to (f + ρ)/f².

    Attributes:
        read_variance: ρ, the variance of the flux in the dark, in photoelectrons.
        scale: σ²f²/(f + ρ) for each sensor.
    """

    read_variance: float
    scale: Floats

    def noise(self, flux: NDArray[Any]) -> Floats:
        """σ for each sensor. It is infinite without light."""
        lit = np.isfinite(flux) & (flux > 0)
        flux = np.where(lit, flux, 1.0)
        return np.where(lit, np.sqrt(self.scale * (flux + self.read_variance)) / flux, np.inf)
