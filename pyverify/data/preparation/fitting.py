"""Fitting a preparation: the steps in their order, and the finding that each of them reports."""

from dataclasses import replace

import numpy as np
from scipy import fft

from pyverify.core.beams import BAND_EDGE
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid, power
from pyverify.core.seeds import stream
from pyverify.core.templates import COMPACT
from pyverify.core.types import Booleans, Floats
from pyverify.data.dataset import Dataset
from pyverify.data.preparation import filters, pixels, prewhitening
from pyverify.data.preparation.cleaning import Cleaner, Pieces, in_band
from pyverify.data.preparation.findings import Finding, Step, plural
from pyverify.data.preparation.preparation import (
    DITHER_PER_STEP,
    Preparation,
    Whitened,
    blind,
    dithered,
    fill,
)
from pyverify.data.preparation.spectrum import (
    Periodogram,
    fit_whitener,
    line_factors,
    nearest,
)
from pyverify.data.preparation.tiles import MARGIN, best_covered

_LEAST_DITHER = 1e-5
"""The finite filter's normal equations square the range of the spectrum, so this bounds it."""

_MOST_FILLED = 0.2
_REFITS = 8
_TRIAL_SIDE = 384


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
        # Scattered holes would hide a lattice, so it is sought once they are filled.
        preparation = self._finite(self.rounding, np.empty((0, 3)))
        if len(lattices := self._lattices()):
            preparation = self._finite(self.rounding, lattices)
        cleaned, filled = self.cleaned, self.holes
        filtered, known = preparation.filtered(cleaned)
        grid, found = self._filters(preparation, filtered, known)
        burial = np.array([own.burial for own in found]) * (not self.periodic)
        if (burial > self.rounding**2).any():
            preparation = self._finite(np.sqrt(self.rounding**2 + burial), lattices)
            cleaned, filled = self.cleaned, self.holes
            filtered, known = preparation.filtered(cleaned)
        preparation = replace(
            self._tabulated(preparation, filtered, known),
            filter_shape=grid.shape,
            alive=~np.array([own.dead for own in found]),
            low_pass=np.sqrt([own.low_pass for own in found]).astype(np.float32),
            high_pass=np.sqrt([own.high_pass for own in found]).astype(np.float32),
            hopeful=np.sqrt([own.hopeful for own in found]).astype(np.float32),
        )
        preparation = self._resolved(preparation)
        whitened = preparation.finished(filtered, known)
        if not self.cleaner.stack and (notched := self._lines(preparation, whitened, known)):
            rest = notched.finished(filtered, known, table=False)
            preparation = self._tabulated(notched, rest, known)
            whitened = preparation.finished(filtered, known)
        self._report(preparation, filled)
        preparation = replace(preparation, findings=tuple(self.findings))
        return preparation, Whitened(cleaned, filled, whitened, known)

    def _say(self, step: Step, text: str) -> None:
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
            missing = ~self.pieces.usable()[:64]
            values[missing] = self.cleaned[:64, band][missing] / self.scales[band]
            if len(lattice := filters.first_lattice(values)):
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
        values, holes = dithered(self.pieces, dither, self.radius, keep_sources=False)
        if (share := holes.sum() / (holes.sum() + self.area)) > _MOST_FILLED:
            raise InputError(
                f"{share:.0%} of the pixels are missing or clipped, in scattered holes. At most "
                f"{_MOST_FILLED:.0%} can be filled. Give the map on a coarser grid"
            )
        taps = np.diag(1 / self.scales)[..., None, None]
        if not self.periodic:
            taps = self._taps(values, holes, lattices)
            fill(values, holes, self.pieces, taps, self.cleaner.processing)
        self.cleaned, self.holes = values, blind(holes, self.pieces)

        stack, processing = self.cleaner.stack, self.cleaner.processing
        grid = Grid(self.shape) if stack else prewhitening.fast_grid(self.shape)
        gone = np.zeros(grid.mode_shape, bool)
        gone[0, 0] = processing.means or self.cleaner.planes
        gone[:, 0] |= processing.rows
        gone[0] |= processing.columns
        losses = gone.astype(np.float32)
        for angle in processing.slants:
            # Each strip's offset costs one mode of the ray, which runs between the grid's modes.
            cos, sin = np.cos(angle), np.sin(angle)
            width = (abs(cos) * self.shape[0] + abs(sin) * self.shape[1]) / grid.size
            losses = np.maximum(losses, 1 - np.abs(grid.kx * cos + grid.ky * sin) / width)
        losses = np.broadcast_to(losses, (len(taps), *gone.shape))
        notches = np.argwhere(losses > 0).astype(np.int32)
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
            notch_depths=losses[losses > 0].astype(np.float32),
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
        wanted = [filters.original_modes(lattices, band, grid) for band in self.bands]

        def fitted(part: Floats) -> Floats:
            try:
                taps = prewhitening.fit_taps(
                    part / scales, self.radius, stream(0, "taps"), wanted, self.cleaner.processing
                )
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
            prewhitening.fill_holes(
                trial, holes[part], taps, rng, clipped, limits, self.cleaner.processing
            )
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
            original = filters.original_modes(preparation.lattices, band, grid)
            beam = beam_power(self.maps, band, grid)
            if moved := self.maps.bands[band].resampling:
                # The smoothing of a resampled band is in its beam, so it must not be found again.
                smoothing = np.maximum(power(moved.kernel.transfer(grid)), 1e-4)
                spectrum, beam = spectrum / smoothing, beam / smoothing
            stated = self.maps.unfiltered or bool(self.cleaner.reader.photons[band])
            own = filters.infer_filter(
                spectrum,
                grid,
                alive & original,
                samples,
                beam,
                dither=self.rounding[band],
                blurred=not self.periodic,
                stated=stated,
                fields=None if self.periodic or self.cleaner.stack else self.cleaned[:, band],
            )
            found.append(own)
        return grid, found

    def _tabulated(
        self, preparation: Preparation, filtered: Floats, known: Booleans
    ) -> Preparation:
        """With the table that whitens what the finite filter leaves."""
        if self.periodic:
            measured = Periodogram.of(filtered)
        else:
            side = (48, 64, 96, 128)[np.searchsorted((200**2, 450**2, 1000**2), self.area)]
            shape = self.shape if self.cleaner.stack else (side, side)
            measured = Periodogram.welch(filtered, known, shape, hann=False)
        notch = preparation.notch(measured.grid)
        alive = np.ones(measured.grid.mode_shape, bool)
        if notch is not None:
            alive &= (notch > 0.01).all(axis=0)
        if self.periodic:
            levels = np.einsum("bbyx->byx", measured.mean).real
            floor = (self.rounding / self.scales)[:, None, None] ** 2
            alive &= ~(levels < 0.1 * floor).any(axis=0)
        table = fit_whitener(measured, alive)
        table = np.asarray(table, np.complex64) if len(table) > 1 else np.asarray(table, np.float32)
        return replace(preparation, shape=measured.grid.shape, table=table)

    def _resolved(self, preparation: Preparation) -> Preparation:
        """Without the modes that hold only rounding error, or that a floorless noise must lack."""
        grid, alive = Grid(preparation.filter_shape), preparation.alive.copy()
        spectra = np.einsum("bbyx->byx", preparation.spectrum(grid)).real
        alive &= spectra > 1.5 * self.rounding[:, None, None] ** 2
        kept, transfer = preparation.kept(grid) & alive, preparation.transfer(grid)
        for band in self.bands:
            beam = beam_power(self.maps, band, grid)
            if grid.total(beam * kept[band]) <= 0.2 * grid.total(beam * preparation.alive[band]):
                raise InputError(
                    "the maps hold nothing but rounding error: their values are too coarse"
                )
            rms = preparation.dither[band]
            if filters.FineScales.of(
                spectra[band], grid, kept[band], beam, transfer[band], rms
            ).floorless:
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
        factors[*preparation.notches.T] *= 1 - preparation.notch_depths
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
            seen = beam_power(self.maps, band, grid) > 1e-3
            if (weak := (preparation.low_pass[band] ** 2 < 0.5) & seen).any():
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


def _check_bands(values: Floats) -> None:
    if values.shape[1] > 1:
        steps = np.diff(values[:16]).swapaxes(0, 1).reshape(values.shape[1], -1)
        steps = steps[:, :: 1 + steps.shape[1] // pixels.SAMPLE]
        if np.linalg.eigvalsh(np.corrcoef(steps[:, np.isfinite(steps).all(axis=0)]))[0] < 1e-12:
            raise np.linalg.LinAlgError
