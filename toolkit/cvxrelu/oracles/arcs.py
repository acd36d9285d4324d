"""The nodes of one input."""

from functools import cached_property

import numpy as np

from cvxrelu.core import kink_positions
from cvxrelu.numerics import UNIT, Floats, Ints


class Arcs:
    """The circle of nodes, cut into arcs on which the set of active data points is constant.

    With n distinct points there are 2n *corners*: the nodes that have their kink at a point, first
    facing right and then facing left. Arc i runs clockwise from corner i to the next. Arc n - 1 is
    active on no data, and arc 2n - 1 on all of it.

    Parameters
    ----------
    x : (K,) array
        Sorted, with repeats allowed.
    penalize_bias : bool
        If false, nodes are (+-1, b) with their kink in the range of the data.
    """

    def __init__(self, x: Floats, penalize_bias: bool = True) -> None:
        self.x = x
        self.penalize_bias = penalize_bias
        first = np.flatnonzero(np.diff(x, prepend=-np.inf))
        self.points: Floats = x[first]
        self.rows_through: Ints = np.append(first[1:], len(x))
        """The number of rows at or below each point."""
        right = np.column_stack([np.ones(len(first)), -self.points])
        if penalize_bias:
            right /= np.hypot(1, self.points)[:, None]
        self.corners: Floats = np.vstack([right, -right])

    def locate(self, nodes: Floats) -> Ints:
        """Return each node's *place*: 2i at corner i, and 2i + 1 inside the arc after it."""
        half = len(self.corners)
        passed = self._edges.searchsorted(kink_positions(nodes), "right")
        places: Ints = (passed + np.where(nodes[:, 0] < 0, half - 1, -1)) % (2 * half)
        return places

    @cached_property
    def _edges(self) -> Floats:
        """Where the corners begin and end: a kink within rounding of a point is at its corner."""
        points, blur = self.points, 8 * UNIT * np.abs(self.points)
        edges = np.column_stack([points - blur, points + (blur + 5e-324)])
        close = np.flatnonzero(edges[:-1, 1] > edges[1:, 0])
        middles = np.maximum((points[close] + points[close + 1]) / 2, np.nextafter(points[close], np.inf))
        edges[close, 1] = edges[close + 1, 0] = middles
        return edges.ravel()

    def tangents(self, nodes: Floats) -> Floats:
        """Return the clockwise direction at each node, in which its kink moves to the right."""
        return nodes[:, ::-1] * (self.penalize_bias, -1.0)
