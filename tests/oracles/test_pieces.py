"""The oracle for derivatives and integrals, against the functionals themselves on a fine grid of nodes."""

from fractions import Fraction

import numpy as np
import pytest

from cvxrelu.oracles import Dual
from cvxrelu.oracles.arcs import Arcs
from cvxrelu.oracles.circle import Circle
from cvxrelu.oracles.pieces import Pieces
from cvxrelu.problem.observations import Observations


def observed(table, a, b):
    """What the rows (x, end, order) are for relu(a x + b). It works for arrays of nodes, and for fractions."""
    rows = []
    for x, end, order in table:
        first, last = np.maximum(a * x + b, 0), np.maximum(a * end + b, 0)
        if order == 1:
            rows.append(a * (first > 0) if x == end else (last - first) / (end - x))
        else:
            rows.append((last**2 - first**2) / (2 * a) if order else first)
    return np.array(rows).T


def case(seed):
    rng = np.random.default_rng(seed)
    count, shift = rng.integers(1, 9), [0, 0, 3, -300][seed % 4]
    x, ends = shift + rng.normal(size=(2, count)).round(1 + 8 * (seed % 2)) * [0.1, 1, 20][seed % 3]
    orders = rng.integers(-1, 2, count)
    table = np.column_stack([x, np.where((orders == 0) | (rng.random(count) < 0.3), x, ends), orders])
    return (
        table,
        rng.normal(size=(count, 1 + 2 * (seed % 5 == 0))),
        table[:, :2].min(),
        table[:, :2].max() + 0.1,
    )


@pytest.mark.parametrize("penalize_bias", [True, False])
@pytest.mark.parametrize("seed", range(60))
def test_the_peak_is_the_largest_p(seed, penalize_bias):
    table, q, start, end = case(seed)
    pricing = Pieces(start, end, penalize_bias)(Dual.of_masses(Observations(table).masses(q)), 0.0)
    points = table[:, :2].ravel()
    kinks = np.concatenate([np.linspace(start, end, 20_001), points - 1e-8, points + 1e-8])
    if penalize_bias:
        kinks = np.append(kinks, np.tan(np.linspace(-1.57079, 1.57079, 20_001)))
    a = np.outer([1, -1], 1 / np.hypot(1, kinks * penalize_bias)).ravel()
    seen = np.linalg.norm(observed(table, a, -a * np.tile(kinks, 2)) @ q, axis=1).max()
    assert pricing.peak == pytest.approx(seen, rel=1e-4, abs=1e-7)
    assert pricing.peak <= pricing.largest_seen * (1 + 1e-6) + 1e-9

    exact = np.vectorize(Fraction, otypes=[object])
    for a, b in exact(pricing.nodes) if len(pricing.nodes) else ():
        p = observed(exact(table), a, b) @ exact(q) if a else np.zeros(1)
        assert p @ p <= Fraction(pricing.peak) ** 2 * (a**2 + b**2 * penalize_bias)


@pytest.mark.parametrize("penalize_bias", [True, False])
def test_for_values_it_agrees_with_the_circle(penalize_bias):
    rng = np.random.default_rng(0)
    x, q = np.sort(rng.normal(size=500)), rng.normal(size=500)
    ours = Pieces(x[0], x[-1], penalize_bias)(Dual.of_masses(Observations.at(x[:, None]).masses(q)), 0.0)
    assert ours.peak == pytest.approx(Circle(Arcs(x, penalize_bias))(Dual(q), 0.0).peak, rel=1e-10)
