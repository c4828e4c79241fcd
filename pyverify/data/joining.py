"""Bands of one sky on one grid.

The grid is that of the band with the largest pixels that still sample the other bands' beams.
Another band is copied if its pixels coincide with those. Otherwise it is smoothed with a Gaussian,
so that its finer scales do not fold into coarser ones, and `reproject` interpolates it. That keeps
surface brightness. The Gaussian joins the band's beam, so it passes for no information. A band
that gets smaller pixels is used only at the modes that it had.
"""

import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy import ndimage

from pyverify.core.beams import FWHM_PER_SIGMA, NO_BEAM, GaussianBeam
from pyverify.core.errors import InputError
from pyverify.core.lengths import UNCHANGED, Stretch
from pyverify.core.types import Floats
from pyverify.data.dataset import Field, Planes, Resampling
from pyverify.data.layers import Layer
from pyverify.data.planes import Constant, Joined, Mapped
from pyverify.data.preparation.pixels import blank_padding
from pyverify.data.sides import Side

MAX_RATIO = 64
"""The largest ratio of the sides of two bands' pixels."""

_SIGMA = 0.65
"""Of the Gaussian, in the larger pixels. It passes 12% of the amplitude at their finest scale."""

_SAMPLED = 2.5
"""A beam of this many pixels across has 10⁻⁵ of its power left at their finest scale."""

_MOST_ENLARGED = 4

_MARGIN = 10
"""The larger pixels around a block that the Gaussian and the spline reach."""

_COVERED = 0.9
"""A new pixel needs data under this share of its Gaussian."""

_COINCIDE = 0.01
_BLOCK, _KEPT_BLOCKS = 256, 128
_TURN = threading.Lock()
"""Two threads must not use one WCS at once."""

_POWERS = {"rms": 2.0, "weight": -1.0}
"""What turns each kind of depth into a variance."""


def as_variance(side: Side) -> Side:
    """The same depth as a variance."""
    power = _POWERS.get(side.kind or "", 1.0)
    planes = Mapped(side.planes, lambda x: np.where(x > 0, x, np.nan) ** power)
    return replace(side, planes=planes, kind=side.kind and "variance")


def join_sides(
    key: str, layers: Sequence[Layer], options: Mapping[str, Any], notes: list[str]
) -> Side | None:
    """One kind of side plane for all the bands."""
    sides = [layer.sides.get(key) for layer in layers]
    found = [side for side in sides if side is not None]
    if len(layers) == 1 or not found:
        return sides[0]
    if len(found) < len(sides) and key != "mask" and options.get(key) is None:
        notes.append(f"Passed over {found[0].text}, as not every band has such a plane.")
        return None
    if len({side.kind for side in found}) > 1:
        if key != "depth" or None in {side.kind for side in found}:
            hint = " Give --depth-kind" if key == "depth" else ""
            raise InputError(
                f"the bands' {key.replace('_', ' ')} maps are of different kinds.{hint}"
            )
        sides = [side and as_variance(side) for side in sides]
    blank = Constant(float(key != "instrument_noise"), layers[0].values.shape)
    return Side(
        Joined([side.planes if side else blank for side in sides]),
        next(side.kind for side in sides if side),
        "; ".join(dict.fromkeys(side.text for side in found)),
        "; ".join(dict.fromkeys(side.origin for side in found)),
    )


def common_grid(layers: Sequence[Layer]) -> Layer:
    """The first of the bands with the largest pixels that lose no band its finest scales.

    No band's pixels are cut to less than a quarter of their side.
    """
    sides = np.array([layer.pixels.side if layer.pixels else 0 for layer in layers])
    widths = np.array([layer.beam.fwhm if layer.beam else np.inf for layer in layers])
    needed = np.where(sides > 0, sides * np.clip(widths / _SAMPLED, 1, MAX_RATIO), np.inf).min()
    allowed = sides[sides * _MOST_ENLARGED >= sides.max()]
    side = max(allowed[allowed <= 1.001 * needed], default=allowed.min())
    return layers[int(np.isclose(sides, side, rtol=1e-3, atol=0).argmax())]


def on_grid(layer: Layer, target: Layer) -> tuple[Layer, Resampling | None]:
    """The band on the target's grid, and how it got there."""
    if layer is target:
        return layer, None
    both = f"{layer.name} and {target.name}"
    if layer.values.shape[0] != target.values.shape[0]:
        counts = " and ".join(str(x.values.shape[0]) for x in (layer, target))
        raise InputError(f"the bands {both} hold different numbers of maps: {counts}")
    own, theirs = layer.locate(0), target.locate(0)
    if own.wcs is None or theirs.wcs is None:
        sizes = [x.pixels.side for x in (layer, target) if x.pixels]
        if own.shape != theirs.shape or max(sizes, default=0) > 1.01 * min(sizes, default=0):
            raise InputError(
                f"the bands {both} are on different grids, and without sky coordinates (CTYPE, "
                "CRVAL, CRPIX) in both they cannot be brought to one"
            )
        return layer, None
    fields = range(min(layer.values.shape[0], 256))
    matches = [_match(layer.locate(index), target.locate(index)) for index in fields]
    if all(match.same for match in matches) and layer.values.shape == target.values.shape:
        return layer, None
    if any(x.pixels and x.pixels.origin.startswith("--pixel") for x in (layer, target)):
        raise InputError(f"--pixel cannot be given for {both}, which are on different grids")
    stretch, copied = matches[0].stretch, all(match.coincide for match in matches)
    if stretch.scale * MAX_RATIO < 1:
        raise InputError(f"the pixels of {both} differ by more than the limit of {MAX_RATIO} times")
    width = 0 if copied else _SIGMA * FWHM_PER_SIGMA / min(stretch.scale, 1)
    kernel = GaussianBeam(fwhm=width).through(stretch)
    moved = partial(_Moved, layer=layer, target=target, ratio=None if copied else 1 / stretch.scale)
    sides = {}
    if depth := layer.sides.get("depth"):
        depth = as_variance(depth)
        sides["depth"] = replace(depth, planes=moved(depth.planes))
    if (noise := layer.sides.get("instrument_noise")) and noise.kind == "rms":
        # White noise keeps its power on large scales, so its rms falls as the pixels grow.
        variance = moved(as_variance(noise).planes)
        rms = Mapped(variance, lambda x: np.sqrt(x) * stretch.scale)
        sides["instrument_noise"] = replace(noise, planes=rms)
    elif noise:
        sides["instrument_noise"] = replace(noise, planes=moved(noise.planes))
    values = moved(_Usable(layer))
    if mask := layer.sides.get("mask"):
        sides["mask"] = replace(mask, planes=Mapped(values, np.isfinite))
    beam = layer.beam and layer.beam.through(stretch).smoothed(kernel)
    result = replace(layer, values=values, sides=sides, beam=beam, periodic=False)
    return result, Resampling(stretch, layer.beam or NO_BEAM, kernel)


@dataclass(frozen=True)
class _Match:
    """How a field's pixels lie on another's: whether they are the same, or whole pixels apart."""

    stretch: Stretch
    coincide: bool
    same: bool


def _to_pixels(start: Field, end: Field, x: Any, y: Any) -> Floats:
    """Where pixels of one field lie in another, as (x, y). NaN on the far side of the sky."""
    from astropy.wcs.utils import pixel_to_pixel

    with warnings.catch_warnings(action="ignore"):
        return np.array(pixel_to_pixel(start.wcs, end.wcs, x, y))


def _match(own: Field, target: Field) -> _Match:
    def lattice(field: Field) -> Floats:
        down, across = (np.rint(np.linspace(0, n - 1, 33)) for n in field.shape)
        return np.reshape(np.meshgrid(across, down), (2, -1))

    def inside(points: Floats, field: Field) -> Any:
        return ((points > -0.5) & (points < np.array(field.shape)[::-1, None] - 0.5)).all(axis=0)

    if own.wcs is target.wcs and own.shape == target.shape:
        return _Match(UNCHANGED, coincide=True, same=True)
    if own.wcs is None or target.wcs is None:
        raise InputError(f"only one of {own.name} and {target.name} has sky coordinates")
    ours, theirs = lattice(own), lattice(target)
    there, here = _to_pixels(own, target, *ours), _to_pixels(target, own, *theirs)
    shared = np.hstack([ours[:, inside(there, target)], here[:, inside(here, own)]])
    if not shared.size:
        raise InputError(f"the bands {own.name} and {target.name} do not overlap on the sky")
    steps = np.array([[0.5, -0.5, 0, 0], [0, 0, 0.5, -0.5]])
    around = _to_pixels(own, target, *(shared.mean(axis=1)[:, None] + steps))
    matrix = around[:, ::2] - around[:, 1::2]
    whole = np.abs(matrix - np.rint(matrix).clip(-1, 1)).max() < _COINCIDE
    coincide = bool(whole and np.abs(here - np.rint(here)).max() < _COINCIDE)
    same = coincide and own.shape == target.shape and np.abs(here - theirs).max() < _COINCIDE
    return _Match(Stretch.of(np.rint(matrix) if coincide else matrix), coincide, bool(same))


@dataclass(frozen=True, eq=False)
class _Usable:
    """A band's values without its masked pixels and its padding, which smoothing would spread."""

    layer: Layer

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.layer.values.shape

    def read(self, index: int, rows: slice, columns: slice) -> Floats:
        values, sides = self.layer.values.read(index, rows, columns), self.layer.sides
        if "mask" in sides:
            values[np.nan_to_num(sides["mask"].planes.read(index, rows, columns)) == 0] = np.nan
        if "depth" in sides:
            values[~(sides["depth"].planes.read(index, rows, columns) > 0)] = np.nan
        blank_padding(values[0])
        return values


class _Moved:
    """Planes on the target's grid, computed a block at a time when they are first read.

    `ratio` is how many old pixels span a new one, or None if the pixels are only copied.
    """

    def __init__(self, planes: Planes, layer: Layer, target: Layer, ratio: float | None) -> None:
        self._planes, self._layer, self._target, self._ratio = planes, layer, target, ratio
        self._side = int(min(_BLOCK, 8 * _BLOCK / (ratio or 1)))
        self._block = lru_cache(_KEPT_BLOCKS * (_BLOCK // self._side) ** 2)(self._computed)
        self.shape = target.values.shape

    def read(self, index: int, rows: slice, columns: slice) -> Floats:
        y, x = np.arange(self.shape[2])[rows], np.arange(self.shape[3])[columns]
        values, side = np.empty((1, len(y), len(x))), self._side
        for down, across in product(np.unique(y // side), np.unique(x // side)):
            ours = y // side == down, x // side == across
            with _TURN:
                block = self._block(index, int(down) * side, int(across) * side)
            values[0][np.ix_(*ours)] = block[np.ix_(y[ours[0]] % side, x[ours[1]] % side)]
        return values

    def _computed(self, index: int, top: int, left: int) -> Floats:
        from reproject import reproject_interp

        own, target = self._layer.locate(index), self._target.locate(index)
        shape = min(self._side, self.shape[2] - top), min(self._side, self.shape[3] - left)
        reach = _MARGIN / min(self._ratio or 1, 1)
        spans = (np.linspace(-reach, n + reach, 17) for n in shape[::-1])
        x, y = np.meshgrid(*spans) if self._ratio else np.indices(shape)[::-1]
        places = _to_pixels(target, own, left + x, top + y)
        limits = np.array(own.shape)[::-1]
        seen = places[:, np.isfinite(places).all(axis=0)]
        low = np.clip(np.floor(seen.min(axis=1, initial=np.inf)), 0, limits).astype(int)
        high = np.clip(np.ceil(seen.max(axis=1, initial=-1)) + 1, 0, limits).astype(int)
        if (high <= low).any() or own.wcs is None or target.wcs is None:
            return np.full(shape, np.nan)
        rows, columns = slice(low[1], high[1]), slice(low[0], high[0])
        values = self._planes.read(index, rows, columns)[0]
        if not self._ratio:
            x, y = np.rint(places).astype(int) - low[:, None, None] + 1
            padded = np.pad(values, 1, constant_values=np.nan)
            return np.asarray(padded[y.clip(0, len(padded) - 1), x.clip(0, padded.shape[1] - 1)])
        known = np.isfinite(values)
        both = np.array([np.where(known, values, 0), known])
        sigma = _SIGMA * max(self._ratio, 1)
        both = ndimage.gaussian_filter(both, sigma, mode="constant", axes=(1, 2))
        with warnings.catch_warnings(action="ignore"):
            total, covered = reproject_interp(
                (both, own.wcs[rows, columns]),
                target.wcs[top : top + shape[0], left : left + shape[1]],
                (2, *shape),
                order="bicubic",
                roundtrip_coords=False,
                return_footprint=False,
            )
            return np.where(covered >= _COVERED, total / covered, np.nan)


def check_distinct(layers: Sequence[Layer]) -> None:
    """Refuse bands, now on one grid, that have no data in common, or of which two are the same."""
    ny, nx = layers[0].values.shape[2:]
    corners = list(product(range(0, ny, _BLOCK), range(0, nx, _BLOCK)))
    corners.sort(key=lambda at: np.hypot(at[0] + (_BLOCK - ny) / 2, at[1] + (_BLOCK - nx) / 2))
    bands = Joined([layer.values for layer in layers])
    for top, left in corners[:256]:
        values = bands.read(0, slice(top, top + _BLOCK), slice(left, left + _BLOCK))
        values = values[:, np.isfinite(values).all(axis=0)]
        if values.shape[1] > 64 and np.ptp(values, axis=1).all():
            break
    else:
        if len(corners) <= 256 and bands.shape[0] == 1:
            names = ", ".join(layer.name for layer in layers)
            raise InputError(
                f"the bands do not overlap: no part of the sky has data in all of {names}"
            )
        return
    # Differences of neighbours, so that a bright pattern that the bands share does not decide.
    alike = np.abs(np.corrcoef(np.diff(values)))
    for first, second in combinations(range(len(layers)), 2):
        if alike[first, second] > 1 - 1e-10:
            raise InputError(
                f"band {second + 1} ({layers[second].name}) is a duplicate of band {first + 1} "
                f"({layers[first].name}): the same map, up to a factor. Give each band once"
            )
