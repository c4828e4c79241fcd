"""The score of a whole canvas, in which no position is scored by a fit that saw it.

The canvas is cut into blocks, which are dealt to a few folds. Each fold's blocks are scored by a
fit to the other folds' blocks.
"""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import ndimage

from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.seeds import stream
from pyverify.core.threads import serial_blas, thread_map
from pyverify.core.types import Booleans, Complexes, Floats, Integers
from pyverify.data.preparation.tiles import MARGIN, MIN_GROUPS, extract, fade_in, layout
from pyverify.noise.samples import Split, StoredSample
from pyverify.photometry.points import Points
from pyverify.photometry.scene import Scene
from pyverify.score.fields import Score
from pyverify.score.ladder import fit_scores

_FOLDS = 2
_BATCH_PIXELS = 2**16
_EXTREME = 30.0
"""Whitened values are cut off here. They belong to bright objects, where the score is not used."""

_KIND = "score of a map"


@dataclass(frozen=True, eq=False)
class Scorer:
    """A score for each fold.

    Attributes:
        side: Of a block, in pixels.
        context: How far a score sees around its block.
        owners: The fold of each block (row, column). It repeats over a larger canvas.
    """

    side: int
    context: int
    bands: int
    owners: Integers
    scores: list[Score]

    @classmethod
    def fit(cls, scene: Scene, values: Floats, effort: Effort, seed: int) -> Self | None:
        """Fit on `values`, the scene's noise. None if there are too few blocks to check a fit."""
        (side, context), rng = layout(scene.width, int(scene.known.sum())), stream(seed, "blocks")
        owners = rng.integers(_FOLDS, size=[-(-n // side) for n in scene.shape])
        blank = cls(side, context, len(values), owners, [])
        block = np.pad(np.ones((side, side), bool), context)
        quiet = (scene.known | scene.filled) & ~scene.bright
        room = max(4 * MIN_GROUPS, effort.pick(2**21, 2**22, 2**24) // block.size)
        chosen, fades = [], []
        for place in rng.permutation(np.argwhere(owners >= 0)):
            inside = blank._cut(quiet, place[None])[0]
            fade = fade_in(inside, MARGIN) if inside.any() else np.zeros(block.shape)
            if np.mean(fade[block] == 1) >= 0.1:
                chosen.append(place)
                fades.append(fade)
            if len(chosen) == room:
                break
        if len(chosen) < MIN_GROUPS:
            return None
        places, numbers, grid = np.array(chosen), np.arange(len(chosen)), blank.grid
        owners[*places.T] = numbers % _FOLDS
        sample = StoredSample(
            grid=grid,
            kept=scene.prepared.preparation.kept(grid)[: len(values)],
            modes=grid.forward(blank._cut(_shown(scene, values), places)),
            groups=numbers,
            sources=lambda template: scene.whitened(template, grid),
            fade=np.array(fades, np.float32),
            block=block,
            weights=None if scene.weights is None else blank._cut(scene.weights, places, 1),
            filled=blank._cut(scene.filled, places) if scene.filled.any() else None,
        )
        splits = []
        for fold in range(_FOLDS):
            others = numbers[numbers % _FOLDS != fold]
            cut = len(others) // (3 if len(others) > 40 else 2)
            splits.append(Split(others[cut:], others[:cut], numbers[fold::_FOLDS]))
        folds = fit_scores(sample, [scene.template], effort=effort, seed=seed, splits=splits)
        return cls(side, context, len(values), owners, [fold.score(0) for fold in folds])

    @property
    def grid(self) -> Grid:
        """That of a block with its context."""
        return Grid((self.side + 2 * self.context,) * 2)

    @property
    def is_linear(self) -> bool:
        """Whether no fold found anything beyond a linear filter."""
        return all(score.is_linear for score in self.scores)

    def excess(self, scene: Scene, values: Floats) -> Complexes:
        """What the score adds to `scene.filtered(values, "quiet")`: the modes of t ⋆ (g − wx)."""
        return scene.filtered(self._extra(scene, _shown(scene, values)), "trusted")

    def varied(
        self, scene: Scene, values: Floats, near: Points | None = None
    ) -> tuple[Complexes, Callable[[Floats], Complexes]]:
        """`excess`, and a function for what sources that are added to the values change it by.

        It overwrites them. They move no level, so many at once act like one. With `near`, only
        the blocks that matter at those positions are scored.
        """
        shown = _shown(scene, values)
        rest = self._extra(scene, shown, near)

        def change(added: Floats) -> Complexes:
            added *= scene.known | scene.filled
            added += shown
            extra = self._extra(scene, added, near)
            del added
            extra -= rest
            return scene.correlated(extra, "trusted")

        return scene.filtered(rest, "trusted"), change

    def _extra(self, scene: Scene, shown: Floats, near: Points | None = None) -> Floats:
        """g/w − x at each pixel."""
        if len(shown) != self.bands:
            raise InputError(
                f"the score was fitted on {self.bands} band(s), and these maps have {len(shown)}"
            )
        side, grid = self.side, self.grid
        extra, wanted = np.zeros_like(shown), self._wanted(scene, near)
        rows, columns = np.indices(wanted.shape)
        owners = self.owners[rows % self.owners.shape[0], columns % self.owners.shape[1]]
        size, batches = max(1, _BATCH_PIXELS // grid.size), []
        for fold, score in enumerate(self.scores):
            places = np.argwhere(wanted & (owners == fold) & (not score.is_linear))
            batches += [(score, places[i : i + size]) for i in range(0, len(places), size)]

        def add(batch: tuple[Score, Integers]) -> None:
            score, places = batch
            tiles = self._cut(shown, places)
            weights = None if scene.weights is None else self._cut(scene.weights, places, 1)
            fields = grid.inverse(score(grid.forward(tiles), weights))
            if weights is not None and score.fields.linear > 1:
                fields /= np.maximum(weights, 1e-6)
            fields = (fields - tiles)[..., self.context :, self.context :]
            for (y, x), own in zip(places * side, fields, strict=True):
                target = extra[:, y : y + side, x : x + side]
                target[:] = own[:, : target.shape[1], : target.shape[2]]

        with serial_blas():
            list(thread_map(add, batches))
        return extra

    def sample(self, scene: Scene, values: Floats) -> tuple[Self, Scene, Floats, tuple[int, int]]:
        """The part of a scene that sources are injected into: its folds, values and corner."""
        part, place = scene.sample(self.side)
        owners = np.roll(self.owners, [-(own.start // self.side) for own in place], axis=(0, 1))
        scorer = type(self)(self.side, self.context, self.bands, owners, self.scores)
        return scorer, part, values[:, *place].copy(), (place[0].start, place[1].start)

    def state(self) -> tuple[str, dict[str, Any]]:
        """The header and the arrays from which `restore` rebuilds it."""
        arrays, settings = {"owners": self.owners}, []
        for fold, score in enumerate(self.scores):
            own, weights = score.state()
            settings.append(own)
            arrays |= {f"{fold}/{name}": value for name, value in weights.items()}
        sizes = {"side": self.side, "context": self.context, "bands": self.bands}
        return json.dumps({"kind": _KIND, "format_version": 1, **sizes, "folds": settings}), arrays

    @classmethod
    def restore(cls, header: str, arrays: Mapping[str, Any], name: str) -> Self:
        """Rebuild what `state` saved. `name` is for messages."""
        try:
            card = json.loads(header)
            if (card.get("kind"), card.get("format_version")) != (_KIND, 1):
                raise InputError(
                    f"{name} is not a score that --save-score wrote. An estimator from "
                    "`pyverify train` works on cutouts, and cannot be used here."
                )
            blank = cls(card["side"], card["context"], card["bands"], arrays["owners"], [])
            for fold, settings in enumerate(card["folds"]):
                prefix = f"{fold}/"
                own = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
                blank.scores.append(Score.restore(blank.grid, settings, own))
        except (KeyError, TypeError, IndexError, json.JSONDecodeError) as error:
            raise InputError(f"the saved score {name} is damaged") from error
        return blank

    def _cut(self, planes: np.ndarray, places: Integers, outside: float = 0) -> np.ndarray:
        """The tiles (n, ..., y, x) around those blocks."""
        corners = (places * self.side - self.context).tolist()
        return np.array([extract(planes, corner, self.grid.shape, outside) for corner in corners])

    def _wanted(self, scene: Scene, near: Points | None) -> Booleans:
        starts = [np.arange(0, n, self.side) for n in scene.shape]
        rows = np.logical_or.reduceat(scene.mask("trusted"), starts[1], axis=1)
        wanted = np.logical_or.reduceat(rows, starts[0], axis=0)
        if near is None or len(near) > wanted.size:
            return np.asarray(wanted)
        # The level of the score is fitted too, so its mesh must be covered as well.
        held = np.zeros_like(wanted)
        held[*((np.array([near.y, near.x]).T % scene.shape).T // self.side).astype(int)] = True
        reach = 2 * math.ceil(3 * scene.spacing / self.side) + 1
        return np.asarray(wanted & ndimage.maximum_filter(held, reach, mode="wrap"))


@dataclass
class Scoring:
    """Where a command's score comes from. It is fitted once, and only if it is needed.

    Attributes:
        linear: Use the linear filter alone.
        scorer: A saved score, or the one that was fitted.
        required: Fit one even if it is not needed, as it is to be saved.
        note: Why there is none, if one was wanted.
    """

    effort: Effort = Effort.STANDARD
    seed: int = 0
    linear: bool = False
    scorer: Scorer | None = None
    required: bool = False
    note: str | None = None

    def begin(self, scene: Scene) -> None:
        """Photon counts are not additive noise, and only the linear filter suits them."""
        if scene.prepared.preparation.counts:
            self._go_without("The map holds photon counts, which a score does not suit.")

    def _go_without(self, reason: str) -> None:
        if self.required:
            raise InputError(f"there is no score to save. {reason}")
        self.linear, self.note = True, f"Only the matched filter was used. {reason}"

    def get(self, scene: Scene, values: Floats) -> Scorer | None:
        """The score for a scene whose noise is `values`, or None if it would add nothing."""
        if self.linear:
            return None
        if self.scorer is None:
            self.scorer = Scorer.fit(scene, values, self.effort, self.seed)
        if self.scorer is None:
            self._go_without(
                "The map is too small to fit a score on. One from a larger field of the same "
                "survey can be given with --score."
            )
        return None if self.scorer is None or self.scorer.is_linear else self.scorer


def _shown(scene: Scene, values: Floats) -> Floats:
    """What a score reads: the values without the sky level, and zeros where there are no data."""
    shown = scene.levelled(values, "quiet")
    shown *= scene.known | scene.filled
    return np.asarray(np.clip(shown, -_EXTREME, _EXTREME, out=shown))
