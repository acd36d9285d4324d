"""A false bound must stop the solve, and never show as a gap of 0. Each test plants one."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu import losses
from cvxrelu.auditing import reference
from cvxrelu.bounds import squares
from cvxrelu.bounds.lagrangian import Lagrangian, SoftmaxLagrangian
from cvxrelu.bounds.objective import reconciled
from cvxrelu.cli import main
from cvxrelu.experiments.problems import cone, five_points
from cvxrelu.interpolation import bounds as interpolation
from cvxrelu.interpolation import several_bound
from cvxrelu.solvers import gateway
from cvxrelu.solvers.squares.model import SquaresModel

x, y = five_points()


def inflate(monkeypatch, owner, name, change):
    true = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **more: change(true(*given, **more)))


def by(factor):
    return lambda certificate: replace(certificate, lower_bound=certificate.lower_bound * factor)


def test_only_an_excess_within_the_margin_is_forgiven():
    assert [reconciled(bound, 1.0, 1e-9) for bound in (0.5, 1 + 1e-10)] == [0.5, 1.0]
    with pytest.raises(cr.InternalError, match="exceeds"):
        reconciled(1 + 1e-8, 1.0, 1e-9)


@pytest.mark.parametrize(
    ("factor", "solve"),
    [
        (1 + 1e-9, lambda: cr.fit(x, y, 1e-2, tol=1e-11)),
        (1.001, lambda: cr.fit(x, y, 1e-2, solver="newton")),
        (1.1, lambda: cr.fit(x, y, 1e-2, penalty="log", gamma=1e-2)),
        (1.1, lambda: cr.fit(*cone(4), 1e-2)),
        (1.001, lambda: cr.crosscheck(x, y, 1e-2)),
    ],
)
def test_least_squares(factor, solve, monkeypatch):
    inflate(monkeypatch, squares, "certify", by(factor))
    with pytest.raises(cr.InternalError, match="exceeds"):
        solve()


@pytest.mark.parametrize(
    "options", [*({"loss": name} for name in list(losses.KINDS)[1:]), {"shape": "convex"}]
)
def test_other_losses_and_shapes(options, monkeypatch):
    for kind in (Lagrangian, SoftmaxLagrangian):
        inflate(monkeypatch, kind, "bound", lambda bound: bound * 1.01)
    with pytest.raises(cr.InternalError, match="exceeds"):
        cr.fit(x, y > 0, 1e-2, **options)


@pytest.mark.parametrize(
    "solve",
    [
        lambda: cr.interpolate(x, y, "taut"),
        lambda: cr.interpolate(x, y),
        lambda: cr.interpolation.max_margin(x, y > 0),
    ],
)
def test_interpolation(solve, monkeypatch):
    inflate(monkeypatch, interpolation, "peak_of_eta", lambda peak: peak * (1 - 1e-8))
    with pytest.raises(cr.InternalError, match="exceeds"):
        solve()


def test_an_audited_network_refutes_a_bound_too(monkeypatch):
    best = cr.fit(x, y, 1e-2, tol=1e-10).network
    inflate(
        monkeypatch,
        reference.ReferenceFit,
        "solve",
        lambda ours: ours._replace(lower_bound=ours.objective * 1.001),
    )
    with pytest.raises(cr.InternalError, match="exceeds"):
        cr.audit(best, x, y, 1e-2)


def test_a_bound_that_rests_on_clarabel_is_dropped(monkeypatch):
    inflate(monkeypatch, gateway, "solve_scaled", lambda answer: answer._replace(bound=answer.bound * 1.01))
    f = cr.NetworkVariable(1, skip=True)
    problem = cr.Problem(cp.Minimize(f.norm()), [f([-1, 0, 1]) == [1, 0, 1]])
    with pytest.warns(cr.ConvergenceWarning):
        problem.solve()
    assert (problem.status, problem.bound) == ("stalled", -np.inf)


def test_a_status_that_the_gap_does_not_earn(monkeypatch):
    monkeypatch.setattr(SquaresModel, "verdict", lambda *_: cr.Status.OPTIMAL)
    with pytest.raises(cr.InternalError, match="contradicts itself"):
        cr.fit(x, y, 1e-2)


def test_the_command_says_so_and_exits_1(monkeypatch, capsys):
    inflate(monkeypatch, squares, "certify", by(1.1))
    assert main(["fit", "data/nile.csv", "--alpha", "0.01"]) == 1
    assert "bug in cvxrelu" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "solve"), [("certify_dual", cr.interpolate), ("certify_margins", cr.interpolation.max_margin)]
)
def test_the_least_norm_with_several_inputs(name, solve, monkeypatch):
    inflate(monkeypatch, several_bound, name, by(1.01))
    with pytest.raises(cr.InternalError, match="exceeds"):
        solve([[0, 0], [0, 1], [1, 0], [1, 1]], [-1, 1, 1, -1])
