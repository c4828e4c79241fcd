"""`pyverify ceiling`."""

from typing import Annotated, Any

import typer

from pyverify.cli import options
from pyverify.core.effort import Effort


@options.with_noise_options
def ceiling(
    noise: Annotated[
        list[str], typer.Argument(metavar="NOISE...", help=f"{options.NOISE_HELP} Or many files.")
    ],
    template: Annotated[
        list[str] | None,
        typer.Option(
            metavar="T", help=f"{options.TEMPLATE_HELP} Repeatable. [default: the first two]"
        ),
    ] = None,
    maps_only: Annotated[
        bool, typer.Option("--maps-only", help="Only the lower bound, from the maps alone.")
    ] = False,
    keep_sources: Annotated[
        bool, typer.Option("--keep-sources", help="In one survey map, do not mask bright objects.")
    ] = False,
    mask_above: options.MaskAbove = None,
    rung: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Fit only this class of estimator. Repeatable."),
    ] = None,
    effort: options.EffortLevel = Effort.STANDARD,
    seed: options.Seed = 0,
    device: options.Device = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Also show what each method found.")
    ] = False,
    as_json: options.Json = False,
    report: options.Report = None,
    **noise_options: Any,
) -> None:
    """The most that any estimator can gain over the matched filter."""
    from pyverify.api.ceiling import ceiling as compute
    from pyverify.cli.terminal import progress_bars, show
    from pyverify.core.output import check_report
    from pyverify.information.summary import summarise

    check_report(report)
    with progress_bars():
        result = compute(
            noise if len(noise) > 1 else noise[0],
            template,
            maps_only=maps_only,
            keep_sources=keep_sources,
            mask_above=mask_above,
            rungs=rung,
            effort=effort,
            seed=seed,
            device=device,
            **noise_options,
        )
    show(summarise(result, verbose=verbose), result, as_json=as_json)
    if report is not None:
        from pyverify.core.page import write_page
        from pyverify.information.figures import figures

        write_page(report, summarise(result), figures(result), result)
