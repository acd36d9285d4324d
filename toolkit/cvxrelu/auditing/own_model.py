"""Score any solver's networks on a user's own `Problem`, and compare them with our solve of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR
from typing import Any

import cvxpy as cp
import numpy as np

from cvxrelu.auditing.models import recognise
from cvxrelu.auditing.report import Verdict, verdict_on
from cvxrelu.core import Network, Status, percent, relative_gap
from cvxrelu.errors import InputError
from cvxrelu.modelling import NetworkVariable, expressions, solving
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.proxy import Proxy
from cvxrelu.modelling.result import ModelResult
from cvxrelu.modelling.user_model import UserModel
from cvxrelu.numerics import Floats
from cvxrelu.problem import Measure, Options
from cvxrelu.solvers import gateway


@dataclass(frozen=True, kw_only=True, repr=False)
class ModelAudit:
    """A report on how some networks fare in a `Problem`. `print` shows all of it.

    The objectives and the bound are in the sense of the problem, so for `Maximize` larger is better.

    Attributes
    ----------
    networks : tuple of Network
        The audited networks, in the order in which their variables were declared.
    objective : float
        Their objective. The problem's other variables take their best values for these networks.
    violations : tuple of float
        The largest violation of each of the problem's constraints, in its own units. For a slope on an interval it
        is the integral of the excess.
    broken : tuple of int
        The indices of the constraints whose violation is above `tol` of the differences that they speak of, or is
        worth more than `tol` of the objective.
    bound : float
        No feasible networks of any width do better. It is as accurate as `Problem.bound`.
    best_objective : float
        The best objective of any feasible networks that are known, the audited ones included.
    better : tuple of Network or None
        Our own networks, if they are feasible and the audited ones are worse or are not.
    suboptimality : (float, float) or None
        The interval in which the relative distance from the optimum lies. It is None if a constraint is broken.
    status : Status
        The status of our own solve.
    tol : float
    """

    networks: tuple[Network, ...]
    objective: float
    violations: tuple[float, ...]
    broken: tuple[int, ...]
    bound: float
    best_objective: float
    better: tuple[Network, ...] | None
    suboptimality: tuple[float, float] | None
    status: Status
    tol: float

    @property
    def feasible(self) -> bool:
        """Whether the networks meet every constraint, and the objective is defined for them."""
        return self.suboptimality is not None

    @property
    def verdict(self) -> Verdict:
        """Whether the networks are infeasible, within `tol` of the optimum, beaten by more, or none of these."""
        return Verdict.INFEASIBLE if self.suboptimality is None else verdict_on(*self.suboptimality, self.tol)

    @property
    def summary(self) -> str:
        """A sentence on whether the networks are feasible, and how far they are from the optimum."""
        if self.suboptimality is None:
            misses = ", ".join(f"constraint {index} by {self.violations[index]:.2g}" for index in self.broken)
            return (
                f"not feasible: it breaks {misses}"
                if misses
                else "not feasible: the objective is not defined for it"
            )
        least, most = self.suboptimality
        if self.status is Status.UNBOUNDED:
            return "feasible, but the problem is unbounded"
        if self.verdict is Verdict.WITHIN_TOLERANCE:
            return (
                f"feasible and optimal: at most {percent(most, ROUND_CEILING)} of its objective can be gained"
            )
        if math.isfinite(most) and percent(least) == percent(most):
            return f"feasible, but not optimal: {percent(least)} of its objective can be gained"
        upper = (
            f"at most {percent(most, ROUND_CEILING)} can be gained"
            if math.isfinite(most)
            else "there is no upper limit"
        )
        lower = percent(least, ROUND_FLOOR) if math.isfinite(least) else "more than all"
        return f"feasible: our search gains {lower} of its objective, and {upper}"

    def __repr__(self) -> str:
        return f"ModelAudit({self.verdict}, objective={self.objective:.8g}, bound={self.bound:.8g})"

    def __str__(self) -> str:
        lines = [
            ("summary", self.summary),
            ("objective", f"{self.objective:.10g}, width {_widths(self.networks)}"),
            *(
                (
                    "violation",
                    f"{size:.2g} in constraint {index}" + ", which is broken" * (index in self.broken),
                )
                for index, size in enumerate(self.violations)
            ),
            (
                "bound",
                f"{self.bound:.10g} (no feasible network does better; our solve ended as {self.status})",
            ),
            *(
                [("better", f"objective {self.best_objective:.10g}, width {_widths(self.better)}")]
                if self.better
                else []
            ),
            ("verdict", f"{self.verdict} (tol {self.tol:g})"),
        ]
        return "\n".join(f"{name:<10} {text}" for name, text in lines)


def audit_problem(given: Any, problem: cp.Problem, options: Options) -> ModelAudit:
    """Audit a model, or one for each network, on a problem. The problem and its variables are left as they are."""
    plain = PlainProblem(problem, rescaled=True)
    plain.check_norms()
    networks, values = _networks(given, plain.proxies), [each.given.value for each in plain.others]
    departures = [proxy.moved(network, -1) for proxy, network in zip(plain.proxies, networks, strict=True)]
    measures = list(map(_as_member, plain.proxies, departures))
    model = solving.model_of(plain, options, departures, {})
    try:
        solution, iterate, _ = solving.solve(model, lambda *_: None)
        objective = model.evaluate(measures, _best_variables(model, measures))[0] + plain.constant
        violations = tuple(float(each.max(initial=0)) for each in plain.absolute_violations())
        is_broken = ~(np.array(plain.relative_violations()) <= options.tol)
        if math.isfinite(iterate.objective):
            worth = options.tol * model.size(iterate) + plain.floor
            is_broken |= np.array(plain.prices_of_violations(iterate.duals.user_duals)) > worth
    finally:
        for each, value in zip(plain.others, values, strict=True):
            each.given.save_value(value)
    feasible, floor = math.isfinite(objective) and not is_broken.any(), solution.certificate.gap_floor
    best = min(solution.objective, objective if feasible else math.inf)
    beaten = math.isfinite(solution.objective) and not (
        feasible and relative_gap(objective, best, floor) <= options.tol
    )
    bound = solution.certificate.lower_bound
    return ModelAudit(
        networks=tuple(networks),
        objective=plain.sign * (math.inf if math.isnan(objective) else objective),
        violations=violations,
        broken=tuple(np.flatnonzero(is_broken).tolist()),
        bound=plain.sign * bound,
        best_objective=plain.sign * best,
        better=tuple(solving.networks_of(model, iterate.point)) if beaten else None,
        suboptimality=(relative_gap(objective, best, floor), relative_gap(objective, bound, floor))
        if feasible
        else None,
        status=solution.status,
        tol=options.tol,
    )


def _networks(given: Any, proxies: Sequence[Proxy]) -> list[Network]:
    """Return a network for each proxy, from one model, a result, a list of models, or a model for each variable."""
    owners, models = [proxy.owner for proxy in proxies], given if isinstance(given, list) else [given]
    if isinstance(given, ModelResult):
        models = [given.network, *given.others]
    elif isinstance(given, Mapping) and any(isinstance(key, NetworkVariable) for key in given):
        models = [given[owner] for owner in owners] if set(given) == set(owners) else []
    if len(models) != len(owners):
        names = ", ".join(owner.name for owner in owners)
        raise InputError(
            f"the problem needs a model for each of {names}; give a dictionary from variables to models"
        )
    networks = []
    for proxy, owner, model in zip(proxies, owners, models, strict=True):
        network = recognise(model, proxy.observations.inputs, activation=owner.networks.activation).network
        owner.check(network)
        if not owner.networks.holds(network):
            raise InputError(
                f"a neuron of the model for {owner.name} uses inputs that are in no one of its groups"
            )
        networks.append(network)
    return networks


def _as_member(proxy: Proxy, network: Network) -> Measure:
    """Return a network as a measure. Any part of its affine term that is not free becomes neurons, and is paid for."""
    measure = proxy.atoms.as_measure(network, proxy.free)
    if proxy.owner.nonneg and (measure.weights < 0).any():
        raise InputError(
            f"the model has an affine term, which {proxy.owner.name} has neither free nor as neurons"
        )
    return measure


def _best_variables(model: UserModel, measures: Sequence[Measure]) -> list[Floats]:
    """Return the best values of the other variables for fixed networks, or else those that come closest to feasible."""
    plain, networks = model.plain, model.networks(measures)
    if not plain.variables:
        return []
    zeros = [np.zeros(each.shape) for each in plain.variables]
    plain.assign(networks, zeros)
    fixed = {
        id(each): cp.Constant(each.value) for proxy in plain.proxies for each in (proxy.values, *proxy.costs)
    }
    written = [*plain.constraints, *(each.written(each.values_of(networks)[1]) for each in plain.intervals)]
    constraints = [expressions.replaced(each, fixed) for each in written if each is not None]
    constraints = [each for each in constraints if each.variables()]
    objective = expressions.replaced(plain.objective, fixed)
    objective = expressions.linear_part(objective, {id(leaf): leaf for leaf in expressions.leaves(objective)})
    sides = [(each, expressions.left_side(each)) for each in constraints]
    misses = sum(
        cp.sum((cp.abs if expressions.is_equation(each) else cp.pos)(side))
        for each, side in sides
        if side is not None
    )
    for attempt in (
        cp.Problem(cp.Minimize(objective), constraints),
        cp.Problem(cp.Minimize(misses), [each for each, side in sides if side is None]),
    ):
        defined = not any(np.isnan(expressions.dense(each.value)).any() for each in attempt.constants())
        if attempt.variables() and defined and gateway.solve_scaled(attempt, "CLARABEL").solved:
            return [each.value for each in plain.variables]
    return zeros


def _widths(networks: Sequence[Network]) -> str:
    return " and ".join(str(each.width) for each in networks)
