"""A bench of cutouts of a user's own maps, on the pixels that their preparation calls usable.

The cutouts have a fixed order, so a shorter bench is the start of a longer one. Those that do not
overlap come first. Where they are too few, more follow on ever finer lattices, and errors then come
from blocks of sky. The best linear filter is fitted on the very cutouts that are used.
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pyverify.core.beams import NO_BEAM
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid, power
from pyverify.core.multifilter import without
from pyverify.core.seeds import stream
from pyverify.core.templates import COMPACT, Template
from pyverify.core.threads import array_map, serial_blas, thread_map
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.data.dataset import Dataset
from pyverify.data.preparation.prepared import Prepared
from pyverify.data.preparation.repeats import Likeness, Seen
from pyverify.data.preparation.tiles import MIN_GROUPS
from pyverify.noise.bench.base import MAX_SIDE, Bench, Purpose, Request
from pyverify.noise.bench.fingerprints import Fingerprints
from pyverify.noise.bench.linear import (
    Window,
    best_combination,
    candidate_filters,
    cost_of_ignoring,
    sky_planes,
)

_PANEL = 2048
_SLICE = re.compile(r"\s*(\d*)\s*:\s*(\d*)\s*")
_SURVEY_CUTOUT = 48
_TRAINING_PIXELS = 2**26
_TRAINING_POSITIONS = 6000
_EXAMPLE_PIXELS = 2**21
_MAPS_PER_CORRECTION = 25
_ENOUGH_BLOCKS = 48
_BLOCK_WIDTHS = 5
"""A block of sky spans at least a cutout, and this many widths of the source."""

_CHEAP = 1.1
"""Whole maps keep their own zero level if ignoring it raises the variance by more than this."""

_Candidate = tuple[int, int, Likeness | None]


@dataclass(frozen=True, eq=False, kw_only=True)
class MapBench(Bench):
    """The cutouts are shown as the files have them, with their sky level.

    Attributes:
        origins: The (map, row, column) at which the cutout of each number starts.
        dither: The rms of white noise that is added to each band. On a lattice of rounded values,
            the source could otherwise be read from the remainders.
    """

    maps: Dataset
    origins: Integers
    dither: Floats

    @classmethod
    def of(cls, prepared: Prepared, template: Template, request: Request) -> Self:
        """The cutouts that were asked for. Training takes half the sky, or a named region."""
        maps, preparation = prepared.maps, prepared.preparation
        prepared.check(template)
        width = max(template.width(band.beam or NO_BEAM) for band in maps.bands)
        shape = _cutout_shape(maps, request, width)
        for band in maps.bands:
            template.check_fits(shape, band.beam or NO_BEAM)
        origins, separate, notes = find_cutouts(prepared, shape, request)
        overlap = separate < len(origins)
        side = max(*shape, math.ceil(_BLOCK_WIDTHS * width))
        # Neighbouring blocks share a little noise, so they are as large as their number allows.
        while overlap and side < max(maps.shape) and _groups(origins, side).max() >= _ENOUGH_BLOCKS:
            side += side // 5
        groups = _groups(origins, side if overlap else 1)
        if (independent := len(np.unique(groups))) < MIN_GROUPS:
            raise InputError(
                f"too little data: an error needs {MIN_GROUPS} independent cutouts of {shape[0]} × "
                f"{shape[1]} px or blocks of sky, and {independent} are free in {maps.name}. "
                f"{' '.join([*prepared.notes, *notes])} Give more maps, or a smaller --cutout."
            )
        if overlap:
            notes.append(
                f"The {len(origins):,} cutouts overlap, so errors come from {independent} separate "
                "parts of the sky."
            )
        periodic = preparation.periodic and shape == maps.shape
        # On a wider torus, neither the noise nor the source's wings wrap around the cutout.
        torus = Grid(shape if periodic else (_roomy(shape[0]), _roomy(shape[1])))
        window = Window(torus, preparation.spectrum(torus), shape, preparation.kept(Grid(shape)))
        own = preparation.grid
        whole = without(own, prepared.source(template, own), prepared.nulled(template, own))
        bench = cls(
            name=maps.name,
            template=template,
            window=window,
            source_modes=prepared.shown(template, torus),
            nulled_modes=prepared.shown(template, torus, nulled=True) if maps.null else None,
            point_modes=prepared.shown(COMPACT, torus),
            weights=np.zeros((len(maps.bands), *shape)),
            sigma=np.nan,
            whole_sigma=float(own.total(power(whole)).sum() ** -0.5),
            peak=abs(float(maps.peak(template)[0])) if len(maps.bands) == 1 else None,
            pixel=maps.pixel,
            numbers=np.arange(len(origins)),
            groups=groups,
            separate=separate,
            seed=request.seed,
            notes=[*prepared.notes, *notes],
            uneven=prepared.uneven,
            additive=not preparation.counts,
            maps=maps,
            origins=origins,
            dither=preparation.dither,
        )
        with serial_blas():
            return bench._with_filter(training=request.purpose == Purpose.TRAINING)

    def read(self, indices: Integers) -> Floats:
        """Those cutouts."""
        maps = self._stored(indices)
        if self.dither.any():
            for number, cutout in zip(self.numbers[indices], maps, strict=True):
                noise = stream(0, "bench dither", number).standard_normal(cutout.shape)
                cutout += self.dither[:, None, None] * noise
        return self.window.keep(maps)

    def fingerprints(self) -> Fingerprints:
        """Of the first band."""
        found = thread_map(lambda block: Fingerprints.of(self._stored(block)[:, 0]), self.blocks())
        return Fingerprints(self.grid.shape, np.concatenate([part.keys for part in found]))

    def places(self) -> tuple[Dataset, Integers]:
        """The maps, and where each cutout's centre is."""
        return self.maps, self.origins[self.numbers] + np.array([0, *self.grid.centre], int)

    def _stored(self, indices: Integers) -> Floats:
        (ny, nx), maps = self.grid.shape, np.empty((len(indices), *self.weights.shape))
        for cutout, (i, y, x) in zip(maps, self.origins[self.numbers[indices]], strict=True):
            cutout[:] = self.maps.read(int(i), slice(y, y + ny), slice(x, x + nx))
        return maps

    def _with_filter(self, *, training: bool) -> Self:
        """A filter that is trained must ignore the sky level, and a reference must be the best."""
        window, planes = self.window, sky_planes(self.source.shape)
        images = np.array(
            [window.show(x) for x in (self.source_modes, self.nulled_modes) if x is not None]
        )
        level_free = (
            training
            and not window.periodic
            and (
                window.shape != self.maps.shape or cost_of_ignoring(window, images, planes) < _CHEAP
            )
        )
        _, labels = np.unique(self.groups, return_inverse=True)
        examples = self.read(
            np.arange(len(self))[: max(MIN_GROUPS, _EXAMPLE_PIXELS // self.source.size)]
        )
        filters = candidate_filters(
            window,
            np.concatenate([images, planes]) if level_free else images,
            _relative_variance(examples),
            min(len(self) // _MAPS_PER_CORRECTION, int(labels.max()) // 2),
        )
        rows = filters.reshape(len(filters), -1).T
        outputs = np.concatenate(
            list(thread_map(lambda x: self.read(x).reshape(len(x), -1) @ rows, self.blocks()))
        )
        coefficients, fitted = best_combination(outputs)
        errors = outputs @ coefficients
        squares = (errors - errors.mean()) ** 2
        error = _error_of_mean(squares, labels)
        independent = np.clip(squares.var() / error**2, labels.max() + 1, len(self))
        sigma = math.sqrt(squares.mean() * independent / (independent - 1 - fitted))
        # A mean that chance could explain would only add its own error to every estimate.
        biased = abs(errors.mean()) > 3 * _error_of_mean(errors, labels)
        note = (
            "The estimator ignores the sky level and its gradient in each cutout."
            if level_free
            else "The estimator takes its zero level from these maps."
        )
        return replace(
            self,
            weights=np.tensordot(coefficients, filters, 1),
            sigma=sigma,
            sigma_error=error / (2 * sigma),
            filter_mean=float(errors.mean()) if biased else 0.0,
            level_free=level_free,
            notes=self.notes + [note] * training,
        )


def find_cutouts(
    prepared: Prepared, shape: tuple[int, int], request: Request
) -> tuple[Integers, int, list[str]]:
    """The (map, row, column) of each cutout, how many do not overlap, and what was left out."""
    training, count = request.purpose == Purpose.TRAINING, request.count
    halved = training and request.region is None
    if training:
        count = max(
            2 * MIN_GROUPS, _TRAINING_PIXELS // math.prod(shape) // len(prepared.maps.bands)
        )
    stride, tally = max(2, min(shape) // 16), Counter[str]()
    lattices: list[tuple[Integers, Booleans]] = []
    # Many maps are halved by their number, and a few by a line across the sky.
    divided = halved and len(prepared.maps) < 2 * MIN_GROUPS
    if halved and not divided:
        request = replace(request, region=f"0:{len(prepared.maps) // 2}")
    apart = _separate_cutouts(prepared, shape, request, stride, lattices, tally)
    origins = np.array(list(itertools.islice(apart, count * (1 + divided))), int).reshape(-1, 3)
    last = origins[len(origins) // 2] if divided and len(origins) else None

    def allowed(found: Integers) -> Integers:
        if last is None:
            return found
        above = (found[:, 0] == last[0]) & (found[:, 1] + shape[0] <= last[1])
        return np.asarray(found[(found[:, 0] < last[0]) | above])

    origins = allowed(origins)
    separate, count = len(origins), min(count, _TRAINING_POSITIONS) if training else count
    for step in (8, 4, 2, 1):
        if len(origins) >= count or not lattices:
            break
        found = []
        for corner, complete in lattices:
            places = stride * step * np.argwhere(complete[::step, ::step])
            found.append(corner + np.c_[0 * places[:, 0], places])
            complete[::step, ::step] = False
        more = stream(0, "cutouts", step).permutation(allowed(np.concatenate(found)))
        origins = np.concatenate([origins, more[: count - len(origins)]])
    texts = {
        "trained": "Left out {:,} pixels that the estimator was trained on.",
        "repeats": "Left out {} cutouts that repeat or overlap others.",
    }
    notes = [text.format(tally[key]) for key, text in texts.items() if tally[key]]
    if tally["trained"] and not separate and any(x.step == "pattern" for x in prepared.findings):
        raise InputError(
            f"every part of {prepared.maps.name} looks like the pixels that the estimator was "
            "trained on. These maps share a pattern, and one that is far above their noise makes "
            "them all look alike: subtract their mean map, and train again. If they are the "
            "training maps themselves, give others"
        )
    notes += ["Trained on the first half of the sky, and kept the rest for `certify`."] * halved
    return origins, separate, notes


def _separate_cutouts(
    prepared: Prepared,
    shape: tuple[int, int],
    request: Request,
    stride: int,
    lattices: list[tuple[Integers, Booleans]],
    tally: Counter[str],
) -> Iterator[tuple[int, int, int]]:
    """Cutouts that share no pixel. Each panel's other complete ones are added to `lattices`."""
    maps, trained, (ny, nx) = prepared.maps, request.trained, shape
    indices, rows, columns = _parse_region(request.region, maps)
    # A repeat would make a test's errors too small. It does no harm in training.
    testing = request.purpose != Purpose.TRAINING
    distinct = [index for index in indices if not prepared.copies[index]]
    panels = list(itertools.product(distinct, _pieces(rows, ny), _pieces(columns, nx)))

    def search(panel: tuple[int, range, range]) -> tuple[Booleans, int, list[_Candidate]]:
        index, ys, xs = panel
        # The margin shows a trained cutout that only reaches into the panel.
        margin = 0 if trained is None else max(trained.shape)
        top, left = max(ys.start - margin, 0), max(xs.start - margin, 0)
        wide = maps.read(index, slice(top, ys.stop + margin), slice(left, xs.stop + margin))
        inner = slice(ys.start - top, ys.stop - top), slice(xs.start - left, xs.stop - left)
        free = prepared.usable(index, slice(ys.start, ys.stop), slice(xs.start, xs.stop))
        used = np.zeros(free.shape, bool) if trained is None else trained.covered(wide[0])[inner]
        free, values = free & ~used, wide[0][inner]
        found = [
            (y, x, Likeness.of(values[y : y + ny, x : x + nx]) if testing else None)
            for y, x in _pack(free, shape)
        ]
        return free, int(used.sum()), found

    seen = Seen()
    searched = array_map(search, panels, len(rows) * len(columns))
    for (index, ys, xs), (free, used, found) in zip(panels, searched, strict=True):
        tally["trained"] += used
        admitted = []
        for y, x, likeness in found:
            if likeness is None or seen.admit(likeness):
                admitted.append((y, x))
                yield index, ys.start + y, xs.start + x
            else:
                tally["repeats"] += 1
                free[y : y + ny, x : x + nx] = False
        if admitted and free.shape != shape:
            complete = _complete(free, shape)
            complete[*np.transpose(admitted)] = False
            lattices.append(
                (np.array([index, ys.start, xs.start]), complete[::stride, ::stride].copy())
            )


def _cutout_shape(maps: Dataset, request: Request, width: float) -> tuple[int, int]:
    """A few large maps must be cut up. A user's own estimator must say how."""
    if request.shape is not None or (len(maps) >= MIN_GROUPS and max(maps.shape) <= MAX_SIDE):
        return request.shape_in(maps.shape)
    if not request.any_shape:
        raise InputError(
            f"{maps.name} holds {len(maps)} map{'s' * (len(maps) > 1)} of {maps.shape[0]} × "
            f"{maps.shape[1]} px. Give --cutout, the side of the maps that the estimator takes."
        )
    side = min(max(_SURVEY_CUTOUT, 16 * round(width / 4)), *maps.shape)
    return replace(request, shape=(side, side)).shape_in(maps.shape)


def _roomy(side: int) -> int:
    from scipy.fft import next_fast_len

    return int(2 * next_fast_len(side, real=True))


def _groups(origins: Integers, side: int) -> Integers:
    """A label for each map where there are many, and else for each block of that side."""
    if len(np.unique(origins[:, 0])) >= MIN_GROUPS:
        return origins[:, 0]
    return np.unique(origins // [1, side, side], axis=0, return_inverse=True)[1].ravel()


def _error_of_mean(values: Floats, labels: Integers) -> float:
    """The standard error of the mean, where only values with different labels are independent."""
    sums = np.bincount(labels, values - values.mean())
    return float(np.sqrt(np.sum(sums**2) * len(sums) / (len(sums) - 1)) / len(values))


def _relative_variance(examples: Floats) -> Floats:
    """How much noisier than the average each pixel of the cutouts is, less 1."""
    from scipy import ndimage

    steps = np.abs(np.diff(examples - examples.mean(axis=0))).mean(axis=0)
    rough = ndimage.gaussian_filter(steps, (0, 1.5, 1.5)) ** 2
    return np.pad(
        rough / rough.mean(axis=(1, 2), keepdims=True) - 1, ((0, 0), (0, 0), (0, 1)), "edge"
    )


def _complete(free: Booleans, shape: tuple[int, int]) -> Booleans:
    """Whether the cutout that starts at each pixel has only free pixels."""
    (ny, nx), gaps = shape, np.pad(~free, (1, 0)).cumsum(0, np.int32).cumsum(1, np.int32)
    return np.asarray(gaps[ny:, nx:] - gaps[:-ny, nx:] - gaps[ny:, :-nx] + gaps[:-ny, :-nx] == 0)


def _parse_region(region: str | None, maps: Dataset) -> tuple[range, range, range]:
    """The maps, rows and columns in `MAPS`, `ROWS,COLUMNS` or `MAPS,ROWS,COLUMNS`, each `A:B`."""
    parts = [":"] * 3 if region is None else region.strip("[] ").split(",")
    parts = {1: [*parts, ":", ":"], 2: [":", *parts]}.get(len(parts), parts)
    matches = [match for part in parts if (match := _SLICE.fullmatch(part))]
    if not len(parts) == len(matches) == 3:
        raise InputError(
            f"cannot read the region {region!r}. Give maps as 500:1000, rows and columns as "
            "0:300,0:600, or all three.",
            region,
        )
    ranges = []
    for match, size, what in zip(
        matches, (len(maps), *maps.shape), ("maps", "rows", "columns"), strict=True
    ):
        start, stop = int(match[1] or 0), int(match[2] or size)
        if not start < stop <= size:
            raise InputError(
                f"the region asks for {what} {start}:{stop}, and {maps.name} has 0:{size}"
            )
        ranges.append(range(start, stop))
    return ranges[0], ranges[1], ranges[2]


def _pieces(span: range, side: int) -> list[range]:
    size = side * max(1, _PANEL // side)
    return [span[start : start + size] for start in range(0, len(span), size)]


def _pack(free: Booleans, shape: tuple[int, int]) -> Iterator[tuple[int, int]]:
    """Corners of windows that cover only free pixels, each as high and far left as it can go."""
    ny, nx = shape
    if free.all():
        yield from itertools.product(
            *(range(0, n - side + 1, side) for n, side in zip(free.shape, shape, strict=True))
        )
        return
    height = np.zeros(free.shape[1], int)  # Of the free run that ends at this row, in each column.
    for y, row in enumerate(free):
        height = (height + 1) * row
        tall = np.r_[0, np.cumsum(height >= ny)]
        end = 0
        for x in np.flatnonzero(tall[nx:] - tall[:-nx] == nx).tolist():
            if x >= end:
                end = x + nx
                height[x:end] = 0
                yield y - ny + 1, x
