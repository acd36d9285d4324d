"""The best outer weights on fixed nodes, by active-set steps."""

from itertools import chain

import numpy as np

from cvxrelu.numerics import Clock, Floats, Mask, row_dots, row_norms
from cvxrelu.problem import Measure, Spec
from cvxrelu.solvers.squares import bounded_qp
from cvxrelu.solvers.squares.outer import OuterProblem

_MAX_STEPS = 40
_L1_PRECISION = 1e-3


def solve_weights(spec: Spec, measure: Measure, clock: Clock, precision: float = 0.0) -> Measure:
    """Descend to a stationary point in the weights, and drop the neurons that reach 0.

    A weight is a size s >= 0 times a direction. Each step minimises a quadratic model over the
    sizes, within their bounds, and for several outputs over turns of the directions too.
    """
    outer = OuterProblem(spec, measure.nodes)
    weights = measure.weights.reshape(measure.width, outer.target.shape[1])
    first = value = outer.objective(weights)
    for _ in range(_MAX_STEPS if measure.width else 0):
        noise, before = spec.noise(measure, value), value
        for concavity in (0.0,) if spec.penalty.linear else (1.0, 0.5, 0.0):
            target = _step(outer, weights, concavity)
            if target is None:
                continue
            shorter = () if concavity else 0.25 ** np.arange(1, 8)
            trials = chain([target], (weights + length * (target - weights) for length in shorter))
            scored = ((trial, outer.objective(trial)) for trial in trials)
            if better := next((pair for pair in scored if pair[1] <= value + noise), None):
                weights, value = better
                break
        # The nodes of l1 are the oracle's to move, and while those gain much the weights need not be exact.
        enough = max(noise, precision * value, _L1_PRECISION * (first - value) * spec.penalty.linear)
        if before - value <= enough or clock.expired:
            break
    return outer.measure(weights)


def _step(
    outer: OuterProblem, weights: Floats, concavity: float, leaving: Mask | bool = False
) -> Floats | None:
    """Return the minimiser of the quadratic model, or None if the model is not convex."""
    spec, (count, outputs) = outer.spec, weights.shape
    sizes, p = row_norms(weights), outer.correlations(weights)
    present = (sizes > 1e-9 * sizes.max()) & ~np.asarray(leaving)
    directions = np.where(sizes[:, None] > 0, weights, p)  # an absent neuron would enter along p
    directions = directions / np.maximum(row_norms(directions), 1e-300)[:, None]
    prices = spec.alpha * spec.penalty.derivative(sizes)
    diagonal = concavity * spec.alpha * spec.penalty.second_derivative(sizes) * present
    owners, gram = np.arange(count), outer.gram
    if outputs > 1:
        turns = np.linalg.svd(directions[present, None, :])[2][:, 1:].reshape(-1, outputs)
        owners = np.append(owners, np.flatnonzero(present).repeat(outputs - 1))
        directions, gram = np.vstack([directions, turns]), gram[np.ix_(owners, owners)]
        diagonal = np.append(diagonal, prices[owners[count:]] / sizes[owners[count:]])
    hessian = directions @ directions.T if outputs > 1 else directions * directions.T
    hessian *= gram
    hessian[np.diag_indices_from(hessian)] += diagonal + outer.ridge
    extra = (0, len(owners) - count)
    rhs = row_dots(p[owners], directions) - np.pad(prices, extra)
    lower, free = np.pad(-sizes, extra, constant_values=-np.inf), np.pad(present, extra, constant_values=True)
    step = bounded_qp.solve(hessian, rhs, lower, free, 1e-11 * spec.alpha)
    if step is None or not np.isfinite(step).all():
        return None
    vanishing = step[:count] <= -sizes
    if outputs > 1 and (vanishing & present).any():  # a weight that goes to 0 cannot also turn
        return _step(outer, weights, concavity, vanishing | leaving)
    moved = weights.copy()
    np.add.at(moved, owners, step[:, None] * directions)
    return np.where(vanishing[:, None], 0.0, moved)
