"""An instrument and its frames, in units of its noise, its steps and its threshold.

With noise σ_i, step δ_j and threshold τ, define the weights

    linear, y = Ax:        w_ij = |A_ij| δ_j / (σ_i τ)
    intensity, y = (Ax)²:  w_ij = A_ij² δ_j² / (σ_i τ)

Then for both kinds (r_j/τ)² = Σ w_ij (light_i + w_ij) over the sensors that reported. This is the
*power* of a coefficient, which responds when its power reaches 1. No unit of the user's survives
in it, so single precision is safe at any scale.

The light of sensor i is 4·max(y_i/σ_i − 3, 0)/τ for threshold τ. It is 0 for a linear instrument,
and `LOST` where the sensor gave no finite value. Among thousands of dark sensors a few pass 3σ by
chance, so a frame whose total light could be noise counts as wholly dark.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import log_ndtr

from pyverify.core.jit import kernel
from pyverify.core.types import Booleans, Floats
from pyverify.observability.inputs import Matrix, is_sparse

Types = NDArray[np.uint8]
LightSums = tuple[int, float, float]
"""The number of lost sensors, and the mean and the norm of the light of the others."""

LOST = -1e30
NOISE_FLOOR = 3.0
FALSE_ALARM = 1e-9
# Keeps the sum of squares inside float32. Clipping can only lower a response.
_BRIGHTEST = 1e15
_SLAB_ENTRIES = 4_000_000
_SMALL_ENTRIES = 20_000


class Provenance(IntEnum):
    """The code of each type. Zero is `NO_SIGNAL`, so a cleared buffer claims nothing."""

    NO_SIGNAL = 0
    MEASURED = 1
    CONFOUNDED = 2
    UNVERIFIED = 3

    @property
    def label(self) -> str:
        """The name that the command prints, such as `no-signal`."""
        return self.name.lower().replace("_", "-")


@dataclass(frozen=True)
class TypedEstimate:
    """An estimator's output for one frame.

    Attributes:
        values: The estimates, masked wherever they are not `measured` or not finite.
        types: The `Provenance` code of each coefficient.
    """

    values: np.ma.MaskedArray[Any, Any]
    types: Types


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
) -> LightSums:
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


def best_storage(matrix: Matrix) -> Matrix:
    """The matrix as a CSR array if most of it is zero, and as a dense one if not.

    A small matrix is fast either way, and its zeros serve to confine the effect of a lost sensor.
    """
    size = matrix.shape[0] * matrix.shape[1]
    filled = matrix.nnz if is_sparse(matrix) else np.count_nonzero(matrix)
    if filled <= size * (0.75 if size <= _SMALL_ENTRIES else 0.25):
        return sparse.csr_array(matrix, dtype=float)
    return densified(matrix)


def densified(matrix: Matrix) -> Floats:
    """The matrix as a numpy array."""
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix)


def scaled(matrix: Matrix, rows: Floats | Booleans, columns: Floats | None = None) -> Matrix:
    """diag(rows) · matrix · diag(columns), in double precision and in the same storage."""
    if is_sparse(matrix):
        data = matrix.data * np.repeat(rows, np.diff(matrix.indptr))
        if columns is not None:
            data *= columns[matrix.indices]
        copy = sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape, copy=True)
        copy.eliminate_zeros()
        return copy
    result = np.multiply(matrix, rows[:, None], dtype=float)
    if columns is not None:
        result *= columns
    return result


@dataclass(frozen=True, eq=False)
class InstrumentModel:
    """A checked operator with its noise. It never changes, so threads can share it.

    Attributes:
        operator: A, as (sensor, coefficient), zero wherever a mask applies.
        noise: σ for each sensor, in the units of a frame.
        step: δ for each coefficient, in the coefficient's units.
        threshold: τ, the least response that counts.
        intensity: Whether a frame is (Ax)² and not Ax.
        calibration: The noise of A_ij, as a factor for each sensor and one for each coefficient.
    """

    operator: Matrix
    noise: Floats
    step: Floats
    threshold: float
    intensity: bool
    calibration: tuple[Floats, Floats] | None = None

    def slabs(self, rows: Floats, columns: Floats) -> Iterator[tuple[slice, Matrix]]:
        """The scaled operator in runs of sensors, so that a dense one is never copied whole."""
        sensors, coefficients = self.operator.shape
        height = max(_SLAB_ENTRIES // coefficients, 1)
        if is_sparse(self.operator):
            height = sensors
        for start in range(0, sensors, height):
            part = slice(start, min(start + height, sensors))
            yield part, scaled(self.operator[part], rows[part], columns)

    @property
    def _row_scale(self) -> Floats:
        """Turns Aδ into amplitudes a, whose size (or square, for intensities) is w."""
        unit = self.noise * self.threshold
        return 1 / (np.sqrt(unit) if self.intensity else unit)

    def weights(self) -> Iterator[tuple[slice, Matrix]]:
        """Slabs of w."""
        for part, amplitude in self.slabs(self._row_scale, self.step):
            yield part, amplitude * amplitude if self.intensity else abs(amplitude)

    def powers(self, light: Floats) -> tuple[Floats, Floats]:
        """The two parts of the power, Σ w·light and Σ w², for one frame or a stack."""
        lit, dark = np.zeros((2, *light.shape[:-1], self.step.size))
        for part, weight in self.weights():
            if self.intensity:
                lit += np.maximum(light[..., part], 0) @ weight
            dark += (light[..., part] >= 0).astype(float) @ (weight * weight)
        return lit, dark

    def sensitivity(self, light: Floats) -> Floats:
        """The s_i for which the information matrix is F/τ² = aᵀ diag(s) a, for amplitudes a.

        For intensities it is the light, plus that of the largest step, which shows even in the
        dark. The squared operator must not enter F: it would tell apart states with the same Ax.
        """
        if not self.intensity:
            return (light >= 0).astype(float)
        largest = np.concatenate([densified(weight.max(axis=1)) for _, weight in self.weights()])
        return np.where(light >= 0, light + largest, 0)

    def information_rows(
        self, sensitivity: Floats, kept: Booleans
    ) -> Iterator[tuple[slice, Matrix]]:
        """Slabs of the matrix J with JᵀJ = F/τ², over the `kept` columns."""
        return self.slabs(self.row_weights(sensitivity), self.step * kept)

    def row_weights(self, sensitivity: Floats) -> Floats:
        """The factor on each row of Aδ that makes it a row of J."""
        return self._row_scale * np.sqrt(sensitivity)

    @cached_property
    def squared(self) -> Matrix:
        """w² of a linear instrument, as (coefficient, sensor) in single precision."""
        squares = [(weight * weight).astype(np.float32) for _, weight in self.weights()]
        return squares[0].T.tocsr() if is_sparse(self.operator) else np.vstack(squares).T

    def typical_frame(self) -> Floats:
        """(A∘A)δ²: the mean intensities when each coefficient is about one step from zero."""
        slabs = self.slabs(np.ones_like(self.noise), self.step)
        return np.concatenate([(slab * slab).sum(axis=1) for _, slab in slabs])

    @cached_property
    def lit(self) -> Booleans:
        """The sensors that see some coefficient."""
        return np.asarray((self.operator != 0).sum(axis=1) > 0)

    @cached_property
    def exposure(self) -> tuple[Floats, float, float]:
        """The arguments of `read_light`. An unlit sensor adds no light, whatever it reads."""
        gain = (self.lit & self.intensity) / self.noise
        return gain, 4 / self.threshold, dark_limit(int(self.lit.sum()))

    def light(self, frame: NDArray[Any]) -> Floats:
        """The light of one checked frame, in double precision."""
        light = np.empty(self.noise.size)
        read_light(np.array(frame, dtype=float), *self.exposure, light)
        return light
