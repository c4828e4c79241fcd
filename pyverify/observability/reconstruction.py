"""From a frame to the coefficients, using only what is measured, with an error bar for each.

The fit is least squares, weighted by the noise. `no-signal` coefficients and unseen combinations
are held at zero, and lost sensors get no weight. A prior covariance P adds P⁻¹ to the information.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from pyverify.core.errors import InputError
from pyverify.core.types import Booleans, Floats
from pyverify.observability import inputs
from pyverify.observability.analysis import Analysis
from pyverify.observability.instrument import Provenance, Types, densified
from pyverify.observability.unseen import Unseen

# A ridge this far above a coefficient's own information holds it at zero.
_HELD = 1e20
# A window of a banded F is singular until the next one is added. This ridge lets it be factored.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Reconstructor:
    """A matrix from frames to coefficients.

    Attributes:
        matrix: R, as (coefficient, sensor).
        types: The `Provenance` code of each coefficient. The rows of `no-signal` ones are zero.
            `confounded` ones share what is measured of their combination.
        sensors: The sensors in use. The other columns are zero.
        noise: The noise of each sensor that R was made for.
    """

    matrix: Floats
    types: Types
    sensors: Booleans
    noise: Floats

    def __call__(self, frame: ArrayLike) -> Floats:
        """The coefficients. They are NaN if a sensor in use is: `refresh`, and make a new one."""
        values = inputs.one_each(frame, self.sensors.size, "the frame", "sensor")
        return np.asarray(self.matrix @ np.where(self.sensors, values, 0))

    def errors(self, noise: ArrayLike | None = None) -> Floats:
        """The scatter that this `noise` gives each coefficient. It is NaN unless `measured`."""
        given = self.noise if noise is None else noise
        sigma = inputs.positive_each(given, self.sensors, "the noise", "sensor")
        scatter = np.sqrt(np.einsum("ji,ji,i->j", self.matrix, self.matrix, sigma**2))
        return np.where(self.types == Provenance.MEASURED, scatter, np.nan)


class _Covariance:
    """The inverse of F on the seen combinations, in steps, without ever forming it.

    F alone may be singular, so one *anchor* coefficient for each unseen combination gets a ridge.
    Two small corrections then hold those combinations at zero, and take the ridges away again.
    """

    def __init__(self, analysis: Analysis, unseen: Unseen) -> None:
        power, count = analysis.ridges.power, unseen.count
        self._kept = analysis.responds[:, None]
        constraints = np.linalg.qr((unseen.vectors * analysis.instrument.step).T).Q
        directions = np.linalg.qr((unseen.vectors / analysis.instrument.step).T).Q
        pivots = linalg.qr(directions.T, mode="r", pivoting=True)[1] if count else np.arange(0)
        anchors = pivots[:count]
        least = 0 if analysis.information.precise else _ROUNDING
        ridge = np.where(analysis.responds, least * power, _HELD * (1 + power))
        ridge[anchors] = power[anchors]
        self._factor = analysis.information.factor(ridge)
        units = np.zeros((power.size, count))
        units[anchors, range(count)] = np.sqrt(power[anchors])
        along, anchored = np.hsplit(self._factor.solve(np.hstack([constraints, units])), 2)
        self._minus = along @ np.linalg.inv(np.linalg.cholesky(constraints.T @ along)).T
        anchored = anchored - self._minus @ (self._minus.T @ units)
        release = np.linalg.cholesky(np.eye(count) - units.T @ anchored)
        self._plus = anchored @ np.linalg.inv(release).T

    def diagonal(self) -> Floats:
        """The variance of each coefficient."""
        change = (self._plus**2).sum(axis=1) - (self._minus**2).sum(axis=1)
        return np.asarray(np.maximum(self._factor.variances() + change, 0))

    def times(self, columns: Floats) -> Floats:
        """Its product with these columns."""
        plus, minus = self._plus, self._minus
        product = self._factor.solve(columns) + plus @ (plus.T @ columns)
        return np.asarray((product - minus @ (minus.T @ columns)) * self._kept)


def noise_errors(analysis: Analysis, unseen: Unseen) -> Floats:
    """The errors of the reconstructor without a prior, at a fraction of the cost of making it."""
    errors = np.full(analysis.types.size, np.nan)
    measured = analysis.types == Provenance.MEASURED
    if unseen.count == len(unseen.vectors) and measured.any():
        scatter = np.sqrt(_Covariance(analysis, unseen).diagonal())
        errors[measured] = (scatter * analysis.instrument.step)[measured]
    return np.asarray(errors / analysis.instrument.threshold)


def total_errors(analysis: Analysis) -> Floats:
    """δ √C_jj for C = (F + 1)⁻¹: what is left unknown of coefficients that vary by one step."""
    threshold = analysis.instrument.threshold
    variances = analysis.variances[0]
    if threshold < 1:
        ridge = np.full(variances.size, threshold**-2)
        variances = analysis.information.factor(ridge).variances()
    return np.asarray(analysis.instrument.step * np.sqrt(variances) / threshold)


def reconstruct(analysis: Analysis, unseen: Unseen, prior: ArrayLike | None) -> Reconstructor:
    """The reconstructor of a linear instrument."""
    instrument, kept = analysis.instrument, analysis.responds
    inputs.check_size(instrument.operator.shape)
    if prior is None and unseen.count > len(unseen.vectors):
        raise InputError(
            f"{unseen.count} combinations are unseen, and only {len(unseen.vectors)} can be held "
            "at zero in an operator this large. Mask the confounded coefficients, or give a prior"
        )
    times: Callable[[Floats], Floats]
    if prior is None:
        times = _Covariance(analysis, unseen).times
    else:
        times = partial(np.matmul, _posterior(analysis, prior))
    weights = instrument.row_weights(analysis.sensitivity)
    matrix = np.empty(instrument.operator.shape[::-1])
    for part, slab in instrument.information_rows(analysis.sensitivity, kept):
        matrix[:, part] = times(densified(slab).T) * weights[part] * instrument.step[:, None]
    sensors = instrument.lit & (analysis.light >= 0)
    return Reconstructor(matrix, analysis.types.copy(), sensors, instrument.noise)


def _posterior(analysis: Analysis, prior: ArrayLike) -> Floats:
    """(F + P⁻¹)⁻¹ in steps, through a root of P, which may be singular."""
    instrument, kept = analysis.instrument, np.flatnonzero(analysis.responds)
    count, block = instrument.step.size, np.ix_(kept, kept)
    covariance = inputs.real_array(prior, "the prior").astype(float)
    if covariance.size in (1, count):
        covariance = np.diag(np.broadcast_to(covariance.ravel(), count))
    if covariance.shape != (count, count):
        raise InputError(
            f"the prior has shape {covariance.shape}. Give the covariance of the {count} "
            "coefficients, a variance for each, or one for all"
        )
    unit = instrument.step[kept] / instrument.threshold
    covariance = covariance[block] / np.outer(unit, unit)
    rounding = 1e-6 * abs(covariance).max(initial=0)
    if not np.allclose(covariance, covariance.T, rtol=0, atol=np.nan_to_num(rounding, posinf=0)):
        raise InputError("the prior must be a covariance: finite and symmetric")
    values, vectors = np.linalg.eigh(covariance)
    if kept.size and not (values[-1] > 0 and values[0] > -1e-6 * values[-1]):
        raise InputError("the prior must be a covariance: no combination has a negative variance")
    root = vectors * np.sqrt(np.maximum(values, 0))
    gains, rotation = np.linalg.eigh(root.T @ densified(analysis.gram())[block] @ root)
    root = root @ rotation / np.sqrt(1 + np.maximum(gains, 0))
    posterior = np.zeros((count, count))
    posterior[block] = root @ root.T
    return posterior
