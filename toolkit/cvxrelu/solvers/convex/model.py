"""What every convex model shares: a solve on the grids, a sparse network from it, and the verdict."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self, TypeVar

import cvxpy as cp
import numpy as np
from scipy.linalg import block_diag

from cvxrelu.arrays import Floats
from cvxrelu.certificate import Certificate
from cvxrelu.oracles import Oracle, Pricing
from cvxrelu.penalties import Penalty, Proportional
from cvxrelu.result import Status
from cvxrelu.solvers import conic
from cvxrelu.solvers.clock import Clock
from cvxrelu.solvers.convex.site import Site
from cvxrelu.solvers.convex.span import Span, both_ways, span_of
from cvxrelu.solvers.loop import ROUGH_TOL, Iterate
from cvxrelu.solvers.measure import Measure


class Point(NamedTuple):
    """Networks and the model's other variables, scored. The objective is infinite if they are infeasible."""

    measures: Sequence[Measure]
    variables: Sequence[Floats]
    objective: float
    violation: float


@dataclass(frozen=True)
class Duals:
    """The oracle's vector and threshold, and for each network the price of a unit of norm."""

    dual: Floats
    threshold: float
    prices: Floats


D = TypeVar("D", bound=Duals)


class Solved(NamedTuple, Generic[D]):
    """What one solve on the grids gave. `slacks` are relative to each network's price."""

    point: Point
    duals: D
    slacks: Sequence[Floats]
    answer: conic.Answer


@dataclass(frozen=True, kw_only=True)
class Step(Iterate, Generic[D]):
    """An iterate of a convex model. Its `measure` holds all the networks, each on coordinates of its own."""

    point: Point
    duals: D
    grids: Sequence[Floats]
    gain: float

    @classmethod
    def of(cls, point: Point, duals: D, grids: Sequence[Floats], gain: float = math.inf) -> Self:
        """Return the iterate of a point, whose objective is lower by `gain` than the last."""
        nodes, weights, affine = zip(*point.measures, strict=True)
        joined = Measure(block_diag(*nodes), np.concatenate(weights), np.concatenate(affine))
        fields = (joined, point.objective, duals.dual, duals.threshold, point.violation)
        return cls(*fields, point=point, duals=duals, grids=grids, gain=gain)


@dataclass(frozen=True, kw_only=True)
class Convex(ABC, Generic[D]):
    """A `RestrictedModel` that is convex in some networks' values and in their norms or penalties.

    A concave penalty is replaced by its tangent at the present network, so that rounds reweight it.
    """

    sites: Sequence[Site]
    oracle: Oracle
    solver: str
    tol: float
    clock: Clock

    @abstractmethod
    def formulate(
        self, spans: Sequence[Span], costs: Sequence[Sequence[cp.Expression]]
    ) -> tuple[cp.Problem, Callable[[], tuple[D, Sequence[Floats]]]]:
        """Return the problem on the spans, and a function that reads its duals and other variables."""

    @abstractmethod
    def evaluate(self, measures: Sequence[Measure], variables: Sequence[Floats]) -> tuple[float, float]:
        """Return the objective and the relative violation of the constraints, from the networks alone."""

    @abstractmethod
    def unsolved(self, grids: Sequence[Floats], answer: conic.Answer) -> Step[D]:
        """Return an iterate for grids on which the solver gave no feasible point."""

    @abstractmethod
    def certify(self, iterate: Step[D], pricing: Pricing) -> Certificate:
        """Return the bound that the oracle's answer proves, which is trivial for a concave penalty."""

    @abstractmethod
    def level(self, site: int, term: int, objective: float) -> float:
        """Bound one penalty of one network, over all points whose objective is no greater than this."""

    @property
    def convex(self) -> bool:
        """Whether every penalty is linear."""
        return all(site.convex for site in self.sites)

    def linearised(self, slope: Callable[[int, int, Penalty], float]) -> Self:
        """Return the model in which each concave penalty is a multiple of the norm."""
        sites = []
        for index, site in enumerate(self.sites):
            terms = enumerate(site.penalties)
            linear = tuple(p if p.linear else Proportional(slope(index, n, p)) for n, p in terms)
            sites.append(replace(site, penalties=linear))
        return replace(self, sites=sites)

    def score(self, measures: Sequence[Measure], variables: Sequence[Floats] = ()) -> Point:
        """Score some networks."""
        objective, violation = self.evaluate(measures, variables)
        feasible = violation <= np.clip(self.tol / 10, 1e-9, 1e-7) and math.isfinite(objective)
        return Point(measures, variables, objective if feasible else math.inf, violation)

    def start(self, grids: Sequence[Floats], about: Sequence[Measure]) -> Step[D]:
        """Solve on the first grids, however long that takes."""
        return replace(self, clock=Clock())._step(grids, about, None)

    def solve(self, iterate: Step[D], pricing: Pricing) -> Step[D]:
        measures, ends = iterate.point.measures, np.cumsum([len(site.sample.metric) for site in self.sites])
        blocks = np.split(pricing.nodes, ends[:-1], axis=1)
        grids = [
            site.grown(grid, measure, block[block.any(axis=1)])
            for site, grid, measure, block in zip(self.sites, iterate.grids, measures, blocks, strict=True)
        ]
        step = self._step(grids, measures, abs(iterate.objective))
        gain, size = iterate.objective - step.objective, abs(iterate.objective)
        # Only the dual moves, and it would cycle among dropped nodes.
        if gain <= 1e-3 * self.tol * size < math.inf:
            step = replace(step, grids=grids)
        # The last point may owe a slightly lower objective to missing the constraints by more.
        closer = iterate.violation > max(2 * step.violation, 1e-11)
        if step.objective <= iterate.objective + (self.tol if closer else 1e-11) * size:
            return replace(step, gain=gain)
        if self.clock.expired or step.objective == math.inf:
            return replace(iterate, grids=grids)
        return Step.of(iterate.point, step.duals, step.grids, gain=0.0)

    def goal(self, iterate: Step[D], pricing: Pricing, rough: bool = False) -> float | None:
        tol = max(self.tol, ROUGH_TOL) if rough else self.tol
        goal = self.tolerable_peak(iterate, tol)
        ready = self.convex or (self._settled(iterate) and not rough)
        return goal if ready and pricing.found < goal and (tol > self.tol or not rough) else None

    def verdict(self, iterate: Step[D], pricing: Pricing, gap: float) -> Status | None:
        if iterate.objective == -math.inf:
            return Status.UNBOUNDED
        if gap <= self.tol:
            return Status.OPTIMAL
        first_order = self._settled(iterate) and pricing.peak <= self.tolerable_peak(iterate, self.tol)
        return Status.STATIONARY if first_order and not self.convex else None

    def on_grids(
        self,
        grids: Sequence[Floats],
        about: Sequence[Measure],
        size: float | None,
        priced: Sequence[Measure] | None = None,
    ) -> Solved[D] | conic.Answer:
        """Solve with the penalties' tangents at `about`, expecting an objective of about `size`."""
        spans = [span_of(site.sample, grid) for site, grid in zip(self.sites, grids, strict=True)]
        costs = [
            [span.tangent(penalty, measure, table) for penalty in site.penalties]
            for site, span, measure, table in zip(self.sites, spans, about, priced or about, strict=True)
        ]
        problem, read = self.formulate(spans, costs)
        answer = conic.answer(problem, self.solver, self.clock.remaining, size)
        if not answer.solved:
            return answer
        duals, variables = read()
        slacks = [span.slacks() / price for span, price in zip(spans, duals.prices, strict=True)]
        return Solved(self.score([span.measure() for span in spans], variables), duals, slacks, answer)

    def sparsest(self, solved: Solved[D]) -> Point:
        """Return a point with few neurons that is as good as the solver's, which has no exact zeros."""
        whole = solved.point
        ceiling = whole.objective + 0.05 * min(self.tol, 1e-6) * abs(whole.objective) + solved.answer.floor
        good: list[Point] = []
        for enough, points in zip((1e-11, 1e-9, 1.0, 1.0), self._thinner(solved), strict=True):
            good += [point for point in points if point.objective <= ceiling and point.objective < math.inf]
            if good and min(point.violation for point in good) <= enough:
                return min(good, key=lambda point: max(point.violation, 1e-11))
        return whole

    def support(self, solved: Solved[D]) -> list[Measure]:
        """Of a neuron's share of the objective and its slack, one is 0 at the optimum: the larger tells which."""
        parts = zip(solved.point.measures, solved.duals.prices, solved.slacks, strict=True)
        return [
            measure.take(measure.sizes * price / solved.answer.scale > np.maximum(0.01 * slacks, 1e-13))
            for measure, price, slacks in parts
        ]

    def _thinner(self, solved: Solved[D]) -> Iterator[list[Point]]:
        """Yield the support with its neighbours merged, then solved afresh, then ever more cautious networks."""
        support = self.support(solved)
        merged = self._tidied(support)
        yield [self.score(merged, solved.point.variables)]
        for measures in (merged, support):
            again = self.on_grids([measure.nodes for measure in measures], measures, solved.answer.scale)
            thinned = (
                [self._tidied(self.support(again)), self.support(again)] if isinstance(again, Solved) else []
            )
            yield [self.score(each, again.point.variables) for each in thinned if isinstance(again, Solved)]
        yield [self.score(self._tidied(solved.point.measures), solved.point.variables)]

    def _tidied(self, measures: Sequence[Measure]) -> list[Measure]:
        return [site.tidied(measure) for site, measure in zip(self.sites, measures, strict=True)]

    def _step(self, grids: Sequence[Floats], about: Sequence[Measure], size: float | None) -> Step[D]:
        grids = [both_ways(site.sample, grid) for site, grid in zip(self.sites, grids, strict=True)]
        solved = self.on_grids(grids, about, size)
        if not isinstance(solved, Solved):
            return self.unsolved(grids, solved)
        point = self.sparsest(solved)
        if point.objective == math.inf:
            return self.unsolved(grids, solved.answer)
        parts = zip(self.sites, solved.point.measures, solved.slacks, point.measures, strict=True)
        kept = [site.pruned(whole.nodes, slacks, thin.width) for site, whole, slacks, thin in parts]
        return Step.of(point, solved.duals, kept)

    def _settled(self, iterate: Step[D]) -> bool:
        """Whether the last reweighting found next to nothing to gain."""
        return iterate.gain <= 0.1 * self.tol * abs(iterate.objective) < math.inf

    def tolerable_peak(self, iterate: Step[D], tol: float) -> float:
        """Raising the peak by a share costs the bound about that share of what the norms are charged."""
        charged = iterate.duals.prices @ [measure.sizes.sum() for measure in iterate.point.measures]
        room = tol * abs(iterate.objective) if math.isfinite(iterate.objective) else iterate.violation
        return iterate.threshold * (1 + 0.7 * room / (float(charged) + room * tol**-0.5 or 1.0))
