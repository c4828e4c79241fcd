"""Noise that is known only through a user's maps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from pyverify.core.beams import NO_BEAM
from pyverify.core.covariance import MatchedFilter
from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.grid import power
from pyverify.core.multifilter import BandGain, MultiFilter
from pyverify.core.templates import Source, Template
from pyverify.core.threads import chunks, serial_blas
from pyverify.data.dataset import Dataset
from pyverify.data.preparation.pixels import DETECTION_SIGMAS
from pyverify.data.preparation.prepared import Prepared, prepare
from pyverify.data.preparation.tiles import Tiles
from pyverify.noise.evidence import BASICS, STAM, Details, Evidence, Rings
from pyverify.noise.interface import Description, Noise
from pyverify.noise.samples import StoredSample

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

    def stored(self, tiles: Tiles) -> StoredSample:
        """Those tiles of the prepared maps, as the ladder takes them."""
        grid, prepared = tiles.grid, self.prepared
        kept = prepared.preparation.kept(grid)
        modes = np.empty((len(tiles), *kept.shape), np.complex64)
        for rows in chunks(range(len(tiles)), 64):
            modes[rows] = grid.forward(tiles.values[rows]) * kept
        return StoredSample(
            grid=grid,
            kept=kept,
            modes=modes,
            groups=tiles.groups,
            sources=partial(prepared.source, grid=grid),
            nulls=partial(prepared.nulled, grid=grid),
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
        plain = MatchedFilter(whitened, np.ones(grid.mode_shape), kept.any(axis=0))
        return Details(
            sigma_mf=plain.sigma,
            sigma_peak=plain.sigma * abs(self.maps.peak(template)[0]) or None,
            jansky=self.maps.jansky(template)[0],
            bands=BandGain.of(matched) if bands > 1 else None,
            profile=Rings.of(plain),
            picture=prepared.picture(template),
        )
