"""A copy of the Lean sources in the user's cache, where Lake builds them.

The copy is named after its content and its toolchain, so two versions of pyverify never share
one, and a lock makes concurrent runs wait for each other's build.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from pyverify.core.errors import CheckFailedError
from pyverify.core.package import digest
from pyverify.proofs.sources import lean_folder, read_project
from pyverify.proofs.toolchain import Toolchain, cache_folder, find_toolchain, locked, stage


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
        program = folder / ".lake" / "build" / "bin" / "checker"
        complete = folder / ".lake" / "checker-complete"
        if not (complete.exists() and program.exists()):
            with stage("Building the Lean checker, once"):
                build = toolchain.lake(folder, "build", "--quiet", "checker")
            if build.returncode:
                raise CheckFailedError(f"the checker does not build:\n{build.stdout}{build.stderr}")
            complete.touch()
    return program
