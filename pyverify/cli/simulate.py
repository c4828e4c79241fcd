"""`pyverify simulate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pyverify.cli import options


@options.with_noise_options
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
    template: options.Template = None,
    cutout: options.Cutout = None,
    region: options.Region = None,
    mask_above: options.MaskAbove = None,
    start: Annotated[int, typer.Option(min=0, help="The index of the first map.")] = 0,
    seed: options.Seed = 0,
    **noise_options: Any,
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
            mask_above=mask_above,
            announce=note,
            seed=seed,
            start=start,
            **noise_options,
        )
    note(f"Wrote {count} maps{' at every amplitude' if inject else ''} to {output}.")
