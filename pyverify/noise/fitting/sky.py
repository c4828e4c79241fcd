"""The fit itself: counts, clustering, white noise and the remaining spectrum, as a noise model."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.grid import Grid, power
from pyverify.core.seeds import stream
from pyverify.core.templates import COMPACT
from pyverify.core.types import Floats
from pyverify.noise.counts import Clustering, TabulatedCounts
from pyverify.noise.fitting.background import Background, lowest
from pyverify.noise.fitting.histogram import BRIGHTEST, Histogram, View, core_width
from pyverify.noise.fitting.patches import Patches
from pyverify.noise.model import NoiseModel
from pyverify.noise.spectra import TabulatedSpectrum

_TWIN_PIXELS = 2**20
_SHAPES = (1.2, 2.0), (0.35, 0.7, 1.4, 2.8), (20, 40)
"""The slopes of clustering that are tried, and its inner and outer lengths in beams."""

_LEAST_VARIANCE = 0.005
_LEAST_TRIAL = 0.1
_MOST_VARIANCE = 0.8
_DETECTED = 2.5
_MODEL_BEAMS = 32


class UnfitError(InputError):
    """The maps hold nothing that sources on white noise could be fitted to. The text says why."""


@dataclass(frozen=True, eq=False)
class SkyFit:
    """What was fitted to some patches.

    Attributes:
        parameters, covariance: Those of `histogram`.
        pixel: The pixel's side in arcseconds.
        clustering: As much as the maps show clearly, and as their spectrum has room for.
        clustering_error: The relative error of its rms, for those counts.
    """

    histogram: Histogram
    parameters: Floats
    covariance: Floats
    pixel: float
    seed: int
    clustering: Clustering | None = None
    clustering_error: float = 0.0

    @classmethod
    def of(cls, patches: Patches, pixel: float, seed: int) -> Self:
        """Fit the spectrum, then the counts, and then the clustering."""
        background = Background.of(patches)
        if background.noise_share < 0.5:
            raise UnfitError(
                "their finest scales are not white noise, so the instrument's noise cannot be told "
                "from the sky"
            )
        if background.shot < 5 * background.shot_error:
            raise UnfitError("their spectrum has no part with the beam's shape")
        view = View.of(background)
        if np.abs(view.inside).max() > BRIGHTEST:
            raise UnfitError(f"they hold objects over {BRIGHTEST} times the noise, to be masked")
        histogram = Histogram(view)
        fit = cls(histogram, *histogram.fit(), pixel, seed)._with_clustering()
        if fit.clustering is None:
            return fit
        # Sources that gather pass for brighter ones, so both are fitted again.
        clustering, glow = fit.clustering, fit.mean_flux * fit.clustering.rms
        for _ in range(4):
            histogram = histogram.clustered(fit.parameters, clustering)
            fit = cls(histogram, *histogram.fit(), pixel, seed)
            clustering = _scaled(clustering, (glow / fit.mean_flux) ** 2)
        return fit._with_clustering()

    @property
    def background(self) -> Background:
        """The spectrum in parts."""
        return self.histogram.view.background

    @property
    def patches(self) -> Patches:
        """The maps."""
        return self.background.patches

    @cached_property
    def area(self) -> float:
        """The beam's, in pixels."""
        return 1 / COMPACT.on(self.patches.grid, self.patches.beam).peak

    @cached_property
    def counts(self) -> TabulatedCounts:
        """By the sources' peaks, in the map's unit."""
        flux = self.histogram.nodes * self.histogram.view.sigma
        dn_ds = np.exp(np.maximum(self.parameters[:-2], -60)) / flux * (3600 / self.pixel) ** 2
        return TabulatedCounts(flux=tuple(flux), dn_ds=tuple(dn_ds))

    @property
    def counted(self) -> float:
        """The shot power of those counts."""
        return self.histogram.population(self.parameters).cumulant(2) * self.area**2

    @property
    def mean_flux(self) -> float:
        """The mean of the map that those counts give."""
        return self.histogram.population(self.parameters).cumulant(1) * self.area

    @property
    def unresolved(self) -> float:
        """The shot power of fainter sources, which are as good as Gaussian."""
        return max(self.histogram.unresolved(self.parameters), 0)

    @cached_property
    def weighted_white(self) -> float:
        """The variance of even Gaussian noise that leaves at least as much information.

        That is the harmonic mean over the pixels, as information is concave in their weight. What
        is left of the kurtosis κ adds κ²/6 to leading order, and twice that is allowed.
        """
        background = self.background
        uneven = float(np.mean(1 / background.depth[self.patches.inside]))
        return background.white / uneven / (1 + background.pixel_cumulant(4)[0] ** 2 / 3)

    @cached_property
    def model(self) -> NoiseModel:
        """With the remaining spectrum as Gaussian noise.

        It counts as sky at the scales where the sources outshine the white noise, and as the
        instrument's at the others. That matters only once the beam is changed.
        """
        background, rings = self.background, self.patches.rings
        explained = background.explained(rings.beam)
        excess = np.maximum(rings.power - explained - self._clustered(self.clustering), 0)
        # A chance excess is the sources' own scatter. As Gaussian noise it would hide them.
        chance = _DETECTED * rings.error * (rings.power - excess)
        rest = np.maximum(excess - chance**2 / np.maximum(excess, chance), 1e-5 * explained)
        sky = (self.unresolved + rest * background.shot / explained) / self.area**2
        instrument, k = rest * background.white / explained, tuple(rings.k)
        side = max(128, 2 ** math.ceil(math.log2(_MODEL_BEAMS * self.patches.fwhm / 1.3)))
        return NoiseModel(
            shape=(side, side),
            pixel=self.pixel,
            beam=self.patches.beam,
            floor=background.white**0.5,
            counts=self.counts,
            clustering=self.clustering,
            spectrum={
                "sky": TabulatedSpectrum(k=k, power=tuple(sky), per_beam=True),
                "instrument": TabulatedSpectrum(k=k, power=tuple(instrument), through_beam=False),
            },
        )

    @cached_property
    def twin(self) -> Patches:
        """Maps drawn from the model, with the gaps and the depth of the real ones."""
        grid = self.patches.grid
        count = max(1, round(_TWIN_PIXELS / grid.size))
        faint = 1e-3 * self.model.white_floor
        sky = self.model.replace(shape=grid.shape, floor=faint).draw(count, seed=self.seed)
        noise = stream(self.seed, "twin").standard_normal(sky.shape)
        noise *= np.sqrt(self.background.white * np.resize(self.background.depth, sky.shape))
        return self.patches.with_values(sky + noise)

    def _clustered(self, clustering: Clustering | None) -> Floats:
        """The power that the clustering adds to each ring."""
        rings, grid = self.patches.rings, self.patches.grid
        if clustering is None:
            return np.zeros(len(rings.k))
        contrast = np.interp(rings.k, grid.kx[0], clustering.contrast_spectrum(grid)[0])
        return np.asarray(self.mean_flux**2 * contrast * rings.beam)

    def _room(self) -> tuple[Clustering, float]:
        """The shape of clustering that best explains the excess power, and the most variance."""
        rings, fwhm = self.patches.rings, self.patches.fwhm
        excess = rings.power - self.background.explained(rings.beam)
        errors = rings.power * rings.error
        # Cirrus and gradients rule the widest scales, which must not set the shape.
        weights, grid = (rings.k * fwhm > 0.04) / errors**2, Grid((2 * round(64 * fwhm),) * 2)

        def most(needed: Floats) -> float:
            best = float(weights @ (needed * excess) / (weights @ needed**2))
            telling = best * needed > errors
            return lowest((excess + _DETECTED * errors)[telling] / needed[telling], best)

        options = []
        for slope, inner, outer in itertools.product(*_SHAPES):
            lengths = {"inner": round(inner * fwhm, 2), "outer": round(outer * fwhm)}
            shape = Clustering(rms=_LEAST_TRIAL**0.5, slope=slope, **lengths)
            needed = np.interp(rings.k, grid.kx[0], shape.spectrum(grid)[0]) * rings.beam
            options.append((weights @ (excess - max(most(needed), 0) * needed) ** 2, shape))
        shape = min(options, key=lambda option: option[0])[1]
        variance = _LEAST_TRIAL
        for _ in range(2):  # The power grows a little faster than the variance.
            variance = min(
                max(variance, 1e-3) * most(self._clustered(_scaled(shape, variance))),
                _MOST_VARIANCE,
            )
        return shape, variance

    def _with_clustering(self) -> Self:
        """Place the maps between a twin with no clustering and one with all that would fit."""
        shape, most = self._room()
        if most < _LEAST_VARIANCE:
            return self
        trial = max(most, _LEAST_TRIAL)
        (real, error), (none, more) = (self._glow(x, shape) for x in (self.patches, self.twin))
        much, _ = self._glow(replace(self, clustering=_scaled(shape, trial)).twin, shape)
        scale = trial / max(much - none, 2 * more)
        found, error = (real - none) * scale, math.hypot(error, more) * scale
        if found < _DETECTED * error:
            return self
        clustering = _scaled(shape, min(found, most))
        return replace(self, clustering=clustering, clustering_error=error / found / 2)

    def _glow(self, patches: Patches, clustering: Clustering) -> tuple[float, float]:
        """How much more emission goes with each peak at the scales of clustering, and its error.

        A peak brings its own source's emission at every scale, and that of fainter neighbours only
        where sources cluster. Peaks are found in fine modes and compared in broad ones, so Gaussian
        emission gives nothing, whatever its spectrum.
        """
        grid, inside = patches.grid, patches.inside
        scale = grid.k * patches.fwhm
        fine = patches.filtered(self.histogram.view.gain * np.clip(10 * scale - 2, 0, 1))
        fine /= core_width(fine[inside])
        peaks = np.maximum(fine, 0) ** 3 / (fine**2 + 4)
        used = (scale > 0.025) & (scale < 0.22)
        passed = np.where(used, patches.transfer * patches.high_pass(grid), np.inf)
        density, emission = (
            grid.forward((x - x[inside].mean()) * inside)[:, used]
            for x in (peaks, patches.filtered(1 / passed))
        )
        whole = self.background.spectrum(grid)[used] / power(patches.transfer[used])
        weights = 1 / np.maximum(whole - self.counted / 2, whole / 2)
        cross, auto = (density * emission.conj()).real, power(density)
        own = np.sum(weights * cross) / np.sum(weights * auto)
        shape = clustering.spectrum(grid)[used]
        lever = weights * (shape - np.average(shape, weights=weights))
        terms = lever * (cross / own - auto) / (lever @ shape * auto.sum() / len(shape))
        return float(terms.sum()), math.sqrt(np.sum(terms**2) / inside.mean())


def _scaled(shape: Clustering, variance: float) -> Clustering:
    return shape.model_copy(update={"rms": min(max(variance, 1e-3), _MOST_VARIANCE) ** 0.5})
