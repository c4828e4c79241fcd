"""Operators as they are measured: calibration noise, weak actuators and lost subapertures."""

import numpy as np
import pytest
from astropy.io import fits

import pyverify
from pyverify import Observer
from tests.observability.instruments import (
    CONFOUNDED,
    MEASURED,
    NO_SIGNAL,
    UNVERIFIED,
    fried,
    information,
    pokes,
    textbook_types,
    types_of,
)

DEAD = [27, 66, 100]
# Model-labelled: these columns, seen as images, show no poke.
MAPS_WITHOUT_POKES = [36, 37, 72, 96, 130, 131, 137, 144, 148, 176, 187, 188, 190, 204, 210, 211]
MAPS_WITHOUT_POKES += [244, 285, 299, 313]


def calibrated(rng, operator, noise):
    operator = operator.copy()
    operator[:, DEAD] = 0
    return operator + np.reshape(noise, (-1, 1)) * rng.standard_normal(operator.shape)


def silent(observed):
    return [c.index for c in observed.observation.coefficients if c.type == "no-signal"]


@pytest.mark.parametrize("scale", [1, 1e-9])
def test_the_noise_of_each_sensor_is_estimated_from_the_background(scale):
    rng = np.random.default_rng(0)
    noise = 0.004 * np.exp(rng.uniform(-1.5, 1.5, 242))
    operator = scale * calibrated(rng, pokes(12), noise)
    observed = pyverify.observe(operator, noise=1e-4 * scale)
    assert silent(observed) == DEAD
    assert observed.observation.calibration == "estimated"
    ratio = observed.observer.calibration.factors[0] / (scale * noise)
    assert np.median(ratio) == pytest.approx(1, abs=0.15)
    assert silent(pyverify.observe(operator, noise=1e-4 * scale, calibration_noise=0)) == []


@pytest.mark.parametrize("name", ["fried", "pokes", "wide pokes", "random"])
def test_an_exact_operator_stays_exact(name):
    operator = {
        "fried": fried(12).toarray(),
        "pokes": pokes(12),
        "wide pokes": pokes(12, 1.5),
        "random": np.random.default_rng(1).standard_normal((242, 144)),
    }[name]
    operator[:, 50] *= 0.01
    observer = Observer(operator, noise=1e-4)
    np.testing.assert_array_equal(observer.types, textbook_types(information(operator, 1e-4)))


def test_a_dense_modal_matrix_says_that_its_noise_is_unknown_and_takes_repeats(command, tmp_path):
    rng = np.random.default_rng(2)
    modal = rng.standard_normal((242, 144))
    repeats = [calibrated(rng, modal, 0.05) for _ in range(2)]
    for k, repeat in enumerate(repeats):
        np.save(tmp_path / f"{k}.npy", repeat)
    np.save(tmp_path / "noise.npy", np.full(242, 0.05))
    first, second, noise = (tmp_path / f"{name}.npy" for name in (0, 1, "noise"))
    assert "cannot be told" in command("observe", first, "--noise", 0.01).out
    for more, origin in ([second], "repeats"), (["--calibration-noise", noise], "stated"):
        result = command("observe", first, *more, "--noise", 0.01, "--json").json
        assert [c["index"] for c in result["coefficients"] if c["type"] != "measured"] == DEAD
        assert result["calibration"] == origin
    cubes = np.transpose(repeats, (0, 2, 1)).reshape(2, 144, 11, 22)
    observed = pyverify.observe(cubes, noise=0.01)
    assert silent(observed) == DEAD
    assert observed.observation.calibration_noise == pytest.approx(0.05 / 2**0.5, rel=0.15)


@pytest.mark.parametrize("poke", [20, 40, 100, 1000])
def test_columns_that_differ_only_by_their_noise_are_confounded(poke):
    operator = np.zeros((2000, 4))
    operator[:5, :2], operator[5:10, 2], operator[10:15, 3] = poke, poke, 100
    operator += np.random.default_rng(3).standard_normal(operator.shape)
    types = Observer(operator, noise=0.01, calibration_noise=1).types
    assert list(types) == [CONFOUNDED, CONFOUNDED, MEASURED, MEASURED]


def test_an_actuator_that_is_weak_against_its_neighbours_is_reported():
    operator = pokes(12)
    operator[:, 77] *= 0.4
    operator = calibrated(np.random.default_rng(4), operator, 0.003)
    result = pyverify.observe(operator, noise=0.01).observation
    inner = set(np.arange(144).reshape(12, 12)[1:-1, 1:-1].flat)
    assert inner & set(result.weak) == {77}
    assert result.coefficients[77].strength == pytest.approx(0.4, abs=0.05)


def test_a_combination_is_judged_with_a_step_on_each_actuator():
    observer = Observer(fried(12), noise=0.5, step=0.5)
    tip = np.arange(144) % 12 - 5.5
    assert np.linalg.norm(observer.unseen.vectors @ tip) < 0.05 * np.linalg.norm(tip)
    assert np.linalg.norm(observer.unseen.vectors @ np.ones(144)) > 11.5


def test_calibration_noise_hides_piston_and_waffle_but_not_tip():
    operator = fried(12).toarray() + np.random.default_rng(9).normal(0, 0.008, (242, 144))
    unseen = Observer(operator, noise=1e-3).unseen
    tip = np.arange(144) % 12 - 5.5
    assert unseen.count == 2
    assert np.linalg.norm(unseen.vectors @ tip) < 0.05 * np.linalg.norm(tip)


def check_each_lost_subaperture(observer, subapertures):
    healthy = observer.types == MEASURED
    for pair in subapertures:
        frame = np.zeros(observer.shape[0])
        observer.refresh(frame)
        frame[pair] = np.nan
        at_once = observer.classify(frame)
        observer.refresh()
        assert (at_once[healthy] == MEASURED).mean() >= 0.9
        assert (observer.classify(frame)[at_once == MEASURED] == MEASURED).all()


def test_a_lost_subaperture_casts_doubt_only_nearby():
    operator = calibrated(np.random.default_rng(5), pokes(12), 0.003)
    observer = Observer(operator, noise=0.01)
    check_each_lost_subaperture(observer, [[i, i + 121] for i in range(0, 121, 6)])


def test_no_frame_waits_for_the_compiler():
    from numba.core.event import install_recorder

    observer = Observer(calibrated(np.random.default_rng(6), pokes(12), 0.003), noise=0.01)
    with install_recorder("numba:compiler_lock") as compiler:
        for kind in np.float32, np.float64, ">f4":
            frame = np.zeros(242, dtype=kind)
            observer.classify(frame)
            frame[[0, 1, 11, 12, 121, 122, 132, 133]] = np.nan
            assert UNVERIFIED in observer.classify(frame)
    assert not compiler.buffer


def test_signed_slopes_are_not_taken_for_intensities():
    slopes = np.random.default_rng(7).standard_normal(50)
    with pytest.raises(pyverify.InputError, match="Signed values"):
        Observer(fried(6), noise=0.01, kind="intensity").classify(slopes)


def test_the_noise_follows_the_flux():
    operator = fried(8).toarray()
    observer = Observer(operator, noise=0.05, flux=100)
    flux = np.full(49, 100.0)
    assert (observer.classify(np.zeros(98), flux=flux) == MEASURED).all()
    assert observer.noise_at(flux / 4) == pytest.approx(0.1)
    flux[[0, 1, 7, 8]] = 0.01
    expected = textbook_types(information(operator / observer.noise_at(flux)[:, None], 1))
    types = observer.classify(np.zeros(98), flux=flux)
    np.testing.assert_array_equal(types == NO_SIGNAL, expected == NO_SIGNAL)
    assert (expected[types == MEASURED] == MEASURED).all()
    assert (types == MEASURED).sum() > 50


def test_maps_with_only_its_noise(real_data):
    observed = pyverify.observe(real_data / "MAPS_respM.fits.fz", noise=1e-5)
    columns = observed.given.operator
    peaks = abs(columns / np.median(abs(columns), axis=1, keepdims=True)).max(axis=0)
    assert len(set(MAPS_WITHOUT_POKES) & set(silent(observed))) >= 18
    assert not set(np.argsort(peaks)[-100:]) & set(silent(observed))


def test_kalao_with_a_column_of_noise_and_with_lost_subapertures(real_data):
    cube = fits.getdata(real_data / "KalAO_respM.fits").astype(float)
    lit = cube.any(axis=0)
    observer = Observer(cube.reshape(144, -1).T, noise=1e-3)
    rows, columns = np.nonzero(lit[:, :11])
    check_each_lost_subaperture(observer, (22 * rows + columns)[:, None] + [0, 11])
    cube[77] = lit * np.random.default_rng(8).normal(0, 1.3e-4, lit.shape)
    types = types_of(Observer(cube.reshape(144, -1).T, noise=1e-4))
    assert (types[77], (types == NO_SIGNAL).sum()) == (NO_SIGNAL, 18)
