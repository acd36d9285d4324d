"""The dynamic program for concave penalties, against enumeration of all sites and types."""

from fractions import Fraction

import numpy as np
import pytest

from concave_enumeration import best_network, relaxed_optimum
from cvxrelu import penalties
from cvxrelu.bounds.concave_program import sweep
from cvxrelu.bounds.concave_program.chords import ChordMaker
from cvxrelu.bounds.concave_program.levels import ConcaveProgram
from cvxrelu.bounds.concave_program.rows import Rows
from cvxrelu.numerics import Clock

FAMILIES = (
    penalties.Log,
    penalties.MixedLog,
    penalties.MCP,
    penalties.SCAD,
    penalties.Rational,
    penalties.MixedMCP,
)


def small_case(seed):
    """Return a problem with ties, repeats, uneven weights, exact fits, wide gaps or offsets."""
    rng = np.random.default_rng(seed)
    size = rng.choice([3, 4, 5, 6, 7], p=[0.05, 0.25, 0.4, 0.27, 0.03])
    x = [
        rng.normal(size=size),
        np.arange(size) - (size - 1) / 2,
        np.cumsum(10 ** rng.uniform(-3, 1.5, size)) - rng.uniform(0, 5),
        100 + rng.normal(size=size),
    ][rng.integers(4)]
    x = np.sort(np.append(x, rng.choice(x, rng.choice([0, 0, 3]))))
    y = [
        rng.normal(size=len(x)),
        rng.integers(0, 2, len(x)) + (x == x[1]) / 2,
        np.abs(x - rng.choice(np.unique(x)[1:-1])),
        np.abs(x - x.mean()) + 1e-3 * rng.normal(size=len(x)),
        np.arange(len(x)) % 2 + (x == x[1]) * 1.0,
    ][rng.integers(5)]
    y = y + rng.choice([0, 0, 1e4]) + rng.choice([0, 0, 30]) * x
    weights = 10 ** rng.uniform(-rng.choice([0, 0, 1, 8]), 0, len(x))
    penalty = FAMILIES[rng.integers(len(FAMILIES))](10 ** rng.uniform(-1, 1.5))
    return x, y, weights / weights.sum(), penalty, 10 ** rng.uniform(-6, -0.5), bool(rng.random() < 0.6)


def merged(x, y, weights):
    """Return one row for each x, with a line taken out of y, and the loss within the groups."""
    points, which = np.unique(x, return_inverse=True)
    y = y - y[0] - (x - x[0]) * ((y[-1] - y[0]) / (x[-1] - x[0]))
    totals = np.bincount(which, weights)
    means = np.bincount(which, weights * y) / totals
    return points, means, totals, weights @ (y - means[which]) ** 2 / 2


def check_against_enumeration(seed):
    """Assert that the bounds of a case are true, and return whether they are also tight."""
    x, y, weights, penalty, alpha, penalize_bias = small_case(seed)
    rows = Rows.of(x, y, weights, penalize_bias, 1.0)
    if rows is None:
        return True
    # Without kinks the cost is that of the rows' targets, so this ceiling is above the optimum.
    ceiling = rows.weights @ rows.y**2 * 0.51
    maker = ChordMaker(rows, penalty, alpha, ceiling)
    chords = maker.chords(maker.error_for(2 if len(rows) == 7 else 3, 5.0), 5.0)
    expected = relaxed_optimum(rows.x, rows.y, rows.weights, rows.rho, chords.intercepts, chords.slopes)
    bounds = [
        sweep.Sweep(rows, chords, each).run(np.inf, Clock()).bound for each in (ceiling, expected * 1.001)
    ]
    assert max(bounds) <= expected * (1 + 1e-9) + 1e-14, seed

    points, means, totals, scatter = merged(x, y, weights)
    slopes = chords.slopes * rows.scale
    best = best_network(
        points, means, totals, rows.rho, slopes, lambda t: alpha * penalty.value(t), penalize_bias
    )
    assert rows.original_bound(max(bounds)) <= (best + scatter) * (1 + 1e-8) + 1e-20, seed
    return min(bounds) >= expected * (1 - 1e-6) - 1e-9


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(40, 2040), marks=pytest.mark.slow)], ids=str)
def test_a_sweep_agrees_with_enumeration(seeds):
    # The margins grow with the square of the slopes, so they show where two close rows have very different
    # targets.
    assert np.mean([check_against_enumeration(seed) for seed in seeds]) >= 0.97


def objective(line, x, y, weights, penalty, alpha, penalize_bias):
    values = line.intercept + line.slope * x + np.maximum(x[:, None] - line.knots, 0) @ line.changes
    sizes = np.abs(line.changes) * np.hypot(1, penalize_bias * line.knots)
    return weights @ (values - y) ** 2 / 2 + alpha * penalty.value(sizes).sum(), sizes


def refined(x, y, penalty, alpha, penalize_bias, budget=1e9, gap=1e-3):
    """Return the bounds of all levels, the best objective of their winners, and the work."""
    weights = np.full(len(x), 1 / len(x))
    program = ConcaveProgram.of(x, y, weights, penalty, alpha, budget=budget, penalize_bias=penalize_bias)
    best, sizes, bounds = np.var(y) / 2, np.zeros(0), []
    while level := program.refine(best, sizes, gap * best, Clock()):
        bounds.append(level.bound)
        found = objective(level.winner, x, y, weights, penalty, alpha, penalize_bias)
        best, sizes = min((best, sizes), found, key=lambda pair: pair[0])
    return bounds, best, program.work


@pytest.mark.parametrize("family", FAMILIES[:3])
@pytest.mark.parametrize("pattern", ["noise", "zigzag", "steps", "exact", "parabola"])
def test_the_levels_close_the_gap_even_where_many_fits_tie(pattern, family):
    x = np.linspace(-1, 1, 41)
    y = {
        "noise": np.sin(4 * x) + 0.2 * np.random.default_rng(0).normal(size=41),
        "zigzag": np.arange(41) % 2.0,
        "steps": np.arange(41) // 6 * 0.3,
        "exact": np.abs(x + 0.5) + np.abs(x - 0.5),
        "parabola": x**2,
    }[pattern]
    bounds, best, _ = refined(x, y, family(1.0), 1e-3, penalize_bias=False)
    assert best * (1 - 2e-3) <= max(bounds) <= best


def test_a_sweep_that_is_cut_short_gives_no_bound():
    x = np.linspace(-1, 1, 200)
    y, weights = np.sin(9 * x), np.full(200, 1 / 200)
    rows = Rows.of(x, y, weights, True, 1.0)
    maker = ChordMaker(rows, penalties.Log(1.0), 1e-4, 1.0)
    chords = maker.chords(maker.error_for(5, 10.0), 10.0)
    assert sweep.Sweep(rows, chords, 1.0).run(1e6, Clock()).bound is None
    assert sweep.Sweep(rows, chords, 1.0).run(np.inf, Clock(1e-9)).bound is None
    assert ConcaveProgram.of(x, y, weights, penalties.Log(1.0), 1e-4, budget=1e6) is None
    bounds, best, work = refined(x, y, penalties.Log(1.0), 1e-4, True, budget=6e7, gap=1e-9)
    assert 0 < max(bounds) <= best
    assert work <= 6.1e7


@pytest.mark.parametrize("x", [[0, 1], [0, 1e-30, 1], [0, 1, 1e30]])
def test_rows_that_do_not_suit_the_kernels_are_declined(x):
    assert (
        Rows.of(np.array(x, float), np.arange(len(x)) ** 2.0, np.full(len(x), 1 / len(x)), True, 1.0) is None
    )


@pytest.mark.parametrize("seed", range(20))
def test_rho_and_the_chords_lie_below_what_they_replace(seed):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.normal(size=6) * 10 ** rng.uniform(-6, 8, 6))
    rows, penalty = Rows.of(x, rng.normal(size=6), np.full(6, 1 / 6), True, 1.0), FAMILIES[seed % 6](2.0)
    for j in range(5):
        (left, right), (low, high) = map(Fraction, x[j : j + 2]), map(Fraction, rows.rho[j : j + 2])
        # The square of the line, less 1 + x^2, is a quadratic in the share of the gap. It is checked exactly.
        square, linear = (high - low) ** 2 - (right - left) ** 2, low * (high - low) - left * (right - left)
        for share in (0, 1, min(max(-linear / square, 0), 1)):
            assert (low + share * (high - low)) ** 2 <= 1 + (left + share * (right - left)) ** 2
    maker = ChordMaker(rows, penalty, 0.01, 1.0)
    chords = maker.chords(maker.error_for(20, 3.0), 3.0)
    t = chords.highs[-1] * np.geomspace(1e-12, 1, 3000)
    lines = chords.intercepts[:, None] + chords.slopes[:, None] * t
    assert (np.minimum(lines.min(axis=0), 1.0) <= 0.01 * penalty.value(t * rows.scale) / rows.scale**2).all()
    assert ((chords.lows[lines.argmin(axis=0)] <= t) & (t <= chords.highs[lines.argmin(axis=0)])).all()


@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 400), marks=pytest.mark.slow)], ids=str)
def test_the_bounds_of_the_prefixes_agree_with_enumeration(seeds):
    tight = []
    for seed in seeds:
        x, y, weights, penalty, alpha, penalize_bias = small_case(seed)
        if (rows := Rows.of(x, y, weights, penalize_bias, 1.0)) is None or len(rows) < 6:
            continue
        ceiling = rows.weights @ rows.y**2 * 0.51
        maker = ChordMaker(rows, penalty, alpha, ceiling)
        chords = maker.chords(maker.error_for(3, 5.0), 5.0)
        prefixes = sweep.Sweep(rows, chords, ceiling).run(np.inf, Clock(), with_prefixes=True).prefixes
        for j in (2, 4):
            first = (each[: j + 1] for each in (rows.x, rows.y, rows.weights, rows.rho))
            expected = relaxed_optimum(*first, chords.intercepts, chords.slopes)
            assert prefixes[j] <= expected * (1 + 1e-9) + 1e-14, seed
            tight.append(prefixes[j] >= expected * (1 - 1e-6) - 1e-9)
    assert np.mean(tight) >= 0.85


@pytest.mark.parametrize("count", [10, pytest.param(100, marks=pytest.mark.slow)])
def test_the_first_sweep_saves_a_later_one_work_and_leaves_its_bound(count):
    """The first chords are sometimes the closer ones, whose bounds are too high until they are scaled down."""
    works = []
    for seed in range(count):
        rng = np.random.default_rng(seed)
        x = np.unique(rng.normal(size=rng.integers(10, 70)).round(3))
        y = np.sin(3 * x) + rng.choice([0, 0.02, 0.5]) * rng.normal(size=len(x))
        penalty, alpha = FAMILIES[seed % 6](rng.uniform(0.3, 5)), 10 ** rng.uniform(-4, -2)
        rows = Rows.of(x, y, np.full(len(x), 1 / len(x)), bool(seed % 2), 1.0)
        maker = ChordMaker(rows, penalty, alpha, 1.1)
        first, later = (maker.chords(maker.error_for(size, 10.0), 10.0) for size in rng.permutation([3, 8]))
        ceiling = 1.0001 * (expected := sweep.Sweep(rows, later, 1.1).run(np.inf, Clock()).bound)
        program = ConcaveProgram(rows, penalty, alpha, np.inf)
        program._sweep(first, 1.1, Clock())
        bound, winner, work = program._sweep(later, ceiling, Clock())
        assert winner is not None, seed
        assert bound == pytest.approx(expected, rel=2e-5), seed
        works.append((work, sweep.Sweep(rows, later, ceiling).run(np.inf, Clock()).work))
    assert np.less(*np.sum(works, axis=0) * [1, 0.9])


@pytest.mark.parametrize("count", [15, pytest.param(80, marks=pytest.mark.slow)])
def test_sweeps_in_both_directions_agree(count):
    """These rows are too many to enumerate, but the two sweeps have no piece in common."""
    for seed in range(count):
        rng = np.random.default_rng(seed)
        x = np.unique(rng.normal(size=rng.integers(10, 70)).round(rng.choice([1, 2, 6])))
        y = (np.sin(3 * x) + rng.choice([0, 0.02, 0.5]) * rng.normal(size=len(x))).round(
            rng.choice([0, 1, 9])
        )
        weights = 10 ** rng.uniform(-rng.choice([0, 3]), 0, len(x))
        rows = Rows.of(x, y, weights / weights.sum(), bool(seed % 2), 1.0)
        maker = ChordMaker(rows, FAMILIES[seed // 2 % 6](rng.uniform(0.3, 5)), 10 ** rng.uniform(-5, -2), 1.1)
        chords = maker.chords(maker.error_for(5, 10.0), 10.0)
        bounds = [sweep.Sweep(each, chords, 1.1).run(1e9, Clock()).bound for each in (rows, rows.mirrored())]
        assert bounds[0] == pytest.approx(bounds[1], rel=1e-4), seed
