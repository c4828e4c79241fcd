"""A user's maps, whitened and laid side by side on one canvas, with the source that is sought.

Amplitudes here are in units of σ_MF: the whitened source t has Σt² = 1. All that follows is built
from two linear steps. `model` puts sources on the canvas, and `filtered` takes t ⋆ w(x − level),
which is a map of each position's evidence for a source. Bands end there, as it sums over them.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from scipy import fft, ndimage

from pyverify.core.beams import NO_BEAM
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid, power
from pyverify.core.templates import Template
from pyverify.core.types import Booleans, Complexes, Floats, Integers
from pyverify.data.dataset import Dataset, Planes
from pyverify.data.preparation.pixels import DETECTION_SIGMAS
from pyverify.data.preparation.preparation import Preparation
from pyverify.data.preparation.prepared import Prepared, prepare
from pyverify.photometry.level import Level
from pyverify.photometry.points import Points, coefficients, forward, inverse

Area = Literal["known", "quiet", "trusted"]
"""All whitened pixels; those off bright objects; and those where the score is used as well."""

MAX_PIXELS = 2**28
"""In all maps and bands together."""

_FATAL = {
    "pattern": "the maps share a pattern, so they are not independent fields. Average them into "
    "one map first, or give --sed if they are bands",
    "scales": "each map was divided by its own scatter or range, so they have lost their unit",
}
_STAMP = 1024
_CORE = 0.998
_HALO = 64
_LEVEL_WIDTHS = 16
_SCORE_MARGIN = 3
_SAMPLE_SIDE = 768


@dataclass(frozen=True, eq=False)
class Scene:
    """The canvas. Gaps lie between the maps and after the last, so that nothing wraps around.

    Attributes:
        values: The whitened maps (band, y, x), which are 0 where they are not `known`.
        weights: The inverse variance of each, or None where the depth is even.
        valid: The pixels that hold data.
        known: Those that could be whitened, being far enough from edges and holes.
        filled: The pixels of small holes. They hold a draw, and get no weight.
        bright: Objects that are too bright to count as noise.
        corners: The (y, x) at which each map starts.
        width: The source's FWHM in pixels, in the band where it is widest.
        spacing: Of the mesh on which the sky level is fitted, in pixels.
        cover: Each pixel's weight in the level of the `known` area, or None if all have 1.
    """

    prepared: Prepared
    template: Template
    values: Floats
    weights: Floats | None
    valid: Booleans
    known: Booleans
    filled: Booleans
    bright: Booleans
    corners: Integers
    width: float
    spacing: float
    cover: Floats | None = None
    _levels: dict[Area, list[Level]] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        maps: Dataset,
        template: Template,
        preparation: Preparation | None = None,
        sources: Planes | None = None,
        threshold: float | None = DETECTION_SIGMAS,
    ) -> Self:
        """Prepare the maps less any `sources`, for their own noise or for one fitted before."""
        size = len(maps) * len(maps.bands) * math.prod(maps.shape)
        if size > MAX_PIXELS:
            raise InputError(
                f"{maps.name} has {size:,} pixels in all maps and bands, and the limit for "
                f"photometry is {MAX_PIXELS:,}. Cut it into parts."
            )
        prepared = prepare(maps, threshold, preparation, sources, flatten=True)
        prepared.check(template)
        for finding in prepared.findings:
            if finding.step in _FATAL:
                raise InputError(f"no flux can be measured in {maps.name}: {_FATAL[finding.step]}")
        width = max(2.0, *(template.width(band.beam or NO_BEAM) for band in maps.bands))
        cell = np.array(maps.shape) + math.ceil(4 * width)
        across = math.ceil(math.sqrt(len(maps)))
        corners = np.column_stack(np.divmod(np.arange(len(maps)), across)) * cell
        ny, nx = (corners.max(axis=0) + cell).tolist()
        shape = fft.next_fast_len(ny), fft.next_fast_len(nx, real=True)
        values = np.zeros((len(maps.bands) - (maps.null is not None), *shape), np.float32)
        masks, weights = np.zeros((4, *shape), bool), None
        for part in prepared.fields(keep_sources=True, halo=_HALO):
            (index, *start), grid = part.origin, Grid(part.known.shape)
            first = np.maximum([own.start for own in part.core], np.negative(start))
            last = np.minimum([own.stop for own in part.core], np.subtract(maps.shape, start))
            shift = corners[index] + start
            core: Any = (..., *map(slice, first, last, strict=True))
            place: Any = (..., *map(slice, first + shift, last + shift, strict=True))
            whitened, depth = part.whitened, part.weights
            if (nulled := prepared.nulled(template, grid)) is not None:
                whitened = grid.inverse(_without(nulled, grid.forward(whitened))) * part.known
                depth = None if depth is None else 1 / np.mean(1 / np.maximum(depth, 1e-30), axis=0)
            values[place] = whitened[core]
            if depth is not None:
                weights = np.ones_like(values) if weights is None else weights
                weights[place] = depth[core]
            own = (part.usable, part.known & ~part.filled, part.filled & part.known, part.sources)
            masks[place] = [mask[core] for mask in own]
        valid, known, filled, bright = masks
        spacing = _LEVEL_WIDTHS * width
        return cls(
            prepared,
            template,
            values,
            weights,
            valid,
            known,
            filled,
            bright,
            corners,
            width,
            spacing,
        )

    @property
    def shape(self) -> tuple[int, int]:
        """(ny, nx)."""
        return self.known.shape[0], self.known.shape[1]

    @property
    def notes(self) -> list[str]:
        """What was done to the maps. Bright objects and edges are treated otherwise here."""
        return [x.text for x in self.prepared.findings if x.step not in ("sources", "edges")]

    def nothing_usable(self) -> InputError:
        """The error for a catalogue that lies on the maps, but on no usable pixel."""
        return InputError(
            f"every position on {self.prepared.maps.name} lies in a hole or a masked part, or "
            f"within {self.prepared.preparation.reach} pixels of one or of an edge"
        )

    def place(self, maps: Integers, x: Floats, y: Floats) -> Points:
        """Positions in those maps, on the canvas."""
        return Points(y + self.corners[maps, 0], x + self.corners[maps, 1])

    def whitened(self, template: Template, grid: Grid) -> Complexes:
        """The modes of a source of amplitude 1, as `values` would show it."""
        return self.whiten(self.prepared.shown(template, grid), grid)

    def whiten(self, modes: Complexes, grid: Grid) -> Complexes:
        """The same for any modes (band, ky, kx) in the maps' units."""
        modes = self.prepared.preparation.whiten_modes(modes, grid)
        nulled = self.prepared.nulled(self.template, grid)
        return modes if nulled is None else _without(nulled, modes)

    @cached_property
    def stamp_grid(self) -> Grid:
        """A grid that holds the whitened source with its wings."""
        side = max(_STAMP, 32 * math.ceil(self.width))
        return Grid((min(self.shape[0], side), min(self.shape[1], side)))

    @cached_property
    def _stamp(self) -> Complexes:
        return self.whitened(self.template, self.stamp_grid)

    @cached_property
    def sigma(self) -> float:
        """σ_MF in units of the template's amplitude, where the weights are 1."""
        information = float(self.stamp_grid.total(power(self._stamp)).sum())
        if not information > 0:
            raise InputError(f"the template {self.template.name} has no power in the usable modes")
        return float(information**-0.5)

    @cached_property
    def profile(self) -> Floats:
        """Σ|t̃|² over the bands, on `stamp_grid`, with a total of 1."""
        return np.asarray(power(self._stamp).sum(axis=0) * self.sigma**2)

    @cached_property
    def beam_area(self) -> float:
        """The pixels for each independent value of the filtered map: Σρ², for its correlation ρ."""
        return float(self.stamp_grid.total(self.profile**2)) * self.stamp_grid.size

    @cached_property
    def source(self) -> Complexes:
        """The modes of t on the canvas."""
        return self.spread(self.stamp_grid.inverse(self._stamp) * self.sigma)

    @cached_property
    def _filter(self) -> Complexes:
        """The conjugate modes of t without its far wings, which hold no information.

        They would carry a bright object's flux far across the map, past the sky level's fit.
        """
        grid = self.stamp_grid
        stamps, radius = grid.inverse(self._stamp) * self.sigma, np.hypot(*grid.offsets)
        within = np.cumsum(np.bincount(radius.astype(int).ravel(), (stamps**2).sum(axis=0).ravel()))
        reach = max(3 * self.width, 1.5 * float(np.argmax(within > _CORE)))
        modes = self.spread(stamps * np.clip(3 - 2 * radius / reach, 0, 1))
        return np.asarray(np.conjugate(modes, out=modes))

    def mask(self, area: Area) -> Booleans:
        """The pixels of that area."""
        if area == "trusted":
            return self._trusted
        return self.known if area == "known" else self.known & ~self.bright

    @cached_property
    def _trusted(self) -> Booleans:
        inner = ndimage.minimum_filter(self.known | self.filled, 2 * _SCORE_MARGIN + 1, mode="wrap")
        return np.asarray(inner & self.mask("quiet"))

    def covered_by(self, rows: Points) -> Self:
        """With bright objects in the sky level just as far as those positions cover them.

        Random positions must average to 0. Those that land on bright objects read high, and the
        level must make up for that. For a catalogue that avoids the objects, it must not.
        """
        objects, count = ndimage.label(self.bright & self.known)
        if not count:
            return self
        quiet, counts = self.mask("quiet"), np.zeros(self.shape, np.float32)
        np.add.at(counts, rows.pixels(self.shape), 1)
        density = Level(quiet.astype(np.float32), 2 * self.spacing)(counts * quiet)
        on = np.nonzero(objects)
        held, due = (np.bincount(objects[on], np.maximum(x[on], 0)) for x in (counts, density))
        avoided = (due >= 4) & (held < due / 4)
        share = min(held[~avoided].sum() / max(due[~avoided].sum(), 1e-9), 1)
        cover = np.ones(self.shape, np.float16)
        cover[on] = np.where(avoided, held / np.maximum(due, 4), share)[objects[on]]
        return replace(self, cover=cover)

    def model(self, points: Points, amplitudes: Floats | float) -> Floats:
        """Whitened sources of those amplitudes, as (band, y, x)."""
        return inverse(self.source * points.comb(amplitudes, self.shape), self.shape)

    def levelled(self, values: Floats, area: Area) -> Floats:
        """The values less the sky level, which is fitted in that area."""
        weights = self._weights(area)
        if area == "known" and self.cover is not None:
            weights = np.multiply(weights, self.cover, dtype=np.float32)
        if area not in self._levels:
            self._levels[area] = [Level(own.astype(np.float32), self.spacing) for own in weights]
        result, levels = np.empty_like(values), self._levels[area]
        for band, plane in enumerate(values):
            own = band % len(levels)
            np.subtract(plane, levels[own](plane * weights[own]), out=result[band])
        return result

    def filtered(
        self, values: Floats, area: Area = "known", level: Area | None = None
    ) -> Complexes:
        """The modes of t ⋆ w(x − level) for the pixels in `area`, where the level is fitted too."""
        return self.correlated(self.levelled(values, level or area), area)

    def correlated(self, values: Floats, area: Area = "known") -> Complexes:
        """The same with no level taken off. The values are overwritten."""
        values *= self._weights(area)
        modes = forward(values)
        del values
        modes *= self._filter
        return np.asarray(modes[0] if len(modes) == 1 else modes.sum(axis=0))

    def read(self, modes: Complexes, points: Points) -> Floats:
        """The map with those modes, at those positions."""
        return points.read(coefficients(modes, self.shape))

    def information(self, area: Area = "known", *, weighted: bool = True) -> Floats:
        """Σ t²w for a source at each pixel: its inverse variance, or else the part that is seen."""
        weights = self._weights(area) if weighted else self.mask(area)[None]
        squares = (self.stamp_grid.inverse(self._stamp) * self.sigma) ** 2
        modes = self.spread(squares.sum(axis=0, keepdims=True) if len(weights) == 1 else squares)
        np.conjugate(modes, out=modes)
        modes *= forward(weights.astype(np.float32, copy=False))
        total = inverse(modes[0] if len(modes) == 1 else modes.sum(axis=0), self.shape)
        return np.asarray(np.maximum(total, 1e-6, out=total))

    def sample(self, step: int) -> tuple[Scene, tuple[slice, slice]]:
        """The part of a large canvas with the most usable pixels, for injecting sources into.

        It starts at a multiple of `step`. Its rim is left out, as it does not wrap around.
        """
        side = step * math.ceil(max(_SAMPLE_SIDE, 64 * self.width) / step)
        if max(self.shape) <= 1.25 * side:
            return self, (slice(0, self.shape[0]), slice(0, self.shape[1]))
        coarse = self._trusted[step // 2 :: step, step // 2 :: step].astype(float)
        window = tuple(min(side // step, n) for n in coarse.shape)
        totals = np.lib.stride_tricks.sliding_window_view(coarse, window).sum(axis=(2, 3))
        top, left = (step * int(n) for n in np.unravel_index(totals.argmax(), totals.shape))
        place = slice(top, top + side), slice(left, left + side)
        known, rim = self.known[place].copy(), math.ceil(2 * self.width)
        known[:rim] = known[-rim:] = known[:, :rim] = known[:, -rim:] = False
        part = replace(
            self,
            values=self.values[:, *place],
            weights=None if self.weights is None else self.weights[:, *place],
            valid=self.valid[place],
            known=known,
            filled=self.filled[place],
            bright=self.bright[place],
            cover=None,
        )
        return part, place

    def _weights(self, area: Area) -> np.ndarray:
        mask = self.mask(area)[None]
        return mask if self.weights is None else self.weights * mask

    def spread(self, stamps: Floats) -> Complexes:
        """The modes on the canvas of images that are centred on pixel (0, 0) of `stamp_grid`."""
        y, x = (
            offsets.astype(int) % n
            for offsets, n in zip(self.stamp_grid.offsets, self.shape, strict=True)
        )
        canvas = np.zeros((len(stamps), *self.shape), np.float32)
        canvas[:, y, x] = stamps
        return forward(canvas)


def _without(nulled: Complexes, modes: Complexes) -> Complexes:
    """The whitened bands, turned at each mode so that one holds all of `nulled`, without that one.

    What is left is blind to that spectrum, whatever its shape on the sky. The turn is
    Householder's reflection, which is as smooth in the spatial frequency as `nulled` is.
    """
    length = np.sqrt(power(nulled).sum(axis=0))
    unit = np.divide(nulled, length, out=np.zeros_like(nulled), where=length > 0)
    mirror, size = unit.copy(), np.abs(unit[-1])
    mirror[-1] += np.divide(unit[-1], size, out=np.ones_like(unit[-1]), where=size > 0)
    along = (mirror.conj() * modes).sum(axis=0) / power(mirror).sum(axis=0)
    return np.asarray((modes - 2 * mirror * along)[:-1])
