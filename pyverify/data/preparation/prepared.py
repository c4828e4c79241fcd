"""A user's maps together with their preparation: the one path that every command takes."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import fft

from pyverify.core.errors import InputError
from pyverify.core.grid import Grid, power
from pyverify.core.seeds import stream
from pyverify.core.templates import ImageTemplate, Template
from pyverify.core.threads import serial_blas
from pyverify.core.types import Booleans, Complexes, Floats
from pyverify.data.dataset import WHOLE, Dataset, Planes
from pyverify.data.preparation import tiles
from pyverify.data.preparation.cleaning import FIT_PIXELS, Cleaner, Origin, Pieces, in_band, window
from pyverify.data.preparation.depth import Depth
from pyverify.data.preparation.filters import LIKELY_SLOPE, WORST_SLOPE, FineScales
from pyverify.data.preparation.findings import Finding, Picture
from pyverify.data.preparation.fitting import beam_power, fit_preparation, too_little
from pyverify.data.preparation.pixels import DETECTION_SIGMAS
from pyverify.data.preparation.preparation import Preparation, Whitened
from pyverify.data.preparation.prewhitening import fast_grid
from pyverify.data.preparation.repeats import check_different_skies
from pyverify.data.preparation.tiles import MARGIN, MIN_GROUPS, Field, Tiles, best_covered

_MOST_DOUBT = 1.44
"""Information that is known within this factor gives σ_MF within 10% of either extreme."""


def prepare(
    maps: Dataset,
    threshold: float | None = DETECTION_SIGMAS,
    preparation: Preparation | None = None,
    subtract: Planes | None = None,
    flatten: bool = False,
) -> Prepared:
    """Clean and whiten the maps. No seed, effort or template enters, so all commands agree.

    Args:
        maps: The dataset.
        threshold: Objects past this many robust standard deviations are masked, unless the maps
            are a stack of small ones or wrap around. None masks nothing.
        preparation: One that was fitted on other maps of this noise. The default is to fit one.
        subtract: A model of the sky to take off, once padding, clipping and counts are found.
        flatten: Take a plane off small maps too, for a caller that fits the sky level anyway.

    Raises:
        InputError: If the maps cannot be used. The message names the cause.
    """
    with serial_blas():
        cleaner, pieces = Cleaner.survey(maps, threshold, subtract, flatten)
        if preparation is None:
            preparation, whitened = fit_preparation(cleaner, pieces)
        elif len(preparation.taps) != len(maps.bands):
            raise InputError(
                f"{maps.name} has {len(maps.bands)} bands, and the preparation was fitted on "
                f"{len(preparation.taps)}"
            )
        else:
            whitened = _whiten(preparation, pieces)
        if len(maps) > 1:
            others = np.unique(pieces.origins[:, 0], return_index=True)[1]
            check_different_skies(whitened.values[others, 0], aligned=not cleaner.reader.whole)
        _level(preparation, whitened)
        return Prepared(maps, preparation, cleaner, pieces, whitened)


@dataclass(frozen=True, eq=False)
class Prepared:
    """The maps, how they are whitened, and the pieces of them from which that was found."""

    maps: Dataset
    preparation: Preparation
    _cleaner: Cleaner
    _pieces: Pieces
    _whitened: Whitened

    @cached_property
    def findings(self) -> list[Finding]:
        """What was found in the maps and done to them, in order."""
        findings = [*self._cleaner.findings, *self.preparation.findings]
        for band, depth in enumerate(self._depths):
            where = in_band(self.maps, band)
            if self.maps.depth is not None and depth.kind is None:
                text = f"The noise{where} does not follow the depth map, so it gives no weights."
                findings.append(Finding(step="depth", text=text))
            elif depth.kind is not None and self.maps.depth_kind is None:
                text = (
                    f"The depth map{where} was read as {_KINDS[depth.kind]}, which fits the noise "
                    "best. State its kind with --depth-kind."
                )
                findings.append(Finding(step="depth", text=text))
        return findings

    @property
    def notes(self) -> list[str]:
        """The findings' sentences."""
        return [finding.text for finding in self.findings]

    @property
    def uneven(self) -> bool:
        """Whether the depth varies, so that fields and tiles have weights."""
        return any(depth.uneven for depth in self._depths)

    @property
    def copies(self) -> Booleans:
        """Whether each map is a near copy of an earlier one."""
        return self._cleaner.reader.copies

    @property
    def sampled_fields(self) -> list[Field]:
        """The fields that are held already: all of a small dataset, and some of a large one."""
        return self._own_fields

    def share(self, pixels: int) -> float:
        """About what share of the data `tiles` reads for that many pixels."""
        reader = self._cleaner.reader
        pieces = max(reader.position, pixels // (reader.shape[0] * reader.shape[1]))
        return min(1.0, pieces / len(reader.order))

    def shown(self, template: Template, grid: Grid, *, nulled: bool = False) -> Complexes:
        """The modes (band, ky, kx) of a source of amplitude 1, through every filter of the maps.

        With `nulled` it has the spectrum that must not leak in, if there is one.
        """
        modes = self.maps.nulled(template, grid) if nulled else None
        if modes is None:
            modes = self.maps.source(template, grid)
        return np.asarray(modes * self._transfer(template, grid))

    def source(self, template: Template, grid: Grid) -> Complexes:
        """The same, whitened. Its total power is σ_MF⁻²."""
        return self.preparation.whiten_modes(self.shown(template, grid), grid)

    def nulled(self, template: Template, grid: Grid) -> Complexes | None:
        """The whitened source with the spectrum that must not leak in, or None."""
        if self.maps.null is None:
            return None
        return self.preparation.whiten_modes(self.shown(template, grid, nulled=True), grid)

    def check(self, template: Template) -> None:
        """Refuse a source for which the answer hangs on processing that the maps cannot show."""
        if self.maps.unfiltered:
            return
        preparation, grid = self.preparation, Grid(self.preparation.filter_shape)
        spectra = np.einsum("bbyx->byx", preparation.spectrum(grid)).real
        kept, transfer = preparation.kept(grid), self._transfer(template, grid)
        for band, own in enumerate(self.maps.bands):
            drawn = isinstance(template, ImageTemplate)
            shape = power(own.modes(template, grid)) if drawn else beam_power(self.maps, band, grid)
            dither = preparation.dither[band]
            if FineScales.of(
                spectra[band], grid, kept[band], shape, transfer[band], dither
            ).smoothed:
                what = "template" if drawn else "beam"
                raise InputError(
                    f"the noise{in_band(self.maps, band)} is as smooth as the stated {what}, or "
                    "smoother, so the map was smoothed and its sources are wider than stated. Give "
                    f"the total {what}, with the smoothing in it, or --unfiltered if that is it"
                )
        if (preparation.hopeful < 1).any() and not self._has_dip(template):
            modes = self.maps.source(template, grid)
            hopeful = np.maximum(preparation.hopeful, 1e-6)
            worst = hopeful * (preparation.high_pass / hopeful) ** (WORST_SLOPE / LIKELY_SLOPE)
            most, least = (
                grid.total(power(preparation.whiten_modes(modes * factor, grid))).sum()
                for high_pass in (hopeful, worst)
                for factor in [preparation.transfer(grid, high_pass)]
            )
            if most > _MOST_DOUBT * least:
                raise InputError(
                    "the noise dips towards large scales, as after a high-pass filter or a "
                    f"background subtraction, and the template {template.name} has much of its "
                    "information there. The map cannot tell how much of the source was lost. Give "
                    "the filter as --transfer, the filtered source as --template, or --unfiltered "
                    "if the source lost nothing"
                )

    def usable(self, index: int, rows: slice = WHOLE, columns: slice = WHOLE) -> Booleans:
        """The pixels of one map that hold noise: no padding, clipping, rim or bright source."""
        reader = self._cleaner.reader
        (top, bottom, _), (left, right, _) = map(
            slice.indices, (rows, columns), self.maps.shape, strict=True
        )
        usable = np.zeros((bottom - top, right - left), bool)
        for y, x in reader.places:
            if top - reader.shape[0] < y < bottom and left - reader.shape[1] < x < right:
                corner = top - y, left - x
                usable |= tiles.extract(self._usable((index, y, x)), corner, usable.shape, False)
        return usable

    def fields(self, *, keep_sources: bool = False, halo: int = 0) -> Iterator[Field]:
        """Each map in turn, or each panel of a very large one with `halo` pixels around it.

        With `keep_sources` the bright objects stay in, so that they can be measured.
        """
        reader = self._cleaner.reader
        halo = 0 if reader.whole else halo
        same = not halo and not (keep_sources and not self._pieces.usable().all())
        for origins in self._cleaner.batches(halo):
            if same and all(origin in self._held for origin in origins):
                yield from (self._own_fields[self._held[origin]] for origin in origins)
                continue
            with serial_blas():
                pieces = self._cleaner.clean(Pieces.of([reader.read(x, halo) for x in origins]))
                whitened = _level(self.preparation, _whiten(self.preparation, pieces, keep_sources))
                found = self._fields(pieces, whitened, halo, keep_sources)
            del pieces, whitened
            yield from found

    def tiles(self, width: float, pixels: int, seed: int) -> Tiles:
        """Independent tiles with about `pixels` pixels in all, for sources up to `width` across."""
        # A whitened source is at least as wide as the finest scale that is kept.
        grid = Grid(self.preparation.filter_shape)
        share = grid.total(np.asarray(self.preparation.kept(grid).any(axis=0))) / grid.size
        width = max(width, float(np.sqrt(np.pi / share)))
        parts, reader = (
            [self._cut(self._pieces, self._whitened, width)],
            self._cleaner.reader.fork(),
        )
        if not len(parts[0]):
            raise too_little(
                "too little data: no position is far enough from the holes", self.findings
            )
        room = max(4 * MIN_GROUPS, pixels // parts[0].values[0].size)
        while (held := sum(map(len, parts))) < room:
            wanted = min(FIT_PIXELS // len(self.maps.bands), (room - held) * parts[0].grid.size)
            if (pieces := reader.take(wanted)) is None:
                break
            with serial_blas():
                whitened = _whiten(self.preparation, self._cleaner.clean(pieces))
                parts.append(self._cut(pieces, _level(self.preparation, whitened), width))
        found = Tiles.joined(parts)
        del parts
        if len(found) < MIN_GROUPS:
            raise too_little(
                f"too little data: an error needs {MIN_GROUPS} independent maps or blocks, and "
                f"there are {len(found)}",
                self.findings,
            )
        if self._cleaner.stack and len(found) <= room:
            return found
        return found.only(stream(seed, "tiles").permutation(len(found))[:room])

    def picture(self, template: Template) -> Picture:
        """The first map or panel that was fitted, the spectrum, and the filtered pixels."""
        pieces, whitened, grid = self._pieces, self._whitened, self.preparation.grid
        first = int(np.lexsort(pieces.origins.T[::-1])[0])
        index, *corner = pieces.origins[first].tolist()
        values = window(self.maps, index, corner, pieces.values.shape[2:])[0]
        spectra = self.preparation.spectrum(grid)[0, 0].real, power(self.shown(template, grid)[0])

        part = best_covered(whitened.known, 512)
        known = whitened.known[part]
        own = Grid(known.shape[1:]) if self._cleaner.stack else fast_grid(known.shape[1:])
        modes = fft.rfft2(whitened.values[part[0], :, *part[1:]], own.shape)
        filtered = own.inverse((self.source(template, own).conj() * modes).sum(axis=1))
        filtered = filtered[:, : known.shape[1], : known.shape[2]][known]
        return Picture.of(values, self._own_fields[first].usable, grid, spectra, filtered)

    def _cut(self, pieces: Pieces, whitened: Whitened, width: float) -> Tiles:
        """Tiles that have enough positions to score."""
        margin = min(MARGIN, min(self.maps.shape) // 8)
        if self._cleaner.stack:
            found = Tiles(whitened.values, pieces.origins, weights=self._weights(pieces, whitened))
            if self.preparation.periodic and whitened.known.all():
                return found
            found = replace(
                found,
                fade=tiles.fades(whitened.known, margin),
                block=np.ones(self.maps.shape, bool),
                filled=whitened.filled if whitened.filled.any() else None,
            )
        else:
            fields = self._own_fields if pieces is self._pieces else self._fields(pieces, whitened)
            area = int(self._whitened.known.sum())
            found = Tiles.joined([tiles.cut(field, width, margin, area) for field in fields])
        assert found.fade is not None
        assert found.block is not None
        whole = (tiles.fade_in(found.block | True, margin)[found.block] == 1).sum()
        enough = ((found.fade == 1) & found.block).sum(axis=(1, 2)) >= max(16, 0.1 * whole)
        return found if enough.all() else found.only(enough)

    def _fields(
        self, pieces: Pieces, whitened: Whitened, halo: int = 0, keep_sources: bool = False
    ) -> list[Field]:
        weights, usable = self._weights(pieces, whitened), pieces.usable(keep_sources=keep_sources)
        rows, columns = (slice(halo, halo + side) for side in self._cleaner.reader.shape)
        return [
            Field(
                origin=(index, y, x),
                core=(rows, columns),
                cleaned=whitened.cleaned[i],
                usable=usable[i],
                sources=pieces.sources[i],
                filled=whitened.filled[i],
                whitened=whitened.values[i],
                known=whitened.known[i],
                weights=None if weights is None else weights[i],
            )
            for i, (index, y, x) in enumerate(pieces.origins.tolist())
        ]

    @cached_property
    def _own_fields(self) -> list[Field]:
        return self._fields(self._pieces, self._whitened)

    @cached_property
    def _held(self) -> dict[Origin, int]:
        return {(index, y, x): i for i, (index, y, x) in enumerate(self._pieces.origins.tolist())}

    def _usable(self, origin: Origin) -> Booleans:
        if origin in self._held:
            return self._own_fields[self._held[origin]].usable
        # Setting BLAS's threads takes longer than a small map does, and only a plane needs it.
        with serial_blas() if self._cleaner.planes else nullcontext():
            pieces = self._cleaner.clean(Pieces.of([self._cleaner.reader.read(origin)]))
        return np.asarray(pieces.usable()[0])

    def _given_depth(self, pieces: Pieces) -> list[Floats | None]:
        """The user's depth map (n, y, x) for each band."""
        if self.maps.depth is None:
            return [None] * len(self.maps.bands)
        shape = pieces.values.shape[2:]
        planes = [window(self.maps.depth, i, at, shape) for i, *at in pieces.origins.tolist()]
        return list(np.broadcast_to(np.array(planes), pieces.values.shape).swapaxes(0, 1))

    @cached_property
    def _depths(self) -> list[Depth]:
        grid, whitened = self.preparation.grid, self._whitened
        shares = grid.total(self.preparation.kept(grid)) / grid.size
        known, stack = whitened.known & ~whitened.filled, self._cleaner.stack
        return [
            Depth.fit(
                whitened.values[:, band], known, given, self.maps.depth_kind, share, stack=stack
            )
            for band, (given, share) in enumerate(
                zip(self._given_depth(self._pieces), shares, strict=True)
            )
        ]

    def _weights(self, pieces: Pieces, whitened: Whitened) -> Floats | None:
        if not self.uneven:
            return None
        known = whitened.known & ~whitened.filled & ~pieces.sources
        bands = zip(
            self._depths, whitened.values.swapaxes(0, 1), self._given_depth(pieces), strict=True
        )
        return np.stack([depth.weights(values, known, given) for depth, values, given in bands], 1)

    def _has_dip(self, template: Template) -> bool:
        """Whether the source as stated has already lost its largest scales."""
        grid = Grid(self.preparation.filter_shape)
        source = power(self.maps.source(template, grid)).sum(axis=0)
        return bool(source[0, 0] < 0.25 * source.max())

    def _transfer(self, template: Template, grid: Grid) -> Floats:
        high_pass = self.preparation.high_pass
        if (high_pass < 1).any() and self._has_dip(template):
            return self.preparation.transfer(grid, np.ones_like(high_pass))
        return self.preparation.transfer(grid)


_KINDS = {"rms": "an rms", "variance": "a variance", "weight": "a weight, the inverse variance"}


def _whiten(preparation: Preparation, pieces: Pieces, keep_sources: bool = False) -> Whitened:
    cleaned, filled = preparation.mend(pieces, keep_sources=keep_sources)
    return Whitened(cleaned, filled, *preparation.whiten(cleaned))


def _level(preparation: Preparation, whitened: Whitened) -> Whitened:
    """Where each map was divided by its own scatter, give them all one level again."""
    if preparation.processing.scales:
        grid, areas = preparation.grid, np.maximum(whitened.known.sum(axis=(1, 2)), 1)
        expected = grid.total(preparation.kept(grid)).sum() / grid.size
        levels = np.square(whitened.values).sum(axis=(1, 2, 3)) / areas / expected
        whitened.values[:] /= np.sqrt(np.where(levels > 0, levels, 1))[:, None, None, None]
    return whitened
