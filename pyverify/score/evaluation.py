"""A test function's value on the evaluation maps, with an error from resampling them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyverify.core.estimate import Estimate, jackknife_error
from pyverify.core.types import Floats
from pyverify.score.moments import Moments, solve

_TAIL_SHARE = 0.5
_LOUD = 4

HEAVY_TAILS = {
    True: "A few of the simulated maps are far louder than the rest, and hold most of the error.",
    False: "A few maps are far louder than the rest. So that the lower bound holds for other maps "
    "of this noise too, they count against the matched filter only as much as the next loudest.",
}
"""What heavy tails mean for the result, for a model and for a user's maps."""


@dataclass(frozen=True)
class Measured:
    """An estimate, and whether a few maps hold so much of its variance that the error is low."""

    estimate: Estimate
    heavy_tailed: bool = False


@dataclass(frozen=True, eq=False)
class Anchor:
    """A control variate: its value on each evaluation map, and its mean from other maps."""

    values: Floats
    mean: Estimate


def against_exact_filter(
    moments: Moments, coefficients: Floats, anchor: Anchor | None = None, power: float = 1.0
) -> Measured:
    """The rung, where the maps were whitened by their true spectrum.

    The matched filter's squared output has a known mean, the source's total `power`, so it
    serves as a control variate.
    """
    anchors = [Anchor(moments.gram[..., 0, 0].sum(axis=1), Estimate(value=power))]
    anchors += [anchor] if anchor else []
    controls = np.column_stack([known.values - known.mean.value for known in anchors])
    values = moments.values(coefficients)
    slopes = np.linalg.lstsq(controls - controls.mean(axis=0), values - values.mean())[0]
    rest = Estimate.from_samples(values - controls @ slopes)
    error = math.hypot(rest.error, *(slopes * [known.mean.error for known in anchors]))
    heavy = is_heavy_tailed(values - controls @ slopes) and rest.error > error / 2
    return Measured(Estimate(value=rest.value, error=error), heavy)


def against_fitted_filter(
    folds: Sequence[Moments],
    coefficients: Sequence[Floats],
    references: Sequence[Moments],
    linear: int = 1,
    base: int = 1,
) -> Measured:
    """The rung over the best filter made of the first `base` fields, fitted on the same maps.

    The rung's own first `linear` coefficients are refitted there too. The errors of the spectrum
    then cancel, and cannot pass for an advantage. The error is the jackknife's.

    A noise with heavy tails now and then gives a map so loud that it ruins the linear filter, and
    the ratio for that sample is then far over the noise's own. So where a few maps hold most of the
    filter's variance, they are turned down in the reference, which can only lower the ratio.
    """
    tops = [_values(x, own, linear) for x, own in zip(folds, coefficients, strict=True)]
    quiet = _quietened(references)
    bottoms = [_values(x, np.zeros(x.response.shape[1:]), base) for x in quiet or references]
    found = _jackknife(tops, bottoms)
    return Measured(found.estimate, found.heavy_tailed or quiet is not None)


def _quietened(folds: Sequence[Moments]) -> list[Moments] | None:
    """With heavy tails, the moments once the few loudest maps have the power of the next."""
    levels = [x.gram[..., 0, 0].sum(axis=1) / x.response[..., 0].sum(axis=1) for x in folds]
    pooled = np.concatenate(levels)
    if not (is_heavy_tailed(pooled) and pooled.max() > _LOUD * np.median(pooled)):
        return None
    cap = np.sort(pooled)[-1 - _few(len(pooled))]
    return [
        Moments(x.gram * np.minimum(cap / level, 1)[:, None, None, None], x.response)
        for x, level in zip(folds, levels, strict=True)
    ]


def fitted_filter(folds: Sequence[Moments]) -> Measured:
    """The best stationary filter's information, relative to that which the spectrum predicts."""
    response = [moments.response[..., 0].sum(axis=1) for moments in folds]
    tops = [_values(moments, np.zeros(moments.response.shape[1:]), 1) for moments in folds]
    return _jackknife(tops, [r.sum() - np.r_[0, r] for r in response])


def is_heavy_tailed(values: Floats) -> bool:
    """Whether a handful of the values, and under 2% of them, hold half of their variance."""
    squares = np.sort((values - values.mean()) ** 2)[::-1]
    return bool(squares[: _few(len(values))].sum() > _TAIL_SHARE * squares.sum())


def _few(count: int) -> int:
    return int(np.clip(count // 50, 1, 5))


def _values(moments: Moments, coefficients: Floats, linear: int) -> Floats:
    """The summed rung with its linear part refitted: on all maps, then without each in turn."""
    gram = moments.gram[..., :linear, :linear]
    gap = moments.response[..., :linear] - np.einsum(
        "nbij,bj->nbi", moments.gram[:, :, :linear], coefficients
    )
    fixed, gram, gap = (
        x.sum(axis=0) - np.concatenate([np.zeros_like(x[:1]), x])
        for x in (moments.values(coefficients), gram, gap)
    )
    return np.asarray(fixed + (gap * solve(gram, gap, ridge=1e-12)).sum(axis=(1, 2)))


def _jackknife(tops: Sequence[Floats], bottoms: Sequence[Floats]) -> Measured:
    """The ratio of sums over folds. Each array is a fold's total, then its leave-one-outs."""
    top, bottom = sum(x[0] for x in tops), sum(x[0] for x in bottoms)
    ratios = np.concatenate(
        [(top - t[0] + t[1:]) / (bottom - b[0] + b[1:]) for t, b in zip(tops, bottoms, strict=True)]
    )
    estimate = Estimate(value=top / bottom, error=float(jackknife_error(ratios)))
    return Measured(estimate, is_heavy_tailed(ratios))
