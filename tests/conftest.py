"""Fixtures that the tests share."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from pyverify.cli import main
from pyverify.information.result import Ceiling


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def command(capsys):
    """Run `pyverify ARGUMENTS` in this process. A traceback fails the test."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def ceiling_of(command, tmp_path, monkeypatch):
    """`pyverify ceiling` at quick effort, in a scratch folder. Arrays are first saved as files."""
    monkeypatch.chdir(tmp_path)

    def argument(name, value):
        if isinstance(value, np.ndarray):
            np.save(name, value)
            return f"{name}.npy"
        return value

    def run(*noise, rungs=("pointwise",), periodic=False, **options):
        line = [argument("noise", value) for value in noise] + ["--periodic"] * periodic
        for name, value in [*options.items(), *(("rung", rung) for rung in rungs)]:
            line += [] if value is None else [f"--{name}", argument(name, value)]
        record = command("ceiling", *line, "--effort", "quick", "--json").json
        return Ceiling.model_validate(record)

    return run


@pytest.fixture
def real_data():
    """The folder of real instrument files, which the repository does not carry."""
    folder = os.environ.get("PYVERIFY_TEST_DATA")
    if not folder:
        pytest.skip("set PYVERIFY_TEST_DATA to the folder of real files")
    return Path(folder)
