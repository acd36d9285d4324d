"""A local search that moves the neurons of a conic model.

Reweighting alone would leave them where they are.

Each neuron is offered a ring of neighbouring nodes at its own marginal penalty. The solver mixes them, each
ring's mixture is summed into one neuron, and the model is solved on those neurons. The outcome counts only if
it is better.
"""

import numpy as np

from cvxrelu.numerics import Floats, Ints, scale_rows
from cvxrelu.problem import Measure
from cvxrelu.refinement.conic import Block, ConicIterate, D, PrimalPoint
from cvxrelu.solvers import clusters
from cvxrelu.solvers.conic.grid_solver import GridSolver
from cvxrelu.solvers.conic.span import matches, with_opposites

_MAX_STEPS = 40
_MAX_NODES = 2000
# A ring's radius is the angle from a neuron's node to its neighbours, measured after the data is whitened.
_FIRST_RADIUS, _MIN_RADIUS = 0.03, 2e-4


def ring_search(model: GridSolver[D], point: PrimalPoint, most: float = np.inf) -> PrimalPoint:
    """Return a point that is no worse. A move to more than `most` neurons in all is refused."""
    radius = _FIRST_RADIUS
    for _ in range(_MAX_STEPS):
        if radius < _MIN_RADIUS or model.options.clock.expired:
            break
        moved = _moved(model, point, radius)
        if sum(measure.width for measure in moved.measures) > most:
            moved = point
        if not moved.objective < point.objective - 1e-5 * abs(point.objective):
            radius /= 4
        point = min(point, moved, key=lambda each: each.objective)
    return point


def _moved(model: GridSolver[D], point: PrimalPoint, radius: float) -> PrimalPoint:
    """Return the point after one move with rings of this radius, or the same point if the move fails."""
    blocks, size = model.blocks, abs(point.objective)
    pairs = list(zip(blocks, point.measures, strict=True))
    if not 0 < 2 * sum(block.atoms.node_size * measure.width for block, measure in pairs) <= _MAX_NODES:
        return point
    rings, owners = zip(*(_rings(block, measure, radius) for block, measure in pairs), strict=True)
    grids = [with_opposites(block, ring.nodes) for block, ring in zip(blocks, rings, strict=True)]
    mixed = model.on_grids(grids, point.measures, size, slopes_at=rings)
    if not isinstance(mixed, ConicIterate):
        return point
    summed = list(map(_summed, blocks, rings, owners, model.support(mixed)))
    solved = model.on_grids([measure.nodes for measure in summed], summed, size)
    return model.sparsest(solved) if isinstance(solved, ConicIterate) else point


def _rings(block: Block, measure: Measure, radius: float) -> tuple[Measure, Ints]:
    """Return the neurons followed by their neighbours, and the index of each one's ring.

    A ring has the index of the neuron at its centre.

    Each neighbour gets the weight of that neuron, and so the same marginal penalty.
    """
    rings = [block.atoms.neighbours(node, radius, block.free) for node in measure.nodes]
    owners = np.arange(measure.width).repeat(np.array([len(ring) for ring in rings], dtype=np.intp))
    vectors: Floats = np.vstack([measure.nodes[:0], *rings])
    nodes = scale_rows(1 / block.atoms.norms(vectors).clip(min=1e-100), vectors)
    return measure.extended(nodes, measure.weights[owners]), np.append(np.arange(measure.width), owners)


def _summed(block: Block, rings: Measure, owners: Ints, mixture: Measure) -> Measure:
    """Add up the `mixture`'s neurons within each ring, and separately those on its opposite nodes."""
    rows = matches(mixture.nodes, np.vstack([rings.nodes, -rings.nodes]))
    both = np.append(owners, owners + owners.max(initial=0) + 1)
    return clusters.summed(mixture.take(rows >= 0), block.atoms, both[rows[rows >= 0]])
