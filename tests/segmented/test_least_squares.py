"""The best k kinks in least squares, against enumeration and known optima."""

from fractions import Fraction

import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu.experiments.problems import cusp, five, ripple
from cvxrelu.segmented.proof import program, search
from enumeration import least_error, random_case
from problems import read, values

unproved = pytest.mark.filterwarnings("ignore::cvxrelu.ConvergenceWarning")


def agrees_with_enumeration(seed):
    x, y, weights, kinks, options = random_case(seed)
    result, best = (
        cr.breakpoints(x, y, kinks, sample_weight=weights, **options),
        least_error(x, y, weights, kinks, **options),
    )
    assert result.lower_bound <= best * (1 + 1e-9) + 1e-25, seed
    network, points = result.network, np.unique(x[weights > 0])
    # A jump within a cluster takes slopes of millions, and floats then cannot hold the network to the last digits.
    steepness = np.abs(network.outer).sum() * np.abs(x).max()
    assert np.sqrt(result.objective) == pytest.approx(
        np.sqrt(best), rel=5e-7, abs=1e-8 + 1e-14 * steepness
    ), seed
    assert (
        result.status == "optimal" or best < 1e-12 or (result.status, steepness > 1e5) == ("stalled", True)
    ), seed
    assert network.width <= kinks
    assert np.average((values(network, x) - y) ** 2, weights=weights) / 2 == pytest.approx(
        best, rel=1e-4, abs=1e-13
    )
    edges = np.concatenate([points[:1], network.kinks, points[-1:]])
    counts = ((points >= edges[:-1, None] - 1e-10) & (points <= edges[1:, None] + 1e-10)).sum(axis=1)
    assert not network.width or counts.min() >= options["min_points"], seed
    for flat, beyond in (("first", points[0] - 1), ("last", points[-1] + 1)):
        assert options["flat"] not in (flat, "both") or abs(network.gradient(beyond)) < 1e-7


@unproved
@pytest.mark.parametrize(
    "first", [0, 100, 200, *(pytest.param(n, marks=pytest.mark.slow) for n in range(300, 4000, 100))]
)
def test_against_enumeration(first):
    for seed in range(first, first + 100):
        agrees_with_enumeration(seed)


@pytest.mark.parametrize("seed", range(8))
def test_no_other_kinks_do_better(seed):
    """This does not rest on the theorem about sites, as the enumeration does."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, 9))
    bound = cr.breakpoints(x, y, 2).lower_bound
    designs = (
        np.column_stack([x**0, x, np.maximum(x[:, None] - kinks, 0)]) for kinks in rng.normal(size=(2000, 2))
    )
    least = min(np.mean((design @ np.linalg.lstsq(design, y)[0] - y) ** 2) / 2 for design in designs)
    assert bound <= least


@unproved
@pytest.mark.parametrize("seed", range(20))
def test_rounding_never_lifts_the_bound_above_the_exact_optimum(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(10.0 ** (seed % 7), 1, 64)
    y = 1e4 * (seed % 3) + 3 * (seed % 2) * x + 1e-3 * rng.normal(size=64)
    dx, dy = (column - column.sum() / 64 for column in np.vectorize(Fraction, otypes=[object])([x, y]))
    optimum = (dy @ dy - (dx @ dy) ** 2 / (dx @ dx)) / 128
    result = cr.breakpoints(x, y, 0, tol=1e-4)
    assert optimum * (1 - 1e-4) < Fraction(result.lower_bound) <= optimum <= Fraction(result.objective)


@pytest.mark.parametrize(
    ("data", "kinks", "error"),
    [
        (lambda: read("nile"), 1, 1833664.259),
        (lambda: read("nile"), 2, 1579967.258),
        (lambda: read("nile"), 8, 1040787.196),
        (lambda: read("engel"), 3, 1750282.302),
        (ripple, 7, 0.1165165238),
        (ripple, 15, 0.005867727807),
        (ripple, 30, 0.00044549696),
        (cusp, 12, 13.41714937),
        (five, 5, 9.448095245),
        (five, 7, 9.32363602),
        (lambda: five(10_000), 5, 99.46699362),
    ],
)
def test_reference_values(data, kinks, error):
    x, y = data()
    result = cr.breakpoints(x, y, kinks)
    assert (result.status, 2 * len(y) * result.objective) == ("optimal", pytest.approx(error, rel=1e-8))


@unproved
@pytest.mark.parametrize("kinks", [3, 7])
def test_the_bound_is_valid_at_every_budget_and_rises_with_it(kinks):
    x, y = five(400)
    optimum = cr.breakpoints(x, y, kinks).objective
    results = [cr.breakpoints(x, y, kinks, proof_budget=budget) for budget in np.geomspace(1, 1e8, 17)]
    assert all(result.lower_bound <= optimum <= result.objective * (1 + 1e-9) for result in results)
    assert {result.status for result in results} == {"optimal", "proof_limit"}
    assert len({result.lower_bound for result in results}) > 3


@unproved
def test_and_wherever_time_runs_out(simulated_time, monkeypatch):
    x, y = five(200)
    optimum, spend = cr.breakpoints(x, y, 6).objective, program.Budget.spend

    def slowly(budget, work):
        simulated_time.now += 1
        spend(budget, work)

    monkeypatch.setattr(program.Budget, "spend", slowly)
    results = [cr.breakpoints(x, y, 6, time_limit=limit) for limit in np.geomspace(1, 1e4, 25)]
    assert all(result.lower_bound <= optimum <= result.objective * (1 + 1e-9) for result in results)
    assert {result.status for result in results} == {"optimal", "time_limit"}


@pytest.mark.parametrize("seed", range(10))
def test_blocks_lose_no_site_that_the_optimum_needs(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(size=150))
    y = np.interp(x, np.linspace(0, 1, 6), rng.normal(size=6)) + 0.1 * rng.standard_t(2, 150)
    with_blocks = cr.breakpoints(x, y, 1 + seed % 5)
    monkeypatch.setattr(search, "_MIN_ROWS_PER_BLOCK", 1000)
    assert with_blocks.objective == pytest.approx(cr.breakpoints(x, y, 1 + seed % 5).objective, rel=1e-8)


def test_a_false_bound_is_noticed(monkeypatch):
    monkeypatch.setattr(search, "deflated", lambda error, rows: error * 1.0001)
    with pytest.raises(cr.InternalError):
        cr.breakpoints(*read("nile"), 2)


@pytest.mark.slow
def test_a_million_rows():
    with pytest.warns(cr.ConvergenceWarning, match="raise proof_budget"):
        result = cr.breakpoints(*five(1_000_000), 5)
    assert result.gap < 0.01
    assert result.network.kinks == pytest.approx([0.13, 0.3, 0.52, 0.7, 0.88], abs=1e-3)


@unproved
@pytest.mark.slow
def test_heavy_tails_leave_a_small_gap_when_the_budget_ends():
    rng = np.random.default_rng(4)
    x = rng.uniform(size=6000)
    assert cr.breakpoints(x, x + rng.standard_t(3, 6000), 2, proof_budget=9e7).gap < 2e-3


@pytest.mark.parametrize("kinks", [2, 5, None])
def test_an_exact_broken_line_gets_no_needless_kink(kinks):
    x = np.linspace(0, 1, 500)
    result = cr.breakpoints(x, np.interp(x, [0, 0.3137, x[400], 1], [0, 1, -1, 0]), kinks)
    assert (result.status, result.network.kinks) == ("optimal", pytest.approx([0.3137, x[400]]))


@pytest.mark.parametrize(("shift", "scale"), [(1.7e18, 8.64e13), (0, 1e-30), (-5e4, -1)])
def test_units_do_not_matter(shift, scale):
    x, y = (column.ravel() for column in read("nile"))
    plain, other = cr.breakpoints(x, y), cr.breakpoints(shift + scale * x, 1e6 + 1e-3 * y)
    assert other.status == "optimal"
    assert np.sort((other.network.kinks - shift) / scale) == pytest.approx(plain.network.kinks, abs=1e-4)
    assert other.objective == pytest.approx(1e-6 * plain.objective, rel=1e-7)
