"""Run the named benchmarks, or those of speed, each in a fresh process."""

import subprocess
import sys

for name in sys.argv[1:] or ("commands", "ceiling", "observe", "campaign"):
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
