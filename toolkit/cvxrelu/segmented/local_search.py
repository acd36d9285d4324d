"""Good kinks for any loss and shape. With one kink every site is searched; with more, nothing is proved."""

import heapq
from collections.abc import Iterable

import numpy as np

from cvxrelu.numerics import Floats, group_sums
from cvxrelu.segmented.fixed_knots import Fit, FixedKnots
from cvxrelu.segmented.least_squares import Points, Search
from cvxrelu.segmented.proof.segmentation import Budget
from cvxrelu.solvers.terms import working_response

_MODELS = 4  # least-squares models in a row, each about the fit that the last one gave
_MODEL_WORK = 3e6


def _in_budget(budget: Budget) -> bool:
    return budget.work > 0 and not budget.clock.expired


def best_of(fits: Iterable[Fit]) -> Fit:
    return min(fits, key=lambda fit: fit.loss)


def descend(problem: FixedKnots, fit: Fit, budget: Budget) -> Fit:
    """Let each kink spread to neighbours on both sides, gather it again, and keep the fit if it is better.

    The neighbours come closer whenever that fails, down to the nearest sites, between which the step is exact.
    """
    sites = problem.sites
    radius = len(sites) // (8 * (len(fit.knots) + 1))
    while len(fit.knots) and fit.loss < np.inf and _in_budget(budget):
        kinks, changes = fit.knots, fit.coefficients[2:]
        left = sites[(np.searchsorted(sites, kinks, "left") - 1 - radius).clip(min=0)]
        right = sites[(np.searchsorted(sites, kinks, "right") + radius).clip(max=len(sites) - 1)]
        middles = (kinks[1:] + kinks[:-1]) / 2
        left[1:], right[:-1] = np.maximum(left[1:], middles), np.minimum(right[:-1], middles)
        knots, owners = np.column_stack([left, kinks, right]).ravel(), np.arange(len(kinks)).repeat(3)
        sizes = np.abs(problem.relaxed(knots, np.sign(changes)[owners], budget).coefficients[2:]) + 1e-300
        moved = group_sums(owners, sizes * knots, len(kinks)) / group_sums(owners, sizes, len(kinks))
        # An interior point never quite reaches a site.
        nearest = knots.reshape(-1, 3)[np.arange(len(kinks)), sizes.reshape(-1, 3).argmax(axis=1)]
        trial = problem.fit(np.where(np.abs(moved - nearest) < 1e-6 * (right - left), nearest, moved), budget)
        gained, fit = trial.loss < fit.loss * (1 - (1e-5 if radius else 1e-9)), best_of([fit, trial])
        if not (gained or radius):
            break
        radius = radius if gained else radius // 4
    return fit


def from_models(problem: FixedKnots, fit: Fit, budget: Budget) -> Fit:
    """Find the exact kinks of the loss's least-squares model about a fit, refit, and repeat."""
    fits = [fit]
    for _ in range(_MODELS):
        values = fits[-1].network()(problem.x)
        targets, curvatures = working_response(problem.spec.loss, values, problem.y, problem.units.value)
        kinks = least_squares_kinks(problem, targets, problem.weights * curvatures, budget)
        if not _in_budget(budget) or any(np.array_equal(kinks, each.knots) for each in fits):
            break
        fits.append(problem.fit(kinks, budget))
    return best_of(fits)


def least_squares_kinks(problem: FixedKnots, targets: Floats, weights: Floats, budget: Budget) -> Floats:
    """Return the kinks that suit other targets and weights."""
    search = Search(Points(problem.x, targets, weights / weights.sum()), problem.rules, budget.clock)
    search.improve(1e-6, _MODEL_WORK)
    budget.work -= _MODEL_WORK
    return search.line.knots[1:-1]


def every_site(problem: FixedKnots, best: Fit, budget: Budget) -> Fit:
    """Find the best single kink by branch and bound over ranges of sites.

    Two lines that need not meet, and ignore the rows inside a range, do at least as well as any kink in it.
    """
    sites = problem.sites
    ranges = [(0.0, 0, len(sites) - 1)]
    while ranges and _in_budget(budget):
        bound, first, last = heapq.heappop(ranges)
        if bound >= best.loss * (1 - 1e-9):
            break
        if last > first + 1:
            middle = (first + last) // 2
            for part in ((first, middle), (middle, last)):
                heapq.heappush(
                    ranges, (problem.relaxed(sites[list(part)], np.zeros(2), budget, blind=True).loss, *part)
                )
            continue
        ends = sites[[first, last]]
        u, v = problem.relaxed(ends, np.zeros(2), budget).coefficients[2:]
        fit = (
            problem.fit(np.clip([ends @ [u, v] / (u + v)], *ends), budget)
            if u * v > 0
            else best._replace(loss=np.inf)
        )
        # If the lines do not cross in the gap, the best kink is at one of its ends.
        best = best_of(
            [best, *([fit] if fit.loss < np.inf else (problem.fit(end[None], budget) for end in ends))]
        )
    return best
