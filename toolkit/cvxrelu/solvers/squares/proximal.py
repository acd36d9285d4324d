"""Proximal gradient descent on nodes and weights: Pieper and Petrosyan's first-order training."""

import numpy as np

from cvxrelu.numerics import Clock, Floats, row_norms, scale_rows
from cvxrelu.problem import Measure, Spec

_MAX_STEPS = 300


def proximal_gradient(spec: Spec, measure: Measure, clock: Clock, train_nodes: bool) -> Measure:
    """Alternate a proximal step on the weights with a gradient step on the nodes. J does not rise.

    Each of the two steps has its own length, which is found by backtracking. The step on the weights starts
    from an extrapolated point, as in Nesterov's method, for as long as that descends. Without
    `train_nodes`, the step on the nodes is left out.
    """
    sample, (nodes, weights, _) = spec.sample, measure

    def evaluate(nodes: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
        """Return J, the dual vector and the activations, with the best free term."""
        activations = spec.atoms.columns(nodes)
        residual = spec.free.removed(sample.targets - activations @ weights)
        objective = sample.mean(residual**2) / 2 + spec.cost(Measure(nodes, weights, measure.affine))
        return objective, scale_rows(sample.weights, residual), activations

    value, dual, activations = evaluate(nodes, weights)
    if not measure.width or not activations.any():
        return measure
    step = 1 / np.linalg.norm(scale_rows(np.sqrt(sample.weights), activations), 2) ** 2
    node_step, previous, streak = step, weights, 0
    for _ in range(_MAX_STEPS):
        if clock.expired:
            break
        extrapolated = weights + streak / (streak + 3) * (weights - previous)
        point = extrapolated + step * activations.T @ evaluate(nodes, extrapolated)[1]
        sizes = row_norms(point)
        trial = scale_rows(spec.penalty.prox(sizes, step * spec.alpha) / np.where(sizes > 0, sizes, 1), point)
        if (outcome := evaluate(nodes, trial))[0] <= value:
            previous, weights, streak, (value, dual, activations) = weights, trial, streak + 1, outcome
        else:
            step, streak = step if streak else step / 2, 0
        if not train_nodes:
            continue

        # The nodes move along the part of the negative gradient that is tangent to the sphere.
        factors = spec.atoms.activation.derivative(sample.points @ nodes.T) * (
            dual.reshape(len(dual), -1) @ weights.reshape(len(weights), -1).T
        )
        direction = factors.T @ sample.points * spec.atoms.allowed(nodes)
        direction -= scale_rows(np.einsum("nj,nj->n", direction, nodes), nodes * spec.atoms.metric)
        moved = nodes + node_step * direction / max(float(row_norms(weights).max()) ** 2, 1e-300)
        moved = scale_rows(1 / spec.atoms.norms(moved), moved)
        if (outcome := evaluate(moved, weights))[0] < value:
            nodes, node_step, (value, dual, activations) = moved, node_step * 1.5, outcome
        else:
            node_step /= 2
    return spec.with_best_free_term(Measure(nodes, weights, measure.affine).take(row_norms(weights) > 0))
