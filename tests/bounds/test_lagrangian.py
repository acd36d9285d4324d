"""`Lagrangian.bound` as it comes, against objectives in rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu.bounds.conditions import Conditions, conditions_of
from cvxrelu.bounds.lagrangian import Lagrangian
from cvxrelu.losses import Absolute, Hinge, Huber, Quantile, Squared
from cvxrelu.oracles import Dual
from cvxrelu.oracles.combined import MovingPoints
from cvxrelu.problem import Spec

exact = np.vectorize(Fraction, otypes=[object])


def bound(spec, multipliers):
    x = spec.sample.points[:, 0]
    lagrangian = Lagrangian(
        spec, spec, Conditions.joined(conditions_of(spec.shape, np.unique(x)).values(), 2)
    )
    rows = np.vstack([np.column_stack([x, multipliers[: len(x)]]), lagrangian.masses(multipliers)[:, :2]])
    peak = MovingPoints(spec.atoms.penalize_bias)(Dual(rows[:, 1], rows[:, 0]), 0).peak
    return Fraction(lagrangian.bound(multipliers, peak, spec.alpha))


def exact_loss(loss, f, y):
    size = abs(f - y)
    match loss:
        case Huber(delta):
            return min(size, Fraction(delta)) * (size - min(size, Fraction(delta)) / 2)
        case Quantile(level):
            return size * (Fraction(level) if y > f else 1 - Fraction(level))
        case Hinge():
            return max(1 - y * f, 0)
    return size**2 / 2 if loss == Squared() else size


@pytest.mark.parametrize("loss", [Squared(), Huber(0.9), Absolute(), Quantile(0.8), Hinge()], ids=repr)
def test_rounding_never_lifts_it_above_the_optimum_for_one_point(loss):
    """At x = 0 one constant neuron is best: it reaches y, or stops alpha short of it for a curved loss."""
    for y, alpha in np.random.default_rng(0).uniform([1, 0], [2, 0.7], (40, 2)):
        y = 1.0 if loss.classifies else y
        c = Fraction(y) - Fraction(alpha) * (loss.degree == 2)
        optimum = exact_loss(loss, c, Fraction(y)) + Fraction(alpha) * c
        found = bound(Spec.checked([0.0], [y], alpha, loss=loss), np.array([alpha]))
        assert optimum * (1 - Fraction(1, 10**12)) < found <= optimum


@pytest.mark.parametrize("seed", range(12))
def test_multipliers_that_are_not_quite_orthogonal_gain_nothing_from_an_offset(seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=8) + 10.0 ** (seed % 6)
    spec = Spec.checked(np.arange(8), y, 10, loss="absolute", intercept=True)
    optimum = abs(exact(y) - Fraction(np.sort(y)[4])).sum() / 8
    for error in (0, 1e-15, 1e-12, 1e-6):
        found = bound(spec, np.sign(y - np.median(y)) / 8 * (1 - error) + error / 8)
        assert optimum * 0.99 * (error < 1e-9) <= found <= optimum


@pytest.mark.parametrize("seed", range(12))
def test_the_conditions_of_a_shape_are_charged_for_their_rounding(seed):
    """The best increasing fit of falling data is its mean, and the multipliers are running sums of the residual."""
    rng = np.random.default_rng(seed)
    x, y = np.sort(rng.normal(10 * (seed % 2), 1, 8)), -np.sort(rng.normal(size=8))
    optimum = ((exact(y) - exact(y).sum() / 8) ** 2).sum() / 16
    q = (y - y.mean()) / 8
    spec = Spec.checked(x, y, 1e-3, shape="increasing", skip=True)
    assert optimum * (1 - 1e-9) < bound(spec, np.append(q, np.cumsum(q)[:-1] * np.diff(x))) <= optimum


@pytest.mark.parametrize("loss", [Huber(0.3), Absolute(), Quantile(0.2), Hinge()], ids=repr)
@pytest.mark.parametrize("seed", range(3))
def test_no_multipliers_prove_more_than_a_networks_exact_objective(loss, seed):
    """Where biases are not penalised, a node's norm is rational too."""
    rng = np.random.default_rng(seed)
    x, y = np.sort(rng.normal(size=12)), rng.normal(size=12)
    y, options = (
        np.sign(y) if loss.classifies else y,
        {"loss": loss, "penalize_bias": False, "skip": seed == 1},
    )
    result, spec = cr.fit(x, y, 0.01, tol=1e-8, **options), Spec.checked(x, y, 0.01, **options)
    net, z = result.solution, exact(spec.sample.points)
    f = np.maximum(z @ exact(net.nodes).T, 0) @ exact(net.outer) + z @ exact(net.affine)
    misfit = sum(
        Fraction(w) * exact_loss(loss, a, Fraction(b))
        for w, a, b in zip(spec.sample.weights, f, y, strict=True)
    )
    objective = misfit + Fraction(0.01) * abs(exact(net.inner[:, 0]) * exact(net.outer)).sum()
    assert bound(spec, result.certificate.dual) > objective * (1 - 1e-7)
    for size in (0, 1e-13, 1e-9, 1e-4, 1):
        for direction in (rng.normal(size=12), y, result.certificate.dual):
            assert bound(spec, result.certificate.dual + size * direction) <= objective
