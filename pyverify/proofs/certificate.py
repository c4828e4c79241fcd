"""Certificates: an instrument as exact integers, with claims that a proved checker accepts.

Nothing here has to be trusted for a claim to be true of `instrument.txt`. Python only proposes
the claims, and the result reports what the Lean checker said of each.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import ArrayLike

from pyverify.core.errors import CheckFailedError, InputError
from pyverify.core.record import Record
from pyverify.proofs.encoding import line, write_instrument
from pyverify.proofs.instrument import Instrument
from pyverify.proofs.manifest import (
    CLAIMS,
    FILES,
    INSTRUMENT,
    MANIFEST,
    Manifest,
    read_manifest,
    text_digest,
)
from pyverify.proofs.responses import responding
from pyverify.proofs.toolchain import run, stage
from pyverify.proofs.witnesses import Witness, exact_witnesses
from pyverify.proofs.workspace import checker_program


class CertificateCheck(Record):
    """What the Lean checker made of a certificate.

    Attributes:
        folder: Where the certificate is.
        instrument_sha256: The digest of its instrument. The same numbers give the same digest.
        accepted: Whether the files are as they were written, and every claim is true.
        blind: The coefficients proved never to change the data.
        responds: Those whose response is proved to reach the threshold.
        silent: Those whose response is proved to be under it. The blind ones are among them.
        unseen: How many combinations are proved never to change the data.
        rejected: Each reason why the certificate is not accepted.
        notes: What is not claimed.
    """

    folder: Path
    instrument_sha256: str
    accepted: bool
    blind: tuple[int, ...]
    responds: tuple[int, ...]
    silent: tuple[int, ...]
    unseen: int
    rejected: tuple[str, ...]
    notes: tuple[str, ...]

    def require(self) -> None:
        """Raise CheckFailedError unless the certificate is accepted."""
        if not self.accepted:
            raise CheckFailedError(f"the certificate {self.folder} is rejected: {self.rejected[0]}")


def check_destination(folder: Path) -> None:
    """Refuse any place but a new folder, an empty one, or one with only an older certificate."""
    try:
        if folder.is_dir():
            names = {path.name for path in folder.iterdir()}
            if names and not (names <= set(FILES) and _has_manifest(folder)):
                raise InputError(
                    f"cannot write a certificate to {folder}: it holds other files. "
                    "Name a new or empty folder.",
                    folder,
                )
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(
                f"cannot write a certificate to {folder}: {nearest} is not a writable folder",
                folder,
            )
    except OSError as error:
        raise InputError(f"cannot write a certificate to {folder}: {error}", folder) from error


def write_certificate(
    folder: Path | str, instrument: Instrument, *, null_hints: ArrayLike | None = None
) -> CertificateCheck:
    """Write the claims that hold exactly, and run the Lean checker on them.

    Args:
        folder: New, empty, or holding only an older certificate, which is replaced.
        instrument: What the claims are about.
        null_hints: (count, coefficient): vectors with A v ≈ 0, in any basis. A direction is
            claimed only where an exact integer vector is found for it.
    """
    folder = Path(folder)
    check_destination(folder)
    witnesses, unproved = exact_witnesses(instrument, [] if null_hints is None else null_hints)
    checker_program()  # If Lean cannot be had, fail before an older certificate is replaced.
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=".") as name, stage("Writing the certificate"):
            scratch = Path(name)
            write_instrument(scratch / INSTRUMENT, instrument)
            (scratch / CLAIMS).write_bytes("".join(_claims(instrument, witnesses)).encode())
            manifest = Manifest(
                format="pyverify-certificate",
                instrument_sha256=text_digest(scratch / INSTRUMENT),
                claims_sha256=text_digest(scratch / CLAIMS),
                unproved_combinations=unproved,
            )
            (scratch / MANIFEST).write_bytes(f"{manifest.model_dump_json(indent=2)}\n".encode())
            for file in FILES:
                (scratch / file).replace(folder / file)
    except OSError as error:
        raise InputError(f"cannot write a certificate to {folder}: {error}", folder) from error
    return check_certificate(folder)


def check_certificate(folder: Path | str) -> CertificateCheck:
    """Compare a stored certificate with its digests, and run the Lean checker on its claims."""
    folder = Path(folder)
    manifest = read_manifest(folder)
    try:
        digests = {name: text_digest(folder / name) for name in (INSTRUMENT, CLAIMS)}
    except OSError as error:
        raise InputError(f"the certificate {folder} is incomplete: {error}", folder) from error
    written = {INSTRUMENT: manifest.instrument_sha256, CLAIMS: manifest.claims_sha256}
    changed = [name for name in digests if digests[name] != written[name]]
    proved, refused = _ask_lean(folder)
    rejected = [*refused, *(f"{name} has changed since it was written" for name in changed)]
    return CertificateCheck(
        folder=folder,
        instrument_sha256=digests[INSTRUMENT],
        accepted=not rejected,
        blind=tuple(sorted(map(int, proved["blind"]))),
        responds=tuple(sorted(map(int, proved["responds"]))),
        silent=tuple(sorted(map(int, proved["silent"]))),
        unseen=len(proved["unseen"]),
        rejected=tuple(rejected),
        notes=tuple(_notes(manifest)),
    )


def _has_manifest(folder: Path) -> bool:
    try:
        read_manifest(folder)
    except InputError:
        return False
    return True


def _claims(instrument: Instrument, witnesses: list[Witness]) -> Iterator[str]:
    for index in np.flatnonzero(np.diff(instrument.operator.indptr) == 0).tolist():
        yield line("blind", [index])
    for witness in witnesses:
        yield line("unseen", chain.from_iterable(witness.items()))
    for index, responds in enumerate(responding(instrument)):
        yield line("responds" if responds else "silent", [index])


def _ask_lean(folder: Path) -> tuple[dict[str, set[str]], list[str]]:
    """The accepted claims' arguments by their first word, and the reasons for any refusal."""
    program = checker_program()
    with stage("Checking the certificate"):
        answer = run([program, "claims", INSTRUMENT, CLAIMS], folder=folder)
    proved = defaultdict(set)
    refused = []
    for row in answer.stdout.splitlines():
        verdict, _, claim = row.partition(" ")
        word, _, arguments = claim.partition(" ")
        if verdict == "accepted":
            proved[word].add(arguments)
        else:
            shown = claim if len(claim) <= 60 else f"{claim[:60]}..."
            refused.append(f"the claim `{shown}` does not hold")
    if answer.returncode and not refused:
        refused.append(answer.stderr.strip() or f"the checker stopped ({answer.returncode})")
    if not (proved or refused):
        refused.append("it makes no claim")
    return proved, refused


def _notes(manifest: Manifest) -> Iterator[str]:
    if count := manifest.unproved_combinations:
        yield (
            f"The certificate makes no claim about {count} numerically unseen "
            f"combination{'s' * (count != 1)}: no exact integer witness was found."
        )
