"""The posterior chains against enumeration, and against an exact ceiling."""

import itertools

import numpy as np
import pytest
from scipy import special

import pyverify
from pyverify.core.beams import GaussianBeam
from pyverify.core.effort import Effort
from pyverify.core.grid import Grid, power
from pyverify.core.templates import COMPACT
from pyverify.noise.bounds.chains import MATCHED_FILTER, Sky, SourceSampler, chain_bracket


@pytest.mark.parametrize(
    ("shape", "levels", "strength"), [((2, 3), 6, 1.5), ((3, 3), 4, 4.0), ((1, 4), 16, 0.8)]
)
def test_the_mean_score_of_a_tiny_map_matches_enumeration(shape, levels, strength):
    grid, rng = Grid(shape), np.random.default_rng(0)
    prior = 1 / (1 + np.arange(levels)) ** 1.5
    response = strength * GaussianBeam(fwhm=1.2).transfer(grid)
    sampler = SourceSampler(grid, prior, response, 1 / (1 + np.exp(-9 * grid.k)))
    truth = Sky(rng.integers(levels, size=shape))
    modes = sampler.observe(truth, rng)

    states = np.array(list(itertools.product(range(levels), repeat=grid.size)))
    residuals = modes - response * grid.forward(states.reshape(-1, *shape).astype(float))
    log_weights = (
        np.log(prior)[states].sum(1) - grid.total(power(residuals) * sampler.precision) / 2
    )
    exact = grid.inverse(
        np.tensordot(special.softmax(log_weights), residuals, 1) * sampler.precision
    )

    runs = grid.inverse(np.array([sampler.score(modes, truth, rng, 4000, 100) for _ in range(16)]))
    error = runs.std(axis=0, ddof=1) / 4
    assert np.all(np.abs(runs.mean(axis=0) - exact) < 5 * error)
    assert error.max() < 0.03 * np.abs(exact).max()


def test_the_bracket_closes_on_solvable_confusion():
    noise = pyverify.model("confusion-beam")
    matched = noise.matched_filter(COMPACT)
    (bracket,) = chain_bracket(
        SourceSampler.for_model(noise), [matched], [MATCHED_FILTER], effort=Effort.QUICK
    )
    assert 3.5688 - 3 * bracket.upper.error < bracket.upper.value < 1.05 * 3.5688
    assert 0.9 * 3.5688 < bracket.lower.value < 3.5688 + 3 * bracket.lower.error


def test_any_counts_on_a_red_background_are_bracketed():
    counts = {"kind": "table", "flux": [0.5, 2, 8], "dn_ds": [3e4, 2e3, 1e2]}
    noise = pyverify.model("red-white", shape=(32, 32), floor=0.3, counts=counts)
    cell = pyverify.ceiling(noise, "compact", effort="quick", rungs=["quadratic"])
    assert 1.1 < cell.lower.value < cell.upper.value + 3 * cell.upper.error
    assert cell.upper.value < cell.complete_data


def test_only_sources_on_one_background_have_a_sampler():
    assert SourceSampler.for_model(pyverify.model("glitches")) is None
    assert (
        SourceSampler.for_model(pyverify.model("tilt", counts=pyverify.model("confusion").counts))
        is None
    )


def clustered(**changes):
    counts = {"kind": "table", "flux": [0.5, 2, 8], "dn_ds": [9e5, 3e4, 5e2]}
    fields = {"shape": (48, 48), "beam": "2.5px", "floor": 1, "counts": counts}
    return pyverify.model(**fields, clustering={"rms": 0.6, "outer": 24}, **changes)


def test_clustered_maps_have_the_spectrum_that_the_model_states():
    noise = clustered()
    ratio = power(noise.grid.forward(noise.draw(400))).mean(axis=0) / noise.mean_spectrum
    large = noise.grid.k < 0.07
    assert ratio[large].mean() == pytest.approx(1, abs=0.05)
    assert ratio[~large].mean() == pytest.approx(1, abs=0.01)
    assert noise.mean_spectrum[0, 1] > 5 * noise.replace(clustering=None).mean_spectrum[0, 1]


def test_clustering_needs_counts():
    with pytest.raises(pyverify.InputError, match="needs counts"):
        pyverify.model("white", clustering={"rms": 0.3})


def test_the_density_moves_and_keeps_its_law():
    """A draw from the posterior is as good as the truth, so it has the prior's variance."""
    density, rng = SourceSampler.for_model(clustered()).density, np.random.default_rng(0)
    gains, moved = [], []
    for _ in range(40):
        flux, truth = density.draw(rng)
        field = truth
        for _ in range(8):
            field = density.move(flux, field, rng)
        gains.append([np.mean(field**2 - truth**2), np.mean((field - truth) * flux) / flux.mean()])
        moved.append(np.std(field - truth))
    assert np.all(np.abs(np.mean(gains, 0)) < 4 * np.std(gains, 0) / 40**0.5)
    assert np.mean(moved) > 0.15


def test_chains_on_clustered_sources_obey_steins_identity():
    """E[s nᵀ] = 1 holds for the true score alone, and fails if the moves ignore the density."""
    noise = clustered()
    sampler, rng, large = (
        SourceSampler.for_model(noise),
        np.random.default_rng(1),
        noise.grid.k < 0.1,
    )
    blind = SourceSampler.for_model(noise.replace(clustering=None))
    products = []
    for _ in range(100):
        truth = sampler.draw(rng)
        modes = sampler.observe(truth, rng)
        scores = (
            sampler.score(modes, truth, rng, 24, 8),
            blind.score(modes, blind.draw(rng), rng, 24, 8),
        )
        products.append([(x * sampler.centred(modes).conj()).real[large].mean() for x in scores])
    (right, wrong), errors = np.mean(products, 0), np.std(products, 0) / 10
    assert abs(right - 1) < 3.5 * errors[0] < 0.25
    assert wrong - 1 > 5 * errors[1]
