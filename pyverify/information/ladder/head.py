"""Combining fields into one test function, with every choice made on the validation maps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyverify.core.types import Floats
from pyverify.information.ladder.moments import Moments, solve

_FOLDS = 8


@dataclass(frozen=True, eq=False)
class Head:
    """One source's test function.

    Attributes:
        coefficients: (band, field).
        validated: Its value on validation maps that did not fit it.
    """

    coefficients: Floats
    validated: float


def fit_head(moments: Moments, linear: int, fields: Sequence[int]) -> Head:
    """The best sum of the first `linear` fields and of `fields`, for one source's moments.

    Each band has its own linear coefficients. The others vary by band only if that validates.
    """
    folds = moments.grouped(np.arange(len(moments.gram)) % _FOLDS)
    gram, response = folds.gram.sum(axis=0), folds.response.sum(axis=0)
    heads = []
    for pooled in (True, False):
        score = 0.0
        for index, (g, r) in enumerate(zip(folds.gram, folds.response, strict=True)):
            rest = _coefficients(gram - g, response - r, linear, fields, pooled=pooled)
            score += folds.values(rest)[index]
        heads.append(Head(_coefficients(gram, response, linear, fields, pooled=pooled), score))
    return max(heads, key=lambda head: head.validated)


def _coefficients(
    gram: Floats, response: Floats, linear: int, fields: Sequence[int], *, pooled: bool
) -> Floats:
    """Take the linear part out of the fields, weigh what is left, and put the linear part back."""
    extra = list(fields)
    base, cross = gram[:, :linear, :linear], gram[:, extra, :linear]
    best_linear, projections = solve(base, response[:, :linear]), solve(base[:, None], cross)
    residual = gram[:, extra][:, :, extra] - projections @ cross.transpose(0, 2, 1)
    residual += 1e-6 * gram[:, extra][:, :, extra] * np.eye(len(extra))
    gap = response[:, extra] - np.einsum("bel,bl->be", cross, best_linear)
    weights = solve(residual.sum(axis=0), gap.sum(axis=0)) if pooled else solve(residual, gap)
    coefficients = np.zeros(response.shape)
    coefficients[:, extra] = weights
    coefficients[:, :linear] = best_linear - np.einsum(
        "be,bel->bl", coefficients[:, extra], projections
    )
    return coefficients
