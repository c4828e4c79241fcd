"""Laws of typed estimates, against the Lean specification and against the naive formulas."""

import numpy as np
import pytest
import sympy
from hypothesis import event, given
from hypothesis import strategies as st

from properties.operators import cases, generators, rank_deficient_operators
from properties.theorems import mirrors
from pyverify import Observer
from pyverify.observability import Provenance
from pyverify.observability.kernels import ROUNDING_BAND
from pyverify.proofs.specification import specified_responses


def assert_same_verdicts(case, responds, responses):
    observer = case.observer()
    event(f"{observer.kernel} kernel, {np.unique(responds).size} kinds of verdict")
    np.testing.assert_allclose(observer.responses(case.frame()), responses, rtol=1e-9)
    clear = abs(responses / case.options["threshold"] - 1) > ROUNDING_BAND
    verdicts = observer.classify(case.frame()) != Provenance.NO_SIGNAL
    np.testing.assert_array_equal(verdicts[clear], responds[clear])


@mirrors("early_exit_agrees_with_full_sum", "specification_agrees_with_full_sum")
@given(cases())
def test_the_kernels_agree_with_the_lean_specification(case):
    (specified,) = specified_responses([case.exact()])
    responses = np.sqrt(np.array(specified.squared, dtype=float))
    assert_same_verdicts(case, specified.responds, responses)


@mirrors("early_exit_agrees_with_full_sum")
@given(cases(kinds=["intensity"]))
def test_the_kernels_agree_with_the_three_index_jacobian(case):
    live = np.isfinite(case.frame())
    operator, noise, step = case.operator[live], case.options["noise"][live], case.options["step"]
    tensor = np.einsum("ij,ik->ijk", operator, operator)
    jacobian = 2 * np.einsum("ijk,k->ij", tensor, case.state)
    curvature = np.einsum("ijj->ij", tensor)
    squares = (jacobian * step) ** 2 + (curvature * step**2) ** 2
    responses = np.sqrt((squares / noise[:, None] ** 2).sum(axis=0))
    # The observer takes 3σ off each intensity, so this frame stands for the noiseless one.
    case.frame_noise = np.where(live, 3 * case.options["noise"] * (case.frame() > 0.01), np.nan)
    assert_same_verdicts(case, responses >= case.options["threshold"], responses)


@mirrors("response_is_what_a_step_does")
@pytest.mark.parametrize(("sensors", "count"), [(1, 1), (3, 2), (2, 3)])
def test_the_jacobian_norm_collapses_to_a_product_with_the_squared_operator(sensors, count):
    operator = sympy.Matrix(sensors, count, sympy.symbols(f"a:{sensors}:{count}", real=True))
    state = sympy.Matrix(sympy.symbols(f"x:{count}", real=True))
    noise = sympy.symbols(f"sigma:{sensors}", positive=True)
    step = sympy.Symbol("delta", positive=True)
    frame = (operator * state).applyfunc(lambda field: field**2)
    whitened = sympy.diag(*noise).inv() * frame
    squared = operator.applyfunc(lambda entry: entry**2)
    product = 4 * squared.T * sympy.diag(*noise) ** -2 * frame
    for j, x in enumerate(state):
        column = whitened.diff(x)
        assert sympy.expand(column.dot(column) - product[j]) == 0
        # Averaged over both signs of a finite step, the term that survives at x = 0 appears.
        moves = [whitened.subs(x, x + sign * step) - whitened for sign in (1, -1)]
        dark = sum(squared[i, j] ** 2 / noise[i] ** 2 for i in range(sensors))
        response = step**2 * product[j] + step**4 * dark
        assert sympy.expand(sum(move.dot(move) for move in moves) / 2 - response) == 0


@mirrors("response_is_what_a_step_does")
@given(cases())
def test_a_response_is_no_more_than_a_step_does_to_the_data(case):
    """A linear response is all of it. An intensity's loses the 3σ that is taken off each sensor."""
    noise, steps, frame = case.options["noise"], np.diag(case.options["step"]), case.frame()
    moves = [[case.frame(case.state + s * step) - frame for step in steps] for s in (1, -1)]
    moved = np.nansum((np.array(moves) / noise) ** 2, axis=2).mean(axis=0)
    squared = case.observer().responses(frame) ** 2
    assert (squared <= moved * (1 + 1e-4)).all()
    assert (squared >= moved * (1 - 1e-4 if case.options["kind"] == "linear" else 0.9)).all()


@mirrors("variance_le_error")
@given(cases(kinds=["linear"]), generators)
def test_the_total_error_is_that_of_the_best_linear_estimator(case, rng):
    """Each coefficient varies by one step. An estimator lets in noise, and misses some of that."""
    step = case.options["step"] = case.options["step"] * 2 ** rng.uniform(0, 8)
    whitened, unit = case.operator * step / case.options["noise"][:, None], np.eye(len(step))

    def error(estimator):
        missed = unit - estimator @ whitened
        return step * np.sqrt((estimator**2).sum(axis=1) + (missed**2).sum(axis=1))

    best = np.linalg.solve(whitened.T @ whitened + unit, whitened.T)
    stated = case.observer().total_errors()
    assert stated == pytest.approx(error(best), rel=1e-6)
    assert (stated <= error(best * rng.normal(1, 0.01, best.shape)) * (1 + 1e-6)).all()


@mirrors("prior_not_observation", "zero_column_is_blind")
@given(cases(), generators, st.floats(-1e6, 1e6))
def test_no_estimate_moves_with_a_blind_coordinate(case, rng, truth):
    sensors, count = case.operator.shape
    blind = rng.integers(count)
    case.operator[:, blind] = 0
    hidden, output = rng.standard_normal((8, sensors)), rng.standard_normal((count, 8))
    estimator = case.observer().typed(lambda y: output @ np.tanh(hidden @ np.nan_to_num(y)))
    moved = np.where(np.arange(count) == blind, truth, case.state)
    before, after = estimator(case.frame()), estimator(case.frame(moved))
    np.testing.assert_array_equal(before.values.data, after.values.data)
    assert after.types[blind] == Provenance.NO_SIGNAL
    assert after.values[blind] is np.ma.masked


@mirrors("prior_not_observation_along", "null_vector_is_unseen")
@given(
    rank_deficient_operators(),
    st.sampled_from([1e-3, 1e-6, 1e-8]),
    st.sampled_from(["linear", "intensity"]),
)
def test_a_direction_that_moves_no_frame_is_listed_as_unseen(deficient, noise, kind):
    operator, direction = deficient
    observer = Observer(operator, noise=noise, kind=kind)
    responding = direction * (observer.classify(np.zeros(len(operator))) != Provenance.NO_SIGNAL)
    vectors = observer.unseen.vectors
    np.testing.assert_allclose(vectors.T @ (vectors @ responding), responding, atol=1e-6)
    assert observer.unseen.count >= operator.any(axis=0).sum() - np.linalg.matrix_rank(operator)


@mirrors("intensity_hides_sign")
@given(cases(kinds=["intensity"]))
def test_each_sign_group_can_flip_unseen(case):
    groups = case.observer().sign_groups
    assert sorted(j for group in groups for j in group) == list(
        np.flatnonzero(case.operator.any(0))
    )
    for group in groups:
        flipped = case.state.copy()
        flipped[group] *= -1
        np.testing.assert_array_equal(case.frame(flipped), case.frame())


@mirrors("lost_sensors_bound")
@given(cases(kinds=["linear"]), generators)
def test_a_loss_that_is_waved_through_leaves_the_variance_within_its_bound(case, rng):
    case.options["threshold"] = 1
    step = case.options["step"] = case.options["step"] * 2 ** rng.uniform(0, 8)
    whitened = case.operator * step / case.options["noise"][:, None]
    lost, unit = rng.random(len(whitened)) < rng.uniform(0, 0.5), np.eye(len(step))
    before, after = (np.linalg.inv(x.T @ x + unit) for x in (whitened, whitened[~lost]))
    leverage = np.sum(whitened[lost] @ before * whitened[lost])
    assert (np.diag(after) * (1 - leverage) <= np.diag(before) * (1 + 1e-6)).all()
    measured = case.observer().classify(np.where(lost, np.nan, 0)) == Provenance.MEASURED
    power = (whitened**2).sum(axis=0)
    assert (np.diag(after) <= 1 - 0.75 * power / (1 + power) + ROUNDING_BAND)[measured].all()


@mirrors("lost_sensors_bound")
@given(cases(), generators)
def test_measured_after_a_loss_survives_a_fresh_analysis(case, rng):
    case.options["step"] = case.options["step"] * 2 ** rng.uniform(0, 8)
    observer = case.observer()
    observer.refresh(np.where(rng.random(len(case.operator)) < 0.1 * rng.integers(2), np.nan, 0))
    before = observer.classify(case.frame())
    observer.refresh()
    after = observer.classify(case.frame())
    assert (after[before == Provenance.MEASURED] == Provenance.MEASURED).all()
    assert Provenance.UNVERIFIED not in after
