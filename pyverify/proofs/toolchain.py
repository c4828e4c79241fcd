"""Finding the pinned Lean, and installing it where there is none.

A `lake` that does not come from elan ignores the project's pin, so every candidate is asked for
its version before it is used.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from pyverify.core.errors import CheckFailedError
from pyverify.core.progress import track
from pyverify.proofs.sources import pinned_toolchain

Finished = subprocess.CompletedProcess[str]


@dataclass(frozen=True)
class Toolchain:
    """An installation of Lean.

    Attributes:
        prefix: The folder that holds its `bin`.
        version: The version that its `lean` reports.
    """

    prefix: Path
    version: str

    def lake(self, project: Path, *arguments: str) -> Finished:
        """Run this installation's `lake` in a project."""
        programs = self.prefix / "bin"
        return run([programs / "lake", *arguments], folder=project, first_on_path=programs)


def run(
    command: Sequence[str | Path], *, folder: Path | None = None, first_on_path: Path | None = None
) -> Finished:
    """Run a program to its end, away from the settings of any other Lean installation.

    A program that cannot start has the status 127, as it has in a shell.
    """
    environment = {
        name: value
        for name, value in os.environ.items()
        if name == "LEAN_NUM_THREADS" or not name.startswith(("LEAN", "LAKE"))
    }
    if first_on_path is not None:
        environment["PATH"] = os.pathsep.join([str(first_on_path), *os.get_exec_path()])
    try:
        return subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        return Finished(command, 127, "", str(error))


def cache_folder() -> Path:
    """Where toolchains and builds are kept, since an installed package may be read-only."""
    return user_cache_path("pyverify") / "lean"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep every other run out of this folder of the cache."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{folder.name}.lock")):
            yield
    except OSError as error:
        raise CheckFailedError(
            f"cannot use the cache {folder}: {error}. Point XDG_CACHE_HOME at a writable folder."
        ) from error


@contextmanager
def stage(label: str) -> Iterator[None]:
    """Show one long step to whoever is watching."""
    for _ in track([label], label, 1):
        yield


def find_toolchain() -> Toolchain:
    """The pinned Lean: an earlier download, else elan's or the path's, else conda-forge's.

    Raises:
        CheckFailedError: None could be had. The message says what each source answered.
    """
    pin = pinned_toolchain()
    version = pin.rpartition(":v")[2]
    download = cache_folder() / f"toolchain-{version}"
    complete = download / "complete"
    failures: list[str] = []

    def matching(source: str, *lean: str | Path) -> Toolchain | None:
        answer = run([*lean, "--version"])
        reported = re.search(r"\(version ([^,\s]+)", answer.stdout)
        if reported and reported[1] == version:
            return Toolchain(Path(run([*lean, "--print-prefix"]).stdout.strip()), version)
        failures.append(f"{source}: {_last_line(answer)}")
        return None

    def downloaded() -> Toolchain | None:
        return matching("conda-forge", download / "bin" / "lean")

    if complete.exists() and (found := downloaded()):
        return found
    if elan := shutil.which("elan") or shutil.which("elan", path=Path.home() / ".elan" / "bin"):
        with locked(download), stage(f"Asking elan for Lean {version}"):
            if found := matching("elan", elan, "run", "--install", pin, "lean"):
                return found
    elif (lean := shutil.which("lean")) and (found := matching(lean, lean)):
        return found
    with locked(download):
        if complete.exists() and (found := downloaded()):
            return found
        shutil.rmtree(download, ignore_errors=True)
        with stage(f"Installing Lean {version} from conda-forge, once (750 MB)"):
            answer = _install(version, download)
        if found := downloaded():
            complete.touch()
            return found
    if answer.returncode:
        failures[-1] = f"conda-forge: {_last_line(answer)}"
    raise CheckFailedError(
        "\n".join([f"cannot get Lean {version}. Install it with elan, and run again.", *failures])
    )


def _install(version: str, prefix: Path) -> Finished:
    return run([sys.executable, "-P", "-m", "pyverify.proofs.conda", version, prefix])


def _last_line(answer: Finished) -> str:
    return (answer.stdout + answer.stderr).strip().rpartition("\n")[2]
