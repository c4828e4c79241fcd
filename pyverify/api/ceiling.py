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
    mask_above: float | None = None,
    rungs: Sequence[str] | None = None,
    effort: Effort | str = Effort.STANDARD,
    seed: int = 0,
    device: str | None = None,
    **noise_options: Unpack[MapOptions],
) -> Ceiling:
    """How much smaller than the matched filter's could any estimator's error be in this noise?

    The answer is the ceiling η: the matched filter's variance over the smallest that an unbiased
    estimator can have (Basu, arXiv:2609.10475). It is exact for many models. Otherwise the result
    has a lower bound, from estimators fitted to the maps, and an upper bound if one is known.

    Args:
        noise: A model or its name, a TOML file, maps (a file, a folder, a pattern, a list of
            files or an array), or a `DenseMixture`.
        template: One source shape or a list of them. The default is `compact`, a point source,
            and `extended`, a cluster-like one.
        maps_only: Find only the lower bound, from the maps alone, even if they come from a model.
        keep_sources: Count the bright objects in a survey map as noise, and do not mask them.
        mask_above: The significance, in robust standard deviations, over which they are masked.
            The default is 12. Fainter sources count as noise, so η depends on it.
        rungs: The classes of estimator to fit. The default is the fast ones.
        effort: `quick`, `standard` or `thorough`. More effort gives smaller errors.
        seed: The same seed gives the same result, whatever the number of threads.
        device: Where the rungs that are networks run. The default is CUDA if there is one.
        noise_options: What a file does not say about its maps, such as `beam`, `pixel`, `mask`,
            `depth` and `sed`. Every function that takes maps takes the same ones.

    Raises:
        InputError: With a message that names the cause.
    """
    options = Options(Effort(effort), seed, device, rungs, maps_only)
    resolved = resolve_noise(
        noise, keep_sources=keep_sources, mask_above=mask_above, **noise_options
    )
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
