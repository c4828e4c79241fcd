"""Exact ceilings and map drawing, against the same jobs written plainly in NumPy."""

from functools import partial

import numpy as np

import pyverify
from benchmarks import plain
from benchmarks.timing import median_seconds, run_command


def command_seconds(*arguments):
    return median_seconds(lambda: run_command(*arguments))


def main():
    paper = plain.paper_seconds()
    # A changed floor makes a new model each time, so that nothing is reused.
    floors = iter(0.27 + 1e-9 * np.arange(9))
    ours = median_seconds(lambda: pyverify.ceiling(pyverify.model("tilt", floor=next(floors))))
    whole = command_seconds("ceiling", "tilt")
    print(f"exact tilt: the paper's method {paper:.0f} s for one template")
    print(
        f"  in Python {ours:.3f} s for two ({paper / ours:.0f}×); "
        f"command {whole:.2f} s ({paper / whole:.0f}×)"
    )
    print(f"pyverify --help: {command_seconds('--help'):.3f} s")

    rng, count = np.random.default_rng(0), 1000
    sources = pyverify.model("confusion").counts.per_pixel(4)
    cumulative = np.cumsum(sources.rates) / sources.rates.sum()
    pipelines = {
        "tilt": plain.tilt_map,
        "confusion": partial(plain.confusion_map, flux=sources.flux, cumulative=cumulative),
    }
    for name, draw in pipelines.items():
        noise = pyverify.model(name)
        baseline = median_seconds(partial(draw, rng), count)
        streamed = (
            median_seconds(lambda noise=noise: sum(map(len, noise.batches(range(count))))) / count
        )
        print(
            f"drawing {name}: {streamed * 1e6:.0f} µs a map, "
            f"NumPy {baseline * 1e6:.0f} µs ({baseline / streamed:.1f}×)"
        )


if __name__ == "__main__":
    main()
