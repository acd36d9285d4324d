"""The interior-point route against the direct CVXPY model, which `method="grid"` keeps."""

import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu.experiments import problems
from cvxrelu.solvers import gateway
from cvxrelu.solvers.conic import interior
from problems import ONE_OUTPUT_LOSSES, noisy_curve

FREE = [{"skip": True}, {}, {"intercept": True}, {"penalize_bias": False}]
SHAPES = [
    "increasing",
    "concave",
    cr.Shape(slope=(-1, 1), value=(None, 1)),
    cr.Shape(convex=True, through=[(2, 1)]),
]


def assert_agree(X, y, alpha, monkeypatch, **options):
    direct = cr.fit(X, y, alpha, method="grid", **options)
    answer, sizes = gateway.solve_scaled, []
    monkeypatch.setattr(
        gateway,
        "solve_scaled",
        lambda problem, *rest: sizes.append(problem.size_metrics) or answer(problem, *rest),
    )
    ours = cr.fit(X, y, alpha, **options)
    assert all(each.num_scalar_variables < len(y) for each in sizes)  # no row went to CVXPY
    assert ours.status == direct.status == "optimal"
    assert ours.lower_bound <= direct.objective * (1 + 1e-9)
    assert direct.lower_bound <= ours.objective * (1 + 1e-9)


@pytest.mark.parametrize(
    ("index", "loss"), list(enumerate(loss for loss in ONE_OUTPUT_LOSSES if loss != "squared"))
)
def test_each_loss(index, loss, monkeypatch):
    weights = np.random.default_rng(1).uniform(0.1, 1, 1000)
    assert_agree(*noisy_curve(loss), 5e-3, monkeypatch, loss=loss, sample_weight=weights, **FREE[index % 4])


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("index", range(4))
def test_each_shape(loss, index, monkeypatch):
    assert_agree(*noisy_curve(loss), 5e-3, monkeypatch, loss=loss, shape=SHAPES[index], **FREE[index])


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["huber", "logistic"])
def test_two_inputs(loss, monkeypatch):
    assert_agree(*noisy_curve(loss, inputs=2), 1e-2, monkeypatch, loss=loss, skip=True, tol=1e-4)


def test_a_concave_penalty_thins_the_l1_fit():
    X, y = noisy_curve("huber")
    l1, log = (cr.fit(X, y, 1e-3, loss="huber", skip=True, penalty=each) for each in ("l1", "log"))
    assert log.status == "stationary"
    assert log.network.width < l1.network.width
    assert log.objective < l1.objective


def test_repeated_rows_give_the_fit_of_the_merged_ones():
    X, y = noisy_curve("logistic", 6000)
    rows, repeats = np.unique(np.column_stack([(3 * X).round(), y]), axis=0, return_counts=True)
    merged = cr.fit(rows[:, 0], rows[:, 1], 1e-3, loss="logistic", sample_weight=repeats)
    assert cr.fit((3 * X).round(), y, 1e-3, loss="logistic").objective == pytest.approx(
        merged.objective, rel=2e-6
    )


def test_cvxpy_takes_over_from_a_stall(monkeypatch):
    monkeypatch.setattr(interior.InteriorModel, "accuracy", 1e-2)
    assert cr.fit(*noisy_curve("absolute"), 1e-2, loss="absolute", skip=True).status == "optimal"


def test_grids_with_far_more_nodes_than_rows_are_solved_in_few_iterations(monkeypatch):
    solves, minimise = [], interior.minimise
    monkeypatch.setattr(interior, "minimise", lambda *given: solves.append(minimise(*given)) or solves[-1])
    assert cr.fit(*problems.smooth(150, 2), 1e-3, loss="absolute").status == "optimal"
    assert max(len(unknowns) for unknowns, _ in solves) > 600
    assert max(iterations for _, iterations in solves) < 40
