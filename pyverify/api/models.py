"""Noise models by name, from a TOML file, or with some parameters changed."""

from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pyverify.core.beams import GaussianBeam
from pyverify.core.errors import InputError, unknown_name
from pyverify.core.lengths import to_arcsec
from pyverify.data.arrays import split_selector
from pyverify.data.documents import explaining, read_toml
from pyverify.data.shapes import resolve_beam
from pyverify.noise.catalogue import catalogue
from pyverify.noise.model import NoiseModel


def models() -> dict[str, NoiseModel]:
    """The built-in models, by name."""
    return dict(catalogue())


def model(base: str | PathLike[str] | NoiseModel | None = None, /, **changes: Any) -> NoiseModel:
    """A built-in model, one from a TOML file, or a new one, with those fields changed.

    Tables merge into the base's, so `model("tilt", spectrum={"atmosphere": {"amplitude": 2}})`
    keeps the slope's law. A table with a `kind` replaces a part of another kind, and `False`
    removes a part. `beam` and `pixel` may be text with a unit.
    """
    if isinstance(base, str | PathLike):
        name = fspath(base)
        if name.lower().endswith(".toml"):
            base = _from_file(Path(name))
        elif name in catalogue():
            base = catalogue()[name]
        else:
            raise unknown_name("noise model", name, catalogue())
    return base if base is not None and not changes else _build(base, changes, "the model")


def model_header(model: NoiseModel, seed: int, start: int) -> dict[str, Any]:
    """The keywords that let the maps be read back without options, and redrawn."""
    degrees = model.pixel / 3600
    header = {"MODEL": model.name, "SEED": seed, "FIRSTMAP": start, "PERIODIC": True}
    header |= {"CDELT1": -degrees, "CDELT2": degrees, "CUNIT1": "deg", "CUNIT2": "deg"}
    if isinstance(beam := model.visible_beam, GaussianBeam):
        minor = beam.fwhm if beam.minor is None else beam.minor
        header |= {"BMAJ": beam.fwhm * degrees, "BMIN": minor * degrees, "BPA": beam.angle}
    return header | ({"BUNIT": model.unit} if model.unit else {})


def _from_file(path: Path) -> NoiseModel:
    table = {"name": path.stem, "about": ""} | read_toml(path)
    base = table.pop("base", None)
    if base is not None and str(base) not in catalogue():
        raise unknown_name(f"base model in {path},", str(base), catalogue())
    if (
        isinstance(beam := table.get("beam"), str)
        and split_selector(path.parent / beam)[0].is_file()
    ):
        table["beam"] = str(path.parent / beam)
    return _build(None if base is None else catalogue()[base], table, str(path))


def _build(base: NoiseModel | None, changes: dict[str, Any], origin: str) -> NoiseModel:
    fields = _merged(base, changes)
    if isinstance(fields.get("pixel"), str):
        fields["pixel"] = to_arcsec(fields["pixel"])
    if "beam" in changes and not isinstance(changes["beam"], dict):
        pixel = fields.get("pixel", NoiseModel.model_fields["pixel"].default)
        if not isinstance(pixel, int | float) or not pixel > 0:
            raise InputError(f"{origin}: pixel must be a positive number of arcseconds", pixel)
        fields["beam"] = resolve_beam(changes["beam"], pixel)
    elif isinstance(fields.get("beam"), dict):
        fields["beam"] = {"kind": "gaussian"} | fields["beam"]
    with explaining(origin, NoiseModel):
        return NoiseModel.model_validate(fields)


def _merged(old: Any, new: Any) -> Any:
    if not isinstance(new, dict):
        return new
    if isinstance(old, BaseModel):
        old = {name: getattr(old, name) for name in type(old).model_fields}
    if not isinstance(old, dict) or new.get("kind", old.get("kind")) != old.get("kind"):
        return new
    removed = {
        key for key, value in new.items() if value is False and isinstance(old.get(key), BaseModel)
    }
    merged = old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return {key: value for key, value in merged.items() if key not in removed}
