"""The CPU time of reading, beside astropy and reproject doing the bare job.

Run as `python -m benchmarks.reading`.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from reproject import reproject_adaptive

from pyverify.data.reading import read_dataset


def save(path, side, pixel=1.0, ra=150.0):
    cards = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": ra, "CRVAL2": 2.0}
    cards |= {"CDELT1": -pixel / 3600, "CDELT2": pixel / 3600, "BMAJ": 42 / 3600}
    cards |= {"CRPIX1": side / 2, "CRPIX2": side / 2}
    values = np.random.default_rng([side, int(ra * 100)]).standard_normal((side, side), np.float32)
    fits.writeto(path, values, fits.Header(cards))
    return path


def ours(files, **options):
    maps = read_dataset(files, options)
    return [maps.read(index) for index in range(len(maps))]


def plain(files):
    for file in files:
        with fits.open(file) as hdus:
            WCS(hdus[0].header), hdus[0].data.astype(float)


def reprojected(fine, coarse):
    reproject_adaptive(str(fine), fits.getheader(coarse), sample_region_width=5)


def seconds(function, *arguments, **options):
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


def main():
    with TemporaryDirectory() as name:
        folder = Path(name)
        large = [save(folder / "large.fits", 4096)]
        cutouts = [save(folder / f"{n}.fits", 64, ra=n / 10) for n in range(1000)]
        pair = [save(folder / "fine.fits", 2330, 6), save(folder / "coarse.fits", 1000, 14)]
        ours(large), plain(large)
        rows = {
            "a map of 4096²": (seconds(ours, large), seconds(plain, large)),
            "1000 cutouts with their own WCS": (seconds(ours, cutouts), seconds(plain, cutouts)),
            "2330² onto 1000²": (seconds(ours, pair, sed="1,1"), seconds(reprojected, *pair)),
        }
    for job, (own, peer) in rows.items():
        print(f"{job:34} pyverify {own:6.2f} s   peer {peer:6.2f} s   ratio {peer / own:.2f}")


if __name__ == "__main__":
    main()
