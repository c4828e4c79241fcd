"""Noise that is known only through a user's maps."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pyverify.core.beams import NO_BEAM
from pyverify.core.covariance import MatchedFilter
from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid, power
from pyverify.core.multifilter import BandGain, MultiFilter
from pyverify.core.templates import Source, Template
from pyverify.core.threads import chunks, serial_blas
from pyverify.core.types import Booleans, Complexes, Floats
from pyverify.data.dataset import Dataset
from pyverify.data.preparation.pixels import DETECTION_SIGMAS
from pyverify.data.preparation.prepared import Prepared, prepare
from pyverify.data.preparation.tiles import Tiles
from pyverify.noise.bench.base import Bench, Request
from pyverify.noise.bench.observed import MapBench
from pyverify.noise.bounds.chains import Control
from pyverify.noise.evidence import BASICS, STAM, Details, Evidence, Rings
from pyverify.noise.fitting.declared import declared_evidence
from pyverify.noise.fitting.maps import fitted_evidence
from pyverify.noise.interface import Description, Noise
from pyverify.noise.samples import StoredSample

_SAMPLED_MAPS, _SAMPLED_SIDE = 16, 1024
_NARROW = 0.15
_PIXELS = 2**23, 2**26, 2**27
"""How many pixels of tiles each effort uses, whatever the size of the file."""


@dataclass(frozen=True, eq=False)
class MapNoise(Noise):
    """The maps, less what is plainly not noise.

    Attributes:
        keep_sources: Count bright objects as noise too.
        threshold: Else those past this many robust standard deviations are masked.
    """

    maps: Dataset
    keep_sources: bool = False
    threshold: float = DETECTION_SIGMAS
    _left_out: list[str] = field(default_factory=list, init=False, repr=False)

    @cached_property
    def prepared(self) -> Prepared:
        """The cleaned and whitened maps. They depend on no template, effort or seed."""
        return prepare(self.maps, None if self.keep_sources else self.threshold)

    @property
    def description(self) -> Description:
        """What was read."""
        return Description(
            noise=self.maps.name, read=self.maps.reading, unit=self.maps.bands[0].unit
        )

    def templates(self, given: Any) -> list[Template]:
        """The source shapes, in the maps' pixels. A default that has no answer is left out."""
        templates = self.maps.templates(given)
        if given is None:
            self._left_out.clear()
            for template in templates[1:]:
                try:
                    self.prepared.check(template)
                except InputError as error:
                    self._left_out.append(f"Left out the template {template.name}: {error}.")
                    templates.remove(template)
        return templates

    def reference(self, template: Template, effort: Effort, seed: int) -> Evidence:
        """What was done to the maps, and the matched filter of their smooth spectrum.

        Photon counts are not additive noise, so no rung may be fitted to them.
        """
        prepared, notes = self.prepared, [*self.prepared.notes, *self._left_out]
        prepared.check(template)
        if (share := prepared.share(effort.pick(*_PIXELS))) < 1:
            notes.append(f"Used a random {share:.0%} of the data; a higher effort uses more.")
        with serial_blas():
            details = self._linear(template)
        lower = STAM if prepared.preparation.counts else None
        return Evidence(lower, theorems=BASICS, details=details, notes=tuple(notes))

    def sample(self, templates: Sequence[Template], effort: Effort, seed: int) -> StoredSample:
        """Tiles of the prepared maps that hold the widest of those sources."""
        beams = [band.beam or NO_BEAM for band in self.maps.bands]
        width = max(template.width(beam) for template in templates for beam in beams)
        return self.stored(self.prepared.tiles(width, effort.pick(*_PIXELS), seed))

    def bench(self, template: Template, request: Request) -> Bench:
        """Cutouts of the maps, on the pixels that the preparation calls usable."""
        return MapBench.of(self.prepared, template, request)

    @property
    def digests(self) -> tuple[str, ...]:
        """Of the maps' shape, and of the centres of a few of them."""
        maps, side = self.maps, _SAMPLED_SIDE
        digest = hashlib.sha256(repr((len(maps), maps.shape, maps.periodic)).encode())
        rows, columns = (slice(max(0, (n - side) // 2), (n + side) // 2) for n in maps.shape)
        for index in np.unique(np.linspace(0, len(maps) - 1, _SAMPLED_MAPS).astype(int)).tolist():
            digest.update(np.nan_to_num(maps.read(index, rows, columns)).astype("<f4").tobytes())
        return (digest.hexdigest(),)

    def source(self, template: Template) -> Floats:
        """The source as it was stated."""
        ny, nx = (min(side, _SAMPLED_SIDE) for side in self.maps.shape)
        return Grid((ny, nx)).inverse(self.maps.source(template, Grid((ny, nx))))

    def stored(self, tiles: Tiles) -> StoredSample:
        """Those tiles of the prepared maps, as the ladder takes them."""
        grid, prepared = tiles.grid, self.prepared
        kept = prepared.preparation.kept(grid)
        modes = np.empty((len(tiles), *kept.shape), np.complex64)
        for rows in chunks(range(len(tiles)), 64):
            modes[rows] = grid.forward(tiles.values[rows]) * kept
        gains: Floats = np.ones(kept.shape, np.float32)
        if tiles.fade is not None and kept.mean() < _NARROW:
            gains = _ring_gains(grid, kept, tiles.values[:256], tiles.fade[:256])
            modes *= gains
            # A mode that is quiet beside a cliff may have lost its share of the source too.
            gains = np.minimum(gains, 1.1)

        def nulled(template: Template) -> Complexes | None:
            found = prepared.nulled(template, grid)
            return None if found is None else found * gains

        return StoredSample(
            grid=grid,
            kept=kept,
            modes=modes,
            groups=tiles.groups,
            sources=lambda template: prepared.source(template, grid) * gains,
            nulls=nulled,
            fade=tiles.fade,
            block=tiles.block,
            weights=tiles.weights,
            filled=tiles.filled,
        )

    def _linear(self, template: Template) -> Details:
        prepared, preparation = self.prepared, self.prepared.preparation
        grid, bands = preparation.grid, len(self.maps.bands)
        shown, kept = prepared.shown(template, grid), preparation.kept(grid)
        nulled = prepared.shown(template, grid, nulled=True) if self.maps.null else None
        matched = MultiFilter(grid, shown, preparation.spectrum(grid), kept, nulled)
        # The filter of the whitened source in white noise has the same share in each mode.
        whitened = Source(template.name, grid, np.sqrt(power(matched.whitened).sum(axis=0)))
        plain = MatchedFilter(whitened, np.ones(grid.mode_shape), np.asarray(kept.any(axis=0)))
        return Details(
            sigma_mf=plain.sigma,
            sigma_peak=plain.sigma * abs(self.maps.peak(template)[0]) or None,
            jansky=self.maps.jansky(template)[0],
            bands=BandGain.of(matched) if bands > 1 else None,
            profile=Rings.of(plain),
            picture=prepared.picture(template),
        )

    def known(
        self, templates: Sequence[Template], effort: Effort, seed: int
    ) -> list[list[Evidence]]:
        """The bound from instrument noise, if any is declared."""
        return declared_evidence(self.prepared, list(templates))

    def refined(
        self, templates: Sequence[Template], controls: Sequence[Control], effort: Effort, seed: int
    ) -> list[list[Evidence]]:
        """The bound from a fitted model of sources, if it passes its checks."""
        return [[x] for x in fitted_evidence(self.prepared, templates, controls, effort, seed)]


def _ring_gains(grid: Grid, kept: Booleans, values: Floats, fade: Floats) -> Floats:
    """The factors that give the modes of faded tiles a variance of 1 at each |k|.

    Where a cliff leaves few modes, the smooth spectrum is too coarse to whiten them, and a rung
    would get the credit for finishing the job.
    """
    powers = power(grid.forward(values * fade[:, None])).sum(axis=0)
    powers /= np.square(fade).mean(axis=(1, 2)).sum()
    rings, gains = grid.distinct_k[1].reshape(grid.mode_shape), np.ones(kept.shape, np.float32)
    for gain, own, alive in zip(gains, powers, kept, strict=True):
        means = np.bincount(rings[alive], own[alive]) / np.maximum(np.bincount(rings[alive]), 1)
        gain[alive] = means[rings[alive]] ** -0.5
    return gains
