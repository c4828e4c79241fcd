"""The exact ceiling of a stationary Gaussian mixture.

The score is s̃ = ñ·E[1/S_z | n], so η is the well-inferable bound less the missing information,
σ²_MF E Σ |τ̃|²|ñ|² Var(1/S_z | n). Only that small term is Monte Carlo. Its periodograms come from
Gamma laws, without a map, and one of them tests the source at every position.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pyverify.core.covariance import MatchedFilter
from pyverify.core.effort import Effort
from pyverify.core.estimate import Estimate
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.threads import serial_blas, thread_map
from pyverify.core.types import Floats
from pyverify.noise.bounds.latents import LatentTable, SpectralNodes, mean_and_variance
from pyverify.noise.laws import Discrete
from pyverify.noise.model import latent_quadrature

_BATCH = 384
_THINNING = 8
_MAX_GRID_ENTRIES = 2**27
_MAX_BATCHES = 4096


@dataclass(frozen=True, eq=False)
class MixtureCeiling:
    """The result for each filter, in order.

    Attributes:
        eta: Exact if `converged`, and otherwise a lower bound.
        converged: Whether doubling the grid along any axis changed nothing that matters.
        nodes: The size of the latent grid along each axis.
        latent_errors: The median posterior standard deviation of each entry of the latent.
        information_spectrum: J(k).
    """

    eta: list[Estimate]
    converged: bool
    nodes: dict[str, int]
    latent_errors: dict[str, float]
    information_spectrum: Floats


@dataclass(frozen=True, eq=False)
class _Batch:
    """For each periodogram and class, in units of the ensemble's precision, times `weights`."""

    known: Floats  # The information for each source, if the latent were known.
    variance: Floats  # The missing information, by the posterior's variance.
    residual: Floats  # The same by the error of its mean. Any grid gives an upper bound on it.
    latent_sd: Floats
    weights: Floats  # How many of the latents that were drawn each periodogram stands for.


def spectral_nodes(table: LatentTable, sizes: Sequence[int]) -> SpectralNodes:
    """The product grid with that many nodes along each entry of the latent."""
    latents, weights = latent_quadrature(list(table.model.laws.values()), sizes)
    precisions = np.empty((len(latents), len(table.counts)), np.float32)
    log_weights, done = np.log(np.maximum(weights, 1e-300)), 0
    for block in table.blocks(latents):
        rows = slice(done, done + len(block))
        precisions[rows] = block
        log_weights[rows] += 0.5 * np.einsum("zc,c->z", np.log(precisions[rows]), table.counts)
        done += len(block)
    return SpectralNodes(latents, precisions, log_weights)


def exact_mixture(
    table: LatentTable,
    filters: Sequence[MatchedFilter],
    *,
    effort: Effort = Effort.STANDARD,
    seed: int = 0,
) -> MixtureCeiling:
    """η for each filter's source, to a relative error of 0.1%, 0.04% or 0.01% by effort."""
    tolerance = effort.pick(1e-3, 4e-4, 1e-4)
    bands, outside = table.bands([matched.band for matched in filters])
    well_inferable = np.array([matched.gain(table.mean_precision) for matched in filters])
    with serial_blas():
        nodes, sizes, grid_error = _refine(table, bands, tolerance, seed)
        converged = bool(np.all(grid_error <= tolerance))
        # Maps that confuse two discrete values can be too rare for the scatter to show them, so
        # the error allows for one more map that loses all that the quietest noise would give.
        unmet = np.zeros(len(filters))
        if any(isinstance(law, Discrete) for law in table.model.laws.values()):
            unmet = (nodes.precisions @ bands + outside).max(axis=0) / well_inferable
        missing, known, spreads = [], [], []
        lost, due = np.zeros(len(table.counts)), 4
        batches = thread_map(partial(_batch, table, bands, seed, nodes), range(1, _MAX_BATCHES))
        for batch in batches:
            by_class = batch.variance if converged else batch.residual
            lost += by_class.sum(axis=0)
            missing.append(by_class @ bands)
            known.append(batch.known)
            spreads.append(np.c_[batch.weights, batch.latent_sd])
            if len(missing) < due:
                continue
            due = min(_MAX_BATCHES - 1, due + 1 + due // 8)  # Each look reads all the batches.
            share, error = _ratio(np.vstack(missing), np.vstack(known))
            error = np.hypot(error, unmet * _THINNING / (len(missing) * _BATCH))
            if np.all(error <= tolerance * (1 - share)):
                break
    errors = well_inferable * np.hypot(error, grid_error if converged else 0)
    model, sds = table.model, np.vstack(spreads)
    medians = np.quantile(sds[:, 1:], 0.5, 0, method="inverted_cdf", weights=sds[:, 0])
    lost_spectrum = table.spread(lost / (len(missing) * _BATCH)) * filters[0].precision
    return MixtureCeiling(
        eta=[
            Estimate(value=v, error=e)
            for v, e in zip(well_inferable * (1 - share), errors, strict=True)
        ],
        converged=converged,
        nodes=dict(zip(model.laws, sizes, strict=True)),
        latent_errors=dict(zip(model.laws, medians.tolist(), strict=True)),
        information_spectrum=table.mean_precision - lost_spectrum,
    )


def _batch(
    table: LatentTable, bands: Floats, seed: int, nodes: SpectralNodes, index: int
) -> _Batch:
    """The true latents are drawn from their own law, so a coarse grid cannot look converged.

    A few quiet maps hold most of the information. So a latent gets its periodogram with a chance
    that follows its information, and then counts for the inverse of that chance.
    """
    rng = stream(seed, "periodograms", index)
    known = table.precisions(table.draw(rng, _BATCH))
    information = known @ bands + (1 - bands.sum(axis=0))
    shares = (information / information.mean(axis=0)).max(axis=1)
    chances = np.clip(shares / _THINNING, _THINNING**-2, 1)
    kept = rng.random(_BATCH) < chances
    known, counts = known[kept], 1 / chances[kept, None]
    periodograms = rng.gamma(table.counts / 2, 2, known.shape) / known
    weights = nodes.posterior(periodograms)
    mean, variance = mean_and_variance(weights, nodes.precisions)
    power = counts * periodograms / table.counts
    latent_sd = np.sqrt(mean_and_variance(weights, nodes.latents)[1])
    return _Batch(
        counts * information[kept], power * variance, power * (mean - known) ** 2, latent_sd, counts
    )


def _refine(
    table: LatentTable, bands: Floats, tolerance: float, seed: int
) -> tuple[SpectralNodes, list[int], Floats]:
    """Double each axis until that gains under `tolerance` of η, on the same periodograms.

    Returns the grid, its sizes, and the relative error that it leaves: the rule is at least of
    second order, so a third of the last gain along each axis.
    """

    def trial(sizes: list[int]) -> tuple[SpectralNodes, Floats]:
        nodes = spectral_nodes(table, sizes)
        batch = _batch(table, bands, seed, nodes, 0)
        return nodes, _ratio(batch.residual @ bands, batch.known)[0]

    sizes = [max(1, law.nodes // 2) for law in table.model.laws.values()]
    nodes, missing = trial(sizes)
    gains = np.full((len(sizes), bands.shape[1]), np.inf)
    for _ in track(range(12 * len(sizes)), "Refining the latent grid", 12 * len(sizes)):
        if (
            np.all(gains.sum(axis=0) / 3 <= tolerance)
            or 2 * nodes.precisions.size > _MAX_GRID_ENTRIES
        ):
            break
        axis = int(gains.max(axis=1).argmax())
        sizes[axis] *= 2
        nodes, finer = trial(sizes)
        gains[axis], missing = np.abs(missing - finer), finer
    return nodes, sizes, gains.sum(axis=0) / 3


def _ratio(top: Floats, bottom: Floats) -> tuple[Floats, Floats]:
    """The ratio of the columns' means, and its standard error."""
    ratio = top.mean(axis=0) / bottom.mean(axis=0)
    scatter = (top - ratio * bottom).std(axis=0, ddof=1)
    return ratio, scatter / bottom.mean(axis=0) / np.sqrt(len(top))
