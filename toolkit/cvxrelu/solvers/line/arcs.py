"""Where neurons stand on the circle, and which of them are one neuron.

A *place* is 2i for corner i of the `Circle`, and 2i + 1 for the inside of the arc after it.
"""

import numpy as np

from cvxrelu.arrays import Floats, Ints
from cvxrelu.network import kink_positions
from cvxrelu.oracles.circle import Circle
from cvxrelu.rounding import UNIT
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.sample import Sample


def locate(circle: Circle, nodes: Floats) -> Ints:
    """Return each node's place. A kink within rounding of a data point is at its corner."""
    a, kinks = nodes[:, 0], kink_positions(nodes)
    points, n = circle.points, len(circle.points)
    after = np.searchsorted(points, kinks)
    below, above = points[np.maximum(after - 1, 0)], points[np.minimum(after, n - 1)]
    nearest = np.where(kinks - below < above - kinks, after - 1, after).clip(0, n - 1)
    at_point = np.abs(kinks - points[nearest]) <= 8 * UNIT * np.abs(points[nearest])
    places: Ints = (np.where(at_point, 2 * nearest, 2 * after - 1) + 2 * n * (a < 0)) % (4 * n)
    return places


def tidy(circle: Circle, sample: Sample, measure: Measure) -> Measure:
    """Return a measure with the same values on the data, no greater cost and no needless neuron."""
    n = len(circle.points)
    places = locate(circle, measure.nodes)
    alive = (np.abs(places - (2 * n - 1)) > 1) & (np.abs(measure.weights) > 1e-40 * sample.target_size)
    measure, places = measure.take(alive), places[alive]
    if sample.skip and n == 1:  # all is one constant, and a slope would only cost accuracy
        return Measure.empty(np.array([0, measure.network()(circle.points[0])]))
    if sample.skip:  # the free term takes over all that is affine, so every neuron can face right
        linear = (places == 0) | (places >= 4 * n - 2)
        measure = measure.flipped(linear | (places > 2 * n)).take(~linear)
        places = places[~linear] % (2 * n)
    elif not sample.penalize_bias:  # a kink beyond the data is one at its edge, plus a free constant
        edges = circle.corners[np.where(measure.nodes[:, 0] > 0, 0, -1)]
        nodes = np.where((places == 4 * n - 1)[:, None], edges, measure.nodes)
        measure = Measure(nodes, measure.weights, measure.affine + measure.weights @ (measure.nodes - nodes))
        places = locate(circle, nodes)
    return _merge(sample, measure, (places - 2 * n) % (4 * n))  # counted from the dead arc: none wraps


def _merge(sample: Sample, measure: Measure, places: Ints) -> Measure:
    """Add up neurons of one sign on one closed arc.

    On an arc the values are linear in |c| node, and phi of a norm is subadditive.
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
    return sample.measure(vectors, signs[starts], measure.affine)
