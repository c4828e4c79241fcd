"""Choosing a toolchain, among stand-ins that answer as elan and Lean do. Nothing is downloaded."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pyverify.proofs import toolchain
from pyverify.proofs.toolchain import (
    Finished,
    Toolchain,
    find_toolchain,
    lean_folder,
    pinned_toolchain,
    read_project,
    workspace,
)

PINNED = pinned_toolchain().rpartition(":v")[2]


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def fake_lean(prefix, version):
    script(
        prefix / "bin" / "lean",
        f'if [ "$1" = --version ]; then echo "Lean (version {version}, Release)"; '
        f'else echo "{prefix}"; fi',
    )
    return prefix


@pytest.fixture(autouse=True)
def downloads(tmp_path, monkeypatch):
    """A machine with no Lean. The list holds what was asked of conda-forge."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    asked = []

    def install(version, prefix):
        asked.append(version)
        time.sleep(0.1)
        fake_lean(prefix, version)
        return Finished([], 0, "", "")

    monkeypatch.setattr(toolchain, "_install", install)
    return asked


def test_elan_comes_first_and_is_asked_for_the_pin(tmp_path, downloads):
    prefix = fake_lean(tmp_path / "from elan", PINNED)
    script(
        tmp_path / ".elan" / "bin" / "elan",
        f'[ "$1 $2 $3 $4" = "run --install {pinned_toolchain()} lean" ] && "{prefix}/bin/lean" $5',
    )
    assert find_toolchain() == Toolchain(prefix, PINNED)
    assert downloads == []


def test_conda_forge_stands_in_where_elan_cannot_download(tmp_path, downloads):
    script(tmp_path / "bin" / "elan", "echo 'error: no network' >&2; exit 1")
    assert find_toolchain().prefix.is_relative_to(tmp_path / "cache")
    assert downloads == [PINNED]


@pytest.mark.parametrize("version", [PINNED, "4.9.0", f"{PINNED}-rc1"])
def test_a_lean_on_the_path_is_used_only_at_the_pinned_version(tmp_path, version):
    fake_lean(tmp_path, version)
    assert (find_toolchain().prefix == tmp_path) == (version == PINNED)


def test_concurrent_runs_download_once(downloads):
    with ThreadPoolExecutor(3) as pool:
        found = set(pool.map(lambda _: find_toolchain(), range(3)))
    assert len(found) == len(downloads) == 1


def test_an_interrupted_download_is_not_trusted(downloads):
    (find_toolchain().prefix / "complete").unlink()
    find_toolchain()
    assert len(downloads) == 2


def test_no_toolchain_is_a_failure_that_names_each_cause(command, tmp_path, monkeypatch):
    script(tmp_path / "bin" / "elan", "echo 'error: no network' >&2; exit 1")
    monkeypatch.setattr(toolchain, "_install", lambda *_: Finished([], 1, "", "no such channel"))
    outcome = command("prove")
    assert outcome.status == 1
    assert "elan: error: no network" in outcome.err
    assert "conda-forge: no such channel" in outcome.err


def test_a_cache_that_cannot_be_made_is_named(command, tmp_path):
    (tmp_path / "cache").write_text("a file")
    outcome = command("prove")
    assert outcome.status == 1
    assert "XDG_CACHE_HOME" in outcome.err


def test_on_windows_the_programs_end_in_exe(tmp_path, monkeypatch):
    monkeypatch.setattr(toolchain, "_PROGRAM_SUFFIX", ".exe")
    prefix = fake_lean(tmp_path, PINNED)
    built = ".lake/build/bin"
    script(prefix / "bin" / "lake.exe", f"echo built >> {tmp_path}/log; : > {built}/checker.exe")
    with workspace(find_toolchain()) as folder:
        (folder / built).mkdir(parents=True)
    for _ in range(2):
        assert toolchain.checker_program.__wrapped__() == folder / built / "checker.exe"
    assert (tmp_path / "log").read_text() == "built\n"


def test_the_workspace_follows_the_sources_and_is_repaired(tmp_path, monkeypatch):
    sources = shutil.copytree(lean_folder(), tmp_path / "lean", ignore=shutil.ignore_patterns(".*"))
    monkeypatch.setattr(toolchain, "lean_folder", lambda: sources)
    lean = find_toolchain()
    with workspace(lean) as first:
        (first / "Main.lean").write_text("changed in the cache")
    with workspace(lean) as again:
        assert again == first
        assert read_project(again) == read_project(sources)
    (sources / "PyVerify" / "Basic" / "Sum.lean").write_text("changed at the source")
    with workspace(lean) as other:
        assert other != first
        assert read_project(other) == read_project(sources)
