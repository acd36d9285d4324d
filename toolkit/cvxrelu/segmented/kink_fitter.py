"""The best fit of one problem for each number of kinks."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from cvxrelu.bounds.objective import loss_upper_bound, reconciled, row_errors
from cvxrelu.core import Bound, Network, Round, Status, relative_gap
from cvxrelu.losses import Squared
from cvxrelu.numerics import Floats
from cvxrelu.numerics.parallel import run_all
from cvxrelu.problem import Effort, LossSpec, Options, Spec
from cvxrelu.refinement.solution import Solution
from cvxrelu.segmented import local_search
from cvxrelu.segmented.fixed_knots import Fit, FixedKnots, has_shape
from cvxrelu.segmented.least_squares import Points, Search
from cvxrelu.segmented.proof.program import Rules
from cvxrelu.segmented.proof.saturated import saturated_bound
from cvxrelu.segmented.proof.segmentation import Budget
from cvxrelu.segmented.regression import Regression

_MAX_ROWS = 5000  # on which the starts of a local search run
_RANDOM_STARTS = 2
_MARGIN = 1e-9


class KinkFitter:
    """`spec` has one input and a free affine term, and its penalty is ignored. Work on a size is kept."""

    def __init__(self, spec: LossSpec, rules: Rules, options: Options, n_jobs: int | None = None) -> None:
        self.spec, self.rules, self.options, self.n_jobs = spec, rules, options, n_jobs
        self._searches: dict[int, Search] = {}
        self._found: dict[int, Fit] = {}

    @cached_property
    def _points(self) -> Points:
        sample = self.spec.sample
        return Points(sample.points[:, 0], sample.targets, sample.weights)

    @cached_property
    def regression(self) -> Regression:
        return Regression(self.spec, self.rules, self.options.clock)

    def solve(self, kinks: int, work: float, gap: float | None = None) -> Solution | None:
        """Return the best fit with at most so many kinks that this much work finds, or None if none has the shape.

        Given a `gap`, no more than that is proved, and a single kink is not searched for at every site.
        """
        spec, tol = self.spec, self.options.tol
        if isinstance(spec.loss, Squared):
            if kinks not in self._searches:
                fewer = self._searches.get(kinks - 1)
                rules = self.rules._replace(kinks=kinks)
                self._searches[kinks] = Search(
                    self._points, rules, self.options.clock, fewer.line if fewer else None
                )
            # The last digits cost next to nothing, so only a loose tolerance is used up.
            search, goal = self._searches[kinks], max(0.9 * tol - 1e-6, 1e-3 * tol) if gap is None else gap
            search.improve(goal, work)
            network, bound = self._points.network(search.line), self._points.bound(search.bound)
            if has_shape(spec, network, 1e-11):
                limit = Status.STALLED if search.reached(goal) else Status.PROOF_LIMIT
                return self.solution(network, bound, self._points.floor, limit)
            floor, starts = self._points.floor, [search.line.knots[1:-1]]
        else:
            floor, bound, starts = self.floor, saturated_bound(spec), []
        budget = Budget(work, self.options.clock)
        fit = self._searched(kinks, starts, budget, exhaustive=gap is None)
        limit = Status.BEST_FOUND if budget.work > 0 else Status.PROOF_LIMIT
        return self.solution(fit.network(), bound, floor, limit) if fit.loss < np.inf else None

    @cached_property
    def floor(self) -> float:
        """An objective that the interior-point method cannot tell from 0."""
        spec = self.spec
        errors = 1e-11 * spec.spread + row_errors(spec, spec.baseline)
        return (
            1e-9
            if spec.loss.classifies
            else spec.sample.mean(spec.loss.of_error(errors, spec.sample.targets))
        )

    def solution(self, network: Network, bound: float, floor: float, limit: Status) -> Solution:
        """Score a network. The status is `limit` unless the bound or the clock says otherwise."""
        spec, clock = self.spec, self.options.clock
        measure = spec.atoms.measure(network.nodes, network.outer, network.affine)
        objective = loss_upper_bound(spec, measure)
        # A flat piece or a kink on a point is met only to rounding, which can take a little off the objective.
        bound = reconciled(bound, objective, _MARGIN * objective + floor)
        gap = relative_gap(objective, bound, floor)
        status = Status.OPTIMAL if gap <= self.options.tol else Status.TIME_LIMIT if clock.expired else limit
        certificate = Bound(bound, gap_floor=floor)
        history = (Round("breakpoints", objective, bound, gap, measure.width, clock.elapsed),)
        return Solution(measure.network(), objective, certificate, status, history)

    def _searched(self, kinks: int, starts: list[Floats], budget: Budget, exhaustive: bool) -> Fit:
        """Descend from several starts on few rows, and then from the best on all."""
        spec, rules = self.spec, self.rules._replace(kinks=kinks)
        problem = FixedKnots(spec, rules)
        if kinks not in self._found:
            few = problem
            if len(problem.x) > _MAX_ROWS:
                scaled = rules._replace(min_points=max(2, rules.min_points * _MAX_ROWS // len(problem.x) + 1))
                few = FixedKnots(spec.subset(_MAX_ROWS), scaled)
            rng, even = np.random.default_rng(self.options.seed), np.arange(1, kinks + 1) / (kinks + 1)
            levels = [even, *rng.uniform(size=(_RANDOM_STARTS, kinks))] if kinks else []
            starts = [
                np.zeros(0),
                *starts,
                *(np.quantile(few.sites, each, method="nearest") for each in levels),
            ]
            if spec.shape and kinks:
                starts.append(local_search.least_squares_kinks(few, self._dense(few.x), few.weights, budget))
            jobs = [(few, each, Budget(budget.work / (2 * len(starts)), budget.clock)) for each in starts]
            fit = local_search.best_of(run_all(_from_start, jobs, self.n_jobs))
            fit = (
                fit
                if few is problem
                else local_search.descend(problem, problem.fit(fit.knots, budget), budget)
            )
            fewer = self._found.get(kinks - 1, fit)
            self._found[kinks] = fewer if fewer.loss <= fit.loss * (1 + 1e-9) else fit
        if kinks == 1 and exhaustive:
            self._found[1] = local_search.every_site(problem, self._found[1], budget)
        return self._found[kinks]

    @cached_property
    def _dense(self) -> Network:
        """A fit with the shape and many kinks, whose own best few are a good start."""
        from cvxrelu.solvers import routes

        spec = self.spec if len(self.spec.sample.rows) <= 500 else self.spec.subset(500)
        alpha = 1e-4 * (spec.spread or 1.0) ** (spec.loss.degree - 1)
        penalised = Spec.of(
            spec.data, spec.scaling, spec.networks, spec.loss, shapes=spec.shapes, alpha=alpha
        )
        return routes.solve(penalised, replace(self.options, effort=Effort.SEARCH)).network


def _from_start(problem: FixedKnots, kinks: Floats, budget: Budget) -> Fit:
    fit = problem.fit(kinks, budget)
    if problem.rules.kinks and not isinstance(problem.spec.loss, Squared):
        fit = local_search.from_models(problem, fit, budget)
    return local_search.descend(problem, fit, budget)
