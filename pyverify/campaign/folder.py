"""A campaign's folder. Each file is replaced whole, and carries a checksum of its own content."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pyverify.campaign.plan import Entry, Plan
from pyverify.campaign.results import CellRecord
from pyverify.core.errors import CheckFailedError, InputError
from pyverify.core.output import replacing
from pyverify.core.package import digest
from pyverify.core.record import Value, checksum

_LOCK = ".campaign.lock"
_SCRATCH = re.compile(r"\.\d+\.(.+\.(json|png|pdf)|report\.html|table\.csv)")


class UnusableError(CheckFailedError):
    """A stored file is missing, edited or out of date."""


@dataclass(frozen=True)
class Folder:
    """Where each of a campaign's files lies."""

    path: Path

    @property
    def manifest(self) -> Path:
        """The plan. It marks the folder as a campaign's."""
        return self.path / "campaign.json"

    @property
    def certificate(self) -> Path:
        """The last audit."""
        return self.path / "certificate.json"

    @property
    def page(self) -> Path:
        """The report."""
        return self.path / "report.html"

    @property
    def table(self) -> Path:
        """The report's table."""
        return self.path / "table.csv"

    @property
    def figures(self) -> Path:
        """The report's figures."""
        return self.path / "figures"

    def cell(self, name: str) -> Path:
        """That cell's result."""
        return self.path / "cells" / f"{name}.json"

    @contextmanager
    def claimed(self, campaign: str) -> Iterator[None]:
        """Hold a folder that is new, empty or this campaign's. The lock ends with the process."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._check_owner(campaign)
            lock = FileLock(self.path / _LOCK).acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"another run is using {self.path}. Wait for it, or under mpiexec give --mpi."
            ) from None
        except OSError as error:
            raise InputError(f"cannot use {self.path} as a folder: {error.strerror}") from error
        with lock:
            self._check_owner(campaign)
            for part in (self.path, self.path / "cells", self.figures):
                for path in part.glob(".*"):
                    if _SCRATCH.fullmatch(path.name):
                        path.unlink(missing_ok=True)
            yield

    def save_plan(self, plan: Plan) -> None:
        """Its home is stored relative to this folder, so that the two can move together."""
        try:
            home = plan.home and os.path.relpath(plan.home, self.path.resolve())
        except ValueError:  # On Windows, no relative path leads to another drive.
            home = plan.home and str(Path(plan.home).resolve())
        self._save(self.manifest, plan.model_copy(update={"home": home}).model_dump_json())

    def plan(self) -> Plan:
        """The plan that was last run here."""
        if not self.manifest.is_file():
            raise InputError(f"{self.path} is not a campaign's folder: it has no campaign.json")
        plan = _read(self.manifest, Plan)
        home = plan.home and str((self.path / plan.home).resolve())
        return plan.model_copy(update={"home": home})

    def save_result(self, name: str, text: str) -> None:
        """Store a `CellRecord`, given as JSON. The one that it replaces is kept in `superseded`."""
        if (path := self.cell(name)).is_file() and (old := path.read_bytes()) != _sealed(text):
            kept = self.path / "superseded" / f"{name}.{hashlib.sha256(old).hexdigest()[:8]}.json"
            _write(kept, old)
        self._save(path, text)

    def result(self, entry: Entry) -> CellRecord:
        """That cell's result, or an `UnusableError` that says what is wrong with it."""
        stored = _read(self.cell(entry.name), CellRecord)
        if not stored.answers(entry):
            raise UnusableError(f"{entry.name}.json answers another specification")
        return stored

    def results(self, plan: Plan) -> tuple[dict[str, CellRecord], dict[str, str]]:
        """The usable results, and the fault of each other cell, by name."""
        results, faults = {}, {}
        for entry in plan.cells:
            try:
                results[entry.name] = self.result(entry)
            except UnusableError as error:
                faults[entry.name] = str(error)
        return results, faults

    @contextmanager
    def reporting(self, content: dict[str, Any]) -> Iterator[bool]:
        """Whether the report's files are, untouched, those last written for this content."""

        def seal() -> bytes:
            paths = [self.page, self.table, *sorted(self.figures.glob("[!.]*"))]
            files = {Path(path.name): path.read_bytes() for path in paths if path.is_file()}
            return checksum(content | {"files": digest(files)}).encode()

        stamp = self.figures / ".seal"
        yield stamp.is_file() and stamp.read_bytes() == seal()
        stamp.write_bytes(seal())

    def _save(self, path: Path, text: str) -> None:
        sealed = _sealed(text)
        if not path.is_file() or path.read_bytes() != sealed:
            self.certificate.unlink(missing_ok=True)
            _write(path, sealed)

    def _check_owner(self, campaign: str) -> None:
        names = [path.name for path in self.path.iterdir()]
        if all(name == _LOCK or re.fullmatch(r"\.\d+\.campaign\.json", name) for name in names):
            return
        try:
            content = json.loads(self.manifest.read_bytes())
            owner = content["name"] if content["kind"] == "campaign" else None
        except FileNotFoundError, ValueError, KeyError, TypeError:
            owner = None
        if owner != campaign:
            held = "other files" if owner is None else f"the campaign {owner!r}"
            raise InputError(f"{self.path} holds {held}. Choose a new or an empty folder.")


def _sealed(text: str) -> bytes:
    content = json.loads(text)
    return json.dumps(content | {"checksum": checksum(content)}, indent=1).encode() + b"\n"


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def _read[Content: Value](path: Path, schema: type[Content]) -> Content:
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise UnusableError(f"{path.name} is missing") from None
    except OSError, ValueError:
        raise UnusableError(f"{path.name} cannot be read as JSON") from None
    if not isinstance(content, dict) or content.pop("checksum", None) != checksum(content):
        raise UnusableError(f"{path.name} was edited: its checksum does not match")
    try:
        return schema.model_validate(content)
    except ValueError:
        raise UnusableError(f"{path.name} is in a format that this version cannot read") from None
