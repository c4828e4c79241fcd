"""Timing helpers that the benchmarks share."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Run:
    output: str
    seconds: float
    cpu_seconds: float
    gigabytes: float

    @property
    def json(self):
        return json.loads(self.output)

    def __str__(self):
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.0f} s of CPU), {self.gigabytes:.2f} GB"


def run_python(*arguments, folder=None, **environment):
    """A new interpreter, timed from its start. The memory is its peak, mapped files included."""
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=folder,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as child,
    ):
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            errors.seek(0)
            raise RuntimeError(f"{arguments} failed:\n{errors.read()}")
    cpu = usage.ru_utime + usage.ru_stime
    return Run(output, time.perf_counter() - start, cpu, usage.ru_maxrss * 1024 / 1e9)


def run_command(*arguments, **options):
    return run_python("-m", "pyverify", *arguments, **options)
