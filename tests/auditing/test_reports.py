"""Reports say what was audited and what was found, and nothing that a reader could take the wrong way."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pwlf
import pytest
from sklearn.linear_model import Lasso
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvxrelu as cr
from cvxrelu.auditing.table import RouteRow
from cvxrelu.cli import main
from problems import objective, values

X = np.linspace(-1, 1, 25)
Y = np.abs(X - 0.1) + 0.25 * np.sin(4 * X)
WEIGHTS = np.exp(2 * X)
CONCAVE = {"penalty": "log", "gamma": 5}


@pytest.mark.parametrize("order", [slice(None), np.random.default_rng(0).permutation(25)])
def test_a_weighted_pwlf_fit_is_audited_with_its_weights(order):
    model = pwlf.PiecewiseLinFit(X, Y, weights=WEIGHTS)
    best = cr.breakpoints(X, Y, 1, sample_weight=WEIGHTS**2).network
    squares = model.fit_with_breaks([-1, -best.bias[0] / best.inner[0, 0], 1])
    report = cr.audit(model, X[order], Y[order])
    assert (report.verdict, report.own_objective) == ("within tolerance", pytest.approx(squares))
    assert "weights" in report.notes[0]


def test_weights_that_are_not_used_are_named():
    model = pwlf.PiecewiseLinFit(X, Y, weights=WEIGHTS)
    model.fit_with_breaks([-1, 0, 1])
    assert "to other rows, so they are not used" in str(cr.audit(model, X[1:], Y[1:]))
    assert "replaces its own weights" in str(cr.audit(model, X, Y, sample_weight=WEIGHTS))
    assert "replaces" not in str(cr.audit(model, X, Y, sample_weight=3 * WEIGHTS**2))
    assert "they are not used" in str(cr.audit(cr.fit(X, Y, 0.01, sample_weight=WEIGHTS), X[1:], Y[1:]))


def test_a_forced_pwlf_fit_is_audited_through_its_points():
    model = pwlf.PiecewiseLinFit(X, Y)
    model.fit_with_breaks_force_points([-1, 1], [0.0], [2.0])
    report = cr.audit(model, X, Y)
    assert (report.suboptimality[0] < 1e-6, "through (0, 2)" in report.problem) == (True, True)
    assert "far from" not in report.summary
    assert "through (0, 2)" in cr.audit(model, X, Y, 1e-3).problem
    model.fit_with_breaks([-1, 1])
    report = cr.audit(model, X, Y)
    assert (report.verdict, "not imposed" in report.notes[0]) == ("within tolerance", True)


def test_a_positive_lasso_and_its_unrecorded_weights_are_named():
    nodes = np.array([[1.0, 0], [-1, 0]])
    model = Lasso(alpha=1e-3, positive=True).fit(np.maximum(np.outer(X, nodes[:, 0]), 0), Y)
    first, second = cr.audit(model, X, Y, nodes=nodes).notes
    assert ("positive" in first, "sample weights" in second) == (True, True)


@pytest.mark.slow
def test_a_concave_cross_check_says_that_the_minima_differ():
    table = cr.crosscheck(
        X[::4], Y[::4], 1e-2, routes={"poor": lambda *_: cr.Network([1], [0], [1])}, **CONCAVE
    )
    found = [row.objective for row in table.rows if row.network]
    assert (table.different_minima, table.spread) == (True, pytest.approx(1 - min(found) / max(found)))
    assert "DIFFERENT MINIMA" in str(table)
    assert "consistent" not in str(table)
    assert not any(row.status == "optimal" and row.gap > 1e-6 for row in table.rows)
    same = replace(table, rows=(RouteRow(route="one", time=0, objective=1.0, gap=0.5),) * 2)
    assert str(same).endswith("consistent, but their minimum is not proved to be global")


@pytest.mark.slow
@pytest.mark.parametrize("turn", [0.01, -0.01])
def test_turned_nodes_are_told_which_way_to_move(turn):
    best = cr.fit(X, Y, 1e-3, **CONCAVE).network
    angles = np.arctan2(best.bias, best.inner[:, 0]) + turn
    turned = cr.Network(np.cos(angles), np.sin(angles), best.outer)
    report = cr.audit(turned, X, Y, 1e-3, **CONCAVE)
    moved, first = report.movement.network, report.movement.neurons[0]
    assert np.arctan2(moved.bias, moved.inner[:, 0])[first] - angles[first] == pytest.approx(-turn, rel=0.3)
    after = objective(moved, X, Y, 1e-3, lambda t: np.log1p(5 * t) / 5)
    assert report.objective - after == pytest.approx(report.movement.gain)
    assert f"move       the kink of neuron {first} from" in str(report)
    at_best = cr.audit(best, X, Y, 1e-3, **CONCAVE)
    assert at_best.movement is None
    assert "these should move" in str(replace(report, local=at_best.local))


def test_a_move_with_two_inputs_and_a_free_constant_gains_what_it_says():
    x = np.random.default_rng(0).normal(size=(12, 2))
    y = values(cr.Network([[1, 1]], [0.2], [1]), x) + 1
    report = cr.audit(cr.Network([[2, 1], [0, 0]], [0, -1], [0.5, 1], intercept=0.5), x, y, 0.01, tol=1e-3)
    after = objective(report.movement.network, x, y, 0.01)
    assert (report.objective - after, report.movement.neurons) == (pytest.approx(report.movement.gain), (0,))
    assert "move       node 0 by (" in str(report)


@pytest.mark.parametrize(
    ("least", "most", "summary"),
    [
        (0.1731, 0.1732, "far from optimal: 17% of its objective can be saved"),
        (0.101, 0.104, "far from optimal: 10% of its objective can be saved"),
        (0.118, 0.131, "far from optimal: between 11% and 14% of its objective can be saved"),
        (5e-5, 5e-5, "very slightly above the optimum: 0.005% of its objective can be saved"),
        (0, 4.21e-7, "optimal: at most 0.000043% of its objective can be saved"),
        (
            0,
            0.955,
            "not settled: our search found nothing better, but the bound does not rule out a saving of 96%",
        ),
    ],
)
def test_the_text_makes_one_statement(least, most, summary):
    report = cr.audit(cr.Network([1], [0], [1]), X[::6], Y[::6], 0.01)
    figures = {"objective": 1.0, "best_objective": 1 - least, "lower_bound": 1 - most}
    edited = copy.copy(report)
    vars(edited).update(figures, better=report.better if least else None)
    assert edited.summary == summary
    assert str(edited).count("between") <= 1


@pytest.mark.parametrize("names", [["a", "b"], ["a", "b", "site"]])
def test_a_result_finds_its_columns_by_name(names):
    table = pd.DataFrame({"a": X, "b": np.cos(5 * X), "site": list("pqrst") * 5})[names]
    result, reordered = cr.fit(table, Y, 0.01, interactions=1, tol=1e-8), table[names[::-1]]
    assert cr.audit(result, reordered, Y).objective == pytest.approx(result.objective)
    result.save("fit.json")
    reordered.assign(y=Y).to_csv("table.csv", index=False)
    assert main(["audit", "fit.json", "table.csv", "--interactions", "1"]) == 0


@pytest.mark.parametrize(
    ("least", "words"),
    [
        (0.026, "noticeably above the optimum, or worse"),
        (0.002, "not optimal"),
        (0, "probably practically optimal"),
    ],
)
def test_only_an_undecided_audit_says_probably(least, words):
    report = cr.audit(cr.Network([1], [0], [1]), X[::6], Y[::6], 0.01)
    edited = copy.copy(report)
    vars(edited).update(objective=1.0, best_objective=1 - least, lower_bound=0.5, estimated_gap=least)
    assert edited.summary.startswith(f"{words}: between")


def test_long_nodes_are_not_spelt_out():
    x = np.random.default_rng(0).normal(size=(8, 5))
    report = cr.audit(cr.Network([[1] * 5], [0], [1]), x, x[:, 0], 0.1, tol=0.1, proof_budget=1e5)
    distance = np.linalg.norm(report.movement.network.nodes - report.network.nodes)
    assert f"node 0 by a distance of {distance:.2g};" in str(report)
    assert "and 2 more) with weight" in str(report)


@pytest.mark.parametrize("alpha", [None, 0, 0.0])
def test_the_audit_of_an_interpolant_is_pointed_to_a_problem(alpha):
    with pytest.raises(cr.InputError, match=r"An interpolant has no alpha.*cvxrelu\.Problem"):
        cr.audit(cr.interpolation.piecewise_linear(X, Y), X, Y, alpha)


def test_a_pipeline_is_pointed_to_its_last_step():
    with pytest.raises(cr.InputError, match="its last step with the transformed X"):
        cr.audit(make_pipeline(StandardScaler(), MLPRegressor()), X, Y)
