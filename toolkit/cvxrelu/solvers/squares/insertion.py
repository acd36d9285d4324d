"""Algorithm 1 of Pieper and Petrosyan, which needs no CVXPY.

Each round inserts the oracle's nodes, trains the network, and removes the neurons of weight 0.
"""

from cvxrelu.oracles import Pricing
from cvxrelu.problem import Measure
from cvxrelu.refinement.model import Iterate
from cvxrelu.solvers.squares.model import SquaresModel
from cvxrelu.solvers.squares.proximal import proximal_gradient
from cvxrelu.solvers.squares.semismooth import semismooth_newton


class NewtonInsertion(SquaresModel):
    """Algorithm 1 with second-order training, and semismooth Newton on the outer weights."""

    def step(self, iterate: Iterate, pricing: Pricing) -> Iterate:
        weighted = self._solve_weights(iterate.measure.extended(pricing.nodes))
        trained = self._solve_weights(self.polisher.train(self.unshared(weighted)))
        return self.best_of(iterate, self.score(weighted), self.score(trained))

    def _solve_weights(self, measure: Measure) -> Measure:
        # With several outputs the normal map is curved, and semismooth Newton leaves many tiny neurons.
        if self.spec.sample.outputs > 1:
            return self.polisher.polish(measure)
        return semismooth_newton(self.spec, measure, self.options.clock)


class ProximalInsertion(SquaresModel):
    """Algorithm 1 with proximal gradient steps on nodes and weights: the first-order variant."""

    def step(self, iterate: Iterate, pricing: Pricing) -> Iterate:
        trained = proximal_gradient(self.spec, iterate.measure.extended(pricing.nodes), self.options.clock)
        return self.best_of(iterate, self.score(trained))
