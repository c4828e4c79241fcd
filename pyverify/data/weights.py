"""Estimators in files: ours as safetensors with one JSON header, and a user's as Python code.

Loading one of ours runs no code.
"""

import sys
from collections.abc import Callable, Mapping
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from typing import Any, cast

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from pyverify.core.errors import InputError, unknown_name
from pyverify.core.output import check_writable, note_input, replacing

_KEY = "pyverify"


def check_destination(path: Path) -> None:
    """Refuse to write over a file that is not a saved estimator, such as the user's maps."""
    check_writable(path)
    if path.suffix.lower() in (".py", ".csv", ".tsv", ".txt", ".dat"):
        raise InputError(f"{path} would be read as code or a table: end the name in .safetensors")
    if path.exists() and path.stat().st_size:
        try:
            _read(path)
        except InputError:
            raise InputError(
                f"{path} exists and is not a saved estimator: choose another name"
            ) from None


def write_weights(path: Path, header: str, arrays: Mapping[str, np.ndarray]) -> None:
    """Write the arrays and the header."""
    check_destination(path)
    contiguous = {name: np.require(values, requirements="C") for name, values in arrays.items()}
    with replacing(path) as scratch:
        scratch.write_bytes(save(contiguous, {_KEY: header}))


def read_weights(path: Path) -> tuple[str, dict[str, np.ndarray]]:
    """The header and the arrays."""
    note_input(path)
    return _read(path)


def _read(path: Path) -> tuple[str, dict[str, np.ndarray]]:
    if not path.is_file():
        raise InputError(f"no such file: {path}", path)
    try:
        with safe_open(path, "numpy") as file:
            names = file.keys()
            return (file.metadata() or {})[_KEY], {name: file.get_tensor(name) for name in names}
    except (SafetensorError, OSError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not an estimator saved by pyverify, or it is damaged. Other weight files "
            "are never opened, as they can run code: load yours in FILE.py, and give FILE.py:NAME.",
            path,
        ) from error


def load_callable(path: Path, name: str) -> Callable[..., Any]:
    """The object with that name. This runs the file, which can import its neighbours."""
    spec = spec_from_file_location(f"pyverify_user_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"no such file: {path}", path)
    if not name:
        raise InputError(f"name the estimator in {path}, as {path}:NAME", path)
    note_input(path)
    module = sys.modules[spec.name] = module_from_spec(spec)
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(f"importing {path} raised {type(error).__name__}: {error}") from error
    try:
        found = attrgetter(name)(module)
    except AttributeError:
        names = [key for key, value in vars(module).items() if callable(value)]
        raise unknown_name(f"estimator in {path},", name, names) from None
    if isinstance(found, type) or not callable(found):
        raise InputError(f"{name} in {path} must be a function or an instance that can be called")
    return cast(Callable[..., Any], found)
