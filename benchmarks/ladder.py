"""The ladder and the chains through the command: values, wall time and peak memory.

`python -m benchmarks.ladder NAME...` runs some of the cases.
"""

import json
import os
import subprocess
import sys
import time

from pyverify import Estimate

CASES = {
    "confusion": "confusion",
    "confusion-thorough": "confusion --effort thorough",
    **{
        f"{name}-maps": f"{name} --maps-only"
        for name in (
            "confusion",
            "confusion-beam",
            "tilt",
            "orientation",
            "pca-leakage",
            "red-white",
        )
    },
}


def run(arguments):
    """The command's JSON, and a line on what it cost."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "pyverify", "ceiling", *arguments, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return json.loads(output), f"{wall:.0f} s, {cpu:.0f} s of CPU, {usage.ru_maxrss / 1e6:.2f} GB"


def main(names=()):
    for name in names or CASES:
        result, cost = run(CASES.get(name, name).split())
        print(f"{name}: {cost}")
        for cell in result["cells"]:
            values = {"lower": cell["lower"], "upper": cell["upper"], **cell["rungs"]}
            shown = (
                f"{k} {Estimate(value=v['value'], error=v['error'])}"
                for k, v in values.items()
                if v
            )
            print(f"  {cell['template']}: {', '.join(shown)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
