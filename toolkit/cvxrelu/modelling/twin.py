"""A user's problem with ordinary variables in place of its networks' placeholders."""

from collections.abc import Sequence

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxrelu.arrays import Floats
from cvxrelu.data import Data
from cvxrelu.errors import InputError
from cvxrelu.modelling.variable import Cost, NetworkVariable, Placeholder, Values
from cvxrelu.network import Network
from cvxrelu.solvers.sample import Sample


class Stand:
    """The variables that stand for one network: its `values` at the points of `sample`, and its `costs`."""

    def __init__(self, owner: NetworkVariable, placeholders: Sequence[Placeholder]) -> None:
        uses = [each for each in placeholders if isinstance(each, Values)]
        self.owner, self.terms = owner, [each for each in placeholders if isinstance(each, Cost)]
        if not self.terms:
            raise unbounded_norm(owner)
        stacked = np.vstack([use.points for use in uses] or [np.zeros((1, owner.n_inputs))])
        points, which = np.unique(stacked + 0.0, axis=0, return_inverse=True)  # sorted as a `Sample` sorts
        free = {"skip": owner.skip, "intercept": owner.intercept, "penalize_bias": owner.penalize_bias}
        self.sample = Sample(Data.checked(points, np.zeros(len(points))), None, **free)
        self.values = cp.Variable(len(points), name=f"{owner.name} at its points")
        self.costs = [cp.Variable(name=term.name()) for term in self.terms]
        rows = np.split(which.ravel(), np.cumsum([len(use.points) for use in uses]))
        self.substitutes = {
            id(use): self.values[own if use.shape else int(own[0])]
            for use, own in zip(uses, rows, strict=False)
        } | {id(term): cost for term, cost in zip(self.terms, self.costs, strict=True)}

    def assign(self, network: Network) -> None:
        """Give the variables a network's values."""
        self.values.save_value(network(self.sample.points[:, :-1]))
        for term, cost in zip(self.terms, self.costs, strict=True):
            cost.save_value(term.of(network))


class Twin:
    """The same `objective`, to be minimised, and the same `constraints`, on `stands` and `variables`."""

    def __init__(self, problem: cp.Problem) -> None:
        placeholders = [each for each in problem.variables() if isinstance(each, Placeholder)]
        self.variables = [each for each in problem.variables() if not isinstance(each, Placeholder)]
        owners = sorted({each.owner for each in placeholders}, key=lambda owner: owner.serial)
        _check(problem, owners)
        self.stands = [
            Stand(owner, [each for each in placeholders if each.owner is owner]) for owner in owners
        ]
        substitutes = {key: value for stand in self.stands for key, value in stand.substitutes.items()}
        self.sign = -1 if isinstance(problem.objective, cp.Maximize) else 1
        self.objective = self.sign * problem.objective.expr.tree_copy(substitutes)
        self.constraints = [constraint.tree_copy(substitutes) for constraint in problem.constraints]
        for each in cp.Problem(cp.Minimize(self.objective), self.constraints).variables():
            if isinstance(each, Placeholder):
                raise InputError(
                    f"{each.name()} stands inside an atom that hides its arguments; write that out"
                )

    def assign(self, networks: Sequence[Network], values: Sequence[Floats]) -> None:
        """Give every variable a value."""
        for stand, network in zip(self.stands, networks, strict=True):
            stand.assign(network)
        for variable, value in zip(self.variables, values, strict=True):
            variable.save_value(value)

    def misses(self) -> Floats:
        """Return for each constraint how far the present values miss it, and the size of its sides."""
        rows = [
            (np.max(constraint.violation()), max(np.abs(side.value).max() for side in constraint.args))
            for constraint in self.constraints
            if constraint.size
        ]
        return np.reshape(rows, (-1, 2))


def unbounded_norm(owner: NetworkVariable) -> InputError:
    """Return the error for a network that costs nothing."""
    return InputError(
        f"nothing bounds the norm of {owner.name}, so it could take any values at all; add a positive multiple of "
        "its norm() to the objective, or a constraint such as norm() <= 10"
    )


def _check(problem: cp.Problem, owners: Sequence[NetworkVariable]) -> None:
    if not owners:
        raise InputError("the problem has no NetworkVariable; solve it as a plain cvxpy.Problem")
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
        values = constant.value.data if sparse.issparse(constant.value) else constant.value
        if np.isnan(values).any():
            raise InputError("the problem's data holds NaN; remove or fill those entries")
