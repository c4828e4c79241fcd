"""Models with bands: their maps against their covariance, and their exact values against NumPy."""

import numpy as np
import pytest
import tomli_w

import pyverify
from pyverify.core.grid import power
from pyverify.core.multifilter import mix
from pyverify.core.templates import COMPACT

SHAPE = (32, 33)
TWO = {"bands": ["a", "b"], "shape": SHAPE, "beam": "none", "floor": [1.0, 2.0], "sed": [1.0, 0.5]}


def everything():
    """Every kind of part at once, with a response that is complex."""
    level = {"kind": "normal", "mean": 2, "sd": 0.5}
    return pyverify.model(
        "herschel",
        shape=SHAPE,
        spectrum={
            "air": {"kind": "power-law", "amplitude": 60, "sed": [1, 2, 3], "correlation": 0.7},
            "sky": {"kind": "white", "rms": level, "sed": "dust:20,2,0"},
        },
        events={
            "hits": {
                "kind": "stamps",
                "count": 40,
                "amplitude": level,
                "decay": 3,
                "sed": [1, -2, 0],
            }
        },
    )


@pytest.mark.parametrize("model", [everything(), everything().surrogate()])
def test_the_maps_have_the_stated_covariance_and_no_mean(model):
    white = mix(model.matched_filter(COMPACT).whitener, model.grid.forward(model.draw(600, seed=1)))
    found = np.einsum("nayx,nbyx->abyx", white, white.conj()) / len(white)
    low = model.grid.k < 0.1
    assert found[..., low].mean(axis=-1) == pytest.approx(np.eye(3), abs=0.06)
    assert found[..., ~low].mean(axis=-1) == pytest.approx(np.eye(3), abs=0.02)
    assert np.abs(white[:, :, 0, 0].mean(axis=0)).max() < 4 / len(white) ** 0.5


def test_a_map_depends_on_its_seed_and_index_alone():
    model = everything()
    assert (model.draw(5, seed=2)[3] == model.draw(1, seed=2, start=3)[0]).all()
    assert (model.draw(1, seed=2) != model.draw(1, seed=3)).all()


def test_counts_at_a_frequency_are_in_millijansky_whatever_the_unit():
    counts = {"kind": "table", "flux": [9.999, 10.001], "dn_ds": [5e6, 5e6], "sed": "dust:30,2,1"}
    model = pyverify.model(
        bands=["300GHz", "600GHz"],
        unit=["Jy/beam", "MJy/sr"],
        floor=1e-3,
        counts={"one": counts | {"at": "600GHz"}},
    )
    pixel = np.radians(model.pixel / 3600) ** 2
    assert model.all_events[0].response[1, 0, 0].real * pixel * 1e9 == pytest.approx(1)


@pytest.mark.parametrize("null", [None, [1.0, 1.0]])
def test_gaussian_bands_give_the_internal_linear_combination(null):
    sky = {"kind": "white", "rms": 3, "sed": [1, 1.2]}
    result = pyverify.ceiling(pyverify.model(**TWO, spectrum={"sky": sky}), "compact", null=null)
    covariance = np.diag([1.0, 4.0]) + 9 * np.outer([1, 1.2], [1, 1.2])
    spectra = np.array([TWO["sed"]] + ([null] if null else [])).T
    fisher = spectra.T @ np.linalg.solve(covariance, spectra)
    assert result.exact
    assert result.lower.value == 1
    assert result.sigma_mf**2 == pytest.approx(np.linalg.inv(fisher)[0, 0])
    assert result.bands.best_band == 0
    assert result.bands.gain == pytest.approx(fisher[0, 0] * covariance[0, 0])
    assert result.bands.null_cost == (null and pytest.approx(result.sigma_mf**2 * fisher[0, 0]))


def test_the_filter_gives_one_for_the_source_and_zero_for_the_null():
    model = everything().replace(null="cmb")
    matched = model.matched_filter(COMPACT)
    images = model.grid.inverse(np.array(model.sources(COMPACT, model.grid)))
    assert matched(np.roll(images, model.grid.centre, (-2, -1))) == pytest.approx([1, 0], abs=1e-9)
    assert matched(model.surrogate().draw(1000)).std() == pytest.approx(matched.sigma, rel=0.08)


@pytest.mark.parametrize(("null", "correlation"), [(None, 1.0), ([1, 0.1, -1], 0.6)])
def test_a_mixture_agrees_with_dense_matrices(null, correlation):
    """The maps are so small that they hardly show their latent."""
    levels, colour, sed = [0.3, 2.5], np.array([1, 2, -1]), np.array([1, 1.5, 0.2])
    air = {"kind": "white", "rms": {"kind": "discrete", "values": levels}, "sed": colour.tolist()}
    model = pyverify.model(
        bands=["a", "b", "c"],
        shape=(2, 2),
        beam="none",
        floor=[1, 0.5, 2],
        spectrum={"air": air | {"correlation": correlation}},
    )
    result = pyverify.ceiling(model, "compact", sed=sed, null=null, effort="quick")

    between = np.outer(colour, colour) * (correlation + (1 - correlation) * np.eye(3))
    matrices = np.array([np.diag([1, 0.25, 4]) + x**2 * between for x in levels])
    rng, count = np.random.default_rng(0), 200_000
    roots = np.linalg.cholesky(matrices)[rng.integers(2, size=count)]
    maps = roots @ rng.standard_normal((count, 3, 4))
    scores = np.linalg.inv(matrices)[:, None] @ maps
    odds = np.exp(-(scores * maps).sum((2, 3)) / 2) / np.linalg.det(matrices)[:, None] ** 2
    score = np.einsum("zn,znbp->nbp", odds / odds.sum(0), scores)
    spectra = np.array([sed] + ([null] if null else [])).T

    def variance(information):
        return np.linalg.inv(spectra.T @ information @ spectra)[0, 0]

    linear = variance(np.linalg.inv(matrices.mean(0)))
    truth = linear / variance(np.einsum("nap,nbp->ab", score, score) / (4 * count))
    oracle = linear / np.mean([variance(x) for x in np.linalg.inv(matrices)])
    assert result.exact
    assert result.lower.value == pytest.approx(truth, rel=0.01)
    assert result.one_source == pytest.approx(oracle)
    assert result.lower.value * 1.01 < result.well_inferable < result.complete_data


def test_one_band_is_the_single_band_model():
    tilt = pyverify.model("tilt-slope", shape=SHAPE)
    air = tilt.spectrum["atmosphere"].model_dump() | {"sed": [1]}
    banded = pyverify.model(bands=["a"], shape=SHAPE, floor=0.27, spectrum={"air": air}, sed=[1])
    one, other = (pyverify.ceiling(x, "compact", effort="quick") for x in (tilt, banded))
    assert other.sigma_peak == pytest.approx(one.sigma_peak)
    assert other.lower.value == pytest.approx(one.lower.value, rel=5e-3)
    assert other.one_source == pytest.approx(one.one_source)


def test_the_built_in_confusion_is_what_the_manual_says():
    herschel, ground = (pyverify.model(name).all_events[0] for name in ("herschel", "ground"))
    rms = np.sqrt(np.diag(herschel.grid.total(herschel.covariance.real)) / herschel.grid.size)
    assert rms == pytest.approx([6.1, 6.3, 5.7], abs=0.05)
    at_3000 = ground.covariance[2, 2, 0, 0].real * (3000 * np.radians(0.5 / 60)) ** 2 / (2 * np.pi)
    assert at_3000 == pytest.approx(63, abs=0.5)
    assert power(ground.response[0]).max() < power(ground.response[2]).max()


@pytest.mark.parametrize("name", ["herschel", "ground"])
def test_a_model_survives_toml_and_its_tables_merge(name, tmp_path):
    model, path = pyverify.model(name), tmp_path / "own.toml"
    path.write_text(tomli_w.dumps(model.model_dump(mode="json", exclude_none=True)))
    assert pyverify.model(path) == model
    path.write_text(f'base = "{name}"\nfloor = 1\n[counts.galaxies]\nphi = 7\nscatter = 0\n')
    changed, old = pyverify.model(path), model.counts["galaxies"]
    new = changed.counts["galaxies"]
    assert (new.part.phi, new.scatter, changed.floor) == (7, 0, (1, 1, 1))
    assert (new.part.knee, new.sed) == (old.part.knee, old.sed)
    assert not pyverify.model(name, counts={"galaxies": False}).counts


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"beam": ["1px", "2px", "3px"]}, "beam has 3 values, and there are 2 bands"),
        ({"sed": [1, 2, 3]}, "--sed has 3 values, and there are 2 bands"),
        ({"sed": None}, "needs the source's spectrum"),
        ({"sed": "sz"}, "needs each band's frequency"),
        ({"null": [2, 1]}, "parallel"),
        ({"bands": ["150", "220"]}, "not a frequency or a wavelength"),
        ({"spectrum": {"x": {"kind": "white", "rms": 1}}}, "spectrum.x.sed: Field required"),
        ({"spectrum": {"x": {"kind": "white", "rns": 1, "sed": [1, 1]}}}, "Did you mean 'rms'"),
        ({"spectrum": {"x": {"kind": "white", "rms": 1, "sed": [1]}}}, "spectrum.x.sed has 1"),
        ({"floor": 0, "spectrum": {"x": {"kind": "white", "rms": 1, "sed": [1, 1]}}}, "no noise"),
    ],
)
def test_a_model_that_cannot_be_used_says_why(changes, cause):
    with pytest.raises(pyverify.InputError, match=cause):
        pyverify.ceiling(pyverify.model(**TWO | changes), "compact")


def test_a_single_band_takes_no_spectrum():
    with pytest.raises(pyverify.InputError, match="white has one band"):
        pyverify.ceiling("white", sed="1,2")
