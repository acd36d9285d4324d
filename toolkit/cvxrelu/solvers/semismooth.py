"""Semismooth Newton on the outer weights (Pieper and Petrosyan, section 4.1).

Write J = F(c) + alpha |c|_1 with F smooth. Its stationary points are c = shrink(v) for the roots v of
the normal map, grad F(c) + (v - c) / step. The shrinkage puts exact zeros in c at every iterate.

Neighbouring nodes have nearly equal columns, so full steps overshoot by far. A proximal term
rho |c - c_0|^2 / 2 keeps them short, and rho falls whenever the Newton iteration succeeds.
"""

import numpy as np
from scipy import linalg

from cvxrelu.arrays import Floats, by_row, sizes_of
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.outer import OuterProblem, add_penalty_hessian
from cvxrelu.solvers.problem import Problem

_MAX_SUBPROBLEMS = 60
_MAX_NEWTON_STEPS = 10


def semismooth_newton(problem: Problem, measure: Measure) -> Measure:
    """Return stationary weights on the measure's nodes, without the neurons that became 0."""
    outer = OuterProblem(problem, measure.nodes)
    weights = measure.weights.reshape(measure.width, outer.target.shape[1])
    value, rho = outer.objective(weights), 1e7 * outer.ridge
    for _ in range(_MAX_SUBPROBLEMS if measure.width else 0):
        noise = problem.noise(measure, value)
        trial, converged = _root(outer, weights, rho)
        gain = value - outer.objective(trial)
        if gain >= -noise:
            weights, value = trial, value - gain
        if (converged and abs(gain) <= noise and rho <= 1e3 * outer.ridge) or problem.clock.expired:
            break
        rho = (
            max(rho / 10, outer.ridge)
            if converged and gain >= -noise
            else rho * (1.0 if gain > noise else 5.0)
        )
    return outer.measure(weights)


def _root(outer: OuterProblem, centre: Floats, rho: float) -> tuple[Floats, bool]:
    """Run Newton's method on the normal map of J + rho |c - centre|^2 / 2; say if its support settled."""
    problem, weights = outer.problem, centre
    step = 1 / rho

    def force(c: Floats) -> Floats:
        """Minus the gradient of F."""
        sizes = sizes_of(c)
        smooth = problem.alpha * (problem.penalty.derivative(sizes) - 1) / np.where(sizes > 0, sizes, 1)
        return outer.correlations(c) - by_row(smooth, c) - rho * (c - centre)

    # Start from the v that has these weights as its shrinkage, and lets violated nodes just enter.
    pull, sizes = force(weights), sizes_of(weights)
    directions = np.where(sizes[:, None] > 0, weights, pull)
    active = (sizes > 0) | (sizes_of(pull) > problem.alpha * (1 + 1e-11))
    for _ in range(_MAX_NEWTON_STEPS):
        units = by_row(1 / sizes_of(directions[active]), directions[active])
        held = np.maximum(
            sizes_of(weights[active]), 1e-6 * step * problem.alpha * (weights.shape[1] > 1) + 1e-200
        )
        gram = outer.gram[np.ix_(active, active)] + rho * np.eye(len(units))
        residual = (pull[active] - problem.alpha * units).ravel()
        for concavity in (1.0, 0.0) if len(units) else ():
            hessian = add_penalty_hessian(problem, gram, by_row(held, units), concavity)
            _, change, failure = linalg.lapack.dposv(hessian.T, residual, overwrite_a=True)
            if not failure:
                break
        else:
            return (centre, False) if len(units) else (weights, True)
        moved = np.zeros_like(weights)
        moved[active] = weights[active] + change.reshape(units.shape)
        # The new v is moved + step alpha units on the support, and step times the force elsewhere.
        stays = np.zeros(len(weights), dtype=bool)
        stays[active] = np.einsum("ij,ij->i", moved[active], units) > 0
        linear = pull - outer.gram @ (moved - weights)
        enters = ~active & (sizes_of(linear) > problem.alpha * (1 + 1e-11))
        weights = by_row(stays, moved)
        if not enters.any() and (stays == active).all():
            return weights, True
        active, directions, pull = stays | enters, np.where(stays[:, None], weights, linear), force(weights)
    return weights, False
