"""`observe --certificate` on KalAO, MAPS and a Fried geometry: what it proves, and its time.

The real files are read from the folder that PYVERIFY_TEST_DATA names. The time is the CPU time of
the whole command, with Lean's, once the checker is built and the kernels are compiled.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pyverify.proofs.toolchain import checker_program


def fried(side):
    difference = np.diff(np.eye(side), axis=0)
    mean = abs(difference) / 2
    return np.vstack([np.kron(mean, difference), np.kron(difference, mean)])


def timed(*arguments):
    """The JSON that a command prints, and its CPU time in seconds."""
    before = os.times()
    line = [sys.executable, "-m", "pyverify", *map(str, arguments), "--json"]
    printed = subprocess.run(line, check=True, capture_output=True).stdout
    after = os.times()
    return json.loads(printed), sum(after[2:4]) - sum(before[2:4])


def main(names=()):
    checker_program()
    with TemporaryDirectory() as scratch:
        np.save(Path(scratch, "fried.npy"), fried(17))
        cases = {"Fried": (Path(scratch, "fried.npy"), 0.01)}
        if folder := os.environ.get("PYVERIFY_TEST_DATA"):
            cases["KalAO"] = Path(folder, "KalAO_respM.fits"), 1e-4
            cases["MAPS"] = Path(folder, "MAPS_respM.fits.fz"), 1e-5
        for name, (operator, noise) in cases.items():
            if names and name not in names:
                continue
            proof = Path(scratch, name)
            printed, writing = timed("observe", operator, "--noise", noise, "--certificate", proof)
            check, checking = timed("prove", "--certificate", proof)
            rows = printed["coefficients"]
            agreed = sum(row["index"] in check["types"][row["type"]] for row in rows)
            counts = {kind: len(indices) for kind, indices in check["types"].items() if indices}
            widest = max(bar["most"] / bar["least"] - 1 for bar in check["errors"])
            size = sum(path.stat().st_size for path in proof.iterdir()) / 1e6
            print(
                f"{name}: {agreed} of {len(rows)} printed types proved {counts}, "
                f"{len(check['errors'])} error bars to {widest:.0e}, {check['unseen']} unseen and "
                f"{check['faint']} faint combinations. {writing:.1f} s to write and check, "
                f"{checking:.1f} s to check again, {size:.1f} MB.",
                *check["notes"],
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
