"""No command loses a user's file, obeys their text, or answers a full disk with a traceback."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

import pyverify

BEAM = np.exp(-(np.hypot(*(np.indices((15, 15)) - 7)) ** 2) / 8)
COMMAND = [sys.executable, "-m", "pyverify"]
ROOT = {"PYTHONPATH": str(Path(pyverify.__file__).parents[1])}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("output", ["b.npy", "./b.npy", "link.npy", "hard.npy"])
def test_no_command_overwrites_an_input(output, command):
    np.save("b.npy", BEAM)
    Path("link.npy").symlink_to("b.npy")
    os.link("b.npy", "hard.npy")
    Path("model.toml").write_text('base = "white"\nbeam = "b.npy"')
    for noise in (["white", "--beam", "b.npy"], ["model.toml"]):
        outcome = command("simulate", *noise, "-n", 2, "-o", output)
        assert (outcome.status, "one of the inputs" in outcome.err) == (2, True)
    with pytest.raises(pyverify.InputError, match="one of the inputs"):
        pyverify.simulate("white", 2, output, beam="b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), BEAM)


def test_a_file_that_an_earlier_call_read_may_be_replaced():
    np.save("b.npy", BEAM)
    pyverify.simulate("white", 1, "maps.npy", beam="b.npy")
    pyverify.simulate("white", 2, "b.npy")
    assert len(np.load("b.npy")) == 2


def test_escape_codes_in_a_name_are_shown_and_not_obeyed(command):
    name = "\x1b[2J\x9b31m.fits"
    fits.writeto(name, np.random.default_rng(0).normal(size=(20, 32, 32)))
    options = ("--beam", "2px", "--unit", "\x1b]0;K\x07", "--effort", "quick", "--rung", "linear")
    for line in ([name, *options], [name, *options, "--json"], [f"no{name}"]):
        outcome = command("ceiling", *line)
        assert not set(outcome.out + outcome.err) & set("\x1b\x9b\x07")
        assert "\\u001b[2J" in outcome.out + outcome.err
    assert command("ceiling", name, *options, "--json").json["read"]["array"]["value"] == name


@pytest.mark.skipif(os.name != "posix", reason="SIGTERM cannot be caught")
def test_sigterm_leaves_no_scratch_file():
    line = [*COMMAND, "simulate", "white", "-n", "4000", "-o", "maps.npy"]
    with subprocess.Popen(line, stderr=subprocess.DEVNULL, env=os.environ | ROOT) as process:
        while process.poll() is None and not any(Path().iterdir()):
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    assert (process.returncode, list(Path().iterdir())) == (143, [])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("line", [["--version"], ["models"]])
def test_a_full_standard_output_is_an_error(line):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [*COMMAND, *line], stdout=full, stderr=subprocess.PIPE, text=True, env=os.environ | ROOT
        )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left" in done.stderr


def test_a_kernel_runs_with_no_folder_for_its_cache(monkeypatch):
    from numba.core import caching

    from pyverify.core.jit import kernel

    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert kernel(lambda x: 2 * x)(3) == 6


def test_plain_maps_are_read_without_the_heavy_libraries():
    np.save("map.npy", np.zeros((20, 20)))
    fits.writeto("map.fits", np.zeros((20, 20)), fits.Header({"CDELT1": -0.1, "CDELT2": 0.1}))
    script = """
import sys
from pyverify.data.reading import read_dataset
read_dataset("map.npy", {"beam": "2px"})
assert "astropy" not in sys.modules
read_dataset("map.fits", {})
assert not {"radio_beam", "reproject", "h5py"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | ROOT)


def test_running_out_of_memory_is_an_error(command, monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    monkeypatch.setattr("pyverify.api.ceiling.find_cells", exhausted)
    outcome = command("ceiling", "white")
    assert (outcome.status, "memory ran out" in outcome.err) == (2, True)
