"""The recipes of docs/architecture.md, each followed with one class and one entry in a list."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest

import cvxrelu as cr
import one_shot
from cvxrelu import losses
from cvxrelu.oracles import Dual, Oracle, Pricing
from cvxrelu.oracles.combined import MovingPoints
from cvxrelu.problem import Atoms, atoms
from cvxrelu.solvers import routes
from cvxrelu.solvers.squares.model import SquaresModel

X = np.random.default_rng(0).uniform(-1, 1, (25, 2))
Y = np.abs(X[:, 0]) + np.sin(3 * X[:, 1]) + X.prod(axis=1)


@dataclass(frozen=True)
class Tube(losses.Loss):
    """max(|f - y| - 0.1, 0)."""

    name = "tube"

    def value(self, f, y):
        return np.maximum(np.abs(f - y) - 0.1, 0)

    def limits(self, y):
        return -1.0, 1.0

    def dual(self, s, y):
        return s * y - 0.1 * np.abs(s)

    def expression(self, cp, f, y):
        return cp.pos(cp.abs(f - y) - 0.1)


@pytest.mark.unverified  # the exact checker knows only the built-in losses
def test_a_loss(monkeypatch):
    monkeypatch.setitem(losses.KINDS, "tube", Tube)
    fitted, norm = one_shot.network_values(X[:, 0])
    optimum = one_shot.solve(cp.mean(cp.pos(cp.abs(fitted - Y) - 0.1)) + 0.01 * norm)
    result = cr.fit(X[:, 0], Y, 0.01, loss="tube")
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum, rel=2e-6))


class GreedyInsertion(SquaresModel):
    """Add the one node that violates the dual constraint most, and polish."""

    def step(self, iterate, pricing):
        weight = 1e-3 * np.sign(pricing.values[:1])
        return self.score(self.polisher.polish(iterate.measure.extended(pricing.nodes[:1], weight)))


def test_a_route(monkeypatch):
    def needs(spec, options):
        return {"least squares": spec.is_least_squares}

    greedy = routes.Route("greedy", ("auto",), routes.Runs.OWN, needs, f"{__name__}:GreedyInsertion")
    monkeypatch.setattr(routes, "ROUTES", (*routes.ROUTES, greedy))
    fitted, norm = one_shot.network_values(X[:, 0], skip=True)
    optimum = one_shot.solve(cp.sum_squares(fitted - Y) / 50 + 0.01 * norm)
    result = cr.fit(X[:, 0], Y, 0.01, skip=True, solver="greedy")
    assert (result.route, result.status) == ("greedy", "optimal")
    assert result.objective == pytest.approx(optimum, rel=2e-6)
    with pytest.raises(cr.InputError, match="greedy cannot take loss huber"):
        cr.fit(X[:, 0], Y, 10, loss="huber", solver="greedy")


@dataclass
class FirstInputOracle(Oracle):
    x: np.ndarray

    def __call__(self, dual, threshold, near=None):
        line = MovingPoints(penalize_bias=True)(Dual(dual.q, self.x), threshold)
        return Pricing(np.insert(line.nodes, 1, 0, axis=1), line.values, line.peak, line.largest_seen)


class FirstInputAtoms(Atoms):
    """Neurons that see only the first of two inputs."""

    @classmethod
    def suits(cls, points, outputs, networks):
        return points.shape[1] == 3

    def oracle(self, options):
        return FirstInputOracle(self.points[:, 0])

    def allowed(self, vectors):
        return np.tile([True, False, True], (len(vectors), 1))


@pytest.mark.slow
@pytest.mark.unverified  # the exact checker knows only the whole sphere
def test_a_kind_of_neuron(monkeypatch):
    monkeypatch.setattr(atoms, "KINDS", (FirstInputAtoms, *atoms.KINDS))
    fitted, norm = one_shot.network_values(X[:, 0], skip=True)
    optimum = one_shot.solve(cp.sum_squares(fitted + X[:, 1] * cp.Variable() - Y) / 50 + 1e-3 * norm)
    result, sparser = (cr.fit(X, Y, 1e-3, skip=True, penalty=penalty) for penalty in ("l1", "log"))
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum, rel=2e-6))
    assert sparser.lower_bound < sparser.objective < optimum
    assert result.network.inner[:, 0].any()
    assert not np.append(result.network.inner[:, 1], sparser.network.inner[:, 1]).any()
