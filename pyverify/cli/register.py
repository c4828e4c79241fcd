"""`pyverify register`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pyverify.cli import options
from pyverify.cli.certify import Amplitudes, Jitter
from pyverify.core.effort import Effort


@options.with_noise_options
def register(
    noise: options.NamedNoise,
    template: options.NeededTemplate,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.json", help="A new file.")
    ],
    cutout: options.Cutout = None,
    region: options.Region = None,
    mask_above: options.MaskAbove = None,
    count: Annotated[
        int, typer.Option("--count", "-n", min=16, help="How many noise maps.")
    ] = 4000,
    amplitudes: Amplitudes = None,
    jitter: Jitter = None,
    effort: options.EffortLevel = Effort.STANDARD,
    seed: options.Seed = 0,
    device: options.Device = None,
    as_json: options.Json = False,
    **noise_options: Any,
) -> None:
    """Fix the ceiling and the terms of a certification before training."""
    from pyverify.api.certify import register as write
    from pyverify.cli.terminal import progress_bars, show
    from pyverify.estimators.summary import summarise_registration

    with progress_bars():
        registration = write(
            noise,
            template,
            output,
            count=count,
            amplitudes=amplitudes,
            cutout=cutout,
            region=region,
            mask_above=mask_above,
            jitter=jitter,
            effort=effort,
            seed=seed,
            device=device,
            **noise_options,
        )
    show(summarise_registration(registration, str(output)), registration, as_json=as_json)
