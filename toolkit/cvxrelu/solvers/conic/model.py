"""What every conic model shares: a solve on the grids, a sparse network from it, and the verdict."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import cvxpy as cp
import numpy as np

from cvxrelu.bounds.concave import chord_slope
from cvxrelu.core import Network, Status
from cvxrelu.numerics import Floats
from cvxrelu.oracles import Pricing
from cvxrelu.penalties import L1, Penalty, Proportional
from cvxrelu.problem import Effort, Measure
from cvxrelu.refinement.model import TRIAL_TOL, Model, Tuning
from cvxrelu.solvers import gateway
from cvxrelu.solvers.conic.block import Block
from cvxrelu.solvers.conic.iterate import ConicIterate, D, Point, Solved
from cvxrelu.solvers.conic.ring_search import ring_search
from cvxrelu.solvers.conic.span import Span

_CHEAP_ENTRIES = 1e5  # of a dense matrix of activations
_MANY_POINTS = 5000  # with which no solve is repeated for a few more digits
_NEARLY = 1e-4  # a violation that only the solver's inaccuracy explains
_ACCEPTED = (
    1e-11,
    1e-9,
    1.0,
    1.0,
)  # the violation of the constraints that is accepted at each stage of `_sparser`


@dataclass(frozen=True, kw_only=True)
class ConicModel(Model[ConicIterate[D]]):
    """A model that is convex in some networks' values and in their norms or penalties.

    A concave penalty is replaced by its tangent at the present network, so that rounds reweight it.
    Its own bound is then trivial, and that of its minorant counts.
    """

    blocks: Sequence[Block]

    @abstractmethod
    def formulate(
        self, spans: Sequence[Span], costs: Sequence[Sequence[cp.Expression]]
    ) -> tuple[cp.Problem, Callable[[], tuple[D, Sequence[Floats]]]]:
        """Return the problem on the spans, and a function that reads its duals and other variables."""

    @abstractmethod
    def evaluate(self, measures: Sequence[Measure], variables: Sequence[Floats]) -> tuple[float, float]:
        """Return the objective and the relative violation of the constraints, from the networks alone."""

    @abstractmethod
    def unsolved(self, grids: Sequence[Floats], answer: gateway.Answer) -> ConicIterate[D]:
        """Return an iterate for grids on which the solver gave no feasible point."""

    @abstractmethod
    def level(self, block: int, term: int, objective: float) -> float:
        """Bound one penalty of one network, over all points whose objective is no greater than this."""

    @property
    def convex(self) -> bool:
        return all(penalty.linear for block in self.blocks for penalty in block.penalties)

    @property
    def tuning(self) -> Tuning:
        # A degenerate model can keep its objective for many rounds, while only its dual improves.
        rounds, bound_tol = self.options.max_rounds, 1e-2 if self.oracle.exact else 0.1
        return Tuning(8, 1e-10, rounds, search_tol=1e-3, reweighting_tol=1e-3, bound_tol=bound_tol)

    def as_l1(self) -> Self:
        return replace(
            self, blocks=[replace(each, penalties=(L1(),) * len(each.penalties)) for each in self.blocks]
        )

    def minorant(self, objective: float) -> tuple[Self, float]:
        def line(penalty: Penalty, block: int, term: int) -> Penalty:
            return (
                penalty
                if penalty.linear
                else Proportional(chord_slope(penalty, self.level(block, term, objective)))
            )

        blocks = [
            replace(block, penalties=tuple(line(each, b, n) for n, each in enumerate(block.penalties)))
            for b, block in enumerate(self.blocks)
        ]
        return replace(self, blocks=blocks), min(
            each.first_slope for block in blocks for each in block.penalties
        )

    def network(self, iterate: ConicIterate[D]) -> Network:
        return self.networks(iterate.point.measures)[0]

    def networks(self, measures: Sequence[Measure]) -> list[Network]:
        """Return the function of each block's measure."""
        return [block.atoms.network(measure) for block, measure in zip(self.blocks, measures, strict=True)]

    def rescored(self, iterate: ConicIterate[D]) -> ConicIterate[D]:
        """Reweighting solves many times over, so it goes back to the small first grids."""
        grids = iterate.grids if self.convex else self._first_grids([block.baseline for block in self.blocks])
        return ConicIterate.of(
            self.score(iterate.point.measures, iterate.point.variables), iterate.duals, grids
        )

    def local_search(self, iterate: ConicIterate[D]) -> ConicIterate[D]:
        if self.options.effort is Effort.SEARCH:
            return iterate
        return ConicIterate.of(ring_search(self, iterate.point), iterate.duals, iterate.grids)

    def score(self, measures: Sequence[Measure], variables: Sequence[Floats] = ()) -> Point:
        """Score some networks."""
        objective, violation = self.evaluate(measures, variables)
        feasible = violation <= np.clip(self.options.tol / 10, 1e-9, 1e-7) and math.isfinite(objective)
        return Point(measures, variables, objective if feasible else math.inf, violation)

    def start(self, network: Network | None) -> ConicIterate[D]:
        """Solve on the first grids."""
        about = [
            block.atoms.admit(network, block.free) if network else block.baseline for block in self.blocks
        ]
        patient = replace(self, options=replace(self.options, clock=self.options.clock.overtime()))
        return patient._step(self._first_grids(about), about, None)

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
        # The last point may owe a slightly lower objective to missing the constraints by more.
        closer = iterate.violation > max(2 * step.violation, 1e-11)
        if step.objective <= iterate.objective + (tol if closer else 1e-11) * size:
            return replace(step, gain=gain)
        if self.options.clock.expired or step.objective == math.inf:
            return replace(iterate, grids=grids)
        return ConicIterate.of(iterate.point, step.duals, step.grids, gain=0.0)

    def _keeps_every_node(
        self, iterate: ConicIterate[D], pricing: Pricing, gain: float, grids: Sequence[Floats]
    ) -> bool:
        """Whether not to prune. The dual of a degenerate model would cycle among the nodes that were dropped.

        That is assumed once the objective has settled. While the grids are cheap, it is also assumed if the gain
        is far below what the violation promised. The smallest grids are never worth pruning.
        """
        entries = sum(
            len(grid) * len(block.atoms.points) for grid, block in zip(grids, self.blocks, strict=True)
        )
        promised = (pricing.largest_seen / iterate.threshold - 1) * iterate.charged * self.convex
        negligible = max(
            1e-3 * self.options.tol * abs(iterate.objective), 0.1 * promised * (entries < _CHEAP_ENTRIES)
        )
        return gain <= negligible < math.inf or (self.convex and entries < _CHEAP_ENTRIES / 5)

    def goal(self, iterate: ConicIterate[D], pricing: Pricing, trial: bool = False) -> float | None:
        tol = max(self.options.tol, TRIAL_TOL) if trial else self.options.tol
        goal = self.tolerable_peak(iterate, tol)
        ready = self.convex or (self._settled(iterate) and not trial)
        return (
            goal if ready and pricing.largest_seen < goal and (tol > self.options.tol or not trial) else None
        )

    def verdict(self, iterate: ConicIterate[D], pricing: Pricing, gap: float) -> Status | None:
        if iterate.objective == -math.inf:
            return Status.UNBOUNDED
        if gap <= self.options.tol:
            return Status.OPTIMAL
        first_order = self._settled(iterate) and pricing.peak <= self.tolerable_peak(
            iterate, self.options.tol
        )
        return Status.STATIONARY if first_order and not self.convex else None

    def on_grids(
        self,
        grids: Sequence[Floats],
        about: Sequence[Measure],
        size: float | None,
        priced: Sequence[Measure] | None = None,
    ) -> Solved[D] | gateway.Answer:
        """Solve with the penalties' tangents at `about`, expecting an objective of about `size`."""
        spans = [block.span(grid) for block, grid in zip(self.blocks, grids, strict=True)]
        costs = [
            [span.tangent(penalty, measure, table) for penalty in block.penalties]
            for block, span, measure, table in zip(self.blocks, spans, about, priced or about, strict=True)
        ]
        problem, read = self.formulate(spans, costs)
        answer = gateway.answer(problem, self.options.cvxpy_solver, self.options.clock, size)
        if not answer.solved:
            return answer
        duals, variables = read()
        slacks = [span.slacks() / price for span, price in zip(spans, duals.prices, strict=True)]
        return Solved(self.score([span.measure() for span in spans], variables), duals, slacks, answer)

    def sparsest(self, solved: Solved[D]) -> Point:
        """Return a point with few neurons that is as good as the solver's, which has no exact zeros."""
        whole = solved.point
        ceiling = (
            whole.objective + 0.05 * min(self.options.tol, 1e-6) * abs(whole.objective) + solved.answer.floor
        )
        good: list[Point] = []
        costly = sum(len(block.atoms.points) for block in self.blocks) > _MANY_POINTS
        for enough, points in zip(np.maximum(_ACCEPTED, 1e-9 * costly), self._sparser(solved), strict=True):
            good += [point for point in points if point.objective <= ceiling and point.objective < math.inf]
            if good and (least := min(point.violation for point in good)) <= enough:
                close = (point for point in good if point.violation <= max(10 * least, 1e-9))
                return min(close, key=lambda point: sum(measure.width for measure in point.measures))
        # Where the answer is 0, all that a solver returns is rounding, and misses the constraints by its own size.
        zero = self.score([block.baseline for block in self.blocks], whole.variables)
        return zero if zero.objective < math.inf == whole.objective else whole

    def support(self, solved: Solved[D]) -> list[Measure]:
        """Keep the neurons whose cost exceeds their slack. By complementary slackness one of the two is really 0."""
        parts = zip(solved.point.measures, solved.duals.prices, solved.slacks, strict=True)
        return [
            measure.take(measure.sizes * price / solved.answer.scale > np.maximum(0.01 * slacks, 1e-13))
            for measure, price, slacks in parts
        ]

    def _sparser(self, solved: Solved[D]) -> Iterator[list[Point]]:
        """Yield the support with its neighbours merged, then solved afresh, then ever more cautious networks."""
        support = self.support(solved)
        merged = self._thinned(support)
        yield [self.score(merged, solved.point.variables)]
        for measures in (merged, support):
            again = self.on_grids([measure.nodes for measure in measures], measures, solved.answer.scale)
            if isinstance(again, Solved):
                kept = self.support(again)
                yield [self.score(each, again.point.variables) for each in (self._thinned(kept), kept)]
            else:
                yield []
        whole = solved.point.measures
        swept = (
            [each.take(each.sizes > share * each.sizes.sum()) for each in whole] for share in (1e-9, 1e-11, 0)
        )
        yield [self.score(self._thinned(measures), solved.point.variables) for measures in swept]

    def _thinned(self, measures: Sequence[Measure]) -> list[Measure]:
        return [block.thinned(measure) for block, measure in zip(self.blocks, measures, strict=True)]

    def _first_grids(self, about: Sequence[Measure]) -> list[Floats]:
        pairs = zip((block.atoms for block in self.blocks), about, strict=True)
        return [
            atoms.grown(atoms.first_grid(self.options.seed), start, start.nodes) for atoms, start in pairs
        ]

    def _step(self, grids: Sequence[Floats], about: Sequence[Measure], last: Point | None) -> ConicIterate[D]:
        grids = [block.both_ways(grid) for block, grid in zip(self.blocks, grids, strict=True)]
        solved = self.on_grids(grids, about, last and abs(last.objective))
        if not isinstance(solved, Solved):
            return self.unsolved(grids, solved)
        point = self.sparsest(solved)
        if point.objective == math.inf:
            # A solve that only just misses the constraints still has duals that point to useful nodes.
            if last and last.objective < math.inf and point.violation < _NEARLY:
                return ConicIterate.of(last, solved.duals, grids)
            return self.unsolved(grids, solved.answer)
        parts = zip(self.blocks, solved.point.measures, solved.slacks, point.measures, strict=True)
        kept = [block.pruned(whole.nodes, slacks, thin.width) for block, whole, slacks, thin in parts]
        return ConicIterate.of(point, solved.duals, kept)

    def _settled(self, iterate: ConicIterate[D]) -> bool:
        """Whether the last reweighting found next to nothing to gain."""
        return iterate.gain <= 0.1 * self.options.tol * abs(iterate.objective) < math.inf

    def tolerable_peak(self, iterate: ConicIterate[D], tol: float) -> float:
        """Return the peak at which the gap would be `tol`: a share more costs the bound that share of the penalties."""
        room = tol * abs(iterate.objective) if math.isfinite(iterate.objective) else iterate.violation
        return iterate.threshold * (1 + 0.7 * room / (iterate.charged + room * tol**-0.5 or 1.0))
