"""Replace neurons that nearly coincide by their sum.

That changes the function a little, so a caller must compute the objective again.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from cvxrelu.numerics import Floats, Ints, group_sums, row_dots, row_norms, scale_rows
from cvxrelu.problem import Atoms, FreeTerms, Measure

# Two neurons within this angle, once the points are whitened, stand for one neuron between them.
_MAX_ANGLE = 3e-3


def clustered(measure: Measure, atoms: Atoms, free: FreeTerms) -> Measure:
    """Add up the neurons that differ little in their nodes and in the directions of their weights."""
    if not measure.width:
        return measure
    whitened = measure.nodes @ (atoms.points.T * atoms.weights @ atoms.points) @ free.with_skip.basis.T
    tree = KDTree(np.hstack([_unit(whitened), _unit(measure.weights.reshape(measure.width, -1)) / 10]))
    pairs = tree.sparse_distance_matrix(tree, _MAX_ANGLE, output_type="coo_matrix")
    return summed(measure, atoms, np.asarray(connected_components(pairs, directed=False)[1], dtype=np.intp))


def summed(measure: Measure, atoms: Atoms, clusters: Ints) -> Measure:
    """Add up the neurons of each cluster into one. `clusters` holds the cluster number of each neuron."""
    weights = measure.weights.reshape(measure.width, measure.affine[0].size)
    directions = _unit(group_sums(clusters, weights, 1))
    vectors = group_sums(clusters, scale_rows(row_dots(weights, directions[clusters]), measure.nodes), 1)
    return atoms.sized(vectors, directions.reshape(-1, *measure.affine.shape[1:]), measure.affine)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / row_norms(vectors).clip(min=1e-300)[:, None])
