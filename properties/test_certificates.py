"""The checker accepts just the true claims, and the types that `observe` prints are among them."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from hypothesis import event, given
from hypothesis import strategies as st

from properties.operators import cases, generators, rank_deficient_operators
from properties.theorems import mirrors
from pyverify import observe
from pyverify.api.certificate import certify_observed
from pyverify.proofs.certificate import CLAIMS, check_certificate, write_certificate
from pyverify.proofs.instrument import line


@mirrors("checker_is_sound", "null_vector_is_unseen")
@given(rank_deficient_operators(), st.data(), generators)
def test_of_every_possible_claim_only_the_true_ones_are_accepted(deficient, data, rng):
    operator, null = deficient[0][:60], deficient[1]
    case = data.draw(cases(st.just(operator), kinds=["linear"]))
    live, options, count = np.isfinite(case.frame()), case.options, len(null)
    responses = options["step"] * np.linalg.norm((operator.T / options["noise"])[:, live], axis=1)
    combinations = [
        null,
        null + rng.choice([-1, 1]) * np.eye(count, dtype=int)[rng.integers(count)],
    ]

    claims = [line(word, [j]) for word in ("blind", "responds", "silent") for j in range(count)]
    for weights in filter(np.any, combinations):
        claims.append(
            line("unseen", [int(x) for j in np.flatnonzero(weights) for x in (j, weights[j])])
        )
    with TemporaryDirectory() as scratch:
        write_certificate(scratch, case.exact()).require()
        Path(scratch, CLAIMS).write_text("".join(claims))
        check = check_certificate(scratch)

    assert not check.accepted
    assert list(check.blind) == list(np.flatnonzero(~operator.any(axis=0)))
    assert list(check.responds) == list(np.flatnonzero(responses >= options["threshold"]))
    assert list(check.silent) == list(np.flatnonzero(responses < options["threshold"]))
    assert check.unseen == sum(v.any() and not (operator @ v).any() for v in combinations)


@st.composite
def requests(draw):
    """The arguments of `observe`, with near twins, faint columns and frames from dark to bright."""
    rng, sensors, count = draw(generators), draw(st.integers(1, 14)), draw(st.integers(1, 6))

    def some(size, share):
        chosen = rng.random(size) < share
        chosen[rng.integers(size)] = True
        return chosen

    operator = rng.standard_normal((sensors, count)) * some(sensors * count, 0.7).reshape(-1, count)
    operator[:, -1] = operator[:, 0] + draw(st.sampled_from([1, 0.1, 0])) * operator[:, -1]
    operator *= 10 ** rng.uniform(-1, 0, count)
    noise = draw(st.sampled_from([0.1, 0.01, 1e-5])) * rng.uniform(1, 3, sensors)
    options = {"noise": noise, "threshold": draw(st.sampled_from([1, 0.3, 4]))}
    options["calibration_noise"] = draw(st.sampled_from([0, 0.005, 0.05])) * noise / noise.mean()
    if draw(st.booleans()):
        options |= {"mask": some(count, 0.8), "sensor_mask": some(sensors, 0.8)}
    typed = operator
    if draw(st.booleans()):
        options["modes"] = rng.standard_normal((count, draw(st.integers(1, 5))))
        typed = operator @ options["modes"]
    options["step"] = 10 ** rng.uniform(-1.5, 0.5, typed.shape[1])
    if draw(st.booleans()):
        light = st.lists(st.sampled_from([1.0, 0.2, 0.0, 30.0]), min_size=1, max_size=3)
        states = [size * rng.standard_normal(typed.shape[1]) for size in draw(light)]
        frames = (np.array(states) @ typed.T) ** 2
        frames += noise * rng.uniform(-2, draw(st.sampled_from([2, 6])), frames.shape)
        frames[rng.random(frames.shape) < draw(st.sampled_from([0, 0.1, 0.4]))] = np.nan
        options["intensity"] = frames
    return operator, options


@mirrors("checker_is_sound")
@given(requests())
def test_lean_accepts_every_type_and_error_bar_that_the_kernels_give(arguments):
    observed = observe(arguments[0], **arguments[1])
    with TemporaryDirectory() as scratch:
        check = certify_observed(observed, Path(scratch))
    assert check.rejected == ()
    printed = observed.observation.coefficients
    event(", ".join(name for name, indices in check.types.items() if indices))
    proved = {j: name for name, indices in check.types.items() for j in indices}
    assert all(printed[j].type == name for j, name in proved.items())
    # The band is so narrow that it almost never holds one coefficient, let alone two.
    assert len(printed) - len(proved) <= any("rounding" in note for note in check.notes)
    for bar in check.errors:
        assert bar.least * (1 - 1e-5) <= printed[bar.index].total_error <= bar.most * (1 + 1e-5)
