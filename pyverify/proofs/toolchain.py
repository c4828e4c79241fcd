"""Getting the pinned Lean, and building the package's Lean sources with it in the user's cache.

A `lake` that does not come from elan ignores the project's pin, so every candidate is asked for
its version before it is used. A build is named after its content and its toolchain, so two versions
of pyverify never share one, and a lock makes concurrent runs wait for each other.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from pyverify.core.errors import CheckFailedError
from pyverify.core.package import carried_folder, digest
from pyverify.core.progress import track

Finished = subprocess.CompletedProcess[str]

_PROGRAM_SUFFIX = ".exe" if sys.platform == "win32" else ""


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
        return run(
            [program_in(programs, "lake"), *arguments], folder=project, first_on_path=programs
        )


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


def program_in(folder: Path, name: str) -> Path:
    """The file of a program. On Windows, Lean's programs and those that Lake builds end in .exe."""
    return folder / f"{name}{_PROGRAM_SUFFIX}"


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
        return matching("conda-forge", program_in(download / "bin", "lean"))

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
    """In a process of its own, as the installer needs an event loop and a notebook has one."""
    return run([sys.executable, "-P", "-m", __name__, version, prefix])


async def _install_here(version: str, prefix: str) -> None:
    """Install this version of conda-forge's `lean4`, with the C compiler that it links with."""
    import rattler

    packages = await rattler.solve(
        ["conda-forge"], [f"lean4=={version}"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(packages, prefix, show_progress=False)


def _last_line(answer: Finished) -> str:
    return (answer.stdout + answer.stderr).strip().rpartition("\n")[2]


@contextmanager
def workspace(toolchain: Toolchain) -> Iterator[Path]:
    """A folder that holds exactly today's sources, and that no other run uses meanwhile."""
    files = read_project(lean_folder())
    key = digest(files | {Path("toolchain"): bytes(toolchain.prefix)})
    folder = cache_folder() / f"build-{key[:16]}"
    with locked(folder):
        if read_project(folder) != files:
            shutil.rmtree(folder, ignore_errors=True)
            for path, content in files.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
        yield folder


@cache
def checker_program() -> Path:
    """The certificate checker. Building it checks the proof of its soundness, which it imports."""
    toolchain = find_toolchain()
    with workspace(toolchain) as folder:
        program = program_in(folder / ".lake" / "build" / "bin", "checker")
        complete = folder / ".lake" / "checker-complete"
        if not (complete.exists() and program.exists()):
            with stage("Building the Lean checker, once"):
                build = toolchain.lake(folder, "build", "--quiet", "checker")
            if build.returncode:
                raise CheckFailedError(f"the checker does not build:\n{build.stdout}{build.stderr}")
            complete.touch()
    return program


if __name__ == "__main__":
    import asyncio

    asyncio.run(_install_here(*sys.argv[1:]))
