"""Headers and files for the tests of reading."""

import numpy as np
from astropy.io import fits

from pyverify.core.grid import Grid
from pyverify.core.templates import COMPACT
from pyverify.data.reading import read_dataset

ARCSEC = 1 / 3600
NOISE = np.random.default_rng(0).normal(size=(4, 60, 72))
MAP = NOISE[0]


def header(**cards):
    """Pixels of 1″ with north up, and a beam of 4″. A card that is None is left out."""
    plain = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": -ARCSEC, "CDELT2": ARCSEC}
    plain |= {"CRVAL1": 150.0, "CRVAL2": 2.0, "CRPIX1": 36.0, "CRPIX2": 30.0, "BMAJ": 4 * ARCSEC}
    return fits.Header({key: x for key, x in (plain | cards).items() if x is not None})


def save(data=MAP, name="map.fits", **cards):
    fits.writeto(name, data, header(**cards), overwrite=True)
    return name


def extensions(*planes, primary=None, name="map.fits"):
    """Each plane is (name, values), and may add its own cards."""
    hdus = [fits.ImageHDU(x, header(**dict(*cards)), name=key) for key, x, *cards in planes]
    fits.HDUList([fits.PrimaryHDU(header=primary), *hdus]).writeto(name, overwrite=True)
    return name


def read(*maps, **options):
    return read_dataset(maps if len(maps) > 1 else maps[0], options)


def picture(dataset, template=COMPACT, side=48):
    """The source in each band, centred on (side/2, side/2)."""
    grid = Grid((side, side))
    modes = dataset.source(dataset.templates(template)[0], grid)
    return np.roll(grid.inverse(modes), grid.centre, axis=(1, 2))


def gaussian(y, x, major, minor=None, angle=0):
    """A peak of 1, whose major axis is turned by `angle` degrees from +y towards −x."""
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    along, across = (y * cos - x * sin) / major, (y * sin + x * cos) / (minor or major)
    return np.exp(-0.5 * 2.355**2 * (along**2 + across**2))


def assert_shape(image, expected, within=2e-3):
    np.testing.assert_allclose(image / image.max(), expected, atol=within)


Y, X = np.indices((48, 48)) - 24
