"""Neurons of one input that takes several values, so that a grid of nodes is a sorted list of knots."""

from collections.abc import Mapping
from copy import copy
from typing import Self

import numpy as np

from cvxrelu.core import NetworkClass, kink_positions
from cvxrelu.numerics import Floats
from cvxrelu.oracles import Dual, Oracle
from cvxrelu.oracles.combined import MovingPoints
from cvxrelu.problem.atoms.base import MIN_NODES
from cvxrelu.problem.atoms.circle import CircleAtoms
from cvxrelu.problem.measure import Measure, unique_up_to_sign
from cvxrelu.problem.options import Options

# Under a shape, knots are at least this fraction of the range apart. As knots come closer, the masses of a
# shape's condition grow, and so does its rounding error.
_SPACING = 1e-7
_FIRST_KNOTS = 400
# With this many rows for each knot, the knots add little to the cost of a conic solve, and they save rounds.
_ROWS_PER_KNOT = 20


class KnotAtoms(CircleAtoms):
    """The atoms of one input, whose grids are lists of knots.

    Every grid has the `anchors`, and keeps its other knots apart by `spacing` times the range of the input.
    """

    anchors: Floats = np.zeros(0)
    spacing = 0.0

    @classmethod
    def suits(cls, points: Floats, outputs: int, networks: NetworkClass) -> bool:
        return super().suits(points, outputs, networks) and bool(points[0, 0] < points[-1, 0])

    def anchored(self, anchors: Mapping[int, Floats]) -> Self:
        other = copy(self)
        other.anchors, other.spacing = anchors[0], _SPACING
        return other

    def oracle(self, options: Options) -> Oracle:
        return MovingPoints(self.penalize_bias, self.activation) if self.spacing else super().oracle(options)

    def with_masses(self, points: Floats, dual: Floats, masses: Floats) -> Dual:
        """Join the dual and the masses.

        The ends of the range get q = 0, so that the oracle covers all of it.
        """
        x = np.concatenate([points[:, 0], masses[:, 0], self.points[[0, -1], 0]])
        return Dual(np.concatenate([dual, masses[:, 1], [0, 0]]), x)

    def at(self, knots: Floats) -> Floats:
        """Return the nodes that face right and have these kinks."""
        return self.normalised(np.column_stack([np.ones(len(knots)), -knots]))

    def anchor_grid(self) -> Floats:
        """Return the nodes at the anchors and at both ends of the range."""
        return self.at(np.append(self.anchors, self.points[[0, -1], 0]))

    def spread_over_points(self, count: int) -> Floats:
        """Return nodes with kinks at `count` evenly spaced ranks of the points, and a node along each axis."""
        distinct = self.arcs.points
        some = distinct[np.linspace(0, len(distinct) - 1, count).round().astype(int)]
        return np.vstack([self.at(some), self.normalised(np.eye(2))])

    def first_grid(self, seed: int, count: int | None = None) -> Floats:
        count = count or max(_FIRST_KNOTS, len(self.arcs.points) // _ROWS_PER_KNOT)
        some, axes = np.split(self.spread_over_points(count), [count])
        return self.grown(axes, Measure.empty(np.zeros(2)), some)

    def grown(self, grid: Floats, measure: Measure, violators: Floats) -> Floats:
        """Join the sets of nodes, the most needed first, without any knot too close to an earlier one."""
        start, end = self.points[[0, -1], 0]
        neighbours = self.candidates(measure, violators) if measure.width or len(violators) else violators
        groups = self.anchor_grid(), measure.nodes, violators, neighbours, grid
        if not self.spacing:
            return unique_up_to_sign(np.vstack(groups))
        kept: list[Floats] = []
        taken = np.array([-np.inf, np.inf])
        for group in map(unique_up_to_sign, groups):
            group = group[np.argsort(kink_positions(group))]
            kinks = kink_positions(group)
            inside = (kinks >= start) & (kinks <= end)
            kinks, above = kinks[inside], np.searchsorted(taken, kinks[inside])
            room = np.min(
                [kinks - taken[above - 1], taken[above] - kinks, np.diff(kinks, prepend=-np.inf)], 0
            )
            apart = room >= self.spacing * (end - start) * bool(kept)
            kept += [group[~inside], group[inside][apart]]
            taken = np.sort(np.append(taken, kinks[apart]))
        return unique_up_to_sign(np.vstack(kept))

    def pruned(self, grid: Floats, slacks: Floats, width: int, reweighting: bool) -> Floats:
        """Keep every node, unless the model is to be solved many times.

        A banded model can afford them all.
        """
        return self.first_grid(0, MIN_NODES) if reweighting else unique_up_to_sign(grid)
