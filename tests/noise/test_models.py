"""The models draw what they say that they draw."""

from typing import Literal

import numpy as np
import pytest

import pyverify
from pyverify.core.grid import power
from pyverify.noise.laws import Normal, Uniform
from pyverify.noise.model import draw_latents
from pyverify.noise.spectra import Component

NAMES = list(pyverify.models())


def light_tailed(name, shape):
    """The model with amplitudes that have a fourth moment, so that sample spectra converge."""
    noise = pyverify.model(name, shape=shape)
    events = {key: {"amplitude": Normal(mean=2, sd=1)} for key in noise.events}
    return pyverify.model(noise, events=events)


def test_there_are_fifteen():
    assert len(NAMES) == 15


@pytest.mark.parametrize("shape", [(32, 32), (27, 35)])
@pytest.mark.parametrize("name", NAMES)
def test_maps_have_the_stated_spectrum_and_no_mean(name, shape):
    noise, count = light_tailed(name, shape), 1500
    maps = noise.draw(count)
    spectra = noise.gaussian_spectra(draw_latents(noise, range(count), 0))
    spectra = spectra.reshape(count, *noise.grid.mode_shape) + noise.event_spectrum
    ratios = (power(noise.grid.forward(maps)) / spectra)[:, noise.kept]
    pulls = (ratios.mean(axis=0) - 1) / ratios.std(axis=0) * np.sqrt(count)
    assert np.abs(pulls).max() < 5.5
    assert ratios.mean() == pytest.approx(1, abs=0.015)


@pytest.mark.parametrize("name", NAMES)
def test_any_map_can_be_redrawn_alone(name, monkeypatch):
    noise = pyverify.model(name, shape=(64, 96))
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    maps = noise.draw(100, seed=5)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    np.testing.assert_array_equal(noise.draw(1, seed=5, start=77)[0], maps[77])
    assert not np.allclose(noise.draw(1, seed=6), maps[:1])


def test_the_leak_has_its_exact_mean_and_its_law():
    law = pyverify.model("pca-leakage").laws["leak.variance"]
    values, weights = law.quadrature(512)
    assert weights @ values == pytest.approx(8.4375, rel=1e-6)
    draws = law.draw(np.random.default_rng(0), 400_000)
    assert weights @ (1 / (1 + values)) == pytest.approx(np.mean(1 / (1 + draws)), abs=0.002)


def test_confusion_has_its_published_level():
    noise = pyverify.model("confusion")
    assert noise.counts.per_pixel(4).cumulant(0) == pytest.approx(0.9976, rel=1e-4)
    assert noise.grid.total(noise.event_spectrum) / 128**2 == pytest.approx(6.4488**2, rel=1e-4)


@pytest.mark.parametrize("name", ["tilt", "orientation", "crossings", "glitches"])
def test_the_floor_rule_is_near_the_published_floors(name):
    assert pyverify.model(name, floor="rule").white_floor == pytest.approx(
        pyverify.model(name).floor, rel=0.4
    )


def test_the_floor_rule_scales_with_the_noise():
    quiet, loud = (
        pyverify.model("red", floor="rule", spectrum={"atmosphere": {"amplitude": a}}).white_floor
        for a in (1, 7)
    )
    assert loud == pytest.approx(7 * quiet)


def test_the_source_passes_through_the_row_median():
    noise = pyverify.model("row-median")
    assert np.abs(np.median(noise.draw(2), axis=2)).max() < 1e-12
    assert not noise.kept[:, 0].any()


def test_a_changed_model_does_not_keep_the_old_one_s_spectrum():
    noise = pyverify.model("red-white")
    assert noise.mean_spectrum.min() == pytest.approx(1)
    assert pyverify.model(noise, floor=3).mean_spectrum.min() == pytest.approx(9)
    assert not pyverify.model("glitches", events={"glitches": False}).structure


def test_a_user_s_own_component_gets_the_exact_method():
    class Line(Component):
        kind: Literal["line"] = "line"
        frequency: Uniform

        def density(self, grid, modes, values):
            return 30 * np.exp(-(((grid.k.ravel()[modes] - values["frequency"]) / 0.01) ** 2))

    noise = pyverify.model(
        spectrum={"line": Line(frequency=Uniform(low=0.02, high=0.1))}, floor=1, shape=(64, 64)
    )
    result = pyverify.ceiling(noise, "compact")
    assert result.lower.method == "exact mixture"
    assert 1.5 < result.lower.value < result.well_inferable
    assert result.model["spectrum"]["line"]["frequency"]["high"] == 0.1
