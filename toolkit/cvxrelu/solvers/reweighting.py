"""The default route: reweighted l1 steps in CVXPY, each polished and rescored."""

from collections.abc import Iterator
from dataclasses import dataclass

from cvxrelu.arrays import by_row, sizes_of
from cvxrelu.oracles import Pricing
from cvxrelu.solvers import facings
from cvxrelu.solvers.grid_model import solve_on_grid
from cvxrelu.solvers.loop import Iterate
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.penalised import Penalised


@dataclass(frozen=True)
class Reweighting(Penalised):
    """Solve on the grid with the CVXPY solver of this name."""

    solver: str

    def solve(self, iterate: Iterate, pricing: Pricing) -> Iterate:
        """Take one step in CVXPY, and polish it.

        The last gains are below a conic solver's accuracy, and a large dense model is slow in one.
        Then the polish starts from the old network instead, with a small weight on each new node.
        """
        problem, measure = self.problem, iterate.measure
        ceiling = iterate.objective - problem.noise(measure, iterate.objective)
        for solved in self.steps(iterate, pricing):
            if solved is not None and (polished := self._polish(solved)).objective < ceiling:
                return polished
        excess = by_row(1 - problem.alpha / sizes_of(pricing.values), pricing.values)
        seeded = measure.extended(pricing.nodes, excess / (len(excess) * problem.sample.reach**2))
        return self.best_of(iterate, self._polish(seeded))

    def steps(self, iterate: Iterate, pricing: Pricing) -> Iterator[Measure | None]:
        """Yield the solutions of the CVXPY models to try in turn, or None for one that gave none."""
        yield solve_on_grid(self.problem, iterate.measure, pricing.nodes, self.solver)

    def _polish(self, measure: Measure) -> Iterate:
        """Remove needless neurons and descend. The descent can bring two facings together anew."""
        problem, paid = self.problem, ~self.problem.sample.free_columns
        polished = problem.geometry.polish(problem, facings.unshare(measure, paid))
        unshared = facings.unshare(polished, paid)
        return self.score(polished if unshared is polished else problem.geometry.polish(problem, unshared))
