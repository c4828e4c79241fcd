"""Options that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from pyverify.core.effort import Effort

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a self-contained page.")
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
EffortLevel = Annotated[Effort, typer.Option(help="Fixes the amount of work.")]
Device = Annotated[
    str | None,
    typer.Option(metavar="cpu|cuda", help="Where networks run. [default: cuda if present]"),
]

NOISE_HELP = "A model's name, a TOML file of a model, or maps: a file, a folder or a 'pattern*'."
TEMPLATE_HELP = "compact, extended, beta:7px, gaussian:30arcsec, an image, or a table of a profile."
Noise = Annotated[str, typer.Argument(metavar="NOISE", help=NOISE_HELP)]
NamedNoise = Annotated[str, typer.Option("--noise", metavar="NOISE", help=NOISE_HELP)]
Template = Annotated[str | None, typer.Option(metavar="T", help=TEMPLATE_HELP)]
NeededTemplate = Annotated[str, typer.Option(metavar="T", help=TEMPLATE_HELP)]
Cutout = Annotated[
    int | None, typer.Option(metavar="N", help="The side of the maps that the estimator takes.")
]
Region = Annotated[
    str | None,
    typer.Option(
        metavar="R",
        help="Part of your maps: maps as 500:1000, rows and columns as 0:300,0:600, or all three.",
    ),
]


def _flag(
    name: str, kind: object, default: object, meaning: str, metavar: str | None = None
) -> inspect.Parameter:
    option = typer.Option(f"--{name}", metavar=metavar, help=meaning)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )


_NOISE_OPTIONS = (
    _flag(
        "beam",
        str | None,
        None,
        "The beam's FWHM, an image of it, a table of its profile or of b_ell, or none.",
        "18arcsec|5px|FILE",
    ),
    _flag("pixel", str | None, None, "The pixel size, where no header gives it.", "6arcsec"),
    _flag("periodic", bool, False, "The maps wrap around at their edges."),
    _flag("unfiltered", bool, False, "The beam and template are the source as the maps show it."),
    _flag("mask", str | None, None, "Nonzero where a pixel is valid.", "FILE"),
    _flag("depth", str | None, None, "An rms or inverse-variance map.", "FILE"),
)


def with_noise_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the options that go with every NOISE, in place of a last `**noise_options`."""
    signature = inspect.signature(command)
    *own, _ = signature.parameters.values()
    vars(command)["__signature__"] = signature.replace(parameters=[*own, *_NOISE_OPTIONS])
    del command.__annotations__["noise_options"]
    return command
