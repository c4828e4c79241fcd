"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a self-contained page.")
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
