"""Laws of the exact scores, for mixtures and for i.i.d. pixels, by quadrature."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from properties.covariances import mixtures, preprocessings
from properties.operators import generators
from properties.quadrature import ACCURACY, mixture_rule, rules, smooth_functions
from properties.theorems import mirrors


def random_function(rng, rule, size):
    """A linear filter plus bumps of that size: its values (n,), and gradients (n, d)."""
    bumps, gradients = smooth_functions(rng, rule.points, 3)
    weights, heights = rng.standard_normal(rule.size), size * rng.normal(0, 2, 3)
    return rule.points @ weights + bumps @ heights, weights + heights @ gradients


@mirrors("Noise.covariance_with_score", "excess_score_nonneg", "one_le_ceiling")
@given(rules)
def test_the_score_is_dual_to_the_noise_and_its_excess_is_nonnegative(rule):
    """Stein's identity as E[s nᵀ] = 1, and then Δ = J − N⁻¹ ⪰ 0."""
    assert rule.probabilities.sum() == pytest.approx(1, abs=ACCURACY)
    assert rule.mean(rule.points) == pytest.approx(0, abs=ACCURACY)
    assert rule.inner(rule.scores, rule.points) == pytest.approx(np.eye(rule.size), abs=ACCURACY)
    scale = np.trace(rule.covariance)
    assert rule.inner(rule.points, rule.points) == pytest.approx(
        rule.covariance, abs=ACCURACY * scale
    )
    assert np.linalg.eigvalsh(rule.fisher - np.linalg.inv(rule.covariance)).min() >= -ACCURACY


@mirrors("stein", "rung_le_information")
@given(rules, generators)
def test_steins_identity_holds_and_no_rung_exceeds_the_information(rule, rng):
    """E[f s] = E[∇f], and 2E[τ·∇f] − E[f²] ≤ I even for the best sum of the functions."""
    values, gradients = smooth_functions(rng, rule.points, 4)
    slopes = np.tensordot(rule.probabilities, gradients, 1)
    assert rule.inner(values, rule.scores) == pytest.approx(slopes, abs=ACCURACY)

    template = rng.standard_normal(rule.size)
    values = np.column_stack([values, rule.points])
    response, gram = np.r_[slopes @ template, template], rule.inner(values, values)
    best = np.linalg.solve(gram + 1e-6 * np.eye(len(gram)), response)
    rung = 2 * best @ response - best @ gram @ best
    assert rung <= template @ rule.fisher @ template * (1 + ACCURACY)


@mirrors("cauchy_schwarz", "cramer_rao", "advantage_le_ceiling")
@given(rules, generators, st.sampled_from([1.0, 0.1, 0.0]))
def test_no_biased_estimator_beats_cramer_rao(rule, rng, size):
    """The estimator is any function of the data, and 1 + g′ is the slope of its mean."""
    template = rng.standard_normal(rule.size)
    estimates, gradients = random_function(rng, rule, size)
    slope = rule.mean(gradients @ template)
    variance = rule.mean((estimates - rule.mean(estimates)) ** 2)
    assert slope**2 <= variance * (template @ rule.fisher @ template) * (1 + ACCURACY)


@mirrors("ceiling_eq_one_iff")
@given(mixtures(st.just(2)), preprocessings(2), generators)
def test_the_headroom_is_the_scores_distance_from_the_matched_filter(mixture, matrix, rng):
    rule, template = mixture_rule(mixture, matrix), rng.standard_normal(2)
    weights = np.linalg.solve(rule.covariance, template)
    distance = rule.mean((rule.scores @ template - rule.points @ weights) ** 2)
    assert rule.ceiling(template) - 1 == pytest.approx(
        distance / (weights @ template), abs=ACCURACY
    )
    if len(mixture[1]) == 1:
        assert distance == pytest.approx(0, abs=1e-10)
