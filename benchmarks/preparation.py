"""The CPU time and the memory that preparing a map takes, and σ_MF from one field in many bands.

`python -m benchmarks.preparation` needs no files. With PYVERIFY_TEST_DATA set, it adds a real map.
"""

import os
import resource
import time
from pathlib import Path

import numpy as np

from pyverify.api.noise import resolve_noise
from pyverify.core.grid import Grid, power
from pyverify.core.templates import COMPACT
from pyverify.data.preparation.prepared import prepare
from tests.fields import correlated_bands, gaussian_maps, red_spectrum


def timed(name, noise, beam):
    maps = resolve_noise(noise, beam=beam).maps
    start = time.process_time()
    tiles = prepare(maps).tiles(12, 2**26, 0)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{name}: {len(tiles)} tiles in {seconds:.2f} s of CPU; {peak / 2**20:.2f} GB so far")


def main():
    if folder := os.environ.get("PYVERIFY_TEST_DATA"):
        timed("NGC5584", Path(folder) / "NGC5584_SPIRE_250.fits.gz", "18arcsec")
    field = gaussian_maps(red_spectrum((2600, 2600))).astype(np.float32)
    field[np.hypot(*np.ogrid[-1300:1300, -1300:1300]) > 1500] = np.nan
    timed("2600², ragged", field, "3px")
    field[np.random.default_rng(1).random(field.shape) < 0.02] = np.nan
    timed("the same with 2% of holes", field, "3px")
    for count in (2, 3, 9):
        maps, truth = correlated_bands(count, 600)
        grid = Grid((256, 256))
        found = grid.total(power(prepare(maps).source(COMPACT, grid))).sum() ** -0.5
        print(f"{count} bands of one 600² field: σ_MF is {found / truth:.3f} of the closed form")


if __name__ == "__main__":
    main()
