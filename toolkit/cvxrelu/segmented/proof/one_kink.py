"""The best single kink for any convex loss, by branch and bound over ranges of sites.

Take two lines that need not meet, and that ignore the rows inside a range. They do at least as well as any
broken line whose kink is in that range, so their loss is a lower bound for the range.
"""

import heapq
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from cvxrelu.numerics import Floats
from cvxrelu.segmented.proof.model import Budget, Fit, OutOfBudget, best_of

Fitter = Callable[[Floats, Budget], Fit]
"""A fitter returns the best fit with kinks at one knot or two distinct ones, ignoring the rows between them."""


def best_kink(fitter: Fitter, sites: Floats, best: Fit, tol: float, budget: Budget) -> tuple[Fit, float]:
    """Improve on the `best` fit so far, and return the result and a bound for every kink within the `sites`.

    The sites are sorted, and no row lies between neighbouring ones. The search ends when no range can gain
    more than the fraction `tol`, or with the budget. The bound is proved if the bounds of the `fitter` are.
    """
    ranges, settled = [(0.0, 0, len(sites) - 1)], np.inf
    with suppress(OutOfBudget):
        while ranges and budget.remains and ranges[0][0] < best.loss * (1 - tol):
            # A range stays in the heap until its fits are complete, because the budget may interrupt them.
            bound, first, last = ranges[0]
            if last > first + 1:
                middle = (first + last) // 2
                left, right = (
                    (max(fitter(sites[half], budget).bound, bound), half[0], half[1])
                    for half in ([first, middle], [middle, last])
                )
                heapq.heapreplace(ranges, left)
                heapq.heappush(ranges, right)
            else:
                fit, bound = _best_in_gap(fitter, sites[[first, last]], budget)
                best, settled = best_of([best, fit]), min(settled, bound)
                heapq.heappop(ranges)
    return best, min([settled, *(each[0] for each in ranges[:1])])


def _best_in_gap(fitter: Fitter, ends: Floats, budget: Budget) -> tuple[Fit, float]:
    """Return the best fit with a kink between two neighbouring sites, and a bound on all such fits."""
    # If only one site is allowed, both ends are that site and there is no gap.
    if ends[0] == ends[1]:
        fit = fitter(ends[:1], budget)
        return fit, fit.bound
    free = fitter(ends, budget)
    # The two lines cross in the gap if the slope changes in the same direction at both of its ends.
    if lines_cross := np.sign(free.changes).prod() > 0:
        crossing = np.clip([np.average(ends, weights=np.abs(free.changes))], *ends)
        if (fit := fitter(crossing, budget)).loss < np.inf:
            return fit, free.bound
    # The path from the free fit to any fit whose lines do cross in the gap passes a fit with its kink at an
    # end. The loss is convex along that path, so if both ends are worse than the free fit, their bounds cover
    # the gap.
    at_ends = [fitter(end[None], budget) for end in ends]
    bound = min(each.bound for each in at_ends)
    return best_of(at_ends), bound if bound > free.loss and not lines_cross else free.bound
