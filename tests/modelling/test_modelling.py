import cvxpy as cp
import numpy as np
import pytest

import cvxrelu as cr
import one_shot
from cvxrelu.experiments.problems import eleven_points, five_points, six_points, square
from problems import plain_fit, random_problem, read, values

LOSSES = {
    "squared": lambda r: cp.sum_squares(r),
    "huber": lambda r: cp.sum(cp.huber(r, 0.2)),
    "absolute": cp.norm1,
    "quantile": lambda r: cp.sum(cp.maximum(0.8 * r, -0.2 * r)),
    "largest": cp.norm_inf,
    "euclidean": cp.norm,
}


def engel():
    x, y = read("engel")
    return (x[:, 0] - x.mean()) / x.std(), (y - y.mean()) / y.std()


def solved(objective, constraints=(), status="optimal", **options):
    problem = cr.Problem(objective, list(constraints))
    assert problem.solve(**options) == problem.value
    assert problem.status == problem.result.status == status
    return problem


def agrees(problem, optimum, slack=1e-7):
    """The value is within tol of an independent optimum, and the bound does not pass it."""
    assert problem.value == pytest.approx(optimum, rel=1e-6 + slack, abs=1e-8)
    assert problem.bound <= optimum + slack * abs(optimum) + 1e-8


def test_the_engel_references():
    (x, y), f = engel(), cr.NetworkVariable(1, skip=True)
    huber = cp.sum(cp.huber(f(x) - y, 0.5)) / (2 * len(x))
    agrees(solved(cp.Minimize(huber + 1e-3 * f.norm()), [cp.diff(f(np.sort(x))) >= 0]), 5.49305687e-2)
    pinball = cp.mean(cp.maximum(0.9 * (y - f(x)), 0.1 * (f(x) - y)))
    problem = solved(cp.Minimize(pinball + 1e-3 * f.norm()))
    agrees(problem, 5.22577815e-2)
    assert "as accurate as" in problem.result.certificate.basis


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(36))
def test_random_models_against_the_one_shot_socp(seed):
    x, y, alpha, options = random_problem(seed)
    options.pop("sample_weight")
    rng = np.random.default_rng(seed)
    x, given = x.round(3), np.sort(rng.normal(x.mean(), 1, 4))

    def model(at_data, at_given, norm):
        constraints = [
            [],
            [cp.diff(at_given) >= 0],
            [at_given[0] == 1, at_given[1:] <= 0.3],
            [norm <= 0.5],
            [cp.norm(at_given - 1) <= 0.5, at_data >= -0.1],
        ][seed % 5]
        return list(LOSSES.values())[seed % 6](at_data - y) / len(y) + 10 * alpha * norm, constraints

    everywhere, norm = one_shot.network_values(np.append(x, given), **options)
    optimum = one_shot.solve(*model(everywhere[: len(x)], everywhere[len(x) :], norm))
    f = cr.NetworkVariable(1, **options)
    objective, constraints = model(f(x), f(given), f.norm())
    problem = solved(cp.Minimize(objective), constraints)
    agrees(problem, optimum, slack=1e-6)

    net = f.value
    sizes = np.abs(net.outer) * np.hypot(net.inner[:, 0], net.bias * options["penalize_bias"])
    objective, constraints = model(*map(cp.Constant, (values(net, x), values(net, given), sizes.sum())))
    assert objective.value == pytest.approx(problem.value, rel=1e-9, abs=1e-12)
    assert all(np.max(constraint.violation()) < 1e-6 for constraint in constraints)
    assert net.width <= 2 * (len(x) + 4)


@pytest.mark.parametrize("free", [{}, {"skip": True}, {"intercept": True}, {"penalize_bias": False}], ids=str)
@pytest.mark.parametrize("inputs", [1, 2])
def test_fit_written_as_a_problem(inputs, free):
    X, y = engel() if inputs == 1 else (square(4), np.linalg.norm(square(4) - 0.1, axis=1))
    f = cr.NetworkVariable(inputs, **free)
    problem = solved(cp.Minimize(cp.sum_squares(f(X) - y) / (2 * len(y)) + 1e-3 * f.norm()))
    agrees(problem, cr.fit(X, y, 1e-3, tol=1e-7, **free).objective, slack=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("skip", [True, False])
@pytest.mark.parametrize("points", [five_points, six_points, eleven_points])
def test_interpolate_written_as_a_problem(points, skip):
    (x, y), f = points(), cr.NetworkVariable(1, skip=skip)
    direct = cr.interpolate(x, y, skip=skip)
    agrees(solved(cp.Minimize(f.norm()), [f(x) == y]), direct.objective)
    np.testing.assert_allclose(f.value(x), y, atol=1e-7)
    assert not skip or f.value.width == direct.network.width


def test_interpolation_on_a_line_through_the_origin_of_two_inputs():
    (x, y), f = five_points(), cr.NetworkVariable(2, skip=True)
    agrees(solved(cp.Minimize(f.norm()), [f(np.outer(x, [0.6, 0.8])) == y]), 8.203976955807)


def test_equalities_that_the_first_grid_cannot_meet():
    x, f = np.linspace(-1, 1, 1000), cr.NetworkVariable(1, skip=True)
    problem = solved(cp.Minimize(f.norm()), [f(x) == x**2])
    assert problem.result.history[0].objective == np.inf
    agrees(problem, 4.585511310379)


def test_both_constrained_forms_meet_the_penalised_one():
    (x, y), f = engel(), cr.NetworkVariable(1)
    direct = cr.fit(x, y, 1e-2, tol=1e-10)
    size, error = np.abs(direct.network.outer).sum(), cp.sum_squares(f(x) - y) / (2 * len(y))
    limit = f.norm() <= size
    agrees(solved(cp.Minimize(error), [limit]), direct.rmse**2 / 2)
    assert limit.dual_value == pytest.approx(1e-2, rel=1e-3)
    agrees(solved(cp.Minimize(f.norm()), [error <= direct.rmse**2 / 2]), size, slack=1e-6)


@pytest.mark.parametrize("scale", [1e-6, 1e9])
def test_the_answer_does_not_depend_on_the_units_of_y(scale):
    (x, y), f = engel(), cr.NetworkVariable(1)
    problem = solved(cp.Minimize(cp.sum_squares(f(x) - scale * y) / (2 * len(y)) + 1e-3 * scale * f.norm()))
    assert problem.bound / scale**2 <= 6.801369216e-2
    assert (problem.value / scale**2, f.value.width) == (pytest.approx(6.801369215e-2, rel=1e-6), 8)


def test_an_additive_model_with_variables_and_parameters():
    rng = np.random.default_rng(0)
    X, weight = rng.uniform(-1, 1, (30, 3)), cp.Parameter(nonneg=True)
    y = np.abs(X[:, 0]) + np.sin(3 * X[:, 1]) + 2 * X[:, 2]

    def model(first, second, norms):
        slope = cp.Variable()
        cap = slope <= 1.5
        return cp.sum_squares(first + second + slope * X[:, 2] - y) + weight * norms, cap, slope

    f, g = cr.NetworkVariable(1, intercept=True), cr.NetworkVariable(1)
    objective, cap, slope = model(f(X[:, 0]), g(X[:, 1]), f.norm() + g.norm())
    problem = cr.Problem(cp.Minimize(objective), [cap])
    (a, a_norm), (b, b_norm) = (
        one_shot.network_values(X[:, 0], intercept=True),
        one_shot.network_values(X[:, 1]),
    )
    other, other_cap, _ = model(a, b, a_norm + b_norm)
    for weight.value in (0.1, 0.01):
        problem.solve()
        agrees(problem, one_shot.solve(other, [other_cap]))
        assert (slope.value, objective.value) == pytest.approx((1.5, problem.value))
        assert cap.dual_value == pytest.approx(other_cap.dual_value, rel=1e-2)
        assert (problem.result.network.width, problem.result.others) == (f.value.width, (g.value,))


@pytest.mark.slow
def test_quantile_curves_that_do_not_cross():
    rng = np.random.default_rng(1)
    x, grid = rng.uniform(-1, 1, 25), np.linspace(-1.5, 1.5, 13)
    y = np.abs(x) + 0.3 * rng.normal(size=25)

    def loss(high, low, norms):
        return (
            sum(cp.sum(cp.maximum(t * (y - v), (t - 1) * (y - v))) for t, v in ((0.6, high), (0.4, low)))
            + 0.02 * norms
        )

    f, g = cr.NetworkVariable(1, skip=True), cr.NetworkVariable(1, skip=True)
    objective = cp.Minimize(loss(f(x), g(x), f.norm() + g.norm()))
    solved(objective)
    assert (f(grid) - g(grid)).value.min() < -1e-2
    problem = solved(objective, [f(grid) >= g(grid)])
    assert (f(grid) - g(grid)).value.min() > -1e-7
    (a, a_norm), (b, b_norm) = (one_shot.network_values(np.append(x, grid), skip=True) for _ in range(2))
    agrees(problem, one_shot.solve(loss(a[:25], b[:25], a_norm + b_norm), [a[25:] >= b[25:]]))


@pytest.mark.parametrize("point", [2.0, [1.0, -2.0]])
def test_maximising_a_value_gives_the_length_of_the_point(point):
    f = cr.NetworkVariable(np.size(point))
    limit, length = f.norm() <= 3, np.linalg.norm(np.append(point, 1))
    problem = solved(cp.Maximize(f(point)), [limit])
    assert problem.value == pytest.approx(3 * length) == -problem.result.objective
    assert 3 * length * (1 - 1e-9) <= problem.bound <= 3 * length * (1 + 1e-6)
    assert limit.dual_value == pytest.approx(length, rel=1e-5)


def test_duals_have_cvxpys_signs():
    f, t = cr.NetworkVariable(1), cp.Variable()
    ours, plain = f(0.0) == 2, t == 2
    solved(cp.Minimize(f.norm()), [ours])
    cp.Problem(cp.Minimize(cp.abs(t)), [plain]).solve(solver="CLARABEL")
    assert ours.dual_value == pytest.approx(plain.dual_value, rel=1e-5)


@pytest.mark.slow
def test_infeasible_only_when_no_network_is_feasible():
    (x, y), f = eleven_points(), cr.NetworkVariable(1, skip=True)
    objective, least = cp.Minimize(f(0.3)), 13.32841864325
    solved(objective, [f(x) == y, f.norm() <= 1.0001 * least])
    problem = solved(objective, [f(x) == y, f.norm() <= 0.9999 * least], status="infeasible")
    assert (problem.value, f.value) == (np.inf, None)
    assert solved(cp.Maximize(-f.norm()), [f(0) == 1, f([0, 1]) <= 0], status="infeasible").value == -np.inf
    g = cr.NetworkVariable(2)
    solved(cp.Minimize(0), [g([2, 2]) >= 3.01, g.norm() <= 1], status="infeasible")
    solved(cp.Minimize(0), [g([2, 2]) >= 2.99, g.norm() <= 1])


def test_unbounded_only_when_some_neuron_pays_for_itself():
    f = cr.NetworkVariable(1)
    assert solved(cp.Minimize(f.norm() - 1.001 * f(2) / 5**0.5), status="unbounded").value == -np.inf
    assert solved(cp.Minimize(f.norm() - 0.999 * f(2) / 5**0.5)).value == 0
    free = cp.Variable()
    solved(cp.Minimize(f.norm() + free), [f(0) >= 1, f(0) <= 0], status="infeasible")


def test_an_objective_of_zero_on_the_first_grid_is_not_taken_for_optimal():
    f = cr.NetworkVariable(1)
    problem = solved(cp.Minimize(f.norm() - 1.001 * f(2) / 5**0.5), [f.norm() <= 1])
    agrees(problem, -0.001)


@pytest.mark.slow
def test_a_concave_penalty_reweights():
    x, f = np.linspace(-1, 1, 60), cr.NetworkVariable(1, skip=True)
    direct = cr.fit(x, x**2, 1e-4, skip=True, penalty="mixed_log", gamma=1)
    # Without a budget for the dynamic program, `fit` has the same kind of bound as a problem.
    loose = cr.fit(x, x**2, 1e-4, skip=True, penalty="mixed_log", gamma=1, proof_budget=1)
    loss = cp.sum_squares(f(x) - x**2) / 120
    objective = cp.Minimize(loss + 1e-4 * f.penalty("mixed_log", gamma=1))
    problem = solved(objective, status="stationary", solver="CLARABEL")
    sizes = np.abs(f.value.outer)
    assert problem.value == pytest.approx(loss.value + 1e-4 * (sizes + np.log1p(2 * sizes) / 2).sum() / 2)
    assert 0.95 * loose.lower_bound < problem.bound < direct.objective
    assert problem.value < 1.02 * direct.objective
    assert f.value.width < cr.fit(x, x**2, 1e-4, skip=True).network.width / 3


def test_a_concave_penalty_under_equalities():
    (x, y), f = six_points(), cr.NetworkVariable(1, skip=True)
    problem = solved(cp.Minimize(f.penalty("log", gamma=3)), [f(x) == y], status="stationary")
    np.testing.assert_allclose(f.value(x), y, atol=1e-7)
    assert (
        0
        < problem.bound
        < problem.value
        <= np.log1p(3 * np.abs(cr.interpolate(x, y).network.outer)).sum() / 3
    )


@pytest.mark.parametrize("limit", [{"max_rounds": 0}, {"time_limit": 1e-9}])
def test_a_limit_keeps_a_valid_bound(limit):
    (x, y), f = five_points(), cr.NetworkVariable(1, skip=True)
    with pytest.warns(cr.ConvergenceWarning):
        problem = solved(
            cp.Minimize(f.norm()),
            [f(x) == y],
            "time_limit" if "time_limit" in limit else "iteration_limit",
            **limit,
        )
    assert problem.bound < 8.203976955807 < problem.value + 1e-9


@pytest.mark.parametrize(
    "use", [lambda f: cp.sum_squares(f([0, 1]) - 1), lambda f: f.norm(), lambda f: f.penalty()]
)
@pytest.mark.parametrize("solver", [None, "CLARABEL", "SCS"])
def test_a_plain_problem_is_refused(use, solver):
    with pytest.raises(cr.InputError, match=r"write cvxrelu\.Problem"):
        cp.Problem(cp.Minimize(use(cr.NetworkVariable(1)))).solve(solver=solver)


@pytest.mark.parametrize("options", [{}, {"ignore_dpp": True}, {"canon_backend": "SCIPY"}])
@pytest.mark.parametrize("top", [-1, 1], ids=["infeasible", "unbounded"])
def test_a_plain_problem_without_a_solution_is_refused_too(top, options):
    f = cr.NetworkVariable(1)
    with pytest.raises(cr.InputError, match=r"write cvxrelu\.Problem"):
        cp.Problem(cp.Minimize(f(1)), [f(0) >= 0, f(0) <= top]).solve(solver="CLARABEL", **options)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda f: (cp.square(f(0) - 1), []), "nothing bounds the norm of f"),
        (lambda f: (cp.square(f(0) - 1) + 0 * f.norm(), []), "nothing bounds the norm of f"),
        (lambda f: (f.norm(), [f(0) >= 0, f.norm() >= 1]), "constraint 1 is not convex"),
        (lambda f: (-f.norm(), []), "the objective is not convex"),
        (lambda f: (f(0) * f(1) + f.norm(), []), "the objective is not convex"),
        (lambda f: (f(0), [f.penalty() <= 1]), "belongs in the objective"),
        (lambda f: (f.norm(), [f(0) == cp.Variable(integer=True)]), "integer"),
        (lambda f: (cp.Parameter(nonneg=True, name="a") * f.norm(), []), "parameter a has no value"),
        (lambda f: (cp.square(f(0) - np.nan) + f.norm(), []), "NaN"),
        (lambda f: (cp.square(cp.Variable()), []), "no NetworkVariable"),
        (lambda f: (f(cp.Variable()), []), "points as numbers"),
        (lambda f: (f([[1, 2]]), []), r"takes \(K, 1\)"),
        (lambda f: (f([]), []), "at least one point"),
    ],
)
def test_a_model_that_cannot_be_solved_says_why(model, message):
    def attempt():
        objective, constraints = model(cr.NetworkVariable(1, name="f"))
        cr.Problem(cp.Minimize(objective), constraints).solve()

    with pytest.raises(cr.InputError, match=message):
        attempt()


def test_an_unknown_option_is_refused():
    with pytest.raises(cr.InputError, match=r"neither solve nor the solver CLARABEL takes \{'eps'"):
        cr.Problem(cp.Minimize(cr.NetworkVariable(1).norm())).solve(eps=1e-3)


@pytest.mark.parametrize("bound", [2, -1])
def test_the_result_of_a_problem_is_saved(bound):
    f, g = cr.NetworkVariable(1), cr.NetworkVariable(1, skip=True)
    problem = cr.Problem(cp.Minimize(g.norm() - f(1)), [f.norm() <= bound, g([-1, 0, 1]) == [1, 0, 1]])
    problem.solve()
    problem.result.save("model.json")
    loaded = cr.load("model.json")
    assert (loaded.objective, loaded.lower_bound) == (problem.value, problem.bound)
    assert loaded.history == problem.result.history
    assert loaded.others[0].outer.tolist() == problem.result.others[0].outer.tolist()
    cr.plot.save(loaded, "model.png")
    for use in (lambda: loaded.rmse, lambda: cr.plot.fit(loaded)):
        with pytest.raises(cr.InputError, match="needs data"):
            use()
    with pytest.raises(cr.InputError, match="solve that again"):
        cr.grid_problem(loaded)


def _model():
    (x, y), f, g = five_points(), cr.NetworkVariable(1), cr.NetworkVariable(1, skip=True)
    problem = cr.Problem(
        cp.Maximize(-cp.norm1(f(x) - y) - 0.1 * f.norm() - 0.01 * g.norm()), [g(x) == f(x) + x]
    )
    problem.solve()
    return problem.result


@pytest.mark.parametrize(
    "make",
    [
        lambda: plain_fit(*read("engel"), standardize=True),
        lambda: plain_fit(*five_points(), penalty="mixed_log", skip=True),
        lambda: plain_fit(*five_points(), alpha=10),
        lambda: plain_fit(*five_points(), penalize_bias=False, loss=cr.losses.Quantile(0.3)),
        lambda: plain_fit(*five_points(), loss="huber", shape=cr.Shape(convex=True, through=[(3, 1)])),
        lambda: plain_fit(square(3), np.abs(square(3).sum(axis=1)), intercept=True),
        lambda: plain_fit(square(3), np.abs(square(3) - 0.2)),
        lambda: cr.interpolate(*six_points(), method="taut"),
        lambda: cr.interpolate(*six_points(), skip=False),
        lambda: cr.interpolation.max_margin([-2, -1, 1, 2], [1, 0, 0, 1]),
        _model,
    ],
)
def test_the_finite_problem_has_the_results_optimum(make):
    result = make()
    problem = cr.grid_problem(result)
    plain = cp.Problem(problem.objective, problem.constraints)
    assert abs(plain.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10)) == pytest.approx(
        result.objective, rel=1e-5
    )
    f, points = problem.networks[0], np.random.default_rng(0).normal(size=(4, result.solution.n_inputs))
    np.testing.assert_allclose(f(points).value, f.value(points), atol=1e-9)


X20 = np.linspace(-1, 1, 20)
Y20, THREE = np.abs(X20) + 0.1 * np.sin(9 * X20), np.array([-1.0, 0, 1])


def one_shot_on_x20(loss, weight):
    fitted, norm = one_shot.network_values(X20, skip=True)
    return one_shot.solve(loss(fitted - Y20) + weight * norm)


def quartic(r):
    return cp.sum(cp.power(r, 4))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::cvxrelu.ConvergenceWarning")
@pytest.mark.parametrize("size", [1e8, 1e12])
def test_a_tiny_coefficient_or_a_huge_offset_claims_nothing_false(size):
    f, t, u = cr.NetworkVariable(1, skip=True), cp.Variable(), cp.Variable(3)
    for objective, constraints in (
        (t / size, [f.norm() <= t / size, f(THREE) == THREE**2]),
        (f.norm(), [f(THREE) == u / size, u == size * THREE**2]),
        (f.norm(), [f(THREE) == THREE**2 + size]),
    ):
        problem = cr.Problem(cp.Minimize(objective), constraints)
        problem.solve(max_rounds=3)
        assert problem.bound <= 2.001
        assert problem.value >= 1.5


@pytest.mark.parametrize("limit", [1e4, 1e8, 1e12, np.inf])
def test_a_loose_bound_changes_nothing(limit):
    f = cr.NetworkVariable(1, skip=True)
    loose = [f(X20) <= limit, f(X20) >= -limit]
    agrees(solved(cp.Minimize(f.norm()), [f(THREE) == [1, 0, 1], *loose]), 2)
    agrees(
        solved(cp.Minimize(cp.norm1(f(X20) - Y20) + 0.1 * f.norm()), loose), one_shot_on_x20(cp.norm1, 0.1)
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::cvxrelu.ConvergenceWarning")
@pytest.mark.parametrize("size", [1e3, 1e7, 1e10])
@pytest.mark.parametrize(
    ("model", "optimum"),
    [
        (
            lambda f, g, s: (quartic(f(X20) - s * Y20) + 0.01 * s**3 * f.norm(), []),
            lambda s: s**4 * one_shot_on_x20(quartic, 0.01),
        ),
        (lambda f, g, s: (-g(1), [g.norm() <= s, g([0, -1, -0.5]) == 1]), lambda s: -s),
        (lambda f, g, s: (f.norm(), [f(THREE / s) == [1, 0, 1]]), lambda s: 2 * s),
        (lambda f, g, s: (f.norm(), [f(THREE / s) == [1, 0, 1], f.norm() <= 3 * s]), lambda s: 2 * s),
        (lambda f, g, s: (g.norm(), [g(1) >= s, g([0, -1, -0.5]) == 1]), lambda s: s),
        (
            lambda f, g, s: ((cp.norm1(f(X20) - s * Y20) + 0.1 * f.norm()) / s + g.norm(), [g(0) == 2]),
            lambda s: 2 + one_shot_on_x20(cp.norm1, 0.1),
        ),
        (lambda f, g, s: (f.norm(), [cp.sum_squares(f(THREE) - s * THREE**2) <= s**2 / 6]), lambda s: s),
    ],
)
def test_mixed_scales_may_stall_but_claim_nothing_false(model, optimum, size):
    objective, constraints = model(cr.NetworkVariable(1, skip=True), cr.NetworkVariable(1), size)
    problem, best = cr.Problem(cp.Minimize(objective), constraints), optimum(size)
    problem.solve(max_rounds=5)
    slack = abs(best) * (1e-5 + 3 / size)  # two of the optima are known only to within a constant
    assert problem.status not in ("infeasible", "unbounded")
    assert problem.bound <= best + slack
    assert problem.value >= best - slack
    assert problem.status != "optimal" or problem.value <= best + slack


@pytest.mark.slow
@pytest.mark.parametrize("constrained", [False, True])
def test_a_perspective_equals_the_same_model_written_out(constrained):
    x, y = five_points()
    f, s, t = cr.NetworkVariable(1, skip=True), cp.Variable(nonneg=True), cp.Variable()
    values = []
    for term in (cp.perspective(cp.sum_squares(f(x) - y), s), cp.quad_over_lin(f(x) - s * y, s)):
        objective = cp.Minimize((t if constrained else term) + cp.square(s - 1) + 0.05 * f.norm())
        values.append(solved(objective, [term <= t] * constrained).value)
    assert values[0] == pytest.approx(values[1], rel=2e-6)


def test_a_perspective_whose_scale_falls_to_zero():
    x, y = five_points()
    f, s, r = cr.NetworkVariable(1, skip=True), cp.Variable(nonneg=True), cp.Variable(5)
    problem = solved(cp.Minimize(cp.perspective(cp.sum_squares(r), s) + s + 0.1 * f.norm()), [r == f(x) - y])
    assert problem.value == pytest.approx(0.8203976955807, rel=2e-6)
