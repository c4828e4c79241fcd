"""Whitened maps for the ladder: drawn from a model without end, or prepared from a user's files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import ClassVar, Self

import numpy as np

from pyverify.core.effort import Effort
from pyverify.core.grid import Grid
from pyverify.core.seeds import stream
from pyverify.core.templates import Template
from pyverify.core.types import Booleans, Complexes, Floats, Integers
from pyverify.noise.model import NoiseModel, draw_modes

LADDER_START = 2**40
"""The index of a model's first map for the ladder, far from any that a user draws."""

_PLENTY = 2000
_FEW = 64


@dataclass(frozen=True, eq=False)
class Batch:
    """Some whitened maps. The other fields are None where they would change nothing.

    Attributes:
        modes: x̃ as (map, band, ky, kx), with E|x̃|² = 1 at the kept modes and 0 at the rest.
        fade: How far each pixel (map, y, x) can be trusted, from 0 at a gap to 1.
        scored: The positions at which a source is tested.
        weights: The inverse of each whitened pixel's variance, (map, band, y, x).
        filled: The pixels that hold no data, but a draw that was put into a small hole.
    """

    modes: Complexes
    fade: Floats | None = None
    scored: Booleans | None = None
    weights: Floats | None = None
    filled: Booleans | None = None


@dataclass(frozen=True, eq=False)
class Split:
    """Disjoint maps to fit the rungs, to make every choice, and to measure the result."""

    fit: Integers
    validate: Integers
    evaluate: Integers


@dataclass(frozen=True, eq=False)
class Sample(ABC):
    """Noise as the ladder sees it.

    Attributes:
        kept: The modes (band, ky, kx) that the maps have.
        exact: Whether they were whitened by their true covariance, and not by an estimate.
    """

    grid: Grid
    kept: Booleans
    exact: ClassVar[bool] = False

    @abstractmethod
    def source(self, template: Template) -> Complexes:
        """The whitened modes (band, ky, kx) of a source of amplitude 1 at pixel (0, 0).

        Their total power is σ_MF⁻².
        """

    def nulled(self, template: Template) -> Complexes | None:
        """The same for a spectrum that must not leak into the amplitude, if there is one."""
        return None

    @abstractmethod
    def batch(self, indices: Integers) -> Batch:
        """Those maps."""

    @abstractmethod
    def splits(self, effort: Effort, seed: int) -> Sequence[Split]:
        """One split, or several whose `evaluate` parts are disjoint."""

    def group(self, indices: Integers) -> Integers:
        """A label for each map. Maps with different labels are independent."""
        return indices


@dataclass(frozen=True, eq=False)
class DrawnSample(Sample):
    """Maps without end, whitened by their true covariance. Any index names a fresh one."""

    exact = True

    def splits(self, effort: Effort, seed: int) -> Sequence[Split]:
        """Fresh maps for each purpose."""
        scale = np.clip(128**2 / self.grid.size, 0.25, 4)
        sizes = effort.pick((8192, 128, 384), (49152, 256, 3072), (131072, 1024, 12288))
        ends = np.cumsum(scale * np.array(sizes)).astype(int)
        return [Split(*np.split(np.arange(ends[-1]), ends[:-1]))]


@dataclass(frozen=True, eq=False)
class ModelSample(DrawnSample):
    """The maps of a model with one band."""

    model: NoiseModel
    seed: int
    whitening: Floats

    @classmethod
    def of(cls, model: NoiseModel, seed: int) -> Self:
        """The sample for that seed."""
        whitening = model.kept / np.sqrt(np.where(model.kept, model.mean_spectrum, 1))
        return cls(model.grid, model.kept[None], model, seed, whitening)

    def source(self, template: Template) -> Complexes:
        """The source through the model's beam."""
        return np.asarray(self.model.matched_filter(template).source.modes * self.whitening)[None]

    def batch(self, indices: Integers) -> Batch:
        """Those maps. Map processing changes only modes that are not kept."""
        modes = draw_modes(self.model, list(LADDER_START + indices), self.seed)
        return Batch((modes * self.whitening).astype(np.complex64)[:, None])


@dataclass(frozen=True, eq=False)
class StoredSample(Sample):
    """A user's maps or tiles, whitened by their own covariance.

    Attributes:
        groups: The independent field or block that each comes from.
        block: The pixels of a tile that it may score, where `fade` is 1.
        sources, nulls: What `source` and `nulled` return.
    """

    modes: Complexes
    groups: Integers
    sources: Callable[[Template], Complexes]
    fade: Floats | None = None
    block: Booleans | None = None
    weights: Floats | None = None
    filled: Booleans | None = None
    nulls: Callable[[Template], Complexes | None] = lambda _: None

    def source(self, template: Template) -> Complexes:
        """The source as the prepared maps show it."""
        return self.sources(template)

    def nulled(self, template: Template) -> Complexes | None:
        """The nulled spectrum as they show it."""
        return self.nulls(template)

    def batch(self, indices: Integers) -> Batch:
        """Those maps."""
        fade, weights = (None if x is None else x[indices] for x in (self.fade, self.weights))
        filled = None if self.filled is None else self.filled[indices]
        scored = None if fade is None or self.block is None else (fade == 1) & self.block
        return Batch(self.modes[indices], fade, scored, weights, filled)

    def splits(self, effort: Effort, seed: int) -> Sequence[Split]:
        """One split of plentiful data. Scarce data are cross-fitted, so that all get measured."""
        labels = stream(seed, "splits").permutation(np.unique(self.groups))

        def split(*parts: Integers) -> Split:
            return Split(*(np.flatnonzero(np.isin(self.groups, part)) for part in parts))

        if len(labels) < _FEW:
            # A head that is fitted on a sixth of so few is erratic, and no error would show that.
            thirds = np.array_split(labels, 3)
            return [split(*thirds[turn:], *thirds[:turn]) for turn in range(3)]
        halves = [
            split(train[len(train) // 3 :], train[: len(train) // 3], evaluate)
            for train, evaluate in permutations(np.array_split(labels, 2))
        ]
        return halves[:1] if len(self.modes) >= _PLENTY and len(labels) >= _PLENTY // 10 else halves

    def group(self, indices: Integers) -> Integers:
        """The map that each tile came from where there are many maps, and else the tile."""
        return self.groups[indices]
