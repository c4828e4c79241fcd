"""The default rungs find known gains without torch, stop on nothing, and can be saved."""

import subprocess
import sys

import numpy as np
import pytest

import pyverify
from pyverify.core.effort import Effort
from pyverify.core.grid import Grid
from pyverify.core.templates import COMPACT, EXTENDED
from pyverify.noise.samples import ModelSample, Split, StoredSample
from pyverify.score.fields import Score
from pyverify.score.ladder import climb, fit_scores
from pyverify.score.uses import find_uses

SPLIT = Split(*np.split(np.arange(320), [192, 256]))
GRID = Grid((32, 32))
SCALES = np.sqrt([1 / 1.5, 6 / 1.5])
KNOWN_ETA = 1.21407
"""Of pixels of which 10% have 6 times the variance."""


def fitted(name, rungs=None, **changes):
    sample = ModelSample.of(pyverify.model(name, shape=(48, 48), **changes), 0)
    (fold,) = fit_scores(sample, [COMPACT], rungs, effort=Effort.QUICK, splits=[SPLIT])
    return sample, fold


def stored(maps, source=1.0, nulled=None):
    """White maps (n, band, y, x), and a source that has this value in each band at every mode."""
    kept = np.ones((maps.shape[1], *GRID.mode_shape), bool)

    def flat(values):
        return lambda _: None if values is None else np.reshape(values, (-1, 1, 1)) * (kept + 0j)

    modes = GRID.forward(maps).astype(np.complex64)
    return StoredSample(GRID, kept, modes, np.arange(len(maps)), flat(source), nulls=flat(nulled))


def hot_pixels(rng, count):
    shape = (count, *GRID.shape)
    return rng.standard_normal(shape) * SCALES[(rng.random(shape) < 0.1).astype(int)]


def test_the_default_loads_no_torch():
    program = (
        "import sys, numpy, pyverify\n"
        "maps = numpy.random.default_rng(0).standard_t(3, (24, 32, 32))\n"
        "assert pyverify.ceiling(maps, 'compact', beam='2px').verdict == 'gain'\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_gaussian_noise_gets_no_stage():
    _, fold = fitted("red-white")
    assert not fold.fields.rungs[-1].stages
    assert max(fold.gains(0).values()) < 0.002


def test_the_tangent_is_the_derivative_and_a_saved_score_is_the_same():
    sample, fold = fitted("confusion")
    score, modes = fold.score(0), sample.batch(SPLIT.evaluate[:2]).modes
    direction = sample.batch(SPLIT.evaluate[2:4]).modes
    value, tangent = score.with_tangent(modes, direction)
    difference = (score(modes + 0.005 * direction) - score(modes - 0.005 * direction)) / 0.01
    assert not score.is_linear
    assert np.linalg.norm(tangent - difference) < 0.02 * np.linalg.norm(tangent - direction)
    assert np.array_equal(Score.restore(sample.grid, *score.state())(modes), score(modes))
    assert value == pytest.approx(score(modes), abs=1e-3)


def test_the_score_moves_with_the_map():
    sample, fold = fitted("confusion")
    grid, modes = sample.grid, sample.batch(SPLIT.evaluate[:1]).modes
    moved = grid.forward(np.roll(grid.inverse(modes), (5, -3), axis=(-2, -1)))
    expected = np.roll(grid.inverse(fold.score(0)(modes)), (5, -3), axis=(-2, -1))
    assert grid.inverse(fold.score(0)(moved)) == pytest.approx(expected, abs=2e-3)


def test_negative_sources_gain_as_much_as_positive_ones():
    sample = ModelSample.of(pyverify.model("confusion", shape=(48, 48)), 0)
    modes, groups = sample.batch(np.arange(96)).modes, np.arange(96)
    positive, negative = (
        climb(StoredSample(sample.grid, sample.kept, x, groups, sample.source), [COMPACT])
        .evidence[0]
        .lower
        for x in (modes, -modes)
    )
    assert positive.value > 2.3
    assert negative.value == pytest.approx(positive.value, abs=positive.error)


def test_events_that_are_not_the_beam_show_their_own_shape():
    """Spikes that skip a wide beam are all but invisible to filters that come from it."""
    spikes = {"hot": {"kind": "hot-pixels", "fraction": 0.01, "rms": 12}}
    _, fold = fitted("white", ["cascade"], beam="6px", events=spikes)
    assert len(fold.fields.rungs[0].views) == 2
    exact = pyverify.ceiling(pyverify.model("white", events=spikes), "compact").lower.value
    assert fold.gains(0)["cascade"] > 0.75 * (exact - 1)


@pytest.mark.parametrize("nulled", [None, (1.0, 0.0, 0.5)])
def test_mixed_bands_reach_their_known_ceiling(nulled):
    rng = np.random.default_rng(0)
    parts = np.stack([hot_pixels(rng, 512), *rng.standard_normal((2, 512, *GRID.shape))], axis=1)
    turn = np.linalg.qr(rng.standard_normal((3, 3)))[0]
    source = np.array([1.0, 0.4, -0.2])
    maps = np.einsum("ab,nbyx->nayx", turn, parts)
    sample = stored(maps, turn @ source, nulled and turn @ nulled)

    def information(gains):
        own = source @ (gains * source)
        if nulled is None:
            return own
        return own - (source @ (gains * nulled)) ** 2 / (nulled @ (gains * nulled))

    eta = information(np.array([KNOWN_ETA, 1, 1])) / information(np.ones(3))
    (found,) = climb(sample, [COMPACT]).evidence
    assert 1 + 0.9 * (eta - 1) - 2 * found.lower.error < found.lower.value
    assert found.lower.value < eta + 3 * found.lower.error
    sigma = (GRID.size * information(np.ones(3))) ** -0.5
    assert found.details.sigma_mf == pytest.approx(sigma, rel=0.01)


def test_reweight_is_tried_only_where_spectra_differ():
    assert "reweight" not in fitted("confusion")[1].fields.columns
    assert "reweight" in fitted("tilt-amplitude")[1].fields.columns


def test_one_pixel_gains_nothing_and_a_wide_source_gains_all():
    """A single draw of a location family is its own best estimate, and many draws reach η."""
    noise = pyverify.model("confusion-beam", shape=(64, 64))
    sample = ModelSample.of(noise, 0)
    ladder = climb(sample, [COMPACT, EXTENDED], ["pointwise"], Effort.QUICK)
    pixel, wide = (find_uses(ladder.folds, number) for number in range(2))
    assert pixel.one_source.value == pytest.approx(1, abs=0.02)
    assert wide.one_source.value == pytest.approx(3.5688, abs=3 * wide.one_source.error + 0.2)
    assert pixel.stack_limit.value < 0.2 < wide.stack_limit.value


def test_the_habit_matches_clipping_by_hand():
    """With no beam, subtracting the peaks over a threshold sets those pixels to zero."""
    rng = np.random.default_rng(0)
    shape = (256, *GRID.shape)
    maps = rng.standard_normal(shape) + 15.0 * (rng.random(shape) < 0.004)
    maps = (maps - maps.mean()) / maps.std()
    uses = find_uses(climb(stored(maps[:, None]), [COMPACT]).folds, 0)

    def clipped(values):
        return np.where(values > uses.habit_threshold, 0, values)

    slope = (clipped(maps + 0.1).mean() - clipped(maps - 0.1).mean()) / 0.2
    by_hand = slope**2 / np.mean(clipped(maps) ** 2)
    assert by_hand > 1.5
    assert uses.habit.value == pytest.approx(by_hand, abs=3 * uses.habit.error + 0.02)
