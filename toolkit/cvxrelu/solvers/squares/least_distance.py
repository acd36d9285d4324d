"""The weighted l1 problem on a small grid of nodes, without the cost of building a CVXPY model.

The dual problem asks for the shortest z with columns . z >= columns . target - costs, where the costs are
the marginal penalties. Lawson and Hanson solve such a least-distance problem by one nonnegative
least-squares fit, whose answer has exact zeros.
"""

import numpy as np
from scipy.optimize import nnls

from cvxrelu.numerics import Floats, group_sums
from cvxrelu.problem import Measure, Spec

MAX_NODES = 800
"""On a larger grid a sparse conic solver is quicker."""
# A weight keeps the sign of p if |p| at its node is within this share of the weight's cost.
_NEAR_SHARE = 0.1


def solve_on_small_grid(spec: Spec, measure: Measure, nodes: Floats) -> Measure | None:
    """Take one reweighted-l1 step for one output, as `grid_model.solve_on_grid` does, but with some signs fixed.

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
    costs = spec.marginal_penalties(grid) / norms[:-1] / norms[-1]
    # Each weight has a positive and a negative part. Where the dual variable p is close to the cost in size, the
    # part with the other sign is left out, unless the measure uses it. One part always stays, which matters
    # because `nnls` aborts the process if it gets no columns.
    p = (rest[:, -1] - rest[:, :-1] @ grid.weights) @ columns / norms[-1]
    settled = (np.abs(np.abs(p) - costs) < _NEAR_SHARE * costs) & (p * grid.weights >= 0)
    is_negative, owners = np.nonzero([~(settled & (p < 0)), ~(settled & (p > 0))])
    signs = 1 - 2 * is_negative
    columns = columns[:, owners] * signs
    excess = target @ columns - costs[owners]
    try:
        multipliers = nnls(np.vstack([columns, excess]), np.eye(1, len(target) + 1, len(target))[0])[0]
    except RuntimeError:
        # `nnls` has reached its limit on iterations.
        return None
    weights = (
        group_sums(owners, signs * multipliers, grid.width)
        / (1 - excess @ multipliers)
        * norms[-1]
        / norms[:-1]
    )
    affine = spec.free.basis.T @ (explained @ np.append(-weights, 1))
    return Measure(grid.nodes, weights, affine).take(weights != 0)
