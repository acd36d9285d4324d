"""Fits with several inputs or outputs, and Algorithm 1 as a second route."""

import subprocess
import sys
import warnings
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog

import cvxrelu as cr
import one_shot
from cvxrelu.experiments.problems import cone, cusp, five_points, smooth
from cvxrelu.penalties import NAMES, MixedLog
from cvxrelu.problem import Spec
from problems import objective, random_problem, read, values

ROUTES = [None, "newton"]


def enumerated_optimum(X, y, alpha, sample_weight=None, skip=False, intercept=False, penalize_bias=True):
    """One convex program with a neuron of each sign for every activation pattern that exists."""
    Z = np.column_stack([X, np.ones(len(X))])
    fitted, norm, cones = 0, 0, []
    for signs in map(np.array, product((1, -1), repeat=len(Z))):
        if linprog(np.zeros(Z.shape[1]), -signs[:, None] * Z, -np.ones(len(Z)), bounds=(None, None)).success:
            v = cp.Variable((Z.shape[1], 2))
            cones.append(signs[:, None] * Z @ v >= 0)
            fitted += (signs > 0)[:, None] * Z @ (v[:, 0] - v[:, 1])
            norm += cp.sum(cp.norm(v if penalize_bias else v[:-1], axis=0))
    if skip or intercept or not penalize_bias:
        fitted += Z @ cp.Variable(Z.shape[1]) if skip else cp.Variable()
    weights = np.ones(len(y)) if sample_weight is None else np.array(sample_weight)
    return alpha * one_shot.solve(weights / weights.sum() @ cp.square(fitted - y) / (2 * alpha) + norm, cones)


@pytest.mark.parametrize("inputs", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"skip": True},
        {"intercept": True},
        {"penalize_bias": False},
        {"sample_weight": [1, 2, 0, 3, 1, 1]},
    ],
)
def test_both_routes_equal_the_program_over_all_patterns(options, inputs):
    X, y = smooth(6, inputs)
    optimum = enumerated_optimum(X, y, 0.01, **options)
    for solver in ROUTES:
        result = cr.fit(X, y, 0.01, solver=solver, **options)
        assert result.status == "optimal"
        assert result.lower_bound <= optimum * (1 + 1e-7)
        assert result.objective == pytest.approx(optimum, rel=1e-6)
        own = objective(
            result.network,
            X,
            y,
            0.01,
            np.positive,
            options.get("sample_weight"),
            options.get("penalize_bias", True),
        )
        assert own == pytest.approx(result.objective, rel=1e-10)


@pytest.mark.parametrize("solver", ROUTES)
@pytest.mark.parametrize(
    ("data", "alpha", "standardize", "low", "high"),
    [
        (cone, 1e-5, False, 3.156110e-5, 3.156116e-5),
        (lambda: read("elnino"), 1e-3, True, 1.180562e-1, 1.180563e-1),
    ],
)
def test_reference_values(data, alpha, standardize, low, high, solver):
    result = cr.fit(*data(), alpha, standardize=standardize, solver=solver)
    assert (result.status, result.estimated_gap) == ("optimal", None)
    assert result.lower_bound <= high
    assert low <= result.objective <= high * (1 + 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("gamma", "authors"), [(0.625, 3.0535393e-5), (3.125, 2.6878316e-5)])
def test_cone_is_as_good_as_the_authors(gamma, authors):
    result = cr.fit(*cone(), 1e-5, penalty="mixed_log", gamma=gamma)
    assert result.status == "locally_optimal"
    assert (
        0.5 * authors
        < result.lower_bound
        < objective(result.network, *cone(), 1e-5, MixedLog(gamma).value)
        <= 1.0002 * authors
    )


def test_three_inputs_are_certified():
    assert cr.fit(*smooth(300, 3), 1e-3, tol=1e-4).status == "optimal"


@pytest.mark.parametrize("penalty", ["l1", "log"])
def test_out_of_reach_the_bound_stays_valid_and_the_status_says_so(penalty):
    X, y = smooth(40, 3)
    with pytest.warns(cr.ConvergenceWarning, match="proof_budget"):
        short = cr.fit(X, y, 1e-2, penalty=penalty, proof_budget=1e3)
    full = cr.fit(X, y, 1e-2, penalty=penalty)
    assert (short.status, full.status.proved) == ("proof_limit", True)
    assert 0 < short.lower_bound < full.lower_bound <= short.objective <= 1.02 * full.objective
    assert penalty != "l1" or short.estimated_gap < 0.01 < short.gap


def test_many_inputs_get_the_closed_form_bound():
    with pytest.warns(cr.ConvergenceWarning, match="proof_limit"):
        result = cr.fit(*smooth(60, 15), 1e-2)
    assert 0 < result.lower_bound < result.objective < 0.1


X, Y = smooth(25, 2)


@pytest.mark.parametrize(
    "options", [{}, {"skip": True}, {"skip": True, "standardize": True}, {"penalize_bias": False}]
)
@pytest.mark.parametrize(
    "inputs",
    [
        np.column_stack([X, np.full(25, 3.0)]),
        X[:, [0, 1, 0]],
        np.column_stack([X, 0.1 * X[:, 0] - X[:, 1] / 3 + 7]),
        X[np.arange(25) % 9],
        X.round(),
        np.hstack([X, X**2])[:2],
        X[:1],
        np.zeros((25, 2)),
        np.array([[-2, -1], [0, 0], [0, 0], [0, 0]]),
    ],
    ids=[
        "constant",
        "duplicate",
        "collinear",
        "repeated",
        "gridded",
        "wide",
        "single",
        "zero",
        "mostly zero",
    ],
)
def test_degenerate_inputs(inputs, options):
    assert cr.fit(inputs, Y[: len(inputs)], 1e-2, tol=1e-5, **options).status == "optimal"


def test_a_duplicated_column_is_one_column_scaled_and_a_collinear_free_term_is_declared():
    twice = cr.fit(X[:, [0, 0]], Y, 1e-2, skip=True)
    assert twice.objective == pytest.approx(
        cr.fit(np.sqrt(2) * X[:, 0], Y, 1e-2, skip=True).objective, rel=1e-6
    )
    assert "collinear inputs" in twice.certificate.basis


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES[1:])
def test_every_penalty(name):
    result = cr.fit(X[:12], Y[:12], 1e-2, penalty=name, standardize=True)
    assert result.status == ("stationary" if name == "scad" else "locally_optimal")


def test_the_seed_fixes_the_result_and_a_start_is_used():
    first, again = (cr.fit(X, Y, 1e-2, seed=3) for _ in range(2))
    assert first.network.outer.tolist() == again.network.outer.tolist()
    assert len(cr.fit(X, Y, 1e-2, start=first.network).history) < len(first.history) / 2


@pytest.mark.parametrize("solver", ROUTES)
@pytest.mark.parametrize("inputs", [1, 2])
def test_outputs_along_one_direction_are_one_output(inputs, solver):
    scalar = cr.fit(X[:, :inputs], Y, 1e-2, intercept=True)
    vector = cr.fit(X[:, :inputs], np.outer(Y, [0.6, -0.8]), 1e-2, intercept=True, solver=solver)
    assert vector.status == "optimal"
    assert vector.objective == pytest.approx(scalar.objective, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"skip": True, "standardize": True}, {"penalize_bias": False}, {"penalty": "mixed_log"}]
)
def test_several_outputs_share_their_nodes(options):
    targets = np.column_stack([Y, X[:, 0] ** 2, 5 + X.prod(axis=1)])
    result = cr.fit(X, targets, 2e-2, **options)
    assert result.status.proved
    assert result.network.outer.shape == (result.network.width, 3)
    np.testing.assert_allclose(result.network(X), values(result.network, X), atol=1e-12)
    assert result.rmse == pytest.approx(np.sqrt(np.mean((result.network(X) - targets) ** 2)))
    result.save("vector.json")
    assert cr.load("vector.json").network(X).tolist() == result.network(X).tolist()
    assert cr.fit(X, targets, 2e-2, start=result.network, **options).objective <= result.objective * (
        1 + 1e-9
    )


def test_several_outputs_against_a_group_lasso_on_a_fine_grid():
    x, y = five_points()
    targets, angles = (
        np.column_stack([y, x**2]),
        np.append(np.linspace(0, 2 * np.pi, 2000), [-np.arctan(x), np.pi - np.arctan(x)]),
    )
    c = cp.Variable((len(angles), 2))
    misfit = np.maximum(np.outer(x, np.cos(angles)) + np.sin(angles), 0) @ c - targets
    gridded = one_shot.solve(cp.sum_squares(misfit) / 10 + 0.01 * cp.sum(cp.norm(c, axis=1)))
    result = cr.fit(x, targets, 0.01)
    assert result.lower_bound <= gridded * (1 + 1e-7)
    assert result.objective == pytest.approx(gridded, rel=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_newton_agrees_with_cvxpy_for_one_input(seed):
    x, y, alpha, options = random_problem(seed)
    default, newton = (cr.fit(x, y, alpha, solver=solver, **options) for solver in ROUTES)
    assert newton.status == "optimal"
    assert newton.objective == pytest.approx(default.objective, rel=1e-6, abs=1e-25)


@pytest.mark.parametrize("inputs", [1, 2])
def test_newton_with_a_concave_penalty(inputs):
    default, newton = (
        cr.fit(X[:, :inputs], Y, 1e-2, penalty="mixed_log", solver=solver) for solver in ROUTES
    )
    assert newton.status == "locally_optimal"
    assert newton.objective == pytest.approx(default.objective, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("penalty", ["l1", "log"])
@pytest.mark.parametrize("data", [(X, Y), tuple(column[::100] for column in cusp())])
def test_proximal_gradient_comes_close(data, penalty):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cr.ConvergenceWarning)
        first_order = cr.fit(*data, 1e-2, penalty=penalty, solver="proximal", tol=1e-2, max_rounds=10)
    reference = cr.fit(*data, 1e-2, penalty=penalty).objective
    assert first_order.lower_bound <= reference
    assert first_order.objective <= 1.03 * reference


def test_newton_needs_no_cvxpy_and_one_input_needs_no_numba():
    code = "import sys, cvxrelu; cvxrelu.fit([0, 1, 2], [0, 1, 0], solver='newton'); "
    code += "print({'cvxpy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_sizes_past_the_limits_are_refused():
    with pytest.raises(cr.InputError, match="1,001 inputs"):
        cr.fit(np.ones((2, 1001)), [0, 1])


@pytest.mark.parametrize(
    ("inputs", "standardize"),
    [(np.vstack([X[:8], [1e16, 1e16]]), False), (np.column_stack([X[:8, 0], 1e15 + np.arange(8)]), True)],
)
def test_an_input_that_only_looks_collinear_keeps_its_free_slope(inputs, standardize):
    y = inputs[:, 1] - (inputs[0, 1] if standardize else inputs[:, 0])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        result = cr.fit(inputs, y, 0.01, skip=True, standardize=standardize, proof_budget=1e5, max_rounds=5)
    assert result.lower_bound < 1e-25


def test_a_proof_ends_when_time_is_up():
    for alpha in np.geomspace(0.1, 1, 12):  # some put the closed form just above the goal
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cr.ConvergenceWarning)
            assert cr.fit(X[:8], Y[:8], alpha, time_limit=1e-6).status in ("time_limit", "optimal")


def test_the_free_term_has_the_rank_of_the_data():
    for seed in range(500):
        rng = np.random.default_rng(seed)
        inputs = rng.normal(size=rng.integers(2, (7, 5))).round(0 if seed % 2 else 20)
        if seed % 5 == 0:
            inputs[:, -1] = inputs[:, 0] * rng.choice([0.1, 1, 3]) + rng.choice([0, 0.3])
        assert len(
            Spec.checked(inputs, inputs[:, 0], standardize=seed % 3 == 0, skip=True).free
        ) == np.linalg.matrix_rank(np.column_stack([inputs, np.ones(len(inputs))]), 1e-9)
