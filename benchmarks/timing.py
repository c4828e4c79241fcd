"""Timing helpers that the benchmarks share."""

import time

import numpy as np


def timings(function, repeats, *, warm_up=True):
    """The wall time of each of `repeats` calls, in seconds."""
    if warm_up:
        function()
    seconds = np.empty(repeats)
    for i in range(repeats):
        start = time.perf_counter()
        function()
        seconds[i] = time.perf_counter() - start
    return seconds


def median_seconds(function, repeats=5, *, warm_up=True):
    return float(np.median(timings(function, repeats, warm_up=warm_up)))
