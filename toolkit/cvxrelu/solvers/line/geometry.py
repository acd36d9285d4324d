"""One input, as the loop sees it."""

import numpy as np

from cvxrelu.arrays import Floats
from cvxrelu.oracles.circle import Circle
from cvxrelu.solvers.line.arcs import locate, tidy
from cvxrelu.solvers.line.segments import BandedLeastSquares, Segments
from cvxrelu.solvers.line.slide import slide
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Problem
from cvxrelu.solvers.sample import Sample

_FIRST_GRID = 64


class Line:
    """The `Geometry` of one input."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.oracle = Circle(np.ascontiguousarray(sample.points[:, 0]), sample.penalize_bias)

    def with_skip(self) -> "Line":
        return Line(self.sample.with_skip)

    def grid(self, measure: Measure, violators: Floats) -> Floats:
        """Offer the given nodes and the ends of their arcs, or at first an even choice of corners."""
        corners, n = self.oracle.corners, len(self.oracle.points)
        nodes = np.vstack([measure.nodes, violators])
        places = locate(self.oracle, nodes)
        ends = np.concatenate([places // 2, (places + 1) // 2, [0, n - 1]]) % n
        if not measure.width:
            ends = np.append(ends, np.linspace(0, n - 1, _FIRST_GRID).astype(int))
        inside = nodes[places % 2 == 1]
        return np.vstack([corners[np.unique(ends)], np.where(inside[:, :1] < 0, -inside, inside)])

    def least_squares(self, nodes: Floats, values: Floats) -> BandedLeastSquares:
        free = self.sample.free
        arcs = np.append(locate(self.oracle, nodes) // 2, np.full(len(free), len(self.oracle.corners) - 1))
        segments = Segments(self.oracle, self.sample.weights, values, arcs)
        return BandedLeastSquares(segments, arcs, np.vstack([nodes, free]))

    def correlations(self, nodes: Floats, dual: Floats) -> Floats:
        """Return p at each node."""
        loss = self.least_squares(nodes, dual / self.sample.weights)
        return loss.correlations(np.zeros(len(nodes) + len(self.sample.free)))[: len(nodes)]

    def tidy(self, measure: Measure) -> Measure:
        return tidy(self.oracle, self.sample, measure)

    def polish(self, problem: Problem, measure: Measure, precision: float = 0.0) -> Measure:
        return slide(self.oracle, problem, measure, precision)

    train = polish

    def proposals(self, problem: Problem, width: int) -> int:
        return 600 if width <= 1000 else 0  # the moves are dense in the number of neurons
