"""`stack` gets the gain where it is safe, and its errors cover."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import pyverify
from benchmarks.sky import clustered, gaussians, lognormal, scattered, wise_sources
from pyverify import InputError


def inner(image, margin=10):
    return np.pad(np.ones(np.subtract(image.shape, 2 * margin), bool), margin)


def run(image, places, peaks, **options):
    x, y = np.concatenate(places, axis=1)
    table = {"x": x, "y": y, "g": np.repeat(range(len(places)), [len(x) for x, _ in places])}
    sky = image + gaussians(image.shape, x, y, np.concatenate(peaks), 3)
    return pyverify.stack(sky, table, "g", **{"beam": "3px"} | options)


def misses(result, truth, name="peak"):
    found = [getattr(group, name) for group in result.groups]
    return np.array([(x.value - truth, (x.value - truth) / x.error) for x in found]).T


def test_faint_stacks_beat_the_filter_and_are_covered(confused, saved, rng):
    sigma, score = saved
    places = [draw(inner(confused), 150, rng) for draw in [scattered, clustered] * 35]
    peaks = [lognormal(0.05 * sigma, 0.3, 150, rng) for _ in places]
    result = run(confused, places, peaks, score=score)
    (own, z), (linear, _) = (misses(result, 0.05 * sigma, x) for x in ("peak", "matched_peak"))
    assert np.mean(linear**2) > 1.5 * np.mean(own**2)
    assert 0.75 < np.sqrt(np.mean(z**2)) < 1.2
    assert abs(z.mean()) < 0.4


def test_a_bright_stack_is_the_filters_and_its_population_error_holds_the_scatter(
    confused, saved, rng
):
    peaks = lognormal(20 * saved[0], 0.4, 60, rng)
    result = run(confused, [scattered(inner(confused), 60, rng)], [peaks])
    assert result.peak == result.matched_peak
    assert abs(result.peak.value - peaks.mean()) < 3 * result.peak.error < result.population_error
    assert result.population_error == pytest.approx(peaks.std() / 60**0.5, rel=0.25)


def test_the_population_error_covers_small_groups_of_skewed_fluxes(rng):
    noise = rng.standard_normal((600, 600))
    places = [scattered(inner(noise, 20), 20, rng) for _ in range(120)]
    peaks = [lognormal(1.0, 0.5, 20, rng) for _ in places]
    groups = run(noise, places, peaks, linear=True).groups
    errors = np.array([group.population_error for group in groups])
    bootstrap = np.hypot([x.peak.error for x in groups], np.std(peaks, axis=1) / 20**0.5)
    missed = np.array([abs(group.peak.value - 1) for group in groups])
    assert np.mean(missed < errors) == pytest.approx(0.68, abs=0.07)
    assert 1 < np.median(errors / bootstrap) < 1.2


def test_a_chance_hit_on_the_brightest_object_is_in_the_error(rng):
    noise = rng.standard_normal((400, 400))
    noise += gaussians(noise.shape, np.array([200.0]), np.array([150.0]), 60, 3)
    x, y = scattered(inner(noise, 20), 200, rng)
    x[0], y[0] = 200.8, 150.5
    result = run(noise, [(x, y)], [np.full(200, 0.5)], linear=True)
    assert 0.15 < result.peak.value - 0.5 < 2 * result.peak.error
    assert any("far brighter than the rest" in note for note in result.notes)


def test_a_few_bright_members_are_not_lost_to_the_score(confused, saved, rng):
    peaks = np.where(np.arange(1500) < 25, 7 * saved[0], 0)
    result = run(confused, [scattered(inner(confused), 1500, rng)], [peaks], score=saved[1])
    assert result.score_weight < 0.5
    assert abs(result.peak.value - peaks.mean()) < 2.5 * result.peak.error
    assert any("scatter by more" in note for note in result.notes)


def test_a_neighbouring_group_does_not_leak_in(rng):
    noise = rng.standard_normal((200, 200))
    x, y = scattered(inner(noise, 14), 150, rng)
    places, peaks = [(x, y), (x + 1.5, y - 1)], [np.full(150, 30.0), np.zeros(150)]
    bright, blank = run(noise, places, peaks, linear=True).groups
    assert abs(bright.peak.value - 30) < 3 * bright.peak.error < 0.3
    assert abs(blank.peak.value) < 3 * blank.peak.error < 0.3


def test_gaussian_noise_gives_the_closed_form_and_no_gain(rng):
    noise = rng.standard_normal((256, 256)) + 40 + np.linspace(0, 30, 256)
    result = run(noise, [scattered(inner(noise), 400, rng)], [np.full(400, 0.05)])
    sigma = 1 / np.sqrt(np.pi * (3 / 2.355) ** 2)
    assert result.sigma_mf == pytest.approx(sigma, rel=0.03)
    assert result.peak.error == pytest.approx(sigma / 20, rel=0.08)
    assert result.population_error < 1.2 * result.peak.error
    assert abs(result.peak.value - result.matched_peak.value) < 0.1 * result.peak.error
    assert abs(result.peak.value - 0.05) < 3 * result.peak.error
    assert abs(result.null.value) < 4 * result.null.error


@pytest.mark.parametrize("avoided", [False, True])
def test_a_bright_object_biases_neither_random_positions_nor_ones_that_avoid_it(rng, avoided):
    sky = rng.standard_normal((256, 256)) + gaussians((256, 256), [120], [130], 300, 3)
    allowed = inner(sky, 7)
    allowed[115:146, 105:136] = not avoided
    result = run(sky, [scattered(allowed, 3000, rng)], [np.zeros(3000)], linear=True)
    assert abs(result.peak.value) < 2.5 * result.peak.error
    assert (result.peak.error < 0.015) == avoided


def test_deep_pixels_get_the_weight(rng):
    rms = np.where(np.arange(256) < 128, 1.0, 5.0) * np.ones((256, 1))
    noise = rms * rng.standard_normal(rms.shape)
    places = [scattered(inner(noise), 600, rng)]
    result = run(noise, places, [np.ones(600)], depth=rms, depth_kind="rms", linear=True)
    best = 1 / np.sqrt(np.pi * (3 / 2.355) ** 2 * 300 * (1 + 1 / 25))
    assert result.peak.error == pytest.approx(best, rel=0.2)
    assert abs(result.peak.value - 1) < 3 * best


def test_bands_join_and_a_nulled_spectrum_does_not_leak(rng):
    shape, sed, other = (112, 112), np.array([1, 0.6, 0.3]), np.array([0.2, 1, 2])
    x, y = scattered(inner(np.empty(shape), 14), 50, rng)
    sources = np.array([gaussians(shape, x, y, 1, fwhm) for fwhm in (3, 4, 5)])
    sky = rng.standard_normal((3, *shape)) + 0.5 * sed[:, None, None] * sources
    options = {"beam": ["3px", "4px", "5px"], "sed": sed.tolist(), "linear": True}
    rows = {"x": x, "y": y}
    joined = pyverify.stack(sky, rows, **options)
    assert abs(joined.peak.value - 0.5) < 3 * joined.peak.error
    information = np.pi * (sed * np.array([3, 4, 5]) / 2.355) ** 2
    assert joined.sigma_mf == pytest.approx(information.sum() ** -0.5, rel=0.1)

    dirty = sky + 10 * joined.sigma_mf * other[:, None, None] * sources
    clean, nulled = (pyverify.stack(x, rows, null=other.tolist(), **options) for x in (sky, dirty))
    assert abs(nulled.peak.value - clean.peak.value) < 0.1 * clean.peak.error
    assert abs(clean.peak.value - 0.5) < 3 * clean.peak.error


def test_the_command_stacks_two_fields_in_jansky(command, write_map, rng):
    tables = []
    for name, centre in ("a.fits", (150, 2)), ("b.fits", (359.99, -30)):
        x, y = scattered(inner(np.empty((128, 128))), 40, rng)
        image = rng.standard_normal((128, 128)) + gaussians((128, 128), x, y, 2, 3)
        tables.append(write_map(image, name, centre).pixel_to_world_values(x, y))
    ra, dec = np.concatenate([*tables, [[10], [10]]], axis=1)
    Table({"RA": ra, "Dec": dec, "kind": ["<b>$x^"] * 80 + ["far"]}).write("rows.csv")
    line = "stack", "a.fits", "b.fits", "--at", "rows.csv", "--by", "kind"
    record = command(*line, "--json", "--report", "page.html").json
    near, far = record["groups"]
    assert (near["name"], near["count"], far["count"], far["peak"]) == ("<b>$x^", 80, 0, None)
    assert near["flux"]["value"] == pytest.approx(2e-3, abs=2e-4)
    assert record["read"]["beam"]["text"]
    assert "1 lie off the map" in record["notes"][0]
    assert pyverify.Stack.model_validate(record).group("far").rows == 1
    page = Path("page.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 2
    assert "<b>$x^" not in page


@pytest.mark.parametrize(
    ("rows", "by", "cause"),
    [
        ({"x": [500.0], "y": [3.0]}, None, "misses the map.*x = 500"),
        ({"x": [1.0], "y": [1.0]}, None, "within 6 pixels"),
        ({"ra": [1.0], "dec": [1.0]}, None, "the map has none"),
        ({"x": [30.0] * 2, "y": [30.0] * 2, "g": ["a", "b"]}, "g", "'a', 'b' lie at the same"),
        ({"x": [30.0], "y": [30.0], "mass": [1]}, "mas", "Did you mean 'mass'"),
        ({"x": np.ones(501), "y": np.ones(501), "g": range(501)}, "g", "limit is 500 groups"),
    ],
)
def test_refusals_name_the_cause(rng, rows, by, cause):
    with pytest.raises(InputError, match=cause):
        pyverify.stack(rng.standard_normal((80, 80)), rows, by, beam="3px")


def test_the_real_wise_sources_are_detected(real_data):
    sources = wise_sources(fits.open(real_data / "NGC5584_WISE_12.fits.gz")[0])
    result = pyverify.stack(
        real_data / "NGC5584_SPIRE_250.fits.gz", sources, beam="18arcsec", linear=True
    )
    assert result.peak.value > 10 * result.peak.error
    assert abs(result.null.value) < result.peak.error
