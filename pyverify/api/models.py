"""Noise models by name, from a TOML file, or with some parameters changed."""

from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pyverify.core.errors import InputError, unknown_name
from pyverify.core.lengths import to_arcsec
from pyverify.data.arrays import split_selector
from pyverify.data.documents import explaining, read_toml
from pyverify.data.shapes import resolve_beam
from pyverify.noise.bands.catalogue import band_catalogue
from pyverify.noise.bands.model import BandModel
from pyverify.noise.bands.parts import Coloured
from pyverify.noise.catalogue import catalogue
from pyverify.noise.model import NoiseModel

Model = NoiseModel | BandModel


def models(*, bands: bool = False) -> dict[str, Model]:
    """The built-in models of one band, by name. With `bands`, also those that have several."""
    return {**catalogue(), **(band_catalogue() if bands else {})}


def model(base: str | PathLike[str] | Model | None = None, /, **changes: Any) -> Model:
    """A built-in model, one from a TOML file, or a new one, with those fields changed.

    Tables merge into the base's, so `model("tilt", spectrum={"atmosphere": {"amplitude": 2}})`
    keeps the slope's law. A table with a `kind` replaces a part of another kind, and `False`
    removes a part. `beam` and `pixel` may be text with a unit. A model with the key `bands` is a
    `BandModel`.
    """
    if isinstance(base, str | PathLike):
        name = fspath(base)
        if name.lower().endswith(".toml"):
            base = _from_file(Path(name))
        else:
            base = _built_in(name, "noise model")
    return base if base is not None and not changes else _build(base, changes, "the model")


def single_band(base: str | NoiseModel, /, **changes: Any) -> NoiseModel:
    """The same, for a study that is about one band."""
    built = model(base, **changes)
    if not isinstance(built, NoiseModel):
        raise InputError(f"{built.name} has several bands, and this needs a model with one")
    return built


def _built_in(name: str, role: str) -> Model:
    known = models(bands=name not in catalogue())
    if name not in known:
        raise unknown_name(role, name, known)
    return known[name]


def _from_file(path: Path) -> Model:
    table = {"name": path.stem, "about": ""} | read_toml(path)
    base = table.pop("base", None)

    def beside(beam: Any) -> Any:
        found = isinstance(beam, str) and split_selector(path.parent / beam)[0].is_file()
        return str(path.parent / beam) if found else beam

    if (beam := table.get("beam")) is not None:
        table["beam"] = [beside(each) for each in beam] if isinstance(beam, list) else beside(beam)
    built_in = None if base is None else _built_in(str(base), f"base model in {path},")
    return _build(built_in, table, str(path))


def _build(base: Model | None, changes: dict[str, Any], origin: str) -> Model:
    fields = _merged(base, changes)
    if isinstance(fields.get("pixel"), str):
        fields["pixel"] = to_arcsec(fields["pixel"])
    schema = BandModel if "bands" in fields else NoiseModel
    several = isinstance(fields.get("beam"), list | tuple)
    if schema is NoiseModel and (several or {"sed", "null"} & fields.keys()):
        raise InputError(
            f"{fields.get('name', origin)} has one band, so it takes one beam and no --sed or "
            "--null. A model with several has the key `bands`, as `pyverify models herschel` shows."
        )
    if schema is BandModel and isinstance(base, NoiseModel):
        raise InputError(f"{origin} has bands, so it cannot start from {base.name}, which has one")

    def beam(given: Any) -> Any:
        if isinstance(given, dict):
            return {"kind": "gaussian"} | given
        pixel = fields.get("pixel", NoiseModel.model_fields["pixel"].default)
        if not isinstance(pixel, int | float) or not pixel > 0:
            raise InputError(f"{origin}: pixel must be a positive number of arcseconds", pixel)
        return resolve_beam(given, pixel)

    if "beam" in changes:
        fields["beam"] = list(map(beam, fields["beam"])) if several else beam(fields["beam"])
    with explaining(origin, schema):
        return schema.model_validate(fields)


def _merged(old: Any, new: Any) -> Any:
    if not isinstance(new, dict):
        return new
    if isinstance(old, Coloured):
        return old.changed(new, _merged)
    if isinstance(old, BaseModel):
        old = {name: getattr(old, name) for name in type(old).model_fields}
    if not isinstance(old, dict) or new.get("kind", old.get("kind")) != old.get("kind"):
        return new
    removed = {
        key for key, value in new.items() if value is False and isinstance(old.get(key), BaseModel)
    }
    merged = old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return {key: value for key, value in merged.items() if key not in removed}
