"""A broken line beside covariates and a season."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar

import cvxrelu as cr
from cvxrelu.core.notices import quietly


def brute_force(x, y, z, weights, flat, min_points):
    """Return the least objective with one kink, by a search in each gap."""
    root, sites = np.sqrt(weights / weights.sum()), np.unique(x)

    def objective(*columns):
        table = np.column_stack([x**0, z, *columns]) * root[:, None]
        return np.sum((root * y - table @ np.linalg.lstsq(table, root * y, rcond=1e-10)[0]) ** 2) / 2

    def bent(kink):
        return objective(
            *[np.minimum(x - kink, 0)] * (flat != "first"), *[np.maximum(x - kink, 0)] * (flat != "last")
        )

    allowed = sites[min_points - 1 : 1 - min_points]
    gaps = (minimize_scalar(bent, bounds=pair, options={"xatol": 1e-9}).fun for pair in pairwise(allowed))
    return min(objective(*[x] * (not flat)), *map(bent, allowed), *gaps)


@pytest.mark.parametrize("seed", range(18))
def test_one_kink_is_proved(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=24).round(1 + seed % 2)
    z = np.column_stack([rng.normal(size=24) + 3 * x, x > 0.45])[:, : 1 + seed % 4 // 2]
    y, weights = np.abs(x - 0.6) + z[:, 0] + 0.2 * rng.normal(size=24), rng.uniform(0.1, 1, 24)
    options = {"flat": [None, "first", "last"][seed % 3], "min_points": 2 + seed % 5 // 3}
    best = brute_force(x, y, z, weights, **options)
    result = cr.breakpoints(x, y, 1, covariates=z, sample_weight=weights, **options)
    assert result.lower_bound <= best * (1 + 1e-13)
    assert (result.objective, result.status) == (pytest.approx(best, rel=1e-7), "optimal")
    with pytest.warns(cr.ConvergenceWarning):
        hasty = cr.breakpoints(x, y, 1, covariates=z, sample_weight=weights, proof_budget=1e5, **options)
    assert hasty.lower_bound <= best * (1 + 1e-13)


def table(rows=150):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"t": np.arange(rows) / 12, "site": rng.choice(["a", "b", "c"], rows)})
    frame["dose"] = frame.t / 4 + rng.normal(size=rows)
    trend = np.interp(frame.t, [0, 4, 8, 13], [0, 4, 2, 7])
    truth = trend + 0.5 * frame.dose + 2 * (frame.site == "c") + np.sin(2 * np.pi * frame.t)
    return frame, truth, truth + 0.05 * rng.normal(size=rows)


def test_several_kinks_are_found_but_not_called_proved():
    frame, truth, y = table()
    result = cr.breakpoints(frame.t, y, covariates=frame[["site", "dose"]], season=1)
    assert (result.status, result.lower_bound) == ("best_found", 0)
    found = result.intervals().estimate
    names = ["kink 1", "kink 2", "dose", "site=b", "site=c", "season sin 1", "season cos 1"]
    assert found[names].tolist() == pytest.approx([4, 8, 0.5, 0, 2, 1, 0], abs=0.05)
    assert len(result.segments()) == 3

    result.save("saved.json")
    assert cr.load("saved.json").predict(frame[["dose", "t", "site"]]) == pytest.approx(truth, abs=0.06)
    low, high = result.band(frame, 0.999)
    assert ((low < truth) & (truth < high)).all()


def test_a_season_is_predicted_from_x_alone():
    x = np.arange(120.0)
    result = cr.breakpoints(x, np.abs(x - 50.5) / 10 + np.cos(np.pi * x / 3 + 1), 1, season=12)
    assert result.predict([130.5]) == pytest.approx([8 + np.cos(np.pi * 43.5 + 1)])


def test_an_audit_refuses_by_name():
    frame, _, y = table()
    with pytest.raises(cr.InputError, match="covariates or a season"):
        cr.audit(cr.breakpoints(frame.t, y, 0, season=1), frame.t, y)


def test_counts_with_a_covariate():
    frame, truth, _ = table()
    counts = np.random.default_rng(0).poisson(np.exp(5 + truth / 4))
    result = cr.breakpoints(frame.t, counts, 2, covariates=frame[["site", "dose"]], season=1, loss="poisson")
    assert result.intervals().estimate[["kink 1", "kink 2", "dose"]].tolist() == pytest.approx(
        [4, 8, 0.125], rel=0.05
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": np.arange(20.0) * 2}, "linear function of x"),
        ({"covariates": np.ones(20)}, "is constant"),
        ({"covariates": np.ones(3)}, "has 3 rows but y has 20"),
        ({"covariates": np.arange(20) % 2, "shape": "convex"}, "not both"),
        ({"season": 1}, "under two rows"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(cr.InputError, match=message):
        cr.breakpoints(np.arange(20.0), np.arange(20.0) ** 2, 1, **options)


@pytest.mark.parametrize(("offset", "flat"), [(0, None), (1e9, None), (0, "both")])
def test_a_covariate_that_is_a_hinge_to_rounding_is_no_obstacle(offset, flat):
    x = np.arange(120.0)
    y = np.abs(x - 40) / 10 + np.random.default_rng(0).normal(size=120)
    result = cr.breakpoints(x, y + offset, 1, covariates=0.1 * np.maximum(x - 80, 0), flat=flat, tol=1e-5)
    assert result.status == "optimal"


def test_the_bound_covers_a_fit_through_the_rounding_of_a_covariate():
    x = np.array([-0.9, -0.7, -0.4, -0.3, 0.1, 0.4, 0.7, 0.9])
    with pytest.warns(cr.ConvergenceWarning):
        result = cr.breakpoints(x, np.arange(8) == 5, 1, covariates=np.maximum(x - 0.1, 0), min_points=4)
    assert result.lower_bound <= 0.00658  # the optimum in rationals, with coefficients near 1e16


def test_the_bound_does_not_underflow():
    odd = np.arange(8) == 3
    options = {"covariates": [0, 1, 0, 0, 1, 1, 0, 1], "sample_weight": np.where(odd, 1e-41, 1)}
    with quietly():
        result = cr.breakpoints(np.arange(8), 2e-60 * odd, 1, **options)
    assert result.lower_bound <= 2e-60**2 * 1e-41 / 14  # the objective of the zero function


def test_fewer_rows_than_two_free_lines_need():
    result = cr.breakpoints(
        [0, 1, 2, 3, 5], [1, 0, 2, 1, 7], 1, covariates=[[0, 1], [1, 1], [0, 0], [3, 0], [0, 0]]
    )
    assert result.status == "optimal"
