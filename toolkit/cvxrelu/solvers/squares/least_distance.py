"""The weighted l1 problem on a small grid of nodes, without the cost of building a CVXPY model.

The dual problem asks for the shortest z with columns . z >= columns . target - costs, where the costs are
the marginal penalties. Lawson and Hanson solve such a least-distance problem by one nonnegative
least-squares fit, whose answer has exact zeros.
"""

import numpy as np
from scipy.optimize import nnls

from cvxrelu.numerics import Floats
from cvxrelu.problem import Measure, Spec

MAX_NODES = 400
"""On a larger grid a sparse conic solver is quicker."""


def solve_on_small_grid(spec: Spec, measure: Measure, nodes: Floats) -> Measure | None:
    """Take one reweighted-l1 step for one output, as `grid_model.solve_on_grid` does.

    Return None if the free terms already fit the targets, or if the least-squares solver fails.
    """
    grid = measure.extended(nodes).pooled()
    loss = spec.least_squares(grid.nodes).reduced()
    matrix = loss.matrix()
    given, free = (
        np.column_stack([matrix[:, : grid.width], loss.target[: len(matrix)]]),
        matrix[:, grid.width :],
    )
    explained = np.linalg.lstsq(free, given)[0]
    rest = given - free @ explained
    norms = np.linalg.norm(rest, axis=0)
    # A column that the free terms span gets an infinite norm, which scales it to 0.
    norms[norms <= 1e-13 * np.linalg.norm(given, axis=0)] = np.inf
    if norms[-1] == np.inf:
        return None
    columns, target = rest[:, :-1] / norms[:-1], rest[:, -1] / norms[-1]
    columns, costs = (
        np.hstack([columns, -columns]),
        np.tile(spec.marginal_penalties(grid) / norms[:-1] / norms[-1], 2),
    )
    excess = target @ columns - costs
    try:
        multipliers = nnls(np.vstack([columns, excess]), np.eye(1, len(target) + 1, len(target))[0])[0]
    except RuntimeError:
        # `nnls` has reached its limit on iterations.
        return None
    weights = np.subtract(*multipliers.reshape(2, -1)) / (1 - excess @ multipliers) * norms[-1] / norms[:-1]
    affine = spec.free.basis.T @ (explained @ np.append(-weights, 1))
    return Measure(grid.nodes, weights, affine).take(weights != 0)
