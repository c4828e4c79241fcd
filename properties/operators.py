"""Strategies for operators and for whole instruments.

Hypothesis draws the structure, and a seed fills in the entries. These are multiples of 1/8, so
that a dependence between columns is exact in floating point.
"""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from pyverify import Observer
from pyverify.proofs.instrument import Instrument

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def _entries(rng, *shape):
    return rng.integers(-24, 25, shape) / 8


@st.composite
def dense_operators(draw):
    """Some are tall enough for the dense kernel to keep a head of largest terms."""
    sensors = draw(st.sampled_from([1203, 600]) | st.integers(1, 12))
    return _entries(draw(generators), sensors, draw(st.sampled_from([4, 3, 2, 1])))


@st.composite
def banded_operators(draw):
    """One or two bands down the matrix, from one entry wide to more than a vector's length."""
    rng, count, width = draw(generators), draw(st.integers(2, 19)), draw(st.integers(1, 40))
    stride = draw(st.integers(1, 20))
    pattern = np.arange(width + stride * (count - 1))[:, None] - stride * np.arange(count)
    pattern = np.tile((pattern >= 0) & (pattern < width), (draw(st.integers(1, 2)), 1))
    return pattern * _entries(rng, *pattern.shape)


@st.composite
def rank_deficient_operators(draw):
    """An operator, and a whole-number vector that it sends exactly to zero."""
    operator = draw(dense_operators() | banded_operators())
    count = operator.shape[1]
    mix = np.array(draw(st.lists(st.integers(-2, 2), min_size=count, max_size=count)))
    order = draw(st.permutations(range(count + 1)))
    return np.column_stack([operator, operator @ mix])[:, order], np.append(mix, -1)[order]


operators = st.one_of(
    dense_operators(), banded_operators(), rank_deficient_operators().map(lambda pair: pair[0])
)


@dataclass
class Case:
    """An instrument and one frame from it."""

    operator: np.ndarray
    options: dict
    state: np.ndarray
    frame_noise: np.ndarray

    def frame(self, state=None):
        """The frame of a state, always with the same noise and the same lost sensors."""
        field = self.operator @ (self.state if state is None else state)
        return (field**2 if self.options["kind"] == "intensity" else field) + self.frame_noise

    def observer(self):
        return Observer(self.operator, **self.options)

    def exact(self):
        return Instrument(self.operator, frame=self.frame(), **self.options)


@st.composite
def cases(draw, operators=operators, kinds=("linear", "intensity")):
    """Steps fall on both sides of the threshold, and a frame is well lit or exactly dark."""
    operator, rng = draw(operators), draw(generators)
    sensors, count = operator.shape
    # The faintest intensity, 1/64, is far above this noise.
    noise = 2.0 ** rng.integers(-14, -11, sensors)
    kind, threshold = draw(st.sampled_from(kinds)), draw(st.sampled_from([0.5, 1, 3, 64]))
    scale = threshold * noise.mean() / np.sqrt(sensors)
    options = {"noise": noise, "kind": kind, "threshold": threshold}
    options["step"] = scale * 2 ** rng.uniform(-6, 4, count)
    frame_noise = noise * rng.uniform(-2, 2, sensors)
    frame_noise[rng.random(sensors) < draw(st.sampled_from([0, 0, 0.1, 0.7]))] = np.nan
    state = rng.integers(-3, 4, count) * draw(st.sampled_from([1.0, 1.0, 0.0]))
    return Case(operator, options, state, frame_noise)
