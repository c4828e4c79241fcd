"""Laws of the exact ceiling of independent, identically distributed pixels."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from properties.models import DEGREE, beams, hot_pixels, independent_pixels, pixel_models, templates
from properties.operators import generators
from properties.quadrature import ACCURACY, mixture_rule
from properties.theorems import mirrors
from pyverify.core.templates import COMPACT
from pyverify.information.bracket import Options, find_cells
from pyverify.noise.bounds.pixels import pixel_law
from pyverify.noise.model import NoiseModel
from pyverify.noise.modelled import ModelNoise, complete_data_bound
from pyverify.noise.spectra import White


@mirrors("ceiling_eq_one_iff", "excess_score_nonneg")
@given(hot_pixels, generators)
def test_one_pixel_gives_the_ceiling_of_any_template(hot, rng):
    """Two hot pixels are a mixture of four Gaussians, and one if every pixel is hot."""
    states = np.array(list(itertools.product([0, 1], repeat=2)))
    chances = np.where(states, hot.fraction, 1 - hot.fraction).prod(axis=1)
    covariances = (1 + states * hot.rms**2)[:, :, None] * np.eye(2)
    rule = mixture_rule((covariances[chances > 0], chances[chances > 0]), np.eye(2))
    eta = pixel_law(independent_pixels(events={"hot": hot})).eta
    assert eta == pytest.approx(rule.ceiling(rng.standard_normal(2)), rel=ACCURACY)


@mirrors("one_le_ceiling", "complete_data_bound")
@given(pixel_models(), templates, templates)
def test_the_reported_ceiling_ignores_the_template_and_keeps_its_bounds(model, first, second):
    one, other = find_cells(ModelNoise(model), [first, second], Options())
    assert one.exact
    assert one.lower == other.lower
    assert 1 - 1e-9 <= one.lower.value <= one.complete_data * (1 + ACCURACY)
    assert one.complete_data == pytest.approx(model.mean_spectrum[0, 0])
    assert one.events.structured_share == pytest.approx(1 - 1 / one.complete_data)


@given(pixel_models().filter(lambda model: model.counts), beams(3), st.floats(-4, 4))
def test_a_beam_that_is_undone_and_new_units_leave_the_ceiling(model, beam, decades):
    """Sources and background that pass through one beam are i.i.d. pixels before it."""
    plain, units = model.replace(events={}), 10**decades
    counts = dict(plain.counts)
    for name in counts.keys() & {"knee", "faintest", "brightest", "flux"}:
        counts[name] = np.multiply(counts[name], units).tolist()
    if "dn_ds" in counts:
        counts["dn_ds"] = np.divide(counts["dn_ds"], units).tolist()
    peak = model.grid.total(beam.transfer(model.grid).real) / model.grid.size
    smoothed = NoiseModel(
        shape=model.shape,
        pixel=DEGREE,
        beam=beam,
        deconvolved=True,
        counts=counts,
        spectrum={"sky": White(rms=units / peak)},
    )
    assert pixel_law(smoothed).eta == pytest.approx(pixel_law(plain).eta, rel=ACCURACY)
    bounds = [
        complete_data_bound(m, m.matched_filter(COMPACT)).details.complete_data
        for m in (smoothed, plain)
    ]
    assert bounds[0] == pytest.approx(bounds[1])
