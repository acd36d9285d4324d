"""Check a user's problem, and restate what CVXPY would solve in one way but evaluate in another."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxrelu.errors import InputError
from cvxrelu.modelling.expressions import is_perspective, nodes_of, replaced
from cvxrelu.modelling.variable import Cost, OnInterval, Placeholder


class Statement(NamedTuple):
    """A problem as the minimisation of `objective`, which is the user's objective times `sign`.

    The `constraints` begin with the user's, in order. Those of any indicator functions follow.
    """

    sign: int
    objective: cp.Expression
    constraints: Sequence[cp.Constraint]

    @classmethod
    def of(cls, problem: cp.Problem) -> "Statement":
        """Return the statement of a problem, or refuse one that is no convex problem in networks."""
        _check_data(problem)
        indicated: list[cp.Constraint] = []
        objective = _restated(problem.objective, indicated)
        constraints = [_restated(each, indicated) for each in problem.constraints]
        _check_convex(objective, [*constraints, *indicated])
        sign = -1 if isinstance(objective, cp.Maximize) else 1
        return cls(sign, objective.expr if sign > 0 else -objective.expr, [*constraints, *indicated])

    @property
    def has_perspective(self) -> bool:
        """Whether the problem holds a perspective, which would scale a shift of the variables too."""
        return any(
            is_perspective(node) for part in (self.objective, *self.constraints) for node in nodes_of(part)
        )


def intervals_in(part: Any) -> list[OnInterval]:
    """Return the placeholders for whole intervals in an expression or a constraint."""
    return [each for each in part.variables() if isinstance(each, OnInterval)]


def _restated(part: Any, indicated: list[cp.Constraint]) -> Any:
    """Return a copy with exact powers, and with 0 for each indicator, whose constraints join `indicated`."""
    if isinstance(part, cp.transforms.indicator):
        indicated.extend([_restated(each, indicated) for each in part.args])
        return cp.Constant(0.0)
    if is_perspective(part):
        return replaced(part, {id(part.f): _restated(part.f, indicated)}) if _rounds(part) else part
    if not any(isinstance(node, cp.transforms.indicator) or _rounds(node) for node in nodes_of(part)):
        return part
    arguments = [_restated(each, indicated) for each in part.args]
    # By default CVXPY solves with the nearest simple fraction in place of an exponent.
    return cp.power(arguments[0], part.p, approx=False) if _is_rounded_power(part) else part.copy(arguments)


def _is_rounded_power(node: Any) -> bool:
    return type(node).__name__ == "PowerApprox" and bool(node.approx_error > 1e-15)


def _rounds(node: Any) -> bool:
    """Return whether a node is a power with a rounded exponent, or a perspective that holds one."""
    inside = nodes_of(node.f) if is_perspective(node) else [node]
    return any(map(_is_rounded_power, inside))


def _check_data(problem: cp.Problem) -> None:
    if not any(isinstance(each, Placeholder) for each in problem.variables()):
        raise InputError("the problem has no NetworkVariable; solve it as a plain cvxpy.Problem")
    for parameter in problem.parameters():
        if parameter.value is None:
            raise InputError(f"the parameter {parameter.name()} has no value")
    for constant in (*problem.constants(), *problem.parameters()):
        if np.isnan(constant.value.data if sparse.issparse(constant.value) else constant.value).any():
            raise InputError("the problem's data holds NaN; remove or fill those entries")
    if problem.is_mixed_integer():
        raise InputError("the problem has integer or boolean variables, so it is not convex")


def _check_convex(objective: cp.Minimize | cp.Maximize, constraints: Sequence[cp.Constraint]) -> None:
    if whole := intervals_in(objective):
        raise InputError(
            f"{whole[0].name()} belongs in a constraint; bound it by a variable, and use that in the objective"
        )
    parts = {f"constraint {index}": constraint for index, constraint in enumerate(constraints)}
    for name, part in {"the objective": objective, **parts}.items():
        if isinstance(part, cp.FiniteSet):
            raise InputError(
                f"{name} is a FiniteSet, which makes an integer model, so the problem is not convex"
            )
        if not part.is_dcp():
            raise InputError(
                f"{name} is not convex by CVXPY's rules (DCP): {str(part)[:200]}. A network's values are affine; "
                "its norm and penalties count as convex, so they can be minimised or bounded above only"
            )
        concave = [each for each in part.variables() if isinstance(each, Cost) and not each.penalty.linear]
        if concave and part is not objective:
            raise InputError(
                f"{name} holds {concave[0].name()}, which belongs in the objective; constrain the norm"
            )
