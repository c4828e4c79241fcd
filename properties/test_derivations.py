"""sympy derives each closed form from its definition, and the code must agree at any parameters."""

from functools import cache

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from properties.models import DEGREE, beams, hot_pixels, shapes, templates
from properties.operators import generators
from properties.theorems import mirrors
from pyverify.core.grid import Grid
from pyverify.noise.bounds.channels import attainability_envelope, channels
from pyverify.noise.bounds.cumulants import weak_excess
from pyverify.noise.bounds.latents import LatentTable
from pyverify.noise.counts import TabulatedCounts
from pyverify.noise.events import Stamps
from pyverify.noise.laws import Pareto, Uniform
from pyverify.noise.model import NoiseModel
from pyverify.noise.modelled import well_inferable_bound
from pyverify.noise.spectra import PowerLaw

a, low, high, rate = sympy.symbols("a low high rate", positive=True)
x, t = sympy.symbols("x t", real=True)


def uniform_mean(expression):
    antiderivative = sympy.integrate(expression, a)
    return (antiderivative.subs(a, high) - antiderivative.subs(a, low)) / (high - low)


@cache
def amplitude_identity():
    """σ²_MF E[I_a] for S = a²P and uniform a. The template and P cancel."""
    modes = list(zip(*(sympy.symbols(f"{s}:3", positive=True) for s in ("tau", "P")), strict=True))
    known = sum(uniform_mean(tau**2 / (a**2 * shape)) for tau, shape in modes)
    linear = sum(tau**2 / uniform_mean(a**2 * shape) for tau, shape in modes)
    bound = sympy.factor(known) / sympy.factor(linear)
    assert sympy.cancel(bound - uniform_mean(a**2) * uniform_mean(a**-2)) == 0
    return sympy.lambdify((low, high), bound)


@mirrors("well_inferable_bound", "one_le_mean_mul_mean_inv")
@given(st.floats(0.01, 100), st.floats(1.01, 4), st.floats(0, 4), shapes(), beams(3), templates)
def test_the_amplitude_identity(least, ratio, slope, shape, beam, template):
    red = PowerLaw(slope=slope, amplitude=Uniform(low=least, high=least * ratio))
    model = NoiseModel(shape=shape, beam=beam, spectrum={"red": red})
    table, matched = LatentTable(model), model.matched_filter(template)
    (parts,), derived = channels(table, [matched]), amplitude_identity()(least, least * ratio)
    assert (
        well_inferable_bound(table, matched).details.well_inferable,
        parts.weight_map,
    ) == pytest.approx([derived] * 2, 1e-4)
    assert (parts.oracle, parts.incoherent) == pytest.approx((1, 0), abs=1e-6)


@cache
def campbell(order):
    """That cumulant of a Poisson sum, as a function of the rate and the first four moments."""
    moments, n, m = sympy.symbols("m1:5"), sympy.Dummy(integer=True), sympy.Dummy(positive=True)
    of_sum = sympy.exp(-rate) * sympy.Sum((rate * m) ** n / sympy.factorial(n), (n, 0, sympy.oo))
    of_one = 1 + sum(moment * t**k / sympy.factorial(k) for k, moment in enumerate(moments, 1))
    generating = sympy.expand_log(sympy.log(of_sum.doit()), force=True).subs(m, of_one)
    return sympy.lambdify((rate, moments), generating.diff(t, order).subs(t, 0))


@cache
def power_law_integrals():
    """∫ a^(k − 1 − index) da from low to high, for k from 0 to 4."""
    index, exponent = sympy.Symbol("index"), sympy.Symbol("p", nonzero=True)
    integral = (high - low) * uniform_mean(a ** (exponent - 1))
    return sympy.lambdify(
        (low, high, index), [integral.subs(exponent, k - index) for k in range(5)]
    )


@given(st.floats(0.1, 100), st.floats(0.01, 10), st.floats(1.5, 50), st.floats(4.5, 9), shapes())
def test_campbells_cumulants(count, least, ratio, index, shape):
    grid, most = Grid(shape), least * ratio

    def population(top, index):
        total, *rest = power_law_integrals()(least, top, index)
        return total, [value / total for value in rest]

    counts = TabulatedCounts(flux=(least, most), dn_ds=[s ** (-1 - index) for s in (least, most)])
    amplitudes = {
        Uniform(low=least, high=most): population(most, -1)[1],
        Pareto(minimum=least, index=index): population(np.inf, index)[1],
    }
    for order in (2, 3, 4):
        derived = campbell(order)(*population(most, index))
        assert counts.per_pixel(DEGREE).cumulant(order) == pytest.approx(derived, rel=1e-4, abs=0)
        for law, moments in amplitudes.items():
            stated = Stamps(count=count, amplitude=law).pixel_cumulant(grid, order)
            assert stated == pytest.approx(
                campbell(order)(count / grid.size, moments), rel=1e-4, abs=0
            )


@cache
def hot_pixel_cumulants():
    generating = sympy.log(1 - rate + rate * sympy.exp(a**2 * t**2 / 2))
    return sympy.lambdify((rate, a), [generating.diff(t, order).subs(t, 0) for order in (2, 3, 4)])


@given(hot_pixels)
def test_the_cumulants_of_hot_pixels(hot):
    stated = [hot.pixel_cumulant(Grid((3, 2)), order) for order in (2, 3, 4)]
    assert stated == pytest.approx(hot_pixel_cumulants()(hot.fraction, hot.rms))


@cache
def envelope():
    """The least variance of b(z)·Â over three depths with E[b] = 1, by a Lagrange multiplier."""
    scales, levels, chances = (sympy.symbols(f"{name}:3", positive=True) for name in "bcp")
    terms = list(zip(scales, levels, chances, strict=True))
    variance = sum(p * b**2 * (c + a**2) for b, c, p in terms) - a**2
    lagrangian = variance - t * (sum(p * b for b, _, p in terms) - 1)
    best = sympy.solve([lagrangian.diff(unknown) for unknown in (*scales, t)], (*scales, t))
    return sympy.lambdify((levels, chances, a), variance.subs(best))


@mirrors("envelope_le_variance", "envelope_attained")
@given(generators, st.floats(0, 30))
def test_the_envelope(rng, amplitude):
    depths = 10 ** rng.uniform(-2, 2, 3), rng.dirichlet(np.ones(3))
    assert attainability_envelope(*depths, amplitude) == pytest.approx(
        envelope()(*depths, amplitude)
    )


@cache
def weak_expansion():
    """∫p′²/p − 1 at unit variance, to second order in Edgeworth's series for p."""
    third, fourth = sympy.symbols("kappa3 kappa4")
    normal = sympy.exp(-(x**2) / 2) / sympy.sqrt(2 * sympy.pi)

    def perturb(density):
        return -third * density.diff(x, 3) / 6 + fourth * density.diff(x, 4) / 24

    density = normal + t * perturb(normal) + t**2 * perturb(perturb(normal)) / 2
    ratio = sympy.expand(density / normal)
    integrand = (ratio.diff(x) - x * ratio) ** 2 / ratio
    series = sum(integrand.diff(t, k).subs(t, 0) / sympy.factorial(k) for k in range(3))
    terms = sympy.Poly(series, x).terms()
    information = sum(factor * sympy.factorial2(n - 1) for (n,), factor in terms if n % 2 == 0)
    return sympy.lambdify((third, fourth), sympy.expand(information - 1))


@given(st.floats(-0.3, 0.3), st.floats(-0.3, 0.3))
def test_the_weak_expansion(third, fourth):
    assert weak_excess(third**2, fourth**2) == pytest.approx(weak_expansion()(third, fourth))
