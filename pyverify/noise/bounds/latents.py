"""A mixture's spectra as a table with a row a latent, and a column for each class of modes.

Modes whose spectra agree for every latent (a ring, in isotropic noise) share a column, and modes
that the latent does not reach have none.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from pyverify.core.errors import InputError
from pyverify.core.seeds import stream
from pyverify.core.threads import thread_map
from pyverify.core.types import Floats
from pyverify.noise.model import NoiseModel, latent_quadrature

MAX_ENTRIES = 2**32
_BLOCK_ENTRIES = 2**17
_PROBES = 8


class LatentTable:
    """Precisions relative to the ensemble's: S̄/S_z.

    Attributes:
        varying: Which flattened modes the latent reaches.
        counts: The real degrees of freedom in each class.
    """

    def __init__(self, model: NoiseModel) -> None:
        self.model = model
        mean = model.mean_spectrum.ravel()
        fixed = (model.background + model.event_spectrum * bool(model.structure)).ravel()
        self.varying = model.kept.ravel() & (mean - fixed > 1e-7 * model.background.ravel())
        modes = np.flatnonzero(self.varying)
        # Nodes are probed whatever their chance: a rare value may be all that parts two modes.
        rng = stream(0, "mode classes")
        axes = [rng.permutation(law.quadrature(law.nodes)[0]) for law in model.laws.values()]
        probes = np.column_stack([np.resize(axis, _PROBES) for axis in axes])
        keys = np.round(np.log(np.vstack([model.gaussian_spectra(probes, modes), mean[modes]])), 9)
        _, first, classes = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        self._classes, self._modes = classes.ravel(), modes[first]
        self.counts = self.gather(model.grid.multiplicity)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Independent latents, (count, entries)."""
        return np.column_stack([law.draw(rng, count) for law in self.model.laws.values()])

    def gather(self, values: Floats) -> Floats:
        """Sum a value of each stored mode over each class."""
        sums = np.bincount(self._classes, values.ravel()[self.varying], len(self._modes))
        return sums.astype(float)

    def spread(self, values: Floats) -> Floats:
        """Give each stored mode its class's value, and 0 where it has no class."""
        modes = np.zeros(self.varying.size)
        modes[self.varying] = values[self._classes]
        return modes.reshape(self.model.grid.mode_shape)

    def precisions(self, latents: Floats) -> Floats:
        """S̄/S_z, (latents, classes)."""
        spectra = self.model.gaussian_spectra(latents, self._modes)
        return self.model.mean_spectrum.ravel()[self._modes] / spectra

    def blocks(self, latents: Floats) -> Iterator[Floats]:
        """The rows of `precisions`, a few at a time, computed on all threads."""
        if len(latents) * len(self.counts) > MAX_ENTRIES:
            raise InputError(
                f"{len(latents)} latents by {len(self.counts)} classes of modes is past the limit "
                f"of {MAX_ENTRIES:.1e} entries. Use smaller maps or fewer varying parameters."
            )
        rows = max(1, _BLOCK_ENTRIES // max(1, len(self.counts)))
        return thread_map(self.precisions, np.split(latents, range(rows, len(latents), rows)))

    @cached_property
    def prior(self) -> tuple[Floats, Floats]:
        """A quadrature of the latent: its nodes, and their probabilities."""
        return latent_quadrature(list(self.model.laws.values()))

    @cached_property
    def mean_precision(self) -> Floats:
        """E_z[1/S_z] at each kept mode: the information spectrum if the latent were known."""
        model, (nodes, weights) = self.model, self.prior
        total, done = np.zeros(len(self.counts)), 0
        for block in self.blocks(nodes):
            total += np.einsum("z,zc->c", weights[done : done + len(block)], block)
            done += len(block)
        varying = self.varying.reshape(model.kept.shape)
        spectrum = np.where(varying, model.mean_spectrum, model.background)
        relative = np.where(varying, self.spread(total), 1.0)
        return np.divide(relative, spectrum, out=np.zeros(spectrum.shape), where=model.kept)

    def bands(self, bands: Sequence[Floats]) -> tuple[Floats, Floats]:
        """Fisher bands by class, (classes, sources), and each band's weight outside the classes."""
        inside = np.column_stack([self.gather(band) for band in bands])
        return inside, 1 - inside.sum(axis=0)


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
