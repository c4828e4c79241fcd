"""The posterior of a Gaussian mixture's latent, on a grid of nodes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pyverify.core.types import Floats

_NEGLIGIBLE = 1e-7


def posterior(log_weights: Floats) -> sparse.csr_array:
    """Normalise each row of log weights, (maps, nodes). Only a few nodes keep any weight."""
    shifted = log_weights - log_weights.max(axis=1, keepdims=True)
    rows, nodes = np.nonzero(shifted > np.log(_NEGLIGIBLE))
    weights = np.exp(shifted[rows, nodes].astype(float))
    weights /= np.bincount(rows, weights)[rows]
    return sparse.csr_array((weights, (rows, nodes)), shape=log_weights.shape)


def mean_and_variance(weights: sparse.csr_array, values: Floats) -> tuple[Floats, Floats]:
    """The posterior mean and variance of each column of `values`, (nodes, columns)."""
    used = np.flatnonzero(np.bincount(weights.indices))
    weights, values = weights[:, used], values[used].astype(float)
    mean = weights @ values
    return mean, np.maximum(weights @ values**2 - mean**2, 0)


@dataclass(frozen=True, eq=False)
class SpectralNodes:
    """Candidate spectra for a stationary mixture. The periodogram is sufficient for them.

    Attributes:
        latents: The nodes, (nodes, entries).
        precisions: Their inverse spectra, (nodes, classes of modes).
        log_weights: log prior − ½ log det of each node's covariance.
    """

    latents: Floats
    precisions: Floats
    log_weights: Floats

    def posterior(self, periodograms: Floats) -> sparse.csr_array:
        """Given Σ|ñ|² over each class, (maps, classes), the probability of each node."""
        fit = periodograms.astype(self.precisions.dtype) @ self.precisions.T
        return posterior(self.log_weights - 0.5 * fit)
