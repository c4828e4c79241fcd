"""Laws of the posterior chains: the hypothesis of the two-chain bound, and then the bound."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from properties.models import beams, independent_pixels, number_counts, seeds, shapes, templates
from properties.operators import generators
from properties.theorems import mirrors
from properties.tolerances import SmallEffort, allowance, assert_binomial, assert_chi_square
from pyverify.core.grid import Grid, power
from pyverify.core.templates import COMPACT
from pyverify.noise.bounds.chains import MATCHED_FILTER, SourceSampler, chain_bracket
from pyverify.noise.bounds.pixels import pixel_law
from pyverify.noise.modelled import complete_data_bound


@mirrors("balanced_sweep_keeps_law")
@given(shapes(30, 41), beams(2), st.floats(0.1, 1.5), st.integers(3, 40), generators)
def test_a_chain_from_the_truth_stays_in_the_posterior(shape, beam, step, levels, rng):
    """So its state is as good as the truth: it has the prior's law, and leaves the background."""
    grid, prior = Grid(shape), np.exp(-rng.uniform(0, 5) * np.linspace(0, 1, levels))
    prior[0] *= rng.uniform(1, 10)
    prior /= prior.sum()
    response = step * beam.transfer(grid) * np.exp(-2j * np.pi * grid.kx * rng.integers(2))
    precision = 1 / (1 + rng.uniform(0, 3) * np.exp(-20 * grid.k**2))
    sampler = SourceSampler(grid, prior, response, precision)
    truth = sampler.draw(rng)
    modes = sampler.observe(truth, rng)

    background = sampler.score(modes, truth, rng, sweeps=1, burn=5) / precision
    assert_chi_square(grid.total(power(background) * precision), grid.size)
    state = np.rint(grid.inverse((modes - background) / response))
    assert (state != truth.flux).any()
    for level in (1, levels // 2):
        assert_binomial((state < level).sum(), grid.size, prior[:level].sum())


MAPS = 16
"""How many maps a unit of effort buys at these sizes."""

counts = number_counts(st.floats(0.3, 1), st.floats(1, 2))


def short_bracket(sampler, matched, seed):
    effort = SmallEffort((1, 8))
    return chain_bracket(sampler, [matched], [MATCHED_FILTER], effort=effort, seed=seed)[0]


@mirrors("two_chain_bound", "rung_le_information", "information_ordering")
@given(shapes(18, 22), counts, templates, seeds)
def test_short_chains_bracket_the_exact_ceiling(shape, counts, template, seed):
    """Jensen's inequality needs no mixing, so eight sweeps must do."""
    model = independent_pixels(shape=shape, counts=counts)
    matched, eta = model.matched_filter(template), pixel_law(model).eta
    bracket = short_bracket(SourceSampler.for_model(model), matched, seed)
    assert bracket.lower.value - allowance(bracket.lower, MAPS) <= eta
    assert eta <= bracket.upper.value + allowance(bracket.upper, MAPS)


class FrozenSampler(SourceSampler):
    """The worst mixing there is."""

    def score(self, modes, start, rng, sweeps, burn=0):
        return self.precision * (modes - self.response * self.grid.forward(start.flux))


@mirrors("two_chain_bound", "lazy_chains_overshoot", "complete_data_bound")
@given(shapes(18, 22), counts, beams(1.5), seeds)
def test_chains_that_never_move_give_the_complete_data_bound(shape, counts, beam, seed):
    """The lower end falls short of it by the power of the sources that its chains guess."""
    model = independent_pixels(shape=shape, counts=counts).replace(beam=beam, floor=2)
    matched = model.matched_filter(COMPACT)
    bracket = short_bracket(FrozenSampler.for_model(model), matched, seed)
    upper = complete_data_bound(model, matched).details.complete_data
    lower = upper - matched.gain(model.event_spectrum / model.background**2)
    for end, expected in ((bracket.lower, lower), (bracket.upper, upper)):
        assert end.value == pytest.approx(expected, abs=allowance(end, MAPS))
