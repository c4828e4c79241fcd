"""Maps of a noise model, or noise maps with sources injected, written to a file."""

from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from pyverify.api.noise import NoiseLike, NoiseOptions, resolve_noise
from pyverify.api.optics import TemplateLike
from pyverify.core.beams import GaussianBeam
from pyverify.core.errors import InputError
from pyverify.core.progress import track
from pyverify.core.types import Floats
from pyverify.io.arrays import split_selector
from pyverify.io.labels import check_labels, labels_path, write_labels
from pyverify.io.stacks import check_destination, stack_bytes, write_stack
from pyverify.noise.drawing import batch_size
from pyverify.noise.model import NoiseModel


def simulate(
    noise: NoiseLike,
    count: int,
    path: str | PathLike[str],
    *,
    inject: str | None = None,
    template: TemplateLike | None = None,
    cutout: int | None = None,
    region: str | None = None,
    seed: int = 0,
    start: int = 0,
    announce: Callable[[str], None] = lambda text: None,
    **noise_options: Unpack[NoiseOptions],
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
    if inject is not None:
        if template is None or start:
            raise InputError("--inject needs --template, and always starts at map 0")
        _inject(
            noise,
            count,
            Path(path),
            inject,
            template,
            cutout,
            region,
            seed,
            announce,
            noise_options,
        )
        return
    if not (template is None and cutout is None and region is None):
        raise InputError("--template, --cutout and --region go with --inject")
    model = resolve_noise(noise, **noise_options)
    if not isinstance(model, NoiseModel):
        raise InputError(f"{model.name} is a file of maps, and only a model can be simulated")
    batches = map(model.process, model.batches(range(start, start + count), seed=seed))
    tracked = track(batches, "Drawing maps", -(-count // batch_size(model)))
    write_stack(Path(path), (count, *model.shape), tracked, model_header(model, seed, start))


def _inject(
    noise: NoiseLike,
    count: int,
    path: Path,
    inject: str,
    template: TemplateLike,
    cutout: int | None,
    region: str | None,
    seed: int,
    announce: Callable[[str], None],
    noise_options: NoiseOptions,
) -> None:
    from pyverify.api.bench import resolve_scene, trial_bench
    from pyverify.estimators.bench.amplitudes import Amplitudes
    from pyverify.estimators.bench.simulated import Purpose

    asked = Amplitudes.parse(inject)
    for given in (noise, template, *noise_options.values()):
        if (
            isinstance(given, str | PathLike)
            and split_selector(given)[0].resolve() == path.resolve()
        ):
            raise InputError(f"cannot write {path}: it is one of the inputs", path)
    resolved, source = resolve_scene(noise, template, **noise_options)
    bench = trial_bench(
        resolved, source, Purpose.INJECTED_FILE, count, seed=seed, cutout=cutout, region=region
    )
    if len(bench) < count:
        raise InputError(f"{bench.name} gives only {len(bench)} complete maps, not {count}", count)
    amplitudes, shape = asked.values(bench.sigma), (count * asked.steps, *bench.grid.shape)
    announce(
        f"{path} will take {stack_bytes(shape) / 1e6:,.1f} MB: {count:,} noise maps at "
        f"{asked.steps} "
        f"amplitudes, from {amplitudes[0]:.4g} to {amplitudes[-1]:.4g}, where σ_MF is "
        f"{bench.sigma:.4g}."
    )
    check_destination(path, shape)
    if beside := labels_path(path):
        check_labels(beside)

    def planes() -> Iterator[Floats]:
        for _, maps in track(bench.stream(), "Injecting sources", len(bench.blocks())):
            for plain in maps:
                yield from (plain[None] + amplitude * bench.source for amplitude in amplitudes)

    header = model_header(resolved, seed, 0) if isinstance(resolved, NoiseModel) else {}
    header |= {
        "INJECTED": source.name,
        "NOISE": bench.name,
        "SEED": seed,
        "PERIODIC": bench.periodic,
    }
    columns = {"map": np.arange(count).repeat(asked.steps), "amplitude": np.tile(amplitudes, count)}
    write_stack(path, shape, planes(), header, columns)
    if beside:
        write_labels(beside, columns)
        announce(f"Each plane's map and amplitude are in {beside}.")


def model_header(model: NoiseModel, seed: int, start: int) -> dict[str, Any]:
    """The keywords that let the maps be read back without options, and redrawn."""
    degrees = model.pixel / 3600
    header = {"MODEL": model.name, "SEED": seed, "FIRSTMAP": start, "PERIODIC": True}
    header |= {"CDELT1": -degrees, "CDELT2": degrees, "CUNIT1": "deg", "CUNIT2": "deg"}
    if isinstance(beam := model.visible_beam, GaussianBeam):
        minor = beam.fwhm if beam.minor is None else beam.minor
        header |= {"BMAJ": beam.fwhm * degrees, "BMIN": minor * degrees, "BPA": beam.angle}
    return header | ({"BUNIT": model.unit} if model.unit else {})
