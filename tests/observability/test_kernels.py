"""The vector paths of the kernels, at sizes that leave a remainder after each of their blocks."""

import numpy as np
import pytest

from pyverify import Observer
from tests.observability.instruments import banded, responses

OPERATORS = {
    "one run": ("banded", lambda rng: banded(rng, 900, 203, 27)),
    "three runs": ("banded", lambda rng: banded(rng, 900, 203, 75)),
    "long columns": ("dense", lambda rng: rng.standard_normal((9571, 61))),
}


@pytest.mark.parametrize("brightness", [1, 0])
@pytest.mark.parametrize("lost", [0, 0.05])
@pytest.mark.parametrize("name", OPERATORS)
def test_columns_a_hair_from_the_threshold_fall_on_their_own_side(name, lost, brightness):
    rng = np.random.default_rng(0)
    kernel, draw = OPERATORS[name]
    operator = draw(rng)
    frame = brightness * rng.exponential(size=len(operator))
    live = rng.random(len(operator)) >= lost
    responds = rng.random(operator.shape[1]) < 0.5
    step = np.full(len(responds), 1e-3)
    for _ in range(60):  # Both terms count, so the response is not linear in the step.
        now = responses(operator[live], np.full(live.sum(), 0.1), step, frame[live])
        step *= np.sqrt(np.where(responds, 30.006, 29.994) / now)
    observer = Observer(operator, noise=0.1, step=step, threshold=30, kind="intensity")
    assert observer.kernel == kernel
    np.testing.assert_array_equal(observer.classify(np.where(live, frame, np.nan)) != 0, responds)


@pytest.mark.parametrize("stride", [2, -2])
def test_a_strided_buffer_is_filled_and_its_neighbours_are_not(stride):
    operator = banded(np.random.default_rng(0), 400, 40, 20) * (np.arange(40) % 3 > 0)
    observer = Observer(operator, noise=0.01, kind="intensity")
    buffer, expected = np.full((2, 80), 9, np.uint8)
    expected[::stride] = observer.classify(np.ones(400))
    observer.classify(np.ones(400), out=buffer[::stride])
    np.testing.assert_array_equal(buffer, expected)
