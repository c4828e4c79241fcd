"""The files of a certificate's folder, and the manifest that names their version and content."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from pyverify.core.errors import InputError
from pyverify.core.record import Record

MANIFEST = "certificate.json"
INSTRUMENT = "instrument.txt"
CLAIMS = "claims.txt"
FILES = (INSTRUMENT, CLAIMS, MANIFEST)


class Manifest(Record):
    """What `certificate.json` holds.

    Attributes:
        format: Tells a certificate from any other file of that name.
        instrument_sha256: The digest of `instrument.txt`.
        claims_sha256: The digest of `claims.txt`.
        unproved_combinations: How many numerically unseen combinations have no claim.
    """

    format: Literal["pyverify-certificate"]
    instrument_sha256: str
    claims_sha256: str
    unproved_combinations: int


def read_manifest(folder: Path) -> Manifest:
    """The manifest of a certificate that this version of pyverify can check."""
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


def text_digest(path: Path) -> str:
    """The SHA-256 of a text file with Unix line ends, which a checkout on Windows may change."""
    sha256 = hashlib.sha256()
    with path.open(encoding="latin-1") as file:
        while block := file.read(1 << 20):
            sha256.update(block.encode("latin-1"))
    return sha256.hexdigest()
