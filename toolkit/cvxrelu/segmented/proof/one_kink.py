"""The best single kink in least squares with covariates, by branch and bound over ranges of sites.

Two lines that need not meet, and ignore the rows inside a range, do at least as well as any kink in it.
"""

import heapq
from contextlib import suppress
from fractions import Fraction
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from cvxrelu.bounds.projection import distance_to_orthogonal
from cvxrelu.numerics import UNDERFLOW_MARGIN, UNIT_ROUNDOFF, Floats, sum_with_error_bound
from cvxrelu.numerics.rounding import exact_centre
from cvxrelu.problem import Sample
from cvxrelu.problem.free_terms import orthonormal_basis
from cvxrelu.segmented.proof.columns import Flat, regressors, slopes_of, sloping
from cvxrelu.segmented.proof.segmentation import Budget, OutOfBudget

_FIT_WORK = 50_000  # what Python adds to each fit
_RATIONAL_WORK = 100
_WORST_CONDITION = 1e6


class LinearFit(NamedTuple):
    """A fit's `slopes`, a `ceiling` on half its weighted sum of squares, and a `bound` on that of all others."""

    slopes: Floats
    ceiling: float
    bound: float


def linear_fit(
    inputs: Floats, kinks: Floats, flat: Flat, y: Floats, weights: Floats, budget: Budget
) -> LinearFit:
    """Fit the `regressors` by least squares."""
    columns, centre = regressors(inputs, kinks, flat), exact_centre(y)
    y = y - centre
    coefficients, bound = _regress(columns, y, weights)
    if bound is None:
        budget.spend(_RATIONAL_WORK * columns.size * len(coefficients))
        bound = _regress(_independent(inputs, kinks, flat), y, weights)[1] or 0.0
    errors = (
        2 * (len(coefficients) + 2) * UNIT_ROUNDOFF * (np.abs(columns) @ np.abs(coefficients) + np.abs(y))
    )
    ceiling = sum(sum_with_error_bound(weights * (np.abs(y - columns @ coefficients) + errors) ** 2)) / 2
    return LinearFit(slopes_of(coefficients, len(kinks), flat), ceiling + UNDERFLOW_MARGIN, bound)


def _regress(columns: Floats, y: Floats, weights: Floats) -> tuple[Floats, float | None]:
    """Return the coefficients and, unless the columns are nearly dependent, a bound that allows for their rounding.

    For q orthogonal to the columns, every fit has at least (q . y)^2 / (2 sum q^2 / w).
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
    (value, error), distance = (
        sum_with_error_bound(dual * y),
        distance_to_orthogonal(columns, weights, basis, dual),
    )
    if distance == np.inf or (np.abs(basis) * np.sqrt(weights @ columns**2)).max() > _WORST_CONDITION:
        return coefficients, None
    value = max(value - 2 * (error + distance * float(np.sqrt(weights @ y**2))), 0.0)
    bound = value * (value / max(2 * sum(sum_with_error_bound(dual**2 / weights)), 1.0))
    return coefficients, max(bound * (1 - 16 * UNIT_ROUNDOFF) - UNDERFLOW_MARGIN, 0.0)


def _independent(inputs: Floats, kinks: Floats, flat: Flat) -> Floats:
    """Return columns with the span of the exact regressors, by elimination in rationals. Each entry is rounded once."""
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


def best_kink(
    sample: Sample, sites: Floats, flat: Flat, objective: float, budget: Budget
) -> tuple[Floats, float]:
    """Return the kink, if any, that beats an `objective`, and a bound for every kink within the sites."""
    inputs, found = sample.points[:, :-1], np.zeros(0)

    def fit(*ends: int) -> LinearFit:
        knots = sites[list(ends)]
        seen = (inputs[:, 0] <= knots[0]) | (inputs[:, 0] >= knots[-1])
        budget.spend(_FIT_WORK + 10 * inputs.size + 30 * len(inputs))
        return linear_fit(inputs[seen], knots, flat, sample.targets[seen], sample.weights[seen], budget)

    def in_gap(first: int, last: int) -> tuple[float, float, float]:
        """Return the best kink between neighbouring sites, its objective, and a bound."""
        ends, free = [fit(first), fit(last)], fit(first, last)
        before, between, after = free.slopes
        if np.sign(between - before) * np.sign(after - between) > 0:  # the lines cross in the gap
            return (
                float(np.average(sites[[first, last]], weights=np.abs([between - before, after - between]))),
                free.ceiling,
                free.bound,
            )
        # The way from this fit to any whose lines do cross passes a kink at a site, and the error is convex along it.
        bound, end = min(each.bound for each in ends), int(ends[1].ceiling < ends[0].ceiling)
        return sites[(first, last)[end]], ends[end].ceiling, bound if bound > free.ceiling else free.bound

    ranges, settled = [(0.0, 0, len(sites) - 1)], np.inf
    with suppress(OutOfBudget):
        while ranges and ranges[0][0] < objective * (1 - 1e-10):
            bound, first, last = ranges[0]
            middle, halves = (first + last) // 2, []
            if last > first + 1:
                halves = [(max(fit(*half).bound, bound), *half) for half in ((first, middle), (middle, last))]
            else:
                kink, value, bound = in_gap(first, last)
                settled = min(settled, bound)
                found, objective = (np.array([kink]), value) if value < objective else (found, objective)
            heapq.heappop(ranges)  # only now, since the budget may end a fit
            for half in halves:
                heapq.heappush(ranges, half)
    return found, min([settled, *(each[0] for each in ranges[:1])])
