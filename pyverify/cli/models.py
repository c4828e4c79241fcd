"""`pyverify models`."""

import json
from typing import Annotated

import typer

from pyverify.cli import options


def models(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="Print this model as a TOML file to edit."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the built-in noise models."""
    import tomli_w

    from pyverify.api.models import model
    from pyverify.api.models import models as built_in
    from pyverify.cli.terminal import show
    from pyverify.core.summary import Summary, Table
    from pyverify.noise.model import NoiseModel

    if name is not None:
        fields = model(name).model_dump(mode="json", exclude_none=True)
        print(json.dumps(fields, indent=2) if as_json else tomli_w.dumps(fields))
        return
    every = built_in(bands=True).values()
    if as_json:
        print(json.dumps({"models": [m.model_dump(mode="json") for m in every]}, indent=2))
    else:
        floors = [[m.white_floor] if isinstance(m, NoiseModel) else m.floor for m in every]
        rows = [
            (m.name, m.about, ", ".join(f"{floor:g}" for floor in own))
            for m, own in zip(every, floors, strict=True)
        ]
        show(Summary("Noise models", [Table(("name", "what it stands for", "white floor"), rows)]))
