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

    if name is not None:
        fields = model(name).model_dump(mode="json", exclude_none=True)
        print(json.dumps(fields, indent=2) if as_json else tomli_w.dumps(fields))
    elif as_json:
        print(
            json.dumps(
                {"models": [m.model_dump(mode="json") for m in built_in().values()]}, indent=2
            )
        )
    else:
        rows = [(m.name, m.about, f"{m.white_floor:g}") for m in built_in().values()]
        show(Summary("Noise models", [Table(("name", "what it stands for", "white floor"), rows)]))
