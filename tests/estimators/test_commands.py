"""`certify`, `train`, `register` and `simulate --inject`, end to end."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.io import fits

from pyverify import load_estimator
from tests.estimators.planted import small

CELL = ("--noise", "noise.toml", "--template", "extended")
INJECT = ("--inject", "0:6sigma:7", "--template", "extended")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    Path("noise.toml").write_text('base = "red-white"\nshape = [16, 16]\n')
    assert command("train", "matched", *CELL, "-o", "mf.safetensors").status == 0
    Path("mine.py").write_text(
        "import pyverify\nmatched = pyverify.load_estimator('mf.safetensors')\n"
        "def shrunk(maps):\n    print('hello')\n    return 0.7 * matched(maps)\n"
    )


def read_injected(name):
    if name.endswith(".fits"):
        table = fits.getdata(name, "INJECTED")
        return fits.getdata(name), table["map"], table["amplitude"]
    if name.endswith(".h5"):
        with h5py.File(name) as file:
            return file["maps"][:], file["map"][:], file["amplitude"][:]
    return np.load(name), *np.loadtxt("x.labels.csv", delimiter=",", skiprows=1).T


def write_table(*columns):
    header = "map,amplitude,estimate"
    np.savetxt("table.csv", np.transpose(columns), "%.7g", ",", header=header, comments="")


def predict(name):
    maps, numbers, amplitudes = read_injected(name)
    return numbers, amplitudes, load_estimator("mf.safetensors")(maps)


def test_a_python_file_is_certified_and_drawn(command):
    outcome = command("certify", "mine.py:shrunk", *CELL, "-n", 200, "--json", "--report", "r.html")
    assert (outcome.json["verdict"], outcome.json["band"]) == ("shrinkage", None)
    assert outcome.json["advantage"]["value"] == pytest.approx(1)
    assert Path("r.html").read_text().count("<figure>") == 3


@pytest.mark.parametrize("name", ["x.fits", "x.h5", "x.npy"])
def test_a_table_made_on_injected_maps(command, name):
    outcome = command("simulate", "noise.toml", "-n", 1500, "-o", name, *INJECT, "--seed", 4)
    assert outcome.err.startswith(f"note: {name} will take 21.5 MB")
    write_table(*predict(name))
    result = command("certify", "table.csv", *CELL, "--seed", 4, "--json").json
    assert result["verdict"] == "no-advantage"
    assert result["advantage"]["value"] == pytest.approx(1, abs=1e-4)
    assert result["band"] == pytest.approx([0, 6 * result["sigma_mf"]])
    assert "assuming" in result["sentence"]
    assert "another --seed" in command("certify", "table.csv", *CELL).err


def test_a_table_on_a_users_maps_may_number_the_planes(command):
    np.save("own.npy", small("red-white", 16).draw(300))
    own = ("--beam", "5px", "--periodic")
    assert command("simulate", "own.npy", "-n", 300, "-o", "x.fits", *INJECT, *own).status == 0
    write_table(np.arange(1, 2101), *predict("x.fits")[1:])
    result = command("certify", "table.csv", "--noise", "own.npy", *CELL[2:], *own, "--json").json
    assert (result["count"], result["verdict"]) == (300, "undecided")
    assert result["advantage"]["error"] < 0.03
    assert (
        "has sources in it" in command("certify", "table.csv", "--noise", "x.fits", *CELL[2:]).err
    )


def test_a_leak_exits_with_1_and_a_broken_table_with_2(command):
    command("simulate", "noise.toml", "-n", 50, "-o", "x.fits", *INJECT)
    numbers, amplitudes, estimates = predict("x.fits")
    write_table(numbers, amplitudes, amplitudes)
    outcome = command("certify", "table.csv", *CELL)
    assert (outcome.status, "impossible: " in outcome.out) == (1, True)
    for rows, message in (
        (np.r_[:8, 9:350], "no row for map 1"),
        (np.r_[:350, 14], "several rows for map 2"),
    ):
        write_table(numbers[rows], amplitudes[rows], estimates[rows])
        outcome = command("certify", "table.csv", *CELL)
        assert (outcome.status, message in outcome.err) == (2, True)


def test_a_registration_fixes_the_terms(command):
    terms = ("-n", 100, "--seed", 3, "--amplitudes", "0:3sigma:7")
    plan = command("register", *CELL, "-o", "plan.json", *terms, "--json").json
    follow = ("certify", "mine.py:shrunk", "--registration", "plan.json", "--noise")
    result = command(*follow, "noise.toml", "--json").json
    assert (result["count"], result["seed"], result["registration"]) == (100, 3, plan["digest"])
    assert len(result["curves"]["amplitude"]) == 7
    assert "fixes --seed" in command(*follow, "noise.toml", "--seed", 4).err
    assert "not the one that was registered" in command(*follow, "white").err
    assert "template and beam" in command(*follow, "noise.toml", "--template", "compact").err
    assert "never replaces" in command("register", *CELL, "-o", "plan.json").err

    command("simulate", "noise.toml", "-n", 100, "-o", "x.fits", *INJECT, "--seed", 3)
    write_table(*predict("x.fits"))
    assert "the table has others" in command("certify", "table.csv", *follow[2:], "noise.toml").err
    Path("plan.json").write_text(json.dumps(plan | {"rule": {"bias": 9, "slope": 9, "errors": 0}}))
    assert "was changed" in command(*follow, "noise.toml").err


def test_sigterm_inside_an_estimator_ends_the_command_and_is_not_its_failure(command):
    Path("stop.py").write_text(
        "import signal\ndef f(maps):\n    signal.raise_signal(signal.SIGTERM)\n"
    )
    assert command("certify", "stop.py:f", *CELL, "-n", 20).status == 143


def test_train_reports_the_design_ratio(command):
    outcome = command("train", "resnet", *CELL, "-o", "net", "--steps", 2, "--prior", "0:12sigma")
    assert "design ratio σ_MF/std(A) 0.289" in " ".join(outcome.out.split())


def test_no_input_or_users_file_is_overwritten(command):
    np.save("own.npy", small("white", 16).draw(40))
    Path("x.labels.csv").write_text("map,amplitude,estimate\n")
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    for arguments in (
        ("train", "matched", *CELL, "-o", "own.npy"),
        ("simulate", "own.npy", "-n", 20, "-o", "own.npy", *INJECT, "--beam", "5px"),
        ("simulate", "noise.toml", "-n", 20, "-o", "x.npy", *INJECT),
    ):
        assert command(*arguments).status == 2
    assert before == {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("mine.py", *CELL), "mine.py:NAME"),
        (("mine.py:shrink", *CELL), "Did you mean 'shrunk'"),
        (("gone.py:f", *CELL), "no such file"),
        (("noise.toml", *CELL), "not an estimator saved by pyverify"),
        (("mine.py:shrunk", *CELL[:2]), "give --template"),
    ],
)
def test_bad_input_exits_with_2(command, arguments, message):
    outcome = command("certify", *arguments)
    assert (outcome.status, message in outcome.err) == (2, True)
