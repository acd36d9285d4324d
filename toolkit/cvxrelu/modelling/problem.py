"""`Problem`: a CVXPY problem in which networks of any width are variables."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from cvxrelu import checks, notices
from cvxrelu.data import Data, Scaling
from cvxrelu.errors import InputError
from cvxrelu.modelling.general import General, LinkDuals
from cvxrelu.modelling.twin import Twin, unbounded_norm
from cvxrelu.network import Network
from cvxrelu.oracles.combined import Joint
from cvxrelu.penalties import L1, as_settings
from cvxrelu.result import Result, Round, Settings, Status
from cvxrelu.solvers import conic
from cvxrelu.solvers.clock import Clock
from cvxrelu.solvers.convex import stages
from cvxrelu.solvers.convex.model import Step
from cvxrelu.solvers.convex.site import Site
from cvxrelu.solvers.geometries import geometry_of
from cvxrelu.solvers.loop import Run


class Problem(cp.Problem):  # type: ignore[misc]
    """A convex problem in the values and norms of `NetworkVariable`s, and in any other variables.

    Attributes
    ----------
    value : float
        The objective of the networks found. As in CVXPY, it is infinite if there are none.
    bound : float
        No networks of any width do better. It is as accurate as the conic solver, and no more.
    status : Status
    result : Result
        With the gap and the history. For `Maximize` it describes minimising the negative.

    Examples
    --------
    >>> import cvxrelu as cr
    >>> f = cr.NetworkVariable(1, skip=True)
    >>> problem = cr.Problem(cp.Minimize(f.norm()), [f([-1, 0, 1]) == [1, 0, 1]])
    >>> print(round(problem.solve(), 6), problem.status, f.value.kinks.round(6) + 0)
    2.0 optimal [0.]
    """

    result: Result | None = None
    _status: Status | None
    _value: float | None

    @property
    def bound(self) -> float | None:
        """The bound, in the sense of the objective: lower for `Minimize`, and upper for `Maximize`."""
        sign = -1 if isinstance(self.objective, cp.Maximize) else 1
        return None if self.result is None else sign * self.result.lower_bound

    def solve(
        self,
        solver: str = "CLARABEL",
        *,
        tol: float = 1e-6,
        time_limit: float | None = None,
        max_rounds: int = 200,
        proof_budget: float = 1e9,
        seed: int = 0,
        callback: Callable[[Round], object] | None = None,
        **others: Any,
    ) -> float:
        """Solve, fill in all values and duals, and return the objective. The options are those of `fit`."""
        if others:
            raise InputError(
                f"solve has no option {next(iter(others))}; it takes solver, tol, time_limit, max_rounds, "
                "proof_budget, seed and callback"
            )
        run, twin = Run.checked(time_limit, max_rounds, callback), Twin(self)
        first = twin.stands[0]
        penalty = next((term.penalty for term in first.terms if not term.penalty.linear), L1())
        settings = Settings(
            task="model",
            **as_settings(penalty),
            skip=first.owner.skip,
            intercept=first.owner.intercept,
            penalize_bias=first.owner.penalize_bias,
            standardize=False,
            tol=checks.positive(tol, "tol"),
            solver=conic.installed(solver),
            seed=checks.whole(seed, "seed", least=0),
            proof_budget=checks.positive(proof_budget, "proof_budget"),
        )
        self._clear(twin)
        try:
            step, _, certificate, status = stages.solve(_model(twin, settings, run.clock), run, settings.seed)
        finally:
            self._clear(twin)

        networks = [measure.network() for measure in step.point.measures]
        epsilon = self._fill(twin, step, networks) if math.isfinite(step.objective) else None
        bound = (
            certificate.lower_bound
            if status is Status.INFEASIBLE
            else min(certificate.lower_bound, step.objective)
        )
        data = Data.checked(first.sample.points[:1, :-1], [0])
        self.result = Result(
            status=status,
            objective=step.objective,
            settings=settings,
            scaling=Scaling.of(data, standardize=False),
            solution=networks[0],
            certificate=replace(certificate, lower_bound=bound, epsilon=epsilon),
            history=tuple(run.history),
            data=data.without_rows(),
            others=tuple(networks[1:]),
            source=self,
        )
        self._status, self._value = status, twin.sign * step.objective
        notices.warn(self.result, _STALLED if math.isfinite(step.objective) else _NO_POINT)
        return float(self._value)

    def _clear(self, twin: Twin) -> None:
        self._status = self._value = self.result = None
        for stand in twin.stands:
            stand.owner.value = None
        for variable in (
            *twin.variables,
            *(dual for each in self.constraints for dual in each.dual_variables),
        ):
            variable.save_value(None)

    def _fill(self, twin: Twin, step: Step[LinkDuals], networks: list[Network]) -> float:
        """Hand the values and the duals to the user's objects, and return the largest violation."""
        twin.assign(networks, step.point.variables)
        for stand, network in zip(twin.stands, networks, strict=True):
            stand.owner.value = network
        for constraint, values in zip(self.constraints, step.duals.filled, strict=False):
            for variable, value in zip(constraint.dual_variables, values, strict=True):
                variable.save_value(value)
        return max((float(miss.max(initial=0)) for miss in twin.misses()), default=0.0)


_STALLED = {Status.STALLED: "the solver's accuracy is used up; bring the data near unit size, or raise tol"}
_NO_POINT = dict.fromkeys(
    (Status.TIME_LIMIT, Status.ITERATION_LIMIT, Status.PROOF_LIMIT, Status.STALLED),
    "no feasible network was found, and none was ruled out; bring the data near unit size, or raise the limits",
)


def _model(twin: Twin, settings: Settings, clock: Clock) -> General:
    _check_norms(twin)
    sites = [
        Site(
            geometry_of(stand.sample, settings.seed, settings.proof_budget or 0, clock),
            tuple(term.penalty for term in stand.terms),
        )
        for stand in twin.stands
    ]
    return General(
        sites=sites,
        oracle=Joint([site.geometry.oracle for site in sites], [site.sample.points.shape for site in sites]),
        solver=str(settings.solver),
        tol=settings.tol,
        clock=clock,
        twin=twin,
        unit=conic.unit_of(cp.Problem(cp.Minimize(twin.objective), twin.constraints)),
    )


def _check_norms(twin: Twin) -> None:
    """Refuse a network whose norm is there, but weighted by 0: making it huge then changes nothing."""
    rng = np.random.default_rng(0)
    for variable in (*twin.variables, *(stand.values for stand in twin.stands)):
        variable.save_value(rng.uniform(0.4, 0.6, variable.shape))

    def state(owner: object) -> list[Any]:
        for stand in twin.stands:
            for cost in stand.costs:
                cost.save_value(np.array(1e100 if stand.owner is owner else 0.5))
        sides = [
            side for constraint in twin.constraints for side in constraint.args if not side.is_constant()
        ]
        with np.errstate(all="ignore"):
            return [each.value for each in (twin.objective, *sides)]

    usual = state(None)
    for stand in twin.stands:
        if all(
            np.isfinite(a).all() and np.array_equal(a, b)
            for a, b in zip(usual, state(stand.owner), strict=True)
        ):
            raise unbounded_norm(stand.owner)
