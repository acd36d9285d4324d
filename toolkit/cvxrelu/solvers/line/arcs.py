"""Which neurons of one input are needless, and which are one neuron."""

import numpy as np

from cvxrelu.arrays import Ints
from cvxrelu.oracles.circle import Circle
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.sample import Sample


def tidy(circle: Circle, sample: Sample, measure: Measure) -> Measure:
    """Return a measure with the same values on the data, no greater cost and no needless neuron."""
    n = len(circle.points)
    places = circle.locate(measure.nodes)
    alive = (np.abs(places - (2 * n - 1)) > 1) & (np.abs(measure.weights) > 1e-40 * sample.target_size)
    if not alive.all():
        measure, places = measure.take(alive), places[alive]
    if sample.skip and n == 1:  # all is one constant, and a slope would only cost accuracy
        return Measure.empty(np.array([0, measure.network()(circle.points[0])]))
    if sample.skip:  # the free term takes over all that is affine, so every neuron can face right
        linear = (places == 0) | (places >= 4 * n - 2)
        if (turned := linear | (places > 2 * n)).any():
            measure, places = measure.flipped(turned).take(~linear), places[~linear] % (2 * n)
    elif not sample.penalize_bias:  # a kink beyond the data is one at its edge, plus a free constant
        edges = circle.corners[np.where(measure.nodes[:, 0] > 0, 0, -1)]
        nodes = np.where((places == 4 * n - 1)[:, None], edges, measure.nodes)
        measure = Measure(nodes, measure.weights, measure.affine + measure.weights @ (measure.nodes - nodes))
        places = circle.locate(nodes)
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
