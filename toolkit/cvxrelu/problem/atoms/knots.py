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

_SPACING = (
    1e-7  # between knots under a shape. The masses of a condition, and so its rounding, grow as that shrinks
)
_FIRST_KNOTS = 400
_ROWS_PER_KNOT = 20  # at which the knots add little to the cost of a conic solve, and save rounds


class KnotAtoms(CircleAtoms):
    """Its grids always have the `anchors`, and keep other knots apart by `spacing` times the range."""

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
        """The ends of the range are added with q = 0, so that the oracle covers every kink between them."""
        x = np.concatenate([points[:, 0], masses[:, 0], self.points[[0, -1], 0]])
        return Dual(np.concatenate([dual, masses[:, 1], [0, 0]]), x)

    def at(self, knots: Floats) -> Floats:
        """Return the nodes that face right and have these kinks."""
        return self.normalised(np.column_stack([np.ones(len(knots)), -knots]))

    def least_grid(self) -> Floats:
        """Return the nodes at the anchors and at both ends of the range."""
        return self.at(np.append(self.anchors, self.points[[0, -1], 0]))

    def first_grid(self, seed: int, count: int | None = None) -> Floats:
        distinct = self.arcs.points
        count = count or max(_FIRST_KNOTS, len(distinct) // _ROWS_PER_KNOT)
        some = distinct[np.linspace(0, len(distinct) - 1, count).round().astype(int)]
        return self.grown(self.normalised(np.eye(2)), Measure.empty(np.zeros(2)), self.at(some))

    def grown(self, grid: Floats, measure: Measure, violators: Floats) -> Floats:
        """Take the nodes group by group, most needed first, leaving out those too close to one taken before."""
        start, end = self.points[[0, -1], 0]
        fixed, neighbours = self.least_grid(), self.candidates(measure, violators)
        kept: list[Floats] = []
        taken = np.array([-np.inf, np.inf])
        for group in map(unique_up_to_sign, (fixed, measure.nodes, violators, neighbours, grid)):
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
        """A banded model can afford every node, unless it is solved many times over."""
        return self.first_grid(0, MIN_NODES) if reweighting else unique_up_to_sign(grid)
