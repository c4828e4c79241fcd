"""Strategies for beams, templates, spectra and whole noise models, on odd and non-square maps."""

import math

from hypothesis import strategies as st

from properties.covariances import shares
from properties.operators import generators
from pyverify.core.beams import NO_BEAM, GaussianBeam, Image
from pyverify.core.templates import COMPACT, BetaTemplate, GaussianTemplate, ImageTemplate
from pyverify.noise.counts import Schechter, TabulatedCounts
from pyverify.noise.events import HotPixels
from pyverify.noise.laws import Discrete
from pyverify.noise.model import NoiseModel
from pyverify.noise.spectra import REFERENCE_PIXELS, Leakage, PowerLaw, Scan, White

DEGREE = 3600.0
"""With pixels of this many arcseconds, number counts are sources a pixel."""


seeds = st.integers(0, 2**32)


def shapes(least=2, most=6):
    return st.tuples(st.integers(least, most), st.integers(least, most))


def beams(widest):
    width = st.floats(0.5, widest)
    return st.one_of(
        st.builds(GaussianBeam, fwhm=width),
        st.builds(GaussianBeam, fwhm=width, minor=width, angle=st.floats(0, 180)),
        st.just(NO_BEAM),
    )


@st.composite
def _pictures(draw):
    """Lopsided, and centred between pixels."""
    return ImageTemplate("picture", Image(draw(generators).random(draw(shapes(1, 3)))))


templates = st.one_of(
    st.just(COMPACT),
    st.builds(BetaTemplate, st.just("beta"), st.floats(1, 4)),
    st.builds(GaussianTemplate, st.just("gaussian"), st.floats(1, 4)),
    _pictures(),
)


@st.composite
def discrete_laws(draw, values):
    chosen = draw(st.lists(values, min_size=2, max_size=3))
    return Discrete(values=chosen, weights=[draw(shares) for _ in chosen])


levels = st.floats(0.5, 2)
_slopes = st.floats(0, 4)
# The round angles make modes coincide.
_angles = st.sampled_from([0, math.pi / 4, -math.pi / 4, math.pi / 2]) | st.floats(0, math.pi)
_amplitudes = levels.map(lambda level: level * REFERENCE_PIXELS**0.5 / 4)


def _components(vary):
    """Each kind of spectrum, with `vary` applied to the strategy of one parameter."""
    knee = st.just(0.1)
    scales = st.floats(0, 3)
    return st.one_of(
        st.builds(PowerLaw, slope=vary(_slopes), amplitude=_amplitudes, knee=knee),
        st.builds(PowerLaw, slope=_slopes, amplitude=vary(_amplitudes), knee=knee),
        st.builds(Scan, angle=vary(_angles), slope=_slopes, amplitude=_amplitudes, knee=knee),
        st.builds(Leakage, variance=vary(levels), scale_x=scales, scale_y=scales),
        st.builds(White, rms=vary(levels)),
    )


spectra = _components(lambda values: values)
varying_spectra = _components(discrete_laws)


def _models(components, widest_beam):
    return st.builds(
        NoiseModel,
        shape=shapes(),
        beam=beams(widest_beam),
        spectrum=components.map(lambda parts: {f"part{i}": part for i, part in enumerate(parts)}),
        floor=st.sampled_from([0.5, 0.0, 0.01, 3.0]),
        row_median=st.sampled_from([False, False, False, True]),
    )


gaussian_models = _models(st.lists(spectra, min_size=1, max_size=2), widest_beam=3)
"""Without a floor, the wider beams cut the band and leave an ill-conditioned covariance."""

mixture_models = _models(
    st.tuples(varying_spectra) | st.tuples(varying_spectra, spectra | varying_spectra),
    widest_beam=1.5,
)


@st.composite
def number_counts(draw, rates, faintest):
    """A power law or a Schechter function over a decade or less, for pixels of a `DEGREE`."""
    rate, low = draw(rates), draw(faintest)
    high, slope = low * draw(st.floats(1.5, 10)), draw(st.floats(-3, -1))
    if draw(st.booleans()):
        return Schechter(alpha=slope, phi=rate, knee=low * 2, faintest=low, brightest=high)
    return TabulatedCounts(flux=(low, high), dn_ds=(rate / low, rate / low * (high / low) ** slope))


def independent_pixels(*, shape=(3, 2), **parts):
    """White noise of unit rms, and those events or sources with no beam."""
    return NoiseModel(shape=shape, beam=NO_BEAM, pixel=DEGREE, floor=1, **parts)


hot_pixels = st.builds(HotPixels, fraction=st.floats(0.01, 1), rms=st.floats(0.1, 2.8))
_counts = number_counts(rates=st.floats(0.05, 2), faintest=st.floats(0.1, 0.8))


@st.composite
def pixel_models(draw):
    """I.i.d. pixels: symmetric with hot pixels, skewed with sources, or both."""
    hot, sources = draw(st.sampled_from([(True, False), (False, True), (True, True)]))
    return independent_pixels(
        shape=draw(shapes()),
        events={"hot": draw(hot_pixels)} if hot else {},
        counts=draw(_counts) if sources else None,
    )
