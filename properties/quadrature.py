"""Noise in one or two dimensions as a quadrature rule, so that an expectation is a finite sum.

The scores always come from the production code. A mixture's density comes from its definition.
"""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st
from scipy import special

from properties.covariances import mixtures, preprocessed, preprocessings
from properties.models import pixel_models
from pyverify.noise.bounds.pixels import pixel_law
from pyverify.noise.dense import dense_score

ACCURACY = 1e-4
"""Of an expectation under these rules, in units of the noise."""

_STEPS = np.linspace(-2.2, 2.2, 57)
_AXIS, _WIDTHS = 4.5 * np.sinh(_STEPS), 4.5 * np.cosh(_STEPS) * (_STEPS[1] - _STEPS[0])


@dataclass(frozen=True, repr=False)
class Rule:
    """Points and scores are (n, d). `covariance` is the one that the production code states."""

    points: np.ndarray
    probabilities: np.ndarray
    scores: np.ndarray
    covariance: np.ndarray

    @property
    def size(self):
        return self.points.shape[1]

    @property
    def fisher(self):
        """J = E[s sᵀ]."""
        return self.inner(self.scores, self.scores)

    def mean(self, values):
        return self.probabilities @ values

    def inner(self, first, second):
        """E[f gᵀ]."""
        return (first.T * self.probabilities) @ second

    def ceiling(self, template):
        """η = τᵀJτ/τᵀN⁻¹τ."""
        linear = template @ np.linalg.solve(self.covariance, template)
        return template @ self.fisher @ template / linear


def mixture_rule(mixture, matrix):
    """The code sees the noise `matrix @ n`, and its answers are carried back to n."""
    covariances, weights = mixture
    size = len(matrix)
    points = np.stack(np.meshgrid(*[_AXIS] * size), axis=-1).reshape(-1, size)
    volumes = np.prod(np.meshgrid(*[_WIDTHS] * size), axis=0).ravel()
    exponents = np.einsum("znd,nd->zn", points @ np.linalg.inv(covariances), points) / 2
    density = weights / np.sqrt(np.linalg.det(2 * np.pi * covariances)) @ np.exp(-exponents)
    inside = density > 1e-12
    noise, back = preprocessed(mixture, matrix), np.linalg.inv(matrix)
    scores = dense_score(noise, points[inside] @ matrix.T) @ matrix
    return Rule(
        points[inside], (density * volumes)[inside], scores, back @ noise.covariance @ back.T
    )


def pixel_rule(model):
    """Every 32nd sample of the law, which still resolves the background eight times over."""
    law, stride = pixel_law(model), 32
    order = np.argsort(law.values)[::stride]
    return Rule(
        law.values[order, None],
        law.probabilities[order] * stride,
        law.score[order, None],
        model.mean_spectrum[:1, :1],
    )


@st.composite
def _mixture_rules(draw):
    mixture = draw(mixtures(st.sampled_from([2, 1])))
    return mixture_rule(mixture, draw(preprocessings(mixture[0].shape[1])))


pixel_rules = pixel_models().map(pixel_rule)
rules = _mixture_rules() | pixel_rules


def amplitude_ceiling(amplitudes, weights, modes):
    """η = E[a²] E[q E[a⁻² | q]²]/M for noise a·n, by quadrature over the log of its power q."""
    logs, step = np.linspace(-16, 8, 480, retstep=True)
    halves = np.exp(logs)[:, None] / amplitudes**2 / 2
    joint = np.log(weights) + modes / 2 * np.log(halves) - halves - special.gammaln(modes / 2)
    precision = special.softmax(joint, axis=1) @ amplitudes**-2
    information = step * np.exp(joint).sum(axis=1) @ (np.exp(logs) * precision**2) / modes
    return weights @ amplitudes**2 * information


def smooth_functions(rng, points, count):
    """Random bumps at the points: their values (n, count), and gradients (n, count, d)."""
    offsets = points[:, None] - rng.normal(0, 1.5, (count, points.shape[1]))
    widths = rng.uniform(0.8, 3, count)
    values = np.exp(-0.5 * np.square(offsets).sum(axis=2) / widths**2)
    return values, -offsets * (values / widths**2)[..., None]
