"""Run every benchmark in turn, each in a fresh process."""

import subprocess
import sys

for name in ("ceiling", "observe", "ladder", "nulls", "certify", "campaign", "honest_errors"):
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
