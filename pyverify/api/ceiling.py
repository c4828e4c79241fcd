"""How much can any estimator gain over the matched filter in this noise?"""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Unpack

import numpy as np

from pyverify.api.noise import NoiseLike, NoiseOptions, beam_for, resolve_noise
from pyverify.api.optics import TemplateLike, resolve_templates
from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.data.documents import explaining
from pyverify.data.results import find_records
from pyverify.information.cells import Options, dense_cell, map_cells, model_cells
from pyverify.information.result import Ceiling
from pyverify.noise.dense import DenseMixture
from pyverify.noise.maps import MapSet


def ceiling(
    noise: NoiseLike | DenseMixture,
    template: TemplateLike | Sequence[TemplateLike] | None = None,
    *,
    maps_only: bool = False,
    keep_sources: bool = False,
    rungs: Sequence[str] | None = None,
    effort: Effort | str = Effort.STANDARD,
    seed: int = 0,
    device: str | None = None,
    **noise_options: Unpack[NoiseOptions],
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
    options = Options(Effort(effort), seed, device, rungs)
    settings = {"effort": options.effort.value, "seed": seed}
    if isinstance(noise, DenseMixture):
        if template is None or np.asarray(template).dtype.kind not in "biuf":
            raise InputError("a dense mixture needs its template as an array of numbers")
        cell = dense_cell(noise, np.asarray(template, float), "array", options)
        return Ceiling(noise="dense mixture", cells=[cell], **settings)

    resolved = resolve_noise(noise, **noise_options)
    templates = resolve_templates(template, resolved.pixel)
    beam_for(resolved, templates)
    if isinstance(resolved, MapSet):
        cells = map_cells(resolved, templates, options, keep_sources=keep_sources)
        return Ceiling(noise=resolved.name, unit=resolved.unit, cells=cells, **settings)
    return Ceiling(
        noise=resolved.name,
        model=resolved.model_dump(mode="json"),
        unit=resolved.unit,
        integrates_down=resolved.counts is None,
        cells=model_cells(resolved, templates, options, maps_only=maps_only),
        **settings,
    )


def load_ceilings(path: str | PathLike[str]) -> list[Ceiling]:
    """The ceilings that are stored in a JSON file, or in a folder of them."""
    results = []
    for file, record in find_records(Path(path), "ceiling"):
        with explaining(str(file), Ceiling):
            results.append(Ceiling.model_validate(record))
    return results
