"""Statements that are easy to misread: a tiny but costly violation, kernels in columns, and narrow domains."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import cvxrelu as cr


def test_the_fit_without_constraints_does_not_stand_if_a_tiny_violation_is_worth_much():
    x, y = np.arange(7.0), np.array([1e-3, 0, 0, 0, 1e5, 2e5, 3e5])
    f, weights = cr.NetworkVariable(1, skip=True), np.repeat([1e3, 1], [4, 3])
    objective = cp.sum_squares(cp.multiply(weights, f(x) - y)) + 1e-4 * f.norm()
    # The first row costs 1, and the kink at 3 costs alpha times its change of slope times the node's length.
    assert cr.Problem(cp.Minimize(objective), [f(0.0) == 0]).solve() == pytest.approx(
        1 + 10 * 10**0.5, rel=1e-4
    )


def test_kernels_may_lie_along_any_axis_of_a_spline():
    t, f = np.linspace(0, 1, 5), cr.NetworkVariable(1, skip=True)
    integrals = f.integral(0, 1, CubicSpline(t, np.array([1 + 0 * t, t]), axis=1))
    cr.Problem(cp.Minimize(f.norm() + cp.sum_squares(f(t) - 1))).solve()
    assert integrals.value == pytest.approx([1, 0.5], abs=1e-6)


def test_an_atom_with_a_narrow_domain_does_not_hide_the_norm():
    x, y, f = np.linspace(0, 1, 6), np.array([0, 3, 1, 4, 2, 5.0]), cr.NetworkVariable(1, skip=True)
    problem = cr.Problem(cp.Minimize(cp.sum(cp.kl_div(f(x) - y, 1)) + f.norm()))
    problem.solve()
    assert problem.status == "optimal"


@pytest.mark.slow
def test_a_limit_on_the_slope_that_an_equation_makes_tight_at_its_end():
    edges, shares = np.array([-1.5, -1, -0.5, 0, 1, 3, 8]), np.array([8, 72, 64, 60, 28, 3]) / 235
    g = cr.NetworkVariable(1, skip=True)
    known = [g.integral(edges[:-1], edges[1:]) == shares, g.derivative(8) == 0, g.on(-1.5, 8) >= 0]
    problem = cr.Problem(cp.Minimize(g.norm()), [*known, g.on(0, 8).derivative() <= 0])
    problem.solve(max_rounds=20)
    assert problem.status == "optimal"
