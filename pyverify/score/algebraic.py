"""The paper's rungs that are one linear solve: pointwise, quadratic and cubic."""

from collections.abc import Mapping
from itertools import combinations_with_replacement
from typing import Any, ClassVar

import numpy as np

from pyverify.core.grid import Grid
from pyverify.core.types import Complexes, Floats, Integers
from pyverify.noise.samples import Batch
from pyverify.score.moments import RINGS, MomentMeter, Moments, ring_index, solve
from pyverify.score.rung import Arrays, Rung, Training, apart, differentiate, smoothings

_KNOTS = 97
_SCALE, _REACH = 0.3, 6.0
_ROUGHNESS_PENALTIES = np.logspace(1, 9, 17)
_CAUTION = 3
_TURNS = 20

_SCALES = (0.0, 1.0, 2.5)
_SATURATION = 10.0
"""Factors saturate smoothly at this many sigma, so that heavy tails leave the rung a variance."""


class Pointwise(Rung):
    """One function of each whitened pixel, which is exact for independent pixels.

    It is piecewise linear in asinh(x), and level far out. Several bands are first turned into
    their independent components, and each of those has its own function.
    """

    name = "pointwise"

    def __init__(self, grid: Grid) -> None:
        super().__init__(grid)
        self.heights: Floats = np.zeros((1, _KNOTS), np.float32)
        self.rotation: Floats = np.eye(1, dtype=np.float32)

    def __call__(self, jet: Complexes) -> Complexes:
        """The function of each pixel."""
        maps = _turned(self.rotation, self.grid.inverse(jet))
        for band, heights in enumerate(self.heights):
            left, share, rate = _locate(maps[0, :, band])
            rise = np.diff(heights).take(left)
            maps[0, :, band] = heights.take(left) + share * rise
            maps[1:, :, band] *= rate * rise
        return self.grid.forward(_turned(self.rotation.T, maps))[:, :, None]

    def fit(self, training: Training) -> None:
        """Maximise 2E[g′] − E[g²], as smoothly as Takeuchi's information criterion asks.

        A validation set is no help here: a rough g has so noisy a value that it wins by luck.
        """
        maps = training.first(training.split.fit, training.effort.pick(2**21, 2**23, 2**24))
        if len(training.sample.kept) > 1:
            shown = self._pixels(training.batch(training.first(maps, 2**18)))
            self.rotation = _independent_components(shown)

        def measure(indices: Integers) -> Floats:
            sums = []
            for x in self.rotation @ self._pixels(training.batch(indices)):
                left, share, rate = _locate(x)
                terms = ((1 - share) ** 2, share**2, share * (1 - share), rate, rate**2)
                sums.append([np.bincount(left, term, _KNOTS - 1) for term in terms])
            return np.array(sums)

        sums = np.sum(list(training.over(maps, measure)), axis=0)
        self.heights = np.array([_best_heights(*own) for own in sums], np.float32)

    def state(self) -> Arrays:
        """The functions, and the rotation between bands."""
        return {"heights": self.heights, "rotation": self.rotation}

    def load(self, arrays: Mapping[str, Any]) -> None:
        """Take them up. One band needs no rotation."""
        self.heights = arrays["heights"].reshape(-1, _KNOTS)
        self.rotation = arrays.get("rotation", self.rotation)

    def _pixels(self, batch: Batch) -> Floats:
        """The scored pixels, as (band, pixel)."""
        maps = self.grid.inverse(batch.modes).swapaxes(0, 1)
        return maps.reshape(len(maps), -1) if batch.scored is None else maps[:, batch.scored]


def _turned(rotation: Floats, maps: Floats) -> Floats:
    if len(rotation) == 1:
        return maps
    return np.asarray(rotation @ maps.reshape(*maps.shape[:3], -1)).reshape(maps.shape)


def _locate(x: Floats) -> tuple[Integers, Floats, Floats]:
    """The knot to the left of each value, how far it lies towards the next, and how fast."""
    per_unit, length = (_KNOTS - 1) / (2 * _REACH), np.sqrt(x * x + _SCALE**2)
    position = np.copysign(np.log((np.abs(x) + length) / _SCALE), x) * per_unit + (_KNOTS - 1) / 2
    inside = np.clip(position, 0, _KNOTS - 1)
    left = np.minimum(np.floor(inside), _KNOTS - 2)
    return left.astype(np.intp), inside - left, (inside == position) * (per_unit / length)


def _best_heights(
    lower: Floats, upper: Floats, both: Floats, rate: Floats, squares: Floats
) -> Floats:
    """From the sums, in each interval, that make Σψψᵀ, Σψ′ and Σψ′ψ′ᵀ for the hat functions ψ."""
    gram = np.diag(np.r_[lower, 0] + np.r_[0, upper]) + np.diag(both, 1) + np.diag(both, -1)
    steps, third = (np.diff(np.eye(_KNOTS), order, axis=0) for order in (1, 3))
    slope, slope_variance = steps.T @ rate, (steps.T * squares) @ steps

    def fitted(penalty: float) -> tuple[float, Floats]:
        inverse = np.linalg.inv(gram + penalty * third.T @ third + 0.1 * np.eye(_KNOTS))
        heights = inverse @ slope
        optimism = 2 * np.sum(inverse * slope_variance)
        return float(2 * heights @ slope - heights @ gram @ heights - _CAUTION * optimism), heights

    return max(map(fitted, _ROUGHNESS_PENALTIES), key=lambda fit: fit[0])[1]


def _independent_components(pixels: Floats) -> Floats:
    """The rotation of white pixels (band, pixel) that Hyvärinen's symmetric iteration finds."""
    lengths = np.minimum(np.square(pixels).sum(axis=0), 25 * len(pixels))
    rotation = np.linalg.eigh((pixels * lengths) @ pixels.T)[1].T
    for _ in range(_TURNS):
        bent = np.tanh(rotation @ pixels)
        slopes = 1 - np.square(bent).mean(axis=1, keepdims=True)
        left, _, right = np.linalg.svd(bent @ pixels.T / pixels.shape[1] - slopes * rotation)
        rotation = left @ right
    return np.asarray(rotation, np.float32)


class Polynomial(Rung):
    """A Volterra filter up to `degree`, which uses the bispectrum and then the trispectrum.

    Its features are products of the map smoothed on three scales, mixed ring by ring.
    """

    degree: ClassVar[int]

    def __init__(self, grid: Grid) -> None:
        super().__init__(grid)
        self._terms = [
            term
            for order in range(2, self.degree + 1)
            for term in combinations_with_replacement(range(len(_SCALES)), order)
        ]
        self._filters, self._rings = smoothings(grid, _SCALES), ring_index(grid)
        self.coefficients: Floats = np.zeros((RINGS, 2 + len(self._terms)), np.float32)

    def __call__(self, jet: Complexes) -> Complexes:
        """The features, mixed."""
        weights = self.coefficients.T[:, self._rings]
        return differentiate(
            lambda modes: (self._features(modes) * weights).sum(axis=1, keepdims=True), jet, 3e-3
        )

    def fit(self, training: Training) -> None:
        """Solve for each ring's coefficients."""
        source = np.sqrt(training.emphasis / self.grid.multiplicity).astype(complex)
        meter = MomentMeter(self.grid, source[None, None])

        def measure(indices: Integers) -> Moments:
            batch = training.batch(indices)
            jet = training.jet(batch.modes, self.name, indices[0])
            jet = jet.reshape(2, -1, 1, *self.grid.mode_shape)
            return meter(apart(batch), differentiate(self._features, jet, 0.01))

        maps = training.first(training.split.fit, training.effort.pick(2**21, 2**24, 2**25))
        parts = training.over(maps, measure, f"Fitting the {self.name} rung")
        moments = Moments.joined(list(parts))
        best = solve(moments.gram.sum(axis=0)[0], moments.response.sum(axis=0)[0], ridge=1e-4)
        self.coefficients = best.astype(np.float32)

    def state(self) -> Arrays:
        """The mix."""
        return {"coefficients": self.coefficients}

    def load(self, arrays: Mapping[str, Any]) -> None:
        """Take up the mix."""
        self.coefficients = arrays["coefficients"].reshape(self.coefficients.shape)

    def _features(self, modes: Complexes) -> Complexes:
        """The map, a constant that takes out the products' mean, and the products."""
        smooth = self.grid.inverse(modes[:, None] * self._filters)
        factors = (_SATURATION * np.tanh(smooth / _SATURATION)).swapaxes(0, 1)
        products: dict[tuple[int, ...], Floats] = {(i,): x for i, x in enumerate(factors)}
        for term in self._terms:
            products[term] = products[term[:-1]] * factors[term[-1]]
        fields = [np.ones_like(factors[0]), *(products[term] for term in self._terms)]
        return np.concatenate([modes[:, None], self.grid.forward(np.stack(fields, 1))], axis=1)


class Quadratic(Polynomial):
    """Products of two factors."""

    name = "quadratic"
    degree = 2


class Cubic(Polynomial):
    """Products of two and of three factors."""

    name = "cubic"
    degree = 3
