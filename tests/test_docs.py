"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import pyverify

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run_in_order(page, tmp_path):
    (tmp_path / "examples.py").write_text("\n".join(examples(page)), encoding="utf-8")
    run = subprocess.run([sys.executable, "examples.py"], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()


def test_the_api_page_names_all_that_is_public():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in pyverify.__all__ if not re.search(rf"`{name}[`(]", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
