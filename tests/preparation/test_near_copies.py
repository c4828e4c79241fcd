"""Maps that share their noise count once, and independent maps are never mistaken for them."""

import numpy as np
import pytest
from scipy import ndimage

import pyverify
from pyverify.data.dataset import Dataset
from pyverify.data.preparation import repeats
from pyverify.data.preparation.repeats import near_copies
from tests.fields import gaussian_maps, red_spectrum


def stack(count, seed=0):
    return gaussian_maps(red_spectrum((48, 48)), count, seed)


def normal(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape)


def test_fields_that_were_reduced_several_times_give_no_gain(ceiling_of):
    maps = np.repeat(stack(25), 8, axis=0) + 0.05 * stack(200, seed=99)
    many, once = (
        ceiling_of(x, beam="3px", periodic=True, rungs=["reweight", "quadratic"]).cells[1]
        for x in (maps, maps[::8])
    )
    assert many.verdict == "nothing found"
    assert many.sigma_mf == pytest.approx(once.sigma_mf, abs=once.sigma_mf_error)
    assert many.sigma_mf_error > 0.7 * once.sigma_mf_error
    assert any("175 repeated" in note for note in many.notes)


@pytest.mark.parametrize("sky", [0, 30])
def test_running_averages_are_thinned(sky):
    maps = ndimage.uniform_filter1d(stack(200), 10, axis=0) + sky * normal(48, 48)
    kept = np.flatnonzero(~near_copies(Dataset.of("frames", maps)))
    assert len(kept) >= 15
    assert np.diff(kept).min() >= 6


def test_copies_are_found_past_the_sample(monkeypatch):
    monkeypatch.setattr(repeats, "_SCREENED", 32)
    maps = np.tile(stack(50), (3, 1, 1)) + 0.1 * stack(150, seed=9)
    assert near_copies(Dataset.of("maps", maps)).tolist() == [False] * 50 + [True] * 100


INDEPENDENT = {
    "levels far apart": lambda: stack(200) * 10 ** normal(200, 1, 1),
    "a shared sky": lambda: stack(200) + 30 * normal(48, 48),
    "a sky of varying strength": lambda: stack(200) + normal(200, 1, 1) * 9 * normal(48, 48),
    "little coverage": lambda: np.where(
        np.arange(48) < 2 + np.arange(400)[:, None, None] % 46, stack(400), np.nan
    ),
    "sparse counts": lambda: np.random.default_rng(0).poisson(0.3, (200, 48, 48)),
    "loud smooth maps": lambda: pyverify.model("pca-leakage", shape=(32, 32)).draw(1000),
}


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_maps_are_all_kept(name):
    assert not near_copies(Dataset.of(name, INDEPENDENT[name]())).any()


def test_a_near_copy_of_a_training_map_is_not_tested_on():
    maps = np.concatenate([stack(60), stack(60)[:30] + 0.1 * stack(30, seed=9)])
    trained = pyverify.train("matched", maps, "compact", beam="3px", region="0:30")
    assert pyverify.certify(trained, maps, "compact", beam="3px").count == 30


def test_a_cube_with_its_maps_last_is_refused(command, tmp_path):
    np.save(tmp_path / "cube.npy", np.moveaxis(stack(40), 0, -1))
    outcome = command("ceiling", tmp_path / "cube.npy", "--beam", "3px")
    assert outcome.status == 2
    assert "last axis" in " ".join(outcome.err.split())
