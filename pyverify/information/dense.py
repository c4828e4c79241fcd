"""The exact ceiling of a Gaussian mixture with any covariances, stationary or not.

With a frequency spectrum as the template, the matched filter is the internal linear combination.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.estimate import Estimate
from pyverify.core.seeds import stream
from pyverify.core.threads import serial_blas
from pyverify.core.types import Floats
from pyverify.information.posterior import posterior
from pyverify.noise.dense import DenseMixture

_BATCH = 2048
_MAX_BATCHES = 1024


@dataclass(frozen=True)
class DenseCeiling:
    """The result for one template.

    Attributes:
        sigma_mf: Of the ensemble's filter.
        eta: Exact, within its error.
        well_inferable: σ²_MF E_z[I_z].
        oracle: σ²_MF/E_z[1/I_z], the gain on one bright source.
    """

    sigma_mf: float
    eta: Estimate
    well_inferable: float
    oracle: float


def dense_score(noise: DenseMixture, values: Floats) -> Floats:
    """s = −∇ log p = E[N_z⁻¹ n | n], for rows n of `values`."""
    scores, weights = _conditional_scores(noise, values)
    return np.asarray(np.einsum("nz,znd->nd", weights, scores))


def exact_dense(
    noise: DenseMixture, template: Floats, *, effort: Effort = Effort.STANDARD, seed: int = 0
) -> DenseCeiling:
    """η = σ²_MF (E_z[I_z] − E Var(τᵀN_z⁻¹n | n)). Only the second term is Monte Carlo."""
    template = np.asarray(template, float).ravel()
    if template.size != noise.size or not np.isfinite(template).all() or not template.any():
        raise InputError(f"the template must be {noise.size} finite numbers, not all zero")
    tolerance = effort.pick(2e-3, 7e-4, 3e-4)
    with serial_blas():
        variance = 1 / (template @ linalg.solve(noise.covariance, template, assume_a="pos"))
        known = variance * np.square(noise.whiteners @ template).sum(axis=1)
        well_inferable = noise.weights @ known
        # Samples that confuse two components can be too rare for the scatter to show them, so
        # the error allows for one more that loses all that the quietest component would give.
        unmet = known.max() if len(known) > 1 else 0.0
        missing = []
        for index in range(_MAX_BATCHES):
            values = noise.draw(stream(seed, "dense mixture", index), _BATCH)
            scores, weights = _conditional_scores(noise, values)
            along = (scores @ template).T
            along -= (weights * along).sum(axis=1, keepdims=True)
            missing.append(variance * (weights * along**2).sum(axis=1))
            if index.bit_count() == 1:
                lost = _mean_loss(np.concatenate(missing), unmet)
                if lost.error <= tolerance * (well_inferable - lost.value):
                    break
    lost = _mean_loss(np.concatenate(missing), unmet)
    eta = Estimate(value=well_inferable - lost.value, error=lost.error)
    return DenseCeiling(
        float(variance) ** 0.5, eta, well_inferable, 1 / (noise.weights @ (1 / known))
    )


def _mean_loss(losses: Floats, unmet: float) -> Estimate:
    mean = Estimate.from_samples(losses)
    return Estimate(value=mean.value, error=np.hypot(mean.error, unmet / len(losses)))


def _conditional_scores(noise: DenseMixture, values: Floats) -> tuple[Floats, Floats]:
    """N_z⁻¹ n as (z, n, d), and p(z | n) as (n, z)."""
    white = values @ noise.whiteners.transpose(0, 2, 1)
    log_det = np.log(np.diagonal(noise.whiteners, axis1=1, axis2=2)).sum(axis=1)
    log_weights = np.log(noise.weights) + log_det - 0.5 * np.square(white).sum(axis=2).T
    return white @ noise.whiteners, posterior(log_weights).toarray()
