"""The upper bound on η that a fitted model gives.

The estimator is told each pixel's depth, and all the power that the model does not explain. That
can only add information. What is left is sources on Gaussian noise, whose information I the
posterior chains bound. Then η ≤ σ²_MF·I, with the σ_MF of the maps' own spectrum.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyverify.core.covariance import MatchedFilter
from pyverify.core.effort import Effort
from pyverify.core.estimate import Estimate
from pyverify.core.grid import Grid, power
from pyverify.core.templates import Source, Template
from pyverify.core.types import Complexes, Floats
from pyverify.noise.bounds.chains import SourceSampler, chain_upper
from pyverify.noise.counts import Clustering, Population
from pyverify.noise.fitting.sky import SkyFit, UnfitError

_PIXELS_PER_BEAM = 3.2
"""The chains run on pixels no finer than this, as finer ones hold nothing but white noise."""

_SIDE = 128
_LARGEST_SIDE = 1024
_CORE_BEAMS = 2

_CLIPPED = 10
"""Sources over this many errors are found without fail, so the chains take them as no brighter."""


def fitted_bounds(fit: SkyFit, templates: Sequence[Template], effort: Effort) -> list[Estimate]:
    """For each template. The error holds that of the chains, the counts and the spectrum."""
    patches, white = fit.patches, fit.weighted_white
    side = 2 * round(_SIDE * max(1, patches.fwhm / _PIXELS_PER_BEAM) / 2)
    fine, coarse = Grid((side, side)), Grid((_SIDE, _SIDE))
    rows, columns = np.r_[: _SIDE // 2, -_SIDE // 2 : 0], slice(_SIDE // 2 + 1)

    def cropped(modes: Complexes) -> Complexes:
        """The frequencies that the coarse pixels hold. Orthonormal modes keep their variances."""
        return coarse.hermitian(modes[rows, columns])

    # Far wings would slow every move of the chains. The closed form puts them back.
    radius = np.hypot(*fine.offsets) / patches.fwhm
    taper = np.cos(np.pi / 2 * np.clip((radius - _CORE_BEAMS) / 1.5, 0, 1)) ** 2
    beam = cropped(np.fft.rfft2(np.fft.irfft2(patches.beam.transfer(fine), fine.shape) * taper))
    sources, binning = fit.histogram.population(fit.parameters), side / _SIDE
    peaks = np.minimum(sources.flux, _CLIPPED * fit.histogram.view.sigma)
    population = Population(peaks, sources.rates * binning**2)
    shape, gaussian = beam * fit.area / binning, white + fit.unresolved * power(beam)
    if (clustering := fit.clustering) is not None:
        lengths = {"inner": clustering.inner / binning, "outer": clustering.outer / binning}
        clustering = clustering.model_copy(update=lengths)
    if (sampler := SourceSampler.of(coarse, population, shape, 1 / gaussian, clustering)) is None:
        raise UnfitError("their sources span too wide a range of flux for the posterior chains")
    contrast = _contrast(clustering, coarse)
    sky = population.cumulant(2) + population.cumulant(1) ** 2 * contrast
    spectrum, kept = gaussian + sky * power(shape), gaussian > 0
    seen = [Source(x.name, coarse, cropped(x.on(fine, patches.beam).modes)) for x in templates]
    filters = [MatchedFilter(source, spectrum, kept) for source in seen]
    maps, sweeps = effort.pick((8, 64), (16, 200), (64, 600))
    gains = chain_upper(sampler, filters, maps, max(16, round(sweeps / sampler.slowness)), fit.seed)
    bounds = []
    for template, matched, gain in zip(templates, filters, gains, strict=True):
        form = _ClosedForm.matching(
            fit, white, power(beam), contrast * binning**2, matched, gain.value
        )
        bounds.append(form.bound(template, gain.error / gain.value))
    return bounds


def _contrast(clustering: Clustering | None, grid: Grid) -> Floats:
    return np.zeros(grid.mode_shape) if clustering is None else clustering.contrast_spectrum(grid)


@dataclass(frozen=True, eq=False)
class _ClosedForm:
    """A formula for the information, which carries the chains' value to nearby models.

    Sources under a flux `knee` act as Gaussian noise, and brighter ones can be taken out. With
    w = 1/(1 + S²/knee²) and the density's spectrum C(k),

        1/J(k) = white + B²·[unresolved + ΣλS²w + (ΣλSw)²·C(k)].

    Attributes:
        excess: The chains' value over the formula's. It is 1 wherever some knee matches them.
    """

    fit: SkyFit
    white: float
    knee: float
    excess: float = 1.0

    @classmethod
    def matching(
        cls,
        fit: SkyFit,
        white: float,
        beam: Floats,
        contrast: Floats,
        matched: MatchedFilter,
        eta: float,
    ) -> Self:
        """With the knee that gives the chains' η, for their B², their C(k) and their filter."""

        def gain(knee: float) -> float:
            shot, mean = cls(fit, white, knee).left(fit.parameters)
            return matched.gain(1 / (white + (shot + mean**2 * contrast) * beam))

        knees = fit.histogram.view.sigma * np.geomspace(0.03, 30, 31)
        knee = math.exp(np.interp(-eta, [-gain(x) for x in knees], np.log(knees)))
        return cls(fit, white, knee, eta / gain(knee))

    def left(self, parameters: Floats) -> Floats:
        """The shot power and the mean emission that stay, if the fit had given those parameters."""
        fit, histogram = self.fit, self.fit.histogram
        sources = histogram.population(parameters)
        flux = sources.flux * fit.area
        rates = sources.rates / (1 + (sources.flux / self.knee) ** 2)
        change = histogram.unresolved(parameters) - histogram.unresolved(fit.parameters)
        # The maps fix the clustering's power, so its rms falls as the counts' mean rises.
        mean = rates @ flux * fit.mean_flux / (sources.rates @ flux)
        return np.array([rates @ flux**2 + fit.unresolved + change, mean])

    def bound(self, template: Template, chain_error: float) -> Estimate:
        """On a grid that is as large as the maps, so that a wide source has all its modes."""
        fit, background = self.fit, self.fit.background
        grid = Grid((min(max(*fit.patches.grid.shape, _SIDE), _LARGEST_SIDE),) * 2)
        source, beam = template.on(grid, fit.patches.beam), power(fit.patches.beam.transfer(grid))
        contrast, (shot, mean) = _contrast(fit.clustering, grid), self.left(fit.parameters)

        def information(shot: float, mean: float) -> float:
            noise = self.white + (shot + mean**2 * contrast) * beam
            return self.excess * float(np.sum(source.weights / noise))

        value, (linear, linear_error) = (
            information(shot, mean),
            background.information(grid, source.modes),
        )
        by_shot = math.log(information(1.01 * shot, mean) / value) / (0.01 * shot)
        by_mean = math.log(information(shot, 1.01 * mean) / value) / (0.01 * mean)
        steps = 1e-4 * np.eye(len(fit.parameters))
        moved = np.array([self.left(fit.parameters + step) - (shot, mean) for step in steps])
        slopes = moved @ (by_shot, by_mean) / 1e-4
        fitted = math.hypot(
            math.sqrt(slopes @ fit.covariance @ slopes),
            by_shot * background.shot_error,
            by_mean * mean * fit.clustering_error,
        )
        # The model is only known so well, and a bound had better be too high than too low.
        eta = value / linear * (1 + fitted)
        return Estimate(value=eta, error=eta * math.hypot(chain_error, linear_error, fitted))
