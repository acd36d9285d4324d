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
from cvxpy.atoms.affine.binary_operators import DivExpression
from cvxpy.atoms.affine.unary_operators import NegExpression

from cvxrelu.bounds.total_norm import TotalNormBound
from cvxrelu.core import Certificate
from cvxrelu.modelling.intervals import Sampled
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.proxy import Proxy
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, row_norms, scale_rows
from cvxrelu.oracles import Dual, Pricing
from cvxrelu.oracles.combined import JointPricing
from cvxrelu.problem import Effort, Measure
from cvxrelu.refinement.conic import ConicIterate, ConicProblem, DualPoint
from cvxrelu.refinement.proofs import prove_or_refute
from cvxrelu.solvers import gateway

_BASIS = "a relaxation solved by CLARABEL, so as accurate as that solver and no more"
# With more observed values than this, the full set of cuts is tried only if the first cut alone does poorly.
_MANY_VALUES = 500
# While the largest |p| is above this, a solve is far from done.
_EARLY_PEAK = 1.01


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
        The dual values of each of the user's constraints.
    peak : float
        A peak that is already proven for the multipliers, or else infinity.
    """

    sampled: Sampled
    multipliers: Sequence[Floats]
    user_duals: Sequence[Sequence[Any]]
    peak: float = math.inf


class EarlyProver:
    """Proves a peak in the early rounds of a solve, so that it has a bound even if it is cut short.

    The duals of a degenerate model swing from round to round, and their weighted mean with the best ones so
    far often has a lower peak. So this object remembers the best multipliers, for all stages of one solve.
    """

    _best: Sequence[Floats] = ()

    def prove(
        self, problem: "Relaxation", iterate: ConicIterate[LinkDuals], pricing: Pricing
    ) -> tuple[ConicIterate[LinkDuals], Pricing]:
        """Return the iterate with the better of its own duals and the mean, and a proven peak for them."""
        tried, duals = [(iterate, pricing)], iterate.duals
        if self._best:
            parts = zip(self._best, duals.multipliers, duals.marginal_penalties, strict=True)
            mean = [(2 * old + new) / 3 * marginal for old, new, marginal in parts]
            mixed = problem.link_duals(duals.sampled, mean, duals.marginal_penalties.tolist())
            searched = problem.oracle(mixed.dual, 1.0, iterate.measure.nodes)
            tried.append((replace(iterate, duals=mixed, dual=mixed.dual), searched))
        iterate, pricing = min(tried, key=lambda pair: pair[1].largest_seen)
        self._best = iterate.duals.multipliers
        return iterate, prove_or_refute(problem.oracle, iterate, pricing, None)


@dataclass(frozen=True, kw_only=True)
class Relaxation(ConicProblem[LinkDuals]):
    """A user's problem with its score and its bound. A subclass adds how networks are found."""

    plain: PlainProblem
    early_prover: EarlyProver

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

    def duals_of_fit(self, proof: Certificate, alpha: float, marginal: float) -> LinkDuals:
        """Return the dual point and its proven peak, from the certificate of a fit to the same points.

        The norm costs `alpha` in the fit, and `marginal` here. The peak allows for the rounding in that
        rescaling.
        """
        duals = self.link_duals(
            Sampled(self.plain.proxies, (), ()), [proof.dual * (marginal / alpha)], [marginal]
        )
        rounding = 8 * UNIT_ROUNDOFF * row_norms(duals.multipliers[0]) @ self.blocks[0].atoms.radii()
        return replace(duals, peak=float(proof.peak / alpha + rounding))

    def evaluate(self, measures: Sequence[Measure], variables: Sequence[Floats]) -> tuple[float, float]:
        self.plain.assign(self.networks(measures), variables)
        for block, proxy, measure in zip(self.blocks, self.plain.proxies, measures, strict=True):
            for penalty, cost in zip(block.penalties, proxy.costs, strict=True):
                cost.save_value(np.asarray(penalty.value(measure.sizes).sum()))
        # A CVXPY atom is NaN or infinite outside its domain, and `score` takes that for infeasible.
        with np.errstate(all="ignore"):
            return float(np.ravel(self.plain.objective.value)[0]), self.plain.violation()

    def is_unbounded(self, found_ray: bool, distance: float) -> bool:
        """Whether a ray shows the problem unbounded, given networks at this distance from feasible."""
        return found_ray and not self.plain.objective.is_nonneg() and distance <= 1e-8 * self.plain.unit

    def certify(self, iterate: ConicIterate[LinkDuals], pricing: Pricing) -> Certificate:
        """Return the bound. While the solve is far from done, prove a peak for it first if that is cheap."""
        cheap = (
            max(len(block.atoms.metric) for block in self.blocks) <= 3 and self.options.effort is Effort.PROOF
        )
        early = min(pricing.largest_seen, iterate.duals.peak) > _EARLY_PEAK and math.isfinite(
            iterate.objective
        )
        if cheap and early and self.convex and not (self.oracle.exact or self.plain.intervals):
            iterate, pricing = self.early_prover.prove(self, iterate, pricing)
        return self.bound(iterate, pricing)

    def bound(self, iterate: ConicIterate[LinkDuals], pricing: Pricing) -> Certificate:
        """Return the bound from solving the user's problem with cuts in place of its networks.

        Every network obeys the cuts.
        """
        trivial = Certificate(-math.inf, np.zeros(0), pricing.peak, 1.0, basis=_BASIS)
        if not self.convex:
            return trivial
        assert isinstance(pricing, JointPricing)
        many = sum(values.size for values in iterate.duals.sampled.values) > _MANY_VALUES
        bound, floor = self._relaxed(iterate, pricing, one_cut if many else all_cuts)
        # The first cut alone does poorly if the problem leaves some values free. That shows as a gap which is
        # larger than the peak explains.
        explained = 2 * (min(pricing.peak, iterate.duals.peak) - 1) * iterate.norm_cost
        if many and not iterate.objective - bound < max(explained, self.options.tol * abs(iterate.objective)):
            bound, floor = max((bound, floor), self._relaxed(iterate, pricing, all_cuts))
        # The bound is only as accurate as the solver, so it may exceed the objective by `tol`. If it exceeds
        # the objective by more, `reconcile` drops it.
        if iterate.objective < bound <= iterate.objective + self.options.tol * abs(iterate.objective) + floor:
            bound = iterate.objective
        return replace(trivial, lower_bound=bound, gap_floor=floor)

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
                norm, penalty_costs = cp.Variable(), zip(block.penalties, proxy.costs, strict=True)
                limits, peak = (
                    proxy.limits(duals.sampled.observations[index]),
                    min(pricing.parts[index].peak, duals.peak),
                )
                cuts += make_cuts(*limits, duals.sampled.values[index], norm, duals.multipliers[index], peak)
                cuts += [penalty.first_slope * norm <= cost for penalty, cost in penalty_costs]
                # The test of a Farkas ray covers variables up to a size that the problem's constants set.
                # Stating the largest norm as a constant makes it cover every norm that is allowed.
                cuts += [norm <= self._max_norms[index]] if no_feasible_point else []
        if no_feasible_point:
            fixed = (each.at_fixed_points(plain.proxies) for each in plain.intervals)
            cuts += [each for each in fixed if each is not None]
        objective, domain = (0, plain.domain) if no_feasible_point else (plain.objective, [])
        problem = cp.Problem(cp.Minimize(objective), [*plain.constraints, *domain, *cuts])
        if not problem.variables():
            return -math.inf, 0.0
        report = gateway.solve_scaled(
            problem, "CLARABEL", self.options.clock.overtime(), abs(iterate.objective)
        )
        return -math.inf if no_feasible_point and report.bound < math.inf else report.bound, report.floor

    def reconcile(self, iterate: ConicIterate[LinkDuals], certificate: Certificate) -> float:
        """Drop a bound that is above a feasible point's objective. It shows only that Clarabel went wrong."""
        return -math.inf

    def penalty_limit(self, block: int, term: int, objective: float) -> float:
        """Return the most that the objective allows one penalty to be, if the networks' values were free."""
        largest = self._max_cost(self.plain.proxies[block].costs[term], self.plain.objective <= objective)
        return largest if largest > 0 else math.inf

    def total_norm_bound(self, objective: float) -> TotalNormBound | None:
        """Return the bound of Lemma 2, if the only penalty is a term of the objective and in no constraint."""
        costs = [cost for proxy in self.plain.proxies for cost in proxy.costs]
        if len(self.blocks) > 1 or len(costs) != 1:
            return None
        constrained = any(
            each is costs[0] for part in self.plain.finite_constraints for each in part.variables()
        )
        weight = _coefficient(self.plain.objective, costs[0])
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
                self._max_cost(cost) / penalty.first_slope
                for penalty, cost in zip(block.penalties, proxy.costs, strict=True)
            )
            for block, proxy in zip(self.blocks, self.plain.proxies, strict=True)
        ]

    def _max_cost(self, cost: cp.Variable, *more: cp.Constraint) -> float:
        """Return an upper bound on a cost variable, under the user's constraints and some `more`."""
        problem = cp.Problem(
            cp.Minimize(-cost), [*self.plain.constraints, *self.plain.domain, cost >= 0, *more]
        )
        return max(-gateway.solve_scaled(problem, "CLARABEL", self.options.clock).bound * (1 + 1e-6), 0.0)


def _coefficient(expression: cp.Expression, cost: cp.Variable) -> float:
    """Return w if a scalar expression is w times `cost` plus terms without it, and otherwise NaN."""
    if not any(each is cost for each in expression.variables()):
        return 0.0
    # A penalty stands in the problem as the absolute value of its cost, which is never negative.
    if expression is cost or (isinstance(expression, cp.abs) and expression.args[0] is cost):
        return 1.0
    if expression.size == 1 and isinstance(expression, cp.AddExpression):
        return sum(_coefficient(each, cost) for each in expression.args)
    if expression.size == 1 and isinstance(expression, NegExpression):
        return -_coefficient(expression.args[0], cost)
    if expression.size == 1 and isinstance(expression, cp.multiply | DivExpression):
        factor, other = sorted(expression.args, key=lambda each: not each.is_constant())
        if factor.is_constant():
            power = -1 if isinstance(expression, DivExpression) else 1
            return float(np.ravel(factor.value)[0]) ** power * _coefficient(other, cost)
    return math.nan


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
