"""Run the stages of a solve, each of which calls the refinement loop.

A convex problem has the one stage "l1". With a concave penalty that stage gives a warm start, and four
follow:

1. "reweight" descends to a local minimum.
2. "global" runs the model's global method, if it has one, which gives both bounds and networks.
3. "search" looks for better local minima, unless stage 2 has left little room for them. It then descends from
   the best one with a proof of local optimality.
4. "bound" solves l1 problems, whose bounds give one for the concave problem too, if that could be better.

A solve from the caller's network stays with what stages 1 and 3 make of it. Stage 2 then comes last, and
gives only its bounds.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Generic

from cvxrelu.core import Certificate, Network, Round, Status
from cvxrelu.problem import Effort
from cvxrelu.refinement.loop import FinalRound, gap_of, refine, strongest
from cvxrelu.refinement.model import GlobalProver, It, Model
from cvxrelu.refinement.solution import Solution

_WARM_START_TOL = 1e-3
# A minorant with a smaller slope takes long to solve, and gives only a trivial bound.
_MIN_MINORANT_SLOPE = 1e-3
# Once the global method has proved this gap, other local minima are not worth a search.
_SEARCH_GAP = 5e-3
# Another l1 problem is solved only if it could close this share of the gap. A proof with several inputs is
# costly, so fewer are solved there.
_MIN_SHARE_OF_GAP = 0.1
_MAX_L1_SOLVES, _MAX_COSTLY_L1_SOLVES = 4, 2


class Stages(Generic[It]):
    """One solve of a model, with the `history` of its rounds."""

    def __init__(self, model: Model[It]) -> None:
        self.prove = model.options.effort is Effort.PROOF
        self.model = model if self.prove else model.without_proof(model.tuning.search_tol)
        self.history: list[Round] = []

    def solve(self, start: Network | None = None) -> tuple[Solution, It]:
        """Return the solution and the iterate behind it. The solve begins at `start`, if one is given."""
        model, estimated_gap = self.model, None
        if model.convex:
            outcome = refine(model, model.start(start), partial(self._record, "l1"))
            iterate, pricing, _, status = outcome
            if self.prove and status is not Status.OPTIMAL and not model.oracle.exact:
                # This estimates the gap on the assumption that the oracle's search missed no node.
                if_proved = replace(pricing, peak=max(pricing.largest_seen, iterate.threshold))
                estimated_gap = gap_of(iterate, model.certify(iterate, if_proved))
        elif start is None and self.prove:
            outcome = self._from_l1()
        else:
            outcome = _ConcaveStages(model, model.start(start), self._record).run(restart=False)
        iterate, certificate = model.claim(*outcome[:3])
        network, history = model.network(iterate), tuple(self.history)
        return Solution(
            network, iterate.objective, certificate, outcome.status, history, estimated_gap
        ), iterate

    def _from_l1(self) -> FinalRound[It]:
        """Solve a concave problem from a rough solution of its l1 version."""
        l1, record = self.model.without_proof(_WARM_START_TOL).with_slope(1.0), partial(self._record, "l1")
        warm = refine(l1, l1.start(None), record)
        # Whether the problem is infeasible or unbounded does not depend on the penalty, so l1 settles that.
        if not math.isfinite(warm.iterate.objective):
            warm = refine(replace(l1, options=replace(l1.options, effort=Effort.PROOF)), warm.iterate, record)
        if not math.isfinite(warm.iterate.objective):
            bound = math.inf if warm.status is Status.INFEASIBLE else -math.inf
            return warm._replace(certificate=replace(warm.certificate, lower_bound=bound))
        first = self.model.without_proof(_WARM_START_TOL).rescored(warm.iterate)
        return _ConcaveStages(self.model, first, self._record).run(restart=True)

    def _record(self, stage: str, iterate: It, certificate: Certificate) -> None:
        """Add a round to the history, and pass it to the caller's callback."""
        options, gap = self.model.options, gap_of(iterate, certificate)
        bound, width = certificate.lower_bound, iterate.measure.width
        self.history.append(Round(stage, iterate.objective, bound, gap, width, options.clock.elapsed))
        if options.callback is not None:
            options.callback(self.history[-1])


class _ConcaveStages(Generic[It]):
    """The stages for a concave penalty, with the `best` iterate and the best `bound` that they have found."""

    def __init__(self, model: Model[It], first: It, record: Callable[[str, It, Certificate], None]) -> None:
        self.model, self.best, self._record = model, first, record
        self._first_pricing = model.oracle(first.dual, first.threshold)
        minorant = model.minorant(first.objective)[0]
        self.bound = strongest(model, first, minorant.certify(first, self._first_pricing))

    def run(self, restart: bool) -> FinalRound[It]:
        """Run the stages. `restart` says that they begin at the l1 solution, and not at a caller's start."""
        model, first = self.model, self.best
        rough = model.without_proof(model.tuning.reweighting_tol)
        outcome = refine(rough, first, partial(self._update, "reweight"))
        self.best = outcome.iterate
        if model.options.effort is not Effort.PROOF:
            self._search(first, restart)
            return outcome._replace(iterate=self.best, certificate=self.bound, status=Status.ITERATION_LIMIT)

        prover = model.global_prover()
        searched = restart and self._prove_globally(prover, adopt=True)
        if not searched or gap_of(self.best, self.bound) > _SEARCH_GAP:
            self._search(first, restart)
            # If the search has narrowed the gap, a closer bound may have become worth its work.
            self._prove_globally(prover if restart else None, adopt=True)
        final, pricing, _, status = refine(model, self.best, partial(self._update, "search"))
        self.best = final
        if not restart:
            self._prove_globally(prover, adopt=False)
        self._bound_by_l1(first, can_prove=not pricing.exhausted)
        # The status is judged again with the bound that is returned. If that bound does not support an
        # earlier `optimal`, the solve counts as stalled.
        limit = Status.STALLED if status is Status.OPTIMAL else status
        return FinalRound(
            final, pricing, self.bound, model.verdict(final, pricing, gap_of(final, self.bound)) or limit
        )

    def _search(self, first: It, restart: bool) -> None:
        """Look for better local minima: from other starts if `restart` is true, and then by moves."""
        for iterate, related_models in self.model.restarts(first, self.best) if restart else ():
            for related in related_models:
                if self._can_improve:
                    start = related.rescored(iterate)
                    iterate = refine(related.without_proof(), start, self._update_from_related).iterate
        if self._can_improve and not self.model.options.keeps_minimum:
            self.best = self.model.local_search(self.best)

    def _prove_globally(self, prover: GlobalProver[It] | None, adopt: bool) -> bool:
        """Take the bounds of the model's global method, and if `adopt` is true also its networks.

        Return whether its last level did the work of a search.
        """
        searched = False
        while prover and self._can_improve and (level := prover(self.best)):
            bound, iterate, searched = level
            self._update("global", iterate if adopt else self.best, self._bound_of(bound, "dynamic program"))
        return searched

    def _bound_by_l1(self, first: It, can_prove: bool) -> None:
        """Bound the problem by the duals of the `first` iterate, and if `can_prove`, by solving l1 problems.

        The first of those is the minorant. Without a `TotalNormBound` it is also the last.
        """
        if not self._can_improve:
            return
        model, final = self.model, self.best
        (convex, slope), lines = model.minorant(final.objective), model.total_norm_bound(final.objective)

        def report(slope: float, iterate: It, certificate: Certificate) -> None:
            if lines:
                lines.add_network(iterate.objective, iterate.measure.sizes, slope)
                lines.add_bound(slope, certificate.lower_bound)
                certificate = self._bound_of(lines.solve()[0], "total norm")
            self._update("bound", final, certificate)

        def is_promising() -> bool:
            gap = final.objective - self.bound.lower_bound
            return not lines or not lines.attainable - self.bound.lower_bound < _MIN_SHARE_OF_GAP * gap

        if lines:
            lines.add_network(final.objective, final.measure.sizes)
            if is_promising():
                l1 = model.with_slope(1.0)
                report(1.0, l1.rescored(first), l1.certify(first, self._first_pricing))
        solved: list[float] = []
        max_solves = _MAX_L1_SOLVES if model.oracle.exact else _MAX_COSTLY_L1_SOLVES
        while can_prove and len(solved) < max_solves and self._can_improve and is_promising():
            if slope > _MIN_MINORANT_SLOPE:
                tol = max(model.options.tol / 4, (1 - slope or 1) * model.tuning.bound_tol)
                convex = replace(convex, options=replace(model.options, tol=tol))
                last = refine(convex, convex.rescored(final), partial(report, slope))
                can_prove = not last.pricing.exhausted
            solved.append(slope)
            if not lines or (slope := lines.solve()[1]) in solved:
                break
            convex = model.with_slope(slope)

    def _bound_of(self, lower_bound: float, method: str) -> Certificate:
        """Return the present certificate with a bound that another argument proves."""
        return replace(self.bound, lower_bound=lower_bound, method=method)

    @property
    def _can_improve(self) -> bool:
        """Whether the gap is still above the tolerance, and there is time left."""
        options = self.model.options
        return gap_of(self.best, self.bound) > options.tol and not options.clock.expired

    def _update(self, stage: str, iterate: It, certificate: Certificate | None) -> None:
        """Keep a round's iterate and its bound where they are better, and record the round."""
        self.best = min(self.best, iterate, key=lambda each: each.objective)
        self.bound = strongest(self.model, self.best, self.bound, certificate)
        self._record(stage, self.best, self.bound)

    def _update_from_related(self, iterate: It, _: Certificate) -> None:
        """Take in a round of a related problem.

        Its network counts for this problem, but its bound does not.
        """
        self._update("search", self.model.rescored(iterate), None)
