"""TOML files and stored JSON results, and messages that say which key of one is wrong."""

import json
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from pyverify.core.errors import InputError
from pyverify.core.output import note_input

MAX_BYTES = 2**24


def read_toml(path: Path) -> dict[str, Any]:
    """The file's table."""
    if not path.is_file():
        raise InputError(f"no such file: {path}", path)
    note_input(path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_BYTES >> 20} MB for a TOML file", path)
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text, which TOML must be", path) from error
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"cannot read {path} as TOML: {error}", path) from error


@contextmanager
def explaining(origin: str, schema: type[BaseModel]) -> Iterator[None]:
    """Turn a failed validation in this block into an error that names the key."""
    try:
        yield
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(f"{origin}: {_explain(problems[0], schema)}") from None


def _explain(problem: ErrorDetails, schema: type[BaseModel]) -> str:
    definitions = schema.model_json_schema(mode="validation")
    tables = [definitions, *definitions.get("$defs", {}).values()]
    kinds = {table.get("properties", {}).get("kind", {}).get("const"): table for table in tables}
    tags = {*kinds, "law", "number", "part"}
    path = [
        str(key)
        for key in problem["loc"]
        if key not in tags and str(key).replace("-", "_").isidentifier()
    ]
    where = ".".join(path)
    if problem["type"] != "extra_forbidden":
        message = problem["msg"].removeprefix("Value error, ")
        return f"{where}: {message}" if where else message
    key = str(problem["loc"][-1])
    parent = problem["loc"][-2] if len(problem["loc"]) > 1 else None
    owners = [definitions] if parent is None else [kinds[parent]] if parent in kinds else tables
    known = sorted({name for table in owners for name in table.get("properties", {})})
    nearest = get_close_matches(key.lower(), known, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The keys are: {', '.join(known)}."
    return f"unknown key {where or key!r}. {hint}"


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
