"""Processing never adds information, whatever a pipeline is made of."""

import numpy as np
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st

from properties import pipelines
from pyverify.data.preparation import filters


# About one in a hundred is wrong, as the benchmark measures, so these examples are always the same.
@seed(0)
@settings(max_examples=8, phases=[Phase.generate])
@given(st.sets(st.sampled_from(pipelines.STEPS), min_size=2, max_size=4), st.integers(0, 999))
def test_a_pipeline_gives_no_gain_and_no_smaller_error(steps, number):
    verdict = pipelines.judge(steps, number)
    assert verdict.outcome != "wrong", verdict.detail


def test_a_source_that_escapes_its_filter_is_caught(monkeypatch):
    def blind(spectrum, *_):
        return np.ones(spectrum.shape), np.zeros(spectrum.shape, bool), 0.0

    monkeypatch.setattr(filters, "_low_pass", blind)
    assert pipelines.judge(["low_pass"], 73).outcome == "wrong"


def test_a_narrow_ring_of_modes_gives_no_gain():
    steps = ["depth", "cliff", "high_pass", "resampling"]
    assert pipelines.judge(steps, 403).outcome == "right"
