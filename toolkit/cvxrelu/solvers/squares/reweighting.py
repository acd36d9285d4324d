"""The reweighted-l1 method: each round solves a weighted l1 problem on a grid of nodes, in CVXPY.

For the l1 penalty every weight is alpha, so the rounds only refine the grid. For a concave penalty the
weights are the penalty's slopes at the present network. `grid_model.py` has the CVXPY model of one round.
"""

from collections.abc import Iterator

import numpy as np

from cvxrelu.numerics import Floats, row_norms, scale_rows
from cvxrelu.oracles import Pricing
from cvxrelu.problem import CircleAtoms, Measure, Spec
from cvxrelu.problem.measure import first_up_to_sign
from cvxrelu.refinement.model import Iterate
from cvxrelu.solvers.squares.grid_model import solve_on_grid
from cvxrelu.solvers.squares.model import SquaresModel


class Reweighting(SquaresModel):
    """The route "grid". Subclasses change which finite problems a round solves, by overriding `solutions`."""

    @staticmethod
    def quick_rows(spec: Spec) -> float:
        """With one input a round is a few passes over the rows, and so is quick at any size."""
        return np.inf if isinstance(spec.atoms, CircleAtoms) else SquaresModel.quick_rows(spec)

    def step(self, iterate: Iterate, pricing: Pricing) -> Iterate:
        """Solve on the grid, and polish that solution.

        The last gains are below a conic solver's accuracy. So if no solution is better than the present
        network, the polish starts from that network instead, with a small weight on each new node.
        """
        spec, measure = self.spec, iterate.measure
        to_beat = iterate.objective - spec.rounding_error(measure, iterate.objective)
        for solved in self.solutions(iterate, pricing):
            if solved is not None and (polished := self._polish(self.unshared(solved))).objective < to_beat:
                return polished
        # Near the optimum a node and its opposite are about equally good, so only the better one is added.
        distinct = first_up_to_sign(pricing.nodes)
        nodes, values = pricing.nodes[distinct], pricing.values[distinct]
        excess = scale_rows(1 - spec.alpha / row_norms(values), values)
        seeded = measure.extended(nodes, excess / (len(excess) * spec.atoms.reach**2))
        return self.best_of(iterate, self._polish(seeded))

    def solutions(self, iterate: Iterate, pricing: Pricing) -> Iterator[Measure | None]:
        """Yield the solution of each finite problem to try, in turn, or None if its solver gave no point."""
        if len(nodes := self.grid(iterate, pricing)):
            yield solve_on_grid(self.spec, iterate.measure, nodes, self.options)

    def grid(self, iterate: Iterate, pricing: Pricing) -> Floats:
        """Return this round's nodes: those of the present network and those that the oracle found."""
        nodes = self.spec.atoms.candidates(iterate.measure, pricing.nodes)
        return nodes if self.spec.atoms.ignores_orientation(self.spec.free) else np.vstack([nodes, -nodes])

    def _polish(self, measure: Measure) -> Iterate:
        """Descend. If that leaves many kinks shared, remove those and descend once more."""
        polished = self.polisher.polish(measure, self.precision)
        unshared = self.unshared(polished)
        return self.score(
            polished if unshared is polished else self.polisher.polish(unshared, self.precision)
        )
