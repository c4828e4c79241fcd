"""Exact ceilings and map drawing, against the same jobs written plainly in NumPy."""

import time
from functools import partial

import numpy as np

import pyverify
from benchmarks.timing import median_seconds, run_command

SIDE = 128
K = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIDE)] * 2))
BEAM = np.exp(-2 * (np.pi * 5 / 2.355 * K) ** 2)
HELD = np.maximum(K, 1 / SIDE)


def plain_tilt_map(rng):
    slope, amplitude = max(1, rng.normal(3, 0.5)), rng.normal(5, 0.8)
    rms = amplitude / HELD ** (slope / 2) / SIDE
    sky = np.fft.ifft2(np.fft.fft2(rng.standard_normal(K.shape)) * rms * BEAM).real
    return sky + rng.normal(0, 0.27, K.shape)


def plain_confusion_map(rng, flux, cumulative):
    count = rng.poisson(0.9976 * K.size)
    sources = np.interp(rng.random(count), cumulative, flux)
    sky = np.bincount(rng.integers(K.size, size=count), sources, K.size).reshape(K.shape)
    return np.fft.ifft2(np.fft.fft2(sky) * BEAM / BEAM.mean()).real + rng.normal(0, 3.2244, K.shape)


def paper_seconds(maps=6000, timed=40):
    """The paper's method: each map's posterior on a 61 × 201 grid, at one template position."""
    start, rng = time.perf_counter(), np.random.default_rng(0)
    slopes, amplitudes = np.linspace(1, 5.5, 61), np.linspace(1, 9, 201)
    shapes = BEAM.ravel() ** 2 / HELD.ravel() ** slopes[:, None]
    inverse = (amplitudes[:, None] ** 2 * shapes[:, None]).reshape(-1, K.size)
    inverse += K.size * 0.27**2
    np.reciprocal(inverse, out=inverse)
    prior = -0.5 * np.add.outer(((slopes - 3) / 0.5) ** 2, ((amplitudes - 5) / 0.8) ** 2).ravel()
    log_weights = prior + 0.5 * np.array([np.log(row).sum() for row in inverse])
    set_up = time.perf_counter() - start

    def squared_score():
        modes = np.fft.fft2(plain_tilt_map(rng)).ravel()
        fit = log_weights - 0.5 * (inverse @ np.abs(modes) ** 2)
        weights = np.exp(fit - fit.max())
        return ((weights / weights.sum()) @ inverse @ (BEAM.ravel() * modes.real)) ** 2

    return set_up + maps * median_seconds(squared_score, timed)


def command_seconds(*arguments):
    return median_seconds(lambda: run_command(*arguments))


def main():
    paper = paper_seconds()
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
    plain = {
        "tilt": plain_tilt_map,
        "confusion": partial(plain_confusion_map, flux=sources.flux, cumulative=cumulative),
    }
    for name, draw in plain.items():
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
