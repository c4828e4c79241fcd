"""`pyverify observe`, from files to verdicts."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from scipy import sparse

from pyverify.observability.observation import Observation
from tests.observability.instruments import fried, waffle

TYPES = ["measured", "no-signal", "confounded", "measured", "confounded"]


@pytest.fixture(autouse=True)
def operator(tmp_path, monkeypatch):
    """A 12 × 5 operator, saved as `a.npy` in the working folder."""
    monkeypatch.chdir(tmp_path)
    matrix = np.random.default_rng(0).integers(-9, 10, (12, 5)) / 4
    matrix[:, 1], matrix[:, 4] = 0, matrix[:, 2]
    np.save("a.npy", matrix)
    return matrix


@pytest.fixture
def observe(command):
    return lambda *arguments: command("observe", *arguments, "--json").json


def field(result, name):
    return [coefficient[name] for coefficient in result["coefficients"]]


def in_later_hdu(name, matrix):
    cube = matrix.T.reshape(5, 3, 4).astype(np.float32)
    image = fits.CompImageHDU(cube, name="RESP", compression_type="GZIP_1", quantize_level=0)
    fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(cube * 0, name="ERR"), image]).writeto(name)


@pytest.mark.parametrize(
    ("name", "save", "options"),
    [
        ("b.fits.gz", lambda name, a: fits.writeto(name, a), []),
        ("b.fits", lambda name, a: fits.writeto(name, a.T.reshape(1, 5, 3, 4)), []),
        ("b.fits.fz", in_later_hdu, []),
        ("b.npy", lambda name, a: np.save(name, a.T), ["--transpose"]),
        ("b.npy", lambda name, a: np.save(name, a.reshape(3, 4, 5)), ["--transpose"]),
        ("b.npz", lambda name, a: np.savez(name, poke=a), []),
        ("b.npz", lambda name, a: sparse.save_npz(name, sparse.csc_matrix(a)), []),
        ("b.npz", lambda name, a: sparse.save_npz(name, sparse.csr_array(a.T)), ["--transpose"]),
        ("b.csv", lambda name, a: np.savetxt(name, a, delimiter=";", header="poke"), []),
    ],
)
def test_every_format_gives_the_same_verdicts(observe, operator, name, save, options):
    save(name, operator)
    result = observe(name, "--noise", 0.1, *options)
    assert field(result, "type") == TYPES
    assert field(result, "index") == [0, 1, 2, 3, 4]
    assert field(result, "response") == pytest.approx(np.linalg.norm(operator, axis=0) / 0.1)
    assert result["unseen_combinations"] == 1
    assert Observation.model_validate(result).measurements == 12


def test_the_table_says_what_was_understood_and_what_is_not_measured(command, operator):
    out = command("observe", "a.npy", "--noise", 0.1, "--step", 2).out
    assert "12 measurements (12 in use) × 5 coefficients" in out
    assert "step 2," in out
    assert [line.split()[-2:] for line in out.splitlines() if "mimicked" in line] == [["2,", "4"]]
    assert f"{0.1 / np.linalg.norm(operator, axis=0).max():.3g}" in out
    assert out.splitlines()[1].startswith("2 of the 5 coefficients in use are measured.")
    assert "+0.71 x[2] -0.71 x[4]" in out


def test_noise_and_steps_from_files(observe, operator):
    noise, step = np.linspace(0.1, 1, 12), np.array([1e-3, 1, 2, 3, 2])
    np.savetxt("noise.csv", noise, header="sigma", comments="")
    np.save("step.npy", step)
    result = observe("a.npy", "--noise", "noise.csv", "--step", "step.npy", "--threshold", 3)
    norms = np.linalg.norm(operator / noise[:, None], axis=0)
    assert field(result, "response") == pytest.approx(norms * step)
    assert field(result, "smallest_step")[:2] == [pytest.approx(3 / norms[0]), None]
    assert field(result, "cause")[:2] == ["under the threshold", "no response"]


def test_masks_of_actuators_and_of_unlit_sensors(observe, operator):
    operator[:, 4] = operator[0] = np.nan
    np.save("a.npy", operator)
    np.save("actuators.npy", np.arange(5) < 4)
    np.save("sensors.npy", (np.arange(12) > 0).reshape(3, 4))
    masks = "--mask", "actuators.npy", "--sensor-mask", "sensors.npy"
    result = observe("a.npy", "--noise", 0.1, *masks)
    assert field(result, "cause") == [None, "no response", None, None, "masked"]
    assert result["sensors_in_use"] == 11
    np.save("a.npy", operator[:, :4])
    assert observe("a.npy", "--noise", 0.1, "--mask", "sensors.npy")["sensors_in_use"] == 11


@pytest.mark.parametrize("error", [0, 0.01])
def test_piston_and_waffle_as_modes_have_no_signal(observe, error):
    noise = error * np.random.default_rng(1).standard_normal((98, 64))
    np.save("fried.npy", fried(8).toarray() + noise)
    np.save("modes.npy", np.reshape([np.ones(64), np.arange(64) % 8, waffle(8)], (3, 8, 8)))
    options = ["--calibration-noise", error] if error else []
    result = observe("fried.npy", "--noise", 1e-3, "--modes", "modes.npy", *options)
    assert field(result, "type") == ["no-signal", "measured", "no-signal"]


def test_a_matrix_of_pure_noise(observe):
    np.save("b.npy", 0.01 * np.random.default_rng(2).standard_normal((242, 144)))
    result = observe("b.npy", "--noise", 1e-4, "--calibration-noise", 0.01)
    assert set(field(result, "cause")) == {"within calibration noise"}


def test_a_stack_of_intensities_gives_each_coefficient_its_worst_frame(observe):
    np.save("b.npy", 0.1 * np.eye(3))
    np.save("frames.npy", [[900, 900, np.nan], [900, 0, np.nan]])
    result = observe("b.npy", "--noise", 1, "--intensity", "frames.npy")
    assert field(result, "type") == ["measured", "no-signal", "no-signal"]
    assert field(result, "frames_measured") == [2, 1, 0]
    assert field(result, "response") == pytest.approx([(0.04 * 897 + 1e-4) ** 0.5, 0.01, 0])


def test_the_report_has_pictures_and_keeps_a_name_as_text(command, tmp_path):
    np.save("<b>.npy", fried(6).toarray())
    assert command("observe", "<b>.npy", "--noise", 0.01, "--report", "r.html").status == 0
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert page.count("<img") == 6
    assert "&lt;b&gt;.npy" in page
    assert "piston" in page


@pytest.mark.parametrize("options", [[], ["--intensity", "frame.npy"]])
def test_the_certificate_is_accepted(command, operator, options):
    from pyverify.proofs.certificate import check_certificate

    np.save("frame.npy", np.r_[np.nan, (operator[1:] @ np.arange(5)) ** 2])
    outcome = command("observe", "a.npy", "--noise", 0.1, "--certificate", "proof", *options)
    assert outcome.status == 0, outcome.err
    check = check_certificate(Path("proof"))
    assert (check.accepted, check.blind, check.responds) == (True, (1,), (0, 2, 3, 4))
    assert check.unseen == 1


@pytest.mark.parametrize(
    ("bad", "arguments", "cause"),
    [
        (0, "absent.npy --noise 1", "no such file"),
        (0, "a.npy --noise 0", "noise must be positive"),
        (0, "a.npy --noise 5nm", "neither a plain number nor a file"),
        (np.ones((6, 12)), "a.npy --noise bad.npy", "stack of 6"),
        (np.ones((2, 2, 5, 3, 4)), "bad.npy --noise 1", "a stack of such cubes"),
        (np.ones((12, 4)), "a.npy bad.npy --noise 1", "must have one shape"),
        (np.arange(12) - 6, "a.npy --noise 0.1 --intensity bad.npy", "Signed values"),
        (np.ones(12), "a.npy --noise 1 --intensity bad.npy -o r.fits", "only a linear"),
        (-np.eye(5), "a.npy --noise 1 --prior bad.npy -o r.fits", "must be a covariance"),
        (0, "a.npy --noise 1 --prior 1", "give -o"),
        (0, "a.npy --noise 1 -o r.npy", "must end in .fits"),
        (np.ones(7), "bad.npy --noise 1", "must be a matrix"),
        ([[1, np.nan]], "bad.npy --noise 1", "NaN"),
        (np.ones(11), "a.npy --noise 1 --intensity bad.npy", "a frame has 12 values"),
        (np.ones((12, 2)), "a.npy --noise 1 --intensity bad.npy", "along the first axis"),
        (np.ones((0, 12)), "a.npy --noise 1 --intensity bad.npy", "a frame has 12 values"),
        (np.ones(7), "a.npy --noise 1 --mask bad.npy", "5 coefficients and 12 sensors"),
        (np.ones((2, 5)), "a.npy --noise 1 --modes bad.npy", "has 5 coefficients"),
        (np.ones((4, 3)), "cube.npy --noise bad.npy", "images have shape (3, 4)"),
        (0, "a.npy --noise 1 --report absent/r.html", "no folder"),
        (0, "a.npy --noise 1 --report a.npy", "must end in .html"),
    ],
)
def test_bad_input_names_its_cause(command, operator, bad, arguments, cause):
    np.save("bad.npy", bad)
    np.save("cube.npy", operator.T.reshape(5, 3, 4))
    outcome = command("observe", *arguments.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err


def test_an_operator_past_the_limit_is_refused_unread(command):
    np.lib.format.open_memmap("huge.npy", "w+", np.int8, (60_000, 10_000))
    outcome = command("observe", "huge.npy", "--noise", 1)
    assert outcome.status == 2
    assert "The limit is" in outcome.err


def test_the_dead_actuators_of_kalao(observe, real_data):
    arguments = real_data / "KalAO_respM.fits", "--noise", 1e-4
    types = np.array(field(observe(*arguments), "type"))
    dead = [0, 1, 2, 3, 9, 10, 11, 12, 13, 23, 24, 36, 108, 120, 132, 133, 143]
    assert list(np.flatnonzero(types == "no-signal")) == dead
    causes = field(observe(*arguments, "--mask", real_data / "KalAO_DMmaskCTRL.fits"), "cause")
    assert (causes.count("masked"), causes.count("no response")) == (6, 11)
