"""One network of a convex model, and how its grid of nodes grows."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import nnls

from cvxrelu.arrays import Floats
from cvxrelu.network import kink_positions
from cvxrelu.penalties import Penalty
from cvxrelu.solvers import facings
from cvxrelu.solvers.convex.span import halved, is_chain
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Geometry
from cvxrelu.solvers.sample import Sample

_FIRST_KNOTS = 400
_FIRST_NODES = 40  # of a dense grid, and the fewest that it keeps or takes in a round


@dataclass(frozen=True)
class Site:
    """Where a network is evaluated, and what the model charges for it.

    Attributes
    ----------
    geometry : Geometry
    penalties : tuple of Penalty
        One for each of its norms and penalties that the model uses.
    anchors : array
        For one input, the points that always have a node.
    spacing : float
        For one input, the least distance between kinks of the grid, as a share of the range.
    """

    geometry: Geometry
    penalties: tuple[Penalty, ...]
    anchors: Floats = field(default_factory=lambda: np.zeros(0))
    spacing: float = 0.0

    @property
    def sample(self) -> Sample:
        """The points."""
        return self.geometry.sample

    @property
    def convex(self) -> bool:
        """Whether every penalty is linear."""
        return all(penalty.linear for penalty in self.penalties)

    def first_grid(self, seed: int, knots: int = _FIRST_KNOTS) -> Floats:
        """Return nodes spread over the data, which span all affine functions too."""
        points, rng = self.sample.points, np.random.default_rng(seed)
        if is_chain(self.sample):
            distinct = np.unique(points[:, 0])
            some = distinct[np.linspace(0, len(distinct) - 1, knots).round().astype(int)]
            return self.grown(self._normalised(np.eye(2)), self.sample.baseline, self.corners(some))
        nodes = rng.normal(size=(_FIRST_NODES, points.shape[1])) / np.ptp(points, axis=0).clip(min=1e-100)
        nodes[:, np.ptp(points, axis=0) == 0] = 0
        nodes[:, -1] = -(nodes * points[rng.integers(len(points), size=len(nodes))]).sum(axis=1)
        return self._normalised(np.vstack([nodes, np.eye(points.shape[1])]))

    def grown(self, grid: Floats, measure: Measure, violators: Floats) -> Floats:
        """Return the grid with a network's nodes and the oracle's."""
        if not is_chain(self.sample):
            return halved(np.vstack([grid, measure.nodes, violators[: _FIRST_NODES + measure.width]]))
        start, end = self.sample.points[[0, -1], 0]
        fixed = self.corners(np.append(self.anchors, [start, end]))
        neighbours = self.geometry.grid(measure, violators)
        assert neighbours is not None
        kept: list[Floats] = []
        taken = np.array([-np.inf, np.inf])
        for group in map(halved, (fixed, measure.nodes, violators, neighbours, grid)):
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
        return halved(np.vstack(kept))

    def pruned(self, nodes: Floats, slacks: Floats, width: int) -> Floats:
        """Return the nodes worth keeping. A banded model can afford them all, unless it is solved many times."""
        if not is_chain(self.sample):
            return halved(nodes[np.argsort(slacks, kind="stable")[: 2 * width + _FIRST_NODES]])
        return halved(nodes) if self.convex else self.first_grid(0, _FIRST_NODES)

    def tidied(self, measure: Measure) -> Measure:
        """Return a network with the same values at the points, no greater norm, and fewer neurons."""
        measure = self.geometry.tidy(facings.unshare(measure, ~self.sample.free_columns))
        points = self.sample.points
        if is_chain(self.sample) or not len(points) < measure.width:
            return measure
        # By Caratheodory's theorem, one neuron for each point and one for the norm are enough.
        columns = np.maximum(points @ measure.nodes.T, 0) * np.sign(measure.weights)
        columns = np.vstack([columns, np.full(measure.width, np.abs(columns).mean())])
        try:
            sizes = nnls(columns, columns @ measure.sizes)[0]
        except RuntimeError:  # it ran out of steps
            return measure
        return measure._replace(weights=np.sign(measure.weights) * sizes).take(sizes > 0)

    def corners(self, x: Floats) -> Floats:
        return self._normalised(np.column_stack([np.ones(len(x)), -x]))

    def _normalised(self, vectors: Floats) -> Floats:
        return self.sample.measure(vectors, np.ones(len(vectors)), self.sample.baseline.affine).nodes
