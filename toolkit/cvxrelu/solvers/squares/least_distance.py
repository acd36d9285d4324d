"""The weighted l1 problem on a small grid of nodes, without the cost of building a CVXPY model.

Its dual asks for the shortest z with columns . z >= columns . target - price. Lawson and Hanson
solve such a least-distance problem by one nonnegative least-squares fit, whose answer has exact zeros.
"""

import numpy as np
from scipy.optimize import nnls

from cvxrelu.numerics import Floats
from cvxrelu.problem import Measure, Spec

MAX_NODES = 400
"""On a larger grid a sparse conic solver is quicker."""


def solve_on_small_grid(spec: Spec, measure: Measure, nodes: Floats) -> Measure | None:
    """Do what `grid_model.solve_on_grid` does, for one output."""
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
    norms[norms <= 1e-13 * np.linalg.norm(given, axis=0)] = np.inf  # the free terms do all that these can
    if norms[-1] == np.inf:
        return None
    columns, target = rest[:, :-1] / norms[:-1], rest[:, -1] / norms[-1]
    columns, prices = np.hstack([columns, -columns]), np.tile(spec.prices(grid) / norms[:-1] / norms[-1], 2)
    excess = target @ columns - prices
    try:
        shares = nnls(np.vstack([columns, excess]), np.eye(1, len(target) + 1, len(target))[0])[0]
    except RuntimeError:  # it ran out of steps
        return None
    weights = np.subtract(*shares.reshape(2, -1)) / (1 - excess @ shares) * norms[-1] / norms[:-1]
    affine = spec.free.basis.T @ (explained @ np.append(-weights, 1))
    return Measure(grid.nodes, weights, affine).take(weights != 0)
