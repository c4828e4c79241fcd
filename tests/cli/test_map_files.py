"""A map as people save it gives the clean file's result."""

import mmap

import h5py
import numpy as np
import pytest
from astropy.io import fits

import pyverify
from pyverify.data import arrays
from pyverify.data.arrays import read_array
from pyverify.data.preparation.pixels import blank_padding
from pyverify.data.reading import read_dataset

MAP = np.round(np.random.default_rng(0).standard_t(5, (190, 211)) * 500).astype(np.float32)
SKY = {"CDELT1": -6 / 3600, "CDELT2": 6 / 3600, "BMAJ": 18 / 3600}


@pytest.fixture
def result(ceiling_of):
    def numbers(*noise, **options):
        cell = ceiling_of(*noise, template="compact", **options)
        return cell.sigma_mf, cell.lower.value

    return numbers


def later_hdu(path):
    planes = [
        fits.ImageHDU(x, fits.Header(SKY), name=n)
        for n, x in (("error", MAP * 0 + 1), ("image", MAP), ("coverage", MAP * 0 + 9))
    ]
    fits.HDUList([fits.PrimaryHDU(), *planes]).writeto(path)


def scaled_integers(path):
    hdu = fits.PrimaryHDU(MAP.copy(), fits.Header(SKY))
    hdu.scale("int32", bscale=0.5, bzero=100)
    hdu.writeto(path)


def cd_matrix(path):
    cos, sin = np.cos(0.5) / 600, np.sin(0.5) / 600
    fits.writeto(
        path,
        MAP,
        fits.Header({"CD1_1": -cos, "CD1_2": sin, "CD2_1": sin, "CD2_2": cos, "BMAJ": 18 / 3600}),
    )


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["sky/signal"], file["sky/weight"] = MAP, np.ones(MAP.shape)
        file.attrs.update({key.lower(): value for key, value in SKY.items()})


WRITERS = {
    "gzipped.fits.gz": lambda path: fits.writeto(path, MAP, fits.Header(SKY)),
    "tiled.fits.fz": lambda path: fits.CompImageHDU(MAP.astype(np.int32), fits.Header(SKY)).writeto(
        path
    ),
    "stokes.FITS": lambda path: fits.writeto(path, MAP[None, None], fits.Header(SKY)),
    "later.fits": later_hdu,
    "scaled.fits": scaled_integers,
    "rotated.fits": cd_matrix,
    "nested.h5": hdf5,
}


@pytest.fixture(scope="module")
def clean():
    cell = pyverify.ceiling(MAP, "compact", beam="3px", rungs=["pointwise"], effort="quick")
    return cell.sigma_mf, cell.lower.value


@pytest.mark.parametrize("name", WRITERS)
def test_a_saved_map_is_read_as_the_clean_one(name, tmp_path):
    WRITERS[name](tmp_path / name)
    maps = read_dataset(tmp_path / name, {})
    np.testing.assert_array_equal(maps.read(0)[0], MAP)
    assert (maps.pixel, maps.bands[0].beam.fwhm) == pytest.approx((6, 3))


@pytest.mark.parametrize("dithered", [-1, 1, 2])
def test_lossy_tile_compression_changes_little(dithered, ceiling_of):
    field = np.random.default_rng(0).normal(size=(300, 300)).astype(np.float32)
    fits.CompImageHDU(field, fits.Header(SKY), quantize_method=dithered, dither_seed=1).writeto(
        "m.fits"
    )
    saved, plain = ceiling_of("m.fits"), ceiling_of(field, beam="3px")
    for ours, theirs in zip(saved.cells, plain.cells, strict=True):
        assert ours.sigma_mf == pytest.approx(theirs.sigma_mf, rel=0.005)
        notes = [note for note in ours.notes if "rounded" not in note]
        assert (ours.verdict, notes) == ("nothing found", theirs.notes)


@pytest.mark.parametrize(("unit", "offset"), [(1e-21, 0), (1e12, 0), (1, 1e9), (1e-21, 1e-12)])
def test_units_and_an_offset_change_only_the_scale(unit, offset, clean, result):
    sigma, lower = result(MAP.astype(float) * unit + offset, beam="3px")
    assert (sigma / unit, lower) == pytest.approx(clean, rel=1e-3)


def test_gaps_mean_the_same_however_they_are_marked(result):
    gap = np.add(*np.indices(MAP.shape)) < 50 + 9 * np.sin(np.arange(MAP.shape[1]))
    gap[120, 50] = True
    field = MAP + np.random.default_rng(1).random(MAP.shape)
    expected = result(np.where(gap, np.nan, field), beam="3px")
    for marker in (0, -99999, np.inf):
        assert result(np.where(gap, marker, field), beam="3px") == expected
    assert result(field, mask=~gap, beam="3px") == expected
    options = {"beam": "3px", "rungs": ["pointwise"], "effort": "quick"}
    assert (
        pyverify.ceiling(np.ma.array(field, mask=gap), "compact", **options).sigma_mf == expected[0]
    )


def test_zero_padding_around_whole_numbers_gives_the_clean_result(result):
    gap = np.add(*np.indices(MAP.shape)) < 50
    expected = result(np.where(gap, np.nan, MAP), beam="3px")
    assert result(np.where(gap, 0, MAP), beam="3px") == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("scattered", [0, 0.1])
def test_true_zeros_are_kept_unless_they_are_too_many(scattered):
    rng = np.random.default_rng(0)
    gap = (np.add(*np.indices((400, 400))) < 240) | (rng.random((400, 400)) < scattered)
    field = np.where(gap, 0, np.round(rng.normal(0, 40, gap.shape)))
    zeros = (field[~gap] == 0).sum()
    blank_padding(field)
    assert np.isnan(field[gap]).all()
    assert np.isnan(field[~gap]).sum() / zeros == pytest.approx(float(scattered > 0), abs=0.02)


@pytest.mark.parametrize(
    ("rounded", "marker", "count"),
    [(False, -999, 1), (False, -1.6375e30, 1), (False, 0, 1), (True, 0, 2), (True, 32767, 64)],
)
def test_a_marker_far_from_the_data_is_a_gap(rounded, marker, count):
    field = np.random.default_rng(0).normal(1000, 4, (64, 64))
    field = field.round() if rounded else field
    field[0, :count] = marker
    blank_padding(field)
    assert np.argwhere(np.isnan(field)).tolist() == [[0, x] for x in range(count)]


def test_a_lone_glitch_is_noise_and_not_a_marker():
    field = np.random.default_rng(0).normal(size=(64, 64))
    field[9, 9] = 731.4
    for values in (field, field.round()):
        blank_padding(values)
        assert np.isfinite(values).all()


def test_zero_padding_is_told_from_the_zeros_of_integer_data():
    gap = np.add(*np.indices(MAP.shape)) < 50
    field = np.where(gap, 0, np.round(MAP / 100))
    blank_padding(field)
    assert np.isnan(field[gap]).all()
    assert np.isnan(field[~gap]).sum() < 20 < (field == 0).sum() / 100


@pytest.mark.parametrize("kind", [fits.PrimaryHDU, fits.CompImageHDU])
@pytest.mark.parametrize(("scale", "zero"), [(1, 0), (0.5, 100), (1, 32768)])
def test_blank_integers_are_gaps(kind, scale, zero, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = np.clip(MAP, -9000, 9000).astype(np.int16)
    stored[40:170:60, 30:200:70] = -32768
    kind(stored, fits.Header(SKY)).writeto("m.fits")
    with fits.open("m.fits", "update", disable_image_compression=True) as hdus:
        hdus[-1].header.update(BSCALE=scale, BZERO=zero, BLANK=-32768)
    values = np.where(stored == -32768, np.nan, stored * float(scale) + zero)
    np.testing.assert_array_equal(read_dataset("m.fits", {}).read(0)[0], values)


def test_an_elliptical_beam_in_the_header_is_that_beam(result):
    fits.writeto("m.fits", MAP, fits.Header(SKY | {"BMAJ": 54 / 3600, "BMIN": 36 / 3600, "BPA": 0}))
    y, x = np.indices((61, 61)) - 30
    image = np.exp(-0.5 * 2.355**2 * ((y / 9) ** 2 + (x / 6) ** 2))
    assert result("m.fits") == pytest.approx(result(MAP, beam=image), rel=1e-3)


def test_two_unnamed_images_are_ambiguous(command, tmp_path):
    np.savez(tmp_path / "two.npz", north=MAP, south=-MAP)
    assert "several arrays" in command("ceiling", tmp_path / "two.npz", "--beam", "3px").err
    np.testing.assert_array_equal(read_dataset(f"{tmp_path}/two.npz[south]", {}).read(0)[0], -MAP)


@pytest.mark.parametrize("name", ["gzipped.fits.gz", "tiled.fits.fz", "scaled.fits", "packed.npz"])
def test_a_large_packed_array_goes_to_disk_and_a_larger_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "MOST_IN_MEMORY", 1000)
    monkeypatch.setattr(arrays, "_SLAB", 5000)
    WRITERS.get(name, lambda path: np.savez_compressed(path, MAP))(tmp_path / name)
    data = read_array(tmp_path / name, limit=MAP.size).data
    np.testing.assert_array_equal(data, MAP)
    while isinstance(data, np.ndarray):
        data = data.base
    assert isinstance(data, mmap.mmap)
    monkeypatch.setattr(arrays, "MOST_IN_MEMORY", MAP.size)
    np.testing.assert_array_equal(read_array(tmp_path / name).data, MAP)
    with pytest.raises(pyverify.InputError, match="past the limit"):
        read_array(tmp_path / name, limit=MAP.size - 1)
