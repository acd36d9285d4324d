"""Rewrite a user's problem with ordinary CVXPY variables in place of its networks' placeholders."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxrelu.core import Network
from cvxrelu.errors import InputError
from cvxrelu.modelling.intervals import IntervalConstraint, dense, intervals_in
from cvxrelu.modelling.proxy import Proxy
from cvxrelu.modelling.variable import Cost, NetworkVariable, OnInterval, Placeholder
from cvxrelu.numerics import Floats
from cvxrelu.solvers import gateway

# The scale variable of a perspective is kept above this. Below it, CVXPY would evaluate the recession
# function, on which no claim may rely.
_MIN_PERSPECTIVE_SCALE = 1.1e-8


class PlainProblem:
    """A user's problem in ordinary variables, which can score any networks against it.

    Attributes
    ----------
    proxies : list of Proxy
        The variables that replace each network.
    variables : list
        The user's other variables.
    objective : expression
        The user's objective times `sign`, so that it is to be minimised.
    parts : list
        One entry for each of the user's constraints, in order. Each is also in `intervals` if it holds on an
        interval, and otherwise in `constraints`.
    finite_constraints : list
        The `constraints`, and the inequality that each of the `intervals` leaves if its networks are 0. They
        serve to inspect the problem's variables and constants, and are never imposed.
    domain : list
        The convex constraints under which the objective is defined.
    """

    def __init__(self, problem: cp.Problem) -> None:
        placeholders = [each for each in problem.variables() if isinstance(each, Placeholder)]
        self.variables = [each for each in problem.variables() if not isinstance(each, Placeholder)]
        owners = sorted({each.owner for each in placeholders}, key=lambda owner: owner.serial)
        _check(problem, owners)
        self.proxies = [
            Proxy(owner, [each for each in placeholders if each.owner is owner]) for owner in owners
        ]
        substitutes = {key: value for proxy in self.proxies for key, value in proxy.substitutes.items()}
        substitutes |= {
            id(each): cp.Constant(np.zeros(each.shape))
            for each in placeholders
            if isinstance(each, OnInterval)
        }
        substituted = partial(_substituted, substitutes=substitutes)
        self.sign = -1 if isinstance(problem.objective, cp.Maximize) else 1
        hidden = InputError(
            "a network stands inside a transform that hides it, such as indicator; write that out"
        )
        try:
            self.objective = self.sign * substituted(problem.objective.expr)
            self.parts = [
                IntervalConstraint(each, self.proxies, substituted)
                if intervals_in(each)
                else substituted(each)
                for each in problem.constraints
            ]
        except (TypeError, AttributeError) as error:
            raise hidden from error
        self.intervals = [each for each in self.parts if isinstance(each, IntervalConstraint)]
        self.constraints = [each for each in self.parts if not isinstance(each, IntervalConstraint)]
        self.finite_constraints = [*self.constraints, *(each.rest <= 0 for each in self.intervals)]
        everything = cp.Problem(cp.Minimize(self.objective), self.finite_constraints).variables()
        if any(isinstance(each, Placeholder) for each in everything):
            raise hidden
        parts = (self.objective, *self.finite_constraints)
        self._scales = {atom.args[0].id for part in parts for atom in _perspectives(part)}
        self.domain = [each for each in self.objective.domain if each.is_dcp()]
        given = (each for each in problem.constraints if not intervals_in(each))
        self._units = [{proxy: proxy.units(each) for proxy in self.proxies} for each in given]
        zeros = {id(each): cp.Constant(np.zeros(each.shape)) for each in everything}
        zeros |= {id(atom): cp.Constant(0) for each in self.constraints for atom in _perspectives(each)}
        self._constants = [
            _size_and_spread([evaluated(side.tree_copy(zeros)) for side in each.args])
            for each in self.constraints
        ]

    @cached_property
    def unit(self) -> float:
        """The typical size of the problem's constants."""
        return gateway.unit_of(cp.Problem(cp.Minimize(self.objective), self.finite_constraints))

    @property
    def sizes(self) -> list[float]:
        """The sizes of each network's points and each constraint's constants, without 0 and infinity."""
        points = [np.abs(proxy.observations.inputs).max() for proxy in self.proxies]
        return [size for size in (*points, *(size for size, _ in self._constants)) if 0 < size < np.inf]

    def assign(self, networks: Sequence[Network], values: Sequence[Floats]) -> None:
        """Give the proxies the values of these networks, and the other variables these `values`."""
        self._networks = networks
        for proxy, network in zip(self.proxies, networks, strict=True):
            proxy.assign(network)
        for variable, value in zip(self.variables, values, strict=True):
            variable.save_value(
                np.maximum(value, _MIN_PERSPECTIVE_SCALE) if variable.id in self._scales else value
            )

    def largest_violation(self) -> float:
        """Return the largest absolute violation of any constraint by the present values."""
        violations = [violation.max(initial=0) for violation in self._violations()]
        on_intervals = (each.violation(self._networks) for each in self.intervals)
        return float(
            max(violations + [violation.excess + violation.rounding for violation in on_intervals], default=0)
        )

    def _violations(self) -> list[Floats]:
        return [np.asarray(constraint.violation()) for constraint in self.constraints]

    def violation(self) -> float:
        """Return the largest violation of a constraint, relative to the size of its sides and variables.

        A constraint without constants can be met by values that are only rounding errors. For such a
        constraint, the problem's `unit` sets a lower limit on the size.
        """
        worst, heights = 0.0, {proxy: proxy.height for proxy in self.proxies}
        networks = {proxy.values.id for proxy in self.proxies}
        for constraint, violation, (constant, spread), units in zip(
            self.constraints, self._violations(), self._constants, self._units, strict=True
        ):
            others = (each for each in constraint.variables() if each.id not in networks)
            size = max(
                [heights[proxy] * units[proxy] for proxy in units]
                + [1e-6 * np.abs(dense(each.value)).max(initial=0) for each in others]
            )
            floor = 1e-6 * self.unit * min(max(units.values()) or 1, 1)
            # No solver resolves constants that are tiny beside the variables, so the size has a lower limit.
            least = size * (1e-4 if constant < 1e-4 * size else 1e-6)
            size = np.clip(spread or constant, least, size) if constant > 0 else max(size, floor)
            for side in (np.abs(dense(each.value)) for each in constraint.args):
                side = side if side.shape == violation.shape else side.max(initial=0)
                # Constants that share a large offset are judged by their spread. Otherwise the offset would
                # excuse any violation.
                size = np.maximum(size, np.clip(spread or side, 1e-6 * side, side))
            worst = np.max([worst, (violation / np.maximum(size, 1e-300)).max(initial=0)])
        for interval in self.intervals:
            excess, _, size = interval.violation(self._networks)
            spread = max(
                self.proxies[j].spread * np.abs(each).max() for j, each in interval.coefficients.items()
            )
            worst = np.max([worst, excess / max(size, spread, 1e-4 * self.unit)])
        return float(worst)


def evaluated(expression: cp.Expression) -> Any:
    """Return an expression's value at a trial point, or NaN outside the domain of some CVXPY atom."""
    try:
        with np.errstate(all="ignore"):
            return expression.value
    except ValueError:
        # CVXPY's atoms of matrices raise this error, or NumPy's LinAlgError, which is a subclass of it.
        return np.array(np.nan)


def _perspectives(part: Any) -> Iterator[Any]:
    """Yield the outermost perspective atoms in an expression or a constraint."""
    if hasattr(part, "f_recession"):
        yield part
    else:
        for each in part.args:
            yield from _perspectives(each)


def _substituted(part: Any, substitutes: dict[int, Any]) -> Any:
    """Copy an expression or a constraint, replacing each node whose `id` is in `substitutes`.

    CVXPY does not count a perspective's function among its arguments, so each perspective is built anew.
    """
    rebuilt = {}
    for atom in _perspectives(part):
        f, recession = (
            None if each is None else _substituted(each, substitutes) for each in (atom.f, atom.f_recession)
        )
        rebuilt[id(atom)] = cp.reshape(
            cp.perspective(f, atom.args[0], f if recession is None else recession), atom.shape, order="F"
        )
    return part.tree_copy(substitutes | rebuilt)


def _size_and_spread(sides: Sequence[Any]) -> tuple[float, float]:
    """Return the largest size of an entry of the sides, and the largest range within one side."""
    filled = [side for side in map(dense, sides) if side.size] or [np.zeros(1)]
    return max(np.abs(side).max() for side in filled), max(
        np.ptp(np.nan_to_num(side.real)) for side in filled
    )


def _check(problem: cp.Problem, owners: Sequence[NetworkVariable]) -> None:
    """Refuse a problem that cannot be solved as a convex problem in networks, and say why."""
    if not owners:
        raise InputError("the problem has no NetworkVariable; solve it as a plain cvxpy.Problem")
    if whole := intervals_in(problem.objective):
        raise InputError(
            f"{whole[0].name()} belongs in a constraint; bound it by a variable, and use that in the objective"
        )
    if problem.is_mixed_integer():
        raise InputError("the problem has integer or boolean variables, so it is not convex")
    for parameter in problem.parameters():
        if parameter.value is None:
            raise InputError(f"the parameter {parameter.name()} has no value")
    parts = {f"constraint {index}": constraint for index, constraint in enumerate(problem.constraints)}
    for name, part in {"the objective": problem.objective, **parts}.items():
        if not part.is_dcp():
            raise InputError(
                f"{name} is not convex by CVXPY's rules (DCP): {str(part)[:200]}. A network's values are affine; "
                "its norm and penalties count as convex, so they can be minimised or bounded above only"
            )
        concave = [each for each in part.variables() if isinstance(each, Cost) and not each.penalty.linear]
        if concave and part is not problem.objective:
            raise InputError(
                f"{name} holds {concave[0].name()}, which belongs in the objective; constrain the norm"
            )
    for constant in (*problem.constants(), *problem.parameters()):
        if np.isnan(constant.value.data if sparse.issparse(constant.value) else constant.value).any():
            raise InputError("the problem's data holds NaN; remove or fill those entries")
