"""Laws of rescaling the matched filter by a weight b(z) with E[b] = 1."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from properties.operators import generators
from properties.theorems import mirrors
from pyverify.noise.bounds.channels import attainability_envelope


@st.composite
def depths(draw):
    """The filter's variances c(z), over as much as eight decades, and their probabilities."""
    rng, count = draw(generators), draw(st.integers(1, 9))
    levels = 10 ** (draw(st.floats(0, 4)) * rng.uniform(-1, 1, count))
    return levels, rng.dirichlet(np.ones(count))


@mirrors("envelope_le_variance", "envelope_attained")
@given(depths(), st.floats(0, 30), st.sampled_from([1, 1e-3]), generators)
def test_no_rescaling_beats_the_envelope_and_one_attains_it(depth, amplitude, distance, rng):
    levels, chances = depth

    def variance(scales):
        return chances @ (scales**2 * levels) + amplitude**2 * chances @ (scales - 1) ** 2

    best = 1 / (levels + amplitude**2)
    best /= chances @ best
    change = distance * rng.standard_normal(len(levels))
    envelope = attainability_envelope(levels, chances, amplitude)
    assert envelope == pytest.approx(variance(best))
    assert envelope <= variance(best + change - chances @ change) * (1 + 1e-6)


@mirrors("one_le_mean_mul_mean_inv", "two_depths_have_an_envelope")
@given(depths(), st.lists(st.floats(0, 30), max_size=4))
def test_the_gain_falls_from_mean_times_mean_inverse_towards_one(depth, amplitudes):
    levels, chances = depth
    gains = chances @ levels / attainability_envelope(levels, chances, [0, *sorted(amplitudes)])
    assert gains[0] == pytest.approx((chances @ levels) * (chances @ (1 / levels)))
    assert (np.r_[gains[1:], 1] <= gains * (1 + 1e-6)).all()
