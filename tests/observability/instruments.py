"""Instruments with known answers, and the textbook formulas to compare with."""

import numpy as np
from scipy import sparse

from pyverify.observability import Provenance

NO_SIGNAL, MEASURED, CONFOUNDED, UNVERIFIED = Provenance


def fried(side):
    """The x and y slopes of each cell of a square of actuators, from the cell's four corners."""
    difference = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(side - 1, side))
    mean = abs(difference) / 2
    return sparse.vstack([sparse.kron(mean, difference), sparse.kron(difference, mean)]).tocsr()


def pokes(side, width=0.7):
    """The slopes of Gaussian pokes, at the centre of each cell of a square of actuators."""
    offset = np.arange(side - 1)[:, None] + 0.5 - np.arange(side)
    bump = np.exp(-(offset**2) / (2 * width**2))
    slope = -offset / width**2 * bump
    return np.vstack([np.kron(bump, slope), np.kron(slope, bump)])


def waffle(side):
    return (-1.0) ** np.add.outer(np.arange(side), np.arange(side)).ravel()


def banded(rng, sensors, count, width):
    operator = np.zeros((sensors, count))
    for j in range(count):
        first = j * (sensors - width) // (count - 1)
        operator[first : first + width, j] = rng.standard_normal(width)
    return operator


def family(name, rng):
    """An operator that selects the kernel of this name."""
    if name == "banded":
        return banded(rng, 400, 150, 40)
    if name == "sparse":
        return rng.standard_normal((400, 150)) * (rng.random((400, 150)) < 0.02)
    return rng.standard_normal((1300, 60))


def information(operator, noise):
    """F of a linear instrument."""
    return operator.T @ operator / noise**2


def responses(operator, noise, step, intensities=None):
    squares = (operator * step) ** 2
    if intensities is not None:
        squares = 4 * squares * np.maximum(intensities - 3 * noise, 0)[:, None] + squares**2
    return np.sqrt(noise**-2.0 @ squares)


def textbook_types(matrix):
    """The types for an information matrix, at a threshold of 1."""
    power = np.diag(matrix)
    resolution = np.diag(matrix @ np.linalg.inv(matrix + np.eye(len(matrix))))
    types = np.where(resolution < 0.75 * power / (1 + power), CONFOUNDED, MEASURED)
    return np.where(power < 1, NO_SIGNAL, types)


def types_of(observer):
    """The types in a frame of zeros."""
    return observer.classify(np.zeros(observer.shape[0]))
