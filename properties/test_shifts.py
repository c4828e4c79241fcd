"""Laws that tie a score to the shifts of its noise, and the bounds that need no derivative."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from properties.models import pixel_models
from properties.operators import generators
from properties.quadrature import ACCURACY, smooth_functions
from properties.theorems import mirrors
from pyverify.noise.bounds.pixels import pixel_law
from pyverify.score.rung import differentiate


def core_of(law):
    """The values, probabilities and scores in order, without the farthest tails."""
    order = np.argsort(law.values)
    kept = order[law.probabilities[order] > 1e-9 * law.probabilities.max()]
    return law.values[kept], law.probabilities[kept], law.score[kept]


@mirrors("law_fixes_score")
@given(pixel_models())
def test_the_score_is_the_derivative_of_the_likelihood_ratio(model):
    values, probabilities, score = core_of(pixel_law(model))
    slope = -np.gradient(probabilities, values) / probabilities
    assert probabilities @ (slope - score) ** 2 <= ACCURACY


@mirrors("hammersley_chapman_robbins")
@given(pixel_models(), generators, st.sampled_from([1, 30, 120]))
def test_a_finite_shift_moves_no_mean_past_its_bound(model, rng, shift):
    """The least shift is under a hundredth of the noise, and there the bound is the ceiling."""
    law = pixel_law(model)
    values, probabilities, _ = core_of(law)
    amplitude, values, before = values[shift] - values[0], values[shift:], probabilities[shift:]
    ratio = probabilities[:-shift] / before
    divergence = before @ (ratio - 1) ** 2
    estimator = values + smooth_functions(rng, values[:, None], 3)[0] @ rng.normal(0, 2, 3)
    estimator -= before @ estimator
    assert (before @ (estimator * ratio)) ** 2 <= before @ estimator**2 * divergence * 1.001
    if shift == 1:
        # The mean over both signs of the shift has no term of first order in it.
        both_ways = (divergence + before @ ((ratio - 1) ** 2 / ratio)) / 2
        variance = model.mean_spectrum[0, 0]
        assert law.eta == pytest.approx(variance * both_ways / amplitude**2, rel=1e-3)


@mirrors("finite_rung_le_information")
@given(st.floats(0.05, 2), generators)
def test_central_differences_fall_short_of_their_bound_by_the_distance_from_the_score(step, rng):
    """One pixel of unit Gaussian noise, whose shifts by ±h have the score tanh(hx)/h."""
    points, width = np.linspace(-9, 9, 721, retstep=True)
    chance = width * np.exp(-(points**2) / 2) / np.sqrt(2 * np.pi)
    height, centre = rng.normal(0, 1, 2)

    def score(x):
        return np.tanh(step * x) / step

    def field(x):
        return score(x) + height * np.exp(-((x - centre) ** 2))

    def paired_square(f):
        return chance @ (f(points + step) ** 2 + f(points - step) ** 2) / 2

    jet = np.stack([points, np.ones_like(points)]).reshape(2, -1, 1, 1, 1)
    value, tangent = differentiate(lambda x: field(x)[:, None], jet, step).reshape(2, -1)
    rung = chance @ (2 * tangent - value**2)
    bound = paired_square(score) + step**2 * chance @ tangent**2
    assert rung == pytest.approx(bound - paired_square(lambda x: field(x) - score(x)), abs=ACCURACY)
