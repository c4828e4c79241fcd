"""Reading a user's maps, and taking out of them what is not noise.

All that is found here belongs to one dataset: its repeats, its level, its rim and its bright
objects. The maps are read in a fixed random order, and a very large one in panels.
"""

import copy
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.templates import COMPACT
from pyverify.core.threads import array_map
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.data.dataset import Dataset, Planes
from pyverify.data.preparation import depth, pixels
from pyverify.data.preparation.findings import Finding, plural
from pyverify.data.preparation.prewhitening import Processing, clear, remove_offsets
from pyverify.data.preparation.repeats import Likeness, Seen, near_copies
from pyverify.data.preparation.spectrum import fringes, slanted_stripes, striped
from pyverify.data.preparation.tiles import MAX_WHOLE_PIXELS, MIN_GROUPS, extract

Origin = tuple[int, int, int]

FIT_PIXELS = 2**23
"""How many pixels a preparation is fitted on, whatever the size of the file."""

_PANEL = 2048
_PLANE_PIXELS = 150**2
_MOST_CLIPPED = 0.1
_ENOUGH_PIXELS = 12_000
_LOST = 12
"""About how many pixels around each mask cannot be scored."""


@dataclass(frozen=True, eq=False)
class Pieces:
    """Maps, or panels of them, of one shape.

    Attributes:
        origins: The (map, row, column) at which each starts.
        values: (n, band, y, x), with NaN where there are no data.
        clipped: 1 or −1 where a value is only a limit from above or below, and else 0.
        sources: The masks (n, y, x) of the bright objects.
    """

    origins: Integers
    values: Floats
    clipped: Integers
    sources: Booleans

    @classmethod
    def of(cls, parts: Sequence[tuple[Origin, Floats, Integers]]) -> Self:
        """From each piece's origin, values and clipping."""
        origins, values, clipped = (
            np.array(x) if len(x) > 1 else np.asarray(x[0])[None] for x in zip(*parts, strict=True)
        )
        return cls(origins, values, clipped, np.zeros(values[:, 0].shape, bool))

    def usable(self, *, keep_sources: bool = False) -> Booleans:
        """The pixels (n, y, x) that hold data in every band."""
        usable: Booleans = (np.isfinite(self.values) & (self.clipped == 0)).all(axis=1)
        return usable if keep_sources else usable & ~self.sources


class Reader:
    """The distinct, non-empty pieces of a dataset.

    Attributes:
        shape: Of a piece.
        photons: The value of one photon in each band that counts them, and else 0.
        repeats: How many maps have been left out so far.
    """

    def __init__(self, maps: Dataset) -> None:
        self.maps, self.copies = maps, near_copies(maps)
        side = _PANEL if len(maps.bands) <= 4 else _PANEL // 2
        self.whole = maps.shape[0] * maps.shape[1] <= 2 * side**2
        ny, nx = (n if self.whole else -(-n // -(-n // side)) for n in maps.shape)
        self.shape = ny, nx
        self.places = list(
            itertools.product(*map(range, (0, 0), maps.shape, self.shape, strict=True))
        )
        order = stream(0, "selection").permutation(len(maps) * len(self.places))
        self.order = order[~self.copies[order // len(self.places)]]
        self.repeats, self.position, self._seen = int(self.copies.sum()), 0, Seen()
        centre = (slice(max(n - 512, 0) // 2, (n + 512) // 2) for n in maps.shape)
        rows, columns = centre
        count = int(np.clip(pixels.SAMPLE // (ny * nx), 1, min(64, len(maps))))
        some = np.array([maps.read(index, rows, columns) for index in range(count)])
        self.photons = [pixels.photon(band) for band in some.swapaxes(0, 1)]

    def fork(self) -> Self:
        """A reader that goes on from here, and leaves this one where it is."""
        other = copy.copy(self)
        other._seen = copy.deepcopy(self._seen)
        return other

    def read(self, origin: Origin, halo: int = 0) -> tuple[Origin, Floats, Integers]:
        """One piece, with that many pixels around it, and its padding blanked."""
        return self._screened(self._raw(origin, halo))

    def take(self, size: int) -> Pieces | None:
        """About that many more pixels, or None if there are no more."""
        area = self.shape[0] * self.shape[1]
        room, found = max(1, size // area), list[tuple[Origin, Floats, Integers]]()

        def screen(raw: tuple[Origin, Floats]) -> tuple[Origin, Floats, Integers, Likeness | None]:
            origin, values, clipped = self._screened(raw)
            return origin, values, clipped, Likeness.of(values[0]) if len(self.maps) > 1 else None

        while len(found) < room and self.position < len(self.order):
            # A file is read fastest from its start to its end.
            choices = np.sort(self.order[self.position : self.position + room - len(found)])
            self.position += len(choices)
            origins = (divmod(choice, len(self.places)) for choice in choices.tolist())
            raws = (self._raw((index, *self.places[place]), 0) for index, place in origins)
            screened = track(array_map(screen, raws, area), "Reading maps", len(choices))
            for origin, values, clipped, likeness in screened:
                if np.isnan(values).any(axis=0).all():
                    continue
                if likeness and not self._seen.admit(likeness):
                    self.repeats += 1
                else:
                    found.append((origin, values, clipped))
        order = stream(0, "order").permutation(len(found))
        return Pieces.of([found[index] for index in order]) if found else None

    def _raw(self, origin: Origin, halo: int) -> tuple[Origin, Floats]:
        corner, shape = (origin[1] - halo, origin[2] - halo), [n + 2 * halo for n in self.shape]
        return (origin[0], *corner), window(self.maps, origin[0], corner, shape)

    def _screened(self, raw: tuple[Origin, Floats]) -> tuple[Origin, Floats, Integers]:
        bands = zip(raw[1], self.photons, strict=True)
        return *raw, np.array([pixels.blank_padding(band, photon) for band, photon in bands])


def window(
    planes: Planes | Dataset, index: int, corner: Sequence[int], shape: Sequence[int]
) -> Floats:
    """Part of one map as (band, y, x), with NaN where it reaches past the edges."""
    rows, columns = (slice(max(at, 0), at + n) for at, n in zip(corner, shape, strict=True))
    values = planes.read(index, rows, columns)
    if values.shape[1:] == tuple(shape):
        return values
    return extract(values, [min(at, 0) for at in corner], shape)


@dataclass(frozen=True, eq=False)
class Cleaner:
    """What is taken out of a dataset's pieces.

    Attributes:
        periodic: Whether the maps wrap around, and are many and small enough to be used so.
        stack: Whether they are many and small enough to be used whole.
        threshold: For masking objects, in robust standard deviations. None masks nothing.
        steps: The step to which each band was rounded.
        offset: The level (band, 1, 1), or the pattern (band, y, x) that the maps share.
        rim: The blocks, `block` pixels wide, in which the maps are apodised.
        planes: Whether each piece loses its own least-squares plane.
        subtract: A model of the sky that the caller wants taken off.
        waves: The frequencies of the fringes that each piece loses.
    """

    reader: Reader
    periodic: bool
    stack: bool
    threshold: float | None
    steps: Floats
    processing: Processing
    offset: Floats
    rim: Booleans
    block: int
    planes: bool
    subtract: Planes | None
    waves: tuple[tuple[float, float], ...] = ()
    findings: list[Finding] = field(default_factory=list)

    @classmethod
    def survey(
        cls,
        maps: Dataset,
        threshold: float | None,
        subtract: Planes | None = None,
        flatten: bool = False,
    ) -> tuple[Self, Pieces]:
        """Find what has to go, and return the cleaned pieces from which that was found."""
        reader = Reader(maps)
        pieces = reader.take(min(FIT_PIXELS, 4 * FIT_PIXELS // len(maps.bands)))
        if pieces is None:
            raise InputError(
                f"{maps.name} has no valid area: every pixel is masked, NaN or constant"
            )
        bands, area = pieces.values.swapaxes(0, 1), reader.shape[0] * reader.shape[1]
        stack = len(pieces.values) >= MIN_GROUPS and area <= MAX_WHOLE_PIXELS and reader.whole
        steps = np.array([pixels.quantum(band) for band in bands])
        found = [_find_processing(band, step) for band, step in zip(bands, steps, strict=True)]
        means, rows, columns, scales = np.any(found, axis=0)
        findings = _pixel_findings(reader, pieces)
        _subtract(pieces, subtract)
        offset = _shared_pattern(pieces.values, findings, whole=reader.whole)
        rim, block = _find_rim(reader, pieces.values[:256, 0] - offset[0], findings)
        wraps = maps.periodic and len(maps) > 1
        cleaner = cls(
            reader=reader,
            periodic=stack and wraps and not rim.any() and bool(pieces.usable().all()),
            stack=stack,
            threshold=None if stack or wraps else threshold,
            steps=steps,
            processing=Processing(bool(means), bool(rows), bool(columns), bool(scales)),
            offset=offset,
            rim=rim,
            block=block,
            planes=not stack and (flatten or area >= _PLANE_PIXELS),
            subtract=subtract,
            findings=findings,
        )
        cleaner._flatten(pieces)
        cleaner = cleaner._with_sources(pieces)
        usable = pieces.usable()
        if not usable.any():
            raise InputError("no valid area is left once sources and the faded rim are masked")
        level = np.array([band.mean(where=usable) for band in bands])[:, None, None]
        pieces.values[:] -= level
        cleaner = replace(cleaner, offset=offset + level)._with_stripes(pieces)
        cleaner._destripe(pieces)
        return cleaner, pieces

    def clean(self, pieces: Pieces) -> Pieces:
        """Do the same, in place, to other pieces of this dataset."""
        _subtract(pieces, self.subtract)
        self._flatten(pieces)
        if self.threshold is not None:
            self._mask(pieces, self._significance(pieces), self.threshold)
            self._refit_planes(pieces)
        self._destripe(pieces)
        return pieces

    def batches(self, halo: int) -> Iterator[list[Origin]]:
        """The origins of all the dataset's pieces, in their own order, a few at a time."""
        reader = self.reader
        origins = ((index, y, x) for index in range(len(reader.maps)) for y, x in reader.places)
        size = max(1, 2**20 // ((reader.shape[0] + halo) * (reader.shape[1] + halo)))
        while batch := list(itertools.islice(origins, size)):
            yield batch

    @cached_property
    def _widths(self) -> list[float]:
        return [band.beam.fwhm if band.beam else 0.0 for band in self.reader.maps.bands]

    def _flatten(self, pieces: Pieces) -> None:
        pieces.values[:] -= self.offset
        for values, (_, y, x) in zip(pieces.values, pieces.origins, strict=True):
            if self.rim.any():
                rows, columns = (
                    np.clip((at + np.arange(n)) // self.block, 0, most - 1)
                    for at, n, most in zip((y, x), values.shape[1:], self.rim.shape, strict=True)
                )
                values[:, self.rim[rows][:, columns]] = np.nan
            if self.planes:
                _remove_plane(values, np.isfinite(values).all(axis=0))

    def _significance(self, pieces: Pieces) -> Floats:
        sigmas = np.empty(pieces.values.shape, np.float32)
        for index, band in np.ndindex(sigmas.shape[:2]):
            fwhm, photon = self._widths[band], self.reader.photons[band]
            sigmas[index, band] = pixels.significance(pieces.values[index, band], fwhm, photon)
        return sigmas

    def _mask(self, pieces: Pieces, sigmas: Floats, threshold: float) -> int:
        """Set the masks of the sources, and count those of the band that has most."""
        objects = np.zeros(len(self._widths), int)
        pieces.sources[:] = False
        for index, band in np.ndindex(sigmas.shape[:2]):
            mask, count = pixels.bright_objects(sigmas[index, band], self._widths[band], threshold)
            pieces.sources[index] |= mask
            objects[band] += count
        return int(objects.max())

    def _refit_planes(self, pieces: Pieces) -> None:
        for values, mask in zip(pieces.values, pieces.sources, strict=True):
            if self.planes and mask.any():
                _remove_plane(values, np.isfinite(values).all(axis=0) & ~mask)

    def _with_sources(self, pieces: Pieces) -> Self:
        """In a field so crowded that the masks would leave too little, the threshold is raised."""
        if self.threshold is None:
            return self
        sigmas, threshold = self._significance(pieces), self.threshold
        objects = self._mask(pieces, sigmas, threshold)
        if pieces.sources.mean() > 0.02:
            present = ~ndimage.binary_opening(
                ~pieces.usable(keep_sources=True), np.ones((1, 5, 5), bool)
            )
            enough = min(_ENOUGH_PIXELS, clear(present, _LOST).sum() / 3)
            while clear(present & ~pieces.sources, _LOST).sum() < enough:
                threshold *= 2
                objects = self._mask(pieces, sigmas, threshold)
        self._refit_planes(pieces)
        text = f"Masked {plural(objects, 'detected source')} above {threshold:g} robust sigma."
        if threshold > self.threshold:
            text += (
                f" The field is so crowded that a limit of {self.threshold:g} leaves too little."
            )
        if objects:
            text += " Fainter ones count as noise, so η depends on the limit: see --mask-above."
        self.findings.append(Finding(step="sources", text=text))
        for band in range(len(self._widths)):
            self._check_beam(band, pieces.values[:4, band], sigmas[:4, band])
        return replace(self, threshold=threshold)

    def _check_beam(self, band: int, fields: Floats, sigmas: Floats) -> None:
        maps, fwhm = self.reader.maps, self._widths[band]
        if fwhm <= 1:
            return
        grid = Grid((8 * pixels.stamp_radius(fwhm),) * 2)
        beam = np.fft.fftshift(grid.inverse(maps.bands[band].modes(COMPACT, grid)))
        pairs = zip(fields, sigmas, strict=True)
        ratios = np.concatenate([pixels.widths_over_beam(*pair, beam, fwhm) for pair in pairs])
        if (ratio := pixels.other_beam(ratios)) is not None:
            text = (
                f"The compact sources{in_band(maps, band)} are about {ratio * fwhm:.2g} px wide at "
                f"half maximum, and the stated beam is {fwhm:.2g} px. If they are point sources, "
                "the errors and fluxes are wrong: give the beam as the map shows it, with any "
                "smoothing, as --beam."
            )
            self.findings.append(Finding(step="beam", text=text))

    def _with_stripes(self, pieces: Pieces) -> Self:
        if self.stack:
            return self
        values = np.where(pieces.usable()[:4, None], pieces.values[:4], np.nan).swapaxes(0, 1)
        rows = any(striped(band) for band in values)
        columns = any(striped(band.swapaxes(1, 2)) for band in values)
        if rows or columns:
            lines = " and ".join(["rows"] * rows + ["columns"] * columns)
            text = f"The {lines} have offsets of their own, which were taken off noise and source."
            self.findings.append(Finding(step="offsets", text=text))
        slants = tuple(slanted_stripes(values[0, 0]))
        if slants:
            angles = " and ".join(f"{np.degrees(angle):.1f}°" for angle in slants)
            text = f"Took stripes at {angles} from the x axis off noise and source."
            self.findings.append(Finding(step="offsets", text=text))
        before = replace(self.processing, slants=slants)
        after = replace(before, rows=before.rows or rows, columns=before.columns or columns)
        if waves := tuple(fringes(values[0, 0])):
            periods = " and ".join(f"{1 / np.hypot(*wave):.3g}" for wave in waves)
            text = f"Subtracted fringes with a period of {periods} px."
            self.findings.append(Finding(step="lines", text=text))
        return replace(self, processing=after, waves=waves)

    def _destripe(self, pieces: Pieces) -> None:
        for wave in self.waves:
            for values, usable in zip(pieces.values, pieces.usable(), strict=True):
                _remove_wave(values, usable, wave)
        if not self.stack:
            remove_offsets(
                pieces.values, pieces.usable(), replace(self.processing, means=False, slants=())
            )


def in_band(maps: Dataset, band: int) -> str:
    """The words that name one of several bands in a sentence."""
    return f" in band {maps.bands[band].name or band + 1}" if len(maps.bands) > 1 else ""


def _subtract(pieces: Pieces, model: Planes | None) -> None:
    if model is not None:
        for values, (index, *corner) in zip(pieces.values, pieces.origins.tolist(), strict=True):
            values -= window(model, index, corner, values.shape[1:])


def _pixel_findings(reader: Reader, pieces: Pieces) -> list[Finding]:
    findings = []
    if reader.repeats:
        text = f"Left out {reader.repeats} repeated or overlapping maps."
        findings.append(Finding(step="repeats", text=text))
    if any(reader.photons):
        text = (
            "The values are counts of photons. For a faint source on their background, no "
            "estimator beats the matched filter, so none was tried."
        )
        findings.append(Finding(step="counts", text=text))
    for values, photon in zip(pieces.values[0], reader.photons, strict=True):
        if not photon:
            pixels.check_repeats_are_even(values)
    clipped = int(pieces.clipped.any(axis=1).sum())
    if clipped:
        share = clipped / np.isfinite(pieces.values).any(axis=1).sum()
        if share > _MOST_CLIPPED:
            raise InputError(
                f"{share:.0%} of the pixels are clipped or saturated, and they hold no source. "
                f"At most {_MOST_CLIPPED:.0%} can be mended. Give the map from before the clipping"
            )
        text = f"Took {plural(clipped, 'clipped or saturated pixel')} as limits, not as values."
        findings.append(Finding(step="clipping", text=text))
    return findings


def _find_processing(fields: Floats, step: float) -> tuple[bool, bool, bool, bool]:
    """Recognise a subtracted mean or median, or a rescaling, to within the rounding `step`."""

    def level(lines: Floats) -> bool:
        """Whether the rows of `lines` have one mean, or one median, far beyond chance."""
        lines = lines[:: 1 + len(lines) // 128]
        lines = lines[np.isfinite(np.diff(lines)).sum(axis=1) >= 7]
        if len(lines) < 8:
            return False
        # Neighbours' differences measure the white part, which is the least that a mean scatters.
        scatter = np.sqrt(np.nanmean(np.diff(lines) ** 2) / 2 / lines.shape[1])
        centres = (np.nanmedian(lines, axis=1), np.nanmean(lines, axis=1))
        offsets = min(np.median(np.abs(centre - np.median(centre))) for centre in centres)
        return bool(10 * step < scatter and offsets <= 0.01 * scatter + step)

    def one_size(sizes: Floats) -> bool:
        return bool(np.ptp(sizes) < 1e-5 * sizes.mean() and step < 1e-4 * sizes.mean())

    some, (ny, nx) = fields[: max(1, pixels.SAMPLE // fields[0].size)], fields.shape[1:]
    means = scales = False
    if len(fields) >= 8 and ny * nx <= pixels.SAMPLE:
        first = fields[:16].reshape(-1, ny * nx)
        means = level(first)
        scales = one_size(np.nanstd(first, 1)) or one_size(
            np.nanmax(first, 1) - np.nanmin(first, 1)
        )
    return means, level(some.reshape(-1, nx)), level(some.swapaxes(1, 2).reshape(-1, ny)), scales


def _shared_pattern(values: Floats, findings: list[Finding], *, whole: bool) -> Floats:
    """The mean of all the maps if they share a pattern, and else roughly each band's level."""
    level = np.array([pixels.sample_values(x).mean() for x in values.swapaxes(0, 1)])[:, None, None]
    if len(values) == 1 or not whole:
        return level
    total, squares, count = np.zeros((3, *values.shape[1:]))
    for own in values:
        known = np.isfinite(own)
        centred = np.where(known, own - level, 0)
        total += centred
        count += known
        squares[..., 1:] += np.diff(centred) ** 2
    # Steps between neighbours are nearly independent, even in red noise.
    if not (np.square(np.diff(total)).sum(axis=(1, 2)) > 2 * squares.sum(axis=(1, 2))).any():
        return level
    text = "The maps share a pattern. It is not noise, so their mean map was subtracted."
    findings.append(Finding(step="pattern", text=text))
    return np.asarray(level + total / np.maximum(count, 1))


def _find_rim(reader: Reader, fields: Floats, findings: list[Finding]) -> tuple[Booleans, int]:
    """The apodised blocks and their side. Of a very large map, three rows in each are read."""
    block, (ny, nx) = depth.RIM_BLOCK, reader.maps.shape
    if any(reader.photons):
        return np.zeros((1, 1), bool), block
    if reader.whole:
        total, count = depth.roughness(fields, block)
    else:
        block = max(block, ny // 256)
        strips = [window(reader.maps, 0, (y, 0), (3, nx))[:1] for y in range(0, ny, block)]
        for strip in strips:
            pixels.blank_padding(strip[0])
        total, count = np.concatenate([depth.roughness(x, block) for x in strips], axis=1)
    rim = depth.faded_rim(total, count, many=reader.whole and len(fields) >= 8)
    if rim.any():
        text = "The maps fade out towards their edge, so that apodised rim was left out."
        findings.append(Finding(step="rim", text=text))
    return rim, block


def _remove_wave(values: Floats, known: Booleans, frequency: tuple[float, float]) -> None:
    """Subtract from each band (band, y, x) the plane wave that best fits its known pixels."""
    y, x = np.ogrid[: known.shape[0], : known.shape[1]]
    phase = 2 * np.pi * (frequency[0] * y + frequency[1] * x)
    terms = np.array([np.cos(phase), np.sin(phase)])
    amounts = np.linalg.lstsq(terms[:, known].T, values[:, known].T)[0]
    values -= np.tensordot(amounts.T, terms, 1)


def _remove_plane(values: Floats, known: Booleans) -> None:
    """Subtract from each band (band, y, x) the plane that best fits its known pixels."""
    y, x = (np.linspace(-1, 1, n) for n in known.shape)
    cover, ones = known.astype(np.float32), (np.ones_like(y), np.ones_like(x))
    terms = [ones, (y, ones[1]), (ones[0], x)]
    gram = [[(a * c) @ (cover @ (b * d).astype(np.float32)) for c, d in terms] for a, b in terms]
    for band in values:
        present = np.where(known, band, 0)
        level, down, across = np.linalg.lstsq(gram, [a @ present @ b for a, b in terms])[0]
        band -= level + down * y[:, None]
        band -= across * x
