"""Maps of a noise model, or noise maps with sources injected, written to a file."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Unpack

from pyverify.api.models import model_header
from pyverify.api.noise import NoiseLike, resolve_noise
from pyverify.core.errors import InputError
from pyverify.core.output import guarding_inputs
from pyverify.core.progress import track
from pyverify.data.reading import MapOptions
from pyverify.data.shapes import TemplateLike
from pyverify.data.stacks import write_stack
from pyverify.noise.model import batch_size
from pyverify.noise.modelled import ModelNoise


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
    if inject is not None:
        if template is None or start:
            raise InputError("--inject needs --template, and always starts at map 0")
        from pyverify.api.bench import resolve_scene, trial_bench
        from pyverify.api.injection import write_injected
        from pyverify.noise.bench.amplitudes import Amplitudes
        from pyverify.noise.bench.simulated import Purpose

        amplitudes = Amplitudes.parse(inject)
        scene = resolve_scene(noise, template, **noise_options)
        bench = trial_bench(
            *scene, Purpose.INJECTED_FILE, count, seed=seed, cutout=cutout, region=region
        )
        if len(bench) < count:
            raise InputError(f"{bench.name} gives only {len(bench)} complete maps, not {count}")
        write_injected(Path(path), bench, amplitudes, seed, announce)
        return
    if not (template is None and cutout is None and region is None):
        raise InputError("--template, --cutout and --region go with --inject")
    resolved = resolve_noise(noise, **noise_options)
    if not isinstance(resolved, ModelNoise):
        name = resolved.description.noise
        raise InputError(f"{name} is a file of maps, and only a model can be simulated")
    model = resolved.model
    batches = map(model.process, model.batches(range(start, start + count), seed=seed))
    tracked = track(batches, "Drawing maps", -(-count // batch_size(model)))
    write_stack(Path(path), (count, *model.shape), tracked, model_header(model, seed, start))
