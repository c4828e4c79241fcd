"""`pyverify fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pyverify.cli import options
from pyverify.core.effort import Effort
from pyverify.core.errors import CheckFailedError


@options.with_noise_options
def fit(
    maps: Annotated[
        list[str], typer.Argument(metavar="MAP...", help="Files, a folder or a 'pattern*'.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="MODEL.toml", help="Write the model here."),
    ] = None,
    keep_sources: Annotated[
        bool, typer.Option("--keep-sources", help="Do not mask bright objects.")
    ] = False,
    effort: options.EffortLevel = Effort.STANDARD,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    report: options.Report = None,
    **noise_options: Any,
) -> None:
    """Fit source counts, clustering and instrument noise to maps, as a noise model."""
    from pyverify.api.fit import fit as compute
    from pyverify.cli.terminal import progress_bars, show
    from pyverify.core.output import check_report
    from pyverify.information.fit import figures, summarise

    check_report(report)
    with progress_bars():
        result = compute(
            maps if len(maps) > 1 else maps[0],
            output,
            keep_sources=keep_sources,
            effort=effort,
            seed=seed,
            **noise_options,
        )
    summary = summarise(result)
    show(summary, result, as_json=as_json)
    if report is not None:
        from pyverify.core.page import write_page

        write_page(report, summary, figures(result), result)
    if not result.valid:
        raise CheckFailedError("the model does not match the maps")
