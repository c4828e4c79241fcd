"""A stack is linear in its sources, whatever their positions, their groups and the sky level."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import pyverify
from benchmarks.sky import gaussians
from properties.models import seeds


@settings(max_examples=4, phases=[Phase.generate])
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
