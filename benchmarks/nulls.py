"""Gaussian noise with real edges, where the whole ladder must find nothing.

`python -m benchmarks.nulls MAP.fits BEAM` adds Gaussian noise with that map's spectrum and mask.
"""

import sys

import numpy as np

import pyverify
from pyverify.api.noise import resolve_noise
from pyverify.data.preparation.prepared import prepare
from tests.fields import gaussian_maps, survey_map


def gaussian_twin(maps):
    field = np.where(prepare(maps).usable(0), maps.read(0)[0], np.nan)
    spectrum = np.abs(np.fft.fft2(np.nan_to_num(field - np.nanmean(field)))) ** 2 / field.size
    return np.where(np.isnan(field), np.nan, gaussian_maps(spectrum))


def report(name, field, beam):
    for cell in pyverify.ceiling(field, beam=beam).cells:
        values = [rung.value for rung in cell.rungs.values()]
        print(
            f"{name}, {cell.template}: {cell.lower}; rungs {min(values):.4f} to {max(values):.4f}"
        )


def main(path=None, beam=None):
    report("red noise with a hole", survey_map(600, hole=40), "3px")
    if path is not None:
        maps = resolve_noise(path, beam=beam).maps
        report("the map's Gaussian twin", gaussian_twin(maps), maps.bands[0].beam)


if __name__ == "__main__":
    main(*sys.argv[1:])
