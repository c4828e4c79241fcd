"""Real processes: killed runs, rival runs, dying workers and MPI ranks."""

import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pyverify.campaign.plan import load_plan
from pyverify.campaign.results import Attempt
from pyverify.campaign.run import core_share, on_processes, run_campaign

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}


@pytest.mark.usefixtures("no_figures")
@pytest.mark.slow
def test_twenty_kills_change_nothing(launch, tmp_path, contents):
    """Each kill falls at a random moment after that run has stored a cell."""
    campaign, out = tmp_path / "many.toml", tmp_path / "out"
    campaign.write_text(
        '[[cell]]\nnoise = "red-white"\nmodel.shape = [32, 32]\n'
        f"sweep.model.floor = {[*range(1, 201)]}"
    )
    run_campaign(campaign, tmp_path / "unbroken", jobs=1)
    moments, stored = random.Random(0), []
    for _ in range(20):
        with subprocess.Popen(launch(campaign, "--out", out, "--jobs", "1"), **QUIET) as process:
            process.stderr.readline(), process.stderr.readline()
            time.sleep(moments.uniform(0, 0.02))
            process.kill()
        stored.append(len(list(out.glob("cells/[!.]*"))))
    assert 0 < stored[0] < stored[-1]
    assert stored == sorted(stored)
    run_campaign(campaign, out, jobs=1).require()
    assert contents(out) == contents(tmp_path / "unbroken")


@pytest.mark.usefixtures("no_figures")
def test_workers_end_with_a_killed_run_and_two_give_the_results_of_one(
    launch, small, tmp_path, reference, contents
):
    with subprocess.Popen(launch(small, "--out", tmp_path / "out", "--jobs", "2"), **QUIET) as run:
        run.stderr.readline(), run.stderr.readline()
        run.kill()
        # The workers share this pipe, so it closes only when they have all gone.
        run.communicate(timeout=60)
    run_campaign(small, tmp_path / "out", jobs=2).require()
    assert contents(tmp_path / "out") == contents(reference)


def test_two_runs_at_once_leave_a_sound_folder(launch, small, tmp_path, reference, contents):
    arguments = launch(small, "--out", tmp_path / "out", "--jobs", "1")
    rivals = [subprocess.Popen(arguments, **QUIET) for _ in range(2)]
    for rival in rivals:
        message = rival.communicate()[1]
        assert rival.returncode == 0 or "another run" in message, message
    assert contents(tmp_path / "out") == contents(reference)


def fragile(entry):
    if entry.name == "white":
        os._exit(9)
    return Attempt(entry.name, 0, text=os.environ["OMP_NUM_THREADS"])


def test_a_dying_worker_fails_only_its_cell_and_threads_are_shared_out(small, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "6")
    ended = {x.name: x for x in on_processes(fragile, load_plan(small).cells, 2)}
    assert "died" in ended.pop("white").failure
    assert [attempt.text for attempt in ended.values()] == ["3"] * 4


def test_ranks_never_take_more_threads_than_there_are_cores():
    node = set(range(8))
    assert core_share(node, [set(), node, node, node]) == 2
    assert core_share({0, 1}, [set(), {0, 1}, {2, 3}]) == 2
    assert core_share({0}, [{0}, {0}, {0}]) == 1


@pytest.fixture
def mpiexec():
    pytest.importorskip("mpi4py")
    found = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    return [found, "-n", "3"] if found else pytest.skip("there is no mpiexec")


def test_three_ranks_give_the_results_of_one_process(
    mpiexec, launch, small, tmp_path, reference, contents
):
    arguments = [*mpiexec, *launch(small, "--out", tmp_path / "out", "--mpi")]
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Noise with a white floor") == 1
    assert contents(tmp_path / "out") == contents(reference)


def test_bad_input_ends_every_rank_with_one_message(mpiexec, launch, tmp_path):
    arguments = [*mpiexec, *launch("nothing", "--out", tmp_path, "--mpi")]
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr.count("unknown campaign")) == (2, 1)
