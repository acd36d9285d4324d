"""How networks are found for a user's problem. The bound is in `relaxation.py`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import cvxpy as cp
import numpy as np

from cvxrelu.core import Network
from cvxrelu.errors import InputError
from cvxrelu.modelling.intervals import IntervalConstraint, Sampled
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.relaxation import EarlyProver, LinkDuals, Relaxation
from cvxrelu.numerics import Floats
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
    grids.
    """

    earlier: Sequence[Network] = ()

    @classmethod
    def of(cls, plain: PlainProblem, options: Options, **fields: Any) -> Self:
        """Return the model of a problem. The `fields` are `earlier` and those that a subclass adds."""
        blocks = [proxy.block for proxy in plain.proxies]
        oracle = Joint(
            [each.atoms.oracle(options) for each in blocks], [len(each.atoms.metric) for each in blocks]
        )
        return cls(
            oracle=oracle, options=options, blocks=blocks, plain=plain, early_prover=EarlyProver(), **fields
        )

    def _first_grids(self, about: Sequence[Measure]) -> list[Floats]:
        pairs = zip(self.blocks, self.earlier, strict=False)
        return super()._first_grids(
            [block.atoms.as_measure(network, block.free) for block, network in pairs] or about
        )

    def formulate(
        self, spans: Sequence[Span], costs: Sequence[Sequence[cp.Expression]], residuals: Sequence[Any] = ()
    ) -> tuple[cp.Problem, Callable[[], tuple[LinkDuals, Sequence[Floats]]]]:
        """Return the user's problem on the spans, and a function that reads its solution.

        That function returns the duals and the other variables.

        If variables for `residuals` are given, the observations may differ from the networks' by those. The
        objective is then the norm of the residuals, which is the distance from feasibility.
        """
        plain, sampled = self.plain, self._sampled(spans)
        parts = zip(sampled.values, sampled.observations, spans, residuals or [0] * len(spans), strict=True)
        links = [
            values - span.observed(observations) - residual == 0
            for values, observations, span, residual in parts
        ]
        cost_bounds = [
            [cost <= variable for cost, variable in zip(own, proxy.costs, strict=True)]
            for own, proxy in zip(costs, plain.proxies, strict=True)
        ]
        constraints = [*plain.constraints, *sampled.constraints, *links]
        for span, own in zip(spans, cost_bounds, strict=True):
            constraints += [*span.constraints, *own]
        objective = plain.objective
        if residuals:
            norms = sum(
                span.height * sum(proxy.costs) for span, proxy in zip(spans, plain.proxies, strict=True)
            )
            objective = _joint_norm(residuals) + _TINY_NORM_WEIGHT * norms
            constraints += plain.domain

        def read() -> tuple[LinkDuals, Sequence[Floats]]:
            duals, marginals = [np.reshape(link.dual_value, link.shape) for link in links], []
            for block, own, dual in zip(self.blocks, cost_bounds, duals, strict=True):
                slopes = [penalty.first_slope for penalty in block.penalties]
                marginal = np.dot(slopes, [np.ravel(bound.dual_value)[0] for bound in own])
                # If a bound on the norm does not bind, its multiplier is 0, and q could not be divided by it.
                marginals.append(max(marginal, 1e-13 * np.abs(dual).sum() * block.atoms.reach, 1e-200))
            user_duals = [
                [sampled.dual_value(part)]
                if isinstance(part, IntervalConstraint)
                else [each.value for each in part.dual_variables]
                for part in plain.parts
            ]
            return self.link_duals(sampled, duals, marginals, user_duals), [
                each.value for each in plain.variables
            ]

        return cp.Problem(cp.Minimize(objective), constraints), read

    def _sampled(self, spans: Sequence[Span]) -> Sampled:
        return Sampled(self.plain.proxies, self.plain.intervals, [span.nodes for span in spans])

    def unsolved(self, grids: Sequence[Floats], found_ray: bool) -> ConicIterate[LinkDuals]:
        """Return the networks on the grids that come closest to feasible.

        The duals of that problem are a Farkas ray for the grids. The oracle then finds the nodes that violate
        the ray, which are those that can bring the networks closer.
        """
        spans = list(map(span_of, self.blocks, grids))
        costs = [
            [cp.sum(span.sizes)] * len(block.penalties)
            for block, span in zip(self.blocks, spans, strict=True)
        ]
        sampled = self._sampled(spans)
        residuals = [cp.Variable(values.shape) for values in sampled.values]
        problem, read = self.as_l1().formulate(spans, costs, residuals)
        try:
            report = gateway.solve_scaled(problem, self.options.cvxpy_solver, self.options.clock)
        except InputError:
            # The distance needs a second-order cone, which a solver of linear or quadratic programs lacks.
            report = gateway.solve_scaled(problem, "CLARABEL", self.options.clock)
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
