"""Data that strain floating point: nearly exact fits, nearly tied x, and x that lies far from 0."""

from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest

import cvxrelu as cr
from cvxrelu.cli import main
from cvxrelu.numerics import EXTENDED_ROUNDOFF, UNIT_ROUNDOFF

extended_precision = pytest.mark.skipif(EXTENDED_ROUNDOFF == UNIT_ROUNDOFF, reason="it needs long doubles")
exact = np.vectorize(Fraction, otypes=[object])


def regression(columns, y, weights):
    """Return the exact coefficients and objective of least squares, or None if the columns are dependent."""
    table = np.array(columns)
    system = (table * weights) @ np.vstack([table, y]).T
    for n in range(len(system)):
        if not system[n, n]:
            return None
        pivot = system[n] / system[n, n]
        system = system - np.outer(system[:, n], pivot)
        system[n] = pivot
    return system[:, -1], weights @ (y - system[:, -1] @ table) ** 2 / 2


def exact_optimum(x, y, weights, kinks):
    """Enumerate in rational arithmetic every choice of kinks on the points or within the gaps."""
    sites = sorted(set(x))
    places = [(site, None) for site in sites[1:-1]] + list(pairwise(sites[1:-1]))
    objectives = []
    for chosen in combinations(places, kinks):
        gaps = [n for n, (_, end) in enumerate(chosen) if end is not None]
        hinges = [(x - start) * (x > start) for start, _ in chosen]
        if fit := regression([x**0, x, *hinges, *(x**0 * (x > chosen[n][0]) for n in gaps)], y, weights):
            changes, steps = fit[0][2:], fit[0][2 + kinks :]
            widths = [chosen[n][1] - chosen[n][0] for n in gaps]
            if all(0 <= -a / changes[n] <= width for n, a, width in zip(gaps, steps, widths, strict=True)):
                objectives.append(fit[1])
    return min(objectives)


@extended_precision
@pytest.mark.parametrize(
    "seed", [*range(7), *(pytest.param(n, marks=pytest.mark.slow) for n in range(7, 32))]
)
def test_a_nearly_exact_fit_is_proved_and_its_bound_holds_in_exact_arithmetic(seed):
    rng, kinks = np.random.default_rng(seed), 1 + (seed % 4 == 3)
    x = np.sort(np.append(grid := np.arange(9) + rng.uniform(0, 0.5, 9), grid[: seed % 3]))
    # Every other case has its kinks on data points, where the lines of two gaps compete.
    places = grid[[3, 6]][:kinks] + 0.2 * (seed // 4 % 2)
    y = (
        0.3 * x
        - np.abs(x[:, None] - places).sum(axis=1)
        + 10.0 ** -rng.uniform(7.5, 9) * rng.normal(size=len(x))
    )
    result = cr.breakpoints(x, y, kinks, sample_weight=rng.uniform(0.5, 1, len(x)))
    optimum = exact_optimum(exact(x), exact(y), exact(result.data.weights), kinks)
    assert result.status == "optimal"
    assert Fraction(result.lower_bound) <= optimum <= Fraction(result.objective)


@extended_precision
@pytest.mark.parametrize("options", [{"n_kinks": 2}, {"n_kinks": 3}, {}, {"n_jumps": 2}], ids=str)
def test_a_broken_line_in_single_precision_is_proved(options):
    x = np.linspace(0, 1, 400)
    result = cr.breakpoints(x, np.interp(x, [0, 0.61, 0.8, 1], [1, 0, 0.19, 0.78]).astype("f4"), **options)
    assert (result.status, result.gap) == (
        "optimal",
        pytest.approx(1 - result.lower_bound / result.objective),
    )


def step(gap, origin=0.0):
    """Return a noisy step between two rows that are `gap` apart."""
    x = origin + np.arange(60.0)
    x[30] = x[29] + gap
    return x, 8 * (np.arange(60) >= 30) + np.random.default_rng(0).normal(size=60)


def objective_of(result, x, y):
    return np.mean((result.predict(x) - y) ** 2) / 2


@extended_precision
@pytest.mark.parametrize("options", [{"n_jumps": 1}, {"n_kinks": 2}], ids=str)
@pytest.mark.parametrize(("gap", "origin"), [(1e-7, 0), (1e-5, 1.7e9)])
@pytest.mark.filterwarnings("ignore::cvxrelu.ScaleWarning")
def test_a_jump_in_a_narrow_gap_is_proved_and_predicted(options, gap, origin):
    x, y = step(gap, origin)
    result = cr.breakpoints(x, y, **options)
    assert (result.status, result.objective) == (
        "optimal",
        pytest.approx(objective_of(result, x, y), rel=1e-6),
    )
    low, high = result.band(x)
    assert ((low <= result.predict(x)) & (result.predict(x) <= high)).all()


def test_the_command_names_a_jump_between_close_timestamps(capsys):
    pd.DataFrame(dict(zip("ty", step(1e-4, 1.7e9), strict=True))).to_csv("log.csv", index=False)
    assert main(["breakpoints", "log.csv", "--jumps", "1", "--no-intervals"]) == 0
    assert "1700000029.0000" in next(
        line for line in capsys.readouterr().out.splitlines() if line[:5] == "jumps"
    )


@pytest.mark.parametrize("options", [{"n_jumps": 1}, {"n_jumps": 1, "flat": "all"}, {"n_kinks": 2}], ids=str)
def test_x_that_differ_only_by_rounding_get_the_fit_of_tied_x_and_a_bound_for_any_fit(options):
    x, y = step(np.spacing(29.0))
    with pytest.warns(cr.ConvergenceWarning, match="round x"):
        result = cr.breakpoints(x, y, **options)
    assert objective_of(result, x, y) == pytest.approx(cr.breakpoints(x.round(), y, **options).objective)
    assert result.lower_bound == pytest.approx(cr.breakpoints(*step(1e-5), **options).objective, rel=1e-5)


def test_the_local_search_takes_such_x_as_tied_too():
    x, y = step(np.spacing(29.0))
    counts = np.round(20 + 5 * y)
    near, tied = (cr.breakpoints(each, counts, n_jumps=1, loss="poisson") for each in (x, x.round()))
    assert near.predict(x) == pytest.approx(tied.predict(x), rel=1e-5)
