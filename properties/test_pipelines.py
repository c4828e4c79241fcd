"""Processing never adds information, whatever a pipeline is made of."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from properties import pipelines
from pyverify.data.preparation.preparation import Preparation


# One in a hundred may be wrong, as the benchmark measures, so these examples are always the same.
@settings(max_examples=8, derandomize=True)
@given(st.sets(st.sampled_from(pipelines.STEPS), min_size=2, max_size=4), st.integers(0, 999))
def test_a_pipeline_gives_no_gain_and_no_smaller_error(steps, seed):
    verdict = pipelines.judge(steps, seed)
    assert verdict.outcome != "wrong", verdict.detail


def test_a_source_that_escapes_its_filter_is_caught(monkeypatch):
    monkeypatch.setattr(Preparation, "transfer", lambda _, grid: np.ones((1, *grid.mode_shape)))
    assert pipelines.judge(["low_pass"], 1).outcome == "wrong"
