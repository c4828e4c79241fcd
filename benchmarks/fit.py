"""The fitted model's bound and counts against the truth, on simulated and real maps.

`python -m benchmarks.fit [fields [FIRST LAST] | others | declared | real]` runs one part. With no
argument it runs the first three fields and the other parts. `fields 0 50` takes about 15 minutes.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

import pyverify
from pyverify.data.shapes import resolve_templates
from pyverify.noise.bounds.chains import SourceSampler, chain_upper

SIDE = 600


def random_sky(index):
    """A model with its own counts, beam, depth, clustering and cirrus, and a wide template."""
    rng = np.random.default_rng([15, index])
    fwhm = rng.uniform(2.4, 5)
    beam = {"fwhm": fwhm, "minor": fwhm * rng.choice([1, 1, 0.8]), "angle": rng.uniform(0, 180)}
    flux = np.geomspace(0.3, 150, 60)
    if rng.random() < 0.5:
        shape = flux ** rng.uniform(-2, -1.3) * np.exp(-flux / rng.uniform(10, 30))
    else:
        knee = rng.uniform(8, 20)
        shape = 1 / ((flux / knee) ** rng.uniform(1.3, 2) + (flux / knee) ** rng.uniform(3.5, 5))
    per_beam = np.exp(rng.uniform(np.log(0.01), np.log(0.08)))  # Sources over a flux of 15.
    bright = np.trapezoid(shape * (flux > 15), flux)
    dn_ds = shape * per_beam / bright / (fwhm * 4 / 3600) ** 2
    counts = {"kind": "table", "flux": flux.tolist(), "dn_ds": dn_ds.tolist()}
    sky = pyverify.model(beam=beam, counts=counts, floor=1)
    confusion = float(sky.grid.total(sky.event_spectrum) / sky.grid.size) ** 0.5
    changes = {"floor": confusion * np.exp(rng.uniform(np.log(0.4), np.log(2.5)))}
    if rng.random() < 0.5:
        lengths = {"inner": fwhm * rng.uniform(0.5, 1.5), "outer": rng.uniform(50, 150)}
        changes["clustering"] = {
            "rms": rng.uniform(0.1, 0.4),
            "slope": rng.uniform(1, 2),
            **lengths,
        }
    if rng.random() < 0.5:
        slope, equal = rng.uniform(2.4, 3.2), rng.uniform(0.02, 0.12) / fwhm
        amplitude = 128 * (sky.event_spectrum[0, 0] * equal**slope) ** 0.5
        changes["spectrum"] = {
            "cirrus": {"kind": "power-law", "slope": slope, "amplitude": amplitude}
        }
    return pyverify.model(sky, **changes), ["compact", f"gaussian:{3.3 * fwhm:.1f}px"]


def truth(model, templates):
    """The upper end of the true model's own bracket, which errs against the fitted bound."""
    filters = [model.matched_filter(x) for x in resolve_templates(templates, model.pixel)]
    return chain_upper(SourceSampler.for_model(model), filters, 12, 120, seed=1)


def fields(first=0, last=3):
    """Each field's bounds over the truth, and its counts' distances from the truth in errors."""
    ratios, under, pulls = [], [], []
    for index in range(int(first), int(last)):
        model, templates = random_sky(index)
        maps = model.replace(shape=(SIDE, SIDE)).draw(1, seed=index)[0]
        options = {"beam": model.beam, "pixel": model.pixel, "keep_sources": True}
        result = pyverify.ceiling(maps, templates, effort="quick", **options)
        line = f"{index:2} beam {model.beam.fwhm:.1f} clustering "
        line += (
            f"{model.clustering.rms if model.clustering else 0:.2f} cirrus {len(model.spectrum)}"
        )
        for cell, true in zip(result.cells, truth(model, templates), strict=True):
            line += f" | {cell.lower.value:.2f} ≤ {true} ≤ {cell.upper or cell.withheld}"
            ratios.append(cell.upper.value / true.value if cell.upper else np.nan)
            under.append(bool(cell.upper) and cell.upper.value + 2 * cell.upper.error < true.value)
        if any(cell.upper for cell in result.cells):
            fit = pyverify.fit(maps, effort="quick", **options)
            counts = [x for x in fit.counts if x.measured and fit.sigma < x.peak < 120]
            own = [
                np.log(x.dn_ds.value / model.counts.density(x.peak)) * x.dn_ds.value / x.dn_ds.error
                for x in counts
            ]
            pulls += own
            line += f" | counts {np.round(own, 1)}, clustering {fit.clustering}"
        print(line, flush=True)
    for name, ratio, low in zip(
        ("point", "wide"), *(np.reshape(x, (-1, 2)).T for x in (ratios, under)), strict=True
    ):
        print(
            f"{name}: {np.isfinite(ratio).sum()} of {len(ratio)} have a bound (target 80%); "
            f"{low.sum()} are over two errors under the truth (at most 5%); "
            f"the median is {np.nanmedian(ratio):.2f} times the truth"
        )
    size = np.abs(pulls)
    print(
        f"{len(size)} counts: {np.mean(size < 1):.0%} within one error, {np.mean(size < 2):.0%} two"
    )


def not_sources():
    """Maps of noise that no positive point sources describe, by name."""
    rng, big = np.random.default_rng(0), {"shape": (SIDE, SIDE)}
    confusion = pyverify.model("confusion", beam="3px", **big)
    sources, white = confusion.replace(floor=1e-3).draw(2), 2 * rng.standard_normal((SIDE, SIDE))
    glitches = {"glitches": {"count": 3000, "amplitude": {"minimum": 1.0}}}
    smooth = confusion.grid.inverse(
        confusion.grid.forward(rng.standard_normal((SIDE, SIDE)))
        * np.exp(-((40 * confusion.grid.k) ** 2))
    )
    blurred = confusion.grid.inverse(confusion.grid.forward(white) * confusion.beam_power**0.5)
    return {
        "heavy-tailed pixels": rng.standard_t(3, white.shape),
        "skewed pixels": rng.exponential(size=white.shape),
        "glitches": pyverify.model("glitches", events=glitches, **big).draw(1)[0],
        "lines of one sign": pyverify.model("crossings-positive").draw(24),
        "a mixture": pyverify.model("tilt").draw(24),
        "negative sources": white - sources[0],
        "sources of both signs": white + sources[0] - 0.6 * sources[1],
        "sources on heavy-tailed pixels": sources[0] + 1.5 * rng.standard_t(3, white.shape),
        "sources on two-valued pixels": sources[0] + 2 * np.sign(white),
        "sources on patchy emission": sources[0]
        + white[::-1]
        + 3 * blurred * np.exp(smooth / smooth.std() / 2),
        "lognormal emission": white[::-1] + 3 * np.exp(blurred / blurred.std()),
    }


def others():
    """No bound may lie under the lower bound. The gate should withhold nearly all of them."""
    for name, maps in not_sources().items():
        for cell in pyverify.ceiling(maps, beam="3px", effort="quick").cells:
            print(f"{name}, {cell.template}: {cell.lower} ≤ η ≤ {cell.upper or cell.withheld}")


def declared():
    """Sources that hold 5% of the power in a point source's frequencies."""
    model = pyverify.model("confusion", shape=(SIDE, SIDE), floor=155)
    matched = model.matched_filter(resolve_templates("compact", 4)[0])
    share = np.sum(matched.band * model.background / model.mean_spectrum)
    sample = 155 * np.random.default_rng(0).standard_normal(model.shape)
    for noise in (155, sample):
        cell = pyverify.ceiling(model.draw(1)[0], "compact", beam="5px", instrument_noise=noise)
        print(f"instrument's share {share:.1%}: η ≤ {cell.upper}, {cell.verdict}")


def real():
    """NGC5584, if PYVERIFY_TEST_DATA names a folder that has it."""
    folder = Path(os.environ.get("PYVERIFY_TEST_DATA", "."))
    if not (field := folder / "NGC5584_SPIRE_250.fits.gz").is_file():
        return
    for beam in (folder / "SPIRE_250_Small.fits.gz", "18arcsec"):
        start = time.perf_counter(), time.process_time()
        for cell in pyverify.ceiling(field, ["compact", "gaussian:60arcsec"], beam=beam).cells:
            ratio = f", a factor of {cell.upper.value / cell.lower.value:.3f}" if cell.upper else ""
            print(f"{cell.template}: {cell.lower} ≤ η ≤ {cell.upper or cell.withheld}{ratio}")
        wall, cpu = time.perf_counter() - start[0], time.process_time() - start[1]
        print(f"beam {Path(beam).name}: {wall:.1f} s, and {cpu:.1f} s of CPU")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fields, others, declared, real)}
    for name in sys.argv[1:2] or parts:
        parts[name](*sys.argv[2:])
