"""The best fit for each number of kinks, beside linear covariates. Only least squares with at most one is proved."""

from functools import cached_property

import numpy as np

from cvxrelu.bounds.squares import gap_floor
from cvxrelu.core import Status
from cvxrelu.numerics import Clock, Floats
from cvxrelu.refinement.solution import Solution
from cvxrelu.segmented.kink_fitter import KinkFitter
from cvxrelu.segmented.least_squares import Points, Search
from cvxrelu.segmented.proof.columns import slopes_of
from cvxrelu.segmented.proof.one_kink import best_kink, linear_fit
from cvxrelu.segmented.proof.segmentation import Budget
from cvxrelu.segmented.regression import Regressed
from cvxrelu.solvers.terms import working_response

_ALTERNATIONS = 4
_MAX_WORK = 3e7  # of the search for kinks in each
_STEPS = 30
_ALIKE, _SAME = 1e-3, 1e-8  # for a first look at a size, and for the last


class CovariateKinkFitter(KinkFitter):
    """It alternates between the exact kinks for given effects of the covariates, and a step in all unknowns at once."""

    @cached_property
    def _fits(self) -> dict[int, Regressed]:
        return {0: self.regression.fit(np.zeros(0))}

    def solve(self, kinks: int, work: float, gap: float | None = None) -> Solution:
        spec, regression, fits = self.spec, self.regression, self._fits
        if kinks:
            flexible = np.quantile(regression.sites, np.linspace(0, 1, 3 * kinks + 8)[1:-1])
            starts = [fits[max(size for size in fits if size <= kinks)]]
            if len(flexible) < len(regression.sites) / 3:
                starts.append(Regressed(np.inf, flexible, regression.solved(regression.columns(flexible))))
            tried: list[Floats] = []
            near = _SAME if gap is None else _ALIKE
            found = (self._alternated(start, kinks, min(work, _MAX_WORK), tried, near) for start in starts)
            fits[kinks] = min(starts[0], *found, key=lambda fit: fit.loss)
        bound, limit = 0.0, Status.BEST_FOUND
        if spec.is_least_squares and (not kinks or (kinks == 1 and gap is None)):
            budget = Budget(work, self.options.clock)
            bound = self._proved(kinks, budget)
            limit = Status.STALLED if budget.work > 0 else Status.PROOF_LIMIT
        floor = 100 * gap_floor(spec) if spec.is_least_squares else self.floor
        return self.solution(regression.network(*fits[kinks][1:]), bound, floor, limit)

    def _proved(self, kinks: int, budget: Budget) -> float:
        """Return the bound for no kink or one, and keep any better fit that its search finds."""
        regression, sample, flat = self.regression, self.spec.sample, self.regression.flat
        unlimited, inset = Budget(np.inf, Clock()), self.rules.min_points - 1
        straight = linear_fit(regression.inputs, np.zeros(0), flat, sample.targets, sample.weights, unlimited)
        sites = regression.sites[inset:-inset]
        if not (kinks and len(sites)) or all(flat):
            return straight.bound
        better, bound = best_kink(sample, sites, flat, self._fits[1].loss, budget)
        self._fits[1] = min(self._fits[1], regression.fit(better), key=lambda fit: fit.loss)
        return min(straight.bound, bound)

    def _alternated(
        self, fit: Regressed, kinks: int, work: float, tried: list[Floats], near: float
    ) -> Regressed:
        """End at targets that differ from some already `tried` by less than `near` times the residuals' variance."""
        sample, inputs, clock = self.spec.sample, self.regression.inputs, self.options.clock
        best = fit._replace(loss=np.inf)
        for _ in range(_ALTERNATIONS):
            values = self.regression.columns(fit.kinks) @ fit.coefficients
            targets, curvatures = working_response(
                self.spec.loss, values, sample.targets, self.spec.spread or 1.0
            )
            weights, effects = (
                sample.weights * curvatures,
                inputs[:, 1:] @ fit.coefficients[1 - inputs.shape[1] :],
            )
            if any(np.var(targets - effects - each) <= near * np.var(targets - values) for each in tried):
                break
            tried.append(targets - effects)
            points = Points(inputs[:, 0], tried[-1], weights / weights.sum())
            search = Search(points, self.rules._replace(kinks=kinks), clock)
            search.improve(1e-6, work)
            fit = self._descended(self.regression.fit(np.unique(search.line.knots[1:-1])))
            gained, best = fit.loss < best.loss * (1 - 1e-9), min(best, fit, key=lambda each: each.loss)
            if not gained or clock.expired:
                break
        return best

    def _descended(self, fit: Regressed) -> Regressed:
        """Take Gauss-Newton steps. To first order, moving a kink adds a jump there."""
        regression, count = self.regression, len(fit.kinks)
        for _ in range(_STEPS if count and fit.loss < np.inf else 0):
            jumps = regression.inputs[:, :1] > fit.kinks
            coefficients = regression.solved(np.hstack([regression.columns(fit.kinks), jumps]))
            changes = np.diff(slopes_of(coefficients, count, regression.flat))
            step = -coefficients[-count:] / np.where(changes == 0, np.inf, changes)
            trials = (regression.fit(np.sort(fit.kinks + length * step)) for length in 0.25 ** np.arange(3))
            better = next((each for each in trials if each.loss < fit.loss * (1 - 1e-10)), None)
            if better is None or self.options.clock.expired:
                break
            fit = better
        return fit
