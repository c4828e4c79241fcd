"""`pyverify simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from pyverify.cli import options


def simulate(
    noise: options.Noise,
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="How many maps.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Ends in .fits, .h5 or .npy.")
    ],
    start: Annotated[int, typer.Option(min=0, help="The index of the first map.")] = 0,
    beam: options.Beam = None,
    pixel: options.Pixel = None,
    periodic: options.Periodic = False,
    mask: options.Mask = None,
    depth: options.Depth = None,
    seed: options.Seed = 0,
) -> None:
    """Write maps of a noise model."""
    from pyverify.api.simulate import simulate as write
    from pyverify.cli.terminal import note, progress_bars

    with progress_bars():
        write(
            noise,
            count,
            output,
            seed=seed,
            start=start,
            beam=beam,
            pixel=pixel,
            periodic=periodic,
            mask=mask,
            depth=depth,
        )
    note(f"Wrote {count} maps to {output}.")
