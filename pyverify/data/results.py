"""Stored ceilings: what `pyverify ceiling --json` printed, or the cells of a campaign."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyverify.core.errors import InputError


def find_records(path: Path, kind: str) -> list[tuple[Path, dict[str, Any]]]:
    """Each record of that kind in a JSON file, at any depth, or in the JSON files of a folder."""
    found = []
    for file in sorted(path.rglob("*.json")) if path.is_dir() else [path]:
        try:
            document = json.loads(file.read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"cannot read {file} as JSON: {error}", file) from error
        found += [(file, record) for record in _records(document, kind)]
    if not found:
        raise InputError(f"{path} holds no {kind} result", path)
    return found


def _records(node: Any, kind: str) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and node.get("kind") == kind and "format_version" in node:
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _records(child, kind)
