"""A stack is linear in its sources, whatever their positions, their groups and the sky level."""

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import pyverify
from benchmarks.sky import gaussians
from properties.models import seeds
from properties.theorems import mirrors


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=3, phases=[Phase.generate])
@example(26222, 84.7857, -44.4994, 2.00001, 0)
@given(seeds, st.floats(20, 300), st.floats(-300, -20), st.floats(1.5, 5), st.floats(-1e3, 1e3))
def test_overlapping_groups_come_back_with_their_own_means(seed, first, second, apart, level):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(15, 80, (2, 25))
    rows = {"x": np.r_[x, x + apart], "y": np.r_[y, y], "group": np.repeat([0, 1], 25)}
    sources = gaussians((100, 100), rows["x"], rows["y"], np.repeat([first, second], 25), 3)
    sky = rng.standard_normal((100, 100)) + sources + level * np.linspace(1, 1.01, 100)
    groups = pyverify.stack(sky, rows, "group", beam="3px", linear=True).groups
    for group, truth in zip(groups, (first, second), strict=True):
        assert group.peak.value == pytest.approx(truth, abs=5 * group.peak.error)
        assert 0.05 < group.peak.error < 0.3


@mirrors("cramer_rao", "null_never_raises_information")
@settings(max_examples=3, phases=[Phase.generate])
@given(seeds, st.floats(1, 2))
def test_a_linear_stack_attains_the_bound_that_nulling_the_other_group_sets(seed, apart):
    rng, shape = np.random.default_rng(seed), (200, 200)
    x, y = rng.uniform(15, 180, (2, 60))
    rows = {"x": np.r_[x, x + apart], "y": np.r_[y, y], "group": np.repeat([0, 1], 60)}
    unit = np.array([gaussians(shape, x + s, y, np.ones(60), 3).ravel() for s in (0, apart)])
    sky = rng.standard_normal(shape) + (np.array([3, -2]) @ unit).reshape(shape)
    groups = pyverify.stack(sky, rows, "group", beam="3px", linear=True).groups
    bounds = np.sqrt(np.diag(np.linalg.inv(unit @ unit.T)))
    for group, truth, bound in zip(groups, (3, -2), bounds, strict=True):
        assert group.peak.value == pytest.approx(truth, abs=6.1 * bound)
        assert 0.9 * bound <= group.peak.error <= 1.5 * bound
