"""Bad input gives an error that names the cause, and never a verdict."""

import numpy as np
import pytest
from astropy import units
from scipy import sparse

from pyverify import InputError, Observer

OPERATOR = np.arange(12.0).reshape(4, 3) ** 2
WITH_NAN = np.where(OPERATOR == 49, np.nan, OPERATOR)


@pytest.mark.parametrize(
    ("operator", "options", "cause"),
    [
        (WITH_NAN, {}, "NaN or infinity, first at measurement 2, coefficient 1"),
        (sparse.csc_array(WITH_NAN), {}, "NaN or infinity, first at measurement 2, coefficient 1"),
        (OPERATOR * 1j, {}, "real numbers"),
        (OPERATOR[0], {}, r"shape is \(3,\)"),
        (np.zeros((0, 3)), {}, "shape"),
        ([[1, 2], [3]], {}, "not an array"),
        (np.broadcast_to(1.0, (10**5, 10**4)), {}, "limit"),
        (np.ones((2, 17000)), {}, "limit is 16,384 coefficients"),
        (sparse.vstack([sparse.eye_array(17000), np.ones((1, 17000))]), {}, "band of 17000"),
        (OPERATOR, {"noise": 0}, "noise must be positive"),
        (OPERATOR, {"noise": np.nan}, "noise must be positive"),
        (OPERATOR, {"noise": [1, 1, -1, 1]}, "is -1 for sensor 2"),
        (OPERATOR, {"noise": [1, 1, 1]}, "there are 4 sensors"),
        (OPERATOR, {"noise": 1e-300}, "units of the noise"),
        (OPERATOR, {"step": 5 * units.nm}, "carries a unit"),
        (OPERATOR, {"step": [1, 0, 1]}, "step must be positive"),
        (OPERATOR, {"threshold": 0}, "threshold must be positive"),
        (OPERATOR, {"calibration_noise": -1}, "calibration noise must be positive"),
        (OPERATOR, {"kind": "intensities"}, "Did you mean 'intensity'"),
        (OPERATOR, {"mask": [0, 0, 0]}, "leaves out every coefficient"),
        (OPERATOR, {"mask": [0, 2, 1]}, "only 1"),
        (OPERATOR, {"reference": [1, np.nan, 1, 1]}, "reference frame must be finite"),
    ],
)
def test_a_bad_instrument_is_refused(operator, options, cause):
    with pytest.raises(InputError, match=cause):
        Observer(operator, **{"noise": 1} | options)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda o: o.classify(np.zeros(3)), "3 values.*4 sensors"),
        (lambda o: o.classify(np.zeros(5)), "5 values.*4 sensors"),
        (lambda o: o.classify(np.zeros((7, 4))), "stack of 7"),
        (lambda o: o.classify(np.zeros(4, complex)), "real numbers"),
        (lambda o: o.classify(np.zeros(4), out=np.zeros(2, np.uint8)), "`out`"),
        (lambda o: o.classify(np.zeros(4), out=np.zeros(3)), "`out`"),
        (lambda o: o.classify(np.zeros(4), out=np.frombuffer(b"abc", np.uint8)), "`out`"),
        (lambda o: o.recalibrate(3, np.ones(4)), "from 0 to 2"),
        (lambda o: o.recalibrate([1, 1], np.ones((4, 2))), "distinct"),
        (lambda o: o.recalibrate(1, np.ones(5)), "shape"),
        (lambda o: o.recalibrate(1, WITH_NAN[:, 1]), "NaN"),
        (lambda o: o.recalibrate(1, np.full(4, 1e20)), "units"),
        (lambda o: o.drift(OPERATOR.T), "shape"),
        (lambda o: o.typed(lambda frame: frame)(np.zeros(4)), "3 coefficients"),
    ],
)
def test_a_bad_call_is_refused_and_changes_nothing(call, cause):
    observer = Observer(OPERATOR, noise=0.01, kind="intensity")
    before = observer.responses()
    with pytest.raises(InputError, match=cause):
        call(observer)
    np.testing.assert_array_equal(observer.responses(), before)


def test_what_a_mask_leaves_out_may_be_nan():
    assert list(Observer(WITH_NAN, noise=1, mask=[1, 0, 1]).classify(np.zeros(4))) == [1, 0, 1]
    observer = Observer(WITH_NAN, noise=[0.01, 0.01, 0, 0.01], sensor_mask=[1, 1, 0, 1])
    assert list(observer.classify([0, 0, np.nan, 0])) == [1, 1, 1]


@pytest.mark.parametrize(
    "frame",
    [
        np.array([900, 0, 0, 900], ">f4"),
        np.array([900, 0, 0, 900], np.uint16),
        np.array([900, 0, 0, 900], np.float16),
        np.repeat([900.0, 0, 0, 900], 2)[::2],
        [[900, 0], [0, 900]],
    ],
)
def test_frames_of_any_real_type_and_layout(frame):
    observer = Observer(0.1 * np.eye(4), noise=1, kind="intensity")
    assert list(observer.classify(frame)) == [1, 0, 0, 1]
