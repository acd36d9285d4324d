"""One network of a conic model."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from cvxrelu.numerics import Floats, Ints, by_row, group_sums, row_dots, sizes_of
from cvxrelu.penalties import Penalty
from cvxrelu.problem import Atoms, FreeTerms, KnotAtoms, Measure
from cvxrelu.problem.measure import halved
from cvxrelu.solvers import facings
from cvxrelu.solvers.conic.span import BandedSpan, DenseSpan, Span

_CLOSE = 3e-3  # the angle, once the points are whitened, within which two neurons stand for one between them


@dataclass(frozen=True)
class Block:
    """Its variables count from a `baseline` without neurons, and the model may charge it several `penalties`."""

    atoms: Atoms
    free: FreeTerms
    baseline: Measure
    penalties: tuple[Penalty, ...] = ()

    def both_ways(self, nodes: Floats) -> Floats:
        """Return the nodes and their opposites, which a free affine term makes needless."""
        half = halved(nodes)
        return half if self.free.skip else np.vstack([half, -half])

    def span(self, nodes: Floats) -> Span:
        """Return every network on these nodes, as CVXPY variables."""
        kind = BandedSpan if isinstance(self.atoms, KnotAtoms) else DenseSpan
        nodes = nodes if len(nodes) else np.eye(1, len(self.baseline.affine))
        return kind(self.atoms, self.free, self.baseline.affine, nodes)

    def pruned(self, grid: Floats, slacks: Floats, width: int) -> Floats:
        """Return the nodes to keep for the next round."""
        return self.atoms.pruned(grid, slacks, width, not all(penalty.linear for penalty in self.penalties))

    def thinned(self, measure: Measure) -> Measure:
        """Return a network with no greater norm, fewer neurons, and the same values at the points.

        With several outputs, or `curved` atoms, it is only nearly the same network.
        """
        if measure.weights.ndim > 1 or self.atoms.curved:
            measure = facings.unshare(measure, ~self.free.columns)
            return self.summed(measure, self._clusters(measure)) if measure.width else measure
        measure = self.atoms.merged(facings.unshare(measure, ~self.free.columns), self.free)
        if isinstance(self.atoms, KnotAtoms) or measure.width <= len(self.atoms.points):
            return measure
        # By Caratheodory's theorem, one neuron for each point and one for the norm are enough.
        columns = self.atoms.columns(measure.nodes) * np.sign(measure.weights)
        columns = np.vstack([columns, np.full(measure.width, np.abs(columns).mean())])
        try:
            sizes = nnls(columns, columns @ measure.sizes)[0]
        except RuntimeError:  # it ran out of steps
            return measure
        return measure._replace(weights=np.sign(measure.weights) * sizes).take(sizes > 0)

    def summed(self, measure: Measure, groups: Ints) -> Measure:
        """Add up the neurons of each group into one."""
        weights = measure.weights.reshape(measure.width, measure.affine[0].size)
        directions = _unit(group_sums(groups, weights, 1))
        vectors = group_sums(groups, by_row(row_dots(weights, directions[groups]), measure.nodes), 1)
        return self.atoms.measure(vectors, directions.reshape(-1, *measure.affine.shape[1:]), measure.affine)

    def _clusters(self, measure: Measure) -> Ints:
        """Group the neurons that differ little in their nodes and in the directions of their weights."""
        points = self.atoms.points
        whitened = measure.nodes @ (points.T * self.atoms.weights @ points) @ self.free.with_skip.basis.T
        tree = KDTree(np.hstack([_unit(whitened), _unit(measure.weights.reshape(measure.width, -1)) / 10]))
        pairs = tree.sparse_distance_matrix(tree, _CLOSE, output_type="coo_matrix")
        return np.asarray(connected_components(pairs, directed=False)[1], dtype=np.intp)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / sizes_of(vectors).clip(min=1e-300)[:, None])
