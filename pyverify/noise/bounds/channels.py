"""Where a mixture's gain comes from, and how much of it one source can have.

With the Fisher band f and δ_z = log(S_z/S̄), the *coherent* channel is a change of the whole band's
level, which a weight map collects. The *incoherent* channel is a change of shape within the band,
which needs a filter for each map.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pyverify.core.covariance import MatchedFilter
from pyverify.core.record import Value
from pyverify.core.types import Floats
from pyverify.noise.bounds.latents import LatentTable

ENVELOPE_AMPLITUDES = (0.0, 0.125, 0.25, 0.375, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


class Channels(Value):
    """All gains are factors in variance over the ensemble's matched filter.

    Attributes:
        coherent: Var_z⟨δ⟩_f.
        incoherent: E_z Var_f(δ). The two add up to η − 1 only for small δ.
        weight_map: E[1/c] with c = ⟨S_z/S̄⟩_f: what weighting the maps alone gains at A = 0.
        oracle: σ²_MF/E_z[1/I_z]: what one bright source gains.
        envelope: Pairs of (A/σ_MF, the most that rescaling the ensemble's filter gains at that A).
    """

    coherent: float
    incoherent: float
    weight_map: float
    oracle: float
    envelope: list[tuple[float, float]]


def attainability_envelope(levels: Floats, weights: Floats, amplitudes: ArrayLike) -> Floats:
    """V(A) = 1/E[1/(c + A²)] − A²: the least variance of b(z)·Â with E[b] = 1.

    `levels` are the filter's variances c(z), `weights` their probabilities, and A is in σ_MF.
    """
    squares = np.square(np.asarray(amplitudes, float))
    return np.asarray(1 / (weights / (levels + squares[..., None])).sum(axis=-1) - squares)


def channels(table: LatentTable, filters: Sequence[MatchedFilter]) -> list[Channels]:
    """The channels of a Gaussian mixture for each filter's source, by quadrature."""
    nodes, weights = table.prior
    bands, outside = table.bands([matched.band for matched in filters])

    def averages(precision: Floats) -> Floats:
        delta = -np.log(precision)
        terms = np.stack([precision, 1 / precision, delta, delta**2])
        return np.asarray(np.einsum("azc,cs->saz", terms, bands))

    by_source = np.concatenate([averages(block) for block in table.blocks(nodes)], axis=2)
    results = []
    for (information, level, delta, square), rest in zip(by_source, outside, strict=True):
        gains = 1 / attainability_envelope(level + rest, weights, ENVELOPE_AMPLITUDES)
        results.append(
            Channels(
                coherent=np.sum(weights * (delta - np.sum(weights * delta)) ** 2),
                incoherent=np.sum(weights * (square - delta**2)),
                weight_map=gains[0],
                oracle=1 / np.sum(weights / (information + rest)),
                envelope=list(zip(ENVELOPE_AMPLITUDES, gains.tolist(), strict=True)),
            )
        )
    return results
