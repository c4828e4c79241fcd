"""The cascade rung: a few stages of fixed features, each joined by one ridge solve.

For events of whitened shape h on a Gaussian background, the score is x − h ⋆ E[events | x]. Each
stage filters the map and the last stage's score by h, bends the two, and writes the best mix of
the bends back through h. The mix varies smoothly with the spatial frequency. Nothing is descended,
and the derivative along a probe is carried exactly.

The first shape is a point source's, so it comes from the beam and the spectrum. Noise whose
events have another shape, or another spectrum between bands, shows it in a stack on its peaks.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from pyverify.core.grid import Grid, power
from pyverify.core.progress import track
from pyverify.core.threads import thread_map
from pyverify.core.types import Complexes, Floats, Integers
from pyverify.score.rung import Arrays, Rung, Training
from pyverify.score.shapes import event_shapes

_RINGS = 24
_ORDERS = 3
"""The number of smooth functions of the spatial frequency that multiply each feature."""

_SCORE_KNOTS = (0.16, 0.5, 0.84, 0.99)
_EVENT_KNOTS = (0.2, 0.6, 0.9, 0.99)
"""The quantiles at which the filtered score, and the filtered events, are bent."""

_FOLDS = 8
_RIDGES = 10.0 ** np.arange(-6, 0.5, 0.5)
_PILOT_PIXELS = 2**18
_NEGLIGIBLE = 1e-3
"""The share of the weight that lies in the finest modes, which the fit leaves out."""

_WORTHWHILE = 0.01
"""A stage that adds less than this part of the information is the last."""

_VIEWS = 2
_SHARPNESS = 0.8
"""A bend's slope, times the distance between knots."""

_ORDER_PENALTY = 4.0
"""How much harder the ridge holds back each further order."""

_BACKGROUND = 0.25
"""The background's share of the power, times the information, as the events are first guessed."""


@dataclass(frozen=True, eq=False)
class Stage:
    """One step from a score g to a better one. Its arrays start with the axes (shape, view).

    Attributes:
        background: The share of the power that is not events. The events are x − background·g.
        knots, slopes: Of each bend tanh(slope·(a − knot)): for the score, and then for the events.
        means: What is subtracted from each feature.
        mix: The weight of each feature in each smooth order, as (shape, order, feature).
        linear: The weights of x and of g in each ring.
    """

    background: Floats
    knots: Floats
    slopes: Floats
    means: Floats
    mix: Floats
    linear: Floats


@dataclass(eq=False)
class _Piece:
    """A batch of fitting maps, with the score that the stages so far give it."""

    jet: Complexes
    score: Complexes
    window: Floats | None
    fold: int
    done: int = 0


class Cascade(Rung):
    """Stages are added for as long as cross-validation on the fitting maps shows a gain.

    Attributes:
        views: The filters (shape, view, band, ky, kx). Each shape's first view is the shape.
        rings: The ring of spatial frequencies that each mode is in.
        gain: What the stages add to the information, relative to the linear filter's.
    """

    name = "cascade"

    def __init__(self, grid: Grid) -> None:
        super().__init__(grid)
        self.stages: list[Stage] = []
        self.gain = 0.0
        self.views = np.zeros((0, _VIEWS, 1, *grid.mode_shape), np.complex64)
        self.rings = np.zeros(grid.mode_shape, np.int64)

    def __call__(self, jet: Complexes) -> Complexes:
        """The last stage's score."""
        score = jet
        if self.stages:
            seen = self._view(jet)
            for stage in self.stages:
                score = self._advance(stage, jet, seen, score)
        return score[:, :, None]

    def fit(self, training: Training) -> None:
        """Fit on all the maps that may be learnt from, up to the effort's share of pixels."""
        pick, split = training.effort.pick, training.split
        maps = np.concatenate([split.fit, split.validate])
        maps = training.first(maps, training.share * pick(2**21, 2**22, 2**25))
        small = min(self.batch_pixels, len(maps) * self.grid.size // _FOLDS)
        batches = training.pieces(maps, small)

        def read(number: int) -> _Piece:
            batch = training.batch(batches[number])
            jet = training.jet(batch.modes, self.name, number)
            window = None if batch.scored is None else batch.scored.astype(np.float32)
            return _Piece(jet, jet, window, number % _FOLDS)

        pieces = list(thread_map(read, range(len(batches))))
        pilot = pieces[: max(1, _PILOT_PIXELS // (len(batches[0]) * self.grid.size))]
        shown = pieces[: 4 * len(pilot)]
        shapes = event_shapes(training.sample, [(p.jet[0], p.window) for p in shown])
        weights = self._arrange(shapes, training.emphasis)
        solver, level = _Solver(self.rings, weights), 1.0
        depth = pick(2, 5, 8)
        for _ in track(range(depth), "Fitting the cascade", depth):
            blank = self._blank(pilot, level)
            sums = self._sums(blank, pieces, solver)
            mix, linear, gain, error = solver.solve(*sums, shapes=len(shapes))
            # The first stage must be sure, since Gaussian noise should get none.
            if gain < max(error if self.stages else 2 * error, _WORTHWHILE * level / 20):
                break
            self.stages.append(replace(blank, mix=mix, linear=linear))
            self.gain += gain
            level = 1 + self.gain
            if gain < _WORTHWHILE * level:
                break

    def state(self) -> Arrays:
        """The filters and the stages."""
        arrays = {"views": np.stack([self.views.real, self.views.imag]), "rings": self.rings}
        for number, stage in enumerate(self.stages):
            arrays |= {f"{number}.{x.name}": getattr(stage, x.name) for x in fields(Stage)}
        return arrays

    def load(self, arrays: Mapping[str, Any]) -> None:
        """Take up the filters and the stages."""
        self.views = (arrays["views"][0] + 1j * arrays["views"][1]).astype(np.complex64)
        self.rings = arrays["rings"]
        self.stages = [
            Stage(*(arrays[f"{number}.{x.name}"] for x in fields(Stage)))
            for number in range(sum(name.endswith(".mix") for name in arrays))
        ]

    def _arrange(self, shapes: Complexes, emphasis: Floats) -> Floats:
        """Set the views and the rings, and return each mode's weight in the fit."""
        grid, views = self.grid, []
        bands = power(shapes).sum(axis=1) * grid.multiplicity / grid.size
        for shape, band in zip(shapes, bands, strict=True):
            reach = _squared_frequency(grid, band)
            factors = np.array([np.ones_like(reach), np.exp(-reach / 2)])
            own = factors[:, None] * shape
            views.append(own / _rms(grid, own)[:, None, None, None])
        self.views = np.array(views, np.complex64)
        weights = (emphasis + bands[1:].sum(axis=0) / 4) * power(shapes).any(axis=(0, 1))
        distance = _squared_frequency(grid, weights).ravel()
        order = np.argsort(distance, kind="stable")
        # Modes at one distance share a ring, so that k and −k do.
        below = np.r_[0, np.cumsum(weights.ravel()[order])] / weights.sum()
        share = below[np.searchsorted(distance[order], distance * (1 - 1e-9))]
        self.rings = np.minimum(share * _RINGS, _RINGS - 1).astype(int).reshape(grid.mode_shape)
        return np.asarray(weights * (share.reshape(grid.mode_shape) < 1 - _NEGLIGIBLE))

    def _view(self, jet: Complexes) -> Floats:
        """The filtered maps, as (1 + probes, shape, view, map, y, x)."""
        filters = self.views.conj()[:, :, None]
        modes = filters[:, :, :, 0] * jet[:, None, None, :, 0]
        for band in range(1, jet.shape[2]):
            modes += filters[:, :, :, band] * jet[:, None, None, :, band]
        return self.grid.inverse(modes)

    def _inputs(
        self, background: Floats, jet: Complexes, seen: Floats, score: Complexes
    ) -> tuple[Floats, Floats]:
        """The views of the score, and of the events."""
        residual = seen if score is jet else self._view(score)
        return residual, seen - background * residual

    def _advance(self, stage: Stage, jet: Complexes, seen: Floats, score: Complexes) -> Complexes:
        """The next score. Features are mixed before they are transformed, which is far cheaper."""
        features = _features(stage, *self._inputs(stage.background, jet, seen, score))
        mixed = stage.mix @ features.reshape(*features.shape[:3], -1)
        modes = self.grid.forward(mixed.reshape(*mixed.shape[:3], *features.shape[3:]))
        modes *= _ORDER_VALUES[:, self.rings][:, None]
        written = modes.sum(axis=2)
        own, last = stage.linear[:, self.rings]
        new = own * jet + last * score
        for number, shape in enumerate(self.views[:, 0]):
            new += written[:, number, :, None] * shape
        return np.asarray(new)

    def _catch_up(self, piece: _Piece, seen: Floats) -> None:
        for stage in self.stages[piece.done :]:
            piece.score = self._advance(stage, piece.jet, seen, piece.score)
        piece.done = len(self.stages)

    def _blank(self, pilot: list[_Piece], level: float) -> Stage:
        """A stage whose bends suit the values that its inputs take. It has no mix yet."""
        background = np.array([_BACKGROUND / level], np.float32)

        def values(piece: _Piece) -> Floats:
            seen = self._view(piece.jet)
            self._catch_up(piece, seen)
            both = np.array(self._inputs(background, piece.jet, seen, piece.score))[:, :1]
            used = np.ones(both.shape[-3:], bool) if piece.window is None else piece.window > 0
            return np.asarray(both[..., used][..., ::3])

        residual, events = np.concatenate(list(thread_map(values, pilot)), axis=-1)
        knots, slopes = [], []
        for inputs, quantiles in ((residual[0], _SCORE_KNOTS), (events[0], _EVENT_KNOTS)):
            places = np.moveaxis(np.quantile(inputs, quantiles, axis=-1), 0, -1)
            knots.append(places)
            slopes.append(_SHARPNESS / np.maximum(np.gradient(places, axis=-1), 1e-6))
        nothing = np.zeros(0, np.float32)
        knot, slope = (np.concatenate(x, axis=-1).astype(np.float32) for x in (knots, slopes))
        stage = Stage(background, knot, slope, nothing, nothing, nothing)
        means = _features(stage, residual, events)[0].mean(axis=-1)
        means[:, 0] = 0
        return replace(stage, means=means)

    def _sums(self, stage: Stage, pieces: list[_Piece], solver: _Solver) -> tuple[Floats, Floats]:
        """E[φφᵀ] and E[∇·φ] of x, g and the features, in each fold and ring."""
        grid, shapes = self.grid, solver.pick(self.views[:, 0])

        def measure(piece: _Piece) -> tuple[Floats, Floats]:
            seen = self._view(piece.jet)
            self._catch_up(piece, seen)
            features = _features(
                stage, *self._inputs(stage.background, piece.jet, seen, piece.score)
            )
            linear = np.stack([piece.jet, piece.score], axis=1)
            if piece.window is not None:
                features *= piece.window
                linear = grid.forward(grid.inverse(linear) * piece.window[:, None])
            modes = solver.pick(grid.forward(features))[..., None, :] * shapes[:, None, None]
            modes = modes.reshape(2, -1, *modes.shape[3:])
            return solver.sums(np.concatenate([solver.pick(linear), modes], axis=1))

        grams: dict[int, Floats] = {}
        responses: dict[int, Floats] = {}
        for piece, (gram, response) in zip(pieces, thread_map(measure, pieces), strict=True):
            grams[piece.fold] = grams.get(piece.fold, 0) + gram
            responses[piece.fold] = responses.get(piece.fold, 0) + response
        return np.array(list(grams.values())), np.array(list(responses.values()))


def _features(stage: Stage, residual: Floats, events: Floats) -> Floats:
    """The jets (1 + probes, shape, feature, ...) of a constant, and of each view's features.

    A view gives the score itself, its bends, the events' bends, and those times the score.
    """
    count, shapes, views, *rest = residual.shape
    first, second = len(_SCORE_KNOTS), len(_EVENT_KNOTS)
    each = 1 + first + 2 * second
    out = np.empty((count, shapes, 1 + views * each, *rest), np.float32)
    out[0, :, 0], out[1:, :, 0] = 1, 0
    for shape, view in np.ndindex(shapes, views):
        own = out[:, shape, 1 + view * each : 1 + (view + 1) * each]
        score = own[:, 0] = residual[:, shape, view]
        bends = zip(stage.knots[shape, view], stage.slopes[shape, view], strict=True)
        for number, (knot, slope) in enumerate(bends):
            source = score if number < first else events[:, shape, view]
            bent = own[:, 1 + number]
            np.tanh((source[0] - knot) * slope, out=bent[0])
            if count > 1:
                np.multiply(source[1:], (1 - bent[0] * bent[0]) * slope, out=bent[1:])
            if number >= first:
                product = np.multiply(bent, score[0], out=own[:, 1 + second + number])
                product[1:] += bent[0] * score[1:]
    if stage.means.size:
        out[0] -= stage.means.reshape(shapes, -1, *[1] * len(rest))
    return out


_ORDER_VALUES = np.cos(np.pi * np.outer(range(_ORDERS), (np.arange(_RINGS) + 0.5) / _RINGS)).astype(
    np.float32
)


class _Solver:
    """Gathers a stage's sums ring by ring, and finds the mix that cross-validates best."""

    def __init__(self, rings: Integers, weights: Floats) -> None:
        used = np.flatnonzero(weights)
        self._modes = used[np.argsort(rings.ravel()[used], kind="stable")]
        self._ends = 2 * np.cumsum(np.bincount(rings.ravel()[used], minlength=_RINGS))
        self._roots = np.sqrt(weights.ravel()[self._modes]).astype(np.float32)

    def pick(self, modes: Complexes) -> Complexes:
        """The modes that have weight, in the order of their rings."""
        return np.take(modes.reshape(*modes.shape[:-2], -1), self._modes, axis=-1)

    def sums(self, picked: Complexes) -> tuple[Floats, Floats]:
        """From jets (2, field, map, band, mode), of which the first field is x."""
        picked *= self._roots
        count = picked.shape[1]
        values, tangents = picked.reshape(2, count, -1, picked.shape[-1]).view(np.float32)
        gram, response = np.empty((_RINGS, count, count)), np.empty((_RINGS, count))
        for ring, (start, end) in enumerate(zip([0, *self._ends], self._ends, strict=False)):
            part, slopes = (x[:, :, start:end].reshape(count, -1) for x in (values, tangents))
            gram[ring], response[ring] = part @ part.T, slopes @ slopes[0]
        return gram, response

    def solve(
        self, grams: Floats, responses: Floats, shapes: int
    ) -> tuple[Floats, Floats, float, float]:
        """The mix, the linear weights, and the held-out gain with its error.

        Each ring's x is taken out of the other fields first. The ridge then holds back only what
        is not linear, and a better linear filter is never counted as a gain.
        """
        total = grams.sum(axis=0)
        level = np.maximum(total[:, 0, :1], 1e-30)
        along = total[:, 0, 1:] / level
        count = along.shape[1]
        rid = np.concatenate([-along[:, :, None], np.tile(np.eye(count), (_RINGS, 1, 1))], axis=2)
        grams_left = rid @ grams @ rid.swapaxes(1, 2)
        # The step is taken from the last score, g, which is the first of the fields that are left.
        gaps = (rid @ responses[..., None])[..., 0] - grams_left[..., 0]
        orders = _ORDER_VALUES.astype(float)
        pairs = orders[:, None] * orders
        size = _ORDERS * count
        matrices = np.tensordot(grams_left, pairs, (1, 2)).transpose(0, 3, 1, 4, 2)
        matrices = matrices.reshape(-1, size, size)
        vectors = np.einsum("nrf,jr->njf", gaps, orders).reshape(-1, size)
        spread = np.einsum("rff->f", total)[1:]
        spread = np.where(spread > 1e-9 * level.sum(), spread, level.sum())
        spread[1 :: (count - 1) // shapes] = level.sum()
        scale = np.outer(_ORDER_PENALTY ** -(np.arange(_ORDERS) / 2), spread**-0.5).ravel()
        matrices *= np.outer(scale, scale)
        vectors *= scale

        def steps(matrix: Floats, vector: Floats) -> Floats:
            values, basis = np.linalg.eigh(matrix)
            return np.asarray((vector @ basis / (np.abs(values) + _RIDGES[:, None])) @ basis.T)

        matrix, vector = matrices.sum(axis=0), vectors.sum(axis=0)

        def held_out(fold: int) -> Floats:
            found = steps(matrix - matrices[fold], vector - vectors[fold])
            return np.asarray(((2 * vectors[fold] - found @ matrices[fold]) * found).sum(axis=1))

        gains = np.array(list(thread_map(held_out, range(len(matrices)))))
        gains /= responses[:, :, 0].sum()
        errors = gains.std(axis=0) * np.sqrt(len(gains)) if len(gains) > 1 else np.inf + gains[0]
        best = int(np.argmax(gains.sum(axis=0) - errors / 2))
        mix = (steps(matrix, vector)[best] * scale).reshape(_ORDERS, count)
        by_ring = orders.T @ mix + np.eye(count)[0]
        # The map's own weight leaves the score with the response to it that Stein's identity asks.
        own = responses.sum(axis=0)[:, 0] / level[:, 0] - (by_ring * along).sum(axis=1)
        return (
            mix[:, 1:].reshape(_ORDERS, shapes, -1).swapaxes(0, 1).astype(np.float32, order="C"),
            np.array([own, by_ring[:, 0]], np.float32),
            float(gains[:, best].sum()),
            float(errors[best]),
        )


def _squared_frequency(grid: Grid, band: Floats) -> Floats:
    """|k|² in units of its mean over a band of modes, stretched where the band is elliptical."""
    k = np.array([grid.ky, grid.kx])
    moments = np.einsum("iyx,jyx,yx->ij", k, k, band) / band.sum()
    moments += np.eye(2) * (1e-3 * np.trace(moments) + 1e-12)
    squared = np.einsum("iyx,ij,jyx->yx", k, np.linalg.inv(moments), k) / 2
    return np.asarray(grid.hermitian(squared).real)


def _rms(grid: Grid, filters: Complexes) -> Floats:
    """The rms of white noise after each filter (..., band, ky, kx)."""
    variances = grid.total(power(filters)).sum(axis=-1) / grid.size
    return np.asarray(np.sqrt(np.maximum(variances, 1e-30)))
