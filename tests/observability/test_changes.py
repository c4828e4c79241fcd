"""Lost sensors, refreshes and recalibrations: no verdict may come from a stale analysis."""

import threading
import tracemalloc

import numpy as np
import pytest

from pyverify import Observer
from tests.observability.instruments import (
    CONFOUNDED,
    MEASURED,
    NO_SIGNAL,
    UNVERIFIED,
    banded,
    family,
    fried,
    information,
    textbook_types,
    types_of,
)


def frame_without(sensors, lost):
    frame = np.zeros(sensors)
    frame[lost] = np.nan
    return frame


@pytest.mark.parametrize("missing", [np.nan, np.inf, -np.inf, np.ma.masked])
def test_losing_the_sensor_that_told_two_columns_apart(missing):
    observer = Observer([[1, 1], [1, 1], [1, -1]], noise=0.01)
    frame = np.ma.zeros(3) if missing is np.ma.masked else np.zeros(3)
    frame[2] = missing
    assert list(observer.classify(frame)) == [UNVERIFIED] * 2
    observer.refresh()
    assert list(observer.classify(frame)) == [CONFOUNDED] * 2
    assert observer.unseen.count == 1
    assert list(types_of(observer)) == [MEASURED] * 2


def test_a_sensor_that_returns_is_not_typed_from_the_analysis_without_it():
    observer = Observer([[1, 1, 0], [0, 0, 1], [0, 0, 1], [0, 0, 1]], noise=0.01)
    observer.refresh(frame_without(4, [0, 1]))
    assert list(observer.classify(frame_without(4, [0, 1]))) == [NO_SIGNAL, NO_SIGNAL, MEASURED]
    assert list(observer.classify(frame_without(4, [1]))) == [CONFOUNDED, CONFOUNDED, MEASURED]


@pytest.mark.parametrize("kind", ["linear", "intensity"])
def test_a_frame_of_nothing_but_nan_measures_nothing(kind):
    observer = Observer(fried(6), noise=0.01, kind=kind)
    assert not observer.classify(np.full(50, np.nan)).any()
    observer.refresh()
    assert not observer.classify(np.full(50, np.nan)).any()
    assert (types_of(observer) != NO_SIGNAL).all()


def test_a_small_loss_changes_nothing():
    observer = Observer(family("dense", np.random.default_rng(0)), noise=0.1)
    assert (observer.classify(frame_without(1300, [3, 500, 900])) == MEASURED).all()


def test_a_loss_casts_doubt_only_on_its_surroundings():
    observer = Observer(banded(np.random.default_rng(1), 2000, 1000, 16), noise=0.01)
    types = observer.classify(frame_without(2000, slice(1000, 1012)))
    assert UNVERIFIED in types[490:515]
    assert (np.delete(types, slice(450, 560)) == MEASURED).all()


@pytest.mark.parametrize("name", ["banded", "fried", "dense"])
def test_measured_after_a_loss_is_what_a_fresh_analysis_says(name):
    rng = np.random.default_rng(2)
    operator = {
        "banded": banded(rng, 200, 150, 6),
        "fried": fried(12).toarray(),
        "dense": rng.standard_normal((16, 10)),
    }[name]
    observer = Observer(operator, noise=0.1)
    vouched = doubted = 0
    for share in np.geomspace(0.005, 0.6, 60):
        live = rng.random(len(operator)) > share
        frame = np.where(live, 0, np.nan)
        expected = textbook_types(information(operator[live], 0.1))
        types = observer.classify(frame)
        assert (expected[types == MEASURED] == MEASURED).all()
        vouched += (types == MEASURED).sum() * (not live.all())
        doubted += ((types == UNVERIFIED) & (expected == CONFOUNDED)).sum()
        if share > 0.4:
            observer.refresh()
            np.testing.assert_array_equal(observer.classify(frame), expected)
    assert vouched > 0
    assert doubted > 0


def test_a_column_that_is_noise_without_its_lost_sensors_is_not_measured():
    operator = np.random.default_rng(3).standard_normal((1000, 2))
    operator[0, 0] = 25
    operator[:, 1] *= 10
    observer = Observer(operator, noise=0.1, calibration_noise=1)
    assert list(types_of(observer)) == [MEASURED, MEASURED]
    assert list(observer.classify(frame_without(1000, 0))) == [UNVERIFIED, MEASURED]
    observer.refresh()
    assert list(observer.classify(frame_without(1000, 0))) == [NO_SIGNAL, MEASURED]


@pytest.mark.parametrize("name", ["banded", "sparse", "dense"])
@pytest.mark.parametrize("kind", ["linear", "intensity"])
def test_recalibration_gives_the_observer_of_the_new_operator(name, kind):
    rng = np.random.default_rng(4)
    operator = family(name, rng)
    operator[:, 30] = 0
    frame = rng.uniform(5, 50, len(operator))
    options = {"noise": 0.1, "kind": kind, "reference": frame.copy()}
    observer = Observer(operator, **options)
    frame[7] = np.nan
    observer.refresh(frame)
    operator[:, 5], operator[:, 20] = 0, operator[:, 21]
    operator[:9, 30] = 3
    observer.recalibrate([20, 5, 30], operator[:, [20, 5, 30]])
    fresh = Observer(operator, **options)
    fresh.refresh(frame)
    assert list(observer.classify(frame)[[5, 20, 21, 30]]) == [0, CONFOUNDED, CONFOUNDED, MEASURED]
    assert observer.unseen.count == fresh.unseen.count
    for lost in range(0, 60, 3):
        frame[100 + lost] = np.nan
        np.testing.assert_array_equal(observer.classify(frame), fresh.classify(frame))


def test_the_observer_keeps_its_own_copy():
    operator, noise = np.ones((3, 1)), np.ones(3)
    observer = Observer(operator, noise=noise)
    operator[:], noise[:] = 0, 1e9
    observer.classify(np.zeros(3))[:] = 0
    assert observer.responses() == pytest.approx(3**0.5)
    assert list(types_of(observer)) == [MEASURED]


def test_threads_see_one_calibration_or_the_other_and_never_a_mixture():
    operator = np.random.default_rng(5).standard_normal((700, 4))
    operator[:, 3] = 0
    observer = Observer(operator, noise=0.1, kind="intensity")
    frames = [np.ones(700), np.full(700, np.nan)]
    seen, done = [set(), set()], threading.Event()

    def watch(k):
        while not done.wait(1e-5):
            seen[k].add(tuple(observer.classify(frames[k])))

    threads = [threading.Thread(target=watch, args=(k,)) for k in (0, 1)]
    for thread in threads:
        thread.start()
    try:
        for turn in range(60):
            observer.recalibrate(3, operator[:, 3 * (turn % 2)])
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert seen[0] == {(1, 1, 1, NO_SIGNAL), (CONFOUNDED, 1, 1, CONFOUNDED)}
    assert seen[1] == {(0, 0, 0, 0)}


@pytest.mark.parametrize("lost", [[], [5]])
def test_classifying_into_a_buffer_allocates_no_array(lost):
    operator = fried(60)
    observer = Observer(operator, noise=0.01, kind="intensity")
    frame, out = frame_without(operator.shape[0], lost), np.empty(3600, dtype=np.uint8)
    assert observer.classify(frame, out=out) is out
    tracemalloc.start()
    observer.classify(frame, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < out.nbytes / 2
