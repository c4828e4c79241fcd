"""Masks, depth maps and instrument noise, given or in the file."""

import numpy as np
import pytest
from astropy.nddata import CCDData, InverseVariance, StdDevUncertainty, VarianceUncertainty
from scipy import ndimage

from pyverify import InputError
from tests.data.skies import MAP, NOISE, extensions, read, save

RMS = np.exp(NOISE[1] / 2)
BAD = NOISE[2] > 1.5
ALL = slice(None)


def gaps(maps, index=0):
    return np.isnan(maps.read(index)[0])


def plane(planes, index=0):
    return planes.read(index, ALL, ALL)[0]


@pytest.mark.parametrize(
    ("kind", "power", "depth"),
    [
        (StdDevUncertainty, 1, "rms"),
        (VarianceUncertainty, 2, "variance"),
        (InverseVariance, -2, "weight"),
    ],
)
def test_the_mask_and_the_uncertainty_that_astropy_writes(kind, power, depth):
    CCDData(MAP, unit="adu", mask=BAD, uncertainty=kind(RMS**power)).write("ccd.fits")
    maps = read("ccd.fits")
    np.testing.assert_array_equal(gaps(maps), BAD)
    np.testing.assert_allclose(plane(maps.instrument_noise.planes), RMS)
    assert (maps.depth_kind, maps.instrument_noise.kind) == (depth, "rms")
    bare = read("ccd.fits", mask="none", depth="none", instrument_noise="none")
    assert (bare.mask, bare.depth, bare.instrument_noise) == (None, None, None)


def test_weights_give_the_depth_and_errors_the_instrument_noise():
    planes = ("ERR", 1e3 * RMS, {"BUNIT": "mJy/beam"}), ("VAR_FLAT", RMS), ("WHT", RMS**-2)
    maps = read(extensions(("SCI", MAP, {"BUNIT": "Jy/beam"}), *planes))
    assert (maps.depth_kind, maps.reading.depth.text) == ("weight", "map.fits[WHT], a weight")
    np.testing.assert_allclose(plane(maps.instrument_noise.planes), RMS)
    assert read(extensions(("SCI", MAP), ("WHT", RMS))).instrument_noise is None


@pytest.mark.parametrize(
    ("name", "cards", "stated", "kind"),
    [
        ("field.weight.fits", {"BUNIT": "K"}, None, "weight"),
        ("field_rms.fits", {}, None, "rms"),
        ("var.fits", {}, None, "variance"),
        ("d.fits", {"BUNIT": "mK2"}, None, "variance"),
        ("error.fits", {"BUNIT": "K-2"}, None, "weight"),
        ("d.fits", {"EXTNAME": "HITS"}, None, "weight"),
        ("d.fits", {"BUNIT": "K"}, None, None),
        ("weight.fits", {}, "variance", "variance"),
    ],
)
def test_a_depth_maps_kind_is_read_from_its_name_or_its_unit(name, cards, stated, kind):
    assert (
        read(save(BUNIT="K"), depth=save(RMS, name, **cards), depth_kind=stated).depth_kind == kind
    )


def test_what_cannot_be_a_depth_is_refused_or_passed_over():
    background = ndimage.gaussian_filter(NOISE[1], 5)
    with pytest.raises(InputError, match="negative"):
        read(MAP, depth=background)
    with pytest.raises(InputError, match="zero or negative"):
        read(MAP, depth=0 * RMS)
    np.testing.assert_array_equal(gaps(read(MAP, depth=np.where(BAD, -1, RMS))), BAD)
    maps = read(extensions(("SCI", MAP), ("WHT", background)))
    assert (maps.depth, "passed over" in maps.reading.notes[0]) == (None, True)


@pytest.mark.parametrize(("scale", "level", "ratio"), [(100, 1, 1), (4, 0.5, 4)])
def test_the_weights_of_several_files_are_brought_to_one_scale(scale, level, ratio):
    first = extensions(("SCI", MAP * RMS), ("WHT", RMS**-2), name="a.fits")
    second = extensions(("SCI", level * NOISE[3] * RMS), ("WHT", scale * RMS**-2))
    depth = read(first, second).depth
    np.testing.assert_allclose(plane(depth, 1) / plane(depth, 0), ratio, rtol=0.1)


def test_a_mask_has_a_polarity():
    np.testing.assert_array_equal(gaps(read(MAP, mask=~BAD)), BAD)
    np.testing.assert_array_equal(gaps(read(MAP, mask=BAD, mask_marks="bad")), BAD)
    assert "wrong way round" in read(MAP, mask=BAD).reading.notes[0]
    for name, values in (
        ("DQ", 4 * BAD),
        ("MASK", 1 * BAD),
        ("MASK", 1 * ~BAD),
        ("VALID", 1 * ~BAD),
    ):
        np.testing.assert_array_equal(gaps(read(extensions(("SCI", MAP), (name, values)))), BAD)
    most = NOISE[2] > -0.4
    with pytest.raises(InputError, match="--mask-marks"):
        read(extensions(("SCI", MAP), ("MASK", 1 * most)))
    np.testing.assert_array_equal(gaps(read("map.fits", mask_marks="good")), ~most)
    np.testing.assert_array_equal(gaps(read("map.fits", mask="map.fits[MASK]")), ~most)
    np.testing.assert_array_equal(gaps(read("map.fits", mask=~BAD)), BAD)
    with pytest.raises(InputError, match="Did you mean 'bad'"):
        read(MAP, mask=BAD, mask_marks="bads")


def test_a_given_mask_joins_the_flags_and_a_detection_is_no_flag():
    flags = ("MASK", 1 * BAD + 32 * (MAP > -1), {"HIERARCH MP_DETECTED": 5})
    maps = read(extensions(("IMAGE", MAP), flags), mask=MAP < 1)
    np.testing.assert_array_equal(gaps(maps), BAD | (MAP >= 1))


def test_each_map_of_a_stack_may_have_its_own_mask():
    good = NOISE[:2] < 1
    names = [save(1 * plane, f"mask{n}.fits") for n, plane in enumerate(good)]
    for mask in (good, names, "mask*.fits"):
        np.testing.assert_array_equal(gaps(read(NOISE[2:], mask=mask), 1), ~good[1])
    np.testing.assert_array_equal(gaps(read(NOISE, mask=good[0]), 3), ~good[0])
    own = read(save(name="a.fits"), extensions(("SCI", NOISE[1]), ("DQ", 1 * BAD)))
    assert (gaps(own, 0).sum(), gaps(own, 1).sum()) == (0, BAD.sum())
    for mask in (good, good[0, :50]):
        with pytest.raises(InputError, match="has shape"):
            read(NOISE, mask=mask)


def test_a_mask_of_another_place_is_refused():
    with pytest.raises(InputError, match="sky coordinates"):
        read(save(), mask=save(1 * ~BAD, "mask.fits", CRPIX1=31.0))


def test_instrument_noise_as_a_number_a_map_of_errors_or_a_difference():
    for given in (0.5, "0.5", ["5e-1"], np.full(MAP.shape, 0.5), save(0 * MAP + 0.25, "var.fits")):
        noise = read(MAP, instrument_noise=given).instrument_noise
        assert (noise.kind, plane(noise.planes)) == ("rms", pytest.approx(0 * MAP + 0.5))
    noise = read(MAP, instrument_noise=NOISE[1]).instrument_noise
    assert (noise.kind, plane(noise.planes)) == ("sample", pytest.approx(NOISE[1]))
    for given, cause in (
        ("-1", "positive"),
        ("nan", "positive"),
        (save(RMS, "wht.fits"), "arbitrary"),
    ):
        with pytest.raises(InputError, match=cause):
            read(MAP, instrument_noise=given)
