"""The one-input oracle, against brute force and against exact arithmetic."""

from fractions import Fraction
from itertools import accumulate, pairwise

import numpy as np
import pytest

from cvxrelu.numerics.rounding import _TERMS_PER_BLOCK, UNIT_ROUNDOFF, running_sums
from cvxrelu.oracles import Dual
from cvxrelu.oracles.arcs import Arcs
from cvxrelu.oracles.circle import Circle, peak_of_eta


def case(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(rng.choice([0, 3]), rng.choice([0.1, 1, 10]), rng.integers(1, 25))
    x = np.sort(x.round() if seed % 3 == 0 else x)
    q = rng.normal(size=len(x))
    return x, q - q.mean() * (seed % 2)


def p(nodes, x, q):
    return np.maximum(np.outer(nodes[:, 0], x) + nodes[:, 1:], 0) @ q


def exact_peak_squared(x, q):
    """max p^2 in rationals: at a corner, or at a gradient that lies in its own activation pattern."""
    x, q = [Fraction(v) for v in x], [Fraction(v) for v in q]
    directions = [(side, -side * t) for t in x for side in (1, -1)]
    for cut in range(len(x) + 1):
        for rows in (range(cut), range(cut, len(x))):
            g = sum(q[k] * x[k] for k in rows), sum(q[k] for k in rows)
            directions += [g, (-g[0], -g[1])]
    return max(
        sum(w * max(a * t + b, 0) for t, w in zip(x, q, strict=True)) ** 2 / (a * a + b * b)
        for a, b in directions
        if a or b
    )


@pytest.mark.parametrize("seed", range(40))
def test_peak_matches_a_fine_sweep(seed):
    x, q = case(seed)
    angles = np.concatenate([np.linspace(-np.pi, np.pi, 40_001), -np.arctan(x), np.pi - np.arctan(x)])
    swept = np.abs(p(np.column_stack([np.cos(angles), np.sin(angles)]), x, q)).max()
    pricing = Circle(Arcs(x))(Dual(q), swept / 2)
    assert swept <= pricing.peak <= swept * (1 + 1e-7) + 1e-12
    np.testing.assert_allclose(pricing.values, p(pricing.nodes, x, q), atol=1e-12)
    np.testing.assert_allclose(np.hypot(*pricing.nodes.T), 1)
    assert swept < 1e-12 or abs(pricing.values[0]) == pytest.approx(swept, rel=1e-7)


@pytest.mark.parametrize("seed", range(40))
def test_peak_is_never_below_the_exact_maximum(seed):
    x, q = case(seed)
    if seed % 4 == 0:  # large terms that cancel, at nearly repeated points
        x, q = np.repeat(x, 2) + np.tile([0, 1e-12], len(x)), np.repeat(q, 2) * np.tile([1e9, -1e9], len(x))
        x, q = np.sort(x), q[np.argsort(x, kind="stable")]
    assert Fraction(Circle(Arcs(x))(Dual(q), 0).peak) ** 2 >= exact_peak_squared(x, q)


@pytest.mark.parametrize("seed", range(10))
def test_without_a_penalty_on_biases_the_peak_is_at_a_data_point(seed):
    x, q = case(2 * seed + 1)
    kinks = np.append(x, np.linspace(x[0] - 5, x[-1] + 5, 1001))
    nodes = np.column_stack([np.ones(len(kinks)), -kinks])
    swept = np.abs(p(np.vstack([nodes, -nodes]), x, q)).max()
    assert Circle(Arcs(x, penalize_bias=False))(Dual(q), 0).peak == pytest.approx(swept, abs=1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_every_corner_and_every_arc_has_its_own_place(seed):
    circle = Arcs(case(seed)[0])
    count = len(circle.endpoints)
    np.testing.assert_array_equal(circle.locate(3 * circle.endpoints), 2 * np.arange(count))
    if count > 2:
        middles = circle.endpoints + np.roll(circle.endpoints, -1, axis=0)
        np.testing.assert_array_equal(circle.locate(middles), 2 * np.arange(count) + 1)


def test_running_sums_keep_their_error_bound_where_a_plain_sum_does_not():
    terms = np.append(1.0, np.full(2 * _TERMS_PER_BLOCK + 5, 0.9 * UNIT_ROUNDOFF))
    exact = list(accumulate(map(Fraction, terms)))
    bound = 2 * UNIT_ROUNDOFF * terms.sum()
    assert max(abs(Fraction(s) - e) for s, e in zip(running_sums(terms)[1:], exact, strict=True)) <= bound
    assert abs(Fraction(np.cumsum(terms)[-1]) - exact[-1]) > bound
    assert all(a <= b for a, b in pairwise(running_sums(terms)))


def test_the_peak_of_eta_holds_where_its_slope_underflows():
    assert peak_of_eta(np.array([-1e60, 1e60]), np.array([0, 1e-280])) >= 5e-281  # the value at 0
