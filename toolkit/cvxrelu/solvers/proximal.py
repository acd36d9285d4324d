"""Proximal gradient descent on nodes and weights together: the paper's first-order training."""

import numpy as np

from cvxrelu.arrays import Floats, by_row, sizes_of
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Problem

_STEPS = 300


def proximal_gradient(problem: Problem, measure: Measure) -> Measure:
    """Alternate a proximal step on the weights with a gradient step on the nodes. J does not rise.

    Each has its own length, found by backtracking. The weights' step starts from an extrapolated
    point, as in Nesterov's method, for as long as that descends.
    """
    sample, (nodes, weights, _) = problem.sample, measure

    def evaluate(nodes: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
        """Return J, the dual vector and the activations, with the best free term."""
        activations = np.maximum(sample.points @ nodes.T, 0)
        residual = sample.targets - activations @ weights
        residual = residual - sample.points @ sample.best_free_term(residual)
        return (
            problem.objective(Measure(nodes, weights, measure.affine), residual),
            by_row(sample.weights, residual),
            activations,
        )

    value, dual, activations = evaluate(nodes, weights)
    if not measure.width or not activations.any():
        return measure
    step = 1 / np.linalg.norm(by_row(np.sqrt(sample.weights), activations), 2) ** 2
    turn, previous, streak = step, weights, 0
    for _ in range(_STEPS):
        if problem.clock.expired:
            break
        ahead = weights + streak / (streak + 3) * (weights - previous)
        point = ahead + step * activations.T @ evaluate(nodes, ahead)[1]
        sizes = sizes_of(point)
        trial = by_row(
            problem.penalty.prox(sizes, step * problem.alpha) / np.where(sizes > 0, sizes, 1), point
        )
        if (outcome := evaluate(nodes, trial))[0] <= value:
            previous, weights, streak, (value, dual, activations) = weights, trial, streak + 1, outcome
        else:
            step, streak = step if streak else step / 2, 0

        pull = (activations > 0) * (dual.reshape(len(dual), -1) @ weights.reshape(len(weights), -1).T)
        gradient = pull.T @ sample.points
        gradient -= by_row(np.einsum("nj,nj->n", gradient, nodes), nodes * sample.metric)
        moved = nodes + turn * gradient / max(float(sizes_of(weights).max()) ** 2, 1e-300)
        moved = by_row(1 / sample.norms(moved), moved)
        if (outcome := evaluate(moved, weights))[0] < value:
            nodes, turn, (value, dual, activations) = moved, turn * 1.5, outcome
        else:
            turn /= 2
    return sample.with_best_free_term(Measure(nodes, weights, measure.affine).take(sizes_of(weights) > 0))
