"""The conic model of a user's problem: its restriction to a grid, and its relaxation by cuts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import cvxpy as cp
import numpy as np

from cvxrelu.core import Certificate, Network
from cvxrelu.modelling import relaxation
from cvxrelu.modelling.intervals import IntervalConstraint, Sampled
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.proxy import Proxy
from cvxrelu.numerics import Floats
from cvxrelu.oracles import Dual, Pricing
from cvxrelu.oracles.combined import Joint, JointPricing
from cvxrelu.problem import Effort, Measure, Options
from cvxrelu.problem.observations import Observations
from cvxrelu.refinement.proofs import prove_or_refute
from cvxrelu.solvers import gateway
from cvxrelu.solvers.conic.iterate import ConicIterate, Duals, Point
from cvxrelu.solvers.conic.model import ConicModel
from cvxrelu.solvers.conic.span import Span

_MANY_VALUES = 500  # from which the full set of cuts is tried only if the first cut alone does poorly
_EARLY = 1.01  # the peak above which a solve is far from done
_TINY_PRICE = 1e-7  # of the norm while a feasible point is sought, which keeps the weights finite


@dataclass(frozen=True)
class LinkDuals(Duals):
    """For each network, `multipliers` has the q of its `sampled` observations over its price.

    `filled` has the dual values of the user's constraints.
    """

    sampled: Sampled
    multipliers: Sequence[Floats]
    filled: Sequence[Sequence[Any]]
    peak: float = math.inf
    """One that is already proven for the multipliers."""

    @property
    def probes(self) -> tuple[Floats, ...]:
        """Each network's multipliers, as rows (x, order, q)."""
        return tuple(map(Observations.masses, self.sampled.observations, self.multipliers))


@dataclass(frozen=True, kw_only=True)
class UserModel(ConicModel[LinkDuals]):
    """Links tie the plain problem's variables to networks on a grid. Their duals price the other nodes."""

    plain: PlainProblem
    oracle: Joint
    unit: float
    """The size of the problem's constants."""

    earlier: Sequence[Network] = ()
    """Networks whose nodes join the first grids."""
    _best_multipliers: list[Floats] = field(default_factory=list)
    """Those of the least peak so far, one for each network. `certify` keeps them from round to round."""

    @classmethod
    def of(cls, plain: PlainProblem, options: Options, **fields: Any) -> Self:
        """Return the model of a problem."""
        blocks = [proxy.block for proxy in plain.proxies]
        oracle = Joint(
            [each.atoms.oracle(options) for each in blocks], [len(each.atoms.metric) for each in blocks]
        )
        unit = gateway.unit_of(cp.Problem(cp.Minimize(plain.objective), plain.outline))
        return cls(oracle=oracle, options=options, blocks=blocks, plain=plain, unit=unit, **fields)

    def _first_grids(self, about: Sequence[Measure]) -> list[Floats]:
        pairs = zip(self.blocks, self.earlier, strict=False)
        return super()._first_grids(
            [block.atoms.admit(network, block.free) for block, network in pairs] or about
        )

    def formulate(
        self, spans: Sequence[Span], costs: Sequence[Sequence[cp.Expression]], misses: Sequence[Any] = ()
    ) -> tuple[cp.Problem, Callable[[], tuple[LinkDuals, Sequence[Floats]]]]:
        """With `misses`, the observations may differ by those from the networks', and that is minimised instead."""
        plain, sampled = self.plain, self._sampled(spans)
        parts = zip(sampled.values, sampled.observations, spans, misses or [0] * len(spans), strict=True)
        links = [
            values - span.observed(observations) - miss == 0 for values, observations, span, miss in parts
        ]
        charges = [
            [cost <= variable for cost, variable in zip(own, proxy.costs, strict=True)]
            for own, proxy in zip(costs, plain.proxies, strict=True)
        ]
        constraints = [*plain.constraints, *sampled.constraints, *links]
        for span, own in zip(spans, charges, strict=True):
            constraints += [*span.constraints, *own]
        objective = plain.objective
        if misses:
            norms = sum(
                span.height * sum(proxy.costs) for span, proxy in zip(spans, plain.proxies, strict=True)
            )
            objective = _length(misses) + _TINY_PRICE * norms
            constraints += plain.domain

        def read() -> tuple[LinkDuals, Sequence[Floats]]:
            duals, prices = [np.reshape(link.dual_value, link.shape) for link in links], []
            for block, own, dual in zip(self.blocks, charges, duals, strict=True):
                slopes = [penalty.first_slope for penalty in block.penalties]
                price = np.dot(slopes, [np.ravel(charge.dual_value)[0] for charge in own])
                # A bound on the norm that does not bind has no price.
                prices.append(max(price, 1e-13 * np.abs(dual).sum() * block.atoms.reach, 1e-200))
            filled = [
                [sampled.dual_value(part)]
                if isinstance(part, IntervalConstraint)
                else [each.value for each in part.dual_variables]
                for part in plain.parts
            ]
            return self.link_duals(sampled, duals, prices, filled), [each.value for each in plain.variables]

        return cp.Problem(cp.Minimize(objective), constraints), read

    def link_duals(
        self,
        sampled: Sampled,
        duals: Sequence[Floats],
        prices: Sequence[float],
        filled: Sequence[Sequence[Any]] = (),
    ) -> LinkDuals:
        """Return the duals for each network's q and the price of its norm."""
        multipliers = [dual / price for dual, price in zip(duals, prices, strict=True)]
        priced = dict(enumerate(map(Proxy.for_oracle, self.plain.proxies, sampled.observations, multipliers)))
        return LinkDuals(Dual(np.zeros(0), parts=priced), 1.0, np.array(prices), sampled, multipliers, filled)

    def _sampled(self, spans: Sequence[Span]) -> Sampled:
        return Sampled(self.plain.proxies, self.plain.intervals, [span.nodes for span in spans])

    def evaluate(self, measures: Sequence[Measure], variables: Sequence[Floats]) -> tuple[float, float]:
        self.plain.assign(self.networks(measures), variables)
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
        sampled = self._sampled(spans)
        misses = [cp.Variable(values.shape) for values in sampled.values]
        problem, read = self.as_l1().formulate(spans, costs, misses)
        empty = [block.baseline for block in self.blocks]
        if not gateway.answer(problem, "CLARABEL", self.options.clock).solved:
            nothing = self.link_duals(sampled, [np.zeros(miss.shape) for miss in misses], [1.0] * len(spans))
            return ConicIterate.of(Point(empty, (), math.inf, math.inf), nothing, grids)
        (duals, _), distance = read(), float(_length(misses).value)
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
        """While a solve is far from done, also prove what it has so far, in case it is cut short.

        A degenerate model's duals swing from round to round, so their mean with the best one yet is often better.
        """
        cheap = (
            max(len(block.atoms.metric) for block in self.blocks) <= 3 and self.options.effort is Effort.PROOF
        )
        early = min(pricing.largest_seen, iterate.duals.peak) > _EARLY and math.isfinite(iterate.objective)
        if self.oracle.exact or self.plain.intervals or not (cheap and early and self.convex):
            return self.bound(iterate, pricing)
        tried, duals = [(iterate, pricing)], iterate.duals
        if self._best_multipliers:
            parts = zip(self._best_multipliers, duals.multipliers, duals.prices, strict=True)
            mean = [(2 * old + new) / 3 * price for old, new, price in parts]
            mixed = self.link_duals(duals.sampled, mean, duals.prices.tolist())
            searched = self.oracle(mixed.dual, 1.0, iterate.measure.nodes)
            tried.append((replace(iterate, duals=mixed, dual=mixed.dual), searched))
        each, found = min(tried, key=lambda pair: pair[1].largest_seen)
        self._best_multipliers[:] = each.duals.multipliers
        return self.bound(each, prove_or_refute(self.oracle, each, found, None))

    def bound(self, iterate: ConicIterate[LinkDuals], pricing: Pricing) -> Certificate:
        """Solve the user's problem with the links replaced by cuts that every network obeys."""
        trivial = Certificate(-math.inf, np.zeros(0), pricing.peak, 1.0, basis=relaxation.BASIS)
        if not self.convex:
            return trivial
        assert isinstance(pricing, JointPricing)
        many = sum(values.size for values in iterate.duals.sampled.values) > _MANY_VALUES
        bound, floor = self._relaxed(iterate, pricing, relaxation.one_cut if many else relaxation.cuts)
        # The first cut alone fails where the problem leaves values free, and the peak then does not explain the gap.
        explained = 2 * (min(pricing.peak, iterate.duals.peak) - 1) * iterate.charged
        if many and not iterate.objective - bound < max(explained, self.options.tol * abs(iterate.objective)):
            bound, floor = max((bound, floor), self._relaxed(iterate, pricing, relaxation.cuts))
        # This bound is only as accurate as the solver, so `tol` is its margin. Beyond that, `reconcile` drops it.
        if iterate.objective < bound <= iterate.objective + self.options.tol * abs(iterate.objective) + floor:
            bound = iterate.objective
        return replace(trivial, lower_bound=bound, gap_floor=floor)

    def _relaxed(
        self,
        iterate: ConicIterate[LinkDuals],
        pricing: JointPricing,
        kind: Callable[..., list[cp.Constraint]],
    ) -> tuple[float, float]:
        """Return the bound that one kind of cuts gives, and the solver's floor."""
        plain, duals, seeking = self.plain, iterate.duals, iterate.objective == math.inf
        cuts = list(duals.sampled.constraints)
        for index, (block, proxy) in enumerate(zip(self.blocks, plain.proxies, strict=True)):
            # A network of unlimited norm takes any values, so is never infeasible.
            if not seeking or self._caps[index] < math.inf:
                norm, charged = cp.Variable(), zip(block.penalties, proxy.costs, strict=True)
                limits, peak = (
                    proxy.limits(duals.sampled.observations[index]),
                    min(pricing.parts[index].peak, duals.peak),
                )
                cuts += kind(*limits, duals.sampled.values[index], norm, duals.multipliers[index], peak)
                cuts += [penalty.first_slope * norm <= cost for penalty, cost in charged]
                # The test of a ray must cover every norm that is allowed, and it goes by the constants.
                cuts += [norm <= self._caps[index]] if seeking else []
        if seeking:
            fixed = (each.at_fixed_points(plain.proxies) for each in plain.intervals)
            cuts += [each for each in fixed if each is not None]
        objective, domain = (0, plain.domain) if seeking else (plain.objective, [])
        problem = cp.Problem(cp.Minimize(objective), [*plain.constraints, *domain, *cuts])
        if not problem.variables():
            return -math.inf, 0.0
        answer = gateway.answer(problem, "CLARABEL", self.options.clock.overtime(), abs(iterate.objective))
        return -math.inf if seeking and answer.bound < math.inf else answer.bound, answer.floor

    def reconcile(self, iterate: ConicIterate[LinkDuals], certificate: Certificate) -> float:
        """A bound above a feasible point shows only that Clarabel went wrong, so nothing is known."""
        return -math.inf

    def level(self, block: int, term: int, objective: float) -> float:
        """Find the most that the objective leaves for one penalty, were the networks' values free."""
        most = self._most(self.plain.proxies[block].costs[term], self.plain.objective <= objective)
        return most if most > 0 else math.inf

    @cached_property
    def _caps(self) -> list[float]:
        """The greatest norm that the constraints allow each network."""
        return [
            min(
                self._most(cost) / penalty.first_slope
                for penalty, cost in zip(block.penalties, proxy.costs, strict=True)
            )
            for block, proxy in zip(self.blocks, self.plain.proxies, strict=True)
        ]

    def _most(self, cost: cp.Variable, *more: cp.Constraint) -> float:
        room = cp.Problem(cp.Minimize(-cost), [*self.plain.constraints, *self.plain.domain, cost >= 0, *more])
        return max(-gateway.answer(room, "CLARABEL", self.options.clock).bound * (1 + 1e-6), 0.0)


def _length(parts: Sequence[cp.Expression]) -> cp.Expression:
    return cp.norm(cp.hstack([cp.vec(each, order="F") for each in parts]))
