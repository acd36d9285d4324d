"""The weighted l1 problem on a finite grid of nodes, as a CVXPY model."""

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxrelu.numerics import Floats
from cvxrelu.problem import Measure, Options, Spec
from cvxrelu.solvers import gateway


class GridLoss:
    """The squared loss in the weights of some `nodes` and in the free terms, as a CVXPY expression.

    The variables for the free terms are changes from the affine term of `measure`.

    Solvers have absolute tolerances. So the weights are measured in a `unit` that follows the data, and the
    loss is measured in alpha times that unit. The model is then the same in any units of y.
    """

    def __init__(self, spec: Spec, nodes: Floats, measure: Measure) -> None:
        sample, self.basis, self.affine = spec.sample, spec.free.basis, measure.affine
        rest = sample.targets - sample.points @ measure.affine if measure.affine.any() else None
        squares = spec.least_squares(nodes, rest).reduced()
        self.chain, self.links = squares.lifted()
        norms = np.sqrt(squares.column_squares()[: len(nodes)])
        self.unit = spec.spread / (float(np.median(norms[norms > 0])) if norms.any() else 1.0) or 1.0
        self.state = cp.Variable((len(squares.scale), sample.outputs))
        self.free = cp.Variable((len(spec.free), sample.outputs))
        root = np.sqrt(spec.alpha * self.unit)
        scale = squares.scale[:, None] * (self.unit / root)
        target = squares.target.reshape(self.state.shape) / root
        self.loss = cp.sum_squares(cp.multiply(scale, self.state) - target) / 2

    def link(self, parts: cp.Variable, columns: sparse.sparray) -> cp.Constraint:
        """Return the constraint that the nodes' weights are columns @ parts."""
        links = self.links.tocsc()
        neurons = (links[:, : columns.shape[0]] @ columns) @ parts
        return self.chain.tocsc() @ self.state == (
            neurons + links[:, columns.shape[0] :] @ self.free if self.free.size else neurons
        )

    def solved_affine(self) -> Floats:
        """Return the affine term of the solution."""
        if not self.free.size:
            return self.affine
        return np.asarray(
            self.affine + self.unit * (self.basis.T @ self.free.value).reshape(self.affine.shape)
        )


def solve_on_grid(spec: Spec, measure: Measure, nodes: Floats, options: Options) -> Measure | None:
    """Take one reweighted-l1 step; for the l1 penalty, that solves the problem on the grid.

    The concave phi lies below its tangents, so the l1 problem with cost alpha phi'(|c_n|) on the
    present neurons and alpha on all other nodes lies above J and touches it at `measure`.
    Returns None if the solver gave no point.
    """
    sample, grid = spec.sample, measure.extended(nodes).pooled()
    fit, costs = GridLoss(spec, grid.nodes, measure), spec.marginal_penalties(grid) / spec.alpha
    columns = sparse.eye_array(grid.width, format="csc")
    # Splitting each weight into a positive and a negative part keeps the model a quadratic program.
    if sample.outputs == 1:
        parts, columns = cp.Variable((2 * grid.width, 1)), sparse.hstack([columns, -columns], format="csc")
        cost, cone = np.tile(costs, 2) @ parts, parts >= 0
    else:
        parts, sizes = cp.Variable((grid.width, sample.outputs)), cp.Variable(grid.width)
        cost, cone = costs @ sizes, cp.norm(parts, axis=1) <= sizes
    model = cp.Problem(cp.Minimize(fit.loss + cost), [cone, fit.link(parts, columns)])
    if not gateway.solve(model, options.cvxpy_solver, options.clock):
        return None

    # An interior-point solution has no exact zeros. But at the optimum either a weight is 0 or its slack in
    # |p| <= cost is, so a weight is dropped where it is small beside its slack.
    slack = 0.01 * cone.dual_value.reshape(2, -1).min(axis=0) if sample.outputs == 1 else 1e-7
    weights = fit.unit * (columns @ parts.value).reshape(grid.weights.shape)
    solved = Measure(grid.nodes, weights, fit.solved_affine())
    return solved.take(solved.sizes > fit.unit * np.maximum(slack, 1e-13))
