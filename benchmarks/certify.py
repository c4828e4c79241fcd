"""How often certification is right, what our estimators gain, and what both cost.

Run `python -m benchmarks.certify`, or name some of its parts after that.
"""

import os
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

import pyverify
from benchmarks import plain
from benchmarks.timing import median_seconds, run_command
from pyverify.estimators.certification.measurement import Performance, Resampled
from pyverify.noise.model import draw_latents
from tests.estimators.planted import cases, small

SEEDS = 100
FOURIER_FILTER = """
import numpy as np, pyverify
weights = np.fft.rfft2(pyverify.load_estimator("matched.safetensors").weights).conj()
def estimate(maps):
    return np.fft.irfft2(np.fft.rfft2(maps) * weights)[:, 0, 0]
"""


def command(folder, *arguments):
    return run_command(*arguments, "--json", folder=folder)


def train_and_certify(folder, noise, kind, *options, cell=("--template", "extended")):
    cell = ("--noise", noise, *cell)
    training = command(folder, "train", kind, *cell, "-o", f"{kind}.safetensors", *options)
    certifying = command(folder, "certify", f"{kind}.safetensors", *cell)
    result = pyverify.Certification.model_validate(certifying.json)
    band = result.band and np.round(np.array(result.band) / result.sigma_mf, 2).tolist()
    print(f"{kind} {' '.join(options)} on {noise}: train {training}; certify {certifying}")
    print(
        f"  {result.verdict}, certified {band} σ_MF, advantage {result.advantage}, V/V_MF "
        f"{result.variance_ratio}",
        flush=True,
    )


def planted(folder):
    """The verdicts on estimators whose verdict is known, on 4000 maps of 32²."""
    for name, (verdict, run) in cases(32, 4000).items():
        found = Counter(run(seed).verdict for seed in range(SEEDS))
        print(f"{name}: {verdict} in {found[verdict]} of {SEEDS}", dict(found), flush=True)


def linear(folder):
    """The exactly best filter on Gaussian cutouts, which certification sees as a user's maps."""
    model = small("red-white", 48)
    best = pyverify.train("matched", model, "extended", cutout=24)
    results = [
        pyverify.certify(
            best, model.draw(1500, seed=seed)[:, 12:36, 12:36], beam="5px", amplitudes="0:4sigma:5"
        )
        for seed in range(SEEDS // 2)
    ]
    advantage = pyverify.Estimate.from_samples([result.advantage.value for result in results])
    print("best filter on cutouts:", dict(Counter(x.verdict for x in results)), advantage)


def mixture(folder, count=16000):
    """The mixture filter on `tilt`, paired with the ensemble's filter and the oracle."""
    model = pyverify.model("tilt")
    matched, oracle, plain, weighted = (
        pyverify.train(kind, model, "extended")
        for kind in ("matched", "oracle", "mixture", "mixture-weighted")
    )
    rows = []
    for start in range(0, count, 100):
        maps, latents = (
            model.draw(100, start=start),
            draw_latents(model, range(start, start + 100), 0),
        )
        rows.append(
            np.column_stack([matched(maps), oracle(maps, latents), plain(maps), weighted(maps)])
        )
    outputs, sigma = np.concatenate(rows), matched.card.sigma_mf
    sample = Performance(np.zeros(4), outputs, outputs[:, 0], np.arange(count) // 100, sigma)
    ensemble, known, inferred, stacked = sample.variance.resampled.T
    print(
        "share of the gap closed:", Resampled((ensemble - inferred) / (ensemble - known)).estimate
    )
    print("weighted gain at A = 0:", Resampled(sigma**2 / stacked).estimate)


def score(folder):
    """With PYVERIFY_BASELINE set to a checkout of another version, that is timed too."""
    train_and_certify(folder, "confusion", "score")
    if baseline := os.environ.get("PYVERIFY_BASELINE"):
        cell = ("--noise", "confusion", "--template", "extended")
        for line in (("train", "score", "-o", "old.safetensors"), ("certify", "old.safetensors")):
            print(
                f"baseline {line[0]}:",
                run_command(*line, *cell, folder=folder, PYTHONPATH=baseline),
            )


def field(folder):
    """One square degree of Herschel data, from the folder PYVERIFY_TEST_DATA."""
    if not (data := os.environ.get("PYVERIFY_TEST_DATA")):
        print("field: set PYVERIFY_TEST_DATA to the folder of real files")
        return
    path = Path(data) / "NGC5584_SPIRE_250.fits.gz"
    for template in ("compact", "gaussian:60arcsec"):
        cell = ("--template", template, "--beam", "18arcsec")
        train_and_certify(folder, path, "score", cell=cell)
        run = command(folder, "certify", "measure", "--noise", path, *cell)
        print(f"  measure, {run}: {np.round(run.json['curves']['advantage'], 3)}")
        for estimator in ("score.safetensors", "measure"):
            run = command(
                folder, "certify", estimator, "--noise", path, *cell, "--jitter", "2arcsec"
            )
            print(f"  {estimator} with 2 arcsec of jitter, {run}: {run.json['sentence']}")


def files(folder):
    """`train matched` and `certify` on 4000 maps of 90 × 110, beside plain NumPy that does less."""
    path, scene = folder / "many.npy", {"template": "compact", "beam": "5px"}
    pyverify.simulate(pyverify.model("tilt", shape=(90, 110)), 4000, path)
    for name, ours, theirs in (
        ("train matched", partial(pyverify.train, "matched"), plain.fourier_filter),
        ("certify", partial(pyverify.certify, plain.aperture), plain.certify),
    ):
        seconds = [
            median_seconds(job, 1) for job in (partial(ours, path, **scene), partial(theirs, path))
        ]
        print(f"{name}: {seconds[0]:.1f} s, and plain NumPy {seconds[1]:.1f} s", flush=True)


def speed(folder):
    """Certifying the matched filter on 4000 maps of 128²."""
    train_and_certify(folder, "red-white", "matched")
    (folder / "fourier.py").write_text(FOURIER_FILTER)
    cell = ("--noise", "red-white", "--template", "extended")
    print("by two FFTs a map:", command(folder, "certify", "fourier.py:estimate", *cell))


PARTS = {part.__name__: part for part in (score, field, files, speed, planted, linear, mixture)}


def main(names=()):
    with tempfile.TemporaryDirectory() as folder:
        for name in names or PARTS:
            PARTS[name](Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
