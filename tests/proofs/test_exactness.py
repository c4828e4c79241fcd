"""Python's claims, Lean's checker and Lean's specification all agree with rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pyverify.proofs.certificate import write_certificate
from pyverify.proofs.instrument import Instrument
from pyverify.proofs.specification import specified_responses

ANY = st.floats(allow_nan=False, allow_infinity=False)
NUMBERS = st.one_of(st.integers(-4, 4).map(float), st.floats(-10, 10), ANY)
POSITIVE = NUMBERS.map(abs).filter(bool)


@st.composite
def instruments(draw):
    sensors, coefficients = draw(st.integers(1, 4)), draw(st.integers(1, 3))
    return Instrument(
        draw(arrays(float, (sensors, coefficients), elements=NUMBERS)),
        noise=draw(arrays(float, sensors, elements=POSITIVE)),
        step=draw(arrays(float, coefficients, elements=POSITIVE)),
        kind=draw(st.sampled_from(["linear", "intensity"])),
        threshold=draw(POSITIVE),
        frame=draw(arrays(float, sensors, elements=NUMBERS | st.just(np.nan))),
    )


def is_dark(instrument):
    counted = instrument.operator.toarray().any(axis=1) & np.isfinite(instrument.frame)
    pairs = zip(instrument.frame[counted], instrument.noise[counted], strict=True)
    return sum(max(Fraction(y) / Fraction(noise) - 3, 0) for y, noise in pairs) < instrument.dark


def squared_response(instrument, j):
    total, lit = Fraction(0), not is_dark(instrument)
    column = instrument.operator.toarray()[:, j]
    for entry, noise, reading in zip(column, instrument.noise, instrument.frame, strict=True):
        if np.isnan(reading):
            continue
        change = Fraction(instrument.step[j]) * Fraction(entry)
        light = lit * max(Fraction(reading) - 3 * Fraction(noise), 0)
        moved = change**2 if instrument.kind == "linear" else 4 * change**2 * light + change**4
        total += moved / Fraction(noise) ** 2
    return total


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(instruments(), min_size=1, max_size=3))
def test_every_route_gives_the_exact_verdict(tmp_path_factory, batch):
    for instrument, specified in zip(batch, specified_responses(batch), strict=True):
        squared = tuple(squared_response(instrument, j) for j in range(len(instrument.step)))
        verdicts = [value >= Fraction(instrument.threshold) ** 2 for value in squared]
        assert specified.squared == squared
        assert specified.responds.tolist() == verdicts
        check = write_certificate(tmp_path_factory.getbasetemp() / "exact", instrument)
        assert check.accepted
        assert check.responds == tuple(np.flatnonzero(verdicts))


@pytest.mark.parametrize(
    ("column", "noise", "responds"),
    [
        ([3, 4], 5, True),  # 9/25 + 16/25 is 1, and neither term is a binary fraction.
        ([3, np.nextafter(4, 0)], 5, False),
        ([1 - 2**-53, 2**-26 - 2**-79], 1, False),  # Short of 1 by 2⁻¹⁰⁴, which floats lose.
        ([1 - 2**-53, 2**-26], 1, True),
    ],
)
def test_a_response_at_the_threshold_is_settled_exactly(tmp_path, column, noise, responds):
    instrument = Instrument(np.array(column)[:, None], noise=noise)
    check = write_certificate(tmp_path, instrument)
    assert check.accepted
    assert bool(check.responds) == specified_responses([instrument])[0].responds[0] == responds


def test_a_masked_reading_is_a_lost_sensor():
    frame = np.ma.array([5.0, 5.0], mask=[True, False])
    (specified,) = specified_responses([Instrument(np.eye(2), noise=1, frame=frame)])
    assert specified.squared == (0, 1)
