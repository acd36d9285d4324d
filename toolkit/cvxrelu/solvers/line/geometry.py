"""One input, as the loop sees it."""

import numpy as np

from cvxrelu.arrays import Floats
from cvxrelu.oracles.circle import Circle
from cvxrelu.solvers.line.arcs import tidy
from cvxrelu.solvers.line.segments import BandedLeastSquares
from cvxrelu.solvers.line.slide import Slide
from cvxrelu.solvers.line.trends import Rows
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Problem
from cvxrelu.solvers.sample import Sample

_FIRST_GRID = 64


class Line:
    """The `Geometry` of one input."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.oracle = Circle(np.ascontiguousarray(sample.points[:, 0]), sample.penalize_bias)
        self._rows = Rows(self.oracle.x, sample.weights, sample.targets)

    def with_skip(self) -> "Line":
        return Line(self.sample.with_skip)

    def grid(self, measure: Measure, violators: Floats) -> Floats:
        """Offer the given nodes and the ends of their arcs, or at first an even choice of corners."""
        corners, n = self.oracle.corners, len(self.oracle.points)
        nodes = np.vstack([measure.nodes, violators])
        places = self.oracle.locate(nodes)
        ends = np.concatenate([places // 2, (places + 1) // 2, [0, n - 1]]) % n
        if not measure.width:
            ends = np.append(ends, np.linspace(0, n - 1, _FIRST_GRID).astype(int))
        inside = nodes[places % 2 == 1]
        return np.vstack([corners[np.unique(ends)], np.where(inside[:, :1] < 0, -inside, inside)])

    def least_squares(self, nodes: Floats, values: Floats) -> BandedLeastSquares:
        circle, sample = self.oracle, self.sample
        rows = self._rows if values is sample.targets else Rows(circle.x, sample.weights, values)
        return BandedLeastSquares.on_arcs(
            circle, rows, circle.locate(nodes) // 2, np.vstack([nodes, sample.free])
        )

    def correlations(self, nodes: Floats, dual: Floats) -> Floats:
        """Return p at each node."""
        loss = self.least_squares(nodes, dual / self.sample.weights)
        return loss.correlations(np.zeros(len(nodes) + len(self.sample.free)))[: len(nodes)]

    def tidy(self, measure: Measure) -> Measure:
        return tidy(self.oracle, self.sample, measure)

    def polish(
        self, problem: Problem, measure: Measure, precision: float = 0.0, rival: float = np.inf
    ) -> Measure:
        return Slide(self.oracle, self._rows, problem)(measure, precision, rival)

    train = polish

    def proposals(self, problem: Problem, width: int) -> int:
        return 600 if width <= 1000 else 0  # the moves are dense in the number of neurons
