"""What `stack`, `measure` and `filter` gain, whether their errors cover, and their speed.

    python -m benchmarks.photometry [gain habit coverage measure peers bands speed memory] [--full]

Sources are put into the Herschel field in PYVERIFY_TEST_DATA at random places between pixels.
Without it, a simulated field with confusion stands in. `--full` runs more trials.
"""

import itertools
import os
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from scipy import fft, ndimage

import pyverify
from benchmarks.plain import photutils_peaks
from benchmarks.sky import (
    Habits,
    apart,
    clustered,
    confusion,
    gaussians,
    lognormal,
    read,
    scattered,
    wise_sources,
)
from benchmarks.timing import run_python

DATA = Path(os.environ.get("PYVERIFY_TEST_DATA", "no such folder"))
HERSCHEL = DATA / "NGC5584_SPIRE_250.fits.gz"
FULL = "--full" in sys.argv
BEAM = 3.0
SHAPES = {"point": ("compact", BEAM), "60 arcsec": ("gaussian:10px", np.hypot(10, BEAM))}


@cache
def field():
    """The map, its pixels off bright objects, and the places where sources are put."""
    image = fits.getdata(HERSCHEL).astype(float) if HERSCHEL.exists() else confusion(600)
    smooth = ndimage.gaussian_filter(image, BEAM / 2.355)
    smooth -= np.median(smooth)
    valid = ~ndimage.binary_dilation(smooth > 12 * 1.48 * np.median(np.abs(smooth)), iterations=6)
    inner = np.pad(np.ones(np.subtract(image.shape, 32), bool), 16)
    return (
        image,
        valid,
        {"blank sky": inner & ndimage.binary_erosion(valid, iterations=6), "anywhere": inner},
    )


@cache
def sigma(shape):
    return pyverify.filter(field()[0], SHAPES[shape][0], beam=f"{BEAM}px", linear=True).sigma_mf


def stacked(image, shape, places, peaks):
    """Inject groups of sources, and stack them with default settings."""
    (template, fwhm), (x, y) = SHAPES[shape], np.concatenate(places, axis=1)
    table = {"x": x, "y": y, "group": np.repeat(range(len(places)), [len(p[0]) for p in places])}
    image = image + gaussians(image.shape, x, y, np.concatenate(peaks), fwhm)
    return image, pyverify.stack(image, table, "group", template, beam=f"{BEAM}px").groups


def ratio(reference, own):
    """The ratio of two mean squares over the same trials, with its error."""
    reference, own = np.square(reference), np.square(own)
    value = reference.mean() / own.mean()
    return f"{value:.2f} ± {np.std(reference - value * own) / own.mean() / len(own) ** 0.5:.2f}"


def gain():
    print(
        "Faint stacks, 0.3 dex of scatter: the matched filter's mean square error over each one's"
    )
    (image, _, areas), rng = field(), np.random.default_rng(1)
    for shape, mean, count, area in [
        ("point", 0.02, 300, "blank sky"),
        ("point", 0.1, 300, "blank sky"),
        ("point", 0.1, 300, "anywhere"),
        *[("point", 0.1, 3000, "blank sky")] * FULL,
        ("60 arcsec", 0.02, 100, "blank sky"),
        ("60 arcsec", 0.1, 100, "blank sky"),
    ]:
        errors, unit = [], sigma(shape)
        groups = min(50, 30000 // count) if shape == "point" else 25
        for _ in range((1500 if FULL else 200) // groups // (1 + count // 1000)):
            places = [scattered(areas[area], count, rng) for _ in range(groups)]
            peaks = [lognormal(mean * unit, 0.3, count, rng) for _ in places]
            found = stacked(image, shape, places, peaks)[1]
            errors += [
                (x.peak.value - own.mean(), x.matched_peak.value - own.mean())
                for x, own in zip(found, peaks, strict=True)
            ]
        own, linear = np.array(errors).T
        print(
            f"  {shape}, {count} members of {mean} sigma, {area}: stack {ratio(linear, own)}; "
            f"against sigma_MF²/N {unit**2 / count / np.mean(own**2):.2f} ({len(own)} stacks)"
        )


def habit():
    print("Gains in variance for a very faint stack, from the variance of every position")
    (image, valid, areas), rng = field(), np.random.default_rng(1)
    habits = Habits(image, valid, BEAM)
    limits = np.array([2, 3, 5]) * habits.apply(image, habits.point)[areas["blank sky"]].std()
    for shape, (template, fwhm) in SHAPES.items():
        rows = np.transpose(scattered(areas["blank sky"], 600, rng))
        found = pyverify.stack(image, rows, template=template, beam=f"{BEAM}px")
        # A faint stack's variance is one position's, over the square of the response.
        area, step = areas["blank sky"], 0.2 * sigma(shape)
        plain = habits.apply(image, habits.matched(image, fwhm))[area]
        print(f"  {shape}: stack, by its error, {plain.var() / 600 / found.peak.error**2:.2f}")
        sets = [apart(area, 4 * fwhm, rng) for _ in range(4)]
        gains = []
        for limit in limits:
            weights = habits.matched(habits.cleaned(image, limit), fwhm)

            def filtered(x, y, peak, limit=limit, weights=weights, fwhm=fwhm):
                sources = gaussians(image.shape, x, y, peak, fwhm)
                return habits.apply(habits.cleaned(image + sources, limit), weights)

            changes = [read(filtered(*at, step) - filtered(*at, -step), *at) for at in sets]
            response = np.concatenate(changes).mean() / (2 * step)
            gains.append(response**2 * plain.var() / filtered(*sets[0], 0)[area].var())
        density = np.mean(np.abs(plain - np.median(plain)) < 0.1 * plain.std()) / 0.2
        print(
            f"  {shape}: subtracting sources over 2, 3, 5 sigma {np.round(gains, 2)}; median stack "
            f"{4 * density**2:.2f}"
        )


def coverage():
    print("Stacks: within one error (of the members' mean; of the population's, by its own error),")
    print("and the rms error over the matched filter's")
    (real, _, areas), rng = field(), np.random.default_rng(2)
    cases = [
        ("point", mean, dex, count, kind)
        for mean, dex in [(0, 0), (0.1, 0.5), (0.3, 0), (0.3, 0.5), (1, 0.5), (10, 0), (10, 0.5)]
        for count, kind in [
            (30, "random"),
            (1000, "random"),
            (1000, "clustered"),
            (30000, "random"),
        ]
    ] + [("point", 0.1, 0.3, 30, "clustered"), ("60 arcsec", 0.1, 0.5, 100, "clustered")]
    cases += [("60 arcsec", 1, 0.5, 100, "random"), ("point", 0.1, 0.3, 1000, "Gaussian noise")]
    for shape, mean, dex, count, kind in cases if FULL else [cases[i] for i in (0, 6, 13, 24, -1)]:
        rows, unit, image = [], sigma(shape), real
        # Groups are fitted together, so one map serves many trials while they add little noise.
        added = count * mean**2 * np.expm1((dex * np.log(10)) ** 2) * SHAPES[shape][1] ** 2
        groups = int(np.clip(min(30000 / count, 1e5 / (added + 1)), 1, 50))
        while len(rows) < (150 if FULL and groups > 2 else 40):
            if kind == "Gaussian noise":
                image = rng.normal(0, 2 * unit, real.shape)
            draw = clustered if kind == "clustered" else scattered
            places = [draw(areas["anywhere"], count, rng) for _ in range(groups)]
            peaks = [lognormal(mean * unit, dex, len(x), rng) for x, _ in places]
            for found, own in zip(stacked(image, shape, places, peaks)[1], peaks, strict=True):
                miss, rest = found.peak.value - own.mean(), found.peak.value - mean * unit
                linear = found.matched_peak.value - own.mean()
                rows.append((miss, linear, miss / found.peak.error, rest / found.population_error))
        miss, linear, z, population = np.array(rows).T
        print(
            f"  {shape}, {count} {kind}, {mean} sigma, {dex} dex: {np.mean(abs(z) < 1):.0%}; "
            f"{np.mean(abs(population) < 1):.0%}; "
            f"rms {np.linalg.norm(miss) / np.linalg.norm(linear):.2f}; "
            f"worst {abs(z).max():.1f} errors ({len(z)} stacks)",
            flush=True,
        )


def measure():
    print("Single sources: the matched filter's mean square error over ours, and the share covered")
    (image, _, areas), rng = field(), np.random.default_rng(3)
    cases = [(0, 0), (1, 0), *itertools.product((1, 2, 3, 5, 10, 50) if FULL else (3, 50), [2])]
    for (shape, (template, fwhm)), (mean, offset) in itertools.product(SHAPES.items(), cases):
        rows, truth = [], mean * sigma(shape)
        while len(rows) < (2000 if FULL else 300):
            x, y = apart(areas["blank sky"], 5 * fwhm, rng)
            true = [at + rng.normal(0, offset / 6, len(at)) for at in (x, y)]
            sky = image + gaussians(image.shape, *true, truth, fwhm)
            found = pyverify.measure(sky, {"x": x, "y": y}, template, beam=f"{BEAM}px")
            rows += zip(
                found["peak"] - truth,
                found["matched_peak"] - truth,
                found["peak_error"],
                strict=True,
            )
        own, linear, error = np.array(rows).T
        print(
            f"  {shape}, {mean} sigma, {offset} arcsec off along each axis: {ratio(linear, own)}; "
            f"{np.mean(abs(own) < error):.0%}; bias {own.mean() / sigma(shape):+.2f} sigma",
            flush=True,
        )
    x, y = apart(areas["anywhere"], 20, rng)
    slope = sigma("point") * (
        7 + 0.05 * np.arange(len(image))[:, None] + 0.02 * np.arange(len(image))
    )
    flat, tilted = (
        pyverify.measure(sky, {"x": x, "y": y}, beam=f"{BEAM}px")["peak"]
        for sky in (image, image + slope)
    )
    print(
        "  a gradient of 40 sigma moves a flux by at most "
        f"{np.nanmax(abs(tilted - flat)) / sigma('point'):.3f} sigma"
    )


def pixell_filter(image, spectrum):
    """A function that gives pixell's matched-filter map of unit-peak amplitudes."""
    from pixell import analysis, enmap, uharm, utils

    shape, wcs = enmap.geometry(pos=(0, 0), shape=image.shape, res=6 * utils.arcsec, proj="tan")
    uht, sky = uharm.UHT(shape, wcs, mode="flat"), enmap.enmap(image, wcs)
    squares = fft.fftfreq(shape[0])[:, None] ** 2 + fft.fftfreq(shape[1]) ** 2
    width = BEAM / 2.355
    beam = enmap.enmap(np.exp(-2 * np.pi**2 * width**2 * squares).astype(image.dtype), wcs)
    weights = enmap.enmap((1 / spectrum(squares)).astype(image.dtype), wcs)

    def run():
        rho, kappa = analysis.matched_filter_constcov(sky, beam, weights, uht)
        return np.asarray(rho / kappa / (2 * np.pi * width**2 * sky.pixsize()))

    return run


def red(squares):
    return 1 + 2e-3 / (squares + 1e-5)


def red_noise(side, rng):
    squares = fft.fftfreq(side)[:, None] ** 2 + fft.rfftfreq(side) ** 2
    modes = fft.rfft2(rng.standard_normal((side, side), np.float32))
    return fft.irfft2(modes * np.sqrt(red(squares), dtype=np.float32))


def peers():
    rng = np.random.default_rng(4)
    if HERSCHEL.exists():
        found = pyverify.stack(
            HERSCHEL, wise_sources(fits.open(DATA / "NGC5584_WISE_12.fits.gz")[0]), beam="18arcsec"
        )
        print(
            f"{found.count} WISE sources: {found.peak}, and linear {found.matched_peak}; "
            f"population error {found.population_error:.2g}; null {found.null}"
        )
    image = red_noise(1024, rng)
    image += gaussians(image.shape, *rng.uniform(0, 1024, (2, 300)), 4, BEAM)
    ours, theirs = pyverify.filter(image, beam=f"{BEAM}px"), pixell_filter(image, red)()
    good = np.isfinite(ours.amplitude)
    print(
        "Against pixell with the true spectrum: "
        f"slope {np.polyfit(theirs[good], ours.amplitude[good], 1)[0]:.3f}, "
        f"rms difference {np.std((ours.amplitude - theirs)[good]) / ours.sigma_mf:.3f} sigma"
    )
    x, y = rng.uniform(20, 1000, (2, 1000))
    image = rng.standard_normal((1024, 1024)) + gaussians(
        (1024, 1024), x, y, rng.uniform(0, 20, 1000), BEAM
    )
    ours = pyverify.measure(image, {"x": x, "y": y}, beam=f"{BEAM}px")
    theirs = photutils_peaks(image, x, y)
    print(
        "Against photutils on white noise: "
        f"slope {np.polyfit(theirs, ours['matched_peak'], 1)[0]:.4f}, "
        f"rms difference {np.std(ours['matched_peak'] - theirs) / ours.sigma_mf:.3f} sigma"
    )


def bands():
    print("Real bands, with 200 sources of 2 sigma put into the files; errors are over each band's")
    triple = [f"gc_2mass_{band}.fits.gz" for band in "jhk"], [3.0] * 3, [1, 0.9, 0.8]
    pair = [f"NGC0628_SPIRE_{band}.fits.gz" for band in (250, 500)], None, None
    rng = np.random.default_rng(7)
    for names, pixels, sed in triple, pair:
        units = [next(x for x in fits.open(DATA / name) if x.data is not None) for name in names]
        maps = [WCS(unit.header).celestial for unit in units]
        sides = [3600 * abs(np.linalg.det(wcs.pixel_scale_matrix)) ** 0.5 for wcs in maps]
        widths = pixels or [beam / side for beam, side in zip((18, 36), sides, strict=True)]
        beams = [f"{width * side}arcsec" for width, side in zip(widths, sides, strict=True)]
        alone = [
            pyverify.filter(DATA / name, beam=beam, linear=True).sigma_mf
            for name, beam in zip(names, beams, strict=True)
        ]
        sed = sed or [1, alone[1] / alone[0]]
        valid = ndimage.binary_erosion(np.isfinite(units[0].data), iterations=30)
        sky, peak = maps[0].pixel_to_world(*apart(valid, 25, rng)), 2 * alone[0]
        sky = sky[rng.permutation(len(sky))[:200]]
        with tempfile.TemporaryDirectory() as folder:
            files = [f"{folder}/{number}.fits" for number in range(len(names))]
            for file, unit, wcs, width, part in zip(files, units, maps, widths, sed, strict=True):
                sources = gaussians(unit.data.shape, *wcs.world_to_pixel(sky), peak * part, width)
                fits.writeto(file, unit.data + sources, unit.header, output_verify="silentfix")
            before, after = (
                pyverify.stack(own, sky, beam=beams, sed=sed)
                for own in ([DATA / name for name in names], files)
            )
        print(
            f"  {names[0]}: {after.peak} for a true {peak:.4g}; the linear stack rose by "
            f"{(after.matched_peak.value - before.matched_peak.value) / peak:.3f} of that; errors "
            f"{np.round(after.sigma_mf * np.abs(sed) / alone, 2)}"
        )


def seconds(function, repeats=2):
    """The least CPU time of a few calls."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def speed():
    from pyverify.core.templates import COMPACT
    from pyverify.data.reading import read_dataset
    from pyverify.photometry.detection import Filtered
    from pyverify.photometry.scene import Scene

    rng, beam = np.random.default_rng(5), f"{BEAM}px"
    image = red_noise(4096, rng)
    scene = Scene.of(read_dataset(image, {"beam": beam}), COMPACT)
    print(
        f"Linear map of 4096², CPU seconds: pixell {seconds(pixell_filter(image, red)):.2f}, given "
        f"the spectrum; ours {seconds(lambda: Filtered.of(scene, None)):.2f} from the "
        "whitened map, and "
        f"{seconds(lambda: pyverify.filter(image, beam=beam, linear=True), 1):.1f} "
        "with the noise fitted and the map checked"
    )
    image, (x, y) = confusion(2048), rng.uniform(20, 2028, (2, 20000))
    ours = seconds(lambda: pyverify.measure(image, {"x": x, "y": y}, beam=beam, linear=True))
    # photutils' fit fails where a flux passes through zero, so its map is lifted.
    theirs = seconds(lambda: photutils_peaks(image - image.min(), x, y), 1)
    print(f"20,000 linear fluxes on 2048²: photutils {theirs:.1f}, ours {ours:.1f} in all")
    for name, sky in ("the 600² field", field()[0]), ("2048²", image):
        x, y = rng.uniform(0, len(sky) - 1, (2, 10**5))
        ours = seconds(lambda: pyverify.stack(sky, {"x": x, "y": y}, beam=beam))  # noqa: B023
        bound = seconds(lambda: pyverify.ceiling(sky, "compact", beam=beam, maps_only=True))  # noqa: B023
        print(f"A stack of 100,000 on {name}: {ours:.1f}, and the lower bound {bound:.1f}")


def memory():
    with tempfile.TemporaryDirectory() as folder:
        fits.writeto(f"{folder}/map.fits", confusion(8192))
        x, y = np.random.default_rng(6).uniform(0, 8191, (2, 10**6))
        columns = [fits.Column(n, "D", array=v) for n, v in (("x", x), ("y", y))]
        fits.BinTableHDU.from_columns(columns).writeto(f"{folder}/rows.fits")
        for line in (
            "stack --at rows.fits",
            "measure --at rows.fits -o out.fits",
            "filter -o f.fits",
        ):
            command, *rest = line.split()
            run = run_python(
                "-m", "pyverify", command, "map.fits", "--beam", "3px", *rest, folder=folder
            )
            print(f"{command} on 8192² with 10⁶ rows: {run}", flush=True)


PARTS = {
    part.__name__: part for part in (gain, habit, coverage, measure, peers, bands, speed, memory)
}

if __name__ == "__main__":
    for part in [name for name in sys.argv[1:] if name != "--full"] or ["gain", "habit", "peers"]:
        PARTS[part]()
