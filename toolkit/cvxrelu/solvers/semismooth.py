"""Semismooth Newton on the outer weights (Pieper and Petrosyan, section 4.1).

Write J = F(c) + alpha |c|_1 with F smooth. Its stationary points are c = shrink(v) for the roots v of
the normal map, grad F(c) + (v - c) / step. The shrinkage puts exact zeros in c at every iterate.

Neighbouring nodes have nearly equal columns, so full steps overshoot by far. A proximal term
rho |c - c_0|^2 / 2 keeps them short, and rho falls whenever the Newton iteration succeeds.
"""

import numpy as np
from scipy import linalg

from cvxrelu.arrays import Floats
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.outer import OuterProblem
from cvxrelu.solvers.problem import Problem

_MAX_SUBPROBLEMS = 60
_MAX_NEWTON_STEPS = 10


def semismooth_newton(problem: Problem, measure: Measure) -> Measure:
    """Return stationary weights for one output on the measure's nodes, without the neurons that became 0."""
    outer, weights = OuterProblem(problem, measure.nodes), measure.weights
    value, rho = outer.objective(weights[:, None]), 1e7 * outer.ridge
    for _ in range(_MAX_SUBPROBLEMS if measure.width else 0):
        noise = problem.noise(measure, value)
        trial, converged = _root(outer, weights, rho)
        gain = value - outer.objective(trial[:, None])
        if gain >= -noise:
            weights, value = trial, value - gain
        if (converged and abs(gain) <= noise and rho <= 1e3 * outer.ridge) or problem.clock.expired:
            break
        rho = (
            max(rho / 10, outer.ridge)
            if converged and gain >= -noise
            else rho * (1.0 if gain > noise else 5.0)
        )
    return outer.measure(weights[:, None])


def _root(outer: OuterProblem, centre: Floats, rho: float) -> tuple[Floats, bool]:
    """Run Newton's method on the normal map of J + rho |c - centre|^2 / 2; say if its support settled."""
    alpha, penalty, weights = outer.problem.alpha, outer.problem.penalty, centre

    def force(c: Floats) -> Floats:
        """Minus the gradient of F."""
        smooth = alpha * (penalty.derivative(np.abs(c)) - 1) * np.sign(c)
        return np.asarray(outer.correlations(c[:, None])[:, 0] - smooth - rho * (c - centre))

    # v is c + step alpha sign(c) on the support and step times the force elsewhere, so the step cancels.
    pull = predicted = force(weights)
    active = (weights != 0) | (np.abs(pull) > alpha * (1 + 1e-11))
    for _ in range(_MAX_NEWTON_STEPS if active.any() else 0):
        signs = np.sign(np.where(weights != 0, weights, predicted))[active]
        bend = alpha * penalty.second_derivative(np.abs(weights[active]))
        for diagonal in (rho + bend, np.full(len(bend), rho)):
            hessian = outer.gram[np.ix_(active, active)] + np.diag(diagonal)
            _, change, failure = linalg.lapack.dposv(
                hessian.T, pull[active] - alpha * signs, overwrite_a=True
            )
            if not failure:
                break
        else:
            return centre, False
        moved, stays = weights.copy(), active.copy()
        moved[active] += change
        stays[active] = moved[active] * signs > 0
        predicted = pull - outer.gram @ (moved - weights)
        enters = ~active & (np.abs(predicted) > alpha * (1 + 1e-11))
        weights, settled = moved * stays, not enters.any() and (stays == active).all()
        active, pull = stays | enters, force(weights)
        if settled or not active.any():
            return weights, True
    return weights, not active.any()
