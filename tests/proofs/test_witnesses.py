"""Exact null vectors come back from rotated and noisy hints, and never from near misses."""

import numpy as np
import pytest
from scipy import linalg

from pyverify import InputError
from pyverify.proofs.certificate import write_certificate
from pyverify.proofs.instrument import Instrument
from pyverify.proofs.witnesses import exact_witnesses


def fried(size):
    """The x and y slopes of each square of four actuators."""
    mean = (np.eye(size - 1, size) + np.eye(size - 1, size, 1)) / 2
    difference = np.diff(np.eye(size), axis=0)
    return np.vstack([np.kron(mean, difference), np.kron(difference, mean)])


def rotated(vectors, error=0.0):
    rng = np.random.default_rng(0)
    turn = linalg.qr(rng.normal(size=(len(vectors),) * 2))[0]
    return turn @ vectors + error * rng.normal(size=vectors.shape)


@pytest.mark.parametrize("error", [0, 1e-4])
def test_piston_and_waffle_are_recovered(tmp_path, error):
    operator = 0.37 * fried(9)
    instrument = Instrument(operator, noise=0.01)
    hints = rotated(linalg.null_space(operator).T, error)
    checkerboards = [dict.fromkeys(range(start, 81, 2), 1) for start in (0, 1)]
    assert exact_witnesses(instrument, hints) == (checkerboards, 0)
    assert write_certificate(tmp_path, instrument, null_hints=hints).unseen == 2


def test_weights_need_not_be_small():
    operator = np.random.default_rng(1).integers(-99, 99, size=(6, 3)) * 1009.0
    operator[:, 2] = (312 * operator[:, 0] - 77 * operator[:, 1]) / 1009
    found = exact_witnesses(Instrument(operator, noise=1), linalg.null_space(operator).T)
    assert found == ([{0: 312, 1: -77, 2: -1009}], 0)


def test_an_exact_combination_is_found_among_weak_ones():
    rng = np.random.default_rng(2)
    operator = rng.normal(size=(20, 6)) @ rng.normal(size=(6, 8)) + 1e-4 * rng.normal(size=(20, 8))
    operator = np.column_stack([operator, operator[:, 0]])
    hints = rotated(linalg.svd(operator)[2][-3:])
    assert exact_witnesses(Instrument(operator, noise=1), hints) == ([{0: 1, 8: -1}], 2)


def test_a_generic_null_space_gets_no_witness():
    operator = np.random.default_rng(3).normal(size=(3, 9))
    assert exact_witnesses(Instrument(operator, noise=1), linalg.null_space(operator).T) == ([], 6)


def test_repeated_hints_count_once():
    instrument = Instrument([[1, 1]], noise=1)
    assert exact_witnesses(instrument, [[1, -1], [-2, 2], [0, 0]]) == ([{0: 1, 1: -1}], 0)


@pytest.mark.parametrize("hints", [[[1, 2, 3]], [[1, np.nan]]])
def test_malformed_hints_are_refused(hints):
    with pytest.raises(InputError, match="2 finite numbers"):
        exact_witnesses(Instrument([[1, 1]], noise=1), hints)
