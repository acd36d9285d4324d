"""A local search for good kinks or jumps, under any loss and beside any covariates. It proves nothing.

It alternates between the best places for a least-squares model of the loss, with the effects of the
covariates held fixed, and steps in all unknowns at once.
"""

import numpy as np

from cvxrelu.numerics import Floats
from cvxrelu.segmented.fixed_kinks import FixedKinks
from cvxrelu.segmented.least_squares import least_squares_kinks
from cvxrelu.segmented.proof.model import Budget, Fit, Rules, best_of, regressors
from cvxrelu.segmented.proof.scoring import saturated_bound

_MAX_ALTERNATIONS = 4
_MAX_WORK_PER_ALTERNATION = 3e7
_MAX_GAUSS_NEWTON_STEPS = 30
# A rough search goes on while a step gains the loss of this many average sites.
_MIN_ROUGH_GAIN = 8
_ROUGH_WORK = 3e6


def from_two_starts(fitter: FixedKinks, known: Fit, tol: float, budget: Budget) -> Fit:
    """Alternate from a `known` fit and, if there are enough sites, from a fit with many evenly spaced kinks.

    An alternation ends when it meets targets that were already tried. Two sets of targets count as equal if
    the variance of their difference is at most `tol` times that of the residuals.
    """
    starts, tried = [known], list[Floats]()
    many = np.quantile(fitter.sites, np.linspace(0, 1, 3 * fitter.rules.kinks + 8)[1:-1])
    if len(many) < len(fitter.sites) / 3:
        starts.append(FixedKinks(fitter.spec, Rules(len(many))).relaxed(many, budget))
    return best_of([known, *(_alternate(fitter, start, tried, tol, budget) for start in starts)])


def roughly(fitter: FixedKinks, known: Fit, budget: Budget) -> Fit:
    """Improve on a `known` fit of a smooth loss at little cost, for comparing sizes.

    The search ends once a step gains so little that the quadratic model of the loss must have been accurate.
    """
    least = saturated_bound(fitter.spec).lower_bound
    for _ in range(_MAX_ALTERNATIONS):
        targets, weights, _ = _least_squares_model(fitter, known)
        kinks = least_squares_kinks(
            fitter.x, targets, weights, fitter.rules, _ROUGH_WORK, budget.clock, goal=1e-9
        )
        last, known = known, best_of([known, fitter.fit(kinks, budget)])
        if last.loss - known.loss <= _MIN_ROUGH_GAIN * (known.loss - least) / len(fitter.sites):
            break
    return known


def _least_squares_model(fitter: FixedKinks, fit: Fit) -> tuple[Floats, Floats, Floats]:
    """Return the targets less the covariates, the weights and the residuals of the loss's model at a fit."""
    values = fit.network()(fitter.inputs)
    targets, curvatures = fitter.spec.loss.working_response(values, fitter.y, fitter.spec.spread or 1.0)
    return targets - fitter.inputs[:, 1:] @ fit.affine[1:-1], fitter.weights * curvatures, targets - values


def _alternate(fitter: FixedKinks, fit: Fit, tried: list[Floats], tol: float, budget: Budget) -> Fit:
    """Return the best fit that the alternation reaches from `fit`.

    The targets that it uses are added to `tried`.
    """
    best, work = fit._replace(loss=np.inf), min(budget.work, _MAX_WORK_PER_ALTERNATION)
    for _ in range(_MAX_ALTERNATIONS):
        adjusted, weights, residuals = _least_squares_model(fitter, fit)
        if any(np.var(adjusted - each) <= tol * np.var(residuals) for each in tried):
            break
        tried.append(adjusted)
        kinks = least_squares_kinks(fitter.x, adjusted, weights, fitter.rules, work, budget.clock)
        fit = _gauss_newton(fitter, fitter.fit(kinks, budget), budget)
        gained, best = fit.loss < best.loss * (1 - 1e-9), best_of([best, fit])
        if not gained or budget.clock.expired:
            break
    return best


def _gauss_newton(fitter: FixedKinks, fit: Fit, budget: Budget) -> Fit:
    """Move the kinks by Gauss-Newton steps. To first order, moving a kink adds a jump at it."""
    movable = len(fit.kinks) and fit.loss < np.inf and not fitter.rules.jumps
    for _ in range(_MAX_GAUSS_NEWTON_STEPS if movable else 0):
        kinks, flat = fit.kinks, fitter.rules.flat
        columns = np.hstack([regressors(fitter.inputs, kinks, flat), fitter.inputs[:, :1] > kinks])
        coefficients, jumps = np.split(fitter.coefficients(columns, budget.clock), [-len(kinks)])
        changes = Fit.of(np.inf, 0.0, kinks, flat, coefficients).changes
        step = -jumps / np.where(changes == 0, np.inf, changes)
        trials = (fitter.fit(kinks + length * step, budget) for length in 0.25 ** np.arange(3))
        better = next((each for each in trials if each.loss < fit.loss * (1 - 1e-10)), None)
        if better is None or budget.clock.expired:
            break
        fit = better
    return fit
