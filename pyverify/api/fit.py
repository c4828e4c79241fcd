"""What noise model describes these maps?"""

from os import PathLike
from pathlib import Path
from typing import Unpack

import numpy as np
import tomli_w

from pyverify.api.noise import resolve_noise
from pyverify.core.beams import ImageBeam
from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.output import check_writable, guarding_inputs, replacing
from pyverify.core.templates import COMPACT
from pyverify.data.reading import MapOptions, MapsLike
from pyverify.information.fit import Fit
from pyverify.noise.fitting.maps import fit_sky
from pyverify.noise.fitting.sky import UnfitError
from pyverify.noise.model import NoiseModel
from pyverify.noise.observed import MapNoise


@guarding_inputs()
def fit(
    maps: MapsLike,
    output: str | PathLike[str] | None = None,
    *,
    keep_sources: bool = False,
    effort: Effort | str = Effort.STANDARD,
    seed: int = 0,
    **noise_options: Unpack[MapOptions],
) -> Fit:
    """Source counts with errors, clustering, white noise and the remaining spectrum, as a model.

    Args:
        maps: A file, a folder, a pattern, a list of files or an array, in one band.
        output: A TOML file for the model. A measured beam goes beside it, as NAME.beam.fits.
        keep_sources: Do not mask bright objects.
        effort: `quick`, `standard` or `thorough`, which sets how much of a large map is used.
        seed: For the maps that are drawn from the model, to check it and to measure clustering.
        noise_options: `beam`, `pixel`, `mask`, `depth` and the others that go with maps.

    Raises:
        InputError: If the maps hold no sources on white noise. The message says why.
    """
    path = None if output is None else Path(output)
    if path is not None:
        if path.suffix.lower() != ".toml":
            raise InputError(f"a model's name must end in .toml, and {path} does not", path)
        check_writable(path)
    noise = resolve_noise(maps, keep_sources=keep_sources, **noise_options)
    if not isinstance(noise, MapNoise):
        raise InputError("`fit` takes maps, and this is a model. Draw some with `simulate`")
    if path is not None and isinstance(noise.maps.bands[0].beam, ImageBeam):
        check_writable(_beam_path(path))
    try:
        sky = fit_sky(noise.prepared, Effort(effort), seed)
    except UnfitError as error:
        raise InputError(f"cannot fit the maps in {noise.maps.name}, because {error}") from None
    result = Fit.of(sky, noise.prepared, None if path is None else str(path))
    if path is not None:
        _write(result.model, path)
    return result


def _beam_path(path: Path) -> Path:
    return path.with_suffix(".beam.fits")


def _write(model: NoiseModel, path: Path) -> None:
    table = model.model_dump(mode="json", exclude_none=True, exclude={"name"})
    if isinstance(model.beam, ImageBeam):
        from astropy.io import fits

        # An odd side keeps the beam centred, and one short of the model's fits into its maps.
        image = COMPACT.on(model.grid, model.beam).image[1:, 1:]
        degrees = model.pixel / 3600
        header = fits.Header(
            {"CDELT1": -degrees, "CDELT2": degrees, "CUNIT1": "deg", "CUNIT2": "deg"}
        )
        with replacing(_beam_path(path)) as scratch:
            fits.PrimaryHDU(image / np.max(image), header).writeto(scratch)
        table["beam"] = _beam_path(path).name
    with replacing(path) as scratch:
        scratch.write_text(tomli_w.dumps(table), encoding="utf-8", errors="backslashreplace")
