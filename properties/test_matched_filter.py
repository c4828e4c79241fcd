"""Laws of the matched filter, against generalised least squares over pixels."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from properties.matrices import rounding, written_out
from properties.models import beams, gaussian_models, shapes, templates
from properties.operators import generators
from properties.theorems import mirrors
from pyverify.core.beams import NO_BEAM
from pyverify.core.covariance import MatchedFilter
from pyverify.core.grid import Grid, power
from pyverify.core.templates import COMPACT, GaussianTemplate
from pyverify.noise.modelled import complete_data_bound


@given(shapes(2, 17) | st.tuples(st.integers(2, 3), st.integers(2, 600)), generators)
@example((3, 98), np.random.default_rng(0))  # 49 × (1/98) is not 0.5 in floating point.
def test_sums_over_modes_are_sums_over_pixels(shape, rng):
    grid, maps = Grid(shape), rng.standard_normal((2, *shape))
    first, second = modes = grid.forward(maps)
    product, squares = grid.total((first * second.conj()).real), grid.total(power(modes))
    assert product == pytest.approx(np.vdot(*maps), abs=1e-9)
    assert squares == pytest.approx(np.square(maps).sum(axis=(1, 2)))
    assert product**2 <= squares.prod()
    np.testing.assert_allclose(grid.inverse(modes), maps, atol=1e-12)


@given(shapes(2, 17), beams(3), st.floats(1, 4))
def test_a_source_of_unit_amplitude_has_its_stated_size(shape, beam, width):
    """Every σ is in these units: a point has a flux of 1, and a profile a peak of 1."""
    grid = Grid(shape)
    assert COMPACT.on(grid, beam).image.sum() == pytest.approx(1)
    profile = GaussianTemplate("gaussian", width).on(grid, NO_BEAM)
    assert (profile.peak, profile.image[grid.centre]) == pytest.approx((1, 1))


@mirrors("cramer_rao", "ceiling_eq_one_iff")
@given(gaussian_models, templates)
def test_the_filter_is_unbiased_and_attains_the_gaussian_information(model, template):
    matched = model.matched_filter(template)
    noise, basis = written_out(model)
    source, weights = (x.ravel() @ basis for x in (matched.source.image, matched.weights))
    information = np.square(noise.whiteners[0] @ source).sum()

    close = {"rel": rounding(noise)}
    assert matched(matched.source.image) == pytest.approx(1, **close)
    assert weights @ weights == pytest.approx(np.square(matched.weights).sum())
    assert weights @ noise.covariance @ weights == pytest.approx(matched.sigma**2, **close)
    assert matched.sigma**2 * information == pytest.approx(1, **close)
    assert complete_data_bound(model, matched).details.complete_data == pytest.approx(1)
    assert matched.band.sum() == pytest.approx(1)


@given(gaussian_models, templates, st.floats(-8, 8), generators)
def test_the_filter_follows_units_and_shifts(model, template, decades, rng):
    matched, grid = model.matched_filter(template), model.grid
    units, shift = 10**decades, rng.integers(-5, 6, 2)
    ramp = np.exp(-2j * math.pi * (grid.ky * shift[0] + grid.kx * shift[1]))
    source = replace(matched.source, modes=units * ramp * matched.source.modes)
    moved = MatchedFilter(source, units**2 * matched.spectrum, matched.kept)
    maps = rng.standard_normal((3, *grid.shape))
    assert moved.sigma == pytest.approx(matched.sigma)
    assert moved(units * np.roll(maps, shift, axis=(1, 2))) == pytest.approx(
        matched(maps), abs=1e-8
    )
