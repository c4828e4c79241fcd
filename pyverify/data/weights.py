"""A saved estimator: a safetensors file of arrays with one JSON header. Loading runs no code."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from pyverify.core.errors import InputError
from pyverify.core.output import check_writable, replacing

_KEY = "pyverify"


def check_destination(path: Path) -> None:
    """Refuse to write over a file that is not a saved estimator, such as the user's maps."""
    check_writable(path)
    if path.suffix.lower() in (".py", ".csv", ".tsv", ".txt", ".dat"):
        raise InputError(f"{path} would be read as code or a table: end the name in .safetensors")
    if path.exists() and path.stat().st_size:
        try:
            read_weights(path)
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
