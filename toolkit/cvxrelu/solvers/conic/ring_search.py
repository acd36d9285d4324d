"""Move the neurons of a convex model with a concave penalty, which reweighting alone leaves where they are.

Each neuron is offered a ring of neighbours at its own price. The solver mixes them, the mixture is
summed into one neuron, and the model is solved on those. The outcome counts only if it is better.
"""

from typing import TYPE_CHECKING

import numpy as np

from cvxrelu.numerics import Floats, by_row
from cvxrelu.problem import Measure
from cvxrelu.solvers.conic.block import Block
from cvxrelu.solvers.conic.iterate import D, Point, Solved
from cvxrelu.solvers.conic.span import matches

if TYPE_CHECKING:
    from cvxrelu.solvers.conic.model import ConicModel

_MAX_STEPS = 40
_MOST_NODES = 2000
_RADII = (0.03, 2e-4)  # the first and the least, as angles once the data is whitened


def ring_search(model: "ConicModel[D]", point: Point, most: float = np.inf) -> Point:
    """Return a point that is no worse, with at `most` so many neurons."""
    radius, least = _RADII
    for _ in range(_MAX_STEPS):
        if radius < least or model.options.clock.expired:
            break
        moved = _moved(model, point, radius)
        if sum(measure.width for measure in moved.measures) > most:
            moved = point
        if not moved.objective < point.objective - 1e-5 * abs(point.objective):
            radius /= 4
        point = min(point, moved, key=lambda each: each.objective)
    return point


def _moved(model: "ConicModel[D]", point: Point, radius: float) -> Point:
    blocks, size = model.blocks, abs(point.objective)
    if not 0 < 2 * sum(measure.nodes.size for measure in point.measures) <= _MOST_NODES:
        return point
    rings = [_rings(block, measure, radius) for block, measure in zip(blocks, point.measures, strict=True)]
    grids = [block.both_ways(ring.nodes) for block, ring in zip(blocks, rings, strict=True)]
    mixed = model.on_grids(grids, point.measures, size, priced=rings)
    if not isinstance(mixed, Solved):
        return point
    parts = zip(blocks, point.measures, rings, model.support(mixed), strict=True)
    summed = [_summed(block, before.width, ring, mixture) for block, before, ring, mixture in parts]
    solved = model.on_grids([measure.nodes for measure in summed], summed, size)
    return model.sparsest(solved) if isinstance(solved, Solved) else point


def _rings(block: Block, measure: Measure, radius: float) -> Measure:
    """Return each neuron followed by its neighbours, all with its weight."""
    size, neighbours = 2 * len(block.free.with_skip) - 1, block.atoms.neighbours
    rings = [np.vstack([node, neighbours(node, radius, block.free)]) for node in measure.nodes]
    vectors: Floats = np.reshape(rings, (-1, len(measure.affine)))
    norms, weights = block.atoms.norms(vectors), measure.weights.repeat(size, axis=0)
    norms[::size] = 1  # the neuron itself stays as it is, bit for bit
    return Measure(by_row(1 / norms.clip(min=1e-100), vectors), weights, measure.affine)


def _summed(block: Block, width: int, rings: Measure, mixture: Measure) -> Measure:
    """Add up the neurons of each ring, and likewise their opposites."""
    rows = matches(mixture.nodes, np.vstack([rings.nodes, -rings.nodes]))
    mixture, owners = mixture.take(rows >= 0), rows[rows >= 0] * width // max(rings.width, 1)
    return block.summed(mixture, owners)
