"""One preparation serves every command: it is saved, applied to other maps, and covers them all."""

import json

import numpy as np
import pytest

import pyverify
from pyverify.core.beams import GaussianBeam
from pyverify.core.grid import Grid, power
from pyverify.core.templates import COMPACT
from pyverify.data.dataset import ArrayPlanes, Band, Dataset
from pyverify.data.preparation import cleaning
from pyverify.data.preparation.preparation import Preparation
from pyverify.data.preparation.prepared import prepare
from pyverify.data.preparation.tiles import cut
from tests.fields import correlated_bands, frequencies, gaussian_maps, survey_map

BEAM = GaussianBeam(fwhm=3)


def dataset(values):
    return Dataset.of("map", values, BEAM)


def stars(side, count, fwhm, peak, seed=0):
    """Gaussian sources at random positions, on white noise."""
    rng, axis = np.random.default_rng(seed), np.arange(side)
    y, x = np.exp(-4 * np.log(2) * ((axis - rng.uniform(0, side, (2, count, 1))) / fwhm) ** 2)
    return rng.normal(size=(side, side)) + (y.T * peak) @ x


def test_a_saved_preparation_whitens_another_map():
    card, arrays = prepare(dataset(survey_map(300))).preparation.state()
    restored = Preparation.restore(json.loads(json.dumps(card)), arrays)
    (field,) = prepare(dataset(survey_map(250, seed=5)[:, :210] + 7), preparation=restored).fields()
    values = field.whitened[0]
    assert values[field.known].std() == pytest.approx(1, abs=0.02)
    assert abs(np.mean(values[1:] * values[:-1])) < 0.02


def test_a_source_in_the_map_comes_out_as_the_whitened_source():
    prepared, grid = prepare(dataset(survey_map(300))), Grid((96, 96))
    image = np.fft.fftshift(grid.inverse(prepared.shown(COMPACT, grid)), axes=(1, 2))
    expected = np.fft.fftshift(grid.inverse(prepared.source(COMPACT, grid)), axes=(1, 2))
    whitened, known = prepared.preparation.whiten(image)
    assert whitened[:, known] == pytest.approx(expected[:, known], abs=0.002 * expected.max())


def test_panels_and_their_tiles_cover_each_pixel_once(monkeypatch):
    monkeypatch.setattr(cleaning, "_PANEL", 128)
    prepared, times = prepare(dataset(survey_map(300))), np.zeros((500, 500), int)
    for field in prepared.fields(halo=32):
        tiles, own = cut(field, 3), np.zeros_like(times)
        for (_, y, x), fade in zip(tiles.origins + 100, tiles.fade, strict=True):
            own[y : y + len(fade), x : x + len(fade)] += tiles.block & (fade > 0)
        core = tuple(
            slice(at + 100 + x.start, at + 100 + x.stop)
            for at, x in zip(field.origin[1:], field.core, strict=True)
        )
        times[core] += own[core]
    times = times[100:400, 100:400]
    assert times.max() == 1
    assert times[10:-10, 10:100].all()
    assert times[10:100, 10:-10].all()
    assert np.array_equal(prepared.usable(0, slice(90, 220)), np.isfinite(survey_map(300))[90:220])


def test_bright_objects_are_masked_and_can_be_kept():
    prepared = prepare(dataset(values := stars(200, 3, 3, 30, seed=2)))
    assert "Masked 3 detected sources" in prepared.notes[0]
    brightest = np.unravel_index(values.argmax(), values.shape)
    assert not prepared.usable(0)[brightest]
    assert prepared.usable(0).mean() > 0.97
    (field,) = prepared.fields(keep_sources=True)
    assert field.sources[brightest]
    assert field.cleaned[0][brightest] == pytest.approx(values.max(), abs=0.1)
    assert prepare(dataset(values), threshold=None).usable(0).all()


def test_a_second_field_of_another_shape_is_masked_too():
    first, second = stars(200, 3, 3, 60, seed=2), stars(200, 2, 3, 60, seed=3)
    second[170:] = np.nan
    prepared = prepare(dataset(np.array([first, second])))
    for index, values in enumerate((first, second)):
        assert np.abs(values[prepared.usable(index)]).max() < 6


def test_a_crowded_field_raises_the_threshold():
    prepared = prepare(
        dataset(stars(300, 300, 3, 10 * np.random.default_rng(1).pareto(1.5, 300))), 4
    )
    assert "so crowded" in prepared.notes[0]
    assert len(prepared.tiles(3, 2**23, 0)) >= 16


@pytest.mark.parametrize(("fwhm", "words"), [(3, None), (5, "about 5"), (2, "about 2")])
def test_real_sources_check_the_beam(fwhm, words):
    found = [
        x.text for x in prepare(dataset(stars(300, 20, fwhm, 20))).findings if x.step == "beam"
    ]
    assert len(found) == (words is not None)
    assert all(words in text for text in found)


def test_sky_through_a_sharp_beam_onto_a_floor_is_not_a_filter():
    spectrum = 1 + 100 * np.exp(-((frequencies((300, 300)) / 0.14) ** 4))
    assert all(x.step != "low-pass" for x in prepare(dataset(gaussian_maps(spectrum))).findings)


@pytest.mark.parametrize("count", [2, 5])
def test_the_bands_of_one_field_are_whitened_together(count):
    maps, truth = correlated_bands(count, 192)
    prepared = prepare(maps)
    (field,), grid = prepared.fields(), Grid(maps.shape)
    found = grid.total(power(prepared.source(COMPACT, grid))).sum() ** -0.5
    # A field this small measures σ_MF to 2%.
    assert found == pytest.approx(truth, rel=0.05)
    assert np.cov(field.whitened[:, field.known]) == pytest.approx(np.eye(count), abs=0.03)


def test_a_band_that_repeats_another_is_refused():
    values = survey_map(200, hole=0)
    maps = Dataset("twice", ArrayPlanes(np.array([[values, 2 * values]]), True), (Band(BEAM),) * 2)
    with pytest.raises(pyverify.InputError, match="one band repeats"):
        prepare(maps)


def test_the_picture_shows_the_map_its_mask_and_its_spectrum():
    values = 2 * stars(200, 3, 3, 30, seed=2)
    values[:40] = np.nan
    picture = prepare(dataset(values)).picture(COMPACT)
    thumbnail, masked = picture.thumbnail()
    y, x = np.array(np.unravel_index(np.nanargmax(values), values.shape)) // picture.block
    assert masked[y, x]
    assert masked.mean() < 0.03
    assert np.isnan(thumbnail[: 40 // picture.block]).all()
    assert np.median(picture.noise) == pytest.approx(4, rel=0.05)
    inside = np.abs(picture.edges[:-1] + np.diff(picture.edges) / 2) < 1
    assert np.sum(picture.counts, where=inside) / sum(picture.counts) == pytest.approx(
        0.68, abs=0.03
    )
