"""`Watcher` on closed loops with known faults, and its cost in a frame. Times are CPU times.

    python -m benchmarks.watch [faults] [speed] [command] [healthy]

`healthy` runs 10⁶ frames with a dither and 10⁶ without, and is not among the default parts.
"""

import copy
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from astropy.io import fits
from threadpoolctl import threadpool_limits

import pyverify
from benchmarks.observe import banded_operator
from pyverify import Observer, Watcher
from pyverify.core.seeds import stream
from tests.observability.loops import DiffractiveLoop, LinearLoop, feed, named, regularised

ACTUATOR = 44
DITHER = 0.06


def residual(loop, reconstructor):
    """The rms phase that is left, from the same turbulence whatever the reconstructor."""
    loop = copy.deepcopy(loop)
    loop.reconstructor, loop.dither = reconstructor, 0
    return loop.run(500).residual[200:].mean() ** 0.5


def exported(loop, telemetry):
    arrays = {name: getattr(telemetry, name) for name in ("slopes", "commands", "dither", "flux")}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "r.fits")
        result = pyverify.watch(operator=loop.operator, **arrays, reconstructor=path)
        return result, *(fits.getdata(path, k, memmap=False) for k in (0, "ERROR"))


def error_ratios(loop, matrix, errors):
    """Stated errors over the scatter that photon noise gives, on one frame's wavefront."""
    phase = loop.phase(loop.gains * loop.sent[-1])
    frames = np.array([loop.slopes_of(phase, loop.rng)[0] for _ in range(1000)])
    known = np.isfinite(errors)
    return errors[known] / (frames @ matrix[known].T).std(axis=0)


def faults():
    """hcipy's turbulence and mirror, diffracting lenslets, and 200 photons in each."""
    healthy = DiffractiveLoop(dither=0)
    quiet = copy.deepcopy(healthy)
    healthy.dither = DITHER
    before, still = healthy.run(700), quiet.run(700)
    cost = 1 - np.exp(-before.residual).mean() / np.exp(-still.residual).mean()
    print(f"a dither of {DITHER} rad costs {cost:.2%} of the Strehl ratio")
    for label, start, early, gain, frames in (
        ("dead", healthy, before, 0, 600),
        ("half gain", healthy, before, 0.5, 2000),
        ("vignetting", healthy, before, 1, 600),
        ("dead, no dither", quiet, still, 0, 600),
    ):
        loop = copy.deepcopy(start)
        loop.gains[ACTUATOR] = gain
        if label == "vignetting":
            loop.light[:20] = 0.02
        result, matrix, errors = exported(loop, early + loop.run(frames))
        first = named(result, ACTUATOR, "weak" if gain else "dead")
        if label == "vignetting":
            first = max(alarm.frame for alarm in result.alarms)
        others = {c.index for c in result.coefficients if c.since is not None} - {ACTUATOR}
        lit = np.tile(loop.light == 1, 2)[:, None]
        informed = min(
            residual(loop, regularised(loop.operator * loop.gains * lit, ridge))
            for ridge in (0.001, 0.01, 0.1)
        )
        low, middle, high = np.percentile(error_ratios(loop, matrix, errors), [5, 50, 95])
        print(
            f"{label:<16} named after {first - 699} frames, {len(result.sensors)} sensors lost, "
            f"{len(others)} blamed wrongly; residual {residual(loop, matrix) / informed:.3f} of "
            f"the best informed one; errors {middle:.2f} ({low:.2f} to {high:.2f}) of the scatter",
            flush=True,
        )


def healthy(frames=1_000_000, dithers=(0.05, 0)):
    """Every 5000 frames the wind, the seeing, the light and a vibration jump to new values."""
    for dither in dithers:
        rng, loop = stream(0, "weather"), LinearLoop(dither=dither)
        watcher, times, memory, judged = Watcher(loop.operator), [], [], []
        for _ in range(frames // 5000):
            telemetry, start = loop.run(5000), time.process_time()
            feed(watcher, telemetry)
            times.append((time.process_time() - start) / 5000 * 1e6)
            memory.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
            judged.append(np.mean([c.state == "healthy" for c in watcher.result().coefficients]))
            wind = np.exp(rng.uniform(np.log(0.005), np.log(0.15)) + 2j * np.pi * rng.random())
            loop.wind, loop.seeing = (wind.real, wind.imag), 3 ** rng.uniform(-1, 1)
            loop.photons, loop.vibration = 200 * 10 ** rng.uniform(-1, 1), rng.random() < 0.2
            loop.noise = 0.1 * (200 / loop.photons) ** 0.5
        tenth = len(times) // 10
        print(
            f"dither {dither}: {len(watcher.alarms)} alarms in {watcher.frames} frames, "
            f"{np.mean(judged):.0%} healthy and the rest unknown; in the first and last tenth "
            f"{np.median(times[:tenth]):.0f} and {np.median(times[-tenth:]):.0f} us a frame, "
            f"{memory[tenth]:.0f} and {memory[-1]:.0f} MB",
            *list(watcher.alarms)[:8],
            sep="\n",
            flush=True,
        )


def speed(sensors=10048, count=5185, frames=4000):
    """The mirror is driven with a dither alone, which is as much work as a closed loop."""
    rng = stream(0, "speed")
    operator = banded_operator(rng, sensors, count).tocsr()
    observer = Observer(operator, noise=0.1)
    watcher, out = Watcher(observer, dither=0.1), np.empty(count, dtype=np.uint8)
    sent, gains, times = [np.zeros(count, np.float32)] * 2, np.ones(count, np.float32), []
    for frame in range(frames):
        slopes = 0.1 * rng.standard_normal(sensors, np.float32) - operator @ (gains * sent[-2])
        flux = rng.normal(200, 14, sensors // 2).astype(np.float32)
        if frame >= frames // 2:
            gains[1000], flux[:5] = 0, 0
        sent = [sent[-1], watcher.next_dither().astype(np.float32)]
        start = time.thread_time()
        observer.classify(watcher.update(slopes, sent[-1], flux=flux), out=out)
        times.append(1e6 * (time.thread_time() - start))
    dead = [c.index for c in watcher.result().coefficients if c.state == "dead"]
    later = times[300:]
    print(
        f"{sensors} x {count} banded, update and classify: mean {np.mean(later):.0f} us, median "
        f"{np.median(later):.0f}, 99th percentile {np.percentile(later, 99):.0f}, longest "
        f"{max(later):.0f}; {max(times[:300]):.0f} to find the delay; dead {dead}"
    )


def plain_script(operator, slopes, commands, dither, delay=2):
    """The same estimator for one window and a known delay and sign, with no sensor checks."""
    slopes, commands, dither = slopes[delay:], commands[:-delay], dither[:-delay]
    open_loop = (slopes + commands @ operator.T) @ operator / (operator**2).sum(axis=0)
    windows = [
        np.lib.stride_tricks.sliding_window_view(x, 9, 0) for x in (open_loop, commands, dither)
    ]
    lags = windows[0][:2000].reshape(-1, 9)
    taps = np.r_[-np.linalg.lstsq(lags[:, :8], lags[:, 8])[0], 1]
    p, c, d = (window @ taps for window in windows)
    lost = (p * d).sum(axis=0) / (c * d).sum(axis=0)
    return 1 - lost, np.linalg.norm((p - lost * c) * d, axis=0) / (c * d).sum(axis=0)


def command():
    for side, frames in (10, 30_000), (30, 5000):
        loop = LinearLoop(side=side)
        run = loop.run(frames)
        arrays = {"slopes": run.slopes, "commands": run.commands, "dither": run.dither}
        Watcher(loop.operator)
        times = []
        for function in pyverify.watch, plain_script:
            start = time.process_time()
            function(operator=loop.operator, **arrays)
            times.append(time.process_time() - start)
        print(
            f"watch, dense {loop.operator.shape}, {frames} frames: {times[0]:.2f} s, "
            f"a plain script that does less {times[1]:.2f} s"
        )


def main(names=()):
    parts = {part.__name__: part for part in (faults, speed, command, healthy)}
    with threadpool_limits(1):
        for name in names or ("faults", "speed", "command"):
            parts[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
