"""The loop and the stages, driven by a model that has nothing to do with networks: a lasso on the identity."""

from dataclasses import dataclass

import numpy as np
import pytest

from cvxrelu.bounds.objective import reconciled
from cvxrelu.core import Certificate
from cvxrelu.numerics import Clock
from cvxrelu.oracles import Dual, Oracle, Pricing
from cvxrelu.problem import Measure, Options
from cvxrelu.refinement.model import Iterate, Model, Tuning
from cvxrelu.refinement.stages import Stages

Y = np.array([4.0, -3.0, 0.5, 2.0])
OPTIMUM = (3 + 0.5**2) / 2 + 6  # of |y - c|^2 / 2 + |c|_1, at c = (3, -2, 0, 1)


class LargestEntry(Oracle):
    def __call__(self, dual, threshold, near=None):
        q, top = dual.q, np.abs(dual.q).argmax(keepdims=True)
        return Pricing(np.eye(4)[top], q[top], abs(q[top[0]]), abs(q[top[0]]))


@dataclass(frozen=True, kw_only=True)
class Lasso(Model):
    stuck: bool = False

    @property
    def tuning(self):
        return Tuning(
            patience=2,
            min_gain=0.0,
            max_rounds=self.options.max_rounds,
            search_tol=0.0,
            reweighting_tol=0.0,
            bound_tol=0.0,
        )

    def on(self, nodes):
        weights = nodes @ (Y - np.sign(Y))
        residual = Y - weights @ nodes
        return Iterate(
            Measure(nodes, weights, np.zeros(4)),
            residual @ residual / 2 + abs(weights).sum(),
            Dual(residual),
            1,
        )

    def start(self, network):
        return self.on(np.zeros((0, 4)))

    def step(self, iterate, pricing):
        return iterate if self.stuck else self.on(np.vstack([iterate.measure.nodes, pricing.nodes]))

    def certify(self, iterate, pricing):
        q = iterate.dual.q / max(pricing.peak, 1)
        return Certificate(q @ Y - q @ q / 2, q, pricing.peak, 1.0)

    def network(self, iterate):
        return iterate.measure.network()

    def reconcile(self, iterate, certificate):
        return reconciled(certificate.lower_bound, iterate.objective, 0.0)


def solve(stuck=False, **options):
    return Stages(Lasso(oracle=LargestEntry(), options=Options(**options), stuck=stuck)).solve()[0]


def test_each_round_adds_the_oracles_node_until_the_gap_closes():
    seen = []
    solution = solve(callback=seen.append)
    assert (solution.status, solution.objective, solution.certificate.lower_bound) == (
        "optimal",
        OPTIMUM,
        OPTIMUM,
    )
    assert [entry.width for entry in seen] == [0, 1, 2, 3]
    assert tuple(seen) == solution.history
    assert (np.diff([entry.lower_bound for entry in seen]) >= 0).all()


@pytest.mark.parametrize(
    ("options", "status", "rounds"),
    [
        ({"max_rounds": 1}, "iteration_limit", 2),
        ({"clock": Clock(0)}, "time_limit", 1),
        ({"stuck": True}, "stalled", 3),
    ],
)
def test_each_limit_has_its_status_and_keeps_a_valid_bound(options, status, rounds):
    solution = solve(**options)
    assert (solution.status, len(solution.history)) == (status, rounds)
    assert 0 < solution.certificate.lower_bound < OPTIMUM < solution.objective
