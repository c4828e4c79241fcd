"""Maps of a noise model, written to a file."""

from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from pyverify.api.noise import NoiseLike, NoiseOptions, resolve_noise
from pyverify.core.beams import GaussianBeam
from pyverify.core.errors import InputError
from pyverify.core.progress import track
from pyverify.io.stacks import write_stack
from pyverify.noise.drawing import batch_size
from pyverify.noise.model import NoiseModel


def simulate(
    noise: NoiseLike,
    count: int,
    path: str | PathLike[str],
    *,
    seed: int = 0,
    start: int = 0,
    **noise_options: Unpack[NoiseOptions],
) -> None:
    """Stream maps `start` to `start + count − 1` of a model to a FITS, HDF5 or npy file.

    For maps in memory, use `pyverify.model(name).draw(count)`.
    """
    model = resolve_noise(noise, **noise_options)
    if not isinstance(model, NoiseModel):
        raise InputError(f"{model.name} is a file of maps, and only a model can be simulated")
    if count < 1 or start < 0:
        raise InputError("the number of maps must be 1 or more, and the first index 0 or more")
    batches = map(model.process, model.batches(range(start, start + count), seed=seed))
    tracked = track(batches, "Drawing maps", -(-count // batch_size(model)))
    write_stack(Path(path), (count, *model.shape), tracked, model_header(model, seed, start))


def model_header(model: NoiseModel, seed: int, start: int) -> dict[str, Any]:
    """The keywords that let the maps be read back without options, and redrawn."""
    degrees = model.pixel / 3600
    header = {"MODEL": model.name, "SEED": seed, "FIRSTMAP": start, "PERIODIC": True}
    header |= {"CDELT1": -degrees, "CDELT2": degrees, "CUNIT1": "deg", "CUNIT2": "deg"}
    if isinstance(beam := model.visible_beam, GaussianBeam):
        minor = beam.fwhm if beam.minor is None else beam.minor
        header |= {"BMAJ": beam.fwhm * degrees, "BMIN": minor * degrees, "BPA": beam.angle}
    return header | ({"BUNIT": model.unit} if model.unit else {})
