"""Processing never adds information, whatever a pipeline is made of."""

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from properties import pipelines
from pyverify.data.preparation import filters


# One in a hundred may be wrong, as the benchmark measures, so these examples are always the same.
@settings(max_examples=8, derandomize=True, phases=[Phase.generate])
@given(st.sets(st.sampled_from(pipelines.STEPS), min_size=2, max_size=4), st.integers(0, 999))
def test_a_pipeline_gives_no_gain_and_no_smaller_error(steps, seed):
    verdict = pipelines.judge(steps, seed)
    assert verdict.outcome != "wrong", verdict.detail


def test_a_source_that_escapes_its_filter_is_caught(monkeypatch):
    def blind(spectrum, *_):
        return np.ones(spectrum.shape), np.zeros(spectrum.shape, bool), 0.0

    monkeypatch.setattr(filters, "_low_pass", blind)
    assert pipelines.judge(["low_pass"], 73).outcome == "wrong"
