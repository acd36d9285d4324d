"""The conic model of a user's problem: its restriction to a grid, and its relaxation by cuts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from cvxrelu.bounds import relaxation
from cvxrelu.core import Certificate
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.numerics import Floats
from cvxrelu.oracles import Pricing
from cvxrelu.oracles.combined import Joint, JointPricing
from cvxrelu.problem import Measure
from cvxrelu.solvers import gateway
from cvxrelu.solvers.conic.iterate import ConicIterate, Duals, Point
from cvxrelu.solvers.conic.model import ConicModel
from cvxrelu.solvers.conic.span import Span

_TINY_PRICE = 1e-7  # of the norm while a feasible point is sought, which keeps the weights finite


@dataclass(frozen=True)
class LinkDuals(Duals):
    """`dual` is each network's q over its price. `filled` has the dual values of the user's constraints."""

    filled: Sequence[Sequence[Any]]


@dataclass(frozen=True, kw_only=True)
class UserModel(ConicModel[LinkDuals]):
    """Links tie the plain problem's variables to networks on a grid. Their duals price the other nodes."""

    plain: PlainProblem
    oracle: Joint
    unit: float
    """The size of the problem's constants."""

    def formulate(
        self,
        spans: Sequence[Span],
        costs: Sequence[Sequence[cp.Expression]],
        misses: Sequence[Any] | None = None,
    ) -> tuple[cp.Problem, Callable[[], tuple[LinkDuals, Sequence[Floats]]]]:
        """With `misses`, the values may differ by those from the networks', and that is minimised instead."""
        plain = self.plain
        links = [
            proxy.values - span.at(proxy.points) - miss == 0
            for proxy, span, miss in zip(plain.proxies, spans, misses or [0] * len(spans), strict=True)
        ]
        charges = [
            [cost <= variable for cost, variable in zip(own, proxy.costs, strict=True)]
            for own, proxy in zip(costs, plain.proxies, strict=True)
        ]
        constraints = [*plain.constraints, *links]
        for span, own in zip(spans, charges, strict=True):
            constraints += [*span.constraints, *own]
        objective = plain.objective
        if misses:
            norms = sum(
                span.height * sum(proxy.costs) for span, proxy in zip(spans, plain.proxies, strict=True)
            )
            objective = cp.norm(cp.hstack(misses)) + _TINY_PRICE * norms
            constraints += plain.domain

        def read() -> tuple[LinkDuals, Sequence[Floats]]:
            duals, prices = [np.asarray(link.dual_value) for link in links], []
            for block, own, dual in zip(self.blocks, charges, duals, strict=True):
                slopes = [penalty.first_slope for penalty in block.penalties]
                price = np.dot(slopes, [np.ravel(charge.dual_value)[0] for charge in own])
                # A bound on the norm that does not bind has no price.
                prices.append(max(price, 1e-13 * np.abs(dual).sum() * block.atoms.reach, 1e-200))
            joint = np.concatenate([dual / price for dual, price in zip(duals, prices, strict=True)])
            filled = [[each.value for each in constraint.dual_variables] for constraint in plain.constraints]
            return LinkDuals(joint, 1.0, np.array(prices), filled), [each.value for each in plain.variables]

        return cp.Problem(cp.Minimize(objective), constraints), read

    def evaluate(self, measures: Sequence[Measure], variables: Sequence[Floats]) -> tuple[float, float]:
        self.plain.assign([measure.network() for measure in measures], variables)
        for block, proxy, measure in zip(self.blocks, self.plain.proxies, measures, strict=True):
            for penalty, cost in zip(block.penalties, proxy.costs, strict=True):
                cost.save_value(np.asarray(penalty.value(measure.sizes).sum()))
        with np.errstate(all="ignore"):  # outside its domain, an atom is NaN or infinite
            return float(np.ravel(self.plain.objective.value)[0]), self.plain.violation(self.unit)

    def unsolved(self, grids: Sequence[Floats], answer: gateway.Answer) -> ConicIterate[LinkDuals]:
        """Come as close to feasible as the grids allow. The duals of that are a Farkas ray, to be priced."""
        spans = [block.span(grid) for block, grid in zip(self.blocks, grids, strict=True)]
        costs = [
            [cp.sum(span.sizes)] * len(block.penalties)
            for block, span in zip(self.blocks, spans, strict=True)
        ]
        misses = [cp.Variable(proxy.values.size) for proxy in self.plain.proxies]
        problem, read = self.as_l1().formulate(spans, costs, misses)
        empty = [block.baseline for block in self.blocks]
        if not gateway.answer(problem, "CLARABEL", self.options.clock).solved:
            nothing = np.zeros(sum(proxy.values.size for proxy in self.plain.proxies))
            return ConicIterate.of(
                Point(empty, (), math.inf, math.inf), LinkDuals(nothing, 1.0, np.ones(len(spans)), ()), grids
            )
        (duals, _), distance = read(), float(np.linalg.norm(np.concatenate([miss.value for miss in misses])))
        kept, measures = [], []
        for block, span, price in zip(self.blocks, spans, duals.prices, strict=True):
            measure = span.measure()
            measures.append(measure.take(measure.sizes > 1e-6 * measure.sizes.max()))
            kept.append(block.pruned(span.nodes, span.slacks() / price, measures[-1].width))
        unbounded = answer.unbounded and not self.plain.objective.is_nonneg() and distance <= 1e-8 * self.unit
        return ConicIterate.of(
            Point(measures, (), -math.inf if unbounded else math.inf, distance), duals, kept
        )

    def certify(self, iterate: ConicIterate[LinkDuals], pricing: Pricing) -> Certificate:
        """Solve the user's problem with the links replaced by cuts that every network obeys."""
        trivial = Certificate(-math.inf, np.zeros(0), pricing.peak, 1.0, 0.0, relaxation.BASIS)
        if not self.convex:
            return trivial
        assert isinstance(pricing, JointPricing)
        cuts, seeking = [], iterate.objective == math.inf
        parts = zip(
            self.blocks, self.plain.proxies, self.oracle.split(iterate.dual), pricing.parts, strict=True
        )
        for block, proxy, dual, part in parts:
            if (
                proxy.limited or not seeking
            ):  # a network of unlimited norm takes any values, so is never infeasible
                norm, charged = cp.Variable(), zip(block.penalties, proxy.costs, strict=True)
                cuts += relaxation.cuts(block.atoms, block.free, proxy.values, norm, dual, part.peak)
                cuts += [penalty.first_slope * norm <= cost for penalty, cost in charged]
        objective, domain = (0, self.plain.domain) if seeking else (self.plain.objective, [])
        problem = cp.Problem(cp.Minimize(objective), [*self.plain.constraints, *domain, *cuts])
        size = abs(iterate.objective)
        if not problem.variables():
            return trivial
        answer = gateway.answer(problem, "CLARABEL", self.options.clock.overtime(), size)
        bound = -math.inf if seeking and answer.bound < math.inf else answer.bound
        # This bound is only as accurate as the solver, so `tol` is its margin. Beyond that, `reconcile` drops it.
        if iterate.objective < bound <= iterate.objective + self.options.tol * size + answer.floor:
            bound = iterate.objective
        return replace(trivial, lower_bound=bound, gap_floor=answer.floor)

    def reconcile(self, iterate: ConicIterate[LinkDuals], certificate: Certificate) -> float:
        """A bound above a feasible point shows only that Clarabel went wrong, so nothing is known."""
        return -math.inf

    def level(self, block: int, term: int, objective: float) -> float:
        """Find the most that the objective leaves for one penalty, were the networks' values free."""
        plain, cost = self.plain, self.plain.proxies[block].costs[term]
        room = cp.Problem(cp.Minimize(-cost), [*plain.constraints, plain.objective <= objective])
        most = -gateway.answer(room, "CLARABEL", self.options.clock).bound
        return most * (1 + 1e-6) if most > 0 else math.inf
