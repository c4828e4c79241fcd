"""One sky gives one answer, whatever the header, the order of the axes, the unit or the file."""

from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given, settings
from hypothesis import strategies as st

import pyverify
from pyverify.core.grid import Grid
from pyverify.data.reading import read_dataset

SKY = np.round(np.random.default_rng(0).standard_t(6, (200, 210)) * 400) / 400
SKY[30:50, 60:90] = np.nan
STEPS = np.array([[-1.5, 0.9], [1.125, 1.2]]) / 3600
"""The degrees east and north of a step along x and y: oblong pixels, turned by 37°."""


@st.composite
def layouts(draw):
    """The sky's array, flipped or transposed, and the matrix from its (x, y) to the first's."""
    values, change = SKY, np.eye(2)
    for axis in (0, 1):
        if draw(st.booleans()):
            values, change[1 - axis, 1 - axis] = np.flip(values, axis), -1
    return (values.T, change[:, ::-1]) if draw(st.booleans()) else (values, change)


@st.composite
def files(draw):
    """An array, its keywords, a container, the factor on its values, and its layout."""
    values, change = draw(layouts())
    # The two sky axes may have any two numbers, with axes of length 1 among them.
    count = draw(st.integers(2, 4))
    x, y = sorted(draw(st.permutations(range(1, count + 1)))[:2])
    shape = [{x: values.shape[1], y: values.shape[0]}.get(n, 1) for n in range(count, 0, -1)]
    others = [n for n in range(1, count + 1) if n not in (x, y)]
    cards = {f"CTYPE{n}": kind for n, kind in zip(others, ("FREQ", "STOKES"), strict=False)}

    angle, per_degree = draw(
        st.sampled_from([("deg", 1), ("arcsec", 3600), ("DEGREES", 1), ("rad", np.pi / 180)])
    )
    projection = draw(st.sampled_from(["TAN", "SIN", "ZEA", "ARC", "CAR"]))
    world = [
        (f"RA---{projection}", draw(st.floats(0, 359))),
        (f"DEC--{projection}", draw(st.floats(-89, 89))),
    ]
    steps = STEPS @ change * per_degree
    if draw(st.booleans()):
        world, steps = world[::-1], steps[::-1]
    scales = draw(st.sampled_from([None, (1, 1), (-0.003, 0.002)]))
    for row, (axis, (kind, place)) in enumerate(zip((x, y), world, strict=True)):
        cards |= {f"CTYPE{axis}": kind, f"CUNIT{axis}": angle, f"CRVAL{axis}": place * per_degree}
        cards |= {f"CRPIX{axis}": values.shape[1 - row] / 2 + 0.5}
        cards |= {f"CDELT{axis}": scales[row]} if scales else {}
        for column, other in enumerate((x, y)):
            key, scale = ("PC", scales[row]) if scales else ("CD", 1)
            cards[f"{key}{axis}_{other}"] = steps[row, column] / scale

    unit, factor = draw(st.sampled_from([("Jy/beam", 1), ("JY/BEAM", 1), ("mJy beam-1", 1e3)]))
    cards |= {
        "BUNIT": unit,
        "BMAJ": 7 / 3600,
        "BMIN": 5 / 3600,
        "BPA": draw(st.sampled_from([25, 205, -155])),
    }
    return values.reshape(shape) * factor, cards, draw(st.sampled_from(CONTAINERS)), factor, change


def primary(path, values, cards):
    fits.writeto(path, values, fits.Header(cards))


def inherited(path, values, cards):
    image = fits.ImageHDU(values, fits.Header({"INHERIT": True}), name="SCI")
    fits.HDUList([fits.PrimaryHDU(header=fits.Header(cards)), image]).writeto(path)


def flagged(path, values, cards):
    image = fits.ImageHDU(np.nan_to_num(values, nan=7.5), fits.Header(cards), name="SCI")
    flags = fits.ImageHDU(np.isnan(values).astype("u1"), name="DQ")
    fits.HDUList([fits.PrimaryHDU(header=fits.Header({"CDELT1": 9})), flags, image]).writeto(path)


def scaled_hdf5(path, values, cards):
    step = np.nanmax(np.abs(values)) / np.nanmax(np.abs(SKY)) / 400
    with h5py.File(path, "w") as file:
        file["field/map"] = np.nan_to_num(np.rint(values / step), nan=-32768).astype("i2")
        file["field/map"].attrs.update(scale_factor=step, _FillValue=-32768)
        file["field"].attrs.update(
            {k.lower(): np.bytes_(x) if isinstance(x, str) else x for k, x in cards.items()}
        )


CONTAINERS = [
    ("m.fits", primary),
    ("m.fits.gz", inherited),
    ("m.fit", flagged),
    ("m.h5", scaled_hdf5),
]


def saved(file, folder):
    values, cards, (name, write), _, _ = file
    write(Path(folder, name), values, cards)
    return Path(folder, name)


def expected_source(change, side=48):
    """The beam of 7″ × 5″ at 25° east of north on those pixels, from the formula."""
    y, x = np.indices((side, side)) - side // 2
    east, north = np.tensordot(STEPS @ change * 3600, [x, y], 1)
    cos, sin = np.cos(np.radians(25)), np.sin(np.radians(25))
    along, across = (north * cos + east * sin) / 7, (east * cos - north * sin) / 5
    return np.exp(-0.5 * 2.355**2 * (along**2 + across**2))


@given(files())
def test_equivalent_files_give_one_dataset(file):
    values, _, _, factor, change = file
    with TemporaryDirectory() as folder:
        maps = read_dataset(saved(file, folder), {})
        np.testing.assert_allclose(maps.read(0)[0], values.squeeze(), atol=1e-9)
    grid = Grid((48, 48))
    source = np.fft.fftshift(grid.inverse(maps.source(maps.templates("compact")[0], grid))[0])
    np.testing.assert_allclose(source / source.max(), expected_source(change), atol=2e-3)
    assert (maps.pixel, maps.jansky()[0] * factor) == pytest.approx((np.sqrt(1.875 * 1.5), 1))


@settings(max_examples=max(4, settings().max_examples // 16))
@given(files())
def test_equivalent_files_give_one_error_on_a_flux(file):
    with TemporaryDirectory() as folder:
        found = pyverify.ceiling(saved(file, folder), "compact", rungs=["linear"], effort="quick")
    exact = np.nanstd(SKY) / np.linalg.norm(expected_source(np.eye(2)))
    assert found.sigma_peak / file[3] == pytest.approx(exact, rel=0.04)
