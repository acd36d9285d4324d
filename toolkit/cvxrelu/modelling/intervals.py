"""Constraints that hold on a whole interval.

Suppose that all kinks of some networks are among a set of knots. If the networks meet such a constraint at
the knots, or for a slope between the knots, they meet it on the whole interval. Conversely, any networks that
meet it on the interval meet it at the knots, wherever their kinks are. So one finite model gives both
feasible networks and, through its multipliers, a bound for all others.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from scipy import sparse

from cvxrelu.bounds.conditions import knots_of
from cvxrelu.core import Network, Shape, kink_positions
from cvxrelu.core.network import as_relu
from cvxrelu.errors import InputError
from cvxrelu.modelling.proxy import Proxy
from cvxrelu.modelling.variable import OnInterval
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, checks
from cvxrelu.problem.observations import VALUE, Observations

_SHAPES: tuple[Callable[[Any], Shape], ...] = (
    lambda limits: Shape(value=limits),
    lambda limits: Shape(slope=limits),
    lambda limits: Shape(concave=True, convex=limits[0] is not None),
)


def intervals_in(part: Any) -> list[OnInterval]:
    """Return the placeholders for whole intervals in an expression or a constraint."""
    return [each for each in part.variables() if isinstance(each, OnInterval)]


def dense(value: Any) -> Floats:
    """Return a value from CVXPY, which may be a sparse matrix, as a dense array."""
    return np.asarray(value.toarray() if sparse.issparse(value) else value)


class Violation(NamedTuple):
    """How far some networks are from meeting a constraint on an interval, in units of y.

    `excess` is the computed violation, and `rounding` bounds its rounding error. `size` is the size of the
    constraint's terms, against which the excess is judged.
    """

    excess: float
    rounding: float
    size: float


class IntervalConstraint:
    """The constraint sum_j g_j(t) @ coefficients[j] + rest <= 0, or == 0, for all t from `start` to `end`.

    Here j is the index of a network among the proxies, and g_j is that network's derivative of the given
    `order`. Order 2 stands for convexity or concavity.
    """

    def __init__(
        self, constraint: cp.Constraint, proxies: Sequence[Proxy], substituted: Callable[[Any], Any]
    ) -> None:
        uses, name = intervals_in(constraint), f"the constraint {str(constraint)[:200]}"
        self.equal, self.shape = isinstance(constraint, cp.constraints.Equality), constraint.shape
        if not (self.equal or isinstance(constraint, cp.constraints.Inequality)):
            raise InputError(f"{name} holds on an interval, and so must be written with <=, >= or ==")
        kinds = {(use.start, use.end, use.order) for use in uses}
        checks.refuse({f"{name} mixes different intervals, or values with slopes": len(kinds) > 1})
        ((self.start, self.end, self.order),) = kinds
        owners = [proxy.owner for proxy in proxies]
        probes = {use.owner: cp.Variable(use.shape, value=np.zeros(use.shape)) for use in uses}
        gradients = _linear_part(constraint.expr, {id(use): probes[use.owner] for use in uses}, name).grad
        self.coefficients = {
            owners.index(owner): np.reshape(dense(gradients[probe]), (probe.size, constraint.size))
            for owner, probe in probes.items()
        }
        self.rest = cp.reshape(substituted(constraint.expr), (1, constraint.size), order="F")

    def written(self, values: Sequence[cp.Expression]) -> cp.Constraint | None:
        """Return the finite constraint on each network's values at some knots, or its slopes between them.

        There is none, and so None is returned, for a constraint on the curvature with fewer than two slopes.
        """
        count = values[0].shape[0]
        total = sum(
            cp.reshape(each, (count, len(factors)), order="F") @ factors
            for each, factors in zip(values, self.coefficients.values(), strict=True)
        )
        if self.order == 2 and count < 2:
            return None
        total = cp.diff(total) if self.order == 2 else total + np.ones((count, 1)) @ self.rest
        return total == 0 if self.equal else total <= 0

    def observations(self, nodes: Sequence[Floats], length: float) -> Observations:
        """Return what must be observed to impose the constraint, if `nodes` holds the grid of each proxy."""
        knots = knots_of(np.vstack([nodes[index] for index in self.coefficients]), self.start, self.end)
        return Observations.slopes_between(knots, length) if self.order else Observations.at(knots[:, None])

    def at_fixed_points(self, proxies: Sequence[Proxy]) -> cp.Constraint | None:
        """Return what the constraint implies for the values that the problem observes in any case.

        This holds whatever the norms of the networks are, so it can show infeasibility where no cut can.
        """
        own = [proxies[index] for index in self.coefficients]
        places = [np.where(each.observations.orders == VALUE, each.observations.ends, np.nan) for each in own]
        knots = reduce(np.intersect1d, places, np.unique(places[0]))
        knots = knots[(knots >= self.start) & (knots <= self.end)]
        values = [
            proxy.values[np.flatnonzero(np.isin(x, knots))] for proxy, x in zip(own, places, strict=True)
        ]
        if self.order:
            values = [sparse.diags_array(1 / np.diff(knots)) @ cp.diff(each) for each in values]
        return self.written(values)

    def violation(self, networks: Sequence[Network]) -> Violation:
        """Return the violation by these networks on the whole interval, at the present value of `rest`."""
        parts = [(as_relu(networks[index]), factors) for index, factors in self.coefficients.items()]
        nodes = np.vstack([network.nodes for network, _ in parts])
        outer = np.vstack([each.outer.reshape(each.width, len(factors)) @ factors for each, factors in parts])
        affine = sum(each.affine.reshape(2, -1) @ factors for each, factors in parts) + np.zeros((2, 1))
        limits = -np.ravel(self.rest.value)
        if not (np.isfinite(limits) | ((limits > 0) & (not self.equal))).all():
            return Violation(np.inf, 0.0, 0.0)
        knots = np.append(kink_positions(nodes), [self.start, self.end]).clip(self.start, self.end)
        terms = np.abs(nodes).T @ np.abs(outer) + np.abs(affine)
        rounding = 32 * UNIT_ROUNDOFF * (np.array([np.abs(knots).max(), 1]) @ terms).max()
        excesses = [
            _SHAPES[self.order]((limit if self.equal else None, limit)).violation(
                Network(nodes[:, :1], nodes[:, 1], weights, slope=slope, intercept=intercept),
                self.start,
                self.end,
            )
            for weights, (slope, intercept), limit in zip(outer.T, affine.T, limits, strict=True)
        ]
        heights = [each(knots).reshape(len(knots), -1) @ factors for each, factors in parts]
        size = max(max(np.ptp(each), 1e-4 * np.abs(each).max(), 1e7 * rounding) for each in heights)
        return Violation(max(excesses), rounding, size)


class Sampled:
    """The finite form of the intervals' constraints, for networks on given grids.

    For each network, `observations` has its proxy's observations followed by those that the intervals need,
    and `values` has the variables for them. `constraints` imposes the intervals' constraints on those
    variables.
    """

    def __init__(
        self, proxies: Sequence[Proxy], intervals: Sequence[IntervalConstraint], nodes: Sequence[Floats]
    ) -> None:
        observations, values = [[each.observations] for each in proxies], [[each.values] for each in proxies]
        self._written = {}
        for interval in intervals:
            length = max(np.ptp(proxies[index].block.atoms.points[:, 0]) for index in interval.coefficients)
            more = interval.observations(nodes, length)
            for index in interval.coefficients:
                observations[index].append(more)
                values[index].append(cp.Variable((len(more), *proxies[index].owner.outputs)))
            self._written[interval] = interval.written([values[index][-1] for index in interval.coefficients])
        self.observations = [Observations.joined(each) for each in observations]
        self.values = [
            (cp.vstack if each[0].ndim > 1 else cp.hstack)(each) if each[1:] else each[0] for each in values
        ]
        self.constraints = [each for each in self._written.values() if each is not None]

    def dual_value(self, interval: IntervalConstraint) -> Floats:
        """Return the total of a constraint's multipliers along its interval, after a solve."""
        written = self._written[interval]
        total = np.zeros(interval.shape) if written is None else written.dual_value.sum(axis=0)
        return np.reshape(total, interval.shape, order="F")


def _linear_part(expression: cp.Expression, probes: dict[int, cp.Variable], name: str) -> cp.Expression:
    """Return the part of an expression that is linear in its placeholders for intervals.

    Each placeholder is replaced by its variable in `probes`, and each term that holds only other variables by
    0. `name` is for the error message.
    """
    if id(expression) in probes:
        return probes[id(expression)]
    if not intervals_in(expression):
        return expression if expression.is_constant() else cp.Constant(np.zeros(expression.shape))
    if not (isinstance(expression, AffAtom) and expression.is_atom_affine()):
        raise InputError(f"{name} must be linear in what holds on an interval; write a bound on abs as two")
    return expression.copy([_linear_part(each, probes, name) for each in expression.args])
