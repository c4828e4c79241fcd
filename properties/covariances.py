"""Strategies for covariances, mixtures of them, and invertible preprocessing."""

import numpy as np
from hypothesis import strategies as st

from properties.operators import generators
from pyverify.noise.dense import DenseMixture

shares = st.sampled_from([1.0, 1.0, 3.0, 30.0])


def _rotation(rng, size):
    return np.linalg.qr(rng.standard_normal((size, size))).Q


@st.composite
def preprocessings(draw, size):
    """An invertible matrix. It turns a covariance's condition number from 1 into as much as 10⁸."""
    rng, condition = draw(generators), draw(st.sampled_from([1, 10, 1e4]))
    units = draw(st.sampled_from([1, 1e-6, 1e5]))
    return units * _rotation(rng, size) * np.geomspace(1, condition, size) @ _rotation(rng, size)


@st.composite
def mixtures(draw, sizes, components=(2, 3, 1)):
    """A mixture as its covariances, whose eigenvalues lie between 1 and 9, and their weights."""
    rng, size, count = draw(generators), draw(sizes), draw(st.sampled_from(components))
    factors = [_rotation(rng, size) * 3 ** rng.random(size) for _ in range(count)]
    weights = np.array([draw(shares) for _ in factors])
    return np.array([factor @ factor.T for factor in factors]), weights / weights.sum()


def preprocessed(mixture, matrix):
    """The noise `matrix @ n`."""
    covariances, weights = mixture
    return DenseMixture(matrix @ covariances @ matrix.T, weights)
