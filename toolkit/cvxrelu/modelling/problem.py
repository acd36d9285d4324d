"""`Problem`: a CVXPY problem in which networks of any width are variables."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from cvxrelu.core import Data, Network, Round, Scaling, Status
from cvxrelu.core.notices import Advice
from cvxrelu.errors import InputError
from cvxrelu.modelling.least_squares import StartedFromFit, as_least_squares
from cvxrelu.modelling.plain_problem import PlainProblem, evaluated
from cvxrelu.modelling.proxy import unbounded_norm
from cvxrelu.modelling.relaxation import LinkDuals
from cvxrelu.modelling.result import ModelResult, ModelSettings
from cvxrelu.modelling.user_model import UserModel
from cvxrelu.modelling.variable import NetworkVariable
from cvxrelu.numerics import checks
from cvxrelu.numerics.process import one_blas_thread
from cvxrelu.penalties import L1, Curved
from cvxrelu.problem import Options
from cvxrelu.refinement.conic import ConicIterate
from cvxrelu.refinement.stages import Stages
from cvxrelu.solvers import gateway


class Problem(cp.Problem):  # type: ignore[misc]
    """A convex problem in the values and norms of `NetworkVariable`s, and in any other variables.

    Attributes
    ----------
    value : float
        The objective of the networks found. As in CVXPY, it is infinite if there are none.
    bound : float
        No networks of any width do better. It is as accurate as the conic solver, and no more.
    status : Status
    result : ModelResult
        With the gap and the history. For `Maximize` it describes minimising the negative.

    Examples
    --------
    >>> import cvxrelu as cr
    >>> f = cr.NetworkVariable(1, skip=True)
    >>> problem = cr.Problem(cp.Minimize(f.norm()), [f([-1, 0, 1]) == [1, 0, 1]])
    >>> print(round(problem.solve(), 6), problem.status, f.value.kinks.round(6) + 0)
    2.0 optimal [0.]
    """

    result: ModelResult | None = None
    _found: Sequence[Network] = ()
    _owners: Sequence[NetworkVariable] = ()
    _status: Status | None
    _value: float | None

    def __init__(
        self, objective: cp.Minimize | cp.Maximize, constraints: Sequence[Any] | None = None
    ) -> None:
        """Make the problem.

        A list among the constraints, such as the one that a shape gives, counts as its entries.
        """
        listed = [each if isinstance(each, list) else [each] for each in constraints or ()]
        super().__init__(objective, [constraint for each in listed for constraint in each])

    @property
    def bound(self) -> float | None:
        """The bound, in the sense of the objective: lower for `Minimize`, and upper for `Maximize`."""
        sign = -1 if isinstance(self.objective, cp.Maximize) else 1
        return None if self.result is None else sign * self.result.lower_bound

    @one_blas_thread()
    def solve(
        self,
        solver: str | None = None,
        *,
        tol: float = 1e-6,
        time_limit: float | None = None,
        max_rounds: int = 200,
        proof_budget: float = 1e9,
        seed: int = 0,
        callback: Callable[[Round], object] | None = None,
        warm_start: bool = True,
        verbose: bool = False,
        **others: Any,
    ) -> float:
        """Solve, fill in all values and duals, and return the objective.

        With `warm_start`, a second solve begins from the networks of the last. `verbose` prints a line for
        each round. The other options are those of `fit`.
        """
        if others:
            raise InputError(
                f"solve has no option {next(iter(others))}; it takes solver, tol, time_limit, max_rounds, "
                "proof_budget, seed, callback, warm_start and verbose"
            )
        solver = None if solver is None else gateway.installed(solver)
        options = Options.checked(
            tol, time_limit, max_rounds, proof_budget, seed, solver=solver, callback=callback
        )
        plain = PlainProblem(self)
        if checks.flag(verbose, "verbose"):
            options = replace(options, callback=partial(_show, plain.sign, callback))
        earlier = self._found if checks.flag(warm_start, "warm_start") else ()
        self._clear(plain)
        try:
            _check_norms(plain)
            fit = as_least_squares(plain) if solver is None else None
            model = (
                StartedFromFit.of(plain, options, earlier=earlier, fit=fit)
                if fit
                else UserModel.of(plain, options, earlier=earlier)
            )
            solution, step = Stages(model).solve()
        finally:
            self._clear(plain)

        networks, first = model.networks(step.point.measures), plain.proxies[0]
        epsilon = self._fill(plain, step, networks) if math.isfinite(step.objective) else None
        certificate, data = replace(solution.certificate, epsilon=epsilon), Data.empty(first.owner.n_inputs)
        penalty = next((term.penalty for term in first.terms if not term.penalty.linear), L1())
        gamma = float(penalty.gamma) if isinstance(penalty, Curved) else None
        solution = solution._replace(
            certificate=certificate, estimated_gap=None, route="start-from-fit" if fit else "conic"
        )
        self.result = ModelResult(
            settings=ModelSettings(
                penalty=penalty.name, gamma=gamma, **vars(first.owner.networks), **options.record()
            ),
            scaling=Scaling.of(data, standardize=False),
            others=tuple(networks[1:]),
            source=self,
            probes=tuple(
                each.masses(q)
                for each, q in zip(step.duals.sampled.observations, step.duals.multipliers, strict=True)
            ),
            **solution.result_fields(data, np.arange(0)),
        ).checked()
        self._found, self._owners = networks, [proxy.owner for proxy in plain.proxies]
        self._status, self._value = self.result.status, plain.sign * step.objective
        self.result.warn(_advice(plain, math.isfinite(step.objective)))
        return float(self._value)

    def result_for(self, variable: NetworkVariable) -> ModelResult:
        """Return the result with one of several networks as its only `network`, for the plots."""
        if self.result is None or variable not in self._owners:
            raise InputError(f"{variable!r} is no network of a solved problem")
        index = self._owners.index(variable)
        data = Data.empty(variable.n_inputs)
        return replace(
            self.result,
            solution=self._found[index],
            settings=replace(self.result.settings, **vars(variable.networks)),
            data=data,
            scaling=Scaling.of(data, standardize=False),
            others=(),
            source=None,
            probes=self.result.probes[index : index + 1],
        )

    def _clear(self, plain: PlainProblem) -> None:
        """Forget the last result, and the values and duals that a solve leaves in the user's objects."""
        self._status = self._value = self.result = None
        for proxy in plain.proxies:
            proxy.owner.value = None
        for variable in (
            *plain.variables,
            *(dual for each in self.constraints for dual in each.dual_variables),
        ):
            variable.save_value(None)

    def _fill(self, plain: PlainProblem, step: ConicIterate[LinkDuals], networks: list[Network]) -> float:
        """Hand the values and the duals to the user's objects, and return the largest violation."""
        plain.assign(networks, step.point.variables)
        for proxy, network in zip(plain.proxies, networks, strict=True):
            proxy.owner.value = network
        for constraint, values in zip(self.constraints, step.duals.user_duals, strict=False):
            for variable, value in zip(constraint.dual_variables, values, strict=True):
                variable.save_value(value)
        return plain.largest_violation()


def _advice(plain: PlainProblem, feasible: bool) -> Advice:
    """Return advice for each status of an unfinished solve.

    The data's scale is blamed only if it is far from 1.
    """
    sizes = [plain.unit, *plain.sizes]
    cause = "the constraints may contradict one another, or leave no room; loosen them"
    if max(sizes) > 1e3 or min(sizes) < 1e-3:
        cause = f"the points and constants range from {min(sizes):.1g} to {max(sizes):.1g} in size; bring them near 1"
    elif feasible:
        cause = "the problem is too degenerate for the solver; drop constraints that others imply, or loosen tight ones"
    if feasible:
        return {Status.STALLED: (f"{cause}, or raise tol",)}
    none = "no feasible network was found, and none was ruled out; "
    causes = {Status.TIME_LIMIT: "raise time_limit", Status.ITERATION_LIMIT: "raise max_rounds"}
    return {
        status: (none + causes.get(status, cause),)
        for status in (*causes, Status.PROOF_LIMIT, Status.STALLED)
    }


def _show(sign: int, callback: Callable[[Round], object] | None, step: Round) -> None:
    """Print one round in the sense of the user's objective, and then call the user's callback."""
    print(  # noqa: T201
        f"{step.time:7.2f} s  {step.stage:<8}  objective {sign * step.objective:<15.9g}  "
        f"bound {sign * step.lower_bound:<15.9g}  gap {step.gap:<8.2g}  width {step.width}"
    )
    if callback is not None:
        callback(step)


def _check_norms(plain: PlainProblem) -> None:
    """Refuse a network whose norm appears in the problem, but only with the weight 0.

    The test is that a huge norm changes neither the objective nor any constraint at a random point.
    """
    rng = np.random.default_rng(0)
    for variable in (*plain.variables, *(proxy.values for proxy in plain.proxies)):
        variable.save_value(rng.uniform(0.4, 0.6, variable.shape))

    def state(owner: object) -> list[Any]:
        for proxy in plain.proxies:
            for cost in proxy.costs:
                cost.save_value(np.array(1e100 if proxy.owner is owner else 0.5))
        sides = [
            side
            for constraint in plain.finite_constraints
            for side in constraint.args
            if not side.is_constant()
        ]
        return [evaluated(each) for each in (plain.objective, *sides)]

    usual = state(None)
    for proxy in plain.proxies:
        if all(
            np.isfinite(a).all() and np.array_equal(a, b)
            for a, b in zip(usual, state(proxy.owner), strict=True)
        ):
            raise unbounded_norm(proxy.owner)
