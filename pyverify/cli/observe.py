"""`pyverify observe`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from pyverify.cli.options import Json, Report

Step = Annotated[
    str,
    typer.Option(metavar="X|FILE", help="The change worth detecting, in a coefficient's units."),
]
CalibrationNoise = Annotated[
    str | None,
    typer.Option(
        metavar="X|FILE",
        help="The noise of an entry of the operator: one value, or one for each sensor. "
        "It is estimated by default. 0 declares the operator exact.",
    ),
]
CoefficientMask = Annotated[
    str | None,
    typer.Option(
        metavar="FILE", help="1 for each coefficient in use, or each sensor if only that fits."
    ),
]
SensorMask = Annotated[str | None, typer.Option(metavar="FILE", help="1 for each sensor in use.")]
Transpose = Annotated[
    bool,
    typer.Option("--transpose", help="Read (coefficient, measurement) or (y, x, coefficient)."),
]
ReconstructorFile = Annotated[
    Path | None,
    typer.Option(
        "--reconstructor",
        "--output",
        "-o",
        metavar="FILE.fits",
        help="Write a reconstructor that uses only what is measured, with its masks and errors.",
    ),
]
Prior = Annotated[
    str | None,
    typer.Option(
        metavar="X|FILE", help="For the reconstructor: the coefficients' covariance or variances."
    ),
]


def observe(
    operators: Annotated[
        list[str],
        typer.Argument(
            metavar="OPERATOR...",
            help="A matrix (measurement, coefficient) or a cube (coefficient, y, x), "
            "as FITS, HDF5, npy, npz or CSV. Several are repeated calibrations.",
        ),
    ],
    noise: Annotated[
        str,
        typer.Option(metavar="SIGMA|FILE", help="The noise of a measurement, or of each sensor."),
    ],
    step: Step = "1",
    calibration_noise: CalibrationNoise = None,
    threshold: Annotated[
        float, typer.Option(metavar="R", help="The least response that counts, in noise units.")
    ] = 1.0,
    modes: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Type these modes: (coefficient, mode) or (mode, y, x)."),
    ] = None,
    mask: CoefficientMask = None,
    sensor_mask: SensorMask = None,
    intensity: Annotated[
        str | None,
        typer.Option(metavar="FRAMES", help="The instrument measures (Ax)². Type these frames."),
    ] = None,
    transpose: Transpose = False,
    reconstructor: ReconstructorFile = None,
    prior: Prior = None,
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
    from pyverify.observability.files import check_export
    from pyverify.observability.observation import summarise
    from pyverify.proofs.certificate import certificate_sentence, check_destination

    check_report(report)
    check_export(reconstructor, prior)
    if certificate is not None:
        check_destination(certificate)
    with progress_bars():
        observed = api.observe(
            *operators,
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
        if reconstructor is not None:
            observed.write_reconstructor(reconstructor, prior)
        check = None if certificate is None else certify_observed(observed, certificate)
    result = observed.observation
    summary = summarise(result, ", ".join(operators), noise)
    if check is not None:
        sentence = certificate_sentence(check)
        parts, notes = ([], [sentence]) if as_json else ([sentence], [])
        notes += check.notes
        summary = replace(summary, parts=[*summary.parts, *parts], notes=[*summary.notes, *notes])
    if report is not None:
        from pyverify.core.page import write_page
        from pyverify.observability.figures import draw_observation

        image = observed.given.layout.image_shape
        figures = draw_observation(result, observed.observer, observed.grid, image)
        write_page(report, summary, figures, result)
    show(summary, result, as_json=as_json)
    if check is not None:
        check.require()
