"""Writing a file whole or not at all, so that a failure never costs the user an older one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyverify.core.errors import InputError


def check_writable(path: Path) -> None:
    """Refuse a destination that cannot be written, before any long work is spent on it."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder", path)
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}", path)
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: the folder is read-only", path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path beside `path`, which takes its place if the block ends without an error."""
    check_writable(path)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error}", path) from error
    finally:
        scratch.unlink(missing_ok=True)


def check_report(path: Path | None) -> None:
    """A page goes to an .html file only, so that a slip of the hand cannot overwrite data."""
    if path is None:
        return
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report's name must end in .html, and {path} does not", path)
    check_writable(path)
