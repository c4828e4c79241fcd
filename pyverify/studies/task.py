"""A task is the full specification of one computation: the same task gives the same result."""

import hashlib
from abc import abstractmethod
from functools import cache
from pathlib import Path
from typing import ClassVar

from pydantic import NonNegativeInt

from pyverify.core.effort import Effort
from pyverify.core.record import Parameters, Record


class Task(Parameters):
    """Subclasses add a `kind` and their own fields, and import slow libraries inside `run`.

    Attributes:
        effort: Fixes the amount of work.
        seed: Fixes every random number.
        packages: Those that the result depends on, apart from the ones that every record names.
    """

    effort: Effort = Effort.STANDARD
    seed: NonNegativeInt = 0
    packages: ClassVar[tuple[str, ...]] = ("torch",)

    @abstractmethod
    def run(self, device: str | None = None) -> Record:
        """Compute the result. Files are relative to the working folder."""

    def inputs(self) -> dict[str, str]:
        """A SHA-256 for each model or file that it reads. Bad ones raise `InputError`."""
        return {}

    def cost(self) -> float:
        """A rough rank of its running time, so that long tasks can start first."""
        return 1.0


def file_digest(path: Path) -> str:
    """The file's SHA-256. Many cells may share a large one, which is read once until it changes."""
    status = path.stat()
    return _digest(path.resolve(), status.st_size, status.st_ctime_ns)


@cache
def _digest(path: Path, *stamp: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
