"""Steps and jumps: their proof against enumeration, their choice, their intervals and their result."""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest

import cvxrelu as cr
from problems import read

X = np.arange(100.0)


def noise(seed, rows=100):
    return np.random.default_rng(seed).normal(size=rows)


def enumerated(x, y, weights, jumps, degree, min_points):
    """Return the least objective over every way to cut the distinct x into pieces."""
    sites, roots = np.unique(x), np.sqrt(weights / weights.sum())

    def error(start, end):
        own = (x >= sites[start]) & (x <= sites[end - 1])
        table, target = np.vander(x[own], degree + 1) * roots[own, None], (roots * y)[own]
        return np.sum((target - table @ np.linalg.lstsq(table, target)[0]) ** 2) / 2

    errors = {pair: error(*pair) for pair in combinations(range(len(sites) + 1), 2)}
    cuts = (
        (0, *each, len(sites)) for k in range(jumps + 1) for each in combinations(range(1, len(sites)), k)
    )
    allowed = (each for each in cuts if len(each) == 2 or np.diff(each).min() >= min_points)
    return min(sum(errors[pair] for pair in pairwise(each)) for each in allowed)


@pytest.mark.filterwarnings("ignore::cvxrelu.ConvergenceWarning")
@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 300), marks=pytest.mark.slow)], ids=str)
def test_against_enumeration(seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        rows, jumps, degree, min_points = rng.integers([3, 1, 0, 2], [15, 4, 2, 4])
        # The longer cases are first cut into blocks.
        rows, jumps = (45, min(jumps, 2)) if seed % 10 == 0 else (rows, jumps)
        x, weights = rng.normal(size=rows).round(1 + seed % 3), rng.uniform(0.1, 1, rows)
        y = rng.normal(size=rows) + 3 * (x > 0)
        options = {"flat": None if degree else "all", "min_points": min_points, "sample_weight": weights}
        best = enumerated(x, y, weights, jumps, degree, min_points)
        result = cr.breakpoints(x, y, n_jumps=jumps, **options)
        assert (result.status, result.objective) == ("optimal", pytest.approx(best, rel=1e-8, abs=1e-12)), (
            seed
        )
        assert np.average((result.predict(x) - y) ** 2, weights=weights) / 2 == pytest.approx(
            best, rel=1e-8, abs=1e-12
        )
        hasty = cr.breakpoints(x, y, n_jumps=jumps, proof_budget=50, **options)
        assert max(result.lower_bound, hasty.lower_bound) <= best * (1 + 1e-12) + 1e-25, seed


def test_five_jumps_in_ten_thousand_rows_need_a_thirtieth_of_the_budget():
    x = np.arange(10_000.0)
    y = x // 1700 % 2 + x / 5000 + 0.05 * noise(0, 10_000)
    result = cr.breakpoints(x, y, n_jumps=5, proof_budget=3e7)
    assert (result.status, result.jumps.tolist()) == ("optimal", [1700 * n - 0.5 for n in range(1, 6)])


def test_the_nile_has_one_step():
    result = cr.breakpoints(*read("nile"))
    assert (result.jumps.tolist(), result.settings.flat, result.settings.noise) == (
        [1898.5],
        "all",
        "independent",
    )
    table = result.intervals()
    assert table.low["jump 1"] <= 1898 < 1899 <= table.high["jump 1"] < 1903
    assert table.estimate["size 1"] == pytest.approx(table.estimate["level 2"] - table.estimate["level 1"])
    assert not len(cr.breakpoints(*read("nile"), max_jumps=0).jumps)


def test_each_family_wins_on_its_own_data():
    for truth, expected in (
        (np.abs(X - 40) / 5, (1, 0, None)),
        (3.0 * (X > 60), (0, 1, "all")),
        (X / 4 - 8 * (X > 30), (0, 1, None)),
        (6 * (X // 15), (0, 6, "all")),
    ):
        settings = cr.breakpoints(X, truth + noise(1)).settings
        assert (settings.n_kinks, settings.n_jumps, settings.flat) == expected


def test_the_intervals_of_a_clear_jump_are_those_of_regression():
    y = X / 10 + 20 * (X > 40) + noise(2)
    table = cr.breakpoints(X, y, n_jumps=1, noise="independent").intervals()
    design = np.column_stack([X**0, X > 40, np.minimum(X - 40.5, 0), np.maximum(X - 40.5, 0)])
    coefficients, (squares,), *_ = np.linalg.lstsq(design, y)
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * squares / 95)
    expected = coefficients[1:, None] + 1.98525 * errors[1:, None] * [0, -1, 1]
    assert table.to_numpy() == pytest.approx(np.vstack([[40.5, 40, 41], expected]), abs=1e-4)


def test_two_kinks_at_a_step_are_both_known_to_a_row_or_two():
    table = cr.breakpoints(X, 12 * (X > 62) + noise(3), 2).intervals()
    assert 60 < table.low["kink 1"] <= table.low["kink 2"] <= 62
    assert 63 <= table.high["kink 1"] <= table.high["kink 2"] < 65
    assert table.high["slope 2"] == np.inf
    exact = cr.breakpoints(X[:20], X[:20] + (X[:20] > 7) * (2 * X[:20] - 5), 2).intervals()
    assert exact[["low", "high"]][:2].to_numpy() == pytest.approx(np.array([[7, 8], [7, 8]]), abs=1e-3)


def test_steps_in_counts_and_beside_a_covariate():
    rng = np.random.default_rng(0)
    counts = cr.breakpoints(X, rng.poisson(20 + 30 * (X > 70)), loss="poisson")
    assert (counts.jumps.tolist(), counts.status) == ([70.5], "best_found")
    assert counts.intervals().estimate["size in percent 1"] == pytest.approx(150, abs=25)
    dose = rng.normal(size=100)
    beside = cr.breakpoints(X, 5 * (X > 20) + 3 * dose + noise(4), covariates=dose)
    assert (beside.jumps.tolist(), beside.status) == ([20.5], "best_found")
    assert beside.intervals().estimate[["size 1", "covariate 1"]].tolist() == pytest.approx([5, 3], abs=0.5)


def test_a_result_with_jumps_saves_predicts_and_plots():
    days = pd.date_range("2024-01-01", periods=100)
    result = cr.breakpoints(days, 9 * (X > 49) + noise(5))
    result.save("step.json")
    loaded = cr.load("step.json")
    assert (loaded.settings, loaded.choice) == (result.settings, result.choice)
    assert loaded.intervals().equals(result.intervals())
    assert loaded.predict(days[[49, 50]]) == pytest.approx([0, 9], abs=0.5)
    assert loaded.segments()["from"].tolist() == [days[0], days[50]]
    result.save("model.json", data=False)
    assert cr.load("model.json").segments().slope.tolist() == [0, 0]
    assert cr.plot.summary(loaded).axes[0].get_title().startswith("1 jump, at 2024-02-19")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_kinks": 1, "n_jumps": 1}, "not both"),
        ({"n_kinks": 1, "flat": "all"}, "not both"),
        ({"n_jumps": 1, "max_jumps": 2}, "leave n_jumps out"),
        ({"n_jumps": 1, "shape": "increasing"}, "a shape or a flat end"),
        ({"max_jumps": 1, "flat": "first"}, "a shape or a flat end"),
        ({"n_jumps": -1}, "n_jumps must be"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(cr.InputError, match=message):
        cr.breakpoints(X, X, **options)
