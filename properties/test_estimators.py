"""Laws of estimators and of their certification."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from properties.theorems import mirrors
from pyverify.estimators.certification.measurement import Performance
from pyverify.estimators.filters import tweedie_mean
from pyverify.noise.bounds.channels import attainability_envelope

AMPLITUDES = np.linspace(0, 6, 25)
NO_BAND = np.zeros(len(AMPLITUDES), bool)

seeds = st.integers(0, 2**32)
levels = st.lists(st.floats(0.05, 20), min_size=1, max_size=6).map(np.array)
priors = st.lists(st.floats(-3, 9), min_size=1, max_size=12).map(np.array)


def measure(estimates, noise):
    return Performance(AMPLITUDES, estimates, noise, np.arange(len(noise)), 1.0)


@mirrors("cramer_rao", "advantage_le_ceiling")
@given(seeds, st.floats(0.01, 3), st.floats(-5, 5), st.floats(0, 0.9))
def test_shrinking_an_estimator_never_changes_its_advantage(seed, factor, target, bend):
    noise = np.random.default_rng(seed).standard_t(5, 60)
    outputs = AMPLITUDES + noise[:, None]
    estimates = outputs + bend * np.sin(outputs)
    plain, shrunk = (
        measure(estimates, noise),
        measure(target + factor * (estimates - target), noise),
    )
    np.testing.assert_allclose(shrunk.advantage().value, plain.advantage().value, rtol=1e-6)
    np.testing.assert_allclose(shrunk.advantage().error, plain.advantage().error, atol=1e-6)
    assert shrunk.headline(NO_BAND).value == pytest.approx(plain.headline(NO_BAND).value)
    np.testing.assert_allclose(shrunk.variance.value, factor**2 * plain.variance.value, rtol=1e-6)


@mirrors("envelope_le_variance", "envelope_attained", "rescaledVariance_eq")
@given(levels, st.integers(0, len(AMPLITUDES) - 1), seeds)
def test_the_variance_of_a_rescaled_filter_follows_the_envelope(variances, place, seed):
    # Each level has the outputs ±√c, so that the sample's moments are the ensemble's.
    level = variances.repeat(4)
    noise = np.sqrt(level) * np.resize([1, -1], len(level))

    def variance_with(factors):
        estimates = (factors / factors.mean())[:, None] * (AMPLITUDES + noise[:, None])
        return measure(estimates, noise).variance.value * (1 - 1 / len(level))

    envelope = attainability_envelope(level, np.full(len(level), 1 / len(level)), AMPLITUDES)
    best = variance_with(1 / (level + AMPLITUDES[place] ** 2))
    other = variance_with(np.random.default_rng(seed).lognormal(size=len(variances)).repeat(4))
    assert best[place] == pytest.approx(envelope[place])
    assert np.all(np.minimum(best, other) >= envelope * (1 - 1e-9))


@given(priors, st.floats(0.2, 3), st.floats(-8, 14))
def test_tweedies_formula_equals_the_posterior_mean(prior, sigma, output):
    def log_density(y):
        return special.logsumexp(stats.norm.logpdf(y, prior, sigma))

    posterior = special.softmax(stats.norm.logpdf(output, prior, sigma))
    formula = output + sigma**2 * (log_density(output + 1e-5) - log_density(output - 1e-5)) / 2e-5
    (ours,) = tweedie_mean(np.array([output]), sigma, prior)
    assert ours == pytest.approx(posterior @ prior, abs=1e-9)
    assert ours == pytest.approx(formula, abs=1e-5)


@mirrors("advantage_le_ceiling", "ceiling_eq_one_iff")
@given(priors)
def test_no_prior_buys_an_advantage_in_gaussian_noise(prior):
    noise = stats.norm.ppf((np.arange(500) + 0.5) / 500)
    estimates = np.column_stack([tweedie_mean(a + noise, 1.0, prior) for a in AMPLITUDES])
    assert not measure(estimates, noise).advantage().exceeds(1, len(AMPLITUDES)).any()
