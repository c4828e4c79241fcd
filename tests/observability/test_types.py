"""The four types, on instruments whose answer is known."""

import numpy as np
import pytest
from scipy import sparse

from pyverify import Observer
from pyverify.observability.kernels import ROUNDING_BAND
from tests.observability.instruments import (
    CONFOUNDED,
    MEASURED,
    NO_SIGNAL,
    banded,
    family,
    fried,
    information,
    responses,
    textbook_types,
    types_of,
    waffle,
)

KERNELS = ["banded", "sparse", "dense"]


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("kind", ["linear", "intensity"])
@pytest.mark.parametrize("lost_share", [0, 0.3])
def test_each_kernel_gives_the_verdicts_of_the_full_sum(name, kind, lost_share):
    rng = np.random.default_rng(1)
    operator = family(name, rng)
    sensors, count = operator.shape
    noise, step = rng.uniform(0.5, 2, sensors), 10 ** rng.uniform(-4, 0.5, count)
    observer = Observer(operator, noise=noise, step=step, kind=kind, threshold=2)
    assert observer.kernel == name
    for _ in range(5):
        frame = (operator @ rng.standard_normal(count)) ** 2
        frame[rng.random(sensors) < lost_share] = np.nan
        live = np.isfinite(frame)
        intensities = frame[live] if kind == "intensity" else None
        expected = responses(operator[live], noise[live], step, intensities)
        np.testing.assert_allclose(observer.responses(frame), expected, rtol=1e-10)
        assert 0 < (expected >= 2).sum() < count
        np.testing.assert_array_equal(observer.classify(frame) != NO_SIGNAL, expected >= 2)


@pytest.mark.parametrize("name", KERNELS)
def test_verdicts_hold_just_outside_the_rounding_band(name):
    rng = np.random.default_rng(2)
    operator = family(name, rng)
    frame = (operator @ rng.standard_normal(operator.shape[1])) ** 2
    edge = Observer(operator, noise=0.01, kind="intensity").smallest_steps(frame)
    seen = np.isfinite(edge)
    for factor, responds in (1 + ROUNDING_BAND, True), (1 - ROUNDING_BAND, False):
        step = np.where(seen, edge * factor, 1)
        types = Observer(operator, noise=0.01, kind="intensity", step=step).classify(frame)
        assert ((types[seen] != NO_SIGNAL) == responds).all()


@pytest.mark.parametrize("shape", [(300, 280, 12), (150, 200, 9), (60, 50, 60)])
@pytest.mark.parametrize("noise", [1.5, 0.02, 1e-5])
def test_confounding_follows_the_resolution_matrix(shape, noise):
    rng = np.random.default_rng(3)
    operator = banded(rng, *shape)
    operator[:, 10::17] = operator[:, 9:-1:17] * 1.2
    operator = operator[:, rng.permutation(shape[1])]
    expected = textbook_types(information(operator, noise))
    assert {MEASURED, CONFOUNDED} <= set(expected)
    np.testing.assert_array_equal(types_of(Observer(operator, noise=noise)), expected)


@pytest.mark.parametrize("noise", [1, 1e-3, 1e-11])
@pytest.mark.parametrize("kind", ["linear", "intensity"])
def test_two_equal_columns_are_confounded(noise, kind):
    operator = np.random.default_rng(4).standard_normal((30, 5))
    operator[:, 3] = operator[:, 1]
    observer = Observer(operator, noise=noise, kind=kind)
    assert list(observer.classify(np.full(30, 9.0))) == [1, CONFOUNDED, 1, CONFOUNDED, 1]
    assert observer.unseen.count == 1
    np.testing.assert_allclose(observer.unseen.vectors[0] * 2**0.5, [0, 1, 0, -1, 0], atol=1e-6)


@pytest.mark.parametrize("step", [1, 1e-3])
def test_intensities_do_not_tell_apart_states_with_the_same_field(step):
    operator = np.random.default_rng(11).standard_normal((60, 4))
    operator[:, 2] = operator[:, 0] + operator[:, 1]
    observer = Observer(operator, noise=1e-3, step=step, kind="intensity")
    types = observer.classify((operator @ [3, 1, 0, 2]) ** 2)
    assert list(types) == [CONFOUNDED, CONFOUNDED, CONFOUNDED, MEASURED]
    np.testing.assert_allclose(observer.unseen.vectors * 3**0.5, [[1, 1, -1, 0]], atol=1e-6)


def test_confounding_is_judged_at_the_reference_frame():
    operator = 0.01 * np.array([[1, 1], [1, -1]])
    observer = Observer(operator, noise=1, kind="intensity", reference=[1e6, 1e6])
    assert list(observer.classify([1e6, 1e6])) == [MEASURED, MEASURED]
    observer.refresh(reference=[1e6, 0])
    assert list(observer.classify([1e6, 0])) == [CONFOUNDED, CONFOUNDED]


def test_faint_equal_columns_are_confounded_under_a_low_threshold():
    observer = Observer(np.full((4, 2), 0.1), noise=1, threshold=0.1)
    assert list(types_of(observer)) == [CONFOUNDED, CONFOUNDED]


def test_equal_columns_that_only_a_bright_frame_shows_are_confounded():
    operator = 0.1 * np.random.default_rng(5).standard_normal((30, 3))
    operator[:, 2] = operator[:, 1]
    observer = Observer(operator, noise=1, kind="intensity")
    assert (observer.responses() < 1).all()
    assert list(observer.classify(np.full(30, 1e4))) == [MEASURED, CONFOUNDED, CONFOUNDED]


@pytest.mark.parametrize(("side", "noise"), [(8, 0.01), (11, 0.01), (12, 1e-10), (50, 0.01)])
def test_a_fried_geometry_hides_piston_and_waffle(side, noise):
    observer = Observer(fried(side), noise=noise)
    assert (types_of(observer) == MEASURED).all()
    assert observer.unseen.count == 2
    first, second = observer.unseen.vectors
    assert first.sum() / side == pytest.approx(1, abs=1e-6)
    assert second @ waffle(side) / side == pytest.approx(1, abs=1e-4)


def test_a_large_sparse_operator_counts_every_unseen_combination():
    twins = sparse.kron(sparse.eye_array(100), np.ones((3, 2)))
    observer = Observer(sparse.block_diag([twins, fried(40)]), noise=0.01)
    assert observer.unseen.count == 102
    assert abs(observer.instrument.operator @ observer.unseen.vectors.T).max() < 1e-4
    assert (types_of(observer) == [CONFOUNDED] * 200 + [MEASURED] * 1600).all()


def test_a_true_zero_state_is_measured_when_the_step_shows():
    operator = np.random.default_rng(6).standard_normal((48, 8))
    assert (types_of(Observer(operator, noise=0.01, kind="intensity")) == MEASURED).all()
    assert not types_of(Observer(operator, noise=0.01, kind="intensity", step=0.01)).any()


@pytest.mark.parametrize("name", KERNELS)
def test_noise_on_a_dark_frame_measures_nothing(name):
    rng = np.random.default_rng(7)
    operator = family(name, rng)
    edge = Observer(operator, noise=1, kind="intensity").smallest_steps(np.zeros(len(operator)))
    observer = Observer(operator, noise=1, kind="intensity", step=0.999 * np.minimum(edge, 1e3))
    frames = rng.standard_normal((2000, len(operator)))
    assert not any(observer.classify(frame).any() for frame in frames)
    assert observer.classify(np.full(len(operator), 3.5)).any()


def test_intensities_hide_one_sign_for_each_linked_group():
    operator = sparse.block_diag([sparse.csr_array(np.eye(3) + 1), np.zeros((1, 1)), np.eye(2) + 1])
    groups = Observer(operator, noise=0.1, kind="intensity").sign_groups
    assert [list(group) for group in groups] == [[0, 1, 2], [4, 5]]
    assert Observer(operator, noise=0.1).sign_groups == []


@pytest.mark.parametrize("unit", [1e-21, 1e12])
@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("name", KERNELS)
def test_units_do_not_matter(name, power, unit):
    rng = np.random.default_rng(8)
    operator = family(name, rng).astype(np.float32)
    step = 10 ** rng.uniform(-4, 0, operator.shape[1])
    frame = (operator @ rng.standard_normal(step.size)) ** power
    kind = ["linear", "intensity"][power - 1]
    expected = Observer(operator, noise=0.1, step=step, kind=kind).classify(frame)
    assert {NO_SIGNAL, MEASURED} <= set(expected)
    by_sensor = Observer(operator * np.float32(unit), noise=0.1 * unit**power, step=step, kind=kind)
    np.testing.assert_array_equal(by_sensor.classify(frame * unit**power), expected)
    by_step = Observer(operator * np.float32(unit), noise=0.1, step=step / unit, kind=kind)
    np.testing.assert_array_equal(by_step.classify(frame), expected)


@pytest.mark.parametrize("kind", ["linear", "intensity"])
def test_pure_noise_is_no_instrument_when_its_calibration_noise_is_given(kind):
    operator = 0.01 * np.random.default_rng(9).standard_normal((2000, 60))
    operator[1000:] = 0
    operator[:20, 7] += 0.1
    observer = Observer(operator, noise=1e-5, calibration_noise=0.0098, kind=kind)
    assert list(np.flatnonzero(types_of(observer))) == [7]
    assert np.isinf(observer.smallest_steps()).sum() == 59
    assert types_of(Observer(operator, noise=1e-5, kind=kind)).all()


def test_calibration_noise_does_not_tell_equal_columns_apart():
    rng = np.random.default_rng(10)
    operator = rng.standard_normal((200, 6))
    operator[:, 5] = operator[:, 0]
    operator += 0.05 * rng.standard_normal(operator.shape)
    observer = Observer(operator, noise=0.01, calibration_noise=0.05)
    assert list(types_of(observer)) == [CONFOUNDED, 1, 1, 1, 1, CONFOUNDED]
    assert observer.unseen.count == 1


@pytest.mark.parametrize("kind", ["linear", "intensity"])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix])
def test_an_operator_of_zeros_measures_nothing(kind, store):
    observer = Observer(store(np.zeros((40, 3))), noise=1, kind=kind, calibration_noise=1)
    assert not observer.classify(np.r_[np.nan, np.full(39, 1e6)]).any()
    assert observer.unseen.count == 0
    assert observer.sign_groups == []
