"""A Gaussian mixture given by explicit covariance matrices, and its exact ceiling.

With a frequency spectrum as the template, the matched filter is the internal linear combination.
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from pyverify.core.beams import Image
from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.estimate import Bound, Estimate
from pyverify.core.seeds import stream
from pyverify.core.templates import ImageTemplate, Template
from pyverify.core.threads import serial_blas
from pyverify.core.types import Floats
from pyverify.noise.bounds.latents import posterior
from pyverify.noise.evidence import BASICS, Details, Evidence
from pyverify.noise.interface import Description, Noise
from pyverify.noise.samples import Sample

MAX_VALUES = 2**15
"""The most components times dimensions."""


class DenseMixture(Noise):
    """Zero-mean noise of any dimension that has covariance z with probability `weights[z]`.

    Args:
        covariances: (components, d, d), or one (d, d) matrix for plain Gaussian noise.
        weights: In proportion to the probabilities. Equal by default.

    Attributes:
        covariance: The ensemble's.
        whiteners: The inverse Cholesky factor of each covariance.
    """

    def __init__(self, covariances: ArrayLike, weights: ArrayLike | None = None) -> None:
        matrices = np.array(covariances, float, ndmin=3)
        if matrices.ndim != 3 or matrices.shape[1] != matrices.shape[2] or not matrices.size:
            raise InputError(f"covariances must be (components, d, d), not {matrices.shape}")
        count, self.size = matrices.shape[:2]
        if count * self.size > MAX_VALUES:
            raise InputError(f"components times dimensions may be at most {MAX_VALUES}")
        shares = np.ones(count) if weights is None else np.asarray(weights, float)
        if shares.shape != (count,) or not np.all((shares > 0) & np.isfinite(shares)):
            raise InputError(f"weights must be {count} positive numbers", weights)
        asymmetry = np.abs(matrices - matrices.transpose(0, 2, 1)).max(axis=(1, 2))
        if not np.all(asymmetry <= 1e-6 * np.abs(matrices).max(axis=(1, 2))):
            raise InputError("each covariance must be finite and symmetric")
        try:
            self._factors = np.linalg.cholesky(matrices)
        except np.linalg.LinAlgError as error:
            raise InputError("each covariance must be positive definite") from error
        self.weights: Floats = shares / shares.sum()
        self.covariance: Floats = np.einsum("z,zij->ij", self.weights, matrices)
        self.whiteners: Floats = np.linalg.inv(self._factors)

    @property
    def description(self) -> Description:
        """It has no name of its own."""
        return Description(noise="dense mixture")

    def templates(self, given: Any) -> list[Template]:
        """One template, as an array with a number for each dimension."""
        if given is None or np.asarray(given).dtype.kind not in "biuf":
            raise InputError("a dense mixture needs its template as an array of numbers")
        values = np.asarray(given, float).reshape(1, -1)
        if values.size != self.size or not np.isfinite(values).all() or not values.any():
            raise InputError(f"the template must be {self.size} finite numbers, not all zero")
        return [ImageTemplate("array", Image(values))]

    def reference(self, template: Template, effort: Effort, seed: int) -> Evidence:
        """The exact ceiling, which needs no maps."""
        values = cast(ImageTemplate, template).image.values
        return exact_dense(self, values.ravel(), effort=effort, seed=seed)

    def sample(self, templates: Sequence[Template], effort: Effort, seed: int) -> Sample:
        """Refuse, as its dimensions are not pixels."""
        raise InputError("a dense mixture has no maps, so only its ceiling can be computed")

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Independent samples, (count, d)."""
        components = rng.choice(len(self.weights), count, p=self.weights)
        values = rng.standard_normal((count, self.size))
        for z, factor in enumerate(self._factors):
            values[components == z] = values[components == z] @ factor.T
        return values


_BATCH = 2048
_MAX_BATCHES = 1024


def dense_score(noise: DenseMixture, values: Floats) -> Floats:
    """s = −∇ log p = E[N_z⁻¹ n | n], for rows n of `values`."""
    scores, weights = _conditional_scores(noise, values)
    return np.asarray(np.einsum("nz,znd->nd", weights, scores))


def exact_dense(
    noise: DenseMixture, template: Floats, *, effort: Effort = Effort.STANDARD, seed: int = 0
) -> Evidence:
    """η = σ²_MF (E_z[I_z] − E Var(τᵀN_z⁻¹n | n)). Only the second term is Monte Carlo."""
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
    eta = Bound(value=well_inferable - lost.value, error=lost.error, method="exact mixture")
    details = Details(
        sigma_mf=float(variance) ** 0.5,
        well_inferable=well_inferable,
        one_source=1 / (noise.weights @ (1 / known)),
    )
    return Evidence(eta, eta, (*BASICS, "well_inferable_bound"), details)


def _mean_loss(losses: Floats, unmet: float) -> Estimate:
    mean = Estimate.from_samples(losses)
    return Estimate(value=mean.value, error=np.hypot(mean.error, unmet / len(losses)))


def _conditional_scores(noise: DenseMixture, values: Floats) -> tuple[Floats, Floats]:
    """N_z⁻¹ n as (z, n, d), and p(z | n) as (n, z)."""
    white = values @ noise.whiteners.transpose(0, 2, 1)
    log_det = np.log(np.diagonal(noise.whiteners, axis1=1, axis2=2)).sum(axis=1)
    log_weights = np.log(noise.weights) + log_det - 0.5 * np.square(white).sum(axis=2).T
    return white @ noise.whiteners, posterior(log_weights).toarray()
