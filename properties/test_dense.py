"""Laws of the ceiling of a mixture with explicit covariances."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from properties.covariances import mixtures, preprocessed, preprocessings
from properties.models import discrete_laws, levels
from properties.operators import generators
from properties.quadrature import ACCURACY, amplitude_ceiling, mixture_rule
from properties.theorems import mirrors
from properties.tolerances import SmallEffort, allowance
from pyverify.noise.dense import exact_dense
from pyverify.noise.laws import Discrete

EFFORT = SmallEffort(0.02)


def dense_ceiling(mixture, matrix, template, rng):
    noise, seed = preprocessed(mixture, matrix), int(rng.integers(2**32))
    return exact_dense(noise, matrix @ template, effort=EFFORT, seed=seed)


@mirrors("one_le_ceiling", "well_inferable_bound")
@given(mixtures(st.just(2)), preprocessings(2), generators)
def test_the_ceiling_equals_its_quadrature_under_any_preprocessing(mixture, matrix, rng):
    template = rng.standard_normal(2)
    result = dense_ceiling(mixture, matrix, template, rng)
    exact = mixture_rule(mixture, np.eye(2)).ceiling(template)
    assert result.lower.value == pytest.approx(exact, abs=allowance(result.lower) + ACCURACY)
    assert 1 - ACCURACY <= exact <= result.details.well_inferable + ACCURACY


@mirrors("ceiling_eq_one_iff", "one_le_mean_mul_mean_inv", "well_inferable_bound")
@given(mixtures(st.integers(1, 7)), st.data(), generators)
def test_preprocessing_moves_no_closed_form_and_a_gaussian_has_no_headroom(mixture, data, rng):
    covariances, weights = mixture
    template = rng.standard_normal(covariances.shape[1])
    result = dense_ceiling(mixture, data.draw(preprocessings(len(template))), template, rng)

    variance = 1 / (template @ np.linalg.solve(np.tensordot(weights, covariances, 1), template))
    known = variance * np.linalg.solve(covariances, template) @ template
    assert result.details.sigma_mf**2 == pytest.approx(variance, rel=1e-6)
    assert result.details.well_inferable == pytest.approx(weights @ known, rel=1e-6)
    assert result.details.one_source == pytest.approx(1 / (weights @ (1 / known)), rel=1e-6)
    assert 1 - 1e-6 <= result.details.one_source <= result.details.well_inferable + 1e-6
    assert 1 - allowance(result.lower) - 1e-6 <= result.lower.value <= result.details.well_inferable
    if len(weights) == 1:
        assert (result.lower.value, result.lower.error) == pytest.approx((1, 0), abs=1e-6)


@mirrors("well_inferable_bound", "latent_is_not_always_inferred")
@given(discrete_laws(levels), st.integers(1, 24), generators)
@example(Discrete(values=(1.5, 0.5, 0.5), weights=(1, 30, 1)), 23, np.random.default_rng(1382))
def test_the_error_covers_a_latent_that_is_seldom_mistaken(law, size, rng):
    amplitudes, weights = law.quadrature(1)
    mixture = amplitudes[:, None, None] ** 2 * np.eye(size), weights
    eta = dense_ceiling(mixture, np.eye(size), rng.standard_normal(size), rng).lower
    exact = amplitude_ceiling(amplitudes, weights, size)
    assert eta.value == pytest.approx(exact, abs=allowance(eta) + 1e-6)
