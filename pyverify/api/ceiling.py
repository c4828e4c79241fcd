"""How much can any estimator gain over the matched filter in this noise?"""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Unpack

from pyverify.api.noise import NoiseLike, resolve_noise
from pyverify.core.effort import Effort
from pyverify.data.documents import explaining, find_records
from pyverify.data.reading import MapOptions
from pyverify.data.shapes import TemplateLike
from pyverify.information.bracket import Options, find_cells
from pyverify.information.result import Ceiling


def ceiling(
    noise: NoiseLike,
    template: TemplateLike | Sequence[TemplateLike] | None = None,
    *,
    maps_only: bool = False,
    keep_sources: bool = False,
    rungs: Sequence[str] | None = None,
    effort: Effort | str = Effort.STANDARD,
    seed: int = 0,
    device: str | None = None,
    **noise_options: Unpack[MapOptions],
) -> Ceiling:
    """The ceiling η = σ²_MF·I: the most that an unbiased estimator can gain in variance.

    Args:
        noise: A model or its name, a TOML file, maps (a file, a folder, a pattern, a list of
            files or an array), or a `DenseMixture`.
        template: One source shape or a list of them. The default is `compact` and `extended`.
        maps_only: For a model, run just the ladder on its maps.
        keep_sources: In a single survey map, count detected sources as noise.
        rungs: The rungs to run. The default is all of them.
        effort: `quick`, `standard` or `thorough`.
        seed: The same seed gives the same result, whatever the number of threads.
        device: Where torch runs. The default is CUDA if there is one.
        noise_options: `beam`, `pixel`, `periodic`, `mask` and `depth`.

    Raises:
        InputError: With a message that names the cause.
    """
    options = Options(Effort(effort), seed, device, rungs, maps_only)
    resolved = resolve_noise(noise, keep_sources=keep_sources, **noise_options)
    cells = find_cells(resolved, resolved.templates(template), options)
    return Ceiling(
        **dict(resolved.description), effort=options.effort.value, seed=seed, cells=cells
    )


def load_ceilings(path: str | PathLike[str]) -> list[Ceiling]:
    """The ceilings that are stored in a JSON file, or in a folder of them."""
    results = []
    for file, record in find_records(Path(path), "ceiling"):
        with explaining(str(file), Ceiling):
            results.append(Ceiling.model_validate(record))
    return results
