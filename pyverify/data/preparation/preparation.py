"""The linear steps that whiten a user's noise, and that any source goes through too.

They are fitted once, and can be saved and applied to other maps or to any grid. In order:
dither, a filter of finite reach, the offsets of rows and columns, notches for spectral lines, and
a smooth matrix for each mode that whitens what is left.
"""

from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from pyverify.core.beams import BAND_EDGE
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid, power
from pyverify.core.multifilter import Matrices
from pyverify.core.seeds import stream
from pyverify.core.templates import COMPACT
from pyverify.core.types import Booleans, Complexes, Floats, Integers
from pyverify.data.dataset import Dataset
from pyverify.data.preparation import filters, pixels, prewhitening, resampling
from pyverify.data.preparation.cleaning import Cleaner, Pieces, Processing, in_band, remove_offsets
from pyverify.data.preparation.findings import Finding, plural
from pyverify.data.preparation.spectrum import (
    Periodogram,
    cell_means,
    fit_whitener,
    interpolated,
    line_factors,
    nearest,
)
from pyverify.data.preparation.tiles import MARGIN, best_covered

DITHER_PER_STEP = 0.7
"""White noise of this many rounding steps hides the lattice on which the values lie."""

_LEAST_DITHER = 1e-5
"""The finite filter's normal equations square the range of the spectrum, so this bounds it."""

_MOST_FILLED = 0.2
_REFITS = 8
_TRIAL_SIDE = 384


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
            kept[band] &= resampling.original_modes(_of_band(self.lattices, band), grid)
        return kept if (notch := self._notch(grid)) is None else kept & (notch > 0.01)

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
        if (notch := self._notch(grid)) is not None:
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
        filtered, known = self._filtered(values.reshape(-1, *values.shape[-3:]))
        whitened = self._whitened(filtered, known)
        return whitened.reshape(values.shape), known.reshape(*values.shape[:-3], *known.shape[1:])

    def mend(self, pieces: Pieces, *, keep_sources: bool = False) -> tuple[Floats, Booleans]:
        """The pieces with the dither added and their small holes filled, and which those were."""
        values, holes = _dithered(pieces, self.dither, self.reach, keep_sources=keep_sources)
        _fill(values, holes, pieces, self.taps)
        return values, _blind(holes, pieces)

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
        values["processing"] = Processing(**card["processing"])
        values["findings"] = tuple(Finding(**finding) for finding in card["findings"])
        return cls(**values)

    def _filtered(self, values: Floats) -> tuple[Floats, Booleans]:
        filtered, known = prewhitening.apply_taps(values, self.taps)
        filtered = filtered.astype(np.float64 if self.periodic else np.float32, copy=False)
        if self.processing != Processing():
            remove_offsets(filtered, known, self.processing)
            filtered *= known[:, None]
        return filtered, known

    def _whitened(self, filtered: Floats, known: Booleans, *, finish: bool = True) -> Floats:
        ny, nx = shape = filtered.shape[2:]
        grid = (
            Grid(shape) if self.periodic or shape == self.shape else prewhitening.fast_grid(shape)
        )
        modes = fft.rfft2(filtered, grid.shape)
        modes = self._finish(modes, grid) if finish else self._notched(modes, grid)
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
        return modes if (notch := self._notch(grid)) is None else modes * notch

    def _notch(self, grid: Grid) -> Floats | None:
        """A tile's mode stands for several of a whole field's, so it gets their mean factor."""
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


def fit_preparation(cleaner: Cleaner, pieces: Pieces) -> tuple[Preparation, Whitened]:
    """The preparation for those cleaned pieces, and what it makes of them."""
    try:
        return _Fit(cleaner, pieces).result()
    except np.linalg.LinAlgError as error:
        raise InputError(
            "some combination of the bands has no noise: one band repeats or mixes the others"
        ) from error


class _Fit:
    """The steps of a fit, which share their working arrays."""

    def __init__(self, cleaner: Cleaner, pieces: Pieces) -> None:
        self.cleaner, self.pieces, self.maps = cleaner, pieces, cleaner.reader.maps
        self.findings: list[Finding] = []
        self.periodic, self.bands = cleaner.periodic, range(len(self.maps.bands))
        ny, nx = self.shape = pieces.values.shape[2:]
        fwhm = max(band.beam.fwhm if band.beam else 0 for band in self.maps.bands)
        self.radius = (
            0 if self.periodic else min(min(ny, nx) // 8, int(np.clip(1.5 * fwhm + 2, 6, 12)))
        )
        usable = pieces.usable()
        some = (
            pixels.sample_values(np.where(usable, x, np.nan)) for x in pieces.values.swapaxes(0, 1)
        )
        self.scales = np.array([x.std() for x in some])
        if not self.scales.all():
            raise InputError(f"{self.maps.name} has no valid area: it holds no noise")
        steps = np.where(cleaner.reader.photons, 0, cleaner.steps)
        self.rounding = np.maximum(
            DITHER_PER_STEP * steps, (not self.periodic) * _LEAST_DITHER * self.scales
        )
        self.area = int(usable.sum())

    def result(self) -> tuple[Preparation, Whitened]:
        """Whiten, read the filters from the spectrum, and whiten again if modes must be buried."""
        _check_bands(self.pieces.values)
        lattices = self._lattices()
        preparation = self._finite(self.rounding, lattices)
        cleaned, filled = self.cleaned, self.holes
        filtered, known = preparation._filtered(cleaned)
        grid, found = self._filters(preparation, filtered, known)
        burial = np.array([own.burial for own in found]) * (not self.periodic)
        if (burial > self.rounding**2).any():
            preparation = self._finite(np.sqrt(self.rounding**2 + burial), lattices)
            cleaned, filled = self.cleaned, self.holes
            filtered, known = preparation._filtered(cleaned)
        preparation = replace(
            self._tabulated(preparation, filtered, known),
            filter_shape=grid.shape,
            alive=~np.array([own.dead for own in found]),
            **{
                name: np.sqrt([getattr(own, name) for own in found]).astype(np.float32)
                for name in ("low_pass", "high_pass", "hopeful")
            },
        )
        preparation = self._resolved(preparation)
        whitened = preparation._whitened(filtered, known)
        if not self.cleaner.stack and (notched := self._lines(preparation, whitened, known)):
            rest = notched._whitened(filtered, known, finish=False)
            preparation = self._tabulated(notched, rest, known, again=True)
            whitened = preparation._whitened(filtered, known)
        self._report(preparation, filled)
        preparation = replace(preparation, findings=tuple(self.findings))
        return preparation, Whitened(cleaned, filled, whitened, known)

    def _say(self, step: Any, text: str) -> None:
        self.findings.append(Finding(step=step, text=text))

    def _lattices(self) -> Floats:
        rows = []
        for band in self.bands:
            if self.cleaner.reader.photons[band]:
                continue
            if (moved := self.maps.bands[band].resampling) and len(moved.lattice):
                rows += [(band, *frequency) for frequency in moved.lattice]
                continue
            values = self.pieces.values[:64, band] / self.scales[band]
            values[self.pieces.sources[:64]] = np.nan
            if len(lattice := resampling.first_lattice(values)):
                resampling.check_repeats_are_even(values[0])
                rows += [(band, *frequency) for frequency in lattice]
                self._say(
                    "resampling",
                    f"The maps{in_band(self.maps, band)} were interpolated from a grid about "
                    f"{1 / np.hypot(*lattice.T).min():.2g} times coarser. Kept only the modes that "
                    "it had.",
                )
        return np.array(rows, float).reshape(-1, 3)

    def _finite(self, dither: Floats, lattices: Floats) -> Preparation:
        """A preparation of taps and offsets alone. It leaves the mended pieces in `cleaned`."""
        values, holes = _dithered(self.pieces, dither, self.radius, keep_sources=False)
        if (share := holes.sum() / (holes.sum() + self.area)) > _MOST_FILLED:
            raise InputError(
                f"{share:.0%} of the pixels are missing or clipped, in scattered holes. At most "
                f"{_MOST_FILLED:.0%} can be filled. Give the map on a coarser grid"
            )
        taps = np.diag(1 / self.scales)[..., None, None]
        if not self.periodic:
            taps = self._taps(values, holes, lattices)
            _fill(values, holes, self.pieces, taps)
        self.cleaned, self.holes = values, _blind(holes, self.pieces)

        stack, processing = self.cleaner.stack, self.cleaner.processing
        grid = Grid(self.shape) if stack else prewhitening.fast_grid(self.shape)
        gone = np.zeros(grid.mode_shape, bool)
        gone[0, 0] = processing.means or self.cleaner.planes
        gone[:, 0] |= processing.rows
        gone[0] |= processing.columns
        notches = np.argwhere(np.broadcast_to(gone, (len(taps), *gone.shape))).astype(np.int32)
        ones = np.ones((len(taps), 2, 2), np.float32)
        return Preparation(
            periodic=self.periodic,
            counts=any(self.cleaner.reader.photons),
            processing=processing,
            findings=(),
            shape=(2, 2),
            field_shape=grid.shape,
            filter_shape=(2, 2),
            dither=dither,
            taps=taps,
            notches=notches,
            notch_depths=np.ones(len(notches), np.float32),
            table=np.eye(len(taps))[..., None, None] * ones,
            low_pass=ones,
            high_pass=ones,
            hopeful=ones,
            alive=ones > 0,
            lattices=lattices,
        )

    def _taps(self, values: Floats, holes: Booleans, lattices: Floats) -> Floats:
        """With holes, taps and draws are found in turn on part of the data, until they settle."""
        grid, scales = prewhitening.FIT_GRID, self.scales[:, None, None]
        wanted = [resampling.original_modes(_of_band(lattices, band), grid) for band in self.bands]

        def fitted(part: Floats) -> Floats:
            try:
                taps = prewhitening.fit_taps(part / scales, self.radius, stream(0, "taps"), wanted)
            except InputError as error:
                raise too_little(str(error), self.cleaner.findings) from error
            return np.asarray(taps / scales)

        if not holes.any():
            return fitted(values)
        part = best_covered(np.isfinite(values[:, 0]), _TRIAL_SIDE)
        trial, clipped, before = values[part[0], :, *part[1:]].copy(), self.pieces.clipped, -np.inf
        clipped = clipped[part[0], :, *part[1:]]
        limits = self.pieces.values[part[0], :, *part[1:]][clipped != 0]
        for turn in range(_REFITS):
            taps = fitted(trial)
            own = prewhitening.taps_transfer(np.einsum("bbyx->byx", taps), grid)
            if abs((level := np.log(np.abs(own)).mean()) - before) < 0.01:
                break
            before = level
            rng = stream(0, "trial holes", turn)
            prewhitening.fill_holes(trial, holes[part], taps, rng, clipped, limits)
        return taps

    def _filters(
        self, preparation: Preparation, filtered: Floats, known: Booleans
    ) -> tuple[Grid, list[filters.Filter]]:
        """Segments are as large as leaves a few of them, so that a cliff or a dip is sharp."""
        if self.periodic:
            measured = Periodogram.of(filtered)
        else:
            most = int(np.clip(np.sqrt(self.area) / 2, 32, 192)) // 16 * 16
            ny, nx = (min(side - 2 * self.radius, most) for side in self.shape)
            measured = Periodogram.welch(filtered, known, (ny, nx), hann=True)
        grid, blur = measured.grid, int(not self.periodic)
        inverse = np.linalg.inv(
            prewhitening.taps_transfer(preparation.taps, grid).transpose(2, 3, 0, 1)
        )
        spectra = np.einsum("yxab,bcyx,yxac->ayx", inverse, measured.mean, inverse).real
        if not self.periodic:
            # Leakage only adds power. The taps stop it in red noise, and cause it beside a cliff.
            plain = np.where(known[:, None], self.cleaned, 0)
            direct = Periodogram.welch(plain, known, grid.shape, hann=True).mean
            spectra = np.minimum(spectra, np.einsum("bbyx->byx", direct).real)
        processing, (ny, nx) = preparation.processing, grid.shape
        alive = ~(
            (grid.kx <= 1.5 * blur / nx) & processing.rows
            | (np.abs(grid.ky) <= 1.5 * blur / ny) & processing.columns
            | (grid.k == 0) & (processing.means or self.cleaner.planes)
        )
        # Overlapping windows tie each mode to its neighbours, and each segment to the next.
        samples = measured.count * (1 if self.periodic else 0.3)
        found = []
        for band, spectrum in enumerate(spectra):
            beam = beam_power(self.maps, band, grid)
            stated = self.maps.unfiltered or bool(self.cleaner.reader.photons[band])
            own = filters.infer_filter(
                spectrum,
                grid,
                alive,
                samples,
                beam,
                dither=self.rounding[band],
                blurred=not self.periodic,
                stated=stated,
            )
            found.append(own)
        return grid, found

    def _tabulated(
        self, preparation: Preparation, filtered: Floats, known: Booleans, *, again: bool = False
    ) -> Preparation:
        """With the table that whitens what the finite filter leaves."""
        if self.periodic:
            measured = Periodogram.of(filtered)
        else:
            side = 16 * int(np.clip(np.sqrt(self.area) // 96, 3, 8))
            shape = self.shape if self.cleaner.stack else (side, side)
            measured = Periodogram.welch(filtered, known, shape, hann=False)
        notch = preparation._notch(measured.grid)
        alive = np.ones(measured.grid.mode_shape, bool) if notch is None else (notch > 0.01).all(0)
        if self.periodic:
            levels = np.einsum("bbyx->byx", measured.mean).real
            floor = (self.rounding / self.scales)[:, None, None] ** 2
            alive &= ~(levels < 0.1 * floor).any(axis=0)
        table = fit_whitener(measured, alive)
        table = table.astype(np.complex64 if len(table) > 1 else np.float32)
        return replace(preparation, shape=measured.grid.shape, table=table)

    def _resolved(self, preparation: Preparation) -> Preparation:
        """Without the modes that hold only rounding error, or that a floorless noise must lack."""
        grid, alive = Grid(preparation.filter_shape), preparation.alive.copy()
        spectra = np.einsum("bbyx->byx", preparation.spectrum(grid)).real
        alive &= spectra > 1.5 * self.rounding[:, None, None] ** 2
        kept, transfer = preparation.kept(grid) & alive, preparation.transfer(grid)
        for band in self.bands:
            if not kept[band].any():
                raise InputError(
                    "the maps hold nothing but rounding error: their values are too coarse"
                )
            beam = beam_power(self.maps, band, grid)
            source, rms = beam * transfer[band] ** 2, preparation.dither[band]
            if filters.FineScales.of(spectra[band], grid, kept[band], source, rms).floorless:
                alive[band] &= beam > BAND_EDGE
                if (least := beam[kept[band] & alive[band]].min()) < 1e-4:
                    self._say(
                        "floor",
                        f"The noise{in_band(self.maps, band)} shows no white floor, so σ_MF "
                        "depends on where its finest scales are cut. Kept the modes with "
                        f"B² > {least:.0e}.",
                    )
        return replace(preparation, alive=alive)

    def _lines(
        self, preparation: Preparation, whitened: Floats, known: Booleans
    ) -> Preparation | None:
        """With notches for the modes of whole fields that plainly stand out, if they matter."""
        grid = Grid(preparation.field_shape)
        cover = known.sum() / (len(known) * grid.size)
        ratios = power(fft.rfft2(whitened, grid.shape, norm="ortho")).mean(axis=0) / np.float32(
            cover
        )
        factors = np.array([line_factors(ratio, len(known), cover) for ratio in ratios])
        coarse = Grid(preparation.filter_shape)
        seen = np.array([beam_power(self.maps, band, coarse) > 1e-4 for band in self.bands])
        factors[~nearest(seen, coarse, grid)] = 1
        # A line at large scales holds little of the power, but much of an extended source's.
        weights = 1 / (0.02 + np.hypot(grid.ky, grid.kx, dtype=np.float32)) ** 2
        if np.sum(ratios * (1 - factors**2) * weights) < 0.03 * len(ratios) * weights.sum():
            return None
        self._say(
            "lines",
            f"Turned down {plural(int(grid.total(factors < 1).sum()), 'mode')} with far more power "
            "than their neighbours, as stripes or fringes have.",
        )
        factors[*preparation.notches.T] = 0
        notches = np.argwhere(factors < 1).astype(np.int32)
        return replace(preparation, notches=notches, notch_depths=1 - factors[factors < 1])

    def _report(self, preparation: Preparation, filled: Booleans) -> None:
        grid = Grid(preparation.filter_shape)
        for band in self.bands:
            where, unit = in_band(self.maps, band), self.maps.bands[band].unit
            if self.rounding[band] > 0.01 * self.scales[band]:
                self._say(
                    "rounding",
                    f"The values{where} are rounded to steps of {self.cleaner.steps[band]:.3g}"
                    f"{' ' * bool(unit)}{unit}. Added white noise of {DITHER_PER_STEP} steps to "
                    "hide them.",
                )
            if (weak := preparation.low_pass[band] ** 2 < 0.5).any():
                self._say(
                    "low-pass",
                    f"The noise{where} was filtered out at scales finer than about "
                    f"{1 / np.quantile(grid.k[weak], 0.02):.2g} px, so the source was put through "
                    "the same filter. If the beam already holds it, give --unfiltered.",
                )
            if (weak := preparation.hopeful[band] < 1).any():
                self._say(
                    "high-pass",
                    f"The noise{where} was filtered at scales larger than about "
                    f"{1 / grid.k[weak].max():.0f} px, as by a background subtraction, so the "
                    "source was too. Give the filter as --transfer if you know it.",
                )
        if filled.any():
            self._say(
                "holes",
                f"Filled {plural(int(filled.sum()), 'pixel')} in small holes with noise like their "
                "surroundings. They hold no source.",
            )
        if not self.periodic:
            margin = self.radius + min(MARGIN, min(self.shape) // 8)
            self._say("edges", f"Scored only positions at least {margin} px from edges and holes.")
        if preparation.processing.scales:
            self._say(
                "scales",
                "Each map was divided by its own scatter or range, which makes even Gaussian noise "
                "differ in level. The levels were made equal again, so a real difference is lost.",
            )
        bare = replace(preparation, lattices=preparation.lattices[:0])
        dropped = float(preparation.grid.total(~bare.kept(preparation.grid)).sum())
        worth = dropped > (not self.cleaner.stack) * 0.01 * preparation.grid.size
        if worth and not any(finding.step == "floor" for finding in self.findings):
            self._say(
                "offsets",
                f"Dropped {dropped:.0f} of {preparation.grid.size * len(self.bands)} modes from "
                "noise and source, because an offset, a filter or rounding had emptied them.",
            )


def beam_power(maps: Dataset, band: int, grid: Grid) -> Floats:
    """The power of a point source in one band, through any stated filter, with a maximum of 1."""
    modes = maps.bands[band].modes(COMPACT, grid)
    if maps.transfer is not None:
        modes = modes * maps.transfer(grid)
    return np.asarray(power(modes) / power(modes).max())


def too_little(reason: str, findings: list[Finding]) -> InputError:
    """The refusal of maps that leave too little, with what was left out of them."""
    return InputError(
        " ".join([f"{reason}.", *(finding.text for finding in findings)])
        + " Give more maps, larger ones, or ones with fewer holes, or a smaller template."
    )


def _of_band(lattices: Floats, band: int) -> Floats:
    return lattices[lattices[:, 0] == band, 1:]


def _check_bands(values: Floats) -> None:
    if values.shape[1] > 1:
        steps = np.diff(values[:16]).swapaxes(0, 1).reshape(values.shape[1], -1)
        steps = steps[:, :: 1 + steps.shape[1] // pixels.SAMPLE]
        if np.linalg.eigvalsh(np.corrcoef(steps[:, np.isfinite(steps).all(axis=0)]))[0] < 1e-12:
            raise np.linalg.LinAlgError


def _dithered(
    pieces: Pieces, dither: Floats, reach: int, *, keep_sources: bool
) -> tuple[Floats, Booleans]:
    """The usable values with white noise added and a guess in each small hole, and the holes."""
    usable = pieces.usable(keep_sources=keep_sources)
    values = np.where(usable[:, None], pieces.values, np.nan)
    if dither.any():
        for own, origin in zip(values, pieces.origins, strict=True):
            noise = stream(0, "dither", _label(origin)).standard_normal(own.shape, np.float32)
            own += noise * dither[:, None, None]
    holes = prewhitening.small_holes(usable, reach + MARGIN) if reach else usable & False
    if not keep_sources:
        holes &= ~pieces.sources
    if holes.any():
        prewhitening.interpolate_holes(values, holes)
        np.copyto(values, pieces.values, where=holes[:, None] & (pieces.clipped != 0))
    return values, holes


def _fill(values: Floats, holes: Booleans, pieces: Pieces, taps: Floats) -> None:
    if holes.any():
        rng, limits = (
            stream(0, "holes", _label(pieces.origins[0])),
            pieces.values[pieces.clipped != 0],
        )
        prewhitening.fill_holes(values, holes, taps, rng, pieces.clipped, limits)


def _blind(holes: Booleans, pieces: Pieces) -> Booleans:
    """The holes that show nothing of a source. A clipped pixel shows that it passed the limit.

    To leave those out would select pixels by their value, which passes for non-Gaussian noise.
    """
    return holes & ~pieces.clipped.any(axis=1)


def _label(origin: Integers) -> int:
    index, y, x = origin.tolist()
    return int((index << 64) + (y % 2**32 << 32) + x % 2**32)
