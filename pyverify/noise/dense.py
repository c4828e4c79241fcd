"""A Gaussian mixture given by explicit covariance matrices."""

import numpy as np
from numpy.typing import ArrayLike

from pyverify.core.errors import InputError
from pyverify.core.types import Floats

MAX_VALUES = 2**15
"""The most components times dimensions."""


class DenseMixture:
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

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Independent samples, (count, d)."""
        components = rng.choice(len(self.weights), count, p=self.weights)
        values = rng.standard_normal((count, self.size))
        for z, factor in enumerate(self._factors):
            values[components == z] = values[components == z] @ factor.T
        return values
