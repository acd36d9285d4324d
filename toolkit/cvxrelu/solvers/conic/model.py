"""The rounds of a conic model: how its grids grow and are pruned, and which point each round keeps."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cvxrelu.core import Network, Status
from cvxrelu.numerics import Floats
from cvxrelu.oracles import Pricing
from cvxrelu.problem import Effort, Measure
from cvxrelu.refinement.conic import ConicIterate, D, PrimalPoint
from cvxrelu.refinement.model import Tuning
from cvxrelu.solvers.conic.grid_solver import GridSolver
from cvxrelu.solvers.conic.ring_search import ring_search
from cvxrelu.solvers.conic.span import with_opposites

# Grids count as cheap to solve on while their dense matrices of activations have fewer entries than this.
_CHEAP_ENTRIES = 1e5
# A violation of the constraints below this is put down to the solver's inaccuracy.
_SMALL_VIOLATION = 1e-4


class ConicModel(GridSolver[D]):
    """A conic problem with the steps that the refinement loop takes.

    Each round replaces a concave penalty by its tangent at the present network, so the rounds reweight it.
    """

    @abstractmethod
    def unsolved(self, grids: Sequence[Floats], found_ray: bool) -> ConicIterate[D]:
        """Return an iterate for grids on which the solver gave no feasible point.

        `found_ray` says whether it found a direction along which the objective falls without limit.
        """

    @property
    def tuning(self) -> Tuning:
        # A degenerate model can keep its objective for many rounds, while only its dual improves.
        return Tuning(
            8,
            1e-10,
            self.options.max_rounds,
            search_tol=1e-3,
            reweighting_tol=1e-3,
            bound_tol=1e-2 if self.oracle.exact else 0.1,
        )

    def rescored(self, iterate: ConicIterate[D]) -> ConicIterate[D]:
        """Score a related model's iterate.

        Reweighting takes many solves, so it goes back to the small first grids.
        """
        grids = iterate.grids if self.convex else self._first_grids([block.baseline for block in self.blocks])
        return ConicIterate.of(
            self.score(iterate.point.measures, iterate.point.variables), iterate.duals, grids
        )

    def local_search(self, iterate: ConicIterate[D]) -> ConicIterate[D]:
        if self.options.effort is Effort.SEARCH:
            return iterate
        return ConicIterate.of(ring_search(self, iterate.point), iterate.duals, iterate.grids)

    def start(self, network: Network | None) -> ConicIterate[D]:
        """Solve on the first grids.

        This solve may run a little past the time limit, so that there is a network.
        """
        about = [
            block.atoms.as_measure(network, block.free) if network else block.baseline
            for block in self.blocks
        ]
        with_overtime = replace(self, options=replace(self.options, clock=self.options.clock.overtime()))
        return with_overtime._step(self._first_grids(about), about, None)

    def step(self, iterate: ConicIterate[D], pricing: Pricing) -> ConicIterate[D]:
        measures, tol = iterate.point.measures, self.options.tol
        violators = np.split(pricing.nodes, np.cumsum([len(each.affine) for each in measures])[:-1], axis=1)
        grids = [
            block.atoms.grown(grid, measure, own[own.any(axis=1)])
            for block, grid, measure, own in zip(self.blocks, iterate.grids, measures, violators, strict=True)
        ]
        step = self._step(grids, measures, iterate.point)
        gain, size = iterate.objective - step.objective, abs(iterate.objective)
        if self._keeps_every_node(iterate, pricing, gain, grids):
            step = replace(step, grids=grids)
        # The last point may owe a slightly lower objective to a larger violation of the constraints.
        more_feasible = iterate.violation > max(2 * step.violation, 1e-11)
        if step.objective <= iterate.objective + (tol if more_feasible else 1e-11) * size:
            return replace(step, gain=gain)
        if self.options.clock.expired or step.objective == math.inf:
            return replace(iterate, grids=grids)
        return ConicIterate.of(iterate.point, step.duals, step.grids, gain=0.0)

    def _keeps_every_node(
        self, iterate: ConicIterate[D], pricing: Pricing, gain: float, grids: Sequence[Floats]
    ) -> bool:
        """Whether to leave the grids unpruned, because the model seems to be degenerate.

        The dual of a degenerate model would cycle among the nodes that were dropped. Degeneracy is assumed
        once the objective has settled. While the grids are cheap, it is also assumed if the `gain` is far
        below what the excess of |p| over its threshold promised. The smallest grids are never worth pruning.
        """
        entries = sum(
            len(grid) * len(block.atoms.points) for grid, block in zip(grids, self.blocks, strict=True)
        )
        promised = (pricing.largest_seen / iterate.threshold - 1) * iterate.norm_cost * self.convex
        negligible = max(
            1e-3 * self.options.tol * abs(iterate.objective), 0.1 * promised * (entries < _CHEAP_ENTRIES)
        )
        return gain <= negligible < math.inf or (self.convex and entries < _CHEAP_ENTRIES / 5)

    def _first_grids(self, about: Sequence[Measure]) -> list[Floats]:
        pairs = zip((block.atoms for block in self.blocks), about, strict=True)
        return [
            atoms.grown(atoms.first_grid(self.options.seed), start, start.nodes) for atoms, start in pairs
        ]

    def _step(
        self, grids: Sequence[Floats], about: Sequence[Measure], last: PrimalPoint | None
    ) -> ConicIterate[D]:
        """Solve on the grids, make the networks sparse, and prune the grids.

        `last` is the previous round's point.
        """
        grids = list(map(with_opposites, self.blocks, grids))
        solved = self.on_grids(grids, about, last and abs(last.objective))
        if isinstance(solved, Status):
            return self.unsolved(grids, found_ray=solved is Status.UNBOUNDED)
        point = self.sparsest(solved)
        if point.objective == math.inf:
            # A solve that only just violates the constraints still has duals that point to useful nodes.
            if last and last.objective < math.inf and point.violation < _SMALL_VIOLATION:
                return ConicIterate.of(last, solved.duals, grids)
            return self.unsolved(grids, found_ray=False)
        parts = zip(self.blocks, solved.grids, solved.slacks, point.measures, strict=True)
        kept = [block.pruned(nodes, slacks, thin.width) for block, nodes, slacks, thin in parts]
        return ConicIterate.of(point, solved.duals, kept)
