"""Run the solve of a user's problem, and state its outcome for the networks that the user gets."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvxrelu.core import Certificate, Network, Round, Status, relative_gap
from cvxrelu.modelling.intervals import Sampled
from cvxrelu.modelling.least_squares import EquivalentFit, as_fit
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.proxy import Proxy
from cvxrelu.modelling.reduced import ReducedModel, Reduction
from cvxrelu.modelling.relaxation import ROUNDING_OF_CONSTANT, LinkDuals
from cvxrelu.modelling.user_model import UserModel
from cvxrelu.problem import Measure, Options
from cvxrelu.refinement.conic import ConicIterate, PrimalPoint
from cvxrelu.refinement.solution import Solution
from cvxrelu.refinement.stages import Stages
from cvxrelu.solvers import gateway, orientations, routes

Watcher = Callable[[Round, PrimalPoint], object]
"""A function that is called after each round, with that round's point."""

# A fit has no multipliers to price a violation with, so it may miss a constraint only by this share, which is rounding.
_ROUNDING_OF_CONSTRAINTS = 1e-14


class Outcome(NamedTuple):
    """The `solution` of a problem with its constant term, and the last `iterate` as the solver sees it.

    `spoiled` says that the solve was optimal until its networks were rounded to the user's units.
    """

    solution: Solution
    iterate: ConicIterate[LinkDuals]
    spoiled: bool = False


class _WatchedStages(Stages[ConicIterate[LinkDuals]]):
    """The stages of a solve, whose rounds include the objective's constant term and are shown to a watcher."""

    def __init__(self, model: UserModel, watcher: Watcher) -> None:
        super().__init__(model)
        self._constant, self._watcher = model.plain.constant, watcher

    def _record(self, stage: str, iterate: ConicIterate[LinkDuals], certificate: Certificate) -> None:
        total = replace(iterate, objective=iterate.objective + self._constant)
        super()._record(stage, total, _with_constant(certificate, self._constant))
        self._watcher(self.history[-1], iterate.point)

    def solve_from(self, fit: EquivalentFit) -> tuple[Solution, ConicIterate[LinkDuals]]:
        """Solve a fit that has the problem's objective. If that does not settle the problem, go on from its nodes.

        The fit's bound holds under any constraints, so its network is the answer if it meets them.
        """
        model, spec = self.model, fit.spec
        assert isinstance(model, UserModel)
        # An earlier network that is worse than the baseline is not used, since a wide one would be slow to thin.
        useful = (
            each
            for each in model.earlier
            if spec.objective(spec.as_measure(each)) < spec.objective(spec.baseline)
        )
        start = next(useful, None) if model.convex else None
        own = routes.solve(spec, replace(model.options, tol=0.9 * model.options.tol), start)
        (block,), proof = model.blocks, own.certificate
        point = model.score([block.atoms.as_measure(own.network, block.free)])
        certificate = Certificate(
            min(fit.objective(proof.lower_bound) - fit.rounding(own.objective), point.objective),
            np.zeros(0),
            proof.peak / spec.alpha,
            1.0,
            method=proof.method,
            gap_floor=fit.factor * proof.gap_floor,
            basis=proof.basis,
        )
        dual = np.zeros(model.plain.proxies[0].values.shape)
        dual[spec.sample.rows] = fit.factor * proof.dual
        unpriced = [[np.zeros(each.shape) for each in part.dual_variables] for part in model.plain.parts]
        duals = model.link_duals(
            Sampled(model.plain.proxies, (), ()), [dual], [fit.factor * spec.alpha], unpriced
        )
        iterate = ConicIterate.of(point, duals, [])
        tol, floor, expected = model.options.tol, certificate.gap_floor, fit.objective(own.objective)
        agrees = (
            abs(point.objective - expected) <= 1e-3 * tol * expected + fit.rounding(own.objective) + floor
        )
        closed = point.objective - certificate.lower_bound <= tol * model.size(iterate) + floor
        stalled = own.status is Status.STALLED or (own.status is Status.OPTIMAL and not closed)
        if stalled or not agrees or point.violation > _ROUNDING_OF_CONSTRAINTS:
            self.model = replace(model, earlier=[*model.earlier, own.network][:1])
            return self.solve()
        self._record(own.history[-1].stage if own.history else "l1", iterate, certificate)
        solution = Solution(own.network, point.objective, certificate, own.status, tuple(self.history))
        return solution._replace(route="start-from-fit"), iterate


def model_of(
    plain: PlainProblem, options: Options, earlier: Sequence[Network], settings: gateway.Settings
) -> UserModel:
    """Return the model that solves a problem, starting from the `earlier` networks less their origins."""
    convex = all(term.penalty.linear for proxy in plain.proxies for term in proxy.terms)
    fields = {"earlier": earlier, "solver_settings": settings, "defers_bounds": convex}
    if options.solver is None and not settings and (reduction := Reduction.of(plain)):
        return ReducedModel.of(plain, options, reduction=reduction, **fields)
    return UserModel.of(plain, options, **fields)


def solve(model: UserModel, watcher: Watcher) -> Outcome:
    """Solve a problem. Least squares goes to the methods of `fit` first, unless the caller chose how to solve."""
    stages = _WatchedStages(model, watcher)
    fit = as_fit(model.plain) if model.options.solver is None and not model.solver_settings else None
    solution, iterate = stages.solve_from(fit) if fit else stages.solve()
    solution = solution._replace(estimated_gap=None, route=solution.route or "conic")
    certificate = _with_constant(solution.certificate, model.plain.constant)
    if not math.isfinite(iterate.objective):
        return Outcome(solution._replace(certificate=certificate), iterate)

    point, tol = _as_returned(model, iterate), model.options.tol
    objective, before = point.objective + model.plain.constant, iterate.objective + model.plain.constant
    if abs(before) <= certificate.gap_floor < abs(objective) < math.inf:
        # The optimum is 0, so all that is left of the objective is the rounding of adding the origins.
        certificate = replace(certificate, gap_floor=abs(objective))
    # Rounding can also lower the objective, by breaking a constraint.
    gap = max(
        relative_gap(*pair, certificate.gap_floor)
        for pair in ((objective, certificate.lower_bound), (before, objective))
    )
    status: Status = Status.STALLED if solution.status is Status.OPTIMAL else solution.status
    if gap <= tol and (solution.status is Status.OPTIMAL or model.keeps_constraints(iterate, abs(objective))):
        status = Status.OPTIMAL
    certificate = replace(certificate, lower_bound=min(certificate.lower_bound, objective))
    spoiled = solution.status is Status.OPTIMAL and status is not Status.OPTIMAL
    solution = solution._replace(objective=objective, certificate=certificate, status=status)
    return Outcome(solution, replace(iterate, point=point), spoiled)


def _with_constant(certificate: Certificate, constant: float) -> Certificate:
    """Return the certificate of the objective plus a constant. The bound allows for the rounding of that constant."""
    if not constant:
        return certificate
    bound = certificate.lower_bound + constant
    return replace(
        certificate,
        lower_bound=bound - 4 * math.ulp(max(abs(bound), abs(constant))) if math.isfinite(bound) else bound,
        gap_floor=certificate.gap_floor + ROUNDING_OF_CONSTANT * abs(constant),
    )


def _as_returned(model: UserModel, iterate: ConicIterate[LinkDuals]) -> PrimalPoint:
    """Return the point that the user gets, in which adding the origins has rounded the free terms and the variables.

    If that rounding matters, the networks are first rewritten to need none.
    """
    point = _rounded(model, iterate.point)
    if abs(point.objective - iterate.objective) <= 0.1 * model.options.tol * model.size(iterate):
        return point
    measures = list(map(_with_exact_intercept, model.plain.proxies, iterate.point.measures))
    other = _rounded(model, iterate.point._replace(measures=measures))
    return min(point, other, key=lambda each: abs(each.objective - iterate.objective))


def _with_exact_intercept(proxy: Proxy, measure: Measure) -> Measure:
    """Return the same function with the same norm, but with an intercept to which the origin can be added exactly.

    Turning part of a neuron to face the other way changes only the affine term, and so can make up the remainder.
    """
    if measure.weights.ndim > 1 or not (proxy.origin[-1] and proxy.atoms.activation.odd):
        return measure
    nearest, paid = measure.affine[-1] + proxy.origin[-1], np.append(~proxy.free.columns[:-1], True)
    for total in (nearest, np.nextafter(nearest, np.inf), np.nextafter(nearest, -np.inf)):
        intercept = np.eye(len(paid))[-1] * (total - proxy.origin[-1])
        turned = orientations.absorb(
            measure._replace(affine=measure.affine - intercept), paid, proxy.atoms.activation
        )
        if turned is not None:
            return turned._replace(affine=turned.affine + intercept)
    return measure


def _rounded(model: UserModel, point: PrimalPoint) -> PrimalPoint:
    """Return a point as it is after its origins have been added and taken away again."""
    plain = model.plain
    measures = [
        each._replace(affine=each.affine + proxy.origin - proxy.origin)
        for each, proxy in zip(point.measures, plain.proxies, strict=True)
    ]
    variables = [
        (each.in_callers_units(value) - each.origin) / each.unit if each.origin else value
        for each, value in zip(plain.others, point.variables, strict=True)
    ]
    objective, violation = model.evaluate(measures, variables)
    return PrimalPoint(measures, variables, objective if math.isfinite(objective) else math.inf, violation)


def networks_of(model: UserModel, point: PrimalPoint) -> Sequence[Network]:
    """Return the networks of a point as the user sees them, with their origins added."""
    pairs = zip(model.plain.proxies, model.networks(point.measures), strict=True)
    return [proxy.moved(network, 1) for proxy, network in pairs]
