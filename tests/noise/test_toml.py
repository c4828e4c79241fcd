"""Users' own models in TOML."""

import numpy as np
import pytest

import pyverify


def sigmas(outcome):
    return [cell["sigma_mf"] for cell in outcome.json["cells"]]


@pytest.mark.parametrize("name", pyverify.models())
def test_a_printed_model_reads_back(name, command, tmp_path):
    (tmp_path / "m.toml").write_text(
        command("models", name).out, encoding="utf-8-sig", newline="\r\n"
    )
    assert pyverify.model(tmp_path / "m.toml") == pyverify.model(name)


def test_a_table_of_a_power_law_is_that_power_law(command, tmp_path):
    k = np.array([1 / 128, 0.1, 1])
    (tmp_path / "m.toml").write_text(
        f'floor = 1\nbeam = "20arcsec"\npixel = "4 arcsec"\n[spectrum.sky]\nkind = "table"\n'
        f"k = {k.tolist()}\npower = {(25 / 128**2 / k**3).tolist()}\n"
    )
    own, built_in = (
        command("ceiling", noise, "--json") for noise in (tmp_path / "m.toml", "red-white")
    )
    assert sigmas(own) == pytest.approx(sigmas(built_in))


def test_a_base_is_changed_key_by_key(command, tmp_path):
    (tmp_path / "m.toml").write_text('base = "tilt"\n[spectrum.atmosphere]\namplitude = 5\n')
    assert sigmas(command("ceiling", tmp_path / "m.toml", "--json")) == sigmas(
        command("ceiling", "tilt-slope", "--json")
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("flor = 1", "unknown key 'flor'. Did you mean 'floor'?"),
        ('base = "tilt"\n[spectrum.atmosphere]\nslop = 2', "Did you mean 'slope'?"),
        ('base = "tilt"\n[spectrum.atmosphere.slope]\nmaen = 2', "Did you mean 'mean'?"),
        ('base = "tlt"', "Did you mean 'tilt'?"),
        ("floor = -1", "floor"),
        ("floor = nan", "floor"),
        ("floor = 1\nshape = [99999, 64]", "8192"),
        ("floor = 1\nbeam = 5", "with a unit"),
        ("floor = 1\n[events.a]\ncount = 3", "`kind` must be one of"),
        ("floor = 1,5", "line 1"),
        ("", "needs Gaussian noise"),
        ('[spectrum.a]\nkind = "table"\nk = [0.2, 0.1]\npower = [1, 1]', "must rise"),
        ('[spectrum.a]\nkind = "power-law"\namplitude = 0', "spectrum"),
        ('floor = 1\n[spectrum.a]\nkind = "power-law"\nslope = 900', "spectrum"),
        (
            '[spectrum.a]\nkind = "leakage"\nvariance = {kind = "normal", mean = 0, sd = 9}',
            "negative",
        ),
    ],
)
def test_mistakes_are_named(text, cause, command, tmp_path):
    (tmp_path / "m.toml").write_text(text)
    outcome = command("ceiling", tmp_path / "m.toml")
    assert outcome.status == 2
    assert cause in outcome.err
