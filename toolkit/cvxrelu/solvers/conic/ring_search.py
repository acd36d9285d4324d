"""Move the neurons of a convex model with a concave penalty, which reweighting alone leaves where they are.

Each neuron is offered a ring of neighbours at its own price. The solver mixes them, the mixture is
summed into one neuron, and the model is solved on those. The outcome counts only if it is better.
"""

from typing import TYPE_CHECKING

import numpy as np

from cvxrelu.numerics import Floats, Ints, scale_rows
from cvxrelu.problem import Measure
from cvxrelu.solvers import clusters
from cvxrelu.solvers.conic.block import Block
from cvxrelu.solvers.conic.iterate import D, Point, Solved
from cvxrelu.solvers.conic.span import matches

if TYPE_CHECKING:
    from cvxrelu.solvers.conic.model import ConicModel

_MAX_STEPS = 40
_MAX_NODES = 2000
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
    pairs = list(zip(blocks, point.measures, strict=True))
    if not 0 < 2 * sum(block.atoms.node_size * measure.width for block, measure in pairs) <= _MAX_NODES:
        return point
    rings, owners = zip(*(_rings(block, measure, radius) for block, measure in pairs), strict=True)
    grids = [block.both_ways(ring.nodes) for block, ring in zip(blocks, rings, strict=True)]
    mixed = model.on_grids(grids, point.measures, size, priced=rings)
    if not isinstance(mixed, Solved):
        return point
    summed = list(map(_summed, blocks, rings, owners, model.support(mixed)))
    solved = model.on_grids([measure.nodes for measure in summed], summed, size)
    return model.sparsest(solved) if isinstance(solved, Solved) else point


def _rings(block: Block, measure: Measure, radius: float) -> tuple[Measure, Ints]:
    """Return the neurons followed by their neighbours, each with its owner's weight, and those owners."""
    rings = [block.atoms.neighbours(node, radius, block.free) for node in measure.nodes]
    owners = np.arange(measure.width).repeat(np.array([len(ring) for ring in rings], dtype=np.intp))
    vectors: Floats = np.vstack([measure.nodes[:0], *rings])
    nodes = scale_rows(1 / block.atoms.norms(vectors).clip(min=1e-100), vectors)
    return measure.extended(nodes, measure.weights[owners]), np.append(np.arange(measure.width), owners)


def _summed(block: Block, rings: Measure, owners: Ints, mixture: Measure) -> Measure:
    """Add up the neurons of each ring, and likewise their opposites."""
    rows = matches(mixture.nodes, np.vstack([rings.nodes, -rings.nodes]))
    both = np.append(owners, owners + owners.max(initial=0) + 1)
    return clusters.summed(mixture.take(rows >= 0), block.atoms, both[rows[rows >= 0]])
