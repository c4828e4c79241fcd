"""What the campaign engine costs, as ratios to a plain loop over the same cells."""

import tempfile
from pathlib import Path

from benchmarks.timing import median_seconds, run_command
from pyverify.campaign.plan import load_plan

SWEEP = f"""
effort = "quick"

[[cell]]
noise = "tilt"
sweep.model.floor = {[round(0.05 * step, 2) for step in range(1, 41)]}
"""


def main():
    with tempfile.TemporaryDirectory() as scratch:
        campaign = Path(scratch) / "sweep.toml"
        campaign.write_text(SWEEP)
        cells = load_plan(campaign).cells
        cells[0].task.run()

        def command(folder, *options):
            out = Path(scratch) / folder
            return run_command("campaign", "run", campaign, *options, "--out", out).seconds

        loop = median_seconds(lambda: [cell.task.run() for cell in cells], 1, warm_up=False)
        print(f"A warm loop over {len(cells)} exact cells: {loop:.1f} s")
        for label, seconds in {
            "the command, one job": command("one", "--jobs", "1"),
            "the command, a job a core": command("all"),
            "a rerun with nothing to do": command("all"),
        }.items():
            print(f"{label}: {seconds:.1f} s, {seconds / loop:.2f} times the loop")


if __name__ == "__main__":
    main()
