"""Run the stages of a solve, each of which calls the refinement loop.

A convex problem has the one stage "l1". With a concave penalty that stage gives a warm start, and three
follow:

1. "reweight" descends to a local minimum.
2. "search" looks for better local minima, and then descends from the best one with a proof.
3. "bound" solves a convex minorant, whose lower bound holds for the concave problem too.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Generic

from cvxrelu.core import Certificate, Network, Round, Status
from cvxrelu.problem import Effort
from cvxrelu.refinement.loop import FinalRound, gap_of, refine, strongest
from cvxrelu.refinement.model import It, Model
from cvxrelu.refinement.solution import Solution

_WARM_START_TOL = 1e-3
# A minorant with a smaller slope takes long to solve, and gives only a trivial bound.
_MIN_MINORANT_SLOPE = 1e-3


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
        l1, record = self.model.without_proof(_WARM_START_TOL).as_l1(), partial(self._record, "l1")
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
        minorant, pricing = model.minorant(first.objective)[0], model.oracle(first.dual, first.threshold)
        self.bound = strongest(model, first, minorant.certify(first, pricing))

    def run(self, restart: bool) -> FinalRound[It]:
        """Run the three stages. If `restart` is true, the search also tries the model's other starts."""
        model, first = self.model, self.best
        rough = model.without_proof(model.tuning.reweighting_tol)
        outcome = refine(rough, first, partial(self._update, "reweight"))
        self.best = outcome.iterate

        for iterate, related_models in model.restarts(first, self.best) if restart else ():
            for related in related_models:
                if self._can_improve:
                    start = related.rescored(iterate)
                    iterate = refine(related.without_proof(), start, self._update_from_related).iterate
        if self._can_improve:
            self.best = model.local_search(self.best)
        if model.options.effort is not Effort.PROOF:
            return outcome._replace(iterate=self.best, certificate=self.bound, status=Status.ITERATION_LIMIT)
        final, pricing, _, status = refine(model, self.best, partial(self._update, "search"))
        self.best = final

        minorant, slope = model.minorant(final.objective)
        if self._can_improve and slope > _MIN_MINORANT_SLOPE and not pricing.exhausted:
            tol = max(model.options.tol / 4, (1 - slope) * model.tuning.bound_tol)
            minorant = replace(minorant, options=replace(model.options, tol=tol))
            refine(minorant, minorant.rescored(final), lambda _, bound: self._update("bound", final, bound))
        # The status is judged again with the bound that is returned. If that bound does not support an
        # earlier `optimal`, the solve counts as stalled.
        limit = Status.STALLED if status is Status.OPTIMAL else status
        return FinalRound(
            final, pricing, self.bound, model.verdict(final, pricing, gap_of(final, self.bound)) or limit
        )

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
