"""Certificates: an instrument as exact integers, with claims that a proved checker accepts.

Nothing here has to be trusted for a claim to be true of `instrument.txt`. Python only proposes
the claims, and the result reports what the Lean checker said of each.
"""

import hashlib
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from numpy.typing import ArrayLike
from pydantic import ValidationError

from pyverify.core.errors import CheckFailedError, InputError
from pyverify.core.record import Record, Value
from pyverify.core.summary import Summary, Table
from pyverify.proofs.claims import TYPES, listed, propose
from pyverify.proofs.instrument import Instrument
from pyverify.proofs.toolchain import checker_program, run, stage

MANIFEST = "certificate.json"
INSTRUMENT = "instrument.txt"
CLAIMS = "claims.txt"
FILES = (INSTRUMENT, CLAIMS, MANIFEST)

_MOST_REASONS = 20


class Manifest(Record):
    """What `certificate.json` holds.

    Attributes:
        format_version: Format 2 has all the lines of format 1, so one checker reads both.
        format: Tells a certificate from any other file of that name.
        instrument_sha256: The digest of `instrument.txt`.
        claims_sha256: The digest of `claims.txt`.
        unproved_combinations: How many numerically unseen combinations have no claim.
        omissions: What else has no claim, and why.
    """

    format_version: Literal[1, 2] = 2  # type: ignore[assignment]
    format: Literal["pyverify-certificate"]
    instrument_sha256: str
    claims_sha256: str
    unproved_combinations: int
    omissions: tuple[str, ...] = ()


class ErrorBar(Value):
    """Proved bounds on a coefficient's total error, in its own units."""

    index: int
    least: float
    most: float


class CertificateCheck(Record):
    """What the Lean checker made of a certificate.

    Attributes:
        folder: Where the certificate is.
        instrument_sha256: The digest of its instrument. The same numbers give the same digest.
        accepted: Whether the files are as they were written, and every claim is true.
        blind: The coefficients in use that are proved never to change the data.
        responds: Those proved to reach the threshold, and to be more than calibration noise.
        silent: Those in use that are proved to be under the threshold. The blind are among them.
        unseen: How many combinations are proved never to change the data.
        rejected: Each reason why the certificate is not accepted.
        notes: What is not claimed.
        masked: The coefficients that a mask leaves out.
        types: For each type, the coefficients that are proved to have it.
        errors: The error bars that are proved.
        faint: How many combinations are proved to change the data too little to be seen.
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
    masked: tuple[int, ...] = ()
    types: dict[str, tuple[int, ...]] = dict.fromkeys(TYPES, ())
    errors: tuple[ErrorBar, ...] = ()
    faint: int = 0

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
    folder: Path | str,
    instrument: Instrument,
    *,
    null_hints: ArrayLike | None = None,
    types: Sequence[str] | None = None,
    notes: Sequence[str] = (),
) -> CertificateCheck:
    """Write the claims about an instrument, and run the Lean checker on them.

    Args:
        folder: New, empty, or holding only an older certificate, which is replaced.
        instrument: What the claims are about.
        null_hints: (count, coefficient): vectors with A v ≈ 0, in any basis.
        types: The type to claim for each coefficient. A wrong one has the certificate rejected.
            By default they are those of Lean's specification.
        notes: Sentences to keep with the certificate, on what it leaves out.
    """
    folder = Path(folder)
    check_destination(folder)
    checker_program()
    with stage("Finding the witnesses"):
        claims = propose(instrument, [] if null_hints is None else null_hints, types)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=".") as name, stage("Writing the certificate"):
            scratch = Path(name)
            instrument.write(scratch / INSTRUMENT)
            (scratch / CLAIMS).write_bytes("".join(claims.lines).encode())
            manifest = Manifest(
                format="pyverify-certificate",
                instrument_sha256=text_digest(scratch / INSTRUMENT),
                claims_sha256=text_digest(scratch / CLAIMS),
                unproved_combinations=claims.unproved_combinations,
                omissions=(*notes, *claims.omissions),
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
    manifest = _read_manifest(folder)
    try:
        digests = {name: text_digest(folder / name) for name in (INSTRUMENT, CLAIMS)}
    except OSError as error:
        raise InputError(f"the certificate {folder} is incomplete: {error}", folder) from error
    written = {INSTRUMENT: manifest.instrument_sha256, CLAIMS: manifest.claims_sha256}
    changed = [name for name in digests if digests[name] != written[name]]
    proved, refused = _ask_lean(folder)
    rejected = [*refused, *(f"{name} has changed since it was written" for name in changed)]

    def coefficients(word: str) -> tuple[int, ...]:
        return tuple(sorted({int(numbers[0]) for numbers in proved[word]}))

    return CertificateCheck(
        folder=folder,
        instrument_sha256=digests[INSTRUMENT],
        accepted=not rejected,
        blind=coefficients("blind"),
        responds=coefficients("responds"),
        silent=coefficients("silent"),
        unseen=len(proved["unseen"]),
        rejected=tuple(rejected),
        notes=tuple(_notes(manifest)),
        masked=coefficients("masked"),
        types={name: coefficients(name) for name in TYPES},
        errors=tuple(_error_bars(proved["error"])),
        faint=len(proved["faint"]),
    )


def text_digest(path: Path) -> str:
    """The SHA-256 of a text file with Unix line ends, which a checkout on Windows may change."""
    sha256 = hashlib.sha256()
    with path.open(encoding="latin-1") as file:
        while block := file.read(1 << 20):
            sha256.update(block.encode("latin-1"))
    return sha256.hexdigest()


def certificate_sentence(check: CertificateCheck) -> str:
    """One line on what the Lean checker made of a certificate."""
    if not check.accepted:
        return f"The certificate in {check.folder} is rejected: {check.rejected[0]}."
    counts = {name: len(check.types[name]) for name in reversed(TYPES)}
    counts |= {
        "with a signal": len(set(check.responds).difference(*check.types.values())),
        "error bars": len(check.errors),
        "exactly unseen combinations": check.unseen,
        "nearly unseen combinations": check.faint,
    }
    proved = ", ".join(f"{name}: {count}" for name, count in counts.items() if count)
    return f"Lean accepted the certificate in {check.folder}. It proves {proved or 'no type'}."


def certificate_summary(check: CertificateCheck) -> Summary:
    """The claims of an accepted certificate, or the reasons why it is rejected."""
    title = f"Certificate {check.folder}"
    if not check.accepted:
        reasons = Table(("Why it is rejected",), [(x,) for x in check.rejected[:_MOST_REASONS]])
        return Summary(title, [reasons, "Do not rely on it. Write it again from the operator."])
    claims = {name: check.types[name] for name in reversed(TYPES)} | {
        "has a signal": check.responds,
        "under the threshold": check.silent,
        "blind": check.blind,
        "masked": check.masked,
        "error bar": tuple(error.index for error in check.errors),
    }
    combinations = {"exactly unseen": check.unseen, "nearly unseen": check.faint}
    rows = [(claim, str(len(each)), listed(each)) for claim, each in claims.items() if each]
    rows += [(f"{how} combination", str(count), "") for how, count in combinations.items() if count]
    accepted = f"Lean accepted every claim about the instrument {check.instrument_sha256}."
    return Summary(title, [accepted, Table(("Claim", "Count", "Coefficients"), rows)], check.notes)


def _read_manifest(folder: Path) -> Manifest:
    try:
        return Manifest.model_validate_json((folder / MANIFEST).read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise InputError(f"{folder} is not a certificate: {error}", folder) from error
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise InputError(
            f"{folder / MANIFEST} is not a certificate that this pyverify can read ({cause})",
            folder,
        ) from error


def _has_manifest(folder: Path) -> bool:
    try:
        _read_manifest(folder)
    except InputError:
        return False
    return True


def _ask_lean(folder: Path) -> tuple[dict[str, set[tuple[str, ...]]], list[str]]:
    """The numbers of the accepted claims by their first word, and the reasons for any refusal."""
    program = checker_program()
    with stage("Checking the certificate"):
        answer = run([program, "claims", INSTRUMENT, CLAIMS], folder=folder)
    proved = defaultdict(set)
    refused = []
    for row in answer.stdout.splitlines():
        verdict, word, *numbers = row.split(" ")
        if verdict == "accepted":
            proved[word].add(tuple(numbers[: None if word in ("unseen", "faint") else 5]))
        else:
            claim = " ".join([word, *numbers[: 1 if word in (*TYPES, "error") else 30]])
            shown = claim if len(claim) <= 60 else f"{claim[:60]}..."
            refused.append(f"the claim `{shown}` does not hold")
    if answer.returncode and not refused:
        refused.append(answer.stderr.strip() or f"the checker stopped ({answer.returncode})")
    if not (proved or refused):
        refused.append("it makes no claim")
    return proved, refused


def _error_bars(claims: set[tuple[str, ...]]) -> Iterator[ErrorBar]:
    for index, *ends in sorted([*map(int, numbers)] for numbers in claims):
        try:
            least, most = abs(math.ldexp(*ends[:2])), abs(math.ldexp(*ends[2:]))
        except OverflowError:
            continue  # A bound past the largest float says nothing that a result could hold.
        yield ErrorBar(index=index, least=least, most=most)


def _notes(manifest: Manifest) -> Iterator[str]:
    yield from manifest.omissions
    if count := manifest.unproved_combinations:
        yield (
            f"The certificate makes no claim about {count} numerically unseen "
            f"combination{'s' * (count != 1)}: no witness was found."
        )
