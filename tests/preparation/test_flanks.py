"""Gentle filters are found where the rings show them, and not in noise that had none."""

import numpy as np
import pytest

from pyverify.data.preparation import flanks
from pyverify.data.preparation.depth import faded_rim, roughness
from tests.fields import frequencies

K = np.linspace(0.03, 0.3, 40)
BEAM = np.exp(-((K / 0.08) ** 2))
SMOOTHED = BEAM**0.3 + (0.05 / K) ** 3 * BEAM
MODES = frequencies((288, 288))


def rings(power, seed):
    errors = 0.02 / K**0.5
    scatter = np.exp(0.7 * errors * np.random.default_rng(seed).standard_normal(len(K)))
    return flanks.Rings(K, power * scatter, errors, BEAM)


def red_rings(transfer, seed):
    noise = np.fft.fft2(np.random.default_rng(seed).standard_normal(MODES.shape))
    spectrum = 1 + (0.1 / np.maximum(MODES, 1 / 288)) ** 3
    image = np.fft.ifft2(noise * spectrum**0.5 * transfer).real
    return flanks.Rings.of_map(image[None], K, np.ones_like(K))


@pytest.mark.parametrize(("edge", "order"), [(0.1, 8), (0.14, 14)])
def test_a_low_pass_is_recovered_from_under_smoothing(edge, order):
    truth = 1 / (1 + (K / edge) ** order)
    found = flanks.low_pass(rings(SMOOTHED * truth, 0), K)
    assert np.interp(-0.5, -found, K) == pytest.approx(edge, rel=0.12)


def test_smoothing_alone_is_no_low_pass():
    assert all(flanks.low_pass(rings(SMOOTHED, seed), K) is None for seed in range(10))


def test_a_high_pass_that_leaves_only_a_hump_is_recovered():
    k = np.geomspace(0.003, 0.1, 99)
    found = flanks.high_pass(red_rings(1 - np.exp(-((MODES / 0.025) ** 2)), 0), k)
    assert np.interp((1 - np.exp(-1)) ** 2, found, k) == pytest.approx(0.025, rel=0.35)


def test_red_noise_alone_is_no_high_pass():
    assert all(flanks.high_pass(red_rings(1, seed), K) is None for seed in range(20))


@pytest.mark.parametrize("seed", [315, 386, 407])
def test_white_noise_that_dips_by_chance_is_no_high_pass(seed):
    noise = np.random.default_rng(seed).normal(size=(1, 300, 300))
    assert flanks.high_pass(flanks.Rings.of_map(noise, K, np.exp(-114 * K**2)), K) is None


def test_a_rim_is_told_by_the_noise_and_not_by_its_stripes():
    rng = np.random.default_rng(0)
    noise, stripes = rng.standard_normal((1, 128, 128)), 30 * rng.standard_normal((128, 1))
    taper = np.minimum(1, np.minimum(np.arange(128), np.arange(128)[::-1]) / 24)
    assert not faded_rim(*roughness(noise + stripes, 8), many=False).any()
    assert faded_rim(*roughness(np.outer(taper, taper) * noise + stripes, 8), many=False).any()
