"""Algorithm 1 of Pieper and Petrosyan, which needs no CVXPY.

Each round inserts the oracle's nodes, trains the network, and removes the neurons of weight 0. The option
`trial_nodes` limits the insertions to the nodes that violate most. With `train_nodes=False` only the outer
weights are trained, and every node stays where the oracle or the caller's start put it.
"""

from collections.abc import Iterator, Sequence
from typing import Self

from cvxrelu.core import Network
from cvxrelu.oracles import Pricing
from cvxrelu.problem import Measure
from cvxrelu.refinement.model import Iterate
from cvxrelu.solvers.squares.model import SquaresModel
from cvxrelu.solvers.squares.proximal import proximal_gradient
from cvxrelu.solvers.squares.semismooth import semismooth_newton


class _Insertion(SquaresModel):
    """The base of the variants of Algorithm 1. If they do not train nodes, no other descent moves any."""

    def inserted(self, iterate: Iterate, pricing: Pricing) -> Measure:
        """Return the network with the round's trial nodes added, at weight 0."""
        return iterate.measure.extended(pricing.nodes[: self.options.trial_nodes])

    def start(self, network: Network | None) -> Iterate:
        if network is None or self.options.train_nodes:
            return super().start(network)
        return self.score(self.spec.as_measure(network))

    def restarts(self, warm: Iterate, best: Iterate) -> Iterator[tuple[Iterate, Sequence[Self]]]:
        return super().restarts(warm, best) if self.options.train_nodes else iter(())

    def networks_from(self, measure: Measure) -> list[Measure]:
        return super().networks_from(measure) if self.options.train_nodes else []

    def local_search(self, iterate: Iterate) -> Iterate:
        return super().local_search(iterate) if self.options.train_nodes else iterate


class NewtonInsertion(_Insertion):
    """Algorithm 1 with second-order training, and semismooth Newton on the outer weights."""

    def step(self, iterate: Iterate, pricing: Pricing) -> Iterate:
        weighted = self._solve_weights(self.inserted(iterate, pricing))
        if not self.options.train_nodes:
            return self.best_of(iterate, self.score(weighted))
        trained = self._solve_weights(self.polisher.train(self.unshared(weighted)))
        return self.best_of(iterate, self.score(weighted), self.score(trained))

    def _solve_weights(self, measure: Measure) -> Measure:
        # With several outputs the normal map is curved, and semismooth Newton leaves many tiny neurons.
        if self.spec.sample.outputs == 1:
            return semismooth_newton(self.spec, measure, self.options.clock)
        if self.options.train_nodes:
            return self.polisher.polish(measure)
        # This import waits until it is needed, because Numba loads slowly.
        from cvxrelu.solvers.squares.active_set import solve_weights

        return solve_weights(self.spec, measure, self.options.clock)


class ProximalInsertion(_Insertion):
    """Algorithm 1 with proximal gradient steps on nodes and weights: the first-order variant."""

    def step(self, iterate: Iterate, pricing: Pricing) -> Iterate:
        measure, options = self.inserted(iterate, pricing), self.options
        trained = proximal_gradient(self.spec, measure, options.clock, options.train_nodes)
        return self.best_of(iterate, self.score(trained))
