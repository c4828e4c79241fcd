"""Several bands against known answers, real maps and the cost of one band.

`python -m benchmarks.bands NAME...` runs some of: gaussian, mixed, null, real, cost. The real maps
come from the folder PYVERIFY_TEST_DATA. The tests run smaller versions of the same cases.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_scales

import pyverify
from benchmarks.timing import run_command
from pyverify.core.beams import FWHM_PER_SIGMA
from pyverify.core.templates import COMPACT

HOT_FRACTION, HOT_RMS = 0.1, 5.0


# Correlated Gaussian bands, with their covariance written out from its formula


def gaussian_bands(count, side=128):
    """A red sky that all the bands see, each through its own beam and on its own white noise."""
    ramp = np.linspace(0, 1, count)
    sky = {"kind": "power-law", "slope": 2, "amplitude": 60, "sed": (1 + ramp).tolist()}
    return pyverify.model(
        bands=[f"b{index}" for index in range(count)],
        shape=(side, side),
        beam=[f"{fwhm}px" for fwhm in 3 + 2 * ramp],
        floor=(1 + ramp / 2).tolist(),
        sed=(1 - 0.7 * ramp).tolist(),
        spectrum={"sky": sky},
    )


def written_out(model):
    """A point source's transform (band, y, x), and the covariance (y, x, band, band)."""
    k = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, model.shape)))
    widths = np.array([beam.fwhm for beam in model.beam]) / FWHM_PER_SIGMA
    beams = np.exp(-2 * (np.pi * widths[:, None, None] * k) ** 2)
    source = beams * (np.array(model.sed) / beams.mean(axis=(1, 2)))[:, None, None]
    sky = np.array(model.spectrum["sky"].sed)[:, None, None] * beams
    sky = sky * 60 / 128 / np.maximum(k, 1 / 128)
    return source, np.einsum("ayx,byx->yxab", sky, sky) + np.diag(np.square(model.floor))


def closed_form(model):
    source, covariance = written_out(model)
    information = np.einsum("ayx,yxab,byx->", source, np.linalg.inv(covariance), source)
    return (information / source[0].size) ** -0.5


def pixell_filter(model, maps):
    """The amplitude at the centre of one map (band, y, x) and its error, from pixell."""
    from pixell import analysis, enmap

    source, covariance = written_out(model)
    shape, wcs = enmap.geometry(pos=(0, 0), shape=model.shape, res=np.radians(1 / 3600))
    area = enmap.pixsize(shape, wcs)
    inverse = enmap.enmap(np.moveaxis(np.linalg.inv(covariance * area), (2, 3), (0, 1)), wcs)
    beam = enmap.enmap(source * area, wcs)
    rho, kappa = analysis.NmatConstcov(inverse, 1).matched_filter(enmap.enmap(maps, wcs), beam)
    rho, kappa = rho.sum(axis=0)[model.grid.centre], kappa.sum(axis=(0, 1))[model.grid.centre]
    return float(rho / kappa), float(kappa**-0.5)


def map_options(model):
    return {"sed": model.sed, "beam": list(model.beam), "periodic": True}


def worst_rung(result):
    return max(abs(rung.value - 1) for rung in result.rungs.values())


# Linearly mixed bands, n = Mz, where only the first component has heavy tails


def mixed_bands(side=128, null=None):
    """The model, and its ceiling Σ η_i w_i/Σ w_i with w = (M⁻¹a)², or the same under a null."""
    matrix = np.array([[1.0, 0.6, 0.2], [0.8, -0.5, 0.7], [0.3, 0.9, -0.6]])
    sed, variance = np.array([1.0, 0.6, 0.3]), 1 + HOT_FRACTION * HOT_RMS**2
    columns = (matrix / np.sqrt([variance, 1, 1])).T.tolist()
    hot = {"kind": "hot-pixels", "fraction": HOT_FRACTION, "rms": HOT_RMS, "sed": columns[0]}
    model = pyverify.model(
        bands=["a", "b", "c"],
        shape=(side, side),
        beam="none",
        sed=sed.tolist(),
        null=null,
        spectrum={f"z{i}": {"kind": "white", "rms": 1, "sed": x} for i, x in enumerate(columns)},
        events={"hot": hot},
    )
    x, wide = np.linspace(-50, 50, 200_001), 1 + HOT_RMS**2
    density = (1 - HOT_FRACTION) * np.exp(-(x**2) / 2)
    density += HOT_FRACTION * np.exp(-(x**2) / (2 * wide)) / np.sqrt(wide)
    eta = variance * np.sum(np.gradient(density, x) ** 2 / density) / density.sum()
    spectra = np.linalg.solve(matrix, np.array([sed] + ([null] if null else [])).T)
    linear, best = (np.linalg.inv(spectra.T * ceilings @ spectra) for ceilings in (1, [eta, 1, 1]))
    return model, linear[0, 0] / best[0, 0]


# Sources in a map


def lattice(shape, spacing, rng):
    """Rows of (x, y), each a little off a square lattice."""
    x, y = np.meshgrid(*(np.arange(spacing, n - spacing, spacing) for n in shape[::-1]))
    return np.c_[x.ravel(), y.ravel()] + rng.integers(-spacing // 4, spacing // 4, (x.size, 2))


def contaminated_stacks(model, seed=1, **options):
    """Stacks of sources at 1σ, without and with a contaminant at 10σ on each."""
    positions, grid = lattice(model.shape, 24, np.random.default_rng(0)), model.grid
    spikes = np.zeros(model.shape)
    spikes[positions[:, 1], positions[:, 0]] = model.matched_filter(COMPACT).sigma * grid.size**0.5
    source, nulled = (grid.inverse(grid.forward(spikes) * x) for x in model.sources(COMPACT, grid))
    alone = model.replace(sed=model.null, null=None).matched_filter(COMPACT).sigma
    nulled *= 10 * max(1, alone / model.matched_filter(COMPACT).sigma)
    options |= {"sed": model.sed, "null": model.null, "beam": list(model.beam)}
    sky = model.draw(1, seed=seed)[0] + source
    return [pyverify.stack(maps, positions, **options) for maps in (sky, sky + nulled)]


REAL = {
    "2MASS": ([f"gc_2mass_{band}.fits.gz" for band in "jhk"], [8, 8, 8], [1, 3, 4], 24),
    "NGC0628": ([f"NGC0628_SPIRE_{band}.fits.gz" for band in (250, 500)], [18, 36], [1, 6], 20),
}
"""The files, their beams in arcseconds, the source's peaks, and the sources' spacing in pixels."""


def injected(paths, beams, peaks, spacing, folder):
    """Copies of the files with Gaussians at the same sky positions, each on its own pixels."""
    names, sky = [], None
    for path, fwhm, peak in zip(paths, beams, peaks, strict=True):
        with fits.open(path) as file:
            image = next(hdu for hdu in file if hdu.is_image and hdu.data is not None)
            values, wcs = image.data.astype(float), WCS(image.header, naxis=2, fix=False)
            if sky is None:
                sky = wcs.pixel_to_world(
                    *lattice(values.shape, spacing, np.random.default_rng(0)).T
                )
            width = fwhm / 3600 / proj_plane_pixel_scales(wcs)[0] / FWHM_PER_SIGMA
            down, across = (
                np.exp(-0.5 * ((np.arange(n)[:, None] - at) / width) ** 2)
                for n, at in zip(values.shape, wcs.world_to_pixel(sky)[::-1], strict=True)
            )
            values += np.where(values == 0, 0, peak * down @ across.T)
            names.append(Path(folder) / path.name.removesuffix(".gz"))
            fits.writeto(names[-1], values, image.header, output_verify="ignore", overwrite=True)
    return names, sky


def gaussian():
    for count in (2, 3, 9):
        model = gaussian_bands(count)
        truth, maps = closed_form(model), model.draw(200, seed=1)
        exact = pyverify.ceiling(model, "compact")
        climbed = pyverify.ceiling(model, "compact", maps_only=True, effort="quick")
        seen = pyverify.ceiling(maps, "compact", effort="quick", **map_options(model))
        print(
            f"{count} bands: σ_MF over the closed form is {exact.sigma_mf / truth:.5f} from the "
            f"model and {seen.sigma_mf / truth:.4f} from 200 maps, and "
            f"{pixell_filter(model, maps[0])[1] / truth:.5f} from pixell. The rungs are 1 within "
            f"{worst_rung(climbed):.4f} on the model and {worst_rung(seen):.4f} on the maps.",
            flush=True,
        )


def mixed():
    for null in (None, [1.0, 1.0, 1.0]):
        model, truth = mixed_bands(null=null)
        maps = model.draw(200, seed=1)
        for name, noise, options in (
            ("model", model, {}),
            ("200 maps", maps, map_options(model) | {"null": null}),
        ):
            for cell in pyverify.ceiling(noise, ["compact", "gaussian:4px"], **options).cells:
                share = (cell.lower.value - 1) / (truth - 1)
                print(
                    f"{name}, {cell.template}, null {null}: η ≥ {cell.lower} of {truth:.4f}, "
                    f"which is {share:.1%} of η − 1",
                    flush=True,
                )


def null():
    for model in (
        gaussian_bands(3, side=512).replace(null=(1, 1, 1)),
        pyverify.model("herschel", shape=(512, 512), sed=(1, 1, 0.7), null=(1, 0.5, 0.2)),
    ):
        (clean, dirty), truth = contaminated_stacks(model), model.matched_filter(COMPACT).sigma
        moved = abs(dirty.peak.value - clean.peak.value) / clean.peak.error
        print(
            f"{model.name}: {clean.count} sources of {truth:.3g} read {clean.peak}, and the "
            f"contaminant moves that by {moved:.3f} of its error",
            flush=True,
        )


def real():
    if not (data := os.environ.get("PYVERIFY_TEST_DATA")):
        print("skipped: PYVERIFY_TEST_DATA is not set")
        return
    for name, (files, widths, sed, spacing) in REAL.items():
        paths, beams = [Path(data) / file for file in files], [f"{x}arcsec" for x in widths]
        joined = pyverify.ceiling(paths, "compact", sed=sed, beam=beams, maps_only=True)
        alone = [
            pyverify.ceiling(path, "compact", beam=beam, maps_only=True).sigma_peak / peak
            for path, beam, peak in zip(paths, beams, sed, strict=True)
        ]
        best = int(np.argmin(alone))
        print(f"{name}: σ_MF is {joined.sigma_mf / alone[best]:.3f} of the best band's")
        for truth in (joined.sigma_mf, 5 * joined.sigma_mf):
            with tempfile.TemporaryDirectory() as folder:
                names, sky = injected(paths, widths, truth * np.array(sed), spacing, folder)
                result = pyverify.stack(names, sky, sed=sed, beam=beams)
                single = pyverify.stack(names[best], sky, beam=beams[best])
            print(
                f"  {result.count} sources of {truth:.4g} read {result.peak}. The error is "
                f"{result.peak.error * sed[best] / single.peak.error:.3f} of the best band's, "
                f"which measures {single.count} of them.",
                flush=True,
            )


def cost(side=1024):
    with tempfile.TemporaryDirectory() as folder:
        maps = pyverify.model("herschel", shape=(side, side)).draw(1)[0]
        np.save(f"{folder}/three.npy", maps)
        np.save(f"{folder}/one.npy", maps[0])
        positions = lattice(maps.shape[1:], 24, np.random.default_rng(0))
        np.savetxt(f"{folder}/at.csv", positions, "%d", ",", header="x,y", comments="")
        one = "one.npy --beam 3.02px"
        three = "three.npy --sed 1,1,0.7 --beam 3.02px --beam 4.2px --beam 6.1px"
        jobs = {
            "ceiling of a model": ("ceiling --maps-only", "confusion", "herschel"),
            "ceiling of a map": ("ceiling --maps-only", one, three),
            "stack": ("stack --at at.csv", one, three),
            "measure": ("measure --at at.csv -o out.csv", one, three),
            "filter": ("filter -o out.fits", one, three),
        }
        for name, (command, *noises) in jobs.items():
            first, second = (run_command(*f"{command} {x}".split(), folder=folder) for x in noises)
            print(
                f"{name}: three bands take {second.cpu_seconds / first.cpu_seconds:.1f} times the "
                f"CPU time of one ({first.cpu_seconds:.1f} s), and "
                f"{second.gigabytes / first.gigabytes:.1f} times the memory",
                flush=True,
            )


CASES = {case.__name__: case for case in (gaussian, mixed, null, real, cost)}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        print(f"-- {name}", flush=True)
        CASES[name]()
