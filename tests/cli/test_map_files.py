"""A map as people save it gives the clean file's result."""

import h5py
import numpy as np
import pytest
from astropy.io import fits

import pyverify
from pyverify.core.templates import COMPACT
from pyverify.io.arrays import read_array
from pyverify.io.maps import MapFile

MAP = np.round(np.random.default_rng(0).standard_t(5, (190, 211)) * 500).astype(np.float32)
SKY = {"CDELT1": -6 / 3600, "CDELT2": 6 / 3600, "BMAJ": 18 / 3600}


def result(path, **options):
    cell = pyverify.ceiling(path, "compact", rungs=["pointwise"], effort="quick", **options)
    return cell.sigma_mf, cell.lower.value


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
    return result(MAP, beam="3px")


@pytest.mark.parametrize("name", WRITERS)
def test_a_saved_map_gives_the_clean_result(name, clean, tmp_path):
    WRITERS[name](tmp_path / name)
    assert result(tmp_path / name) == pytest.approx(clean, rel=1e-4)


def test_gaps_mean_the_same_however_they_are_marked():
    gap = np.add(*np.indices(MAP.shape)) < 50
    expected = result(np.where(gap, np.nan, MAP), beam="3px")
    assert result(np.where(gap, 0, MAP), beam="3px") == pytest.approx(expected, rel=0.01)
    assert result(np.ma.array(MAP, mask=gap), beam="3px") == expected
    assert result(MAP, mask=~gap, beam="3px") == expected


def test_two_unnamed_images_are_ambiguous(command, tmp_path):
    np.savez(tmp_path / "two.npz", north=MAP, south=MAP)
    assert "several arrays" in command("ceiling", tmp_path / "two.npz", "--beam", "3px").err
    assert result(f"{tmp_path}/two.npz[south]", beam="3px") == result(MAP, beam="3px")


@pytest.mark.parametrize(("east", "rises"), [(-1, False), (1, True)])
def test_a_position_angle_runs_from_north_through_east(east, rises):
    header = SKY | {"CDELT1": east / 600, "BMAJ": 60 / 3600, "BMIN": 18 / 3600, "BPA": 45}
    image = pyverify.model("white", beam=MapFile("", None, header).beam(6)).source(COMPACT).image
    assert (image[67, 67] > image[67, 61]) == rises


def test_oblong_pixels_are_refused():
    with pytest.raises(pyverify.InputError, match="square pixels"):
        _ = MapFile("m", None, SKY | {"CDELT1": 1 / 3600}).pixel


@pytest.mark.parametrize("name", ["gzipped.fits.gz", "tiled.fits.fz", "scaled.fits", "packed.npz"])
def test_a_packed_array_past_the_limit_is_refused(name, tmp_path):
    WRITERS.get(name, lambda path: np.savez_compressed(path, MAP))(tmp_path / name)
    assert read_array(tmp_path / name, limit=MAP.size).data.shape == MAP.shape
    with pytest.raises(pyverify.InputError, match="past the limit"):
        read_array(tmp_path / name, limit=MAP.size - 1)
