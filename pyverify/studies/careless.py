"""Careless analyses of Gaussian noise. Each one measures a gain that is not there."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import elementwise

from pyverify.core.covariance import MatchedFilter
from pyverify.core.effort import Effort
from pyverify.core.estimate import Estimate
from pyverify.core.grid import Grid, power
from pyverify.core.templates import Template
from pyverify.core.types import Floats
from pyverify.noise.model import NoiseModel
from pyverify.noise.samples import StoredSample


def trust_every_mode(model: NoiseModel, maps: Floats, template: Template) -> Estimate:
    """The gain of a filter that divides by the measured power of all modes, emptied or not."""
    fit, test = np.array_split(maps, 2)
    spectrum = power(model.grid.forward(fit)).mean(axis=0)
    naive = MatchedFilter(model.source(template), spectrum, spectrum > 0)
    return _gain(model, template, naive(test))


def widen_the_band(model: NoiseModel, maps: Floats, template: Template) -> Estimate:
    """The gain of a matched filter over another, whose band ends where B² is 10⁴ times higher."""
    wider = model.replace(band_edge=model.band_edge / 1e4).matched_filter(template)
    return _gain(model, template, wider(maps))


def read_the_medians(model: NoiseModel, maps: Floats, template: Template) -> Estimate:
    """The gain of finding the A that gives the source's row a median of 0 again.

    The source is added after the medians were subtracted, which no real pipeline does.
    """
    row = model.grid.centre[0]
    sigma, profile = (
        model.matched_filter(template).sigma,
        model.source(template).image[row],
    )
    rows = maps[:, row] + sigma * profile

    def median(amplitudes: Floats, index: np.ndarray) -> Floats:
        return np.asarray(np.median(rows[index] - amplitudes[:, None] * profile, axis=1))

    bracket = -10 * sigma, 10 * sigma
    found = elementwise.find_root(median, bracket, args=(np.arange(len(rows)),)).x
    return _gain(model, template, found - sigma)


def climb_raw_maps(
    model: NoiseModel,
    maps: Floats,
    template: Template,
    *,
    rungs: Sequence[str],
    effort: Effort,
    seed: int,
    device: str | None,
) -> Estimate:
    """The ladder's best rung with no preparation: maps taken as periodic, with zeros in holes."""
    from pyverify.score.ascent import measure_ladder
    from pyverify.score.climb import fit_ladder

    grid = Grid((maps.shape[1], maps.shape[2]))
    modes = grid.forward(np.nan_to_num(maps.astype(float)))
    spectrum = power(modes).mean(axis=0)
    sample = StoredSample(
        grid=grid,
        beam=model.beam,
        spectrum=spectrum,
        kept=np.ones(grid.mode_shape, bool),
        notes=[],
        modes=(modes / np.sqrt(spectrum)).astype(np.complex64),
        groups=np.arange(len(maps)),
        fade=None,
        block=None,
        weights=None,
    )
    fitted = fit_ladder(sample, [template], rungs=rungs, effort=effort, seed=seed, device=device)
    best = measure_ladder(fitted, [template])[0].best
    return Estimate(value=best.value, error=best.error)


def _gain(model: NoiseModel, template: Template, errors: Floats) -> Estimate:
    """σ²_MF over the mean squared error, which is counted as no less than float64 can resolve."""
    sigma = model.matched_filter(template).sigma
    squares = np.maximum(np.abs(errors), np.spacing(sigma)) ** 2
    return Estimate(value=sigma**2).over(Estimate.from_samples(squares))
