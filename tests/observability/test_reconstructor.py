"""The reconstructor and its error bars, against plain linear algebra."""

import numpy as np
import pytest
from astropy.io import fits

from pyverify import Observer
from tests.observability.instruments import MEASURED, fried


@pytest.mark.parametrize(("side", "dense"), [(8, True), (16, False)])
def test_it_is_the_weighted_inverse_of_what_is_left(side, dense):
    rng = np.random.default_rng(0)
    operator = fried(side).toarray()
    operator[:, 20] = 0
    operator = np.linalg.qr(rng.standard_normal((98, 98))).Q @ operator if dense else operator
    noise, live = rng.uniform(0.001, 0.003, len(operator)), np.arange(len(operator)) != 30
    observer = Observer(operator, noise=noise, step=rng.uniform(1, 2, side**2))
    observer.refresh(np.where(live, 0, np.nan))
    reconstructor = observer.reconstructor()
    expected = np.linalg.pinv(operator * (live / noise)[:, None], rtol=1e-9) / noise
    np.testing.assert_allclose(reconstructor.matrix, expected, atol=1e-6)
    scatter = (reconstructor.matrix @ rng.normal(0, noise, (4000, noise.size)).T).std(axis=1)
    measured = observer.types == MEASURED
    np.testing.assert_allclose(observer.errors()[measured], scatter[measured], rtol=0.06)
    np.testing.assert_allclose(reconstructor.errors(), observer.errors(), rtol=1e-6)
    assert np.isnan(observer.errors()[20])


def test_a_prior_gives_the_posterior_mean():
    operator, place = fried(6).toarray(), np.arange(36)
    prior = np.exp(-abs(place[:, None] - place) / 5)
    observer = Observer(operator, noise=0.1, step=3, threshold=2)
    expected = prior @ operator.T @ np.linalg.inv(operator @ prior @ operator.T + 0.01 * np.eye(50))
    np.testing.assert_allclose(observer.reconstructor(prior).matrix, expected, atol=1e-9)
    covariance = np.linalg.inv(operator.T @ operator / 0.01 + np.eye(36) / 9)
    assert Observer(operator, noise=0.1, step=3).total_errors() == pytest.approx(
        np.sqrt(np.diag(covariance))
    )


@pytest.mark.parametrize(
    ("stored", "read", "options"),
    [
        (lambda a: a, lambda r: r, []),
        (lambda a: a.T, lambda r: r.T, ["--transpose"]),
        (lambda a: a.T.reshape(36, 5, 10), lambda r: r.reshape(36, 50), []),
        (lambda a: a.reshape(5, 10, 36), lambda r: r.reshape(50, 36).T, ["--transpose"]),
    ],
)
def test_it_is_written_in_the_layout_of_the_operator(command, tmp_path, stored, read, options):
    operator = fried(6).toarray()
    operator[:, 14] = operator[3] = 0
    np.save(tmp_path / "a.npy", stored(operator))
    path = tmp_path / "r.fits"
    assert command("observe", tmp_path / "a.npy", "--noise", 0.01, "-o", path, *options).status == 0
    with fits.open(path) as hdus:
        np.testing.assert_allclose(read(hdus[0].data), np.linalg.pinv(operator, 1e-10), atol=1e-8)
        assert list(np.flatnonzero(hdus["ACTUATOR_MASK"].data == 0)) == [14]
        assert list(np.flatnonzero(hdus["SENSOR_MASK"].data == 0)) == [3]
        assert hdus["SENSOR_MASK"].data.ndim == hdus[0].data.ndim - 1
