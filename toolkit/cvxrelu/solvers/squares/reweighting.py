"""The default route: reweighted l1 steps on a grid, each polished and rescored."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cvxrelu.core import Network
from cvxrelu.numerics import by_row, sizes_of
from cvxrelu.oracles import Pricing
from cvxrelu.problem import Measure
from cvxrelu.solvers import facings
from cvxrelu.solvers.model import Iterate
from cvxrelu.solvers.squares import least_distance
from cvxrelu.solvers.squares.grid_model import solve_on_grid
from cvxrelu.solvers.squares.model import SquaresModel
from cvxrelu.solvers.stages import Stages

_BINS = 10_000  # as a rule, the fit of so many is one polish away from the fit of all rows
_FINE = 1e-4  # with a smaller violation of |p| <= alpha, a conic solver's many tiny weights hinder the polish


class Reweighting(SquaresModel):
    """Solve on the grid in CVXPY, or directly if the grid is small and the caller named no method or solver."""

    def start(self, network: Network | None) -> Iterate:
        """Without a network, a convex fit of very many rows starts from the fit of their bins."""
        many = len(self.spec.sample.rows) > 20 * _BINS and self.options.any_route and self.convex
        if network is not None or not many or (coarse := self.spec.binned(_BINS)) is self.spec:
            return super().start(network)
        options = replace(self.options, callback=None)
        model = replace(self, spec=coarse, oracle=coarse.atoms.oracle(options), options=options)
        return super().start(Stages(model).solve()[0].network)

    def step(self, iterate: Iterate, pricing: Pricing) -> Iterate:
        """Take one step on the grid, and polish it.

        The last gains are below a conic solver's accuracy, and a large dense model is slow in one.
        Then the polish starts from the old network instead, with a small weight on each new node.
        """
        spec, measure = self.spec, iterate.measure
        ceiling = iterate.objective - spec.noise(measure, iterate.objective)
        for solved in self.solutions(iterate, pricing):
            if solved is not None and (polished := self._polish(solved)).objective < ceiling:
                return polished
        return self.best_of(iterate, self._seeded(measure, pricing))

    def _seeded(self, measure: Measure, pricing: Pricing) -> Iterate:
        excess = by_row(1 - self.spec.alpha / sizes_of(pricing.values), pricing.values)
        return self._polish(
            measure.extended(pricing.nodes, excess / (len(excess) * self.spec.atoms.reach**2))
        )

    def solutions(self, iterate: Iterate, pricing: Pricing) -> Iterator[Measure | None]:
        """Yield the solutions of the models to try in turn, or None for one that gave none."""
        spec = self.spec
        half = spec.atoms.candidates(iterate.measure, pricing.nodes)
        nodes = half if spec.atoms.one_facing(spec.free) else np.vstack([half, -half])
        if not 0 < len(nodes) * spec.sample.outputs <= self.polisher.most_columns:
            return
        if self.options.any_route and spec.sample.outputs == 1 and len(nodes) <= least_distance.MOST_NODES:
            yield least_distance.solve_on_small_grid(spec, iterate.measure, nodes)
        elif not (self.options.any_route and self.convex and pricing.found < (1 + _FINE) * spec.alpha):
            yield solve_on_grid(spec, iterate.measure, nodes, self.options)

    def _polish(self, measure: Measure) -> Iterate:
        """Remove needless neurons and descend. The descent can bring two facings together anew."""
        polish = partial(self.polisher.polish, precision=self.precision)
        unshare = partial(
            facings.unshare, paid=~self.spec.free.columns, activation=self.spec.atoms.activation
        )
        polished = polish(unshare(measure))
        unshared = unshare(polished)
        return self.score(polished if unshared is polished else polish(unshared))
