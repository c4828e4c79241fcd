"""A cell's stored result: what was asked, what came out, and the code and machine that gave it."""

import sys
import time
import traceback
from collections.abc import Iterable
from contextlib import chdir, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Literal

from llvmlite.binding import get_host_cpu_name

from pyverify.campaign.plan import AnyResult, AnyTask, Entry, Plan
from pyverify.core.errors import CheckFailedError, InputError
from pyverify.core.package import PACKAGE, digest
from pyverify.core.progress import watching
from pyverify.core.record import Record

CUDA = "CUDA"
_COMPUTE_NOTHING = ("campaign", "cli", "proofs")


class CellRecord(Record):
    """It holds no time or date, so equal runs write equal bytes.

    Attributes:
        specification: The task in full, with its effort and seed.
        inputs: A SHA-256 for each model or file that it read.
        code: The `code_digest` of the package that computed it.
        processor: The CPU's type, or `CUDA`.
    """

    kind: Literal["cell"] = "cell"
    name: str
    specification: AnyTask
    seed: int
    inputs: dict[str, str]
    code: str
    processor: str
    result: AnyResult

    def answers(self, entry: Entry) -> bool:
        """Whether it is the result of that cell as it is specified now."""
        return (self.name, self.specification, self.inputs) == (
            entry.name,
            entry.task,
            entry.inputs,
        )

    @property
    def measured(self) -> bool:
        """False for a codec that could not be loaded, which a later run tries again."""
        return getattr(self.result, "not_measured", None) is None


class CampaignRun(Record):
    """The state of a campaign's folder.

    Attributes:
        results: Each finished cell, by name, in the plan's order.
        computed: The cells that this call computed. The other results were there already.
        failed: Why each other cell has no result.
    """

    kind: Literal["campaign-run"] = "campaign-run"
    plan: Plan
    results: dict[str, CellRecord]
    computed: list[str]
    failed: dict[str, str]

    def require(self) -> None:
        """Raise `CheckFailedError` unless every cell has a result."""
        if self.failed:
            count = f"{len(self.failed)} of {len(self.plan.cells)}"
            raise CheckFailedError(f"{count} cells have no result: {', '.join(self.failed)}")


@dataclass(frozen=True)
class Attempt:
    """What a worker sends back: a `CellRecord` as JSON, or else why there is none."""

    name: str
    seconds: float
    text: str | None = None
    failure: str | None = None


@cache
def code_digest(without: tuple[str, ...] = _COMPUTE_NOTHING) -> str:
    """The SHA-256 of the package's sources, less those subpackages."""
    paths = sorted(path.relative_to(PACKAGE) for path in PACKAGE.glob("*/**/*.py"))
    return digest(
        {path: (PACKAGE / path).read_bytes() for path in paths if path.parts[0] not in without}
    )


def package_versions(packages: Iterable[str]) -> dict[str, str]:
    """The version of each that is installed."""
    versions = {}
    for package in packages:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def check_device(device: str | None) -> None:
    """Refuse a device that is not there, before every cell fails on it."""
    if device is not None:
        from pyverify.core.tensors import choose_device

        choose_device(device)


def attempt(entry: Entry, home: Path, device: str | None) -> Attempt:
    """Compute one cell. Whatever goes wrong in it is reported and not raised."""
    start = time.perf_counter()
    try:
        text = _compute(entry, home, device).model_dump_json()
        CellRecord.model_validate_json(text)
    except InputError as error:
        return Attempt(entry.name, time.perf_counter() - start, failure=str(error))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        failure = f"{type(error).__name__}: {error} ({Path(place.filename).name}:{place.lineno})"
        return Attempt(entry.name, time.perf_counter() - start, failure=failure)
    return Attempt(entry.name, time.perf_counter() - start, text=text)


def _compute(entry: Entry, home: Path, device: str | None) -> CellRecord:
    code = code_digest()
    with chdir(home), watching(lambda items, label, total: items):
        result = entry.task.run(device)
        if entry.task.inputs() != entry.inputs:
            raise InputError("its model or files have changed since the campaign was planned")
    on_gpu = "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
    return CellRecord(
        versions=result.versions | package_versions(entry.task.packages),
        name=entry.name,
        specification=entry.task,
        seed=entry.task.seed,
        inputs=entry.inputs,
        code=code,
        processor=CUDA if on_gpu else get_host_cpu_name(),
        result=result,
    )
