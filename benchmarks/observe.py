"""`Observer.classify` against the product with the squared operator, on one core.

    python -m benchmarks.observe [banded] [dense] [command] [real] [large]

Every instrument measures intensities, with steps so small that the light in the frame decides
each verdict. Both sides cycle through the same 16 float32 frames.

`command` times `observe` on a linear operator against plain NumPy. `real` needs the folder in
PYVERIFY_TEST_DATA. `large` takes minutes, and is not among the default parts.
"""

import itertools
import os
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.timing import timings
from pyverify import Observer, Provenance, observe
from pyverify.core.seeds import stream
from pyverify.observability.kernels import ROUNDING_BAND
from tests.observability.test_measured_operators import MAPS_WITHOUT_POKES

NOISE = 1e-3
STEP = 0.01
ROUNDS = 10


def gains(rng, count):
    """5% of the columns are dead: 65 times fainter than the rest."""
    return np.where(rng.random(count) < 0.05, 1 / 65, 1).astype(np.float32)


def banded_operator(rng, sensors, count, width=32):
    rows = (np.arange(count) * (sensors - width) // (count - 1))[:, None] + np.arange(width)
    values = rng.standard_normal((count, width), np.float32) * gains(rng, count)[:, None]
    starts = np.arange(count + 1, dtype=np.int32) * width
    return sparse.csc_array((values.ravel(), rows.ravel().astype(np.int32), starts))


def dense_operator(rng, sensors, count):
    return rng.standard_normal((sensors, count), np.float32) * (gains(rng, count) / count**0.5)


def frames_of(rng, operator):
    states = rng.standard_normal((operator.shape[1], 16), np.float32)
    return np.ascontiguousarray(((operator @ states) ** 2).T)


def squared_layouts(operator):
    """The squared operator as (coefficient, sensor), stored both ways. The faster one counts."""
    squared = (operator * operator).T
    if sparse.issparse(squared):
        return squared.tocsr(), squared.tocsc()
    return np.ascontiguousarray(squared), np.asfortranarray(squared)


def race(functions, frames, repeats):
    """Microseconds a call for each function, in alternating rounds so that drift hits all alike."""
    cycle = itertools.cycle(list(frames))
    rounds = [
        [timings(lambda f=f: f(next(cycle)), repeats // ROUNDS) for f in functions]
        for _ in range(ROUNDS)
    ]
    return 1e6 * np.concatenate(rounds, axis=1)


def report(label, operator, frames, repeats, **options):
    start = time.process_time()
    observer = Observer(operator, noise=NOISE, kind="intensity", **options)
    set_up = time.process_time() - start
    ratio = observer.responses(frames) / options["threshold"]
    verdicts = np.array([observer.classify(frame) for frame in frames]) != 0
    wrong = ((verdicts != (ratio >= 1)) & (abs(ratio - 1) > ROUNDING_BAND)).sum()
    out = np.empty(operator.shape[1], dtype=np.uint8)

    def classify(frame):
        return observer.classify(frame, out=out)

    products = [layout.__matmul__ for layout in squared_layouts(operator)]
    ours, *others = race([classify, *products], frames, repeats)
    baseline = min(others, key=np.median)
    holed = frames.copy()
    holed[:, :: operator.shape[0] // 10] = np.nan
    (lossy,) = race([classify], holed, repeats)
    print(
        f"{label:<7}{operator.shape[0]:>6} x {operator.shape[1]:<6}"
        f" classify {np.median(ours):8.1f} / {np.percentile(ours, 99):8.1f} us"
        f"  product {np.median(baseline):8.1f} / {np.percentile(baseline, 99):8.1f} us"
        f"  speed {np.median(baseline) / np.median(ours):6.2f}x"
        f"  with NaN {np.median(lossy):8.1f} us  set-up {set_up:5.1f} s  wrong verdicts {wrong}",
        flush=True,
    )


def first_order_responses(operator, frame):
    return 2 * STEP / NOISE * np.sqrt((operator * operator).T @ frame)


def healthy_case(label, operator, rng, repeats):
    frames = frames_of(rng, operator)
    threshold = float(np.median(first_order_responses(operator, frames[0]))) / 8
    report(label, operator, frames, repeats, step=STEP, threshold=threshold)


def worst_case(operator, rng, repeats):
    """Steps that put every column just under the threshold, so that every entry is read."""
    frames = frames_of(rng, operator)[:1]
    responses = first_order_responses(operator, frames[0])
    threshold = float(np.median(responses))
    steps = 0.9999 * STEP * threshold / responses
    report("worst", operator, frames, repeats, step=steps, threshold=threshold)


def banded():
    rng = stream(0, "banded")
    for shape in (2480, 1377), (10048, 5185), (65000, 26000):
        healthy_case("banded", banded_operator(rng, *shape), rng, 3000)


def dense(shape=(2480, 1377), repeats=2000):
    rng = stream(0, "dense")
    operator = dense_operator(rng, *shape)
    healthy_case("dense", operator, rng, repeats)
    worst_case(operator, rng, repeats)


def large():
    dense((24080, 4310), 200)


def plain_script(operator):
    """The responses, the resolutions and the number of unseen combinations, and nothing else."""
    gram = operator.T.astype(float) @ operator.astype(float)
    resolution = 1 - np.diag(np.linalg.inv(gram + np.eye(len(gram))))
    return np.sqrt(np.diag(gram)), resolution, (np.linalg.eigvalsh(gram) < 1).sum()


def command():
    operator = stream(0, "command").standard_normal((7000, 2100), np.float32)
    observe(operator[:100, :30], noise=1)
    start = time.process_time()
    observe(operator, noise=1)
    middle = time.process_time()
    plain_script(operator)
    plain = time.process_time() - middle
    print(f"observe, dense 7000 x 2100: {middle - start:.2f} s of CPU, plain NumPy {plain:.2f} s")


def real():
    if "PYVERIFY_TEST_DATA" not in os.environ:
        return
    folder = Path(os.environ["PYVERIFY_TEST_DATA"])
    maps = observe(folder / "MAPS_respM.fits.fz", noise=1e-4)
    columns, silent = abs(maps.given.operator), maps.observer.types == Provenance.NO_SIGNAL
    clearest = np.argsort((columns / np.median(columns, axis=1)[:, None]).max(axis=0))[-100:]
    print(
        f"MAPS: no-signal for {silent[MAPS_WITHOUT_POKES].sum()} of the 20 columns without a poke, "
        f"and for {silent[clearest].sum()} of the 100 clearest"
    )
    kalao = observe(folder / "KalAO_respM.fits", noise=1e-4).observer
    healthy, lit = kalao.types, kalao.sensors_in_use.reshape(11, 22)[:, :11]
    kept, demoted = [], 0
    for row, column in np.argwhere(lit):
        frame = np.zeros((11, 22))
        kalao.refresh(frame)
        frame[row, [column, column + 11]] = np.nan
        measured = kalao.classify(frame) == Provenance.MEASURED
        kalao.refresh()
        kept.append(measured.sum())
        demoted += (kalao.types[measured] != Provenance.MEASURED).sum()
    print(
        f"KalAO: {np.bincount(healthy)} are no-signal, measured, confounded. Without any one of "
        f"{len(kept)} subapertures at least {min(kept)} stay measured; a refresh demotes {demoted}"
    )


def main(names=()):
    parts = {part.__name__: part for part in (banded, dense, command, real, large)}
    print("Times of a call are the median / the 99th percentile.")
    with threadpool_limits(1):
        for name in names or list(parts)[:-1]:
            parts[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
