"""Linear functionals of a network: values, and for one input also derivatives and integrals."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import comb

from cvxrelu.activations import Activation
from cvxrelu.core import Network, kink_positions
from cvxrelu.numerics import Floats, Ints, Mask, running_sums, scale_rows
from cvxrelu.numerics.quadrature import gauss_rule, overlaps

INTEGRAL, VALUE, SLOPE, CURVATURE = -1, 0, 1, 2
"""The kinds of observation. Each is numbered by the order of its derivative. Lower numbers are moments."""

# A difference quotient over less than this fraction of the range is mostly rounding error.
_MIN_SEGMENT_FRACTION = 1e-7


@dataclass(frozen=True, eq=False)
class Observations:
    """A list of linear functionals of a network.

    Each row of the `table` is (x, end, order), with a column of x for each input. By its order, a row stands
    for the value at x, the integral or the mean slope from x to `end`, or the second derivative at x. A mean
    slope from x to x is the derivative there. The order INTEGRAL - j stands for the j-th moment, which is the
    integral of u^j times the network, where u rises linearly from 0 at x to 1 at `end`.
    """

    table: Floats

    @classmethod
    def at(cls, inputs: Floats, order: int | Ints = VALUE, ends: Floats | None = None) -> Self:
        """Return an observation of this order for each row of the inputs."""
        ends = inputs[:, 0] if ends is None else ends
        return cls(np.column_stack([inputs, ends, np.full(len(ends), order)]) + 0.0)

    @classmethod
    def slopes_between(cls, knots: Floats, length: float, sharp: Floats) -> Self:
        """Return an observation of the slope on each segment between the knots, which span `length`.

        It is the mean slope, or for a very short segment the derivative at its middle. If such a segment holds
        one of the `sharp` points, whose derivatives are observed anyway, the derivative is taken there. Two
        derivatives so close together could get huge multipliers that cancel at every node of a grid, but not between.
        """
        sides = np.array([knots[:-1], knots[1:]])
        following = np.append(sharp, np.inf)[sharp.searchsorted(knots[:-1])]
        points = np.where(following <= knots[1:], following, sides.mean(axis=0))
        starts, ends = np.where(np.diff(knots) < _MIN_SEGMENT_FRACTION * length, points, sides)
        return cls.at(starts[:, None], SLOPE, ends)

    @classmethod
    def joined(cls, parts: Iterable["Observations"]) -> Self:
        """Return the observations of all the parts, in order."""
        return cls(np.vstack([part.table for part in parts]))

    def distinct(self) -> tuple[Self, Ints]:
        """Return the distinct observations, sorted by x, and the index among them of each original row."""
        table, which = np.unique(self.table, axis=0, return_inverse=True)
        return type(self)(table), which.ravel()

    def __len__(self) -> int:
        return len(self.table)

    @property
    def inputs(self) -> Floats:
        return self.table[:, :-2]

    @property
    def ends(self) -> Floats:
        return self.table[:, -2]

    @property
    def orders(self) -> Floats:
        return self.table[:, -1]

    @property
    def widths(self) -> Floats:
        return np.asarray(np.abs(self.ends - self.table[:, 0]))

    @property
    def on_affine(self) -> Floats:
        """The matrix that maps an affine function's (slope, intercept) to its observed values.

        It is exact if the table holds fractions.
        """
        x, ends = self.table[:, [0, -2]].T
        rows = np.column_stack([self.inputs, 0 * x + 1])
        if self.orders.any():
            rows[self.orders == SLOPE], rows[self.orders == CURVATURE] = (1, 0), 0
            own = self.orders <= INTEGRAL
            widths, divisors = (ends - x)[own], -self.orders[own]
            rows[own] = np.column_stack(
                [widths * (x[own] / divisors + widths / (divisors + 1)), widths / divisors]
            )
        return rows

    def reach(self, radii: Floats | float, degree: int) -> Floats:
        """Return the most that a neuron of norm 1 can add to each observation.

        The neuron's activation has this `degree`, and its values are at most `radii`.
        """
        return self._by_order(radii * self.widths, radii, degree * radii ** (1 - 1 / degree), 2)

    def units(self, length: float) -> Floats:
        """Return the typical size of each observation, for a function of size 1 on a range of this length."""
        return self._by_order(self.widths, 1, 1 / (length or 1), 1 / (length or 1) ** 2)

    def _by_order(self, *choices: Floats | float) -> Floats:
        """Pick for each row the choice for its order.

        The choices are for integral or moment, value, slope and curvature.
        """
        return np.asarray(
            np.choose((self.orders - INTEGRAL).astype(np.intp), np.broadcast_arrays(*choices), mode="clip"),
            dtype=np.float64,
        )

    def of(self, network: Network) -> Floats:
        """Return the observed values of a network. The interval of a slope must not contain a kink."""
        values, (x, ends) = network(self.inputs), self.table[:, [0, -2]].T
        for order, derivative in ((SLOPE, network.gradient), (CURVATURE, network.second_derivative)):
            if (rows := self.orders == order).any():
                values[rows] = derivative((x[rows] + ends[rows]) / 2)
        if (rows := self.orders == INTEGRAL).any():
            limits = np.array([x[rows], ends[rows]])
            knots = np.union1d(limits, kink_positions(network.nodes).clip(limits.min(), limits.max()))
            areas = running_sums(scale_rows(np.diff(knots), _mean(network, knots[:-1], knots[1:])))
            values[rows] = np.diff(areas[knots.searchsorted(limits)], axis=0)[0]
        if (rows := self.orders < INTEGRAL).any():
            points, weights = self.quadrature(kink_positions(network.nodes), rows)
            values[rows] = (weights @ network(points))[rows]
        return values

    def of_neurons(self, nodes: Floats, activation: Activation) -> Floats:
        """For one input, return the observed values of each node's neuron, with a column for each node."""
        (a, b), (x, ends) = nodes.T, self.table[:, :2, None].transpose(1, 0, 2)

        def neurons(places: Floats) -> Floats:
            return activation(a * places + b)

        kinks = kink_positions(nodes).clip(np.minimum(x, ends), np.maximum(x, ends))
        areas = (kinks - x) * _mean(neurons, x, kinks) + (ends - kinks) * _mean(neurons, kinks, ends)
        derivatives = (
            a**order * activation.derivative(a * (x + ends) / 2 + b, order) for order in (SLOPE, CURVATURE)
        )
        if (rows := self.orders < INTEGRAL).any():
            points, weights = self.quadrature(kink_positions(nodes), rows)
            areas[rows] = (weights @ neurons(points[:, None]))[rows]
        kinds = (self.orders[:, None] - INTEGRAL).astype(np.intp)
        return np.asarray(np.choose(kinds, [areas, neurons(x), *derivatives], mode="clip"))

    def quadrature(self, kinks: Floats, own: Mask) -> tuple[Floats, sparse.csr_array]:
        """Return points, and the matrix that turns a network's values there into some integrals or moments.

        The rule is Gauss's on each piece between the `kinks`, so it is exact. Rows that `own` does not mark get 0.
        """
        limits = self.table[own, :2]
        knots = np.union1d(limits, kinks.clip(limits.min(), limits.max()))
        places, weights = gauss_rule(int(INTEGRAL - self.orders.min()) + 2)
        points = knots[:-1, None] + np.diff(knots)[:, None] * places
        return points.ravel(), self._on_segments(own, knots, places, np.diag(weights))

    def on_bernstein_means(self, knots: Floats, degree: int) -> sparse.csr_array:
        """Return the matrix that gives these integrals and moments from the means of any function.

        On each segment between the `knots`, the function has a mean under each Bernstein density of this `degree`.
        The knots must include the limits of every integral.
        """
        powers = np.arange(degree + 1)
        places = (powers + 0.5) / (degree + 1)
        basis = comb(degree, powers) * places[:, None] ** powers * (1 - places[:, None]) ** (degree - powers)
        return self._on_segments(
            self.orders <= INTEGRAL, knots, places, np.linalg.inv(basis).T / (degree + 1)
        )

    def _on_segments(self, own: Mask, knots: Floats, places: Floats, rule: Floats) -> sparse.csr_array:
        """Return a matrix with a block of columns for each segment between the knots.

        If one of the rows `own` integrates over a segment, its block is the segment's length, times the row's weight
        function at these relative `places` on the segment, times the matrix `rule`.
        """
        x, ends = self.table[own, :2].T
        which, segments = overlaps(knots, np.minimum(x, ends), np.maximum(x, ends))
        lengths, widths = np.diff(knots)[segments, None], (ends - x)[which, None]
        shares = ((knots[segments] - x[which])[:, None] + lengths * places) / widths
        entries = np.sign(widths) * lengths * shares ** (INTEGRAL - self.orders[own][which, None]) @ rule
        rows, columns = (
            np.flatnonzero(own)[which].repeat(len(places)),
            segments[:, None] * len(places) + np.arange(len(places)),
        )
        return sparse.csr_array(
            (entries.ravel(), (rows, columns.ravel())), (len(self), (len(knots) - 1) * len(places))
        )

    def masses(self, dual: Floats) -> Floats:
        """Return the functional sum_k dual[k] L_k, where L_k is the k-th observation, as rows (x, order, q).

        A row stands for q times the derivative of that order at x. The order -1 means an antiderivative. Each
        q is within two roundings of its exact value, because rows at the same point are not added up. A moment
        keeps its order, and has a row at its start and another at its end. All the starts come first. The
        rows have the precision of `dual`.
        """
        q, (x, ends) = dual.reshape(len(dual), -1), self.table[:, [0, -2]].T.astype(dual.dtype)
        spread = (x != ends) | (self.orders <= INTEGRAL)
        quotient = spread & (self.orders == SLOPE)
        q, orders = q / np.where(quotient, ends - x, 1)[:, None], np.where(quotient, VALUE, self.orders)
        starts = np.column_stack([self.inputs, orders, np.where(spread[:, None], -q, q)])
        return np.vstack([starts, np.column_stack([ends, orders, q])[spread]]) if spread.any() else starts


def _mean(function: Callable[[Floats], Floats], start: Floats, end: Floats) -> Floats:
    """Return the mean of a parabola over an interval, by Simpson's rule."""
    return (function(start) + 4 * function((start + end) / 2) + function(end)) / 6
