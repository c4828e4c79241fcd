"""The watcher on closed loops with known faults, and on healthy ones in bad weather."""

import numpy as np
import pytest
from scipy import sparse

from pyverify import Observer, Watcher
from tests.observability.instruments import MEASURED, NO_SIGNAL
from tests.observability.loops import LinearLoop, feed, named


def states(result, state):
    return [c.index for c in result.coefficients if c.state == state]


@pytest.mark.parametrize(("dither", "delay"), [(0.05, 2), (0.05, 1.5), (0, 2), (0, 3)])
def test_it_finds_the_delay_and_names_and_dates_each_fault(dither, delay):
    loop = LinearLoop(dither=dither, delay=delay, gain=0.3)
    watcher = feed(Watcher(loop.operator), loop.run(1000))
    assert not watcher.alarms
    loop.gains[[44, 77]] = 0, 0.5 if dither else 1
    result = feed(watcher, loop.run(2000)).result()
    assert (result.delay, result.sign, result.dithered) == (delay, -1, dither > 0)
    assert (states(result, "dead"), states(result, "weak")) == ([44], [77] if dither else [])
    assert len(states(result, "healthy")) > 90
    assert named(result, 44) < 1500
    assert abs(result.coefficients[44].since - 1000) < 70
    gains = np.array([(c.gain.value, c.gain.error) for c in result.coefficients])
    pulls = (gains[:, 0] - loop.gains) / gains[:, 1]
    assert abs(pulls).max() < 4.5
    assert pulls.std() == pytest.approx(1, abs=0.2) or not dither


@pytest.mark.parametrize("dither", [0.05, 0])
def test_weather_is_no_fault(dither):
    loop = LinearLoop(1, dither=dither)
    watcher = feed(Watcher(loop.operator), loop.run(800))
    for change in (
        {"seeing": 4, "wind": (-0.01, 0.12)},
        {"photons": 10, "noise": 0.4},
        {"vibration": 1.0, "seeing": 0.5},
        {"gains": np.full(100, 0.6), "photons": 500, "noise": 0.05},
    ):
        vars(loop).update(change)
        feed(watcher, loop.run(800))
    assert not watcher.alarms
    assert len(states(watcher.result(), "healthy")) > 80


def test_without_a_dither_a_dead_actuator_is_named_even_if_the_delay_is_not():
    loop = LinearLoop(dither=0, seeing=4, wind=(0, 0.07), delay=1, gain=0.2)
    loop.gains[44] = 0
    result = feed(Watcher(loop.operator), loop.run(1500)).result()
    assert [c.index for c in result.coefficients if c.since is not None] == [44]
    assert (result.delay, states(result, "healthy")) == (None, [])
    assert "do not show the delay" in result.problem


def test_a_recovery_and_a_second_fault_are_followed():
    loop = LinearLoop(2, noise=0.03)
    watcher = feed(
        Watcher(sparse.csr_array(loop.operator * (abs(loop.operator) > 1e-3))), loop.run(500)
    )
    for gain in 0.5, 0, 1:
        loop.gains[33] = gain
        result = feed(watcher, loop.run(700)).result()
        assert result.coefficients[33].gain.value == pytest.approx(gain, abs=0.1)
    assert [(a.state, a.indices) for a in result.alarms] == [
        (state, (33,)) for state in ("weak", "dead", "healthy")
    ]


@pytest.mark.parametrize(
    ("cause", "within"), [("dark", 5), ("frozen", 5), ("no value", 5), ("noisy", 30)]
)
def test_sensors_that_fail_are_named_and_blame_no_actuator(cause, within):
    loop, cells = LinearLoop(3), [30, 31, 39, 40]
    sensors = cells + [cell + 81 for cell in cells]
    watcher = feed(Watcher(loop.operator), loop.run(600))
    loop.light[cells] = 0
    loop.noise_in_the_dark = 3
    later = loop.run(900)
    if cause != "dark":
        later.flux[:] = 200
    if cause in ("frozen", "no value"):
        later.slopes[:, sensors] = 0.25 if cause == "frozen" else np.nan
    result = feed(watcher, later).result()
    assert [(s.index, s.cause) for s in result.sensors] == [(i, cause) for i in sensors]
    assert all(600 <= s.since < 604 for s in result.sensors)
    assert all(a.part == "sensor" and a.frame < 600 + within for a in result.alarms)
    assert result.coefficients[44].state == "unknown"
    loop.light[:] = 1
    assert not feed(watcher, loop.run(100)).result().sensors


def test_dark_subapertures_that_read_zero_blame_no_actuator():
    loop = LinearLoop()
    watcher = feed(Watcher(loop.operator), loop.run(800))
    loop.light[:25], loop.noise_in_the_dark = 0, 0
    later = loop.run(600)
    later.flux[:] = 200
    result = feed(watcher, later).result()
    assert len(result.sensors) == 50
    assert {alarm.part for alarm in result.alarms} == {"sensor"}


@pytest.mark.parametrize(
    ("dither", "change"), [(0.05, {"delay": 3}), (0.05, {"dither": 0}), (0, {"dither": 0.05})]
)
def test_a_loop_that_changes_is_learnt_anew(dither, change):
    loop = LinearLoop(dither=dither, gain=0.25)
    watcher = feed(Watcher(loop.operator), loop.run(600))
    vars(loop).update(change)
    loop.gains[44] = 0
    result = feed(watcher, loop.run(1200)).result()
    assert (result.delay, result.dithered, result.problem) == (loop.delay, loop.dither > 0, None)
    assert [c.index for c in result.coefficients if c.since is not None] == [44]


def test_a_fast_but_smooth_wave_makes_no_sensor_noisy():
    loop = LinearLoop()
    telemetry = loop.run(700)
    telemetry.slopes[400:, 100] += 15 * np.sin(0.2 * np.arange(300))
    assert not feed(Watcher(loop.operator), telemetry).alarms


def test_coarsely_rounded_slopes_are_not_frozen():
    loop = LinearLoop(4)
    telemetry = loop.run(1500)
    telemetry.slopes = np.round(telemetry.slopes * 2) / 2
    assert not feed(Watcher(loop.operator), telemetry).alarms


def test_it_supplies_the_dither_and_keeps_the_observer_up_to_date():
    loop = LinearLoop(5, dither=0)
    observer = Observer(loop.operator, noise=0.1)
    watcher = Watcher(observer, dither=0.1, seed=1)
    for frame in range(1000):
        if frame == 500:
            loop.gains[[44, 77]], loop.light[0] = (0, 0.5), 0
        step = loop.run(1)
        loop.sent[-1] = loop.sent[-1] + watcher.next_dither()
        cleaned = watcher.update(step.slopes[0], loop.sent[-1], flux=step.flux[0])
    assert watcher.observer is observer
    assert watcher.result().dithered
    assert list(np.flatnonzero(np.isnan(cleaned))) == [0, 81]
    assert list(observer.classify(cleaned)[[44, 45]]) == [NO_SIGNAL, MEASURED]
    assert not observer.sensors_in_use[[0, 81]].any()
    expected = 0.5 * np.linalg.norm(loop.operator[:, 77]) / 0.1
    assert observer.responses()[77] == pytest.approx(expected, rel=0.2)


def test_calibration_noise_makes_no_actuator_look_weak():
    loop = LinearLoop(6, noise=0.02)
    measured = loop.operator + np.random.default_rng(0).normal(0, 0.05, loop.operator.shape)
    result = feed(Watcher(measured), loop.run(1500)).result()
    assert not result.alarms
    assert result.optical_gain.value == pytest.approx(1, abs=2 * result.optical_gain.error)
    assert result.optical_gain.error < 0.2
