"""Rigorous bounds for least squares with covariates: for given kinks, and from those for any single kink."""

from collections.abc import Callable
from fractions import Fraction
from itertools import compress, pairwise

import numpy as np

from cvxrelu.bounds.projection import distance_to_orthogonal
from cvxrelu.numerics import UNDERFLOW_MARGIN, UNIT_ROUNDOFF, Clock, Floats, sum_with_error_bound
from cvxrelu.numerics.rounding import exact_centre
from cvxrelu.problem import Sample
from cvxrelu.problem.free_terms import orthonormal_basis
from cvxrelu.segmented.proof.model import Budget, Fit, Flat, Rules, regressors, sloping
from cvxrelu.segmented.proof.one_kink import best_kink

_OVERHEAD_WORK_PER_FIT = 50_000
_WORK_PER_RATIONAL_OPERATION = 100
_MAX_CONDITION = 1e6


BoundedFit = Callable[[Floats, Floats, Flat, Floats, Floats, Budget], Fit]
"""From (inputs, knots, flat, y, weights, budget), it returns a fit with a proven bound for those knots."""


def prove_at_most_one_kink(
    sample: Sample, rules: Rules, best: Fit, budget: Budget, bounded_fit: BoundedFit
) -> tuple[Floats, float]:
    """Return the best kinks, and a proven bound on the loss of every fit that keeps the `rules`.

    The rules must allow at most one kink. `best` is the best fit that is known.
    """
    inputs, y, weights, flat = sample.points[:, :-1], sample.targets, sample.weights, rules.flat

    def fit_outside(knots: Floats, budget: Budget) -> Fit:
        seen = (inputs[:, 0] <= knots[0]) | (inputs[:, 0] >= knots[-1])
        budget.spend(_OVERHEAD_WORK_PER_FIT + 10 * inputs.size + 30 * len(inputs))
        return bounded_fit(inputs[seen], knots, flat, y[seen], weights[seen], budget)

    straight = bounded_fit(inputs, np.zeros(0), flat, y, weights, Budget(np.inf, Clock()))
    sites = np.unique(inputs[:, 0])[rules.min_points - 1 : 1 - rules.min_points]
    if not (rules.kinks and len(sites)) or all(flat):
        return best.kinks, straight.bound
    best, bound = best_kink(fit_outside, sites, best, 1e-9, budget)
    return best.kinks, min(straight.bound, bound)


def bounded_squares_fit(
    inputs: Floats, kinks: Floats, flat: Flat, y: Floats, weights: Floats, budget: Budget
) -> Fit:
    """Fit the `regressors` by least squares. The fit's loss is rounded up, and its bound is proved."""
    columns, centre = regressors(inputs, kinks, flat), exact_centre(y)
    y = y - centre
    coefficients, bound = _regress(columns, y, weights)
    if bound is None:
        budget.spend(_WORK_PER_RATIONAL_OPERATION * columns.size * len(coefficients))
        bound = _regress(_independent_columns(inputs, kinks, flat), y, weights)[1] or 0.0
    errors = (
        2 * (len(coefficients) + 2) * UNIT_ROUNDOFF * (np.abs(columns) @ np.abs(coefficients) + np.abs(y))
    )
    loss = sum(sum_with_error_bound(weights * (np.abs(y - columns @ coefficients) + errors) ** 2)) / 2
    coefficients[0] += centre
    return Fit.of(loss + UNDERFLOW_MARGIN, bound, kinks, flat, coefficients)


def _regress(columns: Floats, y: Floats, weights: Floats) -> tuple[Floats, float | None]:
    """Return the least-squares coefficients, and a lower bound on the loss of any fit.

    The loss is half the weighted sum of squares.

    For any q that is orthogonal to the columns, every fit has a loss of at least (q . y)^2 / (2 sum q^2 / w).
    The bound allows for the rounding in the columns. It is None if they are nearly dependent.
    """
    if len(columns) < len(columns.T):
        return np.zeros(len(columns.T)), None
    basis = orthonormal_basis(columns, weights, np.asarray(columns.any(axis=0)))
    coefficients, values = np.zeros(columns.shape[1]), columns @ basis.T
    for _ in range(2):
        coefficients += (weights * (y - columns @ coefficients)) @ values @ basis
    residual = y - columns @ coefficients
    dual = weights * (residual - values @ (weights * residual @ values))
    dual = dual / (np.abs(dual).max() or 1.0)
    value, error = sum_with_error_bound(dual * y)
    distance = distance_to_orthogonal(columns, weights, basis, dual)
    if distance == np.inf or (np.abs(basis) * np.sqrt(weights @ columns**2)).max() > _MAX_CONDITION:
        return coefficients, None
    value = max(value - 2 * (error + distance * float(np.sqrt(weights @ y**2))), 0.0)
    bound = value * (value / max(2 * sum(sum_with_error_bound(dual**2 / weights)), 1.0))
    return coefficients, max(bound * (1 - 16 * UNIT_ROUNDOFF) - UNDERFLOW_MARGIN, 0.0)


def _independent_columns(inputs: Floats, kinks: Floats, flat: Flat) -> Floats:
    """Return independent columns that span the exact regressors, by elimination in rational arithmetic.

    Each entry is rounded once.
    """
    exact = np.vectorize(Fraction, otypes=[object])
    x, ends = exact(inputs[:, 0]), np.array([-np.inf, *map(Fraction, kinks), np.inf])
    segments = (np.clip(x, *pair) for pair in compress(pairwise(ends), sloping(len(kinks) + 1, flat)))
    columns, kept = [x**0, *segments, *exact(inputs[:, 1:]).T], []
    while columns:
        column = columns.pop(0)
        if column[pivot := np.abs(column).argmax()]:
            kept.append(column := column / column[pivot])
            columns = [each - each[pivot] * column for each in columns]
    return np.array(kept, dtype=float).T
