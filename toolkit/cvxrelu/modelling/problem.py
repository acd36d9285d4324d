"""`Problem`: a CVXPY problem in which networks of any width are variables."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import cvxpy as cp
import numpy as np
from cvxpy.problems.problem import SolverStats

from cvxrelu.core import Data, Network, Round, Scaling, Status
from cvxrelu.errors import InputError
from cvxrelu.modelling import solving
from cvxrelu.modelling.advice import advice
from cvxrelu.modelling.intervals import Binding, IntervalConstraint
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.result import ModelResult, ModelSettings
from cvxrelu.modelling.user_model import UserModel
from cvxrelu.modelling.variable import NetworkVariable
from cvxrelu.numerics import checks
from cvxrelu.numerics.process import one_blas_thread
from cvxrelu.penalties import L1, Curved
from cvxrelu.problem import Options
from cvxrelu.refinement.conic import PrimalPoint
from cvxrelu.solvers import gateway

# These options of CVXPY's `solve` ask for another kind of problem, or for another way to solve it.
_REFUSED_OPTIONS = ("gp", "qcp", "nlp", "requires_grad", "enforce_dpp", "method", "solver_path", "bibtex")
# These say only how CVXPY compiles a problem, and each round decides that for itself.
_COMPILER_OPTIONS = ("ignore_dpp", "canon_backend")
# A multiplier that is worth less than this share of the objective is the solver's rounding of 0.
_NEGLIGIBLE_MULTIPLIER = 1e-7


def _refusal(name: str) -> Callable[..., NoReturn]:
    """Return a method that refuses what only a problem with finitely many variables can do."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise InputError(
            f"{name} needs a finite problem, and a network has infinitely many possible neurons; solve this one, and "
            "use cvxrelu.grid_problem(problem.result), which is an ordinary CVXPY problem on the neurons found"
        )

    refuse.__doc__ = f"Refuse, since `{name}` needs a finite problem such as `grid_problem` gives."
    return refuse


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
    _bindings: Sequence[tuple[cp.Constraint, Binding]] = ()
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

        With `warm_start`, a second solve begins from the networks of the last. `verbose` prints a line for each
        round. While `callback` runs, every variable holds its value in that round. The other named options are
        those of `fit`, and any further ones go to the solver of each round.
        """
        for name in _REFUSED_OPTIONS:
            if others.pop(name, None):
                _refusal(f"the option {name}")()
        settings = {name: each for name, each in others.items() if name not in _COMPILER_OPTIONS}
        solver = None if solver is None else gateway.installed(solver)
        options = Options.checked(
            tol, time_limit, max_rounds, proof_budget, seed, solver=solver, callback=callback
        )
        verbose, warm_start = checks.flag(verbose, "verbose"), checks.flag(warm_start, "warm_start")
        plain = PlainProblem(self, rescaled=True)
        plain.check_norms()
        earlier = [
            proxy.moved(each, -1)
            for proxy, each in zip(plain.proxies, self._found, strict=False)
            if warm_start
        ]
        model = solving.model_of(plain, replace(options, callback=None), earlier, settings)
        setup_time = options.clock.elapsed

        def watch(step: Round, point: PrimalPoint) -> None:
            if verbose:
                _show(plain.sign, step)
            if callback is not None:
                _set_values(model, point, solving.networks_of(model, point))
                callback(step)

        self._clear(plain)
        try:
            outcome = solving.solve(model, watch)
        finally:
            self._clear(plain)
        self._found = solving.networks_of(model, outcome.iterate.point)
        self._owners = [each.owner for each in plain.proxies]
        epsilon = self._fill(model, outcome) if math.isfinite(outcome.solution.objective) else None
        self.result = self._result(model, outcome, epsilon)
        self._status, self._value = self.result.status, plain.sign * self.result.objective
        self._compilation_time = setup_time
        name = "cvxrelu" if self.result.route == "start-from-fit" else options.cvxpy_solver
        self._solver_stats = SolverStats(
            name, options.clock.elapsed - setup_time, setup_time, len(self.result.history)
        )
        self.result.warn(advice(model, outcome))
        return float(self._value)

    def _result(self, model: UserModel, outcome: solving.Outcome, epsilon: float | None) -> ModelResult:
        first, duals = model.plain.proxies[0], outcome.iterate.duals
        certificate = replace(outcome.solution.certificate, epsilon=epsilon)
        data = Data.empty(first.owner.n_inputs)
        penalty = next((term.penalty for term in first.terms if not term.penalty.linear), L1())
        gamma = float(penalty.gamma) if isinstance(penalty, Curved) else None
        solution = outcome.solution._replace(network=self._found[0], certificate=certificate)
        return ModelResult(
            settings=ModelSettings(
                penalty=penalty.name,
                gamma=gamma,
                nonneg=first.owner.nonneg,
                **vars(first.owner.networks),
                **model.options.record(),
            ),
            scaling=Scaling.of(data, standardize=False),
            others=tuple(self._found[1:]),
            source=self,
            probes=tuple(
                each.masses(q) for each, q in zip(duals.sampled.observations, duals.multipliers, strict=True)
            ),
            **solution.result_fields(data, np.arange(0)),
        ).checked()

    def result_for(self, variable: NetworkVariable) -> ModelResult:
        """Return the result with one of several networks as its only `network`, for the plots."""
        if self.result is None or variable not in self._owners:
            raise InputError(f"{variable!r} is no network of a solved problem")
        index = self._owners.index(variable)
        data = Data.empty(variable.n_inputs)
        return replace(
            self.result,
            solution=self._found[index],
            settings=replace(self.result.settings, nonneg=variable.nonneg, **vars(variable.networks)),
            data=data,
            scaling=Scaling.of(data, standardize=False),
            others=(),
            source=None,
            probes=self.result.probes[index : index + 1],
        )

    def binding(self, constraint: cp.Constraint) -> Binding:
        """Return the `points` at which a constraint on an interval binds, and its `dual_values` there."""
        for each, binding in self._bindings:
            if each is constraint:
                return binding
        raise InputError(
            f"{str(constraint)[:200]} is no constraint on an interval of a problem that has a solution"
        )

    def _clear(self, plain: PlainProblem) -> None:
        """Forget the last result, and the values and duals that a solve leaves in the user's objects."""
        self._status = self._value = self.result = self._solver_stats = None
        self._bindings = ()
        for proxy in plain.proxies:
            proxy.owner.value = None
        duals = (dual for each in self.constraints for dual in each.dual_variables)
        for variable in (*(each.given for each in plain.others), *duals):
            variable.save_value(None)

    def _fill(self, model: UserModel, outcome: solving.Outcome) -> float:
        """Hand the values and the duals to the user's objects, and return the largest violation."""
        step, bindings = outcome.iterate, []
        model.evaluate(step.point.measures, step.point.variables)
        epsilon = max((float(each.max(initial=0)) for each in model.plain.absolute_violations()), default=0.0)
        _set_values(model, step.point, self._found)
        for constraint, part, values in zip(
            self.constraints, model.plain.parts, step.duals.user_duals, strict=False
        ):
            if isinstance(part, IntervalConstraint):
                ((points, multipliers),) = values
                worth = (
                    np.abs(multipliers * part.divisor).reshape(len(points), part.template.size).max(axis=1)
                )
                binds = worth > _NEGLIGIBLE_MULTIPLIER * model.size(step) + model.plain.floor
                bindings.append((constraint, Binding(points[binds], multipliers[binds])))
                values = [multipliers.sum(axis=0)]
            for variable, value in zip(constraint.dual_variables, values, strict=True):
                variable.save_value(value)
        self._bindings = bindings
        return epsilon

    # CVXPY's own versions of the members below would take a network's values and norm for free variables.

    get_problem_data, unpack, unpack_results = map(_refusal, ("get_problem_data", "unpack", "unpack_results"))
    backward, derivative = _refusal("backward"), _refusal("derivative")
    solution, size_metrics = property(_refusal("solution")), property(_refusal("size_metrics"))

    def is_lp(self) -> bool:
        """Return False, since no finite linear program holds every network."""
        return False

    def is_qp(self) -> bool:
        """Return False, since no finite quadratic program holds every network."""
        return False

    # CVXPY's arithmetic on problems would return plain ones.

    def __neg__(self) -> "Problem":
        return _with_networks(super().__neg__())

    def __add__(self, other: cp.Problem | int) -> "Problem":
        return _with_networks(super().__add__(other))

    def __radd__(self, other: cp.Problem | int) -> "Problem":
        return _with_networks(cp.Problem.__add__(other, self)) if other else self

    def __sub__(self, other: cp.Problem) -> "Problem":
        return _with_networks(super().__sub__(other))

    def __rsub__(self, other: cp.Problem | int) -> "Problem":
        return _with_networks(cp.Problem.__sub__(other, self)) if other else -self

    def __mul__(self, factor: float) -> "Problem":
        return _with_networks(super().__mul__(factor))

    def __truediv__(self, divisor: float) -> "Problem":
        return _with_networks(super().__truediv__(divisor))

    __rmul__ = __mul__


def _with_networks(problem: cp.Problem) -> Problem:
    return Problem(problem.objective, problem.constraints)


def _set_values(model: UserModel, point: PrimalPoint, networks: Sequence[Network]) -> None:
    """Give the user's networks and variables their values at a point, or None if it is not feasible."""
    plain, known = model.plain, math.isfinite(point.objective)
    for proxy, network in zip(plain.proxies, networks, strict=True):
        proxy.owner.value = network if known else None
    if known:
        model.evaluate(point.measures, point.variables)
    for each in plain.others:
        each.given.save_value(each.in_callers_units(each.variable.value) if known else None)


def _show(sign: int, step: Round) -> None:
    """Print one round in the sense of the user's objective."""
    print(  # noqa: T201
        f"{step.time:7.2f} s  {step.stage:<8}  objective {sign * step.objective:<15.9g}  "
        f"bound {sign * step.lower_bound:<15.9g}  gap {step.gap:<8.2g}  width {step.width}"
    )
