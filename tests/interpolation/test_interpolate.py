"""Test the four methods against reference values, each other and an independent SOCP."""

import warnings
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest

import cvxrelu as cr
import one_shot
from cvxrelu.experiments.problems import cusp, eleven_points, five_points, six_points
from cvxrelu.interpolation import cost_to_go, max_margin, proof, split_kinks
from cvxrelu.interpolation.bounds import certify
from cvxrelu.interpolation.chords import Chords
from cvxrelu.interpolation.socp import socp_shares
from cvxrelu.oracles import Dual
from cvxrelu.oracles.arcs import Arcs
from cvxrelu.oracles.circle import Circle, peak_of_eta
from problems import objective, random_runs, values

METHODS = ["socp", "lp", "dp", "taut"]
EVEN = np.linspace(-1, 1, 1000)


def rounded_dates(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cr.ConvergenceWarning)
        return cr.interpolate(*arguments, **options)


def norm(network, penalize_bias=True):
    return np.abs(network.outer) @ np.hypot(network.inner[:, 0], network.bias * penalize_bias)


@pytest.mark.parametrize("method", ["socp", "taut"])
@pytest.mark.parametrize(
    ("data", "cost", "digits", "kinks"),
    [
        (five_points(), 8.203976955807, 1e-10, 2),
        (([-10, 10, 11], [0, 0, 1]), 20 / 101**0.5, 1e-14, 1),
        (([-10, 10, 11, 12], [0, 0, 1, 3]), 13.035435, 5e-7, 2),
        (six_points(), 4.323780958, 5e-10, 3),
        (eleven_points(), 13.32841864325, 1e-10, 4),
        ((EVEN, EVEN**2), 4.585511310379, 1e-10, None),
    ],
)
def test_reference_values(data, cost, digits, kinks, method):
    result = cr.interpolate(*data, method, tol=1e-12)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(cost, abs=digits)
    assert kinks in (None, result.network.width)
    assert max(np.abs(values(result.network, data[0]) - data[1]).max(), result.certificate.epsilon) < 1e-12


@pytest.mark.parametrize("seed", range(72))
def test_the_methods_agree(seed):
    x, y = random_runs(seed)
    socp, taut = (cr.interpolate(x, y, method, tol=1e-11) for method in ("socp", "taut"))
    lp, dp = (rounded_dates(x, y, method, grid=6) for method in ("lp", "dp"))
    assert socp.objective == pytest.approx(taut.objective, rel=1e-11)
    np.testing.assert_allclose(socp.network.kinks, taut.network.kinks, atol=1e-7)
    assert lp.objective == pytest.approx(dp.objective, rel=1e-9)
    assert dp.objective == pytest.approx(cost_to_go(x, y, 6).total, rel=1e-12)
    assert max(lp.lower_bound, dp.lower_bound) <= taut.objective * (1 + 1e-13) <= dp.objective * (1 + 1e-12)
    for result in (socp, taut, lp, dp):
        np.testing.assert_allclose(values(result.network, x), y, atol=1e-11)
        assert norm(result.network) == pytest.approx(result.objective, rel=1e-12)

    # This checks the SOCP's answer before the polish, because the polish shares code with the taut path.
    chords = Chords.through(x, y)
    assert proof.candidate(chords, socp_shares(chords, "CLARABEL")[-1]).cost == pytest.approx(
        taut.objective, rel=1e-7
    )


@pytest.mark.parametrize("seed", range(0, 96, 4))
@pytest.mark.parametrize(
    "options", [{"skip": True}, {"skip": False}, {"skip": False, "penalize_bias": False}]
)
def test_against_the_one_shot_socp(seed, options):
    x, y = random_runs(seed + (seed % 8 > 0))
    result = cr.interpolate(x, y, **options)
    fitted, cost = one_shot.network_values(x, **options)
    optimum = one_shot.solve(cost, [fitted == y])
    assert result.status == "optimal"
    assert result.objective == pytest.approx(optimum, rel=1e-6, abs=1e-7)
    assert norm(result.network, options.get("penalize_bias", True)) == pytest.approx(result.objective)
    np.testing.assert_allclose(values(result.network, x), y, atol=1e-10)
    assert options["skip"] or not result.network.slope.any()


def test_one_and_two_points_without_skip():
    assert cr.interpolate([3], [-2], skip=False).objective == pytest.approx(2 / np.sqrt(10))
    assert cr.interpolate([-1, 1], [1, 1], skip=False).objective == pytest.approx(1)
    assert cr.interpolate([-1, 1], [0, 0], skip=False).network.width == 0


@pytest.mark.parametrize("method", ["lp", "dp"])
def test_a_coarse_grid_shows_as_a_gap_and_refining_closes_it(method):
    with pytest.warns(cr.ConvergenceWarning, match="too coarse"):
        rough = cr.interpolate(*six_points(), method, grid=3)
    assert rough.status == "iteration_limit"
    assert rough.lower_bound < 4.32378 < 4.3238 < rough.objective
    fine = cr.interpolate(*six_points(), method, grid=9, refine=True)
    assert fine.status == "optimal"
    assert fine.objective == pytest.approx(4.323780958, rel=1e-6)


def test_the_check_reports_the_dynamic_program():
    check = cr.interpolate(*six_points(), check=True, grid=3).check
    assert check.consistent
    assert check.objective == pytest.approx(cost_to_go(*six_points(), 3).total)
    assert check.difference == pytest.approx(check.objective / 4.323780958 - 1, abs=1e-9)


def test_the_check_can_fail(monkeypatch):
    """A method that returned a poor interpolator must show up."""
    monkeypatch.setitem(cr.interpolate.__wrapped__.__globals__, "taut_shares", Chords.paired_shares)
    assert not rounded_dates(*six_points(), "taut", check=True).check.consistent


@pytest.mark.parametrize("seed", range(30))
def test_any_eta_gives_a_valid_bound_and_both_forms_of_the_oracle_agree(seed):
    x, y = random_runs(seed)
    optimal, rng = cr.interpolate(x, y, "taut"), np.random.default_rng(seed)
    for size in (1e-9, 1e-3, 1):
        eta = optimal.certificate.eta + np.pad(size * rng.normal(size=len(x) - 2), 1)
        certificate = certify(x, y, eta)
        assert certificate.lower_bound <= optimal.objective + 1e-12
        assert certificate.peak == pytest.approx(
            Circle(Arcs(x))(Dual(certificate.dual), 0).peak, rel=1e-9, abs=1e-11
        )


@pytest.mark.parametrize("seed", range(40))
def test_the_peak_of_eta_is_never_below_the_exact_maximum(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal() * 10.0 ** rng.integers(0, 6) + np.array([0, 10.0 ** rng.integers(-8, 2)])
    kink = rng.uniform(*x)
    # A tangent to the bound is the hardest case.
    eta = (1 + kink * x) / np.hypot(1, kink)
    (x0, x1), (e0, e1) = map(Fraction, x), map(Fraction, eta)
    slope = (e1 - e0) / (x1 - x0)
    offset = e0 - slope * x0
    places = [x0, x1, min(max(slope / offset, x0), x1)]
    assert Fraction(peak_of_eta(x, eta)) ** 2 >= max((slope * t + offset) ** 2 / (1 + t * t) for t in places)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    "x", [[2.0], [0.0, 1], [0.3, 0.1, 0.2, 0.7, 0.3], np.arange(-30, 30) / 7, 1990 + np.arange(9) / 12]
)
def test_collinear_data_gives_a_line(x, method, standardize):
    y = 0.1 * np.array(x) + 0.3
    result = cr.interpolate(x, y, method, standardize=standardize)
    assert (result.status, result.objective, result.gap, result.network.width) == ("optimal", 0, 0, 0)
    np.testing.assert_allclose(result.network(x), y, rtol=1e-13, atol=1e-15)


def test_bends_too_small_to_see_one_by_one_are_not_lost():
    x = np.linspace(-1, 1, 20_001)
    y = 1e6 + 1e-3 * x**2
    result = rounded_dates(x, y, "taut")
    assert np.abs(result.network(x) - y).max() < 1e-8


def test_order_and_exact_duplicates_do_not_matter():
    x, y = six_points()
    rows = [3, 0, 5, 3, 1, 4, 2, 0]
    assert cr.interpolate(x[rows], y[rows]).objective == cr.interpolate(x, y).objective


@pytest.mark.slow
def test_taut_on_dense_data_and_on_a_million_points():
    x = np.sort(np.random.default_rng(0).uniform(-3, 3, 100_000))
    assert cr.interpolate(x, np.sin(2 * x), "taut", tol=1e-8).status == "optimal"
    x = np.linspace(-1, 1, 1_000_000)
    result = cr.interpolate(x, x**2, "taut", tol=1e-8)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(2 * (np.sqrt(2) + np.arcsinh(1)), rel=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": [0, 1, 0]}, "rows 0 and 2 have the same x = 0.0 but different y.*use fit"),
        ({"x": np.ones((3, 2))}, "rows 0 and 1 have the same x"),
        ({"x": np.arange(602).reshape(-1, 2), "y": np.zeros(301)}, "the limit is 300"),
        ({"x": np.eye(3), "method": "taut"}, "with several inputs only method socp"),
        ({"x": np.eye(3), "y": np.eye(3)}, "one output"),
        ({"method": "spline"}, "one of auto, socp, lp, dp, taut"),
        ({"grid": 5}, "grid applies"),
        ({"refine": True}, "refine applies"),
        ({"method": "dp", "grid": 1}, "at least 2"),
        ({"method": "dp", "grid": 10**6}, "use method taut"),
        ({"method": "lp", "x": np.arange(10**4), "y": np.zeros(10**4)}, "use method taut"),
        ({"method": "taut", "solver": "SCS"}, "uses no solver"),
        ({"method": "taut", "skip": False}, "only method socp"),
        ({"check": True, "skip": False}, "no check"),
        ({"solver": "OSQP"}, "OSQP cannot take"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(cr.InputError, match=message):
        cr.interpolate(**{"x": [0, 1, 2], "y": [0, 1, 3], **changes})


def test_the_default_is_the_taut_string_wherever_that_applies():
    x, y = eleven_points()
    default, named, paid = (cr.interpolate(x, y, **each) for each in ({}, {"solver": "SCS"}, {"skip": False}))
    assert (default.route, named.route, paid.route) == ("taut", "socp", "socp")
    assert default.objective == pytest.approx(named.objective, rel=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_without_a_penalty_on_biases_minimisers_are_not_unique(method):
    x, y = eleven_points()
    result = cr.interpolate(x, y, method, penalize_bias=False)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(np.abs(np.diff(np.diff(y) / np.diff(x))).sum())
    sparse = cr.interpolate(x, y, penalize_bias=False).network
    other = split_kinks(sparse, x, 0.5)
    assert other.width > sparse.width == 4
    np.testing.assert_allclose(other(x), y, atol=1e-12)
    assert norm(other, penalize_bias=False) == pytest.approx(result.objective)
    assert norm(other) > norm(sparse) * (1 + 1e-4)


def test_fit_without_a_penalty_on_biases_is_trend_filtering():
    x, y = (column[::50] for column in cusp())
    result = cr.fit(x, y, 1e-4, skip=True, penalize_bias=False, tol=1e-9)
    f = cp.Variable(len(x))
    variation = cp.norm1(cp.diff(cp.diff(f) / np.diff(x)))
    assert result.objective == pytest.approx(
        one_shot.solve(cp.sum_squares(f - y) / 200 + 1e-4 * variation), rel=1e-6
    )
    other = split_kinks(result.network, x)
    assert other.width > result.network.width
    assert objective(other, x, y, 1e-4, penalize_bias=False) == pytest.approx(result.objective, rel=1e-10)


@pytest.mark.parametrize("seed", range(40))
def test_max_margin(seed):
    x = random_runs(seed)[0]
    labels = np.random.default_rng(seed).choice([-1, 1], len(x))
    result = max_margin(x[::-1], labels[::-1] > 0, tol=1e-9)
    fitted, cost = one_shot.network_values(x, skip=True)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(
        one_shot.solve(cost, [cp.multiply(labels, fitted) >= 1]), rel=1e-6, abs=1e-7
    )
    assert (labels * values(result.network, x)).min() + 1e-12 >= 1 - result.certificate.epsilon > 1 - 1e-9
    # Corollary 1 gives the number of kinks.
    assert result.network.width == max(0, np.count_nonzero(np.diff(labels)) - 1)


def test_max_margin_need_not_touch_the_ends_of_a_block():
    result = max_margin([-10, 10, 11, 12], [-1, 1, 1, -1])
    assert result.status == "optimal"
    assert result.network(10) == pytest.approx(3)
    with pytest.raises(cr.InputError, match="labels must be"):
        max_margin([0, 1], [1, 2])


@pytest.mark.parametrize(
    ("x", "y", "options"),
    [
        ([2000, 2001, 2002], [100, 300, 200], {"standardize": True}),
        ([0, 1, 2], [1e30, -3e30, 2e30], {"standardize": True}),
        (1.7e12 + np.arange(4), [1, 0, 2, 1], {}),
        (1.7e12 + np.arange(4), [1000, 1001, 1002.0005, 1003], {}),
        ([0, 0.3, 0.1 + 0.2, 1], [0, 0, 1, 1], {}),
        (1.7e9 + np.arange(4), 1e7 + np.array([0.3, -1.2, 0.8, 0.1]), {"skip": False}),
        (*six_points(), {}),
    ],
)
def test_epsilon_bounds_the_exact_violation_and_a_large_violation_is_not_optimal(x, y, options):
    result = rounded_dates(x, y, **options)
    net = result.network
    neurons = [list(map(Fraction, neuron)) for neuron in np.column_stack([net.nodes, net.outer])]
    slope, offset = map(Fraction, net.affine)
    miss = max(
        abs(sum(c * max(a * t + b, 0) for a, b, c in neurons) + slope * t + offset - Fraction(value))
        for t, value in zip(map(Fraction, x), y, strict=True)
    )
    assert miss <= result.certificate.epsilon
    assert miss <= 1e-6 * np.ptp(y) or result.status == "stalled"


@pytest.mark.parametrize("method", ["lp", "dp"])
def test_refinement_copes_with_changes_of_very_different_sizes(method):
    assert (
        cr.interpolate(np.arange(7) - 3, [0.1, 0.3, 10.5, 30.7, 150.9, 371.1, 592.3], method).status
        == "optimal"
    )
