"""Several bands against known answers, real maps and the cost of one band.

`python -m benchmarks.bands NAME...` runs some of: gaussian, mixed, null, real, cost. The real maps
come from the folder PYVERIFY_TEST_DATA. The tests run smaller versions of the same cases.
"""

import sys

import numpy as np

import pyverify
from pyverify.core.beams import FWHM_PER_SIGMA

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


CASES = {case.__name__: case for case in (gaussian, mixed)}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        print(f"-- {name}", flush=True)
        CASES[name]()
