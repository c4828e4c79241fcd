"""`pyverify stack`, `pyverify measure` and `pyverify filter`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from pyverify.cli import options
from pyverify.core.effort import Effort

Maps = Annotated[
    list[str],
    typer.Argument(metavar="MAP...", help="One map, several fields, or with --sed several bands."),
]
At = Annotated[
    str,
    typer.Option(
        metavar="CATALOGUE", help="A table with ra and dec, or with x and y in pixels from 0."
    ),
]
Shape = Annotated[str, typer.Option(metavar="T", help=options.TEMPLATE_HELP)]
Linear = Annotated[bool, typer.Option("--linear", help="Use the matched filter alone.")]
Saved = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Use this saved score, and do not fit one.")
]
Save = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Save the fitted score, for another field.")
]


@options.with_noise_options
def stack(
    maps: Maps,
    at: At,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Make a group for each of its values.")
    ] = None,
    template: Shape = "compact",
    scatter: Annotated[
        float, typer.Option(metavar="DEX", help="The most that a group's fluxes may scatter.")
    ] = 0.5,
    linear: Linear = False,
    score: Saved = None,
    save_score: Save = None,
    effort: options.EffortLevel = Effort.STANDARD,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    report: options.Report = None,
    **noise_options: Any,
) -> None:
    """The mean flux of each group of sources in a catalogue."""
    from pyverify.api import photometry
    from pyverify.photometry.summary import summarise_stack

    shared = _shared(template, linear, score, save_score, effort, seed) | noise_options
    _answer(
        lambda: photometry.stack(_one(maps), at, by, scatter=scatter, **shared),
        summarise_stack,
        as_json,
        report,
    )


@options.with_noise_options
def measure(
    maps: Maps,
    at: At,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="TABLE", help="A .csv, .tsv, .ecsv, .fits, .vot or .tbl file."
        ),
    ],
    template: Shape = "compact",
    position_error: Annotated[
        str | None,
        typer.Option(
            metavar="2arcsec", help="Of the positions, along each axis. [default: 12% of the beam]"
        ),
    ] = None,
    linear: Linear = False,
    score: Saved = None,
    save_score: Save = None,
    effort: options.EffortLevel = Effort.STANDARD,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    report: options.Report = None,
    **noise_options: Any,
) -> None:
    """A flux, an error and a flag for each row of a catalogue."""
    from pyverify.api import photometry
    from pyverify.photometry.summary import summarise_measurement

    shared = _shared(template, linear, score, save_score, effort, seed) | noise_options
    _answer(
        lambda: photometry.measure(
            _one(maps), at, output=output, position_error=position_error, **shared
        ),
        summarise_measurement,
        as_json,
        report,
    )


@options.with_noise_options
def filter(
    maps: Maps,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.fits", help="Where the maps go.")
    ],
    peaks: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Also list the peaks in this file.")
    ] = None,
    threshold: Annotated[float, typer.Option(metavar="SIGMA", help="For --peaks.")] = 5.0,
    template: Shape = "compact",
    linear: Linear = False,
    score: Saved = None,
    save_score: Save = None,
    effort: options.EffortLevel = Effort.STANDARD,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    report: options.Report = None,
    **noise_options: Any,
) -> None:
    """Maps of a source's amplitude, error and significance at every pixel."""
    from pyverify.api import photometry
    from pyverify.photometry.summary import summarise_maps

    shared = _shared(template, linear, score, save_score, effort, seed) | noise_options
    _answer(
        lambda: photometry.filter(
            _one(maps), output=output, peaks=peaks, threshold=threshold, **shared
        ),
        summarise_maps,
        as_json,
        report,
    )


def _one(maps: list[str]) -> str | list[str]:
    return maps if len(maps) > 1 else maps[0]


def _shared(*values: object) -> dict[str, Any]:
    names = ("template", "linear", "score", "save_score", "effort", "seed")
    return dict(zip(names, values, strict=True))


def _answer(
    compute: Callable[[], Any], summarise: Callable[[Any], Any], as_json: bool, report: Path | None
) -> None:
    from pyverify.cli.terminal import progress_bars, show
    from pyverify.core.output import check_report

    check_report(report)
    with progress_bars():
        result = compute()
    summary = summarise(result)
    show(summary, result, as_json=as_json)
    if report is not None:
        from pyverify.core.page import write_page
        from pyverify.photometry.figures import figures

        write_page(report, summary, figures(result), result)
