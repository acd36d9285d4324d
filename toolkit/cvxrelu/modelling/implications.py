"""What a problem's constraints imply for any functions at all, however large their norms are.

A cut says nothing once the norm is unlimited. But integrals still add up, a limit on an interval still holds for
every weighted mean over a part of it, and a limit on the slope still holds between two such means. These facts
show contradictions, and limits that an equation leaves no room to spare.

The observed points cut the line into segments. A function is described by its value at each of those points, and
on each segment by its means under the Bernstein densities of one degree. In the order of their centroids, the
difference quotient of two neighbouring means is a weighted mean of the slope. For a convex function these
quotients rise. A network without negative weights is convex.
"""

from collections.abc import Sequence
from functools import reduce

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from cvxrelu.modelling import expressions
from cvxrelu.modelling.expressions import times
from cvxrelu.modelling.intervals import IntervalConstraint
from cvxrelu.modelling.proxy import Proxy
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, Ints
from cvxrelu.problem.observations import INTEGRAL, SLOPE, VALUE, Observations


class Implications:
    """The `constraints` that hold for all functions which meet the constraints on the intervals.

    They tie together the proxies' values in the given `rows`, one array of indices for each proxy.
    """

    def __init__(
        self, proxies: Sequence[Proxy], intervals: Sequence[IntervalConstraint], rows: Sequence[Ints]
    ) -> None:
        self._proxies = proxies
        lines = {index: rows[index] for index, proxy in enumerate(proxies) if proxy.owner.n_inputs == 1}
        tables = [proxies[index].observations.table[own] for index, own in lines.items()]
        ends = [[each.start, each.end] for each in intervals]
        self._knots = np.unique(np.concatenate([[], *(each[:, :2].ravel() for each in tables), *ends]))
        convex = [index for index in lines if proxies[index].owner.nonneg]
        if convex:
            # Two further knots put every observed derivative inside the range.
            length = proxies[convex[0]].length
            self._knots = np.unique([*self._knots, *(self._knots[:1] - length), *(self._knots[-1:] + length)])
        self._degree = int(max([0, *(INTEGRAL - each[:, -1].min(initial=0) for each in tables)]))
        self.constraints = [
            each.values >= 0 for each in proxies if _is_never_negative(each) and each.pointwise
        ]
        # Each interval has its constraint here, and the ends of the stretch that each row of that averages over.
        self._supports: dict[IntervalConstraint, tuple[cp.Constraint, Floats]] = {}
        if len(self._knots) < 2:
            return
        self._period = self._degree + 2
        count = self._period * (len(self._knots) - 1) + 1
        # Entry k is the value at a knot if k is a multiple of the period, and otherwise a mean.
        self._means = {index: cp.Variable((count, *proxies[index].owner.outputs)) for index in lines}
        for index, own in lines.items():
            self._tie(index, own)
        for index in convex:
            (slopes,), _ = self._along([index], self._knots[0], self._knots[-1], SLOPE)
            self.constraints.append(cp.diff(slopes) >= 0)
            if _is_never_negative(proxies[index]):
                self.constraints.append(self._means[index] >= 0)
        for interval in intervals:
            values, supports = self._along(interval.networks, interval.start, interval.end, interval.order)
            if (written := interval.written(values)) is not None:
                self.constraints.append(written)
                joined = (
                    np.column_stack([supports[:-1, 0], supports[1:, 1]]) if interval.order == 2 else supports
                )
                self._supports[interval] = written, joined

    def _tie(self, index: int, rows: Ints) -> None:
        """Add the equations for one network's observed values and integrals."""
        proxy, means = self._proxies[index], self._means[index]
        table, scales = proxy.observations.table, proxy.scales(proxy.observations)
        if len(values := rows[table[rows, -1] == VALUE]):
            self.constraints.append(
                proxy.values[values] == means[self._period * self._knots.searchsorted(table[values, 0])]
            )
        if len(integrals := rows[table[rows, -1] <= INTEGRAL]):
            weights = Observations(table[integrals]).on_bernstein_means(self._knots, self._degree)
            inner = np.flatnonzero(np.arange(means.shape[0]) % self._period)
            self.constraints.append(
                proxy.values[integrals] == times(proxy.unit / scales[integrals], weights @ means[inner])
            )

    def _along(
        self, networks: Sequence[int], start: float, end: float, order: int
    ) -> tuple[list[cp.Expression], Floats]:
        """Return each network's means of the value or the slope on an interval, and the support of each mean."""
        first, last = self._period * self._knots.searchsorted([start, end])
        entries = np.arange(first, last + 1)
        if not order:
            supports = self._knots[np.column_stack([entries // self._period, -(-entries // self._period)])]
            return [self._means[index][first : last + 1] for index in networks], supports
        supports = self._knots[entries[:-1, None] // self._period + np.array([0, 1])]
        quotients = sparse.diags_array(self._period / np.diff(supports).ravel())
        proxies = [self._proxies[index] for index in networks]
        # A derivative that is observed inside the interval is a mean slope too, over a single point.
        places = [
            np.where(each.observations.orders == SLOPE, each.observations.ends, np.nan) for each in proxies
        ]
        points = reduce(np.intersect1d, places, self._knots[(self._knots > start) & (self._knots < end)])
        supports = np.vstack([supports, np.column_stack([points, points])])
        in_order, slopes = np.lexsort(supports.T[::-1]), []
        for index, proxy, own in zip(networks, proxies, places, strict=True):
            parts = [
                (proxy.unit / proxy.slope_scale * quotients) @ cp.diff(self._means[index][first : last + 1])
            ]
            parts += [proxy.values[np.flatnonzero(np.isin(own, points))]] if len(points) else []
            slopes.append((cp.vstack if proxy.owner.outputs else cp.hstack)(parts)[in_order])
        return slopes, supports[in_order]

    def tight_parts(self, constraints: Sequence[cp.Constraint]) -> list[IntervalConstraint]:
        """Return the equations that limits on intervals become where the `constraints` leave them no room.

        The multipliers of such a limit would have to be infinite, so a solve could not end without these equations.
        """
        linear = [each for each in (*self.constraints, *constraints) if _is_linear(each)]
        multipliers = dict(zip(map(id, linear), _multipliers_of_no_room(linear), strict=True))
        equations = []
        for interval, (written, supports) in self._supports.items():
            if interval.equal or id(written) not in multipliers:
                continue
            for entry, tight in enumerate(multipliers[id(written)].reshape(written.shape, order="F").T > 0):
                equations += [
                    interval.as_equation(entry, *part) for part in _joined(supports[tight], interval.order)
                ]
        return equations


def _is_never_negative(proxy: Proxy) -> bool:
    return proxy.owner.nonneg and not proxy.free and proxy.atoms.activation.leak <= 0


def _joined(supports: Floats, order: int) -> Floats:
    """Return the union of some supports as intervals. Straight pieces that only touch may differ in their slope."""
    supports = np.unique(supports[supports[:, 0] < supports[:, 1]], axis=0)
    starts, reached = supports[:, 0], np.maximum.accumulate(supports[:, 1])
    apart = (np.greater_equal if order == 2 else np.greater)(starts, np.append(-np.inf, reached[:-1]))
    return np.column_stack([starts[apart], reached[np.roll(apart, -1)]])


def _is_linear(constraint: cp.Constraint) -> bool:
    side = expressions.left_side(constraint)
    return side is not None and not (side.is_constant() or side.is_complex() or expressions.atoms_in(side))


def _multipliers_of_no_room(constraints: Sequence[cp.Constraint]) -> list[Floats]:
    """Return multipliers for linear constraints, under which their sum reads 0 <= 0.

    Every inequality with a positive multiplier must then hold with equality. A linear program makes as many positive
    as it can, and its answer is believed only if that sum is right to within rounding error. Otherwise all are 0.
    """
    sides = [expressions.left_side(each) for each in constraints]
    nothing = [np.zeros(each.size) for each in constraints]
    if not constraints:
        return nothing
    variables = list({id(leaf): leaf for side in sides for leaf in expressions.leaves(side)}.values())
    matrix = sparse.block_array([expressions.jacobians(side, variables) for side in sides], format="csr")
    constants = np.concatenate([expressions.constant_term(side).ravel("F") for side in sides])
    is_equation = np.concatenate([np.full(each.size, expressions.is_equation(each)) for each in constraints])
    usable = np.abs(constants) < 1e15
    terms = sparse.hstack([matrix, np.where(usable, constants, 0)[:, None]]).T.tocsr()
    # Each multiplier is a part between 0 and 1, which counts in the objective, plus a rest.
    counted = usable & ~is_equation
    lower = np.append(0 * counted, np.where(usable & is_equation, -np.inf, 0))
    bounds = np.column_stack([lower, np.append(counted, np.where(usable, np.inf, 0))])
    found = linprog(
        -np.append(counted, 0 * counted),
        A_eq=sparse.hstack([terms, terms]),
        b_eq=np.zeros(terms.shape[0]),
        bounds=bounds,
    )
    if found.x is None:
        return nothing
    multipliers = found.x.reshape(2, -1).sum(axis=0)
    multipliers[counted & (multipliers < 0.5)] = 0
    if (np.abs(terms @ multipliers) > 16 * UNIT_ROUNDOFF * (abs(terms) @ np.abs(multipliers))).any():
        return nothing
    return np.split(multipliers, np.cumsum([each.size for each in constraints])[:-1])
