"""How often certification is right, what our estimators gain, and what both cost.

Run `python -m benchmarks.certify`, or name some of its parts after that.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import pyverify
from benchmarks.timing import run_command
from pyverify.estimators.certification.measurement import Measured, Measurement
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


def train_and_certify(folder, noise, kind, *options):
    cell = ("--noise", noise, "--template", "extended")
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
    sample = Measurement(np.zeros(4), outputs, outputs[:, 0], np.arange(count) // 100, sigma)
    ensemble, known, inferred, stacked = sample.variance.resampled.T
    print("share of the gap closed:", Measured((ensemble - inferred) / (ensemble - known)).estimate)
    print("weighted gain at A = 0:", Measured(sigma**2 / stacked).estimate)


def score(folder):
    train_and_certify(folder, "confusion", "score")


def resnet(folder):
    for loss in ("plain", "corrected"):
        train_and_certify(folder, "red-white", "resnet", "--loss", loss)


def speed(folder):
    """Certifying the matched filter on 4000 maps of 128²."""
    train_and_certify(folder, "red-white", "matched")
    (folder / "fourier.py").write_text(FOURIER_FILTER)
    cell = ("--noise", "red-white", "--template", "extended")
    print("by two FFTs a map:", command(folder, "certify", "fourier.py:estimate", *cell))


PARTS = {part.__name__: part for part in (speed, planted, linear, mixture, score, resnet)}


def main(names=()):
    with tempfile.TemporaryDirectory() as folder:
        for name in names or PARTS:
            PARTS[name](Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
