"""A user's problem with ordinary CVXPY variables in place of its networks' placeholders."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxrelu.bounds.cone_program import ConeProgram
from cvxrelu.core import Network
from cvxrelu.errors import InputError
from cvxrelu.modelling import expressions, units
from cvxrelu.modelling.expressions import constant_term, dense, nodes_of, value_at
from cvxrelu.modelling.implications import Implications
from cvxrelu.modelling.intervals import IntervalConstraint
from cvxrelu.modelling.proxy import Proxy, unbounded_norm
from cvxrelu.modelling.rewriting import Rescaler, Rewriter
from cvxrelu.modelling.squares import Squares, squares_in
from cvxrelu.modelling.statement import Statement, intervals_in
from cvxrelu.modelling.unknowns import Ordinary
from cvxrelu.modelling.variable import Placeholder
from cvxrelu.numerics import Floats
from cvxrelu.problem.observations import INTEGRAL
from cvxrelu.solvers import gateway

# The scale variable of a perspective is kept above this. Below it, CVXPY would evaluate the recession
# function, on which no claim may rely.
_MIN_PERSPECTIVE_SCALE = 1.1e-8


class PlainProblem:
    """A user's problem in ordinary variables, which can score any networks against it.

    If it is `rescaled`, every unknown is centred and scaled. Otherwise all is in the user's units.

    Attributes
    ----------
    proxies : list of Proxy
        The variables that replace each network.
    others : list of Ordinary
        The user's other variables. `variables` holds what the solver sees of them.
    objective : expression
        The user's objective times `sign`, so that it is to be minimised, less the `constant`.
    parts : list
        One entry for each of the user's constraints, in order. Each is also in `intervals` if it holds on an
        interval, and otherwise in `constraints`. `intervals` also has the equations that those imply.
    divisors : list
        The number by which each of the `parts`, or each of its entries, was divided.
    finite_constraints : list
        The `constraints`, and what each of the `intervals` says at one point. They serve to inspect the problem's
        variables and constants, and are never imposed.
    domain : list
        The convex constraints under which the objective is defined.
    noise : float
        A size below which the constants of the rescaled problem may be rounding errors.
    """

    def __init__(self, problem: cp.Problem, rescaled: bool = False) -> None:
        statement = Statement.of(problem)
        given = (statement.objective, *statement.constraints)
        placeholders = [each for each in problem.variables() if isinstance(each, Placeholder)]
        owners = sorted({each.owner for each in placeholders}, key=lambda owner: owner.serial)
        self.proxies = [
            Proxy(owner, [each for each in placeholders if each.owner is owner], rescaled) for owner in owners
        ]
        self._scales = {
            node.args[0].id for part in given for node in nodes_of(part) if expressions.is_perspective(node)
        }
        self.others = [
            Ordinary(each, each.id in self._scales)
            for each in problem.variables()
            if not isinstance(each, Placeholder)
        ]
        unknowns = [*self.proxies, *self.others]
        self.sign, self.parts, self.divisors = statement.sign, list[Any](), list[Floats | float]()
        if any(
            not hasattr(node, "numeric") and node.args
            for part in given
            for each in part.args
            for node in nodes_of(each)
        ):
            raise InputError("a network stands beside a transform that hides its variables; write that out")
        if rescaled:
            units.choose(statement, unknowns)
        rewriter = (Rescaler if rescaled else Rewriter)(unknowns)
        objective = rewriter.expression(statement.objective)
        self.constant = float(np.ravel(constant_term(objective))[0].real)
        self.objective = expressions.without_constant(objective) if self.constant else objective
        for each in statement.constraints:
            if intervals_in(each):
                interval = IntervalConstraint(each, self.proxies, rewriter)
                part, divisor = interval, interval.divisor
            else:
                part, divisor = rewriter.constraint(each)
            self.parts.append(part)
            self.divisors.append(divisor)
        self.variables = [each.variable for each in self.others]
        self.intervals = [each for each in self.parts if isinstance(each, IntervalConstraint)]
        self.constraints = [each for each in self.parts if not isinstance(each, IntervalConstraint)]
        self.finite_constraints = [*self.constraints, *(each.template for each in self.intervals)]
        self.domain = [each for each in self.objective.domain if each.is_dcp()]
        self.noise = max(units.rounding_error(each) / each.unit for each in unknowns)
        self._constants = {
            id(part): _size_and_spread(part, divisor)
            for part, divisor in zip(self.parts, self.divisors, strict=True)
            if not isinstance(part, IntervalConstraint)
        }
        self.intervals += self._implied_equations(statement) if rescaled else []

    def _implied_equations(self, statement: Statement) -> list[IntervalConstraint]:
        """Return the equations that limits on intervals become where an integral leaves them no room."""
        used = {id(each) for constraint in statement.constraints for each in constraint.variables()}
        rows = [
            np.unique([row for key, own in proxy.rows.items() if key in used for row in own]).astype(np.intp)
            for proxy in self.proxies
        ]
        integrates = any(
            (proxy.observations.orders[own] <= INTEGRAL).any()
            for proxy, own in zip(self.proxies, rows, strict=True)
        )
        if not (integrates and self.intervals):
            return []
        return Implications(self.proxies, self.intervals, rows).tight_parts(self.constraints)

    @cached_property
    def implications(self) -> list[cp.Constraint]:
        """Constraints on the proxies' values that hold whatever the norms of the networks are."""
        rows = [np.arange(len(proxy.observations)) for proxy in self.proxies]
        return Implications(self.proxies, self.intervals, rows).constraints

    @cached_property
    def squares(self) -> Squares | None:
        """The objective with its sum of squares set apart, if it has one and there is only one network."""
        return None if self.proxies[1:] else squares_in(self.objective, self.proxies[0].values)

    @cached_property
    def _program(self) -> ConeProgram:
        return gateway.cone_program(
            cp.Problem(cp.Minimize(self.objective), self.finite_constraints), self.noise
        )

    @property
    def unit(self) -> float:
        """The typical size of the constants that the solver sees."""
        return self._program.unit

    @property
    def floor(self) -> float:
        """An objective that the solver cannot tell from 0."""
        return self._program.floor

    @property
    def sizes(self) -> list[float]:
        """The sizes of the constraints' constants as the solver sees them, without 0 and infinity."""
        return [size for size, _ in self._constants.values() if self._negligible < size < np.inf]

    @property
    def _negligible(self) -> float:
        """The size up to which a constant counts as 0."""
        return max(self.noise, 1e-13 * self.unit)

    def check_norms(self) -> None:
        """Refuse a network whose norm appears in the problem, but only with the weight 0.

        The test is that a huge norm changes neither the objective nor any constraint at a random point.
        """
        rng = np.random.default_rng(0)
        sides = [side for each in self.finite_constraints for side in each.args]
        parts = [each for each in (self.objective, *sides) if not each.is_constant()]
        point = {id(each): rng.uniform(0.4, 0.6, each.shape) for part in parts for each in part.variables()}
        # Outside the domain of an atom its value is infinite, which would hide the norm.
        atoms = (atom for each in parts for atom in expressions.atoms_in(each))
        if not all(np.isfinite(value_at(atom, point)).all() for atom in atoms):
            return
        for proxy in self.proxies:
            huge = point | {id(cost): 1e100 for cost in proxy.costs}
            pairs = ((value_at(each, point), value_at(each, huge)) for each in parts)
            if all(np.array_equal(a, b) and not np.isnan(a).any() for a, b in pairs):
                raise unbounded_norm(proxy.owner)

    def assign(self, networks: Sequence[Network], values: Sequence[Floats]) -> None:
        """Give the proxies the values of these networks, and the other variables these `values`."""
        self._networks = networks
        for proxy, network in zip(self.proxies, networks, strict=True):
            proxy.assign(network)
        for variable, value in zip(self.variables, values, strict=True):
            variable.save_value(
                np.maximum(value, _MIN_PERSPECTIVE_SCALE) if variable.id in self._scales else value
            )

    def absolute_violations(self) -> list[Floats]:
        """Return the violation of each entry of each of the `parts` by the present values, in the user's units."""
        found = []
        for part, divisor in zip(self.parts, self.divisors, strict=True):
            if isinstance(part, IntervalConstraint):
                excess, rounding, _ = part.violation(self._networks)
                found.append(((excess + rounding) * part.in_callers_units).reshape(part.shape, order="F"))
            else:
                found.append(np.asarray(part.violation()) * divisor)
        return found

    def prices_of_violations(self, duals: Sequence[Sequence[Any]]) -> list[float]:
        """Return by how much the present violation of each of the `parts` can have lowered the objective.

        That is judged by the `duals`, which hold a list of dual values for each part, in the user's units.
        """
        prices = []
        for part, divisor, own in zip(self.parts, self.divisors, duals, strict=True):
            if isinstance(part, IntervalConstraint):
                excess, (binding,) = part.violation(self._networks).excess, own
                multipliers = np.abs(binding.dual_values * divisor).sum(axis=0)
                prices.append(float(np.ravel(multipliers, order="F") @ excess))
                continue
            miss = np.asarray(part.violation()) * divisor
            sizes = (np.abs(dense(each)) for each in own if each is not None)
            products = (each * (miss if each.shape == miss.shape else miss.max()) for each in sizes)
            prices.append(sum(float(each.sum()) for each in products))
        return prices

    def relative_violations(self) -> list[float]:
        """Return the violation of each of the `parts`, relative to the differences that it speaks of.

        Constants that share an offset are judged by their spread, or else the offset would excuse any violation. A
        constraint without constants is judged by the size of its variables.
        """
        networks, found = {proxy.values.id for proxy in self.proxies}, []
        for part in self.parts:
            if isinstance(part, IntervalConstraint):
                excess, _, size = part.violation(self._networks)
                found.append(float(excess.max() / max(size, 1e-4 * self.unit)))
                continue
            constant, spread = self._constants[id(part)]
            constant = constant if constant > self._negligible else 0.0
            sizes = {each.id: np.abs(dense(each.value)).max(initial=0) for each in part.variables()}
            size = max([1e-6 * min(constant or np.inf, self.unit), *sizes.values()])
            if constant:
                # No solver resolves constants that are tiny beside the variables, so the size has a lower limit.
                height = max([0.0, *(each * (1 if key in networks else 1e-6) for key, each in sizes.items())])
                size = min(
                    size, max(spread or constant, height * (1e-4 if constant < 1e-4 * height else 1e-6))
                )
            found.append(float(np.max(part.violation(), initial=0) / size))
        return found

    def violation(self) -> float:
        """Return the largest of the `relative_violations`."""
        return float(np.max(self.relative_violations(), initial=0))


def _size_and_spread(constraint: cp.Constraint, divisor: Floats | float) -> tuple[float, float]:
    """Return the largest size of a finite constant in a rescaled constraint, and the range of those constants."""
    side = expressions.left_side(constraint)
    terms = [constant_term(each) * divisor for each in (constraint.args if side is None else [side])]
    finite = [each[np.isfinite(each)].real / np.max(divisor) for each in terms]
    filled = [each for each in finite if each.size] or [np.zeros(1)]
    return max(np.abs(each).max() for each in filled), max(np.ptp(each) for each in filled)
