"""The geometry of the nodes for one input: a circle that the data points cut into arcs."""

from functools import cached_property

import numpy as np

from cvxrelu.core import kink_positions
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, Ints


class Arcs:
    """The circle of nodes, cut into arcs on which the set of active data points is constant.

    The `endpoints` of the arcs, called corners, are the nodes (a, b) that have their kink at a data point. With n
    distinct points there are 2n of them. The first n are oriented to the right (a > 0), and the others to the
    left. Arc i runs clockwise from corner i to the next. The neurons of arc n - 1 are active on no data, and
    those of arc 2n - 1 on all of it.

    Parameters
    ----------
    x : (K,) array
        The sorted inputs, which may repeat.
    penalize_bias : bool
        If false, nodes are (+-1, b) with their kink in the range of the data.
    """

    def __init__(self, x: Floats, penalize_bias: bool = True) -> None:
        self.x = x
        self.penalize_bias = penalize_bias
        first_rows = np.flatnonzero(np.diff(x, prepend=-np.inf))
        self.points: Floats = x[first_rows]
        self.rows_through: Ints = np.append(first_rows[1:], len(x))
        """Entry i is the number of rows whose x is at most `points[i]`."""
        # The corners are stored column by column, as the oracle reads them.
        corners = np.empty((2, 2, len(first_rows)))
        corners[0, 0], corners[1, 0] = 1.0, -self.points
        if penalize_bias:
            corners[:, 0] /= np.hypot(1, self.points)
        np.negative(corners[:, 0], out=corners[:, 1])
        self.endpoints: Floats = corners.reshape(2, -1).T

    def locate(self, nodes: Floats) -> Ints:
        """Return each node's place on the circle: 2i if it is corner i, and 2i + 1 if it is inside arc i."""
        n_corners = len(self.endpoints)
        limits_passed = self._corner_limits.searchsorted(kink_positions(nodes), "right")
        places: Ints = (limits_passed + np.where(nodes[:, 0] < 0, n_corners - 1, -1)) % (2 * n_corners)
        return places

    @cached_property
    def _corner_limits(self) -> Floats:
        """The lower and upper limit, for each data point in turn, of the kinks that count as being at it.

        A kink within rounding error of a data point counts as being at that point's corner.
        """
        points, tolerance = self.points, 8 * UNIT_ROUNDOFF * np.abs(self.points)
        limits = np.column_stack([points - tolerance, points + (tolerance + 5e-324)])
        # Where the ranges of two neighbouring points overlap, they are divided midway between the points.
        overlapping = np.flatnonzero(limits[:-1, 1] > limits[1:, 0])
        middles = np.maximum(
            (points[overlapping] + points[overlapping + 1]) / 2, np.nextafter(points[overlapping], np.inf)
        )
        limits[overlapping, 1] = limits[overlapping + 1, 0] = middles
        return limits.ravel()

    def corners(self, indices: Ints) -> Floats:
        """Return the corners with these indices, which may wrap round the circle."""
        return self.endpoints[indices % len(self.endpoints)]

    def tangents(self, nodes: Floats) -> Floats:
        """Return the clockwise direction at each node, in which its kink moves to the right."""
        # The tangent at (a, b) is (b, -a). If the bias is not penalised then a is fixed, so it is (0, -a).
        return nodes[:, ::-1] * (self.penalize_bias, -1.0)
