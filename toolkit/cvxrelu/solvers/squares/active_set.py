"""Find the best outer weights on fixed nodes, by active-set steps."""

from itertools import chain

import numpy as np

from cvxrelu.numerics import Clock, Floats, Mask, row_dots, row_norms
from cvxrelu.problem import Measure, Spec
from cvxrelu.solvers.squares import bounded_qp
from cvxrelu.solvers.squares.outer import OuterProblem

_MAX_STEPS = 40
# An l1 descent stops once a step gains less than this fraction of what all its steps have gained. The oracle
# moves the nodes of an l1 fit, and while that gains much, the weights need not be exact.
_L1_PRECISION = 1e-3
# With l1 and one output the quadratic model is exact, and further steps only correct its rounding. They are left out
# after a step that gains this fraction of the objective, since more rounds will follow.
_GAIN_OF_ONE_STEP = 1e-6


def solve_weights(spec: Spec, measure: Measure, clock: Clock, precision: float = 0.0) -> Measure:
    """Descend to a stationary point in the weights, and drop the neurons that reach 0.

    A weight is a size s >= 0 times a direction. Each step minimises a quadratic model over the sizes, within
    their bounds, and for several outputs over rotations of the directions too. The descent also stops once a
    step gains less than `precision` times the objective.
    """
    outer = OuterProblem(spec, measure.nodes)
    weights = measure.weights.reshape(measure.width, outer.target.shape[1])
    initial = value = outer.objective(weights)
    is_quadratic = spec.penalty.linear and weights.shape[1] == 1
    for _ in range(_MAX_STEPS if measure.width else 0):
        noise, before = spec.rounding_error(measure, value), value
        # If the model with the penalty's full curvature fails, less of that curvature is used.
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
        min_gain = max(noise, precision * value, _L1_PRECISION * (initial - value) * spec.penalty.linear)
        is_enough = is_quadratic and before - value > _GAIN_OF_ONE_STEP * value
        if before - value <= min_gain or is_enough or clock.expired:
            break
    return outer.measure(weights)


def _step(
    outer: OuterProblem, weights: Floats, concavity: float, leaving: Mask | bool = False
) -> Floats | None:
    """Return the minimiser of the quadratic model, or None if the model is not convex.

    The model has the fraction `concavity` of the penalty's curvature. The neurons marked as `leaving` start
    at size 0 and do not rotate.
    """
    spec, (count, outputs) = outer.spec, weights.shape
    sizes, p = row_norms(weights), outer.correlations(weights)
    present = (sizes > 1e-9 * sizes.max()) & ~np.asarray(leaving)
    # A neuron of size 0 would enter in the direction of p.
    directions = np.where(sizes[:, None] > 0, weights, p)
    directions = directions / np.maximum(row_norms(directions), 1e-300)[:, None]
    marginal_penalties = spec.alpha * spec.penalty.derivative(sizes)
    diagonal = concavity * spec.alpha * spec.penalty.second_derivative(sizes) * present
    owners, gram = np.arange(count), outer.gram
    if outputs > 1:
        rotations = np.linalg.svd(directions[present, None, :])[2][:, 1:].reshape(-1, outputs)
        owners = np.append(owners, np.flatnonzero(present).repeat(outputs - 1))
        directions, gram = np.vstack([directions, rotations]), gram[np.ix_(owners, owners)]
        diagonal = np.append(diagonal, marginal_penalties[owners[count:]] / sizes[owners[count:]])
    hessian = directions @ directions.T if outputs > 1 else directions * directions.T
    hessian *= gram
    hessian.flat[:: len(owners) + 1] += diagonal + outer.ridge
    # The rotations come after the sizes. They have no marginal penalty and no lower bound.
    rhs = row_dots(p[owners], directions)
    lower, free = np.full(len(owners), -np.inf), np.ones(len(owners), dtype=bool)
    rhs[:count] -= marginal_penalties
    lower[:count], free[:count] = -sizes, present
    step = bounded_qp.solve(hessian, rhs, lower, free, 1e-11 * spec.alpha)
    if step is None or not np.isfinite(step).all():
        return None
    vanishing = step[:count] <= -sizes
    # A weight that goes to 0 cannot also rotate, so the step is solved again without its rotation.
    if outputs > 1 and (vanishing & present).any():
        return _step(outer, weights, concavity, vanishing | leaving)
    moved = weights.copy()
    np.add.at(moved, owners, step[:, None] * directions)
    return np.where(vanishing[:, None], 0.0, moved)
