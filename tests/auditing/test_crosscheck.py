import json
from pathlib import Path

import numpy as np
import pytest

import cvxrelu as cr
import one_shot
from cvxrelu.auditing import pilanci_ergen
from cvxrelu.cli import main
from cvxrelu.experiments.problems import five_points, six_points
from problems import objective

FITS = [
    "default",
    "CLARABEL",
    "SCS",
    "OSQP",
    "HIGHS",
    "newton",
    "CLARABEL alone",
    "SCS alone",
    "OSQP alone",
    "HIGHS alone",
    "Pilanci-Ergen",
]


def test_every_route_reaches_the_reference_fit():
    table = cr.crosscheck(*five_points(), 5e-4)
    assert [row.route for row in table.rows] == FITS
    assert [row.objective for row in table.rows] == pytest.approx([4.013369646e-3] * len(FITS), rel=1e-3)
    assert all(row.gap <= 1e-6 for row in table.rows[:5])
    assert (table.proved, table.consistent) == (True, True)
    assert table.lower_bound <= 4.0133696465e-3


@pytest.mark.parametrize("seed", range(12))
def test_pilanci_and_ergens_program_has_our_optimum(seed):
    rng, inputs = np.random.default_rng(seed), 1 + seed % 2
    # Rounding makes some points repeat, and puts many on one line.
    X = rng.normal(size=(40 if inputs == 1 else 12, inputs)).round(seed % 3)
    y = np.abs(X[:, 0]) + np.sin(2 * X[:, -1]) + 0.1 * rng.normal(size=len(X))
    options = [
        {},
        {"skip": True},
        {"penalize_bias": False},
        {"loss": "huber"},
        {"activation": "leaky"},
        {"interactions": 1},
    ]
    result = cr.fit(X, y, 0.01, tol=1e-7, **options[seed // 2])
    found = pilanci_ergen.solve(result, None)
    spec = result.spec()
    assert found.remark.startswith("all ")
    assert [found.objective, spec.objective(spec.as_measure(found.network))] == pytest.approx(
        [result.objective] * 2, rel=1e-6
    )


@pytest.mark.slow
def test_sampled_patterns_give_only_a_network():
    X, y = cr.experiments.problems.smooth(15, 3)
    result = cr.fit(X, y, 0.02)
    found = pilanci_ergen.solve(result, None)
    assert "sampled patterns" in found.remark
    assert result.lower_bound < objective(found.network, X, y, 0.02) < 1.2 * result.objective


@pytest.mark.slow
def test_a_cross_check_of_a_classifier():
    table = cr.crosscheck([-2, -1, 0, 1, 3], [1, 0, 1, 1, 0], 0.02, loss="hinge", activation="absolute")
    rows = {row.route: row for row in table.rows}
    assert (table.proved, table.consistent, "cannot take" in rows["newton"].remark) == (True, True, True)
    assert (rows["Pilanci-Ergen"].gap < 1e-6, rows["Pilanci-Ergen"].remark) == (True, "all 10 patterns")


def test_a_route_that_does_not_suit_is_a_row():
    table = cr.crosscheck(*six_points(), task="interpolate", skip=False)
    failed = {row.route: row.remark for row in table.rows if row.network is None}
    assert list(failed) == ["lp HIGHS", "dp", "taut"]
    assert "only method socp" in failed["dp"]
    assert str(table).count("failed") == 3


@pytest.mark.slow
def test_several_outputs_and_a_concave_penalty():
    table = cr.crosscheck([0, 1, 2], [[0, 1], [1, 0], [0, 0]], 1e-2, penalty="log", gamma=1, tol=1e-4)
    rows = {row.route: row for row in table.rows}
    assert "cannot take" in rows["OSQP"].remark
    assert rows["CLARABEL alone"].objective == pytest.approx(rows["CLARABEL"].objective, rel=1e-5)


@pytest.mark.slow
def test_solvers_of_ones_own():
    x, y = five_points()
    net = cr.Network([1, -1], [0, -1], [0.2, 2])
    true = objective(net, x, y, 5e-4)
    solvers = {"honest": lambda *_: (net, true), "arrays": lambda *_: ([1, -1], [0, -1], [0.2, 2])}
    table = cr.crosscheck(x, y, 5e-4, routes=solvers | {"broken": lambda *_: 1 / 0, "empty": lambda *_: None})
    honest, arrays, broken, empty = table.rows[-4:]
    assert honest.objective == arrays.objective == pytest.approx(true)
    assert honest.gap == pytest.approx(1 - 4.013369646e-3 / true)
    assert (broken.remark, empty.objective, table.consistent) == (
        "ZeroDivisionError: division by zero",
        None,
        True,
    )
    assert not cr.crosscheck(x, y, 5e-4, routes={"boastful": lambda *_: (net, true / 2)}).consistent


def test_a_network_that_misses_the_points_has_no_gap():
    table = cr.crosscheck(
        *six_points(), task="interpolate", routes={"flat": lambda *_: cr.Network([], [], [])}
    )
    assert [row.objective for row in table.rows[:-1]] == pytest.approx([4.323780958] * 5)
    assert (table.rows[-1].gap, table.consistent) == (np.inf, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "alpha"),
        ({"shape": "convex"}, "got 'shape'"),
        ({"task": "interpolate", "alpha": 1}, "got 'alpha'"),
        ({"routes": [len]}, "must map names"),
    ],
)
def test_bad_input_is_an_error_and_not_a_row(options, message):
    with pytest.raises(cr.InputError, match=message):
        cr.crosscheck(*five_points(), **options)


def test_the_command(capsys):
    np.savetxt("xy.csv", np.column_stack(five_points()), delimiter=",")
    Path("mine.py").write_text("def join(X, y, alpha):\n    return X[:, 0], y\n")
    assert main(["crosscheck", "xy.csv", "--interpolate", "--route", "mine.py:join", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert rows[0]["objective"] == pytest.approx(8.203976955807)
    assert 0 < rows[-1]["gap"] < 1
    assert main(["crosscheck", "xy.csv", "--route", "mine.py:other"]) == 2


@pytest.mark.parametrize("seed", range(8))
def test_a_planted_optimum_is_the_one_shot_socps(seed):
    width = 1 + seed % 4
    problem = cr.experiments.planted_problem(
        3 * width + 3 + 4 * (seed // 2), width, alpha=10.0 ** -(2 + seed % 3), seed=seed
    )
    x = problem.X[:, 0]
    assert objective(problem.network, x, problem.y, problem.alpha) == pytest.approx(
        problem.objective, rel=1e-10
    )
    for skip in (False, True):
        assert one_shot.fit_optimum(x, problem.y, problem.alpha, skip=skip) == pytest.approx(
            problem.objective, rel=1e-6
        )


@pytest.mark.parametrize("inputs", [2, 3, 12])
def test_a_planted_dual_is_feasible_in_any_dimension(inputs):
    problem, rng = (
        cr.experiments.planted_problem(15, 3, n_inputs=inputs, alpha=1e-3),
        np.random.default_rng(0),
    )
    nodes = problem.network.nodes.repeat(2000, axis=0)
    nodes += rng.normal(size=nodes.shape) * 10 ** rng.uniform(-3, 1, (len(nodes), 1))
    p = (
        np.maximum(nodes[:, :-1] @ problem.X.T + nodes[:, -1:], 0)
        @ problem.dual
        / np.linalg.norm(nodes, axis=1)
    )
    assert 0.999e-3 < np.abs(p).max() <= 1e-3 * (1 + 1e-9)
    if inputs == 2:
        result = cr.fit(problem.X, problem.y, problem.alpha)
        assert result.lower_bound <= problem.objective <= result.objective * (1 + 1e-9)
