"""`pyverify ceiling`, `simulate` and `models`, end to end."""

import subprocess
import sys

import numpy as np
import pytest
from astropy.io import fits

import pyverify
from pyverify.data.arrays import read_array


def test_json_has_the_documented_keys(command, tmp_path):
    outcome = command("ceiling", "tilt", "--json")
    compact, extended = outcome.json["cells"]
    assert {"template", "sigma_mf", "lower", "upper", "rungs", "verdict", "notes"} <= compact.keys()
    assert extended["lower"] == extended["upper"]
    assert extended["lower"].keys() == {"value", "error", "method"}
    (tmp_path / "r.json").write_text(outcome.out)
    assert pyverify.load_ceilings(tmp_path / "r.json") == [pyverify.ceiling("tilt")]


def test_a_mixture_says_what_one_source_gains(command):
    text = command("ceiling", "tilt", "--template", "extended").out
    assert "= 9.33" in text
    assert "One bright source gains 3.3%" in text
    assert "observing time" in text


def test_methods_are_shown_only_on_request(command):
    arguments = "ceiling", "white", "--maps-only", "--effort", "quick", "--rung", "linear"
    assert "simplest estimator" not in command(*arguments).out
    assert "simplest estimator" in command(*arguments, "--verbose").out


def test_confusion_is_no_factor_in_observing_time(command):
    assert "does not fall with observing time" in command("ceiling", "confusion-beam").out


def test_nothing_found_is_not_nothing_there(command):
    assert "no unbiased estimator can beat it" in command("ceiling", "white").out
    text = command(
        "ceiling", "white", "--maps-only", "--effort", "quick", "--rung", "pointwise"
    ).out
    assert "no proof that there is none" in text
    assert "can beat it" not in text


def test_templates_and_beams_with_units(command):
    def sigma(*arguments):
        return command("ceiling", "red-white", "--json", *arguments).json["cells"][0]["sigma_mf"]

    assert sigma("--template", "beta:28arcsec") == pytest.approx(sigma("--template", "extended"))
    assert sigma("--beam", "0.3333333333 arcmin") == pytest.approx(sigma())
    assert sigma("--beam", "3px") < sigma()


@pytest.mark.parametrize(("size", "step"), [(41, 1), (40, 1), (161, 0.25), (160, 0.25)])
def test_an_image_of_the_beam_is_that_beam(size, step, tmp_path):
    radius = np.hypot(*(np.indices((size, size)) - (size - 1) / 2)) * step
    header = fits.Header({"CDELT1": -4 * step / 3600, "CDELT2": 4 * step / 3600})
    fits.writeto(tmp_path / "b.fits", 7 * np.exp(-0.5 * (radius * 2.355 / 5) ** 2), header)
    measured, plain = pyverify.model("white", beam=tmp_path / "b.fits"), pyverify.model("white")
    np.testing.assert_allclose(
        measured.beam.transfer(plain.grid), plain.beam.transfer(plain.grid), atol=1e-6
    )
    as_template = pyverify.ceiling("white", tmp_path / "b.fits")
    assert as_template.sigma_peak == pytest.approx(pyverify.ceiling("white", "compact").sigma_peak)


@pytest.mark.parametrize("ending", ["fits", "h5", "npy"])
def test_simulated_maps_read_back(ending, command, tmp_path):
    path = tmp_path / f"maps.{ending}"
    assert command("simulate", "red-white", "-n", 40, "-o", path, "--seed", 3).status == 0
    np.testing.assert_array_equal(
        read_array(path).data, pyverify.model("red-white").draw(40, seed=3)
    )
    told = ("--beam", "5px", "--periodic") if ending == "npy" else ()
    cell = command("ceiling", path, "--rung", "pointwise", "--json", *told).json["cells"][0]
    assert cell["sigma_mf"] == pytest.approx(12.586, abs=4 * cell["sigma_mf_error"])
    assert not any("edges" in note for note in cell["notes"])


def test_models_lists_them_all(command):
    text = command("models").out
    assert all(name in text for name in pyverify.models())
    assert len(command("models", "--json").json["models"]) == len(pyverify.models(bands=True))


def test_the_page_keeps_users_text_as_text(command, tmp_path):
    (tmp_path / "m.toml").write_text('base = "tilt-slope"\nname = "<script>[bold]x"')
    np.save(tmp_path / "_$a^$.npy", np.ones((3, 3)))
    outcome = command(
        "ceiling",
        tmp_path / "m.toml",
        "--template",
        tmp_path / "_$a^$.npy",
        "--report",
        tmp_path / "r.html",
    )
    page = (tmp_path / "r.html").read_text()
    assert "<script>[bold]x" in outcome.out
    assert "<script>" not in page
    assert page.count("data:image/png") == 6


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    np.save("blank.npy", np.full((64, 64), np.nan))
    np.save("level.npy", np.ones((20, 64, 64)))
    np.save("small.npy", rng.normal(size=(3, 40, 40)))
    np.save("line.npy", rng.normal(size=500))
    np.save("wide.npy", np.ones((200, 200)))
    np.save(
        "sieve.npy", np.where(rng.random((200, 200)) < 0.5, np.nan, rng.normal(size=(200, 200)))
    )
    np.save("uneven.npy", rng.normal(size=(200, 200))[np.ix_(*[np.arange(300) * 2 // 3] * 2)])
    (tmp_path / "broken.fits").write_text("not FITS")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("ceiling missing.fits", "no such file"),
        ("ceiling tlit", "Did you mean 'tilt'?"),
        ("ceiling blank.npy --beam 3px", "no valid area"),
        ("ceiling level.npy --beam 3px", "no valid area"),
        ("ceiling small.npy --beam 3px", "too little data"),
        ("ceiling sieve.npy --beam 3px", "scattered holes"),
        ("ceiling uneven.npy --beam 3px", "original grid"),
        ("ceiling line.npy --beam 3px", "has shape"),
        ("ceiling broken.fits", "cannot read"),
        ("ceiling small.npy", "--beam"),
        ("ceiling small.npy --beam 18arcsec", "pixel size is unknown"),
        ("ceiling small.npy --beam 3px --mask wide.npy", "wide.npy has shape"),
        ("ceiling small.npy --beam 3px --mask-above 2", "4 or more"),
        ("ceiling white --mask-above 5", "not with a model"),
        ("ceiling white --beam 18", "with a unit"),
        ("ceiling white --beam 18kg", "not an angle"),
        ("ceiling white --template wide.npy", "larger than the map"),
        ("ceiling white --template gaussian:500px", "larger than the map"),
        ("ceiling white --template extnded", "Did you mean 'extended'?"),
        ("ceiling white --maps-only --rung cnv", "Did you mean 'conv'?"),
        ("ceiling white --maps-only --device nonsense", "not available"),
        ("ceiling white --report small.npy", "must end in .html"),
        ("ceiling white --report nowhere/r.html", "no folder"),
        ("simulate white -n 2 -o maps.txt", "must end in"),
        ("simulate white -n 99999999999 -o maps.npy", "GB"),
        ("simulate small.npy -n 2 -o maps.npy", "model"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause, command, files):
    outcome = command(*arguments.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        (["--help"], "numpy"),
        (["ceiling", "tilt"], "torch"),
        (["ceiling", "confusion-beam"], "torch"),
    ],
)
def test_light_commands_stay_light(arguments, absent):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "pyverify", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    modules = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "typer" in modules
    assert absent not in modules
