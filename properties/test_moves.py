"""The sampler's real moves, against Lean's specification of a Markov chain on finite states.

Every pixel of a large map holds the same datum and sees no other, so one sweep makes thousands of
trials of one move, whose posterior is known in closed form.
"""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from properties.operators import generators
from properties.theorems import mirrors
from properties.tolerances import assert_binomial
from pyverify.core.grid import Grid
from pyverify.noise.bounds.chains import Sky, SourceSampler

GRID = Grid((128, 128))


def one_sweep(prior, step, datum, start, rng):
    """The state after a sweep, where a step of flux adds `step` to unit white noise."""
    ones = np.ones(GRID.mode_shape)
    sampler = SourceSampler(GRID, prior, step * ones + 0j, ones)
    modes = GRID.forward(np.full(GRID.shape, datum))
    background = GRID.inverse(sampler.score(modes, Sky(start), rng, sweeps=1))
    return np.rint((datum - background) / step).astype(int)


def posterior(prior, step, datum):
    weights = prior * np.exp(-0.5 * (datum - step * np.arange(len(prior))) ** 2)
    return weights / weights.sum()


def metropolis(proposal, law):
    """`Move.metropolis`: the chance of going from each state (row) to each other (column)."""
    flow = law[:, None] * proposal
    accepted = proposal * np.minimum(1, flow.T / flow)
    return accepted + np.diag(1 - accepted.sum(axis=1))


@mirrors("metropolis_is_balanced")
@given(st.integers(2, 4), st.floats(-4, 4), generators)
def test_a_fresh_draw_is_accepted_as_the_specification_says(levels, datum, rng):
    """Fluxes this faint take no small step and are never shared, so a sweep is this one move."""
    prior, step = rng.dirichlet(np.full(levels, 5.0)), 0.49 / (levels - 1)
    start = rng.integers(levels, size=GRID.shape)
    end = one_sweep(prior, step, datum, start, rng)
    chances = metropolis(np.tile(prior, (levels, 1)), posterior(prior, step, datum))
    for (first, second), chance in np.ndenumerate(chances):
        assert_binomial((end[start == first] == second).sum(), (start == first).sum(), chance)


@mirrors("balanced_sweep_keeps_law")
@given(st.integers(6, 24), st.floats(0.3, 1), st.floats(0, 1), generators)
def test_a_sweep_of_every_move_keeps_the_exact_posterior(levels, step, brightness, rng):
    prior, datum = rng.dirichlet(np.full(levels, 2.0)), brightness * levels * step
    law = posterior(prior, step, datum)
    start = rng.choice(levels, GRID.shape, p=law)
    end = one_sweep(prior, step, datum, start, rng)
    assert (end != start).any()
    for level, chance in enumerate(law):
        assert_binomial((end == level).sum(), GRID.size, chance)
