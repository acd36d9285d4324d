"""How networks are found for a user's problem. The bound is in `relaxation.py`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import cvxpy as cp
import numpy as np

from cvxrelu.core import Network
from cvxrelu.modelling.expressions import times
from cvxrelu.modelling.intervals import IntervalConstraint, Sampled
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.proxy import Proxy
from cvxrelu.modelling.relaxation import EarlyDuals, LinkDuals, Relaxation
from cvxrelu.modelling.unknowns import rounded
from cvxrelu.numerics import Floats, row_norms
from cvxrelu.oracles.combined import Joint
from cvxrelu.problem import Measure, Options
from cvxrelu.refinement.conic import ConicIterate, PrimalPoint
from cvxrelu.solvers import gateway
from cvxrelu.solvers.conic.model import ConicModel
from cvxrelu.solvers.conic.span import Span, span_of

# While a feasible point is sought, the norms get this tiny weight in the objective, which keeps them finite.
_TINY_NORM_WEIGHT = 1e-7


@dataclass(frozen=True, kw_only=True)
class UserModel(Relaxation, ConicModel[LinkDuals]):
    """The model of a user's problem that hands its restriction to each grid to CVXPY.

    Equations, called links, tie the plain problem's variables to networks on the grids. The oracle prices all
    other nodes by the links' duals. The nodes of the `earlier` networks, if there are any, join the first
    grids. `solver_settings` are the caller's own options for the solver. While a solver's answer is made sparse,
    `judged_by` is that answer, whose duals say what a violation of the constraints is worth.
    """

    earlier: Sequence[Network] = ()
    solver_settings: gateway.Settings | None = None
    judged_by: ConicIterate[LinkDuals] | None = None

    @classmethod
    def of(cls, plain: PlainProblem, options: Options, **fields: Any) -> Self:
        """Return the model of a problem. The `fields` are the optional ones, and those that a subclass adds."""
        blocks = [proxy.block for proxy in plain.proxies]
        oracle = Joint(
            [proxy.oracle(options) for proxy in plain.proxies], [len(each.atoms.metric) for each in blocks]
        )
        return cls(
            oracle=oracle, options=options, blocks=blocks, plain=plain, early_duals=EarlyDuals(), **fields
        )

    def _first_grids(self, about: Sequence[Measure]) -> list[Floats]:
        pairs = zip(self.blocks, self.earlier, strict=False)
        return super()._first_grids(
            [block.atoms.as_measure(network, block.free) for block, network in pairs] or about
        )

    def formulate(
        self, spans: Sequence[Span], costs: Sequence[Sequence[cp.Expression]], residuals: Sequence[Any] = ()
    ) -> tuple[cp.Problem, Callable[[], tuple[LinkDuals, Sequence[Floats]]]]:
        """Return the user's problem on the spans, and a function that reads its duals and its other variables.

        If variables for `residuals` are given, the observations may differ from the networks' by those. The
        objective is then the norm of the residuals, which is the distance from feasibility.
        """
        plain, sampled = self.plain, self._sampled(spans)
        scales = list(map(Proxy.scales, plain.proxies, sampled.observations))
        parts = zip(
            sampled.values, sampled.observations, spans, scales, residuals or [0] * len(spans), strict=True
        )
        links = [
            values - times(span.unit / own, span.observed(observations)) - residual == 0
            for values, observations, span, own, residual in parts
        ]
        cost_bounds = [
            [
                times(1 / scale, cost) <= variable
                for cost, variable, scale in zip(own, proxy.costs, proxy.cost_scales, strict=True)
            ]
            for own, proxy in zip(costs, plain.proxies, strict=True)
        ]
        constraints = [*plain.constraints, *sampled.constraints, *links]
        for span, own in zip(spans, cost_bounds, strict=True):
            constraints += [*span.constraints, *own]
        objective = plain.objective
        if residuals:
            norms = sum(
                span.height * scale / span.unit * cost
                for span, proxy in zip(spans, plain.proxies, strict=True)
                for cost, scale in zip(proxy.costs, proxy.cost_scales, strict=True)
            )
            objective = _joint_norm(residuals) + _TINY_NORM_WEIGHT * norms
            constraints += plain.domain

        def read() -> tuple[LinkDuals, Sequence[Floats]]:
            duals = [
                np.reshape(link.dual_value, link.shape) / own for link, own in zip(links, scales, strict=True)
            ]
            prices = [[np.ravel(bound.dual_value)[0] for bound in own] for own in cost_bounds]
            return self.read(sampled, duals, prices)

        return cp.Problem(cp.Minimize(objective), constraints), read

    def read(
        self, sampled: Sampled, duals: Sequence[Floats], prices: Sequence[Sequence[float]]
    ) -> tuple[LinkDuals, Sequence[Floats]]:
        """Return the dual point and the other variables after a solve.

        Each network has its `duals` q, and the multipliers `prices` of the bounds on its cost variables.
        """
        plain, marginals = self.plain, []
        for block, proxy, observed, q, own in zip(
            self.blocks, plain.proxies, sampled.observations, duals, prices, strict=True
        ):
            slopes = np.divide([penalty.first_slope for penalty in block.penalties], proxy.cost_scales)
            # If a bound on the norm does not bind, its multiplier is 0, and q could not be divided by it.
            most = row_norms(q * proxy.scales(observed)) @ proxy.limits(observed)[1] / proxy.norm_scale
            marginals.append(max(float(slopes @ own), 1e-13 * float(most), 1e-200))
        user_duals: list[Sequence[Any]] = [
            [sampled.multipliers(part)]
            if isinstance(part, IntervalConstraint)
            else [None if each.value is None else each.value / divisor for each in part.dual_variables]
            for part, divisor in zip(plain.parts, plain.divisors, strict=True)
        ]
        variables = [each.value for each in plain.variables]
        return self.link_duals(sampled, duals, marginals, user_duals), variables

    def hand_over(self, problem: cp.Problem, size: float | None) -> gateway.SolverReport:
        """Solve a problem on some grids. For any solver but Clarabel, the objective is first scaled to about 1."""
        solver, clock = self.options.cvxpy_solver, self.options.clock
        if solver == "CLARABEL":
            return gateway.solve_scaled(problem, solver, clock, size, self.plain.noise, self.solver_settings)
        scale = float(rounded(size if size and size > self.plain.floor else 1e11 * self.plain.floor))
        scaled = cp.Problem(cp.Minimize(problem.objective.expr / scale), problem.constraints)
        report = gateway.solve_scaled(
            scaled, solver, clock, size and size / scale, self.plain.noise, self.solver_settings
        )
        for dual in (dual for each in problem.constraints for dual in each.dual_variables):
            if dual.value is not None:
                dual.save_value(scale * dual.value)
        return report._replace(scale=scale * report.scale, floor=scale * report.floor)

    def sparsest(self, solved: ConicIterate[LinkDuals]) -> PrimalPoint:
        return ConicModel.sparsest(replace(self, judged_by=solved), solved)

    def score(self, measures: Sequence[Measure], variables: Sequence[Floats] = ()) -> PrimalPoint:
        """Score some networks. Those whose violations could keep the solve from ending count as infeasible."""
        point, solved = super().score(measures, variables), self.judged_by
        if solved is None or not (
            point.violation > 1e-12 and math.isfinite(point.objective + solved.objective)
        ):
            return point
        allowed = 0.3 * self.options.tol * self.size(solved) + solved.floor
        affordable = sum(self.plain.prices_of_violations(solved.duals.user_duals)) <= allowed
        return point if affordable else point._replace(objective=math.inf)

    def _sampled(self, spans: Sequence[Span]) -> Sampled:
        return Sampled(self.plain.proxies, self.plain.intervals, [span.nodes for span in spans])

    def unsolved(self, grids: Sequence[Floats], found_ray: bool) -> ConicIterate[LinkDuals]:
        """Return the networks on the grids that come closest to feasible.

        The duals of that problem are a Farkas ray for the grids. The oracle then finds the nodes that violate
        the ray, which are those that can bring the networks closer.
        """
        spans = list(map(span_of, self.blocks, grids))
        costs = [
            [span.unit * cp.sum(span.sizes)] * len(block.penalties)
            for block, span in zip(self.blocks, spans, strict=True)
        ]
        sampled = self._sampled(spans)
        residuals = [cp.Variable(values.shape) for values in sampled.values]
        problem, read = self.with_slope(1.0).formulate(spans, costs, residuals)
        try:
            report = self.hand_over(problem, 1.0 if self.options.cvxpy_solver != "CLARABEL" else None)
        except gateway.UnsuitableSolverError:
            # The distance needs a second-order cone, which a solver of linear or quadratic programs lacks.
            report = gateway.solve_scaled(problem, "CLARABEL", self.options.clock, None, self.plain.noise)
        if not report.solved:
            empty = [block.baseline for block in self.blocks]
            nothing = self.link_duals(
                sampled, [np.zeros(residual.shape) for residual in residuals], [1.0] * len(spans)
            )
            return ConicIterate.of(PrimalPoint(empty, (), math.inf, math.inf), nothing, grids)
        (duals, _), distance = read(), float(_joint_norm(residuals).value)
        kept, measures = [], []
        for block, span, marginal in zip(self.blocks, spans, duals.marginal_penalties, strict=True):
            measure = span.measure()
            measures.append(measure.take(measure.sizes > 1e-6 * measure.sizes.max()))
            kept.append(block.pruned(span.nodes, span.slacks() / marginal, measures[-1].width))
        objective = -math.inf if self.is_unbounded(found_ray, distance) else math.inf
        return ConicIterate.of(PrimalPoint(measures, (), objective, distance), duals, kept)


def _joint_norm(parts: Sequence[cp.Expression]) -> cp.Expression:
    return cp.norm(cp.hstack([cp.vec(each, order="F") for each in parts]))
