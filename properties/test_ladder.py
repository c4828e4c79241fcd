"""Laws of the ladder: its moments, its heads, and the rungs of arbitrary test functions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

from properties.matrices import circulant
from properties.models import gaussian_models, pixel_models, seeds, shapes, templates
from properties.operators import generators
from properties.quadrature import ACCURACY, pixel_rules, smooth_functions
from properties.theorems import mirrors
from properties.tolerances import allowance
from pyverify.core.templates import COMPACT
from pyverify.noise.bounds.pixels import pixel_law
from pyverify.noise.samples import Batch, ModelSample
from pyverify.score.evaluation import against_exact_filter, against_fitted_filter
from pyverify.score.moments import RINGS, MomentMeter, Moments, fit_head, ring_index
from pyverify.score.rung import differentiate

MAPS = 48


def measure(matched, field, modes, rng, step=0.01):
    """The moments of the map and of `field`, with probes whose modes have a modulus of 1."""
    grid = matched.source.grid
    probes = np.exp(1j * np.angle(grid.forward(rng.standard_normal((len(modes), *grid.shape)))))
    jet = np.array([modes, probes])[:, :, None]
    fields = differentiate(lambda x: np.stack([x, field(x)], 1), jet, step).astype(np.complex64)
    meter = MomentMeter(grid, np.sqrt(matched.band / grid.multiplicity)[None, None])
    return meter(Batch(jet[0]), fields).mixed(np.ones(1))


@mirrors("rung_le_information", "rung_at_score", "ceiling_eq_one_iff")
@given(gaussian_models, templates, generators)
def test_a_linear_rung_falls_short_of_one_by_its_distance_from_the_filter(model, template, rng):
    """Maps whose modes have a modulus of 1 make each second moment exact."""
    matched, grid = model.matched_filter(template), model.grid
    modes = np.exp(1j * np.angle(grid.forward(rng.standard_normal((3, *grid.shape)))))
    gains, scales = 1 + rng.normal(0, 2) * grid.k, rng.uniform(0.5, 1.5, RINGS)
    moments = measure(matched, lambda x: x * gains, modes, rng)
    distance = np.sum(matched.band * (scales[ring_index(grid)] * gains - 1) ** 2)
    assert moments.values(np.outer(scales, [0, 1])) == pytest.approx(1 - distance, abs=1e-3)
    assert moments.values(np.outer(np.ones(RINGS), [1, 0])) == pytest.approx(1, abs=1e-3)


@mirrors("cauchy_schwarz", "rung_le_information")
@given(gaussian_models, templates, generators)
def test_the_moments_test_the_source_at_every_position(model, template, rng):
    matched, grid = model.matched_filter(template), model.grid
    (values,) = maps = rng.standard_normal((1, *grid.shape))
    moments = measure(
        matched, lambda x: grid.forward(grid.inverse(x) ** 2), grid.forward(maps), rng
    )
    # Column p is the whitened unit template at pixel p.
    whitened = matched.source.modes * np.sqrt(matched.precision * grid.size) * matched.sigma
    outputs = np.stack([values.ravel(), values.ravel() ** 2]) @ circulant(whitened, grid.shape)
    (gram,) = moments.gram.sum(axis=1)
    assert gram == pytest.approx(outputs @ outputs.T / grid.size, rel=1e-3, abs=3e-3)
    assert gram[0, 1] ** 2 <= gram[0, 0] * gram[1, 1] * (1 + 1e-4)


@mirrors("rung_le_information", "rung_at_score", "information_ordering")
@given(st.lists(pixel_rules, min_size=1, max_size=2), generators)
def test_a_head_is_the_best_rung_of_its_fields_and_reaches_eta_with_the_score(rules, rng):
    """Each ring has its own noise, and exact moments. The last field is the score."""
    grams, responses, eta = [], [], 0
    for rule, share in zip(rules, rng.dirichlet(np.ones(len(rules))), strict=True):
        bumps, gradients = smooth_functions(rng, rule.points, 2)
        rms = rule.covariance[0, 0] ** 0.5
        values = np.column_stack([rule.points / rms, bumps, rule.scores])
        curvature = CubicSpline(rule.points[:, 0], rule.scores[:, 0])(rule.points[:, 0], 1)
        slopes = np.column_stack([np.ones(len(values)) / rms, gradients[..., 0], curvature])
        grams.append(share * rule.inner(values, values))
        responses.append(share * rms * rule.mean(slopes))
        eta += share * rule.ceiling(np.ones(1))
    moments = Moments(np.array([grams] * 64), np.array([responses] * 64))

    heads = [fit_head(moments, 1, fields, ridge=0) for fields in ([], [1, 2], [1, 2, 3])]
    linear, bumpy, whole = (moments.values(head.coefficients)[0] for head in heads)
    assert linear == pytest.approx(1, abs=ACCURACY)
    assert linear - ACCURACY <= bumpy <= eta + ACCURACY
    assert whole == pytest.approx(eta, rel=ACCURACY)
    assert heads[1].merit == pytest.approx(64 * (bumpy - linear), abs=ACCURACY)
    nudged = heads[1].coefficients + rng.normal(0, 0.03, (len(rules), 4)) * [1, 1, 1, 0]
    assert moments.values(nudged)[0] <= bumpy + ACCURACY


@mirrors("rung_le_information", "rung_at_score")
@given(pixel_models(), shapes(13, 18), st.sampled_from([0.0, 0.2, 1.0]), seeds)
def test_a_measured_rung_falls_short_of_eta_by_its_distance_from_the_score(
    model, shape, size, seed
):
    model, rng = model.replace(shape=shape), np.random.default_rng(seed)
    grid, law, sample = model.grid, pixel_law(model), ModelSample.of(model, seed)
    order, rms = np.argsort(law.values)[::32], model.mean_spectrum[0, 0] ** 0.5
    points, score = law.values[order] / rms, law.score[order] * rms
    error = size * smooth_functions(rng, points[:, None], 3)[0] @ rng.standard_normal(3)

    def field(modes):
        return grid.forward(np.interp(grid.inverse(modes), points, score + error))

    moments = measure(
        model.matched_filter(COMPACT), field, sample.batch(np.arange(MAPS)).modes[:, 0], rng
    )
    rung = against_exact_filter(moments, np.outer(np.ones(RINGS), [0, 1])).estimate
    expected = law.eta - 32 * law.probabilities[order] @ error**2
    assert rung.value == pytest.approx(expected, abs=allowance(rung, MAPS - 1) + 1e-3)


@mirrors("ceiling_eq_one_iff")
@given(gaussian_models, templates, generators)
def test_a_wrong_spectrum_cannot_pass_for_a_rung(model, template, rng):
    """Against the filter that is fitted on the same maps, a linear function scores exactly 1."""
    matched, grid = model.matched_filter(template), model.grid
    misfit = rng.uniform(0.3, 3, RINGS)[ring_index(grid)]
    modes = misfit * grid.forward(rng.standard_normal((12, *grid.shape)))
    # Any step is exact for a linear field, and a long one keeps float32 rounding out of it.
    moments = measure(matched, lambda x: x * misfit, modes, rng, step=1)
    rung = against_fitted_filter([moments], [rng.standard_normal((RINGS, 2))], [moments])
    assert rung.estimate.value < 1.001
    if not rung.heavy_tailed:
        assert (rung.estimate.value, rung.estimate.error) == pytest.approx((1, 0), abs=1e-3)
