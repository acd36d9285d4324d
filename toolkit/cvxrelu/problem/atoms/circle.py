"""ReLU neurons with one input and one output, for which nothing needs a K x M matrix."""

from dataclasses import replace

import numpy as np

from cvxrelu.activations import RELU
from cvxrelu.core import NetworkClass
from cvxrelu.numerics import Floats, Ints
from cvxrelu.numerics.banded import BandedLeastSquares, Segments
from cvxrelu.oracles import Oracle
from cvxrelu.oracles.arcs import Arcs
from cvxrelu.oracles.circle import Circle
from cvxrelu.problem.atoms.base import Atoms
from cvxrelu.problem.free_terms import FreeTerms
from cvxrelu.problem.measure import Measure
from cvxrelu.problem.options import Options
from cvxrelu.problem.sample import Sample

_FIRST_ENDPOINTS = 64


class CircleAtoms(Atoms):
    """The atoms with one input. Their nodes form a circle, which the data points cut into `arcs`."""

    def __init__(self, points: Floats, weights: Floats, networks: NetworkClass) -> None:
        super().__init__(points, weights, networks)
        self.arcs = Arcs(np.ascontiguousarray(points[:, 0]), self.penalize_bias)

    @classmethod
    def suits(cls, points: Floats, outputs: int, networks: NetworkClass) -> bool:
        return points.shape[1] == 2 and outputs == 1 and networks.activation == RELU

    def oracle(self, options: Options) -> Oracle:
        return Circle(self.arcs)

    def segments(self, sample: Sample, arcs: Ints) -> Segments:
        """Return the sample cut at the kinks of some arcs."""
        left, points = np.divmod(arcs, len(self.arcs.points))
        return Segments(sample.moments, self.arcs.rows_through[points], left)

    def least_squares(
        self, sample: Sample, nodes: Floats, free: FreeTerms, arcs: Ints | None = None
    ) -> BandedLeastSquares:
        """Return the squared loss in banded form.

        If `arcs` are given, each row of `nodes` may be any line, and it is active where the nodes of its arc
        are.
        """
        segments = self.segments(sample, self.arcs.locate(nodes) // 2 if arcs is None else arcs)
        return BandedLeastSquares(
            segments, np.pad(segments.sides, (0, len(free))), np.vstack([nodes, free.basis])
        )

    def correlations(self, sample: Sample, nodes: Floats, free: FreeTerms, dual: Floats) -> Floats:
        """Return p at each node."""
        loss = self.least_squares(replace(sample, targets=dual / sample.weights), nodes, free)
        return loss.correlations(np.zeros(len(nodes) + len(free)))[: len(nodes)]

    def candidates(self, measure: Measure, violators: Floats) -> Floats:
        """Return the measure's nodes, the oracle's nodes and the ends of their arcs, all facing right.

        For an empty measure, evenly spaced ends of arcs are added too.
        """
        nodes, n = super().candidates(measure, violators), len(self.arcs.points)
        places = self.arcs.locate(nodes)
        ends = np.concatenate([places // 2, (places + 1) // 2, [0, n - 1]]) % n
        if not measure.width:
            ends = np.append(ends, np.linspace(0, n - 1, _FIRST_ENDPOINTS).astype(int))
        inside = nodes[places % 2 == 1]
        return np.vstack([self.arcs.endpoints[np.unique(ends)], np.where(inside[:, :1] < 0, -inside, inside)])

    def merged(self, measure: Measure, free: FreeTerms) -> Measure:
        """Merge neurons, drop those that are 0 on the data, and move what can go into the free terms."""
        arcs, n = self.arcs, len(self.arcs.points)
        places = arcs.locate(measure.nodes)
        nonzero = (np.abs(places - (2 * n - 1)) > 1) & (measure.weights != 0)
        if not nonzero.all():
            measure, places = measure.take(nonzero), places[nonzero]
        # With one distinct point the function is a constant, and a slope would only cost accuracy.
        if free.skip and n == 1:
            return Measure.empty(np.array([0, measure.network()(arcs.points[0])]))
        # The free term takes over all that is affine, so every neuron can face right.
        if free.skip:
            linear = (places == 0) | (places >= 4 * n - 2)
            if (turned := linear | (places > 2 * n)).any():
                measure, places = measure.flipped(turned).take(~linear), places[~linear] % (2 * n)
        elif not self.penalize_bias:
            # A neuron with its kink beyond the data equals one with its kink at the edge, plus a free
            # constant.
            edges = arcs.endpoints[np.where(measure.nodes[:, 0] > 0, 0, -1)]
            nodes = np.where((places == 4 * n - 1)[:, None], edges, measure.nodes)
            measure = Measure(
                nodes, measure.weights, measure.affine + measure.weights @ (measure.nodes - nodes)
            )
            places = arcs.locate(nodes)
        # Places are counted from the arc that is inactive on all the data, so that no other arc wraps round.
        return self._merged_on_arcs(measure, (places - 2 * n) % (4 * n))

    def _merged_on_arcs(self, measure: Measure, places: Ints) -> Measure:
        """Add up the neurons of one sign on each closed arc.

        That keeps the values, which on an arc are linear in |c| node. It costs no more, because phi of a norm
        is subadditive.
        """
        order = np.lexsort([places, measure.weights > 0])
        measure, signs = measure.take(order), np.sign(measure.weights[order])
        starts, last, sign = [], -1, 0.0
        for index, (place, own_sign) in enumerate(zip(places[order].tolist(), signs.tolist(), strict=True)):
            if place > last or own_sign != sign:
                starts.append(index)
                last, sign = place + 2 - place % 2, own_sign
        if len(starts) == measure.width:
            return measure
        vectors = np.add.reduceat(np.abs(measure.weights)[:, None] * measure.nodes, starts)
        return self.measure(vectors, signs[starts], measure.affine)
