"""The oracles of the other activations, against enumeration and exact arithmetic."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from cvxrelu.activations import Leaky, SquaredReLU
from cvxrelu.core import NetworkClass
from cvxrelu.numerics import with_ones
from cvxrelu.oracles import Dual
from cvxrelu.oracles.pieces import Pieces
from cvxrelu.problem import Options, atoms_for
from cvxrelu.problem.observations import Observations
from enumeration import enumerated

exact = np.vectorize(Fraction, otypes=[object])


@pytest.mark.parametrize("leak", [-1, -0.4, 0.3, 0.99])
@pytest.mark.parametrize("penalize_bias", [True, False])
@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (1, 2), (2, 1), (2, 2)])
def test_the_leaky_peak_is_that_of_enumeration(leak, penalize_bias, inputs, outputs):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        points = with_ones(rng.normal(seed, size=(7, inputs)).round(seed))
        q = rng.normal(size=(7, outputs)).squeeze()
        q -= q.mean(axis=0) * (not penalize_bias)
        true = enumerated(points, q, penalize_bias, leak)
        networks = NetworkClass(penalize_bias=penalize_bias, activation=Leaky(leak))
        oracle = atoms_for(points, np.full(7, 1 / 7), outputs, networks).oracle(Options())
        pricing = oracle(Dual(q), 0.0)
        assert pricing.peak >= true * (1 - 1e-12)
        assert (
            true * (1 - 1e-12)
            <= oracle.prove(Dual(q), 0.0, pricing, true * (1 + 1e-5)).peak
            <= true * (1 + 1e-5)
        )
        blind = replace(pricing, largest_seen=0.0)  # so that the proof itself must fail
        assert oracle.prove(Dual(q), 0.0, blind, true * (1 - 1e-6)).peak >= true * (1 - 1e-12)
        heights = pricing.nodes @ points.T
        np.testing.assert_allclose(np.maximum(heights, leak * heights) @ q, pricing.values, atol=1e-11)


def observed(table, a, b, activation):
    """What the rows (x, end, order) are for a neuron. It works for arrays of nodes, and for fractions."""
    degree, leak = activation.degree, type(np.ravel(a)[0])(activation.leak)

    def power(x, n):
        t = a * x + b
        return t**n * np.where(t > 0, 1, leak)

    rows = {
        -1: lambda x, end: (power(end, degree + 1) - power(x, degree + 1)) / (a * (degree + 1)),
        0: lambda x, end: power(x, degree),
        1: lambda x, end: degree * a * power(x, degree - 1),
        2: lambda x, end: 2 * a * a * power(x, 0),
    }
    return np.array([rows[order](x, end) for x, end, order in table]).T


@pytest.mark.parametrize("activation", [SquaredReLU(), Leaky(-1), Leaky(0.25)], ids=repr)
@pytest.mark.parametrize("penalize_bias", [True, False])
def test_the_peak_of_any_observations_is_the_largest_p(activation, penalize_bias):
    for seed in range(24):
        rng = np.random.default_rng(seed)
        count, shift = rng.integers(1, 9), [0, 0, 3, -30][seed % 4]
        x, ends = shift + rng.normal(size=(2, count)).round(1 + 8 * (seed % 2)) * [0.1, 1, 5][seed % 3]
        orders = rng.integers(-1, activation.degree + 1, count) * (seed > 7)
        table, q = (
            np.column_stack([x, np.where(orders < 0, ends, x), orders]),
            rng.normal(size=(count, 1 + seed % 2)),
        )
        start, end = table[:, :2].min() - 0.1, table[:, :2].max() + 0.1
        pricing = Pieces(start, end, penalize_bias, activation)(
            Dual.of_masses(Observations(table).masses(q)), 0.0
        )

        kinks = np.concatenate([np.linspace(start, end, 5001), x - 1e-8, x + 1e-8])
        kinks = np.append(kinks, np.tan(np.linspace(-1.57, 1.57, 5001)) if penalize_bias else [])
        a = np.outer([1, -1], 1 / np.hypot(1, kinks * penalize_bias)).ravel()
        nodes = np.column_stack([a, -a * np.tile(kinks, 2)])
        columns = observed(table, *nodes.T, activation)
        np.testing.assert_allclose(
            Observations(table).of_neurons(nodes[::97], activation).T[1:], columns[::97][1:], atol=1e-6
        )
        heights = np.linalg.norm(columns @ q, axis=1)
        assert pricing.peak == pytest.approx(heights.max(), rel=1e-3, abs=1e-6)
        assert pricing.peak <= pricing.largest_seen * (1 + 1e-6) + 1e-7
        for a, b in exact(np.vstack([pricing.nodes, nodes[heights.argmax()]])):
            p = observed(exact(table), a, b, activation) @ exact(q) if a else np.zeros(1)
            assert p @ p <= Fraction(pricing.peak) ** 2 * (a**2 + b**2 * penalize_bias) ** activation.degree
