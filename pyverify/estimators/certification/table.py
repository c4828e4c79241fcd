"""A table of predictions, put back into a row for each noise map and a column an amplitude."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pyverify.core.errors import InputError
from pyverify.core.types import Floats, Integers
from pyverify.noise.bench.amplitudes import MAX_STEPS, MIN_STEPS
from pyverify.noise.bench.base import MAX_MAPS

COLUMNS = ("map", "amplitude", "estimate")


@dataclass(frozen=True, eq=False)
class Predictions:
    """`estimates` is (maps, amplitudes), and `maps` are the numbers of the noise maps."""

    maps: Integers
    amplitudes: Floats
    estimates: Floats

    @classmethod
    def of(cls, table: Mapping[str, ArrayLike], name: str) -> Self:
        """From rows in any order. `map` numbers the noise maps, or else the planes of the stack."""
        try:
            numbers, amplitude, estimate = np.array(
                [np.ravel(table[key]) for key in COLUMNS], float
            )
        except (KeyError, ValueError, TypeError) as error:
            raise InputError(
                f"{name} needs equally long columns of numbers: {', '.join(COLUMNS)}"
            ) from error
        for row in np.flatnonzero(~(np.abs(estimate) + np.abs(amplitude) < 1e100))[:1]:
            raise InputError(
                f"{name} has the estimate {estimate[row]} for map {numbers[row]:.0f} at amplitude "
                f"{amplitude[row]:.4g}"
            )
        amplitudes, columns = np.unique(amplitude, return_inverse=True)
        if not MIN_STEPS <= len(amplitudes) <= MAX_STEPS:
            raise InputError(
                f"{name} has {len(amplitudes)} different amplitudes. It needs the same {MIN_STEPS} "
                f"to {MAX_STEPS} for every map, as `pyverify simulate --inject` writes them."
            )
        if len(np.unique(numbers)) == len(numbers) and not (numbers % 1).any():
            numbers = (numbers - numbers.min() % len(amplitudes)) // len(amplitudes)
        for number in numbers[~((numbers >= 0) & (numbers < MAX_MAPS) & (numbers % 1 == 0))][:1]:
            raise InputError(f"{name}: {number:g} is not a map's number, from 0 to {MAX_MAPS - 1}")
        maps, rows = np.unique(numbers.astype(int), return_inverse=True)
        cells, counts = np.unique(rows * len(amplitudes) + columns, return_counts=True)
        wrong = np.r_[
            (cells != np.arange(len(cells))) | (counts > 1),
            len(cells) < len(maps) * len(amplitudes),
        ]
        for cell in np.flatnonzero(wrong)[:1]:
            row, column = divmod(cell, len(amplitudes))
            raise InputError(
                f"{name} has {'several rows' if cell in cells else 'no row'} for map "
                f"{maps[row]} at "
                f"amplitude {amplitudes[column]:.6g}. Every map needs one estimate at "
                "every amplitude."
            )
        estimates = np.empty((len(maps), len(amplitudes)))
        estimates[rows, columns] = estimate
        return cls(maps, amplitudes, estimates)
