"""Are the ladder's errors honest? Many seeds of small cases whose η is known.

A run *overclaims* when its lower bound, less two errors, is over the true η.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import pyverify


@dataclass(frozen=True)
class Case:
    changes: dict
    draw: Callable
    periodic: bool
    essential: list[str]
    base: str = "white"
    template: str = "compact"


@dataclass(frozen=True)
class Outcome:
    truth: float
    mean: float
    overclaims: int
    scatter_over_error: float


HOT = {"hot": {"kind": "hot-pixels", "fraction": 0.05, "rms": 4}}
LEVELS = {
    "sky": {"kind": "white", "rms": {"kind": "uniform", "low": 1, "high": 3}, "through_beam": False}
}
RED = {"sky": {"kind": "power-law", "amplitude": 3}}
SMALL = {"shape": (24, 24)}


def stack(noise, seed):
    return noise.draw(128, seed=seed)


def cutout(noise, seed):
    field = noise.draw(1, seed=seed)[0, :168, :168]
    field[90:110, 60:80] = np.nan
    return field


CASES = {
    "Gaussian": Case(SMALL | {"spectrum": RED}, stack, True, ["quadratic"]),
    "heavy-tailed i.i.d.": Case(SMALL | {"events": HOT}, stack, True, ["pointwise"]),
    "mixture": Case(SMALL | {"spectrum": LEVELS, "floor": 0}, stack, True, ["reweight"]),
    "non-periodic map": Case({"shape": (256, 256), "events": HOT}, cutout, False, ["pointwise"]),
    "sources": Case(SMALL | {"events": HOT}, stack, True, ["cascade"], template="gaussian:3px"),
    "rare loud maps": Case(
        {"shape": (64, 64)}, stack, True, ["reweight"], "pca-leakage", "extended"
    ),
}


def run_case(name, *, seeds, rungs=None):
    case = CASES[name]
    noise = pyverify.model(case.base, beam="2px", **case.changes)
    truth = pyverify.ceiling(noise, case.template).lower.value
    options = {"beam": "2px", "periodic": case.periodic, "rungs": rungs, "effort": "quick"}
    bounds = [
        pyverify.ceiling(case.draw(noise, seed), case.template, seed=seed, **options).lower
        for seed in range(seeds)
    ]
    values, errors = np.array([(bound.value, bound.error) for bound in bounds]).T
    ratio = values.std(ddof=1) / np.sqrt(np.mean(errors**2)) if truth > 1 else np.nan
    return Outcome(truth, values.mean(), int(np.sum(values - 2 * errors > truth)), ratio)


def main(names=(), seeds=200):
    for name in names or CASES:
        outcome = run_case(name, seeds=seeds)
        print(
            f"{name}: η = {outcome.truth:.4f}, mean lower bound {outcome.mean:.4f}, "
            f"{outcome.overclaims} of {seeds} overclaim, "
            f"scatter/error {outcome.scatter_over_error:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
