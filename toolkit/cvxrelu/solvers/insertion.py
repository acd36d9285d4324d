"""Pieper and Petrosyan's Algorithm 1: insert nodes, train, extract. It needs no CVXPY."""

from dataclasses import dataclass

from cvxrelu.oracles import Pricing
from cvxrelu.solvers import facings
from cvxrelu.solvers.loop import Iterate
from cvxrelu.solvers.penalised import Penalised
from cvxrelu.solvers.proximal import proximal_gradient
from cvxrelu.solvers.semismooth import semismooth_newton


@dataclass(frozen=True)
class NewtonInsertion(Penalised):
    """Algorithm 1 with second-order training, and semismooth Newton on the outer weights."""

    def solve(self, iterate: Iterate, pricing: Pricing) -> Iterate:
        problem = self.problem
        # With several outputs the normal map is curved, and its Newton steps leave a dust of neurons.
        outer = semismooth_newton if problem.sample.outputs == 1 else problem.geometry.polish
        weighted = outer(problem, iterate.measure.extended(pricing.nodes))
        trained = outer(
            problem, problem.geometry.train(problem, facings.unshare(weighted, ~problem.sample.free_columns))
        )
        return self.best_of(iterate, self.score(weighted), self.score(trained))


@dataclass(frozen=True)
class ProximalInsertion(Penalised):
    """Algorithm 1 with proximal gradient steps on nodes and weights: the first-order variant."""

    def solve(self, iterate: Iterate, pricing: Pricing) -> Iterate:
        return self.best_of(
            iterate, self.score(proximal_gradient(self.problem, iterate.measure.extended(pricing.nodes)))
        )
