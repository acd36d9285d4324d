"""A user's problem with ordinary variables in place of its networks' placeholders."""

from collections.abc import Iterator, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxrelu.core import Network
from cvxrelu.errors import InputError
from cvxrelu.modelling.variable import Cost, NetworkVariable, Placeholder, Values
from cvxrelu.numerics import Floats, with_ones
from cvxrelu.problem import Measure, NetworkClass, atoms_for
from cvxrelu.solvers.conic.block import Block

_LEAST_SCALE = (
    1.1e-8  # of a perspective. Below it CVXPY demands a recession function, which so is never relied on
)


class Proxy:
    """The variables that replace one network: its `values` at its distinct `points`, and its `costs`."""

    limited = False
    """Whether a constraint holds its norm."""

    def __init__(self, owner: NetworkVariable, placeholders: Sequence[Placeholder]) -> None:
        uses = [each for each in placeholders if isinstance(each, Values)]
        self.owner, self.terms = owner, [each for each in placeholders if isinstance(each, Cost)]
        if not self.terms:
            raise unbounded_norm(owner)
        stacked = np.vstack([use.points for use in uses] or [np.zeros((1, owner.n_inputs))])
        points, which = np.unique(stacked + 0.0, axis=0, return_inverse=True)  # sorted, as atoms need
        self.inputs, self.networks = points, NetworkClass(owner.skip, owner.intercept, owner.penalize_bias)
        self.points, weights = with_ones(points), np.full(len(points), 1 / len(points))
        self.block = Block(
            atoms_for(self.points, weights, 1, self.networks),
            self.networks.free_terms(self.points, weights),
            Measure.empty(np.zeros(owner.n_inputs + 1)),
            tuple(term.penalty for term in self.terms),
        )
        self.values = cp.Variable(len(points), name=f"{owner.name} at its points")
        self.costs = [cp.Variable(name=term.name()) for term in self.terms]
        rows = np.split(which.ravel(), np.cumsum([len(use.points) for use in uses]))
        self.substitutes = {
            id(use): self.values[own if use.shape else int(own[0])]
            for use, own in zip(uses, rows, strict=False)
        } | {id(term): cost for term, cost in zip(self.terms, self.costs, strict=True)}

    def assign(self, network: Network) -> None:
        """Give the variables a network's values."""
        self.values.save_value(network(self.inputs))
        for term, cost in zip(self.terms, self.costs, strict=True):
            cost.save_value(term.of(network))


class PlainProblem:
    """The same `objective`, to be minimised, and the same `constraints`, on `proxies` and `variables`."""

    def __init__(self, problem: cp.Problem) -> None:
        placeholders = [each for each in problem.variables() if isinstance(each, Placeholder)]
        self.variables = [each for each in problem.variables() if not isinstance(each, Placeholder)]
        owners = sorted({each.owner for each in placeholders}, key=lambda owner: owner.serial)
        _check(problem, owners)
        self.proxies = [
            Proxy(owner, [each for each in placeholders if each.owner is owner]) for owner in owners
        ]
        substitutes = {key: value for proxy in self.proxies for key, value in proxy.substitutes.items()}
        self.sign = -1 if isinstance(problem.objective, cp.Maximize) else 1
        hidden = InputError(
            "a network stands inside a transform that hides it, such as indicator; write that out"
        )
        try:
            self.objective = self.sign * _substituted(problem.objective.expr, substitutes)
            self.constraints = [_substituted(constraint, substitutes) for constraint in problem.constraints]
        except (TypeError, AttributeError) as error:
            raise hidden from error
        everything = cp.Problem(cp.Minimize(self.objective), self.constraints).variables()
        if any(isinstance(each, Placeholder) for each in everything):
            raise hidden
        parts = (self.objective, *self.constraints)
        self._scales = {atom.args[0].id for part in parts for atom in _perspectives(part)}
        self.domain = [each for each in self.objective.domain if each.is_dcp()]
        constrained = {
            each.id for constraint in self.constraints + self.domain for each in constraint.variables()
        }
        for proxy in self.proxies:
            proxy.limited = any(cost.id in constrained for cost in proxy.costs)
        zeros = {id(each): cp.Constant(np.zeros(each.shape)) for each in everything}
        zeros |= {id(atom): cp.Constant(0) for each in self.constraints for atom in _perspectives(each)}
        with np.errstate(all="ignore"):
            at_zero = ([side.tree_copy(zeros).value for side in each.args] for each in self.constraints)
            self._constants = [_size_and_spread(sides) for sides in at_zero]

    def assign(self, networks: Sequence[Network], values: Sequence[Floats]) -> None:
        """Give every variable a value."""
        for proxy, network in zip(self.proxies, networks, strict=True):
            proxy.assign(network)
        for variable, value in zip(self.variables, values, strict=True):
            variable.save_value(np.maximum(value, _LEAST_SCALE) if variable.id in self._scales else value)

    def misses(self) -> list[Floats]:
        """Return how far the present values miss each constraint."""
        return [np.asarray(constraint.violation()) for constraint in self.constraints]

    def violation(self, unit: float) -> float:
        """Return the largest miss, each relative to the size of its own sides and variables.

        A constraint without constants can be met by values that are all rounding. For those the problem's
        `unit` sets a least size.
        """
        worst, networks = 0.0, {proxy.values.id for proxy in self.proxies}
        for constraint, miss, (constant, spread) in zip(
            self.constraints, self.misses(), self._constants, strict=True
        ):
            held = [
                (each.id in networks, np.abs(_dense(each.value)).max(initial=0))
                for each in constraint.variables()
            ]
            size = max((top * (1 if own else 1e-6) for own, top in held), default=0.0)
            size = np.clip(spread or constant, 1e-6 * size, size) if constant > 0 else max(size, 1e-6 * unit)
            for side in (np.abs(_dense(each.value)) for each in constraint.args):
                side = side if side.shape == miss.shape else side.max(initial=0)
                # Constants that share a large offset are judged by their spread, or the offset would excuse any miss.
                size = np.maximum(size, np.clip(spread or side, 1e-6 * side, side))
            worst = np.max([worst, (miss / np.maximum(size, 1e-300)).max(initial=0)])
        return float(worst)


def _perspectives(part: Any) -> Iterator[Any]:
    if hasattr(part, "f_recession"):
        yield part
    else:
        for each in part.args:
            yield from _perspectives(each)


def _substituted(part: Any, substitutes: dict[int, Any]) -> Any:
    """Copy an expression or a constraint. A perspective's function is no argument of it, so that is built anew."""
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
    filled = [side for side in map(_dense, sides) if side.size] or [np.zeros(1)]
    return max(np.abs(side).max() for side in filled), max(
        np.ptp(np.nan_to_num(side.real)) for side in filled
    )


def _dense(value: Any) -> Floats:
    return np.asarray(value.toarray() if sparse.issparse(value) else value)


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
        if np.isnan(constant.value.data if sparse.issparse(constant.value) else constant.value).any():
            raise InputError("the problem's data holds NaN; remove or fill those entries")
