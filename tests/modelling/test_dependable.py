"""Degenerate models with several inputs, solves that are cut short or repeated, and the advice."""

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import cvxrelu as cr
from cvxrelu.experiments.problems import cone, square
from cvxrelu.modelling import relaxation, solving
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.oracles import Dual
from cvxrelu.refinement.model import Tuning
from cvxrelu.solvers import gateway
from cvxrelu.solvers.conic.model import ConicModel


def interpolation():
    X, f = np.random.default_rng(0).uniform(-1, 1, (40, 2))[10:], cr.NetworkVariable(2, skip=True)
    return cr.Problem(cp.Minimize(f.norm()), [f(X) == np.sin(3 * X[:, 0]) * X[:, 1]])


def poisson_equation(side=11):
    X, f = square(side), cr.NetworkVariable(2, skip=True)
    U = cp.reshape(f(X), (side, side), order="C")
    laplacian = (cp.diff(U, 2, axis=0)[:, 1:-1] + cp.diff(U, 2, axis=1)[1:-1]) * ((side - 1) / 2) ** 2
    objective = cp.sum_squares(laplacian + 1) / side**2 + 1e-3 * f.norm()
    return cr.Problem(cp.Minimize(objective), [f(X[np.abs(X).max(axis=1) == 1]) == 0])


def test_a_degenerate_interpolation_closes_its_gap():
    problem = interpolation()
    assert problem.solve() == pytest.approx(10.59605, rel=1e-6)
    assert problem.status == "optimal"
    assert all(step.lower_bound < 10.59606 for step in problem.result.history)


def test_a_model_that_0_satisfies_always_has_a_network():
    problem = poisson_equation()
    with pytest.warns(cr.ConvergenceWarning, match="raise max_rounds"):
        assert problem.solve(max_rounds=0) <= 81 / 121 * (1 + 1e-9)


@pytest.mark.slow
def test_a_boundary_value_problem_is_proved():
    problem = poisson_equation()
    assert problem.solve() == pytest.approx(4.14214e-3, rel=1e-5)
    assert problem.status == "optimal"


@pytest.mark.parametrize("limits", [{"max_rounds": 7}, {"time_limit": 1}])
def test_a_solve_that_is_cut_short_has_a_valid_bound(limits, simulated_time):
    problem = interpolation()
    with pytest.warns(cr.ConvergenceWarning):
        problem.solve(**limits, callback=lambda _: setattr(simulated_time, "now", 1.01))
    assert (10 if "max_rounds" in limits else -1e-9) < problem.bound < 10.59606


@pytest.mark.slow
@pytest.mark.parametrize("outputs", [1, 2])
def test_least_squares_goes_to_fit_and_ends_as_the_conic_rounds_do(outputs, monkeypatch):
    X, y = cone(5)
    y, weights = np.column_stack([y, X[:, 0] ** 2])[:, :outputs].squeeze(), 1 + np.arange(25) % 3
    f = cr.NetworkVariable(2, n_outputs=outputs, intercept=True)
    problem = cr.Problem(cp.Maximize(7 - cp.sum(weights @ cp.square(y - 2 * f(X))) - f.norm()))
    quick = problem.solve(), problem.bound
    assert (problem.status, len(problem.result.history)) == ("optimal", 1)
    monkeypatch.setattr(solving, "as_fit", lambda *_: None)
    assert (problem.solve(warm_start=False), problem.bound) == pytest.approx(quick, rel=2e-6)
    assert len(problem.result.history) > 1


def test_a_fit_that_is_not_the_problem_proves_nothing(monkeypatch):
    x, f, true = np.linspace(-1, 1, 20), cr.NetworkVariable(1), solving.as_fit
    problem = cr.Problem(cp.Minimize(cp.sum_squares(f(x) - x**2) + 0.1 * f.norm()))
    best = problem.solve()
    wrong = lambda fit: fit._replace(spec=fit.spec.on(cr.core.Data.checked(x, 2 * x**4)))  # noqa: E731
    monkeypatch.setattr(solving, "as_fit", lambda plain: wrong(true(plain)))
    assert problem.solve(warm_start=False) == pytest.approx(best, rel=2e-6)
    assert (problem.result.route, problem.bound <= best) == ("conic", True)


def test_a_second_solve_starts_from_the_last_network(capsys):
    (X, y), f, alpha = cone(5), cr.NetworkVariable(2), cp.Parameter(nonneg=True, value=0.1)
    problem = cr.Problem(cp.Minimize(cp.sum(cp.huber(f(X) - y, 0.02)) + alpha * f.norm()))
    problem.solve()
    alpha.value = 0.101
    best = problem.solve(verbose=True)
    warm, lines = problem.result.history, capsys.readouterr().out.splitlines()
    assert problem.solve(warm_start=False) == pytest.approx(best, rel=2e-6)
    assert warm[0].objective < 1.001 * best < problem.result.history[0].objective
    assert len(lines) == len(warm)
    assert f"{best:.9g}" in lines[-1]


@pytest.mark.parametrize(
    ("shift", "size", "limit", "options", "advice"),
    [
        (0, 1, 5, {}, "too degenerate"),
        (0, 1e8, 5e8, {}, "too degenerate"),
        (0, 1, 1e9, {}, "differ in size by a factor of 1e.09"),
        (1e7, 1, 5, {}, "far from 0 beside their range"),
        (0, 1, 5, {"solver": "HIGHS"}, "to use CLARABEL"),
        (0, 1, 5, {"max_step_fraction": 0.9}, "leave those options out"),
    ],
)
def test_the_advice_fits_the_cause(shift, size, limit, options, advice, monkeypatch):
    answer, f = gateway.solve_scaled, cr.NetworkVariable(1, skip=True, penalize_bias=False)
    monkeypatch.setattr(
        gateway, "solve_scaled", lambda *given, **more: answer(*given, **more)._replace(bound=0.0)
    )
    monkeypatch.setattr(ConicModel, "tuning", property(lambda _: Tuning(1, 1e-10, 9, 0, 0, 0)))
    constraints = [f(shift + np.array([-1, 0, 1])) == [size, 0, size], f(shift + 0.5) <= limit]
    with pytest.warns(cr.ConvergenceWarning, match=advice):
        cr.Problem(cp.Minimize(f.norm()), constraints).solve(**options)


@pytest.mark.parametrize(("solver", "used"), [("SCS", "SCS"), ("HIGHS", "CLARABEL")])
def test_the_named_solver_seeks_a_feasible_point_if_it_takes_cones(solver, used, monkeypatch):
    answer, solvers, f = gateway.solve_scaled, set(), cr.NetworkVariable(1)

    def recorded(problem, name, *rest, **more):
        report = answer(problem, name, *rest, **more)
        if report.solved and any(each.name() == "free terms" for each in problem.variables()):
            solvers.add(name)
        return report

    monkeypatch.setattr(gateway, "solve_scaled", recorded)
    problem = cr.Problem(cp.Minimize(f.norm()), [f([-1, 0, 1]) == [1, 0, 1], f.norm() <= 0.1])
    problem.solve(solver)
    assert (problem.status, solvers) == ("infeasible", {used})


@pytest.mark.slow
def test_the_networks_can_be_plotted():
    f, g = cr.NetworkVariable(1, skip=True), cr.NetworkVariable(2, skip=True)
    X, y = cone(3)
    constraints = [f.integral([0, 1, 2], [1, 2, 3]) == [1, 0, 1], f.on(0, 3) >= -0.1, g(X) == y]
    problem = cr.Problem(cp.Minimize(f.norm() + g.norm()), constraints)
    problem.solve()
    graph, dual, *_ = cr.plot.summary(problem.result, Figure()).axes
    x, heights = graph.lines[0].get_data()
    assert (x[0], x[-1], heights) == (0, 3, pytest.approx(f.value(x)))
    curve, neurons = (line.get_ydata() for line in dual.lines)
    assert np.abs(curve).max() <= 1 + 1e-4
    assert neurons == pytest.approx(np.sign(f.value.outer), abs=1e-3)
    surface = cr.plot.summary(problem.result_for(g), Figure()).axes[0]
    assert surface.get_title() == f"Width {g.value.width}"


@pytest.mark.filterwarnings("ignore::cvxrelu.ConvergenceWarning")
def test_a_huge_norm_that_nothing_caps_is_not_infeasible():
    f, t, u = cr.NetworkVariable(1, skip=True), cp.Variable(), cp.Variable()
    for cap in ([], [t <= 1e5 * u, u <= 1e5]):
        problem = cr.Problem(cp.Minimize(t), [f([0, 1e-9, 1]) == [0, 1, 0], f.norm() <= t, *cap])
        problem.solve(max_rounds=2)
        assert problem.bound <= 1.001e9


def test_atoms_that_fail_at_a_trial_point_still_solve():
    x, f, S = np.linspace(-1, 1, 4), cr.NetworkVariable(1), cp.Variable((4, 4), PSD=True)
    residual = f(x) - x**2
    plain = cr.Problem(cp.Minimize(cp.sum_squares(residual) + 0.1 * f.norm())).solve()
    for misfit, constraints in (
        (cp.quad_form(residual, sparse.eye(4).tocsc()), []),
        (t := cp.Variable(), [cp.matrix_frac(residual, S) <= t, cp.lambda_max(S) <= 1]),
    ):
        problem = cr.Problem(cp.Minimize(misfit + 0.1 * f.norm()), constraints)
        assert problem.solve(tol=1e-5) == pytest.approx(plain, rel=2e-5)


@pytest.mark.parametrize("options", [{"skip": True}, {}, {"penalize_bias": False}])
def test_the_first_cut_alone_is_valid_for_a_dual_that_is_not_orthogonal(options):
    x, f = np.linspace(-1, 2, 12), cr.NetworkVariable(1, **options)
    y, best = np.abs(x) + 30, cr.fit(x, np.abs(x) + 30, 1e-2, **options)
    (proxy,) = PlainProblem(cp.Problem(cp.Minimize(cp.sum(f(x)) + f.norm()))).proxies
    bounds = []
    for dual in (best.certificate.dual, best.certificate.dual + 1e-4):
        peak, values, norm = (
            proxy.block.atoms.oracle(None)(Dual(dual), 0).peak,
            cp.Variable(12),
            cp.Variable(),
        )
        cut = relaxation.one_cut(*proxy.limits(proxy.observations), values, norm, dual, peak)
        objective = cp.Minimize(cp.sum_squares(values - y) / 24 + 1e-2 * norm)
        bounds.append(cp.Problem(objective, [*cut, norm >= 0]).solve(solver="CLARABEL"))
    assert bounds[0] == pytest.approx(best.objective, rel=1e-5)
    assert bounds[1] <= best.objective * (1 + 1e-6)
