"""Maps of a noise model, or noise maps with sources injected, written to a file."""

import itertools
import math
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from pyverify.api.noise import NoiseLike, resolve_noise
from pyverify.core.errors import InputError
from pyverify.core.output import guarding_inputs
from pyverify.core.progress import track
from pyverify.core.types import Floats
from pyverify.data.reading import MapOptions
from pyverify.data.shapes import TemplateLike
from pyverify.data.stacks import (
    check_destination,
    check_labels,
    labels_path,
    stack_bytes,
    write_labels,
    write_stack,
)
from pyverify.estimators.certification.registration import Amplitudes
from pyverify.noise.bench.base import Bench, Purpose, Request, square


@guarding_inputs()
def simulate(
    noise: NoiseLike,
    count: int,
    path: str | PathLike[str],
    *,
    inject: str | None = None,
    template: TemplateLike | None = None,
    cutout: int | None = None,
    region: str | None = None,
    mask_above: float | None = None,
    seed: int = 0,
    start: int = 0,
    announce: Callable[[str], None] = lambda text: None,
    **noise_options: Unpack[MapOptions],
) -> None:
    """Stream maps `start` to `start + count − 1` of a model to a FITS, HDF5 or npy file.

    For maps in memory, use `pyverify.model(name).draw(count)`.

    With `inject`, such as `"0:120:41"` or `"0:6sigma:41"`, each of `count` noise maps is written
    at every amplitude of the `template` in turn, and the columns `map` and `amplitude` label the
    planes. The noise may then be a user's maps, with the `cutout` and `region` of `certify`. A
    model's are not those of a plain file. `announce` is told the size before anything is written.
    """
    if count < 1 or start < 0:
        raise InputError("the number of maps must be 1 or more, and the first index 0 or more")
    if inject is None and not (template is None and cutout is None and region is None):
        raise InputError("--template, --cutout and --region go with --inject")
    if inject is not None and (template is None or start):
        raise InputError("--inject needs --template, and always starts at map 0")
    resolved = resolve_noise(noise, mask_above=mask_above, **noise_options)
    header = resolved.header(seed, start)
    if inject is None:
        batches = resolved.drawn(range(start, start + count), seed)
        first = next(batches)
        tracked = track(
            itertools.chain([first], batches), "Drawing maps", math.ceil(count / len(first))
        )
        write_stack(Path(path), (count, *first.shape[1:]), tracked, header)
        return
    asked, (source,) = Amplitudes.parse(inject), resolved.templates([template])
    bench = resolved.bench(
        source, Request(Purpose.INJECTED_FILE, count, seed, square(cutout), region)
    )
    if len(bench) < count:
        raise InputError(f"{bench.name} gives only {len(bench)} complete maps, not {count}")
    _write_injected(Path(path), bench, asked.values(bench.sigma), header, announce)


def _write_injected(
    path: Path,
    bench: Bench,
    amplitudes: Floats,
    header: dict[str, Any],
    announce: Callable[[str], None],
) -> None:
    """Write each of the bench's maps at every amplitude, with labels. The size is told first."""
    count, steps = len(bench), len(amplitudes)
    shape = (count * steps, *bench.source.shape[len(bench.source) == 1 :])
    announce(
        f"{path} will take {stack_bytes(shape) / 1e6:,.1f} MB: {count:,} noise maps at "
        f"{steps} amplitudes, from {amplitudes[0]:.4g} to {amplitudes[-1]:.4g}. The matched "
        f"filter's error on the amplitude is {bench.sigma:.4g}."
    )
    check_destination(path, shape)
    if beside := labels_path(path):
        check_labels(beside)
    for note in bench.notes:
        announce(note)

    def planes() -> Iterator[Floats]:
        for _, maps in track(bench.stream(), "Injecting sources", len(bench.blocks())):
            for plain, amplitude in itertools.product(maps, amplitudes):
                yield (plain + amplitude * bench.source).reshape(1, *shape[1:])

    marks = {"INJECTED": bench.template.name, "NOISE": bench.name, "SEED": bench.seed}
    columns = {"map": np.arange(count).repeat(steps), "amplitude": np.tile(amplitudes, count)}
    write_stack(
        path, shape, planes(), header | marks | {"PERIODIC": bench.window.periodic}, columns
    )
    if beside:
        write_labels(beside, columns)
        announce(f"Each plane's map and amplitude are in {beside}.")
