"""Drawn maps have the moments that their model states, on which every ceiling rests."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from properties.models import (
    gaussian_models,
    hot_pixels,
    independent_pixels,
    mixture_models,
    number_counts,
    seeds,
    shapes,
)
from properties.tolerances import allowance, assert_chi_square
from pyverify.core.estimate import Estimate
from pyverify.core.grid import power
from pyverify.noise.events import Stamps
from pyverify.noise.laws import Uniform
from pyverify.noise.model import draw_latents

MAPS = 64


@given(gaussian_models | mixture_models, seeds)
def test_each_map_is_gaussian_with_the_spectrum_of_its_latent(model, seed):
    """E[s nᵀ] = 1 mode by mode, as a χ² test of each kind of mode."""
    model = model.replace(row_median=False)
    grid = model.grid
    spectra = model.gaussian_spectra(draw_latents(model, range(MAPS), seed))
    squares = power(grid.forward(model.draw(MAPS, seed=seed))) / spectra.reshape(
        -1, *grid.mode_shape
    )
    edge = grid.multiplicity == 1
    real = edge & (np.isclose(abs(grid.ky), 0.5) | (grid.ky == 0))
    for kind in (real & model.kept, edge & ~real & model.kept, ~edge & model.kept):
        if kind.any():
            assert_chi_square(grid.total(squares * kind).sum(), MAPS * grid.total(kind))


stamps = st.builds(
    Stamps,
    count=st.floats(300, 1000),
    poisson=st.booleans(),
    amplitude=st.builds(Uniform, low=st.floats(-2, 0), high=st.floats(1, 3)),
    width=st.floats(0.3, 1),
    decay=st.sampled_from([1.0, 0.0]),
)
event_parts = st.one_of(
    (stamps | hot_pixels).map(lambda part: {"events": {"part": part}}),
    st.fixed_dictionaries({"counts": number_counts(st.floats(0.5, 2), st.floats(0.5, 1))}),
)


@given(shapes(16, 21), event_parts, seeds)
def test_maps_with_events_have_no_mean_and_the_stated_spectrum(shape, parts, seed):
    model = independent_pixels(shape=shape, **parts)
    grid = model.grid
    white = grid.forward(model.draw(MAPS, seed=seed)) / np.sqrt(model.mean_spectrum)
    for samples, expected in ((white[:, 0, 0].real, 0), (grid.total(power(white)) / grid.size, 1)):
        mean = Estimate.from_samples(samples)
        assert mean.value == pytest.approx(expected, abs=allowance(mean, MAPS))
