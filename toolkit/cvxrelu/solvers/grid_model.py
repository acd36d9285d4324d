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
    Returns None if the model is too dense for a conic solver, or if that gave no point.
    """
    sample = problem.sample
    half = problem.geometry.grid(measure, violators)
    if half is None:
        return None
    grid = measure.extended(half if sample.skip else np.vstack([half, -half])).pooled()
    loss = problem.geometry.least_squares(
        grid.nodes, sample.targets - sample.points @ measure.affine
    ).reduced()
    chain, links = loss.lifted()

    # Solvers' tolerances are absolute. So weights are measured in a unit that follows the data, and
    # the objective in alpha times that unit: the model is then the same in any units of y.
    norms = np.sqrt(loss.column_squares()[: grid.width])
    unit = sample.spread / (float(np.median(norms[norms > 0])) if norms.any() else 1.0) or 1.0
    weights, free = cp.Variable((grid.width, sample.outputs)), cp.Variable((len(sample.free), sample.outputs))
    state = cp.Variable((len(loss.scale), sample.outputs))
    if sample.outputs == 1:  # a positive and a negative part keep the model a plain QP
        parts = cp.Variable((grid.width, 2))
        weights, sizes, cone = parts[:, :1] - parts[:, 1:], cp.sum(parts, axis=1), parts >= 0
    else:
        sizes = cp.Variable(grid.width)
        cone = cp.norm(weights, axis=1) <= sizes
    misfit = cp.multiply(loss.scale[:, None] * unit, state) - loss.target.reshape(state.shape)
    model = cp.Problem(
        cp.Minimize(
            cp.sum_squares(misfit / np.sqrt(problem.alpha * unit)) / 2
            + problem.prices(grid) / problem.alpha @ sizes
        ),
        [cone, chain.tocsc() @ state == links.tocsc() @ cp.vstack([weights, free])],
    )
    if not conic.solve(model, solver, problem.clock.remaining):
        return None

    # An interior point has no zeros. But of a weight and its slack in |p| <= cost, one is 0 at the
    # optimum: the larger tells which.
    slack = 0.01 * cone.dual_value.min(axis=1) if sample.outputs == 1 else 1e-7
    affine = measure.affine + unit * (sample.free.T @ free.value).reshape(measure.affine.shape)
    solved = Measure(grid.nodes, unit * weights.value.reshape(grid.weights.shape), affine)
    return solved.take(solved.sizes > unit * np.maximum(slack, 1e-13))
