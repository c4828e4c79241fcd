"""`pyverify battery`."""

from pathlib import Path
from typing import Annotated

import typer

from pyverify.cli import options
from pyverify.core.effort import Effort
from pyverify.core.errors import CheckFailedError


def battery(
    results: Annotated[
        list[Path] | None,
        typer.Argument(help="Stored results, as JSON files or folders. With them, only N6 runs."),
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="N3", help="Run just this check. Repeatable.")
    ] = None,
    effort: options.EffortLevel = Effort.STANDARD,
    seed: options.Seed = 0,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Check the methods on noise whose answer is known."""
    from pyverify.api.ceiling import load_ceilings
    from pyverify.cli.terminal import progress_bars, show
    from pyverify.core.summary import Summary
    from pyverify.studies.battery import run_battery

    stored = [result for path in results or () for result in load_ceilings(path)]
    with progress_bars():
        outcome = run_battery(
            only=only or (["N6"] if stored else None),
            stored=stored,
            effort=effort,
            seed=seed,
            device=device,
        )
    lines = [f"{c.name:<4}{'pass' if c.passed else 'FAIL'}  {c.detail}" for c in outcome.checks]
    show(Summary(f"Null battery ({effort} effort, seed {seed})", lines), outcome, as_json=as_json)
    if not outcome.passed:
        raise CheckFailedError(
            ", ".join(check.name for check in outcome.checks if not check.passed)
        )
