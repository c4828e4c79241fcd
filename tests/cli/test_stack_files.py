"""A stack gives one result, as a cube, in an archive or spread over many files."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.io import fits

from pyverify.campaign.plan import load_plan
from pyverify.data.reading import read_dataset

MAPS = np.random.default_rng(0).standard_t(5, (40, 24, 27))


def values(*names):
    maps = read_dataset(names, {})
    return [maps.read(index)[0] for index in range(len(maps))]


def write_singles(**header):
    Path("maps").mkdir()
    for number, field in enumerate(MAPS):
        fits.writeto(f"maps/night{number}.fits", field[None], fits.Header(header))
    return [f"maps/night{number}.fits" for number in range(len(MAPS))]


def cube():
    fits.writeto("cube.fits", MAPS[None])
    return ["cube.fits"]


def chunked():
    with h5py.File("stack.h5", "w") as file:
        file.create_dataset("maps", data=MAPS, compression="gzip")
        file["labels"] = np.arange(len(MAPS))
    return ["stack.h5"]


def archive():
    np.savez_compressed("stack.npz", noise=MAPS, labels=np.arange(len(MAPS)))
    return ["stack.npz"]


def batches():
    for number, part in enumerate(np.split(MAPS, [16, 39])):
        np.savez(f"part{number}.npz", north=part, south=0 * part)
    return ["part*.npz[north]"]


SAVED = {
    "cube": cube,
    "chunked HDF5": chunked,
    "npz": archive,
    "listed files": write_singles,
    "folder": lambda: write_singles() and ["maps"],
    "pattern": lambda: write_singles() and ["maps/night*.fits"],
    "uneven batches": batches,
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_maps(form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(values(*SAVED[form]()), MAPS)


@pytest.mark.parametrize("name", ["cube.fits", "cube.npy"])
def test_a_large_file_is_read_the_same_while_its_pages_are_released(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pyverify.data.maps._RELEASED_OVER", 0)
    np.save("cube.npy", MAPS)
    cube()
    np.testing.assert_array_equal(values(name), MAPS)
    edited = np.load("cube.npy", mmap_mode="c")
    edited[3] = 7
    np.testing.assert_array_equal(
        values(edited), np.where(np.arange(40)[:, None, None] == 3, 7, MAPS)
    )


@pytest.mark.parametrize(
    ("name", "data", "header", "cause"),
    [
        ("night7", MAPS[7], {"BUNIT": "Jy", "PERIODIC": True}, "PERIODIC"),
        ("night7", MAPS[7], {"BUNIT": "mJy"}, "BUNIT = mJy"),
        ("night7", MAPS[7], {"BUNIT": "Jy", "CDELT1": -0.1, "CDELT2": 0.1}, "different sizes"),
        ("night7_weight", MAPS[7], {"BUNIT": "Jy"}, "several kinds"),
    ],
)
def test_a_file_that_does_not_belong_is_named(
    name, data, header, cause, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_singles(BUNIT="Jy")
    fits.writeto(f"maps/{name}.fits", data, fits.Header(header), overwrite=True)
    outcome = command("ceiling", "maps", "--beam", "2px")
    assert outcome.status == 2
    assert cause in outcome.err


@pytest.mark.parametrize(("minor", "angle", "status"), [(1, 90, 2), (1, 180, 0), (2, 90, 0)])
def test_the_beams_of_a_stack_must_point_one_way(minor, angle, status, command, tmp_path):
    header = {"CDELT1": -0.001, "CDELT2": 0.001, "BMAJ": 0.002, "BMIN": minor / 1000}
    for index, field in enumerate(MAPS):
        cards = fits.Header({**header, "BPA": angle * (index == 7)})
        fits.writeto(tmp_path / f"night{index}.fits", field, cards)
    options = ("--template", "compact", "--rung", "pointwise", "--effort", "quick")
    outcome = command("ceiling", tmp_path, *options)
    assert (outcome.status, "different angles" in outcome.err) == (status, bool(status))


def test_the_other_commands_take_many_files(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_singles()
    scene = ("--template", "compact", "--beam", "2px")
    inject = ("simulate", "maps/*.fits", "-n", 16, "--inject", "0:3:4", *scene, "-o")
    assert "one of the inputs" in command(*inject, "maps/night3.fits").err
    assert command(*inject, "injected.h5").status == 0
    assert "has sources in it" in command("ceiling", "injected.h5", "--beam", "2px").err
    command("train", "matched", "--noise", "maps", *scene, "-o", "m.safetensors")
    assert (
        command("certify", "m.safetensors", "--noise", "maps", *scene, "--json").json["count"] == 20
    )
    assert "names no" in command("ceiling", "maps/day*.fits").err


def test_a_campaign_notices_a_change_in_any_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_singles()
    Path("c.toml").write_text('[[cell]]\nnoise = "maps"\nbeam = "2px"')
    before = load_plan("c.toml").cells[0].inputs
    fits.writeto("maps/night30.fits", 2 * MAPS[30], overwrite=True)
    assert load_plan("c.toml").cells[0].inputs != before
