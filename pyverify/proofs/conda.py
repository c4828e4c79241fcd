"""`python -m pyverify.proofs.conda VERSION PREFIX` installs conda-forge's Lean.

It is a program of its own because the installer needs an event loop, and a notebook that calls
pyverify already runs one.
"""

import asyncio
import sys

import rattler


async def install(version: str, prefix: str) -> None:
    """Install this version of `lean4`, and the C compiler that it links with, under `prefix`."""
    packages = await rattler.solve(
        ["conda-forge"], [f"lean4=={version}"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(packages, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
