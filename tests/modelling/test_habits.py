"""A `Problem` behaves as a user of CVXPY expects, or says why it cannot."""

import cvxpy as cp
import numpy as np
import pytest

import cvxrelu as cr
import one_shot
from cvxrelu.experiments.problems import cone
from cvxrelu.solvers import gateway

X = np.linspace(-1, 1, 12)
Y = np.sin(3 * X) + X**2


def solved(objective, constraints=(), **options):
    problem = cr.Problem(cp.Minimize(objective), list(constraints))
    problem.solve(**options)
    assert problem.status == "optimal"
    return problem


def lasso(f):
    return cp.sum_squares(f(X) - Y) + 0.1 * f.norm()


@pytest.mark.parametrize(
    "use",
    [
        lambda problem: problem.get_problem_data("CLARABEL"),
        lambda problem: problem.unpack(None),
        lambda problem: problem.unpack_results(None, None, None),
        lambda problem: problem.backward(),
        lambda problem: problem.derivative(),
        lambda problem: problem.solution,
        lambda problem: problem.size_metrics,
        lambda problem: problem.solve(requires_grad=True),
        lambda problem: problem.solve(gp=True),
        lambda problem: problem.solve(solver_path=["SCS"]),
    ],
)
def test_what_needs_a_finite_problem_points_to_grid_problem(use):
    f = cr.NetworkVariable(1)
    with pytest.raises(cr.InputError, match="grid_problem"):
        use(cr.Problem(cp.Minimize(f.norm()), [f([-1, 0, 1]) == [1, 0, 1]]))


def test_every_public_member_of_cvxpys_problem_has_been_considered():
    right_as_it_is = {
        *(
            "atoms",
            "constants",
            "constraints",
            "objective",
            "parameters",
            "param_dict",
            "variables",
            "var_dict",
        ),
        *("is_constant", "is_dcp", "is_dgp", "is_dnlp", "is_dpp", "is_dqcp", "is_mixed_integer"),
        *("copy", "tree_copy", "expr", "get_data", "format_labeled", "canonical_form"),
        *(
            "status",
            "value",
            "solver_stats",
            "compilation_time",
            "register_solve",
            "REGISTERED_SOLVE_METHODS",
        ),
    }
    assert {name for name in dir(cp.Problem) if name[0] != "_"} <= right_as_it_is | vars(cr.Problem).keys()


def test_arithmetic_on_problems_keeps_the_networks():
    f, t = cr.NetworkVariable(1), cp.Variable()
    ours, plain = cr.Problem(cp.Minimize(f.norm()), [f(0) == 2]), cp.Problem(cp.Minimize(t), [t >= 1])
    for each in (
        -ours,
        2 * ours,
        ours * 2,
        ours / 2,
        ours + plain,
        sum([ours, ours]),
        plain - (-ours),
        ours.copy(),
    ):
        assert type(each) is cr.Problem
    assert (plain + 3 * ours).solve() == pytest.approx(7)
    assert (ours.is_lp(), ours.is_qp()) == (False, False)


def test_options_reach_the_solver_and_its_statistics_come_back(monkeypatch):
    f, seen, compiled = cr.NetworkVariable(1), [], gateway._compiled
    monkeypatch.setattr(gateway, "_compiled", lambda *given: seen.append(given[1::2]) or compiled(*given))
    problem = solved(f.norm(), [f([-1, 0, 1]) == [1, 0, 1]], solver="HIGHS", presolve="off", ignore_dpp=True)
    stats = problem.solver_stats
    assert (stats.solver_name, stats.num_iters) == ("HIGHS", len(problem.result.history))
    assert min(stats.solve_time, problem.compilation_time) > 0
    # The bound is Clarabel's, and the caller's options must not touch it.
    assert {(each[0], bool(each[1:] and each[1])) for each in seen} == {("HIGHS", True), ("CLARABEL", False)}


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["HIGHS"])
def test_a_less_accurate_solver_ends_optimal_or_is_blamed(solver, recwarn):
    f = cr.NetworkVariable(1, skip=True)
    problem = cr.Problem(cp.Minimize(lasso(f)), [f([0.0]) == 0])
    fitted, norm = one_shot.network_values(np.append(X, 0), skip=True)
    optimum = one_shot.solve(cp.sum_squares(fitted[:-1] - Y) + 0.1 * norm, [fitted[-1] == 0])
    assert problem.solve(solver) == pytest.approx(optimum, rel=1e-4)
    assert problem.bound <= optimum * (1 + 1e-7)
    assert problem.status == "optimal" or "to use CLARABEL" in str(recwarn.pop(cr.ConvergenceWarning).message)


def test_a_callback_sees_the_network_and_the_variables_of_each_round():
    f, t, seen = cr.NetworkVariable(1, skip=True), cp.Variable(), []
    objective = t + 0.1 * f.norm()
    constraint = cp.norm(f(X) - 1e6 - Y) <= t
    solved(
        objective, [constraint], callback=lambda step: seen.append((step.objective, objective.value, f.value))
    )
    assert len({id(network) for _, _, network in seen}) == len(seen) > 1
    assert [each[0] for each in seen] == pytest.approx([each[1] for each in seen], rel=1e-9)


@pytest.mark.slow
def test_a_power_keeps_its_exact_exponent():
    f, (fitted, norm) = cr.NetworkVariable(1, skip=True), one_shot.network_values(X, skip=True)
    optimum = one_shot.solve(cp.sum(cp.power(cp.abs(fitted - Y), 1.6667, approx=False)) + 0.1 * norm)
    problem = solved(cp.sum(cp.power(cp.abs(f(X) - Y), 1.6667)) + 0.1 * f.norm())
    assert problem.bound <= optimum * (1 + 1e-7)
    assert problem.value == pytest.approx(optimum, rel=1.1e-6)


def test_an_indicator_is_its_constraints_and_a_finite_set_is_refused():
    f = cr.NetworkVariable(1, skip=True)
    indicator = cp.transforms.indicator([f([-1, 1]) == 1, f.on(-0.5, 0.5) <= 0])
    assert solved(f.norm() + indicator).value == pytest.approx(4, rel=1e-6)
    with pytest.raises(cr.InputError, match="integer model"):
        solved(f.norm(), [cp.FiniteSet(f(0), [1, 2])])


def test_abs_on_an_interval_is_two_limits_and_shows_where_they_bind():
    f = cr.NetworkVariable(1, skip=True)
    both, idle = cp.abs(f.on(-2, 2)) <= 1, f.on(-2, 2).derivative() <= 50
    problem = solved(f.norm(), [both, idle, f([0, 1]) == [0, 1]])
    # The line through the two points must bend at 1, and somewhere on the left to reach -1 at -2.
    assert problem.value == pytest.approx(
        solved(f.norm(), [f([-2, 0, 1, 2]) == [-1, 0, 1, 1]]).value, rel=1e-6
    )
    points, multipliers = problem.binding(both)
    assert points[:2] == pytest.approx([-2, 1])
    assert ((points >= 1 - 1e-6) | (points == -2)).all()
    assert multipliers.sum() == pytest.approx(both.dual_value, rel=1e-5)
    assert not len(problem.binding(idle).points)
    with pytest.raises(cr.InputError, match="no constraint on an interval"):
        problem.binding(problem.constraints[2])


@pytest.mark.slow
@pytest.mark.parametrize(
    "limit",
    [
        lambda pair, at: cp.square(at(pair)[0]) + cp.exp(at(pair)[1]) <= 2,
        lambda pair, at: cp.norm(at(pair) - [0.2, 0]) <= 0.7,
    ],
)
def test_a_convex_limit_holds_on_the_whole_interval(limit):
    pair, targets = cr.NetworkVariable(1, n_outputs=2, skip=True), np.column_stack([Y, X])[::3]
    objective = cp.sum_squares(pair(X[::3]) - targets) + 0.3 * pair.norm()
    problem = solved(objective, [limit(pair, lambda f: f.on(-1, 1))], tol=1e-4)
    assert (
        max(limit(pair, lambda f, x=x: f(x)).violation() for x in [*pair.value.kinks.clip(-1, 1), -1, 1])
        < 1e-6
    )
    at_points = solved(objective, [limit(pair, lambda f, x=x: f(x)) for x in [*X[::3], 1]], tol=1e-4)
    assert at_points.bound <= problem.value <= 1.05 * at_points.value


@pytest.mark.slow
def test_least_squares_with_a_concave_penalty_gets_what_fit_gets():
    x, f = np.linspace(-1, 1, 50), cr.NetworkVariable(1, skip=True)
    y = np.sin(5 * x) + 0.1 * np.random.default_rng(0).normal(size=50)
    direct = cr.fit(x, y, 1e-2, penalty="log", gamma=5, skip=True, proof_budget=1e6)
    objective = cp.sum_squares(f(x) - y) + f.penalty("log", gamma=5)
    problem = cr.Problem(cp.Minimize(objective), [f(0) <= 10])
    assert (
        problem.solve(proof_budget=1e6) == pytest.approx(100 * direct.objective, rel=1e-6) == objective.value
    )
    assert problem.bound == pytest.approx(100 * direct.lower_bound, rel=1e-3)
    assert problem.status == direct.status


@pytest.mark.parametrize(
    ("misfit", "route"),
    [
        (lambda r: cp.quad_over_lin(r, 3) + cp.sum_squares(2 * r[:5] - 1) - 2, "start-from-fit"),
        (lambda r: cp.mean(cp.multiply(1 + X, cp.square(r))), "start-from-fit"),
        # The last two are least squares at most points, but not everywhere.
        pytest.param(
            lambda r: cp.sum_squares(r) + cp.square(r[3] - r[8] - 1), "conic", marks=pytest.mark.slow
        ),
        pytest.param(lambda r: cp.sum_squares(r) + cp.pos(1 - r[3]), "conic", marks=pytest.mark.slow),
    ],
)
def test_squares_are_read_from_the_expression(misfit, route):
    f, (fitted, norm) = cr.NetworkVariable(1, skip=True), one_shot.network_values(X, skip=True)
    optimum, problem = (
        one_shot.solve(misfit(fitted - Y) + 0.1 * norm),
        solved(misfit(f(X) - Y) + 0.1 * f.norm()),
    )
    assert (problem.result.route, problem.value) == (route, pytest.approx(optimum, rel=1.1e-6))
    assert problem.bound <= optimum + 1e-8 * abs(optimum)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"skip": True, "nonneg": True}], ids=str)
def test_the_reduced_quadratic_agrees_with_the_whole_problem(options, monkeypatch):
    (points, y), f, t = cone(3), cr.NetworkVariable(2, **options), cp.Variable(nonneg=True)
    values, dense_solves, solve = f(points), [], gateway.solve_dense
    objective = (
        cp.sum_squares(values - 64 * y)
        + 3 * cp.sum_squares(cp.diff(values[:4]))
        + cp.square(t)
        + 4 * f.norm()
    )
    constraints = [values[5] == 64 * y[5] + 9 - t, cp.norm1(values[-3:] - 20) <= 12]
    monkeypatch.setattr(gateway, "solve_dense", lambda *given: dense_solves.append(1) or solve(*given))
    answers = []
    for solver in (None, "CLARABEL"):
        problem = solved(objective, constraints, solver=solver)
        answers.append(
            [
                problem.value,
                problem.bound,
                t.value,
                *(each.dual_value for each in constraints),
                len(dense_solves),
            ]
        )
    assert answers[0] == pytest.approx(answers[1], rel=2e-3)
    assert max(each[1] for each in answers) <= min(each[0] for each in answers) * (1 + 1e-9)
    assert dense_solves


def test_the_relaxation_is_solved_only_in_rounds_that_it_could_end(monkeypatch):
    f, calls, bound = cr.NetworkVariable(1, skip=True), [], cr.modelling.solving.UserModel.bound
    monkeypatch.setattr(
        cr.modelling.solving.UserModel, "bound", lambda *given: calls.append(1) or bound(*given)
    )
    problem = solved(cp.norm(f(X) - Y) + 0.1 * f.norm())
    assert len(calls) < len(problem.result.history)
