"""Writing a file whole or not at all, and never over an input, so that a user loses nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from pyverify.core.errors import InputError


@dataclass(frozen=True)
class _Ledger:
    """The existing files that one command reads and means to write, by device and inode."""

    read: set[tuple[int, ...]] = field(default_factory=set)
    written: set[tuple[int, ...]] = field(default_factory=set)


_LEDGER: ContextVar[_Ledger | None] = ContextVar("ledger", default=None)


@contextmanager
def guarding_inputs() -> Iterator[None]:
    """In this block, no file may be both read and written, under any name or link.

    Every command runs in one. As `@guarding_inputs()`, it guards a public function that writes.
    """
    token = _LEDGER.set(_LEDGER.get() or _Ledger())
    try:
        yield
    finally:
        _LEDGER.reset(token)


def note_input(path: str | PathLike[str]) -> None:
    """Every reader of a user's file calls this, before it opens the file."""
    _enter(Path(path), writing=False)


def _enter(path: Path, *, writing: bool) -> None:
    if (ledger := _LEDGER.get()) is None or (identity := _identity(path)) is None:
        return
    own, other = (ledger.written, ledger.read) if writing else (ledger.read, ledger.written)
    if identity in other:
        raise InputError(f"cannot write {path}: it is one of the inputs. Choose another name", path)
    own.add(identity)


def _identity(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError, ValueError:
        return None
    return status.st_dev, status.st_ino, status.st_mtime_ns  # An inode may be used again.


def check_writable(path: Path) -> None:
    """Refuse a destination that cannot be written, before any long work is spent on it."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder", path)
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}", path)
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: the folder is read-only", path)
    _enter(path, writing=True)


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
