"""`pyverify train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pyverify.cli import options
from pyverify.core.effort import Effort

_KINDS = "score or resnet; or matched, tweedie, weighted, oracle, mixture or mixture-weighted."


@options.with_noise_options
def train(
    kind: Annotated[str, typer.Argument(metavar="KIND", help=_KINDS)],
    noise: options.NamedNoise,
    template: options.NeededTemplate,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="A safetensors file, for `certify`."),
    ],
    loss: Annotated[
        str | None, typer.Option(metavar="plain|corrected", help="The ResNet's. [default: plain]")
    ] = None,
    prior: Annotated[
        str | None,
        typer.Option(
            metavar="LOW:HIGH", help="Uniform, for resnet and tweedie. [default: 0:6sigma]"
        ),
    ] = None,
    attribute: Annotated[
        bool, typer.Option("--attribute", help="Also train a twin on the Gaussian surrogate.")
    ] = False,
    steps: Annotated[int | None, typer.Option(help="The ResNet's training steps.")] = None,
    width: Annotated[int | None, typer.Option(help="The channels of its first stage.")] = None,
    cutout: options.Cutout = None,
    region: options.Region = None,
    mask_above: options.MaskAbove = None,
    effort: options.EffortLevel = Effort.STANDARD,
    seed: options.Seed = 0,
    device: options.Device = None,
    as_json: options.Json = False,
    **noise_options: Any,
) -> None:
    """Make an estimator that collects the gain, and save it."""
    from pyverify.api.train import train as make
    from pyverify.cli.terminal import progress_bars, show
    from pyverify.estimators.summary import summarise_card

    with progress_bars():
        estimator = make(
            kind,
            noise,
            template,
            output=output,
            loss=loss,
            prior=prior,
            attribute=attribute,
            steps=steps,
            width=width,
            cutout=cutout,
            region=region,
            mask_above=mask_above,
            effort=effort,
            seed=seed,
            device=device,
            **noise_options,
        )
    show(summarise_card(estimator.card, str(output)), estimator.card, as_json=as_json)
