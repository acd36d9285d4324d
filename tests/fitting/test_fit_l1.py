"""The convex fit, against reference values and the one-shot SOCP."""

import subprocess
import sys
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest

import cvxrelu as cr
import one_shot
from cvxrelu.experiments.problems import cusp, five_points, ripple
from cvxrelu.numerics.moments import Moments
from cvxrelu.problem import Options, Spec
from cvxrelu.solvers import gateway
from cvxrelu.solvers.squares.grid_model import solve_on_grid
from problems import objective, plain_fit, random_problem, read, values

REFERENCES = [  # data, alpha, standardize, optimum, optimum with skip, last digit given
    (ripple, 1e-5, False, 2.564574476e-4, 2.564574476e-4, 1e-13),
    (cusp, 1e-4, False, 8.73782834e-3, None, 1e-11),
    (five_points, 5e-4, False, 4.013369646e-3, 4.013369646e-3, 1e-12),
    (lambda: read("nile"), 1e-3, True, 2.918451131e-1, 2.918451131e-1, 1e-10),
    (lambda: read("engel"), 1e-3, True, 6.801369215e-2, 6.693393021e-2, 1e-11),
]


@pytest.mark.parametrize(("data", "alpha", "standardize", "plain", "with_skip", "digit"), REFERENCES)
def test_reference_values(data, alpha, standardize, plain, with_skip, digit):
    for skip, optimum in [(False, plain), (True, with_skip)][: 1 + bool(with_skip)]:
        result = cr.fit(*data(), alpha=alpha, skip=skip, standardize=standardize, tol=1e-8)
        assert result.status is cr.Status.OPTIMAL
        assert result.gap <= 1e-8
        assert result.objective == pytest.approx(optimum, rel=1e-7)
        assert max(entry.lower_bound for entry in result.history) <= optimum + digit / 2


@pytest.mark.parametrize("method", ["auto", "grid", "socp"])
@pytest.mark.parametrize("seed", range(60))
def test_every_method_equals_a_dense_one_shot_socp(seed, method):
    x, y, alpha, options = random_problem(seed)
    result = cr.fit(x, y, alpha, tol=1e-8, method=method, **options)
    assert (result.status, result.settings.method) == ("optimal", method)
    optimum = one_shot.fit_optimum(x, y, alpha, **options)
    assert result.objective == pytest.approx(optimum, rel=1e-6, abs=1e-8 * alpha)
    own = objective(
        result.network, x, y, alpha, np.positive, options["sample_weight"], options["penalize_bias"]
    )
    assert result.objective == pytest.approx(own, rel=1e-9, abs=1e-20)
    assert result.network.width <= len(set(x))
    assert options.get("skip") or not result.network.slope.any()


@pytest.mark.parametrize(("method", "cones"), [("auto", True), ("grid", False), ("socp", True)])
def test_the_method_decides_whether_cones_are_solved(method, cones, monkeypatch):
    seen, solve = [], gateway.solve
    monkeypatch.setattr(gateway, "solve", lambda model, *rest: (seen.append(model), solve(model, *rest))[1])
    assert cr.fit(*(column[::5] for column in ripple()), 1e-5, method=method).status == "optimal"
    assert any(not model.is_qp() for model in seen) == cones


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_thousands_of_cones_take_little_memory():
    """CVXPY's compiled code allocates where tracemalloc cannot see."""
    code = (
        "import cvxrelu as cr; cr.fit(*cr.experiments.problems.ripple(), 1e-5, method='socp');"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 800_000  # kB


@pytest.mark.parametrize(
    ("options", "need"),
    [
        ({"penalty": "log"}, "the l1 penalty"),
        ({"loss": "huber"}, "the squared loss"),
        ({"shape": "convex"}, "no shape"),
        ({"solver": "OSQP"}, "cones"),
        ({"solver": "newton"}, "cones"),
        ({"X": np.eye(5)}, "one input"),
        ({"y": np.eye(5)}, "one output"),
    ],
)
def test_the_socp_refuses_what_it_does_not_model(options, need):
    with pytest.raises(cr.InputError, match=need):
        cr.fit(**dict(zip("Xy", five_points(), strict=True)) | options, method="socp")


@pytest.mark.parametrize(
    "choice", [{"alpha": "bic", "max_width": 12}, {"alpha": "cv"}, {"max_width": 3, "refit": True}]
)
@pytest.mark.slow
def test_a_choice_of_alpha_does_not_depend_on_the_method(choice):
    x, y = (column[::100] for column in cusp())
    grid, socp = (plain_fit(x, y, skip=True, method=method, **choice) for method in ("grid", "socp"))
    assert socp.objective == pytest.approx(grid.objective, rel=2e-6)


@pytest.mark.parametrize("seed", range(6))
def test_block_moments_equal_a_regression_on_each_stretch(seed):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.normal(1e3 * (seed % 2), 1, 20_011)).round(2 if seed % 3 == 0 else 12)
    weights, y = rng.uniform(0.1, 2, len(x)), np.sin(x) + rng.normal(size=len(x))
    cuts = np.unique([0, 1, 17, 34, 35, *rng.integers(0, len(x), 9), len(x) - 1, len(x)])
    trends = Moments(x, weights, y).between(cuts)
    for i, rows in enumerate(map(slice, cuts[:-1], cuts[1:])):
        root = np.sqrt(weights[rows])
        design = np.column_stack([root, root * (x[rows] - x[rows][0])])
        fitted = design @ np.linalg.lstsq(design, root * y[rows])[0]
        ours = root * (trends.level[i] + trends.slope[i] * (x[rows] - trends.centre[i]))
        np.testing.assert_allclose(ours, fitted, atol=1e-7)
        assert trends.rest[i] == pytest.approx(np.sum((fitted - root * y[rows]) ** 2), abs=1e-7)


def test_a_path_keeps_the_given_order_and_equals_single_fits():
    x, y = (column[::25] for column in cusp())
    alphas = [1e-3, 1e-1, 1e-4, 1e-2]
    for alpha, result in zip(alphas, cr.path(x, y, alphas), strict=True):
        assert result.objective == pytest.approx(cr.fit(x, y, alpha).objective, rel=2e-6)


@pytest.mark.parametrize("solver", ["CLARABEL", "OSQP", "SCS"])
def test_the_banded_model_equals_the_dense_one_before_any_polish(solver):
    x, y = (column[::40] for column in cusp())
    problem = Spec.checked(x, y, 1e-3)
    nothing = np.zeros((0, 2))
    half = problem.atoms.candidates(problem.baseline, nothing)
    activations = np.maximum(np.column_stack([x, np.ones(len(x))]) @ np.vstack([half, -half]).T, 0)
    c = cp.Variable(activations.shape[1])
    dense = one_shot.solve(cp.sum_squares(activations @ c - y) / (2 * len(x)) + 1e-3 * cp.norm1(c))
    solved = solve_on_grid(problem, problem.baseline, np.vstack([half, -half]), Options(solver=solver))
    assert objective(solved.network(), x, y, 1e-3) == pytest.approx(dense, rel=1e-5)


@pytest.mark.parametrize("solver", ["scs", "OSQP", "HIGHS"])
def test_other_solvers_reach_the_same_proof(solver):
    result = cr.fit(*five_points(), 5e-4, solver=solver)
    assert (result.status, result.settings.solver) == ("optimal", solver.upper())
    assert result.objective == pytest.approx(4.013369646e-3, rel=1e-6)


def test_what_is_one_neuron_is_merged():
    x = np.linspace(-1, 1, 200)
    network = cr.fit(x, 2 * np.maximum(x - 0.3001, 0), 1e-6, skip=True).network
    assert network.width == 1
    assert network.kinks[0] == pytest.approx(0.3001, abs=1e-4)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("penalty", ["l1", "log"])
def test_integer_weights_are_repeated_rows(standardize, penalty):
    rng = np.random.default_rng(1)
    x, counts = rng.uniform(-2, 3, 25), rng.integers(0, 4, 25)
    y = np.sin(x) + 0.1 * rng.normal(size=25)
    options = {"alpha": 3e-3, "standardize": standardize, "penalty": penalty, "skip": True, "tol": 1e-9}
    weighted = plain_fit(x, y, sample_weight=counts, **options)
    repeated = plain_fit(x.repeat(counts), y.repeat(counts), **options)
    assert weighted.objective == pytest.approx(repeated.objective, rel=1e-9)
    np.testing.assert_allclose(weighted.network(x), repeated.network(x), atol=1e-6)
    assert not weighted.certificate.dual[counts == 0].any()


def test_standardize_solves_the_standard_problem_and_answers_in_the_callers_units():
    x, y = read("engel")
    result = plain_fit(x, y, standardize=True, tol=1e-9)
    by_hand = cr.fit((x - x.mean()) / x.std(), (y - y.mean()) / y.std(), 1e-3, tol=1e-9)
    assert result.objective == pytest.approx(by_hand.objective, rel=1e-9)
    expected = y.mean() + y.std() * by_hand.network((x - x.mean()) / x.std())
    np.testing.assert_allclose(values(result.network, x), expected, rtol=1e-6)
    assert result.rmse == pytest.approx(np.sqrt(np.mean((expected - y) ** 2)), rel=1e-6)


def test_a_start_is_used():
    x, y = read("nile")
    cold = plain_fit(x, y, standardize=True, method="grid")
    warm = plain_fit(x, y, standardize=True, method="grid", start=cold.network)
    assert len(warm.history) == 1 < len(cold.history)
    assert warm.objective == pytest.approx(cold.objective, rel=1e-9)


def test_a_start_may_be_any_network():
    rng = np.random.default_rng(0)
    start = cr.Network(*rng.normal(size=(3, 300)), slope=[3], intercept=-2)
    result = cr.fit(*five_points(), 5e-4, start=start)
    assert result.objective == pytest.approx(4.013369646e-3, rel=1e-6)
    assert (result.network.slope[0], result.network.intercept) == (0, 0)


@pytest.mark.parametrize(
    ("limit", "status", "penalty"),
    [
        ({"time_limit": 1e-6}, "time_limit", "l1"),
        ({"time_limit": 1e-6}, "time_limit", "mixed_log"),
        ({"max_rounds": 1, "method": "grid"}, "iteration_limit", "l1"),
    ],
)
def test_a_limit_warns_once_and_keeps_a_valid_bound(limit, status, penalty):
    x, y = (column[::20] for column in ripple())
    with pytest.warns(cr.ConvergenceWarning, match=status) as caught:
        result = cr.fit(x, y, 1e-5, penalty=penalty, **limit)
    assert len(caught) == 1
    assert result.status == status
    assert 0 < result.lower_bound < cr.fit(x, y, 1e-5, penalty=penalty).objective < result.objective


def test_an_unreachable_tolerance_stalls_honestly():
    with pytest.warns(cr.ConvergenceWarning, match="stalled"):
        result = cr.fit(*five_points(), 5e-4, tol=1e-17)
    assert result.status == "stalled"
    assert 0 < result.gap < 1e-10


def test_memory_grows_with_the_data_and_not_with_data_times_grid():
    x, y = cusp(100_000)
    plain_fit(*five_points())  # so that imports are not counted
    tracemalloc.start()
    result = cr.fit(x, y, 1e-4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.status == "optimal"
    assert peak < 400 * len(x)  # the first grid alone, as a matrix, would take 1000 bytes a point


def test_the_callback_sees_the_history():
    seen = []
    result = plain_fit(*five_points(), callback=seen.append)
    assert tuple(seen) == result.history
    assert (seen[-1].objective, seen[-1].gap, seen[-1].width) == pytest.approx(
        (result.objective, result.gap, result.network.width),
        rel=1e-11,  # the result is rounded up
    )
