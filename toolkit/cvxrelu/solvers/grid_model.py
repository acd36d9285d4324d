"""The weighted l1 problem on a finite grid of nodes, as a CVXPY model."""

import cvxpy as cp
import numpy as np

from cvxrelu.arrays import Floats
from cvxrelu.solvers import conic
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Problem


def solve_on_grid(problem: Problem, measure: Measure, violators: Floats, solver: str) -> Measure | None:
    """Take one reweighted-l1 step; for the l1 penalty, that solves the problem on the grid.

    The concave phi lies below its tangents, so the l1 problem with cost alpha phi'(|c_n|) on the
    present neurons and alpha on all other nodes lies above J and touches it at `measure`.
    Returns None if the solver gave no point.
    """
    sample = problem.sample
    half = problem.geometry.grid(measure, violators)
    offered = half if sample.skip else np.vstack([half, -half])
    grid = measure.extended(offered, np.zeros(len(offered))).pooled()
    values = sample.targets - sample.points @ measure.affine
    loss = problem.geometry.least_squares(grid.nodes, values)
    chain, links = loss.lifted()

    # Solvers' tolerances are absolute. So weights are measured in a unit that follows the data, and
    # the objective in alpha times that unit: the model is then the same in any units of y.
    norms = np.sqrt(loss.column_squares()[: grid.width])
    unit = sample.spread / (float(np.median(norms[norms > 0])) if norms.any() else 1.0) or 1.0
    parts = cp.Variable((2, grid.width))  # the positive and the negative part of the weights
    free = cp.Variable(len(sample.free))
    state = cp.Variable(len(loss.scale))
    misfit = (cp.multiply(loss.scale * unit, state) - loss.target) / np.sqrt(problem.alpha * unit)
    nonnegative = parts >= 0
    model = cp.Problem(
        cp.Minimize(cp.sum_squares(misfit) / 2 + cp.sum(parts @ (problem.prices(grid) / problem.alpha))),
        [nonnegative, chain.tocsc() @ state == links.tocsc() @ cp.hstack([parts[0] - parts[1], free])],
    )
    if not conic.solve(model, solver, problem.clock.remaining):
        return None

    # An interior point has no zeros. But of a weight and its slack in |p| <= cost, one is 0 at the
    # optimum: the larger tells which.
    weights = parts.value[0] - parts.value[1]
    support = np.abs(weights) > np.maximum(0.01 * nonnegative.dual_value.min(axis=0), 1e-13)
    affine = measure.affine + unit * free.value @ sample.free
    return Measure(grid.nodes, unit * weights, affine).take(support)
