"""Time and peak memory of the commands on a size, and on ten times that size.

It needs 5 GB of temporary disk. `python -m benchmarks.scaling NAME...` runs some of the inputs.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits

import pyverify
from benchmarks.timing import run_command, run_python

SOURCE = ("--template", "compact", "--beam", "5px")


def write_map(path, side):
    """Confusion noise in a round footprint, in single precision."""
    field = pyverify.model("confusion", shape=(side, side)).draw(1)[0].astype(np.float32)
    y, x = np.ogrid[:side, :side]
    field[np.hypot(y - side / 2, x - side / 2) > 0.68 * side] = np.nan
    fits.writeto(path, field)


def write_stack(path, count):
    stack = np.lib.format.open_memmap(path, "w+", np.float32, (count, 128, 128))
    for start in range(0, count, 1000):
        stack[start : start + 1000] = pyverify.model("confusion").draw(1000, start=start)


INPUTS = {
    "map": ("map.fits", (2590, 8192), ("--cutout", 64)),
    "stack": ("stack.npy", (6000, 60000), ()),
}


def main(names=()):
    for name in names or INPUTS:
        file, sizes, cutout = INPUTS[name]
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                path, filter_ = Path(folder, file), Path(folder, "filter.safetensors")
                # In a process of its own, since a child inherits its parent's peak memory.
                run_python(
                    "-c", f"from {__spec__.name} import *; write_{name}({str(path)!r}, {size})"
                )
                scene = ("--noise", path, *SOURCE, *cutout)
                ceiling = run_command("ceiling", path, *SOURCE, "--json")
                lower = pyverify.Ceiling.model_validate(ceiling.json).lower
                print(f"{name} of {size}: ceiling {ceiling}, η ≥ {lower}")
                print("  train matched", run_command("train", "matched", *scene, "-o", filter_))
                print("  certify", run_command("certify", filter_, *scene), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
