"""Write a confusion-limited map and a catalogue of sources that are far too faint to see in it.

python examples/simulated_field.py FOLDER
pyverify stack FOLDER/field.fits --at FOLDER/galaxies.csv --by kind
"""

import sys
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import pyverify

SIDE, PIXEL, BEAM = 768, 4.0, 5.0
"""The map's side in pixels, a pixel in arcseconds, and the beam's FWHM in pixels."""

KINDS = {"quiescent": 0.0, "dwarf": 0.3, "star-forming": 0.6, "starburst": 8.0}
"""Each kind's mean flux in mJy."""

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
rng = np.random.default_rng(0)
image = pyverify.model("confusion", shape=(SIDE, SIDE)).draw(1)[0]

kind = np.repeat(list(KINDS), [1000, 1000, 1000, 100])
x, y = rng.uniform(0, SIDE - 1, (2, len(kind)))
flux = np.array([KINDS[name] for name in kind]) * rng.lognormal(-0.125, 0.5, len(kind))
down, across = (
    np.exp(-4 * np.log(2) * ((np.arange(SIDE) - at[:, None]) / BEAM) ** 2) for at in (y, x)
)
image += (flux * down.T) @ across

wcs = WCS(naxis=2)
wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], [150.1, 2.2]
wcs.wcs.cdelt, wcs.wcs.crpix = [-PIXEL / 3600, PIXEL / 3600], [SIDE / 2, SIDE / 2]
header = wcs.to_header()
header.update(BUNIT="mJy/beam", BMAJ=BEAM * PIXEL / 3600, BMIN=BEAM * PIXEL / 3600)
fits.writeto(folder / "field.fits", image, header, overwrite=True)
ra, dec = wcs.pixel_to_world_values(x, y)
Table({"ra": ra, "dec": dec, "kind": kind}).write(folder / "galaxies.csv", overwrite=True)
print("The true mean fluxes are", ", ".join(f"{b:g} mJy ({a})" for a, b in KINDS.items()))
