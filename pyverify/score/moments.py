"""The two sums behind every rung's value, E[f_i f_j] and E[t̂·∇f_i], and the best mix of fields.

For stationary noise both are sums over modes, with the source entering only as a weight. So one
pass of the fields serves every template. The sums are kept apart for a few rings of |k|.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyverify.core.grid import Grid
from pyverify.core.types import Complexes, Floats, Integers
from pyverify.noise.samples import Batch
from pyverify.score.rung import weighted

_RING_EDGES = (0.02, 0.035, 0.055, 0.08, 0.11, 0.15, 0.2, 0.27, 0.38)
RINGS = len(_RING_EDGES) + 1

_FOLDS = 16
_CAUTION = 4
_MAPS_FOR_RINGS = 64


def ring_index(grid: Grid) -> Integers:
    """The ring of each mode."""
    return np.searchsorted(_RING_EDGES, grid.k)


@dataclass(frozen=True, eq=False)
class Moments:
    """Arrays that start with the axes (map, source, ring).

    Attributes:
        gram: E[f_i f_j], with two more axes over the fields.
        response: E[t̂·∇f_i], with one more.
    """

    gram: Floats
    response: Floats

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """All the parts' maps."""
        return cls(
            *(np.concatenate(x) for x in zip(*((p.gram, p.response) for p in parts), strict=True))
        )

    def grouped(self, labels: Integers) -> Self:
        """The sum over the maps with each label."""
        order = np.argsort(labels, kind="stable")
        starts = np.unique(labels[order], return_index=True)[1]
        return type(self)(*(np.add.reduceat(x[order], starts) for x in (self.gram, self.response)))

    def mixed(self, shares: Floats) -> Self:
        """A sum over the sources with these weights, without the source axis."""
        return type(self)(*(np.tensordot(shares, x, (0, 1)) for x in (self.gram, self.response)))

    def values(self, coefficients: Floats) -> Floats:
        """Each map's 2 t̂·∇f − f² for one source, where f has these coefficients (ring, field)."""
        linear = np.einsum("nbi,bi->n", self.response, coefficients)
        square = np.einsum("nbij,bi,bj->n", self.gram, coefficients, coefficients)
        return np.asarray(2 * linear - square)


class MomentMeter:
    """Measures `Moments` for whitened sources (source, band, ky, kx) with a total power of 1."""

    def __init__(self, grid: Grid, sources: Complexes) -> None:
        self._grid, self._filters = grid, np.asarray(sources.conj(), np.complex64)
        rings = ring_index(grid).ravel()
        self._order = np.argsort(rings, kind="stable")
        self._ends = 2 * np.cumsum(np.bincount(rings, minlength=RINGS))
        self._roots = np.sqrt(grid.multiplicity.ravel()[self._order]).astype(np.float32)

    def __call__(self, batch: Batch, fields: Complexes) -> Moments:
        """From the fields' jet (1 + probes, map, field, band, ky, kx). The first field is x."""
        grid, (_, maps, count) = self._grid, fields.shape[:3]
        trusted = batch.fade
        if batch.filled is not None:
            # A source adds nothing to what was drawn into a hole.
            trusted = ~batch.filled * (np.float32(1) if trusted is None else trusted)
        if trusted is not None:
            fields = weighted(grid, fields, trusted[:, None, None])
        gram = np.empty((maps, len(self._filters), RINGS, count, count))
        response = np.empty(gram.shape[:-1])
        for number, source in enumerate(self._filters):
            filtered = fields[:, :, :, 0] * source[0]
            for band in range(1, len(source)):
                filtered += fields[:, :, :, band] * source[band]
            if batch.scored is not None:
                filtered = weighted(grid, filtered, batch.scored[:, None])
            flat = np.take(filtered.reshape(*fields.shape[:3], -1), self._order, axis=-1)
            flat *= self._roots
            for ring, part in enumerate(np.split(flat.view(np.float32), self._ends[:-1], axis=-1)):
                gram[:, number, ring] = part[0] @ part[0].swapaxes(1, 2)
                response[:, number, ring] = (part[1:] @ part[1:, :, 0, :, None]).mean(axis=0)[
                    ..., 0
                ]
        return Moments(gram, response)


def solve(gram: Floats, response: Floats, ridge: float = 1e-6) -> Floats:
    """The coefficients that maximise 2c·r − cᵀGc, for each matrix in a stack."""
    diagonal = np.diagonal(gram, axis1=-2, axis2=-1)
    scale = np.divide(1, np.sqrt(diagonal), out=np.zeros(diagonal.shape), where=diagonal > 0)
    scaled = gram * scale[..., None] * scale[..., None, :] + ridge * np.eye(gram.shape[-1])
    return np.asarray(scale * np.linalg.solve(scaled, (scale * response)[..., None])[..., 0])


@dataclass(frozen=True, eq=False)
class Head:
    """One source's test function: a mix of the fields.

    Attributes:
        coefficients: (ring, field).
        merit: Its gain over the linear fields on validation maps that did not fit it, shrunk
            where the gain is uncertain. Without that, an erratic head would win by luck.
    """

    coefficients: Floats
    merit: float


def fit_head(
    moments: Moments,
    linear: int,
    fields: Sequence[int],
    ridge: float = 1e-3,
    *,
    whole: bool = False,
) -> Head:
    """The best sum of the first `linear` fields and of `fields`, for one source's moments.

    Each ring has its own linear coefficients. The others vary by ring only if that validates.
    The ridge keeps a nearly linear field from being scaled up until its noise takes over. With
    `whole`, the one field is a score already, and is also tried just as it is. If no mix
    validates, the head is the linear filter.
    """
    folds = moments.grouped(np.arange(len(moments.gram)) % _FOLDS)
    gram, response = folds.gram.sum(axis=0), folds.response.sum(axis=0)
    unfitted = np.zeros(response.shape)
    unfitted[:, linear - 1] = 1
    if not fields:
        return Head(unfitted, 0.0)

    def held_out(extra: Sequence[int], pooled: bool) -> Floats:
        return np.array(
            [
                folds.values(_coefficients(gram - g, response - r, linear, extra, pooled, ridge))[i]
                for i, (g, r) in enumerate(zip(folds.gram, folds.response, strict=True))
            ]
        )

    tried = [
        (_coefficients(gram, response, linear, fields, pooled, ridge), held_out(fields, pooled))
        for pooled in ((True, False) if len(moments.gram) >= _MAPS_FOR_RINGS else (True,))
    ]
    if whole:
        plain = np.zeros(response.shape)
        plain[:, list(fields)] = 1
        tried.append((plain, folds.values(plain)))
    # The linear filter is taken at its best, with its own coefficients or with the spectrum's.
    baseline = max(held_out([], True), folds.values(unfitted), key=np.sum)

    def merit(values: Floats) -> float:
        gain, variance = (values - baseline).sum(), len(values) * (values - baseline).var()
        return float(gain**3 / (gain**2 + _CAUTION * variance)) if gain else 0.0

    heads = [Head(unfitted, 0.0), *(Head(mix, merit(values)) for mix, values in tried)]
    return max(heads, key=lambda head: head.merit)


def _coefficients(
    gram: Floats, response: Floats, linear: int, fields: Sequence[int], pooled: bool, ridge: float
) -> Floats:
    """Take the linear part out of the fields, weigh what is left, and put the linear part back."""
    extra = list(fields)
    base, cross, own = (
        gram[:, :linear, :linear],
        gram[:, extra, :linear],
        gram[:, extra][:, :, extra],
    )
    best_linear, projections = solve(base, response[:, :linear]), solve(base[:, None], cross)
    residual = own * (1 + ridge * np.eye(len(extra))) - projections @ cross.transpose(0, 2, 1)
    gap = response[:, extra] - np.einsum("bel,bl->be", cross, best_linear)
    weights = solve(residual.sum(axis=0), gap.sum(axis=0)) if pooled else solve(residual, gap)
    coefficients = np.zeros(response.shape)
    coefficients[:, extra] = weights
    coefficients[:, :linear] = best_linear - np.einsum(
        "be,bel->bl", coefficients[:, extra], projections
    )
    return coefficients
