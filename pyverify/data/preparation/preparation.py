"""The linear steps that whiten a user's noise, and that any source goes through too.

They are fitted once, and can be saved and applied to other maps or to any grid. In order:
dither, a filter of finite reach, the offsets of rows and columns, notches for spectral lines, and
a smooth matrix for each mode that whitens what is left.
"""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from pyverify.core.grid import Grid
from pyverify.core.multifilter import Matrices
from pyverify.core.seeds import stream
from pyverify.core.types import Booleans, Complexes, Floats, Integers
from pyverify.data.preparation import filters, prewhitening
from pyverify.data.preparation.cleaning import Pieces
from pyverify.data.preparation.findings import Finding
from pyverify.data.preparation.prewhitening import Processing, remove_offsets
from pyverify.data.preparation.spectrum import (
    cell_means,
    interpolated,
    nearest,
)
from pyverify.data.preparation.tiles import MARGIN

DITHER_PER_STEP = 0.7
"""White noise of this many rounding steps hides the lattice on which the values lie."""


@dataclass(frozen=True, eq=False)
class Preparation:
    """How to whiten one kind of noise.

    Attributes:
        periodic: Whether the maps wrap around. They then need no finite filter.
        counts: Whether the values count photons, for which only a linear filter is right.
        dither: The rms of the white noise that is added to each band, in its unit.
        taps: The finite filter (band, band, y, x), from the maps' units.
        notches: Rows of (band, row, column), the modes of a whole field that are turned down.
        notch_depths: How much amplitude each of those loses, from 0 to 1.
        table: The matrix (band, band, ky, kx) that comes last, on a grid of `shape`.
        low_pass, high_pass, hopeful: The inferred filter's factors (band, ky, kx) on amplitude, on
            a grid of `filter_shape`. See `filters.Filter`.
        alive: The modes of that grid that hold noise and source.
        lattices: Rows of (band, k_y, k_x), the frequencies by which interpolation copied modes.
    """

    periodic: bool
    counts: bool
    processing: Processing
    findings: tuple[Finding, ...]
    shape: tuple[int, int]
    field_shape: tuple[int, int]
    filter_shape: tuple[int, int]
    dither: Floats
    taps: Floats
    notches: Integers
    notch_depths: Floats
    table: Matrices
    low_pass: Floats
    high_pass: Floats
    hopeful: Floats
    alive: Booleans
    lattices: Floats

    @property
    def grid(self) -> Grid:
        """The one on which the spectrum was measured."""
        return Grid(self.shape)

    @property
    def reach(self) -> int:
        """How many pixels are lost at each gap and edge."""
        return int(self.taps.shape[-1] // 2)

    def kept(self, grid: Grid) -> Booleans:
        """The modes (band, ky, kx) that are used."""
        kept = nearest(self.alive, Grid(self.filter_shape), grid)
        for band in np.unique(self.lattices[:, 0]).astype(int):
            kept[band] &= filters.original_modes(self.lattices, band, grid)
        return kept if (notch := self.notch(grid)) is None else kept & (notch > 0.01)

    def transfer(self, grid: Grid, high_pass: Floats | None = None) -> Floats:
        """The inferred filter's factor (band, ky, kx) on amplitude, perhaps with that high-pass."""
        factors = self.low_pass * (self.high_pass if high_pass is None else high_pass)
        if (factors == 1).all():
            return np.broadcast_to(np.float32(1), (len(factors), *grid.mode_shape))
        return np.array([interpolated(x, Grid(self.filter_shape), grid) for x in factors])

    def spectrum(self, grid: Grid) -> Matrices:
        """The covariance (band, band, ky, kx) of each mode in the maps' units, with the dither.

        A mode whose offset is subtracted counts as very noisy.
        """
        table = np.array([[interpolated(x, self.grid, grid) for x in row] for row in self.table])
        if (notch := self.notch(grid)) is not None:
            table = table * np.maximum(notch, 0.01)
        whole = np.einsum("abyx,bcyx->yxac", table, prewhitening.taps_transfer(self.taps, grid))
        root = np.linalg.inv(whole) if len(table) > 1 else 1 / whole
        return np.asarray(np.einsum("yxab,yxcb->acyx", root, root.conj()))

    def whiten_modes(self, modes: Complexes, grid: Grid) -> Complexes:
        """What whitening makes of the modes (..., band, ky, kx) of a source, far from any gap."""
        return self._finish(prewhitening.through_taps(modes, self.taps, grid), grid)

    def whiten(self, values: Floats) -> tuple[Floats, Booleans]:
        """Maps (..., band, y, x) with NaN in their gaps, whitened, and where that is known.

        It is linear: it removes no level and adds no dither.
        """
        filtered, known = self.filtered(values.reshape(-1, *values.shape[-3:]))
        whitened = self.finished(filtered, known)
        return whitened.reshape(values.shape), known.reshape(*values.shape[:-3], *known.shape[1:])

    def mend(self, pieces: Pieces, *, keep_sources: bool = False) -> tuple[Floats, Booleans]:
        """The pieces with the dither added and their small holes filled, and which those were."""
        values, holes = dithered(pieces, self.dither, self.reach, keep_sources=keep_sources)
        fill(values, holes, pieces, self.taps, self.processing)
        return values, blind(holes, pieces)

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """A card that JSON can hold, and real arrays, from which `restore` rebuilds it."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: x for name, x in values.items() if isinstance(x, np.ndarray)}
        arrays["table"] = np.array([self.table.real, self.table.imag])
        card = {name: x for name, x in values.items() if name not in arrays}
        card["processing"] = asdict(self.processing)
        card["findings"] = [finding.model_dump() for finding in self.findings]
        return card, {name: np.ascontiguousarray(x) for name, x in arrays.items()}

    @classmethod
    def restore(cls, card: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Self:
        """Rebuild a preparation from the card and arrays that `state` saved."""
        real, imaginary = arrays["table"]
        values: dict[str, Any] = {**card, **arrays}
        values |= {name: tuple(x) for name, x in card.items() if name.endswith("shape")}
        values["table"] = real + 1j * imaginary if len(real) > 1 else real
        values["processing"] = Processing(
            **card["processing"] | {"slants": tuple(card["processing"]["slants"])}
        )
        values["findings"] = tuple(Finding(**finding) for finding in card["findings"])
        return cls(**values)

    def filtered(self, values: Floats) -> tuple[Floats, Booleans]:
        """The first half of `whiten`, for fields (n, band, y, x): the taps and the offsets."""
        filtered, known = prewhitening.apply_taps(values, self.taps)
        filtered = filtered.astype(np.float64 if self.periodic else np.float32, copy=False)
        if self.processing != Processing():
            remove_offsets(filtered, known, self.processing)
            filtered *= known[:, None]
        return filtered, known

    def finished(self, filtered: Floats, known: Booleans, *, table: bool = True) -> Floats:
        """The second half: the notches, and then the `table`."""
        ny, nx = shape = filtered.shape[2:]
        grid = (
            Grid(shape) if self.periodic or shape == self.shape else prewhitening.fast_grid(shape)
        )
        modes: Complexes = fft.rfft2(filtered, grid.shape)
        modes = self._finish(modes, grid) if table else self._notched(modes, grid)
        values = fft.irfft2(modes, grid.shape, overwrite_x=True)[..., :ny, :nx]
        return np.multiply(values, known[:, None], dtype=np.float32)

    def _finish(self, modes: Complexes, grid: Grid) -> Complexes:
        modes, result = self._notched(modes, grid), np.zeros_like(modes)
        for row, column in np.ndindex(self.table.shape[:2]):
            factor = interpolated(self.table[row, column], self.grid, grid)
            result[..., row, :, :] += factor * modes[..., column, :, :]
        result *= self.kept(grid)
        return result

    def _notched(self, modes: Complexes, grid: Grid) -> Complexes:
        return modes if (notch := self.notch(grid)) is None else modes * notch

    def notch(self, grid: Grid) -> Floats | None:
        """The notches' factors, or None. A tile's mode gets the mean of several of a field's."""
        if len(self.notches) and grid.shape not in self._notch_tables:
            self._notch_tables.clear()
            bands = (self.notches[:, 0] == band for band in range(len(self.taps)))
            losses = [
                cell_means(self.notches[x, 1:], self.notch_depths[x], Grid(self.field_shape), grid)
                for x in bands
            ]
            table = np.maximum(1 - np.array(losses), 0)
            self._notch_tables[grid.shape] = table
            return table
        return self._notch_tables.get(grid.shape)

    @cached_property
    def _notch_tables(self) -> dict[tuple[int, int], Floats]:
        return {}


@dataclass(frozen=True, eq=False)
class Whitened:
    """Pieces on their way through a preparation. The arrays are those of a `Field`, stacked."""

    cleaned: Floats
    filled: Booleans
    values: Floats
    known: Booleans


def dithered(
    pieces: Pieces, dither: Floats, reach: int, *, keep_sources: bool
) -> tuple[Floats, Booleans]:
    """The usable values with white noise added and a guess in each small hole, and the holes."""
    usable = pieces.usable(keep_sources=keep_sources)
    values = np.where(usable[:, None], pieces.values, np.nan)
    if dither.any():
        for own, origin in zip(values, pieces.origins, strict=True):
            noise = stream(0, "dither", _label(origin)).standard_normal(own.shape, np.float32)
            own += noise * dither[:, None, None]
    holes = usable & False
    if reach:
        holes = prewhitening.small_holes(usable, reach + MARGIN, every=keep_sources)
    if not keep_sources:
        holes &= ~pieces.sources
    if holes.any():
        prewhitening.interpolate_holes(values, holes)
        np.copyto(values, pieces.values, where=holes[:, None] & (pieces.clipped != 0))
    return values, holes


def fill(
    values: Floats, holes: Booleans, pieces: Pieces, taps: Floats, processing: Processing
) -> None:
    """Replace those guesses by draws."""
    if holes.any():
        rng, limits = (
            stream(0, "holes", _label(pieces.origins[0])),
            pieces.values[pieces.clipped != 0],
        )
        prewhitening.fill_holes(values, holes, taps, rng, pieces.clipped, limits, processing)


def blind(holes: Booleans, pieces: Pieces) -> Booleans:
    """The holes that show nothing of a source. A clipped pixel shows that it passed the limit.

    To leave those out would select pixels by their value, which passes for non-Gaussian noise.
    """
    return holes & ~pieces.clipped.any(axis=1)


def _label(origin: Integers) -> int:
    index, y, x = origin.tolist()
    return int((index << 64) + (y % 2**32 << 32) + x % 2**32)
