"""The lemmas, theorems and experiments of Boursier and Flammarion."""

from itertools import combinations, product

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.stats import chi2_contingency

import cvxrelu as cr
from cvxrelu import interpolation as ip
from cvxrelu.experiments import gradient_descent
from cvxrelu.experiments.problems import convex_points, eleven_points, five_points, from_slopes, six_points
from problems import random_runs, values


@pytest.mark.parametrize("seed", range(150))
def test_lemmas_1_and_3_theorem_3_and_condition_13(seed):
    x, y = random_runs(seed)
    network, report = cr.interpolate(x, y, "taut").network, ip.sparsity_report(x, y)
    kinks = network.kinks
    assert ((kinks > x[0]) & (kinks < x[-1])).all()
    # By Lemma 1, no interval holds two kinks.
    assert len(set(np.searchsorted(x, kinks + 1e-12))) == len(kinks) == report.kinks
    if report.wide_end:
        assert min(1 + x[0] * x[1], 1 + x[-1] * x[-2]) < 0
        return
    chords = np.diff(y) / np.diff(x)
    before, after = np.append(chords[0], chords), np.append(chords, chords[-1])
    # By Lemma 3, the slope at each point lies between the slopes of its two chords.
    for slopes in (network.gradient(x - 1e-9), network.gradient(x + 1e-9)):
        assert ((slopes - before) * (slopes - after) <= 1e-9).all()
    if max((part.length for part in report.parts if part.shape != "affine"), default=0) <= 4:
        assert report.sparsest == (report.assumption_1 or all(report.condition_13))


def test_condition_13_decides_both_ways():
    rng = np.random.default_rng(0)
    reports = [ip.sparsity_report(*convex_points(rng, 6)) for _ in range(300)]
    assert all(report.condition_13 == (report.sparsest,) for report in reports)
    assert 20 < sum(report.sparsest for report in reports) < 280


def test_the_counterexamples():
    report = ip.sparsity_report(*six_points())
    assert (report.kinks, report.fewest, report.condition_13) == (3, 2, (False,))
    assert "condition (13) fails" in str(report)
    assert ip.representational_cost(ip.sparsest_interpolator(*six_points())) == pytest.approx(
        4.334351, abs=5e-7
    )
    wide = ip.sparsity_report([-10, 10, 11, 12], [0, 0, 1, 3])
    assert (wide.assumption_1, wide.sparsest, wide.wide_end) == (True, False, True)
    assert cr.interpolate([-10, 10, 11], [0, 0, 1]).network.gradient(-10) == pytest.approx(
        -0.980198, abs=1e-6
    )


def test_partition():
    shapes = [(part.shape, part.length) for part in ip.partition(*eleven_points())]
    assert shapes == [("convex", 2), ("affine", 2), ("convex", 3), ("concave", 2)]
    assert ip.partition([1], [1]) == ()


def can_interpolate(x, y, intervals, signs):
    """Whether one kink of the given sign in each of the given closed intervals can fit the data."""
    columns = [
        sign * np.maximum(x - x[i + end], 0)
        for i, sign in zip(intervals, signs, strict=True)
        for end in (0, 1)
    ]
    bounds = [(None, None)] * 2 + [(0, None)] * len(columns)
    return linprog(
        np.zeros(len(bounds)), A_eq=np.column_stack([x, x**0, *columns]), b_eq=y, bounds=bounds
    ).success


@pytest.mark.parametrize("seed", range(25))
def test_fewest_kinks_against_brute_force(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(3, 7)
    x, y = from_slopes(np.cumsum(rng.integers(1, 4, size)), np.cumsum(rng.choice([-1, 0, 1, 2, 3], size - 1)))
    fewest, network = ip.fewest_kinks(x, y), ip.sparsest_interpolator(x, y)
    assert network.width == fewest
    np.testing.assert_allclose(values(network, x), y, atol=1e-12)
    # Two kinks in one interval can be moved to its ends, so distinct intervals lose nothing.
    fewer = (
        product(combinations(range(size - 1), fewest - 1), product((1, -1), repeat=fewest - 1))
        if fewest
        else ()
    )
    assert not any(can_interpolate(x, y, *choice) for choice in fewer)


@pytest.mark.slow
def test_the_histogram_of_kinks_on_35_convex_points():
    rng = np.random.default_rng(0)
    kinks = [ip.sparsity_report(*convex_points(rng)).kinks for _ in range(2000)]
    ours = np.bincount(np.clip(kinks, 18, 25))[18:]
    authors = [10 + 123, 771, 2126, 2914, 2350, 1192, 397, 95 + 22]
    assert min(kinks) >= 17
    assert chi2_contingency([ours, authors]).pvalue > 0.01


def cost_on_a_grid(network):
    """Bound Theorem 4's cost from above, by an LP that matches f'' and the affine term on a grid of nodes."""
    kinks = np.append(network.kinks, np.tan(np.linspace(-1.57, 1.57, 1501)))
    nodes = np.column_stack([np.ones(len(kinks)), -kinks]) / np.hypot(1, kinks)[:, None]
    jumps = np.zeros(len(kinks))
    np.add.at(
        jumps,
        np.abs(kinks[:, None] + network.bias / network.inner[:, 0]).argmin(axis=0),
        np.abs(network.inner[:, 0]) * network.outer,
    )
    slope = network.gradient(-1e6)
    target = np.array([slope, network(-1e6) + 1e6 * slope])

    left, constant = cp.Variable(len(kinks)), cp.Variable()
    cost = cp.norm1(left) + cp.norm1(jumps / nodes[:, 0] - left) + cp.abs(constant)
    return cp.Problem(cp.Minimize(cost), [-left @ nodes + cp.hstack([0, constant]) == target]).solve(
        "CLARABEL"
    )


@pytest.mark.parametrize("seed", range(20))
def test_representational_cost(seed):
    rng = np.random.default_rng(seed)
    network = cr.Network(
        *rng.normal(size=(3, seed % 5)),
        slope=[rng.normal() * (seed % 3)],
        intercept=rng.normal() * (seed % 4),
    )
    by_theorem_1 = np.abs(network.outer) @ np.hypot(network.inner[:, 0], network.bias)
    assert ip.representational_cost(network) == pytest.approx(by_theorem_1)
    assert ip.representational_cost(network, skip=False) == pytest.approx(
        cost_on_a_grid(network), rel=1e-5, abs=1e-7
    )
    x = np.linspace(-50, 50, 1001)
    for skip in (True, False):
        cheapest = ip.cheapest_network(network, skip=skip)
        np.testing.assert_allclose(values(cheapest, x), values(network, x), atol=1e-9)
        decay = ((cheapest.nodes**2).sum() + (cheapest.outer**2).sum()) / 2
        assert decay == pytest.approx(ip.representational_cost(network, skip=skip))
    assert (cheapest.slope[0], cheapest.intercept) == (0, 0)


def test_neurons_that_cancel_cost_nothing_and_a_smooth_function_costs_its_variation():
    assert ip.representational_cost(cr.Network([1, -2], [1, -2], [2, -1])) == 0
    x = np.linspace(-12, 12, 20_001)
    broken = ip.representational_cost(ip.piecewise_linear(x, np.exp(-(x**2) / 2)))
    assert ip.weighted_variation(lambda t: (t**2 - 1) * np.exp(-(t**2) / 2)) == pytest.approx(
        broken, rel=1e-5
    )


def large_kinks(network):
    return len(cr.experiments.main_kinks(network, -1.5, 2))


@pytest.mark.slow
@pytest.mark.parametrize("skip", [False, True])
def test_gradient_descent_finds_the_sparse_optimum_only_with_penalised_biases(skip):
    x, y = five_points()
    penalised = gradient_descent(x, y, skip=skip)
    assert 1 - 1e-9 <= penalised.objectives[-1] / 4.013369646e-3 < 1.001
    assert large_kinks(penalised.network) == 2
    free = gradient_descent(x, y, skip=skip, penalize_bias=False, steps=800_000)
    assert free.objectives[-1] >= cr.fit(x, y, 5e-4, skip=skip, penalize_bias=False).lower_bound
    assert large_kinks(free.network) > 4
    small = gradient_descent(x, y, skip=skip, penalize_bias=False, steps=800_000, init_scale=1e-4)
    assert large_kinks(small.network) < large_kinks(free.network)


def test_divergence_is_reported():
    with pytest.raises(cr.InputError, match="diverged"):
        gradient_descent(*five_points(), step_size=50, steps=200)


def test_a_run_beyond_the_theorems_is_explained():
    x = np.linspace(-1, 1, 9)
    assert "bends the same way at 7 points in a row" in str(ip.sparsity_report(x, x**2))
