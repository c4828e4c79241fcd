"""The page, its figures and its table."""

import csv
import json
import re

import numpy as np

from pyverify.campaign.run import run_campaign

FIGURES = "ceilings sweep-1 gallery fisher-bands information-spectra channels envelopes"


def test_the_page_holds_every_figure_and_loads_nothing(reference):
    page = (reference / "report.html").read_text(encoding="utf-8")
    for name in FIGURES.split():
        assert (reference / "figures" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (reference / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    sources = re.findall(r'(?:src|href)="(.{15})', page)
    assert sources == ["data:image/png;"] * len(FIGURES.split())


def test_noise_without_a_floor_has_a_table_of_its_own(reference):
    page = (reference / "report.html").read_text(encoding="utf-8")
    floored, floorless = re.findall(r"<table>.*?</table>", page, re.DOTALL)
    assert ("white" in floored, "tilt-amplitude" in floored) == (True, False)
    assert ("white" in floorless, "tilt-amplitude" in floorless) == (False, True)


def test_the_table_has_the_stored_values_in_full(reference):
    rows = list(csv.DictReader((reference / "table.csv").read_text().splitlines()))
    stored = json.loads((reference / "cells" / "tilt-slope,floor=1.0.json").read_text())
    lower = stored["result"]["cells"][1]["lower"]
    assert (len(rows), rows[-1]["model.floor"], rows[-1]["template"]) == (10, "1.0", "extended")
    assert [float(rows[-1][key]) for key in ("lower", "lower_error")] == [*lower.values()][:2]


def test_a_rerun_draws_only_a_report_that_has_changed(tmp_path):
    (tmp_path / "c.toml").write_text('[[cell]]\nnoise = "white"')
    page, figure = tmp_path / "out/report.html", tmp_path / "out/figures/ceilings.pdf"

    def run():
        run_campaign(tmp_path / "c.toml", tmp_path / "out")
        return page.stat().st_mtime_ns

    assert run() == run()
    figure.unlink()
    run()
    assert figure.is_file()
    (tmp_path / "c.toml").write_text('title = "Renamed"\n[[cell]]\nnoise = "white"')
    run()
    assert "Renamed" in page.read_text(encoding="utf-8")


def test_a_users_text_stays_text(tmp_path):
    template = "=$x^$.npy"
    np.save(tmp_path / template, np.outer([1, 2, 1], [1, 2, 1]))
    (tmp_path / "c.toml").write_text(
        f'title = "<b>mine</b>"\n[[cell]]\nnoise = "white"\ntemplates = ["{template}"]'
    )
    run_campaign(tmp_path / "c.toml", tmp_path / "out").require()
    assert "<b>" not in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert f",'{template}," in (tmp_path / "out" / "table.csv").read_text()
