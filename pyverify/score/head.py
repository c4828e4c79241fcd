"""Combining fields into one test function, with every choice made on the validation maps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyverify.core.types import Floats
from pyverify.score.moments import Moments, solve

_FOLDS = 16
_CAUTION = 4
_MAPS_FOR_BANDS = 64


@dataclass(frozen=True, eq=False)
class Head:
    """One source's test function.

    Attributes:
        coefficients: (band, field).
        merit: Its gain over the linear fields on validation maps that did not fit it, shrunk
            where the gain is uncertain. Without that, an erratic head would win by luck.
    """

    coefficients: Floats
    merit: float


def fit_head(moments: Moments, linear: int, fields: Sequence[int], ridge: float = 1e-3) -> Head:
    """The best sum of the first `linear` fields and of `fields`, for one source's moments.

    Each band has its own linear coefficients. The others vary by band only if that validates.
    The ridge keeps a nearly linear field from being scaled up until its noise takes over.
    """
    folds = moments.grouped(np.arange(len(moments.gram)) % _FOLDS)
    gram, response = folds.gram.sum(axis=0), folds.response.sum(axis=0)

    def held_out(extra: Sequence[int], pooled: bool) -> Floats:
        return np.array(
            [
                folds.values(_coefficients(gram - g, response - r, linear, extra, pooled, ridge))[
                    index
                ]
                for index, (g, r) in enumerate(zip(folds.gram, folds.response, strict=True))
            ]
        )

    baseline, heads = held_out([], True), []
    for pooled in (True, False) if len(moments.gram) >= _MAPS_FOR_BANDS else (True,):
        gains = held_out(fields, pooled) - baseline
        gain, variance = gains.sum(), len(gains) * gains.var()
        merit = gain**3 / (gain**2 + _CAUTION * variance) if gain else 0.0
        heads.append(Head(_coefficients(gram, response, linear, fields, pooled, ridge), merit))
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
