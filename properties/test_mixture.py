"""Laws of stationary Gaussian mixtures, against the same noise written out over pixels."""

import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from properties.matrices import rounding, written_out
from properties.models import (
    beams,
    discrete_laws,
    levels,
    mixture_models,
    seeds,
    shapes,
    spectra,
    templates,
)
from properties.operators import generators
from properties.quadrature import amplitude_ceiling
from properties.theorems import mirrors
from properties.tolerances import SmallEffort, allowance
from pyverify.core.beams import NO_BEAM
from pyverify.core.grid import power
from pyverify.core.templates import COMPACT, GaussianTemplate
from pyverify.noise.bounds.channels import channels
from pyverify.noise.bounds.latents import LatentTable, mean_and_variance
from pyverify.noise.bounds.mixture import exact_mixture, spectral_nodes
from pyverify.noise.dense import dense_score
from pyverify.noise.laws import Discrete, Normal
from pyverify.noise.model import NoiseModel
from pyverify.noise.modelled import complete_data_bound, well_inferable_bound
from pyverify.noise.spectra import Scan, White

# Mirrored modes agree in most maps and on average, and differ only under the two rare angles.
RARE_ANGLES = NoiseModel(
    shape=(5, 5),
    beam=NO_BEAM,
    floor=0.5,
    spectrum={
        "scan": Scan(
            angle=Discrete(values=(0.7, 0, -0.7), weights=(1, 200, 1)), amplitude=30, knee=0.1
        )
    },
)


@mirrors("well_inferable_bound", "rung_at_score")
@given(mixture_models, generators)
@example(RARE_ANGLES, np.random.default_rng(0))
def test_the_periodogram_gives_the_score_of_the_whole_map(model, rng):
    table, grid = LatentTable(model), model.grid
    noise, basis = written_out(model)
    (values,) = noise.draw(rng, 1)
    modes = grid.forward((basis @ values).reshape(grid.shape))

    nodes = spectral_nodes(table, [1] * len(model.laws))
    periodogram = table.gather(grid.multiplicity * power(modes) / model.mean_spectrum)
    (relative,), _ = mean_and_variance(nodes.posterior(periodogram[None]), nodes.precisions)
    score = modes * (1 + table.spread(relative - 1)) / model.mean_spectrum

    (expected,) = dense_score(noise, values[None])
    error = grid.inverse(score).ravel() @ basis - expected
    # The nodes hold their precisions in float32.
    assert np.linalg.norm(error) <= (1e-4 + rounding(noise)) * np.linalg.norm(expected)


@mirrors("well_inferable_bound", "one_le_mean_mul_mean_inv", "envelope_le_variance")
@given(mixture_models, templates)
@example(RARE_ANGLES, COMPACT)
def test_the_bounds_and_channels_are_those_of_the_covariances(model, template):
    table, matched = LatentTable(model), model.matched_filter(template)
    noise, basis = written_out(model)
    source, weights = (x.ravel() @ basis for x in (matched.source.image, matched.weights))
    known = np.square(noise.whiteners @ source).sum(axis=1) * matched.sigma**2
    spreads = np.linalg.solve(noise.whiteners.transpose(0, 2, 1), weights) / matched.sigma
    variances = np.square(spreads).sum(axis=1)

    bound, (parts,) = (
        well_inferable_bound(table, matched).details.well_inferable,
        channels(table, [matched]),
    )
    slack = 1e-6 + rounding(noise)
    assert noise.weights @ variances == pytest.approx(1, rel=slack)
    assert bound == pytest.approx(noise.weights @ known, rel=slack)
    assert parts.oracle == pytest.approx(1 / (noise.weights @ (1 / known)), rel=slack)
    assert parts.weight_map == pytest.approx(noise.weights @ (1 / variances), rel=slack)
    gains = np.array([bound, *(gain for _, gain in parts.envelope), 1])
    assert (gains[1:] <= gains[:-1] * (1 + slack)).all()
    assert 1 - slack <= parts.oracle <= bound * (1 + slack)
    assert min(parts.coherent, parts.incoherent) >= -slack


@mirrors("information_ordering", "complete_data_bound", "one_le_ceiling")
@given(mixture_models, templates, seeds)
def test_the_ceiling_lies_between_one_and_each_upper_bound(model, template, seed):
    table, matched = LatentTable(model), model.matched_filter(template)
    result = exact_mixture(table, [matched], effort=SmallEffort(0.02), seed=seed)
    (eta,), known = result.eta, well_inferable_bound(table, matched).details.well_inferable
    complete = complete_data_bound(model, matched).details.complete_data
    assert result.converged
    assert 1 - allowance(eta) - 1e-6 <= eta.value <= known * (1 + 1e-6)
    assert (complete is None) == (not model.background.any())
    assert complete is None or known <= complete * (1 + 1e-6)


@mirrors("handing_over_only_raises_bound")
@given(mixture_models, spectra, templates)
def test_each_part_that_is_handed_over_raises_the_bound(model, fixed, template):
    """First the latent, then the parts that vary, then a fixed part. Only the floor is left."""
    model = model.replace(floor=0.5)
    whole = model.replace(spectrum={**model.spectrum, "fixed": fixed})
    matched, floor = whole.matched_filter(template), model.replace(spectrum={})
    told = [
        well_inferable_bound(LatentTable(whole), matched),
        *(complete_data_bound(left, matched) for left in (whole, model, floor)),
    ]
    bounds = np.array([evidence.upper.value for evidence in told])
    assert (bounds[:-1] <= bounds[1:] * (1 + 1e-6)).all()
    assert bounds[-1] == pytest.approx((matched.sigma / floor.matched_filter(template).sigma) ** 2)


amplitude_laws = discrete_laws(levels) | st.builds(
    Normal, mean=st.just(1), sd=st.floats(0.02, 0.15)
)
tolerances = st.sampled_from([0.02, 0.02, 0.02, 0.005])


@mirrors("well_inferable_bound", "latent_is_not_always_inferred")
@given(amplitude_laws, shapes(), beams(1.5), templates, tolerances, seeds)
# A latent that is often mistaken, and one so seldom mistaken that a short run may never see it.
@example(Discrete(values=(1, 2)), (2, 3), NO_BEAM, COMPACT, 0.0005, 0)
@example(
    Discrete(values=(0.6, 2, 2), weights=(1, 30, 1)), (4, 5), NO_BEAM, COMPACT, 0.02, 2**32 - 1
)
def test_an_amplitude_mixture_has_the_ceiling_of_its_quadrature(
    law, shape, beam, template, tolerance, seed
):
    model = NoiseModel(shape=shape, beam=beam, spectrum={"white": White(rms=law)})
    table, matched = LatentTable(model), model.matched_filter(template)
    (eta,) = exact_mixture(table, [matched], effort=SmallEffort(tolerance), seed=seed).eta
    exact = amplitude_ceiling(*law.quadrature(law.nodes), model.grid.size)
    assert eta.value == pytest.approx(exact, abs=allowance(eta) + 1e-6)


odd_sides = st.sampled_from([5, 3, 7])


@given(
    st.tuples(odd_sides, odd_sides),
    discrete_laws(st.floats(0, math.pi)),
    beams(3),
    st.floats(1, 4),
    st.floats(-6, 6),
)
def test_a_quarter_turn_and_new_units_move_no_bound(shape, angles, beam, width, decades):
    """Sides are odd, since a Nyquist mode has no direction to turn."""

    def bounds(turns, units):
        law = Discrete(values=np.add(angles.values, turns * math.pi / 2), weights=angles.weights)
        model = NoiseModel(
            shape=shape[::-1] if turns else shape,
            beam=beam.model_copy(update={"angle": beam.angle + 90 * turns}),
            spectrum={"scan": Scan(angle=law, amplitude=30 * units, knee=0.1)},
            floor=0.5 * units,
        )
        matched = model.matched_filter(GaussianTemplate("gaussian", width))
        known = well_inferable_bound(LatentTable(model), matched).details.well_inferable
        return (
            matched.sigma / units,
            known,
            complete_data_bound(model, matched).details.complete_data,
        )

    assert bounds(1, 10**decades) == pytest.approx(bounds(0, 1))
