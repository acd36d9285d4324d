"""The table of routes: which route the options choose, and that a solver which is named is the one that runs."""

import cvxpy as cp
import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu.solvers import routes
from problems import noisy_curve

LINE, PLANE = (60, 1), (150, 2)
CASES = [
    (LINE, {}, "hybrid"),
    (LINE, {"solver": "CLARABEL"}, "arcs"),
    (LINE, {"solver": "scs"}, "arcs"),
    (LINE, {"solver": "OSQP"}, "grid"),
    (LINE, {"solver": "CLARABEL", "penalty": "log"}, "grid"),
    (PLANE, {"solver": "CLARABEL"}, "grid"),
    (LINE, {"method": "grid"}, "grid"),
    (LINE, {"method": "socp"}, "socp"),
    (LINE, {"solver": "newton"}, "newton"),
    (LINE, {"solver": "proximal", "tol": 0.1}, "proximal"),
    (LINE, {"loss": "absolute"}, "interior-point"),
    (LINE, {"loss": "poisson"}, "interior-point"),
    (LINE, {"loss": "softmax"}, "barrier"),
    (LINE, {"loss": "softmax", "solver": "CLARABEL"}, "conic"),
    (LINE, {"loss": "absolute", "solver": "CLARABEL"}, "conic"),
    (LINE, {"loss": "absolute", "method": "grid"}, "conic"),
]


@pytest.fixture
def solvers_called(monkeypatch):
    """The name of the solver for each problem that is compiled in CVXPY."""
    names, compile_for = [], cp.Problem.get_problem_data

    def recorded(problem, solver, **options):
        names.append(solver)
        return compile_for(problem, solver, **options)

    monkeypatch.setattr(cp.Problem, "get_problem_data", recorded)
    return names


@pytest.mark.parametrize(("size", "options", "route"), CASES)
def test_the_result_names_the_route_that_ran(size, options, route, solvers_called):
    X, y = noisy_curve(options.get("loss", "squared"), *size)
    result = cr.fit(X, np.digitize(y, [0, 1]) if options.get("loss") == "softmax" else y, 3e-3, **options)
    assert (result.route, result.status.proved) == (route, True)
    assert (result.settings.solver or "").upper() == options.get("solver", "").upper()
    if route in ("arcs", "grid", "socp", "conic"):
        assert set(solvers_called) == {options.get("solver", "CLARABEL").upper()}
        # The first entry of a convex solve's history is its start, and each later one follows a round.
        assert "penalty" in options or len(solvers_called) >= len(result.history) - 1
    elif route != "hybrid":
        assert not solvers_called


def test_every_route_is_among_the_cases():
    assert {route.name for route in routes.ROUTES} == {route for _, _, route in CASES}


def test_a_named_solver_also_runs_while_alpha_is_chosen(solvers_called):
    result = cr.fit(*noisy_curve("squared", 40), "bic", solver="OSQP", skip=True)
    assert set(solvers_called) == {"OSQP"}
    assert len(solvers_called) >= len(result.selection.alphas) - 1


@pytest.mark.parametrize(("solver", "route"), [(None, "start-from-fit"), ("CLARABEL", "conic")])
def test_a_problem_starts_from_fit_only_if_no_solver_is_named(solver, route):
    (x, y), f = noisy_curve("squared", 30), cr.NetworkVariable(1)
    problem = cr.Problem(cp.Minimize(cp.sum_squares(f(x) - y) / 60 + 1e-2 * f.norm()))
    assert problem.solve(solver) == pytest.approx(cr.fit(x, y, 1e-2).objective, rel=2e-6)
    assert problem.result.route == route
