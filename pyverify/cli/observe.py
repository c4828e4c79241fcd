"""`pyverify observe`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from pyverify.cli.options import Json, Report


def observe(
    operator: Annotated[
        str,
        typer.Argument(
            metavar="OPERATOR",
            help="A matrix (measurement, coefficient) or a cube (coefficient, y, x), "
            "as FITS, HDF5, npy, npz or CSV.",
        ),
    ],
    noise: Annotated[
        str,
        typer.Option(metavar="SIGMA|FILE", help="The noise of a measurement, or of each sensor."),
    ],
    step: Annotated[
        str,
        typer.Option(
            metavar="X|FILE", help="The change worth detecting, in a coefficient's units."
        ),
    ] = "1",
    calibration_noise: Annotated[
        float | None, typer.Option(metavar="X", help="The noise of one entry of the operator.")
    ] = None,
    threshold: Annotated[
        float, typer.Option(metavar="R", help="The least response that counts, in noise units.")
    ] = 1.0,
    modes: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Type these modes: (coefficient, mode) or (mode, y, x)."),
    ] = None,
    mask: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="1 for each coefficient in use, or each sensor if only that fits."
        ),
    ] = None,
    sensor_mask: Annotated[
        str | None, typer.Option(metavar="FILE", help="1 for each sensor in use.")
    ] = None,
    intensity: Annotated[
        str | None,
        typer.Option(metavar="FRAMES", help="The instrument measures (Ax)². Type these frames."),
    ] = None,
    transpose: Annotated[
        bool,
        typer.Option("--transpose", help="Read (coefficient, measurement) or (y, x, coefficient)."),
    ] = False,
    certificate: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write exact claims, and check them in Lean.")
    ] = None,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Say which coefficients an instrument measures."""
    from pyverify.api import observe as api
    from pyverify.api.certificate import certify_observed
    from pyverify.cli.terminal import progress_bars, show
    from pyverify.core.output import check_report
    from pyverify.observability.summary import summarise
    from pyverify.proofs.certificate import check_destination
    from pyverify.proofs.summary import certificate_sentence

    check_report(report)
    if certificate is not None:
        check_destination(certificate)
    with progress_bars():
        observed = api.observe(
            operator,
            noise=noise,
            step=step,
            threshold=threshold,
            calibration_noise=calibration_noise,
            modes=modes,
            mask=mask,
            sensor_mask=sensor_mask,
            intensity=intensity,
            transpose=transpose,
        )
        check = None if certificate is None else certify_observed(observed, certificate)
    result = observed.observation
    summary = summarise(result, operator, noise, calibration_noise)
    if check is not None:
        sentence = certificate_sentence(check)
        parts, notes = ([], [sentence]) if as_json else ([sentence], [])
        notes += check.notes
        summary = replace(summary, parts=[*summary.parts, *parts], notes=[*summary.notes, *notes])
    if report is not None:
        from pyverify.core.page import write_page
        from pyverify.observability.figures import draw

        write_page(report, summary, draw(result, observed.grid), result)
    show(summary, result, as_json=as_json)
    if check is not None:
        check.require()
