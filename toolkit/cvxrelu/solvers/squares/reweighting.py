"""The default route: reweighted l1 steps in CVXPY, each polished and rescored."""

from collections.abc import Iterator

import numpy as np

from cvxrelu.numerics import by_row, sizes_of
from cvxrelu.oracles import Pricing
from cvxrelu.problem import Measure
from cvxrelu.solvers import facings
from cvxrelu.solvers.model import Iterate
from cvxrelu.solvers.squares.grid_model import solve_on_grid
from cvxrelu.solvers.squares.model import SquaresModel

_WORTHWHILE = 1e-6  # the share of J that the polish alone must gain


class Reweighting(SquaresModel):
    """Solve on the grid with the CVXPY solver that the options name."""

    def step(self, iterate: Iterate, pricing: Pricing) -> Iterate:
        """Take one step in CVXPY, and polish it.

        The last gains are below a conic solver's accuracy, and a large dense model is slow in one.
        Then the polish starts from the old network instead, with a small weight on each new node.
        On a path of l1 fits with one input that comes first, since building a CVXPY model takes longer.
        """
        spec, measure = self.spec, iterate.measure
        ceiling = iterate.objective - spec.noise(measure, iterate.objective)
        hasty = self.options.on_path and self.options.any_route and self.oracle.exact and spec.penalty.linear
        if hasty and (seeded := self._seeded(measure, pricing)).objective < (1 - _WORTHWHILE) * ceiling:
            return seeded
        for solved in self.solutions(iterate, pricing):
            if solved is not None and (polished := self._polish(solved)).objective < ceiling:
                return polished
        return self.best_of(iterate, seeded if hasty else self._seeded(measure, pricing))

    def _seeded(self, measure: Measure, pricing: Pricing) -> Iterate:
        excess = by_row(1 - self.spec.alpha / sizes_of(pricing.values), pricing.values)
        return self._polish(
            measure.extended(pricing.nodes, excess / (len(excess) * self.spec.atoms.reach**2))
        )

    def solutions(self, iterate: Iterate, pricing: Pricing) -> Iterator[Measure | None]:
        """Yield the solutions of the CVXPY models to try in turn, or None for one that gave none."""
        spec = self.spec
        half = spec.atoms.candidates(iterate.measure, pricing.nodes)
        nodes = half if spec.free.skip else np.vstack([half, -half])
        if 0 < len(nodes) * spec.sample.outputs <= self.polisher.most_columns:
            yield solve_on_grid(spec, iterate.measure, nodes, self.options)

    def _polish(self, measure: Measure) -> Iterate:
        """Remove needless neurons and descend. The descent can bring two facings together anew."""
        polish, paid = self.polisher.polish, ~self.spec.free.columns
        polished = polish(facings.unshare(measure, paid))
        unshared = facings.unshare(polished, paid)
        return self.score(polished if unshared is polished else polish(unshared))
