"""Spans, which represent every network on a finite grid of nodes by CVXPY variables."""

from abc import ABC, abstractmethod

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxrelu.activations import RELU
from cvxrelu.bounds.conditions import kink_tolerance, knots_of
from cvxrelu.core import kink_positions
from cvxrelu.numerics import Floats, Ints, Mask, distinct_rows, relu, row_norms, scale_rows
from cvxrelu.penalties import Penalty
from cvxrelu.problem import KnotAtoms, Measure
from cvxrelu.problem.measure import directions, unique_up_to_sign
from cvxrelu.problem.observations import INTEGRAL, SLOPE, VALUE, Observations
from cvxrelu.refinement.conic import Block

# Slopes get a scale of their own where a kink is cheaper than at the far end of the range by more than this factor.
_MAX_COST_RATIO = 16
# An integral over less than this share of the range counts as short.
_SHORT_SHARE = 0.05


def matches(nodes: Floats, among: Floats) -> Ints:
    """Return for each node the index of the row of `among` that equals it, or -1 if there is none."""
    rows = {node.tobytes(): row for row, node in enumerate(among + 0.0)}
    return np.array([rows.get(node.tobytes(), -1) for node in nodes + 0.0], dtype=np.intp)


def tangent_slopes(block: Block, nodes: Floats, penalty: Penalty, about: Measure) -> Floats:
    """Return the penalty's slope at the weight that each node has in `about`, or at 0 if it is not there.

    A node takes the weight of its opposite if either can stand for the other.
    """
    own, given = (
        scale_rows(directions(each), each) if block.atoms.ignores_orientation(block.free) else each
        for each in (nodes, about.nodes)
    )
    return penalty.derivative(np.append(about.sizes, 0))[matches(own, given)]


def with_opposites(block: Block, nodes: Floats) -> Floats:
    """Return the nodes and their opposites, or only one of each pair if either can stand for the other."""
    half = unique_up_to_sign(nodes)
    return half if block.atoms.ignores_orientation(block.free) else np.vstack([half, -half])


def span_of(block: Block, nodes: Floats) -> "Span":
    """Return every network of a block on these nodes, as CVXPY variables. An empty grid is given one node."""
    kind = BandedSpan if isinstance(block.atoms, KnotAtoms) and block.atoms.activation == RELU else DenseSpan
    return kind(block, nodes if len(nodes) else np.eye(1, len(block.baseline.affine)))


class Span(ABC):
    """The set of all networks on some nodes, with their free terms, as CVXPY expressions.

    If the activation has sigma(-t) = sigma(t) - odd t, a node and its opposite share one column of
    activations.

    Attributes
    ----------
    nodes : (N, d + 1) array
    weights, sizes : (N,) expressions
        The outer weights c, and an upper bound on each |c|.
    affine : (d + 1,) expression
    origin : (d + 1,) array
        The affine term of the block's baseline, from which the variables are measured.
    outputs : () or (m,)
        The shape of one value. It is the last axis of the weights, the affine term and all values.
    unit : float
        The weights, the sizes, the affine term and all values are in multiples of this. The `tangent`, the
        `measure` and the `slacks` are not.
    constraints : list
        The constraints that define the expressions. Every problem that uses the span must include them.
    """

    def __init__(self, block: Block, nodes: Floats) -> None:
        self._block, self.atoms, self.origin = block, block.atoms, block.baseline.affine
        self.nodes, self.unit = distinct_rows(nodes), block.unit
        odd, count = self.atoms.activation.odd, len(self.nodes)
        self._unsigned_nodes, signs = (
            (self.nodes, np.ones(count))
            if odd is None
            else (unique_up_to_sign(nodes), directions(self.nodes))
        )
        self.height = self._typical_activation() or 1.0
        self.outputs = self.origin.shape[1:]
        if self.outputs:
            weights, sizes = cp.Variable((count, *self.outputs), name="weights"), cp.Variable(count)
            self._cone = cp.SOC(sizes, weights, axis=1)
        elif block.nonneg:
            parts = cp.Variable((count, 1), name="weights")
            weights, sizes, self._cone = parts[:, 0], parts[:, 0], parts >= 0
        else:
            parts = cp.Variable((count, 2), name="positive and negative weights")
            weights, sizes, self._cone = parts[:, 0] - parts[:, 1], cp.sum(parts, axis=1), parts >= 0
        self.weights, self.sizes = weights / self.height, sizes / self.height
        self._free = cp.Variable((max(len(block.free), 1), *self.outputs), name="free terms")
        self._basis = block.free.basis if block.free else np.zeros((1, nodes.shape[1]))
        self.affine = self.origin + self._basis.T @ self._free
        columns = matches(scale_rows(signs, self.nodes), self._unsigned_nodes)
        self._kink_weights = sparse.csr_array((np.ones(count), (columns, np.arange(count)))) @ self.weights
        self._line = (
            self._basis.T @ self._free + (odd or 0.0) * scale_rows(signs < 0, self.nodes).T @ self.weights
        )
        self.constraints: list[cp.Constraint] = [self._cone] if block.free else [self._cone, self._free == 0]
        if block.nonneg and self.outputs:
            self.constraints.append(weights >= 0)

    @abstractmethod
    def _typical_activation(self) -> float:
        """Return the size of a typical activation.

        The variables are the weights times this, and so have the size of y.
        """

    @abstractmethod
    def departure(self, points: Floats) -> cp.Expression:
        """Return the network's values at the points (x, 1), less those of the affine term `origin`."""

    def at(self, points: Floats) -> cp.Expression:
        """Return the network's values at the points (x, 1)."""
        return self.departure(points) + points @ self.origin

    def observed(self, observations: Observations) -> cp.Expression:
        """Return some observations of the network."""
        if not observations.orders.any():
            return self.at(observations.on_affine)
        neurons = observations.of_neurons(self.nodes, self.atoms.activation)
        return neurons @ self.weights + observations.on_affine @ self.affine

    def tangent(self, penalty: Penalty, about: Measure, slopes_at: Measure | None = None) -> cp.Expression:
        """Return a weighted l1 norm plus a constant: the tangent to a concave penalty at `about`.

        It lies above the penalty.

        If `slopes_at` is given, the slopes are taken at its weights instead. The result then need not lie
        above the penalty.
        """
        slopes = tangent_slopes(self._block, self.nodes, penalty, slopes_at or about)
        offset = penalty.value(about.sizes) - penalty.derivative(about.sizes) * about.sizes
        return (self.unit * slopes) @ self.sizes + offset.sum()

    def measure(self) -> Measure:
        """Return the network that the variables hold, with every node."""
        weights = self.unit * np.array(self.weights.value)
        return Measure(
            self.nodes,
            relu(weights) if self._block.nonneg else weights,
            self.unit * np.array(self.affine.value),
        )

    def slacks(self) -> Floats:
        """Return by how much each node's marginal penalty exceeds |p|, after a solve."""
        if self.outputs:
            marginal, p = self._cone.dual_value
            return np.asarray((np.ravel(marginal) - row_norms(p)) * self.height / self.unit)
        return np.asarray(self._cone.dual_value.min(axis=1) * self.height / self.unit)


class DenseSpan(Span):
    """A span that computes its values from a matrix of activations, with a row for each point."""

    def __init__(self, block: Block, nodes: Floats) -> None:
        super().__init__(block, nodes)
        self._scale = np.abs(self.atoms.points).max(axis=0).clip(min=1e-100)
        self._columns, self._affine = (
            cp.Variable((len(self._unsigned_nodes), *self.outputs)),
            cp.Variable(self.origin.shape),
        )
        self.constraints += [
            self._columns == self._kink_weights * self.height,
            self._affine == np.diag(self._scale) @ self._line,
        ]

    def _typical_activation(self) -> float:
        # If one input is tiny, most nodes of a first grid lie along it and have tiny activations. The median
        # then says nothing of the other nodes, so a share of the mean is a lower limit.
        sizes = np.abs(self.atoms.points @ self._unsigned_nodes.T) ** self.atoms.activation.degree
        return float(max(np.median(sizes), 1e-3 * sizes.mean()))

    def departure(self, points: Floats) -> cp.Expression:
        activations = sparse.csr_array(self.atoms.columns(self._unsigned_nodes, points) / self.height)
        return activations @ self._columns + points / self._scale @ self._affine


class BandedSpan(Span):
    """A span of ReLUs of one input, held as a piecewise linear function on the range of the points.

    The number of its variables and constraints grows with the grid, and not with the number of points.

    Attributes
    ----------
    knots : (M + 1,) array
        The ends of the range and the kinks between them.
    heights : (M + 1,) variable
        The `departure` at each knot.
    rises : (M,) expression
        The slope of the departure between each two knots, times the `length` of the range.
    """

    def __init__(self, block: Block, nodes: Floats) -> None:
        start, end = block.atoms.points[[0, -1], 0]
        self.length = end - start
        super().__init__(block, nodes)
        half, kinks = self._unsigned_nodes, kink_positions(self._unsigned_nodes)
        self.knots = knots_of(half, start, end)
        count = len(self.knots) - 1
        self.heights, scaled = (cp.Variable((size, *self.outputs)) for size in (count + 1, count))
        # Each slope and each change of slope is multiplied by a length, which gives it the size of y.
        lengths, reference = self._lengths(self.knots[:-1], self.knots[1:]), self._cheapest_place()
        rows = np.append(self._lengths(start, end), self._lengths(self.knots[1:-1], self.knots[1:-1]))
        self.rises = (
            scaled if (lengths == self.length).all() else sparse.diags_array(self.length / lengths) @ scaled
        )

        segments = (np.searchsorted(self.knots, kinks, side="right") - 1).clip(0, count - 1)
        slopes = np.where(kinks < end - kink_tolerance(start, end), half[:, 0] * rows[segments], 0)
        jumps = sparse.csr_array((slopes, (segments, np.arange(len(half)))), (count, len(half)))
        steps = sparse.diags_array(
            [rows / lengths, -rows[1:] / lengths[:-1]], offsets=[0, -1], shape=(count, count)
        )
        # The first piece is fixed by its slope, and by the value that its line has at the reference point.
        point, active = np.array([reference, 1]), half @ np.array([start, 1]) > 0
        active |= (segments == 0) & (slopes > 0)
        self.constraints += [
            self.heights[0] + (reference - start) / lengths[0] * scaled[0]
            == (active * (half @ point)) @ self._kink_weights + point @ self._line,
            cp.diff(self.heights) == sparse.diags_array(np.diff(self.knots) / lengths) @ scaled,
            steps @ scaled
            == jumps @ self._kink_weights
            + sparse.csr_array(([rows[0]], ([0], [0])), (count, 2)) @ self._line,
        ]

    def _lengths(self, starts: Floats, ends: Floats) -> Floats:
        """Return the length over which the cheapest neuron with a kink in each interval rises by a typical height.

        That is about the `length` of the range. But if biases are penalised and the range is long, a kink near 0 is
        so cheap that the network can be far steeper there.
        """
        nearest, farthest = np.clip(0, starts, ends), np.abs(self.atoms.points[[0, -1], 0]).max()
        shares = (
            _MAX_COST_RATIO * np.hypot(1, nearest) / np.hypot(1, farthest) if self.atoms.penalize_bias else 1
        )
        return np.asarray(self.length * np.minimum(shares, np.ones_like(nearest)))

    def _cheapest_place(self) -> float:
        """Return the point of the range that is closest to 0 if kinks are far cheaper there, and else its start."""
        start, end = self.atoms.points[[0, -1], 0]
        return float(np.clip(0, start, end) if self._lengths(start, end) < self.length else start)

    def _typical_activation(self) -> float:
        farthest = np.abs(self.atoms.points[[0, -1], 0]).max()
        most = _MAX_COST_RATIO / np.hypot(1, farthest * self.atoms.penalize_bias)
        return float(min(np.median(self._unsigned_nodes[:, 0]), most) * self.length)

    def departure(self, points: Floats) -> cp.Expression:
        return self._values(points[:, 0], np.ones(len(points), dtype=bool))

    def observed(self, observations: Observations) -> cp.Expression:
        """Return some observations of the network. The interval of a mean slope must not contain a knot."""
        x, ends, orders = observations.inputs[:, 0], observations.ends, observations.orders
        total = self._values(x, orders == VALUE) + observations.on_affine @ self.origin
        if (slopes := orders == SLOPE).any():
            total += _combination(self.rises, (self._locate((x + ends) / 2)[0], slopes / self.length))
        # A difference of running totals keeps a long integral sparse, but would lose the digits of a short one.
        is_short = (observations.widths > 0) & (observations.widths < _SHORT_SHARE * self.length)
        if (integrals := (orders == INTEGRAL) & ~is_short).any():
            total += self._integrals(x, ends, integrals)
        if (local := (orders <= INTEGRAL) & ~integrals).any():
            points, weights = observations.quadrature(self.knots, local)
            total += weights @ self._values(points, np.ones(len(points), dtype=bool))
        return total

    def _locate(self, x: Floats) -> tuple[Ints, Floats]:
        """Return the segment of each x, and its distance from that segment's start."""
        left = (np.searchsorted(self.knots, x, side="right") - 1).clip(0, len(self.knots) - 2)
        return left, x - self.knots[left]

    def _values(self, x: Floats, rows: Mask) -> cp.Expression:
        """Return the departure at each x, or 0 where `rows` is false."""
        left, distances = self._locate(x)
        shares = distances / np.diff(self.knots)[left]
        return _combination(self.heights, (left, (1 - shares) * rows), (left + 1, shares * rows))

    def _integrals(self, starts: Floats, ends: Floats, rows: Mask) -> cp.Expression:
        """Return the integral of the departure from each start to its end, or 0 where `rows` is false."""
        gaps = np.diff(self.knots) / (2 * self.length)
        trapezoids = sparse.diags_array([gaps, np.append(0, gaps)], offsets=[-1, 0], format="csr")
        (first, before), (last, after) = self._locate(starts), self._locate(ends)
        unknowns = (
            cp.cumsum(trapezoids @ self.heights) * self.length,
            self.heights,
            self.rises / (2 * self.length),
        )
        return sum(
            _combination(each, (last, rows * after**power), (first, -(rows * before**power)))
            for power, each in enumerate(unknowns)
        )


def _combination(vector: cp.Expression, *terms: tuple[Ints, Floats]) -> cp.Expression:
    """Return the sum over the terms (indices, factors) of factors * vector[indices]."""
    indices, factors = (np.array(each) for each in zip(*terms, strict=True))
    rows = np.indices(indices.shape)[1]
    matrix = sparse.csr_array(
        (factors.ravel(), (rows.ravel(), indices.ravel())), (rows.shape[1], vector.shape[0])
    )
    matrix.eliminate_zeros()
    return matrix @ vector
