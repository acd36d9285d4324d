"""The convex model of a user's problem: its restriction to a grid, and its relaxation by cuts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from cvxrelu.arrays import Floats
from cvxrelu.certificate import Certificate
from cvxrelu.modelling.twin import Twin
from cvxrelu.oracles import Pricing
from cvxrelu.oracles.combined import Joint, JointPricing
from cvxrelu.solvers import conic
from cvxrelu.solvers.convex.model import Convex, Duals, Point, Step
from cvxrelu.solvers.convex.span import Span, span_of
from cvxrelu.solvers.measure import Measure

BASIS = "a relaxation solved by CLARABEL, so as accurate as that solver and no more"
_TOKEN_PRICE = 1e-7  # of the norm while a feasible point is sought, which keeps the weights finite


@dataclass(frozen=True)
class LinkDuals(Duals):
    """`dual` is each network's q over its price. `filled` has the dual values of the user's constraints."""

    filled: Sequence[Sequence[Any]]


@dataclass(frozen=True, kw_only=True)
class General(Convex[LinkDuals]):
    """Links tie the twin's variables to networks on a grid. Their duals price the other nodes."""

    twin: Twin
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
        twin = self.twin
        links = [
            stand.values - span.at(stand.sample.points) - miss == 0
            for stand, span, miss in zip(twin.stands, spans, misses or [0] * len(spans), strict=True)
        ]
        charges = [
            [cost <= variable for cost, variable in zip(own, stand.costs, strict=True)]
            for own, stand in zip(costs, twin.stands, strict=True)
        ]
        constraints = [*twin.constraints, *links]
        for span, own in zip(spans, charges, strict=True):
            constraints += [*span.constraints, *own]
        objective = twin.objective
        if misses:
            token = sum(
                span.height * sum(stand.costs) for span, stand in zip(spans, twin.stands, strict=True)
            )
            objective = cp.norm(cp.hstack(misses)) + _TOKEN_PRICE * token
            constraints += twin.domain

        def read() -> tuple[LinkDuals, Sequence[Floats]]:
            duals, prices = [np.asarray(link.dual_value) for link in links], []
            for site, own, dual in zip(self.sites, charges, duals, strict=True):
                slopes = [penalty.first_slope for penalty in site.penalties]
                price = np.dot(slopes, [np.ravel(charge.dual_value)[0] for charge in own])
                # A bound on the norm that does not bind has no price.
                prices.append(max(price, 1e-13 * np.abs(dual).sum() * site.sample.reach, 1e-200))
            joint = np.concatenate([dual / price for dual, price in zip(duals, prices, strict=True)])
            filled = [[each.value for each in constraint.dual_variables] for constraint in twin.constraints]
            return LinkDuals(joint, 1.0, np.array(prices), filled), [each.value for each in twin.variables]

        return cp.Problem(cp.Minimize(objective), constraints), read

    def evaluate(self, measures: Sequence[Measure], variables: Sequence[Floats]) -> tuple[float, float]:
        self.twin.assign([measure.network() for measure in measures], variables)
        for site, stand, measure in zip(self.sites, self.twin.stands, measures, strict=True):
            for penalty, cost in zip(site.penalties, stand.costs, strict=True):
                cost.save_value(np.asarray(penalty.value(measure.sizes).sum()))
        with np.errstate(all="ignore"):  # outside its domain, an atom is NaN or infinite
            return float(self.twin.objective.value), self.twin.violation(self.unit)

    def unsolved(self, grids: Sequence[Floats], answer: conic.Answer) -> Step[LinkDuals]:
        """Come as close to feasible as the grids allow. The duals of that are a Farkas ray, to be priced."""
        spans = [span_of(site.sample, grid) for site, grid in zip(self.sites, grids, strict=True)]
        costs = [
            [cp.sum(span.sizes)] * len(site.penalties) for site, span in zip(self.sites, spans, strict=True)
        ]
        misses = [cp.Variable(stand.values.size) for stand in self.twin.stands]
        problem, read = self.linearised(lambda *_: 1.0).formulate(spans, costs, misses)
        empty = [site.sample.baseline for site in self.sites]
        if not conic.answer(problem, "CLARABEL", self.clock.remaining).solved:
            nothing = np.zeros(sum(stand.values.size for stand in self.twin.stands))
            return Step.of(
                Point(empty, (), math.inf, math.inf), LinkDuals(nothing, 1.0, np.ones(len(spans)), ()), grids
            )
        (duals, _), distance = read(), float(np.linalg.norm(np.concatenate([miss.value for miss in misses])))
        kept, measures = [], []
        for site, span, price in zip(self.sites, spans, duals.prices, strict=True):
            measure = span.measure()
            measures.append(measure.take(measure.sizes > 1e-6 * measure.sizes.max()))
            kept.append(site.pruned(span.nodes, span.slacks() / price, measures[-1].width))
        endless = answer.unbounded and not self.twin.objective.is_nonneg() and distance <= 1e-8 * self.unit
        return Step.of(Point(measures, (), -math.inf if endless else math.inf, distance), duals, kept)

    def certify(self, iterate: Step[LinkDuals], pricing: Pricing) -> Certificate:
        """Solve the user's problem with the links replaced by cuts that every network obeys.

        A network's values are its free term plus r, where q . r <= peak |f| and |r_k| <= reach_k |f|.
        The second cut keeps the solver's error in q from making the bound -inf.
        """
        if not self.convex:
            return Certificate(-math.inf, np.zeros(0), pricing.peak, 1.0, 0.0, BASIS)
        assert isinstance(pricing, JointPricing)
        cuts = []
        parts = zip(self.sites, self.twin.stands, self.oracle.split(iterate.dual), pricing.parts, strict=True)
        seeking = iterate.objective == math.inf
        for site, stand, dual, part in parts:
            if seeking and not stand.limited:  # then it can take any values, so it is not what is infeasible
                continue
            sample, norm, rest = site.sample, cp.Variable(), stand.values
            if len(sample.free):
                rest = cp.Variable(stand.values.size)
                cuts.append(
                    stand.values == rest + sample.points @ sample.free.T @ cp.Variable(len(sample.free))
                )
            radii = np.linalg.norm(sample.points * sample.metric, axis=1)
            reach = (radii + (radii.max() + 1e-6) * (not sample.penalize_bias)) * 1.001
            cuts += [dual / max(part.peak, 1e-6) @ rest <= norm, rest <= reach * norm, -rest <= reach * norm]
            slopes = [penalty.first_slope for penalty in site.penalties]
            cuts += [slope * norm <= cost for slope, cost in zip(slopes, stand.costs, strict=True)]
        objective, domain = (0, self.twin.domain) if seeking else (self.twin.objective, [])
        constraints = [*self.twin.constraints, *domain, *cuts]
        if seeking and not any(constraint.variables() for constraint in constraints):
            return Certificate(-math.inf, np.zeros(0), pricing.peak, 1.0, 0.0, BASIS)
        answer = conic.answer(
            cp.Problem(cp.Minimize(objective), constraints),
            "CLARABEL",
            self.clock.remaining,
            abs(iterate.objective),
        )
        # A bound above a feasible point proves only that the solver went wrong.
        sound = (
            answer.bound == math.inf
            if seeking
            else answer.bound <= iterate.objective + self.tol * abs(iterate.objective) + answer.floor
        )
        bound = min(answer.bound, iterate.objective) if sound else -math.inf
        return Certificate(bound, np.zeros(0), pricing.peak, 1.0, answer.floor, BASIS)

    def level(self, site: int, term: int, objective: float) -> float:
        """Find the most that the objective leaves for one penalty, were the networks' values free."""
        twin, cost = self.twin, self.twin.stands[site].costs[term]
        room = cp.Problem(cp.Minimize(-cost), [*twin.constraints, twin.objective <= objective])
        most = -conic.answer(room, "CLARABEL", self.clock.remaining).bound
        return most * (1 + 1e-6) if most > 0 else math.inf
