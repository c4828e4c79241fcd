"""The matched filter: the best linear unbiased estimator in stationary noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.templates import Source
from pyverify.core.types import Booleans, Floats


def apply_filter(weights: Floats, maps: Floats) -> Floats:
    """Σ weights·map over the last axes of the maps, in an order that ignores the threads."""
    axes = "byx"[-weights.ndim :]
    return np.asarray(np.einsum(f"...{axes},{axes}->...", maps, weights))


@dataclass(frozen=True, eq=False)
class MatchedFilter:
    """Â = σ² Σ Re(τ̃* d̃)/S with σ⁻² = Σ |τ̃|²/S, over the kept modes.

    Call it on maps (..., ny, nx) for the amplitude of a source at (ny//2, nx//2).
    """

    source: Source
    spectrum: Floats
    kept: Booleans

    @cached_property
    def precision(self) -> Floats:
        """1/S at the kept modes, and 0 elsewhere."""
        return np.divide(1, self.spectrum, out=np.zeros(self.kept.shape), where=self.kept)

    @cached_property
    def information(self) -> float:
        """σ⁻², the Fisher information that Gaussian noise of this spectrum would leave."""
        information = float((self.source.weights * self.precision).sum())
        if not information > 0:
            raise InputError(f"the template {self.source.name} has no power in the usable modes")
        return information

    @property
    def sigma(self) -> float:
        """σ_MF, the standard deviation of Â."""
        return float(self.information**-0.5)

    @cached_property
    def band(self) -> Floats:
        """The Fisher band f ∝ |τ̃|²/S: each stored mode's share of the information."""
        return self.source.weights * self.precision / self.information

    @cached_property
    def weights(self) -> Floats:
        """The pixel weights w, with Â = Σ w·d."""
        grid = self.source.grid
        weights = grid.inverse(self.source.modes * self.precision) / self.information
        return np.roll(weights, grid.centre, axis=(0, 1))

    def __call__(self, maps: Floats) -> Floats:
        """Â for each map."""
        return apply_filter(self.weights, maps)

    def gain(self, information_spectrum: Floats) -> float:
        """σ²_MF Σ |τ̃|² J(k): the ceiling that an information spectrum gives this source."""
        kept = self.kept
        return (
            float(np.sum(self.source.weights[kept] * information_spectrum[kept])) / self.information
        )
