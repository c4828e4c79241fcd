"""What a file declares is what is used."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData
from astropy.table import Table
from astropy.wcs import WCS

import pyverify
from pyverify import InputError
from pyverify.core.grid import Grid
from pyverify.core.templates import COMPACT
from tests.data.skies import (
    ARCSEC,
    MAP,
    NOISE,
    X,
    Y,
    assert_shape,
    extensions,
    gaussian,
    header,
    picture,
    read,
    save,
)

CAR = {"CTYPE1": "RA---CAR", "CTYPE2": "DEC--CAR", "CDELT1": -1 / 120, "CDELT2": 1 / 120}
CAR |= {"CRVAL2": 0.0, "CRPIX2": 6630.5}


def test_plate_carree_pixels_are_oblong_and_sources_stay_round_on_the_sky():
    maps = read(save(**CAR), beam="2arcmin")
    narrow = np.cos(np.radians(55))
    assert maps.pixel == pytest.approx(30 * narrow**0.5, rel=1e-5)
    assert "17.21″ along x by 30″ along y" in maps.reading.pixel.text
    assert_shape(picture(maps)[0], gaussian(Y, X * narrow, 4))
    assert_shape(picture(maps, "gaussian:90arcsec")[0], gaussian(Y, X * narrow, 5))
    radii = np.arange(400.0)
    profile = pyverify.Profile(radii, gaussian(radii, 0, 120), "arcsec")
    assert_shape(picture(read("map.fits", beam=profile))[0], gaussian(Y, X * narrow, 4))


def test_a_map_whose_pixels_change_too_much_is_refused():
    wide = CAR | {"CDELT1": -1.0, "CDELT2": 1.0, "CUNIT1": "deg", "CRPIX2": 70.0}
    with pytest.raises(InputError, match="strip in declination"):
        read(save(**wide))
    assert read("map.fits", pixel="1deg").pixel == pytest.approx(3600)
    assert "changes the pixels" in read(save(**wide | {"CRPIX2": 30.0})).reading.notes[0]


@pytest.mark.parametrize(
    ("cards", "angle"),
    [
        ({}, 20),
        ({"CDELT1": ARCSEC}, -20),
        ({"CROTA2": 30}, 50),
        ({"PC1_1": 0.866025, "PC1_2": 0.5, "PC2_1": -0.5, "PC2_2": 0.866025}, 50),
        ({"CTYPE1": None, "CTYPE2": None, "CROTA2": 30}, 50),
        ({"CTYPE1": "RA---ZPX", "CTYPE2": "DEC--ZPX", "CRVAL1": "unknown"}, 20),
    ],
)
def test_a_position_angle_runs_from_north_through_east(cards, angle):
    maps = read(save(BMAJ=8 * ARCSEC, BMIN=4 * ARCSEC, BPA=20, **cards))
    assert_shape(picture(maps)[0], gaussian(Y, X, 8, 4, angle))
    assert "8″ × 4″ at 20°" in maps.reading.beam.text


PSF_Y, PSF_X = np.indices((101, 101)) - 50


@pytest.mark.parametrize(
    ("cards", "selector"),
    [
        ({"PIXELSCL": 0.25, "OVERSAMP": 4}, ""),
        ({"PIXSCALE": 0.25}, ""),
        ({"OVERSAMP": 4}, ""),
        ({"PSF_SAMP": 0.25}, ""),
        ({"CDELT1": 0.25, "CDELT2": 0.25, "CUNIT1": "arcsec", "CUNIT2": "arcsec"}, ""),
        ({}, "[0.25arcsec]"),
        ({"PIXSCALE": 9.0}, "[0.25px]"),
    ],
)
def test_a_psf_has_its_own_scale(cards, selector):
    fits.writeto("psf.fits", gaussian(PSF_Y, PSF_X, 24, 16, 30), fits.Header(cards))
    maps = read(save(), beam=f"psf.fits{selector}")
    assert_shape(picture(maps)[0], gaussian(Y, X, 6, 4, 30))
    assert not maps.reading.notes


def test_a_psf_without_a_scale_is_said_to_have_the_maps():
    fits.writeto("psf.fits", gaussian(PSF_Y, PSF_X, 16))
    (note,) = read(save(), beam="psf.fits").reading.notes
    assert "no pixel scale" in note
    assert "psf.fits[0.25arcsec]" in note
    assert note in pyverify.ceiling("white", "compact", beam="psf.fits").notes


@pytest.mark.parametrize(("psf", "sky"), [(0, 35), (90, 0), (-20, 15), (180, 0)])
def test_a_psf_is_turned_to_the_map(psf, sky):
    quarter = {"CDELT1": -ARCSEC / 4, "CDELT2": ARCSEC / 4}
    save(gaussian(PSF_Y, PSF_X, 24, 16, 10 + psf), "psf.fits", CROTA2=psf, **quarter)
    maps = read(save(CROTA2=sky), beam="psf.fits")
    assert_shape(picture(maps)[0], gaussian(Y, X, 6, 4, 10 + sky))


def test_an_equatorial_psf_is_turned_to_a_galactic_map():
    save(gaussian(PSF_Y, PSF_X, 6, 4), "psf.fits")
    galactic = {"CTYPE1": "GLON-TAN", "CTYPE2": "GLAT-TAN", "CRVAL1": 0.0, "CRVAL2": 0.0}
    maps = read(save(**galactic), beam="psf.fits")
    # At the Galactic centre, celestial north lies 58.6° from Galactic north towards greater l.
    assert_shape(picture(maps)[0], gaussian(Y, X, 6, 4, 58.6), 4e-3)


def test_a_stokes_axis_is_not_a_stack():
    name = save(NOISE[:, None], CTYPE3="FREQ", CTYPE4="STOKES", CRVAL3=230e9, CRPIX3=1)
    maps = read(name)
    assert (len(maps), maps.bands[0].frequency) == (1, pytest.approx(230))
    assert maps.reading.array.text == "map.fits, Stokes I"
    np.testing.assert_array_equal(maps.read(0)[0], NOISE[0])
    for plane in ("u", 2):
        np.testing.assert_array_equal(read(name, plane=plane).read(0)[0], NOISE[2])
    with pytest.raises(InputError, match="Stokes planes RR, LL, RL, LR"):
        read(save(NOISE, CTYPE3="STOKES", CRVAL3=-1, CDELT3=-1, CRPIX3=1))


@pytest.mark.parametrize("kind", ["WAVE", "FREQ", "VRAD", "VELO-LSR"])
def test_a_spectral_axis_is_not_a_stack(kind):
    with pytest.raises(InputError, match=r"--sed.*--plane"):
        read(save(NOISE, CTYPE3=kind))
    np.testing.assert_array_equal(read("map.fits", plane="3").read(0)[0], NOISE[3])
    assert len(read("map.fits", plane="all")) == 4
    with pytest.raises(InputError, match="planes 0 to 3"):
        read("map.fits", plane=4)


def test_a_few_unnamed_planes_are_not_silently_a_stack():
    assert "give --sed" in read(NOISE[:3]).reading.notes[0]


def test_a_position_velocity_slice_and_a_healpix_table_are_refused_by_name():
    for cards in ({"CTYPE1": "OFFSET", "CTYPE2": "VRAD"}, {"CTYPE1": "FREQ"}):
        with pytest.raises(InputError, match="position-velocity"):
            read(save(**cards))
    Table({"I_STOKES": np.zeros(48)}, meta={"PIXTYPE": "HEALPIX", "NSIDE": 2}).write("sky.fits")
    with pytest.raises(InputError, match="HEALPix"):
        read("sky.fits")


def test_a_primary_header_is_inherited_only_on_request():
    primary = fits.Header({"CD1_1": -6 * ARCSEC, "CD2_2": 6 * ARCSEC, "BUNIT": "K"})
    for inherit, unit in ((None, ""), (True, "K")):
        maps = read(extensions(("SCI", MAP, {"INHERIT": inherit}), primary=primary))
        assert (maps.pixel, maps.bands[0].unit) == (pytest.approx(1), unit)
    bare = {"INHERIT": True, "CDELT1": None, "CDELT2": None}
    assert read(extensions(("SCI", MAP, bare), primary=primary)).pixel == pytest.approx(6)


def test_a_chip_is_picked_by_name_and_version_and_brings_its_own_errors():
    name = extensions(
        *(
            (key, values, {"EXTVER": chip})
            for chip in (1, 2)
            for key, values in (("SCI", NOISE[chip]), ("ERR", np.full(MAP.shape, chip)))
        )
    )
    with pytest.raises(InputError, match=r"Name one: 'map.fits\[SCI,1\]'"):
        read(name)
    for selector, chip in (("SCI,2", 2), ("sci, 2", 2), ("3", 2), ("SCI", 1)):
        maps = read(f"{name}[{selector}]")
        np.testing.assert_array_equal(maps.read(0)[0], NOISE[chip])
        assert maps.depth.read(0, slice(1), slice(1)) == chip


def test_an_array_is_chosen_by_whole_words():
    np.savez("maps.npz", recovered_sky=MAP, psf=NOISE[1])
    assert read("maps.npz").reading.array.value == "maps.npz[recovered_sky]"
    np.savez("maps.npz", exposure_terrain=MAP, terrain=NOISE[1], north=NOISE[2])
    with pytest.raises(InputError, match="several arrays"):
        read("maps.npz")


def test_hdf5_attributes_are_applied():
    stored = np.round(100 * MAP).astype("i2")
    stored[3, 4] = -999
    with h5py.File("map.h5", "w") as file:
        file["sky"] = stored
        file["sky"].attrs.update(scale_factor=[0.01], add_offset=5, _FillValue=-999)
        file["sky"].attrs.update(units=np.bytes_("mJy/beam"), pixscale=2, periodic=b"T")
    maps = read("map.h5")
    np.testing.assert_allclose(maps.read(0)[0], np.where(stored == -999, np.nan, stored / 100 + 5))
    assert (maps.bands[0].unit, maps.pixel, maps.periodic) == ("mJy/beam", 2, True)


def test_a_missing_hdf5_filter_is_named(command):
    with h5py.File("map.h5", "w") as file:
        sky = file.create_dataset(
            "sky", MAP.shape, float, chunks=MAP.shape, compression=32999, allow_unknown_filter=True
        )
        sky.id.write_direct_chunk((0, 0), MAP.tobytes())
    outcome = command("ceiling", "map.h5", "--beam", "3px")
    assert (outcome.status, "HDF5 filter" in outcome.err) == (2, True)


def test_beams_in_a_casa_table_and_in_an_aips_history():
    table = Table({"BMAJ": [5.0, 7.0], "BMIN": [3.0, 4.0], "BPA": [0.0, 30.0], "CHAN": [0, 1]})
    table["BMAJ"].unit = table["BMIN"].unit = "arcsec"
    table["POL"], table.meta["EXTNAME"] = 0, "BEAMS"
    cube = fits.PrimaryHDU(NOISE[:2], header(BMAJ=None, CTYPE3="FREQ", CASAMBM=True))
    fits.HDUList([cube, fits.table_to_hdu(table)]).writeto("casa.fits")
    assert_shape(picture(read("casa.fits", plane=1))[0], gaussian(Y, X, 7, 4, 30))
    with pytest.raises(InputError, match="differ in beam"):
        read("casa.fits", plane="all")
    cards = header(BMAJ=None)
    for major in ("9.0000E-03", "1.9444E-03"):
        cards.add_history(f"AIPS   CLEAN BMAJ=  {major} BMIN=  1.1111E-03 BPA=  30.00")
    cards.add_history("BMAJ was mentioned here")
    fits.writeto("aips.fits", MAP, cards)
    assert_shape(picture(read("aips.fits"))[0], gaussian(Y, X, 7, 4, 30))


def test_a_malformed_card_matters_only_if_it_is_used():
    raw = Path(save(AIRMASS=1.2)).read_bytes()
    for key in (b"AIRMASS", b"BMAJ"):
        at = raw.index(key)
        card = (key.ljust(8) + b"=                  nan").ljust(80)
        Path(f"{key.decode()}.fits").write_bytes(raw[:at] + card + raw[at + 80 :])
    assert read("AIRMASS.fits").bands[0].beam.fwhm == pytest.approx(4)
    assert read("BMAJ.fits", beam="3px").bands[0].beam.fwhm == 3
    with pytest.raises(InputError, match=r"BMAJ in BMAJ\.fits is not a number"):
        read("BMAJ.fits")


def test_a_given_beam_replaces_the_headers_before_they_are_compared():
    files = save(name="a.fits"), save(NOISE[1], "b.fits", BMAJ=4.3 * ARCSEC)
    with pytest.raises(InputError, match="--beam"):
        read(*files)
    assert len(read(*files, beam="4arcsec")) == 2


def test_fields_may_differ_in_shape_and_keep_their_coordinates():
    maps = read(save(MAP[:40], "a.fits"), save(NOISE[1, :, :50], "b.fits", CRVAL1=10.0))
    assert (maps.shape, maps.field(0).shape, maps.field(1).shape) == ((60, 72), (40, 72), (60, 50))
    expected = np.pad(NOISE[1, :, :50], ((0, 0), (0, 22)), constant_values=np.nan)
    for part in (np.s_[:, :], np.s_[3:9, 45::4], np.s_[:, 55:]):
        np.testing.assert_array_equal(maps.read(1, *part)[0], expected[part])
    assert maps.field(1).wcs.pixel_to_world_values(35, 29) == pytest.approx((10, 2))
    assert read([MAP, MAP[:30]]).field(1).shape == (30, 72)


def test_of_very_many_files_each_is_checked_when_it_is_read(monkeypatch):
    monkeypatch.setattr("pyverify.data.layers.FEW_FILES", 2)
    maps = read(*(save(MAP[: 60 - n // 9], f"{n}.fits") for n in range(10)))
    np.testing.assert_array_equal(maps.read(1)[0], MAP)
    with pytest.raises(InputError, match=r"9\.fits differs"):
        maps.read(9)


BEAM_SR = np.pi / (4 * np.log(2)) * np.radians(4 * ARCSEC) ** 2


@pytest.mark.parametrize(
    ("cards", "jansky"),
    [
        ({"BUNIT": "JY/BEAM"}, 1),
        ({"BUNIT": "mJy beam-1"}, 1e-3),
        ({"SIGUNIT": "Jy/pix              / Unit of the map"}, np.pi / (4 * np.log(2)) * 16),
        ({"BUNIT": "MJy/sr"}, 1e6 * BEAM_SR),
        ({"BUNIT": "uK_CMB", "FREQ": "150 GHz"}, 398.5 * BEAM_SR),
        ({"BUNIT": "uK_CMB"}, None),
        ({"BUNIT": "adu"}, None),
    ],
)
def test_a_peak_becomes_a_flux_where_the_unit_allows(cards, jansky):
    maps = read(save(**cards))
    assert maps.jansky() == [jansky and pytest.approx(jansky, rel=1e-3)]
    wide = maps.templates("gaussian:3arcsec")[0]
    assert maps.jansky(wide) == [jansky and pytest.approx(jansky * 25 / 16, rel=1e-3)]


def test_an_array_brings_its_unit_its_mask_and_its_coordinates():
    maps = read(CCDData(MAP, unit="mJy/beam", mask=MAP > 2, wcs=WCS(header())), beam="4arcsec")
    assert (maps.pixel, *maps.jansky()) == pytest.approx((1, 1e-3))
    np.testing.assert_array_equal(np.isnan(maps.read(0)[0]), MAP > 2)
    assert read(MAP, unit="Jy/beam", beam="3px").jansky() == pytest.approx([1])


def test_a_stated_filter_acts_on_the_source():
    from scipy import ndimage

    plain = picture(read(save()))[0]
    expected = plain - ndimage.uniform_filter(plain, 9, mode="wrap")
    impulse = np.pad([[1.0]], 4) - 1 / 81
    ell = np.linspace(0, 1e6, 400)
    smooth = np.exp(-0.5 * (ell * np.radians(9 * ARCSEC / 2.355)) ** 2)
    np.savetxt("filter.txt", np.c_[ell, 1 - smooth], header="ell transfer")
    rounded = plain - ndimage.gaussian_filter(plain, 9 / 2.355, mode="wrap")
    for transfer, image in (
        ("median:9px", expected),
        (impulse, expected),
        ("gaussian:9arcsec", rounded),
        ("filter.txt", rounded),
    ):
        maps = read("map.fits", transfer=transfer)
        assert maps.unfiltered
        np.testing.assert_allclose(picture(maps)[0], image, atol=1e-3 * plain.max())
    assert maps.peak(COMPACT) == pytest.approx(plain.max(), rel=1e-4)


def test_array_beams_that_differ_make_models_that_differ():
    first, again, second = (pyverify.model("white", beam=gaussian(Y, X, n)) for n in (3, 3, 5))
    assert first == again != second
    assert first.beam.transfer(Grid((8, 8)))[0, 0] == 1
