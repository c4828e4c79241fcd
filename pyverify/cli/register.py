"""`pyverify register`."""

from pathlib import Path
from typing import Annotated

import typer

from pyverify.cli import options
from pyverify.cli.certify import Cutout, NeededTemplate, Noise, Region
from pyverify.core.effort import Effort


def register(
    noise: Noise,
    template: NeededTemplate,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.json", help="A new file.")
    ],
    cutout: Cutout = None,
    region: Region = None,
    count: Annotated[
        int, typer.Option("--count", "-n", min=16, help="How many noise maps.")
    ] = 4000,
    amplitudes: Annotated[
        str, typer.Option(metavar="LOW:HIGH:STEPS", help="What to inject.")
    ] = "0:6sigma:41",
    beam: options.Beam = None,
    pixel: options.Pixel = None,
    periodic: options.Periodic = False,
    mask: options.Mask = None,
    depth: options.Depth = None,
    effort: options.EffortLevel = Effort.STANDARD,
    seed: options.Seed = 0,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Fix the ceiling and the terms of a certification before training."""
    from pyverify.api.register import register as write
    from pyverify.cli.terminal import progress_bars, show
    from pyverify.report.certify import summarise_registration

    with progress_bars():
        registration = write(
            noise,
            template,
            output,
            count=count,
            amplitudes=amplitudes,
            cutout=cutout,
            region=region,
            effort=effort,
            seed=seed,
            device=device,
            beam=beam,
            pixel=pixel,
            periodic=periodic,
            mask=mask,
            depth=depth,
        )
    show(summarise_registration(registration, str(output)), registration, as_json=as_json)
