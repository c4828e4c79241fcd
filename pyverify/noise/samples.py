"""Whitened maps for the ladder: drawn from a model without end, or prepared from a user's files."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Self

import numpy as np

from pyverify.core.beams import Beam
from pyverify.core.covariance import MatchedFilter
from pyverify.core.effort import Effort
from pyverify.core.grid import Grid
from pyverify.core.seeds import stream
from pyverify.core.templates import Template
from pyverify.core.types import Booleans, Complexes, Floats, Integers
from pyverify.noise.model import NoiseModel, draw_modes

_LADDER_START = 2**40
"""The index of a model's first map for the ladder, far from any that a user draws."""

_PLENTY = 2000
_FEW = 64


@dataclass(frozen=True, eq=False)
class Batch:
    """Some whitened maps. The other fields are None where they would be all ones.

    Attributes:
        modes: x̃, with E|x̃|² = 1 at the kept modes and 0 at the rest.
        fade: How far each pixel can be trusted, from 0 at a gap to 1.
        scored: The positions at which a source is tested.
        weights: The inverse of each pixel's variance.
    """

    modes: Complexes
    fade: Floats | None = None
    scored: Booleans | None = None
    weights: Floats | None = None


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
        spectrum: The S(k) by which the maps were whitened.
        kept: The modes that they have.
        notes: What was done to them.
    """

    grid: Grid
    beam: Beam
    spectrum: Floats
    kept: Booleans
    notes: list[str]

    def matched_filter(self, template: Template) -> MatchedFilter:
        """The filter for that spectrum."""
        return MatchedFilter(template.on(self.grid, self.beam), self.spectrum, self.kept)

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
class ModelSample(Sample):
    """A model's maps, whitened by its exact spectrum."""

    model: NoiseModel
    seed: int

    @classmethod
    def of(cls, model: NoiseModel, seed: int) -> Self:
        """The sample for that seed."""
        return cls(model.grid, model.visible_beam, model.mean_spectrum, model.kept, [], model, seed)

    def whiten(self, modes: Complexes) -> Complexes:
        """x̃ for the modes of the model's maps."""
        whitening = self.kept / np.sqrt(np.where(self.kept, self.spectrum, 1))
        return (modes * whitening).astype(np.complex64)

    def batch(self, indices: Integers) -> Batch:
        """Those maps. Map processing changes only modes that are not kept."""
        return Batch(self.whiten(draw_modes(self.model, list(_LADDER_START + indices), self.seed)))

    def splits(self, effort: Effort, seed: int) -> Sequence[Split]:
        """Fresh maps for each purpose."""
        scale = np.clip(128**2 / self.grid.size, 0.25, 4)
        sizes = effort.pick((8192, 128, 384), (49152, 512, 3072), (131072, 1024, 12288))
        ends = np.cumsum(scale * np.array(sizes)).astype(int)
        return [Split(*np.split(np.arange(ends[-1]), ends[:-1]))]


@dataclass(frozen=True, eq=False)
class StoredSample(Sample):
    """A user's maps or tiles, whitened by their own smooth spectrum."""

    modes: Complexes
    groups: Integers
    fade: Floats | None
    block: Booleans | None
    weights: Floats | None

    def batch(self, indices: Integers) -> Batch:
        """Those maps."""
        weights = None if self.weights is None else self.weights[indices]
        if self.fade is None or self.block is None:
            return Batch(self.modes[indices], weights=weights)
        fade = self.fade[indices]
        return Batch(self.modes[indices], fade, (fade == 1) & self.block, weights)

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
