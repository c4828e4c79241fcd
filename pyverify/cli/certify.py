"""`pyverify certify`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from pyverify.cli import options

Jitter = Annotated[
    str | None,
    typer.Option(metavar="2arcsec", help="Misplace each source by this rms along each axis."),
]
Amplitudes = Annotated[
    str | None,
    typer.Option(metavar="LOW:HIGH:STEPS", help="What to inject. [default: 0:6sigma:41]"),
]


@options.with_noise_options
def certify(
    estimator: Annotated[
        str,
        typer.Argument(
            metavar="ESTIMATOR",
            help="FILE.py:NAME, TABLE.csv, a file from `pyverify train`, or the word measure.",
        ),
    ],
    noise: options.NamedNoise,
    template: options.Template = None,
    cutout: options.Cutout = None,
    region: options.Region = None,
    mask_above: options.MaskAbove = None,
    jitter: Jitter = None,
    count: Annotated[
        int | None,
        typer.Option("--count", "-n", min=1, help="How many noise maps. [default: 4000]"),
    ] = None,
    amplitudes: Amplitudes = None,
    registration: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Follow this file from `pyverify register`.")
    ] = None,
    twin: Annotated[
        str | None,
        typer.Option(
            metavar="ESTIMATOR", help="The same network, trained on the Gaussian surrogate."
        ),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(min=0, help="Of the maps. For a table, that of `simulate`. [default: 0]"),
    ] = None,
    device: options.Device = None,
    as_json: options.Json = False,
    report: options.Report = None,
    **noise_options: Any,
) -> None:
    """Whether an estimator's gain over the matched filter is real."""
    from pyverify.api.certify import certify as judge
    from pyverify.cli.terminal import progress_bars, show
    from pyverify.core.output import check_report
    from pyverify.estimators.summary import summarise

    check_report(report)
    # What the user's own code prints is not part of the result.
    with progress_bars(), redirect_stdout(sys.stderr):
        result = judge(
            estimator,
            noise,
            template,
            count=count,
            amplitudes=amplitudes,
            cutout=cutout,
            region=region,
            mask_above=mask_above,
            jitter=jitter,
            registration=registration,
            twin=twin,
            seed=seed,
            device=device,
            **noise_options,
        )
    summary = summarise(result)
    show(summary, result, as_json=as_json)
    if report is not None:
        from pyverify.core.page import write_page
        from pyverify.estimators.figures import figures

        write_page(report, summary, figures(result), result)
    if result.verdict == "impossible":
        raise typer.Exit(1)
