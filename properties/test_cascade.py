"""Laws of the cascade rung, on independent pixels, whose score is known in closed form."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from properties.operators import generators
from properties.theorems import mirrors
from properties.tolerances import allowance
from pyverify.core.effort import Effort
from pyverify.core.estimate import Estimate
from pyverify.core.grid import Grid
from pyverify.core.templates import COMPACT
from pyverify.noise.samples import Split, StoredSample
from pyverify.score.ladder import fit_scores

GRID = Grid((32, 32))
MAPS = 64
# Each is the share of the pixels that are hot, and their variance over that of the others.
laws = st.sampled_from([(0.1, 6.0), (0.3, 12.0)])


def draw(law, rng, count):
    """Maps of unit variance, and their exact score."""
    chances, variances = np.array([1 - law[0], law[0]]), np.array([1, law[1]])
    variances = variances / (chances @ variances)
    shape = (count, 1, *GRID.shape)
    maps = rng.standard_normal(shape) * np.sqrt(rng.choice(variances, shape, p=chances))
    joint = chances * np.exp(-(maps[..., None] ** 2) / variances / 2) / np.sqrt(variances)
    return maps, maps * (joint @ (1 / variances)) / joint.sum(axis=-1)


@cache
def cascade(law):
    kept = np.ones((1, *GRID.mode_shape), bool)
    modes = GRID.forward(draw(law, np.random.default_rng(0), 256)[0]).astype(np.complex64)
    sample = StoredSample(GRID, kept, modes, np.arange(256), lambda _: kept + 0j)
    splits = [Split(*np.split(np.arange(256), [160, 224]))]
    (fold,) = fit_scores(sample, [COMPACT], ["cascade"], effort=Effort.QUICK, splits=splits)
    return fold.score(0)


def fields(law, rng):
    """New maps' exact score, the cascade's, and the cascade's slope by a probe."""
    maps, exact = draw(law, rng, MAPS)
    probes = rng.choice([-1.0, 1.0], maps.shape)
    jet = (GRID.forward(x).astype(np.complex64) for x in (maps, probes))
    value, tangent = map(GRID.inverse, cascade(law).with_tangent(*jet))
    return exact, value, tangent * probes


def by_map(values):
    return Estimate.from_samples(values.mean(axis=(1, 2, 3)))


@mirrors("stein")
@settings(max_examples=6)
@given(laws, generators)
def test_the_cascades_slope_is_its_covariance_with_the_score(law, rng):
    exact, value, slope = fields(law, rng)
    gap = by_map(slope - value * exact)
    assert gap.value == pytest.approx(0, abs=allowance(gap, MAPS))


@mirrors("rung_le_information", "rung_at_score")
@settings(max_examples=6)
@given(laws, generators)
def test_the_cascade_comes_near_the_information_and_never_passes_it(law, rng):
    exact, value, slope = fields(law, rng)
    short = by_map(exact**2 - (2 * slope - value**2))
    assert short.value >= -allowance(short, MAPS)
    assert np.mean((value - exact) ** 2) <= 0.25 * (np.mean(exact**2) - 1)
