"""The noise and the source of a trial, from what users give."""

from typing import Unpack

import numpy as np

from pyverify.api.noise import NoiseLike, resolve_noise
from pyverify.core.errors import InputError
from pyverify.core.templates import Template
from pyverify.core.types import Integers
from pyverify.data.dataset import MIN_SIDE, Dataset
from pyverify.data.reading import MapOptions
from pyverify.data.shapes import TemplateLike
from pyverify.noise.bench.base import MAX_MAPS, Bench
from pyverify.noise.bench.cutouts import find_cutouts
from pyverify.noise.bench.fingerprints import Fingerprints
from pyverify.noise.bench.observed import MapBench, cutout_shape
from pyverify.noise.bench.simulated import ModelBench, Purpose
from pyverify.noise.model import NoiseModel
from pyverify.noise.modelled import ModelNoise
from pyverify.noise.observed import MapNoise


def resolve_scene(
    noise: NoiseLike, template: TemplateLike, **options: Unpack[MapOptions]
) -> tuple[NoiseModel | Dataset, Template]:
    """The noise and the template, once it is clear that they go together."""
    resolved = resolve_noise(noise, **options)
    (shape,) = resolved.templates([template])
    if not isinstance(resolved, ModelNoise | MapNoise):
        raise InputError("a dense mixture has no maps, so only its ceiling can be computed")
    return resolved.model if isinstance(resolved, ModelNoise) else resolved.maps, shape


def model_bench(
    model: NoiseModel,
    template: Template,
    numbers: Integers,
    seed: int,
    cutout: int | None,
    region: str | None,
) -> ModelBench:
    """The model's maps with those numbers."""
    if region is not None:
        raise InputError("a region goes with maps from a file; a model's test maps are always new")
    if cutout is not None and cutout < MIN_SIDE:
        raise InputError(f"a cutout's side must be {MIN_SIDE} px or more, not {cutout}", cutout)
    return ModelBench.of(model, template, numbers, seed, cutout)


def trial_bench(
    noise: NoiseModel | Dataset,
    template: Template,
    purpose: Purpose,
    count: int,
    *,
    seed: int,
    cutout: int | None,
    region: str | None,
    trained: Fingerprints | None = None,
) -> Bench:
    """`count` maps of a model, or up to that many cutouts of a user's maps."""
    if not 1 <= count <= MAX_MAPS:
        raise InputError(f"the number of maps must be from 1 to {MAX_MAPS:,}, not {count}", count)
    if isinstance(noise, NoiseModel):
        return model_bench(noise, template, purpose + np.arange(count), seed, cutout, region)
    return MapBench.of(
        find_cutouts(noise, cutout_shape(noise, cutout), region, count, trained), template
    )
