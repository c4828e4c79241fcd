"""Laws of the fit: it does not depend on the maps' unit, and its histogram obeys Campbell."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyverify
from properties.models import seeds
from properties.theorems import mirrors
from properties.tolerances import allowance
from pyverify.api.noise import resolve_noise
from pyverify.noise.fitting.background import Background
from pyverify.noise.fitting.declared import declared_evidence
from pyverify.noise.fitting.histogram import Histogram, View
from pyverify.noise.fitting.patches import Patches


def histogram(fwhm, seed, unit=1.0):
    counts = {"kind": "table", "flux": [0.3, 3, 12], "dn_ds": [3e5, 7e3, 60]}
    model = pyverify.model(shape=(160, 160), beam={"fwhm": fwhm}, pixel=6, floor=1, counts=counts)
    patches = Patches.of([unit * model.draw(1, seed=seed)[0]], model.beam)
    return Histogram(View.of(Background.of(patches)))


@settings(max_examples=5)
@given(st.floats(2.5, 4), seeds, st.floats(-3, 3))
def test_the_counts_do_not_depend_on_the_unit(fwhm, seed, digits):
    first, second = (histogram(fwhm, seed, unit) for unit in (1, 10**digits))
    one, other = (x.population(x.fit()[0]) for x in (first, second))
    assert other.cumulant(3) == pytest.approx(one.cumulant(3) * 1000**digits, rel=0.02)


@settings(max_examples=5)
@given(st.floats(2.5, 4), seeds, st.floats(1, 3))
def test_the_predicted_histogram_has_campbells_cumulants(fwhm, seed, slope):
    """The m-th cumulant of shot noise is Σ λ S^m · Σ r^m."""
    own = histogram(fwhm, seed)
    parameters = np.r_[-4 - slope * np.log(own.nodes) - own.nodes / 4, 0, 0]
    law, view = own.expected(parameters) / own.observed.sum(), own.view
    sources = own.population(parameters)
    for order, gaussian in ((2, 1), (3, 0)):
        shot = sources.cumulant(order) / view.sigma**order * np.sum(view.response**order)
        expected = gaussian + shot / len(view.response)
        assert law @ own.bins**order == pytest.approx(expected, rel=0.02, abs=0.003)


@mirrors("complete_data_bound")
@settings(max_examples=4)
@given(seeds, st.floats(0.1, 0.5), st.floats(2, 3))
def test_declared_noise_gives_the_complete_data_bound(seed, share, rms):
    """Told where the hot pixels are and what they hold, an estimator has only the rest left."""
    rng, shape = np.random.default_rng(seed), (4, 96, 96)
    hot = rms * rng.standard_normal(shape) * (rng.random(shape) < share)
    noise = resolve_noise(rng.standard_normal(shape) + hot, beam="2px", instrument_noise=1.0)
    ((evidence,),) = declared_evidence(noise.prepared, noise.templates("compact"))
    bound = evidence.upper
    assert bound.value == pytest.approx(1 + share * rms**2, abs=allowance(bound))
