"""Each quicker way to a solution, against the plain one."""

import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu.experiments import problems
from cvxrelu.fitting import choosing
from cvxrelu.numerics.moments import two_rows_per_group
from cvxrelu.problem import Options
from cvxrelu.solvers import routes
from cvxrelu.solvers.conic import interior, summaries
from cvxrelu.solvers.squares import hybrid, least_distance, newton_knots, reweighting
from problems import ONE_OUTPUT_LOSSES, noisy_curve

FREE = [{"skip": True}, {}, {"intercept": True}, {"penalize_bias": False}]


def test_two_rows_tell_lines_apart_as_their_group_does():
    rng = np.random.default_rng(0)
    groups, (x, y), weights = np.arange(40) % 7, rng.normal(size=(2, 40)), rng.uniform(0.1, 1, 40)
    x[groups == 3] = 0.5
    u, v, w = two_rows_per_group(groups, x, y, weights)
    pairs = np.arange(14) // 2
    differences = [
        weights @ (a[groups] * x + b[groups] - y) ** 2 - w @ (a[pairs] * u + b[pairs] - v) ** 2
        for a, b in rng.normal(size=(5, 2, 7))
    ]
    assert np.ptp(differences) < 1e-12


@pytest.mark.slow
@pytest.mark.parametrize(("index", "loss"), list(enumerate(ONE_OUTPUT_LOSSES)))
def test_summaries_give_the_fit_of_all_rows(index, loss, monkeypatch):
    X, y = noisy_curve(loss, 3000)
    options = {"loss": loss, "shape": "increasing" if loss == "squared" else None, **FREE[index % 4]}
    plain, sizes, minimise = cr.fit(X, y, 5e-3, **options), [], interior.minimise
    monkeypatch.setattr(interior, "_MIN_ROWS_TO_SUMMARISE", 3000)
    monkeypatch.setattr(summaries, "_EXACT_ROWS", 100)
    monkeypatch.setattr(
        interior,
        "minimise",
        lambda groups, *rest: sizes.append(len(groups[0].weights)) or minimise(groups, *rest),
    )
    ours = cr.fit(X, y, 5e-3, **options)
    assert sizes[-1] < 3000
    assert ours.status == "optimal"
    assert ours.objective == pytest.approx(plain.objective, rel=2e-6)


@pytest.mark.parametrize("loss", ["hinge", "absolute"])
def test_a_fit_along_the_nonsmooth_points_of_many_rows_is_solved_on_runs_of_them(loss, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 4000)
    y, sizes, minimise = np.sign(x + 0.3 * rng.normal(size=4000)), [], interior.minimise
    plain = cr.fit(x, y, 1e-3, loss=loss, skip=True)
    assert np.mean(np.abs(plain.network(x) - y) < 1e-6) > 0.3
    monkeypatch.setattr(interior, "_MIN_ROWS_TO_SUMMARISE", 4000)
    monkeypatch.setattr(summaries, "_EXACT_ROWS", 100)
    monkeypatch.setattr(
        interior,
        "minimise",
        lambda groups, *rest: sizes.append(len(groups[0].weights)) or minimise(groups, *rest),
    )
    ours = cr.fit(x, y, 1e-3, loss=loss, skip=True)
    assert sizes[-1] < 2000
    assert ours.status == "optimal"
    assert ours.objective == pytest.approx(plain.objective, rel=2e-6)


@pytest.mark.parametrize(
    ("loss", "shape"), [("absolute", None), ("huber", "increasing"), ("logistic", "convex")]
)
def test_few_rows_give_the_same_fit_on_dense_forms_as_on_pieces(loss, shape, monkeypatch):
    X, y = noisy_curve(loss, 60)
    dense = cr.fit(X, y, 3e-3, loss=loss, shape=shape)
    monkeypatch.setattr(interior, "_MAX_DENSE_ROWS", 0)
    pieces = cr.fit(X, y, 3e-3, loss=loss, shape=shape)
    assert (dense.status, pieces.status) == ("optimal", "optimal")
    assert dense.objective == pytest.approx(pieces.objective, rel=2e-6)


@pytest.mark.parametrize(("loss", "inputs"), [("absolute", 1), ("logistic", 1), ("poisson", 2)])
def test_identical_rows_are_solved_as_one_and_give_the_fit_of_cvxpy(loss, inputs, monkeypatch):
    rng = np.random.default_rng(0)
    X, weights = rng.integers(-1, 3, (120, inputs)) * 1.0, rng.uniform(0.5, 2, 120)
    y, sizes, minimise = 1.0 * (X[:, 0] ** 2 + rng.normal(size=120) > 1), [], interior.minimise
    monkeypatch.setattr(
        interior,
        "minimise",
        lambda groups, *rest: sizes.append(len(groups[0].weights)) or minimise(groups, *rest),
    )
    ours, theirs = (
        cr.fit(X, y, 3e-3, loss=loss, sample_weight=weights, solver=s) for s in (None, "CLARABEL")
    )
    assert set(sizes) == {len(np.unique(np.column_stack([X, y]), axis=0))}
    assert ours.status == "optimal"
    assert ours.objective == pytest.approx(theirs.objective, rel=2e-6)


@pytest.mark.parametrize("free", FREE)
def test_a_small_grid_is_solved_as_cvxpy_solves_it(free, monkeypatch):
    pairs, direct = [], least_distance.solve_on_small_grid

    def both(spec, measure, nodes):
        ours = direct(spec, measure, nodes)
        theirs = reweighting.solve_on_grid(spec, measure, nodes, Options())
        pairs.append([spec.misfit(each.network()) + spec.alpha * each.sizes.sum() for each in (ours, theirs)])
        return ours

    monkeypatch.setattr(least_distance, "solve_on_small_grid", both)
    monkeypatch.setattr(hybrid.Hybrid, "_trend_filtered", lambda *_: None)
    cr.fit(*noisy_curve("squared", 60), 1e-3, **free)
    ours, theirs = np.transpose(pairs)
    assert ours == pytest.approx(theirs, rel=1e-4)
    assert (ours <= theirs * (1 + 1e-9)).all()


def test_a_small_grid_may_hold_only_dead_neurons(monkeypatch):
    monkeypatch.setattr(hybrid.Hybrid, "_trend_filtered", lambda *_: None)
    x = np.linspace(0, 1, 50)
    dead = cr.Network(np.ones(400), -np.linspace(2, 3, 400), np.random.default_rng(0).random(400))
    warm, plain = (cr.fit(x, np.sin(6 * x), 1e-3, skip=False, start=start) for start in (dead, None))
    assert warm.objective == pytest.approx(plain.objective, rel=2e-6)


def test_a_start_from_bins_ends_at_the_same_optimum(monkeypatch):
    X, y = noisy_curve("squared", 3000)
    plain = cr.fit(X, y, 1e-3, standardize=True)
    monkeypatch.setattr(hybrid.Hybrid, "_trend_filtered", lambda *_: None)
    monkeypatch.setattr(hybrid, "_BINS", 100)
    monkeypatch.setattr(hybrid, "_MIN_ROWS_PER_BIN", 20)
    monkeypatch.setattr(newton_knots, "_MIN_POINTS_TO_HOLD_KINKS", 1000)
    ours = cr.fit(X, y, 1e-3, standardize=True)
    assert ours.status == "optimal"
    assert ours.objective == pytest.approx(plain.objective, rel=2e-6)


@pytest.mark.slow
def test_a_node_within_rounding_of_the_goal_does_not_end_the_proof():
    assert cr.fit(*problems.saddle(), 1e-5).status == "optimal"


@pytest.mark.slow
def test_a_very_steep_hinge_fit_of_many_rows_is_proved():
    """A ramp of half-width h at 0.2 loses h / 2 and costs 2 alpha sqrt(1.04) / h, if the points are dense."""
    x = np.random.default_rng(0).uniform(-1, 1, 200_000)
    result = cr.fit(x, np.sign(x - 0.2), 1e-4, loss="hinge", max_rounds=5)
    assert (result.status, result.route) == ("optimal", "interior-point")
    assert result.objective < 1.05 * 2 * np.sqrt(1e-4 * 1.04**0.5)


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        (1, {"loss": "absolute"}),
        (1, {"loss": "logistic"}),
        (1, {"loss": "squared", "shape": "convex"}),
        (3, {"loss": "squared", "interactions": 1}),
    ],
)
def test_the_rough_fit_of_a_fold_is_within_its_tolerance_of_the_optimum(inputs, options, monkeypatch):
    solve, folds = routes.solve, []

    def recorded(spec, options, start=None):
        solution = solve(spec, options, start)
        if options.rough:
            folds.append((spec, solution))
        return solution

    monkeypatch.setattr(routes, "solve", recorded)
    cr.fit(*noisy_curve(options["loss"], 80, inputs), "cv", folds=2, skip=True, **options)
    assert len(folds) >= 12
    for spec, rough in folds[1::4]:
        bound = solve(spec, Options(tol=1e-4)).certificate.lower_bound
        assert rough.certificate.lower_bound <= (1 + 2e-4) * bound
        assert bound * (1 - 1e-6) <= rough.objective <= (1 + choosing._FOLD_TOL) * bound
