"""The built wheel works outside the checkout."""

import ast
import json
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    declared = {re.split("[<>=]", line)[0] for group in groups for line in group}
    trees = (ast.parse(path.read_bytes()) for path in (ROOT / "pyverify").rglob("*.py"))
    imported = {
        getattr(node, "module", alias.name).partition(".")[0]
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    owners = packages_distributions()
    needed = {owners[name][0] for name in imported - sys.stdlib_module_names - {"pyverify"}}
    assert {name.lower().replace("_", "-") for name in needed} == declared


def test_the_wheel_carries_its_data_and_runs_alone(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        names = archive.namelist()
    assert {"pyverify/lean/lean-toolchain", "pyverify/core/page.html"} <= set(names)
    assert not any(".lake" in name for name in names)

    script = "import pyverify.cli as c, sys; print(c.__file__, file=sys.stderr); c.main()"
    run = subprocess.run(
        [sys.executable, "-c", script, "ceiling", "tilt", "--json"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
        check=True,
    )
    assert str(tmp_path / "site") in run.stderr
    assert json.loads(run.stdout)["cells"][1]["lower"]["value"] == pytest.approx(9.336, rel=0.005)
