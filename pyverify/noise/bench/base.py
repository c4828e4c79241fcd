"""What training and certification both need: noise maps, a source, and the best linear filter.

An estimator is shown `noise + A·source`. Both have lost the modes that processing empties, so the
source cannot be read from a place that the noise has left. Maps are (map, band, y, x) throughout.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from pyverify.core.covariance import MatchedFilter, apply_filter
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.multifilter import MultiFilter
from pyverify.core.seeds import stream
from pyverify.core.templates import Template
from pyverify.core.threads import thread_map
from pyverify.core.types import Complexes, Floats, Integers
from pyverify.data.dataset import MIN_SIDE, Dataset
from pyverify.noise.bench.fingerprints import Fingerprints
from pyverify.noise.bench.linear import Window, exact_filter
from pyverify.noise.model import NoiseModel

DEFAULT_COUNT = 4000
MAX_MAPS = 10**6
MAX_SIDE = 1024
_BLOCK_PIXELS = 2**20
_MIXED_MAPS = 32

Draw = Callable[[Sequence[int], int], Complexes]
"""The modes (map, band, ky, kx) of the maps with those numbers, for that seed."""


class Purpose(IntEnum):
    """The number of the first map that each use draws from a model.

    The ranges are far from each other and from those of `draw` and a plain `simulate`. So whatever
    the seeds, no map that could have been trained on is a test map.
    """

    TRAINING = 2**41
    INJECTED_FILE = 2**42
    CERTIFYING = 2**43


@dataclass(frozen=True, eq=False)
class Request:
    """Which maps are wanted. A user's own may give fewer than `count`.

    Attributes:
        shape: Of the cutouts that the estimator takes. None is the whole map.
        region: The part of a user's maps to use, as they typed it.
        trained: The pixels to leave out, as the estimator was trained on them.
        any_shape: Whether a few large maps may be cut up as suits the source, if `shape` is None.
    """

    purpose: Purpose
    count: int = MAX_MAPS
    seed: int = 0
    shape: tuple[int, int] | None = None
    region: str | None = None
    trained: Fingerprints | None = None
    any_shape: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.count <= MAX_MAPS:
            raise InputError(f"the number of maps must be from 1 to {MAX_MAPS:,}, not {self.count}")

    def shape_in(self, whole: tuple[int, int]) -> tuple[int, int]:
        """The shape that the estimator sees, once it is clear that such maps can be had."""
        ny, nx = self.shape or whole
        if min(ny, nx) < MIN_SIDE:
            raise InputError(f"a cutout's side must be {MIN_SIDE} px or more, not {min(ny, nx)}")
        if ny > whole[0] or nx > whole[1]:
            raise InputError(
                f"a cutout of {ny} × {nx} px does not fit in maps of {whole[0]} × {whole[1]} px"
            )
        if max(ny, nx) > MAX_SIDE:
            raise InputError(
                f"an estimator takes maps of at most {MAX_SIDE} px a side, and these are {ny} × "
                f"{nx} px. Give a smaller --cutout."
            )
        return ny, nx


def square(cutout: int | None) -> tuple[int, int] | None:
    """The shape that the option `--cutout` asks for."""
    return None if cutout is None else (cutout, cutout)


@dataclass(frozen=True, eq=False)
class Mixture:
    """A model whose spectrum changes from map to map, as the filters that adapt to it need it.

    Attributes:
        model: Each of its maps is Gaussian, with the covariance that the map's latent gives.
        matched: The ensemble's filter on whole maps.
    """

    model: NoiseModel
    matched: MatchedFilter


@dataclass(frozen=True, eq=False, kw_only=True)
class Bench(ABC):
    """A fixed sequence of noise maps.

    Attributes:
        window: The noise's covariance, and the pixels and modes of it that are shown.
        source_modes: The source of unit amplitude, at pixel (0, 0) of the window's torus.
        nulled_modes: The same for a spectrum that must not leak into the amplitude, if any.
        point_modes: The same for a point source, which the events in the noise often resemble.
        weights: Of the best linear filter on these pixels, with Σ weights·source = 1.
        sigma: That filter's standard deviation, σ_MF.
        sigma_error: Its standard error.
        whole_sigma: σ_MF on maps without edges, to which a ceiling refers.
        peak: The source's peak in the map's unit for an amplitude of 1. None for several bands.
        pixel: The pixel's side in arcseconds, if it is known.
        numbers: Which maps these are, in the sequence that the noise offers.
        groups: A label for each map. Maps with different labels are independent.
        separate: How many of the first maps share no pixel. Later ones may overlap.
        notes: What was done to the maps.
        drawn: Whether the maps are new draws of a model, whose mean and covariance are exact.
        filter_mean: The mean of the filter's output on noise.
        level_free: Whether the filter ignores a sky level and its gradient in each cutout.
        uneven: Whether the depth varies, so that a filter that is not stationary may do better.
        additive: False for counts of photons, to which a real source would add noise of its own.
    """

    name: str
    template: Template
    window: Window
    source_modes: Complexes
    nulled_modes: Complexes | None
    point_modes: Complexes
    weights: Floats
    sigma: float
    sigma_error: float = 0.0
    whole_sigma: float
    peak: float | None
    pixel: float | None
    numbers: Integers
    groups: Integers
    separate: int
    seed: int
    notes: list[str]
    drawn: bool = False
    filter_mean: float = 0.0
    level_free: bool = False
    uneven: bool = False
    additive: bool = True
    mixture: Mixture | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def grid(self) -> Grid:
        """The pixels and modes that the estimator sees."""
        return self.window.grid

    @cached_property
    def source(self) -> Floats:
        """The source of unit amplitude (band, y, x), at (ny//2, nx//2)."""
        return self.window.show(self.source_modes)

    def displaced(self, offsets: Floats) -> Floats:
        """That source moved by each row (y, x) of offsets, in pixels."""
        torus = self.window.torus
        along_y = np.exp(-2j * np.pi * offsets[:, :1] * torus.ky[:, 0])[:, None, :, None]
        along_x = np.exp(-2j * np.pi * offsets[:, 1:] * torus.kx[0])[:, None, None, :]
        return self.window.show(self.source_modes * along_y * along_x)

    @abstractmethod
    def read(self, indices: Integers) -> Floats:
        """Those noise maps, as a new array."""

    def modes(self, indices: Integers) -> Complexes:
        """Their modes. A model gives those of the whole maps, of which `read` may show a part."""
        return self.grid.forward(self.read(indices))

    def fingerprints(self) -> Fingerprints | None:
        """What marks these pixels as used, unless they can never turn up again."""
        return None

    def places(self) -> tuple[Dataset, Integers]:
        """The user's maps, and the (map, y, x) in them of each cutout's centre."""
        raise InputError(f"this needs your own maps. Write some of {self.name} with `simulate`.")

    def only(self, indices: Integers) -> Self:
        """The bench of some of the maps, with the same filter."""
        return replace(self, numbers=self.numbers[indices], groups=self.groups[indices])

    def split(self, share: float) -> tuple[Integers, Integers]:
        """That share of the maps, and the rest. On a field they lie on either side of one line."""
        first = self.groups < np.quantile(self.groups, share)
        return np.flatnonzero(first), np.flatnonzero(~first)

    def blocks(self, count: int | None = None) -> list[Integers]:
        """The indices of the first `count` maps, in pieces of a convenient size."""
        indices = np.arange(len(self))[:count]
        size = int(np.clip(_BLOCK_PIXELS // self.source.size, 8, 256))
        return np.array_split(indices, -(-len(indices) // size))

    def stream(self, count: int | None = None) -> Iterator[tuple[Integers, Floats]]:
        """Each block's indices and maps, read ahead on all threads."""
        return thread_map(lambda block: (block, self.read(block)), self.blocks(count))

    def filtered(self, maps: Floats) -> Floats:
        """The best linear filter's output."""
        return apply_filter(self.weights, maps)

    def surrogate(self) -> Bench:
        """Gaussian noise of the same covariance."""
        return self.mixed()

    def mixed(self) -> Bench:
        """Orthogonal mixtures of these maps."""
        shared = {field.name: getattr(self, field.name) for field in fields(Bench)}
        return replace(_MixedBench(**shared, plain=self), numbers=np.arange(len(self)))


@dataclass(frozen=True, eq=False, kw_only=True)
class DrawnBench(Bench):
    """A model's maps, whole or cut out.

    Attributes:
        draw, gaussian: They give the modes of the model's maps, and of its Gaussian surrogate's.
    """

    draw: Draw
    gaussian: Draw

    @classmethod
    def of(
        cls,
        name: str,
        template: Template,
        request: Request,
        matched: MultiFilter,
        *,
        point: Complexes,
        draw: Draw,
        gaussian: Draw,
        pixel: float | None,
        mixture: Mixture | None = None,
    ) -> Self:
        """The maps that were asked for, from a model whose filter on whole maps is `matched`."""
        if request.region is not None:
            raise InputError("a region goes with maps from a file; a model's maps are always new")
        grid, shape = matched.grid, request.shape_in(matched.grid.shape)
        kept = np.ones(matched.source.shape, bool) if matched.kept is None else matched.kept
        covariance = np.where(kept[:, None] & kept, matched.covariance, 0)
        window = Window(grid, covariance, shape, kept if shape == grid.shape else None)
        source = matched.source * kept
        nulled = None if matched.nulled is None else matched.nulled * kept
        if window.periodic:
            weights, sigma = matched.weights, matched.sigma
        else:
            images = [window.show(modes) for modes in (source, nulled) if modes is not None]
            weights, sigma = exact_filter(window, np.array(images), name)
        lost = f"{grid.total(~kept).sum():.0f} of {len(kept) * grid.size}"
        note = f"The model lacks {lost} modes, and the source lost them too."
        return cls(
            name=name,
            template=template,
            window=window,
            source_modes=source,
            nulled_modes=nulled,
            point_modes=point * kept,
            weights=weights,
            sigma=sigma,
            whole_sigma=matched.sigma,
            peak=float(np.abs(grid.inverse(matched.source)).max()) if len(kept) == 1 else None,
            pixel=pixel,
            numbers=request.purpose + np.arange(request.count),
            groups=np.arange(request.count),
            separate=request.count,
            seed=request.seed,
            notes=[] if kept.all() else [note],
            drawn=True,
            mixture=mixture,
            draw=draw,
            gaussian=gaussian,
        )

    def modes(self, indices: Integers) -> Complexes:
        """The kept modes of the whole maps. Map processing changes only the others."""
        modes = self.draw(self.numbers[indices].tolist(), self.seed)
        return modes if self.window.present.all() else modes * self.window.present

    def read(self, indices: Integers) -> Floats:
        """Those noise maps."""
        return self.window.cut(self.window.torus.inverse(self.modes(indices)))

    def surrogate(self) -> Self:
        """Each map is Gaussian, with the covariance that its latent gives."""
        return replace(self, draw=self.gaussian)


@dataclass(frozen=True, eq=False, kw_only=True)
class _MixedBench(Bench):
    """Each run of 32 maps, turned by a random rotation that keeps their mean.

    A linear filter has exactly the same sample variance here as on the plain maps, and Gaussian
    noise keeps its law, stationary or not. Any other noise becomes nearly Gaussian.
    """

    plain: Bench

    def read(self, indices: Integers) -> Floats:
        numbers, maps = self.numbers[indices], np.empty((len(indices), *self.source.shape))
        for run in np.unique(numbers // _MIXED_MAPS):
            members = np.arange(run * _MIXED_MAPS, min((run + 1) * _MIXED_MAPS, len(self.plain)))
            wanted = numbers // _MIXED_MAPS == run
            rows = _rotation(len(members), run)[numbers[wanted] % _MIXED_MAPS]
            maps[wanted] = np.tensordot(rows, self.plain.read(members), 1)
        return maps


def _rotation(size: int, index: int) -> Floats:
    """A uniformly random rotation of the contrasts between `size` maps."""
    from scipy.linalg import helmert

    turn, triangle = np.linalg.qr(stream(0, "rotation", index).normal(size=(size - 1, size - 1)))
    contrasts = helmert(size)
    return np.asarray(1 / size + contrasts.T @ (turn * np.sign(np.diag(triangle))) @ contrasts)
