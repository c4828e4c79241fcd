"""Noise maps with sources injected, written to a file for an estimator in any framework."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from pyverify.api.models import model_header
from pyverify.core.progress import track
from pyverify.core.types import Floats
from pyverify.data.stacks import (
    check_destination,
    check_labels,
    labels_path,
    stack_bytes,
    write_labels,
    write_stack,
)
from pyverify.noise.bench.amplitudes import Amplitudes
from pyverify.noise.bench.base import Bench
from pyverify.noise.bench.simulated import ModelBench


def write_injected(
    path: Path, bench: Bench, asked: Amplitudes, seed: int, announce: Callable[[str], None]
) -> None:
    """Write each of the bench's maps at every amplitude, with labels. The size is told first."""
    count, amplitudes = len(bench), asked.values(bench.sigma)
    shape = (count * asked.steps, *bench.grid.shape)
    announce(
        f"{path} will take {stack_bytes(shape) / 1e6:,.1f} MB: {count:,} noise maps at "
        f"{asked.steps} amplitudes, from {amplitudes[0]:.4g} to {amplitudes[-1]:.4g}, where σ_MF "
        f"is {bench.sigma:.4g}."
    )
    check_destination(path, shape)
    if beside := labels_path(path):
        check_labels(beside)

    def planes() -> Iterator[Floats]:
        for _, maps in track(bench.stream(), "Injecting sources", len(bench.blocks())):
            for plain in maps:
                yield from (plain[None] + amplitude * bench.source for amplitude in amplitudes)

    header = model_header(bench.model, seed, 0) if isinstance(bench, ModelBench) else {}
    header |= {
        "INJECTED": bench.template.name,
        "NOISE": bench.name,
        "SEED": seed,
        "PERIODIC": bench.periodic,
    }
    columns = {"map": np.arange(count).repeat(asked.steps), "amplitude": np.tile(amplitudes, count)}
    write_stack(path, shape, planes(), header, columns)
    if beside:
        write_labels(beside, columns)
        announce(f"Each plane's map and amplitude are in {beside}.")
