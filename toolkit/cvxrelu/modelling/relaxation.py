"""The part of a user's problem on which its claims rest: how networks are scored, and how it is bounded.

A proven peak gives cuts that every network obeys. With those cuts in place of its networks, the problem is a
finite relaxation, whose optimum is a lower bound. Clarabel solves it whichever solver the caller names,
because only Clarabel's answers are checked; see `gateway.solve_scaled`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxrelu.bounds.total_norm import TotalNormBound
from cvxrelu.core import Certificate, Status
from cvxrelu.modelling.expressions import jacobians, leaves, times, value_at
from cvxrelu.modelling.intervals import Sampled
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.proxy import Proxy
from cvxrelu.modelling.unknowns import rounded
from cvxrelu.numerics import Floats, row_norms, scale_rows
from cvxrelu.oracles import Dual, Pricing
from cvxrelu.oracles.combined import JointPricing
from cvxrelu.problem import Effort, Measure
from cvxrelu.refinement.conic import ConicIterate, ConicProblem, DualPoint
from cvxrelu.refinement.loop import gap_of, strongest
from cvxrelu.refinement.proofs import prove_or_refute
from cvxrelu.solvers import gateway

BASIS = "a relaxation solved by CLARABEL, so as accurate as that solver and no more"
# With more observed values than this, the full set of cuts is tried only if the first cut alone does poorly.
_MANY_VALUES = 500
# While the largest |p| is above this, a solve is far from done.
_EARLY_PEAK = 1.01
# A peak within this factor of the largest |p| that was seen comes from a real proof.
_TIGHT_PEAK = 1.001
ROUNDING_OF_CONSTANT = 1e-12
"""If an objective cancels its own constant term to within this share, the solver cannot tell it from 0."""


@dataclass(frozen=True)
class LinkDuals(DualPoint):
    """The dual point of a user's problem, from the constraints that link its variables to the networks.

    Attributes
    ----------
    sampled : Sampled
        What was observed of each network.
    multipliers : sequence of arrays
        For each network, the dual vector q of those observations, divided by the marginal penalty of its
        norm.
    user_duals : sequence
        The dual values of each of the user's constraints, in the user's units. An interval has a `Binding`.
    """

    sampled: Sampled
    multipliers: Sequence[Floats]
    user_duals: Sequence[Sequence[Any]]


class EarlyDuals:
    """The duals of the early rounds of a solve, which give it a bound even if it is cut short.

    The duals of a degenerate model swing from round to round, and their weighted mean with the best ones so
    far often has a lower peak. So this object remembers the last multipliers that it chose, for all stages of one
    solve, and in `best` the iterate and the search whose largest |p| was the lowest of all.
    """

    _last: Sequence[Floats] = ()
    best: tuple[ConicIterate[LinkDuals], Pricing] | None = None

    def improved(
        self, problem: "Relaxation", iterate: ConicIterate[LinkDuals], pricing: Pricing
    ) -> tuple[ConicIterate[LinkDuals], Pricing]:
        """Return the iterate with the better of its own duals and the mean, and the oracle's search for them."""
        tried, duals = [(iterate, pricing)], iterate.duals
        if self._last:
            parts = zip(self._last, duals.multipliers, duals.marginal_penalties, strict=True)
            mean = [(2 * old + new) / 3 * marginal for old, new, marginal in parts]
            mixed = problem.link_duals(duals.sampled, mean, duals.marginal_penalties.tolist())
            searched = problem.oracle(mixed.dual, 1.0, iterate.measure.nodes)
            tried.append((replace(iterate, duals=mixed, dual=mixed.dual), searched))
        chosen = min(tried, key=lambda pair: pair[1].largest_seen)
        self._last = chosen[0].duals.multipliers
        self.best = min(chosen, self.best or chosen, key=lambda pair: pair[1].largest_seen)
        return chosen


@dataclass(frozen=True, kw_only=True)
class Relaxation(ConicProblem[LinkDuals]):
    """A user's problem with its score and its bound. A subclass adds how networks are found.

    With `defers_bounds`, the relaxation is solved only in the first round, in those that it could end, and by `claim`.
    """

    plain: PlainProblem
    early_duals: EarlyDuals
    defers_bounds: bool = False

    def link_duals(
        self,
        sampled: Sampled,
        duals: Sequence[Floats],
        marginals: Sequence[float],
        user_duals: Sequence[Sequence[Any]] = (),
    ) -> LinkDuals:
        """Return the dual point for each network's dual vector q and the marginal penalty of its norm."""
        multipliers = [dual / marginal for dual, marginal in zip(duals, marginals, strict=True)]
        parts = dict(enumerate(map(Proxy.for_oracle, self.plain.proxies, sampled.observations, multipliers)))
        return LinkDuals(
            Dual(np.zeros(0), parts=parts), 1.0, np.array(marginals), sampled, multipliers, user_duals
        )

    def evaluate(self, measures: Sequence[Measure], variables: Sequence[Floats]) -> tuple[float, float]:
        self.plain.assign(self.networks(measures), variables)
        for block, proxy, measure in zip(self.blocks, self.plain.proxies, measures, strict=True):
            for penalty, cost, scale in zip(block.penalties, proxy.costs, proxy.cost_scales, strict=True):
                cost.save_value(np.asarray(penalty.value(measure.sizes).sum() / scale))
            if block.nonneg and (measure.weights < 0).any():
                return math.inf, math.inf
        # A CVXPY atom is NaN or infinite outside its domain, and `score` takes that for infeasible.
        with np.errstate(all="ignore"):
            return float(np.ravel(self.plain.objective.value)[0]), self.plain.violation()

    def size(self, iterate: ConicIterate[LinkDuals]) -> float:
        """Return the size of the user's objective, or its size without its constant term if that is less.

        So a constant that is added to the objective does not make a solve less accurate.
        """
        if not (constant := self.plain.constant):
            return abs(iterate.objective)
        total = max(
            abs(iterate.objective + constant), ROUNDING_OF_CONSTANT * abs(constant) / self.options.tol
        )
        return min(total, max(abs(iterate.objective), iterate.norm_cost))

    def verdict(self, iterate: ConicIterate[LinkDuals], pricing: Pricing, gap: float) -> Status | None:
        """Judge the gap against the `size`, and count against the network what its violations may have gained."""
        if self.plain.constant and 0 < gap < math.inf:
            gap *= abs(iterate.objective) / self.size(iterate)
        if gap <= self.options.tol and not self.keeps_constraints(iterate, self.size(iterate)):
            gap = math.inf
        return super().verdict(iterate, pricing, gap)

    def keeps_constraints(self, iterate: ConicIterate[LinkDuals], size: float) -> bool:
        """Whether the violations of the constraints are worth less than `tol` of an objective of this size."""
        if not self.plain.parts:
            return True
        self.evaluate(iterate.point.measures, iterate.point.variables)
        price = sum(self.plain.prices_of_violations(iterate.duals.user_duals))
        return price <= self.options.tol * size or max(price, abs(iterate.objective)) <= self.plain.floor

    def is_unbounded(self, found_ray: bool, distance: float) -> bool:
        """Whether a ray shows the problem unbounded, given networks at this distance from feasible."""
        return found_ray and not self.plain.objective.is_nonneg() and distance <= 1e-8 * self.plain.unit

    def certify(self, iterate: ConicIterate[LinkDuals], pricing: Pricing) -> Certificate:
        """Return the bound. While the solve is far from done, prove a peak for it first if that is cheap."""
        cheap = (
            max(len(block.atoms.metric) for block in self.blocks) <= 3 and self.options.effort is Effort.PROOF
        )
        early = pricing.largest_seen > _EARLY_PEAK and math.isfinite(iterate.objective)
        if cheap and early and self.convex and not (self.oracle.exact or self.plain.intervals):
            improved = self.early_duals.improved(self, iterate, pricing)
            if not self.defers_bounds:
                return self._proved(*improved)
        if self.defers_bounds and not self._could_end(iterate, pricing):
            return _without_bound(pricing)
        return self.bound(iterate, pricing)

    def _could_end(self, iterate: ConicIterate[LinkDuals], pricing: Pricing) -> bool:
        """Whether a bound could end the solve in this round. It may in the first, or if no network is feasible."""
        if iterate.gain == math.inf or not math.isfinite(iterate.objective):
            return True
        is_tight = pricing.peak <= _TIGHT_PEAK * max(pricing.largest_seen, 1)
        loss = (pricing.peak - 1) * iterate.norm_cost
        return loss <= 3 * self.options.tol * self.size(iterate) + self.plain.floor or (
            is_tight and self._has_settled(iterate)
        )

    def _proved(self, iterate: ConicIterate[LinkDuals], pricing: Pricing) -> Certificate:
        return self.bound(iterate, prove_or_refute(self.oracle, iterate, pricing, None))

    def claim(
        self, iterate: ConicIterate[LinkDuals], pricing: Pricing, certificate: Certificate
    ) -> tuple[ConicIterate[LinkDuals], Certificate]:
        """Work out the bounds that were deferred, unless the solve has no need of them."""
        if not self.defers_bounds or not math.isfinite(iterate.objective):
            return iterate, certificate
        if self.verdict(iterate, pricing, gap_of(iterate, certificate)) is Status.OPTIMAL:
            return iterate, certificate
        early = self.early_duals.best
        is_better = early is not None and early[1].largest_seen < pricing.peak / _EARLY_PEAK
        bounds = self.bound(iterate, pricing), self._proved(*early) if early and is_better else None
        return iterate, strongest(self, iterate, certificate, *bounds)

    def bound(self, iterate: ConicIterate[LinkDuals], pricing: Pricing) -> Certificate:
        """Return the bound from solving the user's problem with cuts in place of its networks.

        Every network obeys the cuts.
        """
        if not self.convex:
            return _without_bound(pricing)
        assert isinstance(pricing, JointPricing)
        many = sum(values.size for values in iterate.duals.sampled.values) > _MANY_VALUES
        bound, floor = self._relaxed(iterate, pricing, one_cut if many else all_cuts)
        # The first cut alone does poorly if the problem leaves some values free. That shows as a gap which is
        # larger than the peak explains.
        explained = 2 * (pricing.peak - 1) * iterate.norm_cost
        if many and not iterate.objective - bound < max(explained, self.options.tol * self.size(iterate)):
            bound, floor = max((bound, floor), self._relaxed(iterate, pricing, all_cuts))
        # The bound is only as accurate as the solver, so it may exceed the objective by `tol`. If it exceeds
        # the objective by more, `reconcile` drops it.
        if iterate.objective < bound <= iterate.objective + self.options.tol * abs(iterate.objective) + floor:
            bound = iterate.objective
        return replace(_without_bound(pricing), lower_bound=bound, gap_floor=floor)

    def _relaxed(
        self,
        iterate: ConicIterate[LinkDuals],
        pricing: JointPricing,
        make_cuts: Callable[..., list[cp.Constraint]],
    ) -> tuple[float, float]:
        """Return the bound from one kind of cuts, and the objective that the solver cannot tell from 0.

        While no feasible point is known, only feasibility is tested. The bound is then inf if the relaxation
        is infeasible, and otherwise -inf.
        """
        plain, duals, no_feasible_point = self.plain, iterate.duals, iterate.objective == math.inf
        cuts = list(duals.sampled.constraints)
        for index, (block, proxy) in enumerate(zip(self.blocks, plain.proxies, strict=True)):
            # A network of unlimited norm can take any values, so its cuts cannot help to show infeasibility.
            if not no_feasible_point or self._max_norms[index] < math.inf:
                observations = duals.sampled.observations[index]
                own = iterate.point.measures[index].sizes.sum()
                norm = times(max(rounded(own / (proxy.norm_scale * plain.unit)), 1), cp.Variable())
                dual = duals.multipliers[index] * proxy.scales(observations) / proxy.norm_scale
                peak = pricing.parts[index].peak
                cuts += make_cuts(*proxy.limits(observations), duals.sampled.values[index], norm, dual, peak)
                cuts += [
                    penalty.first_slope * proxy.norm_scale / scale * norm <= cost
                    for penalty, cost, scale in zip(
                        block.penalties, proxy.costs, proxy.cost_scales, strict=True
                    )
                ]
                # The test of a Farkas ray covers variables up to a size that the problem's constants set.
                # Stating the largest norm as a constant makes it cover every norm that is allowed.
                cuts += [norm <= self._max_norms[index] / proxy.norm_scale] if no_feasible_point else []
        cuts += plain.implications if no_feasible_point else []
        objective, domain = (0, plain.domain) if no_feasible_point else (plain.objective, [])
        problem = cp.Problem(cp.Minimize(objective), [*plain.constraints, *domain, *cuts])
        if not problem.variables():
            return -math.inf, 0.0
        clock, size = self.options.clock.overtime(), abs(iterate.objective)
        report = gateway.solve_scaled(problem, "CLARABEL", clock, size, plain.noise, for_bound=True)
        return -math.inf if no_feasible_point and report.bound < math.inf else report.bound, report.floor

    def reconcile(self, iterate: ConicIterate[LinkDuals], certificate: Certificate) -> float:
        """Drop a bound that is above a feasible point's objective. It shows only that Clarabel went wrong."""
        return -math.inf

    def penalty_limit(self, block: int, term: int, objective: float) -> float:
        """Return the most that the objective allows one penalty to be, if the networks' values were free."""
        proxy, size = self.plain.proxies[block], float(rounded(abs(objective)))
        largest = self._max_cost(proxy, term, self.plain.objective / size <= objective / size)
        return largest if largest > 0 else math.inf

    def total_norm_bound(self, objective: float) -> TotalNormBound | None:
        """Return the bound of Lemma 2, if the only penalty is a term of the objective and in no constraint."""
        costs = [cost for proxy in self.plain.proxies for cost in proxy.costs]
        if len(self.blocks) > 1 or len(costs) != 1:
            return None
        constrained = any(
            each is costs[0] for part in self.plain.finite_constraints for each in part.variables()
        )
        weight = weight_of(self.plain.objective, costs[0]) / self.plain.proxies[0].cost_scales[0]
        if constrained or not weight > 0:
            return None
        # The largest penalty that the objective allows goes with the least value of its other terms.
        floor = objective - weight * self.penalty_limit(0, 0, objective)
        return TotalNormBound(self.blocks[0].penalties[0], weight, floor) if math.isfinite(floor) else None

    @cached_property
    def _max_norms(self) -> list[float]:
        """An upper bound on each network's norm from the constraints alone, or infinity if they set none."""
        return [
            min(
                self._max_cost(proxy, term) / penalty.first_slope
                for term, penalty in enumerate(block.penalties)
            )
            for block, proxy in zip(self.blocks, self.plain.proxies, strict=True)
        ]

    def _max_cost(self, proxy: Proxy, term: int, *more: cp.Constraint) -> float:
        """Return an upper bound on one of a network's costs, under the user's constraints and some `more`."""
        plain, cost = self.plain, proxy.costs[term]
        problem = cp.Problem(cp.Minimize(-cost), [*plain.constraints, *plain.domain, cost >= 0, *more])
        report = gateway.solve_scaled(problem, "CLARABEL", self.options.clock, None, plain.noise)
        return max(-report.bound * (1 + 1e-6), 0.0) * proxy.cost_scales[term]


def _without_bound(pricing: Pricing) -> Certificate:
    return Certificate(-math.inf, np.zeros(0), pricing.peak, 1.0, basis=BASIS)


def weight_of(objective: cp.Expression, cost: cp.Variable) -> float:
    """Return w if an objective is w times `cost` plus terms without it, and otherwise NaN."""
    own = [leaf for leaf in leaves(objective) if any(each is cost for each in leaf.variables())]
    # A penalty stands in the problem as the absolute value of its cost, which is never negative.
    for leaf in own:
        inner = leaves(leaf.args[0]) if isinstance(leaf, cp.abs) and leaf.size == 1 else []
        if len(inner) != 1 or inner[0] is not cost or value_at(leaf, {}).any():
            return math.nan
    pairs = zip(own, jacobians(objective, own), strict=True) if own else ()
    return float(sum(matrix.sum() * value_at(leaf, {id(cost): 1.0}).sum() for leaf, matrix in pairs))


def one_cut(
    on_free: Floats, reach: Floats, values: cp.Expression, norm: cp.Variable, dual: Floats, peak: float
) -> list[cp.Constraint]:
    """Return only the cut q . values <= peak |f|, which is far cheaper to solve with than `all_cuts`.

    The arguments are those of `all_cuts`. Here q is first made orthogonal to the free terms, and the peak is
    raised by the most that this can change it.
    """
    projected = dual
    for _ in range(2):
        projected = projected - on_free @ np.linalg.lstsq(on_free, projected)[0]
    peak += 1.001 * float(reach @ row_norms(projected - dual))
    return [cp.sum(cp.multiply(projected / max(peak, 1e-6), values)) <= norm]


def all_cuts(
    on_free: Floats, reach: Floats, values: cp.Expression, norm: cp.Variable, dual: Floats, peak: float
) -> list[cp.Constraint]:
    """Return cuts on a network's observed `values` and its norm |f|, from any q and its proven peak.

    The values are those of a free term, whose basis is observed as `on_free`, plus a rest r. Every network
    has q . r <= peak |f| and |r_k| <= reach_k |f|. The second kind of cut keeps the solver's error in q from
    making the bound -inf.
    """
    rest, link = values, []
    if on_free.size:
        rest = cp.Variable(values.shape)
        link = [values == rest + on_free @ cp.Variable((on_free.shape[1], *values.shape[1:]))]
    limits = scale_rows(1.001 * reach, np.ones(values.shape)) * norm
    return [*link, cp.sum(cp.multiply(dual / max(peak, 1e-6), rest)) <= norm, rest <= limits, -rest <= limits]
