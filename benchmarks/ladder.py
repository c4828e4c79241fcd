"""The ladder and the chains through the command: values, wall time and peak memory.

`python -m benchmarks.ladder NAME...` runs some of the cases.
"""

import sys

from benchmarks.timing import run_command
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


def main(names=()):
    for name in names or CASES:
        run = run_command("ceiling", *CASES.get(name, name).split(), "--json")
        print(f"{name}: {run}")
        for cell in run.json["cells"]:
            values = {"lower": cell["lower"], "upper": cell["upper"], **cell["rungs"]}
            shown = (
                f"{k} {Estimate(value=v['value'], error=v['error'])}"
                for k, v in values.items()
                if v
            )
            print(f"  {cell['template']}: {', '.join(shown)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
