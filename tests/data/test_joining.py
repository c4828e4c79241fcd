"""Files, planes and arrays as the bands of one sky."""

import numpy as np
import pytest
from astropy.wcs import WCS

from pyverify import InputError
from pyverify.core.grid import Grid
from tests.data.skies import ARCSEC, MAP, NOISE, extensions, gaussian, header, picture, read, save

BEAMS, SED = ["3px", "4px", "5px"], "1,0.6,-0.3"
ALL = slice(None)


def files():
    return [save(NOISE[n], f"band{n}.fits", BMAJ=(3 + n) * ARCSEC) for n in range(3)]


def per_plane():
    return save(NOISE[:3], BMAJ=None, **{f"BMAJ{n + 1}": (3 + n) * ARCSEC for n in range(3)})


@pytest.mark.parametrize(
    ("maps", "options"),
    [
        (files, {}),
        (lambda: files() and "band*.fits", {}),
        (per_plane, {}),
        (lambda: save(NOISE[:3], CTYPE3="WAVE"), {"beam": BEAMS}),
        (lambda: save(NOISE, CTYPE3="FREQ"), {"beam": "3px,4px,5px", "plane": "0,1,2"}),
        (lambda: NOISE[:3], {"beam": BEAMS}),
        (lambda: list(NOISE[:3]), {"beam": BEAMS}),
        (lambda: NOISE[None, :3], {"beam": BEAMS}),
    ],
)
def test_every_form_gives_the_same_bands(maps, options):
    dataset = read(maps(), sed=SED, **options)
    np.testing.assert_array_equal(dataset.read(0), NOISE[:3])
    assert [band.beam.fwhm for band in dataset.bands] == pytest.approx([3, 4, 5])
    for template in ("compact", "gaussian:6px"):
        assert picture(dataset, template)[:, 24, 24] == pytest.approx([1, 0.6, -0.3])
    assert dataset.reading.shape.value == [1, 3, 60, 72]


def test_many_fields_in_several_bands():
    stack = np.random.default_rng(1).normal(size=(3, 2, 20, 24))
    for n, field in enumerate(stack):
        save(field, f"cube{n}.fits")
        for band in range(2):
            save(field[band], f"field{n}_{'ab'[band]}.fits")
    for maps in (stack, "cube*.fits", ["field*_a.fits", "field*_b.fits"]):
        dataset = read(maps, sed=[1, 2], beam=BEAMS[:2])
        np.testing.assert_array_equal([dataset.read(n) for n in range(len(dataset))], stack)


def test_each_band_has_its_own_mask_and_depth():
    rms = np.exp(NOISE[:2])
    depth = [save(rms[0], "rms.fits"), save(rms[1] ** -2, "wht.fits")]
    maps = read(NOISE[2:], sed="1,1", beam=BEAMS[:2], mask=NOISE[:2] < 1, depth=depth)
    np.testing.assert_array_equal(np.isnan(maps.read(0)), NOISE[:2] >= 1)
    np.testing.assert_allclose(maps.depth.read(0, ALL, ALL), rms**2)
    assert maps.depth_kind == "variance"


def test_a_named_spectrum_takes_frequencies_from_the_header_or_the_option():
    cards = {"CTYPE3": "FREQ", "CRVAL3": 90e9, "CDELT3": 60e9, "CRPIX3": 1, "BUNIT": "uK_CMB"}
    stated = {"frequency": ["90GHz", 150], "unit": "uK_CMB", "beam": BEAMS[:2]}
    for maps in (read(save(NOISE[:2], **cards), sed="sz"), read(NOISE[:2], sed="sz", **stated)):
        assert maps.sed.values == pytest.approx((1, 0.9533 / 1.5969), rel=2e-3)


FINE = {"CDELT1": -0.43 * ARCSEC, "CDELT2": 0.43 * ARCSEC, "CRPIX1": 100.3, "CRPIX2": 99.8}


def star(shape, major, minor, **cards):
    """An elliptical source of peak 1, at pixel (x, y) = (35, 29) of the plain header."""
    sky = WCS(header(**cards)).pixel_to_world(*np.indices(shape)[::-1])
    x, y = WCS(header()).world_to_pixel(sky)
    return gaussian(y - 29, x - 35, major, minor, 20)


@pytest.mark.parametrize(
    ("cards", "shape"),
    [
        (FINE, (200, 200)),
        (FINE | {"CROTA2": 37.0}, (200, 200)),
        ({"CRPIX1": 36.5, "CRPIX2": 30.25}, (60, 72)),
        ({"CDELT1": ARCSEC, "CRPIX2": 33.0}, (70, 72)),
    ],
)
def test_a_resampled_source_is_what_the_template_says(cards, shape):
    floor = 1e-6 * np.random.default_rng(0).normal(size=shape)
    beam = {"BMAJ": 4 * ARCSEC, "BMIN": 2.6 * ARCSEC, "BPA": 20.0, "BUNIT": "Jy/pixel"}
    values = 0.7 * star(shape, 4, 2.6, **cards) + floor
    maps = read(save(), save(values, "other.fits", **cards | beam), sed="1,0.7")
    assert maps.shape == MAP.shape
    seen = maps.read(0, slice(9, 49), slice(15, 55))[1]
    np.testing.assert_allclose(seen, picture(maps, side=40)[1], atol=0.004)
    assert 0.7 * maps.jansky()[1] == pytest.approx(values.sum(), rel=2e-3)


def test_resampling_invents_no_information_and_loses_little():
    """White noise of rms 1 gives a peak an error of (Στ²)^−½ on the band's own pixels."""
    noise = np.random.default_rng(0).normal(size=(700, 700))
    fine = save(
        noise, "fine.fits", **FINE | {"CRPIX1": 350.3, "CRPIX2": 349.8, "BMAJ": 2.5 * ARCSEC}
    )
    coarse = save(noise[:280, :280], CRPIX1=140.0, CRPIX2=140.0)
    maps = read(fine, coarse, sed="1,1", instrument_noise=1.0)
    grid = Grid(maps.shape)
    source = maps.source(maps.templates("compact")[0], grid)[0]
    weights = source / maps.bands[0].resampling.kernel.transfer(grid) ** 2
    filtered = grid.inverse(weights * grid.forward(maps.read(0)[0])) * grid.size**0.5
    error = filtered.std() / grid.total((weights * source).real)
    assert error == pytest.approx((np.pi / (8 * np.log(2))) ** -0.5 * 0.43 / 2.5, rel=0.02)
    assert maps.instrument_noise.planes.read(0, ALL, ALL)[:, 99, 99] == pytest.approx(
        [0.43, 1], rel=1e-3
    )


def test_gaps_and_padding_are_not_smeared_into_a_resampled_band():
    values = 100 + np.random.default_rng(0).normal(size=(200, 200))
    values[:60], flags = -999, np.zeros((200, 200), int)
    values[100:120, 100:120], flags[100:120, 100:120] = 5e3 + values[100:120, :20], 1
    name = extensions(("SCI", values, FINE), ("DQ", flags, FINE), name="fine.fits")
    band = read(save(), name, sed="1,1").read(0)[1]
    assert np.nanmax(np.abs(band - 100)) < 1.5
    assert np.isnan(band[[5, 34], 39]).all()
    assert np.isfinite(band[20:28]).all()


@pytest.mark.parametrize(
    ("maps", "options", "cause"),
    [
        (lambda: [save(), save(NOISE[1], "b.fits", CRVAL1=151.0)], {}, "do not overlap"),
        (
            lambda: [save(), save(NOISE[1], "b.fits", CRVAL1=330.0, CRVAL2=-2.0)],
            {},
            "do not overlap",
        ),
        (lambda: np.where([MAP > 0, MAP < 0], NOISE[1:3], np.nan), {}, "do not overlap"),
        (lambda: [save(), save(3 * MAP + 1, "b.fits")], {}, "duplicate of band 1"),
        (lambda: [save(), "map.fits"], {}, "duplicate of band 1"),
        (lambda: NOISE[:3], {}, "--sed has 2 values, and there are 3 bands"),
        (lambda: MAP, {}, "--sed has 2 values"),
        (lambda: NOISE[:2], {"beam": "3px"}, "--beam was given 1 time for 2 bands"),
        (lambda: NOISE[:2], {"beam": BEAMS}, "--beam was given 3 times for 2 bands"),
        (lambda: NOISE[:2], {"beam": BEAMS[:2], "null": "-2,-1"}, "parallel"),
        (lambda: NOISE[:2], {"sed": None, "null": "1,1"}, "--null goes with --sed"),
        (lambda: NOISE[:2], {"sed": None, "beam": BEAMS[:2]}, "--sed"),
        (lambda: [MAP, NOISE[1, :30]], {}, "without sky coordinates"),
        (lambda: np.zeros((33, 16, 16)), {"sed": "cmb"}, "limit of 32"),
        (lambda: NOISE.reshape(2, 2, 60, 72), {"sed": None}, "give --sed"),
        (files, {"sed": None}, "give --sed"),
        (per_plane, {"sed": None}, "Give --sed"),
        (lambda: [save(BAND="J"), save(NOISE[1], "b.fits", BAND="H")], {"sed": None}, "give --sed"),
    ],
)
def test_bands_that_cannot_be_joined_name_the_cause(maps, options, cause):
    with pytest.raises(InputError, match=cause):
        read(maps(), **{"sed": "1,0.5"} | options)


def test_the_real_pair_and_triple_read_with_only_sed_and_beam(real_data):
    pair = [real_data / f"NGC0628_SPIRE_{band}.fits.gz" for band in (250, 500)]
    maps = read(*pair, sed="1,1", beam=["18arcsec", "36arcsec"])
    values = maps.read(0)
    assert (values.shape, maps.pixel) == ((2, 432, 406), pytest.approx(6))
    assert np.corrcoef(values[:, np.isfinite(values).all(axis=0)])[0, 1] > 0.85
    assert maps.jansky() == pytest.approx([10.2, 1], rel=1e-3)
    triple = [real_data / f"gc_2mass_{band}.fits.gz" for band in "jhk"]
    maps = read(*triple, sed="1,1,1", beam=["2px"] * 3)
    assert [(band.name, band.resampling) for band in maps.bands] == [(x, None) for x in "JHK"]
