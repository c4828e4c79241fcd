"""The filtered maps, their peaks, and what injected sources say about those peaks."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from pyverify.core.estimate import Estimate
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.types import Booleans, Complexes, Floats
from pyverify.photometry.points import Points, coefficients, forward, inverse, lattice
from pyverify.photometry.scene import Scene
from pyverify.photometry.scoring import Scorer

_STEPS = np.array([0, 0.2, 0.4, 0.6, 0.8, 1, 1.2, 1.5, 2, 3])
"""The injected amplitudes, as parts of the threshold."""

_INJECTIONS = 500


@dataclass(frozen=True, eq=False)
class Filtered:
    """Maps of the canvas, in units of σ_MF. They mean something only where the scene is `shown`.

    Attributes:
        significance: The score's field in units of its own rms. It is the matched filter's signal
            to noise on bright objects, where the score saturates, and where there is no score.
        levels: The rms of the two fields, in units of what the preparation expects.
    """

    scene: Scene
    scorer: Scorer | None
    amplitude: Floats
    error: Floats
    significance: Floats
    levels: tuple[float, float]

    @classmethod
    def of(cls, scene: Scene, scorer: Scorer | None) -> Self:
        """Filter the scene."""
        linear, scored = scene.filtered(scene.values, level="quiet"), None
        if scorer is not None:
            scored = scene.filtered(scene.values, "quiet") + scorer.excess(scene, scene.values)
        return cls.from_modes(scene, scorer, linear, scored)

    @classmethod
    def from_modes(
        cls,
        scene: Scene,
        scorer: Scorer | None,
        linear: Complexes,
        scored: Complexes | None,
        levels: tuple[float, float] | None = None,
    ) -> Self:
        """From the two fields, which are overwritten. Their rms is measured unless it is given."""
        error = scene.information()
        np.reciprocal(np.sqrt(error, out=error), out=error)
        some = (slice(None, None, 1 + min(scene.shape) // 1024),) * 2
        quiet = scene.mask("quiet")[some]
        quiet = quiet if quiet.any() else scene.known[some]

        def rms(plane: Floats) -> float:
            return math.sqrt(np.square(plane[some][quiet], dtype=float).mean())

        ratio = significance = inverse(linear, scene.shape)
        ratio *= error
        if scored is not None:
            significance = inverse(scored, scene.shape)
            significance *= error
        levels = levels or (rms(ratio), rms(significance))
        amplitude = ratio * error
        ratio /= levels[0]
        if scored is not None:
            significance /= levels[1]
            np.copyto(significance, ratio, where=scene.bright)
        error *= levels[0]
        return cls(scene, scorer, amplitude, error, significance, levels)

    @cached_property
    def shown(self) -> Booleans:
        """The pixels at which a source could be measured."""
        return self.scene.known | self.scene.filled

    @cached_property
    def height(self) -> Floats:
        """What peaks are found in: the signal to noise or the significance, whichever is more."""
        return np.asarray(np.maximum(self.amplitude / self.error, self.significance) * self.shown)

    def peaks(self, threshold: float) -> Points:
        """The peaks over a threshold, highest first, at the top of a parabola along each axis."""
        height = self.height
        y, x = _maxima(height, threshold, self.scene.width)
        order = np.argsort(-height[y, x], kind="stable")
        pixels, offsets = Points(y[order].astype(float), x[order].astype(float)), []
        for step in np.eye(2):
            low, top, high = (pixels.shifted(*(n * step)).nearest(height) for n in (-1, 0, 1))
            offsets.append((high - low) / np.maximum(2 * (2 * top - low - high), 1e-6))
        return Points(pixels.y + offsets[0], pixels.x + offsets[1])

    def amplitude_at(self, points: Points) -> Floats:
        """The amplitude between pixels."""
        spline = coefficients(forward(self.amplitude / self.error), self.scene.shape)
        return np.asarray(points.read(spline) * points.nearest(self.error))

    def false_peaks(self, heights: Floats) -> Floats:
        """How many peaks of noise the whole map should have over each height.

        That is the larger of the count for Gaussian noise, from the Euler characteristic, and the
        number of the matched filter's troughs that are as deep. Real sources make no troughs but
        those of their rings, so troughs on bright objects are left out.
        """
        scene, grid = self.scene, self.scene.stamp_grid
        k = 2 * np.pi * np.array([grid.ky, grid.kx])
        roughness = math.sqrt(np.linalg.det(grid.total(k[:, None] * k * scene.profile)))
        density = roughness * heights * np.exp(-(heights**2) / 2) / (2 * np.pi) ** 1.5
        gaussian = density * self.shown.sum() * (1 if self.scorer is None else 2)
        depth = -self.amplitude / self.error * scene.mask("quiet")
        troughs = np.sort(depth[_maxima(depth, float(heights.min(initial=np.inf)), scene.width)])
        return np.asarray(np.maximum(gaussian, len(troughs) - np.searchsorted(troughs, heights)))


@dataclass(frozen=True)
class Recovery:
    """What became of sources of one amplitude, in σ of the local noise.

    Attributes:
        found: The share that have a peak within half a FWHM. At 0 it is the false-alarm rate.
        measured: The mean signal to noise of those peaks, if there are enough.
    """

    amplitude: float
    found: Estimate
    measured: Estimate | None


def recover(filtered: Filtered, threshold: float, seed: int) -> list[Recovery]:
    """Inject sources between pixels at random places of the map itself, and look for them."""
    scorer, scene = filtered.scorer, filtered.scene
    if scorer is None:
        scene = scene.sample(64)[0]
    else:
        scorer, scene, *_ = scorer.sample(scene, scene.values)
    linear = scene.filtered(scene.values, level="quiet")
    if scorer is not None:
        rest, change = scorer.varied(scene, scene.values)
        rest += scene.filtered(scene.values, "quiet")

    def with_sources(added: Floats) -> Filtered:
        scored = None
        if scorer is not None:
            scored = rest + change(added.copy()) + scene.correlated(added.copy(), "quiet")
        own = linear + scene.correlated(added)
        return Filtered.from_modes(scene, scorer, own, scored, filtered.levels)

    sets: list[Points] = []
    while sum(map(len, sets)) < _INJECTIONS and len(sets) < 8:
        sets.append(lattice(scene.known, 5 * scene.width, stream(seed, "recovery", len(sets))))
    errors, results = filtered.levels[0] / np.sqrt(scene.information()), []
    count, sets = max(1, sum(map(len, sets))), [points for points in sets if len(points)]
    models = [scene.model(points, points.nearest(errors)) for points in sets]
    for points, model in zip(sets, models, strict=True):
        # The wings of so many sources overlap. Each is to read as it would alone.
        ratios = scene.read(scene.correlated(model.copy()), points) * points.nearest(errors)
        model *= filtered.levels[0] ** 2 / ratios.mean()
    for amplitude in track(_STEPS * threshold, "Injecting sources", len(_STEPS)):
        measured = np.zeros(0)
        for points, model in zip(sets, models, strict=True):
            again = with_sources(np.float32(amplitude) * model)
            if len(peaks := again.peaks(threshold)):
                distances, nearest = map(np.asarray, peaks.tree().query(points.tree().data))
                found = peaks[nearest[distances <= max(1.5, scene.width / 2)].astype(int)]
                measured = np.r_[measured, again.amplitude_at(found) / found.nearest(again.error)]
        share = len(measured) / count
        error = math.sqrt((len(measured) + 0.5) * (count - len(measured) + 0.5) / count**3)
        mean = Estimate.from_samples(measured) if len(measured) >= 10 else None
        results.append(Recovery(float(amplitude), Estimate(value=share, error=error), mean))
    return results


def _maxima(plane: Floats, threshold: float, width: float) -> tuple[np.ndarray, np.ndarray]:
    """The pixels over a threshold that are the highest within half a FWHM."""
    highest = ndimage.maximum_filter(plane, 2 * max(1, round(width / 2)) + 1, mode="wrap")
    y, x = np.nonzero((plane >= threshold) & (plane == highest))
    return y, x
