"""Where the Lean sources are, and a digest that changes whenever they do."""

import hashlib
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def lean_folder() -> Path:
    """The Lake project: inside an installed package, and beside the package in a checkout."""
    installed = _PACKAGE / "lean"
    return installed if installed.is_dir() else _PACKAGE.parent / "lean"


def pinned_toolchain() -> str:
    """The toolchain as elan names it, such as `leanprover/lean4:v4.33.0`."""
    return (lean_folder() / "lean-toolchain").read_text(encoding="utf-8").strip()


def read_project(folder: Path) -> dict[Path, bytes]:
    """Every file that decides a build, by its path inside the project."""
    patterns = ("*.lean", "[!.]*/**/*.lean", "lakefile.toml", "lean-toolchain")
    paths = sorted(path for pattern in patterns for path in folder.glob(pattern))
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def digest(files: dict[Path, bytes]) -> str:
    """The SHA-256 of the files' names and contents."""
    listing = "".join(
        f"{hashlib.sha256(content).hexdigest()} {path.as_posix()}\n"
        for path, content in files.items()
    )
    return hashlib.sha256(listing.encode()).hexdigest()
