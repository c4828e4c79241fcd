"""Laws of several bands, against the same noise written out over the pixels of all of them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from properties.covariances import preprocessings
from properties.matrices import circulant
from properties.models import (
    DEGREE,
    beams,
    hot_pixels,
    number_counts,
    seeds,
    shapes,
    spectra,
    templates,
    varying_spectra,
)
from properties.operators import generators
from properties.theorems import mirrors
from properties.tolerances import SmallEffort, allowance, assert_chi_square
from pyverify.core.estimate import Estimate
from pyverify.core.grid import power
from pyverify.core.multifilter import BandGain, MultiFilter, mix
from pyverify.noise.bands.model import BandModel, gram
from pyverify.noise.bands.noise import BandNoise
from pyverify.noise.bands.parts import BandComponent, BandCounts, BandEvents
from pyverify.noise.dense import DenseMixture, exact_dense
from pyverify.noise.evidence import tightest_lower, tightest_upper
from pyverify.noise.model import latent_quadrature
from pyverify.noise.spectra import White

ROUGH = SmallEffort(0.02)


@st.composite
def band_models(draw, *, varying=None, null=None, events=False, alike=False):
    """With `alike`, the bands share one beam and each field, so that they can be mixed."""
    count, rng = draw(st.integers(2, 3)), draw(generators)

    def colours():
        return tuple(rng.choice([-1, 1], count) * rng.uniform(0.3, 2, count))

    def component(parts):
        correlation = 1.0 if alike else draw(st.sampled_from([1.0, 0.8, 0.0]))
        return BandComponent(part=draw(parts), sed=colours(), correlation=correlation)

    parts = {"fixed": component(spectra)}
    if draw(st.booleans()) if varying is None else varying:
        parts["varying"] = component(varying_spectra)
    sed, extras = np.array(colours()), {}
    if draw(st.booleans()) if null is None else null:
        extras["null"] = tuple(sed * np.linspace(-1, 2, count))
    if events:
        counts = draw(number_counts(st.floats(0.5, 2), st.floats(0.5, 1)))
        scatter = 0.0 if alike else draw(st.sampled_from([0.5, 0.0]))
        extras["events"] = {"hot": BandEvents(part=draw(hot_pixels), sed=colours())}
        extras["counts"] = {"sources": BandCounts(part=counts, sed=colours(), scatter=scatter)}
    return BandModel(
        bands=["100GHz", "150GHz", "220GHz"][:count],
        shape=draw(shapes(2, 4)),
        pixel=DEGREE,
        beam=draw(beams(1.5)) if alike else [draw(beams(1.5)) for _ in range(count)],
        floor=tuple(rng.uniform(0.3, 2, count)),
        sed=tuple(sed),
        spectrum=parts,
        **extras,
    )


def written_out(covariance, shape):
    return np.block([[circulant(entry, shape) for entry in row] for row in covariance])


def as_dense_mixture(model):
    alone, response = model.components["varying"]
    latents, weights = latent_quadrature(list(alone.laws.values()))
    levels = alone.gaussian_spectra(latents).reshape(-1, *model.grid.mode_shape)
    covariances = [model.background + gram(response) * level for level in levels]
    return DenseMixture([written_out(each, model.shape) for each in covariances], weights)


def images(model, template):
    """The source and the nulled one as columns, at the pixel where they are injected."""
    modes = np.array([x for x in model.sources(template, model.grid) if x is not None])
    return np.roll(model.grid.inverse(modes), model.grid.centre, (-2, -1)).reshape(len(modes), -1).T


def information(model, template, seed=0):
    """The least and the most Fisher information that the model is known to have."""
    (evidence,) = BandNoise(model).known([template], ROUGH, seed)
    linear = Estimate(value=model.matched_filter(template).sigma ** 2)
    return tightest_lower(evidence).over(linear), tightest_upper(evidence).over(linear)


def excess(first, second):
    """How far the first is above the second, less what chance and rounding allow."""
    chance = allowance(Estimate(value=0, error=np.hypot(first.error, second.error)))
    return first.value - second.value * (1 + 1e-4) - chance


def mixed(model, matrix):
    """The model of the maps `matrix @ bands`. Each band's floor becomes a component."""
    floors = {
        f"floor{band}": BandComponent(part=White(rms=rms, through_beam=False), sed=tuple(own))
        for band, (rms, own) in enumerate(zip(model.floor, np.eye(len(matrix)), strict=True))
    }

    def turned(parts):
        return {k: x.model_copy(update={"sed": tuple(matrix @ x.sed)}) for k, x in parts.items()}

    return model.replace(
        floor=0,
        sed=tuple(matrix @ model.sed),
        null=model.null and tuple(matrix @ model.null),
        spectrum=turned(model.spectrum | floors),
        events=turned(model.events),
        counts=turned(model.counts),
    )


def without_last_band(model):
    def cut(parts):
        return {k: x.model_copy(update={"sed": x.sed[:-1]}) for k, x in parts.items()}

    by_band = {key: getattr(model, key)[:-1] for key in ("bands", "unit", "beam", "floor", "sed")}
    return model.replace(**by_band, spectrum=cut(model.spectrum))


@mirrors("cramer_rao", "ceiling_eq_one_iff")
@given(band_models(events=True), templates)
def test_the_filter_is_generalised_least_squares_over_all_the_pixels(model, template):
    matched, columns = model.matched_filter(template), images(model, template)
    solved = np.linalg.solve(written_out(model.covariance, model.shape), columns)
    covariance = np.linalg.inv(columns.T @ solved)
    assert matched.sigma**2 == pytest.approx(covariance[0, 0])
    assert matched.weights.ravel() == pytest.approx(solved @ covariance[0], abs=1e-7)


@given(band_models(events=True, varying=False), seeds)
def test_gaussian_maps_have_the_covariance_between_their_bands(model, seed):
    model, count = model.surrogate(), 64
    modes = model.grid.forward(model.draw(count, seed=seed))
    white = mix(MultiFilter(model.grid, modes[0], model.covariance).whitener, modes)
    for direction in (white[:, 0], white[:, -1], (white[:, 0] - white[:, 1]) / 2**0.5):
        assert_chi_square(model.grid.total(power(direction)).sum(), count * model.grid.size)


@mirrors("well_inferable_bound", "information_ordering", "one_le_ceiling")
@given(band_models(varying=True, null=False), templates, seeds)
def test_a_mixture_has_the_ceiling_of_its_dense_matrices(model, template, seed):
    (evidence,) = BandNoise(model).known([template], ROUGH, seed)
    dense = exact_dense(as_dense_mixture(model), images(model, template)[:, 0], effort=ROUGH)
    eta, (complete, inferable, exact) = dense.lower, evidence
    assert exact.exact
    assert max(excess(exact.lower, eta), excess(eta, exact.lower)) <= 0
    assert inferable.upper.value == pytest.approx(dense.details.well_inferable)
    assert exact.details.one_source == pytest.approx(dense.details.one_source)
    assert 1 - 1e-9 <= inferable.upper.value <= complete.upper.value * (1 + 1e-9)


@mirrors("processing_never_adds_information")
@given(band_models(alike=True) | band_models(alike=True, events=True), templates, st.data())
def test_mixing_the_bands_by_an_invertible_matrix_changes_nothing(model, template, data):
    matrix = data.draw(preprocessings(len(model.bands)).filter(lambda x: np.linalg.cond(x) < 100))
    other = mixed(model, matrix)
    maps = model.draw(2)
    after = other.matched_filter(template)(np.einsum("ab,nbyx->nayx", matrix, maps))
    assert after == pytest.approx(model.matched_filter(template)(maps), abs=1e-7)
    for one, two in zip(information(model, template), information(other, template), strict=True):
        assert max(excess(one, two), excess(two, one)) <= 0


@mirrors("adding_band_never_lowers_information")
@given(band_models(null=False), templates, seeds)
def test_adding_a_band_never_loses_information(model, template, seed):
    fewer = without_last_band(model)
    assert excess(information(fewer, template, seed)[0], information(model, template, seed)[0]) <= 0
    matched = model.matched_filter(template)
    assert matched.sigma <= fewer.matched_filter(template).sigma * (1 + 1e-9)
    joined = BandGain.of(matched)
    assert joined.gain == pytest.approx((min(joined.sigma_single) / matched.sigma) ** 2)
    assert joined.gain >= 1 - 1e-9


@mirrors("null_never_raises_information")
@given(band_models(null=True), templates, seeds)
def test_a_null_never_adds_information(model, template, seed):
    free = model.replace(null=None)
    assert excess(information(model, template, seed)[0], information(free, template, seed)[0]) <= 0
    matched = model.matched_filter(template)
    assert matched.weights.ravel() @ images(model, template) == pytest.approx([1, 0], abs=1e-8)
    cost = (matched.sigma / free.matched_filter(template).sigma) ** 2
    assert BandGain.of(matched).null_cost == pytest.approx(cost)
