"""Options that several commands share."""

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

NOISE_HELP = "A model's name, a TOML file that describes a model, or a file of maps."
TEMPLATE_HELP = "compact, extended, beta:7px, gaussian:30arcsec or an image file."
Noise = Annotated[str, typer.Argument(metavar="NOISE", help=NOISE_HELP)]
Beam = Annotated[
    str | None, typer.Option(metavar="18arcsec|5px|FILE", help="The beam's FWHM or image, or none.")
]
Pixel = Annotated[
    str | None, typer.Option(metavar="6arcsec", help="The pixel size, where no header gives it.")
]
Periodic = Annotated[bool, typer.Option("--periodic", help="The maps wrap around at their edges.")]
Mask = Annotated[str | None, typer.Option(metavar="FILE", help="Nonzero where a pixel is valid.")]
Depth = Annotated[str | None, typer.Option(metavar="FILE", help="An rms or inverse-variance map.")]
