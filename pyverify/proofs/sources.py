"""The Lean sources that come with the package."""

from pathlib import Path

from pyverify.core.package import carried_folder


def lean_folder() -> Path:
    """The Lake project."""
    return carried_folder("lean")


def pinned_toolchain() -> str:
    """The toolchain as elan names it, such as `leanprover/lean4:v4.33.0`."""
    return (lean_folder() / "lean-toolchain").read_text(encoding="utf-8").strip()


def read_project(folder: Path) -> dict[Path, bytes]:
    """Every file that decides a build, by its path inside the project."""
    patterns = ("*.lean", "[!.]*/**/*.lean", "lakefile.toml", "lean-toolchain")
    paths = sorted(path for pattern in patterns for path in folder.glob(pattern))
    return {path.relative_to(folder): path.read_bytes() for path in paths}
