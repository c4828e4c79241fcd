"""`pyverify watch`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from pyverify.cli.observe import (
    CalibrationNoise,
    CoefficientMask,
    Prior,
    ReconstructorFile,
    SensorMask,
    Transpose,
)
from pyverify.cli.options import Json, Report


def _file(text: str, metavar: str = "FILE") -> Any:
    return typer.Option(metavar=metavar, help=text)


def watch(
    telemetry: Annotated[
        Path | None, typer.Argument(metavar="[TELEMETRY.fits]", help="A file in the AOT format.")
    ] = None,
    operator: Annotated[str | None, _file("The interaction matrix, as for observe.")] = None,
    slopes: Annotated[str | None, _file("The measurements, as (frame, sensor).")] = None,
    commands: Annotated[
        str | None, _file("What was sent to the mirror, dither included, as (frame, actuator).")
    ] = None,
    dither: Annotated[str | None, _file("The random part of the commands.")] = None,
    flux: Annotated[str | None, _file("The light, as (frame, subaperture).")] = None,
    loop: Annotated[str | None, _file("Which control loop of the AOT file.", "NAME")] = None,
    delay: Annotated[
        float | None, _file("From a command to its slopes. It is found by default.", "FRAMES")
    ] = None,
    calibration_noise: CalibrationNoise = None,
    mask: CoefficientMask = None,
    sensor_mask: SensorMask = None,
    transpose: Transpose = False,
    reconstructor: ReconstructorFile = None,
    prior: Prior = None,
    noise: Annotated[
        str | None, _file("For the reconstructor. It is measured by default.", "SIGMA|FILE")
    ] = None,
    step: Annotated[
        str | None, _file("For the reconstructor. A typical command by default.", "X|FILE")
    ] = None,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Find the failed actuators and sensors of a running loop, from its telemetry."""
    from pyverify.api.watch import follow
    from pyverify.cli.terminal import progress_bars, show
    from pyverify.core.output import check_report
    from pyverify.observability.files import check_export
    from pyverify.observability.loop.health import summarise_health

    check_report(report)
    source = str(telemetry or slopes)
    check_export(reconstructor, prior)
    with progress_bars():
        watched = follow(
            telemetry,
            operator=operator,
            slopes=slopes,
            commands=commands,
            dither=dither,
            flux=flux,
            loop=loop,
            delay=delay,
            calibration_noise=calibration_noise,
            mask=mask,
            sensor_mask=sensor_mask,
            transpose=transpose,
        )
    summary = summarise_health(watched.health, source)
    summary = replace(summary, notes=[*watched.notes, *summary.notes])
    if report is not None:
        from pyverify.core.page import write_page
        from pyverify.observability.figures import draw_health

        grid, image = watched.given.grid, watched.given.layout.image_shape
        figures = draw_health(
            watched.health, watched.timeline, watched.watcher.noise(), grid, image
        )
        write_page(report, summary, figures, watched.health)
    show(summary, watched.health, as_json=as_json)
    if reconstructor is not None:
        watched.write_reconstructor(reconstructor, prior, noise, step)
