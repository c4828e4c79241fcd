"""The labels of an injected npy stack, in a CSV file beside it: npy has no place for them."""

import csv
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.output import check_writable, replacing
from pyverify.data.arrays import array_format


def labels_path(stack: Path) -> Path | None:
    """`NAME.labels.csv` for `NAME.npy`, and None for a format that holds its own columns."""
    return stack.with_suffix(".labels.csv") if array_format(stack) == "npy" else None


def check_labels(path: Path) -> None:
    """Refuse to replace a file to which the user has added, say, a column of estimates."""
    check_writable(path)
    if path.exists():
        with path.open("rb") as file:
            if file.readline(100).strip() != b"map,amplitude":
                raise InputError(f"{path} holds more than labels: move it, or choose another name")


def write_labels(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    """A row a plane, with every digit of each number."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*(values.tolist() for values in columns.values()), strict=True))
