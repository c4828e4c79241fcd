"""`pyverify simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from pyverify.cli import options
from pyverify.cli.certify import Cutout, Region, Template


def simulate(
    noise: options.Noise,
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="How many maps.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Ends in .fits, .h5 or .npy.")
    ],
    inject: Annotated[
        str | None,
        typer.Option(
            metavar="LOW:HIGH:STEPS",
            help="Write each map at these amplitudes of a source: 0:120:41, or 0:6sigma:41.",
        ),
    ] = None,
    template: Template = None,
    cutout: Cutout = None,
    region: Region = None,
    start: Annotated[int, typer.Option(min=0, help="The index of the first map.")] = 0,
    beam: options.Beam = None,
    pixel: options.Pixel = None,
    periodic: options.Periodic = False,
    mask: options.Mask = None,
    depth: options.Depth = None,
    seed: options.Seed = 0,
) -> None:
    """Write maps of a noise model, or maps with sources for an estimator to measure."""
    from pyverify.api.simulate import simulate as write
    from pyverify.cli.terminal import note, progress_bars

    with progress_bars():
        write(
            noise,
            count,
            output,
            inject=inject,
            template=template,
            cutout=cutout,
            region=region,
            announce=note,
            seed=seed,
            start=start,
            beam=beam,
            pixel=pixel,
            periodic=periodic,
            mask=mask,
            depth=depth,
        )
    note(f"Wrote {count} maps{' at every amplitude' if inject else ''} to {output}.")
