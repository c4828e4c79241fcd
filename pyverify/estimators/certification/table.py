"""A table of predictions that were made elsewhere, and whether it fits the maps and the source."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pyverify.core.errors import InputError
from pyverify.core.threads import serial_blas
from pyverify.core.types import Floats, Integers
from pyverify.estimators.certification.measurement import MAX_STEPS, MIN_STEPS, Performance
from pyverify.noise.bench.base import MAX_MAPS, Bench

COLUMNS = ("map", "amplitude", "estimate")
_RINGS = 24
_LINEAR = 0.02
"""Estimates are a linear filter if no more of their variance than this is left unexplained."""

_OWN_SHARE = 0.6
"""The source's own filter must explain this much of what any filter explains."""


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
        slots, counts = np.unique(rows * len(amplitudes) + columns, return_counts=True)
        wrong = np.r_[
            (slots != np.arange(len(slots))) | (counts > 1),
            len(slots) < len(maps) * len(amplitudes),
        ]
        for slot in np.flatnonzero(wrong)[:1]:
            row, column = divmod(slot, len(amplitudes))
            raise InputError(
                f"{name} has {'several rows' if slot in slots else 'no row'} for map "
                f"{maps[row]} at "
                f"amplitude {amplitudes[column]:.6g}. Every map needs one estimate at "
                "every amplitude."
            )
        estimates = np.empty((len(maps), len(amplitudes)))
        estimates[rows, columns] = estimate
        return cls(maps, amplitudes, estimates)


def examine(table: Predictions, bench: Bench) -> tuple[Performance, str | None]:
    """The table on the bench's maps, and any reason to doubt that it was made on them.

    A table does not record its noise or its source, but its estimates betray both. The part of a
    fair estimator that is linear in the noise is close to the matched filter of its source. If
    that part is all of it, its answer to the source must be the table's slope.
    """
    filters = _ring_filters(bench)
    with serial_blas():
        outputs = np.concatenate(
            [np.tensordot(x, filters, ((1, 2, 3),) * 2) for _, x in bench.stream()]
        )
        faintest = table.estimates[:, np.abs(table.amplitudes).argmin()]
        centred, outputs = faintest - faintest.mean(), outputs - outputs.mean(axis=0)
        fit, _, rank, _ = np.linalg.lstsq(outputs, centred, rcond=1e-8)
    measurement = Performance(
        table.amplitudes, table.estimates, outputs[:, 0], bench.groups, bench.sigma
    )
    count, doubt = len(faintest), None
    own = np.corrcoef(centred, outputs[:, 0])[0, 1] if centred.any() else 0.0
    if centred.any() and count > 4 * rank:
        left = np.var(centred - outputs @ fit) / centred.var() * (count - 1) / (count - 1 - rank)
        response = fit @ np.tensordot(filters, bench.source, 3)
        slope = measurement.slope.value[np.abs(table.amplitudes).argmin()]
        if 1 - left > own**2 / _OWN_SHARE + 4 * np.sqrt(2 * rank) / count + 0.05:
            doubt = "The estimates follow the filter of another source shape."
        elif left < _LINEAR and abs(response - slope) > 0.03 * abs(slope):
            doubt = (
                f"The estimates are a linear filter that gives {response:.3g} for this source, "
                f"but they rise by {slope:.3g} with the amplitude."
            )
    if doubt:
        return measurement, (
            f"{doubt} Either the table was made with another --template or --beam, or the truth "
            "leaked into it."
        )
    if own > min(0.3, 3.5 / np.sqrt(count)):
        return measurement, None
    return measurement, (
        "The estimates do not follow the noise of these maps. Either the table was made with "
        "another --seed, --cutout or --region, or the truth leaked into it."
    )


def _ring_filters(bench: Bench) -> Floats:
    """The matched filter, and then its part in each band and ring of spatial frequencies.

    Mixtures of them are close to the filter of any round source.
    """
    grid, modes = bench.grid, bench.grid.forward(bench.weights)
    places = np.sqrt(grid.k / grid.k.max()) * (_RINGS - 1)
    rings = np.maximum(1 - np.abs(places - np.arange(_RINGS)[:, None, None]), 0)
    parts = grid.inverse(np.eye(len(modes))[:, None, :, None, None] * rings[:, None] * modes)
    parts = parts.reshape(-1, *bench.weights.shape)
    sizes = np.sqrt(np.sum(parts**2, axis=(1, 2, 3), keepdims=True))
    scale = np.sqrt(np.sum(bench.weights**2))
    return np.concatenate([bench.weights[None], parts * scale / np.maximum(sizes, 1e-12 * scale)])
