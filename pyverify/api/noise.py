"""NOISE as users give it: a model's name, a TOML file, files of maps, or an array."""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any, Unpack

from pyverify.api.models import Model, model, models
from pyverify.core.errors import InputError
from pyverify.data.arrays import split_selector
from pyverify.data.reading import MapOptions, MapsLike, given_beams, given_pixel, read_dataset
from pyverify.noise.bands.noise import BandNoise
from pyverify.noise.interface import Noise
from pyverify.noise.model import NoiseModel
from pyverify.noise.modelled import ModelNoise
from pyverify.noise.observed import MapNoise

NoiseLike = MapsLike | Model | Noise

_LOWEST_MASK = 4
_OF_MAPS_ONLY = (
    "mask",
    "mask_marks",
    "depth",
    "depth_kind",
    "instrument_noise",
    "transfer",
    "plane",
    "unit",
    "frequency",
)


def resolve_noise(
    noise: NoiseLike,
    *,
    keep_sources: bool = False,
    changed: Mapping[str, Any] | None = None,
    mask_above: float | None = None,
    **options: Unpack[MapOptions],
) -> Noise:
    """The noise with those options applied. This is the one place that tells a model from maps."""
    if unknown := options.keys() - MapOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    if isinstance(noise, Noise):
        return noise
    masking = {"mask_above": mask_above}
    if isinstance(noise, Model) or (isinstance(noise, str | PathLike) and _names_a_model(noise)):
        for key, given in ({x: options.get(x) for x in _OF_MAPS_ONLY} | masking).items():
            if given is not None:
                flag = key.replace("_", "-")
                raise InputError(f"--{flag} goes with maps from a file, not with a model")
        beams = given_beams(options)
        changes = {
            "beam": beams[0] if len(beams) == 1 else beams or None,
            "pixel": given_pixel(options),
            "sed": options.get("sed"),
            "null": options.get("null"),
        }
        built = model(noise, **{key: x for key, x in changes.items() if x is not None})
        built = model(built, **changed or {})
        return ModelNoise(built) if isinstance(built, NoiseModel) else BandNoise(built)
    if changed:
        raise InputError(f"{noise} is a file of maps, so it has no model to change")
    if mask_above is None:
        return MapNoise(read_dataset(noise, options), keep_sources)
    if keep_sources or not mask_above >= _LOWEST_MASK:
        raise InputError(
            f"--mask-above takes {_LOWEST_MASK} or more, since a lower limit would mask the noise "
            "itself, and it does not go with --keep-sources"
        )
    return MapNoise(read_dataset(noise, options), threshold=mask_above)


def _names_a_model(noise: str | PathLike[str]) -> bool:
    """A TOML file, or a bare word that is no folder or pattern. A built-in name comes first."""
    path, text = split_selector(noise)[0], fspath(noise)
    word = not path.suffix and path.name == text and not path.is_dir() and "*" not in text
    return word or text in models(bands=True) or path.suffix.lower() == ".toml"
