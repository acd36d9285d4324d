"""Constraints that hold on a whole interval.

Suppose that all kinks of some networks are among a set of knots. Between two knots the networks are linear, so a
convex function of their values is greatest at a knot, and their slopes are constant. If the networks meet a
constraint at the knots, or for a slope between the knots, they therefore meet it on the whole interval.
Conversely, any networks that meet it on the interval meet it at the knots, wherever their kinks are, and by
Jensen's inequality their mean slopes meet it too. So one finite model gives both feasible networks and, through
its multipliers, a bound for all others.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import NamedTuple, Self

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.elementwise import Elementwise

from cvxrelu.bounds.conditions import knots_of
from cvxrelu.core import Network
from cvxrelu.errors import InputError
from cvxrelu.modelling import expressions
from cvxrelu.modelling.expressions import dense, leaves, replaced, zeros_like
from cvxrelu.modelling.proxy import Proxy
from cvxrelu.modelling.rewriting import Rewriter
from cvxrelu.modelling.statement import intervals_in
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, checks, scale_rows
from cvxrelu.problem.observations import SLOPE, Observations

Rows = Callable[[Sequence[cp.Expression]], cp.Expression]
"""A function from some matrices, which have a row for each point, to a matrix with a row for each point."""


class Violation(NamedTuple):
    """How far some networks are from meeting a constraint on an interval.

    `excess` holds the computed violation of each entry of the constraint, and `rounding` bounds its rounding
    error. `size` is the size of the networks, against which the excess is judged. All are in the solver's scale.
    """

    excess: Floats
    rounding: float
    size: float


class Binding(NamedTuple):
    """Where a constraint on an interval binds.

    Attributes
    ----------
    points : (P,) array
        The places at which the constraint holds with equality and has a multiplier, in order. For a slope, each
        is the middle of a piece on which it does so.
    dual_values : (P,) array, with the shape of the constraint as further axes
        The multiplier at each point.
    """

    points: Floats
    dual_values: Floats


class IntervalConstraint:
    """The constraint e(t) <= 0, or e(t) == 0, for all t from `start` to `end`.

    Here e is a convex function of some networks' derivatives of one `order` at t. `networks` holds the indices of
    their proxies. Order 2 stands for convexity or concavity. `template` is the constraint at any one point, which
    is the user's divided by `divisor`.
    """

    def __init__(self, constraint: cp.Constraint, proxies: Sequence[Proxy], rewriter: Rewriter) -> None:
        uses, name = intervals_in(constraint), f"the constraint {str(constraint)[:200]}"
        if not isinstance(constraint, cp.constraints.Equality | cp.constraints.Inequality):
            raise InputError(f"{name} holds on an interval, and so must be written with <=, >= or ==")
        kinds = {(use.start, use.end, use.order) for use in uses}
        checks.refuse({f"{name} mixes different intervals, or values with slopes": len(kinds) > 1})
        ((self.start, self.end, self.order),) = kinds
        self.equal, self.shape = expressions.is_equation(constraint), constraint.shape
        self.template, self.divisor = rewriter.constraint(constraint)
        self.networks = [
            index for index, each in enumerate(proxies) if any(use.owner is each.owner for use in uses)
        ]
        self._proxies = [proxies[index] for index in self.networks]
        self._length = max(proxy.length for proxy in self._proxies)
        observed = Observations.joined(proxy.observations for proxy in self._proxies)
        self._sharp = np.unique(observed.ends[observed.orders == SLOPE])
        positions = {
            id(variable): position
            for position, each in enumerate(self._proxies)
            for variable in each.at_a_point.values()
        }
        self._rows = _vectorised(self.template.expr, positions)

    def as_equation(self, entry: int, start: float, end: float) -> Self:
        """Return the equation that one entry of an affine constraint is if it is tight from `start` to `end`."""
        other = copy(self)
        other.start, other.end, other.equal = start, end, True
        other.shape, other.divisor = (), np.broadcast_to(self.divisor, self.shape).ravel("F")[entry]
        other._rows = lambda values: self._rows(values)[:, entry : entry + 1]
        return other

    def rows(self, values: Sequence[cp.Expression]) -> cp.Expression:
        """Return e in a row for each point, from each network's values or slopes there, in the solver's scale."""
        return self._rows([cp.reshape(each, (each.shape[0], -1), order="F") for each in values])

    def written(self, values: Sequence[cp.Expression]) -> cp.Constraint | None:
        """Return the finite constraint on each network's values at some knots, or its slopes between them.

        There is none, and so None is returned, for a constraint on the curvature with fewer than two slopes.
        """
        if self.order == 2 and values[0].shape[0] < 2:
            return None
        total = cp.diff(self.rows(values)) if self.order == 2 else self.rows(values)
        return total == 0 if self.equal else total <= 0

    def knots(self, nodes: Sequence[Floats]) -> Floats:
        """Return the ends of the interval and the kinks between them, if `nodes` holds those of each proxy."""
        return knots_of(np.vstack([nodes[index] for index in self.networks]), self.start, self.end)

    def observations(self, knots: Floats) -> Observations:
        """Return what must be observed to impose the constraint on networks that bend only at these knots."""
        return (
            Observations.slopes_between(knots, self._length, self._sharp)
            if self.order
            else Observations.at(knots[:, None])
        )

    def values_of(self, networks: Sequence[Network]) -> tuple[Floats, list[cp.Expression]]:
        """Return the knots of some networks, one for each proxy, and what `written` needs of them as constants."""
        knots = self.knots([each.nodes for each in networks])
        observed, pairs = self.observations(knots), zip(self._proxies, self.networks, strict=True)
        return knots, [
            cp.Constant(observed.of(networks[index]) / proxy.scales(observed)) for proxy, index in pairs
        ]

    def violation(self, networks: Sequence[Network]) -> Violation:
        """Return the violation by these networks on the whole interval, with the other variables as they are.

        A miss in the slope counts by its mean over the range of the networks.
        """
        knots, values = self.values_of(networks)
        pairs = [(proxy, networks[index]) for proxy, index in zip(self._proxies, self.networks, strict=True)]
        with np.errstate(all="ignore"):
            excess = np.nan_to_num(dense(self.rows(values).value), nan=np.inf)
        if self.order == 2:
            above, below = excess - np.minimum.accumulate(excess), np.maximum.accumulate(excess) - excess
            excess = np.maximum(above, below * self.equal)
        excess = np.abs(excess) if self.equal else excess.clip(min=0)
        excess = (
            scale_rows(np.diff(knots) / self._length, excess).sum(axis=0)
            if self.order
            else excess.max(axis=0)
        )
        far = np.array([np.abs(knots).max(), 1])
        terms = (
            far @ (np.abs(f.nodes).T @ np.abs(f.outer) + np.abs(f.affine)) / proxy.unit for proxy, f in pairs
        )
        rounding = 32 * UNIT_ROUNDOFF * sum(float(np.max(each)) for each in terms)
        heights = [(network(knots) / proxy.unit, proxy.spread) for proxy, network in pairs]
        size = max(max(np.ptp(each), 1e-4 * np.abs(each).max(), spread) for each, spread in heights)
        return Violation(excess, rounding, max(size, 1e7 * rounding))

    @property
    def in_callers_units(self) -> Floats:
        """The factor that turns each entry of an `excess` into the user's units."""
        return np.ravel(
            np.broadcast_to(self.divisor, self.shape) * (self._length if self.order else 1.0), "F"
        )


class Sampled:
    """The finite form of the intervals' constraints, for networks on given grids.

    For each network, `observations` has its proxy's observations followed by those that the intervals need,
    and `values` has the variables for them, in the solver's scales. `constraints` imposes the intervals'
    constraints on those variables.
    """

    def __init__(
        self, proxies: Sequence[Proxy], intervals: Sequence[IntervalConstraint], nodes: Sequence[Floats]
    ) -> None:
        observations, values = [[each.observations] for each in proxies], [[each.values] for each in proxies]
        self._written, self._observed = {}, {}
        for interval in intervals:
            self._observed[interval] = more = interval.observations(interval.knots(nodes))
            for index in interval.networks:
                observations[index].append(more)
                values[index].append(cp.Variable((len(more), *proxies[index].owner.outputs)))
            self._written[interval] = interval.written([values[index][-1] for index in interval.networks])
        self.observations = [Observations.joined(each) for each in observations]
        self.values = [
            (cp.vstack if each[0].ndim > 1 else cp.hstack)(each) if each[1:] else each[0] for each in values
        ]
        self.constraints = [each for each in self._written.values() if each is not None]

    def multipliers(self, interval: IntervalConstraint) -> Binding:
        """Return every point at which a constraint was imposed, with its multiplier in the last solve."""
        written, observed = self._written[interval], self._observed[interval]
        if written is None:
            return Binding(np.zeros(0), np.zeros((0, *interval.shape)))
        starts = observed.inputs[:, 0]
        points = (
            (starts + observed.ends) / 2
            if interval.order == SLOPE
            else starts[len(starts) - written.shape[0] :]
        )
        values = np.reshape(written.dual_value, (len(points), *interval.shape), order="F")
        return Binding(points, values / interval.divisor)


def _vectorised(expression: cp.Expression, positions: Mapping[int, int]) -> Rows:
    """Return the function that evaluates an expression at many points at once.

    `positions` says, for the `id` of each variable that varies from point to point, which of the function's
    matrices holds its values. A row of the result has the expression's entries in column-major order.
    """
    if id(expression) in positions:
        return lambda values: values[positions[id(expression)]]
    varying = [
        leaf for leaf in leaves(expression) if not positions.keys().isdisjoint(map(id, leaf.variables()))
    ]
    if not any(leaf is expression for leaf in varying):
        parts = [_vectorised(leaf, positions) for leaf in varying]
        matrices = (
            [each.T.toarray() for each in expressions.jacobians(expression, varying)] if varying else []
        )
        rest = replaced(expression, {id(leaf): zeros_like(leaf) for leaf in varying})
        row = cp.reshape(rest, (1, expression.size), order="F")
        return lambda values: sum(
            (part(values) @ matrix for part, matrix in zip(parts, matrices, strict=True)),
            np.ones((values[0].shape[0], 1)) @ row,
        )
    if expressions.is_perspective(expression):
        raise InputError("what holds on an interval cannot stand inside a perspective; write that out")
    if isinstance(expression, Elementwise):
        parts = [_vectorised(each + zeros_like(expression), positions) for each in expression.args]
        return lambda values: expression.copy([part(values) for part in parts])
    parts = [_vectorised(each, positions) for each in expression.args]

    def row_by_row(values: Sequence[cp.Expression]) -> cp.Expression:
        pairs = [(part(values), each) for part, each in zip(parts, expression.args, strict=True)]
        rows = (
            expression.copy(
                [each if each.is_constant() else cp.reshape(at[row], each.shape, "F") for at, each in pairs]
            )
            for row in range(values[0].shape[0])
        )
        return cp.vstack([cp.reshape(each, (1, expression.size), order="F") for each in rows])

    return row_by_row
