"""The package's own files: where they are, and a digest that changes whenever they do."""

import hashlib
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def carried_folder(name: str) -> Path:
    """`lean` or `campaigns`: inside an installed package, and beside the package in a checkout."""
    return PACKAGE / name if (PACKAGE / name).is_dir() else PACKAGE.parent / name


def digest(files: dict[Path, bytes]) -> str:
    """The SHA-256 of the files' names and contents."""
    listing = "".join(
        f"{hashlib.sha256(content).hexdigest()} {path.as_posix()}\n"
        for path, content in files.items()
    )
    return hashlib.sha256(listing.encode()).hexdigest()
