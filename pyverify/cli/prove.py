"""`pyverify prove`."""

from pathlib import Path
from typing import Annotated

import typer

from pyverify.cli.options import Json


def prove(
    certificate: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Check this stored certificate instead of the theorems."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check the theorems in Lean, and list them in plain English.

    The first run installs Lean and builds the proofs in your cache folder.
    """
    from pyverify.cli.terminal import progress_bars, show

    if certificate is None:
        from pyverify.proofs import verification

        with progress_bars():
            proofs = verification.prove()
        show(verification.proof_summary(proofs), proofs, as_json=as_json)
        proofs.require()
    else:
        from pyverify.proofs.certificate import certificate_summary, check_certificate

        with progress_bars():
            check = check_certificate(certificate)
        show(certificate_summary(check), check, as_json=as_json)
        check.require()
