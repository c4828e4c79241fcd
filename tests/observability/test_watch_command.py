"""`pyverify watch`, on good telemetry and on bad."""

import copy

import numpy as np
import pytest
from astropy.io import fits

import pyverify
from tests.observability.loops import LinearLoop, regularised

ARRAYS = "--operator", "operator.npy", "--slopes", "slopes.npy", "--commands", "commands.npy"


@pytest.fixture(scope="module")
def recorded():
    loop = LinearLoop(side=8, dither=0.07)
    telemetry = loop.run(600)
    loop.gains[27] = 0
    return loop, vars(telemetry + loop.run(900)) | {"operator": loop.operator}


@pytest.fixture
def arrays(recorded, tmp_path, monkeypatch):
    """Actuator 27 dies at frame 600. The arrays are also saved in the working folder."""
    monkeypatch.chdir(tmp_path)
    arrays = {name: copy.copy(array) for name, array in recorded[1].items() if name != "residual"}
    for name, array in arrays.items():
        np.save(name, array)
    return arrays


def check_right(result, delay=2):
    faults = [(c.index, c.state) for c in result.coefficients if c.since is not None]
    assert (result.delay, faults, result.sensors) == (delay, [(27, "dead")], ())
    assert abs(result.coefficients[27].since - 600) < 70


def check_unknown(result, cause):
    assert {c.state for c in result.coefficients} == {"unknown"}
    assert cause in result.problem


def test_the_answer_the_page_and_the_reconstructor(command, arrays, tmp_path):
    more = "--dither", "dither.npy", "--flux", "flux.npy"
    result = command("watch", *ARRAYS, *more, "--json").json
    dead = result["coefficients"][27]
    assert (result["delay"], dead["state"], dead["index"]) == (2, "dead", 27)
    assert abs(dead["gain"]["value"]) < 4 * dead["gain"]["error"] < 0.2
    outcome = command("watch", *ARRAYS, *more, "-o", "r.fits", "--report", "r.html")
    assert "1 dead, 63 healthy" in outcome.out
    assert (tmp_path / "r.html").read_text(encoding="utf-8").count("<img") == 3
    matrix, errors = fits.getdata("r.fits"), fits.getdata("r.fits", "ERROR")
    assert list(np.flatnonzero(fits.getdata("r.fits", "ACTUATOR_MASK") == 0)) == [27]
    scatter = 0.1 * np.linalg.norm(matrix, axis=1)
    np.testing.assert_allclose(errors[np.isfinite(errors)], scatter[np.isfinite(errors)], rtol=0.1)
    assert command("watch", "r.fits", "-o", "r.fits").status == 2


def test_the_exported_reconstructor_closes_the_loop_as_well_as_an_informed_one(arrays, recorded):
    pyverify.watch(**arrays, reconstructor="r.fits")
    left = []
    for matrix in fits.getdata("r.fits"), regularised(arrays["operator"] * recorded[0].gains):
        loop = LinearLoop(1, side=8, dither=0)
        loop.gains[27], loop.reconstructor = 0, matrix
        left.append(loop.run(1000).residual[300:].mean() ** 0.5)
    assert left[0] < 1.05 * left[1]


@pytest.mark.parametrize("dithered", [True, False])
def test_sign_units_offsets_and_unused_actuators_do_not_matter(arrays, dithered):
    arrays["commands"] = -1e-7 * arrays["commands"] + 3e-6
    arrays["dither"] = -1e-7 * arrays["dither"] if dithered else None
    arrays["operator"], arrays["slopes"] = 1e7 * arrays["operator"], arrays["slopes"] + 5
    arrays["commands"][:, 0] = np.nan
    result = pyverify.watch(**arrays, mask=np.arange(64) > 0)
    check_right(result)
    assert (result.sign, result.coefficients[0].state) == (1, "unknown")


@pytest.mark.parametrize("dithered", [True, False])
@pytest.mark.parametrize("damage", ["blank", "repeated", "cut", "holes", "glitches"])
def test_damaged_frames(arrays, damage, dithered):
    rng = np.random.default_rng(0)
    bad = np.flatnonzero(rng.random(1500) < 0.02)
    if damage == "blank":
        arrays["slopes"][bad] = arrays["commands"][bad] = np.nan
    elif damage == "repeated":
        arrays["slopes"][bad] = arrays["slopes"][bad - 1]
    elif damage == "cut":
        arrays |= {k: np.delete(v, bad, axis=0) for k, v in arrays.items() if k != "operator"}
    elif damage == "holes":
        arrays["slopes"][rng.random((1500, 98)) < 0.005] = np.nan
    else:
        arrays["slopes"][bad[::3], 40], arrays["commands"][bad[1::6], 20] = 1e12, -1e20
    result = pyverify.watch(**arrays | ({} if dithered else {"dither": None}))
    if result.problem is None or dithered:
        check_right(result)
    else:
        check_unknown(result, "")


@pytest.mark.parametrize("dither", [0.07, 0])
@pytest.mark.parametrize("delay", [1, 2])
def test_a_mirror_that_is_not_driven_is_an_open_loop(dither, delay):
    loop = LinearLoop(side=8, dither=dither, delay=delay)
    closed = loop.run(700)
    loop.gains[:] = 0
    opened = loop.run(1600)
    for run in opened, closed + opened:
        result = pyverify.watch(
            operator=loop.operator, slopes=run.slopes, commands=run.commands, dither=run.dither
        )
        check_unknown(result, "open")


@pytest.mark.parametrize("dithered", [True, False])
@pytest.mark.parametrize("wrong", ["shuffled", "shifted", "transposed", "swapped axes"])
def test_the_wrong_operator(arrays, wrong, dithered):
    operator = arrays["operator"]
    arrays["operator"] = {
        "shuffled": np.random.default_rng(0).permutation(operator, axis=1),
        "shifted": np.roll(operator, 1, axis=1),
        "transposed": operator[:, np.arange(64).reshape(8, 8).T.ravel()],
        "swapped axes": np.roll(operator, 49, axis=0),
    }[wrong]
    check_unknown(pyverify.watch(**arrays | ({} if dithered else {"dither": None})), "operator")


def test_telemetry_that_cannot_be_judged_names_the_cause(arrays):
    for change, cause in (
        ({"commands": np.zeros((1500, 64))}, "do not change"),
        ({"commands": arrays["commands"] - arrays["dither"]}, "must include"),
        ({"slopes": np.full((1500, 98), np.nan)}, "most frames are missing"),
        ({name: arrays[name][:100] for name in arrays if name != "operator"}, "fewer than 256"),
    ):
        check_unknown(pyverify.watch(**arrays | change), cause)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("commands", lambda a: a[:-3], "1500 of slopes, 1497 of commands"),
        ("slopes", lambda a: a.T, "transposed"),
        ("slopes", lambda a: a[:0], "holds no frames"),
        ("operator", lambda a: a[:, :-1], "operator has 63 coefficients"),
        ("flux", lambda a: a[:, :-1], "(frame, subaperture)"),
    ],
)
def test_bad_input_names_its_cause(command, arrays, name, change, cause):
    np.save(name, change(arrays[name]))
    outcome = command("watch", *ARRAYS, "--flux", "flux.npy")
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err


def test_missing_inputs_and_too_many_frames_are_refused(command, arrays):
    assert "--operator and --commands" in command("watch", "--slopes", "slopes.npy").err
    assert "as AOT" in command("watch", "slopes.npy").err
    with pytest.raises(pyverify.InputError, match="The limit is"):
        pyverify.watch(**arrays | {"slopes": np.broadcast_to(0.0, (10**9, 98))})


def test_an_aot_file_whose_streams_lack_different_frames(command, arrays):
    aotpy = pytest.importorskip("aotpy")

    def image(name, shape, missing):
        kept = np.delete(np.arange(1500), missing)
        time = aotpy.Time(name, frame_numbers=(7000 + kept).tolist())
        return aotpy.Image(name, arrays[name][kept].reshape(-1, *shape), time=time)

    arrays["flux"][1400:, 5] = 0
    telescope, star = aotpy.MainTelescope("telescope"), aotpy.NaturalGuideStar("star")
    sensor = aotpy.ShackHartmann(
        "sensor",
        source=star,
        n_valid_subapertures=49,
        measurements=image("slopes", (2, 49), [3, 400, 401]),
        subaperture_intensities=image("flux", (49,), [3, 400, 401]),
    )
    mirror = aotpy.DeformableMirror("mirror", telescope=telescope, n_valid_actuators=64)
    loop = aotpy.ControlLoop(
        "loop",
        input_sensor=sensor,
        commanded_corrector=mirror,
        commands=image("commands", (64,), [0, 400, 900]),
        interaction_matrix=aotpy.Image("im", arrays["operator"].reshape(2, 49, 64).swapaxes(0, 1)),
    )
    aotpy.AOSystem(
        ao_mode="SCAO",
        main_telescope=telescope,
        sources=[star],
        wavefront_sensors=[sensor],
        wavefront_correctors=[mirror],
        loops=[loop],
    ).write_to_file("aot.fits")
    result = command("watch", "aot.fits", "--json", "-o", "r.fits").json
    assert (result["delay"], result["frames"], result["dropped_frames"]) == (2, 1500, 3)
    assert [c["index"] for c in result["coefficients"] if c["state"] == "dead"] == [27]
    assert [(s["index"], s["since"]) for s in result["sensors"]] == [(5, 1400), (54, 1400)]
    assert fits.getdata("r.fits").shape == (64, 2, 49)
    assert "unknown control loop" in command("watch", "aot.fits", "--loop", "other").err
