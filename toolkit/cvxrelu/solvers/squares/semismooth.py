"""Semismooth Newton on the outer weights (Pieper and Petrosyan, section 4.1).

Write J = F(c) + alpha |c|_1 with F smooth. Its stationary points are c = shrink(v) for the roots v of
the normal map, grad F(c) + (v - c) / step. The shrinkage puts exact zeros in c at every iterate.

Neighbouring nodes have nearly equal columns, so full steps overshoot by far. A proximal term
rho |c - c_0|^2 / 2 keeps them short, and rho falls whenever the Newton iteration succeeds.
"""

import numpy as np
from scipy import linalg

from cvxrelu.numerics import Clock, Floats
from cvxrelu.problem import Measure, Spec
from cvxrelu.solvers.squares.outer import OuterProblem

_MAX_SUBPROBLEMS = 60
_MAX_NEWTON_STEPS = 10


def semismooth_newton(spec: Spec, measure: Measure, clock: Clock) -> Measure:
    """Return stationary weights for one output on the measure's nodes, without the neurons that became 0."""
    outer, weights = OuterProblem(spec, measure.nodes), measure.weights
    value, rho = outer.objective(weights[:, None]), 1e7 * outer.ridge
    for _ in range(_MAX_SUBPROBLEMS if measure.width else 0):
        noise = spec.rounding_error(measure, value)
        trial, converged = _solve_subproblem(outer, weights, rho)
        gain = value - outer.objective(trial[:, None])
        if gain >= -noise:
            weights, value = trial, value - gain
        if (converged and abs(gain) <= noise and rho <= 1e3 * outer.ridge) or clock.expired:
            break
        rho = (
            max(rho / 10, outer.ridge)
            if converged and gain >= -noise
            else rho * (1.0 if gain > noise else 5.0)
        )
    return outer.measure(weights[:, None])


def _solve_subproblem(outer: OuterProblem, centre: Floats, rho: float) -> tuple[Floats, bool]:
    """Run Newton's method on the normal map of J + rho |c - centre|^2 / 2.

    Return the weights, and whether the set of nonzero weights stopped changing.
    """
    alpha, penalty, weights = outer.spec.alpha, outer.spec.penalty, centre

    def negative_gradient(c: Floats) -> Floats:
        smooth = alpha * (penalty.derivative(np.abs(c)) - 1) * np.sign(c)
        return np.asarray(outer.correlations(c[:, None])[:, 0] - smooth - rho * (c - centre))

    # The variable v is c + step alpha sign(c) on the support and -step grad F elsewhere, so the step size
    # cancels and is not needed.
    descent = predicted = negative_gradient(weights)
    active = (weights != 0) | (np.abs(descent) > alpha * (1 + 1e-11))
    for _ in range(_MAX_NEWTON_STEPS if active.any() else 0):
        signs = np.sign(np.where(weights != 0, weights, predicted))[active]
        curvature = alpha * penalty.second_derivative(np.abs(weights[active]))
        for diagonal in (rho + curvature, np.full(len(curvature), rho)):
            hessian = outer.gram[np.ix_(active, active)] + np.diag(diagonal)
            _, change, failure = linalg.lapack.dposv(
                hessian.T, descent[active] - alpha * signs, overwrite_a=True
            )
            if not failure:
                break
        else:
            return centre, False
        moved, stays = weights.copy(), active.copy()
        moved[active] += change
        stays[active] = moved[active] * signs > 0
        predicted = descent - outer.gram @ (moved - weights)
        enters = ~active & (np.abs(predicted) > alpha * (1 + 1e-11))
        weights, settled = moved * stays, not enters.any() and (stays == active).all()
        active, descent = stays | enters, negative_gradient(weights)
        if settled or not active.any():
            return weights, True
    return weights, not active.any()
