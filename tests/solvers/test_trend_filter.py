"""Trend filtering against a direct CVXPY model, and the fits that rest on it."""

import cvxpy as cp
import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu.experiments import problems
from cvxrelu.numerics import Clock
from cvxrelu.solvers.squares import hybrid, newton_knots, trend_filter
from problems import problem_in


def objective_on_points(x, y, alpha, **options):
    spec = problem_in(x, y, {"alpha": alpha, "skip": True, **options})
    return spec.objective(trend_filter.solve_on_points(spec, spec.baseline, np.zeros((0, 2)), 1e-9, Clock()))


@pytest.mark.parametrize("seed", range(12))
def test_the_objective_is_that_of_a_direct_model(seed):
    rng, penalize_bias = np.random.default_rng(seed), seed % 3 > 0
    x = rng.normal(size=rng.integers(5, 60)).round(1 if seed % 2 else 9)
    y, weights = np.sin(3 * x) + 0.2 * rng.normal(size=len(x)), rng.uniform(0.01, 1, len(x))
    alpha, bends, line = 10 ** rng.uniform(-5, -2), cp.Variable(len(x)), cp.Variable(2)
    residual = y - np.maximum(x[:, None] - x, 0) @ bends - line[0] * x - line[1]
    cost = np.hypot(1, x * penalize_bias) @ cp.abs(bends)
    direct = cp.Problem(cp.Minimize(weights / weights.sum() @ residual**2 / 2 + alpha * cost))
    direct.solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-10)
    ours = objective_on_points(x, y, alpha, sample_weight=weights, penalize_bias=penalize_bias)
    assert ours == pytest.approx(direct.value, rel=1e-7)


@pytest.mark.parametrize("alpha", [1e-3, 1e-6])
def test_refined_grids_find_the_solution_on_all_points(alpha, monkeypatch):
    whole = objective_on_points(*problems.cusp(), alpha)
    monkeypatch.setattr(trend_filter, "_MAX_POINTS_FOR_ONE_GRID", 0)
    monkeypatch.setattr(trend_filter, "_EVEN_KNOTS", 200)
    assert objective_on_points(*problems.cusp(), alpha) == pytest.approx(whole, rel=1e-7)


@pytest.mark.parametrize("skip", [True, False])
@pytest.mark.parametrize(("size", "noise", "frequency"), [(5000, 1e-4, 8), (20_000, 1e-3, 30)])
def test_a_fit_with_many_hundreds_of_kinks_is_proved_at_once(size, noise, frequency, skip):
    x = np.linspace(-1, 1, size)
    y = np.sin(frequency * x) + noise * np.random.default_rng(0).normal(size=size)
    result = cr.fit(x, y, 1e-6, skip=skip, max_rounds=1)
    assert result.status == "optimal"
    assert result.network.width > 500


def test_a_wide_start_is_thinned_before_any_polish(monkeypatch):
    x = np.linspace(-1, 1, 150)
    wide, plain, widths = cr.fit(x, np.cos(6 * x), 1e-8).network, cr.fit(x, np.cos(6 * x), 1e-2), []
    descend = newton_knots.NewtonKnots.descend
    monkeypatch.setattr(
        newton_knots.NewtonKnots,
        "descend",
        lambda self, measure, *rest: widths.append(measure.width) or descend(self, measure, *rest),
    )
    warm = cr.fit(x, np.cos(6 * x), 1e-2, start=wide)
    assert widths[0] < 30 < 100 < wide.width
    assert warm.objective == pytest.approx(plain.objective, rel=2e-6)


def test_a_start_with_kinks_between_the_points_is_not_made_worse():
    x, y = problems.ripple()
    best = cr.fit(x, y, 1e-5, tol=1e-9)
    assert cr.fit(x, y, 1e-5, start=best.network).objective <= best.objective * (1 + 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("size", [999_991, 1_000_000])
def test_a_million_rows_are_proved_in_few_rounds_without_trend_filtering(size, monkeypatch):
    monkeypatch.setattr(hybrid.Hybrid, "_trend_filtered", lambda *_: None)
    assert cr.fit(*problems.cusp(size), 1e-4, tol=1e-8, max_rounds=6).status == "optimal"
