"""`measure` and `filter` against known sources."""

import csv
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import pyverify
from benchmarks.sky import apart, gaussians
from pyverify import InputError
from pyverify.data.weights import write_weights

SIGMA = 1 / np.sqrt(np.pi * (3 / 2.355) ** 2)


def test_faint_sources_gain_and_bright_ones_move_to_the_filter(confused, saved, rng):
    sigma, score = saved
    x, y = apart(np.pad(np.ones((290, 290), bool), 15), 11, rng)
    bright = np.arange(len(x)) % 8 == 0
    truth = sigma * np.where(bright, 40, 0.5)
    true = (at + bright * rng.normal(0, 1 / 3, len(x)) for at in (x, y))
    sky = confused + gaussians(confused.shape, *true, truth, 3)
    result = pyverify.measure(sky, {"x": x, "y": y}, beam="3px", score=score)
    own, linear = (np.array(result[name] - truth) for name in ("peak", "matched_peak"))
    assert np.mean(linear[~bright] ** 2) > 1.1 * np.mean(own[~bright] ** 2)
    assert abs(own[~bright].mean()) < 0.15 * sigma
    assert np.array_equal(own[bright], linear[bright])
    for rows in bright, ~bright:
        assert 0.6 < np.mean((abs(own) < result["peak_error"])[rows]) < 0.87
    assert any("off their positions" in note for note in result.notes)


def test_blends_match_least_squares_between_pixels_on_a_gradient(rng):
    x, y = np.array([40.3, 42.1, 41.2, 90.5, 70.0]), np.array([60.7, 61.4, 63.5, 30.5, 90.0])
    truth = np.array([200, 5, -30, 1000, 0.0])
    sky = rng.standard_normal((128, 128)) + gaussians((128, 128), x, y, truth, 3)
    design = np.array(
        [gaussians((128, 128), [a], [b], 1, 3).ravel() for a, b in zip(x, y, strict=True)]
    )
    covariance = np.linalg.inv(design @ design.T)
    errors = np.sqrt(np.diag(covariance))
    result = pyverify.measure(
        sky + 9 + np.linspace(0, 20, 128), np.c_[x, y], beam="3px", linear=True
    )
    assert np.array(result["peak_error"]) == pytest.approx(errors, rel=0.1)
    assert np.all(abs(result["peak"] - covariance @ design @ sky.ravel()) < 0.8 * errors)
    assert result["flag"].tolist() == [16, 16, 16, 0, 0]


def test_every_row_comes_back_with_its_own_text(command, write_map, rng):
    image = rng.standard_normal((160, 160)) + gaussians((160, 160), [30.4], [100.2], 50, 3)
    image[60:100, 60:100] = image[130, 130] = np.nan
    wcs = write_map(image)
    x, y = [30.4, 80, 900, 130, 50, 50], [100.2, 80, 80, 130, 30, 30]
    places = wcs.pixel_to_world(x, y).to_string("hmsdms", sep=":", precision=4)
    names = ["007", "=1+1", "é", "a,b", "1.50", "twin"]
    rows = [[n, *at.split(), "1.10"] for n, at in zip(names, places, strict=True)]
    rows = [["id", "RA", "DEC", "flux"], *rows, ["none", "", "", ""]]
    with Path("rows.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    outcome = command(
        "measure", "map.fits", "--at", "rows.csv", "-o", "out.csv", "--report", "p.html"
    )
    assert "Measured 4 of 7 rows" in outcome.out
    assert "'flux_measured'" in outcome.err
    written = list(csv.reader(Path("out.csv").read_text(encoding="utf-8").splitlines()))
    rows[2][0] = "'=1+1"
    assert [row[:4] for row in written] == rows
    table = Table.read("out.csv")
    assert table["flag"].tolist() == [0, 4, 2, 8, 16, 16, 1]
    assert np.isnan(table["peak"]).tolist() == [False, True, True, False, False, False, True]
    assert table["flux_measured"][0] == pytest.approx(0.05, abs=3e-3 * SIGMA)
    assert table["peak_error"][4] > 30 * SIGMA

    refused = command("measure", "map.fits", "--at", "rows.csv", "-o", "rows.csv")
    assert (refused.status, "one of the inputs" in refused.err) == (2, True)


def test_too_many_rows_for_the_beams_are_sent_to_stack(rng):
    with pytest.raises(InputError, match=r"too crowded.*`stack`"):
        pyverify.measure(rng.standard_normal((80, 80)), rng.uniform(10, 70, (900, 2)), beam="3px")


def test_filter_writes_maps_and_peaks(command, write_map, rng):
    x, y = np.array([50.3, 120.5]), np.array([140.0, 60.6])
    image = rng.standard_normal((200, 200)) + gaussians(
        (200, 200), x, y, np.array([40, 9]) * SIGMA, 3
    )
    wcs = write_map(image)
    line = "filter", "map.fits", "-o", "f.fits", "--peaks", "p.ecsv", "--linear"
    record = command(*line, "--json", "--report", "p.html").json
    with fits.open("f.fits") as file:
        assert [unit.name for unit in file] == ["AMPLITUDE", "ERROR", "SIGNIFICANCE"]
        assert WCS(file[2].header).wcs.compare(wcs.wcs, cmp=1, tolerance=1e-10)
        assert file[0].header["BUNIT"] == "mJy/beam"
        amplitude, error = file[0].data, file[1].data
        assert np.isnan(amplitude[0, 0])
        assert np.nanmedian(error) == pytest.approx(SIGMA, rel=0.05)
        assert np.std((amplitude / error)[10:50, 10:190]) == pytest.approx(1, abs=0.1)
    peaks = Table.read("p.ecsv")
    assert np.hypot(peaks["x"] - x, peaks["y"] - y).max() < 0.5
    assert np.array(peaks["peak"]) == pytest.approx(np.array([40, 9]) * SIGMA, abs=3 * SIGMA)
    assert peaks["false_peaks"].max() < 1e-6 < record["false_peaks"] < 0.1
    blank, *_, at_limit, _, _, _, sure = record["injections"]
    assert blank["completeness"]["value"] < 0.01 < 0.98 < sure["completeness"]["value"]
    assert 0.45 < at_limit["completeness"]["value"] < 0.65
    assert 1.1 < at_limit["boosting"]["value"] < 1.25


def test_false_peaks_are_those_of_gaussian_noise(rng):
    found = pyverify.filter(
        rng.standard_normal((400, 400)), beam="4px", peaks=True, threshold=3, linear=True
    )
    assert found.peak_count == pytest.approx(found.false_peaks, rel=0.45)


def test_no_block_is_scored_by_a_fit_that_saw_it(confused, monkeypatch):
    """Each fit is replaced by one that fails on any tile that it was given to learn from."""

    def key(tile):
        return np.round(tile[0, 3, 1:5], 2).tobytes()

    def remembering(sample, templates, *, splits, **_):
        def fold(split):
            seen = {key(sample.modes[i]) for i in (*split.fit, *split.validate)}

            def score(modes, weights):
                assert not seen & {key(tile) for tile in modes}
                scored.update(key(tile) for tile in modes)
                return modes

            score.is_linear = False
            return SimpleNamespace(score=lambda _: score)

        offered.update(key(tile) for tile in sample.modes)
        return [fold(split) for split in splits]

    offered, scored = set(), set()
    monkeypatch.setattr("pyverify.photometry.scoring.fit_scores", remembering)
    pyverify.filter(confused, beam="3px")
    assert len(offered) > 50
    assert offered <= scored


def test_a_file_that_is_no_score_is_refused(confused, tmp_path):
    write_weights(tmp_path / "other.safetensors", '{"kind": "resnet"}', {"w": np.ones(2)})
    with pytest.raises(InputError, match="not a score that --save-score wrote"):
        pyverify.filter(confused, beam="3px", score=tmp_path / "other.safetensors")
