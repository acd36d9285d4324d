"""Move the neurons of a convex model with a concave penalty, which reweighting alone leaves where they are.

Each neuron is offered a ring of neighbours at its own price. The solver mixes them, the mixture is
summed into one neuron, and the model is solved on those. The outcome counts only if it is better.
"""

import numpy as np
from scipy.linalg import null_space

from cvxrelu.arrays import Floats, by_row, group_sums
from cvxrelu.solvers.convex.model import Convex, D, Point, Solved
from cvxrelu.solvers.convex.span import both_ways, matches
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.sample import Sample

_MAX_STEPS = 40
_MOST_NODES = 2000
_RADII = (0.03, 2e-4)  # the first and the least, as angles once the data is whitened


def slide(model: Convex[D], point: Point, most: float = np.inf) -> Point:
    """Return a point that is no worse, with at `most` so many neurons."""
    radius, least = _RADII
    for _ in range(_MAX_STEPS):
        if radius < least or model.clock.expired:
            break
        moved = _moved(model, point, radius)
        if sum(measure.width for measure in moved.measures) > most:
            moved = point
        if not moved.objective < point.objective - 1e-5 * abs(point.objective):
            radius /= 4
        point = min(point, moved, key=lambda each: each.objective)
    return point


def _moved(model: Convex[D], point: Point, radius: float) -> Point:
    samples, size = [site.sample for site in model.sites], abs(point.objective)
    if not 0 < 2 * sum(measure.nodes.size for measure in point.measures) <= _MOST_NODES:
        return point
    rings = [_rings(sample, measure, radius) for sample, measure in zip(samples, point.measures, strict=True)]
    grids = [both_ways(sample, ring.nodes) for sample, ring in zip(samples, rings, strict=True)]
    mixed = model.on_grids(grids, point.measures, size, priced=rings)
    if not isinstance(mixed, Solved):
        return point
    parts = zip(samples, point.measures, rings, model.support(mixed), strict=True)
    summed = [_summed(sample, before.width, ring, mixture) for sample, before, ring, mixture in parts]
    solved = model.on_grids([measure.nodes for measure in summed], summed, size)
    return model.sparsest(solved) if isinstance(solved, Solved) else point


def _rings(sample: Sample, measure: Measure, radius: float) -> Measure:
    """Return each neuron followed by its neighbours, all with its weight."""
    basis, rings = sample.with_skip.free, []
    values = sample.points @ basis.T
    for node in measure.nodes:
        whitened = (sample.weights * (sample.points @ node)) @ values
        sideways = null_space(whitened[None]).T[: len(basis) - 1] @ basis * np.linalg.norm(whitened)
        rings.append(node + radius * np.vstack([0 * node, sideways, -sideways]))
    vectors: Floats = np.reshape(rings, (-1, len(sample.metric)))
    norms = sample.norms(vectors)
    norms[:: 2 * len(basis) - 1] = 1  # the neuron itself stays as it is, bit for bit
    weights = measure.weights.repeat(2 * len(basis) - 1)
    return Measure(by_row(1 / norms.clip(min=1e-100), vectors), weights, measure.affine)


def _summed(sample: Sample, width: int, rings: Measure, mixture: Measure) -> Measure:
    """Add up the neurons of each ring, and likewise their opposites."""
    rows = matches(mixture.nodes, np.vstack([rings.nodes, -rings.nodes]))
    mixture, owners = mixture.take(rows >= 0), rows[rows >= 0] * width // max(rings.width, 1)
    signs = np.sign(group_sums(owners, mixture.weights, 2 * width))
    vectors = group_sums(owners, by_row(mixture.weights, mixture.nodes), 2 * width)
    return sample.measure(by_row(signs, vectors), signs, mixture.affine)
