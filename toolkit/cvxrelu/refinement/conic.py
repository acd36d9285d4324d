"""The part of every conic model on which its claims rest: how networks are scored, and when it is solved.

A conic model is any problem that is convex in the values of some networks and in their norms. The package
`solvers.conic` adds how networks are found.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from scipy.linalg import block_diag

from cvxrelu.bounds.concave import chord_slope
from cvxrelu.core import Network, Status
from cvxrelu.numerics import Floats
from cvxrelu.oracles import Dual, Pricing
from cvxrelu.penalties import Penalty, Proportional
from cvxrelu.problem import Atoms, FreeTerms, Measure
from cvxrelu.refinement.model import TRIAL_TOL, Iterate, Model


@dataclass(frozen=True)
class Block:
    """One unknown network of a conic model: the neurons that it may use, and what they cost.

    A solver's variables are measured from `baseline`, which is a network without neurons. There can be
    several `penalties`, because a user's problem may hold both the norm and concave penalties of one network.
    A solver's variables are divided by `unit`. With `nonneg`, no outer weight may be negative.
    """

    atoms: Atoms
    free: FreeTerms
    baseline: Measure
    penalties: tuple[Penalty, ...] = ()
    unit: float = 1.0
    nonneg: bool = False

    def pruned(self, grid: Floats, slacks: Floats, width: int) -> Floats:
        """Return the nodes of a grid to keep for the next round, after a solve that gave `width` neurons."""
        return self.atoms.pruned(grid, slacks, width, not all(penalty.linear for penalty in self.penalties))


class PrimalPoint(NamedTuple):
    """A measure for each block and values for the model's other variables, with their score.

    The `objective` is infinite if the relative `violation` of the constraints is too large to accept.
    """

    measures: Sequence[Measure]
    variables: Sequence[Floats]
    objective: float
    violation: float


@dataclass(frozen=True)
class DualPoint:
    """The dual solution of a conic model. Each kind of model adds the multipliers that its bound needs.

    The oracle looks for nodes at which the dual variable of `dual` exceeds `threshold` in size.
    `marginal_penalties` holds, for each block, what one more unit of norm would add to the objective.
    """

    dual: Dual
    threshold: float
    marginal_penalties: Floats


D = TypeVar("D", bound=DualPoint)


@dataclass(frozen=True, kw_only=True)
class ConicIterate(Iterate, Generic[D]):
    """A primal point and a dual point of a conic model, with a grid of nodes for each block.

    If there are several networks, the inherited `measure` holds the nodes of all, in block-diagonal form.

    Attributes
    ----------
    gain : float
        By how much the last round lowered the objective.
    slacks : sequence of arrays
        For each node of each grid, by how much its marginal penalty exceeds |p|, relative to the block's.
        This field and the next two are set only by a solve on fixed grids, and serve to make its networks
        sparse.
    scale : float
        The size of objective to which the solver's accuracy was relative.
    floor : float
        An objective that the solver could not tell from 0.
    """

    point: PrimalPoint
    duals: D
    grids: Sequence[Floats]
    gain: float = math.inf
    slacks: Sequence[Floats] = ()
    scale: float = 1.0
    floor: float = 0.0

    @property
    def norm_cost(self) -> float:
        """The sum over the networks of the norm times its marginal penalty."""
        return float(self.duals.marginal_penalties @ [each.sizes.sum() for each in self.point.measures])

    @classmethod
    def of(cls, point: PrimalPoint, duals: D, grids: Sequence[Floats], **fields: Any) -> Self:
        """Return the iterate of a primal and a dual point. The `fields` are the optional attributes."""
        joined, *others = point.measures
        if others:
            nodes = block_diag(*(each.nodes for each in point.measures))
            joined = Measure(
                nodes, np.concatenate([each.sizes for each in point.measures]), 0 * nodes.sum(axis=0)
            )
        inherited = (joined, point.objective, duals.dual, duals.threshold, point.violation)
        return cls(*inherited, point=point, duals=duals, grids=grids, **fields)


@dataclass(frozen=True, kw_only=True)
class ConicProblem(Model[ConicIterate[D]]):
    """A problem that is convex in the values of some networks, and in their norms or penalties.

    If a penalty is concave, the problem's own bound is trivial, and the bound of its `minorant` is reported.
    """

    blocks: Sequence[Block]

    @abstractmethod
    def evaluate(self, measures: Sequence[Measure], variables: Sequence[Floats]) -> tuple[float, float]:
        """Return the objective and the relative violation of the constraints, from the networks alone."""

    @abstractmethod
    def penalty_limit(self, block: int, term: int, objective: float) -> float:
        """Bound one penalty of one block from above, over all points of at most this `objective`."""

    @property
    def convex(self) -> bool:
        return all(penalty.linear for block in self.blocks for penalty in block.penalties)

    def with_slope(self, slope: float) -> Self:
        blocks = [
            replace(each, penalties=(Proportional(slope),) * len(each.penalties)) for each in self.blocks
        ]
        return replace(self, blocks=blocks)

    def minorant(self, objective: float) -> tuple[Self, float]:
        blocks = []
        for index, block in enumerate(self.blocks):
            chords = tuple(
                each
                if each.linear
                else Proportional(chord_slope(each, self.penalty_limit(index, term, objective)))
                for term, each in enumerate(block.penalties)
            )
            blocks.append(replace(block, penalties=chords))
        return replace(self, blocks=blocks), min(
            each.first_slope for block in blocks for each in block.penalties
        )

    def network(self, iterate: ConicIterate[D]) -> Network:
        return self.networks(iterate.point.measures)[0]

    def networks(self, measures: Sequence[Measure]) -> list[Network]:
        """Return each block's measure as a `Network`."""
        return [block.atoms.network(measure) for block, measure in zip(self.blocks, measures, strict=True)]

    def score(self, measures: Sequence[Measure], variables: Sequence[Floats] = ()) -> PrimalPoint:
        """Return the primal point of some networks.

        Its objective is infinite if they violate the constraints.
        """
        objective, violation = self.evaluate(measures, variables)
        feasible = violation <= np.clip(self.options.tol / 10, 1e-9, 1e-7) and math.isfinite(objective)
        return PrimalPoint(measures, variables, objective if feasible else math.inf, violation)

    def goal(self, iterate: ConicIterate[D], pricing: Pricing, trial: bool = False) -> float | None:
        tol = max(self.options.tol, TRIAL_TOL) if trial else self.options.tol
        goal = self.tolerable_peak(iterate, tol)
        ready = self.convex or (self._has_settled(iterate) and not trial)
        return (
            goal if ready and pricing.largest_seen < goal and (tol > self.options.tol or not trial) else None
        )

    def verdict(self, iterate: ConicIterate[D], pricing: Pricing, gap: float) -> Status | None:
        if iterate.objective == -math.inf:
            return Status.UNBOUNDED
        if gap <= self.options.tol:
            return Status.OPTIMAL
        first_order = self._has_settled(iterate) and pricing.peak <= self.tolerable_peak(
            iterate, self.options.tol
        )
        return Status.STATIONARY if first_order and not self.convex else None

    def size(self, iterate: ConicIterate[D]) -> float:
        """Return the size of the objective, to which `tol` is relative."""
        return abs(iterate.objective)

    def _has_settled(self, iterate: ConicIterate[D]) -> bool:
        """Whether the last round lowered the objective by a negligible amount."""
        return iterate.gain <= 0.1 * self.options.tol * abs(iterate.objective) < math.inf

    def tolerable_peak(self, iterate: ConicIterate[D], tol: float) -> float:
        """Return a peak at which the gap would be a little under `tol`.

        A peak that exceeds the threshold by some share costs the bound about that share of the `norm_cost`.
        """
        room = tol * self.size(iterate) if math.isfinite(iterate.objective) else iterate.violation
        return iterate.threshold * (1 + 0.7 * room / (iterate.norm_cost + room * tol**-0.5 or 1.0))
