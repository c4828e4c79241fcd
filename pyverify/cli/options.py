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
MaskAbove = Annotated[
    float | None,
    typer.Option(metavar="SIGMA", help="Mask objects over this significance. [default: 12]"),
]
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
        name.replace("-", "_"),
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[kind, option],
    )


_EACH = list[str] | None
_NOISE_OPTIONS = (
    _flag(
        "beam",
        _EACH,
        None,
        "The beam's FWHM, an image of it, a table of its profile or of b_ell, or none. "
        "Once for each band. [default: the header's]",
        "18arcsec|5px|FILE",
    ),
    _flag("pixel", str | None, None, "The pixel size. [default: the header's]", "6arcsec"),
    _flag("unit", _EACH, None, "The maps' unit. [default: the header's]", "Jy/beam"),
    _flag("plane", _EACH, None, "The plane of a cube: a Stokes letter, or a number from 0.", "Q|7"),
    _flag("periodic", bool, False, "The maps wrap around at their edges."),
    _flag("mask", _EACH, None, "Which pixels to use. [default: the file's own]", "FILE|none"),
    _flag(
        "mask-marks",
        str | None,
        None,
        "Whether the mask is nonzero on good or on bad pixels. [default: good]",
        "good|bad",
    ),
    _flag("depth", _EACH, None, "How noisy each pixel is. [default: the file's own]", "FILE|none"),
    _flag(
        "depth-kind",
        str | None,
        None,
        "What the depth map holds. [default: by its name or unit]",
        "rms|variance|weight",
    ),
    _flag(
        "instrument-noise",
        _EACH,
        None,
        "The part of the noise that is Gaussian and independent of the rest: its rms in a pixel, "
        "an error map or a half-difference map. [default: the file's own error plane]",
        "RMS|FILE|none",
    ),
    _flag(
        "sed",
        str | None,
        None,
        "The files or planes are bands of one sky, and this is the source's peak in each. "
        "Or sz, cmb or dust:TEMPERATURE,BETA,REDSHIFT.",
        "1,0.6,0.3",
    ),
    _flag("null", str | None, None, "A spectrum that must not leak into the result.", "1,1,1"),
    _flag("frequency", _EACH, None, "Of each band. [default: the header's]", "150GHz|250um"),
    _flag("unfiltered", bool, False, "The beam and template are the source as the maps show it."),
    _flag(
        "transfer",
        str | None,
        None,
        "The filter that the maps went through: a table of its amplitude against ell, an image of "
        "its response to one pixel, or the background that was subtracted.",
        "FILE|median:15px|gaussian:1arcmin",
    ),
)


def with_noise_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the options of `MapOptions`, in place of a last `**noise_options`."""
    signature = inspect.signature(command)
    *own, _ = signature.parameters.values()
    vars(command)["__signature__"] = signature.replace(parameters=[*own, *_NOISE_OPTIONS])
    del command.__annotations__["noise_options"]
    return command
