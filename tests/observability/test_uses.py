"""Typed estimates, torch models, drift, and a sensor from an independent simulator."""

import numpy as np
import pytest
from scipy import sparse

from pyverify import InputError, Observer
from tests.observability.instruments import (
    CONFOUNDED,
    MEASURED,
    NO_SIGNAL,
    banded,
    types_of,
)


def test_an_estimate_is_masked_unless_it_was_measured():
    observer = Observer([[1, 0, 0, 0, 0], [0, 0, 1, 1, 0], [0, 0, 0, 0, 1]], noise=0.1)
    estimate = observer.typed(lambda frame: [0.0, 0.186, 2, 3, np.nan])(np.zeros(3))
    assert estimate.values.tolist() == [0.0, None, None, None, None]
    assert list(estimate.types) == [MEASURED, NO_SIGNAL, CONFOUNDED, CONFOUNDED, MEASURED]


def test_an_estimator_that_fills_in_lost_sensors_does_not_hide_the_loss():
    estimator = Observer(np.eye(2), noise=0.1).typed(lambda y: np.nan_to_num(y, copy=False))
    assert estimator(np.array([1.0, np.nan])).values.tolist() == [1.0, None]


def test_a_torch_model_is_observed_through_its_jacobian():
    import torch

    mixing = np.random.default_rng(0).standard_normal((12, 4)) * [1, 1, 0, 1]
    state = np.array([0.3, -0.2, 0.5, 0.1])
    observer = Observer.from_model(
        lambda x: torch.sin(torch.as_tensor(mixing) @ x).reshape(3, 4), state, noise=0.01
    )
    expected = np.linalg.norm(np.cos(mixing @ state)[:, None] * mixing, axis=0) / 0.01
    np.testing.assert_allclose(observer.responses(), expected)
    assert list(types_of(observer)) == [MEASURED, MEASURED, NO_SIGNAL, MEASURED]
    with pytest.raises(InputError, match="not differentiable"):
        Observer.from_model(lambda x: x.detach(), state, noise=1)


def test_a_torch_network_in_single_precision_takes_a_numpy_state():
    import torch

    layer = torch.nn.Linear(3, 5)
    observer = Observer.from_model(layer, np.zeros(3), noise=1)
    np.testing.assert_allclose(observer.instrument.operator, layer.weight.detach())


def test_a_model_with_a_hand_written_gradient():
    import torch

    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return 2 * x

        @staticmethod
        def backward(context, gradient):
            return 2 * gradient.detach()

    observer = Observer.from_model(lambda x: Doubled.apply(x) - 2 * x, torch.ones(3), noise=0.01)
    assert not types_of(observer).any()


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [24, 600])
def test_drift_finds_the_modes_that_lost_gain_and_states_its_error(store, width):
    rng = np.random.default_rng(1)
    healthy = banded(rng, 600, 300, width)
    healthy[:, 0] = 0
    gain = np.where(rng.random(300) < 0.2, 0.3, 1)
    live = healthy * gain + 0.2 * rng.standard_normal(healthy.shape) * (healthy != 0)
    drift = Observer(healthy, noise=0.1).drift(store(live))
    assert np.isnan(drift.score[0])
    np.testing.assert_array_equal(drift.score[1:] > 0.35, gain[1:] < 1)
    assert np.nanstd((drift.gain - gain) / drift.error) == pytest.approx(1, abs=0.2)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:hcipy")
def test_a_shack_hartmann_sensor_gives_back_the_killed_actuators():
    import hcipy

    grid = hcipy.make_pupil_grid(64, 0.005)
    sensor = hcipy.SquareShackHartmannWavefrontSensorOptics(grid, 50, 8, 0.005)
    centroids = hcipy.ShackHartmannWavefrontSensorEstimator(
        sensor.mla_grid, sensor.micro_lens_array.mla_index
    )
    mirror = hcipy.DeformableMirror(hcipy.make_gaussian_influence_functions(grid, 6, 0.005 / 6))
    rng = np.random.default_rng(2)
    killed = np.sort(rng.choice(36, 7, replace=False))

    def slopes(command):
        mirror.actuators = np.where(np.isin(np.arange(36), killed), 0, command)
        image = sensor(mirror(hcipy.Wavefront(grid.ones(), 7e-7))).power
        return np.ravel(centroids.estimate([image]))

    poke = 2e-8
    columns = [(slopes(poke * push) - slopes(-poke * push)) / (2 * poke) for push in np.eye(36)]
    operator = np.transpose(columns)
    error = 0.01 * abs(operator).max()
    operator = operator + error * rng.standard_normal(operator.shape)
    observer = Observer(operator, noise=error * poke, step=poke, calibration_noise=error)
    np.testing.assert_array_equal(np.flatnonzero(types_of(observer) == NO_SIGNAL), killed)
    assert (np.delete(types_of(observer), killed) == MEASURED).all()
