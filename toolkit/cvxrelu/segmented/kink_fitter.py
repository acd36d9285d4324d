"""Find the best broken line for each number of kinks, by the route that suits the problem.

| route            | problem                                                    | what is proved         |
|------------------|------------------------------------------------------------|------------------------|
| dynamic-program  | least squares without covariates, if the fit has the shape | the optimum            |
| linear-fit       | any other problem with no kink or jump                     | all but a shape        |
| branch-and-bound | any other problem with one kink                            | all but a shape        |
| local-search     | everything else                                            | at most a weaker bound |
"""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from cvxrelu.core import Bound, Network, Status
from cvxrelu.losses import Squared
from cvxrelu.numerics import Floats
from cvxrelu.problem import Effort, LossSpec, Options, Spec
from cvxrelu.segmented import alternation, local_search
from cvxrelu.segmented.fixed_kinks import FixedKinks
from cvxrelu.segmented.least_squares import Search, with_near_ties_equal
from cvxrelu.segmented.proof.close_fit import close_bound
from cvxrelu.segmented.proof.linear_bound import BoundedFit, bounded_squares_fit, prove_at_most_one_kink
from cvxrelu.segmented.proof.loss_bound import bounded_loss_fit
from cvxrelu.segmented.proof.model import Budget, Fit, Rules, best_of
from cvxrelu.segmented.proof.one_kink import best_kink
from cvxrelu.segmented.proof.scoring import BestLine, has_shape, saturated_bound, score
from cvxrelu.segmented.proof.search import Points


class KinkFitter:
    """The solver of one problem for any number of kinks or jumps. It keeps its work for later calls.

    The first input of the `spec` is x, and any others are covariates. The spec must have a free affine term,
    and any penalty in it is ignored.
    """

    def __init__(self, spec: LossSpec, rules: Rules, options: Options) -> None:
        self.spec, self.rules, self.options = spec, rules, options
        self._searches: dict[int, Search] = {}
        self._fits: dict[int, Fit] = {}
        self._searched: set[int] = set()

    def solve(self, kinks: int, work: float, gap: float | None = None) -> BestLine | None:
        """Return the best line with at most `kinks` kinks that this much work finds.

        Return None if no line that was found has the shape. A `gap` asks for a quick answer: no smaller gap is
        proved, and branch and bound does not run.
        """
        spec, options, rules = self.spec, self.options, self.rules._replace(kinks=kinks)
        if isinstance(spec.loss, Squared) and spec.sample.points.shape[1] == 2:
            if kinks not in self._searches:
                fewer = self._searches.get(kinks - 1)
                self._searches[kinks] = Search(self._points, rules, fewer.line if fewer else None)
            # The last digits cost next to nothing, so the goal is near the tolerance only if that is loose.
            goal = max(0.9 * options.tol - 1e-6, 1e-3 * options.tol) if gap is None else gap
            search = self._searches[kinks]
            search.improve(goal, work, options.clock)
            proven = self._points.bound(search.bound)
            if has_shape(spec, self._points.network(search.line), 1e-11):
                return self._least_squares_line(search, goal, work, quick=gap is not None)
            # The bound without the shape also holds with it, and the kinks are a good start.
            starts = [search.line.knots[1:-1]]
        else:
            proven, starts = saturated_bound(spec), []

        fitter, budget = FixedKinks(spec, rules), Budget(work, options.clock)
        fit, unproved = self._local_search(fitter, starts, budget, quick=gap is not None), Status.BEST_FOUND
        exhaustive = kinks == 1 and gap is None and not rules.jumps
        if not spec.shapes and (exhaustive or not kinks):
            bounded_fit: BoundedFit = partial(bounded_loss_fit, spec.loss, fitter.with_multipliers)
            if spec.is_least_squares:
                bounded_fit, unproved = bounded_squares_fit, Status.STALLED
            found, bound = prove_at_most_one_kink(spec.sample, rules, fit, budget, bounded_fit)
            fit = fit if found is fit.kinks else best_of([fit, fitter.fit(found, budget)])
            proven = replace(proven, lower_bound=max(bound, proven.lower_bound))
        elif exhaustive:
            fit, _ = best_kink(fitter.fit_outside, fitter.sites, fit, 1e-9, budget)
        self._fits[kinks] = fit
        route = "branch-and-bound" if exhaustive else "local-search" if kinks else "linear-fit"
        unproved = unproved if budget.work > 0 else Status.PROOF_LIMIT
        if fit.loss == np.inf:
            return None
        return self._with_jumps(score(spec, options, fit.network(), proven, unproved, route), fit.kinks)

    def _scored(self, search: Search, proven: Bound, unproved: Status) -> BestLine:
        network = search.points.network(search.line)
        line = score(self.spec, self.options, network, proven, unproved, "dynamic-program")
        return self._with_jumps(line, search.line.knots[1:-1])

    def _least_squares_line(self, search: Search, goal: float, work: float, quick: bool) -> BestLine:
        """Score the line of a search, and mend what rounding has cost its network or its bound."""
        points, clock, proven = search.points, self.options.clock, search.points.bound(search.bound)
        unproved = Status.STALLED if search.reached(goal) else Status.PROOF_LIMIT
        line = self._scored(search, proven, unproved)
        intended = points.exact_bound(search.line.error + points.scatter).lower_bound
        if line.summary.objective > intended * (1 + self.options.tol) and self._without_near_ties:
            # No network in floating point can be steep enough to tell nearly tied x apart. So a line that takes
            # them as tied may do better. The bound still covers the lines that do not.
            tied = Search(self._without_near_ties, self.rules._replace(kinks=search.rules.kinks))
            tied.improve(goal, work, clock)
            other = self._scored(tied, proven, unproved)
            is_better = other.summary.objective < line.summary.objective
            if is_better and has_shape(self.spec, other.network, 1e-11):
                return other
        if line.status is Status.STALLED and not quick:
            closer = points.exact_bound(close_bound(search, Budget(work, clock)))
            if closer.lower_bound > proven.lower_bound:
                return self._scored(search, closer, unproved)
        return line

    def _with_jumps(self, line: BestLine, knots: Floats) -> BestLine:
        """Record where a line jumps, which is between the two knots of each ramp."""
        return line._replace(jumps=tuple((knots[::2] + knots[1::2]) / 2)) if self.rules.jumps else line

    def _local_search(self, fitter: FixedKinks, starts: list[Floats], budget: Budget, quick: bool) -> Fit:
        """Return a good fit with the fitter's number of kinks, making use of the fits found so far."""
        kinks, fits = fitter.rules.kinks, self._fits
        if not self.spec.shapes:
            sizes = [size for size in fits if size <= kinks]
            known = fits[max(sizes)] if sizes else fitter.fit(np.zeros(0), budget)
            if not kinks:
                return known
            if fitter.has_covariates or (fitter.rules.jumps and not (quick and self.spec.loss.is_smooth)):
                return alternation.from_two_starts(fitter, known, 1e-3 if quick else 1e-8, budget)
            if self.spec.loss.is_smooth:
                known = alternation.roughly(fitter, known, budget)
                # A single kink needs no better start, because branch and bound follows.
                if quick or kinks == 1:
                    return known
                starts = [known.kinks]
        if kinks in self._searched:
            return fits[kinks]
        self._searched.add(kinks)
        guide = self._fit_with_many_kinks if self.spec.shape and kinks else None
        fit = local_search.from_many_starts(fitter, starts, guide, budget, self.options)
        fewer = fits.get(kinks - 1, fit)
        return fewer if fewer.loss <= fit.loss * (1 + 1e-9) else fit

    @cached_property
    def _points(self) -> Points:
        return Points(self.spec.sample.points[:, 0], self.spec.sample.targets, self.spec.sample.weights)

    @cached_property
    def _without_near_ties(self) -> Points | None:
        """The rows with nearly tied x made equal, or None if there are no such x."""
        sample = self.spec.sample
        x = with_near_ties_equal(sample.points[:, 0])
        return None if np.array_equal(x, sample.points[:, 0]) else Points(x, sample.targets, sample.weights)

    @cached_property
    def _fit_with_many_kinks(self) -> Network:
        """A lightly penalised fit that has the shape.

        The few kinks that approximate it best are a good start.
        """
        from cvxrelu.solvers import routes

        spec = self.spec if len(self.spec.sample.rows) <= 500 else self.spec.subset(500)
        alpha = 1e-4 * (spec.spread or 1.0) ** (spec.loss.degree - 1)
        penalised = Spec.of(
            spec.data, spec.scaling, spec.networks, spec.loss, shapes=spec.shapes, alpha=alpha
        )
        return routes.solve(penalised, replace(self.options, effort=Effort.SEARCH)).network
