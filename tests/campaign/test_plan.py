"""Campaign files: what they expand to, and what is refused."""

import numpy as np
import pytest

import pyverify
from pyverify.campaign.plan import built_in, load_plan

CELL = '[[cell]]\nnoise = "white"\n'


@pytest.fixture
def plan(tmp_path):
    def load(text, **options):
        (tmp_path / "mine.toml").write_bytes(text.encode())
        return load_plan(tmp_path / "mine.toml", **options)

    return load


@pytest.mark.parametrize("name", built_in())
def test_each_built_in_campaign_loads(name):
    assert load_plan(name).cells


def test_the_taxonomy_has_every_model_and_the_floorless_set_no_floor():
    cells = load_plan("taxonomy").cells
    assert [cell.name for cell in cells] == list(pyverify.models())
    assert all(cell.task.ladder and len(cell.task.templates) == 2 for cell in cells)
    assert not any(cell.task.resolved().model.floor for cell in load_plan("floorless").cells)


def test_a_sweep_is_the_product_of_its_lists(plan):
    cells = plan(
        '[[cell]]\nnoise = "red-white"\nmodel.shape = [64, 64]\nsweep.seed = [1, 2]\n'
        "sweep.model.spectrum.atmosphere.slope = [2.5, 3.5]\n"
    ).cells
    assert [cell.name for cell in cells][1::2] == [f"red-white,seed={s},slope=3.5" for s in (1, 2)]
    model = cells[0].task.resolved().model
    assert (model.shape, model.spectrum["atmosphere"].slope, model.floor) == ((64, 64), 2.5, 1)


def test_a_cell_on_maps_passes_on_its_options(plan, tmp_path):
    np.save(path := tmp_path / "maps.npy", np.random.default_rng(0).normal(size=(2, 32, 32)))
    options = 'beam = ["2px", "3px"]\nsed = [1, 0.5]\nkeep_sources = true'
    (cell,) = plan(f'[[cell]]\nnoise = "{path.as_posix()}"\n{options}').cells
    noise = cell.task.resolved()
    assert (noise.keep_sources, [band.beam.fwhm for band in noise.maps.bands]) == (True, [2, 3])


def test_the_command_line_replaces_the_files_effort_but_not_a_cells(plan):
    text = f'effort = "thorough"\n{CELL}{CELL}name = "own"\neffort = "standard"\n'
    cells = plan(text, effort="quick", seed=7).cells
    assert [(c.task.effort, c.task.seed) for c in cells] == [("quick", 7), ("standard", 7)]


def test_a_file_saved_on_windows_is_the_same_campaign(plan):
    assert plan("\ufeff" + CELL.replace("\n", "\r\n")) == plan(CELL)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "cell"),
        ("[[cell]\n", "as TOML"),
        ('[[cells]]\nnoise = "white"', "Did you mean 'cell'"),
        ('[[cell]]\nnoise = "tlit"', "Did you mean 'tilt'"),
        ('[[cell]]\nnoise = "absent.fits"', "absent.fits"),
        ("[[cell]]\nseed = 1", "noise"),
        (CELL + 'template = "compact"', "Did you mean 'templates'"),
        (CELL + 'templates = ["round"]', "unknown template"),
        (CELL + "model.flor = 2", "Did you mean 'floor'"),
        (CELL + 'kind = "celing"', "Did you mean 'ceiling'"),
        (CELL + 'rungs = ["cnov"]', "Did you mean 'conv'"),
        (CELL + 'name = "../escape"', "cannot name a file"),
        (CELL + CELL + 'name = "WHITE"', "2 cells are called"),
        (CELL + "sweep.seed = []", "must be a list"),
        (CELL + "sweep.model.floor = [1, -1]", "cell 1"),
        (CELL + f"sweep.seed = {[*range(101)]}\nsweep.model.floor = {[*range(101)]}", "10,000"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_faulty_file_is_refused_before_anything_is_written(command, tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    outcome = command("campaign", "run", tmp_path / "bad.toml", "--out", tmp_path / "out")
    assert (outcome.status, cause in outcome.err) == (2, True), outcome.err
    assert not (tmp_path / "out").exists()


def test_the_names_are_listed_and_a_misspelt_one_is_corrected(command, tmp_path):
    assert all(name in command("campaign", "list").out for name in built_in())
    assert "'taxonomy'" in command("campaign", "run", "taxonmy", "--out", tmp_path).err
