"""Laws of the weak expansion, against whole cumulant tensors and against exact ceilings."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from properties.matrices import circulant
from properties.models import independent_pixels, number_counts, shapes, spectra, templates
from properties.theorems import mirrors
from pyverify.core.beams import GaussianBeam
from pyverify.core.templates import COMPACT
from pyverify.noise.bounds.cumulants import cumulant_norms, summarise_events
from pyverify.noise.bounds.pixels import pixel_law
from pyverify.noise.events import HotPixels, Stamps
from pyverify.noise.laws import Uniform
from pyverify.noise.model import NoiseModel

faint_stamps = st.builds(
    Stamps,
    count=st.floats(0.5, 4),
    amplitude=st.builds(Uniform, low=st.floats(-0.2, 0), high=st.floats(0.05, 0.2)),
    width=st.floats(0.3, 2),
    decay=st.sampled_from([2.0, 0.0, 0.5]),
)


@given(shapes(2, 4), spectra, st.lists(faint_stamps, min_size=1, max_size=2), templates)
def test_the_cumulant_norms_are_those_of_the_whole_tensors(shape, spectrum, stamps, template):
    model = NoiseModel(
        shape=shape,
        beam=GaussianBeam(fwhm=1),
        floor=1,
        spectrum={"sky": spectrum},
        events={f"stamps{index}": part for index, part in enumerate(stamps)},
    )
    matched, grid = model.matched_filter(template), model.grid
    whitener = np.linalg.inv(np.linalg.cholesky(circulant(model.mean_spectrum, shape)))
    direction = whitener @ matched.source.image.ravel() * matched.sigma
    third = fourth = 0
    for part in stamps:
        # One whitened stamp a column.
        e = whitener @ circulant(part.shape(grid), shape)
        third += part.pixel_cumulant(grid, 3) * np.einsum("p,ip,jp->ij", direction @ e, e, e)
        fourth += part.pixel_cumulant(grid, 4) * np.einsum(
            "p,ip,jp,kp->ijk", direction @ e, e, e, e
        )
    expected = np.square(third).sum(), np.square(fourth).sum()
    assert cumulant_norms(model, matched) == pytest.approx(expected, rel=1e-6, abs=1e-30)


weak_parts = st.one_of(
    st.fixed_dictionaries({"counts": number_counts(st.floats(0.5, 5), st.floats(0.02, 0.3))}),
    st.builds(HotPixels, fraction=st.floats(0.01, 0.9), rms=st.floats(0.15, 1)).map(
        lambda hot: {"events": {"hot": hot}}
    ),
)


@mirrors("one_le_ceiling", "ceiling_eq_one_iff")
@given(weak_parts)
def test_the_weak_expansion_meets_the_exact_ceiling_as_events_fade(parts):
    """The next term is smaller by the square of one event's signal-to-noise ratio."""
    model = independent_pixels(**parts)
    summary = summarise_events(model, model.matched_filter(COMPACT))
    assume(summary.weak_excess is not None)
    (events,) = model.structure
    second, fourth = (events.pixel_cumulant(model.grid, order) for order in (2, 4))
    squared_snr = max(fourth / second, summary.significance**2) / model.mean_spectrum[0, 0]
    exact = pixel_law(model).eta - 1
    assert summary.weak_excess == pytest.approx(exact, rel=2 * squared_snr, abs=1e-9)
