"""Laws of one random number: a map's latent, or an event's amplitude."""

import math
from abc import abstractmethod
from functools import cache
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator
from scipy import special

from pyverify.core.record import Parameters
from pyverify.core.types import Floats


class Law(Parameters):
    """A distribution that can be drawn from."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """Independent values."""

    @abstractmethod
    def moment(self, order: int) -> float:
        """E[x^order], or infinity where it does not exist."""


class LatentLaw(Law):
    """A law with a quadrature rule, so that it can be a map's latent."""

    nodes: ClassVar[int]
    """How many nodes average a smooth spectrum well."""

    @abstractmethod
    def quadrature(self, nodes: int) -> tuple[Floats, Floats]:
        """About `nodes` values, and their probabilities."""

    def moment(self, order: int) -> float:
        """E[x^order], by quadrature."""
        values, weights = self.quadrature(self.nodes)
        return float(weights @ values**order)


class Normal(LatentLaw):
    """max(minimum, N(mean, sd²)), kept within `within` standard deviations."""

    kind: Literal["normal"] = "normal"
    mean: float
    sd: PositiveFloat
    minimum: float | None = None
    within: PositiveFloat = 5.0
    nodes: ClassVar[int] = 48

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """Independent values."""
        tail = special.ndtr(-self.within)
        return self._scaled(special.ndtri(tail + (1 - 2 * tail) * rng.random(size)))

    def quadrature(self, nodes: int) -> tuple[Floats, Floats]:
        """The midpoint rule."""
        z = self.within * (2 * _midpoints(nodes) - 1)
        return self._scaled(z), special.softmax(-(z**2) / 2)

    def _scaled(self, z: Floats) -> Floats:
        values = self.mean + self.sd * z
        return values if self.minimum is None else np.maximum(values, self.minimum)


class Uniform(LatentLaw):
    """Uniform on [low, high)."""

    kind: Literal["uniform"] = "uniform"
    low: float
    high: float
    nodes: ClassVar[int] = 512

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """Independent values."""
        return self.low + (self.high - self.low) * rng.random(size)

    def quadrature(self, nodes: int) -> tuple[Floats, Floats]:
        """The midpoint rule."""
        return self.low + (self.high - self.low) * _midpoints(nodes), np.full(nodes, 1 / nodes)


class Discrete(LatentLaw):
    """One of `values`, with chances in proportion to `weights` (equal by default)."""

    kind: Literal["discrete"] = "discrete"
    values: tuple[float, ...] = Field(min_length=1)
    weights: tuple[PositiveFloat, ...] | None = None
    nodes: ClassVar[int] = 1

    @model_validator(mode="after")
    def _one_weight_a_value(self) -> Self:
        if self.weights is not None and len(self.weights) != len(self.values):
            raise ValueError("values and weights differ in length")
        return self

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """Independent values."""
        values, weights = self.quadrature(self.nodes)
        return rng.choice(values, size, p=weights)

    def quadrature(self, nodes: int) -> tuple[Floats, Floats]:
        """The law itself."""
        weights = np.array(self.weights or [1.0] * len(self.values))
        return np.array(self.values), weights / weights.sum()


class Student(Law):
    """scale·t with `dof` degrees of freedom, or its absolute value if `positive`."""

    kind: Literal["student"] = "student"
    scale: PositiveFloat
    dof: float = Field(gt=2)
    positive: bool = False

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """Independent values."""
        values = self.scale * rng.standard_t(self.dof, size)
        return np.abs(values) if self.positive else values

    def moment(self, order: int) -> float:
        """E|t|^p = ν^(p/2) B((p + 1)/2, (ν − p)/2)/B(1/2, ν/2)."""
        if order >= self.dof:
            return math.inf
        if order % 2 and not self.positive:
            return 0.0
        ratio = special.beta((order + 1) / 2, (self.dof - order) / 2)
        ratio /= special.beta(0.5, self.dof / 2)
        return float((self.scale * math.sqrt(self.dof)) ** order * ratio)


class Pareto(Law):
    """P(x > t) = (minimum/t)^index."""

    kind: Literal["pareto"] = "pareto"
    minimum: PositiveFloat
    index: float = Field(gt=2)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """Independent values."""
        return self.minimum * (1 + rng.pareto(self.index, size))

    def moment(self, order: int) -> float:
        """index·minimum^order/(index − order)."""
        if order >= self.index:
            return math.inf
        return self.index * self.minimum**order / (self.index - order)


class SquaredStudentSum(LatentLaw):
    """The sum of Poisson(`terms`) values (scale·t)², t having `dof` degrees of freedom."""

    kind: Literal["squared-student-sum"] = "squared-student-sum"
    terms: NonNegativeFloat = Field(le=100)
    scale: PositiveFloat
    dof: float = Field(gt=2, le=1000)
    nodes: ClassVar[int] = 512

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """Independent values."""
        owners = np.repeat(np.arange(size), rng.poisson(self.terms, size))
        squares = (self.scale * rng.standard_t(self.dof, owners.size)) ** 2
        return np.bincount(owners, squares, size).astype(float)

    def quadrature(self, nodes: int) -> tuple[Floats, Floats]:
        """Zero and a geometric ladder. The rule has the exact mean, which samples reach slowly."""
        values, weights = _squared_student_sum(self.terms, self.dof, min(nodes, 2048))
        return self.scale**2 * values, weights

    def moment(self, order: int) -> float:
        """E[x^order], by quadrature where it exists."""
        return math.inf if 2 * order >= self.dof else super().moment(order)


@cache
def _squared_student_sum(terms: float, dof: float, nodes: int) -> tuple[Floats, Floats]:
    """Add one term at a time, sharing each sum between two nodes so as to keep the mean."""
    top = special.fdtri(1, dof, 1 - 1e-9) * (1 + terms)
    values = np.r_[0, np.geomspace(1e-6, top, nodes - 1)]
    # One t², as the probability and the mean of each cell between nodes.
    above = np.r_[special.fdtrc(1, dof, values), 0]
    mean_above = np.r_[special.betainc(dof / 2 - 1, 1.5, dof / (dof + values)), 0] * dof / (dof - 2)
    chance = -np.diff(above)
    sums = values[:, None] + -np.diff(mean_above) / np.maximum(chance, 1e-300)
    position = np.interp(sums, values, np.arange(nodes))
    left = np.minimum(position.astype(int), nodes - 2)
    step = np.zeros((nodes, nodes))
    rows = np.arange(nodes)[:, None]
    np.add.at(step, (rows, left), chance * (left + 1 - position))
    np.add.at(step, (rows, left + 1), chance * (position - left))

    weights, term = np.zeros(nodes), np.eye(1, nodes)[0] * math.exp(-terms)
    for count in range(1, int(terms + 10 * math.sqrt(terms)) + 20):
        weights += term
        term = term @ step * terms / count
    # The last node stands for the whole tail, so it sits where the mean comes out exact.
    if weights[-1] > 1e-12:
        values[-1] += (terms * dof / (dof - 2) - weights @ values) / weights[-1]
    return values, weights


def _midpoints(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count


Latent = Annotated[Normal | Uniform | Discrete | SquaredStudentSum, Field(discriminator="kind")]
Amplitude = Annotated[Normal | Uniform | Discrete | Student | Pareto, Field(discriminator="kind")]
