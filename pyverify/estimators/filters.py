"""The matched filter, what a prior adds to it, and filters that adapt to each map's spectrum.

The oracle is told each map's latent: the parameters that set its spectrum. The other adaptive
filters infer it from the map, once the source is taken out, so that their weights do not depend on
the amplitude.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError
from scipy import sparse, special

from pyverify.core.covariance import MatchedFilter, apply_filter
from pyverify.core.errors import InputError
from pyverify.core.grid import power
from pyverify.core.templates import Source
from pyverify.core.types import Complexes, Floats
from pyverify.estimators.base import Arrays, Card, Estimator, Recipe
from pyverify.noise.bench.base import Bench
from pyverify.noise.bounds.latents import LatentTable, SpectralNodes, mean_and_variance
from pyverify.noise.bounds.mixture import spectral_nodes
from pyverify.noise.model import NoiseModel

_ITERATIONS = 3
_MAX_ENTRIES = 2**26


@dataclass(eq=False, repr=False)
class LinearFilter(Estimator):
    """Â = Σ weights·d − offset. The offset is its mean on noise, which is 0 for a model."""

    weights: Floats
    offset: float
    shifts = True

    @classmethod
    def fit(cls, card: Card, bench: Bench, recipe: Recipe) -> Self:
        """The bench's own filter. For one band its weights are (ny, nx)."""
        return cls(card, bench.weights[0] if card.bands == 1 else bench.weights, bench.filter_mean)

    def estimate(self, maps: Floats) -> Floats:
        """The filter's output."""
        return apply_filter(self.weights.reshape(maps.shape[1:]), maps) - self.offset

    def state(self) -> tuple[dict[str, Any], Arrays]:
        """The weights and the offset."""
        return {"offset": self.offset}, {"weights": self.weights}

    @classmethod
    def restore(cls, card: Card, arrays: Arrays, device: str | None) -> Self:
        """From the weights and the offset."""
        return cls(card, arrays["weights"], float(card.settings["offset"]))


@dataclass(eq=False, repr=False)
class Tweedie(LinearFilter):
    """The posterior mean given the filter's output, for a prior of equally likely amplitudes."""

    prior: Floats
    shifts = False

    @classmethod
    def fit(cls, card: Card, bench: Bench, recipe: Recipe) -> Self:
        """The bench's filter, with the recipe's prior."""
        linear = LinearFilter.fit(card, bench, recipe)
        return cls(card, linear.weights, linear.offset, recipe.prior)

    def estimate(self, maps: Floats) -> Floats:
        """The posterior means."""
        return tweedie_mean(super().estimate(maps), self.card.sigma_mf, self.prior)

    def state(self) -> tuple[dict[str, Any], Arrays]:
        """The filter's, and the prior."""
        settings, arrays = super().state()
        return settings, arrays | {"prior": self.prior}

    @classmethod
    def restore(cls, card: Card, arrays: Arrays, device: str | None) -> Self:
        """From the filter's state and the prior."""
        return cls(card, arrays["weights"], float(card.settings["offset"]), arrays["prior"])


def tweedie_mean(outputs: Floats, sigma: float, prior: Floats) -> Floats:
    """y + σ² d log p(y)/dy, where p is the prior smoothed by Gaussian noise of rms σ."""
    distances = (prior - outputs[:, None]) / sigma
    log_slope = (special.softmax(-(distances**2) / 2, axis=1) * distances).sum(axis=1) / sigma
    return np.asarray(outputs + sigma**2 * log_slope)


def oracle_estimates(
    model: NoiseModel, source: Source, modes: Complexes, latents: Floats
) -> Floats:
    """The matched filter of each map's own spectrum. The model must have no `structure`."""
    kept = model.kept.ravel()
    precisions = 1 / model.gaussian_spectra(latents, np.flatnonzero(kept))
    overlaps = _overlaps(source, modes)[:, kept]
    return np.asarray(
        (overlaps * precisions).sum(axis=1)
        / (precisions * source.weights.ravel()[kept]).sum(axis=1)
    )


def _overlaps(source: Source, modes: Complexes) -> Floats:
    """Re(τ̃* d̃) with each mode's multiplicity, for a source at the centre, (maps, modes)."""
    centred = source.grid.forward(source.image).conj() * source.grid.multiplicity
    return np.asarray((modes * centred).real.reshape(len(modes), -1))


@dataclass(eq=False, repr=False)
class ModelFilter(Estimator):
    """A filter that is built from a model whose maps are each Gaussian, given their latent."""

    model: NoiseModel
    source: Source

    @classmethod
    def fit(cls, card: Card, bench: Bench, recipe: Recipe) -> Self:
        """Nothing is trained: the model says it all."""
        if bench.mixture is None or not bench.window.periodic:
            raise InputError(
                f"the {card.kind} filter needs whole maps, in one band, of a model whose spectrum "
                "varies from map to map. For other noise, train the score estimator."
            )
        return cls(card, bench.mixture.model, bench.mixture.matched.source)

    def state(self) -> tuple[dict[str, Any], Arrays]:
        """The model and the source."""
        settings = {"model": self.model.model_dump(mode="json")}
        try:
            NoiseModel.model_validate(settings["model"])
        except ValidationError as error:
            raise InputError(
                "a filter cannot be saved if its model has a beam image or a part of your own"
            ) from error
        return settings, {"source": np.stack([self.source.modes.real, self.source.modes.imag])}

    @classmethod
    def restore(cls, card: Card, arrays: Arrays, device: str | None) -> Self:
        """Rebuild the filter from the model and the source that `state` saved."""
        model, (real, imaginary) = (
            NoiseModel.model_validate(card.settings["model"]),
            arrays["source"],
        )
        return cls(card, model, Source(card.template, model.grid, real + 1j * imaginary))


class OracleFilter(ModelFilter):
    """The best linear filter for each map. Call it with `latents`, (maps, entries)."""

    shifts = True

    def __call__(self, maps: ArrayLike, latents: ArrayLike | None = None) -> Floats:
        """The amplitudes."""
        values = self.checked(maps)
        if latents is None:
            return self.estimate(values)
        known = np.asarray(latents, float).reshape(len(values), len(self.model.laws))
        return oracle_estimates(self.model, self.source, self.model.grid.forward(values), known)

    def estimate(self, maps: Floats) -> Floats:
        """Refuse, for want of the latents."""
        raise InputError("the oracle needs each map's latent; the mixture filter infers it")


class MixtureFilter(ModelFilter):
    """Solves τᵀs(d − Aτ) = 0 with the mixture's exact score, s̃ = ñ·E[1/S_z | n]."""

    shifts = True

    def estimate(self, maps: Floats) -> Floats:
        """The amplitudes."""
        return self._solve(maps)[0]

    def information(self, maps: ArrayLike) -> Floats:
        """Each map's Σ |τ̃|² E[1/S_z | n], which is its weight in a stack."""
        return self._solve(self.checked(maps))[1]

    @cached_property
    def _table(self) -> LatentTable:
        return LatentTable(self.model)

    @cached_property
    def _nodes(self) -> SpectralNodes:
        """Each law's own quadrature, or a coarser one where that would not fit in memory."""
        sizes = np.array([law.nodes for law in self.model.laws.values()])
        while sizes.prod() * len(self._table.counts) > _MAX_ENTRIES and sizes.max() > 1:
            sizes[sizes.argmax()] //= 2
        return spectral_nodes(self._table, sizes.tolist())

    @cached_property
    def _matched(self) -> MatchedFilter:
        return MatchedFilter(self.source, self.model.mean_spectrum, self.model.kept)

    def _solve(self, maps: Floats) -> tuple[Floats, Floats, sparse.csr_array]:
        """The amplitudes, the information and the posterior. Sums over classes of modes suffice."""
        table, matched, grid = self._table, self._matched, self.model.grid
        modes = grid.forward(maps[:, 0])
        overlaps = _overlaps(self.source, modes) * matched.precision.ravel()
        squares = np.array(
            [table.gather(x) for x in power(modes) * (grid.multiplicity * matched.precision)]
        )
        crosses = np.array([table.gather(x) for x in overlaps])
        own = table.gather(self.source.weights * matched.precision)
        outside = overlaps[:, ~table.varying].sum(axis=1)
        amplitudes = overlaps.sum(axis=1) / matched.information
        for _ in range(_ITERATIONS):
            a = amplitudes[:, None]
            posterior = self._nodes.posterior(squares - 2 * a * crosses + a**2 * own)
            precisions = mean_and_variance(posterior, self._nodes.precisions)[0]
            information = (precisions * own).sum(axis=1) + (matched.information - own.sum())
            amplitudes = ((precisions * crosses).sum(axis=1) + outside) / information
        return amplitudes, information, posterior


class WeightedMixtureFilter(MixtureFilter):
    """The mixture filter times I/E[I]. Their plain mean is the best stack of faint sources."""

    shifts = False

    def estimate(self, maps: Floats) -> Floats:
        """The weighted amplitudes."""
        amplitudes, information, _ = self._solve(maps)
        return amplitudes * information / self._mean_information

    @cached_property
    def _mean_information(self) -> float:
        return self._matched.gain(self._table.mean_precision) * self._matched.information


class WeightedFilter(MixtureFilter):
    """The ensemble's filter times b ∝ E[1/c | n]. Given the latent, its variance is σ²_MF·c."""

    shifts = False

    def estimate(self, maps: Floats) -> Floats:
        """The weighted amplitudes."""
        return np.asarray(self._matched(maps[:, 0]) * (self._solve(maps)[2] @ self._factors))

    @cached_property
    def _factors(self) -> Floats:
        band, outside = self._table.bands([self._matched.band])

        def inverse_levels(precisions: Floats) -> Floats:
            return np.asarray(1 / ((1 / precisions) @ band[:, 0] + outside[0]))

        nodes, probabilities = self._table.prior
        mean = probabilities @ np.concatenate(
            [inverse_levels(x) for x in self._table.blocks(nodes)]
        )
        return np.asarray(inverse_levels(self._nodes.precisions) / mean)
